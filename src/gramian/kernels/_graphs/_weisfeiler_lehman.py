"""The Weisfeiler-Lehman kernels.

See Shervashidze et al., "Weisfeiler-Lehman Graph Kernels", JMLR 2011, and Kriege, Giscard and
Wilson, "On Valid Optimal Assignment Kernels and Applications to Graph Classification", NIPS 2016.
"""

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows, count_keys, mix, offsets_of
from gramian._base import BOOLEAN, COUNT
from gramian._data import Samples
from gramian._runtime import Array, Resources, jit
from gramian.kernels._features import FeatureKernel
from gramian.kernels._graphs._batch import LABEL, Arcs, Batch
from gramian.kernels._graphs._kernel import GraphKernel
from gramian.kernels._parts import PartFeatures, equal_keys

_LONGEST_NAME = 120


class WeisfeilerLehman(GraphKernel, FeatureKernel):
    """k(G, H) = Σ_c n_c(G) n_c(H), over the node colours c of iterations 0 to `n_iter`.

    A node's first colour is its label. Its next stands for that colour together with those of its
    neighbours, and so for the tree of its surroundings. Colours are 64-bit hashes, which take
    O(n_iter × edges) to find. In a directed graph, successors and predecessors are told apart.
    Parallel edges each count, a loop makes a node its own neighbour, and weights are ignored.

    Samples are networkx graphs, RDKit molecules, adjacency matrices or `Graph` objects.

    Parameters
    ----------
    n_iter : int, default=5
        The depth of the deepest trees. With 0, only labels are counted.
    node_label : str or None, default="label"
        The attribute that holds a node's label: a string, a number or a tuple. With None, or if
        the nodes have no attributes at all, they all start alike.
    edge_label : str or None, default=None
        The attribute that holds an edge's label. Every edge must have it.
    optimal_assignment : bool, default=False
        Sum min(n_c(G), n_c(H)) instead, which is the score of the best one-to-one matching of the
        graphs' nodes. Frequent colours weigh less in it.
    normalize : bool, default=True
        Divide by √(k(G, G) k(H, H)).

    Examples
    --------
    >>> import networkx as nx
    >>> from gramian.kernels import WeisfeilerLehman
    >>> WeisfeilerLehman(1, normalize=False)([nx.path_graph(3), nx.cycle_graph(3)])
    array([[14., 12.],
           [12., 18.]])
    """

    _constraints = {
        "n_iter": [COUNT],
        "optimal_assignment": [BOOLEAN],
    }

    def __init__(
        self,
        n_iter: int = 5,
        *,
        node_label: str | None = LABEL,
        edge_label: str | None = None,
        optimal_assignment: bool = False,
        normalize: bool = True,
    ) -> None:
        self.n_iter = n_iter
        self.node_label = node_label
        self.edge_label = edge_label
        self.optimal_assignment = optimal_assignment
        self.normalize = normalize

    def _dense_weights_fault(self) -> str | None:
        return None if self.edge_label else "ignores weights, so their structure is all alike"

    def _colours(self, arcs: Arcs) -> Array:
        """A row for each node, and a column for each iteration."""
        colours = np.empty((len(arcs.node_keys), self.n_iter + 1), np.int64)
        colours[:, 0] = current = arcs.node_keys
        for iteration in range(1, self.n_iter + 1):
            colours[:, iteration] = current = refine(arcs, current)
        return colours

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        _, arcs = self._read(X, None)
        rows = count_keys(self._colours(arcs).reshape(-1), arcs.starts * (self.n_iter + 1))
        if not self.optimal_assignment:
            return rows
        # min(a, b) counts the ranks 1, 2, ... that both reach, which makes it an inner product.
        keys, _, _ = _ranked(rows)
        return count_keys(keys, arcs.starts * (self.n_iter + 1))

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        _, arcs = self._read(X, None)
        colours, n_nodes, depth = self._colours(arcs).ravel(), arcs.starts[-1], self.n_iter + 1
        ends = np.arange(n_nodes + 1) * depth
        if not self.optimal_assignment:
            return PartFeatures("node", colours, None, ends, arcs.starts)
        # Nothing says which node of a colour has which rank, so they share equally.
        groups, sizes = equal_keys(colours, arcs.starts * depth)
        shares = sp.csr_array((1 / sizes[groups], groups, ends), (n_nodes, len(sizes)))
        rows = count_keys(colours, arcs.starts * depth)
        keys, offsets = _ranked(rows)[0], np.append(0, rows.stops)
        return PartFeatures("node", keys, None, offsets_of(sizes), offsets, shares, arcs.starts)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        batch, arcs = self._read(X, None)
        colours = self._colours(arcs)
        names = _colour_names(batch, arcs, colours)
        if self.optimal_assignment:
            rows = count_keys(colours.reshape(-1), arcs.starts * (self.n_iter + 1))
            ranked = zip(*(column.tolist() for column in _ranked(rows)), strict=True)
            names = {key: f"{names[colour]} >= {rank}" for key, colour, rank in ranked}
        return [names[key] for key in keys.tolist()]


