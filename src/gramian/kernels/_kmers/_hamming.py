"""Kernels that sum a weight over all pairs of k-mers, by the pair's Hamming distance.

There are two exact methods. Scanning compares every pair, and is the faster for short sequences.
Masking is linear in the length: k-mers at distance d agree under C(k − d, j − d) of the ways to
mask j places, so some combination of the counts of masked k-mers gives any weights.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Self

import numpy as np

from gramian._arrays import (
    Ids,
    Ragged,
    SparseRows,
    count_keys,
    distinct,
    find,
    mix,
    simd,
)
from gramian._gram import Dot, Encoding, Fill, Form, Score, Vectors, WeightTable
from gramian._runtime import SERIAL, Array, jit, stop_if_cancelled
from gramian.kernels._kmers._scan import RAMPS, Kmers, Scanner, scan, scan_diagonal
from gramian.kernels._strings import windows

BATCH = 1 << 21
"""How many masked k-mers to list at a time."""

# Nanoseconds to compare a vector of letters; and for a masked k-mer, to count and index it, to add
# it to one column, and to look it up in a table.
_STEP_COST = 0.8
_COUNT_COST = 80.0
_POSTING_COST = 2.0
_LOOKUP_COST = 10.0
# An index of more keys than this takes gigabytes, which only a large gain in time is worth.
_LARGE_INDEX = 1 << 24
_LARGE_PENALTY = 20
_LONGEST_CALL = 1e8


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


@dataclass(eq=False)
class Hamming(Encoding):
    """Σ weights[distance] over the k-mers of a row's `probes` and a column's `sequences`.

    The probes are the sequences themselves, or those beside their reverse complements.
    """

    kernel: object
    k: int
    weights: Sequence[float]
    sequences: Ragged
    probes: Ragged
    n_symbols: int
    cost: float = 0.0

    # `collapses` stays False although `scorer` does collapse. It is so slow to set up that
    # training is quicker with cached rows.

    @classmethod
    def of(
        cls, kernel: object, k: int, weights: Sequence[float], sequences: Ragged, probes: Ragged
    ) -> Self:
        self = cls(kernel, k, weights, sequences, probes, len(distinct(sequences.items)))
        times = min(self.scan_time(), self.index_time())
        self.cost = 2 + times * probes.mean_length / max(len(self), 1)
        return self

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, ids: Ids) -> Self:
        sequences = self.sequences.take(ids)
        probes = sequences if self.probes is self.sequences else self.probes.take(ids)
        return replace(self, sequences=sequences, probes=probes)

    def _coefficients(self) -> dict[int, float]:
        """The factor, by the number of masked places, with which masked k-mers give `weights`."""
        found: dict[int, float] = {}
        for d in reversed(range(len(self.weights))):
            reached = sum(c * math.comb(self.k - d, j - d) for j, c in found.items())
            if self.weights[d] != reached:
                found[d] = self.weights[d] - reached
        return found

    def _n_masks(self) -> float:
        return float(min(sum(math.comb(self.k, j) for j in self._coefficients()), 10**30))

    def _n_keys(self, length: float) -> float:
        """At most how many different masked k-mers so many symbols hold."""
        return sum(
            float(min(math.comb(self.k, j), 10**30)) * min(length, self._n_patterns(j))
            for j in self._coefficients()
        )

    def _n_patterns(self, n_masked: int) -> int:
        return self.n_symbols ** min(self.k - n_masked, 64)

    # These three estimate the nanoseconds to compare one k-mer with all of these samples.

    def scan_time(self) -> float:
        vectors = len(self.sequences.items) / simd.VECTOR_BYTES
        return (vectors + 1) * self._vector_time()

    def index_time(self) -> float:
        length = self.sequences.mean_length
        # The share of a row's keys that a column has, where the row is as long as the columns.
        shared = sum(
            self._n_masks() * min(length, n := max(self._n_patterns(j), 1)) / max(length, n)
            for j in self._coefficients()
        ) / max(len(self._coefficients()), 1)
        time = _COUNT_COST * self._n_masks() + _POSTING_COST * shared * len(self)
        return time * (_LARGE_PENALTY if len(self) * self._n_keys(length) > _LARGE_INDEX else 1)

    def _table_time(self) -> float:
        large = self._n_keys(len(self.sequences.items)) > _LARGE_INDEX
        return _LOOKUP_COST * self._n_masks() * (_LARGE_PENALTY if large else 1)

    def _vector_time(self) -> float:
        return _STEP_COST * (self.k + RAMPS) * math.ceil(len(self.weights) / RAMPS)

    def _kmers(self, sequences: Ragged, alphabet: Array) -> Kmers:
        starts = windows(sequences, self.k)
        codes = find(alphabet, sequences.items)
        return Kmers(codes, starts.items, starts.offsets)

    def _groups(self) -> Iterator[tuple[float, Array]]:
        for n_masked, coefficient in self._coefficients().items():
            for masks in mask_groups(self.k, n_masked, BATCH // (len(self.sequences.items) + 1)):
                stop_if_cancelled()
                yield float(coefficient), masks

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

    def diag(self) -> Array:
        out = np.zeros(len(self))
        scanning = self._vector_time() * (self.sequences.lengths / simd.VECTOR_BYTES + 1)
        short = scanning < _COUNT_COST * self._n_masks()

        def task(part: slice) -> None:
            ids = np.arange(part.start, part.stop)
            if len(scanned := ids[short[part]]):
                out[scanned] = self.take(scanned).scanned_diagonal()
            if len(masked := ids[~short[part]]):
                out[masked] = self.take(masked).masked_diagonal()

        costs = np.minimum(scanning, _COUNT_COST * self._n_masks()) * self.probes.lengths
        SERIAL.split(task, len(self), 1, 100 + costs.sum() / max(len(self), 1), multiple=1)
        return out

    def scanned_diagonal(self) -> Array:
        alphabet, out = distinct(self.sequences.items), np.zeros(len(self))
        rows, columns = self._kmers(self.probes, alphabet), self._kmers(self.sequences, alphabet)
        scan_diagonal(Scanner.of(self.k, self.weights, len(alphabet) + 1), rows, columns, out)
        return out

    def masked_diagonal(self) -> Array:
        out = np.zeros(len(self))
        for coefficient, masks in self._groups():
            out += coefficient * self._counted(self.probes, masks).diag()
        # With both strands on both sides, every pair of k-mers comes up again, reversed.
        return out if self.probes is self.sequences else out / 2

    def index(self) -> Fill:
        method = (
            self._by_scanning() if self.scan_time() <= self.index_time() else self._by_masking()
        )

        def fill(rows: Hamming, out: Array) -> None:
            total = np.zeros(out.shape)
            method(rows.probes, total)
            out[...] = total

        return fill

    def _by_scanning(self) -> Fill:
        alphabet = distinct(self.sequences.items)
        columns = self._kmers(self.sequences, alphabet)

        def add(probes: Ragged, total: Array) -> None:
            rows, size = self._kmers(probes, alphabet), len(columns.starts)
            vectors = _LONGEST_CALL / (self._vector_time() * (len(rows.starts) + 1))
            step = math.ceil(vectors) * simd.VECTOR_BYTES
            scanner = Scanner.of(self.k, self.weights, len(alphabet) + 1)
            for first in range(0, size, step):
                stop_if_cancelled()
                scan(scanner, rows, columns, first, min(first + step, size), total)

        return add

    def _by_masking(self) -> Fill:
        groups = [
            (c, masks, self._counted(self.sequences, masks).index()) for c, masks in self._groups()
        ]

        def add(probes: Ragged, total: Array) -> None:
            block = np.empty(total.shape)
            for coefficient, masks, fill in groups:
                for part in probes.batches(BATCH / len(masks)):
                    fill(self._counted(probes.take(part), masks), block[part])
                total += coefficient * block

        return add

    def scorer(self, weights: Array) -> Score:
        if self.scan_time() <= self._table_time():
            return super().scorer(weights)
        tables = []
        for coefficient, masks in self._groups():
            n_keys = len(masks) * self._n_patterns(self.k - masks.shape[1])
            scaled = np.multiply(weights, coefficient, order="C")
            tables.append((masks, WeightTable(self._listed(self.sequences, masks), scaled, n_keys)))

        def score(rows: Hamming) -> Array:
            out = np.zeros((len(rows), weights.shape[1]))
            for masks, table in tables:
                for part in rows.probes.batches(BATCH / len(masks)):
                    out[part] += table.dot(self._listed(rows.probes.take(part), masks))
            return out

        return score
