"""Rows that are sorted lists of (key, value), where a key is any 64-bit integer."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramian._runtime import Array, jit


class SparseRows(NamedTuple):
    """Row i holds `keys[starts[i]:stops[i]]`, ascending, and as many values."""

    starts: Array
    stops: Array
    keys: Array
    values: Array

    @classmethod
    def from_csr(cls, matrix: Any) -> "SparseRows":
        """Copy a CSR matrix in canonical format."""
        offsets = matrix.indptr.astype(np.int64)
        values = matrix.data.astype(np.float64)
        return cls(offsets[:-1], offsets[1:], matrix.indices.astype(np.int64), values)

    @classmethod
    def from_dense(cls, matrix: Array) -> "SparseRows":
        offsets = np.zeros(len(matrix) + 1, np.int64)
        size = np.count_nonzero(matrix != 0) + 1
        keys, values = np.empty(size, np.int64), np.empty(size, matrix.dtype)
        _compress(matrix, offsets, keys, values)
        return cls(offsets[:-1], offsets[1:], keys[:-1], values[:-1])

    def to_dense(self, n_features: int) -> Array:
        matrix = np.zeros((len(self.starts), n_features), self.values.dtype)
        _expand(self, matrix)
        return matrix

    def take(self, ids: Array | slice) -> "SparseRows":
        # A slice with a step would otherwise have every loop compiled again.
        starts, stops = (
            np.ascontiguousarray(self.starts[ids]),
            np.ascontiguousarray(self.stops[ids]),
        )
        return SparseRows(starts, stops, self.keys, self.values)

    def n_stored(self) -> int:
        return int((self.stops - self.starts).sum())


@jit
def _compress(matrix: Array, offsets: Array, keys: Array, values: Array) -> None:
    size = 0
    for i in range(matrix.shape[0]):
        for k in range(matrix.shape[1]):
            # Writing first and advancing only past a nonzero needs no branch.
            keys[size] = k
            values[size] = matrix[i, k]
            size += matrix[i, k] != 0
        offsets[i + 1] = size


@jit
def _expand(rows: SparseRows, matrix: Array) -> None:
    for i in range(matrix.shape[0]):
        for at in range(rows.starts[i], rows.stops[i]):
            matrix[i, rows.keys[at]] = rows.values[at]


def count_keys(keys: Array, offsets: Array, amounts: Array | None = None) -> SparseRows:
    """Count the keys of each sample, or add up their `amounts`.

    Sample i has `keys[offsets[i]:offsets[i + 1]]`. Both arrays are int64, `offsets` starts at 0,
    and `keys` and the float64 `amounts` are overwritten.
    """
    for start, stop in pairwise(offsets.tolist()):
        row = keys[start:stop]
        if amounts is None:
            row.sort()
        else:
            order = row.argsort()
            row[:], amounts[start:stop] = row[order], amounts[start:stop][order]
    values = np.ones(len(keys)) if amounts is None else amounts
    ends = _merge_runs(keys, values, offsets)
    keys, values = keys[: ends[-1]], values[: ends[-1]]
    if 2 * ends[-1] < offsets[-1]:
        keys, values = keys.copy(), values.copy()
    return SparseRows(ends[:-1], ends[1:], keys, values)


@jit
def _merge_runs(keys: Array, values: Array, offsets: Array) -> Array:
    ends = np.zeros(offsets.size, np.int64)
    size = 0
    for i in range(offsets.size - 1):
        for at in range(offsets[i], offsets[i + 1]):
            if size > ends[i] and keys[size - 1] == keys[at]:
                values[size - 1] += values[at]
            else:
                keys[size], values[size] = keys[at], values[at]
                size += 1
        ends[i + 1] = size
    return ends
