"""How a kernel's weighted sums, and k(x, x), change with each substitution."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import Ragged
from gramian._data import column_positions
from gramian._estimator import encode, validated
from gramian._gram import Encoding, Expansion, diagonal, inverse_roots
from gramian._runtime import Array, Resources
from gramian.inspection._norms import norm_changes
from gramian.kernels import (
    BARRIER,
    Encoded,
    Kernel,
    KmerKernel,
    Normalized,
    OnColumns,
    PlacedTrie,
    PlaceScore,
    Scaled,
    Sum,
    WeightedDegree,
    by_position,
    parse,
    symbols_of,
    window_values,
)

# Mutants that must be written out are scored so many symbols at a time.
_BATCH = 1 << 20
# What is left of k(x, x) is rounding below this share of it.
_ROUNDING = 1e-13
# From these lengths on, looking windows up in a table is quicker than comparing all their pairs.
_LONG_EXACT, _LONG_INEXACT = 1500, 6000
# A task compares the pairs of windows in so many symbols.
_PAIRS_BATCH = 1 << 11


class Substitutions(NamedTuple):
    """Each token at each position of the sequences, which may be a `column` of the samples."""

    tokens: list[Any]
    letters: Array
    sequences: list[Any]
    symbols: Ragged
    column: int | None

    @classmethod
    def of(cls, tokens: list[Any], sequences: list[Any], column: int | None) -> "Substitutions":
        letters = symbols_of(tokens)
        for number, sequence in enumerate(sequences):
            limit = 0x110000 if isinstance(sequence, str) else 256
            if (
                not isinstance(sequence, list | tuple)
                and ((letters < 0) | (letters >= limit)).any()
            ):
                raise ValueError(
                    f"Sample {number} is text, so the alphabet must hold single characters that "
                    f"fit in it. Got {tokens!r}."
                )
        return cls(tokens, letters, sequences, parse(sequences), column)

    def mutants(self, sequence: Any) -> Iterator[Any]:
        if isinstance(sequence, list | tuple):
            pieces: list[Any] = [type(sequence)([token]) for token in self.tokens]
        else:
            spell = chr if isinstance(sequence, str) else lambda letter: bytes([letter])
            pieces = list(map(spell, self.letters.tolist()))
        for at in range(len(sequence)):
            yield from (sequence[:at] + piece + sequence[at + 1 :] for piece in pieces)


class Changes(NamedTuple):
    """Each sequence's sums and k(x, x), and by position and letter how much those change.

    The last two may be left at 0 unless they are asked for.
    """

    sums: Array
    values: Array
    diagonal: Any = 0.0
    norms: Any = 0.0

    def normalised(self, symbols: Ragged) -> "Changes":
        owners = symbols.owners()
        before = self.diagonal[owners, None]
        after = before + self.norms
        scales = inverse_roots(self.diagonal)
        new_scales = inverse_roots(np.where(after > _ROUNDING * before, after, 0))
        values = self.values * new_scales[..., None]
        values += self.sums[owners, None] * (new_scales - scales[owners, None])[..., None]
        present = (scales > 0) * 1.0
        norms = (new_scales > 0) - present[owners, None]
        return Changes(self.sums * scales[:, None], values, present, norms)


Changer = Callable[[Encoded, Substitutions, bool, Resources], Changes]
"""Its flag asks for k(x, x) and its changes too."""


def changes_of(kernel: Any, support: Encoded, weights: Array, resources: Resources) -> Changer:
    # A subclass may have changed what the shortcuts rely on.
    kind = type(kernel) if type(kernel).__module__ == Kernel.__module__ else object
    if issubclass(kind, Sum | Scaled):
        return _summed(kernel, support, weights, resources)
    if kind is OnColumns:
        return _on_columns(kernel, support, weights, resources)
    if kind is Normalized:
        inner = kernel.kernel
        return _normalised(partial(changes_of, inner), inner, support, weights, resources)
    if kind is WeightedDegree and kernel.normalize:
        return _normalised(partial(_aligned, kernel), kernel, support, weights, resources)
    if kind is WeightedDegree:
        return _aligned(kernel, support, weights, resources)
    if issubclass(kind, KmerKernel) and kernel.sums_windows:
        return _by_window(kernel, support, weights, resources)
    return _from_scratch(kernel, support, weights)


def _summed(kernel: Any, support: Encoded, weights: Array, resources: Resources) -> Changer:
    kernels = (
        [kernel.kernel] if isinstance(kernel, Scaled) else [k for _, k in kernel.named_parts()]
    )
    terms = zip(kernels, support.terms(kernels), strict=True)
    changers = [changes_of(term, own, weights, resources) for term, own in terms]

    def change(rows: Encoded, wanted: Substitutions, norms: bool, resources: Resources) -> Changes:
        total: list[Any] = [0.0] * len(Changes._fields)
        terms = zip(changers, rows.terms(kernels), rows.encoding.factors, strict=True)
        for changer, own, factor in terms:
            term = changer(own, wanted, norms, resources)
            total = [old + factor * new for old, new in zip(total, term, strict=True)]
        return Changes(*total)

    return change


def _mixing(kernel: object) -> ValueError:
    return ValueError(
        f"variant_effects is not supported for {kernel!r}, which mixes the sequences with other "
        "columns."
    )


def _on_columns(
    kernel: OnColumns, support: Encoded, weights: Array, resources: Resources
) -> Changer:
    support = support._replace(samples=kernel.selected(support.samples))
    # Which of the two is needed depends on the model alone, but shows only with the rows.
    changer = cache(lambda: changes_of(kernel.kernel, support, weights, resources))
    expansion = cache(lambda: Expansion(support.encoding, weights))

    def change(rows: Encoded, wanted: Substitutions, norms: bool, resources: Resources) -> Changes:
        if wanted.column is None:
            raise _mixing(kernel)
        if wanted.column in (columns := column_positions(rows.samples, kernel.columns)):
            inner = wanted._replace(
                column=columns.index(wanted.column) if len(columns) > 1 else None
            )
            return changer()(
                rows._replace(samples=kernel.selected(rows.samples)), inner, norms, resources
            )
        still = np.zeros((len(wanted.symbols.items), len(wanted.letters), weights.shape[1]))
        return Changes(
            expansion()(rows.encoding, resources), still, diagonal(rows.encoding), still[..., 0]
        )

    return change


def _normalised(
    make: Callable[[Encoded, Array, Resources], Changer],
    inner: Kernel,
    support: Encoded,
    weights: Array,
    resources: Resources,
) -> Changer:
    def inside(samples: Encoded) -> Encoded:
        return Encoded(inner.check_samples(samples.samples), samples.encoding.inner)

    raw = make(inside(support), weights * support.encoding.scales[:, None], resources)
    return lambda rows, wanted, _, resources: raw(inside(rows), wanted, True, resources).normalised(
        wanted.symbols
    )


def _barred(kernel: Any, letters: Array) -> Array:
    return kernel.barred(Ragged(letters, np.array([0, len(letters)]))).items


def _totals(values: Array, sequences: Ragged) -> Array:
    """The sum of each sequence's rows."""
    owners = sequences.owners()
    return np.column_stack([np.bincount(owners, column, len(sequences)) for column in values.T])


