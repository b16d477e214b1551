"""Segmentations as users write them: lists of spans, or BIO tags."""

from collections.abc import Mapping, Set
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from gramian._data import as_samples, is_missing
from gramian._runtime import Array
from gramian.structured._tagging._tags import tag_lists

Span = tuple[int, int, Any]


def _entries(output: Any) -> Any:
    """Python's own objects, whatever holds them."""
    return output if isinstance(output, str | bytes | Mapping | Set) else as_samples(output)


def has_tags(y: list[Any]) -> bool:
    outputs = (output for output in y if np.iterable(output))
    entries = (entry for output in outputs for entry in _entries(output))
    return isinstance(next(entries, None), str)


def _from_tags(tags: list[Any], position: int) -> list[Span]:
    spans: list[Span] = []
    for t, tag in enumerate(tags):
        if tag == "O":
            continue
        if not isinstance(tag, str) or tag[:2] not in ("B", "I", "B-", "I-") or tag[1:] == "-":
            raise ValueError(
                f"y[{position}][{t}] is {tag!r}. Give spans (start, end, label), or the tags "
                '"B-label", "I-label" and "O".'
            )
        # As in the CoNLL evaluation, an I that continues nothing starts a span.
        if tag[0] == "I" and spans and spans[-1][1:] == (t, tag[2:]):
            spans[-1] = (spans[-1][0], t + 1, tag[2:])
        else:
            spans.append((t, t + 1, tag[2:]))
    return spans


def _checked(spans: Any, length: int, position: int) -> list[Span]:
    if isinstance(spans, Mapping) or not np.iterable(spans):
        raise ValueError(f"y[{position}] must be a list of spans. Got {spans!r:.60}.")
    checked = []
    for span in _entries(spans):
        is_triple = isinstance(span, tuple | list | np.ndarray) and len(span) == 3
        if not is_triple or not all(isinstance(edge, Integral) for edge in span[:2]):
            raise ValueError(f"y[{position}] has {span!r}, but a span is (start, end, label).")
        if not 0 <= span[0] < span[1] <= length:
            raise ValueError(
                f"y[{position}] has the span {span!r}, but 0 ≤ start < end ≤ {length} must hold. "
                "The end is exclusive."
            )
        if is_missing(span[2]):
            raise ValueError(f"y[{position}] has the span {span!r}. A label can't be None or NaN.")
        checked.append((int(span[0]), int(span[1]), span[2]))
    checked.sort(key=lambda span: span[0])
    for first, second in pairwise(checked):
        if first[1] > second[0]:
            raise ValueError(f"y[{position}] has the overlapping spans {first} and {second}.")
    return checked


def read_spans(y: list[Any], lengths: list[int], positions: list[int]) -> list[list[Span]]:
    if has_tags(y):
        return list(map(_from_tags, tag_lists(y, lengths, positions), positions))
    return list(map(_checked, y, lengths, positions))


def spans_of_codes(codes: Array, labels: list[Any]) -> list[Span]:
    starts = np.flatnonzero(codes % 2 == 0)
    segments = zip(pairwise([*starts.tolist(), len(codes)]), codes[starts].tolist(), strict=True)
    return [(start, end, labels[code // 2 - 1]) for (start, end), code in segments if code]


def tags_of_spans(spans: list[Span], length: int) -> list[str]:
    tags = ["O"] * length
    for start, end, label in spans:
        suffix = f"-{label}" if label else ""
        tags[start:end] = ["B" + suffix] + ["I" + suffix] * (end - start - 1)
    return tags


def span_f1(truths: list[list[Span]], predictions: list[list[Span]], weights: Array) -> float:
    pairs = list(zip(truths, predictions, strict=True))
    total = weights @ [len(true) + len(found) for true, found in pairs]
    right = weights @ [len(set(true) & set(found)) for true, found in pairs]
    return float(2 * right / total) if total else 1.0
