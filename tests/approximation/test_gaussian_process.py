import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from gramian import KernelGPRegressor
from gramian.kernels import RBF
from tests.saved import models, variants

KERNEL, PEER_KERNEL = RBF(0.5), kernels.RBF(1.0, "fixed")


def problem(n_samples, shape=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 2))
    y = 3 * np.sin(X @ rng.normal(size=(2, *shape))) + 1
    return X, y + rng.normal(0, 0.3, y.shape), rng.normal(0, 2, (7, 2))


@given(st.integers(2, 40), st.sampled_from([(), (3,)]), st.booleans(), st.booleans(), st.booleans())
def test_posterior_matches_scikit_learn(n_samples, shape, normalize_y, fit_scale, full_rank):
    # scikit-learn has one scale for all the targets.
    X, y, new = problem(n_samples, () if fit_scale else shape)
    ours = KernelGPRegressor(KERNEL, noise=0.2, scale=None if fit_scale else 3.0)
    ours.set_params(normalize_y=normalize_y, mean=None if normalize_y else 0)
    ours.set_params(n_centers=n_samples if full_rank else None).fit(X, y)
    scale = ours.scale_ / (y.var(axis=0) if normalize_y else 1)
    kernel = kernels.ConstantKernel(np.mean(scale), "fixed") * PEER_KERNEL
    theirs = GaussianProcessRegressor(kernel, alpha=0.2, normalize_y=normalize_y).fit(X, y)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood())
    for request in ({"return_std": True}, {"return_cov": True}):
        for a, b in zip(ours.predict(new, **request), theirs.predict(new, **request), strict=True):
            assert a.shape == b.shape
            assert_allclose(a, b, atol=1e-6)


