"""A graph's edges, grouped by the node that they leave."""

from collections.abc import Mapping
from itertools import chain
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import mix, offsets_of, prefetch, read_only
from gramian._runtime import Array, jit

_VALUES = methodcaller("values")


def is_symmetric(matrix: Any) -> bool:
    """Whether a canonical CSR matrix equals its transpose, without the cost of forming that."""
    starts, offsets = np.array([0, matrix.shape[0]]), matrix.indptr.astype(np.int64)
    return bool(are_symmetric(starts, offsets, matrix.indices, matrix.data.view(np.int64))[0])


def are_symmetric(starts: Array, offsets: Array, targets: Array, marks: Array) -> Array:
    """For each graph, whether its arcs pair off with reverses that have the same int64 marks."""
    return _imbalances(starts, offsets, read_only(targets), read_only(marks)) == 0


@jit
def _imbalances(starts: Array, offsets: Array, targets: Array, marks: Array) -> Array:
    """The sum of the hashes of each graph's arcs, less that of their reverses."""
    totals = np.zeros(starts.size - 1, np.int64)
    for graph in range(totals.size):
        total = 0
        for node in range(starts[graph], starts[graph + 1]):
            for at in range(offsets[node], offsets[node + 1]):
                other = np.int64(targets[at])
                total += mix(marks[at], node << 32 | other) - mix(marks[at], other << 32 | node)
        totals[graph] = total
    return totals


def node_data(graph: Any) -> Mapping[object, Mapping[object, object]]:
    """A networkx graph's attributes by node."""
    return graph._node  # noqa: SLF001 - the public view is slower, and is cached in the graph


class Neighbours(NamedTuple):
    """A networkx graph's arcs. An undirected edge gives two, unless it is a loop."""

    nodes: list[Any]
    pairs: Array
    data: list[dict[Any, Any]]

    @classmethod
    def of(cls, graph: Any, with_data: bool) -> "Neighbours":
        # networkx's public views of its dictionaries take several times as long to read.
        if not isinstance(adjacency := graph._adj, dict):  # noqa: SLF001 - as above
            # A filtered view, whose rows may report other lengths than they have.
            adjacency = dict(graph.copy().adjacency())
        nodes, rows = list(adjacency), list(adjacency.values())
        data: list[Any] = []
        if with_data or graph.is_multigraph():
            data = list(chain.from_iterable(map(_VALUES, rows)))
        degrees = list(map(len, rows))
        number = dict(zip(nodes, range(len(nodes)), strict=True)).__getitem__
        pairs = np.empty((sum(degrees), 2), np.int32)
        pairs[:, 0] = np.arange(len(nodes)).repeat(degrees)
        pairs[:, 1] = np.fromiter(map(number, chain.from_iterable(rows)), np.int32, len(pairs))
        if graph.is_multigraph():
            pairs = pairs.repeat(list(map(len, data)), axis=0)
            data = list(chain.from_iterable(map(_VALUES, data)))
        return cls(nodes, pairs, data)


def group_arcs(n_nodes: int, pairs: Array, both_ways: Array) -> tuple[Array, Array, Array]:
    """Sort arcs by source, with the reverse of each pair that is marked and is not a loop.

    Returns where each node's arcs start, their targets, and the pairs that they came from.
    """
    if 2 * len(pairs) > MOST_NODES:
        raise ValueError(f"{len(pairs):,} edges are too many: the limit is {MOST_NODES // 2:,}.")
    pairs, degrees = read_only(pairs), np.zeros(n_nodes, np.int32)
    _count_arcs(pairs, both_ways, degrees)
    offsets = offsets_of(degrees)
    arcs = np.empty((offsets[-1], 2), np.int32)
    _place_arcs(pairs, both_ways, offsets[:-1].astype(np.int32), arcs)
    return offsets, arcs[:, 0].copy(), arcs[:, 1]


@jit
def _count_arcs(pairs: Array, both_ways: Array, degrees: Array) -> None:
    for k in range(len(pairs)):
        source, target = pairs[k, 0], pairs[k, 1]
        degrees[source] += 1
        degrees[target] += both_ways[k] and source != target


@jit
def _place_arcs(pairs: Array, both_ways: Array, cursors: Array, arcs: Array) -> None:
    for k in range(len(pairs)):
        source, target = pairs[k, 0], pairs[k, 1]
        # In a large graph, each write would otherwise wait for two loads from main memory.
        soon, later = min(k + 32, len(pairs) - 1), min(k + 64, len(pairs) - 1)
        for end in range(2):
            prefetch(cursors, np.intp(pairs[later, end]))
            prefetch(arcs, 2 * np.intp(cursors[pairs[soon, end]]))
        arcs[cursors[source], 0], arcs[cursors[source], 1] = target, k
        cursors[source] += 1
        if both_ways[k] and source != target:
            arcs[cursors[target], 0], arcs[cursors[target], 1] = source, k
            cursors[target] += 1


MOST_NODES = 2**31 - 1
