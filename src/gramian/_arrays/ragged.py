"""Rows of integers that differ in length, and what string and tree kernels do with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gramian._runtime import Array, stop_if_cancelled

Ids = Array | slice


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row i is `items[offsets[i]:offsets[i + 1]]`, and the rows fill `items`."""

    items: Array
    offsets: Array

    @classmethod
    def of_text(cls, texts: Sequence[str]) -> Self:
        """The code points of some strings."""
        joined = "".join(texts)
        if joined.isascii():
            points: Array = np.frombuffer(joined.encode("ascii"), np.uint8)
        else:
            points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
        return cls(points.astype(np.int64), offsets_of(list(map(len, texts))))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def mean_length(self) -> float:
        return len(self.items) / max(len(self), 1)

    def owners(self) -> Array:
        """The row of each item."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, ids: Ids) -> Self:
        if isinstance(ids, slice) and ids.step is None:
            start, stop, _ = ids.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return type(self)(self.items[offsets[0] : offsets[-1]], offsets - offsets[0])
        starts = self.offsets[:-1][ids]
        places, offsets = ranges(starts, self.offsets[1:][ids] - starts)
        return type(self)(self.items[places], offsets)

    def holding(self, items: Array) -> Self:
        return type(self)(items, self.offsets)

    def where(self, kept: Array) -> Self:
        """The same rows with only the items that are marked."""
        return type(self)(self.items[kept], offsets_of(kept)[self.offsets])

    def batches(self, n_items: float, n_rows: int | None = None) -> Iterator[slice]:
        """Cut the rows into runs of at most this size. A longer row stands alone."""
        start = 0
        while start < len(self):
            stop_if_cancelled()
            stop = int(self.offsets.searchsorted(self.offsets[start] + int(n_items), "right")) - 1
            stop = min(max(stop, start + 1), start + (n_rows or len(self)))
            yield slice(start, stop)
            start = stop


def ranges(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Ranges of integers laid end to end, and their offsets."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


def join(parts: Sequence[Ragged]) -> Ragged:
    """Concatenate row i of every part, for each i."""
    offsets = np.sum([part.offsets for part in parts], axis=0)
    items = np.empty(offsets[-1], parts[0].items.dtype)
    starts = offsets[:-1]
    for part in parts:
        items[ranges(starts, part.lengths)[0]] = part.items
        starts = starts + part.lengths
    return Ragged(items, offsets)


def find(known: Array, values: Array) -> Array:
    """The place of each value in an ascending array, or the array's length if it isn't there."""
    if len(known) and known[0] >= 0 and known[-1] < max(len(values), 256):
        table = np.full(known[-1] + 2, len(known))
        table[known] = np.arange(len(known))
        # Clipping sends a negative value to the last entry, as it does a large one.
        return table[values.clip(-1, known[-1] + 1)]
    places = known.searchsorted(values)
    if len(known):
        places[known.take(places, mode="clip") != values] = len(known)
    return places


def distinct(values: Array) -> Array:
    """`np.unique`, which is many times slower on the few small values of an alphabet."""
    if len(values) and values.min() >= 0 and values.max() < max(len(values), 256):
        return np.flatnonzero(np.bincount(values))
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def locate(values: Array, wanted: Array) -> Array:
    """A position in `values` for each of the ascending `wanted`, all of which occur there."""
    positions = np.empty(len(wanted) + 1, np.int64)
    positions[find(wanted, values)] = np.arange(len(values))
    return positions[:-1]


def offsets_of(lengths: Any) -> Array:
    """Where each of some consecutive runs starts, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
