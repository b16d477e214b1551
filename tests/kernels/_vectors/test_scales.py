"""Kernels with one scale a feature, `Periodic` and `RationalQuadratic`."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as theirs

import gramian as g
from gramian.kernels import RBF, Laplacian, Matern, Periodic, RationalQuadratic

EACH = np.array([0.1, 2.0, 0.5])
FORMULAS = [
    (RBF(EACH), lambda d: np.exp(-(d**2) @ EACH)),
    (RBF([0, 1, 0]), lambda d: np.exp(-(d[..., 1] ** 2))),
    (Laplacian(EACH), lambda d: np.exp(-np.abs(d) @ EACH)),
    (Laplacian(EACH, metric="euclidean"), lambda d: np.exp(-np.linalg.norm(d * EACH, axis=-1))),
    (Matern(0.5, length_scale=EACH), lambda d: np.exp(-np.linalg.norm(d / EACH, axis=-1))),
    (RationalQuadratic(0.7, length_scale=EACH), lambda d: (1 + d**2 @ EACH**-2 / 1.4) ** -0.7),
    (
        Periodic(EACH, length_scale=2),
        lambda d: np.exp(-(np.sin(np.pi * d / EACH) ** 2).sum(-1) / 2),
    ),
]


@pytest.mark.parametrize("shift", [0, [1e8, 0, -1e5]])
@pytest.mark.parametrize(("kernel", "formula"), FORMULAS)
def test_values_are_those_of_direct_subtraction(kernel, formula, shift, rng):
    X = rng.normal(size=(30, 3)) * (rng.random((30, 3)) < 0.7) + shift
    expected, resolved = formula(X[:, None] - X), pickle.loads(pickle.dumps(kernel.resolve(X)))
    assert_allclose(kernel(X), expected, atol=1e-13)
    assert_allclose(kernel(sp.csr_array(X)), expected, atol=1e-13)
    assert_allclose(resolved(sp.csr_array(X[:4]), X[9:]), expected[:4, 9:], atol=1e-13)


@pytest.mark.parametrize("kernel", [kernel for kernel, _ in FORMULAS], ids=repr)
def test_fourier_features(kernel, rng):
    X = rng.normal(size=(15, 3))
    Z = g.RandomFourierFeatures(kernel, n_components=40_000, random_state=0).fit_transform(X)
    assert_allclose(Z @ Z.T, kernel(X), atol=0.025)


def test_scikit_learns_values(rng):
    X = rng.normal(size=(20, 4))
    assert_allclose(RationalQuadratic(3, length_scale=2)(X), theirs.RationalQuadratic(2, 3)(X))
    assert_allclose(Periodic(3, length_scale=2)(X[:, :1]), theirs.ExpSineSquared(2, 3)(X[:, :1]))
    assert (
        np.linalg.eigvalsh(theirs.ExpSineSquared()(X))[0] < 0 < np.linalg.eigvalsh(Periodic()(X))[0]
    )


@pytest.mark.parametrize("make", [g.SVR, g.KernelRidge, g.KernelGPRegressor])
def test_an_estimators_gamma_may_be_an_array(make, rng):
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    Z = X * np.sqrt(EACH)
    expected = make(kernel="rbf", gamma=1.0).fit(Z, y).predict(Z)
    assert_allclose(make(kernel="rbf", gamma=EACH).fit(X, y).predict(X), expected, atol=1e-3)
    with pytest.raises(ValueError, match="no effect beside"):
        make(kernel=RBF(), gamma=EACH).fit(X, y)
    with pytest.raises(ValueError, match="'gamma' parameter of Polynomial"):
        make(kernel="poly", gamma=EACH).fit(X, y)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (RBF([1, 2]), "RBF's gamma has 2 entries, but X has 3"),
        (Laplacian([1, -2, 1]), "must not be negative"),
        (RBF([1, np.nan, 1]), "finite numbers"),
        (RationalQuadratic(length_scale=[1, 0, 1]), "must be positive"),
        (Periodic([1, 2]), "Periodic's period has 2 entries"),
        (Periodic(0), "'period' parameter"),
    ],
)
def test_bad_parameters(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(np.eye(3))
