"""Kernels that sum a weight over all pairs of k-mers, by the pair's Hamming distance.

There are three exact methods, and this chooses among them. Scanning compares every pair, and gives
the values of short sequences. Masking, by hashes or in buckets, is linear in the length. A table
of all the k-mers of a small alphabet gives a weighted sum of values for one lookup each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import Ids, Ragged, distinct, find, join, simd
from gramian._gram import Encoding, Fill, Score
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._base import WindowForm
from gramian.kernels._kmers._buckets import Buckets
from gramian.kernels._kmers._masks import Masking
from gramian.kernels._kmers._scan import VECTOR_COST, Runs, Scanner
from gramian.kernels._kmers._strands import strands
from gramian.kernels._kmers._table import LOOKUP_COST, KmerTable, Layout
from gramian.kernels._strings import BARRIER, coded, letters_of, marks_in, windows

# The letters that are rarer than this together are left out of a table, and are scanned.
_STRAY_SHARE = 0.002
# Tables may take so many bytes, and this share of the memory.
_TABLE_BYTES, _TABLE_SHARE = 2**30 + 2**20, 0.125
# A weighted sum is taken to be for at least so many rows.
_FEWEST_ROWS = 1000
# Beyond this size, only a large gain in time is worth the memory.
_LARGE_TABLES, _LARGE_PENALTY = 2**29, 8
# An SVM's solver visits each sample about so often, in blocks of about this size.
_VISITS, _BLOCK = 7, 256
_UNWEIGHTED = np.empty(0)


class _Side(NamedTuple):
    """Symbols, and each window's weight at its start, or nothing if they are all 1."""

    sequences: Ragged
    weights: Array

    def take(self, ids: Ids) -> "_Side":
        own = self.sequences.holding(self.weights).take(ids).items if len(self.weights) else None
        return _Side(self.sequences.take(ids), _UNWEIGHTED if own is None else own)

    def runs(self, letters: Array, starts: Ragged) -> Runs:
        return Runs.of(find(letters, self.sequences.items), self.weights, starts)

    def with_other_strand(self, k: int) -> "_Side":
        """Each sequence, a barrier, and its reverse complement."""
        forward, complement = strands(self.sequences)
        size = len(forward)

        def joined(own: Array, between: float, backward: Array) -> Ragged:
            mirrored = Ragged(backward, len(own) - forward.offsets[::-1])
            gaps = Ragged(np.full(size, between), np.arange(size + 1))
            return join([forward.holding(own), gaps, mirrored.take(np.arange(size)[::-1])])

        weights = self.weights
        if len(weights):
            # On the other strand a window starts where it ended.
            weights = joined(weights, 0, np.roll(weights[::-1], 1 - k)).items
        return _Side(joined(forward.items, BARRIER, complement.items[::-1]), weights)


