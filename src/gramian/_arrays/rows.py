"""Dense or sparse samples behind one interface, and products with them.

A weight vector is float64, with an entry for each column and a last one for the constant feature.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._arrays.dense import read_only
from gramian._arrays.lines import LINE, load_line, prefetch, zero_line
from gramian._arrays.simd import element, fma, maximum, minimum, store, total
from gramian._runtime import Array, borrowing, helper, stop_if_cancelled

# A compiled call handles about this many entries, so that Ctrl-C is seen.
SLICE = 1 << 25
MAX_WIDTH = 2**31 - 2


class Rows(NamedTuple):
    """CSR rows with distinct indices in any order, or dense rows if there are no `indices`.

    Every row has one more feature, equal to `bias`.
    """

    values: Array
    indices: Array
    indptr: Array
    width: int
    bias: float

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def work(self) -> int:
        """The cost of a pass, in entries."""
        return int(self.indptr[-1] - self.indptr[0]) + 8 * self.n_rows

    @property
    def is_dense(self) -> bool:
        return not len(self.indices) and len(self.values) > 0

    def matrix(self, ids: Array) -> Any:
        """Some rows as a float64 array or sparse array, with the constant feature."""
        constant = np.full((len(ids), 1), self.bias)
        if self.is_dense:
            return np.hstack([self.values.reshape(-1, self.width)[ids], constant])
        lengths = self.indptr[ids + 1] - self.indptr[ids]
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        at = np.arange(indptr[-1]) + np.repeat(self.indptr[ids] - indptr[:-1], lengths)
        some = sp.csr_array((self.values[at], self.indices[at], indptr), (len(ids), self.width))
        return sp.hstack([some, sp.csr_array(constant)], "csr")


def sparse_rows(values: Array, indices: Array, indptr: Array, width: int, bias: float) -> Rows:
    """Wrap CSR arrays unchecked. float32 or float64 values and int32 indices are not copied."""
    if width > MAX_WIDTH:
        raise ValueError(f"X has {width:,} features, and the limit is {MAX_WIDTH:,}.")
    parts = ((values, values.dtype), (indices, np.int32), (indptr, np.int64))
    values, indices, indptr = (read_only(np.ascontiguousarray(*part)) for part in parts)
    return Rows(values, indices, indptr, int(width), float(bias))


def as_rows(X: Any, bias: float) -> Rows:
    """Wrap a CSR matrix without duplicates, or a 2-D array, of floats."""
    if sp.issparse(X):
        return sparse_rows(X.data, X.indices, X.indptr, X.shape[1], bias)
    indptr = np.arange(len(X) + 1) * X.shape[1]
    return sparse_rows(X.ravel(), np.empty(0, np.int32), indptr, X.shape[1], bias)


@helper
def _shrunk(number: float, threshold: float) -> float:
    return number - minimum(maximum(number, -threshold), threshold)


@helper
def dot_row(rows: Rows, i: int, vector: Array, threshold: float) -> float:
    """Row i times the vector, after moving the vector's entries `threshold` towards zero."""
    values, indices = rows.values, rows.indices
    at, end = element(rows.indptr, i), element(rows.indptr, i + 1)
    first, second = rows.bias * _shrunk(element(vector, rows.width), threshold), 0.0
    if len(indices) == 0:
        sums, j = zero_line(), 0
        while at + j + LINE <= end:
            line = load_line(vector, j)
            if threshold > 0:
                line = line - minimum(maximum(line, -threshold), threshold)
            sums = fma(load_line(values, at + j), line, sums)
            j += LINE
        while at + j < end:
            first = fma(_shrunk(element(vector, j), threshold), element(values, at + j), first)
            j += 1
        return first + total(sums)
    if threshold == 0:
        while at + 1 < end:
            first = fma(element(vector, element(indices, at)), element(values, at), first)
            second = fma(element(vector, element(indices, at + 1)), element(values, at + 1), second)
            at += 2
    while at < end:
        weight = _shrunk(element(vector, element(indices, at)), threshold)
        first = fma(weight, element(values, at), first)
        at += 1
    return first + second


