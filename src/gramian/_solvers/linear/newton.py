"""A second-order method, for problems on which coordinate descent crawls.

It is the proximal method of multipliers (Rockafellar, 1976) with semismooth Newton steps. Adding
½q(β − anchor)² to a conjugate rounds off the loss's kinks. The rounded loss has the derivative
−`dual_step`, so the conjugate is again all that is needed. The anchors follow the solution while
the rounding narrows, which leaves no bias. An L1 penalty is rounded in the same way.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Rows, as_rows, combine, element, inner, multiply, slices
from gramian._linalg import RowSystems, conjugate_gradients
from gramian._runtime import Array, borrowing
from gramian._solvers.linear import losses
from gramian._solvers.linear.losses import Loss
from gramian._solvers.linear.problem import Problem
from gramian._solvers.linear.systems import moments, solve_positive

# The largest linear system that is factorised.
DIRECT = 2048
_CG_STEPS = 250
_NARROWING, _NARROWEST = 0.25, 1e-7


@borrowing
def _respond(
    loss: Loss,
    targets: Array,
    costs: Array,
    anchors: Array,
    rounding: float,
    scores: Array,
    changes: Array,
    length: float,
    dual: Array,
    bends: Array,
) -> tuple[float, float]:
    """Fill in β and −dβ/dscore after a step, and return the losses' two derivatives along it."""
    first = second = 0.0
    for i in range(len(scores)):
        cost, change = costs[i], changes[i]
        curvature = rounding / cost if cost > 0 else 1.0
        score = scores[i] + length * change
        dual[i] = beta = losses.dual_step(loss, targets[i], cost, anchors[i], score, curvature)
        bends[i] = bend = losses.sensitivity(loss, targets[i], cost, beta, curvature)
        first -= beta * change
        second += bend * change * change
    return first, second


@borrowing
def _add_squares(rows: Rows, ids: Array, factors: Array, out: Array) -> None:
    for k in range(len(ids)):
        start = rows.indptr[ids[k]]
        for at in range(start, rows.indptr[ids[k] + 1]):
            column = element(rows.indices, at) if len(rows.indices) else at - start
            out[np.uint64(column)] += factors[k] * np.float64(element(rows.values, at)) ** 2
        out[rows.width] += factors[k] * rows.bias * rows.bias


@borrowing
def _add_pairs(rows: Rows, ids: Array, factors: Array, out: Array) -> None:
    """Add to the flat matrix `out` half of Σ factor·xxᵀ: the rest is its transpose."""
    size = rows.width + 1
    for k in range(len(ids)):
        start, end = rows.indptr[ids[k]], rows.indptr[ids[k] + 1]
        for at in range(start, end):
            column, entry = element(rows.indices, at), element(rows.values, at)
            line, scaled = column * size, factors[k] * entry
            for other in range(start, at):
                place = np.uint64(line + element(rows.indices, other))
                out[place] += scaled * element(rows.values, other)
            out[np.uint64(line + column)] += 0.5 * scaled * entry
            out[np.uint64(line + rows.width)] += scaled * rows.bias
        out[size * size - 1] += 0.5 * factors[k] * rows.bias * rows.bias


def _column_squares(rows: Rows, ids: Array, factors: Array) -> Array:
    out = np.zeros(rows.width + 1)
    for some in slices(rows, len(ids)):
        _add_squares(rows, ids[some], factors[some], out)
    return out


def hessian_work(rows: Rows, n_rows: int) -> tuple[float, bool]:
    """The cost in entries of Σ xxᵀ over so many rows, and whether that is by dense products."""
    length = rows.work / rows.n_rows - 8
    by_blocks, by_pairs = rows.width * (4 + rows.width / 40) + 4 * length, 0.6 * length**2 + 8
    dense = rows.is_dense or by_blocks < by_pairs
    return n_rows * (by_blocks if dense else by_pairs) + rows.width**3 / 60, dense


