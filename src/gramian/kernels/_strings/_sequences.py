"""Strings, bytes and lists of tokens, as rows of 64-bit symbols.

A character's symbol is its code point, a byte's is its value, and any other token's is a hash.
So "ACG", b"ACG" and ["A", "C", "G"] are the same sequence.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from itertools import chain, count
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from gramian._arrays import Ids, Ragged, content_key, mix, offsets_of
from gramian._base import interval
from gramian._data import Copier, Samples, as_list, as_python, copy_of, is_missing
from gramian._gram import Encoding
from gramian._runtime import Array, Resources, helper, jit
from gramian.kernels._automata import Automaton
from gramian.kernels._base import Kernel, Takes
from gramian.kernels._features import FeatureKernel

BYTES = (bytes, bytearray)
DECAY = interval(Real, 0, 1, closed="right")
# A key, a value, and as much again while they are sorted.
_BYTES_A_FEATURE = 32


class SequenceKernel(Kernel):
    """A kernel whose samples are strings, bytes or lists of tokens."""

    normalize: bool
    _counts = True
    _takes_automata: ClassVar[bool] = False

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def check_samples(self, X: object) -> Samples:
        samples = as_list(X, "strings")
        if set(map(type, samples)) <= {str, bytes}:
            return samples
        if not self._takes_automata and (automata := automata_in(samples)):
            raise ValueError(
                f"Sample {automata[0]} is an Automaton, which {type(self).__name__} doesn't take. "
                "Use Spectrum or Rational. Rational(Transducer.gappy(k, decay)) is Subsequence."
            )
        return [_checked(sample, position) for position, sample in enumerate(samples)]

    def _copier(self, readers: list[Self]) -> Copier:
        return lambda sample: copy_of(_checked(sample, 0))


class CountingKernel(SequenceKernel, FeatureKernel):
    """A kernel on sequences that has explicit features."""

    def _check_room(self, n_features: float, resources: Resources) -> None:
        if (size := _BYTES_A_FEATURE * n_features) > resources.memory_bytes:
            what = f"Listing the features of {self!r} for these samples"
            resources.require(size, what, "Choose smaller parameters.")


@dataclass(eq=False)
class SequenceEncoding(Encoding):
    """Samples that are kept as their symbols."""

    kernel: Any
    sequences: Ragged

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, ids: Ids) -> Self:
        return replace(self, sequences=self.sequences.take(ids))


def automata_in(samples: list[Any]) -> list[int]:
    """The positions of the samples that are automata."""
    if not any(issubclass(kind, Automaton) for kind in set(map(type, samples))):
        return []
    return [position for position, sample in enumerate(samples) if isinstance(sample, Automaton)]


def plain_of(samples: list[Any]) -> list[Any]:
    """The samples, with an empty string in place of each automaton."""
    return ["" if isinstance(sample, Automaton) else sample for sample in samples]


def _checked(sample: object, position: int) -> Any:
    if isinstance(sample := as_python(sample), (str, *BYTES, Automaton)):
        return sample
    if isinstance(sample, np.ndarray):
        sample = sample.tolist()
    if isinstance(sample, Mapping | Set) or not (
        hasattr(sample, "__len__") and hasattr(sample, "__getitem__")
    ):
        found = repr(sample) if is_missing(sample) else f"of type {type(sample).__name__}"
        raise ValueError(
            f"Sample {position} is {found}, but a string, bytes or a list of tokens is needed."
        )
    tokens = sample if type(sample) in (list, tuple, str) else list(sample)
    if not set(map(type, tokens)) <= {str, bytes, int}:
        tokens = list(map(as_python, tokens))
        for place, token in enumerate(tokens):
            try:
                if is_missing(token):
                    raise TypeError(f"It is {token!r}.")
                content_key(token)
            except TypeError as error:
                raise ValueError(
                    f"Token {place} of sample {position} is unusable. {error}"
                ) from None
    return tokens


def as_text(value: object) -> Any:
    """Bytes as the string with the same symbols, and anything else as it is."""
    return value.decode("latin-1") if isinstance(value, BYTES) else value


def spell(piece: object) -> str:
    """Part of a sample, as a feature's name."""
    piece = as_text(piece)
    return piece if isinstance(piece, str) else " ".join(str(as_text(token)) for token in piece)


def number_tokens(samples: list[Any]) -> tuple[list[Any], Ragged]:
    """The distinct tokens of some lists, and the lists with each token's number in its place."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    offsets = offsets_of(list(map(len, samples)))
    ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(samples)), np.int64, offsets[-1])
    return list(numbers), Ragged(ids, offsets)


def symbols_of(tokens: Iterable[Any]) -> Array:
    tokens = list(map(as_text, tokens))
    words = Ragged.of_text([token if isinstance(token, str) else "" for token in tokens])
    symbols = _word_symbols(words.items, words.offsets)
    for place, token in enumerate(tokens):
        if not isinstance(token, str):
            symbols[place] = content_key(token)
    return symbols


@helper
def word_symbol(points: Array, start: int, stop: int) -> int:
    if stop - start == 1:
        return points[start]
    key = mix(0, stop - start)
    for at in range(start, stop):
        key = mix(key, points[at])
    return key


@jit
def _word_symbols(points: Array, offsets: Array) -> Array:
    out = np.empty(offsets.size - 1, np.int64)
    for i in range(out.size):
        out[i] = word_symbol(points, offsets[i], offsets[i + 1])
    return out


def parse(samples: list[Any]) -> Ragged:
    """The symbols of samples that have been checked."""
    samples = samples if set(map(type, samples)) <= {str} else list(map(as_text, samples))
    if all(isinstance(sample, str) for sample in samples):
        return Ragged.of_text(samples)
    tokens, numbered = number_tokens(samples)
    return numbered.holding(symbols_of(tokens)[numbered.items])


def checked_weights(values: Iterable[Any], what: str) -> Array:
    """Read the weights of features."""
    try:
        weights = np.array(list(values), np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be numbers: {error}.") from None
    if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{what} must be finite numbers that are not negative.")
    return weights
