"""Kernels that count the substrings of a fixed length."""

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, locate, mix, ranges
from gramian._base import BOOLEAN, POSITIVE_COUNT
from gramian._data import Samples
from gramian._runtime import Array, Resources, jit
from gramian.kernels._strings._sequences import CountingKernel, as_text, parse, spell

# IUPAC's nucleotide codes. Any other symbol, such as N, is its own complement.
_COMPLEMENTS = str.maketrans("ACGTRYKMBVDHacgtrykmbvdh", "TGCAYRMKVBHDtgcayrmkvbhd")
_AS_DNA = str.maketrans("Uu", "Tt")


def _translated(symbols: Array, table: dict[int, int]) -> Array:
    shifts = np.zeros(128, np.int64)
    shifts[list(table)] = [new - old for old, new in table.items()]
    return symbols + shifts.take(symbols, mode="clip")


def strands(sequences: Ragged) -> tuple[Ragged, Ragged]:
    """Sequences with U read as T, and their complements, not reversed."""
    forward = _translated(sequences.items, _AS_DNA)
    return sequences.holding(forward), sequences.holding(_translated(forward, _COMPLEMENTS))


def spell_canonical(piece: object) -> str:
    """The name of a k-mer and its reverse complement: whichever comes first in the alphabet."""

    def translate(token: object, table: dict[int, int]) -> object:
        return token.translate(table) if isinstance(token, str) and len(token) == 1 else token

    piece = as_text(piece)
    forward = [translate(as_text(token), _AS_DNA) for token in piece]
    both = forward, [translate(token, _COMPLEMENTS) for token in reversed(forward)]
    return min("".join(map(str, each)) if isinstance(piece, str) else spell(each) for each in both)


def windows(sequences: Ragged, k: int) -> Ragged:
    """Where each sequence's k-mers start among all the symbols."""
    return Ragged(*ranges(sequences.offsets[:-1], np.maximum(sequences.lengths - (k - 1), 0)))


def pieces(X: Samples, sequences: Ragged, starts: Array, k: int) -> list[object]:
    """The k-mers that start at these places, cut from the samples themselves."""
    owners = sequences.offsets.searchsorted(starts, "right") - 1
    places = starts - sequences.offsets[owners]
    return [X[i][at : at + k] for i, at in zip(owners.tolist(), places.tolist(), strict=True)]


@jit
def hash_windows(symbols: Array, k: int) -> Array:
    """A key for the k symbols from each place on, where there are as many.

    Doubling takes log k passes. A rolling polynomial takes one, but fails on Thue-Morse strings.
    """
    keys, spare = np.empty(symbols.size, np.int64), np.empty(symbols.size, np.int64)
    for at in range(symbols.size):
        keys[at] = mix(k, symbols[at])
    covered = 1
    while covered < k <= symbols.size:
        step = min(covered, k - covered)
        later = keys[step:]
        for at in range(later.size):
            spare[at] = mix(keys[at], later[at])
        for at in range(later.size, symbols.size):
            spare[at] = 0
        keys, spare = spare, keys
        covered += step
    return keys


class Spectrum(CountingKernel):
    """k(x, y) = Σ_w n_w(x) n_w(y), where n_w counts the substring w of length k, with overlaps.

    The k-mers are hashed, so that time and memory are linear in the length whatever k and the
    alphabet are. A fitted model collapses to one table of k-mers.

    Parameters
    ----------
    k : int, default=3
    reverse_complement : bool, default=False
        Whether a k-mer of DNA and its reverse complement are one feature. IUPAC's codes are
        understood in either case, and U is read as T.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import Spectrum
    >>> Spectrum(2, normalize=False)(["ACACA"], ["CAC", "TGT"])
    array([[4., 0.]])
    >>> Spectrum(2, reverse_complement=True)(["ACACA"], ["TGT"]).round(4)
    array([[1.]])
    """

    _constraints = {
        "k": [POSITIVE_COUNT],
        "reverse_complement": [BOOLEAN],
    }

    def __init__(
        self, k: int = 3, *, reverse_complement: bool = False, normalize: bool = True
    ) -> None:
        self.k = k
        self.reverse_complement = reverse_complement
        self.normalize = normalize

    def _keys(self, sequences: Ragged, starts: Array) -> Array:
        k = int(self.k)
        if not self.reverse_complement:
            return hash_windows(sequences.items, k)[starts]
        forward, complement = strands(sequences)
        backward = hash_windows(complement.items[::-1].copy(), k)
        return np.minimum(
            hash_windows(forward.items, k)[starts], backward[len(backward) - k - starts]
        )

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        sequences = parse(X)
        starts = windows(sequences, int(self.k))
        return count_keys(self._keys(sequences, starts.items), starts.offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        sequences = parse(X)
        starts = windows(sequences, int(self.k)).items
        found = pieces(X, sequences, starts[locate(self._keys(sequences, starts), keys)], self.k)
        return list(map(spell_canonical if self.reverse_complement else spell, found))
