"""The subproblem on a few hundred variables that each round of the solver works on."""

import numpy as np

from gramian._arrays import simd
from gramian._runtime import Array
from gramian._solvers.smo.newton import take_newton_steps
from gramian._solvers.smo.pair_steps import (
    BETA,
    GROUP,
    LOWER,
    SLOPE,
    UPPER,
    take_pair_steps,
    work_array,
)
from gramian._solvers.smo.problem import Problem

# Well-conditioned blocks need fewer pair steps than this for each variable.
_STEPS_PER_VARIABLE = 12
_FEWEST_STEPS = 2000
# In nanoseconds: return to the caller this often, for Ctrl-C and callbacks.
_LONGEST_VISIT = 3e7


class WorkingSet:
    """Up to `capacity` variables and their block of the Gram matrix."""

    def __init__(self, problem: Problem, capacity: int) -> None:
        self.problem = problem
        self.reserve(capacity)
        self.variables: Array = np.empty(0, np.intp)
        self.indefinite = False
        self.effort = 0.0
        """The work done so far, in rough nanoseconds. Unlike a clock, it is reproducible."""
        self._newton_due = 0.0

    def reserve(self, capacity: int) -> None:
        """Set the capacity, from the next `prepare` on."""
        self.capacity = capacity
        self.work = work_array(capacity)
        self.buffer: Array = np.empty(0)

    def prepare(self, variables: Array, dtype: type) -> Array:
        """Take these variables, and return their block, for the caller to fill."""
        problem, size = self.problem, len(variables)
        if self.buffer.dtype != dtype or not self.buffer.size:
            self.buffer = simd.aligned_zeros(self.capacity**2 + simd.MAX_LANES, dtype)
        self.variables = variables
        self.block = self.buffer[: size * size].reshape(size, size)
        self.work[LOWER, :size] = problem.lower[variables]
        self.work[UPPER, :size] = problem.upper[variables]
        self.work[GROUP, :size] = problem.groups[variables]
        return self.block

    def optimise(
        self, values: Array, fitted: Array, target: float, max_steps: int
    ) -> tuple[Array, int]:
        """From the variables' values and fitted values, return better ones and the steps taken."""
        problem, work, size = self.problem, self.work, len(self.variables)
        work[SLOPE, :size] = problem.gain[self.variables] - fitted
        work[BETA, :size] = values
        batch = max(_STEPS_PER_VARIABLE * size, _FEWEST_STEPS)
        deadline = self.effort + _LONGEST_VISIT
        n_steps = 0
        while True:
            steps, done, indefinite = take_pair_steps(
                self.buffer,
                size,
                work,
                len(problem.totals),
                target,
                min(batch, max_steps - n_steps),
            )
            n_steps += steps
            self.indefinite |= indefinite
            self.effort += steps * (60 + 0.4 * size)
            if done or n_steps >= max_steps or self.effort > deadline:
                return work[BETA, :size].copy(), n_steps
            if self.effort >= self._newton_due and not self.indefinite:
                effort, moved = take_newton_steps(self.block, work)
                self.effort += effort
                # Leave pair steps their share of the time, and nearly all of it if this failed.
                self._newton_due = self.effort + effort * (0.5 if moved else 10)
