"""What the solvers share: their state, their measures of progress, and their result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian._gram import GramOperator
from gramian._runtime import Array
from gramian._solvers.smo import selection
from gramian._solvers.smo.problem import Problem, Solution, Status
from gramian._solvers.smo.working_set import WorkingSet

# A round ends when its block's gap has fallen to this share of the overall gap.
ROUND_REDUCTION = 0.1
# The last round aims at this share of the tolerance. That takes few steps, and spares further
# rounds that would each do next to nothing.
FINAL_SHARE = 0.25
# In rough nanoseconds of work: when to first ask whether the solver is getting anywhere.
_FIRST_REVIEW = 1e9
_EPSILON = float(np.finfo(np.float64).eps)


class Settings(NamedTuple):
    """`on_round` gets the solver after each round, and returns True to stop it.

    `tol` is in the units of the slopes. If `adaptive`, it is meant for fitted values that vary by
    the problem's `unit`, and is lowered in proportion where they turn out to vary less.
    """

    tol: float
    max_iter: int = -1
    shrinking: bool = True
    on_round: Callable[["Search"], bool] | None = None
    adaptive: bool = False


class Search(ABC):
    """Improves `beta` in place."""

    active: Array
    """The variables that it is working on."""
    fitted: Array
    """K c for the coefficients c, which is up to date at least for the active variables."""
    sets: list[WorkingSet]

    def __init__(
        self, gram: GramOperator, problem: Problem, settings: Settings, beta: Array
    ) -> None:
        self.gram, self.problem, self.settings, self.beta = gram, problem, settings, beta
        size = len(beta)
        self.n_iter = 0
        self.gap = np.inf
        self.history: list[tuple[int, float]] = []
        self.urges = np.empty((2 * len(problem.totals), size))
        self.peaks = np.empty(2 * len(problem.totals))
        self.largest_gain = float(np.abs(problem.gain).max())
        self.next_review = _FIRST_REVIEW + 4.0 * len(gram) ** 2
        self.best_gap = self.reviewed_gap = np.inf
        self.reviewed_objective = 0.0

    @abstractmethod
    def run(self) -> Status: ...

    @abstractmethod
    def _current_fitted(self) -> Array:
        """K c for every sample, the dormant ones too."""

    @property
    def effort(self) -> float:
        return sum(working.effort for working in self.sets)

    @property
    def indefinite(self) -> bool:
        return any(working.indefinite for working in self.sets)

    def _steps_left(self) -> int:
        return self.settings.max_iter - self.n_iter if self.settings.max_iter >= 0 else 1 << 62

    def _tighten(self, loosest: float, norm: float) -> bool:
        """Lower the tolerance, if the fitted values turn out to vary too little for it."""
        closer = loosest * self._reach(norm)
        if tighter := self.gap > closer and closer < self.settings.tol / 2:
            self.settings = self.settings._replace(tol=closer)
        return tighter

    def _ending(self, noise: float) -> Status:
        scale = self.largest_gain or self._largest_slope()
        return (
            Status.IMPRECISE if noise > max(self.settings.tol, 1e-6 * scale) else Status.CONVERGED
        )

    def _rounding(self, scaled: float) -> tuple[float, float]:
        """That of the fitted values, and that of the slopes, below which steps go in circles."""
        noise = 2 * _EPSILON * scaled
        return noise, max(noise, 8 * _EPSILON * self._largest_slope())

    def _reach(self, norm: float) -> float:
        """The share of the problem's unit that the fitted values span, as with a small C.

        Where the optimum is flat they span nothing, so the size of their terms counts too.
        """
        share = float(self.fitted.max() - self.fitted.min()) / self.problem.unit
        return share if share >= 0.5 else max(share, norm * self.gram.spread / self.problem.unit)

    def _survey(self) -> None:
        selection.survey(
            *self.problem[:5], self.beta, self.fitted, self.active, self.urges, self.peaks
        )
        peaks = self.peaks.tolist()
        self.gap = max(peaks[0] + peaks[1], peaks[-2] + peaks[-1])
        self.best_gap = min(self.best_gap, self.gap)

    def _largest_slope(self) -> float:
        return max((abs(peak) for peak in self.peaks.tolist() if peak > -np.inf), default=0.0)

    def _is_stalled(self) -> bool:
        """Each time the effort has doubled, see whether the gap or the objective has moved."""
        if self.effort < self.next_review:
            return False
        self.next_review = 2 * self.effort
        fitted = self._current_fitted()
        objective = self._objective(fitted)
        remaining = selection.duality_gap(self.problem, self.beta, self._slopes(fitted))
        stalled = (
            self.best_gap > 0.8 * self.reviewed_gap
            and 20 * (self.reviewed_objective - objective) < remaining
        )
        self.reviewed_gap, self.reviewed_objective = self.best_gap, objective
        return stalled

    def _slopes(self, fitted: Array) -> Array:
        return self.problem.gain - fitted[self.problem.samples]

    def _objective(self, fitted: Array) -> float:
        return float((self.beta * (0.5 * fitted[self.problem.samples] - self.problem.gain)).sum())

    def solution(self, status: Status = Status.STOPPED) -> Solution:
        """The solution as it stands. Asking for it doesn't change what the solver does next."""
        fitted = self._current_fitted()
        levels = selection.find_levels(self.problem, self.beta, self._slopes(fitted))
        return Solution(
            self.beta.copy(),
            fitted,
            levels,
            self._objective(fitted),
            self.n_iter,
            status,
            self.indefinite,
            tuple(self.history),
        )
