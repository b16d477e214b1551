"""`KernelGPRegressor` with `optimize=True`, and with conjugate gradients."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

from gramian import KernelGPRegressor
from gramian import kernels as k

pytestmark = pytest.mark.filterwarnings("ignore:The optimal value found")


def problem(size, seed=0):
    """The third feature is useless, and the noise has the variance 0.01."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    return X, np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + rng.normal(0, 0.1, size)


def learner(kernel=None, **parameters):
    kernel = k.Matern(2.5, length_scale=np.ones(3)) if kernel is None else kernel
    return KernelGPRegressor(kernel, optimize=True, random_state=0).set_params(**parameters)


@pytest.mark.parametrize(
    "kernel",
    [
        1.0 * sk.RBF(np.ones(3)) + sk.WhiteKernel(),
        sk.ConstantKernel(2.0, "fixed") * sk.Matern(np.ones(3), (0.5, 4.0)) + sk.WhiteKernel(),
        2.0 * sk.RationalQuadratic() + sk.DotProduct() ** 2 + sk.WhiteKernel(0.05, "fixed"),
    ],
)
def test_reaches_scikit_learns_likelihood(kernel):
    X, y = problem(70)
    ours, theirs = learner(kernel, mean=0).fit(X, y), GaussianProcessRegressor(kernel).fit(X, y)
    assert_allclose(
        ours.log_marginal_likelihood_value_, theirs.log_marginal_likelihood(), atol=0.05
    )
    new = problem(9, 1)[0]
    assert_allclose(
        ours.predict(new, return_std=True, include_noise=True), theirs.predict(new, True), atol=0.02
    )


@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        (3.0 * sk.RBF([1, 2]) + 0.5 + sk.WhiteKernel(0.1), 2),
        (2.0 * (sk.Matern(2, nu=0.7) + sk.WhiteKernel(0.2)) + sk.DotProduct(2) ** 2, 2),
        (sk.RationalQuadratic(2, 3) * sk.ExpSineSquared(2, 3) * 2 + 2 * sk.WhiteKernel(), 1),
        (sk.ExpSineSquared(1, 50) + sk.PairwiseKernel() + sk.WhiteKernel(), 2),
    ],
)
def test_a_converted_kernel_has_the_same_values(kernel, width):
    X, y = problem(30)
    X, new = X[:25, :width], X[25:, :width]
    ours = KernelGPRegressor(kernel, mean=0, noise=0.3).fit(X, y[:25])
    theirs = GaussianProcessRegressor(kernel, alpha=0.3, optimizer=None).fit(X, y[:25])
    assert isinstance(ours.kernel_, k.Kernel)
    assert_allclose(ours.kernel_(new, X), kernel(new, X))
    assert_allclose(ours.predict(new), theirs.predict(new))
    assert_allclose(ours.log_marginal_likelihood(), theirs.log_marginal_likelihood())


def test_what_cannot_be_converted_is_said():
    X, y = problem(30)
    with pytest.warns(UserWarning, match="PairwiseKernel.* are not learned"):
        learner(sk.RBF() + sk.PairwiseKernel()).fit(X, y)
    with pytest.raises(ValueError, match="only noise"):
        learner(sk.WhiteKernel()).fit(X, y)
    with pytest.raises(ValueError, match="must be a term"):
        learner(sk.RBF() * sk.WhiteKernel()).fit(X, y)


@pytest.mark.parametrize("kernel", [None, k.RBF(np.ones(3)), k.Laplacian(np.ones(3))], ids=repr)
def test_raw_columns_and_targets(kernel):
    X, y = problem(140)
    raw, new = X * [1e-4, 1e5, 30] + [0, 1e9, -1e4], slice(120, None)
    plain = learner(kernel).fit(X[:120], y[:120]).predict(X[new], True)
    mean, std = learner(kernel).fit(raw[:120], 1e6 * y[:120] + 1e9).predict(raw[new], True)
    assert_allclose([(mean - 1e9) / 1e6, std / 1e6], plain, atol=0.02)


@pytest.mark.parametrize("kernel", [None, k.RBF()], ids=repr)
def test_a_far_outlier_does_not_hide_its_column(kernel):
    X, y = problem(120)
    X[0, 0] = 1e8
    assert learner(kernel).fit(1e3 * X, y).noise_ < 0.03


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_long_rows_of_float32(unit, rng):
    X = (unit * rng.normal(size=(60, 160))).astype(np.float32)
    y, kernel = X[:, 0] / unit + rng.normal(0, 0.1, 60), k.Matern(length_scale=np.ones(160))
    single, double = (learner(kernel).fit(each, y) for each in (X, X.astype(float)))
    assert_allclose(single.kernel_.length_scale, double.kernel_.length_scale)
    assert single.kernel_.length_scale.argmin() == 0