@helper
def add_row(rows: Rows, i: int, factor: float, vector: Array) -> None:
    """Add a multiple of row i to the vector."""
    values, indices = rows.values, rows.indices
    at, end = element(rows.indptr, i), element(rows.indptr, i + 1)
    vector[np.uint64(rows.width)] += factor * rows.bias
    if len(indices) == 0:
        j = 0
        while at + j + LINE <= end:
            store(vector, j, fma(load_line(values, at + j), factor, load_line(vector, j)))
            j += LINE
        while at + j < end:
            vector[np.uint64(j)] += factor * element(values, at + j)
            j += 1
        return
    while at < end:
        vector[np.uint32(element(indices, at))] += factor * element(values, at)
        at += 1


@helper
def fetch_row(rows: Rows, i: int) -> None:
    """Start to bring the head of row i into the cache."""
    at = element(rows.indptr, i)
    end = min(element(rows.indptr, i + 1), at + 96)
    while at < end + 8:
        prefetch(rows.values, at)
        prefetch(rows.values, at + 8)
        if len(rows.indices):
            prefetch(rows.indices, at)
        at += 16


@borrowing
def _multiply(rows: Rows, ids: Array, vector: Array, out: Array) -> None:
    for k in range(len(ids)):
        out[k] = dot_row(rows, ids[k], vector, 0.0)


@borrowing
def _combine(rows: Rows, ids: Array, factors: Array, out: Array) -> None:
    for k in range(len(ids)):
        if factors[k] != 0:
            add_row(rows, ids[k], factors[k], out)


@borrowing
def _square_norms(rows: Rows, ids: Array, out: Array) -> None:
    for k in range(len(ids)):
        at, end = rows.indptr[ids[k]], rows.indptr[ids[k] + 1]
        sums, rest = zero_line(), rows.bias * rows.bias
        while at + LINE <= end:
            sums = fma(load_line(rows.values, at), load_line(rows.values, at), sums)
            at += LINE
        while at < end:
            rest += np.float64(element(rows.values, at)) ** 2
            at += 1
        out[k] = rest + total(sums)


def slices(rows: Rows, count: int, repeats: float = 1.0) -> Iterator[slice]:
    """Cut a list of rows into pieces that take a moment each."""
    size = max(int(SLICE * rows.n_rows / max(rows.work * repeats, 1)), 1)
    for start in range(0, count, size):
        stop_if_cancelled()
        yield slice(start, start + size)


def multiply(rows: Rows, vector: Array, ids: Array | None = None) -> Array:
    """X[ids] @ vector."""
    ids = np.arange(rows.n_rows) if ids is None else ids
    out = np.empty(len(ids))
    for some in slices(rows, len(ids)):
        _multiply(rows, ids[some], vector, out[some])
    return out


def combine(rows: Rows, factors: Array, ids: Array | None = None) -> Array:
    """factors @ X[ids]."""
    ids = np.arange(rows.n_rows) if ids is None else ids
    out = np.zeros(rows.width + 1)
    for some in slices(rows, len(ids)):
        _combine(rows, ids[some], factors[some], out)
    return out


def square_norms(rows: Rows) -> Array:
    ids, out = np.arange(rows.n_rows), np.empty(rows.n_rows)
    for some in slices(rows, len(ids)):
        _square_norms(rows, ids[some], out[some])
    if not np.isfinite(out).all():
        raise ValueError("A sample's squared norm overflows. Scale the data.")
    return out


@borrowing
def _renumber(indices: Array, numbers: Array, columns: Array, n_used: int, out: Array) -> int:
    last = len(indices) - 1
    for at in range(len(indices)):
        prefetch(numbers, element(indices, min(at + 24, last)))
        column = np.uint32(indices[at])
        if numbers[column] == 0:
            columns[n_used] = column
            n_used += 1
            numbers[column] = n_used
        out[at] = numbers[column] - 1
    return n_used


def compact(rows: Rows) -> tuple[Rows, Array]:
    """Keep only the columns in use, and return their places in a weight vector too.

    They are numbered as they appear, which puts the common ones side by side in the cache.
    """
    numbers = np.zeros(rows.width, np.int32)
    columns = np.empty(min(rows.width, len(rows.indices)), np.int32)
    indices, n_used = np.empty_like(rows.indices), 0
    for start in range(0, len(indices), SLICE):
        some = slice(start, start + SLICE)
        n_used = _renumber(rows.indices[some], numbers, columns, n_used, indices[some])
    narrow = rows._replace(indices=read_only(indices), width=n_used)
    return narrow, np.append(columns[:n_used], rows.width)
