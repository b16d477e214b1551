"""The solver for points in space, checked by the optimality conditions on a matrix from SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm as theirs
from sklearn.exceptions import ConvergenceWarning

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gramian._gram import LazyGram
from gramian._runtime import Resources
from gramian._solvers.smo import (
    LocalSolver,
    Problem,
    Settings,
    Status,
    dormancy,
    neighbourhoods,
    rounds,
    solve,
    solving,
)
from gramian.kernels import RBF, Laplacian, Matern


@pytest.fixture(autouse=True, scope="module")
def small_sizes():
    """So that some hundred rows take every path that many thousand do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solving, "FEWEST_LOCAL", 0)
        patch.setattr(dormancy, "_FIRST_STAGE", 30)
        patch.setattr(dormancy, "_WAKING_COST", 1e5)
        patch.setattr(neighbourhoods, "SET_SIZE", 96)
        patch.setattr(neighbourhoods, "_N_FAR", 8)
        patch.setattr(neighbourhoods, "_N_VIOLATORS", 40)
        patch.setattr(rounds, "_FEWEST_OVERLAPPED", 120)
        yield


def points(shape, size=900, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.2 * rng.normal(size=size)
    codes = np.eye(8)[rng.integers(8, size=(size, 5))].reshape(size, -1)
    X = {
        "plain": X,
        "shifted": X + 1e8,
        "clusters": X + 1e5 * (np.arange(size) % 3)[:, None],
        "outlier": np.vstack([X[1:], [1e200, 0, 0]]),
        "duplicates": X.round(),
        "constant": 0 * X,
        "mixed": np.hstack([X, codes[:, :8]]),
        "codes": np.hstack([codes, X[:, :1] > 0]),
    }[shape]
    return X, y


def gaussian(X, gamma):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def violation(K, problem, beta):
    slopes = problem.gain - (K @ problem.coefficients(beta))[problem.samples]
    rising, falling = beta < problem.upper, beta > problem.lower
    return max(
        slopes[rising & members].max(initial=-np.inf)
        - slopes[falling & members].min(initial=np.inf)
        for members in (problem.groups == group for group in range(len(problem.totals)))
    )


def hinge(y, C):
    signs, size = np.where(y > 0, 1.0, -1.0), len(y)
    lower, upper = np.minimum(C * signs, 0), np.maximum(C * signs, 0)
    return Problem(signs, lower, upper, np.arange(size), np.zeros(size, np.intp), (0.0,))


def gram_of(kernel, X):
    resources = Resources.of()
    return LazyGram(kernel.encode_samples(kernel.check_samples(X), resources), resources)


def check(K, gram, problem, tol=1e-3, guess=None):
    assert gram.near() is not None
    solution = solve(gram, problem, Settings(tol), guess)
    beta = solution.beta
    assert solution.status == Status.CONVERGED
    assert ((problem.lower <= beta) & (beta <= problem.upper)).all()
    assert_allclose(np.bincount(problem.groups, beta), problem.totals, atol=1e-9 * abs(beta).sum())
    assert violation(K, problem, beta) <= 1.05 * tol
    assert_allclose(solution.fitted, K @ problem.coefficients(beta), atol=max(tol, 1e-8))


@pytest.mark.parametrize(
    "shape", ["plain", "shifted", "clusters", "outlier", "duplicates", "constant", "mixed", "codes"]
)
@pytest.mark.parametrize(("C", "gamma"), [(1, 0.2), (30, 5)])
def test_the_optimality_conditions_hold(shape, C, gamma):
    X, y = points(shape)
    check(gaussian(X, gamma), gram_of(RBF(gamma), X), hinge(y, C))


@pytest.mark.parametrize(("C", "tol"), [(1e4, 1e-3), (10, 1e-9), (100, 1e-5), (1e6, 1e-3)])
def test_it_leaves_float32_when_that_is_too_coarse(C, tol):
    X, y = points("plain")
    gamma = min(0.5, 100 / C)
    check(gaussian(X, gamma), gram_of(RBF(gamma), X), hinge(y, C), tol)


def test_other_kernels_and_sparse_rows():
    X, y = points("mixed")
    t = np.sqrt(3) * cdist(X, X) / 0.3
    check((1 + t) * np.exp(-t), gram_of(Matern(1.5, length_scale=0.3), X), hinge(y, 5))
    check(np.exp(-2 * cdist(X, X, "cityblock")), gram_of(Laplacian(2), X), hinge(y, 5))
    check(1e6 * gaussian(X, 1), gram_of(1e6 * RBF(1), X), hinge(y, 5e-6))
    X, y = points("codes")
    check(gaussian(X, 0.1), gram_of(RBF(0.1), sp.csr_array(X)), hinge(y, 5))


@settings(max_examples=12)
@given(st.integers(2, 500), st.integers(1, 2), st.sampled_from([0.1, 3, 100]), st.integers(0, 999))
def test_any_boxes_groups_and_shared_samples(size, n_groups, gamma, seed):
    rng = np.random.default_rng(seed)
    X, n_variables = rng.normal(size=(size, 2)), size + size // 3
    start = rng.normal(size=n_variables) * (seed % 2)
    widths = rng.random((2, n_variables)) * (rng.random(n_variables) < 0.9)
    groups, samples = np.arange(n_variables) % n_groups, np.arange(n_variables) % size
    totals, gain = tuple(np.bincount(groups, start)), rng.normal(size=n_variables)
    problem = Problem(gain, start - widths[0], start + widths[1], samples, groups, totals)
    check(gaussian(X, gamma), gram_of(RBF(gamma), X), problem, guess=start)


def test_a_class_that_the_first_stages_miss():
    X, y = points("plain")
    y = np.where(np.arange(len(y)) == dormancy.stages(len(y))[0][0], 1, -1)
    check(gaussian(X, 1), gram_of(RBF(1), X), hinge(y, 10))


@pytest.mark.parametrize("machine", [SVC, SVR, NuSVC, NuSVR, OneClassSVM])
def test_each_machine_agrees_with_libsvm(machine):
    X, y = points("plain")
    y = y > 0 if machine in (SVC, NuSVC) else y
    weights = np.random.default_rng(0).integers(1, 3, len(y))
    ours = machine(gamma=2, tol=1e-5).fit(X, y, sample_weight=weights)
    peer = getattr(theirs, machine.__name__)(gamma=2, tol=1e-7)
    peer.fit(X.repeat(weights, axis=0), y.repeat(weights))
    method = "predict" if machine in (SVR, NuSVR) else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(peer, method)(X), atol=1e-3)


