"""Comparing every k-mer of one sequence with every k-mer of another, a vector at a time.

Each lane holds a segment of the columns, and a profile says which lanes have each letter at each
place. A pair of windows has the matches of the pair one step before it, plus the letter that comes
in and less the one that leaves, so the work does not depend on k. Pairs at the largest distances
that count are common, and are tallied in bytes. Closer ones are rare, and are visited one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import (
    Ragged,
    add,
    at_least,
    bits_above,
    count_bits,
    count_equal,
    element,
    excess,
    offsets_of,
    ranges,
    simd,
    subtract,
    times_transposed,
)
from gramian._runtime import Array, borrowing, stop_if_cancelled

# The number of distances whose tallies fit in the registers together.
_TALLIES = 4
# With at most so many windows in a segment, the profile of DNA stays in the first cache, and the
# tallies of `_STEPS` steps fit in a byte.
_SEGMENT, _STEPS = 63, 4
# In nanoseconds, for a vector of pairs of windows.
VECTOR_COST = 3.0
_LONGEST_CALL = 1e8
_LARGEST_BLOCK = 1 << 21


class Runs(NamedTuple):
    """Stretches of `sizes` consecutive windows, from `starts` on in `codes`, by their `owners`.

    `weights` has each window's at its start, or is empty if they are all 1.
    """

    codes: Array
    weights: Array
    starts: Array
    sizes: Array
    owners: Array

    @classmethod
    def of(cls, codes: Array, weights: Array, windows: Ragged) -> Self:
        starts, offsets = windows.items, windows.offsets
        begins = np.ones(len(starts) + 1, bool)
        np.not_equal(starts[1:], starts[:-1] + 1, out=begins[1:-1])
        begins[offsets] = True
        bounds = np.flatnonzero(begins)
        owners = offsets.searchsorted(bounds[:-1], "right") - 1
        return cls(codes, weights, starts[bounds[:-1]], bounds[1:] - bounds[:-1], owners)

    def take(self, ids: Array) -> Self:
        return type(self)(self.codes, self.weights, *(each[ids] for each in self[2:]))

    def cut(self, most: Array | int) -> Self:
        """Each run in equal parts of at most so many windows."""
        n_parts: Array = -(-self.sizes // most)
        whole = self.take(np.arange(len(n_parts)).repeat(n_parts))
        part, n_parts = ranges(np.zeros_like(n_parts), n_parts)[0], n_parts.repeat(n_parts)
        first, last = whole.sizes * part // n_parts, whole.sizes * (part + 1) // n_parts
        return whole._replace(starts=whole.starts + first, sizes=last - first)

    def totals(self, size: int) -> Array:
        """The sum of the windows' weights, for each of so many owners."""
        if not len(self.weights):
            return np.bincount(self.owners, self.sizes, size)
        places, _ = ranges(self.starts, self.sizes)
        return np.bincount(self.owners.repeat(self.sizes), self.weights[places], size)


class _Work(NamedTuple):
    """What one thread writes to. A row of `profile`, `matches` and `floors` is a vector."""

    slots: Array  # by code: its place in the profile, or 0, where nothing matches
    profile: Array  # (slot, 1 + place), all 0 between panels
    matches: Array  # (1 + place) in the windows that end there
    floors: Array  # (1 + place): what `matches` must exceed to count
    tallies: Array
    sums: Array


