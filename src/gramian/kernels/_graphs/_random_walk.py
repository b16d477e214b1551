"""The random walk kernel of Gärtner, Flach and Wrobel, COLT 2003."""

import time
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh_tridiagonal

from gramian._arrays import LINE, Ids, offsets_of
from gramian._base import COUNT, POSITIVE
from gramian._data import Samples, are_symmetric
from gramian._gram import Encoding, Fill, UnitLength
from gramian._runtime import Array, Resources, stop_if_cancelled
from gramian.kernels._graphs._batch import LABEL, NAME, WEIGHT, Arcs
from gramian.kernels._graphs._kernel import GraphKernel
from gramian.kernels._graphs._product import (
    MOST_STEPS,
    N_WORK_ROWS,
    Factors,
    count_walks,
    product_radius,
)

# Lanczos steps count walks of up to twice as many edges exactly, and longer ones nearly so.
_LANCZOS_STEPS = 256
# Closer than this to the bound, rounding decides whether the series converges.
_MARGIN = 1e-10
# In seconds: return to Python this often, for Ctrl-C.
_LONGEST_CALL = 0.05


class RandomWalk(GraphKernel):
    """k(G, H) = Σ_t decay^t (the number of pairs of t-step walks in G and H with equal labels).

    That is 1ᵀ(I − decay A)⁻¹1, for the adjacency matrix A of the graphs' product, which is never
    built. Undirected graphs without labels are decomposed once, and a pair of n nodes each takes
    O(n²). Otherwise a pair takes some ten to a hundred steps of O(n × edges), in O(n²) memory.

    Parameters
    ----------
    decay : float, default=0.01
        Unless `n_steps` is given, it must be below 1 / ρ for each graph, where ρ is the spectral
        radius of its product with itself. 1 / (largest degree)² is safe; an error gives the bound.
    n_steps : int, default=None
        Count only the walks of 0 to `n_steps` steps.
    node_label, edge_label, normalize
        As in `WeisfeilerLehman`.
    edge_weight : str or None, default="weight"
        As in `ShortestPath`, but a walk counts as the product of its edges' weights.

    Examples
    --------
    >>> import networkx as nx
    >>> from gramian.kernels import RandomWalk
    >>> RandomWalk(0.1, normalize=False)([nx.cycle_graph(3)], [nx.cycle_graph(4), nx.path_graph(2)])
    array([[20. ,  7.5]])
    """

    _constraints = {
        "decay": [POSITIVE],
        "n_steps": [COUNT, None],
        "edge_weight": NAME,
    }

    def __init__(
        self,
        decay: float = 0.01,
        *,
        n_steps: int | None = None,
        node_label: str | None = LABEL,
        edge_label: str | None = None,
        edge_weight: str | None = WEIGHT,
        normalize: bool = True,
    ) -> None:
        self.decay = decay
        self.n_steps = n_steps
        self.node_label = node_label
        self.edge_label = edge_label
        self.edge_weight = edge_weight
        self.normalize = normalize

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        _, arcs = self._read(X, self.edge_weight)
        n_steps = -1 if self.n_steps is None else int(self.n_steps)
        factors = _factors(arcs, max(_LANCZOS_STEPS, n_steps // 2 + 1), resources)
        if n_steps < 0:
            self._check_decay(arcs, factors)
        ids, cost = np.arange(len(X)), _cost(factors, n_steps)
        walks = _Walks(self, factors, ids, float(self.decay), n_steps, cost, resources)
        return UnitLength.of(self, walks) if self.normalize else walks

    def _check_decay(self, arcs: Arcs, factors: Factors) -> None:
        """By Cauchy and Schwarz, a pair's series converges if both graphs' own do."""
        limit = (1 - _MARGIN) / self.decay
        size = len(arcs.node_keys)
        sources = np.arange(size).repeat(np.diff(arcs.offsets))
        degrees = np.bincount(sources, arcs.weights, size)
        radii = np.zeros(len(arcs.starts) - 1)
        np.maximum.at(radii, np.arange(len(radii)).repeat(np.diff(arcs.starts)), degrees)
        with np.errstate(over="ignore"):
            radii **= 2
        worst, largest = 0, 0.0
        for graph in np.argsort(-radii, kind="stable").tolist():
            if radii[graph] < max(limit, largest):
                break
            own = slice(*factors.spectrum_starts[graph : graph + 2])
            if own.start < own.stop:
                radius = float(factors.eigenvalues[own].max())
                radius *= radius
            else:
                radius = product_radius(factors, graph, max(limit, largest))
            if radius > largest:
                worst, largest = graph, radius
        if largest >= limit:
            raise ValueError(
                f"With decay={self.decay:g}, the sum over all walks diverges on graph {worst}. For "
                f"these graphs, decay must be below {1 / largest:.6g}. Lower it, or set n_steps."
            )


def _factors(arcs: Arcs, lanczos_steps: int, resources: Resources) -> Factors:
    starts, offsets, targets, node_keys, arc_keys, weights = arcs
    n_graphs, sizes = len(starts) - 1, np.diff(starts)
    # A key is a random number, so this is a hash of the pair (key, weight).
    marks = arc_keys * 3 + weights.view(np.int64) * (arc_keys | 1)
    symmetric = are_symmetric(starts, offsets, targets, marks)

    owners = np.arange(n_graphs).repeat(sizes)
    sources = np.arange(len(owners)).repeat(np.diff(offsets))
    numbers = np.arange(len(owners)) - starts[owners]
    order = np.lexsort((arc_keys, owners[sources]))
    arc_starts = offsets[starts]
    ends, weights = (numbers[sources[order]], numbers[targets[order]]), weights[order]

    spectra = np.empty((2, 0))
    parts = [spectra] * n_graphs
    labelled = node_keys.any() or arc_keys.any()
    for graph in [] if labelled else np.flatnonzero(symmetric & (sizes > 0)).tolist():
        own = slice(*arc_starts[graph : graph + 2])
        parts[graph] = _spectrum(
            sizes[graph], ends[0][own], ends[1][own], weights[own], lanczos_steps
        )
    spectrum_starts = offsets_of([part.shape[1] for part in parts])
    largest = int(sizes[np.diff(spectrum_starts) == 0].max(initial=0))
    if (n_bytes := 8 * N_WORK_ROWS * largest**2) > resources.memory_bytes:
        raise MemoryError(
            f"RandomWalk needs {n_bytes / 1e9:,.1f} GB for a labelled or directed graph of "
            f"{largest:,} nodes. WeisfeilerLehman needs only O(edges)."
        )
    eigenvalues, masses = np.concatenate([spectra, *parts], axis=1).copy()
    return Factors(
        *(starts, node_keys, arc_starts, arc_keys[order], *ends, weights, symmetric),
        *(spectrum_starts, eigenvalues, masses),
    )


def _spectrum(size: int, sources: Array, targets: Array, weights: Array, n_steps: int) -> Array:
    """Eigenvalues μ and masses m such that the graph has Σ m μ^t walks of t steps."""
    if size <= n_steps:
        matrix = np.bincount(sources * size + targets, weights, size * size)
        values, vectors = np.linalg.eigh(matrix.reshape(size, size))
        masses = vectors.sum(axis=0) ** 2
    else:
        matrix = sp.csr_array((weights, (sources, targets)), (size, size))
        values, vectors = eigh_tridiagonal(*_lanczos(matrix, n_steps), lapack_driver="stev")
        masses = size * vectors[0] ** 2
    # Symmetry makes many eigenvectors orthogonal to (1, ..., 1).
    kept = masses > 1e-26 * size
    return np.hstack([[values[kept], masses[kept]], np.zeros((2, -kept.sum() % LINE))])


def _lanczos(matrix: sp.csr_array, n_steps: int) -> tuple[Array, Array]:
    """The tridiagonal matrix of the steps from (1, ..., 1).

    Its quadrature rule stays accurate as the vectors lose orthogonality, so none are kept.
    """
    vector = np.full(matrix.shape[0], matrix.shape[0] ** -0.5)
    previous, diagonal, beside = vector, [], [0.0]
    for _ in range(n_steps):
        product = matrix @ vector - beside[-1] * previous
        diagonal.append(product @ vector)
        product -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(product)))
        if beside[-1] <= 1e-12 * diagonal[0]:
            break
        previous, vector = vector, product / beside[-1]
    return np.array(diagonal), np.array(beside[1:-1])


