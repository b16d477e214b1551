"""Inner products and squared distances between long dense rows, as a blocked matrix product.

Rows are read where they lie, by position and in either precision, so nothing copies a table. A
squared distance is expanded as ‖x − c‖² + ‖y − c‖² − 2⟨x − c, y − c⟩ about a centre c among the
data, which takes half the instructions of subtracting. A pair that is close compared with those
norms has lost digits, and is computed again by subtraction. Every entry adds its terms in the same
order, so a matrix is exactly symmetric and does not depend on how it was tiled.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import element, prefetch, read_only, simd
from gramian._gram.loops.forms import Dot, Term, add_term
from gramian._gram.loops.tiles import Sink, drain
from gramian._runtime import TILE_ROWS, Array, borrowing, helper, jit

CLOSE = 2.0**-4
"""A squared distance below this share of the two squared norms is computed again."""

# So many features of one panel stay in the first cache, and of a tile's rows in the second.
_DEPTH = 256 if simd.VECTOR_BYTES <= 64 else 128
_HEIGHT, _WIDTH = 2 * TILE_ROWS, 256
# Odd strides keep rows out of each other's cache sets.
_ROW_STRIDE, _TILE_STRIDE = _DEPTH + 16, _WIDTH + 16
_PACKED_AT_ONCE = _DEPTH // 2
_N_PROBES = 32
# If more pairs than this are close, as in a few tight clusters, subtracting in all is quicker.
_MOST_CLOSE = 0.1
_DOUBLE = np.zeros(1)


class Selection(NamedTuple):
    """The rows `values[ids]`."""

    values: Array
    ids: Array


class Table:
    """C-contiguous float32 or float64 rows, and what all their subsets share."""

    def __init__(self, values: Array, term: Term) -> None:
        self.values, self.term = read_only(values), term

    @cached_property
    def _probes(self) -> Array:
        return self.values[:: -(-len(self.values) // _N_PROBES) or 1].astype(np.float64)

    @cached_property
    def centre(self) -> Array:
        """A median, which outliers don't move, or 0 for inner products."""
        if type(self.term) is Dot or not len(self.values):
            return np.zeros(self.values.shape[1])
        return np.sort(self._probes, axis=0)[len(self._probes) // 2].copy()

    @cached_property
    def expands(self) -> bool:
        """Whether distances come from inner products."""
        if type(self.term) is Dot:
            return False
        with np.errstate(all="ignore"):
            rows = self._probes - self.centre
            products = np.einsum("ik,jk->ij", rows, rows)
            both = products.diagonal() + products.diagonal()[:, None]
            n_close = np.count_nonzero(~(both - 2 * products > CLOSE * both)) - len(rows)
        return bool(n_close <= _MOST_CLOSE * len(rows) ** 2)

    @cached_property
    def norms(self) -> Array:
        """Each row's squared distance from the centre."""
        return self.distances(Selection(self.values, np.arange(len(self.values))))

    def distances(self, rows: Selection) -> Array:
        """The squared distances of any rows from the centre."""
        if rows.values is self.values and "norms" in vars(self):
            return self.norms[rows.ids]
        return _distances_from(rows, read_only(self.centre[None]))


class _Columns(NamedTuple):
    """Rows less `centre`, in panels where one vector holds one feature of consecutive rows."""

    panels: Array
    norms: Array
    centre: Array


class WideIndex:
    """Rows of a table, arranged for computing in `dtype`."""

    def __init__(self, table: Table, ids: Array, dtype: np.dtype) -> None:
        self.table, self.rows = table, Selection(table.values, ids)
        size, n_features = simd.padded(len(ids)), table.values.shape[1]
        # Subtraction is at its best on the given coordinates, unless those have to be rounded.
        centred = table.expands or dtype.itemsize < table.values.itemsize
        centre = table.centre if centred else np.zeros(n_features)
        self.columns = _Columns(
            simd.aligned_zeros(size * n_features, dtype),
            np.zeros(size, dtype),
            centre.astype(np.result_type(dtype, table.values)),
        )
        if table.expands:
            self.columns.norms[: len(ids)] = table.distances(self.rows)
        _pack(self.rows, self.columns)

    def sweep(self, term: Term, rows: Selection, sink: Sink) -> None:
        expands = self.table.expands
        norms = self.table.distances(rows) if expands else np.empty(0)
        _sweep(Dot() if expands else term, rows, norms, self.rows, self.columns, sink)


@borrowing
def _distance(left: Array, i: int, right: Array, j: int) -> float:
    """‖left[i] − right[j]‖², by subtraction in float64."""
    n_features, step = left.shape[1], simd.DOUBLE_LANES
    x, y = i * n_features, j * n_features
    whole = n_features - n_features % (2 * step)
    # Two sums, so that one need not wait for the other.
    even = odd = simd.splat(_DOUBLE, 0.0)
    for k in range(0, whole, 2 * step):
        first = simd.load_double(left, x + k) - simd.load_double(right, y + k)
        second = simd.load_double(left, x + k + step) - simd.load_double(right, y + k + step)
        even, odd = simd.fma(first, first, even), simd.fma(second, second, odd)
    total = simd.total(even + odd)
    for k in range(whole, n_features):
        total += (np.float64(element(left, x + k)) - element(right, y + k)) ** 2
    return total


@jit
def _distances_from(rows: Selection, point: Array) -> Array:
    out = np.empty(rows.ids.size)
    for i in range(out.size):
        out[i] = _distance(rows.values, rows.ids[i], point, 0)
    return out


@borrowing
def _stage(values: Array, i: int, centre: Array, staged: Array, row: int) -> None:
    """Cut `values[i] - centre` into the pieces `staged[:, row]`."""
    for piece in range(staged.shape[0]):
        first = piece * _DEPTH
        source, middle, target = values[i, first:], centre[first:], staged[piece, row]
        for k in range(min(_DEPTH, middle.size)):
            target[k] = source[k] - middle[k]


@jit
def _pack(rows: Selection, columns: _Columns) -> None:
    values, ids = rows
    panels, _, centre = columns
    lanes, n_features = simd.lanes(panels), centre.size
    for left in range(0, ids.size, lanes):
        for first in range(0, n_features, _PACKED_AT_ONCE):
            for lane in range(min(lanes, ids.size - left)):
                source, target = ids[left + lane] * n_features, left * n_features + lane
                for k in range(first, min(first + _PACKED_AT_ONCE, n_features)):
                    value = element(values, source + k) - element(centre, k)
                    panels[np.uintp(target + k * lanes)] = value


@helper
def _add(tile: Array, at: int, sums: Any) -> None:
    simd.store(tile, at, simd.load(tile, at) + sums)


@borrowing
def _multiply(
    term: Term,
    staged: Array,
    height: int,
    columns: _Columns,
    left: int,
    width: int,
    tile: Array,
    coming: Selection,
) -> None:
    """Set `tile` to the sums of terms between the staged rows and the columns from `left` on.

    Meanwhile it fetches the `coming` rows, which with few columns takes as long as the sums do.
    """
    panels, n_features = columns.panels, columns.centre.size
    lanes = simd.lanes(panels)
    n_groups, line = -(-height // 6), 64 // panels.itemsize
    for row in range(6 * n_groups):
        for column in range(0, width, lanes):
            simd.store(tile, row * _TILE_STRIDE + column, simd.splat(tile, 0.0))
    n_steps = n_groups * -(-width // lanes)
    row_line = 64 // coming.values.itemsize
    for piece in range(staged.shape[0]):
        depth, step = min(_DEPTH, n_features - piece * _DEPTH), 0
        # Each group of rows fetches its share of the next panel, which would else stall the first.
        share = -(-depth * lanes // max(n_groups, 8))
        for column in range(0, width, lanes):
            panel = (left + column) * n_features + piece * _DEPTH * lanes
            ahead = panel + lanes * n_features
            for group in range(n_groups):
                for at in range(group * share, (group + 1) * share, line):
                    prefetch(panels, ahead + at)
                for row in range(step, coming.ids.size, n_steps):
                    start = element(coming.ids, row) * n_features + piece * _DEPTH
                    for at in range(start, start + depth, row_line):
                        prefetch(coming.values, at)
                step += 1
                x = (piece * staged.shape[1] + 6 * group) * _ROW_STRIDE
                s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(tile, 0.0)
                for k in range(depth):
                    y = simd.load(panels, panel + k * lanes)
                    s0 = add_term(term, s0, element(staged, x + k), y)
                    s1 = add_term(term, s1, element(staged, x + k + _ROW_STRIDE), y)
                    s2 = add_term(term, s2, element(staged, x + k + 2 * _ROW_STRIDE), y)
                    s3 = add_term(term, s3, element(staged, x + k + 3 * _ROW_STRIDE), y)
                    s4 = add_term(term, s4, element(staged, x + k + 4 * _ROW_STRIDE), y)
                    s5 = add_term(term, s5, element(staged, x + k + 5 * _ROW_STRIDE), y)
                at = 6 * group * _TILE_STRIDE + column
                _add(tile, at, s0)
                _add(tile, at + _TILE_STRIDE, s1)
                _add(tile, at + 2 * _TILE_STRIDE, s2)
                _add(tile, at + 3 * _TILE_STRIDE, s3)
                _add(tile, at + 4 * _TILE_STRIDE, s4)
                _add(tile, at + 5 * _TILE_STRIDE, s5)


@jit
def _sweep(
    term: Term, rows: Selection, row_norms: Array, indexed: Selection, columns: _Columns, sink: Sink
) -> None:
    """With `row_norms`, the sums are inner products that stand for distances."""
    panels, norms, centre = columns
    lanes, n_rows, n_columns = simd.lanes(panels), rows.ids.size, indexed.ids.size
    room = min(-(-n_rows // 6) * 6, _HEIGHT)
    staged = np.empty((-(-centre.size // _DEPTH), room, _ROW_STRIDE), panels.dtype)
    tile = np.empty((room, _TILE_STRIDE), panels.dtype)
    for top in range(0, n_rows, _HEIGHT):
        height = min(_HEIGHT, n_rows - top)
        for row in range(-(-height // 6) * 6):
            # Past the end, the last row stands in.
            _stage(rows.values, rows.ids[min(top + row, n_rows - 1)], centre, staged, row)
        for left in range(0, n_columns, _WIDTH):
            width = min(_WIDTH, n_columns - left)
            n_coming = _HEIGHT if left + width == n_columns else 0
            coming = Selection(rows.values, rows.ids[top + height : top + height + n_coming])
            _multiply(term, staged, height, columns, left, width, tile, coming)
            for row in range(height if row_norms.size else 0):
                for column in range(0, width, lanes):
                    at = row * _TILE_STRIDE + column
                    both = simd.load(norms, left + column) + row_norms[top + row]
                    distance = simd.fma(simd.load(tile, at), -2.0, both)
                    # This marks NaN too, which norms that overflow leave behind.
                    marked = simd.where_greater(distance, both * CLOSE, distance, -1.0)
                    simd.store(tile, at, marked)
                    if simd.smallest(marked) >= 0:
                        continue
                    for k in range(column, column + lanes):
                        if k >= width:
                            tile[row, k] = 0.0  # Padding has weight 0, but must stay finite.
                        elif tile[row, k] < 0:
                            i, j = rows.ids[top + row], indexed.ids[left + k]
                            tile[row, k] = _distance(rows.values, i, indexed.values, j)
            drain(sink, tile, top, height, left, width)


@jit
def products_with(rows: Selection, sums: Array) -> Array:
    """`values[ids] @ sums.T` in float64."""
    values, n_features = rows.values, sums.shape[1]
    whole = n_features - n_features % simd.DOUBLE_LANES
    out = np.empty((rows.ids.size, sums.shape[0]))
    for i in range(out.shape[0]):
        start = rows.ids[i] * n_features
        for j in range(out.shape[1]):
            lanes = simd.splat(out, 0.0)
            for k in range(0, whole, simd.DOUBLE_LANES):
                value = simd.load_double(values, start + k)
                lanes = simd.fma(value, simd.load(sums, j * n_features + k), lanes)
            total = simd.total(lanes)
            for k in range(whole, n_features):
                total += element(values, start + k) * sums[j, k]
            out[i, j] = total
    return out
