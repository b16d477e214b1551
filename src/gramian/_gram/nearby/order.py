"""An order of the rows in which those that are close together are mostly close in space."""

import numpy as np

from gramian._arrays import element, partition, scrambled
from gramian._runtime import Array, borrowing

# So many of a cell's rows are enough to tell which feature varies most.
_N_PROBES = 24


def spatial_order(points: Array, rows: Array, leaf: int) -> Array:
    """Positions in `rows`, as the leaves of a k-d tree. Most start at a multiple of `leaf`."""
    order = np.arange(len(rows))
    # Each cell on the stack lies in other rows, and has a multiple of `leaf` inside it.
    stack = np.empty(2 * (len(rows) // leaf) + 2, np.int64)
    _split(points, rows, order, np.empty(len(rows)), leaf, stack, np.empty((2, points.shape[1])))
    return order


@borrowing
def _split(
    points: Array, rows: Array, order: Array, keys: Array, leaf: int, stack: Array, moments: Array
) -> None:
    n_features, means, squares = points.shape[1], moments[0], moments[1]
    stack[0], stack[1], depth = 0, rows.size, 2
    while depth:
        depth -= 2
        low, high = stack[depth], stack[depth + 1]
        size, first_cut, last_cut = high - low, low // leaf + 1, (high - 1) // leaf
        if first_cut > last_cut:
            continue
        origin = rows[order[low]] * n_features
        for k in range(n_features):
            means[k] = squares[k] = 0.0
        for probe in range(_N_PROBES):
            start = (
                rows[order[low + int((probe + scrambled(probe, low)) * size / _N_PROBES)]]
                * n_features
            )
            for k in range(n_features):
                offset = element(points, start + k) - element(points, origin + k)
                means[k] += offset * (1 / _N_PROBES)
                squares[k] += offset * offset * (1 / _N_PROBES)
        widest, variance = 0, 0.0
        for k in range(n_features):
            spread = squares[k] - means[k] * means[k]
            if spread > variance:
                widest, variance = k, spread

        mean = element(points, origin + widest) + means[widest]
        n_below, below, above = 0, -np.inf, np.inf
        for at in range(low, high):
            key = element(points, element(rows, element(order, at)) * n_features + widest)
            keys[np.uintp(at)] = key
            n_below += key < mean
            below = max(below, key if key < mean else -np.inf)
            above = min(above, np.inf if key < mean else key)
        # A gap, as between categories, is worth one leaf that lies on both sides of it.
        balanced = min(n_below, size - n_below) * 64 >= size > 4 * leaf
        if balanced and (above - below) * (above - below) > variance:
            cut = low + n_below
        else:
            share = min(max(n_below / size, 0.2), 0.8)
            cut = leaf * min(max(int((low + share * size) / leaf + 0.5), first_cut), last_cut)
        partition(keys, order, low, high, cut)
        for start, stop in ((low, cut), (cut, high)):
            if start // leaf < (stop - 1) // leaf:
                stack[depth], stack[depth + 1] = start, stop
                depth += 2