def _hessian(rows: Rows, ids: Array, factors: Array) -> Array:
    """The lower triangle of Σ factor·xxᵀ."""
    if hessian_work(rows, len(ids))[1]:
        return moments(rows, ids, factors)
    out = np.zeros((rows.width + 1, rows.width + 1))
    for some in slices(rows, len(ids), rows.work / rows.n_rows):
        _add_pairs(rows, ids[some], factors[some], out.reshape(-1))
    return out + out.T


def _gram(rows: Rows, ids: Array, factors: Array) -> Array:
    """The lower triangle of X diag(factors) Xᵀ, for some rows X."""
    active = rows.matrix(ids)
    if sp.issparse(active):
        return ((active * factors) @ active.T).toarray()
    return moments(as_rows(active.T, 0.0), np.arange(len(factors)), factors)[:-1, :-1]


def _truncated(
    apply: Callable[[Array], Array], scales: Array, vector: Array, accuracy: float
) -> tuple[Array, int]:
    """Stop when the quadratic model has nearly ceased to fall (Nash and Sofer, 1990)."""
    systems = RowSystems(lambda p: apply(p[0])[None], lambda r: r / scales, vector[None])
    total = np.zeros(1)

    def unsolved(step: int, _: Array, fall: Array) -> Array:
        total[:] += fall
        return step * fall >= accuracy * total

    n_steps = conjugate_gradients(systems, _CG_STEPS, unsolved, 1)
    return systems.solution[0], n_steps


