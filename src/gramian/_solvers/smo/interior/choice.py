"""SMO first, and the interior-point method once SMO has had its chance.

How long SMO will take can't be told in advance: it needs a few rounds on some problems and millions
on others of the same shape. The other method's cost is known, so SMO gets a share of that. Work is
counted and never timed, so a fit is reproducible.
"""

import math
from dataclasses import replace

import numpy as np

from gramian._gram import GramOperator, LazyGram, count_features
from gramian._runtime import Array
from gramian._solvers.smo.interior.method import InteriorPoint, Outcome, Report
from gramian._solvers.smo.interior.tiles import COLUMN_COST, PAIR_COST
from gramian._solvers.smo.problem import Problem, Solution, Status
from gramian._solvers.smo.search import Search, Settings
from gramian._solvers.smo.selection import duality_gap
from gramian._solvers.smo.solver import WORKING_SET_SIZE
from gramian._solvers.smo.solving import solve

# Factorising a larger system would hold up Ctrl-C.
_WIDEST = 1500
# SMO's share of the other method's cost, and its share once it has come most of the way.
_TRIAL_SHARE, _CLOSING_SHARE = 0.3, 1.5
_CLOSING = 0.1
# In nanoseconds, on top of that. Most small problems end within this, before the other is set up.
_HEAD_START = 1.2e7
_LONGEST_ROUND = 3e7
# Where a box is so many steps wide, SMO's own steps get only this share.
_STIFF, _STIFF_SHARE = 1e4, 0.05
# Of `max_iter`, so many steps are kept for the interior-point method, if it takes less than this
# many nanoseconds.
_RESERVED_STEPS, _QUICK = 200, 2e9
# A search for a low rank starts after so many steps for each variable, and is repeated whenever the
# work has grown so many times.
_SLOW_STEPS, _GROWTH = 4, 4
# A search that finds nothing may cost this share of the work. A pivot's calls take so many ns.
_SEARCH_SHARE, _PIVOT_COST = 0.05, 4e4
# In nanoseconds: a value that is dearer than this is mostly read from the cache.
_CACHED_COST = 1.5
_N_PROBES = 64
_EPSILON = float(np.finfo(np.float64).eps)


def _cost(size: int, width: int) -> float:
    """The interior-point method's, in rough nanoseconds."""
    n_steps = 8 + 2.5 * size**0.25
    row = 12 + 3 * COLUMN_COST * width + PAIR_COST * width**2
    return 2e6 + width**3 + n_steps * (1e5 + size * row + 0.05 * width**3)


class _Trial:
    """Follows SMO's rounds, and stops it when there are `features` that it is time to turn to."""

    def __init__(self, gram: LazyGram, problem: Problem, report: Report | None) -> None:
        self.gram, self.problem, self.report = gram, problem, report
        self.size, self.n_rounds = len(problem.gain), 0
        self.widest = min(_WIDEST, len(gram))
        self.width = count_features(gram.exact, self.widest, gram.resources)
        self.features: Array | None = None
        self.next_search, self.largest_gap = _HEAD_START, 0.0
        block = min(self.size, WORKING_SET_SIZE)
        self.step_cost = 60 + 0.4 * block
        values = block**2 + self.size * (8 if gram.exact.collapses else block / 4)
        self.round_cost = 2e5 + 20 * self.size + values * min(gram.exact.cost, _CACHED_COST)

    def step_limit(self, max_iter: int) -> int:
        """One round of a hard problem can take longer than all of the other method."""
        if self.width is None:
            return max_iter
        cost = _cost(self.size, self.width)
        # A longer trial has many rounds, after each of which it can be judged.
        work = _HEAD_START + max(_TRIAL_SHARE * cost, _CLOSING_SHARE * (cost - _LONGEST_ROUND))
        if self.size > WORKING_SET_SIZE and self._is_stiff():
            work = min(work, _STIFF_SHARE * cost + _HEAD_START / 8)
        limit = int(work / self.step_cost)
        if max_iter >= 2 * _RESERVED_STEPS and cost < _QUICK:
            max_iter -= _RESERVED_STEPS
        return limit if max_iter < 0 else min(limit, max_iter)

    def _is_stiff(self) -> bool:
        """Whether the boxes dwarf a step, so that SMO ends soon if none fills, or else never."""
        problem = self.problem
        return problem.largest_variable() * self.gram.spread > _STIFF * problem.unit

    def _is_closing(self, solver: Search) -> bool:
        problem = self.problem
        if solver.gap < _CLOSING * min(self.largest_gap, 2 * problem.unit):
            return True
        # With a small C, the violation stays large until the last variable has reached its bound.
        now = solver.solution()
        gap = duality_gap(problem, now.beta, problem.gain - now.fitted[problem.samples], now.levels)
        return gap < _CLOSING * abs(now.objective)

    def on_round(self, solver: Search) -> bool:
        if self.report and self.report(solver.n_iter, solver.gap, solver.solution):
            return True
        self.n_rounds += 1
        self.largest_gap = max(self.largest_gap, solver.gap)
        work = solver.n_iter * self.step_cost + self.n_rounds * self.round_cost
        if self.width is not None:
            share = (work - _HEAD_START) / _cost(self.size, self.width)
            if share > _CLOSING_SHARE or (share > _TRIAL_SHARE and not self._is_closing(solver)):
                self.search(math.inf)
        elif solver.n_iter > _SLOW_STEPS * self.size and work > self.next_search:
            self.next_search = _GROWTH * work
            self.search(work)
        return self.features is not None

    def search(self, work: float) -> None:
        """Look for as many features as this much work would pay for."""
        if self.width is not None:
            self.features = self.gram.features(self.width)
            return
        most, cost = self.widest // 3, self.gram.exact.cost
        while most and (
            _cost(self.size, most) > work
            or most * (_PIVOT_COST + (2 * most + 32) * (cost + 0.2 * most)) > _SEARCH_SHARE * work
        ):
            most = most * 3 // 4
        if most:
            self.features = self.gram.features(most)


