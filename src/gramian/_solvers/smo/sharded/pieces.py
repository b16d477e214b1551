"""A shard's part of a problem, and the messages that it exchanges with the coordinator."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian._runtime import Array
from gramian._solvers.smo.problem import Problem

ACTIVE = -1
"""In an order's changes, the key of those for the active samples."""


class Entries(NamedTuple):
    """A sparse vector, with ascending keys."""

    keys: Array = np.empty(0, np.int64)
    values: Array = np.empty(0)

    def overwritten(self, new: "Entries") -> "Entries":
        keys, first = np.unique(np.append(new.keys, self.keys), return_index=True)
        return Entries(keys, np.append(new.values, self.values)[first]).nonzero()

    def nonzero(self) -> "Entries":
        return Entries(self.keys[self.values != 0], self.values[self.values != 0])

    def coefficients(self, less: "Entries | None" = None) -> "Entries":
        """By position, the sum of each sample's variables, less that of other values."""
        less = less or Entries()
        positions, at = np.unique(np.append(self.keys, less.keys) // 2, return_inverse=True)
        sums = np.bincount(at, np.append(self.values, -less.values), len(positions))
        return Entries(positions, sums).nonzero()


Product = Callable[[Entries, Array], Array]
"""K[rows] @ coefficients, for some of a piece's samples."""


class Order(NamedTuple):
    moved: Entries
    changes: dict[int, Entries]
    """The coefficients' changes, for the active samples or those that some round shrank."""
    levels: Array
    slack: float
    number: int
    rough: bool
    """Whether the solution is still far off."""
    bars: Array | None = None
    """By direction, the least urge that a variable needs to stay active."""
    shrink: bool = False
    wants_fitted: bool = False


class Candidates(NamedTuple):
    keys: Array
    beta: Array
    slopes: Array
    lower: Array
    upper: Array
    groups: Array


class Offer(NamedTuple):
    """`peaks` combine over shards by their maximum, and `counts` and `sums` by addition."""

    candidates: Candidates
    peaks: Array
    """By direction the largest urge, then the same clear of the bounds, then that of ±fitted."""
    counts: Array
    """By direction the claim on the next working set, and last the number of free variables."""
    sums: Array
    """The `Sums`, then for each group the number of free variables and the sum of their slopes."""
    fitted: Array | None


class Sums(NamedTuple):
    objective: float
    duality_gap: float
    squared_rounding: float
    n_movable: float
    n_active: float
    n_needed: float


class Piece(NamedTuple):
    """A shard's variables. It never changes, so a task that fails halfway leaves it whole."""

    problem: Problem
    keys: Array
    diagonal: Array
    beta: Array
    fitted: Array
    active: Array
    """The samples whose fitted values are up to date."""
    dormant: dict[int, Array]
    """The others, by the round that shrank them."""
    offered: Array
    """The variables of the last offer, the newest first."""

    @classmethod
    def at_zero(cls, problem: Problem, keys: Array, diagonal: Array) -> "Piece":
        size = len(diagonal)
        state = np.zeros(len(keys)), np.zeros(size), np.arange(size)
        return cls(problem, keys, diagonal[problem.samples], *state, {}, np.empty(0, np.intp))

    def _urges(self, slack: float = 0.0) -> tuple[Array, Array, Array]:
        """The active variables, their slopes, and by direction their urges or else −inf."""
        gain, lower, upper, samples, groups, totals = self.problem[:6]
        here = np.zeros(len(self.fitted), bool)
        here[self.active] = True
        at = np.flatnonzero(here[samples])
        slopes, beta = gain[at] - self.fitted[samples[at]], self.beta[at]
        ways = ((slopes, beta + slack < upper[at]), (-slopes, beta - slack > lower[at]))
        rows = [
            np.where(able & (groups[at] == group), urge, -np.inf)
            for group in range(len(totals))
            for urge, able in ways
        ]
        return at, slopes, np.array(rows)

    def _needed(self, at: Array, urges: Array, bars: Array) -> Array:
        urgent = at[(urges > bars[:, None]).any(axis=0)]
        return np.flatnonzero(np.bincount(self.problem.samples[urgent]))

    def after(self, order: Order, product: Product) -> "Piece":
        active, dormant = self.active, dict(self.dormant)
        if order.shrink and order.bars is not None:
            at, _, urges = self._urges()
            active = self._needed(at, urges, order.bars)
            dormant[order.number] = np.setdiff1d(self.active, active, assume_unique=True)
        beta, fitted = self.beta.copy(), self.fitted.copy()
        _, own, given = np.intersect1d(self.keys, order.moved.keys, True, return_indices=True)
        beta[own] = order.moved.values[given]
        for since, changes in order.changes.items():
            rows = active if since == ACTIVE else dormant.pop(since, active[:0])
            if len(rows) and len(changes.keys):
                fitted[rows] += product(changes, rows)
        active = active if dormant else np.arange(len(fitted))
        return self._replace(beta=beta, fitted=fitted, active=active, dormant=dormant)

    def offer(self, order: Order, quotas: Array) -> tuple["Piece", Offer]:
        """`quotas` are laid out as an offer's counts."""
        gain, lower, upper, samples, groups = self.problem[:5]
        beta, fitted = self.beta, self.fitted
        at, slopes, urges = self._urges()
        movable, free = urges > -np.inf, (beta > lower) & (beta < upper)
        violations = urges - np.outer(order.levels, [1, -1]).reshape(-1, 1)
        kept = self.offered[free[self.offered]][: quotas[-1]]
        chosen = self._choose(at, violations, kept, quotas, order)

        clear = self._urges(order.slack)[2]
        inside = (clear[::2] > -np.inf) & (clear[1::2] > -np.inf)
        peaks = [
            rows.max(axis=1, initial=-np.inf) for rows in (urges, clear, np.outer([1, -1], fitted))
        ]
        excess = slopes - order.levels[groups[at]]
        room = np.where(excess > 0, upper[at], lower[at]) - beta[at]
        sums = Sums(
            (beta * (0.5 * fitted[samples] - gain)).sum(),
            (room[excess != 0] * excess[excess != 0]).sum(),
            np.square(beta * self.diagonal).sum(),
            movable.any(axis=0).sum(),
            len(self.active),
            len(self.active if order.bars is None else self._needed(at, urges, order.bars)),
        )
        # Where few violate, those that are nearest to it share the room that is left.
        claims = (violations > 0).sum(axis=1) + 0.01 * movable.sum(axis=1)
        state = beta[chosen], gain[chosen] - fitted[samples[chosen]]
        return self._replace(offered=chosen), Offer(
            Candidates(
                self.keys[chosen],
                *state,
                lower[chosen],
                upper[chosen],
                groups[chosen].astype(np.int8),
            ),
            np.concatenate(peaks),
            np.append(claims, free.sum()),
            np.concatenate([sums, inside.sum(axis=1), (inside * slopes).sum(axis=1)]),
            fitted if order.wants_fitted else None,
        )

    def _choose(
        self, at: Array, violations: Array, kept: Array, quotas: Array, order: Order
    ) -> Array:
        """The worst violator, others drawn in proportion to their violations, and the nearest rest.

        At first the worst ones are neighbours, of which a few settle all. Drawing more evenly then
        gives a small likeness of the whole problem, and saves up to half of the rounds.
        """
        waits = np.random.default_rng([order.number, *self.keys[:1]]).exponential(size=len(at))
        factors = waits ** (-3 if order.rough else -1)
        taken = np.isin(at, kept)
        chosen = []
        for row, quota in zip(violations, quotas, strict=False):
            scores = np.where(row > 0, np.maximum(row, 0) * factors, row)
            if (row > -np.inf).any():
                scores[row.argmax()] = np.inf
            best = np.flatnonzero((scores > -np.inf) & ~taken)
            if len(best) > quota:
                best = best[np.argpartition(-scores[best], quota)[:quota]]
            taken[best] = True
            chosen.append(best)
        new = np.concatenate(chosen)
        return np.append(at[new[np.argsort(waits[new])]], kept)
