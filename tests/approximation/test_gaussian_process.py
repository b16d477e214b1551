import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from gramian import KernelGPRegressor
from gramian.kernels import RBF

KERNEL, PEER_KERNEL = RBF(0.5), kernels.RBF(1.0, "fixed")


def problem(n_samples, shape=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 2))
    y = 3 * np.sin(X @ rng.normal(size=(2, *shape))) + 1
    return X, y + rng.normal(0, 0.3, y.shape), rng.normal(0, 2, (7, 2))


@given(st.integers(2, 40), st.sampled_from([(), (3,)]), st.booleans(), st.booleans(), st.booleans())
def test_posterior_matches_scikit_learn(n_samples, shape, normalize_y, fit_scale, full_rank):
    X, y, new = problem(n_samples, shape)
    ours = KernelGPRegressor(KERNEL, noise=0.2, scale=None if fit_scale else 3.0)
    ours.set_params(normalize_y=normalize_y, n_centers=n_samples if full_rank else None).fit(X, y)
    kernel = kernels.ConstantKernel(ours.scale_, "fixed") * PEER_KERNEL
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
    ours = KernelGPRegressor(KERNEL, noise=noise, scale=scale, n_centers=n_centers).fit(X, y)
    signal = kernels.ConstantKernel(scale, "fixed") if scale else kernels.ConstantKernel()
    white = kernels.WhiteKernel(noise, "fixed") if noise else kernels.WhiteKernel()
    theirs = GaussianProcessRegressor(signal * PEER_KERNEL + white).fit(X, y)
    assert ours.log_marginal_likelihood_value_ == pytest.approx(theirs.log_marginal_likelihood())
    assert ours.noise_ == pytest.approx(theirs.kernel_.k2.noise_level, rel=1e-3)
    assert ours.scale_ == pytest.approx(theirs.kernel_.k1.k1.constant_value, rel=1e-3)


def test_low_rank_is_titsias_approximation():
    X, y, new = problem(200)
    model = KernelGPRegressor(KERNEL, n_centers=25, random_state=0).fit(X, y)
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
    exact = KernelGPRegressor(KERNEL, noise=noise, scale=scale).fit(X, y)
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
