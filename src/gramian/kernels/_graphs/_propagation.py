"""The propagation kernel of Neumann et al., Machine Learning 2016, on continuous attributes."""

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from gramian._arrays import SparseRows, mix
from gramian._base import ARRAY_LIKE, COUNT, POSITIVE, POSITIVE_COUNT, RANDOM_STATE, one_of
from gramian._data import Samples
from gramian._runtime import Array, Resources, jit
from gramian.kernels._features import FeatureKernel
from gramian.kernels._graphs._batch import ATTRIBUTES, LABEL, NAME, WEIGHT, Arcs, Batch
from gramian.kernels._graphs._kernel import GraphKernel
from gramian.kernels._graphs._pieces import count_by_graph
from gramian.kernels._parts import PartFeatures

# A bin is a cell in this many random directions.
_DIRECTIONS = 2
# Beyond this many bins from 0, float64 can't tell one from the next.
_FURTHEST_BIN = 2.0**52


class Propagation(GraphKernel, FeatureKernel):
    """k(G, H) = Σ_t (the number of pairs of nodes whose attributes share a bin after t steps).

    Each step replaces a node's vector of attributes by the weighted mean of its successors'; a
    sink keeps its own. The bins are the cells of a random grid in two random directions, so nodes
    are the likelier to share one the closer they are, and counts are averaged over `n_hashes`
    grids. The cost is O(n_iter × attributes × (edges + n_hashes × nodes)).

    Parameters
    ----------
    n_iter : int, default=5
        The steps are 0 to `n_iter`.
    node_attribute : str or None, default="attributes"
        The attribute that holds a node's number or vector. With None, or if the nodes have
        nothing but labels, it is the node's degree.
    bin_width : float, array-like of shape (n_attributes,) or "scale", default="scale"
        In the attributes' own units. "scale" is each one's standard deviation over the nodes.
    n_hashes : int, default=16
    node_label : str or None, default="label"
        As in `WeisfeilerLehman`. Only nodes with equal labels share a bin.
    edge_label : str or None, default=None
        With an attribute's name, only nodes whose edges have the same labels share a bin.
    edge_weight : str or None, default="weight"
        As in `ShortestPath`, but a strength rather than a length.
    normalize : bool, default=True
    random_state : int, RandomState or None, default=0
        Draws the grids. Resolving the kernel turns it into an integer.

    Examples
    --------
    >>> from gramian import Graph
    >>> from gramian.kernels import Propagation
    >>> values = [[0.0, 0.1, 0.2], [0.1, 0.1, 0.3], [5.0, 9.0, 7.0]]
    >>> graphs = [Graph.from_edges([(0, 1), (1, 2)], node_attributes=x) for x in values]
    >>> Propagation()(graphs[:1], graphs).round()
    array([[1., 1., 0.]])
    """

    _constraints = {
        "n_iter": [COUNT],
        "node_attribute": NAME,
        "bin_width": [POSITIVE, one_of("scale"), ARRAY_LIKE],
        "n_hashes": [POSITIVE_COUNT],
        "edge_weight": NAME,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_iter: int = 5,
        *,
        node_attribute: str | None = ATTRIBUTES,
        bin_width: ArrayLike | str = "scale",
        n_hashes: int = 16,
        node_label: str | None = LABEL,
        edge_label: str | None = None,
        edge_weight: str | None = WEIGHT,
        normalize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_iter = n_iter
        self.node_attribute = node_attribute
        self.bin_width = bin_width
        self.n_hashes = n_hashes
        self.node_label = node_label
        self.edge_label = edge_label
        self.edge_weight = edge_weight
        self.normalize = normalize
        self.random_state = random_state

    def _dense_weights_fault(self) -> str | None:
        return None if self.node_attribute else "starts from the degrees, which are all alike"

    def _attributes(self, batch: Batch, optional: bool) -> Array | None:
        """Each node's vector, or None if degrees are to serve."""
        if (name := self.node_attribute) is None:
            return None
        # Nodes that hold something under another name suggest a name that was left at its default.
        optional = (
            optional
            and name == ATTRIBUTES
            and all(part.names("node") <= {LABEL, self.node_label} for part in batch.parts)
        )
        values = batch.values("node", name, "node_attribute", optional)
        return None if values is None else batch.numbers("node", name, values, 2)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        frozen: dict[str, object] = {}
        if not isinstance(self.random_state, Integral):
            # Drawing from a copy leaves the caller's generator, and so this kernel, unchanged.
            generator = check_random_state(copy.deepcopy(self.random_state))
            frozen["random_state"] = int(generator.randint(2**31))
        batch = Batch(X, False)
        if (vectors := self._attributes(batch, True)) is None:
            vectors = _degrees(batch.arcs(None, None, None))
            if len(vectors):
                frozen["node_attribute"] = None
        if isinstance(self.bin_width, str):
            frozen["bin_width"] = _deviations(vectors, np.diff(batch.starts), weights)
        elif np.ndim(self.bin_width) == 0 and len(vectors):
            frozen["bin_width"] = np.full(vectors.shape[1], self.bin_width, float).tolist()
        return self._with(**frozen, **self._labelling(X))

    def _scaled(self, batch: Batch, arcs: Arcs) -> Array:
        """The attributes, in bin widths."""
        # A kernel that was resolved on any nodes has a width for each of their attributes.
        vectors = self._attributes(batch, np.ndim(self.bin_width) == 0)
        vectors = _degrees(arcs) if vectors is None else vectors
        widths = np.asarray(self.bin_width, np.float64)
        if widths.ndim > 1 or not (np.isfinite(widths) & (widths > 0)).all():
            raise ValueError(f"bin_width must hold positive numbers. Got {self.bin_width!r}.")
        if len(vectors) == 0:
            return vectors
        if widths.ndim and len(widths) != vectors.shape[1]:
            raise ValueError(
                f"The nodes have {vectors.shape[1]} attributes, but bin_width, or the graphs that "
                f"they are compared with, have {len(widths)}."
            )
        with np.errstate(over="ignore"):
            scaled = vectors / widths
        if np.abs(scaled).max(initial=0) > _FURTHEST_BIN:
            raise ValueError("bin_width is too small beside the size of the attributes.")
        return scaled

    def _grids(self, n_attributes: int) -> tuple[Array, Array]:
        """Directions and offsets, for each step and hash."""
        # Unlike a Generator's, this class's stream is the same in every release of NumPy.
        generator = np.random.RandomState(self.random_state)
        shape = (self.n_iter + 1, self.n_hashes, _DIRECTIONS)
        directions = generator.normal(size=(*shape, n_attributes))
        directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
        return directions, generator.uniform(size=shape)

    def _prepare(self, X: Samples) -> tuple[Batch, Arcs, Array, Array]:
        """The graphs, each node's kind, and its attributes after each step."""
        batch, arcs = self._read(X, self.edge_weight)
        kinds = arcs.node_keys if self.edge_label is None else _with_edges(arcs)
        states = np.stack([*_steps(arcs, self._scaled(batch, arcs), self.n_iter)], 1)
        return batch, arcs, kinds, states

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        _, arcs, kinds, states = self._prepare(X)
        grids, per_node = self._grids(states.shape[2]), (self.n_iter + 1) * self.n_hashes

        def listing(first: int, stop: int) -> tuple[Array, Array]:
            keys = _bin_keys(states[first:stop], kinds[first:stop], *grids)
            return keys.reshape(-1), np.arange(stop - first + 1) * per_node

        rows = count_by_graph(arcs.starts, np.full(len(X), per_node), listing, resources)
        return rows._replace(values=rows.values / np.sqrt(self.n_hashes))

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        _, arcs, kinds, states = self._prepare(X)
        keys = _bin_keys(states, kinds, *self._grids(states.shape[2])).ravel()
        ends = np.arange(len(kinds) + 1) * (self.n_iter + 1) * self.n_hashes
        amounts = np.full(len(keys), 1 / np.sqrt(self.n_hashes))
        return PartFeatures("node", keys, amounts, ends, arcs.starts)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        batch, arcs, kinds, states = self._prepare(X)
        directions, offsets = self._grids(states.shape[2])
        found, spelt = _bin_keys(states, kinds, directions, offsets), batch.spellings()
        distinct, firsts = np.unique(found, return_index=True)
        names = []
        for node, step, grid in zip(
            *np.unravel_index(firsts[np.searchsorted(distinct, keys)], found.shape), strict=True
        ):
            cell = np.floor(directions[step, grid] @ states[node, step] + offsets[step, grid])
            kind = spelt[arcs.node_keys[node]]
            if self.edge_label is not None:
                own = arcs.arc_keys[arcs.offsets[node] : arcs.offsets[node + 1]].tolist()
                kind += f"[{', '.join(sorted(spelt[key] for key in own))}]"
            names.append(f"{step}: {kind} in bin {tuple(map(int, cell))} of grid {grid}")
        return names


def _degrees(arcs: Arcs) -> Array:
    return np.diff(arcs.offsets).astype(np.float64)[:, None]


def _deviations(vectors: Array, sizes: Array, weights: Array | None) -> list[float] | float:
    """Each attribute's standard deviation over the nodes, or 1 if it is constant."""
    if len(vectors) == 0:
        return 1.0
    shares = None if weights is None else weights.repeat(sizes)
    # Measuring from one of the values makes a constant exactly 0; scaling keeps squares finite.
    shifted = vectors - vectors[0]
    spans = np.abs(shifted).max(axis=0, initial=0)
    shifted /= np.where(spans > 0, spans, 1)
    shifted -= np.average(shifted, 0, shares)
    return np.where(spans > 0, spans * np.sqrt(np.average(shifted**2, 0, shares)), 1).tolist()


def _steps(arcs: Arcs, vectors: Array, n_iter: int) -> Iterator[Array]:
    size = len(vectors)
    matrix = sp.csr_array((arcs.weights, arcs.targets, arcs.offsets), (size, size))
    totals = (matrix @ np.ones(size))[:, None]
    yield vectors
    for _ in range(n_iter):
        vectors = np.divide(matrix @ vectors, totals, out=vectors.copy(), where=totals > 0)
        yield vectors


@jit
def _with_edges(arcs: Arcs) -> Array:
    """A key for each node's label together with the labels of the arcs that leave it."""
    kinds = np.empty(arcs.node_keys.size, np.int64)
    for node in range(kinds.size):
        total = 0
        for at in range(arcs.offsets[node], arcs.offsets[node + 1]):
            total += arcs.arc_keys[at]
        kinds[node] = mix(arcs.node_keys[node], total)
    return kinds


@jit
def _bin_keys(states: Array, kinds: Array, directions: Array, offsets: Array) -> Array:
    n_steps, n_hashes, n_directions, n_attributes = directions.shape
    keys = np.empty((kinds.size, n_steps, n_hashes), np.int64)
    for node in range(kinds.size):
        for step in range(n_steps):
            for grid in range(n_hashes):
                key = mix(kinds[node], step * n_hashes + grid)
                for axis in range(n_directions):
                    position = offsets[step, grid, axis]
                    for k in range(n_attributes):
                        position += directions[step, grid, axis, k] * states[node, step, k]
                    key = mix(key, np.int64(np.floor(position)))
                keys[node, step, grid] = key
    return keys
