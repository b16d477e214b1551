"""Splitting a graph where it is weakest.

See Shi and Malik, "Normalized Cuts and Image Segmentation", IEEE TPAMI 2000.
"""

from numbers import Integral, Real

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_scalar

from gramian._linalg import Laplacian
from gramian._runtime import Array, Resources
from gramian._solvers.graph import best_cut, second_eigenvector
from gramian.kernels import laplacian_of


def _check_tol(tol: float) -> None:
    check_scalar(tol, "tol", Real)
    if not 0 < tol < 1:
        raise ValueError(f"tol must be between 0 and 1. Got {tol}.")


def fiedler_vector(graph: object, *, tol: float = 1e-8) -> Array:
    """Return the eigenvector of L = I − D^(−1/2) W D^(−1/2) for its second smallest eigenvalue.

    Its signs split the graph into two parts that are weakly joined. In a disconnected graph they
    split the heaviest component from the rest. Meshes and images are solved by a sparse
    factorisation, and well-connected graphs by Lanczos steps of one pass over the edges each.

    Parameters
    ----------
    graph : networkx graph, adjacency matrix or Graph
        Undirected, with at least two nodes and no negative weight.
    tol : float, default=1e-8
        The bound on ‖Lv − λv‖.

    Returns
    -------
    ndarray of shape (n_nodes,)
        In the graph's order of nodes, of unit length, with its largest entry positive.

    Examples
    --------
    >>> from gramian import Graph
    >>> from gramian.graph import fiedler_vector
    >>> fiedler_vector(Graph.from_edges([(0, 1), (1, 2), (2, 3)])).round(3)
    array([ 0.577,  0.408, -0.408, -0.577])
    """
    _check_tol(tol)
    laplacian, _ = laplacian_of(graph)
    if len(laplacian) < 2:
        raise ValueError("A Fiedler vector needs at least 2 nodes, and the graph has 1.")
    return second_eigenvector(laplacian, tol, Resources.of())


def normalized_cut(graph: object, *, n_clusters: int = 2, tol: float = 1e-8) -> Array:
    """Split a graph's nodes so that cut(A, B) / vol(A) + cut(A, B) / vol(B) is small.

    The cut is the best of all thresholds on D^(−1/2) times the Fiedler vector. For more than two
    clusters, the one whose own best cut is lowest is split again, at the cost of up to
    2 n_clusters − 3 Fiedler vectors in all. Separate components are split first.

    Parameters
    ----------
    graph, tol
        As in `fiedler_vector`.
    n_clusters : int, default=2

    Returns
    -------
    ndarray of shape (n_nodes,)
        Each node's cluster, in the graph's order of nodes. Clusters are numbered as they appear.

    Examples
    --------
    >>> from gramian import Graph
    >>> from gramian.graph import normalized_cut
    >>> triangles = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 3)]
    >>> normalized_cut(Graph.from_edges(triangles))
    array([0, 0, 0, 1, 1, 1])
    """
    _check_tol(tol)
    check_scalar(n_clusters, "n_clusters", Integral, min_val=1)
    whole, _ = laplacian_of(graph)
    if n_clusters > len(whole):
        raise ValueError(f"n_clusters={n_clusters} exceeds the graph's {len(whole)} nodes.")
    clusters: list[Array] = [np.arange(len(whole))]
    cuts: list[tuple[float, Array]] = []
    resources = Resources.of()
    while len(clusters) < n_clusters:
        cuts += [
            best_cut(_part(whole, nodes), tol, resources) if len(nodes) > 1 else (np.inf, nodes)
            for nodes in clusters[len(cuts) :]
        ]
        weakest = min(range(len(cuts)), key=lambda k: (cuts[k][0], -len(clusters[k])))
        nodes, (_, side) = clusters.pop(weakest), cuts.pop(weakest)
        clusters += [nodes[side], nodes[~side]]
    labels = np.empty(len(whole), np.intp)
    for label, nodes in enumerate(sorted(clusters, key=lambda nodes: nodes[0])):
        labels[nodes] = label
    return labels


def _part(whole: Laplacian, nodes: Array) -> Laplacian:
    """The Laplacian of the subgraph on these nodes."""
    if len(nodes) == len(whole):
        return whole
    roots = sp.diags_array(whole.roots[nodes])
    return Laplacian.of_matrix(sp.csr_array(roots @ whole.to_scipy()[nodes][:, nodes] @ roots))
