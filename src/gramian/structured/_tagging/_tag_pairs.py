"""What `SequenceSVM` is told about pairs of tags: the costs of mistakes, and forbidden links."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramian._base import Frame, is_frame, warn, wrapped
from gramian._data import frames
from gramian._runtime import Array
from gramian.structured._tagging._tags import numbering
from gramian.structured._tagging._tokens import Sequences


def _frame_costs(frame: Frame, tags: list[Any]) -> Array:
    """Rows that have no names are in the order of the columns."""
    costs, columns = wrapped(frame).to_numpy(), frames.column_names(frame)
    numbers = list(range(len(costs)))
    rows = frames.row_names(frame) or columns
    if rows == numbers and set(columns) != set(numbers):
        rows = columns
    if rows == columns == numbers and not set(tags) <= set(numbers):
        return costs
    places = []
    for names in (rows, columns):
        # Only pandas has names that aren't strings.
        place = {str(name): at for at, name in enumerate(names)} | {
            name: at for at, name in enumerate(names)
        }
        found = [place.get(tag, place.get(str(tag))) for tag in tags]
        if None in found or costs.shape != (len(rows), len(columns)):
            raise ValueError(
                f"cost is a data frame, so it needs a row and a column named for each of the tags "
                f"{tags}. It has the shape {costs.shape} and the names {names}."
            )
        places.append(np.array(found))
    return costs[np.ix_(*places)]


def cost_matrix(cost: object, classes: Array) -> Array:
    K = len(classes)
    costs = 1 - np.eye(K)
    if isinstance(cost, Mapping):
        codes = numbering(classes)
        for (true, found), value in zip(_pairs(cost, "cost"), cost.values(), strict=True):
            if true in codes and found in codes:
                costs[codes[true], codes[found]] = value
    elif cost is not None:
        if is_frame(cost):
            cost = _frame_costs(cost, classes.tolist())
        costs = np.array(cost, float, order="C")
    if costs.shape != (K, K):
        raise ValueError(
            f"cost has the shape {costs.shape}, but there are {K} tags. If y may lack some "
            "tags, list them all in classes=, or give the costs as a dict."
        )
    if not (np.isfinite(costs) & (costs >= 0)).all() or costs.diagonal().any():
        raise ValueError("cost must be finite, not negative, and 0 for a right tag.")
    return costs


def barred_links(forbidden: Any, classes: Array) -> Array:
    """−inf for each forbidden link, and 0 for the others."""
    K, codes = len(classes), numbering(classes)
    barred = np.zeros((K + 2, K))
    for before, after in _pairs(() if forbidden is None else forbidden, "forbidden_transitions"):
        if after in codes and (before is None or before in codes):
            barred[codes.get(before, K), codes[after]] = -np.inf
        elif after is None and before in codes:
            barred[K + 1, codes[before]] = -np.inf
    return barred


def warn_unknown(pairs: Any, name: str, classes: Array) -> None:
    """A fold may lack a rare tag. But not all of several, and not by its case or type alone."""
    named = {tag for pair in _pairs(() if pairs is None else pairs, name) for tag in pair} - {None}
    unknown = named - set(tags := classes.tolist())
    spellings = {str(tag).casefold() for tag in tags}
    if len(named) == len(unknown) > 1 or any(str(tag).casefold() in spellings for tag in unknown):
        warn(
            f"{name} has no effect for {sorted(unknown, key=str)}, since the tags in y are {tags}. "
            "If that is intended, list all the tags in classes=.",
            UserWarning,
        )


def _pairs(entries: Any, name: str) -> list[tuple[Any, Any]]:
    for entry in entries:
        if not isinstance(entry, tuple | list | np.ndarray) or len(entry) != 2:
            raise ValueError(f"{name} takes pairs of tags, but has {entry!r}.")
    return [(first, second) for first, second in entries]


def check_allowed(tags: Array, X: Sequences, barred: Array, classes: Array) -> None:
    K, starts, filled = len(classes), X.starts, np.diff(X.starts) > 0
    before, last = np.roll(tags, 1), starts[1:][filled] - 1
    before[starts[:-1][filled]] = K
    names = [*classes.tolist(), None]
    if len(bad := np.flatnonzero(barred[before, tags])):
        pair = names[before[bad[0]]], names[tags[bad[0]]]
    elif len(bad := last[barred[K + 1, tags[last]] < 0]):
        pair = names[tags[bad[0]]], None
    else:
        return
    raise ValueError(f"{X.locate(bad[0], 'y')} has the forbidden transition {pair}.")
