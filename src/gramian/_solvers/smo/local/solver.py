"""SMO that computes a small share of the plain solver's kernel values, for points in space.

It starts on a sample of the rows, keeps only those near the margin up to date, works on one
neighbourhood at a time, and leaves out terms too small to matter. None of that is trusted: it ends
only when the optimality conditions hold on all rows, in float64 wherever they are close.
"""

import math

import numpy as np

from gramian._arrays import inner
from gramian._gram import GramOperator, NearGram, Region
from gramian._runtime import Array, stop_if_cancelled
from gramian._solvers.smo import selection
from gramian._solvers.smo.local.dormancy import Dormant, stages
from gramian._solvers.smo.local.neighbourhoods import SET_SIZE, Chooser
from gramian._solvers.smo.local.rounds import Goal, Rounds
from gramian._solvers.smo.problem import Problem, Status
from gramian._solvers.smo.search import FINAL_SHARE, ROUND_REDUCTION, Search, Settings
from gramian._solvers.smo.working_set import WorkingSet

# A stage ends when its gap is this share of the problem's unit.
_STAGE_GAP = 0.4
# As shares of the gap, the slack past which a variable is set aside, at least and at most, and
# that past which its sample is unlikely to matter again.
_NARROWEST, _WIDEST, _DEEP = 0.05, 0.4, 1.5
# Setting variables aside has to drop a good share of them, to repay sorting the rest.
_SHRINK_SHARE = 0.8
_SHRINK_EVERY = 4
# Dormant samples wake when the gap has fallen to this share, or after so many times the work.
_WAKING_GAP = 0.1
_PATIENCE = (4, 8)
# Before a check, it aims at this share of the tolerance, so that one check is usually enough.
_AIM = 0.8
# Terms below this share of the tolerance are left out of updates.
_NEGLIGIBLE = 1e-4