@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_a_constant_target_has_no_say(solver):
    X, y = problem(80)
    alone, both = (learner(solver=solver).fit(X, each) for each in (y, np.c_[0 * y + 7, y]))
    assert_allclose(both.kernel_.length_scale, alone.kernel_.length_scale, rtol=1e-3)
    mean, std = both.predict(X + 0.1, return_std=True)
    assert_allclose([mean[:, 1], std[:, 1]], alone.predict(X + 0.1, True), atol=1e-3)
    assert_allclose(mean[:, 0], 7)
    assert std[:, 0].max() < 1e-6


def test_a_term_that_starts_too_low_does_not_shorten_the_trend():
    rng, t = np.random.default_rng(2), np.arange(0, 50, 0.3)
    y = 0.8 * t + 0.012 * t**2 + 3 * np.sin(2 * np.pi * t) + rng.normal(0, 0.2, len(t))
    root = np.linalg.cholesky(k.RationalQuadratic(0.3)(t[:, None]) + 1e-8 * np.eye(len(t)))
    y += 0.7 * root @ rng.normal(size=len(t))
    seasons = 4 * sk.RBF(100) * sk.ExpSineSquared(periodicity_bounds="fixed")
    kernel = 2500 * sk.RBF(50) + seasons + 0.01 * sk.RationalQuadratic() + sk.WhiteKernel(0.01)
    trend = learner(kernel, mean=0).fit(t[:, None], y - y.mean()).kernel_.kernels[0].kernel
    assert (2 * trend.gamma) ** -0.5 > 50


@pytest.mark.parametrize(
    ("shape", "memory", "is_exact"),
    [
        ((12_000, 2), 1e12, True),
        ((25_000, 8), 1e12, True),
        ((25_000, 2), 1e12, False),
        ((12_000, 8), 1e9, False),
    ],
)
def test_a_given_kernel_is_solved_exactly_while_that_fits(
    shape, memory, is_exact, rng, limit_memory, monkeypatch
):
    def chosen(name):
        def stop(*_):
            raise InterruptedError(name)

        monkeypatch.setattr(f"gramian.approximation._process._training.{name}", stop)
        return name

    names = chosen("solve"), chosen("exact_posterior")
    limit_memory(memory)
    with pytest.raises(InterruptedError, match=names[is_exact]):
        KernelGPRegressor(noise=0.1, scale=1).fit(rng.random(shape), rng.random(shape[0]))


@pytest.mark.parametrize("fixed", [{}, {"noise": 0.02}, {"scale": 3.0}, {"normalize_y": True}])
def test_no_nearby_kernel_is_likelier(fixed):
    X, y = problem(80)
    y = np.column_stack([y, 50 * y + np.random.default_rng(1).normal(0, 30, 80)])
    model = learner(**fixed).fit(X[:, :], y if "noise" not in fixed else y[:, 0])
    y = y if "noise" not in fixed else y[:, 0]
    for step in np.exp(np.vstack([np.eye(3), -np.eye(3)]) * 0.2):
        kernel = k.Matern(2.5, length_scale=model.kernel_.length_scale * step)
        other = KernelGPRegressor(kernel, **fixed).fit(X, y)
        assert other.log_marginal_likelihood() < model.log_marginal_likelihood() + 0.01


def test_bounds_survive_a_clone():
    X, y = problem(80)
    bounds = {
        "kernel__rbf__gamma": ([0, 0.3, 0.1], [np.inf, 0.3, 1]),
        "kernel__scaled__factor": "fixed",
        "noise": (0.05, 1),
    }
    model = clone(learner(k.RBF([1, 1, 1]) + 0.25 * k.Linear(), bounds=bounds)).fit(X, y)
    found = model.kernel_.get_params()
    assert_allclose([*found["rbf__gamma"][1:], found["scaled__factor"]], [0.3, 0.1, 0.25])
    assert model.noise_ == pytest.approx(0.05)
    assert model.kernel.get_params()["rbf__gamma"] == [1, 1, 1]
    named = learner("rbf", bounds={"gamma": (5, 6)}).fit(X, y)
    assert named.kernel_.gamma == pytest.approx(5)
    assert KernelGPRegressor(bounds={"noise": (2, 3)}).fit(X, y).noise_ == pytest.approx(2)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"length_scale": "fixed"}, "The names are .'kernel__length_scale', 'scale'"),
        ({"kernel__nu": (1, 2)}, "not learned"),
        ({"kernel__length_scale": (2, 1)}, "0 <= low <= high"),
        ({"kernel__length_scale": ([1, 1], 2)}, r"shape \(3,\)"),
        ({"noise": "free"}, "'fixed' or"),
        ({"scale": 3}, "'fixed' or"),
        ({"noise": "fixed"}, "give its value"),
    ],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        learner(bounds=bounds).fit(*problem(10))


