"""Comparing every k-mer of one sequence with every k-mer of another, a vector at a time.

Each lane holds a k-mer of the columns. A profile says which lanes have each letter at each place,
so adding k of its vectors counts the matches with a k-mer of the rows. The weight of that count is
a combination of ramps, max(count - t, 0), and those can be summed in bytes without a table.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import add, at_most, element, excess, simd
from gramian._runtime import Array, jit

# The number of ramps whose sums fit in the registers together.
RAMPS = 5
# So many of the highest ramp fit in a byte.
_RUN = 255 // RAMPS


class Kmers(NamedTuple):
    """Sample i has the k-mers of `codes` that start at `starts[offsets[i]:offsets[i + 1]]`."""

    codes: Array
    starts: Array
    offsets: Array


class Scanner(NamedTuple):
    """What one thread needs to scan."""

    profile: Array  # (letter, place, lane), all 0 between calls
    lowest: int  # the most matches that earn no more than `base`
    base: float
    slopes: Array  # (group, ramp); each group's ramps stop rising where the next group's start

    @classmethod
    def of(cls, k: int, weights: Sequence[float], n_codes: int) -> "Scanner":
        """For `weights` by distance."""
        dtype = np.dtype(np.uint8 if k < 256 else np.uint32)
        shape = (n_codes, k, simd.VECTOR_BYTES // dtype.itemsize)
        profile = simd.aligned_zeros(math.prod(shape), dtype).reshape(shape)
        by_matches = [0, *reversed(weights)][len(weights) > k :]
        steps = np.zeros((max(math.ceil((len(by_matches) - 1) / RAMPS), 1), RAMPS))
        steps.flat[: len(by_matches) - 1] = np.diff(np.array(by_matches, float))
        slopes = np.diff(steps, axis=1, prepend=0)
        return cls(profile, max(k - len(weights), 0), float(by_matches[0]), slopes)


@jit
def _mark(profile: Array, columns: Kmers, left: int, right: int, value: Any) -> None:
    codes, starts, _ = columns
    for lane in range(right - left):
        start = starts[left + lane]
        for place in range(profile.shape[1]):
            profile[np.uintp(element(codes, start + place)), place, lane] = value


@jit
def scan(scanner: Scanner, rows: Kmers, columns: Kmers, first: int, last: int, out: Array) -> None:
    """Add to `out` the weight of each pair of k-mers, taking the columns' from first to last."""
    profile, lowest, base, slopes = scanner
    codes, starts, offsets = rows
    k, lanes = profile.shape[1], simd.lanes(profile)
    ramps = np.empty((RAMPS, lanes), profile.dtype)
    sums = np.empty(lanes)
    zero = simd.splat(profile, 0)
    leftmost = 0
    for left in range(first, last, lanes):
        right = min(left + lanes, last)
        _mark(profile, columns, left, right, np.int64(1))
        while columns.offsets[leftmost + 1] <= left:
            leftmost += 1

        for row in range(offsets.size - 1):
            for lane in range(lanes):
                sums[lane] = base * (offsets[row + 1] - offsets[row])
            for run in range(offsets[row], offsets[row + 1], _RUN):
                for group in range(slopes.shape[0]):
                    r0 = r1 = r2 = r3 = r4 = zero
                    floor = simd.splat(profile, lowest + RAMPS * group)
                    for kmer in range(run, min(run + _RUN, offsets[row + 1])):
                        start, matches = element(starts, kmer), zero
                        for place in range(k):
                            vector = element(codes, start + place) * k + place
                            matches = add(matches, simd.load(profile, vector * lanes))
                        above = at_most(excess(matches, floor), RAMPS)
                        r0, r1 = add(r0, above), add(r1, excess(above, 1))
                        r2, r3 = add(r2, excess(above, 2)), add(r3, excess(above, 3))
                        r4 = add(r4, excess(above, 4))
                    simd.store(ramps, 0, r0)
                    simd.store(ramps, lanes, r1)
                    simd.store(ramps, 2 * lanes, r2)
                    simd.store(ramps, 3 * lanes, r3)
                    simd.store(ramps, 4 * lanes, r4)
                    s0, s1, s2 = slopes[group, 0], slopes[group, 1], slopes[group, 2]
                    s3, s4 = slopes[group, 3], slopes[group, 4]
                    for lane in range(lanes):
                        low = s0 * ramps[0, lane] + s1 * ramps[1, lane] + s2 * ramps[2, lane]
                        sums[lane] += low + s3 * ramps[3, lane] + s4 * ramps[4, lane]

            column, at = leftmost, left
            while at < right:
                stop = min(columns.offsets[column + 1], right)
                total = 0.0
                for lane in range(at - left, stop - left):
                    total += element(sums, lane)
                out[row, column] += total
                column, at = column + 1, stop
        _mark(profile, columns, left, right, np.int64(0))


@jit
def scan_diagonal(scanner: Scanner, rows: Kmers, columns: Kmers, out: Array) -> None:
    """Add to `out[i]` what `scan` would for row i and column i."""
    for i in range(out.size):
        row = Kmers(rows.codes, rows.starts, rows.offsets[i : i + 2])
        column = Kmers(columns.codes, columns.starts, columns.offsets[i : i + 2])
        first, last = columns.offsets[i], columns.offsets[i + 1]
        scan(scanner, row, column, first, last, out[i : i + 1].reshape(1, 1))