class LocalSolver(Search):
    region: Region | None

    def __init__(
        self, gram: GramOperator, near: NearGram, problem: Problem, settings: Settings, beta: Array
    ) -> None:
        super().__init__(gram, problem, settings, beta)
        size = len(gram)
        self.near, self.chooser = near, Chooser(problem.samples, self.urges)
        self.sets = [WorkingSet(problem, SET_SIZE) for _ in range(2)]
        self.diagonal, self.fitted = gram.diag()[problem.samples], np.zeros(size)
        self.rounds = Rounds(self.chooser, self.sets, beta, self.fitted)
        self.drift = 0.0
        """The typical error in the fitted values since they were last computed afresh."""
        self.n_checks, self.width = 0, _NARROWEST
        self.light, self.deep = (Dormant(patience, np.zeros(size, bool)) for patience in _PATIENCE)
        self.waiting = [np.arange(size)] if beta.any() or not settings.shrinking else stages(size)
        self.rows = np.empty(0, np.intp)
        self._measure(settings.tol)
        self._keep_precise(min(problem.largest_variable(), 1))
        self._admit()

    def run(self) -> Status:
        loosest, max_iter, shrinking, on_round, adaptive = self.settings
        n_rounds = 0
        while True:
            stop_if_cancelled()
            tol = self.settings.tol
            if n_rounds % _SHRINK_EVERY == 0 or self.gap <= tol:
                norm, scaled = self._measure(loosest)
            noise, floor = self._rounding(scaled)
            whole = len(self.active) == len(self.beta)
            goal = max(tol if whole else _AIM * tol, floor)

            if self.waiting and self.gap <= max(goal, _STAGE_GAP * self.problem.unit):
                self._admit()
            elif not whole and self.gap <= goal:
                self._wake(deep=True)
            elif not whole and not self.waiting and (depth := self._waking_due()):
                self._wake(deep=depth > 1)
            elif self.gap > goal:
                self.history.append((self.n_iter, self.gap))
                if self.n_iter == max_iter:
                    return Status.MAX_ITER
                if max_iter < 0 and self._is_stalled():
                    return Status.STALLED
                if shrinking and (self.region is None or n_rounds % _SHRINK_EVERY == 0):
                    self._shrink()
                n_rounds += 1
                self._round(max(FINAL_SHARE * tol, floor, ROUND_REDUCTION * self.gap))
                if on_round and on_round(self):
                    return Status.STOPPED
            elif adaptive and self.gap > floor and self._tighten(loosest, norm):
                self.n_checks = 0
                self._keep_precise(np.abs(self.beta).max())
            elif not self.n_checks or self.drift > tol / 8:
                self._check()
            else:
                self.history.append((self.n_iter, self.gap))
                return self._ending(noise)

    def _measure(self, loosest: float) -> tuple[float, float]:
        """‖β‖₂ and ‖β ∘ diagonal‖₂. It notes the `finest` tolerance that they may call for.

        With a tiny C every term is below the first tolerance, and yet they decide the model.
        """
        _, norm, scaled = selection.magnitudes(self.beta, self.diagonal)
        self.finest = min(self.settings.tol, loosest * norm * self.gram.spread / self.problem.unit)
        return norm, scaled

    def _survey(self) -> None:
        super()._survey()
        self.chooser.survey(self.active, self.peaks)

    def _keep_precise(self, largest: float) -> None:
        """Leave float32 once a single variable's rounding hides the slopes."""
        if self.near.error * largest > self.settings.tol / 2:
            self._use_double()

    def _use_double(self) -> None:
        self.near, self.region = self.near.exact, None
        self.rounds.drop()
        if self.drift > self.settings.tol:
            present = np.zeros(len(self.fitted), bool)
            for dormant in (self.light, self.deep):
                dormant.release(self.effort, present)
            present[self.rows], self.fitted[:], self.drift = True, 0, 0.0
            self.light.add(np.flatnonzero(present), np.zeros(len(present)))
            self._wake(deep=True)

    def _round(self, target: float) -> None:
        self.region = self.region or self.rounds.enter(self.near.region(self.rows))
        negligible = _NEGLIGIBLE * self.finest
        step = self.rounds.take(Goal(target, self._steps_left(), negligible))
        changes = step.changes
        self.n_iter += step.n_steps
        for dormant in (self.light, self.deep):
            dormant.changed[self.problem.samples[step.variables]] = True
        added = self.near.error**2 * inner(changes, changes) + negligible**2 * len(changes)
        self.drift = math.sqrt(self.drift**2 + added)
        self._keep_precise(np.abs(step.values).max(initial=0))
        self._survey()

    def _marked(self, variables: Array) -> Array:
        samples = np.zeros(len(self.fitted), bool)
        samples[self.problem.samples[variables]] = True
        return samples

    def _shrink(self) -> None:
        needed = self.chooser.within(self.width * self.gap)
        if len(needed) > _SHRINK_SHARE * len(self.active):
            return
        busy = np.zeros(len(self.beta), bool)
        busy[needed] = busy[self.rounds.under_way()] = True
        needed = np.flatnonzero(busy)
        kept, close = self._marked(needed), self._marked(self.chooser.within(_DEEP * self.gap))
        rest, coefficients = self.rows[~kept[self.rows]], self.problem.coefficients(self.beta)
        self.light.add(rest[close[rest]], coefficients)
        self.deep.add(rest[~close[rest]], coefficients)
        self.active, self.rows, self.region = needed, np.flatnonzero(kept), None
        self._survey()

    def _waking_due(self) -> int:
        """1 for the samples that sleep lightly, 2 for all, or else 0."""
        if (region := self.region) is None:
            return 0
        for depth, dormant in ((2, self.deep), (1, self.light)):
            if dormant.is_due(self.effort, self.near.sample_cost, region.cost * region.share):
                return depth
        return int(self.gap <= _WAKING_GAP * self.woken_gap)

    def _admit(self) -> None:
        self.light.add(self.waiting.pop(), np.zeros(len(self.fitted)))
        self._wake(deep=True)
        self.width, self.best_gap, self.reviewed_gap = _NARROWEST, self.gap, np.inf

    def _wake(self, deep: bool) -> None:
        before, coefficients = self.gap, self.problem.coefficients(self.beta)
        present = np.zeros(len(self.fitted), bool)
        present[self.rows] = True
        woken = (self.light, self.deep)[: 1 + deep]
        batches = [batch for dormant in woken for batch in dormant.arrears(coefficients)]
        self.near.add_products(batches, _NEGLIGIBLE * self.finest, self.fitted)
        for dormant in woken:
            dormant.release(self.effort, present)
        self.rows, self.active = (
            np.flatnonzero(present),
            np.flatnonzero(present[self.problem.samples]),
        )
        self.region = None
        self._survey()
        # Where the samples that slept turn out to violate most, too many were set aside.
        surprised = self.gap > 1.5 * before
        self.width = (
            min(2 * self.width, _WIDEST) if surprised else max(0.7 * self.width, _NARROWEST)
        )
        self.woken_gap = self.gap

    def _current_fitted(self) -> Array:
        fitted, coefficients = self.fitted.copy(), self.problem.coefficients(self.beta)
        batches = self.light.arrears(coefficients) + self.deep.arrears(coefficients)
        batches += [(samples, lambda: coefficients) for samples in self.waiting]
        self.near.add_products(batches, _NEGLIGIBLE * self.finest, fitted)
        return fitted

    def _check(self) -> None:
        """Compute afresh, in float64, the fitted values whose errors could hide a violation."""
        tol, coefficients = self.settings.tol, self.problem.coefficients(self.beta)
        # All the terms that are left out of a sum make up less than a hundredth of the tolerance.
        negligible = self.finest / 100 / max(int(np.count_nonzero(coefficients)), 1)
        done = np.zeros(len(self.fitted), bool)
        margin, error = 0.0, max(self.drift, tol) / 2
        while margin < 8 * error:
            # Larger errors would show in the objective and in the other samples' decisions.
            margin = 16 * error if error < tol or not margin else np.inf
            samples = np.flatnonzero(self._marked(self.chooser.within(margin)) & ~done)
            before, self.fitted[samples], done[samples] = self.fitted[samples], 0, True
            self.near.exact.add_products([(samples, lambda: coefficients)], negligible, self.fitted)
            error = np.abs(before - self.fitted[samples]).max(initial=0)
        self.n_checks, self.drift = self.n_checks + 1, 0.0
        if self.n_checks > 1:
            # Even the few steps since the last check were too much for float32.
            self._use_double()
        self.rounds.drop()
        self._survey()