def test_the_user_is_told():
    X, y = problem(40)
    with pytest.warns(UserWarning, match="without optimize=True"):
        KernelGPRegressor(bounds={"gamma": "fixed"}).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="still rising"):
        learner(max_iter=1).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="Conjugate gradients"):
        KernelGPRegressor(noise=1e-6, scale=1, solver="cg", max_iter=1).fit(*problem(400))
    with pytest.raises(ValueError, match="not symmetric"):
        learner(k.Blockwise(lambda X, Y: X @ Y.T + X[:, :1]), solver="cg").fit(X, y)
    with pytest.raises(ValueError, match="indefinite"):
        KernelGPRegressor(k.Sigmoid(3.0, coef0=-2), solver="cg").fit(X, y)


def test_a_period_is_found_in_any_unit(rng):
    days = rng.uniform(0, 3000, (150, 1))
    y = np.exp(np.sin(2 * np.pi * days[:, 0] / 365)) + rng.normal(0, 0.1, 150)
    model = learner(k.Periodic()).fit(86400 * days + 1.7e9, y)
    assert model.kernel_.period / 86400 == pytest.approx(365, rel=0.01)


def test_weights_of_kernels_on_strings_and_numbers(rng):
    words = ["".join(rng.choice(list("ACGT"), 12)) for _ in range(90)]
    frame = pd.DataFrame({"dna": words, "other": words[::-1], "dose": rng.random(90) * 1e3})
    y = [word.count("AC") for word in words] + np.sin(frame["dose"] / 100) + rng.normal(0, 0.1, 90)
    spectrum = k.Spectrum(2, normalize=False)
    parts = [(name, 1.0 * k.OnColumns(spectrum, name)) for name in ("dna", "other")]
    model = learner(k.Sum([*parts, ("dose", 1.0 * k.OnColumns(k.RBF(), "dose"))])).fit(frame, y)
    found = model.kernel_.get_params()
    assert found["other__factor"] < 0.01 * found["dna__factor"]
    assert model.noise_ == pytest.approx(0.01, rel=0.5)
    plain, exact = learner(spectrum, solver="cg").fit(words, y), learner(spectrum).fit(words, y)
    assert_allclose([plain.noise_, plain.scale_], [exact.noise_, exact.scale_], rtol=0.05)


@pytest.mark.parametrize("solver", ["exact", "cg"])
@pytest.mark.parametrize("function", [np.sin, np.zeros_like, np.ones_like])
def test_targets_without_noise(solver, function):
    X = np.linspace(0, 5, 120)[:, None]
    model = learner(k.RBF(), solver=solver).fit(X, function(X[:, 0]))
    mean, std = model.predict(X[:-1] + 0.02, return_std=True)
    assert_allclose(mean, function(X[:-1, 0] + 0.02), atol=1e-4)
    assert std.max() < 1e-3


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_a_handful_of_samples(size, solver):
    X, y = problem(size)
    assert np.isfinite(learner(solver=solver).fit(X, y).predict(X + 1, return_std=True)).all()


def test_copied_rows_and_sparse_rows():
    X, y = problem(90)
    X, rows = np.maximum(X, 0), np.r_[:90, :12]
    X[:, 2] += np.arange(90) / 90
    plain = learner().fit(X, y)
    assert learner().fit(X[rows], y[rows]).noise_ == pytest.approx(plain.noise_, rel=0.05)
    assert_allclose(learner().fit(sp.csr_array(X), y).predict(X), plain.predict(X), atol=0.01)


