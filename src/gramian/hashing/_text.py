"""Texts and lists of tokens, as a 64-bit key for each word, n-gram and wildcard fragment.

Saved models depend on these keys, so nothing that decides them may change.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from numbers import Integral
from typing import NamedTuple

import numpy as np

from gramian._arrays import Ragged, SparseRows, join, mix, offsets_of, ranges
from gramian._runtime import Array, borrowing, helper
from gramian.hashing._rows import normalize, row_offsets, tally
from gramian.kernels import EDIT_BITS, fragment_keys, n_fragments, spell_fragments

# A longer run of letters is an address or encoded data, and its fragments would swamp the text.
_LONGEST_FUZZY_WORD = 32
# What a wildcard multiplies a feature by: the root of the default decay of FuzzyWords.
_WILDCARD_FACTORS = 0.5 ** (np.arange(EDIT_BITS + 1) / 2)

_SPACE, _LETTER, _SINGLE = 0, 1, 2
_WORDS, _CHARACTERS = 1, 2
# Kana and ideographs, which are written without spaces. So is all from _LAST_POINT on.
_UNSPACED = [(0x3040, 0x3100), (0x3400, 0xA000), (0xF900, 0xFB00)]
_LAST_POINT = 0x20000
_FIRST_STATE = 0x243F6A8885A308D3


class Analysis(NamedTuple):
    """The hasher's parameters that say which features a text has."""

    ngram_range: tuple[int, int] | None
    char_ngram_range: tuple[int, int] | None
    max_edits: int
    lowercase: bool
    binary: bool
    normalize: bool

    @classmethod
    def of(cls, model: object) -> "Analysis":
        max_edits, *flags = (getattr(model, name) for name in cls._fields[2:])
        words, characters = (_checked_range(name, getattr(model, name)) for name in cls._fields[:2])
        if not (words or characters or max_edits):
            raise ValueError(
                "ngram_range and char_ngram_range are both None: text has no features."
            )
        return cls(words, characters, int(max_edits), *map(bool, flags))


def _checked_range(name: str, value: Sequence[int] | None) -> tuple[int, int] | None:
    if value is None:
        return None
    whole = len(value) == 2 and all(isinstance(end, Integral) for end in value)
    if not (whole and 1 <= value[0] <= value[1]):
        raise ValueError(f"{name} must be (low, high) with 1 <= low <= high. Got {value!r}.")
    return int(value[0]), int(value[1])


def decoded(text: str | bytes | bytearray) -> str:
    """Bytes are read as UTF-8. One that isn't valid stays a character of its own."""
    return text if isinstance(text, str) else text.decode("utf-8", "surrogateescape")


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return _SPACE
    return _LETTER if category[0] in "LMN" or category in ("Pc", "Cs") else _SINGLE


@cache
def _kinds(size: int) -> Array:
    """The kind of each code point below `size`, and a last entry for all the others."""
    kinds = np.array([*map(_kind, map(chr, range(size))), _SINGLE], np.uint8)
    for start, stop in _UNSPACED:
        kinds[start:stop] = _SINGLE
    return kinds


def _points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class Tokens(NamedTuple):
    """Token t is `text[starts[t]:stops[t]]`. Sample i's are from `offsets[i]` to the next."""

    samples: list[str]
    points: Array
    starts: Array
    stops: Array
    offsets: Array

    @classmethod
    def of_texts(cls, texts: list[str], lowercase: bool) -> "Tokens":
        texts = [text if text.isascii() else unicodedata.normalize("NFKC", text) for text in texts]
        if lowercase:
            texts = list(map(str.casefold, texts))
        points = _points("".join(texts))
        # Looking up all of Unicode takes a tenth of a second, which most texts can do without.
        kinds = _kinds(256 if points.max(initial=0) < 256 else _LAST_POINT)
        starts, stops = np.empty((2, len(points) + 1), np.int64)
        offsets = offsets_of(list(map(len, texts)))
        _split(points, kinds, offsets, starts, stops)
        return cls(texts, points, starts[: offsets[-1]], stops[: offsets[-1]], offsets)

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[str]]) -> "Tokens":
        texts = list(map(" ".join, lists))
        offsets = offsets_of(list(map(len, lists)))
        lengths = np.fromiter(map(len, chain.from_iterable(lists)), np.int64, offsets[-1])
        stops = np.cumsum(lengths + 1) - 1
        points = _points(" ".join(text for text, own in zip(texts, lists, strict=True) if own))
        return cls(texts, points, stops - lengths, stops, offsets)

    def keys(self) -> Ragged:
        keys = np.empty(len(self.starts), np.int64)
        _token_keys(self.points, self.starts, self.stops, keys)
        return Ragged(keys, self.offsets)

    def spelt(self) -> list[str]:
        text = self.points.tobytes().decode("utf-32-le", "surrogatepass")
        return [text[start:stop] for start, stop in zip(self.starts, self.stops, strict=True)]

    def spaced(self) -> list[str]:
        """The samples with single spaces, and one at each end to mark the outer words' edges."""
        return [f" {' '.join(words)} " if (words := text.split()) else "" for text in self.samples]