@pytest.mark.parametrize("machine", [SVC, SVR])
def test_a_tiny_C_gives_the_same_model_scaled(machine):
    X, y = points("plain")
    y = y > 0.5 if machine is SVC else y.round()
    small, tiny = (machine(C=C, gamma=0.5).fit(X, y) for C in (1e-6, 1e-12))
    K = gaussian(X, 0.5)
    expected, sums = (K[:, m.support_] @ m.dual_coef_[0] / m.C for m in (small, tiny))
    assert_allclose(sums, expected, atol=0.01 * np.ptp(expected))


def test_only_very_sparse_rows_need_room_in_the_cache(rng):
    small = Resources(1, 1e3, np.inf)
    for share, is_near in [(0.22, True), (0.05, False)]:
        X, kernel = sp.csr_array(1.0 * (rng.random((500, 50)) < share)), RBF(0.1)
        gram = LazyGram(kernel.encode_samples(kernel.check_samples(X), small), small)
        assert (gram.near() is not None) == is_near


@pytest.mark.parametrize("shrinking", [True, False])
def test_threads_and_callbacks_change_nothing(shrinking):
    X, y = points("plain")
    K, problem, seen = gaussian(X, 5), hinge(y, 30), []

    def look(solver):
        assert isinstance(solver, LocalSolver)
        now = solver.solution()
        assert_allclose(now.fitted, K @ now.beta, atol=1e-3)
        assert abs(now.beta.sum()) < 1e-9
        seen.append(now.objective)

    def solved(n_jobs, on_round):
        gram = gram_of(RBF(5), X)
        gram.resources = Resources.of(n_jobs)
        return solve(gram, problem, Settings(1e-3, -1, shrinking, on_round)).beta

    assert_array_equal(solved(1, None), solved(3, look))
    assert len(seen) > 10
    assert np.diff(seen).max() < 1e-3


@pytest.mark.parametrize("max_iter", [1, 50, 777, 1500])
def test_max_iter_is_exact(max_iter):
    X, y = points("plain")
    with pytest.warns(ConvergenceWarning):
        model = SVR(C=30, gamma=5, max_iter=max_iter).fit(X, y)
    assert model.n_iter_ == max_iter
    assert abs(model.dual_coef_.sum()) < 1e-9


def test_a_warm_start_at_the_optimum_takes_few_steps():
    X, y = points("plain")
    model = SVR(C=30, gamma=5, warm_start=True).fit(X, y)
    cold, objective = model.n_iter_, model.dual_objective_
    assert model.fit(X, y).n_iter_ < cold / 10
    assert model.dual_objective_ == pytest.approx(objective, rel=1e-5)
