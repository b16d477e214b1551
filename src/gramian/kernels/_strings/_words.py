"""Kernels on the words of a text."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np

from gramian._arrays import Ragged, SparseRows, count_keys, find, locate, mix, offsets_of, ranges
from gramian._base import BOOLEAN, interval, one_of
from gramian._data import Samples
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian.kernels._parts import PartFeatures, equal_keys
from gramian.kernels._strings._sequences import (
    BYTES,
    DECAY,
    CountingKernel,
    as_text,
    checked_weights,
    number_tokens,
    symbols_of,
)

# The low bits of a fragment's key hold its number of wildcards.
EDIT_BITS = 7


def _words(X: Samples, delimiters: object = None) -> tuple[list[Any], Ragged]:
    """The distinct words of X, bytes decoded, and each sample's words by number."""
    word = None
    if delimiters is not None:
        word = re.compile(f"[^{re.escape(as_text(delimiters))}]+" if delimiters else "(?s).+")

    def split(sample: object) -> Any:
        if not isinstance(sample, (str, *BYTES)):
            return sample
        if word:
            return word.findall(as_text(sample))
        # Bytes split at ASCII spaces alone: others would be parts of UTF-8 characters.
        return sample.split() if isinstance(sample, str) else bytes(sample).split()

    words, numbered = number_tokens([split(sample) for sample in X])
    if any(isinstance(each, bytes) for each in words):
        words, renumbered = number_tokens([list(map(as_text, words))])
        numbered = numbered.holding(renumbered.items[numbered.items])
    return words, numbered


def _kind(X: Samples, delimiters: object = None) -> Hashable:
    """What a word is. Those of a list are its positions."""
    if not any(isinstance(sample, (str, *BYTES)) for sample in X):
        return "position"
    return "word" if delimiters is None else ("word", frozenset(as_text(delimiters)))


