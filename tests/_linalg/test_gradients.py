"""Conjugate gradients against a dense solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramian._linalg import RowSystems, conjugate_gradients


def solve(matrix, right, max_iter, precondition=np.copy, unsolved=None):
    systems = RowSystems(lambda rows: rows @ matrix, precondition, right)
    unsolved = unsolved or (lambda n_iter, sizes, falls: sizes > 1e-24)
    return systems.solution, conjugate_gradients(systems, max_iter, unsolved, len(right))


@pytest.fixture
def matrix(rng):
    factor = rng.normal(size=(20, 40)) * np.geomspace(1, 10, 20)[:, None]
    return factor @ factor.T


def test_each_system_gets_the_dense_solution(matrix, rng):
    # One is solved from the start, one after a step, and the others take many.
    right = np.vstack([np.zeros(20), np.linalg.eigh(matrix)[1][:, -1], rng.normal(size=(3, 20))])
    plain, n_plain = solve(matrix, right, 200)
    scaled, n_scaled = solve(matrix, right, 200, lambda rows: rows / matrix.diagonal())
    for solution in (plain, scaled):
        assert_allclose(solution, np.linalg.solve(matrix, right.T).T, atol=1e-10)
    assert n_scaled < n_plain < 200


def test_it_takes_a_step_for_each_distinct_eigenvalue(rng):
    assert solve(np.diag(np.repeat([1.0, 2.0, 5.0], 4)), rng.normal(size=(2, 12)), 50)[1] == 3


def test_the_falls_add_up_to_the_objective_where_it_is_cut_short(matrix, rng):
    right, total = rng.normal(size=(2, 20)), np.zeros(2)

    def unsolved(n_iter, sizes, falls):
        total[:] += falls / 2
        return np.array([True, n_iter < 2])

    x, n_iter = solve(matrix, right, 5, unsolved=unsolved)
    assert n_iter == 5
    assert_allclose(-total, ((x @ matrix / 2 - right) * x).sum(axis=1))
    assert_allclose(x[1], solve(matrix, right[1:], 2)[0][0])


def test_a_system_without_curvature_stops_alone():
    solution, _ = solve(np.diag([0.0, 2.0]), np.eye(2), 10)
    assert_allclose(solution, [[0, 0], [0, 0.5]])
