"""The interior-point method from start to end."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gramian._arrays import inner
from gramian._runtime import Array, Resources, stop_if_cancelled
from gramian._solvers.smo.interior.path import Path
from gramian._solvers.smo.interior.programme import Programme
from gramian._solvers.smo.interior.vertex import Vertex, shim, snap, thin
from gramian._solvers.smo.problem import Problem, Solution, Status
from gramian._solvers.smo.selection import find_levels

_EPSILON = float(np.finfo(np.float64).eps)
# Slopes near the margin lie about 1 / n apart. The bounds are clear once the mean gap is this
# share of that.
_CLEAR = 1e-2
# The method has failed if the gap doesn't halve in so many steps, or after so many tries to end.
_PATIENCE = 60
_MOST_TRIES = 25
# With no gains, slopes below this share of those at the start count as 0.
_NOTHING = 1e-22
# As in SMO, rounding below this share of the slopes is no fault, however small the tolerance.
_HARMLESS = 1e-6

Report = Callable[[int, float, Callable[[], Solution]], bool]
"""Gets the number of steps, the violation and the solution on demand. Returns whether to stop."""


class Outcome(NamedTuple):
    """`allowed` is the violation that rounding may cause. `counted` is β without any shims."""

    solution: Solution
    counted: Array
    allowed: float


class InteriorPoint:
    """Solves a problem with K = F Fᵀ, each of whose variables has one bound at 0.

    `tol` is in the units of the slopes. `shims` pay only if predictions sum the features exactly.
    """

    def __init__(
        self, features: Array, problem: Problem, tol: float, shims: bool, resources: Resources
    ) -> None:
        self.problem, self.tol, self.shims = problem, tol, shims
        self.programme = Programme(features, problem, resources)
        self.path = Path(self.programme)
        self.history: list[tuple[int, float]] = []
        self.n_iter = 0
        largest_gain = float(np.abs(self.programme.gain).max())
        self.floor = 64 * _EPSILON * largest_gain + _NOTHING * self.path.first_scale

    def run(self, max_iter: int, report: Report | None) -> Outcome | None:
        """None means that the method broke down."""
        path, n_tries, best, best_at = self.path, 0, np.inf, 0
        while True:
            stop_if_cancelled()
            with np.errstate(all="ignore"):
                path.predict()
                if not (0 < path.gap < np.inf and np.isfinite(path.y).all()):
                    return None
                if path.gap < best / 2:
                    best, best_at = path.gap, self.n_iter
                if self._is_near():
                    n_tries += 1
                    if outcome := self._finish():
                        return outcome
            if n_tries == _MOST_TRIES or self.n_iter > best_at + _PATIENCE:
                return None
            if self.n_iter:
                self.history.append((self.n_iter, path.violation))
                if report and report(self.n_iter, path.violation, lambda: self._now().solution):
                    return self._now()
            if self.n_iter == max_iter:
                return self._now(Status.MAX_ITER)
            with np.errstate(all="ignore"):
                path.advance()
            self.n_iter += 1

    def _is_near(self) -> bool:
        path, has_gains = self.path, self.programme.gain.any()
        scale = self.problem.unit if has_gains else self._span(path.y) + self.floor
        return path.gap <= _CLEAR / len(path.x) * path.mass * scale

    def _span(self, y: Array) -> float:
        """How much the fitted values vary, which whitening puts in plain sight."""
        tail = y[self.programme.n_groups :]
        return float(np.sqrt(inner(tail, tail)) + np.ptp(y[: self.programme.n_groups]))

    def _is_optimal(self, vertex: Vertex) -> bool:
        programme, problem = self.programme, self.problem
        slopes = np.zeros(len(problem.gain))
        slopes[programme.variables] = programme.signs * (
            programme.gain - programme.A.times(vertex.y)
        )
        # As with a small C, fitted values that vary little need a closer solve.
        goal = self.tol * min(self._span(vertex.y) / problem.unit, 1.0)
        floor = self.floor + 64 * _EPSILON * np.abs(vertex.y).sum()
        return problem.violation(programme.beta(vertex.x), slopes) <= max(goal, floor)

    def _finish(self) -> Outcome | None:
        programme, problem = self.programme, self.problem
        vertex = snap(self.path)
        if vertex is None or not self._is_optimal(vertex):
            return None
        if (thinned := thin(programme, vertex)) is not None and self._is_optimal(thinned):
            vertex = thinned

        span, scale = self._span(vertex.y), problem.unit
        if not programme.gain.any() and span > 1e3 * self.floor:
            scale = min(span, scale)
        allowed = max(self.tol / problem.unit, _HARMLESS) * scale
        counted = programme.beta(vertex.x)
        solution = self._solution(counted, counted)
        if solution.error > allowed / 2 and self.shims:
            x = shim(programme, vertex, _HARMLESS * scale)
            if x is not None:
                other = self._solution(programme.beta(x), counted)
                solution = other if other.error < solution.error / 2 else solution
        if (programme.unbounded & (vertex.x == programme.sizes)).any():
            solution.status = Status.STALLED
        elif not solution.error <= allowed:
            solution.status = Status.IMPRECISE
        solution.history += ((self.n_iter, solution.error),)
        return Outcome(solution, counted, allowed)

    def _now(self, status: Status = Status.STOPPED) -> Outcome:
        beta = self.programme.beta(np.minimum(self.path.x, self.programme.sizes))
        return Outcome(replace(self._solution(beta, beta, status), error=np.nan), beta, np.inf)

    def _solution(self, beta: Array, counted: Array, status: Status = Status.CONVERGED) -> Solution:
        """The optimality conditions are checked on all rows, from the coefficients alone."""
        problem = self.problem
        fitted, square = self.programme.fitted(beta)
        slopes = problem.gain - fitted[problem.samples]
        return Solution(
            beta,
            fitted,
            find_levels(problem, counted, slopes),
            square / 2 - inner(beta, problem.gain),
            self.n_iter,
            status,
            False,
            tuple(self.history),
            max(problem.violation(counted, slopes), self.floor),
        )