class BagOfWords(CountingKernel):
    """k(x, y) = Σ_w ω_w n_w(x) n_w(y), where n_w counts the word w.

    It takes time linear in the text, and a fitted model collapses to one table of words. Case and
    punctuation are kept. The tokens of a list are its words, and are not split further.

    Parameters
    ----------
    delimiters : str, default=None
        The characters that separate words. None means white space.
    binary : bool, default=False
        Whether n_w is 1 for any word that is present.
    weights : mapping or "idf", default=None
        ω by word. A word that is not listed has the weight under the key "", or else 1.
        "idf" scales the counts as `TfidfVectorizer` does, so that ω_w is the square of
        1 + ln((1 + n) / (1 + n_w)) for a word in n_w of n training samples.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import BagOfWords
    >>> BagOfWords(normalize=False)(["to be or not to be"], ["let it be", ["to", "do"]])
    array([[2., 2.]])
    """

    _constraints = {
        "delimiters": [None, str, bytes],
        "binary": [BOOLEAN],
        "weights": [None, one_of("idf"), Mapping],
    }

    def __init__(
        self,
        delimiters: str | None = None,
        *,
        binary: bool = False,
        weights: Mapping[Any, float] | str | None = None,
        normalize: bool = True,
    ) -> None:
        self.delimiters = delimiters
        self.binary = binary
        self.weights = weights
        self.normalize = normalize

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        if isinstance(self.weights, Mapping):
            checked_weights(self.weights.values(), "BagOfWords' weights")
        if not isinstance(self.weights, str):
            return self
        weights = np.ones(len(X)) if weights is None else weights
        words, numbered = _words(X, self.delimiters)
        rows = count_keys(numbered.items, numbered.offsets)
        shares = np.repeat(weights, rows.stops - rows.starts)
        # The extra count, of 0, is for the words that training didn't see.
        frequencies = np.bincount(rows.keys, shares, len(words) + 1)
        idf = 1 + np.log((1 + weights.sum()) / (1 + frequencies))
        return self._with(weights=dict(zip([*words, ""], (idf**2).tolist(), strict=True)))

    def _weight(self, word: object, table: Mapping[Any, float]) -> float:
        if word in table:
            return table[word]
        if isinstance(word, str) and max(word, default="") <= "\xff":
            return table.get(word.encode("latin-1"), table.get("", 1.0))
        return table.get("", 1.0)

    def _roots(self, words: list[Any], table: Mapping[Any, float]) -> Array:
        return np.sqrt(np.array([self._weight(word, table) for word in words], float))

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        words, numbered = _words(X, self.delimiters)
        keys = symbols_of(words)
        rows = count_keys(keys[numbered.items], numbered.offsets)
        if self.binary:
            rows.values.fill(1)
        if isinstance(self.weights, Mapping):
            order = keys.argsort()
            rows.values[:] *= self._roots(words, self.weights)[order][find(keys[order], rows.keys)]
        return rows

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        words, numbered = _words(X, self.delimiters)
        keys, amounts = symbols_of(words)[numbered.items], None
        if isinstance(self.weights, Mapping):
            amounts = self._roots(words, self.weights)[numbered.items]
        if self.binary:
            numbers, counts = equal_keys(keys, numbered.offsets)
            amounts = (1.0 if amounts is None else amounts) / counts[numbers]
        ends = np.arange(len(keys) + 1)
        return PartFeatures(_kind(X, self.delimiters), keys, amounts, ends, numbered.offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        words, _ = _words(X, self.delimiters)
        return [str(words[place]) for place in locate(symbols_of(words), keys)]


class FuzzyWords(CountingKernel):
    """k(x, y) = Σ_f decay^e(f) n_f(x) n_f(y), over fragments f with e(f) ≤ max_edits wildcards.

    A wildcard stands for one character or for none, and n_f counts the words that fit f. The
    fragments of "dog" are dog, *og, d*g, do*, *dog, d*og, do*g and dog*, so it meets "dig" in
    d*g, "drog" in d*og and "do" in do*. Two words share a fragment exactly if their Levenshtein
    distance is at most `max_edits`.

    A word of L characters has about (2 L)^max_edits / max_edits! fragments, each hashed in
    constant time, whatever the alphabet. Words are separated by white space, or are the strings
    of a list.

    Parameters
    ----------
    max_edits : int, default=1
        At most 7.
    decay : float, default=0.5
        The weight of each wildcard, in (0, 1].
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import FuzzyWords
    >>> FuzzyWords(normalize=False)(["Berkeley"], ["B3rkeley", "Berkely", "Stanford"])
    array([[0.5, 0.5, 0. ]])
    """

    _constraints = {
        "max_edits": [interval(Integral, 0, EDIT_BITS, closed="both")],
        "decay": [DECAY],
    }

    def __init__(self, max_edits: int = 1, *, decay: float = 0.5, normalize: bool = True) -> None:
        self.max_edits = max_edits
        self.decay = decay
        self.normalize = normalize

    def _fragments(self, X: Samples, resources: Resources) -> tuple[list[str], Ragged, Ragged]:
        """The distinct words, the samples' words by number, and the words' fragments."""
        words, numbered = _words(X)
        for number, word in enumerate(words):
            if not isinstance(word, str):
                position = numbered.owners()[np.argmax(numbered.items == number)]
                raise ValueError(
                    f"Sample {position} has the token {word!r}, but FuzzyWords needs strings."
                )
        points = Ragged.of_text(words)
        lengths, kinds = np.unique(points.lengths, return_inverse=True)
        sizes = np.array([n_fragments(n, self.max_edits) for n in lengths.tolist()], float)[kinds]
        self._check_room(sizes[numbered.items].sum(), resources)
        offsets = offsets_of(sizes.astype(np.int64))
        keys = fragment_keys(points.items, points.offsets, int(self.max_edits), offsets)
        return words, numbered, Ragged(keys, offsets)

    def _by_word(self, X: Samples, resources: Resources) -> tuple[Array, Array, Array]:
        """The fragments of each word in turn, their offsets, and those of the samples' words."""
        _, numbered, fragments = self._fragments(X, resources)
        # A word that fits a fragment in several ways still counts once.
        starts, stops, keys, _ = count_keys(fragments.items, fragments.offsets)
        places, offsets = ranges(starts[numbered.items], (stops - starts)[numbered.items])
        return keys[places], offsets, numbered.offsets

    def _amounts(self, keys: Array) -> Array:
        return (self.decay ** (np.arange(EDIT_BITS + 1) / 2))[keys & EDIT_BITS]

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        keys, ends, offsets = self._by_word(X, resources)
        rows = count_keys(keys, ends[offsets])
        rows.values[:] *= self._amounts(rows.keys)
        return rows

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        keys, ends, offsets = self._by_word(X, resources)
        return PartFeatures(_kind(X), keys, self._amounts(keys), ends, offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        words, _, fragments = self._fragments(X, SERIAL)
        names = [name for word in words for name in spell_fragments(word, self.max_edits)]
        return [names[place] for place in locate(fragments.items, keys)]


def n_fragments(length: int, max_edits: int) -> int:
    return sum(
        math.comb(length, replaced) * math.comb(length + inserted, inserted)
        for replaced in range(max_edits + 1)
        for inserted in range(max_edits + 1 - replaced)
    )


def spell_fragments(word: str, max_edits: int) -> Iterator[str]:
    """The fragments in the order of `fragment_keys`. A word's own asterisks are escaped."""
    letters = ["\\" + letter if letter in "*\\" else letter for letter in word]
    queue = [("", 0, 0)]
    for head, used, edits in queue:
        yield head + "".join(letters[used:])
        for at in range(used, len(word) + 1) if edits < max_edits else ():
            longer = head + "".join(letters[used:at]) + "*"
            queue += [(longer, rest, edits + 1) for rest in (at, at + 1) if rest <= len(word)]


@jit
def fragment_keys(points: Array, offsets: Array, max_edits: int, targets: Array) -> Array:
    """A key is a sum of hashes of (place, character), so prefix sums give any stretch at once."""
    keys = np.empty(targets[-1], np.int64)
    for word in range(offsets.size - 1):
        first, length = offsets[word], offsets[word + 1] - offsets[word]
        sums = np.zeros((max_edits + 1, length + 1), np.int64)
        for shift in range(max_edits + 1):
            for at in range(length):
                sums[shift, at + 1] = sums[shift, at] + mix(at + shift, points[first + at])
        # A fragment up to its last wildcard: its hash, characters used, insertions and edits.
        queue = np.zeros((targets[word + 1] - targets[word], 4), np.int64)
        size = 1
        for item in range(queue.shape[0]):
            used, shift, edits = queue[item, 1], queue[item, 2], queue[item, 3]
            head = queue[item, 0] - sums[shift, used]
            keys[targets[word] + item] = (head + sums[shift, length]) & ~EDIT_BITS | edits
            for at in range(used, length + 1 if edits < max_edits else 0):
                for replaces in range(2 if at < length else 1):
                    queue[size, 0] = head + sums[shift, at] + mix(at + shift, -1)
                    queue[size, 1] = at + replaces
                    queue[size, 2] = shift + 1 - replaces
                    queue[size, 3] = edits + 1
                    size += 1
    return keys
