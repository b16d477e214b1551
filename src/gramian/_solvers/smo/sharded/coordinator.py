"""The one process that solves each working set, and decides when the pieces are done."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gramian._gram import LazyGram, count_features
from gramian._runtime import Array
from gramian._solvers.smo.interior import solve_either_way
from gramian._solvers.smo.problem import Problem, Solution, Status
from gramian._solvers.smo.search import FINAL_SHARE, Settings
from gramian._solvers.smo.selection import BOUND_SLACK
from gramian._solvers.smo.sharded.pieces import ACTIVE, Candidates, Entries, Offer, Order, Sums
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


def _improved(gram: LazyGram, problem: Problem, beta: Array, settings: Settings) -> Solution:
    """Go on from `beta`, where the gains are the slopes. The objective is the change from there."""
    gain, lower, upper, samples, groups, totals = problem[:6]
    if count_features(gram.exact, len(gram), gram.resources) is None:
        # Solving for the steps starts from zero, where no product is needed to know the slopes.
        steps = problem._replace(lower=lower - beta, upper=upper - beta)
        found = solve(gram, steps, settings)
        ends = [found.beta <= steps.lower, found.beta >= steps.upper]
        return replace(found, beta=np.select(ends, [lower, upper], beta + found.beta))
    # A kernel of low rank may need the interior-point method, whose boxes must end at 0.
    support = np.flatnonzero(coefficients := problem.coefficients(beta))
    own = gram.exact_product(support, coefficients[support], np.arange(len(gram)))[samples]
    totals = tuple(np.bincount(groups, beta, len(totals)).tolist())
    whole = problem._replace(gain=gain + own, totals=totals)
    found = solve_either_way(gram, whole, settings, beta, None)
    return replace(found, objective=found.objective + (beta * (0.5 * own + gain)).sum())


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
        self.order: Order | None = self._order(beta, {ACTIVE: beta.coefficients()})

    def _order(
        self, moved: Entries, changes: dict[int, Entries], bars: Array | None = None
    ) -> Order:
        slack = BOUND_SLACK * np.abs(self.beta.values).sum()
        rough, last = self.gap > self.unit, self.wants_fitted and self.status is not None
        return Order(moved, changes, self.levels, slack, self.n_rounds, rough, bars, False, last)

    def order_from_zero(self) -> Order:
        """What takes a new piece to where `order` takes the others."""
        return self._order(self.beta, {ACTIVE: self.beta.coefficients()})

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
        self, offers: Sequence[Offer], gram_at: Callable[[Array], LazyGram], capacity: int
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
            self.order = self._order(moved, {ACTIVE: changes}, bars)
            worthwhile = sums.n_active > _SHRINK_ABOVE * capacity and self.settings.shrinking
            if worthwhile and sums.n_needed <= _SHRINK_SHARE * sums.n_active:
                self._snapshots[self.n_rounds] = before
                self.order = self.order._replace(shrink=True)

    def _read(self, offers: Sequence[Offer]) -> tuple[Sums, Array]:
        """Take in the state of all the pieces, and return their sums and largest urges."""
        totals, n_sums = np.sum([offer.sums for offer in offers], axis=0), len(Sums._fields)
        sums, (n_free, slopes) = Sums(*totals[:n_sums].tolist()), totals[n_sums:].reshape(2, -1)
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
        self, candidates: Candidates, gram_at: Callable[[Array], LazyGram], target: float
    ) -> tuple[Entries, Entries]:
        """The variables that moved, and the changes of the coefficients."""
        order = candidates.keys.argsort()
        keys, beta, slopes, lower, upper, groups = (each[order] for each in candidates)
        positions, samples = np.unique(keys // 2, return_inverse=True)
        totals = (0.0,) * self.n_groups
        problem = Problem(slopes, lower, upper, samples, groups.astype(np.intp), totals, self.unit)
        limit = self.settings.max_iter
        settings = Settings(
            target, limit - self.n_iter if limit >= 0 else -1, self.settings.shrinking
        )
        solution = _improved(gram_at(positions), problem, beta, settings)
        moved = solution.beta != beta
        self.n_iter += solution.n_iter
        self.objective += solution.objective
        self.levels, self.indefinite = solution.levels, self.indefinite or solution.indefinite
        if solution.status == Status.STALLED:
            self.status = Status.STALLED
        elif not moved.any() and solution.status != Status.MAX_ITER:
            self.status = Status.IMPRECISE
        new = Entries(keys[moved], solution.beta[moved])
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
