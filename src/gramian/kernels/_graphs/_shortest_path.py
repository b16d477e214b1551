"""The shortest-path kernel of Borgwardt and Kriegel, ICDM 2005."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gramian._arrays import SparseRows, mix
from gramian._data import Samples
from gramian._runtime import Array, Resources, helper, jit
from gramian.kernels._features import FeatureKernel
from gramian.kernels._graphs._batch import LABEL, NAME, WEIGHT, Arcs
from gramian.kernels._graphs._kernel import GraphKernel
from gramian.kernels._graphs._pieces import count_by_graph, cut_nodes
from gramian.kernels._parts import PartFeatures

# Distances lose this many of their 53 bits, so that 0.1 + 0.2 is 0.3.
_DROPPED_BITS = 22


class ShortestPath(GraphKernel, FeatureKernel):
    """k(G, H) = Σ_t n_t(G) n_t(H), over the triples t = (label, label, distance).

    Each ordered pair of different nodes that a path leads between gives a triple, so a graph
    without edges has none. A search from every node takes O(nodes × edges), in O(nodes) memory
    beyond the counts. Paths follow the direction of edges.

    Parameters
    ----------
    node_label, normalize
        As in `WeisfeilerLehman`.
    edge_label : str or None, default=None
        With an attribute's name, each edge also gives the triple (label, label, its label).
    edge_weight : str or None, default="weight"
        The attribute that holds an edge's length; a matrix's entries are its "weight". An edge
        without the default one has length 1, and with None all have. Distances match if they
        agree to about nine digits.

    Examples
    --------
    >>> import networkx as nx
    >>> from gramian.kernels import ShortestPath
    >>> ShortestPath(normalize=False)([nx.path_graph(3), nx.cycle_graph(3)])
    array([[20., 24.],
           [24., 36.]])
    """

    _constraints = {"edge_weight": NAME}

    def __init__(
        self,
        *,
        node_label: str | None = LABEL,
        edge_label: str | None = None,
        edge_weight: str | None = WEIGHT,
        normalize: bool = True,
    ) -> None:
        self.node_label = node_label
        self.edge_label = edge_label
        self.edge_weight = edge_weight
        self.normalize = normalize

    def _dense_weights_fault(self) -> str | None:
        if self.edge_weight == WEIGHT:
            return "counts only equal distances, which such graphs seldom share"
        ignored = self.edge_weight is None and self.edge_label is None
        return "is set to ignore weights, so their structure is all alike" if ignored else None

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        lister = _Lister(self._read(X, self.edge_weight)[1], self.edge_label is not None)
        return count_by_graph(
            lister.arcs.starts, lister.work, lambda *nodes: lister(*nodes)[:2], resources
        )

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        lister = _Lister(self._read(X, self.edge_weight)[1], self.edge_label is not None)
        starts, work = lister.arcs.starts, lister.work.repeat(lister.sizes)
        # Each node is counted as a graph would be, with the paths that start there.
        each = np.arange(starts[-1] + 1)
        rows = count_by_graph(each, work, lambda *nodes: lister(*nodes)[:2], resources)
        return PartFeatures("node", rows.keys, rows.values, np.append(0, rows.stops), starts)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        batch, arcs = self._read(X, self.edge_weight)
        lister, spelt = _Lister(arcs, self.edge_label is not None), batch.spellings()
        names: dict[int, str] = {}
        for first, stop in pairwise(cut_nodes(arcs.starts, lister.work)[0]):
            found, ends, targets, distances = lister(first, stop)
            distinct, firsts = np.unique(found[: ends[-1]], return_index=True)
            sources = first + np.searchsorted(ends, firsts, "right") - 1
            for key, source, at in zip(distinct.tolist(), sources, firsts, strict=True):
                if key in names:
                    continue
                target, last = targets[at], f"{distances[at]:.11g}"
                if distances[at] < 0:
                    target, last = arcs.targets[target], f"[{spelt[arcs.arc_keys[target]]}]"
                names[key] = (
                    f"({spelt[arcs.node_keys[source]]}, {spelt[arcs.node_keys[target]]}, {last})"
                )
        return [names[key] for key in keys.tolist()]


class _Triples(NamedTuple):
    """For the triple of an edge's label, the target is the arc's number and the distance -1."""

    keys: Array
    ends: Array
    targets: Array
    distances: Array


class _Lister:
    def __init__(self, arcs: Arcs, with_edges: bool) -> None:
        self.arcs, self.with_edges = arcs, with_edges
        self.sizes, bounds = np.diff(arcs.starts), arcs.offsets[arcs.starts]
        self.work = self.sizes + np.diff(bounds) // 4
        unusual = np.append(0, np.cumsum(arcs.weights != 1))
        self.weighted = np.diff(unusual[bounds]) > 0

    def __call__(self, first: int, stop: int) -> _Triples:
        arcs = self.arcs
        graphs = np.searchsorted(arcs.starts, np.arange(first, stop), "right") - 1
        room = self.sizes[graphs].sum() + self.with_edges * (
            arcs.offsets[stop] - arcs.offsets[first]
        )
        ends = np.zeros(stop - first + 1, np.int64)
        triples = _Triples(np.empty(room, np.int64), ends, np.empty(room, np.int32), np.empty(room))
        bits = triples.distances.view(np.int64)
        _list_triples(arcs, self.weighted, graphs, first, self.with_edges, triples, bits)
        return triples


@jit
def _list_triples(
    arcs: Arcs,
    weighted: Array,
    graphs: Array,
    first: int,
    with_edges: bool,
    triples: _Triples,
    bits: Array,
) -> None:
    starts, offsets, neighbours, node_keys, arc_keys, _ = arcs
    keys, ends, targets, distances = triples
    low, high = starts[graphs[0]], starts[graphs[-1] + 1]
    best = np.full(high - low, np.inf)
    heap = np.empty((offsets[high] - offsets[low] + 1, 2))
    size = 0
    for k in range(graphs.size):
        source, begin = first + k, size
        best[source - low] = 0.0
        if weighted[graphs[k]]:
            size = _dijkstra(arcs, source, low, best, heap, targets, distances, size)
        else:
            # The list of the nodes that have been found is also the queue.
            node, distance, done = source, 1.0, size
            while True:
                for at in range(offsets[node], offsets[node + 1]):
                    other = neighbours[at]
                    if best[other - low] > distance:
                        best[other - low] = distances[size] = distance
                        targets[size] = other
                        size += 1
                if done == size:
                    break
                node, distance = targets[done], distances[done] + 1
                done += 1
        best[source - low] = np.inf
        for at in range(begin, size):
            best[targets[at] - low] = np.inf
            rounded = (bits[at] + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
            keys[at] = mix(mix(node_keys[source], node_keys[targets[at]]), rounded)
        if with_edges:
            for at in range(offsets[source], offsets[source + 1]):
                pair = mix(node_keys[source], node_keys[neighbours[at]])
                keys[size], targets[size], distances[size] = mix(pair, arc_keys[at]), at, -1.0
                size += 1
        ends[k + 1] = size


@jit
def _dijkstra(
    arcs: Arcs,
    source: int,
    low: int,
    best: Array,
    heap: Array,
    targets: Array,
    distances: Array,
    size: int,
) -> int:
    """Append the nodes that `source` leads to, and their distances. Return the new size."""
    _, offsets, neighbours, _, _, weights = arcs
    heap[0, 0], heap[0, 1] = 0.0, source
    n_waiting = 1
    while n_waiting:
        distance, node = heap[0, 0], np.int64(heap[0, 1])
        n_waiting -= 1
        _sink_last(heap, n_waiting)
        if distance > best[node - low]:
            continue
        if node != source:
            targets[size], distances[size] = node, distance
            size += 1
        for at in range(offsets[node], offsets[node + 1]):
            other, further = neighbours[at], distance + weights[at]
            if further < best[other - low]:
                best[other - low] = further
                slot = n_waiting
                n_waiting += 1
                while slot > 0 and heap[(slot - 1) // 2, 0] > further:
                    parent = (slot - 1) // 2
                    heap[slot, 0], heap[slot, 1] = heap[parent, 0], heap[parent, 1]
                    slot = parent
                heap[slot, 0], heap[slot, 1] = further, other
    return size


@helper
def _sink_last(heap: Array, size: int) -> None:
    """Put the entry at `size` where it belongs in a heap whose top has been taken."""
    distance, node, slot = heap[size, 0], heap[size, 1], 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size and heap[child + 1, 0] < heap[child, 0]:
            child += 1
        if heap[child, 0] >= distance:
            break
        heap[slot, 0], heap[slot, 1] = heap[child, 0], heap[child, 1]
        slot = child
    heap[slot, 0], heap[slot, 1] = distance, node
