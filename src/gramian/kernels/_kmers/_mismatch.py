"""The mismatch kernel."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, compress, product
from typing import Any, NamedTuple, Self

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, distinct, locate, mix
from gramian._data import Samples
from gramian._gram import Encoding, Fill, Score, WeightedSum
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian.kernels._kmers._base import InexactKernel, WindowForm
from gramian.kernels._kmers._hamming import Hamming
from gramian.kernels._strings import (
    BARRIER,
    CountingKernel,
    SequenceEncoding,
    as_text,
    coded,
    marks_in,
    number_tokens,
    parse,
    spell,
    symbols_of,
    windows,
)

# The code of a symbol that is neither in the alphabet nor ignored.
_FOREIGN = -2


class Mismatch(InexactKernel, CountingKernel):
    """k(x, y) = Σ_w N_w(x) N_w(y), where N_w counts the k-mers within m mismatches of w.

    The sum is over all k-mers w of the alphabet, but they are never listed: what two k-mers
    contribute follows from their Hamming distance. That takes O(|x| |y|) steps on hundreds of
    k-mers at once, or time linear in the lengths if that is quicker, whatever the size of the
    alphabet. A fitted model with many support vectors collapses to one table.

    Parameters
    ----------
    k : int
    m : int
        The most places in which a k-mer may differ from w.
    alphabet : str or list of tokens, default=None
        None means the symbols of the training samples that are not ignored. Any other symbol
        mismatches every letter, and the k-mers that hold one are compared by a slower method.
    ignore : str or list of tokens, default=None
        A k-mer that holds one of these symbols counts for nothing. None means the unknown bases,
        "NnXx", if the training samples are nucleotides, and else none.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import Mismatch
    >>> Mismatch(3, 1, alphabet="ACGT", normalize=False)(["ACG"], ["ACG", "ACT", "ATT", "TTT"])
    array([[10.,  4.,  2.,  0.]])
    """

    _constraints = {
        "alphabet": [None, Sequence, Set, np.ndarray],
    }

    def __init__(
        self, k: int, m: int, *, alphabet: Any = None, ignore: Any = None, normalize: bool = True
    ) -> None:
        self.k = k
        self.m = m
        self.alphabet = alphabet
        self.ignore = ignore
        self.normalize = normalize

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        kernel = super()._resolve(X, weights)
        if self.alphabet is not None:
            # A letter of the user's own alphabet is known, whatever the samples look like.
            if self.ignore is None:
                own = {token for token in as_text(self.alphabet) if isinstance(token, str)}
                return self._with(ignore="".join(s for s in kernel.ignore if s not in own))
            return kernel
        samples, ignored = list(map(as_text, X)), kernel.ignored_symbols()
        if all(isinstance(sample, str) for sample in samples):
            letters = np.setdiff1d(distinct(parse(samples).items), ignored, assume_unique=True)
            return self._with(ignore=kernel.ignore, alphabet="".join(map(chr, letters)))
        tokens = number_tokens(samples)[0]
        kept = compress(tokens, ~np.isin(symbols_of(tokens), ignored))
        return self._with(ignore=kernel.ignore, alphabet=sorted(kept, key=repr))

    def _letters(self) -> tuple[Array, list[Any]]:
        """The alphabet's distinct symbols in ascending order, and their tokens."""
        tokens = list(as_text(self.alphabet))
        symbols, places = np.unique(symbols_of(tokens), return_index=True)
        return symbols, [tokens[place] for place in places]

    def _coded(self, sequences: Ragged) -> tuple[Ragged, int]:
        """The symbols as numbers of letters, barriers or `_FOREIGN`; how many letters there are."""
        letters, _ = self._letters()
        codes = coded(sequences, letters)
        codes.items[codes.items == len(letters)] = _FOREIGN
        return codes, len(letters)

    def window_form(self) -> WindowForm:
        """It holds for the windows whose symbols are all in the alphabet."""
        k, m, n_letters = int(self.k), int(self.m), len(self._letters()[0])
        distances = range(min(2 * m, k) + 1)
        return WindowForm(k, tuple(_n_shared(k, m, n_letters, 0, 0, 0, d) for d in distances))

    def outside_form(self, symbols: Array) -> Array:
        return ~np.isin(symbols, np.append(self._letters()[0], BARRIER))

    def encode_symbols(self, sequences: Ragged, resources: Resources) -> Encoding:
        form, (codes, n_letters) = self.window_form(), self._coded(sequences)
        own = codes.holding(np.maximum(codes.items, BARRIER))
        foreign = _Foreign(self, codes, form.k, int(self.m), n_letters)
        return WeightedSum(self, [Hamming.of(self, form, own, resources), foreign], [1.0, 1.0])

    def _neighbours(self, X: Samples, resources: Resources) -> tuple[Ragged, Array]:
        """The keys of each sample's neighbours, and for each the place and change that made it."""
        k, m = int(self.k), int(self.m)
        codes, n_letters = self._coded(self.symbols(X))
        starts = windows(codes, k)
        size = sum(math.comb(k, j) * n_letters**j for j in range(m + 1))
        self._check_room(size * (len(starts.items) + k), resources)
        changes = np.full((size, k), _FOREIGN)
        done = 0
        for places in (list(c) for j in range(m + 1) for c in combinations(range(k), j)):
            letters = list(product(range(n_letters), repeat=len(places)))
            changes[done : done + len(letters), places] = letters or _FOREIGN
            done += len(letters)
        keys = _neighbour_keys(codes.items, starts.items, changes, self._letters()[0])
        return Ragged(keys, starts.offsets * size), changes

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        keys, _ = self._neighbours(X, resources)
        keys = keys.where(keys.items != 0)
        return count_keys(keys.items, keys.offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        every, changes = self._neighbours(X, SERIAL)
        (codes, _), (_, tokens) = self._coded(self.symbols(X)), self._letters()
        kmers, which = np.divmod(locate(every.items, keys), len(changes))
        places = windows(codes, int(self.k)).items[kmers, None] + np.arange(self.k)
        rows = np.where(changes[which] < 0, codes.items[places], changes[which]).tolist()
        write = "".join if isinstance(as_text(self.alphabet), str) else spell
        return [write([tokens[code] for code in row]) for row in rows]


@jit
def _neighbour_keys(codes: Array, starts: Array, changes: Array, symbols: Array) -> Array:
    """Each k-mer's key after each change, or 0 if that repeats a letter or keeps a foreign one."""
    keys = np.zeros(starts.size * changes.shape[0], np.int64)
    for kmer in range(starts.size):
        for change in range(changes.shape[0]):
            key = 0
            for place in range(changes.shape[1]):
                old, new = codes[starts[kmer] + place], changes[change, place]
                # A place that stays is marked as foreign, so one test covers both faults.
                if old == new:
                    key = 0
                    break
                key = mix(key, symbols[old if new < 0 else new])
            keys[kmer * changes.shape[0] + change] = key
    return keys


@lru_cache(4096)
def _n_shared(k: int, m: int, letters: int, both: int, left: int, right: int, differ: int) -> int:
    """How many k-mers are within m mismatches of each of two others.

    Of the places, so many are foreign in both, in the left and in the right, and so many others
    differ. The rest agree.
    """
    # The number of letters at a place that mismatch neither, the left, the right, and both.
    choices = (
        [(0, 0, 0, letters)] * both
        + [(0, 1, 0, letters - 1)] * left
        + [(0, 0, 1, letters - 1)] * right
        + [(0, 1, 1, letters - 2)] * differ
        + [(1, 0, 0, letters - 1)] * (k - both - left - right - differ)
    )
    # By the mismatches so far with each, after a border of zeros.
    ways = np.zeros((m + 2, m + 2), object)
    ways[1, 1] = 1
    for neither, first, second, each in choices:
        ways[1:, 1:] = (
            neither * ways[1:, 1:]
            + first * ways[:-1, 1:]
            + second * ways[1:, :-1]
            + each * ways[:-1, :-1]
        )
    return ways.sum()


@lru_cache(16)
def _shared_table(k: int, m: int, n_letters: int) -> Array:
    table = np.zeros((m + 1, m + 1, m + 1, k + 1))
    for both, left, right, differ in product(*[range(m + 1)] * 3, range(2 * m + 1)):
        if both + max(left, right) <= m and both + left + right + differ <= k:
            table[both, left, right, differ] = _n_shared(k, m, n_letters, both, left, right, differ)
    return table


class Kmers(NamedTuple):
    """Sample i has the k-mers of `codes` that start at `starts[offsets[i]:offsets[i + 1]]`."""

    codes: Array
    starts: Array
    offsets: Array


@dataclass(eq=False)
class _Foreign(SequenceEncoding):
    """What the pairs of k-mers add in which one or both hold symbols from outside the alphabet."""

    k: int
    m: int
    n_letters: int

    def __post_init__(self) -> None:
        self.n_foreign = np.count_nonzero(self.sequences.items == _FOREIGN)
        self.collapses = not self.n_foreign
        self.cost = 2 * self.k**2 * self.sequences.mean_length * self.n_foreign / max(len(self), 1)

    def kmers(self) -> tuple[Kmers, Kmers]:
        """The clear k-mers, and the others that still have neighbours."""
        starts = windows(self.sequences, self.k)
        foreign = marks_in(self.sequences.items == _FOREIGN, starts.items, self.k)
        clear, marked = (
            starts.where(foreign == 0),
            starts.where((foreign > 0) & (foreign <= self.m)),
        )
        return (
            Kmers(self.sequences.items, clear.items, clear.offsets),
            Kmers(self.sequences.items, marked.items, marked.offsets),
        )

    def _add(
        self, rows: "_Foreign", columns: tuple[Kmers, Kmers], paired: bool, out: Array
    ) -> None:
        table = _shared_table(self.k, self.m, self.n_letters)
        clear, marked = rows.kmers()
        for left, right in [(marked, columns[0]), (marked, columns[1]), (clear, columns[1])]:
            _add_foreign(table, left, right, paired, out)

    def diag(self) -> Array:
        out = np.zeros((len(self), 1))
        if self.n_foreign:
            self._add(self, self.kmers(), True, out)
        return out[:, 0]

    def index(self) -> Fill:
        columns = lru_cache(1)(self.kmers)

        def fill(rows: _Foreign, out: Array) -> None:
            total = np.zeros(out.shape)
            if self.n_foreign or rows.n_foreign:
                self._add(rows, columns(), False, total)
            out[...] = total

        return fill

    def scorer(self, weights: Array) -> Score:
        score = super().scorer(weights)
        if self.n_foreign:
            return score
        return lambda rows: (
            score(rows) if rows.n_foreign else np.zeros((len(rows), weights.shape[1]))
        )


@jit
def _add_foreign(table: Array, rows: Kmers, columns: Kmers, paired: bool, out: Array) -> None:
    """Add up the table over pairs of k-mers. If `paired`, row i meets column i alone."""
    k = table.shape[3] - 1
    for i in range(rows.offsets.size - 1):
        if rows.offsets[i] == rows.offsets[i + 1]:
            continue
        for target in range(out.shape[1]):
            j = i if paired else target
            for b in columns.starts[columns.offsets[j] : columns.offsets[j + 1]]:
                for a in rows.starts[rows.offsets[i] : rows.offsets[i + 1]]:
                    both = left = right = differ = 0
                    for place in range(k):
                        x, y = rows.codes[a + place], columns.codes[b + place]
                        both += (x < 0) & (y < 0)
                        left += (x < 0) & (y >= 0)
                        right += (x >= 0) & (y < 0)
                        differ += (x != y) & (x >= 0) & (y >= 0)
                    out[i, target] += table[both, left, right, differ]