@jit
def refine(arcs: Arcs, colours: Array) -> Array:
    """The next colours. Sums of hashes stand for multisets, since they need no sorting."""
    _, offsets, targets, _, arc_keys, _ = arcs
    successors, predecessors = np.zeros(colours.size, np.int64), np.zeros(colours.size, np.int64)
    for node in range(colours.size):
        for at in range(offsets[node], offsets[node + 1]):
            other = targets[at]
            successors[node] += mix(arc_keys[at], colours[other])
            predecessors[other] += mix(arc_keys[at], colours[node])
    for node in range(colours.size):
        successors[node] = mix(mix(colours[node], successors[node]), predecessors[node])
    return successors


def _ranked(rows: SparseRows) -> tuple[Array, Array, Array]:
    """For each occurrence of a colour in a graph: a key, the colour, and its rank from 1."""
    counts = rows.values.astype(np.int64)
    colours = rows.keys.repeat(counts)
    ranks = np.arange(1, len(colours) + 1) - offsets_of(counts)[:-1].repeat(counts)
    return _mixed(colours, ranks), colours, ranks


@jit
def _mixed(states: Array, values: Array) -> Array:
    out = np.empty(states.size, np.int64)
    for k in range(out.size):
        out[k] = mix(states[k], values[k])
    return out


def _colour_names(batch: Batch, arcs: Arcs, colours: Array) -> dict[int, str]:
    """Spell out each colour's tree: "1: C(C, O)" is a C between a C and an O, at depth 1."""
    spelt, (_, offsets, targets, node_keys, arc_keys, _) = batch.spellings(), arcs
    sources = np.arange(len(node_keys)).repeat(np.diff(offsets))
    incoming = np.argsort(targets, kind="stable")
    incoming_offsets = offsets_of(np.bincount(targets, minlength=len(node_keys)))
    trees = {key: spelt[key] for key in np.unique(node_keys).tolist()}
    names = {key: f"0: {tree}" for key, tree in trees.items()}

    def branches(ats: Array | slice, ends: Array, depth: int) -> list[str]:
        pairs = zip(arc_keys[ats].tolist(), colours[ends[ats], depth - 1].tolist(), strict=True)
        return sorted((f"[{spelt[key]}]" if key else "") + trees[colour] for key, colour in pairs)

    for depth in range(1, colours.shape[1]):
        distinct, nodes = np.unique(colours[:, depth], return_index=True)
        for colour, node in zip(distinct.tolist(), nodes.tolist(), strict=True):
            after = branches(slice(offsets[node], offsets[node + 1]), targets, depth)
            own = incoming[incoming_offsets[node] : incoming_offsets[node + 1]]
            if (before := branches(own, sources, depth)) != after:
                after = [f">{tree}" for tree in after] + [f"<{tree}" for tree in before]
            tree = f"{spelt[int(node_keys[node])]}({', '.join(after)})"
            if len(tree) > _LONGEST_NAME:
                # Trees grow exponentially with depth. The hash keeps their names distinct.
                tree = f"{tree[: _LONGEST_NAME - 20]}...#{colour % 2**64:016x}"
            trees[colour], names[colour] = tree, f"{depth}: {tree}"
    return names