@pytest.mark.parametrize("mean", [None, 0.0])
@pytest.mark.parametrize("kernel", [k.RBF(0.02), k.Matern(length_scale=[1, 2, 9]), "linear"])
def test_conjugate_gradients_give_the_exact_posterior(kernel, mean):
    X, y = problem(500)
    y, new = np.column_stack([y, 100 + 30 * y]), np.vstack([problem(70, 1)[0], [[40, 0, 0]]])
    exact = KernelGPRegressor(kernel, mean=mean, noise=[0.01, 50], scale=[1, 900]).fit(X, y)
    model = pickle.loads(pickle.dumps(clone(exact).set_params(solver="cg", tol=1e-4).fit(X, y)))
    (expected, least), (found, std) = exact.predict(new, True), model.predict(new, True)
    assert_allclose(found, expected, atol=0.02 * least.min(), rtol=1e-4)
    assert_allclose(model.mean_, exact.mean_, rtol=1e-3)
    # So few samples get a low-rank part of only 63 columns.
    assert_allclose(std, least, rtol=0.35)
    assert 0.99 < np.median(std / least) < 1.05
    assert (std / least).min() > 0.85
    assert_allclose(model.predict(new[3:4], True), (found[3:4], std[3:4]))
    assert model.log_marginal_likelihood() == pytest.approx(exact.log_marginal_likelihood(), abs=5)
    covariance, truth = (each.predict(new, return_cov=True)[1][..., 0] for each in (model, exact))
    assert_allclose(covariance.diagonal(), std[:, 0] ** 2, rtol=1e-5)
    assert np.linalg.eigvalsh(covariance)[0] > -1e-10 * covariance.max()
    errors = np.abs(covariance - truth) / np.outer(least[:, 0], least[:, 0])
    assert errors.max() < 1.35**2 - 1
    # The wide RBF kernel is the hard case: its rank is just beyond those columns.
    assert errors.mean() < (0.12 if isinstance(kernel, k.RBF) else 0.05)


def test_learning_on_neighbourhoods():
    X, y = problem(2000)
    model = learner(solver="cg").fit(X[:1000], y[:1000])
    mean, std = model.predict(X[1000:], return_std=True, include_noise=True)
    assert model.noise_ == pytest.approx(0.01, rel=0.15)
    assert model.kernel_.length_scale[2] > 10 * model.kernel_.length_scale[0]
    assert np.mean(np.abs(mean - y[1000:]) < 1.96 * std) == pytest.approx(0.95, abs=0.025)
    assert_array_equal(
        clone(model).set_params(n_jobs=1).fit(X[:1000], y[:1000]).dual_coef_, model.dual_coef_
    )


def test_the_exact_stages_and_centres():
    X, y = problem(720)
    model = learner(k.RBF(np.ones(3))).fit(X, y)
    again = KernelGPRegressor(model.kernel_, noise=model.noise_, scale=model.scale_).fit(X, y)
    assert model.log_marginal_likelihood() == pytest.approx(again.log_marginal_likelihood())
    assert model.noise_ == pytest.approx(0.01, rel=0.15)
    few = learner(k.RBF(np.ones(3)), n_centers=80).fit(X[:200], y[:200])
    assert len(few.support_) <= 80
    assert few.score(X[200:], y[200:]) > 0.95


class StopAt:
    def __init__(self, name, count):
        self.name, self.count, self.seen = name, count, []

    def setup(self, estimator, context):
        pass

    teardown = setup

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.seen.append((context.task_name, fitted_estimator.predict(np.ones((1, 3)))))
        return [name for name, _ in self.seen].count(self.name) == self.count


@pytest.mark.parametrize("name", ["learn", "solve"])
def test_callbacks_see_models_and_can_stop(name):
    callback, fixed = StopAt(name, 2), {"optimize": False, "noise": 1e-4, "scale": 1.0}
    model = learner(solver="cg", **({} if name == "learn" else fixed)).set_callbacks(callback)
    model.fit(*problem(300))
    assert [step for step, _ in callback.seen] == [name, name, "fit"]
    assert_allclose(callback.seen[1][1], model.predict(np.ones((1, 3))))


@pytest.mark.parametrize("solver", ["exact", "cg"])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_samples_follow_the_posterior(solver, shape):
    X, y = problem(40)
    y, new = np.multiply.outer(y, np.arange(1, 3) if shape else 1), X[[0, 0, 1]] + 0.5
    model = KernelGPRegressor(solver=solver).fit(X, y)
    for noisy in (False, True):
        draws = model.sample_y(new, 20_000, include_noise=noisy)
        mean, covariance = model.predict(new, return_cov=True, include_noise=noisy)
        assert draws.shape == (3, *shape, 20_000)
        assert_allclose(draws.mean(axis=-1), mean, atol=0.03)
        last = np.atleast_3d(covariance)[..., -1]
        assert_allclose(np.cov(draws.reshape(3, -1, 20_000)[:, -1]), last, atol=0.05 * last.max())
    assert_array_equal(model.sample_y(new), model.sample_y(new))
    with pytest.raises(ValueError, match="n_samples must be"):
        model.sample_y(new, 0)
