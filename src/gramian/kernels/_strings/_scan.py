"""Comparing every k-mer of one sequence with every k-mer of another, a vector at a time."""

from typing import NamedTuple

import numpy as np

from gramian._core import simd
from gramian._core.jit import Array, jit
from gramian._core.simd import element
from gramian.kernels._strings._intrinsics import tally

# The number of distances whose counters fit in the registers together.
LEVELS = 5
# What a counter of one byte can hold.
_RUN = 255


class Kmers(NamedTuple):
    """Sample i has the k-mers of `codes` that start at `starts[offsets[i]:offsets[i + 1]]`."""

    codes: Array
    starts: Array
    offsets: Array


@jit
def scan(
    k: int, weights: Array, rows: Kmers, columns: Kmers, first: int, last: int, out: Array
) -> None:
    """Add `weights[distance]` to `out` for every pair of k-mers, of the columns' from first to last.

    The length of `weights` is a multiple of `LEVELS`.
    """
    codes, starts, offsets = rows
    lanes = simd.lanes(codes)
    letters = np.zeros(k * lanes, codes.dtype)
    counts = np.empty((LEVELS, lanes), codes.dtype)
    sums = np.empty(lanes)
    zero = simd.splat(codes, 0)
    leftmost = 0
    for left in range(first, last, lanes):
        right = min(left + lanes, last)
        for lane in range(right - left):
            for place in range(k):
                letters[place * lanes + lane] = columns.codes[columns.starts[left + lane] + place]
        while columns.offsets[leftmost + 1] <= left:
            leftmost += 1

        for row in range(offsets.size - 1):
            for lane in range(lanes):
                sums[lane] = 0.0
            for run in range(offsets[row], offsets[row + 1], _RUN):
                for level in range(0, weights.size, LEVELS):
                    n0 = n1 = n2 = n3 = n4 = zero
                    # Wrapping round, the matches bring this to 4 at distance `level`.
                    origin = simd.splat(codes, 4 + level - k)
                    for kmer in range(run, min(run + _RUN, offsets[row + 1])):
                        start, matches = element(starts, kmer), origin
                        for place in range(k):
                            column_letters = simd.load(letters, place * lanes)
                            matches = tally(matches, column_letters, element(codes, start + place))
                        n0, n1 = tally(n0, matches, 4), tally(n1, matches, 3)
                        n2, n3 = tally(n2, matches, 2), tally(n3, matches, 1)
                        n4 = tally(n4, matches, 0)
                    simd.store(counts, 0, n0)
                    simd.store(counts, lanes, n1)
                    simd.store(counts, 2 * lanes, n2)
                    simd.store(counts, 3 * lanes, n3)
                    simd.store(counts, 4 * lanes, n4)
                    for step in range(LEVELS):
                        weight = weights[level + step]
                        for lane in range(lanes):
                            sums[lane] += weight * counts[step, lane]

            column, at = leftmost, left
            while at < right:
                stop = min(columns.offsets[column + 1], right)
                total = 0.0
                for lane in range(at - left, stop - left):
                    total += element(sums, lane)
                out[row, column] += total
                column, at = column + 1, stop


@jit
def scan_diagonal(k: int, weights: Array, rows: Kmers, columns: Kmers, out: Array) -> None:
    """Add to `out[i]` what `scan` would for row i and column i."""
    for i in range(out.size):
        row = Kmers(rows.codes, rows.starts, rows.offsets[i : i + 2])
        column = Kmers(columns.codes, columns.starts, columns.offsets[i : i + 2])
        first, last = columns.offsets[i], columns.offsets[i + 1]
        scan(k, weights, row, column, first, last, out[i : i + 1].reshape(1, 1))
