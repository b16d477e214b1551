"""The encoding of samples whose kernel values are already in a matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gramian._core import simd
from gramian._core.encoding import Encoding, Fill, Ids, Score
from gramian._core.jit import Array, jit


@dataclass(eq=False)
class Matrix(Encoding):
    """Sample i is row `ids[i]` of `values`, and column `ids[i]` of any matrix it is compared to.

    Samples are compared within one matrix only if it is symmetric.
    """

    kernel: object
    values: Array
    ids: Array
    cost = 0.5

    @classmethod
    def of(cls, kernel: object, values: Array) -> Self:
        return cls(kernel, read_only(np.ascontiguousarray(values)), np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, ids: Ids) -> Self:
        return type(self)(self.kernel, self.values, self.ids[ids])

    def diag(self) -> Array:
        return self.values[self.ids, self.ids].astype(np.float64)

    def index(self) -> Fill:
        return lambda rows, out: gather(rows.values, rows.ids, self.ids, out)

    def scorer(self, weights: Array) -> Score:
        by_rows = super().scorer(weights)
        if weights.shape[1] > 1:
            return by_rows
        vector = weights[:, 0].copy()

        def score(rows: Matrix) -> Array:
            if rows.values is not self.values:
                return by_rows(rows)
            # A few whole rows are far quicker to read than a few entries of every row.
            sums = np.zeros(self.values.shape[1])
            add_rows(self.values, self.ids, vector, sums, rows.ids.min(), rows.ids.max() + 1)
            return sums[rows.ids, None]

        return score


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
