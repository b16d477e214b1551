"""The interior-point method, against a generic solver and by conditions in exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian._runtime import SERIAL
from gramian._solvers.smo import InteriorPoint, Labels, Status, machines
from tests.svm import reference

exactly = np.vectorize(Fraction, otypes=[object])


def hinge(signs, C, weights=None):
    ones = np.ones(len(signs))
    return machines.hinge_problem(Labels(signs, ones if weights is None else weights, ones), C)


def run(X, problem, resources=SERIAL):
    return InteriorPoint(X, problem, 1e-3 * problem.unit, True, resources).run(-1, None).solution


def n_free(problem, beta):
    return np.count_nonzero((beta > problem.lower) & (beta < problem.upper))


def exact_gap(X, problem, solution):
    """(primal − dual) / |dual|, with the weight vector in rational numbers."""
    beta = solution.beta
    assert ((beta >= problem.lower) & (beta <= problem.upper)).all()
    sums = np.bincount(problem.groups, beta)
    assert_allclose(sums, problem.totals, atol=1e-13 * np.abs(beta).sum())
    used = np.flatnonzero(beta)
    w = (exactly(beta[used]) @ exactly(X[problem.samples[used]])).astype(float)
    slopes = problem.gain - (X @ w)[problem.samples] - solution.levels[problem.groups]
    room = np.where(slopes > 0, problem.upper, problem.lower) - beta
    return (room @ slopes) / abs(w @ w / 2 - beta @ problem.gain)


@given(st.integers(5, 60), st.integers(1, 6), st.sampled_from([0.01, 1, 30]), st.integers(0, 999))
def test_it_agrees_with_a_generic_solver(n, width, C, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(1, 1, (n, width)), rng.choice([0.3, 1, 2], n)
    targets, K = X[:, 0] + rng.normal(size=n), X @ X.T
    y = (targets > np.median(targets)).astype(int)
    tube = machines.tube_problem(targets, weights, C, 0.1)
    for problem, (values, objective) in [
        (hinge(2.0 * y - 1, C, weights), reference.svc(K, y, weights, C)),
        (tube, reference.svr(K, targets, weights, C, 0.1)),
        (machines.enclosing_problem(weights, 0.3, 1.0), reference.one_class(K, y, weights, 0.3)),
    ]:
        solution = run(X, problem)
        assert solution.status == Status.CONVERGED
        # The generic solver now and then stops short, so the duality gap settles who is right.
        assert objective == pytest.approx(solution.objective, rel=1e-2, abs=1e-9)
        lead = objective - solution.objective
        assert lead > -1e-8 * (1 + abs(objective))
        assert exact_gap(X, problem, solution) < 1e-8 or abs(objective) < 1e-9
        assert np.ptp(solution.fitted - values) < 1e-4 + 3 * np.sqrt(abs(lead) * K.max())
        assert n_free(problem, solution.beta) <= width + 1


def awkward(kind, rng, n=300):
    X = rng.normal(size=(n, 4))
    scores = X @ [1, -1, 0.5, 2] + (kind != "separable") * rng.normal(size=n)
    signs = np.where(scores > np.quantile(scores, 0.97 if kind == "rare" else 0.5), 1.0, -1.0)
    if kind == "units":
        X = X * [1e-6, 1e-2, 1e3, 1e6]
    elif kind == "shifted":
        X = X + np.array([1e4, -50, 0, 3e3])
    elif kind == "collinear":
        X = np.column_stack([X, 1e3 * X[:, 0], X.sum(axis=1), np.ones(n), np.zeros(n)])
    elif kind == "repeated":
        X = np.round(X / 2) * [1, 10, 100, 1000]
    elif kind == "skewed":
        X = np.exp(2 * X)
    elif kind == "flat":
        signs = np.where(np.arange(n) % 4, 1.0, -1.0)
    return X, signs, scores


@pytest.mark.parametrize("C", [1e-7, 1, 1e4])
@pytest.mark.parametrize(
    "kind", ["units", "shifted", "collinear", "repeated", "skewed", "separable", "rare", "flat"]
)
def test_awkward_data_is_solved_exactly(kind, C, rng):
    X, signs, targets = awkward(kind, rng)
    weights = rng.choice([0, 1, 1, 3], len(X)) * 1.0
    for problem in (hinge(signs, C, weights), machines.tube_problem(targets, weights, C, 0.5)):
        solution = run(X, problem)
        assert solution.status == Status.CONVERGED
        assert solution.n_iter < 50
        assert exact_gap(X, problem, solution) < 1e-5
        assert not problem.coefficients(solution.beta)[weights == 0].any()
        if kind != "units":
            assert n_free(problem, solution.beta) <= 5


def test_an_infinite_box(rng):
    X, signs, _ = awkward("separable", rng)
    X *= [0.1, 1, 1, 100]
    solution = run(X, hinge(signs, np.inf))
    assert solution.status == Status.CONVERGED
    assert (signs * (solution.fitted + solution.levels[0])).min() == pytest.approx(1, abs=1e-3)
    assert np.count_nonzero(solution.beta) <= 5
    assert run(X, hinge(rng.permutation(signs), np.inf)).status == Status.STALLED


def test_threads_change_nothing(rng):
    X = rng.normal(size=(20_000, 20))
    problem = hinge(np.sign(X[:, 0] + rng.normal(size=len(X))), 1.0)
    assert_array_equal(run(X, problem).beta, run(X, problem, SERIAL.with_threads(3)).beta)
