"""Matrix products that run on our own threads.

They alternate with kernel evaluations tile by tile, where the BLAS would start threads inside
ours. Each entry adds its terms in a fixed order, so it doesn't depend on how rows were batched.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from gramian._arrays import element, fma, simd
from gramian._runtime import Array, Resources, jit

MULTIPLY_ADD_COST = 0.03
"""Rough nanoseconds, on one thread."""

# So many rows by so many terms of the left factor stay in L2 while the panels pass over them.
_ROWS = 96
_DEPTH = 256


class RightFactor:
    """A matrix, regrouped into panels one vector wide for products `left @ matrix`.

    If it is `upper` triangular, half the work is skipped.
    """

    def __init__(self, matrix: Array, dtype: DTypeLike = np.float64, upper: bool = False) -> None:
        self.depth, self.width = matrix.shape
        self.dtype, self.upper = np.dtype(dtype), upper
        lanes = simd.VECTOR_BYTES // self.dtype.itemsize
        n_panels = -(-self.width // lanes)
        self.panels = simd.aligned_zeros(n_panels * self.depth * lanes, self.dtype)
        for number, panel in enumerate(self.panels.reshape(n_panels, self.depth, lanes)):
            columns = matrix[:, number * lanes : (number + 1) * lanes]
            panel[:, : columns.shape[1]] = columns

    def multiply(self, left: Array, out: Array, add: bool = False) -> None:
        """Set `out` to `left @ matrix`, or `add` that to it, in this thread.

        `out` has contiguous rows, doesn't overlap `left`, and may leave out the last columns.
        """
        if (
            left.shape != (len(out), self.depth)
            or out.shape[1] > self.width
            or out.dtype != self.dtype
            or not _has_contiguous_rows(out)
        ):
            raise ValueError("The shapes or layouts of a matrix product don't agree.")
        if left.dtype != self.dtype or not _has_contiguous_rows(left):
            left = np.array(left, self.dtype, order="C")
        if left.size and out.size:
            shape = (len(out), self.depth, out.shape[1])
            _multiply(*_flat(left), self.panels, *_flat(out), *shape, self.upper, add)
        elif not add:
            out[...] = 0


def _has_contiguous_rows(matrix: Array) -> bool:
    if not (matrix.flags.writeable and matrix.flags.aligned):
        return False
    return matrix.flags.c_contiguous or (matrix.strides[1] == matrix.itemsize <= matrix.strides[0])


def _flat(matrix: Array) -> tuple[Array, int]:
    """The memory that a view spans and its row stride, so that all views share one compilation."""
    if matrix.flags.c_contiguous:
        return matrix.reshape(-1), matrix.shape[1]
    stride = matrix.strides[0] // matrix.itemsize
    size = (len(matrix) - 1) * stride + matrix.shape[1]
    return as_strided(matrix, (size,), (matrix.itemsize,)), stride


def product(left: Array, right: Array, resources: Resources) -> Array:
    """`left @ right` in float64."""
    factor, out = RightFactor(right), np.empty((len(left), right.shape[1]))

    def task(part: slice) -> None:
        factor.multiply(left[part], out[part])

    resources.split(task, len(left), factor.width, MULTIPLY_ADD_COST * max(factor.depth, 1))
    return out


def add_lower_moments(rows: Array, out: Array, resources: Resources) -> None:
    """Add `rows.T @ rows` to the lower triangle of `out`. The rest of it becomes meaningless."""
    factor = RightFactor(rows)

    def task(part: slice) -> None:
        # The longest rows go first, so that the threads finish together.
        stop = factor.width - part.start
        for top in range(factor.width - part.stop, stop, _ROWS):
            some = slice(top, min(top + _ROWS, stop))
            factor.multiply(rows[:, some].T, out[some, : some.stop], add=True)

    resources.split(task, factor.width, factor.width, MULTIPLY_ADD_COST * len(rows))


@jit
def _multiply(
    left: Array,
    left_stride: int,
    panels: Array,
    out: Array,
    out_stride: int,
    n_rows: int,
    depth: int,
    n_columns: int,
    upper: bool,
    add: bool,
) -> None:
    lanes = simd.lanes(out)
    sums = np.empty(6 * lanes, out.dtype)
    last = (n_rows - 1) * left_stride
    for top in range(0, n_rows, _ROWS):
        for front in range(0, depth, _DEPTH):
            keep = add or front > 0
            for column in range(front if upper else 0, n_columns, lanes):
                back = min(front + _DEPTH, min(depth, column + lanes) if upper else depth)
                width = min(lanes, n_columns - column)
                for row in range(top, min(top + _ROWS, n_rows), 6):
                    # Past the end, the last row stands in.
                    x0 = row * left_stride
                    x1 = min(x0 + left_stride, last)
                    x2 = min(x1 + left_stride, last)
                    x3 = min(x2 + left_stride, last)
                    x4 = min(x3 + left_stride, last)
                    x5 = min(x4 + left_stride, last)
                    s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(out, 0.0)
                    for k in range(front, back):
                        y = simd.load(panels, column * depth + k * lanes)
                        s0 = fma(element(left, x0 + k), y, s0)
                        s1 = fma(element(left, x1 + k), y, s1)
                        s2 = fma(element(left, x2 + k), y, s2)
                        s3 = fma(element(left, x3 + k), y, s3)
                        s4 = fma(element(left, x4 + k), y, s4)
                        s5 = fma(element(left, x5 + k), y, s5)
                    simd.store(sums, 0, s0)
                    simd.store(sums, lanes, s1)
                    simd.store(sums, 2 * lanes, s2)
                    simd.store(sums, 3 * lanes, s3)
                    simd.store(sums, 4 * lanes, s4)
                    simd.store(sums, 5 * lanes, s5)
                    for i in range(min(6, n_rows - row)):
                        at = (row + i) * out_stride + column
                        if width == lanes:
                            value = simd.load(sums, i * lanes)
                            simd.store(out, at, value + simd.load(out, at) if keep else value)
                        else:
                            for j in range(width):
                                entry = sums[i * lanes + j]
                                out[at + j] = entry + out[at + j] if keep else entry
