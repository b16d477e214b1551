"""The one graph that a kernel or an estimator lives on, and the ids of its nodes."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Self

import numpy as np
import scipy.sparse as sp

from gramian._base import Saved, is_frame, wrapped
from gramian._data import (
    Graph,
    Neighbours,
    Samples,
    as_column,
    as_samples,
    check_adjacency,
    dense,
    group_arcs,
    is_networkx,
    is_symmetric,
    labelled_matrix,
)
from gramian._linalg import Laplacian
from gramian._runtime import Array

# The largest graph that may be given a full eigendecomposition.
DENSE_LIMIT = 5000
# Relative to the largest weight: what float32 arithmetic may leave between W and its transpose.
_ASYMMETRY = 1e-6
# The same for a node's own edges, so that heavy ones elsewhere can't hide their direction.
_OWN_ASYMMETRY = 1e-3
_CONTENT = ("n_nodes", "directed", "edges", "weights", "node_ids")


@dataclass(frozen=True, eq=False)
class Numbering:
    """A graph's order of nodes. `ids` is None if they are just their numbers."""

    n_nodes: int
    ids: Array | None

    @cached_property
    def _index(self) -> dict[Hashable, int]:
        ids = range(self.n_nodes) if self.ids is None else self.ids.tolist()
        return dict(zip(ids, range(self.n_nodes), strict=True))

    def numbers(self, nodes: Array) -> Array:
        """Look up nodes by their ids."""
        if len(nodes) and all(isinstance(node, bool | np.bool_) for node in nodes):
            raise ValueError("Expected node ids, but got a boolean mask. Use np.flatnonzero(mask).")
        if self.ids is None:
            numbers = nodes
            if nodes.dtype.kind not in "iuf":
                numbers = np.array(
                    [n if isinstance(n, Real) else -1 for n in nodes.tolist()], float
                )
            known = (numbers >= 0) & (numbers < self.n_nodes)
            if numbers.dtype.kind == "f":
                known &= numbers == np.floor(numbers)
            advice = f"Its nodes are the integers from 0 to {self.n_nodes - 1}."
        else:
            find = self._index.get
            numbers = np.array([find(n, -1) if n.__hash__ else -1 for n in nodes.tolist()], np.intp)
            known = numbers >= 0
            advice = f"Its nodes have ids such as {self.ids[:1].tolist()[0]!r}."
        if not known.all():
            at = int(np.argmin(known))
            node = repr(nodes[at : at + 1].tolist()[0])[:80]
            raise ValueError(f"Sample {at} is {node}, which is not a node of the graph. {advice}")
        return numbers.astype(np.intp)


_frozen: dict[int, Graph] = {}
_laplacians: weakref.WeakKeyDictionary[Graph, tuple[Laplacian, Numbering]] = (
    weakref.WeakKeyDictionary()
)


class OnGraph(Saved):
    """A parameter object whose clones share its `graph`."""

    graph: object

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False).items()
        bare = type(self)(**{name: None if name == "graph" else each for name, each in parameters})
        for name, value in vars(self).items():
            # scikit-learn carries these over: callbacks, and requests for metadata.
            if name.startswith(("_skl", "_metadata_request")):
                setattr(bare, name, value)
        copy = super(OnGraph, bare).__sklearn_clone__()
        copy.graph = self.graph
        return copy


def freeze(graph: object) -> Graph:
    """The graph as it is now, in a form that can't change."""
    if isinstance(graph, Graph):
        return graph
    frozen = _from_networkx(graph) if is_networkx(graph) else _from_adjacency(graph)
    if frozen.n_nodes > DENSE_LIMIT or isinstance(graph, list):
        return frozen
    # The fits of a search share one eigendecomposition, for as long as the graph stays the same.
    if (known := _frozen.get(id(graph))) is None:
        weakref.finalize(graph, _frozen.pop, id(graph), None)
    elif all(np.array_equal(getattr(known, name), getattr(frozen, name)) for name in _CONTENT):
        return known
    _frozen[id(graph)] = frozen
    return frozen


