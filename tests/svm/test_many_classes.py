"""The compiled loop over pairs, against the general solver and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from gramian import SVC, NuSVC
from gramian._gram import Matrix
from gramian._solvers.smo import QuickPath, machines
from tests.naming import described


def blobs(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), 4)) + rng.normal(size=(len(sizes), 4))[y], y


def assert_like_general(model, *data):
    """A verbose fit takes every pair through the general solver."""
    model = clone(model).set_params(tol=1e-7, probability=True, random_state=0)
    quick, general = (clone(model).set_params(verbose=v).fit(*data) for v in (False, True))
    assert_allclose(quick.dual_objective_, general.dual_objective_, rtol=1e-5)
    assert_allclose(quick.intercept_, general.intercept_, atol=1e-5)
    assert_allclose(quick.predict_proba(data[0]), general.predict_proba(data[0]), atol=1e-4)


@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([1e-4, 1, 100]), st.booleans())
def test_weights_copies_and_tiny_classes(seed, C, is_nu):
    rng = np.random.default_rng(seed)
    X, y = blobs([1, 2, *rng.integers(3, 25, 7)], seed)
    X[-8:] = X[:8]
    model = NuSVC(nu=0.4) if is_nu else SVC(C=C)
    model.set_params(class_weight="balanced" if is_nu or seed % 2 else None)
    X, y = (X[:-8], y[:-8]) if is_nu else (X, y)
    assert_like_general(model, X, y, rng.uniform(0.5, 2, len(y)) * (y != 5))


@pytest.mark.filterwarnings("ignore:The specified nu is infeasible")
@pytest.mark.parametrize("class_weight", [None, {0: 0.05, 3: 9}])
def test_a_nu_that_some_pairs_do_not_allow(class_weight):
    assert_like_general(NuSVC(class_weight=class_weight), *blobs([20, 3, 12, 15, 300, 9, 11, 20]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_precomputed_matrix(dtype):
    X, y = blobs([11] * 9)
    assert_like_general(SVC(kernel="precomputed"), rbf_kernel(X).astype(dtype), y)


@pytest.mark.parametrize("model", [SVC(C=10), NuSVC()], ids=described)
def test_max_iter_warm_starts_and_threads(model):
    X, y = blobs([20, 600, *[25] * 9])
    model = clone(model).set_params(class_weight="balanced")
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        stopped = clone(model).set_params(max_iter=3).fit(X[y != 1], y[y != 1])
    assert (stopped.n_iter_.max(), stopped.fit_status_) == (3, 1)
    cold = clone(model).set_params(n_jobs=1).fit(X, y)
    warm = clone(model).set_params(n_jobs=3, warm_start=True, max_iter=10**6).fit(X, y)
    assert_array_equal(warm.dual_coef_, cold.dual_coef_)
    assert warm.fit(X, y).n_iter_.sum() < 0.05 * cold.n_iter_.sum()
    assert_allclose(warm.dual_objective_, cold.dual_objective_, rtol=1e-4)


def test_negative_curvature_is_still_reported():
    with pytest.warns(UserWarning, match="indefinite"):
        SVC(kernel="sigmoid", gamma=1, C=10).fit(*blobs([20] * 8))


@pytest.mark.parametrize("n_classes", [3, 30])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_one_row_and_many_get_the_same_values(n_classes, kernel, container):
    X, y = blobs([7] * n_classes)
    rows = np.tile(X, (6000 // len(X), 1))[:: 1 if n_classes == 3 else 4]
    parameters = {"kernel": kernel, "tol": 1e-8, "decision_function_shape": "ovo"}
    ours, theirs = SVC(**parameters).fit(container(X), y), svm.SVC(**parameters).fit(X, y)
    together = ours.decision_function(container(rows))
    # Where every support vector is on its bound, a range of intercepts is optimal.
    expected = theirs.decision_function(rows[-9:]) - theirs.intercept_
    assert_allclose(together[-9:] - ours.intercept_, expected, atol=1e-3)
    for n_rows in (1, 5):
        assert_allclose(ours.decision_function(rows[:n_rows]), together[:n_rows], atol=1e-11)
    assert_array_equal(ours.predict(rows[:50]), theirs.predict(rows[:50]))


def test_a_damaged_model_is_refused():
    X, y = blobs([5] * 4)
    model = SVC().fit(X, y)
    model.n_support_ = model.n_support_ + 1
    with pytest.raises(ValueError, match="damaged"):
        model.predict(X[:1])


@pytest.mark.parametrize(("n", "gamma"), [(40, 0.3), (900, 0.3), (3100, 30)])
def test_a_path_meets_the_optimality_conditions(n, gamma, rng):
    """The largest has more free variables than a working set holds."""
    X = rng.normal(size=(n, 4))
    K, y = rbf_kernel(X, gamma=gamma), np.sin(X[:, 0]) + 0.2 * rng.normal(size=n)
    path = QuickPath(Matrix.of("rbf", K), np.tile(np.arange(n), 2))
    for C, ratio in [(0.1, 0.0), (3.0, 30.0)]:
        machine, finished = path.solve(machines.tube_problem(y, np.ones(n), C, 0.01), 1e-4, ratio)
        c = machine.coefficients
        errors = y - K @ c - machine.intercept
        assert finished
        assert abs(c.sum()) < 1e-9
        assert abs(c).max() <= C
        assert abs(errors[abs(c) < C]).max() <= 0.01 + 1e-4
        assert (np.sign(c) * errors)[c != 0].min() >= 0.01 - 1e-4
