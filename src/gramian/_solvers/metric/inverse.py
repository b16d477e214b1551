"""Inverses and products of small matrices, for our own threads, in which LAPACK must not run.

Matrices are float64 and C-contiguous, may have spare columns, and are a whole number of vectors
wide. Rows are taken four at a time.
"""

from typing import Any

import numpy as np

from gramian._arrays import element, fma, simd
from gramian._runtime import Array, borrowing

PANEL = 4
# For a literal argument, numba would compile the function that is called once more.
_ZERO: Any = np.int64(0)
_ONE: Any = np.int64(1)


@borrowing
def add_panel(
    out: Array,
    row: int,
    columns: tuple[int, int],
    left: Array,
    right: Array,
    terms: tuple[int, int],
    sign: float,
    slope: int,
) -> None:
    """Add sign Σ_k left[k, i] right[k, j] to out[i, j], for the four i from `row`.

    `columns` and `terms` are the ranges of j and k. A `slope` of 1 says that `right` is lower
    triangular, and 0 that it is full.
    """
    across, down, stride = left.shape[1], right.shape[1], out.shape[1]
    for column in range(columns[0], columns[1], simd.DOUBLE_LANES):
        s0 = s1 = s2 = s3 = simd.splat(out, 0.0)
        for k in range(max(terms[0], slope * column), terms[1]):
            y, x = simd.load(right, k * down + column), k * across + row
            s0 = fma(element(left, x), y, s0)
            s1 = fma(element(left, x + 1), y, s1)
            s2 = fma(element(left, x + 2), y, s2)
            s3 = fma(element(left, x + 3), y, s3)
        at = row * stride + column
        for sums in (s0, s1, s2, s3):
            simd.store(out, at, fma(sums, sign, simd.load(out, at)))
            at += stride


@borrowing
def clear(matrix: Array) -> None:
    for at in range(0, matrix.size, simd.DOUBLE_LANES):
        simd.store(matrix, at, simd.splat(matrix, 0.0))


@borrowing
def mirror(matrix: Array) -> None:
    """Copy the lower triangle to the upper."""
    for top in range(0, len(matrix), 8):
        for j in range(top + 8):
            for i in range(max(top, j + 1), top + 8):
                matrix[j, i] = matrix[i, j]


@borrowing
def _finish_row(matrix: Array, row: int, start: int, stop: int, upper: Array, scale: float) -> None:
    """Eliminate the earlier rows of its panel from a row, and scale it."""
    stride = matrix.shape[1]
    for column in range(start, stop, simd.DOUBLE_LANES):
        value = simd.load(matrix, row * stride + column)
        for k in range(row - row % PANEL, row):
            value = fma(-upper[k, row], simd.load(matrix, k * stride + column), value)
        simd.store(matrix, row * stride + column, value * scale)


@borrowing
def invert(matrix: Array, lower: Array) -> None:
    """Replace a positive definite matrix, given by its upper triangle, by its inverse.

    The row operations that turn it into U, where it equals UᵀU, turn the identity in `lower` into
    U⁻ᵀ. That takes size³ operations in all.
    """
    size = len(matrix)
    clear(lower)
    for top in range(0, size, PANEL):
        start, stop = top - top % simd.DOUBLE_LANES, top + PANEL
        add_panel(matrix, top, (start, size), matrix, matrix, (_ZERO, top), -1.0, _ZERO)
        add_panel(lower, top, (_ZERO, top), matrix, lower, (_ZERO, top), -1.0, _ONE)
        for row in range(top, stop):
            pivot = matrix[row, row]
            for k in range(top, row):
                pivot -= matrix[k, row] * matrix[k, row]
            lower[row, row] = 1.0
            _finish_row(lower, row, _ZERO, stop, matrix, 1 / np.sqrt(pivot))
            _finish_row(matrix, row, start, size, matrix, 1 / np.sqrt(pivot))
            for column in range(start, row):
                matrix[row, column] = 0.0
    clear(matrix)
    for top in range(0, size, PANEL):
        add_panel(matrix, top, (_ZERO, top + PANEL), lower, lower, (top, size), 1.0, _ZERO)
    mirror(matrix)


@borrowing
def add_product(out: Array, left: Array, right: Array, width: int, lower: bool) -> None:
    """Add `left.T @ right` to the first columns of `out`, or to its `lower` triangle at least."""
    for top in range(0, len(out), PANEL):
        stop = top + PANEL if lower else width
        add_panel(out, top, (_ZERO, stop), left, right, (_ZERO, len(right)), 1.0, _ZERO)
