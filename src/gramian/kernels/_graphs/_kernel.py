"""What the kernels between whole graphs share."""

from numbers import Real
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._base import BOOLEAN, is_frame, warn
from gramian._data import (
    Copier,
    Graph,
    GraphArrays,
    Molecule,
    Samples,
    as_column,
    as_samples,
    check_adjacency,
    check_parsed,
    copy_of,
    each,
    is_missing,
    is_molecule,
    is_networkx,
    is_table,
    node_data,
)
from gramian._runtime import Array
from gramian.kernels._base import Kernel, Takes
from gramian.kernels._graphs._batch import ATTRIBUTES, LABEL, NAME, WEIGHT, Arcs, Batch, Networkx

# A graph with this share of all possible edges is as good as complete.
_DENSE = 0.9


class GraphKernel(Kernel):
    """A kernel whose samples are whole graphs."""

    node_label: str | None
    edge_label: str | None
    normalize: bool
    _counts = True

    # Whether the graphs that it was resolved on had the default node label, which is optional.
    # It turns a comparison that would give 0 into an error. Once it is set, `edge_label` is final.
    _labelled: bool | None = None

    _constraints = {"node_label": NAME, "edge_label": NAME, "normalize": [BOOLEAN]}

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and self._labelled is False:
            # Format 1 took graphs for unlabelled whatever other attributes their nodes had.
            self.node_label = None

    def check_samples(self, X: object) -> Samples:
        single = isinstance(X, Graph) or is_networkx(X) or is_molecule(X) or sp.issparse(X)
        graphs = [] if single else each(samples := as_samples(X))
        if not single and is_table(samples):
            single = samples.shape[1] != 1 or any(_is_entry(row[0]) for row in graphs)
            graphs = [] if single else [row[0] for row in graphs]
        if single:
            raise ValueError(
                f"Expected a list of graphs, but got a single {type(X).__name__}. "
                "If it is one sample, put it in a list."
            )
        check_parsed(graphs, "a graph", "")
        return graphs

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(**fields) if (fields := self._labelling(X)) else self

    def _labelling(self, X: Samples) -> dict[str, object]:
        """What these graphs settle about labels, of that which is still open."""
        fields: dict[str, object] = {}
        if self.node_label is None or self._labelled is not None:
            return fields
        known = (labelled for labelled in map(_has_labels, X) if labelled is not None)
        if (labelled := next(known, None)) is not None:
            fields["_labelled"] = labelled
        # Bonds are as much a part of a molecule as atoms. Without node labels, it is a skeleton.
        if self.edge_label is None and any(map(is_molecule, X)):
            fields["edge_label"] = LABEL
        return fields

    def _read(self, X: Samples, edge_weight: str | None) -> tuple[Batch, Arcs]:
        batch = Batch(X, self.edge_label is not None or edge_weight is not None)
        optional = self.node_label == LABEL
        keys = batch.label_keys("node", self.node_label, optional)
        if optional and keys is None:
            self._check_unlabelled(batch)
        if optional and batch.starts[-1] and self._labelled is (keys is None):
            these, those = ("no ", "do") if keys is None else ("", "don't")
            raise ValueError(
                f"These graphs have {these}node labels, but those that they are compared with "
                f"{those}. Label all or none, or pass node_label=None."
            )
        arcs = batch.arcs(keys, self.edge_label, edge_weight)
        self._check_density(batch)
        return batch, arcs

    def _check_unlabelled(self, batch: Batch) -> None:
        names = set().union(*(part.names("node") for part in batch.parts if part.n_nodes))
        if names and getattr(self, "node_attribute", None) not in names - {None}:
            raise ValueError(
                f"No node has a {LABEL!r}, but the nodes have {sorted(names, key=str)}. Pass the "
                "one that holds their labels as node_label, or node_label=None to compare the "
                "graphs' structure alone."
            )

    def _dense_weights_fault(self) -> str | None:
        """What goes wrong if complete graphs differ only in their real-valued weights."""
        return None

    def _check_density(self, batch: Batch) -> None:
        sizes, n_arcs = np.diff(batch.starts), np.diff(batch.grouped[0][batch.starts])
        dense = np.flatnonzero((sizes > 2) & (n_arcs >= _DENSE * sizes * (sizes - 1)))
        if 2 * len(dense) <= len(sizes):
            return
        given = batch.parts[dense[0]].weights()
        if given is None or not all(isinstance(weight, Real) for weight in given):
            return
        weights = np.array(given, np.float64)
        varied = len(np.unique(weights)) > 2 and (weights % 1).any()
        if varied and (fault := self._dense_weights_fault()):
            warn(
                f"Nothing to compare: {len(dense)} of {len(sizes)} graphs have a real-valued "
                "weight on almost every pair of nodes, as a dense adjacency matrix does, and "
                f"{type(self).__name__} {fault}. Threshold the weights, or use RandomWalk."
            )

    def _copier(self, readers: list[Self]) -> Copier:
        def wanted(parameter: str) -> set[str]:
            return {getattr(reader, parameter, None) for reader in readers} - {None}  # type: ignore[return-value]

        # For each attribute that is read, whether it is read as numbers alone.
        by_node = dict.fromkeys(wanted("node_attribute"), True)
        by_node |= dict.fromkeys(wanted("node_label"), False)
        by_edge = dict.fromkeys(wanted("edge_weight"), True)
        by_edge |= dict.fromkeys(wanted("edge_label"), False)

        def copy(graph: object) -> object:
            if is_networkx(graph):
                return _as_graph(graph, by_node, by_edge)
            if is_molecule(graph):
                # A reader that isn't resolved yet doesn't say that it will read the bonds.
                return _as_graph(graph, by_node, {LABEL: False} | by_edge)
            return np.array(check_adjacency(graph)) if is_frame(graph) else copy_of(graph)

        return copy


