"""Working-set SMO for variables that are spread over shards, in few and large rounds.

Each shard has a `Piece` of the problem, with its variables' slopes. In a round it follows an
`Order`, and makes an `Offer` of its most urgent variables. The `Coordinator` optimises all that
were offered, and the next order tells how they moved. It keeps only the nonzero variables, from
which any piece can be made again.

A variable's key is twice its sample's position in all the data, plus 1 for a sample's second.
Arrays by direction have each group's rising variables, then its falling ones.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramian._gram import GramOperator
from gramian._runtime import Array
from gramian._solvers.smo.problem import Problem, Status
from gramian._solvers.smo.search import FINAL_SHARE, Settings
from gramian._solvers.smo.selection import BOUND_SLACK
from gramian._solvers.smo.solving import solve

# A round ends when its working set's gap has fallen to this share of the overall gap.
_ROUND_REDUCTION = 0.1
# Waking takes two rounds, so shrinking must drop a good share of far more than a working set.
_SHRINK_SHARE, _SHRINK_ABOVE = 0.7, 4
# In tolerances: when to first look at all the samples again, and how far from violating one must be
# to be shrunk.
_NEAR = 10
_FIRST_REVIEW = 32
# About this share of a working set become new support vectors.
_INTAKE = 0.125
# The objective has settled if it lately moved by less than this share of the relative tolerance.
# Until then the goal is halved, down to a share of the tolerance.
_SETTLED, _LEAST_GOAL = 0.005, 1 / 16
_EPSILON = float(np.finfo(np.float64).eps)
_ACTIVE = -1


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
    """The `_Sums`, then for each group the number of free variables and the sum of their slopes."""
    fitted: Array | None


class _Sums(NamedTuple):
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
            rows = active if since == _ACTIVE else dormant.pop(since, active[:0])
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
        sums = _Sums(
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


class Coordinator:
    """Solves one problem from its pieces' offers. It is done when its `order` is None.

    It starts from `beta`, whose groups keep their sums. `unit` is as in a `Problem`, and `sizes`
    are the shards' numbers of samples. On reaching the tolerance, `closer` may ask for a lower one.
    """

    def __init__(
        self,
        settings: Settings,
        unit: float,
        n_groups: int,
        beta: Entries,
        sizes: Array,
        closer: Callable[["Coordinator"], Settings] | None = None,
        wants_fitted: bool = False,
    ) -> None:
        self.settings, self.unit, self.n_groups, self.beta = settings, unit, n_groups, beta
        self.wants_fitted, self.closer = wants_fitted, closer
        self.status: Status | None = None
        self.n_iter, self.n_rounds, self.indefinite = 0, 0, False
        self.objective, self.gap, self.span = 0.0, np.inf, 0.0
        """`span` is the range of the fitted values."""
        self.levels, self.ends = np.zeros(self.n_groups), np.zeros(2 * self.n_groups)
        """`ends` are by direction the largest urge of a variable that is clear of its bound."""
        self.history: list[tuple[int, float]] = []
        self.fitted: list[Array] = []
        """Each piece's, at the end, if they are wanted."""
        self._counts = np.outer(sizes, [*np.ones(2 * self.n_groups), 0])
        self._n_samples, self._n_movable = sizes.sum(), np.inf
        self._snapshots: dict[int, Entries] = {}
        self._rechecked = False
        self._objectives: list[float] = []
        self._goal_share, self._settled = 1.0, _SETTLED * settings.tol / unit
        self._next_review, self._best_gap, self._reviewed = _FIRST_REVIEW, np.inf, (np.inf, np.inf)
        self.order: Order | None = self._order(beta, {_ACTIVE: beta.coefficients()})

    def _order(
        self, moved: Entries, changes: dict[int, Entries], bars: Array | None = None
    ) -> Order:
        slack = BOUND_SLACK * np.abs(self.beta.values).sum()
        rough, last = self.gap > self.unit, self.wants_fitted and self.status is not None
        return Order(moved, changes, self.levels, slack, self.n_rounds, rough, bars, False, last)

    def order_from_zero(self) -> Order:
        """What takes a new piece to where `order` takes the others."""
        return self._order(self.beta, {_ACTIVE: self.beta.coefficients()})

    def stop(self) -> None:
        """End as soon as all the pieces are up to date."""
        self.status = Status.STOPPED if self.status is None else self.status

    @property
    def n_free(self) -> int:
        return int(self._counts[:, -1].sum())

    def quotas(self, capacity: int) -> Array:
        """For each shard, how many variables to offer, laid out as an offer's counts."""
        counts = self._counts
        if self._n_movable <= capacity:
            return np.full(counts.shape, capacity)
        totals, n_ways = counts.sum(axis=0), 2 * self.n_groups
        # Free variables of the last working set stay, in up to half of it.
        n_new = capacity - min(self.n_free, capacity / 2)
        wanted = np.append(np.full(n_ways, n_new / n_ways), capacity / 2)
        return (counts * (wanted / np.maximum(totals, 1e-9))).astype(np.intp) + 1

    def advance(
        self, offers: Sequence[Offer], gram_at: Callable[[Array], GramOperator], capacity: int
    ) -> None:
        """Make the next order. `gram_at` gives the matrix of the samples at these positions."""
        self.n_rounds += 1
        self._counts = np.array([offer.counts for offer in offers])
        sums, peaks = self._read(offers)
        noise = 2 * _EPSILON * np.sqrt(sums.squared_rounding)
        largest = np.abs(peaks[np.isfinite(peaks)]).max(initial=0)
        floor = max(noise, 8 * _EPSILON * largest)
        if not self._snapshots and floor < self.gap <= self.settings.tol:
            self._aim_closer()
        tol, max_iter = self.settings.tol, self.settings.max_iter
        goal = max(self._goal_share * tol, floor)
        if self.status is not None:
            self._end(self.status, offers)
        elif self._snapshots and self.gap <= (goal if self._rechecked else _NEAR * goal):
            self._wake()
        elif self.gap <= goal:
            imprecise = noise > max(tol, 1e-6 * max(self.unit, largest))
            self._end(Status.IMPRECISE if imprecise else Status.CONVERGED, offers)
        elif 0 <= max_iter <= self.n_iter:
            self._end(Status.MAX_ITER, offers)
        elif max_iter < 0 and self._is_stalled(sums.duality_gap, capacity):
            self._end(Status.STALLED, offers)
        else:
            parts = zip(*(offer.candidates for offer in offers), strict=True)
            candidates, before = Candidates(*map(np.concatenate, parts)), self.beta
            target = max(FINAL_SHARE * goal, floor)
            if len(candidates.keys) < sums.n_movable:
                target = max(target, _ROUND_REDUCTION * self.gap)
            moved, changes = self._optimise(candidates, gram_at, target)
            bars = -peaks.reshape(-1, 2)[:, ::-1].ravel() - _NEAR * goal
            self.order = self._order(moved, {_ACTIVE: changes}, bars)
            worthwhile = sums.n_active > _SHRINK_ABOVE * capacity and self.settings.shrinking
            if worthwhile and sums.n_needed <= _SHRINK_SHARE * sums.n_active:
                self._snapshots[self.n_rounds] = before
                self.order = self.order._replace(shrink=True)

    def _read(self, offers: Sequence[Offer]) -> tuple[_Sums, Array]:
        """Take in the state of all the pieces, and return their sums and largest urges."""
        totals, n_sums = np.sum([offer.sums for offer in offers], axis=0), len(_Sums._fields)
        sums, (n_free, slopes) = _Sums(*totals[:n_sums].tolist()), totals[n_sums:].reshape(2, -1)
        highest = np.max([offer.peaks for offer in offers], axis=0)
        peaks, self.ends = highest[:-2].reshape(2, -1)
        self.gap = float((peaks[::2] + peaks[1::2]).max())
        self.history.append((self.n_iter, self.gap))
        self._best_gap, self._n_movable = min(self._best_gap, self.gap), sums.n_movable
        # As in `selection.find_levels`.
        ends = self.ends.reshape(-1, 2) * [1, -1]
        middles = np.where(known := np.isfinite(ends), ends, 0).sum(1) / np.maximum(known.sum(1), 1)
        self.levels = np.where(n_free > 0, slopes / np.maximum(n_free, 1), middles)
        if not self._snapshots:
            self.objective = sums.objective
        self._objectives.append(self.objective)
        self.span = float(highest[-2:].sum())
        return sums, peaks

    def _aim_closer(self) -> None:
        """Slow rounds creep past the tolerance, where the last of one machine would leap."""
        if self.closer and (closer := self.closer(self)).tol < min(self.gap, self.settings.tol / 2):
            self.settings, self._goal_share = closer, 1.0
        while self.settings.max_iter < 0 and self._goal_share > _LEAST_GOAL:
            goal = self._goal_share * self.settings.tol
            near = np.argmax([gap <= 4 * goal for _, gap in self.history])
            gain = self._objectives[near] - self.objective
            if self.gap > goal or gain <= self._settled * abs(self.objective):
                return
            self._goal_share /= 2

    def _optimise(
        self, candidates: Candidates, gram_at: Callable[[Array], GramOperator], target: float
    ) -> tuple[Entries, Entries]:
        """The variables that moved, and the changes of the coefficients."""
        order = candidates.keys.argsort()
        keys, beta, slopes, lower, upper, groups = (each[order] for each in candidates)
        positions, samples = np.unique(keys // 2, return_inverse=True)
        # Solving for the steps starts from zero, where no product is needed to know the slopes.
        room = lower - beta, upper - beta
        problem = Problem(slopes, *room, samples, groups.astype(np.intp), (0.0,) * self.n_groups)
        limit = self.settings.max_iter
        settings = Settings(
            target, limit - self.n_iter if limit >= 0 else -1, self.settings.shrinking
        )
        solution = solve(gram_at(positions), problem._replace(unit=self.unit), settings)
        steps = solution.beta
        values = np.select([steps <= room[0], steps >= room[1]], [lower, upper], beta + steps)
        moved = values != beta
        self.n_iter += solution.n_iter
        self.objective += solution.objective
        self.levels, self.indefinite = solution.levels, self.indefinite or solution.indefinite
        if solution.status == Status.STALLED:
            self.status = Status.STALLED
        elif not moved.any() and solution.status != Status.MAX_ITER:
            self.status = Status.IMPRECISE
        new = Entries(keys[moved], values[moved])
        self.beta = self.beta.overwritten(new)
        return new, new.coefficients(Entries(keys[moved], beta[moved]))

    def _is_stalled(self, remaining: float, capacity: int) -> bool:
        """Each time the rounds have doubled, see whether the gap or the objective has moved."""
        # While support vectors are still coming in, a few each round, the gap stays as it is.
        if self.n_rounds < max(self._next_review, self._n_samples / (_INTAKE * capacity)):
            return False
        self._next_review = 2 * self.n_rounds
        (gap, objective), self._reviewed = self._reviewed, (self._best_gap, self.objective)
        return self._best_gap > 0.8 * gap and 20 * (objective - self.objective) < remaining

    def _wake(self) -> None:
        changes = {since: self.beta.coefficients(old) for since, old in self._snapshots.items()}
        self._snapshots, self._rechecked, self._n_movable = {}, True, np.inf
        self.order = self._order(Entries(), changes)

    def _end(self, status: Status, offers: Sequence[Offer]) -> None:
        """However it ends, the intercept and the objective are those of all the samples."""
        reached = status == Status.STALLED and self.gap <= self.settings.tol and not self._snapshots
        self.status = Status.CONVERGED if reached else status
        self.fitted = [offer.fitted for offer in offers if offer.fitted is not None]
        if self._snapshots or (self.wants_fitted and not self.fitted):
            self._wake()
        else:
            self.order = None
