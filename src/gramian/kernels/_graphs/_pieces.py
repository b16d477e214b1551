"""Counting the features of many graphs in pieces, on threads."""

from collections.abc import Callable

import numpy as np

from gramian._arrays import SparseRows, count_keys, offsets_of
from gramian._runtime import Array, Resources

# Few enough keys for the cache, and for Ctrl-C.
_PIECE = 1 << 18

Listing = Callable[[int, int], tuple[Array, Array]]
"""From a range of nodes to their keys, and where each node's keys start and the last's end."""


def cut_nodes(starts: Array, work: Array) -> tuple[list[int], bool]:
    """Cut the nodes into ranges, given the work for each node of each graph.

    Also says whether a cut falls inside a graph, which it does only in a large one.
    """
    sizes = np.diff(starts)
    totals = offsets_of(np.repeat(work, sizes))
    cuts = np.searchsorted(totals, np.arange(0, totals[-1], _PIECE), "right") - 1
    graphs = np.searchsorted(starts, cuts, "right") - 1
    cuts = np.where((work * sizes)[graphs] <= _PIECE, starts[graphs], cuts)
    return np.unique([0, *cuts, starts[-1]]).tolist(), bool((cuts != starts[graphs]).any())


def count_by_graph(
    starts: Array, work: Array, listing: Listing, resources: Resources
) -> SparseRows:
    """Count the keys that `listing` gives for the nodes of each graph."""
    cuts, splits_graphs = cut_nodes(starts, work)
    pieces: dict[int, tuple[int, SparseRows]] = {}

    def task(number: int) -> None:
        first, stop = cuts[number : number + 2]
        keys, ends = listing(first, stop)
        low, high = np.searchsorted(starts, first, "right") - 1, np.searchsorted(starts, stop)
        bounds = ends[starts[low : high + 1].clip(first, stop) - first]
        pieces[number] = int(low), count_keys(keys[: bounds[-1]], bounds)

    resources.run(task, len(cuts) - 1)
    lengths = np.zeros(len(starts) - 1, np.int64)
    for low, rows in pieces.values():
        lengths[low : low + len(rows.starts)] += rows.stops - rows.starts
    ordered = [pieces[number][1] for number in range(len(pieces))]
    keys = np.concatenate([np.empty(0, np.int64), *(rows.keys for rows in ordered)])
    values = np.concatenate([np.empty(0), *(rows.values for rows in ordered)])
    offsets = offsets_of(lengths)
    if splits_graphs:
        return count_keys(keys, offsets, values)
    return SparseRows(offsets[:-1], offsets[1:], keys, values)