def _is_entry(cell: object) -> bool:
    """Whether this belongs in an adjacency matrix, and not in a column of graphs."""
    return np.isscalar(cell) and not isinstance(cell, str) and not is_missing(cell)


def _has_labels(graph: Any) -> bool | None:
    """None if it has no nodes."""
    if is_networkx(graph):
        return any(LABEL in data for data in node_data(graph).values()) if len(graph) else None
    if is_molecule(graph):
        return True if graph.GetNumAtoms() else None
    if isinstance(graph, Graph):
        return graph.node_labels is not None if graph.n_nodes else None
    return (
        False if any(getattr(graph, "shape", ())) or (isinstance(graph, list) and graph) else None
    )


def _as_graph(graph: Any, by_node: dict[str, bool], by_edge: dict[str, bool]) -> Graph:
    """A networkx graph or a molecule with just these attributes."""
    part = Molecule(graph) if is_molecule(graph) else Networkx(graph, bool(by_edge))
    directed = not part.both_ways and graph.is_directed()
    once = slice(None) if directed or part.both_ways else part.pairs[:, 0] <= part.pairs[:, 1]

    def columns(kind: str, wanted: dict[str, bool]) -> dict[str, Array]:
        found = {}
        for name, numeric in wanted.items():
            if (values := part.values(kind, name)) is None:
                continue
            if numeric and kind == "node" and values:
                found[name] = np.array([np.ravel(value) for value in values], np.float64)
            elif numeric:
                found[name] = np.array(values, np.float64)
            else:
                found[name] = as_column(copy_of(values))
        return found

    nodes = columns("node", by_node)
    edges = {name: column[once] for name, column in columns("edge", by_edge).items()}
    shape = part.n_nodes, part.pairs[once], directed
    labels = nodes.pop(LABEL, None), edges.pop(LABEL, None)
    weights, attributes = edges.pop(WEIGHT, None), nodes.pop(ATTRIBUTES, None)
    return Graph(GraphArrays(*shape, weights, *labels, attributes, None, nodes, edges))
