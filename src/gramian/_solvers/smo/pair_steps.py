"""Sequential minimal optimisation on a block of the Gram matrix that is in memory.

Pairs are chosen by the second-order rule of Fan, Chen and Lin (JMLR 6, 2005).
"""

import numpy as np

from gramian._arrays import DOUBLE_LANES, element, load, load_double, simd, where_greater
from gramian._runtime import Array, helper, jit

# Rows of the work array. RISE and FALL are 0 where a variable of group 0 can move that way, and
# otherwise an infinity that hides its slope; the next two rows are those of group 1.
SLOPE, BETA, LOWER, UPPER, GROUP, DIAGONAL, POSITION, RISE, FALL = range(9)
_N_WORK_ROWS = 11

_RELATIVE_CURVATURE = 1e-15
_TINY = 1e-290
_CLEARLY_NEGATIVE = -1e-4


def work_array(capacity: int) -> Array:
    stride = simd.padded(capacity)
    return simd.aligned_zeros(_N_WORK_ROWS * stride, np.float64).reshape(-1, stride)


@helper
def _mark(work: Array, v: int) -> None:
    offset = 2 * int(work[GROUP, v])
    work[RISE + offset, v] = 0.0 if work[BETA, v] < work[UPPER, v] else -np.inf
    work[FALL + offset, v] = 0.0 if work[BETA, v] > work[LOWER, v] else np.inf


@helper
def move(work: Array, v: int, step: float) -> None:
    """Add `step` to a variable, landing exactly on a bound that only rounding would miss."""
    bound = work[UPPER, v] if step > 0 else work[LOWER, v]
    reached = abs(bound - work[BETA, v]) <= abs(step) + 1e-14 * max(abs(step), abs(work[BETA, v]))
    work[BETA, v] = bound if reached else work[BETA, v] + step


@jit
def take_pair_steps(
    block: Array, size: int, work: Array, n_groups: int, target: float, max_steps: int
) -> tuple[int, bool, bool]:
    """Improve `work[BETA]` until no slopes differ by more than `target`.

    `block` is flat, with finite values for a vector's length past its `size`² entries. Returns
    the number of steps, whether the target was met, and whether curvature was clearly negative.
    """
    stride = work.shape[1]
    for v in range(stride):
        work[POSITION, v] = v
        work[RISE, v] = work[RISE + 2, v] = -np.inf
        work[FALL, v] = work[FALL + 2, v] = np.inf
        if v < size:
            work[DIAGONAL, v] = block[v * size + v]
            _mark(work, v)

    indefinite = False
    i = j = steps = 0
    step = 0.0
    while True:
        # Apply the last step to the slopes, and find the group whose slopes differ most.
        gap, first, top, fall = -np.inf, 0, 0.0, 0
        for group in range(n_groups):
            masks = (RISE + 2 * group) * stride
            highs, lows = simd.splat(work, -np.inf), simd.splat(work, np.inf)
            places = simd.splat(work, 0.0)
            for at in range(0, size, DOUBLE_LANES):
                change = load_double(block, j * size + at) - load_double(block, i * size + at)
                slopes = simd.fma(change, step, load(work, at))
                simd.store(work, at, slopes)
                rising = slopes + load(work, masks + at)
                places = where_greater(rising, highs, load(work, POSITION * stride + at), places)
                highs = simd.maximum(rising, highs)
                lows = simd.minimum(slopes + load(work, masks + stride + at), lows)
            step = 0.0
            high, low = simd.largest(highs), simd.smallest(lows)
            if high - low > gap:
                gap, top, fall = high - low, high, masks + stride
                first = int(simd.largest(where_greater(high, highs, 0.0, places)))
        if gap <= target or steps >= max_steps:
            return steps, gap <= target, indefinite

        i = first
        k_ii = work[DIAGONAL, i]
        # Duplicate samples have zero curvature; the floor turns that into a step to the bound.
        floor = _RELATIVE_CURVATURE * abs(k_ii) + _TINY
        gains, places = simd.splat(work, -np.inf), simd.splat(work, 0.0)
        for at in range(0, size, DOUBLE_LANES):
            # Relative to the gap, the square below neither overflows nor underflows.
            drops = (top - (load(work, at) + load(work, fall + at))) * (1.0 / gap)
            diagonals = load(work, DIAGONAL * stride + at) + k_ii
            curvatures = simd.fma(load_double(block, i * size + at), -2.0, diagonals)
            offers = drops * simd.magnitude(drops) / simd.maximum(curvatures, floor)
            places = where_greater(offers, gains, load(work, POSITION * stride + at), places)
            gains = simd.maximum(offers, gains)
        j = int(simd.largest(where_greater(simd.largest(gains), gains, 0.0, places)))

        k_jj, k_ij = work[DIAGONAL, j], np.float64(element(block, i * size + j))
        curvature = k_ii + k_jj - 2.0 * k_ij
        indefinite |= curvature < _CLEARLY_NEGATIVE * (abs(k_ii) + abs(k_jj) + 2.0 * abs(k_ij))
        room = min(work[UPPER, i] - work[BETA, i], work[BETA, j] - work[LOWER, j])
        step = min((top - work[SLOPE, j]) / max(curvature, floor), room)
        move(work, i, step)
        move(work, j, -step)
        _mark(work, i)
        _mark(work, j)
        steps += 1
