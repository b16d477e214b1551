"""The joint multiclass hinge loss of Crammer and Singer (JMLR 2001), by dual block descent.

A sample has a dual variable for each class. They sum to 0, that of its own class is at most its
cost, and the others are at most 0.
"""

import math

import numpy as np

from gramian._arrays import Rows, add_row, combine, dot_row, inner, multiply, slices, square_norms
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.linear.descent import BAND, shuffle
from gramian._solvers.linear.problem import Solution, relative_gap
from gramian._solvers.linear.solver import OnIteration


@helper
def _project(wishes: Array, own: int, cost: float) -> None:
    """Move `wishes` to the nearest feasible duals (Michelot, 1986)."""
    wishes[own] -= cost
    shift, before = -math.inf, len(wishes) + 1
    while True:
        total, count = cost, 0
        for wish in wishes:
            if wish + shift < 0:
                total += wish
                count += 1
        if count == 0 or count >= before:
            break
        shift, before = -total / count, count
    for k in range(len(wishes)):
        wishes[k] = min(wishes[k] + shift, 0.0)
    wishes[own] += cost


@borrowing
def _sweep(
    rows: Rows,
    codes: Array,
    costs: Array,
    norms: Array,
    dual: Array,
    weights: Array,
    order: Array,
    random: np.uint64,
    wishes: Array,
    violations: Array,
) -> None:
    shuffle(order, len(order), random)
    for i in order:
        own, cost = codes[i], costs[i]
        top, second, lowest, n_free = -math.inf, -math.inf, math.inf, 0
        for k in range(len(wishes)):
            slope = dot_row(rows, i, weights[k], 0.0) - (k == own)
            top, second = max(top, slope), max(second, min(top, slope))
            if dual[i, k] < (cost if k == own else 0.0):
                lowest, n_free = min(lowest, slope), n_free + 1
            # An empty row has no curvature, and any step long enough to reach a bound will do.
            wishes[k] = dual[i, k] - (slope / norms[i] if norms[i] > 0 else slope * cost)
        violations[i] = second - top if n_free == 1 and lowest == top else top - lowest
        if violations[i] > 0:
            _project(wishes, own, cost)
            for k in range(len(wishes)):
                if wishes[k] != dual[i, k]:
                    add_row(rows, i, wishes[k] - dual[i, k], weights[k])
                    dual[i, k] = wishes[k]


def solve_joint(
    rows: Rows,
    codes: Array,
    costs: Array,
    dual: Array,
    tol: float,
    max_iter: int,
    seed: int,
    on_iteration: OnIteration,
) -> Solution:
    """Solve from a guess at `dual`, which has a column for each class. The weights have a row."""
    (n_rows, n_classes), norms, rng = dual.shape, square_norms(rows), np.random.default_rng(seed)
    own = np.arange(n_rows), codes
    dual = np.minimum(dual, 0.0)
    dual[own] = 0.0
    totals = -dual.sum(axis=1)
    dual *= (np.minimum(totals, costs) / np.maximum(totals, 1e-300))[:, None]
    dual[own] = np.minimum(totals, costs)
    weights = np.array([combine(rows, np.ascontiguousarray(column)) for column in dual.T])
    wishes, violations = np.empty(n_classes), np.zeros(n_rows)
    best = Solution(weights, dual, math.inf, -math.inf, [])

    def certify() -> Solution:
        scores = np.column_stack([multiply(rows, row) for row in weights])
        scores[own] -= 1.0
        penalty = 0.5 * inner(weights.ravel(), weights.ravel())
        objective = penalty + inner(costs, scores.max(axis=1) - scores[own])
        found = best._replace(bound=float(dual[own].sum()) - penalty)
        if objective < best.objective:
            return found._replace(weights=weights.copy(), objective=objective)
        return found

    best = certify()
    while best.n_iter < max_iter and relative_gap(best.objective, best.bound) > tol:
        order, budget = np.flatnonzero(costs), min(2 + best.n_iter, 10) * (n_rows + 300)
        while budget > 0 and len(order):
            order = rng.permutation(order) if rows.work * n_classes > 1 << 24 else order
            for some in slices(rows, len(order), n_classes):
                random = rng.integers(1 << 63, dtype=np.uint64)
                state = (dual, weights, order[some], random, wishes, violations)
                _sweep(rows, codes, costs, norms, *state)
            budget -= len(order) + 30
            seen = violations[order]
            order = order[seen >= -BAND * seen.max()]
        best = certify()
        best.history.append((best.objective, best.bound))
        if on_iteration(lambda best=best: best):  # type: ignore[misc]
            break
    return best
