"""A list of graphs of any kind, read into one set of arrays."""

from collections.abc import Hashable
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._arrays import content_key, offsets_of
from gramian._data import (
    Graph,
    Molecule,
    Neighbours,
    check_adjacency,
    group_arcs,
    is_missing,
    is_molecule,
    is_networkx,
    node_data,
)
from gramian._runtime import Array

LABEL, WEIGHT, ATTRIBUTES = "label", "weight", "attributes"
NAME = [str, None]


class _Arrays:
    """A `Graph` or an adjacency matrix."""

    def __init__(self, graph: Any) -> None:
        self.by_node: dict[str, Array | None] = {}
        self.by_edge: dict[str, Array | None]
        if isinstance(graph, Graph):
            self.n_nodes, self.pairs = graph.n_nodes, graph.edges
            self.by_node, self.by_edge = graph.by_node, graph.by_edge
            self.both_ways = not graph.directed
            return
        matrix = check_adjacency(graph)
        self.n_nodes, self.both_ways = matrix.shape[0], False
        if sp.issparse(matrix):
            sources = np.arange(self.n_nodes).repeat(np.diff(matrix.indptr))
            targets, weights = matrix.indices, matrix.data
        else:
            sources, targets = matrix.nonzero()
            weights = matrix[sources, targets]
        self.pairs, self.by_edge = np.column_stack([sources, targets]), {WEIGHT: weights}

    def values(self, kind: str, name: str) -> Any:
        """The attribute of each node or edge, where a missing one is None; or None for all."""
        column = (self.by_node if kind == "node" else self.by_edge).get(name)
        if column is None and kind == "edge" and name == WEIGHT:
            return [1.0] * len(self.pairs)
        return column if column is None or column.ndim > 1 else column.tolist()

    def names(self, kind: str) -> set[Hashable]:
        columns = self.by_node if kind == "node" else self.by_edge
        return {name for name, column in columns.items() if column is not None}

    def weights(self) -> Any:
        return self.by_edge[WEIGHT]

    def describe(self, kind: str, at: int) -> str:
        return f"node {at}" if kind == "node" else f"edge {tuple(self.pairs[at].tolist())}"


class Networkx:
    both_ways = False

    def __init__(self, graph: Any, with_data: bool) -> None:
        self.nodes, self.pairs, self.edge_data = Neighbours.of(graph, with_data)
        self.n_nodes, self.node_data = len(self.nodes), node_data(graph)
        self.graph = graph

    def weights(self) -> Any:
        return [weight for *_, weight in self.graph.edges(data=WEIGHT, default=1.0)]

    def _data(self, kind: str) -> Any:
        return map(self.node_data.__getitem__, self.nodes) if kind == "node" else self.edge_data

    def values(self, kind: str, name: str) -> Any:
        try:
            return list(map(itemgetter(name), self._data(kind)))
        except KeyError:
            if not any(self._data(kind)) or name not in self.names(kind):
                return None
            absent = 1.0 if kind == "edge" and name == WEIGHT else None
            return [data.get(name, absent) for data in self._data(kind)]

    def names(self, kind: str) -> set[Hashable]:
        return set(chain.from_iterable(self._data(kind)))

    def describe(self, kind: str, at: int) -> str:
        if kind == "node":
            return f"node {self.nodes[at]!r}"
        return f"edge {tuple(self.nodes[end] for end in self.pairs[at])!r}"


def _part(graph: object, with_edge_data: bool) -> _Arrays | Networkx | Molecule:
    if is_networkx(graph):
        return Networkx(graph, with_edge_data)
    return Molecule(graph) if is_molecule(graph) else _Arrays(graph)


class _Keys(dict[Hashable, int]):
    """Hashes each distinct label once."""

    def __missing__(self, label: Hashable) -> int:
        if is_missing(label):
            raise ValueError
        key = self[label] = content_key(label)
        return key


class Arcs(NamedTuple):
    """Graph g has the nodes `starts[g]:starts[g + 1]`, and node v the arcs from `offsets[v]` on.

    An undirected edge is two arcs, and a loop is one. Keys are 0 where there are no labels.
    """

    starts: Array
    offsets: Array
    targets: Array
    node_keys: Array
    arc_keys: Array
    weights: Array