@borrowing
def _split(points: Array, kinds: Array, offsets: Array, starts: Array, stops: Array) -> None:
    """Find the tokens, and make `offsets` count them instead of characters.

    Each place is written and then kept or not, since a branch would be mispredicted at each word.
    """
    last = np.uint64(kinds.size - 1)
    first = 0
    for i in range(1, offsets.size):
        begun = ended = np.uint64(offsets[i - 1])
        before = np.uint8(_SPACE)
        for at in range(first, offsets[i]):
            kind = kinds[min(np.uint64(points[np.uint64(at)]), last)]
            breaks = (kind & before) != _LETTER
            starts[begun] = stops[ended] = at
            begun += np.uint64(breaks & (kind != _SPACE))
            ended += np.uint64(breaks & (before != _SPACE))
            before = kind
        first = stops[ended] = offsets[i]
        offsets[i] = begun


@helper
def _absorb(state: np.uint64, point: np.uint64) -> np.uint64:
    # A full `mix` for each character would take longer than all the rest of hashing.
    state = (state ^ point) * np.uint64(0x9E3779B97F4A7C15)
    return state << np.uint64(29) | state >> np.uint64(35)


@borrowing
def _token_keys(points: Array, starts: Array, stops: Array, keys: Array) -> None:
    for token in range(keys.size):
        state = np.uint64(_FIRST_STATE)
        for at in range(starts[token], stops[token]):
            state = _absorb(state, np.uint64(points[np.uint64(at)]))
        keys[token] = mix(stops[token] - starts[token], state) & ~EDIT_BITS


class Words(NamedTuple):
    """Texts of which only the tokens' keys are needed. Those take one pass, and no more copies."""

    texts: list[str]
    lowercase: bool

    def keys(self) -> Ragged:
        fold = str.casefold if self.lowercase else str
        texts = [
            text if text.isascii() else fold(unicodedata.normalize("NFKC", text))
            for text in self.texts
        ]
        try:
            points = np.frombuffer((joined := "".join(texts)).encode("latin-1"), np.uint8)
        except UnicodeEncodeError:
            points = _points(joined)
        kinds = _kinds(256 if points.itemsize == 1 else _LAST_POINT)
        offsets = offsets_of(list(map(len, texts)))
        keys = np.empty(len(points) + 1, np.int64)
        lengths = np.empty(np.diff(offsets).max(initial=0) + 1, np.int64)
        _word_keys(points, kinds, 32 * self.lowercase, offsets, lengths, keys)
        return Ragged(keys[: offsets[-1]], offsets)


@borrowing
def _word_keys(
    points: Array, kinds: Array, lowering: int, offsets: Array, lengths: Array, keys: Array
) -> None:
    """`_split` and `_token_keys` at once, with `lowering` added to ASCII's capitals."""
    last, one = np.uint64(kinds.size - 1), np.uint64(1)
    first = 0
    for i in range(1, offsets.size):
        states = keys[offsets[i - 1] :]
        count = length = state = before = np.uint64(0)
        for at in range(first, offsets[i]):
            point = np.uint64(points[np.uint64(at)])
            kind = np.uint64(kinds[min(point, last)])
            point += np.uint64(lowering * (point - np.uint64(65) < np.uint64(26)))
            # All ones inside a word. A branch would be mispredicted at each of its ends.
            inside = np.uint64(0) - (kind & before & one)
            states[count], lengths[count] = state, length
            count += (before | before >> one) & ~inside & one
            state = _absorb(state & inside, point ^ np.uint64(_FIRST_STATE) & ~inside)
            length, before = (length & inside) + one, kind
        states[count], lengths[count] = state, length
        count += np.uint64(before != _SPACE)
        for token in range(count):
            states[token] = mix(lengths[token], states[token]) & ~EDIT_BITS
        first, offsets[i] = offsets[i], offsets[i - 1] + np.int64(count)


