"""Scaling the features of matchings, so that one C suits any units and any density of nodes."""

import numpy as np

from gramian._runtime import Array
from gramian._solvers.structured import LABEL, MATCHED, PENALTY, REWARD, Pairs, node_gains

OVERFLOW = "The compatibilities overflow. Scale the attributes down."

_FAR_SMALLER = 20
_CLOSEST = 1e-3


def feature_units(pairs: Pairs, partners: Array) -> Array:
    """One over each feature's typical size among candidate matches, or 0 if it has none."""
    counts = np.diff(pairs.starts)
    usable = np.flatnonzero((counts[::2] > 0) & (counts[1::2] > 0)).tolist()
    if not usable:
        raise ValueError("There is nothing to learn from: every pair has a side with no nodes.")
    n_attributes = len(pairs.attributes)
    sizes = np.zeros(n_attributes + pairs.table.shape[1] - LABEL)
    with np.errstate(over="ignore", invalid="ignore"):
        for pair in usable:
            bounds = pairs.starts[2 * pair : 2 * pair + 3]
            sizes[:n_attributes] += _mean_square(pairs.attributes, *bounds) / len(usable)
            if np.diff(arcs := pairs.offsets[bounds]).all():
                sizes[REWARD] = 1
                sizes[PENALTY] += _mean_square(pairs.values, *arcs) / len(usable)
        if pairs.table.size:
            sizes[:LABEL] = (pairs.table - pairs.table[0]).std(axis=0)
    if not np.isfinite(sizes).all():
        raise ValueError(OVERFLOW)
    if (own := sizes[:LABEL]).any():
        # The bins of a histogram should share one scale, or the rare ones would be blown up. Only
        # a feature far smaller than the rest gets its own.
        sizes[:LABEL] = np.minimum(own[own > 0].mean(), _FAR_SMALLER * own)
        if n_attributes:
            sizes[:LABEL] *= _closeness(pairs, usable, partners, sizes[:LABEL])
    sizes[LABEL] = pairs.labels.any()
    if not sizes.any():
        raise ValueError(
            "There is nothing to match by: the nodes have no attributes or labels that vary. "
            'To match by edges alone, use inference="graduated".'
        )
    # The intercept has to offset all the other features together.
    sizes[MATCHED] = np.count_nonzero(sizes) ** -0.5
    return _inverse(sizes)


def _inverse(sizes: Array) -> Array:
    return 1 / np.where(sizes > 1e-300, sizes, np.inf)


def _mean_square(values: Array, start: int, middle: int, stop: int) -> Array:
    """Of the differences between two ranges of the last axis. Constant values give exactly 0."""
    origin = values[..., start, None]
    first, second = values[..., start:middle] - origin, values[..., middle:stop] - origin
    return first.var(axis=-1) + second.var(axis=-1) + (first.mean(-1) - second.mean(-1)) ** 2


def _closeness(pairs: Pairs, usable: list[int], partners: Array, sizes: Array) -> float:
    """The squared distances that decide a match, as a share of those to all the candidates.

    They are to a node's partner or its nearest rival, whichever is further, with most weight on
    the attributes in which partners agree.
    """
    matched = np.flatnonzero(partners >= 0)
    others = pairs.starts[np.searchsorted(pairs.starts, matched, "right")] + partners[matched]
    squares = np.array([np.square(row[matched] - row[others]).sum() for row in pairs.attributes])
    metric = np.append(_inverse(squares / max(len(matched), 1) + sizes / 100), np.zeros(-LABEL))
    deciding = overall = 0.0
    for pair in usable:
        distances = -node_gains(pairs, pair, metric)
        overall += distances.mean(axis=1).sum()
        truth = partners[pairs.starts[2 * pair] : pairs.starts[2 * pair + 1], None]
        true = truth == np.arange(distances.shape[1])
        rivals = np.where(true, distances.max(), distances).min(axis=1)
        deciding += np.maximum(rivals, (distances * true).sum(axis=1)).sum()
    return min(max(deciding / overall, _CLOSEST), 1.0) if overall else 1.0
