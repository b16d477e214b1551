"""Sums over features for pairs of rows: inner products, distances and any other term."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramian._data import Samples, dense, take_table
from gramian._runtime import Array
from gramian.export._onnx._graph import BATCH_ENTRIES, Value

Term = Callable[[Value, Value], Value]

# An expanded squared distance below this share of the row's norm has lost four digits.
_CANCELLED = 1e-4
_OVERFLOWING = 1e300
# With so few features, subtracting is as quick as a matrix product.
_FEW_FEATURES = 2
# So many rows place the middle well enough.
_CENTRE_ROWS = 128


def _squares(x: Value) -> Value:
    return (x * x).reduce("Sum", 1)


@dataclass(frozen=True)
class Pairs:
    """Each row of x with itself, which gives a column. `table` has columns like x's."""

    x: Value
    width: int
    table: Samples

    def mapped(self, function: Callable[[Value], Value], width: int) -> Self:
        """Both sides, as other features."""
        return replace(self, x=function(self.x), width=width)

    def on_columns(self, positions: list[int]) -> Self:
        chosen = self.mapped(lambda side: side.take(positions), len(positions))
        return replace(chosen, table=take_table(self.table, positions))

    def dot(self) -> Value:
        return _squares(self.x)

    def minima(self) -> Value:
        """Σ_i min(x_i, y_i), for x, y >= 0."""
        return self.over_features(lambda x, y: x.op("Min", y))

    def squared_distance(self, factors: Array | float = 1.0) -> Value:
        """‖factors ∘ (x − y)‖², as accurate as subtracting makes it."""
        return self.x.zeros()

    def over_features(self, term: Term, how: str = "Sum", factors: Array | None = None) -> Value:
        """The sum or product of `term(x_i, y_i)`, each times its factor."""
        terms = term(self.x, self.x)
        return (terms if factors is None else terms * factors).reduce(how, 1)

    def sides(self, function: Callable[["Pairs"], Value]) -> tuple[Value, Value]:
        """A function of each side with itself, shaped to broadcast against the pairs."""
        return function(self), function(self)


@dataclass(frozen=True)
class AllPairs(Pairs):
    """Each row of x with each of the `size` constant rows y, among which lies `centre`.

    What is computed from y alone is left to the graph, so that a file holds y once. A runtime
    folds those steps when it loads the file.
    """

    y: Value
    centre: Value
    size: int
    bits: bool
    """Whether the rows that it was made of hold only 0 and 1."""

    @classmethod
    def of(cls, x: Value, rows: Array, table: Samples = None) -> Self:
        graph, (size, width) = x.graph, rows.shape
        graph.check_room(8 * size * width)
        rows = dense(rows)
        bits = bool(((rows == 0) | (rows == 1)).all())
        y = graph.constant(rows, np.uint8).cast() if bits else graph.constant(rows)
        some = np.sort(rows[:: -(-size // _CENTRE_ROWS)], axis=0)
        return cls(x, width, table, y, graph.constant(some[len(some) // 2]), size, bits)

    def mapped(self, function: Callable[[Value], Value], width: int) -> Self:
        moved = super().mapped(function, width)
        return replace(moved, y=function(self.y), centre=function(self.centre))

    def dot(self) -> Value:
        return self.x @ self.y.op("Transpose")

    def minima(self) -> Value:
        return replace(self, x=self.x.op("Min", 1)).dot() if self.bits else super().minima()

    def over_features(self, term: Term, how: str = "Sum", factors: Array | None = None) -> Value:
        columns = self.y.op("Transpose")

        def block(rows: Value) -> list[Value]:
            terms = term(rows.with_axis(2), columns)
            terms = terms if factors is None else terms * factors[:, None]
            return [terms.reduce(how, 1, keep=False)]

        return self.x.in_batches(block, BATCH_ENTRIES // (2 * self.size * self.width))[0]

    def squared_distance(self, factors: Array | float = 1.0) -> Value:
        key = ("distance", self.x, self.y, np.asarray(factors).tobytes())
        return self.x.graph.once(key, lambda: self._squared_distance(factors))

    def _squared_distance(self, factors: Array | float) -> Value:
        if self.width <= _FEW_FEATURES:
            parts = [
                (self.x.take([i]) - self.y.take([i]).op("Transpose")) * factor
                for i, factor in enumerate(np.broadcast_to(factors, self.width))
            ]
            return sum((part * part for part in parts[1:]), parts[0] * parts[0])
        x, y = ((side - self.centre) * factors for side in (self.x, self.y))
        norms = _squares(x)
        # Some releases of onnxruntime would fuse a Transpose into a product that has no float64.
        right = (y * -2.0).beside(y.zeros() + 1, _squares(y)).op("Einsum", equation="ij->ji")
        expanded = x.beside(norms, x.zeros() + 1) @ right
        # Only a y about as long as x can be near it, so x's norm alone tells what has cancelled.
        least = norms * _CANCELLED

        def subtract(pairs: Value) -> list[Value]:
            x, y = (side.take(pairs.take(i), axis=0) for i, side in enumerate((self.x, self.y)))
            return [_squares((x - y) * factors)]

        def mend() -> Value:
            # This also catches the NaN that an overflow leaves.
            pairs = expanded.op("Greater", least).op("Not").op("NonZero").op("Transpose")
            [exact] = pairs.in_batches(subtract, BATCH_ENTRIES // self.width)
            return expanded.op("ScatterND", pairs, exact.reshape(-1))

        apart = expanded.reduce("Min", 1).op("Greater", least)
        doubtful = apart.op("And", norms.op("Less", _OVERFLOWING)).op("Not")
        return x.graph.choose(doubtful.cast().reduce("Sum", 0, 1).op("Greater", 0), mend, expanded)

    def sides(self, function: Callable[[Pairs], Value]) -> tuple[Value, Value]:
        rows, columns = (function(Pairs(side, self.width, self.table)) for side in (self.x, self.y))
        return rows, columns.op("Transpose")
