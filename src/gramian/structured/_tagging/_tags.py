"""Reading the tags of sequences, and numbering them."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

from gramian._data import as_samples, frames, is_missing
from gramian._runtime import Array

# So many strings, of different lengths, don't all have a letter for each token by chance.
_FEWEST_WORDS = 20


def _are_words(y: list[Any], lengths: list[int]) -> bool:
    """Whether the data shows that each letter of these strings is a tag."""
    fitting = all(
        isinstance(tags, str) and len(tags) == n for tags, n in zip(y, lengths, strict=True)
    )
    return fitting and len(y) >= _FEWEST_WORDS and len(set(lengths)) > 1


def tag_lists(y: list[Any], lengths: Iterable[int], positions: Iterable[int]) -> list[list[Any]]:
    """Each sequence's tags as plain Python objects."""
    lists, lengths, positions = [], list(lengths), list(positions)
    letters = _are_words(y, lengths)
    for tags, length, position in zip(y, lengths, positions, strict=True):
        if type(tags) is not list:
            # Only for one letter and one token is it the same whether a string is a tag or several.
            text = isinstance(tags, str | bytes) and (len(tags), length) not in ((0, 0), (1, 1))
            if (
                (text and not letters)
                or isinstance(tags, Mapping | Set | bytes)
                or not np.iterable(tags)
            ):
                raise ValueError(
                    f"y[{position}] must be a list of tags, one for each token. Got {tags!r:.60}."
                    + text * " If each letter of a string is a tag, pass list(string)."
                )
            tags = list(tags) if isinstance(tags, str) else as_samples(tags)
            tags = tags if isinstance(tags, list) else np.asarray(tags).tolist()
        if len(tags) != length:
            raise ValueError(
                f"X[{position}] has {length} tokens, but y[{position}] has {len(tags)} tags."
            )
        lists.append(tags)
    if any(map(is_missing, _distinct(lists))):
        for tags, position in zip(lists, positions, strict=True):
            for t, tag in enumerate(tags):
                if is_missing(tag):
                    raise ValueError(f"y[{position}][{t}] is {tag!r}. A tag can't be None or NaN.")
    return lists


def _distinct(lists: Iterable[Iterable[Any]]) -> set[Any]:
    try:
        return set(chain.from_iterable(lists))
    except TypeError as error:
        raise ValueError(f"Each tag in y must be hashable: {error}.") from None


def find_classes(lists: Iterable[Iterable[Any]]) -> Array:
    """The distinct tags, sorted."""
    distinct = _distinct(lists)
    if any(map(is_missing, distinct)):
        raise ValueError("A tag can't be None or NaN.")
    tags = [tag.item() if isinstance(tag, np.generic) else tag for tag in distinct]
    try:
        tags.sort()
    except TypeError:
        tags.sort(key=lambda tag: (type(tag).__name__, repr(tag)))
    return class_array(tags)


def class_array(tags: list[Any]) -> Array:
    """An array whose `tolist` gives the tags back as they were."""
    kinds = set(map(type, tags))
    simple = len(kinds) == 1 and kinds <= {str, int, float, bool}
    # Integers on both sides of 2⁶³ would become floats.
    if simple and repr((array := np.array(tags)).tolist()) == repr(tags):
        return array
    return frames.objects(tags)


def numbering(classes: Array) -> dict[Any, int]:
    return {tag: code for code, tag in enumerate(classes.tolist())}
