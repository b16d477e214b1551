"""The weighted degree kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gramian._arrays import (
    Ragged,
    SparseRows,
    count_keys,
    find,
    locate,
    mix,
    offsets_of,
    ranges,
    simd,
    where_equal,
)
from gramian._base import POSITIVE_COUNT
from gramian._data import Samples
from gramian._gram import Encoding, Fill, Score, UnitLength, WeightTable
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian.kernels._parts import Encoded, Explainer, unit_explainer
from gramian.kernels._strings._panels import LANES, panels, zeros
from gramian.kernels._strings._positions import aligned_explainer
from gramian.kernels._strings._sequences import CountingKernel, SequenceEncoding, spell
from gramian.kernels._strings._unknown import IgnoringKernel, clear_lengths, coded, letters_of

# Nanoseconds to compare one position of one pair, and to look one feature up in a table.
_POSITION_COST = 0.07
_LOOKUP_COST = 15.0
_BATCH = 1 << 21


class WeightedDegree(IgnoringKernel, CountingKernel):
    """k(x, y) = Σ_{d ≤ k} β_d Σ_i [x[i : i + d] = y[i : i + d]], β_d = 2 (k − d + 1) / (k (k + 1)).

    It is for aligned sequences, in which a motif counts only at the same position. Sequences of
    different lengths are compared from their starts. A sequence has k features a position, and a
    fitted model collapses to one table of them. Their names are "position:substring", from 0.

    Parameters
    ----------
    k : int
        The longest substring.
    ignore : str or list of tokens, default=None
        A substring that holds one of these symbols counts for nothing. None means the unknown
        bases, "NnXx", if the training samples are nucleotides, and else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import WeightedDegree
    >>> WeightedDegree(2, normalize=False)(["ACGT"], ["ACCT", "CGTA"]).round(4)
    array([[2.3333, 0.    ]])
    """

    _constraints = {"k": [POSITIVE_COUNT]}

    def __init__(self, k: int, *, ignore: Any = None, normalize: bool = True) -> None:
        self.k = k
        self.ignore = ignore
        self.normalize = normalize

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        sequences = self.symbols(X)
        listed = partial(self._listed, resources=resources)
        encoding = _Aligned(self, sequences, listed, 1 + _POSITION_COST * sequences.mean_length)
        return UnitLength.of(self, encoding) if self.normalize else encoding

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        if self.normalize:
            return unit_explainer(aligned_explainer, support, weights, resources)
        return aligned_explainer(support, weights, resources)

    def _keys(self, sequences: Ragged, resources: Resources) -> tuple[Ragged, Array]:
        """The keys by position and then by length, and the number at each position."""
        sizes = np.minimum(clear_lengths(sequences), int(self.k))
        self._check_room(sizes.sum(), resources)
        firsts = offsets_of(sizes)
        keys = _placed_keys(sequences.items, sequences.offsets, firsts)
        return Ragged(keys, firsts[sequences.offsets]), sizes

    def _listed(self, sequences: Ragged, resources: Resources) -> SparseRows:
        """The features, not yet sorted."""
        keys, sizes = self._keys(sequences, resources)
        k = float(self.k)
        roots = np.sqrt(2 * (k - np.arange(sizes.max(initial=0))) / (k * (k + 1)))
        values = roots[ranges(np.zeros_like(sizes), sizes)[0]]
        return SparseRows(keys.offsets[:-1], keys.offsets[1:], keys.items, values)

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        rows = self._listed(self.symbols(X), resources)
        return count_keys(rows.keys, np.append(0, rows.stops), rows.values)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        sequences = self.symbols(X)
        every, sizes = self._keys(sequences, SERIAL)
        found, firsts = locate(every.items, keys), offsets_of(sizes)
        starts = firsts.searchsorted(found, "right") - 1
        owners = sequences.owners()[starts]
        spans = zip(owners, starts - sequences.offsets[owners], found - firsts[starts], strict=True)
        return [f"{at}:{spell(X[i][at : at + extra + 1])}" for i, at, extra in spans]


@jit
def _placed_keys(symbols: Array, offsets: Array, firsts: Array) -> Array:
    keys = np.empty(firsts[-1], np.int64)
    for i in range(offsets.size - 1):
        for at in range(offsets[i], offsets[i + 1]):
            key = at - offsets[i]
            for extra in range(firsts[at + 1] - firsts[at]):
                key = mix(key, symbols[at + extra])
                keys[firsts[at] + extra] = key
    return keys


@dataclass(eq=False)
class _Aligned(SequenceEncoding):
    """A position at the end of r matches in a row adds β_1 + … + β_r, which is quadratic in r."""

    listed: Callable[[Ragged], SparseRows]
    cost: float

    # `collapses` stays False although `scorer` does collapse: cached rows train more quickly.

    def diag(self) -> Array:
        k = float(self.kernel.k)
        runs = np.minimum(clear_lengths(self.sequences), k)
        sums = np.bincount(self.sequences.owners(), runs * (2 * k + 1 - runs), len(self))
        return sums / (k * (k + 1))

    def index(self) -> Fill:
        alphabet, k = letters_of(self.sequences), float(self.kernel.k)
        every = panels(coded(self.sequences, alphabet))

        def fill(rows: _Aligned, out: Array) -> None:
            codes = find(alphabet, rows.sequences.items).astype(np.float64)
            sums = zeros(len(rows))
            for panel in every:
                _compare(codes, rows.sequences.offsets, panel.codes, k, sums)
                out[:, panel.ids] = sums[:, : len(panel.ids)]

        return fill

    def scorer(self, weights: Array) -> Score:
        kernel = self.kernel
        if len(self) * _POSITION_COST <= kernel.k * _LOOKUP_COST:
            return super().scorer(weights)
        table = WeightTable(self.listed(self.sequences), np.array(weights, order="C"), None)

        def score(rows: _Aligned) -> Array:
            parts = map(rows.sequences.take, rows.sequences.batches(_BATCH / kernel.k))
            return np.concatenate([table.dot(self.listed(part)) for part in parts])

        return score


@jit
def _compare(codes: Array, offsets: Array, panel: Array, k: float, sums: Array) -> None:
    zero = simd.splat(sums, 0.0)
    for row in range(offsets.size - 1):
        run = total = zero
        for at in range(min(offsets[row + 1] - offsets[row], panel.shape[0])):
            symbol, longer = simd.element(codes, offsets[row] + at), simd.minimum(run + 1.0, k)
            run = where_equal(simd.load(panel, at * LANES), symbol, longer, zero)
            total = simd.fma(run, 2 * k + 1 - run, total)
        simd.store(sums, row * LANES, total / (k * (k + 1)))