def _ids(names: list[Hashable] | None) -> Array | None:
    """The nodes' ids, or None if they are just their numbers."""
    if names is None:
        return None
    ids = as_column(names)
    return None if np.array_equal(ids, np.arange(len(ids))) else ids


def _from_adjacency(adjacency: object) -> Graph:
    matrix, names = labelled_matrix(adjacency)
    return Graph(matrix, node_ids=_ids(names))


def _from_networkx(graph: Samples) -> Graph:
    nodes, pairs, data = Neighbours.of(graph, True)
    weights = np.fromiter((edge.get("weight", 1) for edge in data), object, len(data))
    kept = slice(None) if graph.is_directed() else pairs[:, 0] <= pairs[:, 1]
    return Graph.from_edges(
        pairs[kept],
        n_nodes=len(nodes),
        directed=graph.is_directed(),
        weights=None if (weights == 1).all() else weights[kept],
        node_ids=_ids(nodes),
    )


def laplacian_of(graph: object) -> tuple[Laplacian, Numbering]:
    """A graph's Laplacian and the order of its nodes, which last as long as a `Graph` does."""
    if not isinstance(graph, Graph) and not is_networkx(graph):
        matrix, names = labelled_matrix(graph)
        laplacian = _from_matrix(sp.csr_array(check_adjacency(matrix)))
        return laplacian, Numbering(len(laplacian), _ids(names))
    if (graph := freeze(graph)) not in _laplacians:
        laplacian = _from_matrix(graph.to_sparse()) if graph.directed else _from_edges(graph)
        _laplacians[graph] = laplacian, Numbering(graph.n_nodes, graph.node_ids)
    return _laplacians[graph]


def _check(n_nodes: int, weights: Array | None) -> None:
    if n_nodes == 0:
        raise ValueError("The graph has no nodes.")
    if weights is not None and (lowest := weights.min(initial=0)) < 0:
        raise ValueError(f"Edge weights must not be negative. The graph has one of {lowest:g}.")


def _from_edges(graph: Graph) -> Laplacian:
    edges, weights = graph.edges, graph.weights
    _check(graph.n_nodes, weights)
    if weights is not None and not weights.all():
        edges, weights = edges[weights > 0], weights[weights > 0]
    offsets, targets, origins = group_arcs(graph.n_nodes, edges, np.ones(len(edges), bool))
    values = np.ones(len(targets)) if weights is None else weights[origins]
    return Laplacian.of(values, targets, offsets)


def _from_matrix(matrix: sp.csr_array) -> Laplacian:
    _check(matrix.shape[0], matrix.data)
    if not is_symmetric(matrix):
        gaps, matrix = abs(matrix - matrix.T), matrix / 2 + matrix.T / 2
        lopsided = gaps.sum(axis=1) > _OWN_ASYMMETRY * matrix.sum(axis=1)
        if gaps.max() > _ASYMMETRY * matrix.max() or lopsided.any():
            raise ValueError(
                "The graph is directed, and a Laplacian needs an undirected one. Use "
                "graph.to_undirected() in networkx, W + W.T for a matrix, or directed=False. "
                "If a matrix should be symmetric, check that its rows and columns are in one order."
            )
    if not matrix.data.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return Laplacian.of_matrix(matrix)


def as_nodes(X: object) -> Array:
    """Node ids, given as a sequence or a column, in one dimension. Longer rows become tuples."""
    if is_frame(samples := dense(as_samples(X))):
        frame = wrapped(samples)
        # By rows, since one array for all columns would round large integers beside floats.
        samples = frame.to_numpy() if frame.shape[1] == 1 else list(map(list, frame.rows()))
    if isinstance(samples, list):
        return as_column(
            [_from_row(row) if isinstance(row, list | np.ndarray) else row for row in samples]
        )
    if samples.ndim == 1:
        return samples
    if samples.shape[1:] == (1,):
        return np.asarray(samples)[:, 0]
    return as_column([_from_row(row) for row in samples.tolist()])


def _from_row(row: list[object] | Array) -> object:
    items = np.ravel(row).tolist() if isinstance(row, np.ndarray) else row
    return items[0] if len(items) == 1 else tuple(items)
