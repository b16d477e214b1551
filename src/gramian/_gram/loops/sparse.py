"""Sums of terms between rows that are sorted lists of (key, value).

A key is any 64-bit integer: a column number, or the hash of a substring or subgraph. Keys that
many indexed rows share go into dense panels, and the rest into an inverted index.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import SparseRows, add_sparse_rows, element, simd
from gramian._gram.loops.forms import DISTANCES, Term, add_overlap, add_term
from gramian._gram.loops.tiles import Sink, drain
from gramian._runtime import TILE_ROWS, Array, helper, jit

_TILE_COLUMNS = 2048
# One vector step replaces about this many scattered additions.
_PANEL_SHARE = 16
# A distance below this share of the two norms has lost digits, and is computed again directly.
CANCELLATION = 2.0**-10


@jit
def self_overlaps(term: Term, rows: SparseRows) -> Array:
    """Each row's overlap with itself: its distance from 0, or its similarity to itself."""
    out = np.empty(rows.starts.size)
    for i in range(out.size):
        total = 0.0
        for at in range(rows.starts[i], rows.stops[i]):
            total = add_overlap(term, total, np.float64(rows.values[at]), rows.values[at])
        out[i] = total
    return out


class KeyTable(NamedTuple):
    """An open-addressing hash table that numbers keys from 0."""

    slots: Array  # (a power of two, 2): a key and its number, or -1 in an empty slot
    shift: int

    @classmethod
    def build(cls, rows: SparseRows, n_keys: int | None) -> tuple["KeyTable", Array, Array]:
        """Number the keys of `rows`, of which there are at most `n_keys` if that is known.

        Also returns each stored entry's number, and each number's count.
        """
        n_stored = rows.n_stored()
        most = n_stored if n_keys is None else min(n_stored, n_keys)
        # A small table can afford to be so empty that a look-up seldom meets another key.
        bits = max(2 * most, min(8 * most, 8192), 1).bit_length()
        table = cls(np.full((1 << bits, 2), -1, np.int64), 64 - bits)
        numbers, counts = np.empty(n_stored, np.int64), np.zeros(most, np.int64)
        return table, numbers, counts[: _number_keys(rows, table, numbers, counts)]


