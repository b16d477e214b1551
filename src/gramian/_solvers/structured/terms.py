"""Joint features as short lists of terms, and their products with the weights.

A term (row, offset, coefficient) stands for a multiple of one row of a feature matrix, laid into
the weights from `offset` on. So a wrong tag costs two terms however many features its token has.
The row `UNIT` is the single number 1.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike

from gramian._arrays import (
    DOUBLE_LANES,
    Rows,
    aligned_zeros,
    as_rows,
    element,
    fma,
    load,
    splat,
    store,
    total,
)
from gramian._runtime import Array, borrowing, helper

UNIT = -1
_NO_ROWS = np.empty((0, 0))

# For constants. numba compiles a function a second time if it is passed a plain literal.
int64: Any = np.int64


class StridedRows(NamedTuple):
    """A feature matrix, whose column j meets the weight at offset + stride * j if it is sparse.

    A stride of 0 marks a dense one, whose column j meets the weight at offset + j.
    """

    matrix: Rows
    stride: int


class Terms(NamedTuple):
    """Room for terms. The same row and offset may occur several times."""

    rows: Array
    offsets: Array
    coefficients: Array


def plain(array: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """The one kind of array that the loops are compiled for."""
    return np.require(array, dtype, ["C", "W", "A", "E"])


def new_weights(size: int) -> Array:
    """Zeros that start on a cache line, where long dense rows meet them faster."""
    return aligned_zeros(size, np.float64)


def make_rows(X: Any = _NO_ROWS, stride: int = 1) -> StridedRows:
    if sp.issparse(X):
        return StridedRows(as_rows(X.tocsr().astype(np.float64, copy=False), 0.0), int(stride))
    return StridedRows(as_rows(plain(X), 0.0), 0)


def make_terms(size: int) -> Terms:
    return Terms(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))


@helper
def put(terms: Terms, count: int, row: int, offset: int, coefficient: float) -> int:
    """Write a term after the first `count`, and return the new count."""
    terms.rows[count] = row
    terms.offsets[count] = offset
    terms.coefficients[count] = coefficient
    return count + 1


@helper
def row_dot(rows: StridedRows, row: int, w: Array, offset: int) -> float:
    if row == UNIT:
        return element(w, offset)
    X, result = rows.matrix, 0.0
    if rows.stride:
        for p in range(element(X.indptr, row), element(X.indptr, row + 1)):
            weight = element(w, offset + rows.stride * element(X.indices, p))
            result += element(X.values, p) * weight
        return result
    width = X.width
    whole = width - width % DOUBLE_LANES
    sums = splat(w, 0.0)
    for j in range(0, whole, DOUBLE_LANES):
        sums = fma(load(X.values, row * width + j), load(w, offset + j), sums)
    for j in range(whole, width):
        result += element(X.values, row * width + j) * element(w, offset + j)
    return result + total(sums)


@helper
def row_add(rows: StridedRows, row: int, factor: float, w: Array, offset: int) -> None:
    X = rows.matrix
    if row == UNIT:
        w[offset] += factor
    elif rows.stride:
        for p in range(element(X.indptr, row), element(X.indptr, row + 1)):
            # An unsigned index is spared the test for a negative one.
            at = np.uint64(offset + rows.stride * element(X.indices, p))
            w[at] += factor * element(X.values, p)
    else:
        width = X.width
        whole = width - width % DOUBLE_LANES
        for j in range(0, whole, DOUBLE_LANES):
            piece = load(X.values, row * width + j)
            store(w, offset + j, fma(piece, factor, load(w, offset + j)))
        for j in range(whole, width):
            w[offset + j] += factor * element(X.values, row * width + j)


@borrowing
def dot(rows: StridedRows, terms: Terms, count: int, w: Array, products: Array) -> float:
    """The product of the terms' sum with w. Each row's own product is left in `products`."""
    result = 0.0
    for t in range(count):
        products[t] = row_dot(rows, terms.rows[t], w, terms.offsets[t])
        result += terms.coefficients[t] * products[t]
    return result


@borrowing
def add(rows: StridedRows, terms: Terms, count: int, factor: float, w: Array) -> None:
    for t in range(count):
        if terms.coefficients[t] != 0.0:
            row_add(rows, terms.rows[t], factor * terms.coefficients[t], w, terms.offsets[t])


@borrowing
def erase(rows: StridedRows, terms: Terms, count: int, w: Array) -> None:
    """Zero the weights that `add` touches. Subtracting again would leave its rounding errors."""
    X = rows.matrix
    for t in range(count):
        row, offset = terms.rows[t], terms.offsets[t]
        if terms.coefficients[t] == 0.0:
            continue
        if row == UNIT:
            w[offset] = 0.0
        elif rows.stride:
            for p in range(element(X.indptr, row), element(X.indptr, row + 1)):
                w[np.uint64(offset + rows.stride * element(X.indices, p))] = 0.0
        else:
            for j in range(X.width):
                w[np.uint64(offset + j)] = 0.0


@borrowing
def clip(v: Array, lower: Array, w: Array) -> None:
    """Set w = max(v, lower). Where there are no bounds, w and v are one array."""
    for j in range(len(lower)):
        w[j] = max(v[j], lower[j])
