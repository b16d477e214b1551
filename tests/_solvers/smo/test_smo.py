import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gramian._gram import LazyGram, Matrix
from gramian._runtime import SERIAL
from gramian._solvers.smo import Problem, Settings, Status, solve, working_set
from gramian._solvers.smo import solver as smo
from tests.svm.reference import solve_qp


class Dense:
    """The least that a `GramOperator` can be."""

    dtype, spread, savings = np.float64, 1.0, None

    def __init__(self, K):
        self.K = K

    def __len__(self):
        return len(self.K)

    def diag(self):
        return self.K.diagonal()

    def block(self, ids, out):
        out[...] = self.K[np.ix_(ids, ids)]

    def product(self, ids, weights, rows=None):
        return (weights @ self.K[ids])[slice(None) if rows is None else rows]


def lazy(K):
    return LazyGram(Matrix.of("k", K), SERIAL)


def random_problem(rng, size, n_groups):
    """Boxes anywhere around a feasible point, some of them empty, and shared samples."""
    point = rng.normal(size=size)
    widths = rng.random((2, size)) * (rng.random(size) < 0.9)
    groups = np.arange(size) % n_groups
    samples = np.arange(size) % (size * 3 // 4)
    totals = tuple(np.bincount(groups, point))
    return Problem(
        rng.normal(size=size), point - widths[0], point + widths[1], samples, groups, totals
    )


@given(
    st.integers(4, 50),
    st.integers(1, 2),
    st.sampled_from([None, 1e-3, 1, 1e3]),
    st.integers(0, 999),
)
def test_any_guess_becomes_feasible(size, n_groups, scale, seed):
    rng = np.random.default_rng(seed)
    signs, groups = np.resize([1.0, -1.0], size), np.arange(size) % n_groups
    sizes = rng.random(size) * (np.arange(size) != 2)
    lower, upper = np.minimum(signs * sizes, 0), np.maximum(signs * sizes, 0)
    totals = tuple(np.bincount(groups, signs * sizes * rng.random(size)) * (seed % 2))
    problem = Problem(signs, lower, upper, np.arange(size), groups, totals)
    beta = problem.feasible(None if scale is None else scale * rng.normal(size=size))
    assert ((lower <= beta) & (beta <= upper)).all()
    assert_allclose(np.bincount(groups, beta), totals, atol=1e-12)


@pytest.mark.parametrize(("operator", "capacity"), [(lazy, 16), (lazy, 512), (Dense, 16)])
@pytest.mark.parametrize("newton", [False, True])
@given(st.integers(8, 90), st.integers(1, 2), st.sampled_from([2, 100]), st.integers(0, 999))
def test_general_problems_equal_a_generic_solver(
    operator, capacity, newton, size, n_groups, rank, seed
):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng, size, n_groups)
    factors = rng.normal(size=(size * 3 // 4, rank))
    K = factors @ factors.T / rank
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(smo, "WORKING_SET_SIZE", capacity)
        if newton:
            patch.setattr(working_set, "_STEPS_PER_VARIABLE", 0)
            patch.setattr(working_set, "_FEWEST_STEPS", 3)
        guess = (problem.lower + problem.upper) / 2
        solution = solve(operator(K), problem, Settings(1e-9), guess)

    Q, lower = K[np.ix_(problem.samples, problem.samples)], problem.lower
    A = np.eye(n_groups)[:, problem.groups]
    q = Q @ lower - problem.gain
    _, _, objective = solve_qp(Q, q, A, problem.totals - A @ lower, problem.upper - lower)
    objective += lower @ Q @ lower / 2 - problem.gain @ lower
    assert solution.status == Status.CONVERGED
    assert solution.objective == pytest.approx(objective, abs=1e-6)
    assert_allclose(A @ solution.beta, problem.totals, atol=1e-10)
    assert_allclose(solution.fitted, K @ problem.coefficients(solution.beta), atol=1e-10)
