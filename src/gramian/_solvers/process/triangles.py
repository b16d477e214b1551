"""Small Cholesky factors, for use inside our threads, where LAPACK would nest its own.

Matrices have a multiple of `ROWS` rows, and their rows are padded to whole vectors.
"""

from typing import Any

import numpy as np

from gramian._arrays import element, fma, simd
from gramian._runtime import Array, borrowing

ROWS = 4

# Constants are passed as NumPy's scalars, since numba would compile again for each literal.


@borrowing
def _subtract(
    out: Array,
    top: int,
    left: Any,
    weights: Array,
    upright: Any,
    rows: Array,
    start: Any,
    stop: int,
) -> None:
    """From four rows of `out`, from the column `left` on, take combinations of `rows[start:stop]`.

    Their weights are the same four rows of `weights` if `upright`, and otherwise its columns.
    """
    width = out.shape[1]
    down, across = (weights.shape[1], 1) if upright else (1, weights.shape[1])
    for column in range(left - left % simd.DOUBLE_LANES, width, simd.DOUBLE_LANES):
        s0 = s1 = s2 = s3 = simd.splat(out, 0.0)
        for k in range(start, stop):
            y, at = simd.load(rows, k * width + column), top * down + k * across
            s0 = fma(element(weights, at), y, s0)
            s1 = fma(element(weights, at + down), y, s1)
            s2 = fma(element(weights, at + 2 * down), y, s2)
            s3 = fma(element(weights, at + 3 * down), y, s3)
        at = top * width + column
        simd.store(out, at, simd.load(out, at) - s0)
        simd.store(out, at + width, simd.load(out, at + width) - s1)
        simd.store(out, at + 2 * width, simd.load(out, at + 2 * width) - s2)
        simd.store(out, at + 3 * width, simd.load(out, at + 3 * width) - s3)


@borrowing
def _combine(out: Array, row: int, own: float, other: int, weight: float, left: Any) -> None:
    """out[row] = own out[row] + weight out[other], from the vector with the column `left` on."""
    width = out.shape[1]
    for at in range(left - left % simd.DOUBLE_LANES, width, simd.DOUBLE_LANES):
        value = simd.load(out, row * width + at) * own
        simd.store(out, row * width + at, fma(simd.load(out, other * width + at), weight, value))


@borrowing
def factorise(matrix: Array) -> bool:
    """Turn [A, B] into [U, U⁻ᵀ B], where Uᵀ U = A, if A is definite. Below U is left garbage."""
    for top in range(0, len(matrix), ROWS):
        _subtract(matrix, top, top, matrix, np.bool_(False), matrix, np.intp(0), top)
        for row in range(top, top + ROWS):
            for other in range(top, row):
                _combine(matrix, row, 1.0, other, -matrix[other, row], top)
            if not 0 < matrix[row, row] < np.inf:
                return False
            _combine(matrix, row, 1 / np.sqrt(matrix[row, row]), row, 0.0, top)
    return True


@borrowing
def solve_upper(upper: Array, right: Array) -> None:
    """Turn `right` into U⁻¹ right."""
    size, first = len(upper), np.intp(0)
    for top in range(size - ROWS, -1, -ROWS):
        _subtract(right, top, first, upper, np.bool_(True), right, top + ROWS, size)
        for row in range(top + ROWS - 1, top - 1, -1):
            for other in range(row + 1, top + ROWS):
                _combine(right, row, 1.0, other, -upper[row, other], first)
            _combine(right, row, 1 / upper[row, row], row, 0.0, first)


@borrowing
def subtract_product(out: Array, left: Array, right: Array) -> None:
    """out −= left[:, :len(right)] @ right."""
    for top in range(0, len(out), ROWS):
        _subtract(out, top, np.intp(0), left, np.bool_(True), right, np.intp(0), len(right))
