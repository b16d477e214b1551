"""Dual coordinate descent with shrinking (Hsieh et al., ICML 2008), for any loss and penalty."""

import math

import numpy as np

from gramian._arrays import SLICE, add_row, dot_row, element, fetch_row, maximum, prefetch
from gramian._runtime import Array, borrowing, helper, stop_if_cancelled
from gramian._solvers.linear import losses
from gramian._solvers.linear.problem import Problem

# A sample is set aside if its score could move by this share of the largest violation and leave
# it at its bound.
BAND = 0.5

STATE = np.dtype(
    [
        ("random", np.uint64),
        # The sweep is at `position` of `size` samples, and keeps the first `kept` for the next.
        ("position", np.int64),
        ("size", np.int64),
        ("kept", np.int64),
        ("band", np.float64),
        # The sum of the samples' gaps and their largest violation, so far in this sweep.
        ("gap", np.float64),
        ("largest", np.float64),
        # The gap of the last whole sweep.
        ("swept_gap", np.float64),
    ],
    align=True,
)


def new_state(seed: int) -> Array:
    state = np.zeros(1, STATE)
    state["random"] = seed
    state["band"] = state["swept_gap"] = math.inf
    return state


@helper
def shuffle(order: Array, size: int, random: np.uint64) -> np.uint64:
    """Shuffle the first `size` entries, and return the generator's next state."""
    for k in range(size - 1, 0, -1):
        random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((random >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return random


@borrowing
def _sweep(
    problem: Problem,
    norms: Array,
    dual: Array,
    shared: Array,
    order: Array,
    states: Array,
    goal: float,
    budget: int,
) -> int:
    """Go on sweeping until a sweep's gap is within `goal`, or for `budget` entries."""
    rows, targets, costs, loss = problem.rows, problem.targets, problem.costs, problem.loss
    threshold, scale = problem.penalty.l1, 1.0 / problem.penalty.l2
    state = states[0]
    work = 0
    while work < budget:
        position, size, kept = state.position, state.size, state.kept
        gap, largest, band = state.gap, state.largest, state.band
        if position == 0:
            state.random = shuffle(order, size, state.random)
        while position < size and work < budget:
            later = element(order, min(position + 8, size - 1))
            prefetch(rows.indptr, later)
            prefetch(targets, later)
            prefetch(costs, later)
            prefetch(dual, later)
            prefetch(norms, later)
            fetch_row(rows, element(order, min(position + 3, size - 1)))

            i = element(order, position)
            position += 1
            work += element(rows.indptr, i + 1) - element(rows.indptr, i) + 8
            target, cost, beta = element(targets, i), element(costs, i), element(dual, i)
            score = scale * dot_row(rows, i, shared, threshold)
            violation = losses.violation(loss, target, cost, beta, score)
            order[np.uint64(kept)] = i
            kept += violation >= -band
            if violation < 0:
                continue
            largest = maximum(violation, largest)
            gap += losses.sample_gap(loss, target, cost, beta, score)
            new = losses.dual_step(loss, target, cost, beta, score, scale * element(norms, i))
            dual[np.uint64(i)] = new
            add_row(rows, i, new - beta, shared)
        if position < size:
            state.position, state.kept, state.gap, state.largest = position, kept, gap, largest
            break
        state.position, state.size, state.kept = 0, kept, 0
        state.gap, state.largest, state.band, state.swept_gap = 0.0, 0.0, BAND * largest, gap
        if not gap > goal:
            break
    return work


def descend(
    problem: Problem,
    norms: Array,
    dual: Array,
    shared: Array,
    order: Array,
    state: Array,
    goal: float,
    budget: float,
) -> int:
    """Sweep the samples in `order`, changing it, `dual` and `shared`, and return the work done.

    This ends after `budget` entries, or once the gaps of one sweep's samples sum to `goal`.
    """
    for field in ("position", "kept", "gap", "largest"):
        state[field] = 0
    state["size"], state["swept_gap"] = len(order), math.inf
    work, goal = 0, max(float(goal), 0.0)
    while work < budget and state["swept_gap"][0] > goal:
        stop_if_cancelled()
        some = math.ceil(min(budget - work, SLICE // 2))
        work += _sweep(problem, norms, dual, shared, order, state, goal, some)
    return work
