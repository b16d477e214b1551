"""Forming and solving Newton's dense systems, in the calling thread.

BLAS and LAPACK would start threads inside ours, and round according to their number. A matrix here
is symmetric and means only its lower triangle. It is padded, so that the loops have no edges.
"""

import math

import numpy as np

from gramian._arrays import LINE, Rows, as_rows, element, fma, load_line, simd, store, zero_line
from gramian._runtime import Array, borrowing, helper, stop_if_cancelled

# A product takes so many samples at a time, and so many columns of them stay in the L2 cache.
_DEPTH, _COLUMNS = 128, 256
# Rows of the result that are held in registers.
_TILE = 6


def _padded(size: int) -> Array:
    # An odd number of lines, so that rows don't compete for one place in the cache.
    side = LINE * (((size + _TILE) // LINE + 1) | 1)
    return simd.aligned_zeros(side * side, np.float64).reshape(side, side)


@helper
def _place(column: int) -> int:
    """Where a column starts in the panels. Its entries follow a line apart."""
    return column * _DEPTH - column % LINE * (_DEPTH - 1)


@borrowing
def _pack(rows: Rows, ids: Array, roots: Array, panels: Array) -> None:
    """Scatter scaled rows into zeroed panels, each of one line's columns."""
    for k in range(len(ids)):
        start, root = rows.indptr[ids[k]], roots[k]
        length, j = rows.indptr[ids[k] + 1] - start, 0
        while len(rows.indices) == 0 and j + LINE <= length:
            store(panels, j * _DEPTH + k * LINE, load_line(rows.values, start + j) * root)
            j += LINE
        for at in range(j, length + 1):
            column, entry = rows.width, rows.bias
            if at < length:
                column = element(rows.indices, start + at) if len(rows.indices) else at
                entry = element(rows.values, start + at)
            panels[np.uint64(_place(column) + k * LINE)] = root * entry


@borrowing
def _add_panels(panels: Array, depth: int, size: int, out: Array, side: int) -> None:
    for left in range(0, size, _COLUMNS):
        for row in range(left, size, _TILE):
            x0, x1, x2 = _place(row), _place(row + 1), _place(row + 2)
            x3, x4, x5 = _place(row + 3), _place(row + 4), _place(row + 5)
            for column in range(left, min(min(left + _COLUMNS, row + _TILE), size), LINE):
                s0 = s1 = s2 = s3 = s4 = s5 = zero_line()
                for k in range(0, depth * LINE, LINE):
                    y = load_line(panels, column * _DEPTH + k)
                    s0 = fma(element(panels, x0 + k), y, s0)
                    s1 = fma(element(panels, x1 + k), y, s1)
                    s2 = fma(element(panels, x2 + k), y, s2)
                    s3 = fma(element(panels, x3 + k), y, s3)
                    s4 = fma(element(panels, x4 + k), y, s4)
                    s5 = fma(element(panels, x5 + k), y, s5)
                at = row * side + column
                for sums in (s0, s1, s2, s3, s4, s5):
                    store(out, at, sums + load_line(out, at))
                    at += side


def _add_moments(rows: Rows, ids: Array, factors: Array, out: Array) -> None:
    size, roots = rows.width + 1, np.sqrt(factors)
    panels = simd.aligned_zeros((size + _TILE + LINE) * _DEPTH, np.float64)
    for start in range(0, len(ids), _DEPTH):
        stop_if_cancelled()
        if not rows.is_dense:
            panels.fill(0.0)
        _pack(rows, some := ids[start : start + _DEPTH], roots[start:], panels)
        _add_panels(panels, len(some), size, out.reshape(-1), len(out))


def moments(rows: Rows, ids: Array, factors: Array) -> Array:
    """Σ factor·xxᵀ over some rows. No factor is negative."""
    _add_moments(rows, ids, factors, out := _padded(size := rows.width + 1))
    return out[:size, :size]


@borrowing
def _eliminate(work: Array, side: int, vector: Array, start: int, stop: int) -> bool:
    """Turn these rows of −A into those of L, where A = LᵀL, and say whether A allowed it.

    From the last row up, every loop runs along rows. The vector goes along: it ends as L⁻ᵀ times
    itself, and after row 0 as the solution.
    """
    for k in range(stop - 1, start - 1, -1):
        row = k * side
        for below in range(row + side, stop * side, side):
            factor = element(work, below + k)
            for j in range(0, k + 1, LINE):
                line = fma(load_line(work, below + j), factor, load_line(work, row + j))
                store(work, row + j, line)
        if not element(work, row + k) < 0:
            return False
        work[row + k] = pivot = math.sqrt(-element(work, row + k))
        vector[k] = share = vector[k] / pivot
        for j in range(k):
            work[np.uint64(row + j)] = entry = element(work, row + j) * (-1.0 / pivot)
            vector[np.uint64(j)] -= share * entry
    for k in range(0 if start else len(vector)):
        rest = vector[k]
        for j in range(k):
            rest -= element(work, k * side + j) * element(vector, j)
        vector[k] = rest / element(work, k * side + k)
    return True


def solve_positive(matrix: Array, diagonal: Array, vector: Array) -> Array:
    """Solve with matrix + diag(diagonal), damped if rounding has made that indefinite."""
    diagonal, size = diagonal + matrix.diagonal(), len(vector)
    for damping in (1e-15, 1e-12, 1e-9, 1e-6, 1e-3):
        work, solution, stop = _padded(size), vector.copy(), size
        np.fill_diagonal(np.negative(matrix, work[:size, :size]), -diagonal * (1 + damping))
        while _eliminate(work.ravel(), len(work), solution, start := max(stop - _DEPTH, 0), stop):
            if not start:
                return solution
            done = as_rows(work[start:stop, :start], 0.0)
            _add_moments(done, np.arange(_DEPTH), np.ones(_DEPTH), work)
            stop = start
    return vector / diagonal
