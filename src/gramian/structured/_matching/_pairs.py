"""Reading pairs of point sets or graphs, and their matchings, into arrays."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.spatial import Delaunay, QhullError
from scipy.spatial.distance import cdist

from gramian._arrays import offsets_of
from gramian._data import Graph, dense, is_networkx
from gramian._runtime import Array, Resources
from gramian._solvers.structured import FREE, Pairs, plain
from gramian.kernels import ATTRIBUTES, LABEL, Batch

_N_NEIGHBOURS = 5

Descriptor = Callable[[Array], ArrayLike]
Features = Callable[[Array, Array], ArrayLike]


class Side(NamedTuple):
    """One graph, with its arcs sorted by source."""

    name: str
    attributes: Array
    labels: Array | None = None
    ends: Array = np.empty((0, 2), np.int64)
    values: Array = np.empty(0)
    symmetric: bool = True

    @property
    def n_nodes(self) -> int:
        return len(self.attributes)


class Reader(NamedTuple):
    """The estimator's parameters that say how to read a graph."""

    with_edges: bool
    node_attribute: str | None
    node_label: str | None
    edge_weight: str | None
    descriptor: Descriptor | None
    features: Features | None

    def sides(self, X: list[Any], positions: Iterable[int]) -> list[Side]:
        sides = []
        for pair, position in zip(X, positions, strict=True):
            if not is_listed(pair) or len(pair) != 2:
                raise ValueError(
                    f"X[{position}] is not a pair (first, second) of node-attribute arrays or "
                    "graphs. X is a list of pairs: put a single pair in a list."
                )
            sides += [self._side(pair[k], f"X[{position}][{k}]") for k in range(2)]
        return sides

    def _side(self, given: object, name: str) -> Side:
        if isinstance(given, Graph) or is_networkx(given):
            try:
                side = self._graph(given, name)
            except ValueError as error:
                raise ValueError(f"In {name}, {str(error).removeprefix('In graph 0, ')}") from None
        else:
            side = Side(name, _matrix(given, name))
            if self.with_edges and side.n_nodes > 1:
                ends, lengths = neighbours(side.attributes)
                side = side._replace(ends=ends, values=lengths)
        if self.descriptor is None or not side.n_nodes:
            return side
        described = _matrix(self.descriptor(side.attributes.copy()), f"descriptor({name})")
        if len(described) != side.n_nodes:
            raise ValueError(
                f"descriptor({name}) has {len(described)} rows for {side.n_nodes} nodes."
            )
        return side._replace(attributes=described)

    def _graph(self, graph: Any, name: str) -> Side:
        batch = Batch([graph], self.with_edges and self.edge_weight is not None)
        attributes = np.empty((batch.starts[-1], 0))
        labels = batch.label_keys("node", self.node_label, self.node_label == LABEL)
        if (key := self.node_attribute) is not None:
            # Nodes whose data all goes by other names must not pass for bare ones.
            optional = key == ATTRIBUTES and (
                labels is not None or not batch.parts[0].names("node") - {LABEL}
            )
            if values := batch.values("node", key, "node_attribute", optional):
                attributes = batch.numbers("node", key, values, 2)
        if not self.with_edges:
            return Side(name, attributes, labels)
        arcs = batch.arcs(None, None, self.edge_weight)
        ends = np.column_stack(
            [np.arange(len(attributes)).repeat(np.diff(arcs.offsets)), arcs.targets]
        )
        directed = graph.directed if isinstance(graph, Graph) else graph.is_directed()
        return Side(name, attributes, labels, ends, arcs.weights, not directed)


def is_listed(pair: object) -> bool:
    return isinstance(pair, tuple | list) or (isinstance(pair, np.ndarray) and pair.ndim > 0)


def _matrix(given: object, name: str) -> Array:
    try:
        array = np.asarray(dense(given))
        if array.dtype.kind == "c":
            raise TypeError("They are complex.")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a matrix of real numbers or a graph. {error}") from None
    if array.shape == (0,):
        return np.empty((0, 0))
    if array.ndim != 2:
        raise ValueError(
            f"{name} must have the shape (n_nodes, n_attributes). Got {array.shape}. "
            "For one attribute, use reshape(-1, 1)."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def neighbours(points: Array) -> tuple[Array, Array]:
    """Arcs between nearby points, and their lengths in units of the mean length."""
    # Sorting the points makes the graph independent of their order, even on a grid.
    places, place_of = np.unique(points, axis=0, return_inverse=True)
    n, links = len(places), None
    if n < 2:
        return np.empty((0, 2), np.int64), np.empty(0)
    if places.shape[1] == 2:
        # Points on a line have no triangulation.
        with suppress(QhullError):
            offsets, targets = Delaunay(places - places.mean(axis=0)).vertex_neighbor_vertices
            links = sp.csr_array((np.ones(len(targets), bool), targets, offsets), (n, n))
    if links is None:
        distances = cdist(places, places)
        np.fill_diagonal(distances, np.inf)
        k = min(_N_NEIGHBOURS, n - 1) - 1
        near = distances <= np.partition(distances, k, axis=1)[:, k, None]
        links = sp.csr_array(near | near.T)
    place_of = place_of.ravel()
    ends = np.column_stack(links[place_of][:, place_of].nonzero())
    lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)
    return ends, lengths / lengths.mean()


