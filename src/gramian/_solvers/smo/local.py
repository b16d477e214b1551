"""SMO for many points in space, which computes a small share of the plain solver's kernel values.

It starts on a sample of the rows, keeps only those near the margin up to date, works on several
neighbourhoods at once, and leaves out terms too small to matter. None of that is trusted: it ends
only when the optimality conditions hold on all rows, in float64 wherever they are close.
"""

import math
import os

import numpy as np

from gramian._arrays import inner
from gramian._gram import GramOperator, NearGram, Region
from gramian._runtime import SERIAL, Array, stop_if_cancelled
from gramian._solvers.smo import neighbourhoods, selection
from gramian._solvers.smo.problem import Problem, Status
from gramian._solvers.smo.solver import FINAL_SHARE, Settings, Solver
from gramian._solvers.smo.working_set import WorkingSet

T = dict(
    m=1024, cheap=3,
    deep=1.5,
    aim=0.8,
    far=32,
    red=0.1,
    sh=0.05, hi=.4, jump=1.5,
    wk=0.1,
    pipe=1.5,
    first=3000,
    grow=4,
    stage=0.4,
    alpha=0.5,
    viol=512,
    share=0.8,
    every=4,
    neg=1e-4,
)
from gramian._gram import STAT


class LocalSolver(Solver):
    def __init__(
        self, gram: GramOperator, near: NearGram, problem: Problem, settings: Settings, beta: Array
    ) -> None:
        self._begin(gram, problem, settings, beta)
        self.near, self.sets = near, [WorkingSet(problem, T["m"]) for _ in range(2)]
        self.ready = False
        self.pending = None
        self.working = self.sets[0]
        self.diagonal = gram.diag()[problem.samples]
        self._check_precision(min(problem.largest_variable(), 1))
        self.violation, self.keys = np.empty((2, len(beta)))
        self.listed = np.empty(len(beta), np.intp)
        self.places = np.empty(len(gram), np.intp)
        self.fitted = np.zeros(len(gram))
        self.drift = 0.0
        """The typical error in the fitted values since they were last computed afresh."""
        self.checked = False
        self.deep = []
        self.changed = np.zeros((2, len(gram)), bool)
        self.width, self.started = T['sh'], False

        size, everything = len(gram), np.arange(len(gram))
        coefficients = problem.coefficients(beta)
        self.dormant: list[tuple[Array, Array]] = [(everything, np.zeros(size))]
        self.waiting: list[Array] = []
        """Batches of samples that have had no part yet, the next one last."""
        if not coefficients.any():
            shuffled = np.random.default_rng(0).permutation(size)
            while size >= T["grow"] * T["first"]:
                self.waiting.append(np.sort(shuffled[size // T["grow"] : size]))
                size //= T["grow"]
            self.dormant = [(np.sort(shuffled[:size]), coefficients)]
        self.rows = everything[:0]
        self._wake()

    def _check_precision(self, largest: float) -> None:
        """Past this, a variable's own rounding hides the slopes, and Newton steps fall short."""
        if self.near.error * largest > self.settings.tol / 2:
            self.near = self.near.exact

    @property
    def _negligible(self) -> float:
        return T["neg"] * self.settings.tol

    def _current_fitted(self, waiting: bool = True) -> Array:
        fitted, coefficients = self.fitted.copy(), self.problem.coefficients(self.beta)
        unseen = [(samples, 0.0) for samples in self.waiting if waiting]
        for samples, before in self.dormant + self.deep * waiting + unseen:
            self.near.add_product(samples, coefficients - before, self._negligible, fitted)
        return fitted

    def _wake(self, deep: bool = True) -> None:
        """Bring all samples but the waiting ones up to date, and go on with those that matter."""
        if deep:
            self.dormant, self.deep = self.dormant + self.deep, []
        self.fitted = self._current_fitted(waiting=False)
        present = np.zeros(len(self.fitted), bool)
        for samples in (self.rows, *(samples for samples, _ in self.dormant)):
            present[samples] = True
        self.dormant, self.rows = [], np.flatnonzero(present)
        self.active = np.flatnonzero(present[self.problem.samples])
        self.region: Region | None = None
        self.fresh = not self.deep
        spent = sum(w.effort for w in self.sets)
        self.changed[: 1 + deep] = False
        before = self.gap
        self.woken_at = (spent, spent if deep else self.woken_at[1])
        STAT["wakes"] = STAT.get("wakes", 0) + 1
        self.ready, self.pending = False, None
        self._survey()
        self.woken_gap = self.gap
        if self.started:
            self.width = min(2 * self.width, T['hi']) if self.gap > T['jump'] * before else max(.7 * self.width, T['sh'])
        self.started = not self.waiting

    def _due(self):
        spent = sum(w.effort for w in self.sets)
        for level, batches in ((2, self.deep), (1, self.dormant)):
            size = sum(len(samples) for samples, _ in batches)
            each = self.region.cost * self.region.share * np.count_nonzero(self.changed[level - 1]) + 150
            if size and spent - self.woken_at[level - 1] > T["cheap"] * level * (size * each + 3e6):
                return level
        return 0

    def _survey(self) -> None:
        super()._survey()
        self.n_free = neighbourhoods.violations(
            self.urges, self.peaks, len(self.active), self.violation
        )

    def _shrink(self) -> None:
        needed = self.violation[: len(self.active)] >= -self.width * self.gap
        if np.count_nonzero(needed) > T["share"] * len(needed):
            return
        close = np.zeros(len(self.fitted), bool)
        close[
            self.problem.samples[
                self.active[self.violation[: len(self.active)] >= -T["deep"] * self.gap]
            ]
        ] = True
        self.active, self.fresh = self.active[needed], False
        self.ready, self.pending = False, None
        kept = np.zeros(len(self.fitted), bool)
        kept[self.problem.samples[self.active]] = True
        if len(rest := self.rows[~kept[self.rows]]) > (1 - T["share"]) / 2 * len(self.rows):
            coefficients = self.problem.coefficients(self.beta)
            for samples, batches in (
                (rest[close[rest]], self.dormant),
                (rest[~close[rest]], self.deep),
            ):
                batches += [(samples, coefficients)] * bool(len(samples))
            self.rows, self.region = np.flatnonzero(kept), None
        self._survey()

    def run(self) -> Status:
        _, max_iter, shrinking, on_round, adaptive = self.settings
        loosest, n_rounds = self.settings.tol, 0
        while True:
            stop_if_cancelled()
            if n_rounds % T["every"] == 0 or self.gap <= self.settings.tol:
                _, norm, scaled = selection.magnitudes(self.beta, self.diagonal)
            noise, floor = self._rounding(scaled)
            tol = self.settings.tol
            goal = max(tol * (1 if self.fresh else T["aim"]), floor)
            if os.environ.get("V") and n_rounds % int(os.environ["V"]) == 0:
                print(
                    n_rounds,
                    f"{self.gap:.4f}",
                    len(self.rows),
                    len(self.active),
                    self.n_free,
                    self.near.dtype,
                    {k: round(v, 2) for k, v in STAT.items()},
                )
            if self.waiting and self.gap <= max(goal, T["stage"] * self.problem.unit):
                self.dormant.append((self.waiting.pop(), np.zeros(len(self.fitted))))
                self._wake()
            elif (
                not self.waiting
                and not self.fresh
                and self.gap <= max(goal, T["wk"] * self.woken_gap)
            ):
                self._wake(deep=self.gap <= goal)
            elif self.gap > goal and not self.waiting and self.region and (due := self._due()):
                self._wake(deep=due == 2)
            elif self.gap > goal:
                if self.n_iter == max_iter:
                    return Status.MAX_ITER
                if max_iter < 0 and self._is_stalled():
                    return Status.STALLED
                self.history.append((self.n_iter, self.gap))
                if shrinking and (self.region is None or n_rounds % T["every"] == 0):
                    self._shrink()
                n_rounds += 1
                self._advance(max(FINAL_SHARE * tol, floor))
                if on_round and on_round(self):
                    return Status.STOPPED
            elif adaptive and floor < self.gap > (closer := loosest * self._reach(norm)) < tol / 2:
                self.settings = self.settings._replace(tol=closer)
                self.checked = False
                self._check_precision(np.abs(self.beta).max())
            elif not self.checked or self.drift > tol / 8:
                self._recompute()
            else:
                self.history.append((self.n_iter, self.gap))
                scale = self.largest_gain or self._largest_slope()
                return Status.IMPRECISE if noise > max(tol, 1e-6 * scale) else Status.CONVERGED

    def _recompute(self) -> None:
        """Compute afresh, in float64, the fitted values whose errors could hide a violation."""
        tol, coefficients = self.settings.tol, self.problem.coefficients(self.beta)
        # All the terms that are left out of a sum make up less than a hundredth of the tolerance.
        negligible = tol / 100 / max(np.count_nonzero(coefficients), 1)
        done, margin = np.zeros(len(self.fitted), bool), 0.0
        error = max(self.drift, tol) / 2
        while margin < 8 * error:
            margin, close = 16 * error, np.zeros(len(done), bool)
            slack = self.violation[: len(self.active)]
            close[self.problem.samples[self.active[slack >= -margin]]] = True
            if len(samples := np.flatnonzero(close & ~done)):
                before, self.fitted[samples], done[samples] = self.fitted[samples], 0, True
                self.near.exact.add_product(samples, coefficients, negligible, self.fitted)
                error = np.abs(before - self.fitted[samples]).max()
                STAT["err"] = error * 1e3
                STAT["drift"] = self.drift * 1e3
                STAT["checks"] = STAT.get("checks", 0) + 1
        if self.checked:
            # Even the few steps since the last time were too much for float32.
            self.near, self.region = self.near.exact, None
        self.checked, self.drift = True, 0.0
        self.ready, self.pending = False, None
        self._survey()

    def _advance(self, closest: float) -> None:
        """One round. With many sets to do, three are under way at once, each at another stage."""
        problem, near = self.problem, self.near
        if self.region is None or self.region.gram is not near:
            self.region = near.region(self.rows)
            self.places[self.region.samples] = np.arange(len(self.rows))
            self.ready, self.pending = False, None
        region, target = self.region, max(closest, T["red"] * self.gap)
        max_iter = self.settings.max_iter
        max_steps = max_iter - self.n_iter if max_iter >= 0 else 1 << 62
        working, spare = self.sets

        def optimise(earlier, sources):
            variables = working.variables
            samples, before = problem.samples[variables], self.beta[variables]
            fitted = self.fitted[samples]
            if earlier:
                _, own, theirs = np.intersect1d(variables, earlier[0], True, True)
                before[own] = earlier[1][theirs]
                fitted += Region(near, samples, SERIAL).product(sources, SERIAL)
            values, n_steps = working.optimise(
                before, fitted, target, max_steps - (earlier[2] if earlier else 0)
            )
            moved = np.flatnonzero(values != before)
            self.pending = variables[moved], values[moved], max(n_steps, 1)

        if not self.ready:
            working.load(near, self._choose(region, []))
        if self.pending is None:
            optimise(None, None)
            self.ready = False
        step, self.pending = self.pending, None
        variables, values, n_steps = step
        samples, changes = problem.samples[variables], values - self.beta[variables]
        sources = near.sources(samples, changes, self._negligible)
        jobs = []
        if self.n_free > T["pipe"] * T["m"] and n_steps < max_steps:
            busy = [variables, working.variables]
            jobs = [lambda: optimise(step, sources)] * self.ready + [
                lambda: spare.load(near, self._choose(region, busy))
            ]
        update = region.product(sources, near.resources, jobs)
        self.sets.reverse()
        self.ready = bool(jobs)
        if jobs and self.pending is None:
            self.pending = variables[:0], values[:0], 0
        self.beta[variables] = values
        self.fitted[region.samples] += update

        self.n_iter += n_steps
        self.changed[:, samples] = True
        n_values = region.share * len(samples) * len(update)
        for k, v in dict(act=n_values / 1e9, rounds=1, moved=len(samples)).items():
            STAT[k] = STAT.get(k, 0) + v
        self.working.effort += 5e4 + 5 * len(self.active) + region.cost * n_values + len(working.variables) ** 2
        added = near.error**2 * inner(changes, changes) + self._negligible**2 * len(changes)
        self.drift = math.sqrt(self.drift**2 + added)
        self._check_precision(np.abs(values).max(initial=0))
        self._survey()

    def _choose(self, region: Region, busy: list) -> Array:
        size, n_active, samples = T["m"], len(self.active), self.problem.samples
        self.seed = getattr(self, "seed", 0) + 1
        n_violators = max(T["viol"], int(T["alpha"] * self.n_free))
        count = neighbourhoods.list_candidates(
            self.urges, self.violation, n_active, n_violators, self.seed, self.keys, self.listed
        )
        candidates, keys = self.active[self.listed[:count]], self.keys[:count]
        places = self.places[samples[candidates]]
        # The most violating pair of each group makes sure of progress.
        others = self.active[self.urges[:, :n_active].argmax(axis=1)]
        if count + len(others) > size:
            best = np.empty(T["far"], np.intp)
            for variables in busy:
                self.taken[variables] = True
            neighbourhoods.pick_best(keys, candidates, self.taken, best)
            for variables in busy:
                self.taken[variables] = False
            best = best[best >= 0] if best.max() >= 0 else keys.argmin(keepdims=True)
            others = np.append(others, candidates[best])
            distances = region.distances(samples[candidates[best[keys[best].argmin()]]])
            neighbourhoods.list_nearest(
                distances, places, size - len(others), self.keys, self.listed
            )
            nearest = self.listed[: size - len(others)]
            candidates, places = candidates[nearest], places[nearest]
        return np.append(candidates[places.argsort()], np.setdiff1d(others, candidates))
