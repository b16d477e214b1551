"""Kernels on vectors, against their definitions and against scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

from gramian import kernels as k
from gramian.kernels import check_kernel, check_mercer
from tests.naming import described


def differences(X, Y):
    return np.asarray(X, float)[:, None] - np.asarray(Y, float)


def distances(X, Y):
    return np.sqrt((differences(X, Y) ** 2).sum(axis=-1))


def spline(degree, width):
    basis = interpolate.BSpline.basis_element(np.arange(degree + 2) - (degree + 1) / 2, False)
    return lambda X, Y: (np.nan_to_num(basis(differences(X, Y) / width)) / basis(0)).prod(axis=-1)


def cauchy(difference):
    return 1 / (1 + (difference**2).sum(axis=-1))


PRIOR = [0.1, 0.2, 0.3, 0.4, 0.0]
LENGTHS = [1.0, 2.0, 0.5, 3.0, 1.5]
CASES = [
    (k.Linear(), lambda X, Y: X @ Y.T),
    (k.RBF(0.3), lambda X, Y: np.exp(-0.3 * distances(X, Y) ** 2)),
    (k.Laplacian(0.3), lambda X, Y: pairwise.laplacian_kernel(X, Y, 0.3)),
    (k.Laplacian(0.3, metric="euclidean"), lambda X, Y: np.exp(-0.3 * distances(X, Y))),
    (k.Polynomial(5, gamma=0.2, coef0=1), lambda X, Y: (0.2 * X @ Y.T + 1) ** 5),
    (k.Polynomial(0, gamma=0.2), lambda X, Y: np.ones((len(X), len(Y)))),
    (k.Polynomial(2.5, gamma=0.2, coef0=30), lambda X, Y: (0.2 * X @ Y.T + 30) ** 2.5),
    (k.Sigmoid(0.2, coef0=-0.5), lambda X, Y: pairwise.sigmoid_kernel(X, Y, 0.2, -0.5)),
    *[
        (k.Matern(nu, length_scale=2.0), gp.Matern(2.0, nu=nu))
        for nu in (0.5, 0.8, 1.5, 2.5, 3, 7.3, np.inf)
    ],
    (k.Matern(length_scale=LENGTHS), gp.Matern(LENGTHS)),
    *[(k.BSpline(degree, width=2.5), spline(degree, 2.5)) for degree in (1, 3, 9)],
    (k.Sinc(2.0), lambda X, Y: np.sinc(differences(X, Y) / 2).prod(axis=-1)),
    (k.PowerSeries([2, 0, 0.5, 0.1]), lambda X, Y: np.polyval([0.1, 0.5, 0, 2], X @ Y.T)),
    (k.Vovk(4), lambda X, Y: sum((X @ Y.T) ** i for i in range(4))),
    (k.Stationary(cauchy), lambda X, Y: 1 / (1 + distances(X, Y) ** 2)),
    (k.Chi2(0.7), lambda X, Y: pairwise.chi2_kernel(X, Y, 0.7)),
    (k.HistogramIntersection(), lambda X, Y: np.minimum(X[:, None], Y).sum(axis=-1)),
    (k.ConditionalExpectation(PRIOR), lambda X, Y: (X * PRIOR) @ Y.T),
    (k.ConditionalExpectation(), lambda X, Y: X @ Y.T / 5),
]
KERNELS = [kernel for kernel, _ in CASES]
STATIONARY = [(kernel, formula) for kernel, formula in CASES if kernel.is_stationary]
VALUES = st.just(0.0) | st.integers(-300, 300).map(lambda value: value / 100)
MATRICES = arrays(np.float64, st.tuples(st.integers(1, 9), st.just(5)), elements=VALUES)


def names(cases):
    return [described(kernel)[:50] for kernel, _ in cases]


@pytest.mark.parametrize(("kernel", "formula"), CASES, ids=names(CASES))
@given(MATRICES, MATRICES, st.sampled_from([np.array, sp.csr_array, sp.coo_matrix]))
def test_equals_its_definition(kernel, formula, X, Y, container):
    if kernel.positive_only:
        X, Y = abs(X), abs(Y)
    assert_allclose(kernel(container(X), container(Y)), formula(X, Y), rtol=1e-9, atol=1e-11)
    assert_allclose(kernel(X, container(Y)), formula(X, Y), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    "kernel", [*KERNELS, k.RBF(), k.Laplacian(), k.Polynomial()], ids=described
)
def test_conforms(kernel, container, rng):
    X = rng.random((30, 5)) * (rng.random((30, 5)) < 0.22)
    check_kernel(kernel, container(X))
    if not isinstance(kernel, k.Sigmoid):
        assert check_mercer(kernel, X)


def hard_data(name, rng):
    X = rng.normal(size=(60, 5))
    if name == "shifted":
        return X + 1e8
    if name == "shifted float32":
        return (X + 1e3).astype(np.float32)
    X[: 1 if name == "outlier" else 30] += 1e9
    return X


@pytest.mark.parametrize("name", ["shifted", "shifted float32", "outlier", "two clusters"])
@pytest.mark.parametrize("sparse", [False, True])
def test_distances_are_those_of_direct_subtraction(name, sparse, rng):
    X = hard_data(name, rng)
    # The empty columns make the sparse loop the one that runs.
    given = sp.hstack([sp.csr_array(X), sp.csr_array((60, 99), dtype=X.dtype)]) if sparse else X
    d = differences(X, X)
    for kernel, expected in [
        (k.RBF(0.3), np.exp(-0.3 * (d**2).sum(axis=-1))),
        (k.Laplacian(0.3), np.exp(-0.3 * abs(d).sum(axis=-1))),
        (k.Matern(0.5), np.exp(-distances(X, X))),
    ]:
        assert_allclose(kernel(given), expected, atol=1e-12)
        assert_allclose(kernel.matvec(given, given, np.ones(60)), expected.sum(axis=1), atol=1e-11)


@pytest.mark.parametrize(("kernel", "formula"), STATIONARY, ids=names(STATIONARY))
def test_huge_distances_give_zero(kernel, formula):
    X = np.array([[1e200] * 5, [-1e200] * 5, [0] * 5])
    assert_allclose(kernel(X), np.eye(3), atol=1e-100)


def test_dense_matrices_are_exactly_symmetric(rng):
    matrix = k.RBF()(rng.normal(size=(700, 9)))
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(matrix.diagonal(), 1)


def test_a_mostly_zero_array_gives_the_same_values(rng):
    X = rng.normal(size=(400, 100)) * (rng.random((400, 100)) < 0.1)
    assert_allclose(k.RBF(0.1)(X), np.exp(-0.1 * distances(X, X) ** 2), atol=1e-13)
    assert_allclose(k.RBF(0.1)(X[:3], X), k.RBF(0.1)(X, X[:3]).T, atol=1e-13)


def test_width_costs_a_sparse_matrix_nothing():
    X = sp.csr_array(([1.0, 2.0, 3.0], [5, 2**40, 2**40], [0, 2, 3]), (2, 2**41))
    assert_allclose(k.RBF(0.5)(X), [[1, np.exp(-1)], [np.exp(-1), 1]])
    assert_allclose(k.Linear().matvec(X, X, [1, 1]), [11, 15])


def test_vovk_at_and_near_one():
    assert_allclose(k.Vovk(7)([[1.0]], [[1.0], [1 + 1e-15], [0.0]]), [[7, 7, 1]], rtol=1e-13)


def test_matern_of_high_order_nears_the_gaussian(rng):
    X = np.vstack([rng.normal(size=(20, 2)), [[0, 0], [1e-9, 0]]])
    assert_allclose(k.Matern(900)(X), k.RBF(0.5)(X), atol=1e-3)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_gamma_resolves_on_the_columns(container, rng):
    X, Y = rng.normal(size=(5, 4)), 3 * rng.random((20, 4)).round()
    kernel = k.RBF()
    assert kernel.resolve(container(Y)).gamma == pytest.approx(1 / (4 * Y.var()))
    assert kernel.resolve(container(Y + 1e8)).gamma == pytest.approx(1 / (4 * Y.var()))
    assert kernel.resolve(container(np.full((7, 3), 0.1))).gamma == 1
    assert k.RBF("auto").resolve(container(Y)).gamma == 0.25
    assert_allclose(kernel(X, container(Y)), pairwise.rbf_kernel(X, Y, 1 / (4 * Y.var())))
    assert kernel.gamma == "scale"


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
def test_laplacian_by_default_ignores_the_unit(metric, rng):
    X = rng.normal(size=(10, 4))
    assert_allclose(k.Laplacian(metric=metric)(1000 * X), k.Laplacian(metric=metric)(X))


@pytest.mark.parametrize(
    "profile",
    [
        cauchy,
        lambda d: 1 / (1 + d @ d),
        lambda d: 1 / (1 + np.sum(d**2)),
        lambda d: 1 / (1 + (d**2).sum(axis=1)),
        lambda d: 1 / (1 + d[0] ** 2 + d[1] ** 2),
        lambda d: 1 / (1 + sum(d**2)),
    ],
)
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 2), (7, 5)])
def test_stationary_takes_a_profile_however_it_is_written(profile, shape, rng):
    X, Y = rng.normal(size=(shape[0], 2)), rng.normal(size=(shape[1], 2))
    assert_allclose(k.Stationary(profile)(X, Y), cauchy(differences(X, Y)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: k.RBF(-1)([[1]]), "gamma"),
        (lambda: k.RBF()([[np.nan]]), "NaN"),
        (lambda: k.RBF()(sp.csr_array([[np.inf]])), "infinity"),
        (lambda: k.RBF()([1, 2]), "2D"),
        (lambda: k.RBF()([[1e200], [0]]), "Scale the data"),
        (lambda: k.RBF()([[1, 2]], [[1]]), "2 features"),
        (lambda: k.Sinc()([[1, 2]], [[1]]), "2 features"),
        (lambda: k.Linear().matvec([[1, 2]], [[1]], [1]), "2 features"),
        (lambda: k.Linear().matvec([[1]], [[1]], [1, 2]), "V has 2 rows"),
        (lambda: k.Linear()(sp.csr_array(([1.0], [7], [0, 1]), (1, 3))), "column index"),
        (lambda: k.Laplacian(metric="cosine")([[1]]), "metric"),
        (lambda: k.BSpline(2)([[1]]), "odd"),
        (lambda: k.Matern(length_scale=[1, 2])([[1]]), "2 entries"),
        (lambda: k.PowerSeries([])([[1]]), "coefficients"),
        (lambda: k.Chi2()([[-1]]), "Negative values"),
        (lambda: k.HistogramIntersection()(sp.csr_array([[-1]])), "Negative values"),
        (lambda: k.ConditionalExpectation([-1])([[1]]), "prior"),
        (lambda: k.Stationary(np.cos)([[1, 2]]), "one number"),
        (lambda: k.Polynomial(99, gamma=1)([[1e9]]), r"Polynomial\(.*infinite"),
        (lambda: k.Polynomial(99, gamma=1).diag([[1e9]]), r"Polynomial\(.*infinite"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"32,000\.0 GB.*matvec"):
        k.RBF()(np.zeros((2_000_000, 1)))