def check_alike(sides: list[Side], width: int | None, labelled: bool | None) -> tuple[int, bool]:
    """The number of attributes and whether there are labels, on which all graphs must agree."""
    source = "the training graphs have"
    for side in sides:
        if not side.n_nodes:
            continue
        own = side.attributes.shape[1], side.labels is not None
        if width is None:
            (width, labelled), source = own, f"{side.name} has"
        if own[0] != width:
            raise ValueError(f"{side.name} has {own[0]} attributes a node, but {source} {width}.")
        if own[1] != labelled:
            these, those = ("", "none") if own[1] else ("no ", "them")
            raise ValueError(
                f"{side.name} has {these}node labels, but {source} {those}. "
                "Label all or none, or pass node_label=None."
            )
    return width or 0, bool(labelled)


def _tabulate(
    sides: list[Side], features: Features, width: int | None, resources: Resources
) -> tuple[Array, Array]:
    """The user's features of every two nodes, pair after pair."""
    pairs = list(zip(sides[::2], sides[1::2], strict=True))
    starts = offsets_of([first.n_nodes * second.n_nodes for first, second in pairs])
    table = np.empty((0, width or 0))
    for (first, second), start in zip(pairs, starts.tolist(), strict=False):
        # Copies, in case the function writes to its arguments.
        for u, own in enumerate(first.attributes if second.n_nodes else ()):
            results = [features(own.copy(), other) for other in second.attributes.copy()]
            name = f"features(u, v) for node {u} of {first.name}"
            block = _matrix([[r] if np.ndim(r) == 0 else r for r in results], name)
            if width is None:
                width = block.shape[1]
            if block.shape[1] != width:
                raise ValueError(f"{name} has {block.shape[1]} values, and elsewhere {width}.")
            if not len(table):
                resources.require(
                    8.0 * starts[-1] * width,
                    "The table of the features of all pairs of nodes",
                    "Pass fewer pairs, or use descriptor= with the default features, which "
                    "aren't stored.",
                )
                table = np.empty((starts[-1], width))
            table[start + u * len(block) : start + (u + 1) * len(block)] = block
    return table, starts


def pack(
    sides: list[Side],
    width: int,
    features: Features | None,
    n_features: int | None,
    resources: Resources,
) -> Pairs:
    starts = offsets_of([side.n_nodes for side in sides])
    table, table_starts = np.empty((0, 0)), np.zeros(0)
    attributes = np.empty((width if features is None else 0, starts[-1]))
    if features is not None:
        table, table_starts = _tabulate(sides, features, n_features, resources)
    labels, degrees = np.zeros((2, starts[-1]), np.int64)
    for side, start, stop in zip(sides, starts, starts[1:], strict=False):
        if features is None and side.n_nodes:
            attributes[:, start:stop] = side.attributes.T
        if side.labels is not None:
            labels[start:stop] = side.labels
        degrees[start:stop] = np.bincount(side.ends[:, 0], minlength=side.n_nodes)
    values = np.concatenate([side.values for side in sides])
    return Pairs(
        plain(starts, np.int64),
        attributes,
        plain(labels, np.int64),
        table,
        plain(table_starts, np.int64),
        plain(offsets_of(degrees), np.int64),
        plain(np.concatenate([side.ends for side in sides]), np.int64),
        plain(values),
        np.array([side.symmetric for side in sides]),
    )


def check_partners(given: object, n: int, m: int, name: str) -> Array:
    """For each of n nodes, a distinct one of m nodes or -1."""
    try:
        partners = np.asarray(given)
    except ValueError:
        partners = np.asarray(None)
    if partners.shape != (n,):
        raise ValueError(
            f"{name} must have an entry for each of the first graph's {n} nodes. "
            f"Got shape {partners.shape}."
        )
    if partners.dtype == object:
        partners = np.array(partners.tolist())
    if n and (partners.dtype.kind not in "iuf" or (partners != np.floor(partners)).any()):
        raise ValueError(f"{name} must hold integers: positions in the second graph, or -1.")
    if (outside := (partners < -1) | (partners >= m)).any():
        raise ValueError(
            f"{name} has the partner {partners[outside][0]}, but the second graph has {m} nodes. "
            "They count from 0, and -1 means none."
        )
    partners = partners.astype(np.int64)
    if (uses := np.bincount(partners[partners >= 0], minlength=1)).max() > 1:
        raise ValueError(f"{name} gives several nodes the partner {uses.argmax()}.")
    return partners


def check_clamped(given: object, n: int, m: int, name: str) -> Array:
    """Each node's fixed partner, or `FREE`."""
    partners = np.full(n, FREE, np.int64)
    if given is None:
        return partners
    if not isinstance(given, Mapping):
        raise ValueError(f"{name} must be None or a dict {{node: partner}}.")
    for node in given:
        if not (isinstance(node, Integral) and 0 <= int(node) < n):
            raise ValueError(f"{name} has the node {node!r}, but the first graph has {n} nodes.")
    nodes = [int(node) for node in given]
    partners[nodes] = check_partners(list(given.values()), len(nodes), m, name)
    return partners
