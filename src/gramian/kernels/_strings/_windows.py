"""The substrings of a fixed length, and their keys."""

import numpy as np

from gramian._arrays import Ragged, mix, offsets_of, ranges
from gramian._data import Samples
from gramian._runtime import Array, jit
from gramian.kernels._strings._unknown import BARRIER


def windows(sequences: Ragged, k: int) -> Ragged:
    """Where each sequence's k-mers that hold no barrier start among all the symbols."""
    starts = Ragged(*ranges(sequences.offsets[:-1], np.maximum(sequences.lengths - (k - 1), 0)))
    if not len(starts.items) or not (barred := sequences.items == BARRIER).any():
        return starts
    return starts.where(marks_in(barred, starts.items, k) == 0)


def marks_in(marked: Array, starts: Array, k: int) -> Array:
    """How many of each window's places are marked."""
    before = offsets_of(marked)
    return before[starts + k] - before[starts]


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
