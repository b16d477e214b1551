"""An order of the rows in which those that are close together are mostly close in space."""

import numpy as np

from gramian._arrays import element, partition, scrambled
from gramian._gram.nearby.strips import TILE
from gramian._runtime import Array, Resources, borrowing

# So many of a cell's rows are enough to tell which feature varies most.
_N_PROBES = 24
_STRETCH = 32 * TILE


def sort_in_space(points: Array, rows: Array, resources: Resources, rough: bool) -> None:
    """Rearrange `rows` as the leaves of a k-d tree, most of which start at a multiple of `TILE`.

    If they are in a `rough` order already, each stretch is sorted on its own.
    """
    keys, cells = np.empty(len(rows)), np.empty((len(rows) // TILE + 1, 2), np.int64)

    def split(low: int, high: int, largest: int) -> int:
        # Each cell on the stack lies in other rows, and has a multiple of `TILE` inside it.
        stack = np.empty((2 * ((high - low) // TILE) + 4), np.int64)
        stack[:2] = low, high
        return _split(points, rows, keys, largest, cells, stack, np.empty((2, points.shape[1])))

    if rough:
        ends = [(low, min(low + _STRETCH, len(rows))) for low in range(0, len(rows), _STRETCH)]
    else:
        ends = cells[: split(0, len(rows), max(len(rows) // 4, _STRETCH))].tolist()

    def task(number: int) -> None:
        split(*ends[number], 0)

    resources.run(task, len(ends))


@borrowing
def _split(
    points: Array,
    order: Array,
    keys: Array,
    largest: int,
    cells: Array,
    stack: Array,
    moments: Array,
) -> int:
    """Cells of up to `largest` rows are left for later: it lists them, and returns their number."""
    n_features, means, squares = points.shape[1], moments[0], moments[1]
    depth, n_cells = 2, 0
    while depth:
        depth -= 2
        low, high = stack[depth], stack[depth + 1]
        size, first_cut, last_cut = high - low, low // TILE + 1, (high - 1) // TILE
        if first_cut > last_cut:
            continue
        if size <= largest:
            cells[n_cells, 0], cells[n_cells, 1] = low, high
            n_cells += 1
            continue
        origin = order[low] * n_features
        for k in range(n_features):
            means[k] = squares[k] = 0.0
        for probe in range(_N_PROBES):
            start = (
                order[low + int((probe + scrambled(probe, low)) * size / _N_PROBES)] * n_features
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
            key = element(points, element(order, at) * n_features + widest)
            keys[np.uintp(at)] = key
            n_below += key < mean
            below = max(below, key if key < mean else -np.inf)
            above = min(above, np.inf if key < mean else key)
        # A gap, as between categories, is worth one leaf that lies on both sides of it.
        balanced = min(n_below, size - n_below) * 64 >= size > 4 * TILE
        if balanced and (above - below) * (above - below) > variance:
            cut = low + n_below
        else:
            share = min(max(n_below / size, 0.2), 0.8)
            cut = TILE * min(max(int((low + share * size) / TILE + 0.5), first_cut), last_cut)
        partition(keys, order, low, high, cut)
        for start, stop in ((low, cut), (cut, high)):
            if start // TILE < (stop - 1) // TILE:
                stack[depth], stack[depth + 1] = start, stop
                depth += 2
    return n_cells
