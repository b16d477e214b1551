"""Sums of terms between dense rows, by a register-blocked loop.

Distances come from direct subtraction, so no shift, outlier or distant cluster costs accuracy.
Every entry adds its terms in the same order, so a matrix is exactly symmetric and does not
depend on how it was tiled.
"""

import numpy as np

from gramian._arrays import element, simd
from gramian._gram.loops.forms import Term, add_term
from gramian._gram.loops.tiles import Sink, drain
from gramian._runtime import TILE_ROWS, Array, jit

_TILE_COLUMNS = 512


class DenseIndex:
    """Rows regrouped into panels, in which one vector holds one feature of consecutive rows."""

    def __init__(self, rows: Array) -> None:
        self.size = len(rows)
        self.panels = simd.aligned_zeros(simd.padded(self.size) * rows.shape[1], rows.dtype)
        _pack(rows, self.panels)

    def sweep(self, term: Term, rows: Array, sink: Sink) -> None:
        _sweep(term, rows, self.panels, self.size, sink)


@jit
def _pack(rows: Array, panels: Array) -> None:
    lanes = simd.lanes(rows)
    n_rows, n_features = rows.shape
    for i in range(n_rows):
        start = (i - i % lanes) * n_features + i % lanes
        for k in range(n_features):
            panels[start + k * lanes] = rows[i, k]


@jit
def _sweep(term: Term, rows: Array, panels: Array, n_columns: int, sink: Sink) -> None:
    lanes = simd.lanes(rows)
    n_rows, n_features = rows.shape
    # The odd stride keeps the tile's rows out of each other's cache sets.
    stride = _TILE_COLUMNS + 16
    tile = np.empty((TILE_ROWS, stride), rows.dtype)
    last = (n_rows - 1) * n_features
    for top in range(0, n_rows, TILE_ROWS):
        height = min(TILE_ROWS, n_rows - top)
        for left in range(0, n_columns, _TILE_COLUMNS):
            width = min(_TILE_COLUMNS, n_columns - left)
            for column in range(0, width, lanes):
                panel = (left + column) * n_features
                for row in range(0, height, 6):
                    # Past the end, the last row stands in.
                    x0 = (top + row) * n_features
                    x1 = min(x0 + n_features, last)
                    x2 = min(x1 + n_features, last)
                    x3 = min(x2 + n_features, last)
                    x4 = min(x3 + n_features, last)
                    x5 = min(x4 + n_features, last)
                    s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(rows, 0.0)
                    for k in range(n_features):
                        y = simd.load(panels, panel + k * lanes)
                        s0 = add_term(term, s0, element(rows, x0 + k), y)
                        s1 = add_term(term, s1, element(rows, x1 + k), y)
                        s2 = add_term(term, s2, element(rows, x2 + k), y)
                        s3 = add_term(term, s3, element(rows, x3 + k), y)
                        s4 = add_term(term, s4, element(rows, x4 + k), y)
                        s5 = add_term(term, s5, element(rows, x5 + k), y)
                    at = row * stride + column
                    simd.store(tile, at, s0)
                    simd.store(tile, at + stride, s1)
                    simd.store(tile, at + 2 * stride, s2)
                    simd.store(tile, at + 3 * stride, s3)
                    simd.store(tile, at + 4 * stride, s4)
                    simd.store(tile, at + 5 * stride, s5)
            drain(sink, tile, top, height, left, width)