def read_texts(texts: list[str], analysis: Analysis) -> Tokens | Words:
    if analysis.char_ngram_range or analysis.max_edits:
        return Tokens.of_texts(texts, analysis.lowercase)
    return Words(texts, analysis.lowercase)


@borrowing
def _ngram_keys(items: Array, offsets: Array, low: int, high: int, salt: int, keys: Array) -> None:
    size = 0
    for i in range(offsets.size - 1):
        for start in range(offsets[i], offsets[i + 1]):
            key = salt
            for at in range(start, min(start + high, offsets[i + 1])):
                key = mix(key, items[at])
                if at - start + 1 >= low:
                    keys[size] = key & ~EDIT_BITS
                    size += 1


def _ngrams(items: Ragged, low: int, high: int, salt: int) -> Ragged:
    # A row of length L has L - n + 1 n-grams for each n from low to min(high, L).
    longest = np.minimum(high, items.lengths)
    counts = np.maximum(longest - low + 1, 0) * (2 * items.lengths + 2 - low - longest) // 2
    offsets = offsets_of(counts)
    keys = np.empty(offsets[-1], np.int64)
    _ngram_keys(items.items, items.offsets, low, high, salt, keys)
    return Ragged(keys, offsets)


def _pieces(items: Sequence[str], low: int, high: int) -> Iterator[Sequence[str]]:
    """One sample's n-grams, in the order of their keys."""
    for start in range(len(items)):
        for stop in range(start + low, min(start + high, len(items)) + 1):
            yield items[start:stop]


def _wildcards(tokens: Tokens, max_edits: int, distinct: bool) -> Ragged:
    """The fragments of the words that have a wildcard. A key's low bits hold how many."""
    lengths = tokens.stops - tokens.starts
    short = lengths <= _LONGEST_FUZZY_WORD
    places, offsets = ranges(tokens.starts[short], lengths[short])
    sizes = np.array([n_fragments(n, max_edits) for n in range(_LONGEST_FUZZY_WORD + 1)])
    targets = offsets_of(sizes[lengths[short]])
    keys = fragment_keys(tokens.points[places].astype(np.int64), offsets, max_edits, targets)
    if distinct:
        rows = tally(keys, None, targets)
        keys, targets = rows.keys, row_offsets(rows)
    return Ragged(keys, targets[offsets_of(short)[tokens.offsets]]).where(keys & EDIT_BITS > 0)


def _occurrences(tokens: Tokens | Words, analysis: Analysis, distinct: bool) -> Ragged:
    parts = []
    if analysis.ngram_range:
        low, high = analysis.ngram_range
        words = tokens.keys()
        if low == 1:
            parts.append(words)
        if high > 1:
            parts.append(_ngrams(words, max(low, 2), high, _WORDS))
    if analysis.char_ngram_range and isinstance(tokens, Tokens):
        characters = Ragged.of_text(tokens.spaced())
        parts.append(_ngrams(characters, *analysis.char_ngram_range, _CHARACTERS))
    if analysis.max_edits and isinstance(tokens, Tokens):
        parts.append(_wildcards(tokens, analysis.max_edits, distinct))
    return parts[0] if len(parts) == 1 else join(parts)


def count_features(tokens: Tokens | Words, analysis: Analysis) -> SparseRows:
    """φ of each sample."""
    # With two wildcards a word can fit a fragment in several ways, and still counts once.
    found = _occurrences(tokens, analysis, analysis.max_edits > 1 and not analysis.binary)
    rows = tally(found.items, None, found.offsets)
    if analysis.binary:
        rows.values.fill(1)
    if analysis.max_edits:
        rows.values[:] *= _WILDCARD_FACTORS[rows.keys & EDIT_BITS]
    if analysis.normalize:
        normalize(rows.starts, rows.stops, rows.values)
    return rows


def name_features(tokens: Tokens, analysis: Analysis) -> dict[int, str]:
    """What the keys of a single sample stand for."""
    words, names = tokens.spelt(), []
    if analysis.ngram_range:
        low, high = analysis.ngram_range
        names += words if low == 1 else []
        names += map(" ".join, _pieces(words, max(low, 2), high))
    if analysis.char_ngram_range:
        names += (f"[{piece}]" for piece in _pieces(tokens.spaced()[0], *analysis.char_ngram_range))
    for word in words:
        if len(word) <= _LONGEST_FUZZY_WORD:
            names += list(spell_fragments(word, analysis.max_edits))[1:]
    return dict(zip(_occurrences(tokens, analysis, False).items.tolist(), names, strict=True))
