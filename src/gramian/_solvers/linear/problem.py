"""The problem  min_w  l1‖w‖₁ + ½ l2‖w‖² + Σ costs_i ℓ(⟨w, x_i⟩; targets_i),  and its certificate.

Its dual is  max_β  −R*(shared) − Σ g_i(β_i),  where R is the penalty and shared = Σ β_i x_i.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian._arrays import Rows, inner, multiply
from gramian._runtime import Array, Resources
from gramian._solvers.linear import losses
from gramian._solvers.linear.losses import Loss

_MAX_FEATURES = 2**30
_ADVICE = "Renumber or hash the features if few of them are in use."


def check_width(width: int) -> None:
    if width > _MAX_FEATURES:
        raise MemoryError(
            f"The data has {width:,} features, and the limit of a linear model is "
            f"{_MAX_FEATURES:,}, since it keeps a weight for each. {_ADVICE}"
        )


def require_weights(
    resources: Resources, n_machines: int, width: int, *, copies: int, n_rows: int = 0
) -> None:
    """Each machine holds so many copies of its weights, and a dual for each of `n_rows`."""
    samples = f" on {n_rows:,} samples" if n_rows else ""
    what = f"Training {n_machines} machine(s) with {width:,} features{samples}"
    resources.require(8 * n_machines * (copies * width + n_rows), what, _ADVICE)


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 1.0

    @property
    def free(self) -> bool:
        """Whether the constant feature's weight is spared."""
        return False

    def by_weight(self, size: int) -> tuple[float | Array, float | Array]:
        """`l1` and `l2`, to broadcast against so many weights."""
        penalised = np.arange(size) < size - 1 if self.free else 1.0
        return self.l1 * penalised, self.l2 * penalised

    def value(self, weights: Array) -> float:
        lasso = self.l1 * float(np.abs(weights).sum()) if self.l1 else 0.0
        return lasso + 0.5 * self.l2 * inner(weights, weights)

    def weights(self, shared: Array) -> Array:
        """The weights that go with a shared vector. `l2` must be positive."""
        return (shared - shared.clip(-self.l1, self.l1) if self.l1 else shared) / self.l2

    def lower_bound(self, shared: Array, conjugate_sum: Callable[[float], float]) -> float:
        """The dual's value, given the function from a factor to Σ g_i(factor·β_i).

        The factor is 1, unless a pure L1 penalty needs less to make β feasible.
        """
        if self.l2:
            weights = self.weights(shared)
            return -0.5 * self.l2 * inner(weights, weights) - conjugate_sum(1.0)
        return -conjugate_sum(self.l1 / max(float(np.abs(shared).max()), self.l1))

    def scaled_bound(self, shared: Array, conjugate_sum: float) -> float:
        """A lower bound on the optimum, from just these two sums over the duals."""
        # A conjugate is convex and 0 at 0, so shrinking the duals shrinks it at least in step.
        return self.lower_bound(shared, lambda factor: factor * conjugate_sum)


class Problem(NamedTuple):
    """`targets` and `costs` are writable, contiguous float64 arrays. A cost may be 0."""

    rows: Rows
    targets: Array
    costs: Array
    loss: Loss
    penalty: Penalty = Penalty()

    def loss_sum(self, weights: Array) -> float:
        return losses.loss_sum(self.loss, self.targets, self.costs, multiply(self.rows, weights))

    def conjugate_sum(self, dual: Array, factor: float = 1.0) -> float:
        return losses.conjugate_sum(self.loss, self.targets, self.costs, dual, factor)


def relative_gap(objective: float, bound: float) -> float:
    return max(1.0 - bound / objective, 0.0) if objective > 0 else 0.0


class Solution(NamedTuple):
    """`objective` is that of `weights`, and `bound` a value of the dual, so at most the optimum.

    `history` has an (objective, bound) pair for each iteration.
    """

    weights: Array
    dual: Array
    objective: float
    bound: float
    history: list[tuple[float, float]]

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)

    @property
    def n_iter(self) -> int:
        return len(self.history)


def typical(values: Array) -> float:
    """A mean that a few huge values don't sway."""
    return float(np.minimum(values, np.quantile(values, 0.95)).mean())


class Proximal:
    """A penalty made strongly convex, as dual coordinate descent needs it.

    A pure L1 penalty gets the term ½ρ‖w − centre‖², whose centre follows the solution. That is the
    elastic net `penalty`, with `pull` added to the shared vector. Other penalties stay as they are.

    A free intercept gets the penalty of any other weight, less its tangent at the last intercept.
    That is the method of multipliers for the dual's constraint Σβ = 0.
    """

    def __init__(self, penalty: Penalty, centre: Array, stiffness: float) -> None:
        """`stiffness` is the mean of costs_i·‖x_i‖², which sets the scale of ρ."""
        self._plain, self.centre = penalty, centre
        self._intercept, self._drift = float(centre[-1]), 0.0
        self._begin(stiffness)

    def _begin(self, stiffness: float) -> None:
        self._set(0.0 if self._plain.l2 else 0.3 * stiffness or 1.0)
        self._softest, self._waited = 1e-6 * self._rho, 0

    def _set(self, rho: float) -> None:
        l1, l2 = self._plain
        self._rho = rho if rho > 0.5 * l2 else 0.0
        self.needed, self.penalty = self._rho > 0 or self._plain.free, Penalty(l1, l2 + self._rho)

    @property
    def pull(self) -> Array:
        pull = self._rho * self.centre
        if self._plain.free:
            # At the kink of an L1 part, the tangent is that of the side to which the duals push.
            l1, l2 = self.penalty
            pull[-1] = l2 * self._intercept + math.copysign(l1, self._intercept or self._drift)
        return pull

    def advance(self, weights: Array, shared: Array, gap: float) -> None:
        """Follow `weights`, which have this absolute gap in the subproblem. `shared` is Σ β x."""
        self._intercept, self._drift = float(weights[-1]), float(shared[-1])
        if self._rho:
            self._recentre(weights, gap)

    def _recentre(self, weights: Array, gap: float) -> None:
        """Move the centre if the subproblem is nearly solved."""
        rho = self._rho
        self._waited += 1
        move = weights - self.centre
        if gap > rho * inner(move, move) and self._waited < 4:
            return
        # Subproblems that are solved at once can afford longer steps.
        rho *= 0.5 if self._waited == 1 else 1.0 if self._waited < 4 else 1.5
        self._set(max(rho, self._softest))
        self.centre, self._waited = weights, 0


class Eased(Proximal):
    """A proximal term for a penalty that has an L2 part, but too weak a one for the loss.

    A dual takes about `stiffness` / l2 updates to cross its interval, and with the term only a few.
    The centre moves in every pass. The term's own share of the gap is ‖ρ(w − centre)‖² / 2 l2, and
    ρ falls whenever that is by far the larger share.
    """

    def _begin(self, stiffness: float) -> None:
        self._set(0.25 * stiffness - self._plain.l2)

    def _recentre(self, weights: Array, gap: float) -> None:
        move = weights - self.centre
        half = 0.5 * inner(move, move)
        # The gap is that of the old centre, and the move itself accounts for some of it.
        rest = 10 * max(gap - self.penalty.l2 * half, 0.0)
        if (own := self._rho**2 * half / self._plain.l2) > rest:
            self._set(self._rho * max((rest / own) ** 0.5, 0.75))
        self.centre = weights
