"""A light graph, and reading the edges of a matrix or a networkx graph."""

from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gramian._arrays import read_only
from gramian._base import FORMAT_VERSION, Published, is_frame
from gramian._data import frames
from gramian._data.adjacency import check_adjacency, is_networkx
from gramian._data.arcs import MOST_NODES, group_arcs, is_symmetric
from gramian._data.column_order import squared_up
from gramian._data.samples import as_samples
from gramian._runtime import Array


class GraphArrays(NamedTuple):
    """What a `Graph` holds, already checked. Its constructor takes these as they are."""

    n_nodes: int
    edges: Array
    directed: bool
    weights: Array | None
    node_labels: Array | None
    edge_labels: Array | None
    node_attributes: Array | None
    node_ids: Array | None
    # In a model's copy of a networkx graph: what its kernels read under other names than those.
    node_data: dict[str, Array] | None = None
    edge_data: dict[str, Array] | None = None


_FIELDS = GraphArrays._fields[:-2]
_NAMED_FIELDS = ("_node_data", "_edge_data")


class Graph(metaclass=Published):
    """A graph held in a few arrays, for when networkx would be too slow or too large.

    It never changes, so clones of a kernel or an estimator share it. To a kernel, `node_labels`
    and `edge_labels` are the attributes named "label", `node_attributes` is "attributes", and
    `weights` is "weight". `Graph.from_edges` makes one from pairs of nodes, in O(edges).

    Parameters
    ----------
    adjacency : array, sparse matrix or data frame of shape (n_nodes, n_nodes)
        A nonzero entry is an edge of that weight. The graph is directed unless it is symmetric.
    node_labels : sequence of n_nodes strings, numbers or tuples, default=None
    node_attributes : array-like of shape (n_nodes, n_attributes) or (n_nodes,), default=None
    node_ids : sequence of n_nodes distinct names, default=None
        What kernels and estimators on this graph call its nodes. By default, their numbers, or the
        names of a data frame's columns.

    Attributes
    ----------
    n_nodes : int
    edges : ndarray of shape (n_edges, 2)
        Node numbers. An undirected edge is listed once.
    directed : bool
    weights, node_labels, edge_labels, node_attributes, node_ids : ndarray or None

    Examples
    --------
    >>> from gramian import Graph
    >>> Graph.from_edges([(0, 1), (0, 2)], node_labels=["O", "H", "H"])
    <Graph with 3 nodes and 2 edges>
    >>> Graph([[0, 2], [2, 0]]).weights
    array([2.])
    """

    n_nodes: int
    edges: Array
    directed: bool
    weights: Array | None
    node_labels: Array | None
    edge_labels: Array | None
    node_attributes: Array | None
    node_ids: Array | None
    _node_data: dict[str, Array]
    _edge_data: dict[str, Array]

    def __init__(
        self,
        adjacency: Any,
        *,
        node_labels: Iterable[Hashable] | None = None,
        node_attributes: ArrayLike | None = None,
        node_ids: Iterable[Hashable] | None = None,
    ) -> None:
        if isinstance(adjacency, GraphArrays):
            self._hold(adjacency)
            return
        if is_networkx(adjacency):
            raise TypeError("A networkx graph needs no conversion: pass it as it is.")
        if is_frame(adjacency) and node_ids is None:
            names = frames.column_names(adjacency := squared_up(adjacency))
            node_ids = None if names == list(range(len(names))) else names
        matrix = sp.csr_array(check_adjacency(adjacency))
        directed = not is_symmetric(matrix)
        n_nodes = matrix.shape[0]
        sources = np.repeat(np.arange(n_nodes, dtype=np.int32), np.diff(matrix.indptr))
        kept = slice(None) if directed else sources <= matrix.indices
        edges, weights = np.column_stack([sources[kept], matrix.indices[kept]]), matrix.data[kept]
        graph = Graph.from_edges(
            edges,
            n_nodes=n_nodes,
            directed=directed,
            weights=None if (weights == 1).all() else weights,
            node_labels=node_labels,
            node_attributes=node_attributes,
            node_ids=node_ids,
        )
        self._hold(GraphArrays(*(getattr(graph, name) for name in _FIELDS)))

    def _hold(self, arrays: GraphArrays) -> None:
        for name, value in zip(_FIELDS, arrays, strict=False):
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value
        vars(self).update(_node_data=arrays.node_data or {}, _edge_data=arrays.edge_data or {})

    @classmethod
    def from_edges(
        cls,
        edges: ArrayLike,
        *,
        n_nodes: int | None = None,
        directed: bool = False,
        weights: ArrayLike | None = None,
        node_labels: Iterable[Hashable] | None = None,
        edge_labels: Iterable[Hashable] | None = None,
        node_attributes: ArrayLike | None = None,
        node_ids: Iterable[Hashable] | None = None,
    ) -> Self:
        """Make a graph from pairs of node numbers, which count from 0.

        Each pair is an edge, so in an undirected graph (0, 1) and (1, 0) are two parallel ones.
        `weights` and `edge_labels` have an entry for each pair. `n_nodes` defaults to the number
        of node labels, attributes or ids, or else to one more than the largest node number.
        """
        pairs = _pairs(edges)
        labels, ids = _column(node_labels, "node_labels"), _column(node_ids, "node_ids")
        attributes = _numbers(node_attributes, "node_attributes", 2)
        by_node = {"node_labels": labels, "node_attributes": attributes, "node_ids": ids}
        weights, edge_labels = _numbers(weights, "weights", 1), _column(edge_labels, "edge_labels")
        by_edge = {"weights": weights, "edge_labels": edge_labels}
        needed = int(pairs.max()) + 1 if len(pairs) else 0
        if n_nodes is None:
            n_nodes = next((len(given) for given in by_node.values() if given is not None), needed)
        if not isinstance(n_nodes, Integral) or not 0 <= n_nodes <= MOST_NODES:
            raise ValueError(f"n_nodes must be an integer from 0 to {MOST_NODES:,}. Got {n_nodes}.")
        if needed > n_nodes:
            raise ValueError(f"An edge ends at node {needed - 1}, but there are {n_nodes} nodes.")
        for columns, size, kind in [(by_node, n_nodes, "nodes"), (by_edge, len(pairs), "edges")]:
            for name, given in columns.items():
                if given is not None and len(given) != size:
                    raise ValueError(f"{name} has {len(given)} entries for {size} {kind}.")
        if ids is not None and len(set(ids.tolist())) < n_nodes:
            raise ValueError("node_ids must be distinct.")
        shape = int(n_nodes), pairs.astype(np.int32, order="C"), bool(directed)
        return cls(GraphArrays(*shape, weights, labels, edge_labels, attributes, ids))

    # The attributes of its nodes and edges, under the names that kernels ask for.
    @property
    def by_node(self) -> dict[str, Array | None]:
        return {"label": self.node_labels, "attributes": self.node_attributes, **self._node_data}

    @property
    def by_edge(self) -> dict[str, Array | None]:
        return {"label": self.edge_labels, "weight": self.weights, **self._edge_data}

    def to_sparse(self) -> sp.csr_array:
        """Return the adjacency matrix. The weights of parallel edges add up; a loop counts once."""
        both_ways = np.full(len(self.edges), not self.directed)
        offsets, targets, origins = group_arcs(self.n_nodes, self.edges, both_ways)
        values = np.ones(len(targets)) if self.weights is None else self.weights[origins]
        offsets = offsets.astype(sp.get_index_dtype(maxval=len(targets)))
        matrix = sp.csr_array((values, targets, offsets), (self.n_nodes, self.n_nodes))
        matrix.sum_duplicates()
        return matrix

    def __repr__(self) -> str:
        nodes = f"{self.n_nodes:,} node{'s' * (self.n_nodes != 1)}"
        edges = (
            f"{len(self.edges):,} {'directed ' * self.directed}edge{'s' * (len(self.edges) != 1)}"
        )
        return f"<Graph with {nodes} and {edges}>"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Graph can't be changed. Make a new one with Graph.from_edges.")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {key: vars(self)[key] for key in _FIELDS}
        state.update({key: vars(self)[key] for key in _NAMED_FIELDS if vars(self)[key]})
        return {"_format_version": FORMAT_VERSION, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.get("_format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(f"This Graph was saved in format {version}. Upgrade gramian.")
        named = (state.get(key) for key in _NAMED_FIELDS)
        self._hold(GraphArrays._make([*(state[key] for key in _FIELDS), *named]))


def _pairs(edges: Any) -> Array:
    advice = "edges must be pairs of node numbers"
    try:
        pairs = np.asarray(edges if hasattr(edges, "shape") else list(edges))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{advice}.") from error
    if pairs.size == 0:
        return np.empty((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"{advice}, of shape (n_edges, 2). Got shape {pairs.shape}.")
    if pairs.dtype.kind == "f" and np.isfinite(pairs).all() and not (pairs % 1).any():
        pairs = pairs.clip(-1, 2.0**62).astype(np.int64)
    if pairs.dtype.kind not in "iu":
        raise ValueError(f"{advice}. Got {pairs[0].tolist()}; names belong in node_ids.")
    if pairs.min() < 0:
        raise ValueError(f"{advice}, which count from 0. Got {pairs.min()}.")
    return pairs


def _column(values: object, name: str) -> Array | None:
    """Copy labels or names. NumPy alone would turn 1 beside "a" into "1", and unpack tuples."""
    if values is None:
        return None
    if isinstance(values, dict | set):
        raise ValueError(f"{name} must be a sequence, in order. Got a {type(values).__name__}.")
    values = list(values) if isinstance(values, str) else as_samples(values)
    if isinstance(values, list):
        return as_column(values)
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must have one dimension. Got shape {values.shape}.")
    return np.array(values)


def as_column(values: Sequence[object]) -> Array:
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return np.array(values, np.int64)
    return np.fromiter(values, object, len(values))


def _numbers(values: ArrayLike | None, name: str, ndim: int) -> Array | None:
    if values is None:
        return None
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    if not 1 <= array.ndim <= ndim:
        raise ValueError(f"{name} can't have the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array[:, None] if array.ndim < ndim else array
