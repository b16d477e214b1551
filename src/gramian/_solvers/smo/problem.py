"""The quadratic programme behind every support vector machine."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gramian._runtime import Array


class Problem(NamedTuple):
    """Minimise ½ cᵀ K c − gainᵀ β over lower <= β <= upper, with a fixed sum in each group.

    Variable v belongs to sample `samples[v]` and group `groups[v]`, and c[i] is the sum of
    sample i's variables. Variables carry their sign: a classifier's β is y α.

    `unit` is the size of the gains, and `centre` what was subtracted from them all.
    """

    gain: Array
    lower: Array
    upper: Array
    samples: Array
    groups: Array
    totals: tuple[float, ...]
    unit: float = 1.0
    centre: float = 0.0

    def largest_variable(self) -> float:
        """As far as the boxes and the sums limit it."""
        return min(float((self.upper - self.lower).max()), abs(self.totals[0]) or np.inf)

    def coefficients(self, beta: Array) -> Array:
        return np.bincount(self.samples, beta)

    def violation(self, beta: Array, slopes: Array) -> float:
        """By how much a variable that can rise has a larger slope than one that can fall."""
        rising, falling = beta < self.upper, beta > self.lower
        gaps = [
            np.where(rising & members, slopes, -np.inf).max()
            - np.where(falling & members, slopes, np.inf).min()
            for members in (self.groups == group for group in range(len(self.totals)))
        ]
        return float(np.max(gaps))

    def balanced(self, beta: Array) -> Array:
        """A point within the boxes, with as few values moved as it takes to meet the sums."""
        beta = beta.copy()
        for group, total in enumerate(self.totals):
            own = self.groups == group
            beta[own] = _with_sum(beta[own], self.lower[own], self.upper[own], total)
        return beta

    def feasible(self, guess: Array | None = None) -> Array:
        """A point that meets the constraints, near `guess` or with few nonzero variables."""
        beta = np.zeros(len(self.gain))
        if guess is None and not any(self.totals):
            return beta
        for group, total in enumerate(self.totals):
            members = np.flatnonzero(self.groups == group)
            lower, upper = self.lower[members], self.upper[members]
            values = beta[members] if guess is None else guess[members]
            if values.any():
                values = np.clip(_rescaled(values, upper - lower, total), lower, upper)
            beta[members] = _with_sum(values, lower, upper, total)
        return beta


def _rescaled(values: Array, sizes: Array, total: float) -> Array:
    """Scale a solution that was found for boxes of another size, such as with another C."""
    used = (values != 0) & (sizes > 0)
    shares = np.abs(values[used]) / sizes[used]
    largest = shares.max(initial=0)
    on_bound = shares > largest * (1 - 1e-12)
    # If many variables fill the same share of their boxes, that is where the bound was.
    if largest > 0 and (on_bound.sum() > max(len(shares) / 4, 1) or (largest > 1 and not total)):
        values = values / largest
        at = np.flatnonzero(used)[on_bound]
        values[at] = np.copysign(sizes[at], values[at])
    elif total * values.sum() > 0:
        values = values * (total / values.sum())
    return values


def _with_sum(values: Array, lower: Array, upper: Array, total: float) -> Array:
    """Move as few values as it takes to reach `total`: the free ones first, and zeros last."""
    excess = values.sum() - total
    if abs(excess) <= 1e-14 * np.abs(values).sum():
        return values
    order = np.lexsort(((values == lower) | (values == upper), values == 0))
    limits = (lower if excess > 0 else upper)[order]
    room = np.cumsum(np.abs(limits - values[order]))
    n_whole = int(np.searchsorted(room, abs(excess) * (1 + 1e-14), side="right"))
    values[order[:n_whole]] = limits[:n_whole]
    rest = abs(excess) - (room[n_whole - 1] if n_whole else 0.0)
    if n_whole < len(values) and rest > 1e-14 * abs(excess):
        values[order[n_whole]] -= np.copysign(rest, excess)
    return values


class Status(IntEnum):
    CONVERGED = 0
    STOPPED = 1  # by the caller
    MAX_ITER = 2
    STALLED = 3  # at this rate it would never end
    IMPRECISE = 4  # the rounding of kernel values exceeds the tolerance


@dataclass
class Solution:
    beta: Array
    fitted: Array
    """K c, for each sample."""
    levels: Array
    """For each group, the multiplier of its sum: what gain − K c equals at free variables."""
    objective: float
    n_iter: int
    status: Status
    indefinite: bool
    """Whether a step met clearly negative curvature."""
    history: tuple[tuple[int, float], ...] = ()
    """The number of steps and the largest violation of optimality, after each round."""
    error: float = math.nan
    """The violation that rounding leaves, if it was solved exactly and not just to `tol`."""

    @property
    def exact(self) -> bool:
        return not math.isnan(self.error)

    def after(self, earlier: Any) -> "Solution":
        """This solution, with the work of the solves that led up to it."""
        later = ((earlier.n_iter + n_iter, gap) for n_iter, gap in self.history)
        return replace(
            self,
            n_iter=earlier.n_iter + self.n_iter,
            indefinite=earlier.indefinite or self.indefinite,
            history=(*earlier.history, *later),
        )
