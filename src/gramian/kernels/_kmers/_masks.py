"""Sums over pairs of k-mers in time that is linear in the lengths.

Two k-mers at distance d agree under C(k − d, j − d) of the ways to mask j places, so some
combination of the counts of masked k-mers gives any weights by distance.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, mix, simd
from gramian._gram import Dot, Form, Vectors, WeightTable
from gramian._runtime import Array, jit, stop_if_cancelled
from gramian.kernels._strings import windows

BATCH = 1 << 21
"""How many masked k-mers to list at a time."""

# Nanoseconds for a masked k-mer: to count and index it, to add it to one column, and to look it up.
_COUNT_COST = 80.0
_POSTING_COST = 2.0
_LOOKUP_COST = 15.0
# Keys that most samples have go into a matrix product, at this cost for a key and a pair.
_DENSE_COST = 0.1
# An index of more keys than this takes gigabytes, which only a large gain in time is worth.
_LARGE_INDEX = 1 << 24
_LARGE_PENALTY = 20


def mask_groups(k: int, n_masked: int, size: int) -> Iterator[Array]:
    """Every way to mask so many places, as rows of the places that are kept, `size` at a time."""
    every = combinations(range(k), k - n_masked)
    while group := list(islice(every, max(size, 1))):
        yield np.array(group, np.int64).reshape(len(group), k - n_masked)


@jit
def masked_keys(symbols: Array, starts: Array, offsets: Array, masks: Array, tags: Array) -> Array:
    """Keys by sample, mask and k-mer. Each is a sum of hashes of (a place's tag, its symbol)."""
    keys = np.zeros(starts.size * masks.shape[0], np.int64)
    done = 0
    for i in range(offsets.size - 1):
        own = starts[offsets[i] : offsets[i + 1]]
        terms = np.empty((tags.size, own.size), np.int64)
        for place in range(tags.size):
            for kmer in range(own.size):
                terms[place, kmer] = mix(tags[place], simd.element(symbols, own[kmer] + place))
        for mask in range(masks.shape[0]):
            target = keys[done : done + own.size]
            for kept in range(masks.shape[1]):
                source = terms[masks[mask, kept]]
                for kmer in range(own.size):
                    target[kmer] += source[kmer]
            done += own.size
    return keys


class Masking:
    """The masks that give these weights by distance. Its times are nanoseconds for one k-mer."""

    def __init__(
        self, kernel: object, k: int, by_distance: Sequence[float], n_symbols: int
    ) -> None:
        self.kernel, self.k, self.n_symbols = kernel, k, n_symbols
        # By the number of masked places.
        self.factors: dict[int, float] = {}
        for d in reversed(range(len(by_distance))):
            reached = sum(c * math.comb(k - d, j - d) for j, c in self.factors.items())
            if by_distance[d] != reached:
                self.factors[d] = by_distance[d] - reached
        self.counts = {j: float(min(math.comb(k, j), 10**30)) for j in self.factors}
        self.n_masks = sum(self.counts.values())

    def n_patterns(self, n_masked: int) -> int:
        return max(self.n_symbols, 1) ** min(self.k - n_masked, 64)

    def _n_keys(self, length: float) -> float:
        """At most how many different masked k-mers so many symbols hold."""
        return sum(n * min(length, self.n_patterns(j)) for j, n in self.counts.items())

    @property
    def count_time(self) -> float:
        return _COUNT_COST * self.n_masks

    def index_time(self, n_columns: int, length: float) -> float:
        each = 0.0
        for n_masked, n in self.counts.items():
            # The share of a row's keys that a column has, where the row is as long as the columns.
            share = max(length, 1) / min(self.n_patterns(n_masked), 10**30)
            each += n * min(_POSTING_COST * share, _DENSE_COST / share)
        large = n_columns * self._n_keys(length) > _LARGE_INDEX
        return (self.count_time + each * n_columns) * (_LARGE_PENALTY if large else 1)

    def lookup_time(self, n_symbols: int, n_windows: float, n_outputs: int) -> float:
        """With each of so many windows' share of the time to put the columns' symbols in."""
        large = self._n_keys(n_symbols) > _LARGE_INDEX
        reading = _LOOKUP_COST * self.n_masks * (1 + 2 * n_symbols / n_windows)
        return reading * (_LARGE_PENALTY if large else 1)

    def _groups(self, sequences: Ragged) -> Iterator[tuple[float, Array]]:
        for n_masked, factor in self.factors.items():
            for masks in mask_groups(self.k, n_masked, BATCH // (len(sequences.items) + 1)):
                stop_if_cancelled()
                yield float(factor), masks

    def _masked(self, sequences: Ragged, masks: Array) -> tuple[Array, Array]:
        starts = windows(sequences, self.k)
        keys = masked_keys(sequences.items, starts.items, starts.offsets, masks, np.arange(self.k))
        return keys, starts.offsets * len(masks)

    def _counted(self, sequences: Ragged, masks: Array) -> Vectors:
        rows = count_keys(*self._masked(sequences, masks))
        return Vectors.from_rows(self.kernel, Form(Dot()), rows, None)

    def _listed(self, sequences: Ragged, masks: Array) -> SparseRows:
        """A table of weights needs the keys neither sorted nor counted."""
        keys, offsets = self._masked(sequences, masks)
        return SparseRows(offsets[:-1], offsets[1:], keys, np.ones(len(keys)))

    def diagonal(self, sequences: Ragged) -> Array:
        out = np.zeros(len(sequences))
        for factor, masks in self._groups(sequences):
            out += factor * self._counted(sequences, masks).diag()
        return out

    def index(self, columns: Ragged) -> Callable[[Ragged, Array], None]:
        """The function that writes some rows' values to a block."""
        groups = [
            (factor, masks, self._counted(columns, masks).index())
            for factor, masks in self._groups(columns)
        ]

        def write(rows: Ragged, out: Array) -> None:
            total, block = np.zeros(out.shape), np.empty(out.shape)
            for factor, masks, fill in groups:
                for part in rows.batches(BATCH / len(masks)):
                    fill(self._counted(rows.take(part), masks), block[part])
                total += factor * block
            out[...] = total

        return write

    def scorer(self, columns: Ragged, coefficients: Array) -> Callable[[Ragged], Array]:
        tables = []
        for factor, masks in self._groups(columns):
            n_keys = len(masks) * self.n_patterns(self.k - masks.shape[1])
            scaled = np.multiply(coefficients, factor, order="C")
            tables.append((masks, WeightTable(self._listed(columns, masks), scaled, n_keys)))

        def score(rows: Ragged) -> Array:
            out = np.zeros((len(rows), coefficients.shape[1]))
            for masks, table in tables:
                for part in rows.batches(BATCH / len(masks)):
                    out[part] += table.dot(self._listed(rows.take(part), masks))
            return out

        return score
