"""The kernel on all substrings."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, distinct, find, join, locate, simd
from gramian._base import ARRAY_LIKE, CALLABLE, POSITIVE, POSITIVE_COUNT
from gramian._data import Samples
from gramian._gram import Encoding, Fill, Score, UnitLength
from gramian._runtime import SERIAL, Array, Resources
from gramian.kernels._parts import Encoded, Explainer, PartFeatures, Parts, unit_explainer
from gramian.kernels._strings._positions import by_position
from gramian.kernels._strings._sequences import (
    BYTES,
    CountingKernel,
    SequenceEncoding,
    checked_weights,
    parse,
    spell,
)
from gramian.kernels._strings._suffix_index import (
    MOST_SYMBOLS,
    SuffixIndex,
    match,
    self_matches,
    tabulate,
)
from gramian.kernels._strings._unknown import BARRIER, IgnoringKernel
from gramian.kernels._strings._windows import hash_windows, pieces, windows

# The columns of a matrix are indexed a block at a time, with one output for each.
_BLOCK = 32
_TABLE_ENTRIES = 1 << 23
# Nanoseconds for a symbol, to match it and to sort its suffix.
_MATCH_COST = 20.0
_SORT_COST = 40.0
_WHAT = "SuffixArray's weights"


class SuffixArray(IgnoringKernel, CountingKernel):
    """k(x, y) = Σ_w ω_w n_w(x) n_w(y), where n_w counts the substring w, of any length.

    A pair takes O(|x| + |y|), however repetitive the strings are, by a suffix array and matching
    statistics. A fitted model keeps one index over all its support vectors, and scores a string
    in time linear in the string's length.

    Parameters
    ----------
    decay : float, default=0.75
        ω_w is decay^|w|, unless there are `weights`.
    min_length : int, default=1
    max_length : int, default=None
        Substrings outside these lengths count for nothing, whatever their weight.
    weights : array-like, mapping or callable, default=None
        ω by length: a list that starts at length 1, a mapping from lengths, or a function of the
        length. Or ω by substring: a mapping from strings or tuples of tokens, which are found in
        one pass for each length among them. What is not listed has weight 0.
    ignore : str or list of tokens, default=None
        A substring with one of these counts for nothing. None means the unknown
        bases, "NnXx", if the training samples are nucleotides, and else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import SuffixArray
    >>> SuffixArray(1.0, normalize=False)(["banana"], ["nab", "an"])
    array([[8., 7.]])
    >>> SuffixArray(weights={"ana": 0.5}, normalize=False)(["banana"])
    array([[2.]])
    """

    _constraints = {
        "decay": [POSITIVE],
        "min_length": [POSITIVE_COUNT],
        "max_length": [None, POSITIVE_COUNT],
        "weights": [None, ARRAY_LIKE, Mapping, CALLABLE],
    }

    def __init__(
        self,
        decay: float = 0.75,
        *,
        min_length: int = 1,
        max_length: int | None = None,
        weights: Any = None,
        ignore: Any = None,
        normalize: bool = True,
    ) -> None:
        self.decay = decay
        self.min_length = min_length
        self.max_length = max_length
        self.weights = weights
        self.ignore = ignore
        self.normalize = normalize

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.max_length is not None and self.max_length < self.min_length:
            raise ValueError(
                f"SuffixArray needs min_length <= max_length. Got {self.min_length} and "
                f"{self.max_length}."
            )
        if isinstance(self.weights, Mapping):
            checked_weights(self.weights.values(), _WHAT)
            lengths = all(isinstance(key, Integral) and int(key) > 0 for key in self.weights)
            if not lengths and not self._lists_substrings():
                raise ValueError(
                    f"The keys of {_WHAT} must all be lengths from 1 on, or all be non-empty "
                    "strings or tuples of tokens."
                )

    def _reads_bases(self, X: Samples, weights: Array | None) -> bool:
        # Where the user lists the substrings, one that holds an N is meant to count.
        return not self._lists_substrings() and super()._reads_bases(X, weights)

    def _lists_substrings(self) -> bool:
        return isinstance(self.weights, Mapping) and all(
            isinstance(key, (str, tuple, *BYTES)) and len(key) for key in self.weights
        )

    def _by_length(self, longest: int) -> Array:
        """ω for each length from 0, up to `longest` or to the last that is not 0."""
        longest = min(longest, self.max_length or longest)
        given: Callable[[int], float] | Mapping[int, float] | None = self.weights
        if given is None:
            if self.decay < 1:
                longest = min(longest, int(-746 / np.log(self.decay)))
            with np.errstate(over="ignore", under="ignore"):
                weights = float(self.decay) ** np.arange(1, longest + 1)
        elif isinstance(given, Mapping):
            lengths = range(1, min(longest, max(given, default=0)) + 1)
            weights = np.array([given.get(length, 0) for length in lengths], float)
        elif callable(given):
            weights = checked_weights(map(given, range(1, longest + 1)), _WHAT)
        else:
            weights = checked_weights(given, _WHAT)[:longest]
        weights[: self.min_length - 1] = 0
        return np.append(0.0, weights)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        if self._lists_substrings():
            return super()._encode(X, resources)
        sequences = self.symbols(X)
        if len(sequences.items) + len(sequences) >= MOST_SYMBOLS:
            raise ValueError(
                f"SuffixArray takes up to {MOST_SYMBOLS:,} symbols at a time, and these samples "
                f"have {len(sequences.items):,}."
            )
        with np.errstate(over="ignore"):
            totals = self._by_length(int(sequences.lengths.max(initial=0))).cumsum()
        length = sequences.mean_length
        width = min(max(np.sqrt(_TABLE_ENTRIES / (length + 1)), 1), _BLOCK)
        encoding = _Substrings(self, sequences, totals, 2 + _MATCH_COST * length / width)
        return UnitLength.of(self, encoding) if self.normalize else encoding

    def _occurrences(
        self, sequences: Ragged, resources: Resources
    ) -> Iterator[tuple[int, Ragged, Array, Array]]:
        """For each length that counts: it, and its substrings' starts, keys and weights."""
        if not self._lists_substrings():
            weights = self._by_length(int(sequences.lengths.max(initial=0)))
            lengths = np.flatnonzero(weights).tolist()
            size = sum((sequences.lengths - n + 1).clip(0).sum() for n in lengths)
            self._check_room(size, resources)
            for length in lengths:
                starts = windows(sequences, length)
                keys = hash_windows(sequences.items, length)[starts.items]
                yield length, starts, keys, np.full(len(keys), weights[length])
            return
        listed, weights = parse(list(self.weights)), np.array(list(self.weights.values()), float)
        for length in distinct(listed.lengths).tolist():
            if self.min_length <= length <= (self.max_length or length):
                ids = np.flatnonzero(listed.lengths == length)
                known = hash_windows(listed.take(ids).items, length)[::length]
                order, starts = known.argsort(), windows(sequences, length)
                keys = hash_windows(sequences.items, length)[starts.items]
                places = find(known[order], keys)
                hits = places < len(known)
                yield length, starts.where(hits), keys[hits], weights[ids[order][places[hits]]]

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        nothing = Ragged(np.empty(0, np.int64), np.zeros(len(X) + 1, np.int64))
        keys, roots = [nothing], [nothing.holding(np.empty(0))]
        for _, starts, own, weights in self._occurrences(self.symbols(X), resources):
            keys.append(starts.holding(own))
            roots.append(starts.holding(np.sqrt(weights)))
        joined = join(keys)
        return count_keys(joined.items, joined.offsets, join(roots).items)

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        if self._lists_substrings():
            return super()._explainer(support, weights, resources)
        if self.normalize:
            return unit_explainer(_by_start, support, weights, resources)
        return _by_start(support, weights, resources)

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        sequences, none = self.symbols(X), np.empty(0, np.int64)
        found = [(at.items, *rest) for _, at, *rest in self._occurrences(sequences, resources)]
        starts, keys, weights = map(np.concatenate, zip((none, none, none), *found, strict=True))
        order = starts.argsort(kind="stable")
        ends = starts[order].searchsorted(np.arange(len(sequences.items) + 1))
        return PartFeatures(
            "position", keys[order], np.sqrt(weights[order]), ends, sequences.offsets
        )

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        sequences = self.symbols(X)
        names: dict[int, str] = {}
        for length, starts, own, _ in self._occurrences(sequences, SERIAL):
            present = distinct(own)
            found = pieces(X, sequences, starts.items[locate(own, present)], length)
            names.update(zip(present.tolist(), map(spell, found), strict=True))
        return [names[key] for key in keys.tolist()]


