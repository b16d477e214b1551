"""How k(x, x) changes with each substitution, under a kernel that sums over pairs of windows.

A substitution adds δ to the features φ, and so 2 ⟨δ, φ⟩ + ⟨δ, δ⟩ to k(x, x). It moves the distance
of two windows by 1 at most, or by 2 if it lies in both, so only the pairs that are nearly close
enough to count need a second look. One pass over the pairs then serves all the mutants.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import Ragged, distinct, find, offsets_of, ranges
from gramian._runtime import Array, borrowing, helper
from gramian.kernels import BARRIER, KmerKernel, strands


class _Form(NamedTuple):
    """A `WindowForm`. `ways` counts palindromes by the pairs of places that they can be made of."""

    k: int
    n_strands: int
    furthest: int
    by_distance: Array
    ways: Array
    fewest_pairs: int
    needs_middle: bool


class _Text(NamedTuple):
    """Rows of codes and of their complements, and by start each window's ω and its barriers."""

    codes: Array
    letters: Array
    offsets: Array
    factors: Array
    barriers: Array


def norm_changes(kernel: KmerKernel, letters: Array, longest: int, sequences: Ragged) -> Array:
    """By position and letter. Sequences that are longer than `longest` get only ⟨δ, δ⟩."""
    k, weights, both_strands, places = kernel.window_form()
    by_distance = np.append(np.array(weights, np.float64), np.zeros(k + 1))
    pairs = range(0 if places is None or (places % 2 > k % 2) else k // 2 + 1)
    ways = np.array([math.comb(n, (places or 0) // 2) for n in pairs], np.float64)
    form = _Form(k, 1 + both_strands, len(weights) - 1, by_distance, ways, *_halves(places or 0))

    size = len(sequences.items)
    joined = Ragged(np.append(sequences.items, letters), np.array([0, size + len(letters)]))
    symbols = np.stack([each.items for each in (strands(joined) if both_strands else [joined] * 2)])
    # Narrow codes are compared several times as quickly.
    codes = find(distinct(symbols[symbols != BARRIER]), symbols.ravel()).reshape(symbols.shape)
    codes = np.where(symbols == BARRIER, BARRIER, codes).astype(np.int32)

    starts = Ragged(*ranges(sequences.offsets[:-1], np.maximum(sequences.lengths - (k - 1), 0)))
    factors, barriers = np.zeros(size), np.zeros(size, np.int64)
    factors[starts.items] = kernel.place_weights(sequences, starts)
    before = offsets_of(sequences.items == BARRIER)
    barriers[starts.items] = before[starts.items + k] - before[starts.items]
    text = _Text(
        codes[:, :size].copy(), codes[:, size:].copy(), sequences.offsets.copy(), factors, barriers
    )
    out = np.zeros((size, len(letters)))
    _add_pairs(form, text, longest, np.empty(size, np.int32), out)
    return out


def _halves(places: int) -> tuple[int, bool]:
    return places // 2, bool(places % 2)


@helper
def _agree(text: _Text, left: int, right: int, in_u: int, in_v: int, letter: int) -> int:
    """The code that two places share, or a barrier, with the letter put at `in_u` and `in_v`."""
    u = text.letters[0, letter] if left == in_u else text.codes[0, left]
    v = text.letters[0, letter] if right == in_v else text.codes[0, right]
    return v if u == v else BARRIER


@helper
def _n_paired(codes: Array, k: int, p: int, q: int) -> int:
    """At least the number of pairs of places that palindromes in both windows can be made of."""
    total = 0
    for i in range(k // 2):
        j = k - 1 - i
        same = (codes[0, p + i] == codes[0, q + i]) & (codes[0, p + j] == codes[0, q + j])
        total += same & (codes[0, q + j] == codes[1, q + i])
    return total


@borrowing
def _palindromes(
    form: _Form, text: _Text, p: int, q: int, in_u: Any, in_v: Any, letter: Any
) -> float:
    """How many patterns that are their own reverse complement fit both windows."""
    k, n_pairs = form.k, 0
    for i in range((k + 1) // 2):
        j = k - 1 - i
        mirror = text.letters[1, letter] if q + i == in_v else text.codes[1, q + i]
        fits = _agree(text, p + i, q + i, in_u, in_v, letter) != BARRIER
        fits = fits and _agree(text, p + j, q + j, in_u, in_v, letter) == mirror
        if i < j:
            n_pairs += fits
        elif form.needs_middle and not fits:
            return 0.0
    return form.ways[n_pairs]


@borrowing
def _add_pair(
    form: _Form,
    text: _Text,
    p: int,
    q: int,
    strand: int,
    distance: Any,
    cross: float,
    mirrored: bool,
    out: Array,
) -> None:
    """Add what changes between u at p and v at q, for each substitution in u.

    `cross` is the factor on ⟨δ, φ⟩, and `mirrored` says that there may be palindromes.
    """
    k, h, codes, letters = form.k, form.by_distance, text.codes, text.letters
    factor, clear, nowhere = text.factors[p] * text.factors[q], text.barriers[q] == 0, np.int64(-1)
    old = h[distance] if clear and text.barriers[p] == 0 else 0.0
    if mirrored and old:
        old -= _palindromes(form, text, p, q, nowhere, nowhere, np.int64(0))
    for at in range(p, p + k):
        known = codes[0, at] != BARRIER
        if known and text.barriers[p]:
            continue
        facing = codes[strand, q + (k - 1 - (at - p) if strand else at - p)]
        rest = distance - (codes[0, at] != facing)
        # If the substitution is in v as well, it faces this place of u.
        in_both = q <= at < q + k and text.barriers[q] == (not known)
        opposite = p + (k - 1 - (at - q) if strand else at - q)
        for letter in range(letters.shape[1]):
            new, fits = letters[0, letter], letters[0, letter] != BARRIER
            with_u = h[np.uintp(rest + (new != facing))] if fits and clear else 0.0
            if mirrored and with_u:
                with_u -= _palindromes(form, text, p, q, at, nowhere, letter)
            change = cross * (with_u - old)
            if in_both:
                other, new_v = codes[0, opposite], letters[strand, letter]
                step = np.int64(other != new_v) - np.int64(other != codes[strand, at])
                both = rest + (new != new_v) if opposite == at else rest + (new != facing) + step
                with_v = h[distance + step] if fits and known else 0.0
                with_both = h[both] if fits else 0.0
                if mirrored and with_v:
                    with_v -= _palindromes(form, text, p, q, nowhere, at, letter)
                if mirrored and with_both:
                    with_both -= _palindromes(form, text, p, q, at, at, letter)
                change += with_both - with_u - with_v + old
            out[np.uintp(at), letter] += factor * change


@borrowing
def _add_pairs(form: _Form, text: _Text, longest: int, distances: Array, out: Array) -> None:
    k, codes, offsets = form.k, text.codes, text.offsets
    for i in range(offsets.size - 1):
        first, stop = offsets[i], offsets[i + 1] - k + 1
        whole = offsets[i + 1] - first <= longest
        for p in range(first, stop):
            low, high = (first, stop) if whole else (max(p - k + 1, first), min(p + k, stop))
            for strand in range(form.n_strands if text.barriers[p] <= 1 else 0):
                own = distances[low:high]
                for at in range(own.size):
                    own[at] = 0
                for place in range(k):
                    code = codes[0, p + place]
                    facing = codes[strand][low + (k - 1 - place if strand else place) :]
                    for at in range(own.size):
                        own[at] += facing[at] != code
                for q in range(low, high):
                    distance, near = np.int64(distances[np.uintp(q)]), abs(p - q) < k
                    if distance <= form.furthest + 1 + near and text.barriers[q] <= near:
                        mirrored = strand == 0 and form.ways.size > 0
                        mirrored = (
                            mirrored and _n_paired(codes, k, p, q) + near + 1 >= form.fewest_pairs
                        )
                        _add_pair(form, text, p, q, strand, distance, 2.0 * whole, mirrored, out)
