"""The machines of `machines.py` on the in-memory solver, with no Python between their solves.

A solve that fails here is left to the general solver, which also says what the trouble is.
"""

import numpy as np

from gramian._gram import Encoding, Matrix, kernel_spread
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.smo.in_memory import (
    APPLIED,
    BETA,
    CONVERGED,
    DIAGONAL,
    FAILED,
    FITTED,
    GAIN,
    LOWER,
    OUT_OF_STEPS,
    SAMPLE,
    SHORTEST_ROW,
    SIZE,
    SPLIT,
    UPPER,
    Space,
    begin,
    optimise,
)
from gramian._solvers.smo.machines import Machine
from gramian._solvers.smo.problem import Problem
from gramian._solvers.smo.search import FINAL_SHARE
from gramian._solvers.smo.selection import BOUND_SLACK

# The entries of a report. The coefficients are BETA / MARGIN.
STATE, INTERCEPT, OBJECTIVE, N_ITER, VIOLATION, MARGIN = range(6)

LARGEST_QUICK = 10_000
"""On more samples, one call would hold up Ctrl-C, and it gains little on the general solver."""

# A problem that needs more is ill-conditioned, and better off with the general solver.
_STEPS_PER_VARIABLE = 100
_LOW_RANK_STEPS_PER_VARIABLE = 10
_FEWEST_STEPS, _MOST_STEPS = 3000, 500_000
# Below this share of the size that it could have, a ν-classifier's margin may be rounding.
_SMALL_MARGIN = 1e-9


def is_in_memory(samples: Encoding) -> bool:
    """Whether the solver can read these samples' kernel values where they are."""
    return (
        isinstance(samples, Matrix)
        and samples.values.dtype == np.float64
        and samples.values.shape[0] == samples.values.shape[1] >= SHORTEST_ROW
    )


def step_limit(samples: Encoding, n_variables: Array | int) -> Array:
    each = _LOW_RANK_STEPS_PER_VARIABLE if samples.collapses else _STEPS_PER_VARIABLE
    return np.minimum(np.maximum(each * n_variables, _FEWEST_STEPS), _MOST_STEPS)


@helper
def _make_feasible(work: Array, start: int, stop: int, total: float) -> None:
    """Move as few variables as it takes to reach `total`: the free ones first, and zeros last."""
    present = excess = size = 0.0
    for v in range(start, stop):
        present += work[BETA, v]
    factor = total / present if total * present > 0 else 1.0
    for v in range(start, stop):
        beta = factor * work[BETA, v]
        bound = work[UPPER, v] if beta > 0 else work[LOWER, v]
        beta = bound if abs(beta) >= abs(bound) * (1 - 1e-14) else beta
        work[BETA, v], excess, size = beta, excess + beta, size + abs(beta)
    excess, slack = excess - total, 1e-14 * (size + abs(total))
    for turn in range(3):
        for v in range(start, stop):
            beta = work[BETA, v]
            kind = 0 if work[LOWER, v] < beta < work[UPPER, v] else 1 if beta else 2
            if kind == turn and abs(excess) > slack:
                bound = work[LOWER, v] if excess > 0 else work[UPPER, v]
                work[BETA, v] = bound if abs(bound - beta) <= abs(excess) + slack else beta - excess
                excess += work[BETA, v] - beta


@helper
def _level(work: Array, start: int, stop: int, slack: float) -> float:
    """The mean slope of the free variables, or else the middle of the optimal range."""
    n_free, free_slopes, high, low = 0, 0.0, -np.inf, np.inf
    for v in range(start, stop):
        beta, slope = work[BETA, v], work[GAIN, v] - work[FITTED, v]
        rises, falls = beta + slack < work[UPPER, v], beta - slack > work[LOWER, v]
        high = slope if rises and slope > high else high
        low = slope if falls and slope < low else low
        if rises and falls:
            n_free, free_slopes = n_free + 1, free_slopes + slope
    if n_free:
        return free_slopes / n_free
    return low if high == -np.inf else high if low == np.inf else 0.5 * (high + low)