class Newton:
    """Minimises a problem's objective less ⟨offset, w⟩, from the given weights and duals."""

    def __init__(self, problem: Problem, offset: Array, weights: Array, dual: Array) -> None:
        rows, costs, (l1, l2) = problem.rows, problem.costs, problem.penalty
        self.problem, self.offset = problem, offset
        self.weights, self.scores = weights.copy(), multiply(rows, weights)
        self.dual, self.shared = dual.copy(), offset + combine(rows, dual)
        self.work = 0.0
        self._bends = np.empty_like(dual)
        self._direct_work = 60.0

        # A kink is rounded over `_width` times a typical loss, in units of the score.
        self._width = 1.0
        at_start = losses.loss_sum(problem.loss, problem.targets, costs, self.scores)
        self._unit = 1.0
        if problem.loss.kind == losses.EPSILON_INSENSITIVE:
            self._unit = at_start / costs.sum() or 1.0
        self._columns = np.zeros_like(weights)
        if l1:
            self._columns = _column_squares(rows, np.arange(rows.n_rows), costs) / self._unit
            self._columns[self._columns == 0] = 1.0
        self._l1, self._l2 = problem.penalty.by_weight(len(weights))
        self._pulls = (self.shared - self._l2 * weights).clip(-self._l1, self._l1)
        # A free intercept has no curvature of its own, and a little keeps the systems definite.
        self._curvature = np.maximum(self._l2, np.full(len(weights), 0.01 * l2))
        self._anchor()

    def _anchor(self) -> None:
        self._anchors, self._pull_anchors = self.dual, self._pulls
        self._centre = self.weights
        self._rounding = 0.0 if self.problem.loss.smooth else self._width * self._unit
        self._stiffness = 0.1 * self._columns / self._width
        self._damping = 1e-3 * self._columns * self._width
        self._n_steps = 0
        self._move(np.zeros_like(self.weights), np.zeros_like(self.scores), 0.0)

    def _penalty_terms(self, weights: Array) -> tuple[Array, Array, Array]:
        """The rounded penalty's gradient, its Hessian's diagonal, and the L1 part's gradient."""
        l1, gradient = self._l1, self._l2 * weights - self.offset
        if not self.problem.penalty.l1:
            return gradient, self._curvature, self._pulls
        pulls = (self._pull_anchors + self._stiffness * weights).clip(-l1, l1)
        gradient += pulls + self._damping * (weights - self._centre)
        rounded = self._stiffness * (np.abs(pulls) < l1)
        return gradient, self._curvature + self._damping + rounded, pulls

    def _move(self, direction: Array, changes: Array, descent: float) -> None:
        """Go to near the minimum along a line on which the objective's slope is −`descent`."""
        rows, targets, costs, loss, _ = self.problem
        dual, squares = np.empty_like(self.dual), direction * direction
        fixed = (loss, targets, costs, self._anchors, self._rounding, self.scores, changes)
        low, high, length = 0.0, math.inf, 1.0
        for attempt in range(40):
            weights = self.weights + length * direction
            gradient, self._diagonal, self._pulls = self._penalty_terms(weights)
            first, second = _respond(*fixed, length, dual, self._bends)
            first += inner(gradient, direction)
            self.work += 6 * rows.n_rows
            if abs(first) <= 0.1 * descent or attempt == 39 or not descent > 0:
                break
            low, high = (length, high) if first < 0 else (low, length)
            length -= first / (second + inner(self._diagonal, squares))
            if not low < length < high:
                length = math.sqrt(low * high) if low else 0.2 * high
        self.weights, self.scores = weights, self.scores + length * changes
        self.shared = self.shared + combine(rows, dual - self.dual)
        self.dual = dual
        self._downhill = self.shared - self.offset - gradient

    def _direction(self) -> Array:
        rows, diagonal, downhill = self.problem.rows, self._diagonal, self._downhill
        ids = np.flatnonzero(self._bends)
        bends, n_active = self._bends[ids], len(ids)
        if not n_active:
            return downhill / diagonal
        product = 2 * rows.work * n_active / rows.n_rows + 6 * rows.width + 20_000
        by_columns = hessian_work(rows, n_active)[0] if rows.width < DIRECT else math.inf
        by_rows = math.inf
        if n_active < min(DIRECT, rows.width):
            by_rows = n_active * product / (60 if rows.is_dense else 4) + n_active**3 / 60 + 1e6
        if (work := min(by_columns, by_rows)) < self._direct_work * product:
            self.work += work
            if by_columns <= by_rows:
                return solve_positive(_hessian(rows, ids, bends), diagonal, downhill)
            # Woodbury's identity, since there are fewer samples in play than features.
            gram = _gram(rows, ids, 1 / diagonal)
            factors = solve_positive(gram, 1 / bends, multiply(rows, downhill / diagonal, ids))
            return (downhill - combine(rows, factors, ids)) / diagonal

        def apply(vector: Array) -> Array:
            return diagonal * vector + combine(rows, bends * multiply(rows, vector, ids), ids)

        # A damped diagonal preconditions better than the full one (Hsia et al., ACML 2018).
        scales = diagonal + 0.01 * _column_squares(rows, ids, bends)
        direction, n_steps = _truncated(apply, scales, downhill, 0.1)
        self.work += n_steps * product
        self._direct_work = max(self._direct_work, 4.0 * n_steps)
        return direction

    def step(self) -> None:
        problem = self.problem
        direction = self._direction()
        descent = inner(direction, self._downhill)
        if descent > 0:
            self._move(direction, multiply(problem.rows, direction), descent)
        self.work += 2 * problem.rows.work
        self._n_steps += 1

    def settle(self) -> None:
        """Move the anchors, if the rounded problem is solved well beside their own error."""
        problem = self.problem
        if problem.loss.smooth and not problem.penalty.l1:
            return
        moved = self.dual - self._anchors
        drift = self._rounding * inner(moved, moved / np.maximum(problem.costs, 1e-300))
        if problem.penalty.l1:
            drift += float(((self._pulls - self._pull_anchors) ** 2 / self._stiffness).sum())
            drift += inner(self._damping, (self.weights - self._centre) ** 2)
        error = inner(self._downhill, self._downhill / self._diagonal)
        if error <= drift or self._n_steps >= 30:
            if self._n_steps < 30:
                self._width = max(self._width * _NARROWING, _NARROWEST)
            self._anchor()

    def candidate(self) -> tuple[Array, Array]:
        """Weights with exact zeros where an L1 penalty puts them, and their scores."""
        if not self.problem.penalty.l1:
            return self.weights, self.scores
        weights = np.where(np.abs(self._pulls) < self._l1, 0.0, self.weights)
        return weights, multiply(self.problem.rows, weights)