def _aligned(
    kernel: WeightedDegree, support: Encoded, weights: Array, resources: Resources
) -> Changer:
    trie = PlacedTrie(int(kernel.k), support.encoding.sequences, weights)

    def change(rows: Encoded, wanted: Substitutions, norms: bool, resources: Resources) -> Changes:
        sequences, letters = rows.encoding.sequences, _barred(kernel, wanted.letters)
        shape = (len(letters), weights.shape[1])
        values = by_position(partial(trie.changes, letters=letters), sequences, shape, resources)
        sums = _totals(by_position(trie.by_position, sequences, shape[1:], resources), sequences)
        gained = (letters != BARRIER) * 1.0 - (sequences.items != BARRIER)[:, None]
        return Changes(
            sums, values, rows.encoding.diag(), gained * trie.self_covering(sequences)[:, None]
        )

    return change


def _window_changes(
    kernel: KmerKernel, score: PlaceScore, letters: Array, sequences: Ragged
) -> Array:
    """By position and letter, the change in the sum over the windows.

    With a letter at every k-th place, each window holds one substitution. So k copies for each
    letter hold all the windows of all the mutants.
    """
    k, before = int(kernel.k), window_values(kernel, score, sequences)
    size, width = before.shape
    out = np.zeros((size, len(letters), width))
    for first in range(min(k, size)):
        n_changed = len(range(first, size, k))
        for column, letter in enumerate(letters.tolist()):
            copy = sequences.items.copy()
            copy[first::k] = letter
            # After this shift, the k windows that hold one changed place are a row of their own.
            changes = np.zeros((size + 2 * k, width))
            changes[k - 1 : k - 1 + size] = (
                window_values(kernel, score, sequences.holding(copy)) - before
            )
            rows = changes[first : first + n_changed * k].reshape(n_changed, k, width)
            out[first::k, column] = np.einsum("ijk->ik", rows)
    return out


