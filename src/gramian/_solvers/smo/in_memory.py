"""Working-set SMO in one compiled call, for kernel values that are already in memory.

Each round takes pair steps on the free variables and the worst violators, in float32 and with
rows that are copied only when a step needs them. Then it updates all slopes in float64 from the
matrix itself, so the rounding of one round is merely part of the next one's violation.

It has no Newton steps, and gives up on a problem that needs them.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import DOUBLE_LANES, element, load, prefetch, simd, where_greater
from gramian._runtime import Array, borrowing, helper

# Rows of `Space.work`. FITTED is K β for the β in APPLIED.
GAIN, LOWER, UPPER, BETA, APPLIED, FITTED, DIAGONAL, _OWN_DIAGONAL, _CHANGE = range(9)
# Rows of `Space.ids`. SAMPLE is a variable's row of the matrix.
SAMPLE, _PLACE, _CHUNK, _ACTIVE, _COLUMN, _LOADED, _MOVED, _BIN = range(8)
# Rows of `Space.single`. _RISE and _FALL are 0, or an infinity that hides a slope.
_SLOPE, _RISE, _FALL, _POSITION = range(4)
# Entries of `Space.shape`.
_STRIDE, SIZE, SPLIT, _N_CHUNKS, _KEPT = range(5)

CONVERGED, OUT_OF_STEPS, FAILED = range(3)

SHORTEST_ROW = DOUBLE_LANES

_LANES = simd.MAX_LANES
_LARGEST_WORKING_SET = 4096
# A round takes at least so many variables from each side, and reduces the violation to this share.
_FEWEST_NEW = 96
_ROUND_REDUCTION = 0.1
_WHOLE_REDUCTION = 1e-4
_ROUND_STEPS_PER_VARIABLE = 20
# Once steps begin to zigzag, going past the minimum on each line saves a quarter of them.
_OVERSHOOT = 1.4
_N_BINS = 64
_CLEARLY_NEGATIVE = -1e-4


class Space(NamedTuple):
    """A problem as in `Problem`, on a symmetric matrix, and the room to solve it in.

    `values` is flat. `shape` holds the length of its rows, the number of variables, where their
    second group starts, the number of vectors that cover their columns, and the start of the second
    group when `block` was last laid out for all variables, or 0.
    """

    values: Array
    spread: float
    shape: Array
    work: Array
    ids: Array
    sums: Array
    single: Array
    block: Array
    bins: Array

    @classmethod
    def of(cls, values: Array, spread: float, n_variables: int, n_columns: int) -> "Space":
        width = simd.padded(min(n_variables, _LARGEST_WORKING_SET)) + 2 * _LANES
        length = max(n_variables + 4, width, n_columns // DOUBLE_LANES + 1)
        single = simd.aligned_zeros(4 * width, np.float32).reshape(4, width)
        single[_POSITION] = np.arange(width)
        return cls(
            values,
            spread,
            np.zeros(5, np.intp),
            np.zeros((9, length)),
            np.zeros((8, length), np.intp),
            simd.aligned_zeros(simd.padded(n_columns), np.float64),
            single,
            simd.aligned_zeros(width * width, np.float32),
            np.zeros((2, _N_BINS), np.intp),
        )


@borrowing
def begin(space: Space, stride: int, size: int) -> None:
    """Start at β = 0 on the samples in `ids[SAMPLE]`. Rows are at least a vector long."""
    ids, work = space.ids, space.work
    for chunk in range(stride // DOUBLE_LANES + 1):
        ids[_MOVED, chunk] = -1
    n_chunks = 0
    for v in range(size):
        sample = ids[SAMPLE, v]
        chunk = sample // DOUBLE_LANES
        start = min(chunk * DOUBLE_LANES, stride - DOUBLE_LANES)
        if ids[_MOVED, chunk] < 0:
            ids[_MOVED, chunk], ids[_CHUNK, n_chunks] = n_chunks, start
            n_chunks += 1
        ids[_PLACE, v] = ids[_MOVED, chunk] * DOUBLE_LANES + sample - start
        work[BETA, v] = work[APPLIED, v] = work[FITTED, v] = 0.0
        work[DIAGONAL, v] = space.values[sample * stride + sample]
    space.shape[_STRIDE], space.shape[SIZE], space.shape[_N_CHUNKS] = stride, size, n_chunks
    space.shape[_KEPT] = 0


@helper
def _apply(space: Space) -> None:
    """Bring FITTED up to date with BETA."""
    values, ids, work, sums = space.values, space.ids, space.work, space.sums
    size, n_chunks = space.shape[SIZE], space.shape[_N_CHUNKS]
    n_moved = 0
    for v in range(size):
        if work[BETA, v] != work[APPLIED, v]:
            ids[_MOVED, n_moved] = ids[SAMPLE, v] * space.shape[_STRIDE]
            work[_CHANGE, n_moved] = work[BETA, v] - work[APPLIED, v]
            work[APPLIED, v] = work[BETA, v]
            n_moved += 1
    if not n_moved:
        return
    while n_moved % 4:
        ids[_MOVED, n_moved], work[_CHANGE, n_moved] = ids[_MOVED, 0], 0.0
        n_moved += 1
    for at in range(n_chunks * DOUBLE_LANES):
        sums[at] = 0.0
    chunks = _CHUNK * ids.shape[1]
    # Four rows at a time keep more reads from memory under way.
    for k in range(0, n_moved, 4):
        a, b, c, d = ids[_MOVED, k], ids[_MOVED, k + 1], ids[_MOVED, k + 2], ids[_MOVED, k + 3]
        p, q = work[_CHANGE, k], work[_CHANGE, k + 1]
        r, s = work[_CHANGE, k + 2], work[_CHANGE, k + 3]
        n = min(k + 4, n_moved - 4)
        e, f, g, h = ids[_MOVED, n], ids[_MOVED, n + 1], ids[_MOVED, n + 2], ids[_MOVED, n + 3]
        for chunk in range(n_chunks):
            at, to = element(ids, chunks + chunk), chunk * DOUBLE_LANES
            prefetch(values, e + at)
            prefetch(values, f + at)
            prefetch(values, g + at)
            prefetch(values, h + at)
            total = simd.fma(load(values, a + at), p, load(sums, to))
            total = simd.fma(load(values, b + at), q, total)
            total = simd.fma(load(values, c + at), r, total)
            simd.store(sums, to, simd.fma(load(values, d + at), s, total))
    for v in range(size):
        work[FITTED, v] += element(sums, ids[_PLACE, v])


@helper
def _extremes(work: Array, start: int, stop: int) -> tuple[float, float, int]:
    """The highest slope that can rise, the lowest that can fall, and how many can do both."""
    high, low, n_free = -np.inf, np.inf, 0
    for at in range(start, stop):
        v = np.uintp(at)
        slope = work[GAIN, v] - work[FITTED, v]
        rises, falls = work[BETA, v] < work[UPPER, v], work[BETA, v] > work[LOWER, v]
        high = simd.maximum(slope if rises else -np.inf, high)
        low = simd.minimum(slope if falls else np.inf, low)
        n_free += rises & falls
    return high, low, n_free


@helper
def _choose(
    space: Space, start: int, stop: int, count: int, high: float, low: float, n_free: int
) -> int:
    """Append some of a group's variables to the `count` active ones."""
    work, ids, bins = space.work, space.ids, space.bins
    room = _LARGEST_WORKING_SET // (1 + (stop - start < space.shape[SIZE]))
    if not high > low:
        return count
    quota = max(_FEWEST_NEW, n_free // 4)
    keeps_free = n_free + 2 * quota <= room
    quota = quota if keeps_free else room // 4
    for at in range(_N_BINS):
        bins[0, at] = bins[1, at] = 0
    # Rank each side's variables by how far they are from its worst, in a histogram.
    scale = _N_BINS / (high - low)
    for at in range(start, stop):
        v = np.uintp(at)
        slope = work[GAIN, v] - work[FITTED, v]
        rises, falls = work[BETA, v] < work[UPPER, v], work[BETA, v] > work[LOWER, v]
        side = int(falls and not (rises and high - slope < slope - low))
        rank = (slope - low if side else high - slope) * scale
        ids[_BIN, v] = -2 if rises and falls and keeps_free else -1
        if ids[_BIN, v] == -1 and (rises or falls) and 0 <= rank < _N_BINS:
            ids[_BIN, v] = side * _N_BINS + int(rank)
            bins[side, int(rank)] += 1
    for side in range(2):
        left = quota
        for at in range(_N_BINS):
            bins[side, at] = min(bins[side, at], left)
            left -= bins[side, at]
    for at in range(start, stop):
        code = ids[_BIN, at]
        if code == -2 or (code >= 0 and bins[code // _N_BINS, code % _N_BINS]):
            if code >= 0:
                bins[code // _N_BINS, code % _N_BINS] -= 1
            ids[_ACTIVE, count] = at
            count += 1
    return count


@helper
def _mark(space: Space, at: int) -> None:
    work, v = space.work, np.uintp(space.ids[_ACTIVE, at])
    space.single[_RISE, at] = 0.0 if work[BETA, v] < work[UPPER, v] else -np.inf
    space.single[_FALL, at] = 0.0 if work[BETA, v] > work[LOWER, v] else np.inf


@helper
def _activate(space: Space, start: int, stop: int, first: int, gap: float, whole: bool) -> int:
    """Lay out a group's working set from `first` on, in whole vectors, and return its end."""
    work, ids, single = space.work, space.ids, space.single
    high, low, n_free = _extremes(work, start, stop)
    count = first + stop - start if whole else _choose(space, start, stop, first, high, low, n_free)
    for at in range(first, count if whole else first):
        ids[_ACTIVE, at] = start + at - first
    level = high if high > -np.inf else low
    end = -(-count // _LANES) * _LANES
    for at in range(first, end):
        v = ids[_ACTIVE, at] = ids[_ACTIVE, min(at, count - 1)]
        ids[_COLUMN, at], work[_OWN_DIAGONAL, at] = ids[SAMPLE, v], work[DIAGONAL, v]
        slope = (work[GAIN, v] - work[FITTED, v] - level) / gap
        single[_SLOPE, at] = min(max(slope, -1e30), 1e30)
        _mark(space, at)
        if at >= count:
            single[_RISE, at], single[_FALL, at] = -np.inf, np.inf
    return end


@helper
def _load(space: Space, i: int, width: int) -> None:
    """A row holds squared distances in feature space, which float32 rounds less than values."""
    ids, work = space.ids, space.work
    if ids[_LOADED, i]:
        return
    ids[_LOADED, i] = 1
    start, own = ids[_COLUMN, i] * space.shape[_STRIDE], work[_OWN_DIAGONAL, i]
    columns, diagonals = _COLUMN * ids.shape[1], _OWN_DIAGONAL * work.shape[1]
    scale = 1 / space.spread
    for at in range(width):
        value = element(space.values, start + element(ids, columns + at))
        distance = simd.fma(value, -2.0, own + element(work, diagonals + at))
        space.block[np.uintp(i * width + at)] = distance * scale


@helper
def _move(work: Array, v: np.uintp, step: float, room: float) -> None:
    """Land exactly on a bound that only rounding would miss."""
    if room <= abs(step) + 1e-14 * max(abs(step), abs(work[BETA, v])):
        work[BETA, v] = work[UPPER, v] if step > 0 else work[LOWER, v]
    else:
        work[BETA, v] += step


@helper
def _take_steps(
    space: Space, middle: int, width: int, unit: float, target: float, max_steps: int
) -> int:
    """Return the number of steps, or −1 at negative curvature. Slopes are in `unit`s."""
    work, ids, single, block = space.work, space.ids, space.single, space.block
    stride = single.shape[1]
    rise, fall, position = _RISE * stride, _FALL * stride, _POSITION * stride
    to_beta = unit / space.spread
    i = j = 0
    half = shift = 0.0
    for steps in range(max_steps):
        # Apply the last step to the slopes, and find the group whose slopes differ most.
        gap, top, first, left, right = -np.inf, 0.0, 0, 0, 0
        for group in range(1 + (middle < width)):
            start, stop = (middle, width) if group else (0, middle)
            highs, lows = simd.splat(single, -np.inf), simd.splat(single, np.inf)
            places = simd.splat(single, 0.0)
            for at in range(start, stop, _LANES):
                slopes = load(single, at)
                if steps:
                    change = load(block, i * width + at) - load(block, j * width + at)
                    slopes = slopes + simd.fma(change, half, shift)
                    simd.store(single, at, slopes)
                rising = slopes + load(single, rise + at)
                places = where_greater(rising, highs, load(single, position + at), places)
                highs = simd.maximum(rising, highs)
                lows = simd.minimum(slopes + load(single, fall + at), lows)
            high, low = simd.largest(highs), simd.smallest(lows)
            if high - low > gap:
                gap, top, left, right = high - low, high, start, stop
                first = int(simd.largest(where_greater(high, highs, 0.0, places)))
        if not target < gap < np.inf:
            return steps

        i = first
        _load(space, i, width)
        # Duplicate samples have zero curvature; the floor turns that into a step to the bound.
        floor = 1e-15 * abs(work[_OWN_DIAGONAL, i]) / space.spread + 1e-30
        gains, places = simd.splat(single, -np.inf), simd.splat(single, 0.0)
        for at in range(left, right, _LANES):
            drops = top - (load(single, at) + load(single, fall + at))
            curvatures = simd.maximum(load(block, i * width + at), floor)
            offers = drops * simd.magnitude(drops) / curvatures
            places = where_greater(offers, gains, load(single, position + at), places)
            gains = simd.maximum(offers, gains)
        best = simd.largest(gains)
        if not best > 0:
            return steps
        j = int(simd.largest(where_greater(best, gains, 0.0, places)))
        _load(space, j, width)

        k_ii, k_jj = work[_OWN_DIAGONAL, i], work[_OWN_DIAGONAL, j]
        curvature = np.float64(element(block, i * width + j))
        if curvature * space.spread < _CLEARLY_NEGATIVE * (abs(k_ii) + abs(k_jj)):
            return -1
        u, v = np.uintp(ids[_ACTIVE, i]), np.uintp(ids[_ACTIVE, j])
        up, down = work[UPPER, u] - work[BETA, u], work[BETA, v] - work[LOWER, v]
        step = to_beta * (top - element(single, j)) / max(curvature, floor)
        step = min(step * (_OVERSHOOT if steps > width else 1.0), up, down)
        _move(work, u, step, up)
        _move(work, v, -step, down)
        _mark(space, i)
        _mark(space, j)
        half, shift = 0.5 * step / to_beta, 0.5 * step * (k_jj - k_ii) / unit
    return max_steps


@helper
def optimise(
    space: Space, tol: float, final_share: float, max_steps: int
) -> tuple[int, int, float, float]:
    """Improve a feasible BETA until no slopes in a group differ by more than `tol`.

    The last round goes on to `final_share` of that. Returns how it ended, the steps taken, the
    largest difference and the objective.
    """
    work, size, split = space.work, space.shape[SIZE], space.shape[SPLIT]
    n_steps, n_groups = 0, 1 + (split < size)
    last = np.inf
    while True:
        _apply(space)
        gap, objective, magnitude, noise = -np.inf, 0.0, 0.0, 0.0
        n_free = 0
        for group in range(n_groups):
            high, low, count = _extremes(work, group * split, size if group else split)
            gap, n_free = max(gap, high - low), n_free + count
        for v in range(size):
            objective += work[BETA, v] * (0.5 * work[FITTED, v] - work[GAIN, v])
            magnitude += abs(work[BETA, v]) * (abs(work[FITTED, v]) + abs(work[GAIN, v]))
            noise += (work[BETA, v] * work[DIAGONAL, v]) ** 2
        # A round that did harm was misled by float32, and float64 has its limit too.
        if not (objective <= last + 1e-12 * magnitude and 1e-15 * np.sqrt(noise) <= tol):
            return FAILED, n_steps, gap, objective
        if gap <= tol:
            return CONVERGED, n_steps, gap, objective
        if n_steps >= max_steps:
            return OUT_OF_STEPS, n_steps, gap, objective

        # With all variables in it, the block's rows also serve later rounds and solves.
        whole = size <= min(2 * (n_free + _FEWEST_NEW), _LARGEST_WORKING_SET)
        middle = width = 0
        for group in range(n_groups):
            width = _activate(space, group * split, size if group else split, width, gap, whole)
            middle = middle if group else width
        if not whole or space.shape[_KEPT] != split:
            for at in range(width):
                space.ids[_LOADED, at] = 0
        space.shape[_KEPT] = split if whole else 0
        target = max(final_share * tol / gap, _WHOLE_REDUCTION if whole else _ROUND_REDUCTION)
        most = min(max_steps - n_steps, _ROUND_STEPS_PER_VARIABLE * width)
        steps = _take_steps(space, middle, width, gap, target, most)
        if steps <= 0:
            return FAILED, n_steps, gap, objective
        n_steps, last = n_steps + steps, objective