@pytest.mark.parametrize("n_centers", [None, 150])
@pytest.mark.parametrize(
    ("noise", "scale"), [(None, None), (0.5, None), (None, 2.0), (None, 1e-12)]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fitted_noise_and_scale_match_scikit_learns_optimiser(n_centers, noise, scale):
    X, y, _ = problem(150)
    ours = KernelGPRegressor(KERNEL, noise=noise, scale=scale, mean=0, n_centers=n_centers)
    ours.fit(X, y)
    signal = kernels.ConstantKernel(scale, "fixed") if scale else kernels.ConstantKernel()
    white = kernels.WhiteKernel(noise, "fixed") if noise else kernels.WhiteKernel()
    theirs = GaussianProcessRegressor(signal * PEER_KERNEL + white).fit(X, y)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(theirs.log_marginal_likelihood())
    assert ours.noise_ == pytest.approx(theirs.kernel_.k2.noise_level, rel=1e-3)
    assert ours.scale_ == pytest.approx(theirs.kernel_.k1.k1.constant_value, rel=1e-3)


def test_low_rank_is_titsias_approximation():
    X, y, new = problem(200)
    model = KernelGPRegressor(KERNEL, mean=0, n_centers=25, random_state=0).fit(X, y)
    centers = X[model.support_]

    def Q(A, B):
        return KERNEL(A, centers) @ np.linalg.solve(KERNEL(centers), KERNEL(centers, B))

    def bound(noise, scale):
        normal = multivariate_normal(cov=scale * Q(X, X) + noise * np.eye(200))
        return normal.logpdf(y) - scale * (200 - np.trace(Q(X, X))) / (2 * noise)

    noise, scale = model.noise_, model.scale_
    assert model.log_marginal_likelihood() == pytest.approx(bound(noise, scale))
    for a, b in [(1.02, 1), (0.98, 1), (1, 1.02), (1, 0.98)]:
        assert bound(a * noise, b * scale) < bound(noise, scale)
    exact = KernelGPRegressor(KERNEL, noise=noise, scale=scale, mean=0).fit(X, y)
    assert model.log_marginal_likelihood() < exact.log_marginal_likelihood()
    gain = np.linalg.solve(Q(X, X) + noise / scale * np.eye(200), Q(X, new))
    mean, std = model.predict(new, return_std=True)
    assert_allclose(mean, y @ gain, atol=1e-7)
    assert_allclose(std**2, scale * (1 - np.diag(Q(new, X) @ gain)), atol=1e-7)


def test_intervals_cover_new_observations():
    X, y, _ = problem(12_000)
    model = KernelGPRegressor(KERNEL, n_centers=200, random_state=0).fit(X[:9000], y[:9000])
    mean, std = model.predict(X[9000:], return_std=True)
    assert model.noise_ == pytest.approx(0.09, rel=0.1)
    inside = np.abs(y[9000:] - mean) < 1.96 * np.sqrt(std**2 + model.noise_)
    assert inside.mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("n_centers", [None, 60])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_y_does_not_matter(n_centers, unit):
    X, y, new = problem(80)
    model = KernelGPRegressor(n_centers=n_centers, random_state=0)
    plain = model.fit(X, y).predict(new, return_std=True)
    assert_allclose(np.divide(model.fit(X, unit * y).predict(new, True), unit), plain, rtol=1e-4)


@pytest.mark.parametrize("n_centers", [None, 60])
@pytest.mark.parametrize("parameters", [{}, {"noise": 1e-300, "scale": 1.0}, {"normalize_y": True}])
@pytest.mark.parametrize("function", [np.sin, np.zeros_like, np.ones_like])
def test_targets_without_noise_are_interpolated(n_centers, parameters, function):
    X = np.linspace(0, 5, 100).repeat(2)[:, None]
    model = KernelGPRegressor(KERNEL, n_centers=n_centers, random_state=0, **parameters)
    mean, std = model.fit(X, function(X[:, 0])).predict(X[:-2] + 0.02, return_std=True)
    assert_allclose(mean, function(X[:-2, 0] + 0.02), atol=1e-4)
    assert std.max() < 1e-3


def test_precomputed_has_a_mean_but_no_variance():
    X, y, new = problem(40)
    model = KernelGPRegressor("precomputed").fit(KERNEL(X), y)
    assert_allclose(model.predict(KERNEL(new, X)), KernelGPRegressor(KERNEL).fit(X, y).predict(new))
    with pytest.raises(ValueError, match="precomputed"):
        model.predict(KERNEL(new, X), return_std=True)
    with pytest.raises(ValueError, match="At most one"):
        model.predict(KERNEL(new, X), return_std=True, return_cov=True)


@pytest.mark.parametrize("n_centers", [None, 15])
@pytest.mark.parametrize(
    "given", [{}, {"noise": 0.2}, {"scale": 3.0}, {"noise": 0.2, "scale": 3.0}]
)
def test_a_learned_mean_is_ordinary_kriging(n_centers, given):
    X, y, new = problem(60)
    y += 40
    model = KernelGPRegressor(KERNEL, n_centers=n_centers, random_state=0, **given).fit(X, y)
    noise, scale, centers = model.noise_, model.scale_, X[model.support_]

    def Q(A, B):
        if n_centers is None:
            return KERNEL(A, B)
        return KERNEL(A, centers) @ np.linalg.solve(KERNEL(centers), KERNEL(centers, B))

    # Rasmussen and Williams, section 2.7.
    inverse, cross = np.linalg.inv(scale * Q(X, X) + noise * np.eye(60)), scale * Q(new, X)
    level, left = inverse.sum(axis=0) @ y / inverse.sum(), 1 - cross @ inverse.sum(axis=0)
    expected = (
        scale * KERNEL(new) - cross @ inverse @ cross.T + np.outer(left, left) / inverse.sum()
    )
    mean, covariance = model.predict(new, return_cov=True)
    assert model.mean_ == pytest.approx(level)
    assert_allclose(mean, level + cross @ inverse @ (y - level))
    assert_allclose(covariance, expected, atol=1e-8)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, expected.diagonal())

    def restricted(noise, scale):
        contrasts = null_space(np.ones((1, 60))).T
        normal = multivariate_normal(
            cov=scale * contrasts @ Q(X, X) @ contrasts.T + noise * np.eye(59)
        )
        return normal.logpdf(contrasts @ y) - scale * (60 - np.trace(Q(X, X))) / (2 * noise)

    assert model.log_marginal_likelihood() == pytest.approx(restricted(noise, scale))
    for step in (0.98, 1.02):
        if "noise" not in given:
            assert restricted(step * noise, scale) < restricted(noise, scale)
        if "scale" not in given and not (given and n_centers):
            assert restricted(noise, step * scale) < restricted(noise, scale)


