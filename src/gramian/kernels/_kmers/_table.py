"""A weight for every k-mer of a small alphabet, so that a score is one lookup a window.

Spreading each k-mer's amount over its neighbours is a convolution. At each place, split a function
of the letter into its sum and its differences: a weight that depends on the Hamming distance alone
then only scales each part, by a factor that depends on its number of differences (Delsarte).
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import LINE, Ragged, element, fma, load_line, simd, zero_line
from gramian._runtime import Array, borrowing, stop_if_cancelled

# The last places are too near in memory for vectors. A matrix of at least this size covers them.
_LEAF = 16
# In nanoseconds: for an entry and a place, to make the table; and for a window, to look it up.
_ENTRY_COST, LOOKUP_COST = 0.5, 6.0
_ROUNDING = 2.0**-48


def krawtchouk(k: int, n_letters: int, degree: int, at: int) -> int:
    """The factor by which summing the k-mers at distance `degree` scales `at` differences."""
    return sum(
        (-1) ** j
        * (n_letters - 1) ** (degree - j)
        * math.comb(at, j)
        * math.comb(k - at, degree - j)
        for j in range(degree + 1)
    )


class Layout(NamedTuple):
    """A k-mer stands at `width` times the number of its first `n_high` letters, plus the rest's."""

    k: int
    n_letters: int
    n_high: int
    width: int

    @classmethod
    def of(cls, k: int, n_letters: int) -> Self:
        """For two letters or more."""
        n_low = min(next(n for n in range(1, _LEAF) if n_letters**n >= _LEAF), k)
        return cls(k, n_letters, k - n_low, -(-(n_letters**n_low) // LINE) * LINE)

    @property
    def size(self) -> int:
        return self.n_letters**self.n_high * self.width

    @property
    def time(self) -> float:
        """Nanoseconds to make a table."""
        return 5e4 + _ENTRY_COST * (self.size + self.width**2) * (self.n_high + self.width / 8)


@lru_cache(16)
def _leaves(layout: Layout, by_distance: tuple[float, ...]) -> Array:
    """The convolution over the last places, by the number of differences at the first."""
    k, n_letters, n_high, width = layout
    n_low = k - n_high
    digits = np.indices([n_letters] * n_low).reshape(n_low, -1)
    distances = (digits[:, :, None] != digits[:, None, :]).sum(axis=0)
    leaves = np.zeros((n_high + 1, len(distances), width))
    for n in range(n_high + 1):
        factors = [krawtchouk(n_high, n_letters, d, n) for d in range(n_high + 1)]
        own = [
            sum(map(math.prod, zip(factors, by_distance[d:], strict=False))) for d in range(k + 1)
        ]
        leaves[n, :, : len(distances)] = np.array(own, float)[distances]
    return leaves


class KmerTable:
    """For each k-mer u and output o: Σ_j coefficients[j, o] Σ_q ω_q by_distance[d(u, v_jq)].

    `codes` number the layout's letters. A window that holds any other code is left out, here and
    in `dot`. `weights` has each window's ω at its start, or is empty if they are all 1.
    """

    def __init__(
        self,
        layout: Layout,
        by_distance: Sequence[float],
        codes: Ragged,
        weights: Array,
        coefficients: Array,
    ) -> None:
        self.layout, leaves = layout, _leaves(layout, tuple(by_distance))
        places = self._places(codes)
        self.tables = [simd.aligned_zeros(layout.size, np.float64) for _ in coefficients.T]
        self.noises = []
        for table, own in zip(self.tables, np.array(coefficients.T, order="C"), strict=True):
            stop_if_cancelled()
            _scatter(places, codes.offsets, weights, own, table)
            digits = np.zeros(layout.n_high + 1, np.int64)
            largest = _convolve(table, layout.n_letters, leaves, digits, np.empty(layout.width))
            self.noises.append(_ROUNDING * largest)

    def _places(self, codes: Ragged) -> Array:
        places = np.empty(len(codes.items), np.int32)
        _locate(*self.layout, codes.items, codes.offsets, places)
        return places

    def at(self, codes: Ragged, starts: Array) -> Array:
        """The weights of the windows that start here, which hold the layout's letters alone."""
        places = self._places(codes)[starts]
        values = np.column_stack([table[places] for table in self.tables])
        return np.where(np.abs(values) <= self.noises, 0.0, values)

    def dot(self, codes: Ragged, weights: Array) -> Array:
        places, out = self._places(codes), np.empty((len(self.tables), len(codes)))
        for table, noise, own in zip(self.tables, self.noises, out, strict=True):
            _gather(places, codes.offsets, weights, table, noise, own)
        return out.T


@borrowing
def _locate(
    k: int, n_letters: int, n_high: int, width: int, codes: Array, offsets: Array, places: Array
) -> None:
    """The place in the table of the window that starts at each symbol, or −1."""
    high_span = low_span = 1
    for place in range(k):
        high_span *= n_letters if place < n_high else 1
        low_span *= 1 if place < n_high else n_letters
    for i in range(offsets.size - 1):
        stop = offsets[i + 1]
        clear = high = low = 0
        for at in range(offsets[i], stop):
            places[np.uintp(at)] = -1
            code = element(codes, at)
            if not 0 <= code < n_letters:
                clear = high = low = 0
                continue
            middle = element(codes, at - k + n_high) if clear >= k - n_high else 0
            oldest = element(codes, at - k) if clear >= k else 0
            low = low * n_letters + (code - middle * low_span)
            high = high * n_letters + (middle - oldest * high_span)
            clear += 1
            if clear >= k:
                places[np.uintp(at - k + 1)] = high * width + low


@borrowing
def _scatter(places: Array, offsets: Array, weights: Array, amounts: Array, table: Array) -> None:
    for i in range(amounts.size):
        for at in range(offsets[i], offsets[i + 1]):
            place = element(places, at)
            if place >= 0:
                weight = element(weights, at) if weights.size else 1.0
                table[place] += amounts[i] * weight


@borrowing
def _gather(
    places: Array, offsets: Array, weights: Array, table: Array, noise: float, out: Array
) -> None:
    for i in range(out.size):
        total = 0.0
        for at in range(offsets[i], offsets[i + 1]):
            place = element(places, at)
            if place >= 0:
                total += element(table, place) * (element(weights, at) if weights.size else 1.0)
        # A sequence that is near no k-mer scores 0, and not what the convolution has rounded off.
        out[i] = 0.0 if abs(total) <= noise * (offsets[i + 1] - offsets[i]) ** 0.5 else total


@borrowing
def _convolve(table: Array, n_letters: int, leaves: Array, digits: Array, spare: Array) -> float:
    """In place and depth first, so that most passes stay in the cache. Returns the largest size.

    `digits` spell the number of the leaf, from the last letter on.
    """
    n_high, width = len(leaves) - 1, leaves.shape[2]
    share, largest = 1.0 / n_letters, zero_line()
    level, span, n_differences = n_high, table.size, 0
    for start in range(0, table.size, width):
        while level:
            level, stride = level - 1, span // n_letters
            for at in range(start, start + stride, LINE):
                first = total = load_line(table, at)
                for letter in range(1, n_letters):
                    other = load_line(table, at + letter * stride)
                    simd.store(table, at + letter * stride, other - first)
                    total = total + other
                simd.store(table, at, total)
            span = stride

        leaf = n_differences * leaves.shape[1] * width
        for at in range(0, width, LINE):
            total = zero_line()
            for low in range(leaves.shape[1]):
                line = load_line(leaves, leaf + low * width + at)
                total = fma(line, element(table, start + low), total)
            simd.store(spare, at, total)
        for at in range(0, width, LINE):
            simd.store(table, start + at, load_line(spare, at))

        while level < n_high and digits[level] == n_letters - 1:
            digits[level] = 0
            level, stride, span = level + 1, span, span * n_letters
            n_differences -= 1
            for at in range(start + width - span, start + width - span + stride, LINE):
                first = load_line(table, at)
                for letter in range(1, n_letters):
                    first = first - load_line(table, at + letter * stride)
                first = first * share
                simd.store(table, at, first)
                for letter in range(1, n_letters):
                    place = at + letter * stride
                    simd.store(table, place, load_line(table, place) + first)
        n_differences += digits[level] == 0
        digits[level] += 1
    for at in range(0, table.size, LINE):
        largest = simd.maximum(largest, simd.magnitude(load_line(table, at)))
    return simd.largest(largest)
