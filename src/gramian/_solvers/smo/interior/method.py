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

# Slopes near the margin lie about 1 / n apart. The bounds are clear once the mean gap is this
# share of that.
_CLEAR = 3e-4
# The method has failed if the gap doesn't halve in so many steps, or after so many tries to end.
_PATIENCE = 60
_MOST_TRIES = 50
# Steps are careful once the gap hasn't halved in so many, or after so many tries.
_BOLD_STEPS, _BOLD_TRIES = 15, 4
# Of the solutions within the tolerance, the first few must be far closer still, since the exact one
# is seldom more than a step away. After the last, the best so far has to do.
_CHOOSY, _CLOSER, _LAST_CANDIDATE = 3, 1e-4, 10
# Slopes count as 0 below this share of the gains, or with none, of the slopes at the start.
_ROUNDING, _NOTHING = 1e-13, 1e-21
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
        self.candidates: list[tuple[float, Vertex]] = []
        largest_gain = float(np.abs(self.programme.gain).max())
        self.floor = _ROUNDING * largest_gain + _NOTHING * self.path.first_scale

    def run(self, max_iter: int, report: Report | None) -> Outcome | None:
        """None means that the method broke down."""
        path, n_tries, halved, halved_at = self.path, 0, np.inf, 0
        while True:
            stop_if_cancelled()
            with np.errstate(all="ignore"):
                path.predict()
                sound = 0 < path.gap < np.inf and np.isfinite(path.y).all()
                if sound and path.gap < halved / 2:
                    halved, halved_at = path.gap, self.n_iter
                    if path.gap <= _CLEAR / len(path.x) * path.mass * self._scale():
                        if (self.programme.unbounded & (path.x > path.room)).any():
                            # Filling a box that stands in for an infinite one means no optimum.
                            return self._now(Status.STALLED)
                        n_tries += 1
                        if vertex := self._try_to_end():
                            return self._finish(vertex)
                stuck = n_tries == _MOST_TRIES or self.n_iter > halved_at + _PATIENCE
                if stuck or not sound or len(self.candidates) == _LAST_CANDIDATE:
                    best = min(self.candidates, key=lambda each: each[0], default=None)
                    return self._finish(best[1]) if best else None
            if self.n_iter:
                self.history.append((self.n_iter, path.violation))
                if report and report(self.n_iter, path.violation, lambda: self._now().solution):
                    return self._now()
            if self.n_iter == max_iter:
                return self._now(Status.MAX_ITER)
            with np.errstate(all="ignore"):
                path.advance(careful=n_tries > _BOLD_TRIES or self.n_iter > halved_at + _BOLD_STEPS)
            self.n_iter += 1

    def _scale(self) -> float:
        """That of the slopes."""
        if self.programme.gain.any():
            return self.problem.unit
        return self._span(self.path.y) + self.floor

    def _span(self, y: Array) -> float:
        """How much the fitted values vary, which whitening puts in plain sight."""
        tail = y[self.programme.n_groups :]
        return float(np.sqrt(inner(tail, tail)) + np.ptp(y[: self.programme.n_groups]))

    def _violation(self, vertex: Vertex) -> float:
        """That of the primal solution's slopes, or 0 if it is rounding."""
        programme = self.programme
        slopes = np.zeros(len(self.problem.gain))
        slopes[programme.variables] = programme.signs * (
            programme.gain - programme.A.times(vertex.y)
        )
        violation = self.problem.violation(programme.beta(vertex.x), slopes)
        return 0.0 if violation <= self.floor + _ROUNDING * np.abs(vertex.y).sum() else violation

    def _goal(self, vertex: Vertex) -> float:
        # As with a small C, fitted values that vary little need a closer solve.
        return self.tol * min(self._span(vertex.y) / self.problem.unit, 1.0)

    def _try_to_end(self) -> Vertex | None:
        if (vertex := snap(self.path, self._scale())) is None:
            return None
        violation, share = self._violation(vertex), _CLOSER if len(self.candidates) < _CHOOSY else 1
        if violation <= share * self._goal(vertex):
            return vertex
        if violation <= max(self.tol, _HARMLESS * self.problem.unit):
            self.candidates.append((violation, vertex))
        return None

    def _finish(self, vertex: Vertex) -> Outcome:
        programme, problem = self.programme, self.problem
        thinned = thin(programme, vertex)
        if thinned is not None and thinned is not vertex:
            limit = max(self._goal(vertex), 100 * self.floor, 10 * self._violation(vertex))
            vertex = thinned if self._violation(thinned) <= limit else vertex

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
        if not solution.error <= allowed:
            solution.status = Status.IMPRECISE
        solution.history += ((self.n_iter, solution.error),)
        return Outcome(solution, counted, allowed)

    def _now(self, status: Status = Status.STOPPED) -> Outcome:
        beta = self.programme.beta(np.minimum(self.path.x, self.programme.sizes))
        beta = self.problem.balanced(beta)
        return Outcome(replace(self._solution(beta, beta, status), error=np.nan), beta, np.inf)

    def _solution(self, beta: Array, counted: Array, status: Status = Status.CONVERGED) -> Solution:
        """The optimality conditions are checked on all rows, from the coefficients alone."""
        problem = self.problem
        fitted, square = self.programme.fitted(beta)
        slopes = problem.gain - fitted[problem.samples]
        return Solution(
            beta,
            fitted,
            _levels(problem, counted, slopes),
            square / 2 - inner(beta, problem.gain),
            self.n_iter,
            status,
            False,
            tuple(self.history),
            max(problem.violation(counted, slopes), self.floor),
        )


def _levels(problem: Problem, beta: Array, slopes: Array) -> Array:
    """SMO's, but here a variable is free however small it is beside the others."""
    levels = find_levels(problem, beta, slopes)
    free = (beta > problem.lower) & (beta < problem.upper)
    for group in np.unique(problem.groups[free]):
        levels[group] = slopes[free & (problem.groups == group)].mean()
    return levels