def solve_either_way(
    gram: GramOperator,
    problem: Problem,
    settings: Settings,
    guess: Array | None,
    report: Report | None,
    eager: bool = False,
) -> Solution:
    """Like SMO's `solve`. If `eager`, even its success doesn't keep features from being used."""
    if not (isinstance(gram, LazyGram) and np.isfinite(problem.totals).all()):
        return _smo(gram, problem, settings, guess, report)
    trial, max_iter = _Trial(gram, problem, report), settings.max_iter
    limited = settings._replace(max_iter=trial.step_limit(max_iter), on_round=trial.on_round)
    if gram.exact.collapses and not gram.has_dear_blocks and len(gram) > WORKING_SET_SIZE:
        # A linear machine's error grows with the distance from the margin.
        limited = limited._replace(tol=settings.tol / 4)
    first = solve(gram, problem, limited, guess)
    cut_short = first.status == Status.MAX_ITER and limited.max_iter != max_iter
    failed = first.status in (Status.STALLED, Status.IMPRECISE)
    if cut_short or failed or (eager and first.status == Status.CONVERGED):
        trial.search(math.inf)
    if trial.features is None:
        return first
    if first.n_iter == max_iter:
        return replace(first, status=Status.MAX_ITER) if first.status == Status.STOPPED else first

    method = InteriorPoint(
        trial.features, problem, settings.tol, gram.exact.collapses, gram.resources
    )
    outcome = method.run(_left(max_iter, first), _after(first, report))
    if outcome and (solution := _confirmed(gram, problem, outcome, trial.width is None)):
        solution = _joined(first, solution)
        if report and solution.exact and report(solution.n_iter, solution.error, lambda: solution):
            # This may be one of several solves, and the rest must not follow.
            solution.status = solution.status or Status.STOPPED
        return solution
    if first.status not in (Status.MAX_ITER, Status.STOPPED):
        return first
    first.n_iter += method.n_iter
    settings = settings._replace(max_iter=_left(max_iter, first))
    guess = outcome.counted if outcome else first.beta
    return _smo(gram, problem, settings, guess, _after(first, report)).after(first)


def _smo(
    gram: GramOperator,
    problem: Problem,
    settings: Settings,
    guess: Array | None,
    report: Report | None,
) -> Solution:
    if report:
        settings = settings._replace(on_round=lambda now: report(now.n_iter, now.gap, now.solution))
    return solve(gram, problem, settings, guess)


def _left(max_iter: int, done: Solution) -> int:
    return max_iter if max_iter < 0 else max_iter - done.n_iter


def _joined(done: Solution, later: Solution) -> Solution:
    """A fit that is cut short keeps SMO's last point, until the interior ones are better."""
    later = later.after(done)
    if later.exact or (later.objective <= done.objective and later.status != Status.STALLED):
        return later
    return replace(done, n_iter=later.n_iter, status=later.status, history=later.history)


def _after(done: Solution, report: Report | None) -> Report | None:
    if report is None:
        return None
    return lambda n_iter, gap, now: report(done.n_iter + n_iter, gap, lambda: _joined(done, now()))


def _confirmed(gram: LazyGram, problem: Problem, outcome: Outcome, found: bool) -> Solution | None:
    """Compare with the kernel's own values, which predictions will use.

    Features that were `found` are compared on all rows, and None means that they were wrong. Those
    from the kernel's formula can only differ by rounding, which a few rows show.
    """
    solution, counted, allowed = outcome
    if solution.status != Status.CONVERGED:
        return solution
    coefficients, rows = problem.coefficients(solution.beta), np.arange(len(gram))
    if not (found or gram.exact.collapses):
        rows = np.union1d(rows[:: max(len(rows) // _N_PROBES, 1)], gram.diag().argmax())
    support, fitted = np.flatnonzero(coefficients), solution.fitted.copy()
    fitted[rows] = gram.exact_product(support, coefficients[support], rows)
    error = problem.violation(counted, problem.gain - fitted[problem.samples])
    if error <= allowed:
        return solution
    diagonal = np.abs(gram.diag())
    if found and error > 1e3 * _EPSILON * diagonal.max() * np.sqrt(np.square(coefficients).sum()):
        return None
    return replace(solution, status=Status.IMPRECISE, error=error)
