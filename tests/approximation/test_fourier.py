import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian import RandomFourierFeatures
from gramian.kernels import (
    RBF,
    BSpline,
    Convolution,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Normalized,
    Sinc,
    Stationary,
)


def cauchy_profile(d):
    return 2 / (1 + d**2).prod(axis=-1)


def cauchy_spectrum(n_frequencies, n_features, random_state):
    return random_state.laplace(size=(n_frequencies, n_features))


class Wave(Kernel):
    def gram(self, X, Y):
        return np.cos(np.subtract.outer(np.sum(X, axis=1), np.sum(Y, axis=1)))

    def spectrum(self, n_frequencies, n_features, random_state):
        return np.ones((n_frequencies, n_features))


class Squared(RBF):
    def gram(self, X, Y):
        return super().gram(X, Y) ** 2


RADIAL = [
    RBF(0.4),
    RBF(),
    Laplacian(0.7, metric="euclidean"),
    *(Matern(nu, length_scale=1.5) for nu in (0.2, 0.5, 1.5, 4.0, np.inf)),
    3.0 * RBF(0.1) + Matern(),
    Normalized(2.0 * RBF(0.3) * Matern(2.5)),
]
OTHERS = [
    Laplacian(0.4),
    Matern(length_scale=[0.5, 2, 4]),
    *(BSpline(degree, width=width) for degree, width in [(1, 3.0), (3, 1.5), (99, 0.4)]),
    Sinc(2.0),
    RBF(0.2) * Sinc(3.0),
    Stationary(cauchy_profile, spectrum=cauchy_spectrum),
    Wave(),
]
X = np.random.default_rng(0).normal(0, 0.7, (25, 3))


def error(kernel, size, seed, X=X, **parameters):
    model = RandomFourierFeatures(kernel, n_components=size, random_state=seed, **parameters)
    Z, K = model.fit_transform(X), kernel(X)
    return (Z @ Z.T - K) / K[0, 0]


@pytest.mark.parametrize(
    ("kernel", "orthogonal"),
    [*((kernel, False) for kernel in RADIAL + OTHERS), *((kernel, True) for kernel in RADIAL)],
    ids=lambda value: type(value).__name__ if isinstance(value, Kernel) else None,
)
def test_each_kernel_samples_its_own_spectrum(kernel, orthogonal):
    # A standard error is at most 1 / √size.
    assert np.abs(error(kernel, 160_000, 0, orthogonal=orthogonal)).max() < 4.5 / 400


@pytest.mark.parametrize(
    "kernel", [RBF(0.4), Laplacian(0.4), Matern(), BSpline(), Sinc()], ids=repr
)
def test_error_falls_as_the_root_of_the_size(kernel):
    sizes = [32, 256, 2048, 16384]
    errors = [np.mean([error(kernel, size, seed) ** 2 for seed in range(10)]) for size in sizes]
    assert np.polyfit(np.log(sizes), np.log(errors) / 2, 1)[0] == pytest.approx(-0.5, abs=0.06)


def test_an_odd_feature_is_unbiased():
    kernel = RBF(0.4)
    assert np.abs(np.mean([error(kernel, 1, seed) for seed in range(600)], axis=0)).max() < 0.15


def test_orthogonal_frequencies_lower_the_error(rng):
    wide, kernel = rng.normal(size=(30, 16)), RBF(0.02)
    plain, orthogonal = (
        np.mean([error(kernel, 64, seed, wide, orthogonal=flag) ** 2 for seed in range(20)])
        for flag in (False, True)
    )
    assert orthogonal < 0.6 * plain


@given(st.integers(1, 150), st.integers(1, 300), st.booleans(), st.booleans())
def test_features_are_cosines_then_sines(half, n_features, sparse, single):
    X = sp.random_array((70, n_features), density=0.3, rng=half).astype("f4" if single else "f8")
    model = RandomFourierFeatures(gamma=0.1, n_components=2 * half, random_state=0)
    Z = model.fit_transform(X if sparse else X.toarray())
    angles = X @ model.frequencies_.T
    assert Z.dtype == X.dtype
    expected = np.hstack([np.cos(angles), np.sin(angles)])
    assert_allclose(Z * np.sqrt(half), expected, rtol=0, atol=2e-5 if single else 1e-13)


def test_the_map_does_not_depend_on_the_rows_it_was_fitted_on():
    model = RandomFourierFeatures(gamma=0.3, n_components=33, random_state=0)
    assert_array_equal(model.fit(X[:2]).transform(X), model.fit_transform(X))


def test_shifted_data_and_heavy_tails():
    assert_allclose(error(RBF(0.4), 100, 0, X + 1e8), error(RBF(0.4), 100, 0), atol=1e-6)
    model = RandomFourierFeatures(Matern(0.005), n_components=2000, random_state=0)
    assert_allclose(np.square(model.fit_transform(X.astype("f4"))).sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "kernel",
    [
        "linear",
        "precomputed",
        np.inner,
        RBF() + Linear(),
        Convolution(RBF()),
        Squared(),
        Stationary(cauchy_profile),
    ],
)
def test_kernels_without_a_spectrum_are_refused(kernel):
    with pytest.raises(ValueError, match=r"translation-invariant.*Nystroem"):
        RandomFourierFeatures(kernel).fit(X)


@pytest.mark.parametrize("kernel", OTHERS, ids=lambda kernel: type(kernel).__name__)
def test_orthogonal_needs_a_radial_kernel(kernel):
    with pytest.raises(ValueError, match="Euclidean distance"):
        RandomFourierFeatures(kernel, orthogonal=True, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Stationary(cauchy_profile, spectrum=lambda m, d, rng: np.ones((d, m))), "shape"),
        (Stationary(cauchy_profile, spectrum=lambda m, d, rng: np.full((m, d), np.nan)), "NaN"),
        (BSpline(2), "odd"),
        (Matern(length_scale=[1, 2]), "2 entries"),
    ],
)
def test_bad_spectra(kernel, message):
    with pytest.raises(ValueError, match=message):
        RandomFourierFeatures(kernel).fit(X)


def test_an_unresolved_kernel_has_no_spectrum_yet():
    with pytest.raises(ValueError, match="resolve"):
        RBF().spectrum(3, 2)
    assert RBF().resolve(X).spectrum(5, 3).shape == (5, 3)
