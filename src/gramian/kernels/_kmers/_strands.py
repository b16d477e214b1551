"""The two strands of DNA."""

from string import ascii_lowercase, ascii_uppercase

import numpy as np

from gramian._arrays import Ragged
from gramian._runtime import Array
from gramian.kernels._strings import as_text, spell

# IUPAC's nucleotide codes. Any other symbol, such as N, is its own complement.
_COMPLEMENTS = str.maketrans("ACGTRYKMBVDHacgtrykmbvdh", "TGCAYRMKVBHDtgcayrmkvbhd")
_AS_DNA = str.maketrans("Uu", "Tt")
_AS_BASES = str.maketrans(ascii_lowercase + "U", ascii_uppercase.replace("U", "T") + "T")


def _translated(symbols: Array, table: dict[int, int]) -> Array:
    shifts = np.zeros(128, np.int64)
    shifts[list(table)] = [new - old for old, new in table.items()]
    return symbols + shifts.take(symbols, mode="clip")


def as_bases(symbols: Array) -> Array:
    """In upper case, with U read as T."""
    return _translated(symbols, _AS_BASES)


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
