"""Telling copies of a row from separate observations that happen to be equal.

A copy of a row would predict it perfectly, and teach the kernel to memorise, so copies become a
weight. But in a table of a few discrete columns, equal rows are separate observations, and new
rows will be equal to them too. A table of counts stands for such observations.
"""

import numpy as np

from gramian._runtime import Array
from gramian.auto._cells import FEW_VALUES

_MANY_REPEATS = 8
# Equal rows don't come about by chance with so many columns of measurements.
_MANY_MEASURED = 3
# Counts are scaled down to about so many rows in all, or to twice those of the table.
_MOST_COUNTED = 5_000


def _agreement(values: Array) -> float:
    """The chance that two rows have the same value, or 0 for what looks like a measurement."""
    counts = np.unique(values, return_counts=True)[1]
    is_measured = values.dtype.kind == "f" and len(counts) > FEW_VALUES
    return 0.0 if is_measured else float(((counts / len(values)) ** 2).sum())


def _are_observations(columns: list[Array], n_copies: int, n_conflicts: int) -> bool:
    """So many rows repeat another's cells with the same target, and so many with another."""
    n_rows, n_same = len(columns[0]), n_copies + n_conflicts
    n_distinct, agreements = n_rows - n_same, list(map(_agreement, columns))
    if n_conflicts > 0.05 * max(n_same, n_rows / 10) or n_rows**2 * np.prod(agreements) > n_same:
        return True
    if n_rows >= _MANY_REPEATS * n_distinct:
        return agreements.count(0) < _MANY_MEASURED or n_conflicts > 0.05 * n_distinct
    # Where one category settles the rest, merging would leave a single row of each to learn from.
    settled = all(agreements) and any(len(np.unique(each)) == n_distinct for each in columns)
    return settled and n_rows >= 2 * n_distinct


def _counts(weights: Array) -> Array:
    """How many rows to make of each. Weights that aren't whole are counted by the least."""
    step = weights.min() if (weights % 1).any() else 1.0
    step = max(step, (weights / max(_MOST_COUNTED, 2 * len(weights))).sum())
    return np.ceil(weights / step * (1 - 1e-12)).clip(1).astype(np.intp)


def training_rows(columns: list[Array], y: Array, weights: Array) -> tuple[Array, Array]:
    """Rows to train on, in an order that depends on their content alone, and their weights."""
    order = np.lexsort([weights, y, *columns])
    same = np.ones(len(order) - 1, bool)
    for column in columns:
        values = column[order]
        same &= (values[1:] == values[:-1]) | ((values != values)[1:] & (values != values)[:-1])
    copies, shares = same & (y[order][1:] == y[order][:-1]), weights[order] / weights.max()
    n_copies, n_conflicts = int(copies.sum()), int((same & ~copies).sum())
    if not n_copies:
        # Where chance would have made some of many equal rows agree, they have been counted up.
        share, expected = n_conflicts / len(y), n_conflicts * _agreement(y)
        if np.ptp(weights) and share >= 0.1 and expected >= (1 if share > 0.3 else 4):
            counts = _counts(weights[order])
            return np.repeat(order, counts), np.repeat(shares / counts, counts)
    elif not _are_observations(columns, n_copies, n_conflicts):
        starts = np.flatnonzero(np.r_[True, ~copies])
        return order[starts], np.add.reduceat(shares, starts)
    return order, shares