class Batch:
    """Graphs end to end, with their nodes numbered throughout."""

    def __init__(self, graphs: list[Any], with_edge_data: bool) -> None:
        self.parts: list[_Arrays | Networkx | Molecule] = []
        for position, graph in enumerate(graphs):
            try:
                part = _part(graph, with_edge_data)
            except (TypeError, ValueError) as error:
                raise type(error)(f"Sample {position} is not a usable graph. {error}") from None
            self.parts.append(part)
        self.starts = offsets_of([part.n_nodes for part in self.parts])
        self.edge_starts = offsets_of([len(part.pairs) for part in self.parts])
        self.keys = _Keys()

    @cached_property
    def grouped(self) -> tuple[Array, Array, Array]:
        sizes = np.diff(self.edge_starts)
        blocks = [np.empty((0, 2), np.int32), *(part.pairs for part in self.parts)]
        pairs = np.concatenate(blocks, dtype=np.int32)
        pairs += self.starts[:-1].astype(np.int32).repeat(sizes)[:, None]
        both_ways = np.array([part.both_ways for part in self.parts], bool).repeat(sizes)
        return group_arcs(int(self.starts[-1]), pairs, both_ways)

    def fault(self, kind: str, at: int, problem: str) -> ValueError:
        starts = self.starts if kind == "node" else self.edge_starts
        graph = int(np.searchsorted(starts, at, "right")) - 1
        where = self.parts[graph].describe(kind, int(at - starts[graph]))
        return ValueError(f"In graph {graph}, {where} {problem}")

    def values(self, kind: str, name: str, parameter: str, optional: bool) -> list[Any] | None:
        """An attribute of all nodes or edges, with None for gaps. None if nothing has it."""
        sizes = np.diff(self.starts if kind == "node" else self.edge_starts).tolist()
        columns = [part.values(kind, name) for part in self.parts]
        if not any(
            size and column is not None for size, column in zip(sizes, columns, strict=True)
        ):
            if optional or not any(sizes):
                return None
            found = sorted(set().union(*(part.names(kind) for part in self.parts)), key=str)
            raise ValueError(
                f"{parameter}={name!r}, but no {kind} has that attribute. "
                + (f"The {kind}s have {found}." if found else f"The {kind}s have none.")
                + Molecule.OTHER_NAMES * any(isinstance(part, Molecule) for part in self.parts)
            )
        absent = 1.0 if kind == "edge" and name == WEIGHT else None
        return list(
            chain.from_iterable(
                [absent] * size if column is None else column
                for size, column in zip(sizes, columns, strict=True)
            )
        )

    def label_keys(self, kind: str, name: str | None, optional: bool) -> Array | None:
        labels = None if name is None else self.values(kind, name, f"{kind}_label", optional)
        if labels is None:
            return None
        try:
            return np.fromiter(map(self.keys.__getitem__, labels), np.int64, len(labels))
        except (TypeError, ValueError):
            pass
        for at, label in enumerate(labels):
            try:
                self.keys[label]
            except ValueError:
                problem = f"has no {name!r}. Label every {kind}, or pass {kind}_label=None."
                raise self.fault(kind, at, problem) from None
            except TypeError:
                problem = (
                    f"has a {type(label).__name__} as its {name!r}. A label is a string, a number "
                    "or a tuple; Propagation's node_attribute takes vectors."
                )
                raise self.fault(kind, at, problem) from None
        raise AssertionError

    def numbers(self, kind: str, name: str, values: list[Any], ndim: int) -> Array:
        """Values that must be finite numbers, or with `ndim=2` vectors of one length."""
        try:
            array = np.array(values, np.float64)
            if array.ndim <= ndim and np.isfinite(array).all():
                return array[:, None] if array.ndim < ndim else array
        except (TypeError, ValueError):
            pass
        rows: list[Array] = []
        for at, value in enumerate(values):
            try:
                row = np.array(value, np.float64)
            except (TypeError, ValueError):
                row = np.array(np.nan)
            if value is None:
                raise self.fault(kind, at, f"has no {name!r}, though other {kind}s do.")
            if row.ndim >= ndim or not np.isfinite(row).all():
                wanted = "a finite number" if ndim == 1 else "a finite number or vector"
                raise self.fault(kind, at, f"has {name}={value!r}, which is not {wanted}.")
            if rows and row.size != rows[0].size:
                problem = f"has {row.size} values of {name!r}, and the first has {rows[0].size}."
                raise self.fault(kind, at, problem)
            rows.append(row.ravel())
        return np.array(rows)

    def arcs(self, node_keys: Array | None, edge_label: str | None, weight: str | None) -> Arcs:
        offsets, targets, origins = self.grouped
        edge_keys = self.label_keys("edge", edge_label, False)
        given = None
        if weight is not None:
            given = self.values("edge", weight, "edge_weight", weight == WEIGHT)
        if weight is None or given is None:
            weights = np.ones(len(targets))
        elif ((weights := self.numbers("edge", weight, given, 1)) < 0).any():
            at = int(np.argmax(weights < 0))
            problem = f"has the negative weight {weights[at]:g}. edge_weight=None ignores weights."
            raise self.fault("edge", at, problem)
        else:
            # Adding 0 turns -0.0 into 0.0, whose bits hash differently.
            weights = weights[origins] + 0.0
        return Arcs(
            self.starts,
            offsets,
            targets,
            np.zeros(self.starts[-1], np.int64) if node_keys is None else node_keys,
            np.zeros(len(targets), np.int64) if edge_keys is None else edge_keys[origins],
            weights,
        )

    def spellings(self) -> dict[int, str]:
        """How to show each label's key in the name of a feature."""
        return {0: "*"} | {key: _spell(label) for label, key in self.keys.items()}


def _spell(label: object) -> str:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str) and label.isidentifier() else repr(label)
