"""A model's weight for each window of a sequence, from a table of all the k-mers."""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Ragged, find, offsets_of
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._strands import strands
from gramian.kernels._kmers._table import KmerTable, Layout
from gramian.kernels._strings import coded, letters_of, marks_in

PlaceScore = Callable[[Ragged, Array], Array]
"""For the windows that start at these places and hold no barrier, Σ_j weights[j] k(window, y_j).

The y_j are normalised if the kernel is, and the window is not.
"""

# Making the tables may take a tenth of a second, or so many nanoseconds for each support symbol.
_QUICK, _TIME_A_SYMBOL = 1e8, 1e3
_MOST_BYTES, _MEMORY_SHARE = 2**30 + 2**20, 0.125


def table_scorer(
    kernel: Any,
    support: Ragged,
    weights: Array,
    other: Callable[[], PlaceScore],
    resources: Resources,
) -> PlaceScore:
    """The `other` scorer serves if no table does, and for windows with letters that it lacks."""
    k, by_distance, both_strands, places = kernel.window_form()
    starts, own = kernel.weighted_windows(support)
    factors = np.zeros(len(support.items))
    factors[starts.items] = own
    columns, coefficients = support, weights
    if both_strands:
        support, complement = strands(support)
        lengths = np.append(support.lengths, support.lengths[::-1])
        columns = Ragged(np.append(support.items, complement.items[::-1]), offsets_of(lengths))
        # On the other strand a window starts where it ended.
        factors = np.append(factors, np.roll(factors[::-1], 1 - k))
        coefficients = np.vstack([weights, weights[::-1]])
    letters = letters_of(columns)
    if len(letters) < 2 or k > 32 or kernel.outside_form(letters).any():
        return other()
    layout, n_outputs = Layout.of(k, len(letters)), weights.shape[1]
    size = 8 * (n_outputs * layout.size + k * layout.width**2)
    quick = layout.time <= max(_QUICK, _TIME_A_SYMBOL * len(columns.items))
    if not quick or size > min(_MOST_BYTES, _MEMORY_SHARE * resources.memory_bytes):
        return other()

    table = KmerTable(layout, by_distance, coded(columns, letters), factors, coefficients)
    other, twice = cache(other), None
    if places is not None:
        mirrors = find(letters, strands(Ragged(letters, np.array([0, len(letters)])))[1].items)
        found = _palindromes(coded(support, letters).items, starts.items, mirrors, k, places)
        twice = found.T @ weights[starts.owners()]

    def score(sequences: Ragged, starts: Array) -> Array:
        codes = coded(strands(sequences)[0] if both_strands else sequences, letters)
        out = np.empty((len(starts), n_outputs))
        known: Array | slice = slice(None)
        if (strays := codes.items == len(letters)).any():
            strange = marks_in(strays, starts, k) > 0
            out[strange], known = other()(sequences, starts[strange]), ~strange
        values = table.at(codes, starts[known])
        if twice is not None:
            values -= _palindromes(codes.items, starts[known], mirrors, k, places) @ twice
        out[known] = values
        return out

    return score


def _palindromes(codes: Array, starts: Array, mirrors: Array, k: int, places: int) -> sp.coo_array:
    """A row for each window, with the patterns in it that are their own reverse complement.

    The table has met those on both strands. A pattern is known by its places in the first half.
    """
    halves = combinations(range(k // 2), places // 2) if places % 2 <= k % 2 else ()
    masks = [[*half, *[k // 2] * (places % 2)] for half in halves]
    n_patterns = len(mirrors) ** ((places + 1) // 2)
    mirrored = mirrors.take(codes, mode="clip")
    paired = [codes[starts + at] == mirrored[starts + k - 1 - at] for at in range((k + 1) // 2)]
    rows, columns = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for number, mask in enumerate(masks):
        fits = np.ones(len(starts), bool)
        for at in mask:
            fits &= paired[at]
        rows.append(own := np.flatnonzero(fits))
        keys = np.full(len(own), number)
        for at in mask:
            keys = keys * len(mirrors) + codes[starts[own] + at]
        columns.append(keys)
    entries = np.concatenate(rows), np.concatenate(columns)
    shape = len(starts), max(len(masks), 1) * n_patterns
    return sp.coo_array((np.ones(len(entries[0])), entries), shape)
