"""Turning each column into features that are finite numbers.

A column has a coding for each of its `Cells.kinds` that gives features. That is a dict of plain
values, so that it can be saved, with the `kind` and `lenient`. That of categories has their sorted
`keys`, and a `table` with the features of each and then those of any other. That of numbers or
dates has a `fill` for missing values, and the positions of the features that are `kept`.
"""

from typing import Any

import numpy as np

from gramian._arrays import content_key
from gramian._base import warn
from gramian._runtime import Array
from gramian.auto._cells import MISSING_KEY, Cells

Coding = dict[str, Any]

_DAY = 86_400.0
_LARGEST = 1e300
# Up to so many categories all get an indicator. Of more, the commonest do.
_ALL_INDICATORS, _SOME_INDICATORS = 64, 24
_MOST_MEANS = 4
_FOLDS = 5


def read(cells: Cells, coding: Coding) -> Array:
    if coding["kind"] == "category":
        return cells.keys()
    return cells.numbers(coding["kind"], coding["lenient"])


def _parts(values: Array, kind: str, fill: float) -> Array:
    """The value and whether it is missing, and a date's time of day, of week and of year."""
    missing = np.isnan(values)
    values = np.clip(np.where(missing, fill, values), -_LARGEST, _LARGEST)
    # 1970 began on a Thursday, and weeks that begin on Monday keep the weekend together.
    periods = [(0, 1), (3, 7), (0, 365.2425)] if kind == "date" else []
    cycles = [(values + start * _DAY) % (days * _DAY) for start, days in periods]
    return np.column_stack([values, missing, *cycles])


def encode(cells: Cells, codings: list[Coding]) -> list[Array]:
    """The features of a column of new rows, in a block for each coding."""
    readings = [read(cells, coding) for coding in codings]
    if len(codings) == 1 and 0 < len(keys := codings[0].get("keys", ())) <= _SOME_INDICATORS:
        given = readings[0][readings[0] != MISSING_KEY]
        if not np.isin(given, keys).any() and len(set(given)) > 1:
            warn(
                f"None of the values in column {cells.name} occurred in training, so it has no "
                "effect. Check their type, spelling and letter case."
            )
    return list(map(features_of, readings, codings))


def features_of(values: Array, coding: Coding) -> Array:
    """Those of values that were `read`."""
    if coding["kind"] != "category":
        return _parts(values, coding["kind"], coding["fill"])[:, coding["kept"]]
    keys = coding["keys"]
    found = np.searchsorted(keys, values)
    seen = found < len(keys)
    seen[seen] = keys[found[seen]] == values[seen]
    return coding["table"][np.where(seen, found, len(keys))]


def _row_keys(features: Array) -> Array:
    return np.array([content_key(row.tobytes()) for row in features + 0.0], np.int64)


def differences(as_new: Array, own: Array) -> dict[str, Array] | None:
    """What the training rows' `own` features have that new rows with the same cells would not."""
    if not len(ids := np.flatnonzero((as_new != own).any(axis=0))):
        return None
    keys, rows = np.unique(_row_keys(as_new), return_index=True)
    return {"keys": keys, "ids": ids, "values": own[np.ix_(rows, ids)]}


def restore(features: Array, known: dict[str, Array]) -> None:
    """Give the rows that are among the training rows the `differences` that those had."""
    keys = _row_keys(features)
    rows = np.flatnonzero(np.isin(keys, known["keys"]))
    found = np.searchsorted(known["keys"], keys[rows])
    features[np.ix_(rows, known["ids"])] = known["values"][found]


def _varies(features: Array) -> Array:
    """Differences in the last bits are what arithmetic leaves of a constant."""
    return np.ptp(features, axis=0) > 1e-15 * np.abs(features).max(axis=0)


def _fit_numbers(values: Array, kind: str, weights: Array) -> tuple[Coding, Array]:
    finite = np.isfinite(values)
    fill = 0.0
    if finite.any():
        known = values[finite]
        fill = float(np.quantile(known, 0.5, weights=weights[finite], method="inverted_cdf"))
    parts = _parts(values, kind, fill)
    kept = np.flatnonzero(_varies(parts))
    return {"fill": fill, "kept": kept}, parts[:, kept]


def _target_means(
    codes: Array, targets: Array, weights: Array, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """Each category's mean targets, shrunk by empirical Bayes, and the same for each row.

    A row's own come from the other folds. With its target among them, they would look far more
    telling than they are for a new row.
    """
    size = codes.max() + 1

    def sums(shares: Array, values: Array) -> tuple[Array, Array]:
        totals = [np.bincount(codes, shares * each, size) for each in values.T]
        return np.bincount(codes, shares, size)[:, None], np.column_stack(totals)

    counts, totals = sums(weights, targets)
    if targets.shape[1] > _MOST_MEANS:
        directions = np.linalg.svd(totals / np.sqrt(counts), full_matrices=False)[2]
        targets = targets @ directions[:_MOST_MEANS].T
        counts, totals = sums(weights, targets)
    explained, whole = (totals**2 / counts).sum(), weights @ (targets**2).sum(axis=1)
    within = (whole - explained) / max(len(codes) - size, 1)
    between = (explained - size * within) / counts.sum()
    prior = np.clip(within / between, 0.01, 100) if between > 0 else 100
    folds, own = rng.permutation(len(codes)) % _FOLDS, np.empty(targets.shape)
    for fold in range(_FOLDS):
        some_counts, some_totals = sums(weights * (folds != fold), targets)
        own[folds == fold] = (some_totals / (some_counts + prior))[codes[folds == fold]]
    return totals / (counts + prior), own


def _fit_categories(
    values: Array, targets: Array, weights: Array, rng: np.random.RandomState
) -> tuple[Coding, Array]:
    keys, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    # A category of one row says nothing about any other row.
    common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
    chosen = common if len(common) <= _ALL_INDICATORS else common[:_SOME_INDICATORS]
    chosen = chosen[-1:] if len(keys) == 2 else chosen
    table = (np.arange(len(keys) + 1)[:, None] == chosen).astype(np.float64)
    features = table[codes]
    if len(common) > _SOME_INDICATORS:
        means, own = _target_means(codes, targets, weights, rng)
        # A training row doesn't count towards its own category's size, as a new one doesn't.
        extra = np.column_stack([np.log1p(counts), means])
        table = np.hstack([table, np.vstack([extra, np.zeros(extra.shape[1])])])
        features = np.column_stack([features, np.log(counts)[codes], own])
    kept = _varies(features)
    return {"keys": keys, "table": table[:, kept]}, features[:, kept]


def fit_coding(
    values: Array, coding: Coding, targets: Array, weights: Array, rng: np.random.RandomState
) -> tuple[Coding, Array]:
    """Complete a coding from centred targets, and return it with the training rows' features."""
    if coding["kind"] == "category":
        found, features = _fit_categories(values, targets, weights, rng)
    else:
        found, features = _fit_numbers(values, coding["kind"], weights)
    return coding | found, features
