"""The data's origin and units change a model only as they should."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA

import gramian as g
from gramian import Nystroem, PivotedCholesky
from gramian.approximation import reduce_set
from gramian.kernels import RBF, Linear, OnColumns, Polynomial

IRIS = load_iris().data
X = np.random.default_rng(0).normal(size=(260, 3))
Y = np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 260)
NEW = X[:9] + 0.3
LINEAR = [
    "linear",
    Linear(),
    0.5 * Linear() + 0.5 * Linear(),
    OnColumns(Linear(), [0, 1]) + OnColumns(Linear(), [2, 3]),
    Polynomial(1, gamma=1.0, coef0=2.0),
]
units = pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e6])
centres = pytest.mark.parametrize("n_centers", [None, 40])


@centres
@pytest.mark.parametrize("solver", ["dense", "arpack", "randomized"])
@pytest.mark.parametrize("kernel", LINEAR, ids=range(len(LINEAR)))
def test_linear_pca_of_shifted_data_is_pca(kernel, solver, n_centers):
    shift, peer = np.array([1e8, -1e8, 0, 1e5]), PCA(2).fit(IRIS)
    model = g.KernelPCA(2, kernel=kernel, eigen_solver=solver, n_centers=n_centers, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(IRIS + shift)))
    assert_allclose(model.eigenvalues_, peer.singular_values_**2, rtol=1e-6)
    new = 1.1 * IRIS[::10]
    assert_allclose(abs(model.transform(new + shift)), abs(peer.transform(new)), atol=1e-6)
    assert_array_equal(model.X_fit_, (IRIS + shift)[model.support_])


@pytest.mark.parametrize("n_centers", [None, 10])
def test_a_shifted_column_of_a_sparse_matrix(n_centers, rng):
    rows = sp.random_array((90, 40), density=0.05, rng=0).toarray()
    rows[:, 7] = rng.normal(size=90)
    model = g.KernelPCA(3, n_centers=n_centers, random_state=0)
    expected = model.fit_transform(rows)
    rows[:, 7] += 1e8
    model.fit(sp.csr_array(rows))
    for given in (rows, sp.csr_array(rows)):
        assert_allclose(model.transform(given), expected, atol=1e-6)


@centres
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_inverse_transform_moves_with_the_data(kernel, n_centers):
    model = g.KernelPCA(3, kernel=kernel, alpha=0.01, fit_inverse_transform=True)
    model.set_params(n_centers=n_centers, random_state=0)
    near, far = (model.inverse_transform(model.fit_transform(IRIS + by)) - by for by in (0, 1e8))
    assert_allclose(far, near, atol=1e-5)
    assert_allclose(far.mean(axis=0), IRIS.mean(axis=0), atol=0.01)


@centres
@pytest.mark.parametrize("kernel", ["linear", "rbf", Linear() + RBF()], ids=str)
@pytest.mark.parametrize("given", [{}, {"noise": 0.1, "scale": 2.0}], ids=str)
def test_a_process_moves_with_the_data(kernel, given, n_centers):
    model = g.KernelGPRegressor(kernel, n_centers=n_centers, random_state=0, **given)
    expected = model.fit(X, Y).predict(NEW, return_std=True)
    mean, std = model.fit(X + 1e8, Y + 1e6).predict(NEW + 1e8, return_std=True)
    assert_allclose([mean - 1e6, std], expected, atol=1e-5)


@pytest.mark.parametrize("model", [g.KernelPCA(2), g.KernelGPRegressor()], ids=repr)
def test_a_matrix_that_has_lost_the_differences_gives_a_warning(model):
    far = IRIS + 1e8
    with pytest.warns(UserWarning, match="rounding.*Centre"):
        clone(model).set_params(kernel="precomputed").fit(far @ far.T, IRIS[:, 0])


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_fourier_features_of_shifted_float32(container):
    whole = np.round(3 * X)
    model = g.RandomFourierFeatures(gamma=0.1, random_state=0).fit(whole)
    near, far = (model.transform(container((whole + by).astype("f4"))) for by in (0, 1e6))
    assert far.dtype == np.float32
    assert_allclose(far @ far.T, near @ near.T, atol=1e-5)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_cluster_means_of_groups_far_apart(container):
    def landmarks(distance):
        shifts = distance * (1 + np.arange(260)[:, None] % 2)
        model = g.Nystroem(gamma=1.0, n_components=20, landmarks="kmeans", random_state=0)
        means = sp.csr_array(model.fit(container(X + shifts)).components_).toarray()
        return means - distance * np.round(means / distance)

    assert_allclose(landmarks(1e9), landmarks(1e4), atol=1e-5)


@units
@pytest.mark.parametrize(
    "model",
    [
        *(g.Nystroem(n_components=20, landmarks=rule) for rule in ("uniform", "kmeans", "greedy")),
        g.Nystroem(n_components=8, landmarks="greedy", n_candidates=None),
        g.PivotedCholesky(tol=0.01),
        g.RandomFourierFeatures(),
        *(g.KernelPCA(4, eigen_solver=solver) for solver in ("dense", "arpack", "randomized")),
        g.KernelPCA(4, n_centers=40),
    ],
    ids=repr,
)
def test_features_scale_with_the_kernel(model, unit):
    def products(factor):
        Z = clone(model).set_params(kernel=factor * RBF(), random_state=0).fit(X).transform(NEW)
        return Z @ Z.T / factor

    assert_allclose(products(unit), products(1.0), atol=1e-9)


@units
@centres
@pytest.mark.usefixtures("iterative")
def test_ridge_scales_with_the_kernel_the_weights_and_the_targets(unit, n_centers):
    def fit(kernel=1.0, weights=1.0, targets=1.0):
        model = g.KernelRidge(0.1 * kernel * weights, kernel=kernel * RBF(), n_centers=n_centers)
        model.set_params(random_state=0).fit(X, targets * Y, weights * (1 + np.arange(260) % 3))
        return [each.predict(NEW) / targets for each in (model, reduce_set(model, tol=0.1))]

    for name in ("kernel", "weights", "targets"):
        assert_allclose(fit(**{name: unit}), fit(), atol=1e-7)


@units
@centres
@pytest.mark.parametrize("given", [{}, {"noise": 0.1}], ids=str)
def test_a_process_absorbs_a_factor_on_its_kernel(unit, given, n_centers):
    def predict(kernel):
        model = g.KernelGPRegressor(kernel, n_centers=n_centers, random_state=0, **given)
        return model.fit(X[:80], Y[:80]).predict(NEW, return_std=True)

    assert_allclose(predict(unit * RBF()), predict(RBF()), atol=1e-5)


@pytest.mark.parametrize("kernel", ["linear", Linear() + RBF(0.1)], ids=str)
@pytest.mark.parametrize("y", [Y, Y > 0, np.digitize(Y, [-1, 0, 1])], ids=["numbers", "2", "4"])
def test_a_reduced_machine_on_shifted_data(kernel, y):
    regress, shift = y is Y, 1e8
    model = g.SVR(kernel=kernel) if regress else g.SVC(kernel=kernel, decision_function_shape="ovo")
    small = reduce_set(model.fit(X + shift, y), tol=0.01)
    before, after = (
        (each.predict if regress else each.decision_function)(NEW + shift)
        for each in (model, small)
    )
    assert len(small.support_) < len(model.support_)
    assert_allclose(after, before, atol=0.03 * np.abs(before).max())


@pytest.mark.parametrize("kind", [Nystroem, PivotedCholesky])
def test_features_of_a_linear_kernel_warn_where_it_has_lost_its_digits(kind, rng):
    X, model = rng.normal(size=(50, 3)), kind("linear", n_components=5)
    assert np.linalg.matrix_rank(model.fit_transform(X + 1e3)) == 3
    with pytest.warns(UserWarning, match="Centre them"):
        model.fit(X + 1e8)