@dataclass(frozen=True)
class Scanner:
    """Sums over pairs of windows of `gains[matches]`, which is 0 up to `floor`, and of `base`."""

    gains: Array
    floor: int
    base: float
    n_codes: int

    @classmethod
    def of(cls, k: int, by_distance: Sequence[float], n_codes: int) -> Self:
        gains = np.zeros(k + 1)
        gains[k + 1 - len(by_distance) :] = by_distance[::-1]
        return cls(gains - gains[0], max(k - len(by_distance), 0), gains[0], n_codes)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if len(self.gains) <= 256 else np.uint32)

    @property
    def _lanes(self) -> int:
        return simd.VECTOR_BYTES // self._dtype.itemsize

    def segments(self, columns: Runs) -> Runs:
        """The runs, cut and sorted so that few lanes are idle."""
        n_windows = int(columns.sizes.sum())
        n_lanes = self._lanes * max(-(-n_windows // (self._lanes * _SEGMENT)), 1)
        # Few runs are cut shorter than they need be, to fill the last panel.
        sizes = np.arange(min(-(-n_windows // n_lanes) or 1, _SEGMENT), _SEGMENT + 1)
        if len(columns.sizes) < 4 * self._lanes and len(sizes) > 1:
            fits = (-(-columns.sizes // sizes[:, None])).sum(axis=1) <= n_lanes
            sizes = sizes[fits] if fits.any() else sizes[-1:]
        else:
            sizes = sizes[-1:]
        segments = columns.cut(int(sizes[0]))
        return segments.take((-segments.sizes).argsort(kind="stable"))

    def block(self, rows: Runs, segments: Runs, n_rows: int, n_columns: int) -> Array:
        """The sum for each pair of owners."""
        out = np.zeros((n_rows, n_columns))
        firsts = np.arange(0, len(segments.sizes), self._lanes)
        panels = np.empty((len(firsts), 4), np.int64)
        panels[:, 0], panels[:, 1] = firsts, np.minimum(firsts + self._lanes, len(segments.sizes))
        panels[:, 2:] = 0, len(rows.sizes)
        self._run(rows, segments, panels, rows.sizes.sum(), out.reshape(-1), n_columns)
        if self.base:
            out += self.base * np.outer(rows.totals(n_rows), segments.totals(n_columns))
        return out

    def sums(self, rows: Runs, segments: Runs, coefficients: Array, n_rows: int) -> Array:
        """`block` times the coefficients, with no work for the owners that have no runs."""
        out = np.zeros((n_rows, coefficients.shape[1]))
        columns, places = np.unique(segments.owners, return_inverse=True)
        segments, across = segments._replace(owners=places), coefficients[columns].T.copy()
        step = _LARGEST_BLOCK // (len(columns) + 1) + 1
        present = np.unique(rows.owners) if len(columns) else columns
        for first in range(0, len(present), step):
            ids = present[first : first + step]
            some = rows.take(np.flatnonzero((rows.owners >= ids[0]) & (rows.owners <= ids[-1])))
            some = some._replace(owners=ids.searchsorted(some.owners))
            out[ids] = times_transposed(self.block(some, segments, len(ids), len(columns)), across)
        return out

    def diagonal(self, rows: Runs, columns: Runs, size: int) -> Array:
        """The sum for row i and column i, of so many."""
        lanes, out = self._lanes, np.zeros(size)
        n_windows = np.bincount(columns.owners, columns.sizes, size).astype(np.int64)
        spare = np.maximum(lanes - np.bincount(columns.owners, minlength=size) + 1, 1)
        segments = columns.cut((-(-n_windows // spare)).clip(1, _SEGMENT)[columns.owners])
        counts = np.bincount(segments.owners, minlength=size)
        bounds, n_panels = offsets_of(counts), -(-counts // lanes)
        owners = np.arange(size).repeat(n_panels)
        firsts = bounds[owners] + lanes * ranges(np.zeros_like(counts), n_panels)[0]
        own = rows.owners.searchsorted([owners, owners + 1])
        panels = np.column_stack([firsts, np.minimum(firsts + lanes, bounds[owners + 1]), *own])
        self._run(rows, segments, panels, n_windows.max(initial=0), out, 0)
        return out + self.base * rows.totals(size) * columns.totals(size) if self.base else out

    def _run(
        self, rows: Runs, segments: Runs, panels: Array, n_steps: int, out: Array, stride: int
    ) -> None:
        if not (len(panels) and len(rows.sizes)):
            return
        lanes, length = self._lanes, int(segments.sizes.max()) + len(self.gains) - 1
        n_slots = min(self.n_codes, lanes * length) + 1

        def vectors(n: int) -> Array:
            # `bits_above` may read past the end.
            return simd.aligned_zeros(n * lanes + 64, self._dtype)

        slots = np.zeros(self.n_codes, np.int64)
        arrays = map(vectors, [n_slots * length, length, length, _TALLIES + 1])
        work = _Work(slots, *arrays, np.zeros(lanes))  # type: ignore[call-arg]
        step = int(_LONGEST_CALL / (VECTOR_COST * length * (n_steps + 1))) + 1
        for first in range(0, len(panels), step):
            stop_if_cancelled()
            some = panels[first : first + step]
            _scan(self.gains, self.floor, rows, segments, some, work, out, stride)


@borrowing
def _scan(
    gains: Array,
    floor: int,
    rows: Runs,
    segments: Runs,
    panels: Array,
    work: _Work,
    out: Array,
    stride: int,
) -> None:
    """A panel is a range of segments, and the range of the rows' runs to compare them with."""
    slots, profile, matches, floors, tallies, sums = work
    k, lanes = gains.size - 1, simd.lanes(matches)
    zero, weighted = simd.splat(matches, 0), rows.weights.size > 0
    tallied = 0 if weighted else min(_TALLIES, k - floor)
    for panel in range(len(panels)):
        first, last = panels[panel, 0], panels[panel, 1]
        longest = 0
        for segment in range(first, last):
            longest = max(longest, segments.sizes[segment])
        length = (longest + k) * lanes
        for at in range(k * lanes, length, lanes):
            simd.store(floors, at, simd.splat(floors, -1))
        n_slots = 0
        for lane in range(last - first):
            start = segments.starts[first + lane]
            for place in range(segments.sizes[first + lane] + k - 1):
                code = np.uintp(element(segments.codes, start + place))
                if not slots[code]:
                    n_slots += 1
                    slots[code] = n_slots
                at = (place + 1) * lanes + lane
                profile[np.uintp(slots[code] * length + at)] = 1
                floors[np.uintp(at)] = floor

        for run in range(panels[panel, 2], panels[panel, 3]):
            start, n_symbols = rows.starts[run], rows.sizes[run] + k - 1
            for at in range(0, length, lanes):
                simd.store(matches, at, zero)
            t1 = t2 = t3 = t4 = zero
            for step in range(n_symbols):
                coming = length * element(slots, element(rows.codes, start + step))
                leaving = -k * lanes
                if step >= k:
                    leaving += length * element(slots, element(rows.codes, start + step - k))
                whole, peak = step >= k - 1, zero
                # Going down, each window still finds the one before as the last step left it.
                if whole and tallied:
                    for at in range(length - lanes, (k - 1) * lanes, -lanes):
                        count = add(simd.load(matches, at - lanes), simd.load(profile, coming + at))
                        count = subtract(count, simd.load(profile, leaving + at))
                        simd.store(matches, at, count)
                        count = excess(count, simd.load(floors, at))
                        t1, t2 = count_equal(t1, count, 1), count_equal(t2, count, 2)
                        t3, t4 = count_equal(t3, count, 3), count_equal(t4, count, 4)
                        peak = at_least(peak, count)
                else:
                    for at in range(length - lanes, (k - 1) * lanes, -lanes):
                        count = add(simd.load(matches, at - lanes), simd.load(profile, coming + at))
                        simd.store(matches, at, subtract(count, simd.load(profile, leaving + at)))
                for at in range((k - 1) * lanes, 0, -lanes):
                    count = add(simd.load(matches, at - lanes), simd.load(profile, coming + at))
                    simd.store(matches, at, count)
                if not whole:
                    continue

                simd.store(tallies, _TALLIES * lanes, peak)
                close = np.uint64(weighted)
                for at in range(_TALLIES * lanes, (_TALLIES + 1) * lanes, 64):
                    close |= bits_above(tallies, at, _TALLIES)
                for at in range(k * lanes, length if close else 0, 64):
                    bits = bits_above(matches, at, floor + tallied)
                    while bits:
                        rest = bits - np.uint64(1)
                        found = at + np.int64(count_bits(rest & ~bits))
                        bits &= rest
                        place, lane = found // lanes - k, found % lanes
                        if found < length and element(floors, found) == floor:
                            gain = element(gains, element(matches, found))
                            if weighted:
                                gain *= element(rows.weights, start + step - k + 1)
                                gain *= segments.weights[segments.starts[first + lane] + place]
                            sums[np.uintp(lane)] += gain

                if tallied and (n_symbols - step - 1) % _STEPS == 0:
                    simd.store(tallies, 0, t1)
                    simd.store(tallies, lanes, t2)
                    simd.store(tallies, 2 * lanes, t3)
                    simd.store(tallies, 3 * lanes, t4)
                    t1 = t2 = t3 = t4 = zero
                    for level in range(tallied):
                        gain = gains[floor + 1 + level]
                        for lane in range(lanes):
                            sums[lane] += gain * element(tallies, level * lanes + lane)
            for lane in range(last - first):
                out[rows.owners[run] * stride + segments.owners[first + lane]] += sums[lane]
                sums[lane] = 0.0

        for segment in range(first, last):
            start = segments.starts[segment]
            for place in range(segments.sizes[segment] + k - 1):
                code = np.uintp(element(segments.codes, start + place))
                at = (place + 1) * lanes + segment - first
                profile[np.uintp(slots[code] * length + at)] = 0
        for segment in range(first, last):
            start = segments.starts[segment]
            for place in range(segments.sizes[segment] + k - 1):
                slots[np.uintp(element(segments.codes, start + place))] = 0