@dataclass(eq=False)
class Hamming(Encoding):
    """The sum of a `WindowForm`, without what it takes off for palindromes.

    `common` are the letters of nearly all the symbols, and `n_encoded` is the number of samples
    before any were taken, which training will want its products for.
    """

    kernel: object
    form: WindowForm
    side: _Side
    maskings: tuple[Masking, Buckets]
    common: Array
    n_encoded: int
    resources: Resources
    cost: float = 0.0
    sweeps: bool = False
    collapses: bool = False

    @classmethod
    def of(
        cls,
        kernel: object,
        form: WindowForm,
        sequences: Ragged,
        resources: Resources,
        weights: Array | None = None,
    ) -> Self:
        items = sequences.items
        if form.both_strands:
            sequences, complements = strands(sequences)
            items = np.concatenate([sequences.items, complements.items])
        letters = distinct(items := items[items != BARRIER])
        counts = np.bincount(find(letters, items), minlength=len(letters))
        order = counts.argsort(kind="stable")
        common = np.sort(letters[order][counts[order].cumsum() > _STRAY_SHARE * counts.sum()])
        side = _Side(sequences, _UNWEIGHTED if weights is None else weights)
        masking = Masking(kernel, form.k, form.by_distance, len(letters))
        maskings = masking, Buckets(masking, np.square(counts / max(counts.sum(), 1)).sum())
        self = cls(kernel, form, side, maskings, common, len(sequences), resources)
        self._plan_training()
        return self

    def _value_time(self, n_columns: int) -> float:
        """Nanoseconds for a value in a block that is so wide."""
        scanning = self._scan_time() / max(len(self), 1)
        masking = min(self._index_times(n_columns)) / max(n_columns, 1)
        return 2 + min(scanning, masking) * self.side.sequences.mean_length

    def _plan_training(self) -> None:
        in_rows, in_blocks = self._value_time(len(self)), self._value_time(min(len(self), _BLOCK))
        # For each sample, a solver needs a whole row, or half of one that it fills block by block.
        self.sweeps = in_blocks < 2 * in_rows
        by_rows = len(self) * min(in_rows, in_blocks / 2)
        # With products from a table it needs only a block each round. At their best size, the two
        # take this long for each visit to a sample.
        product_time = self._table_time(1) + LOOKUP_COST * len(self.side.sequences.items)
        self.collapses = _VISITS * math.sqrt(2 * product_time * in_blocks) < by_rows
        self.sweeps |= self.collapses
        self.cost = in_blocks if self.sweeps else in_rows

    def __len__(self) -> int:
        return len(self.side.sequences)

    def take(self, ids: Ids) -> Self:
        return replace(self, side=self.side.take(ids))

    @cached_property
    def _columns(self) -> _Side:
        """What a row's own strand is compared with."""
        return self.side.with_other_strand(self.form.k) if self.form.both_strands else self.side

    @property
    def _n_strands(self) -> int:
        return 1 + self.form.both_strands

    # These two estimate the nanoseconds to compare one k-mer with all of these samples.

    def _scan_time(self) -> float:
        vectors = self._n_strands * len(self.side.sequences.items) / simd.VECTOR_BYTES
        return VECTOR_COST * (vectors + self.form.k / 2) * (1 + self.form.k // 64)

    def _index_times(self, n_columns: int) -> list[float]:
        length = self._n_strands * self.side.sequences.mean_length
        weighted = len(self.side.weights)
        return [math.inf if weighted else m.index_time(n_columns, length) for m in self.maskings]

    def _table_time(self, n_outputs: int) -> float:
        if len(self.common) < 2 or self.form.k > 32:
            return math.inf
        layout = Layout.of(self.form.k, len(self.common))
        # A classifier has a table for each class, and one class more than outputs.
        size = 8 * (layout.size + layout.width**2 * self.form.k) * n_outputs * (n_outputs + 1)
        if size > min(_TABLE_BYTES, _TABLE_SHARE * self.resources.memory_bytes):
            return math.inf
        return n_outputs * layout.time * (_LARGE_PENALTY if size > _LARGE_TABLES else 1)

    def diag(self) -> Array:
        out, lengths = np.zeros(len(self)), self.side.sequences.lengths
        scanning = VECTOR_COST * (self._n_strands * lengths / simd.VECTOR_BYTES + self.form.k)
        masking = (
            math.inf if len(self.side.weights) else self._n_strands * self.maskings[0].count_time
        )
        short = scanning < masking

        def task(part: slice) -> None:
            if short[part].all():
                out[part] = self.take(part).scanned_diagonal()
                return
            ids = np.arange(part.start, part.stop)
            out[ids[short[part]]] = self.take(ids[short[part]]).scanned_diagonal()
            out[ids[~short[part]]] = self.take(ids[~short[part]]).masked_diagonal()

        time = (np.minimum(scanning, masking) * lengths).sum()
        self.resources.split(task, len(self), 1, 100 + time / max(len(self), 1), multiple=1)
        return out

    def scanned_diagonal(self) -> Array:
        k, letters = self.form.k, letters_of(self._columns.sequences)
        rows = columns = self.side.runs(letters, windows(self.side.sequences, k))
        if self.form.both_strands:
            columns = self._columns.runs(letters, windows(self._columns.sequences, k))
        return self._scanner(letters).diagonal(rows, columns, len(self))

    def masked_diagonal(self) -> Array:
        # With both strands on both sides, every pair of k-mers comes up again, reversed.
        return self.maskings[0].diagonal(self._columns.sequences) / self._n_strands

    def _scanner(self, letters: Array) -> Scanner:
        return Scanner.of(self.form.k, self.form.by_distance, len(letters) + 1)

    def _segments(self, starts: Ragged) -> tuple[Array, Scanner, Runs]:
        """The letters, and all else that it takes to scan these of the columns' windows."""
        letters = letters_of(self._columns.sequences)
        scanner = self._scanner(letters)
        return letters, scanner, scanner.segments(self._columns.runs(letters, starts))

    def index(self) -> Fill:
        k, columns = self.form.k, self._columns.sequences
        if self._scan_time() > min(times := self._index_times(len(self))):
            fill = self.maskings[np.argmin(times)].index(columns)
            return lambda rows, out: fill(rows.side.sequences, out)
        letters, scanner, segments = self._segments(windows(columns, k))

        def scan(rows: Hamming, out: Array) -> None:
            runs = rows.side.runs(letters, windows(rows.side.sequences, k))
            out[...] = scanner.block(runs, segments, *out.shape)

        return scan

    def _scanned_sums(
        self, starts: Ragged, coefficients: Array
    ) -> Callable[[_Side, Ragged], Array]:
        """The function that scores some of the rows' windows by these of the columns'."""
        letters, scanner, segments = self._segments(starts)
        return lambda rows, own: scanner.sums(
            rows.runs(letters, own), segments, coefficients, len(own)
        )

    def scorer(self, weights: Array) -> Score:
        sequences, n_outputs = self.side.sequences, weights.shape[1]
        n_windows = max(self.n_encoded, _FEWEST_ROWS) * max(sequences.mean_length, 1)
        table_time = self._table_time(n_outputs) / n_windows + LOOKUP_COST * n_outputs
        n_symbols = self._n_strands * len(sequences.items)
        times = [each.lookup_time(n_symbols, n_windows, n_outputs) for each in self.maskings]
        lookup_time = math.inf if len(self.side.weights) else min(times)
        if table_time < min(lookup_time, self._scan_time()):
            return self._table_scorer(weights)
        if self._scan_time() <= lookup_time:
            return super().scorer(weights)
        score = self.maskings[np.argmin(times)].scorer(self._columns.sequences, weights)
        return lambda rows: score(rows.side.sequences)

    def _table_scorer(self, coefficients: Array) -> Score:
        k, common, columns = self.form.k, self.common, self._columns
        layout, codes = Layout.of(k, len(common)), coded(columns.sequences, common)
        table = KmerTable(layout, self.form.by_distance, codes, columns.weights, coefficients)
        strays = _stray_windows(codes, len(common), k)
        by_strays = self._scanned_sums(strays[0], coefficients) if strays else None
        by_all = cache(lambda: self._scanned_sums(windows(columns.sequences, k), coefficients))

        def score(rows: Hamming) -> Array:
            own = coded(rows.side.sequences, common)
            out = table.dot(own, rows.side.weights)
            if split := _stray_windows(own, len(common), k):
                out += by_all()(rows.side, split[0])
            if by_strays:
                out += by_strays(rows.side, split[1] if split else windows(own, k))
            return out

        return score


def _stray_windows(codes: Ragged, stray: int, k: int) -> tuple[Ragged, Ragged] | None:
    """The windows that hold this code and those that don't, if it occurs at all."""
    if not (marked := codes.items == stray).any():
        return None
    starts = windows(codes, k)
    holding = marks_in(marked, starts.items, k) > 0
    return starts.where(holding), starts.where(~holding)
