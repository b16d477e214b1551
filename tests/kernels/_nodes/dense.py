"""Dense Laplacians from the definition, and graphs to try them on."""

import networkx as nx
import numpy as np
import scipy.sparse as sp

from tests.kernels._graphs import naive

UNDIRECTED = naive.graphs([nx.Graph, nx.MultiGraph], weights=(1, 0, 0.01, 7.5), most=8).filter(len)


def laplacian(graph):
    weights = nx.to_numpy_array(graph)
    degrees = weights.sum(axis=1)
    scales = 1 / np.sqrt(np.where(degrees > 0, degrees, np.inf))
    return np.diag(1.0 * (degrees > 0)) - scales[:, None] * weights * scales


def patchwork():
    """A long strip, a well-connected weighted part and isolated nodes: too large to decompose."""
    rng = np.random.default_rng(0)
    dense = nx.gnm_random_graph(130, 600, seed=0)
    nx.set_edge_attributes(dense, {edge: rng.uniform(0.1, 5) for edge in dense.edges}, "weight")
    return nx.disjoint_union_all([nx.grid_2d_graph(240, 2), dense, nx.empty_graph(3)])


def two_groups(size=20):
    return nx.planted_partition_graph(2, size, 8 / size, 0.2 / size, seed=0), np.repeat(
        [0, 1], size
    )


def planted(sizes, rng):
    """A matrix with about 12 edges a node within its group and 1 or 2 outside, and the groups."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    chances = np.where(y[:, None] == y, 12 / np.array(sizes)[y], 2 / len(y))
    upper = np.triu(rng.random(chances.shape) < chances, 1)
    return sp.csr_array(upper | upper.T, dtype=float), y


def draw(y, counts, rng):
    """This many nodes of each class."""
    return np.concatenate(
        [rng.choice(np.flatnonzero(y == at), n, replace=False) for at, n in enumerate(counts)]
    )