def _by_window(
    kernel: KmerKernel, support: Encoded, weights: Array, resources: Resources
) -> Changer:
    score = kernel.place_scorer(support, weights, resources)

    def change(rows: Encoded, wanted: Substitutions, norms: bool, resources: Resources) -> Changes:
        sequences, letters = kernel.barred(wanted.symbols), _barred(kernel, wanted.letters)
        shape = (len(letters), weights.shape[1])
        values = by_position(
            partial(_window_changes, kernel, score, letters), sequences, shape, resources
        )
        each = by_position(partial(window_values, kernel, score), sequences, shape[1:], resources)
        if not (norms or kernel.normalize):
            return Changes(_totals(each, sequences), values)
        own = kernel.encode_symbols(sequences, resources).diag()
        changed = _window_norms(kernel, wanted, own, resources)
        raw = Changes(_totals(each, sequences), values, own, changed)
        return raw.normalised(sequences) if kernel.normalize else raw

    return change


def _window_norms(
    kernel: KmerKernel, wanted: Substitutions, own: Array, resources: Resources
) -> Array:
    """The changes in k(x, x) before normalising, given its values."""
    sequences, letters = kernel.barred(wanted.symbols), _barred(kernel, wanted.letters)
    exact = len(kernel.window_form().by_distance) == 1
    longest = _LONG_EXACT if exact else _LONG_INEXACT
    out = by_position(
        partial(norm_changes, kernel, letters, longest),
        sequences,
        letters.shape,
        resources,
        _PAIRS_BATCH,
    )
    spans = list(map(slice, sequences.offsets[:-1].tolist(), sequences.offsets[1:].tolist()))
    for i in np.flatnonzero(sequences.lengths > longest).tolist():
        sample = wanted.sequences[i : i + 1]
        itself = Encoded(sample, kernel.encode_samples(sample, resources))
        weight = 2 * np.sqrt(own[i]) if kernel.normalize else 2.0
        score = kernel.place_scorer(itself, np.full((1, 1), weight), resources)
        out[spans[i]] += _window_changes(kernel, score, letters, sequences.take(slice(i, i + 1)))[
            ..., 0
        ]
    foreign = kernel.outside_form(sequences.items) | kernel.outside_form(letters).any()
    for i in np.unique(sequences.owners()[foreign]).tolist():
        mutants = _in_batches(wanted.mutants(wanted.sequences[i]), len(wanted.sequences[i]))
        after = [kernel.encode_symbols(kernel.symbols(some), resources).diag() for some in mutants]
        out[spans[i]] = np.concatenate(after).reshape(-1, len(letters)) - own[i]
    return out


def _in_batches(mutants: Iterator[Any], length: float) -> Iterator[list[Any]]:
    while batch := list(islice(mutants, int(_BATCH // (length + 1)) + 1)):
        yield batch


def _from_scratch(kernel: Any, support: Encoded, weights: Array) -> Changer:
    expansion = Expansion(support.encoding, weights)

    def change(rows: Encoded, wanted: Substitutions, norms: bool, resources: Resources) -> Changes:
        if wanted.column is not None:
            raise _mixing(kernel)

        def scores(samples: Encoding) -> Array:
            own = diagonal(samples) if norms else np.zeros(len(samples))
            return np.column_stack([expansion(samples, resources), own])

        before, symbols = scores(rows.encoding), wanted.symbols
        mutants = chain.from_iterable(map(wanted.mutants, wanted.sequences))
        after = [
            scores(encode(kernel, validated(kernel, some), resources))
            for some in _in_batches(mutants, symbols.lengths.max())
        ]
        shape = len(symbols.items), len(wanted.letters), before.shape[1]
        changes = (
            np.concatenate([before[:0], *after]).reshape(shape) - before[symbols.owners(), None]
        )
        return Changes(before[:, :-1], changes[..., :-1], before[:, -1], changes[..., -1])

    return change
