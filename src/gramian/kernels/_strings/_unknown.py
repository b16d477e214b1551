"""Symbols that match nothing, not even themselves, such as N in DNA."""

from collections.abc import Sequence, Set
from typing import Any, ClassVar, Self

import numpy as np

from gramian._arrays import Ragged, distinct, find
from gramian._base import Constraints
from gramian._data import Samples
from gramian._runtime import Array
from gramian.kernels._strings._sequences import SequenceKernel, as_text, parse, symbols_of

BARRIER = -1
"""What stands in for an ignored symbol."""

UNKNOWN_BASES = "NnXx"
"""Sequencers write N, and programs that mask repeats N or X. IUPAC's other codes say something."""

SURVEYED = 1024
"""So many samples, spread over all of them, tell what the symbols are."""

_ASCII = 128
_SHORTEST_GAP = 8


def are_nucleotides(symbols: Array, amounts: Array | None) -> bool:
    """Whether these symbols, which may repeat, are those of DNA or RNA.

    Most amino acids are also IUPAC's codes for bases, so it takes shares to tell them apart.
    """
    counts = np.bincount(symbols.clip(0, _ASCII), amounts, _ASCII + 1).tolist()

    def amount(letters: str) -> float:
        return sum(counts[ord(letter)] for letter in letters)

    bases = sorted(map(amount, ["Aa", "Cc", "Gg", "TtUu"]))
    known = sum(counts) - amount(UNKNOWN_BASES + "-.")
    ambiguous = amount("RYSWKMBDHVryswkmbdhv")
    if sum(bases) >= 0.97 * known:
        # A gap in an assembly has few bases or none, but a lone "n" is a word.
        return bases[2] > 0 or (amount("Nn") > 4 * known and len(symbols) >= _SHORTEST_GAP)
    # Proteins such as silk are mostly A, G and T too, but none is also rich in C.
    mixed = bases[0] >= 0.05 * known
    return mixed and sum(bases) >= 0.8 * known and sum(bases) + ambiguous >= 0.9 * known


def letters_of(sequences: Ragged) -> Array:
    """The distinct symbols other than barriers, ascending."""
    return distinct(sequences.items[sequences.items != BARRIER])


def coded(sequences: Ragged, letters: Array) -> Ragged:
    """The symbols' places among the letters. Barriers stay, so that no row's code equals them."""
    codes = find(letters, sequences.items)
    codes[sequences.items == BARRIER] = BARRIER
    return sequences.holding(codes)


def clear_lengths(sequences: Ragged) -> Array:
    """How many symbols there are from each one on, before a barrier or its sequence's end."""
    places, ends = np.arange(len(sequences.items)), sequences.offsets[1:].repeat(sequences.lengths)
    if (barred := sequences.items == BARRIER).any():
        ends = np.minimum.accumulate(np.where(barred, places, ends)[::-1])[::-1]
    return ends - places


class IgnoringKernel(SequenceKernel):
    """A kernel on sequences that has the parameter `ignore`."""

    # A kernel that was saved without the parameter finds it here, and so may a user's subclass.
    ignore: Any = None

    _constraints: ClassVar[Constraints] = {"ignore": [None, Sequence, Set, np.ndarray]}

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        if self.ignore is not None:
            return self
        return self._with(ignore=UNKNOWN_BASES if self._reads_bases(X, weights) else "")

    def _reads_bases(self, X: Samples, weights: Array | None) -> bool:
        step = len(X) // SURVEYED + 1
        some = None if weights is None else weights[::step]
        return are_nucleotides(*self._symbols(X[::step], some))

    def _symbols(self, X: Samples, weights: Array | None) -> tuple[Array, Array | None]:
        """The symbols in a list of samples, which may repeat, and how much of each (None: 1)."""
        sequences = parse(X)
        return sequences.items, None if weights is None else weights.repeat(sequences.lengths)

    def as_fitted_in(self, version: int) -> Self:
        return self._with(ignore="") if self.ignore is None else self

    def ignored_symbols(self) -> Array:
        """Those of a resolved kernel, ascending."""
        tokens = () if self.ignore is None else as_text(self.ignore)
        if isinstance(tokens, str):
            return np.array(sorted(set(map(ord, tokens))), np.int64)
        return np.unique(symbols_of(tokens))

    def barred(self, sequences: Ragged) -> Ragged:
        """The sequences with `BARRIER` in place of each ignored symbol."""
        if not len(ignored := self.ignored_symbols()):
            return sequences
        hidden = find(ignored, sequences.items) < len(ignored)
        if not hidden.any():
            return sequences
        return sequences.holding(np.where(hidden, BARRIER, sequences.items))

    def symbols(self, X: Samples) -> Ragged:
        """The symbols of checked samples, with barriers."""
        return self.barred(parse(X))
