"""The encoding of samples whose kernel values are already in a matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gramian._arrays import Ids, add_rows, gather, read_only
from gramian._gram.encoding import Encoding, Fill, Score
from gramian._runtime import Array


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