@helper
def _find_slot(slots: Array, shift: int, key: int) -> int:
    slot = np.intp((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(shift))
    while element(slots, 2 * slot + 1) >= 0 and element(slots, 2 * slot) != key:
        slot = (slot + 1) & (slots.shape[0] - 1)
    return slot  # type: ignore[return-value]


@jit
def _number_keys(rows: SparseRows, table: KeyTable, numbers: Array, counts: Array) -> int:
    slots, shift = table
    n_keys = entry = 0
    for i in range(rows.starts.size):
        for at in range(rows.starts[i], rows.stops[i]):
            slot = _find_slot(slots, shift, rows.keys[at])
            if slots[slot, 1] < 0:
                slots[slot, 0] = rows.keys[at]
                slots[slot, 1] = n_keys
                n_keys += 1
            numbers[entry] = slots[slot, 1]
            counts[slots[slot, 1]] += 1
            entry += 1
    return n_keys


class WeightTable:
    """Weighted sums of rows, one for each output: all that a linear kernel needs of them."""

    def __init__(self, rows: SparseRows, weights: Array, n_keys: int | None) -> None:
        self.table, numbers, counts = KeyTable.build(rows, n_keys)
        # The last row stays 0, for the number -1 of a key that isn't there.
        self.sums = np.zeros((len(counts) + 1, weights.shape[1]))
        errors = np.zeros(self.sums.shape)
        add_sparse_rows(rows, numbers, weights, self.sums, errors)
        self.sums += errors

    def dot(self, rows: SparseRows) -> Array:
        out = np.empty((len(rows.starts), self.sums.shape[1]))
        _dot_rows(rows, self.table, self.sums, out)
        return out


@jit
def _dot_rows(rows: SparseRows, table: KeyTable, sums: Array, out: Array) -> None:
    slots, shift = table
    for i in range(rows.starts.size):
        for output in range(out.shape[1]):
            total = 0.0
            for at in range(rows.starts[i], rows.stops[i]):
                number = slots[_find_slot(slots, shift, rows.keys[at]), 1]
                total += sums[number, output] * rows.values[at]
            out[i, output] = total


class _Layout(NamedTuple):
    places: Array  # for each key's number, its place in a panel, or -1
    n_places: int
    panels: Array
    offsets: Array  # where each other key's postings start
    columns: Array
    values: Array


class SparseIndex:
    """Rows arranged by key, to compare other rows with."""

    def __init__(self, term: Term, rows: SparseRows, n_keys: int | None) -> None:
        self.rows = rows
        self.size = len(rows.starts)
        self.table, numbers, counts = KeyTable.build(rows, n_keys)
        common = counts * _PANEL_SHARE >= max(self.size, simd.MAX_LANES)
        n_places = int(np.count_nonzero(common))
        offsets = np.zeros(len(counts) + 1, np.int64)
        np.cumsum(np.where(common, 0, counts), out=offsets[1:])
        dtype = rows.values.dtype
        self.layout = _Layout(
            np.where(common, np.cumsum(common) - 1, -1),
            n_places,
            simd.aligned_zeros(simd.padded(self.size) * n_places, dtype),
            offsets,
            np.empty(offsets[-1], np.int64),
            np.empty(offsets[-1], dtype),
        )
        _arrange(rows, numbers, self.layout, offsets.copy())
        self.norms = np.zeros(simd.padded(self.size), dtype)
        if isinstance(term, DISTANCES):
            self.norms[: self.size] = self_overlaps(term, rows)

    def sweep(self, term: Term, rows: SparseRows, sink: Sink) -> None:
        distance = isinstance(term, DISTANCES)
        lengths = rows.stops - rows.starts
        room = int(np.add.reduceat(lengths, np.arange(0, len(lengths), TILE_ROWS)).max())
        _sweep(term, rows, distance, room, self.rows, self.norms, self.table, self.layout, sink)


@jit
def _arrange(rows: SparseRows, numbers: Array, layout: _Layout, cursors: Array) -> None:
    lanes = simd.lanes(rows.values)
    entry = 0
    for i in range(rows.starts.size):
        panel = (i - i % lanes) * layout.n_places + i % lanes
        for at in range(rows.starts[i], rows.stops[i]):
            number = numbers[entry]
            entry += 1
            if layout.places[number] >= 0:
                layout.panels[panel + layout.places[number] * lanes] = rows.values[at]
            else:
                layout.columns[cursors[number]] = i
                layout.values[cursors[number]] = rows.values[at]
                cursors[number] += 1


@helper
def next_pair(
    left: SparseRows, a: int, a_stop: int, right: SparseRows, b: int, b_stop: int
) -> tuple[float, float, int, int]:
    """Step through two rows together: their values at the next key, and the new positions."""
    in_a, in_b = a < a_stop, b < b_stop
    if in_a and in_b:
        in_a, in_b = left.keys[a] <= right.keys[b], left.keys[a] >= right.keys[b]
    return left.values[a] if in_a else 0.0, right.values[b] if in_b else 0.0, a + in_a, b + in_b


@jit
def _merged_sum(term: Term, rows: SparseRows, i: int, others: SparseRows, j: int) -> float:
    """Add up the terms of two rows as the definition does."""
    a, b = rows.starts[i], others.starts[j]
    total = 0.0
    while a < rows.stops[i] or b < others.stops[j]:
        x, y, a, b = next_pair(rows, a, rows.stops[i], others, b, others.stops[j])
        total = add_term(term, total, x, y)
    return total


@jit
def _sweep(
    term: Term,
    rows: SparseRows,
    is_distance: bool,
    room: int,
    indexed: SparseRows,
    norms: Array,
    table: KeyTable,
    layout: _Layout,
    sink: Sink,
) -> None:
    starts, stops, keys, values = rows
    slots, shift = table
    places, n_places, panels, offsets, columns, posted = layout
    lanes = simd.lanes(values)
    n_columns = indexed.starts.size
    stride = _TILE_COLUMNS + 16
    tile = np.empty((TILE_ROWS, stride), values.dtype)
    # The entries of a tile's rows, looked up once: those in the panels, and those with postings.
    panel_at = np.empty((room, 1), np.int64)
    postings = np.empty((room, 2), np.int64)
    ends = np.empty((TILE_ROWS + 1, 2), np.int64)
    panel_x = np.empty((room, 1), values.dtype)
    posting_x = np.empty((room, 1), values.dtype)
    row_norms = np.empty((TILE_ROWS, 1), values.dtype)
    ends[0, 0] = ends[0, 1] = 0

    for top in range(0, starts.size, TILE_ROWS):
        height = min(TILE_ROWS, starts.size - top)
        n_common = n_rare = 0
        for row in range(height):
            norm = 0.0
            for at in range(starts[top + row], stops[top + row]):
                x = element(values, at)
                norm = add_overlap(term, norm, np.float64(x), x)
                number = element(slots, 2 * _find_slot(slots, shift, element(keys, at)) + 1)
                if number < 0:
                    continue
                if element(places, number) >= 0:
                    panel_at[np.uintp(n_common), 0] = element(places, number) * lanes
                    panel_x[np.uintp(n_common), 0] = x
                    n_common += 1
                else:
                    postings[n_rare, 0] = offsets[number]
                    postings[n_rare, 1] = offsets[number + 1]
                    posting_x[n_rare, 0] = x
                    n_rare += 1
            row_norms[row, 0] = norm
            ends[row + 1, 0] = n_common
            ends[row + 1, 1] = n_rare

        for left in range(0, n_columns, _TILE_COLUMNS):
            width = min(_TILE_COLUMNS, n_columns - left)
            for column in range(0, width, lanes):
                panel = (left + column) * n_places
                for row in range(height):
                    sums = simd.splat(values, 0.0)
                    for at in range(element(ends, 2 * row), element(ends, 2 * row + 2)):
                        y = simd.load(panels, panel + element(panel_at, at))
                        sums = add_overlap(term, sums, element(panel_x, at), y)
                    simd.store(tile, row * stride + column, sums)

            for row in range(height):
                for at in range(ends[row, 1], ends[row + 1, 1]):
                    cursor, stop, x = postings[at, 0], postings[at, 1], posting_x[at, 0]
                    while cursor < stop and element(columns, cursor) < left + width:
                        j = np.uintp(element(columns, cursor) - left)
                        tile[row, j] = add_overlap(term, tile[row, j], x, element(posted, cursor))
                        cursor += 1
                    postings[at, 0] = cursor
                if not is_distance:
                    continue

                for column in range(0, width, lanes):
                    both = simd.load(norms, left + column) + row_norms[row, 0]
                    distance = simd.fma(simd.load(tile, row * stride + column), -2.0, both)
                    # This marks NaN too, which norms that overflow leave behind.
                    marked = simd.where_greater(distance, both * CANCELLATION, distance, -1.0)
                    simd.store(tile, row * stride + column, marked)
                    if simd.smallest(marked) < 0:
                        for k in range(column, column + lanes):
                            if k >= width:
                                tile[row, k] = 0.0  # Padding has weight 0, but must stay finite.
                            elif tile[row, k] < 0:
                                tile[row, k] = _merged_sum(term, rows, top + row, indexed, left + k)
            drain(sink, tile, top, height, left, width)
