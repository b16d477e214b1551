"""The units in which the solvers see a problem. A regression is standardised for them."""

import math

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Rows, as_rows, inner
from gramian._runtime import Array
from gramian._solvers.linear import FreeIntercept, Loss, Penalty, Problem, Solution

Guess = tuple[Array | None, Array | None]
"""Duals and weights."""

# A column is centred if its mean's square is this share of its mean square. At least this share of
# its entries is then nonzero, so that sparse data stays about as sparse.
_FAR = 0.8
# About so many targets stand for a part's when quantiles are taken.
_SKETCH = 128
# Wild targets count once their mean distance is this many typical ones, and at most so many.
_WILD = (3.0, 3e9)


def _quantile(values: Array, weights: Array, share: float) -> float:
    order = values.argsort()
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(share * below[-1])]])


class Moments:
    """Weighted sums over a regression's samples, gathered a part at a time."""

    def __init__(self) -> None:
        self.count, self.weight = 0, 0.0
        self.mean = self.scatter = 0.0
        self.lowest, self.highest = math.inf, -math.inf
        self.sketch: list[Array] = []
        # Each column's sum, and its sum of squares.
        self.columns = np.zeros((2, 0))

    def _widen(self, width: int) -> None:
        if (missing := width - self.columns.shape[1]) > 0:
            self.columns = np.hstack([self.columns, np.zeros((2, missing))])

    def _add_targets(self, count: int, weight: float, mean: float, scatter: float) -> None:
        share, step = weight / (self.weight + weight), mean - self.mean
        self.scatter += scatter + self.weight * share * step * step
        self.mean += share * step
        self.count, self.weight = self.count + count, self.weight + weight

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, rows: Rows, targets: Array, weights: Array) -> "Moments":
        self._widen(rows.width)
        if not (kept := weights > 0).any():
            return self
        y, own, total = targets[kept], weights[kept], float(weights.sum())
        mean = inner(own, y) / total
        self._add_targets(len(y), total, mean, inner(own, (y - mean) ** 2))
        self.lowest, self.highest = min(self.lowest, y.min()), max(self.highest, y.max())
        some = slice(None, None, len(y) // _SKETCH + 1)
        self.sketch.append(np.array([y[some], own[some] / own[some].sum() * total]))
        if rows.is_dense:
            X = rows.values.reshape(-1, rows.width)
            self.columns[0] += np.einsum("i,ij->j", weights, X)
            self.columns[1] += np.einsum("i,ij,ij->j", weights, X, X)
        else:
            end = rows.indptr[-1]
            weighted = weights.repeat(np.diff(rows.indptr)) * rows.values[:end]
            np.add.at(self.columns[0], rows.indices[:end], weighted)
            np.add.at(self.columns[1], rows.indices[:end], weighted * rows.values[:end])
        return self

    def merge(self, other: "Moments") -> "Moments":
        """Take in another part of the same width, which has some weight."""
        self._add_targets(other.count, other.weight, other.mean, other.scatter)
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.columns, self.sketch = self.columns + other.columns, self.sketch + other.sketch
        return self

    def median(self) -> float:
        """Roughly that of the targets."""
        targets, weights = np.hstack(self.sketch)
        return _quantile(targets, weights, 0.5)

    def deviation(self, origin: float) -> float:
        """A distance from the origin that is like a standard deviation, and deaf to outliers."""
        targets, weights = np.hstack(self.sketch)
        return _quantile(abs(targets - origin), weights, 0.7)


class Units:
    """The user's own units. `cost_factor` and `dual_factor` lead to the solvers' units.

    `tol_factor` leads from the user's `tol` to the gap at which they stop.
    """

    cost_factor = dual_factor = tol_factor = 1.0

    def __init__(self, loss: Loss, penalty: Penalty, bias: float) -> None:
        self.loss, self.penalty, self.bias = loss, penalty, bias

    def rows(self, rows: Rows) -> Rows:
        return rows

    def targets(self, targets: Array) -> Array:
        return targets

    def problem(self, rows: Rows, targets: Array, costs: Array) -> Problem:
        """The problem on the result of `rows`, with the user's targets and costs."""
        costs = costs if self.cost_factor == 1 else costs * self.cost_factor
        return Problem(rows, self.targets(targets), costs, self.loss, self.penalty)

    def guess(self, dual: Array | None, weights: Array | None) -> Guess:
        """A start in the solvers' units. The weights may be a vector, or a row for each machine."""
        return dual, weights

    def restored(self, solution: Solution) -> Solution:
        """A solution in the user's units."""
        return solution


class Standardised(Units):
    """Targets of unit spread, and with an intercept, data near the origin.

    The optimum is the same in any units, since the intercept is free. The solvers' pace is not.
    """

    def __init__(self, given: Units, C: float, moments: Moments, width: int) -> None:
        self._given_bias, epsilon = given.bias, given.loss.epsilon
        lowest, highest = float(moments.lowest), float(moments.highest)
        # The absolute loss is meant for targets with outliers, which must not set the units.
        robust = not given.loss.smooth
        self._origin, self._flat = 0.0, False
        if given.bias:
            # If one constant fits every target, only an exact start reaches the objective of 0.
            self._flat = highest - lowest <= 2 * epsilon
            middle = moments.median() if robust else moments.mean
            self._origin = 0.5 * (lowest + highest) if self._flat else middle
        offset = moments.mean - self._origin
        rms = math.hypot(offset, (moments.scatter / moments.weight) ** 0.5) or 1.0
        typical = moments.deviation(self._origin) if robust else rms
        # Targets that are mostly equal, but for rounding, have no typical deviation.
        self._unit = unit = typical if typical > 1e-12 * rms else rms
        # The mean loss of predicting the origin, and so the optimum's, is at most this.
        self._reach = rms / unit
        if robust and (farthest := max(highest - self._origin, self._origin - lowest)) > 0:
            # Wild targets add a constant to the objective, behind which a relative gap would hide
            # the fit to all the others. This is at most the targets' mean distance.
            self.tol_factor = _WILD[0] / float(np.clip(self._reach * rms / farthest, *_WILD))
        means, squares = moments.columns[:, :width] / moments.weight
        if not np.isfinite(squares.sum()):
            raise ValueError("A sample's squared norm overflows. Scale the data.")
        if not math.isfinite(rms):
            raise ValueError("The loss overflows. Scale the targets.")

        l1, l2 = given.penalty.l1 / unit, given.penalty.l2
        self._worth = unit * unit * (l1 + l2)
        self.dual_factor = unit / self._worth
        self.cost_factor = self.dual_factor * (unit if given.loss.smooth else 1.0)
        self._total_cost = C * self.cost_factor * moments.weight
        loss = given.loss._replace(epsilon=epsilon / unit)
        super().__init__(loss, Penalty(l1 / (l1 + l2), l2 / (l1 + l2)), 0.0)

        far = (means**2 > _FAR * squares) & bool(given.bias)
        self._far, self._shifts = np.flatnonzero(far), means[far]
        if given.bias:
            # The last digits of a far column's mean square are rounding, and no variance.
            spread = float(squares[~far].sum())
            spread += float((squares[far] - (1 + 1e-12) * self._shifts**2).clip(0).sum())
            means[far] = 0.0
            # A larger constant slows the descent, and a smaller one holds the intercept back.
            least = 4 * moments.count**0.5 / self._total_cost
            self.bias = math.sqrt(max(0.05 * spread, inner(means, means), least))
            self._mean_row = np.append(means, self.bias)
            self.penalty = FreeIntercept.about(
                self.penalty, loss, self._total_cost, self._mean_row, offset / unit
            )

    def rows(self, rows: Rows) -> Rows:
        if not (n_far := len(self._far)):
            return rows._replace(bias=self.bias)
        shape = (rows.n_rows, rows.width)
        if rows.is_dense:
            shifts = np.bincount(self._far, self._shifts, rows.width)
            return as_rows(rows.values.reshape(shape) - shifts, self.bias)
        tiled = (np.tile(self._shifts, rows.n_rows), np.tile(self._far, rows.n_rows))
        centres = sp.csr_array((*tiled, n_far * np.arange(rows.n_rows + 1)), shape)
        return as_rows(sp.csr_array(rows[:3], shape) - centres, self.bias)

    def targets(self, targets: Array) -> Array:
        return (targets - self._origin) / self._unit

    def guess(self, dual: Array | None, weights: Array | None) -> Guess:
        """A start that is plainly far from the optimum is dropped: it would take long to undo."""
        if weights is None or self._flat:
            return None, None
        shape, weights = weights.shape, weights.ravel()
        intercept = weights[-1] * self._given_bias + inner(weights[self._far], self._shifts)
        weights = weights / self._unit
        if self.bias:
            weights[-1] = (intercept - self._origin) / self._unit / self.bias
            if abs(inner(weights, self._mean_row)) > self.loss.epsilon + 2 * self._reach:
                return None, None
        if self.penalty.value(weights) > self._total_cost * self._reach:
            return None, None
        return None if dual is None else dual * self.dual_factor, weights.reshape(shape)

    def restored(self, solution: Solution) -> Solution:
        weights, worth = solution.weights * self._unit, self._worth
        if self.bias:
            at_origin = self._origin - inner(weights[self._far], self._shifts)
            weights[-1] = (weights[-1] * self.bias + at_origin) / self._given_bias
        history = [(worth * objective, worth * bound) for objective, bound in solution.history]
        ends = (worth * solution.objective, worth * solution.bound)
        return Solution(weights, solution.dual / self.dual_factor, *ends, history)
