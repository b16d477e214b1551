"""Small loops on dense arrays, which start no threads as BLAS would."""

import numpy as np

from gramian._arrays import simd
from gramian._runtime import Array, jit


def read_only(values: Array) -> Array:
    """A view that compiles like a memory-mapped file, so that one machine code serves both."""
    view = values.view()
    view.flags.writeable = False
    return view


@jit
def gather(values: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[i, j] = values[rows[i], columns[j]], leaving row i alone where rows[i] < 0."""
    for i in range(rows.size):
        if rows[i] >= 0:
            start = rows[i] * values.shape[1]
            for j in range(columns.size):
                out[i, j] = simd.element(values, start + columns[j])


@jit
def add_rows(values: Array, rows: Array, weights: Array, out: Array, start: int, stop: int) -> None:
    """out[start:stop] += weights @ values[rows, start:stop], in float64."""
    whole = stop - (stop - start) % simd.DOUBLE_LANES
    for i in range(rows.size):
        offset, weight = rows[i] * values.shape[1], weights[i]
        for at in range(start, whole, simd.DOUBLE_LANES):
            value = simd.load_double(values, offset + at)
            simd.store(out, at, simd.fma(value, weight, simd.load(out, at)))
        for at in range(whole, stop):
            out[at] = simd.fma(weight, values[rows[i], at], out[at])


@jit
def times_transposed(left: Array, right: Array) -> Array:
    """`left @ right.T` in float64. BLAS would start threads of its own inside ours."""
    size = left.shape[1]
    whole = size - size % simd.DOUBLE_LANES
    out = np.empty((left.shape[0], right.shape[0]))
    for i in range(left.shape[0]):
        for j in range(right.shape[0]):
            lanes = simd.splat(out, 0.0)
            for at in range(0, whole, simd.DOUBLE_LANES):
                value = simd.load_double(left, i * size + at)
                lanes = simd.fma(value, simd.load(right, j * size + at), lanes)
            total = simd.total(lanes)
            for at in range(whole, size):
                total += left[i, at] * right[j, at]
            out[i, j] = total
    return out


def inner(a: Array, b: Array) -> float:
    """A dot product that wakes no BLAS threads, and so doesn't depend on their number."""
    return float(np.einsum("i,i->", a, b))