def _by_start(support: Encoded, weights: Array, resources: Resources) -> Explainer:
    score = support.encoding.start_scorer(weights)

    def explain(rows: Encoded, resources: Resources) -> Parts:
        sequences = rows.encoding.sequences
        values = by_position(score, sequences, weights.shape[1:], resources)
        return Parts("position", values, sequences.offsets)

    return explain


@dataclass(eq=False)
class _Substrings(SequenceEncoding):
    """`totals` sums the weights up to each length that these samples have."""

    totals: Array
    cost: float

    collapses = True

    def diag(self) -> Array:
        out = np.empty(len(self))

        def task(part: slice) -> None:
            own = self.sequences.take(part)
            alphabet = distinct(own.items)
            codes = find(alphabet, own.items)
            out[part] = self_matches(codes, own.offsets, len(alphabet), self.totals)
            barred = np.flatnonzero(own.items == BARRIER)
            for i in distinct(own.offsets.searchsorted(barred, "right")) + (part.start - 1):
                one = self.take(slice(i, i + 1))
                out[i] = one.scorer(np.ones((1, 1)))(one)[0, 0]

        SERIAL.split(task, len(self), 1, _SORT_COST * (self.sequences.mean_length + 10), multiple=1)
        return out

    def _scorer(self, index: SuffixIndex, weights: Array, summed: bool = True) -> Score:
        shape = (len(index.nodes) + len(weights), weights.shape[1])
        table = simd.aligned_zeros(shape[0] * shape[1], np.float64).reshape(shape)
        tabulate(index.nodes, index.upward, weights, self.totals, table)

        def score(rows: _Substrings) -> Array:
            # In the index a barrier is one more letter, so in a row it becomes one that is not.
            items = rows.sequences.items
            queries = rows.sequences.holding(items - (items == BARRIER))
            return match(index, table, self.totals, queries, summed)

        return score

    def start_scorer(self, weights: Array) -> Callable[[Ragged], Array]:
        """Like `scorer`, with a row for each position: the substrings that start there."""
        score = self._scorer(SuffixIndex.of(self.sequences), np.array(weights, order="C"), False)
        return lambda sequences: score(replace(self, sequences=sequences))

    def scorer(self, weights: Array) -> Score:
        return self._scorer(SuffixIndex.of(self.sequences), np.array(weights, order="C"))

    def index(self) -> Fill:
        blocks = []
        start = 0
        while start < len(self):
            sizes = self.sequences.offsets[start + 1 : start + _BLOCK + 1]
            entries = (sizes - self.sequences.offsets[start]) * np.arange(1, len(sizes) + 1)
            part = slice(start, start + max(int(np.sum(entries <= _TABLE_ENTRIES)), 1))
            blocks.append((part, SuffixIndex.of(self.sequences.take(part))))
            start = part.stop

        def fill(rows: _Substrings, out: Array) -> None:
            # Tables are many times the size of their indexes and quick to make, so none is kept.
            for part, index in blocks:
                out[:, part] = self._scorer(index, np.eye(part.stop - part.start))(rows)

        return fill