def _cost(factors: Factors, n_steps: int) -> float:
    """Nanoseconds for a typical pair."""
    n_graphs = max(len(factors.symmetric), 1)
    n_nodes, n_arcs = len(factors.node_keys) / n_graphs, len(factors.weights) / n_graphs
    if factors.symmetric.all() and len(factors.masses):
        return 20 + 0.2 * (len(factors.masses) / n_graphs) ** 2 * max(n_steps, 1)
    return 200 + n_nodes * (0.2 * n_arcs + n_nodes) * (10 if n_steps < 0 else n_steps + 1)


@dataclass(eq=False)
class _Walks(Encoding):
    kernel: object
    factors: Factors
    ids: Array
    decay: float
    n_steps: int
    cost: float
    # For the diagonal, which no caller splits.
    resources: Resources

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, ids: Ids) -> Self:
        return replace(self, ids=self.ids[ids])

    def count(self, rows: Array, others: Self, columns: Array) -> Array:
        out = np.empty(len(rows))
        part, step = slice(0, 0), 4
        while part.stop < len(out):
            stop_if_cancelled()
            part, started = slice(part.stop, part.stop + step), time.perf_counter()
            pairs = (self.factors, rows[part], others.factors, columns[part])
            count_walks(*pairs, self.decay, self.n_steps, out[part])
            # Near the bound, a pair can take a thousand times as long as its size suggests.
            speed_up = _LONGEST_CALL / max(time.perf_counter() - started, _LONGEST_CALL / 16)
            step = max(int(step * speed_up), 1)
        if self.n_steps < 0 and (out < 0).any():
            raise ValueError(
                f"The sum of the kernel {self.kernel!r} has not settled after {MOST_STEPS:,} "
                "steps: decay is too close to its bound. Lower it, or set n_steps."
            )
        return out

    def diag(self) -> Array:
        out, ids = np.empty(len(self)), self.ids.copy()

        def task(part: slice) -> None:
            out[part] = self.count(ids[part], self, ids[part])

        self.resources.split(task, len(ids), 1, self.cost, 1)
        return out

    def index(self) -> Fill:
        def fill(rows: _Walks, out: Array) -> None:
            left, right = rows.ids.repeat(len(self)), np.tile(self.ids, len(rows))
            out[...] = rows.count(left, self, right).reshape(out.shape)

        return fill