@borrowing
def fit(space: Space, total: float, tol: float, unit: float, max_steps: int, report: Array) -> None:
    """Solve from the guess in BETA. The variables sum to 0, or in two groups to ± `total`.

    As in the general solver, `tol` is a share of `unit`, or of the margin or the range of the
    fitted values where that turns out to be much smaller.
    """
    work, size, split = space.work, space.shape[SIZE], space.shape[SPLIT]
    n_groups, n_steps, goal = 1 + (split < size), 0, tol * unit
    for group in range(n_groups):
        _make_feasible(work, group * split, size if group else split, -total if group else total)
    while True:
        state, steps, gap, objective = optimise(space, goal, FINAL_SHARE, max_steps - n_steps)
        n_steps += steps
        absolute = squared = largest = 0.0
        high, low = -np.inf, np.inf
        for v in range(size):
            absolute, squared = absolute + abs(work[BETA, v]), squared + work[BETA, v] ** 2
            high, low = max(high, work[FITTED, v]), min(low, work[FITTED, v])
            largest = max(largest, abs(work[DIAGONAL, v]))
        first = last = 0.0
        for group in range(n_groups):
            last = _level(work, group * split, size if group else split, BOUND_SLACK * absolute)
            first = first if group else last
        margin, reach = 1.0, max(high - low, np.sqrt(squared) * space.spread)
        if n_groups == 2:
            margin = reach = 0.5 * (last - first)
            if not margin > _SMALL_MARGIN * total * largest:
                margin, state = 1.0, state if state == OUT_OF_STEPS else FAILED
        if state != CONVERGED or gap <= tol * reach or goal <= 2 * tol * reach:
            break
        goal = max(tol * reach, goal / 100)
    report[STATE], report[INTERCEPT] = state, 0.5 * (first + last) / margin
    report[OBJECTIVE], report[N_ITER] = objective / margin**2, n_steps
    report[VIOLATION], report[MARGIN] = gap, margin


@borrowing
def growth(space: Space, ratio: float) -> float:
    """What to multiply a solution by, as a guess for boxes `ratio` times as large.

    If many support vectors are on their bounds, they will be on the next ones too.
    """
    work, n_bound, n_support = space.work, 0, 0
    for v in range(space.shape[SIZE]):
        n_support += work[BETA, v] != 0
        n_bound += work[BETA, v] != 0 and abs(work[BETA, v]) == work[UPPER, v] - work[LOWER, v]
    return ratio if 4 * n_bound > n_support and ratio < np.inf else 1.0


class QuickPath:
    """Problems with one sum, of 0, on samples that are `is_in_memory`, each from the last."""

    def __init__(self, samples: Matrix, variables: Array) -> None:
        """`variables` has each variable's sample."""
        self.samples, size, stride = samples, len(variables), len(samples.values)
        self.space = Space.of(samples.values.reshape(-1), kernel_spread(samples), size, stride)
        self.space.ids[SAMPLE, :size] = samples.ids[variables]
        self.space.shape[SPLIT] = size
        begin(self.space, stride, size)

    def solve(self, problem: Problem, tol: float, ratio: float) -> tuple[Machine, bool]:
        """The machine, and whether it is finished. The boxes have grown by `ratio`, or 0 if not."""
        size, report = len(problem.gain), np.zeros(MARGIN + 1)
        work = self.space.work[:, :size]
        work[[BETA, APPLIED, FITTED]] *= growth(self.space, ratio) if ratio else 0.0
        work[GAIN], work[LOWER], work[UPPER] = problem.gain, problem.lower, problem.upper
        fit(self.space, 0.0, tol, float(problem.unit), int(step_limit(self.samples, size)), report)
        if report[STATE] == FAILED:
            work[[BETA, APPLIED, FITTED]] = 0.0
        intercept = float(report[INTERCEPT]) + problem.centre
        machine = Machine(
            problem.coefficients(work[BETA]),
            intercept,
            work[FITTED, : len(self.samples)] + intercept,
            float(report[OBJECTIVE]),
            n_iter := int(report[N_ITER]),
            history=((n_iter, float(report[VIOLATION])),),
        )
        return machine, report[STATE] == CONVERGED