@pytest.mark.parametrize("n_centers", [None, 40])
@pytest.mark.parametrize("normalize_y", [False, True])
def test_each_target_gets_the_model_that_it_would_alone_in_its_own_units(n_centers, normalize_y):
    X, y, new = problem(80, (3,))
    units, shifts = np.array([1, 1e6, 1e-6]), np.array([1e6, 0, -1])
    model = KernelGPRegressor(normalize_y=normalize_y, n_centers=n_centers, random_state=0)
    joint = pickle.loads(pickle.dumps(model.fit(X, y * units + shifts)))
    mean, std = joint.predict(new, return_std=True)
    assert_allclose(joint.predict(new, return_cov=True)[1].diagonal().T, std**2)
    for j, unit in enumerate(units):
        alone = model.fit(X, y[:, j]).predict(new, return_std=True)
        assert_allclose([(mean[:, j] - shifts[j]) / unit, std[:, j] / unit], alone, atol=1e-5)
        assert joint.noise_[j] / unit**2 == pytest.approx(model.noise_, rel=1e-5)
        assert joint.scale_[j] / unit**2 == pytest.approx(model.scale_, rel=1e-5)
        assert 0.05 < model.noise_ < 0.5


def test_fitted_values_can_be_given_back():
    X, y, new = problem(50, (2,))
    first = KernelGPRegressor().fit(X, y * [1, 100])
    second = KernelGPRegressor(noise=first.noise_, scale=first.scale_).fit(X, y * [1, 100])
    assert_allclose(second.predict(new, True), first.predict(new, True))
    assert_allclose(
        second.set_params(mean=first.mean_).fit(X, y * [1, 100]).predict(new), first.predict(new)
    )
    with pytest.raises(ValueError, match="one for each of the 2 targets"):
        KernelGPRegressor(noise=np.ones(50)).fit(X, y)
    with pytest.raises(ValueError, match="scale must be positive"):
        KernelGPRegressor(scale=[1, 0]).fit(X, y)


@pytest.mark.parametrize("n_centers", [None, 12, 100])
@pytest.mark.parametrize("unit", [1e3, 1e6, 1e12])
def test_the_scale_follows_the_targets_however_small_the_given_noise(n_centers, unit):
    X = np.random.default_rng(0).uniform(0, 10, (100, 1))
    new = np.array([[11.0], [12.0], [50.0]])
    model = KernelGPRegressor(KERNEL, noise=0.01, n_centers=n_centers, random_state=0)
    mean, std = model.fit(X, unit * np.sin(X[:, 0])).predict(new, return_std=True)
    assert 0.2 < std[-1] / unit < 3
    assert (np.abs(mean - unit * np.sin(new[:, 0])) < 4 * std).all()


@pytest.mark.parametrize("n_centers", [None, 20])
def test_the_noise_follows_the_targets_however_large_the_signal(n_centers, rng):
    X = rng.normal(size=(200, 2)) * [1e5, 1]
    y = X @ [1e-5, 1] + rng.normal(0, 1e-3, 200)
    model = KernelGPRegressor("linear", n_centers=n_centers, random_state=0)
    assert model.fit(X, y).noise_ == pytest.approx(1e-6, rel=0.3)
    assert model.set_params(scale=1.0).fit(X, 1e-9 * y).noise_ == pytest.approx(1e-24, rel=0.3)


def test_copied_rows_do_not_prove_that_there_is_no_noise():
    X, y, _ = problem(120)
    rows, model = np.r_[:120, :15], KernelGPRegressor("laplacian")
    y += np.random.default_rng(1).normal(size=120)
    assert model.fit(X[rows], y[rows]).noise_ == pytest.approx(model.fit(X, y).noise_, rel=0.3)
    assert model.noise_ > 0.5


def test_one_sample_still_has_error_bars():
    mean, std = KernelGPRegressor(noise=1e-6).fit([[0.0]], [5.0]).predict([[0.0], [9.0]], True)
    assert_allclose([mean[0], *std], [5, 1e-3, 5], rtol=1e-3)


def test_format_1_gives_its_noise_in_the_units_of_the_targets():
    path = Path(models.__file__).parent / "format-1-variants" / "models.pickle.xz"
    old = next(each for each, _, _ in models.read(path) if isinstance(each, KernelGPRegressor))
    new = KernelGPRegressor(**old.get_params()).fit(variants.X, variants.NUMBERS)
    assert_allclose([old.scale_, old.mean_], [new.scale_, new.mean_], rtol=1e-3)
    assert old.noise_ == pytest.approx(new.noise_, rel=1e-3, abs=1e-6)
