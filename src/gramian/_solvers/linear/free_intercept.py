"""A linear classifier whose intercept is not penalised, as a kernel SVM's isn't.

The linear solver penalises the weight of a constant feature. Centring that penalty on the last
solution, again and again, takes its effect away: this is the proximal point method.
"""

from collections.abc import Iterator

import numpy as np

from gramian._arrays import combine, inner, square_norms
from gramian._runtime import Array
from gramian._solvers.linear.hashed import Progress
from gramian._solvers.linear.problem import Problem
from gramian._solvers.linear.solver import Solver

# How much the constant feature may grow while the intercept is still on its way.
_MOST_GROWTH = 8.0


def _balanced_bound(problem: Problem, dual: Array) -> float:
    """The dual's value at a point nearby where Σβ = 0, which a free intercept demands."""
    up, down = dual[dual > 0].sum(), -dual[dual < 0].sum()
    room = np.minimum(abs(dual), problem.costs - abs(dual))
    if not problem.loss.smooth and abs(up - down) < room.sum():
        # The dual is flat along the β that are between their bounds, so moving them costs least.
        dual = dual - room * ((up - down) / room.sum())
    elif up != down:
        dual = np.where((dual > 0) == (up > down), dual * (min(up, down) / max(up, down)), dual)
    weights = combine(problem.rows, dual)
    return -0.5 * inner(weights, weights) - problem.conjugate_sum(dual)


def solve_free(problem: Problem, tol: float, seed: int) -> Iterator[Progress]:
    """Give ever better solutions under the L2 penalty. A `bias` of 0 means no intercept."""
    rows, total = problem.rows, float(problem.costs.sum())
    bias = 0.0
    if rows.bias:
        # A larger constant slows the descent, and a smaller one holds the intercept back.
        typical = inner(problem.costs, square_norms(rows._replace(bias=0.0))) / total
        bias = max(0.05 * typical, 4.0 / total) ** 0.5
    largest, bound = _MOST_GROWTH * bias, 0.0
    dual, weights, centre = None, None, np.zeros(rows.width + 1)
    while True:
        problem = problem._replace(rows=rows._replace(bias=bias))
        solver = Solver(problem, seed, dual, weights, centre)
        while True:
            solver.iterate(0.5 * tol * bound)
            weights, dual = solver.weights, solver.dual
            objective = solver.objective + weights[-1] * (centre[-1] - 0.5 * weights[-1])
            bound = max(bound, _balanced_bound(problem, dual) if bias else solver.bound)
            yield Progress(weights[:-1], bias * weights[-1:], dual[:, None], objective, bound)
            if bias and solver.objective - solver.bound < 0.3 * (objective - bound):
                break
        intercept, bias = bias * weights[-1], min(2 * bias, largest)
        weights, centre = weights.copy(), np.zeros(rows.width + 1)
        weights[-1] = centre[-1] = intercept / bias
