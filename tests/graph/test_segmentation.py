import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gramian import Graph
from gramian.graph import fiedler_vector, normalized_cut
from gramian.kernels import Diffusion
from tests.kernels._nodes import dense


def check_eigenvector(graph):
    vector, laplacian = fiedler_vector(graph), dense.laplacian(graph)
    value = np.linalg.eigvalsh(laplacian)[1]
    assert np.linalg.norm(laplacian @ vector - value * vector) < 1e-8
    assert_allclose(vector @ vector, 1)
    assert vector.max() > 0.998 * np.abs(vector).max()
    degrees = nx.to_numpy_array(graph).sum(axis=1)
    assert abs(vector @ np.sqrt(np.where(degrees > 0, degrees, 1))) < 1e-6


@given(dense.UNDIRECTED.filter(lambda graph: len(graph) > 1))
def test_small_graphs(graph):
    check_eigenvector(graph)


@pytest.mark.parametrize(
    "graph",
    [
        nx.path_graph(600),
        nx.grid_2d_graph(20, 20),
        nx.complete_graph(260),
        nx.star_graph(300),
        nx.random_regular_graph(8, 600, seed=0),
        nx.lollipop_graph(100, 200),
        dense.patchwork(),
    ],
    ids=str,
)
def test_large_graphs(graph):
    check_eigenvector(graph)


def test_factorises_when_products_are_too_slow(monkeypatch):
    monkeypatch.setattr("gramian._solvers.graph.fiedler._RESTARTS", 1)
    check_eigenvector(nx.random_regular_graph(8, 600, seed=0))


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_the_best_threshold(seed, rng):
    graph = nx.connected_watts_strogatz_graph(30, 4, 0.3, seed=seed)
    nx.set_edge_attributes(graph, {edge: rng.uniform(0.1, 3) for edge in graph.edges}, "weight")
    order = np.argsort(fiedler_vector(graph) / np.sqrt(nx.to_numpy_array(graph).sum(axis=1)))
    best = min(
        nx.normalized_cut_size(graph, order[:k].tolist(), weight="weight") for k in range(1, 30)
    )
    side = np.flatnonzero(normalized_cut(graph)).tolist()
    assert_allclose(nx.normalized_cut_size(graph, side, weight="weight"), best)


@given(st.permutations(range(24)))
def test_finds_cliques_in_any_numbering(order):
    edges = np.array(order)[list(nx.ring_of_cliques(4, 6).edges)]
    edges = edges[np.ptp(np.argsort(order)[edges], axis=1) < 12]
    labels = normalized_cut(Graph.from_edges(edges), n_clusters=4)[order].reshape(4, 6)
    assert (labels == labels[:, :1]).all()
    assert sorted(labels[:, 0]) == [0, 1, 2, 3]


def test_segments_an_image_with_weights_near_zero(rng):
    image = (np.hypot(*(np.indices((40, 40)) - 15)) < 9) + 0.05 * rng.normal(size=(40, 40))
    graph = nx.grid_2d_graph(40, 40)
    for u, v, data in graph.edges(data=True):
        data["weight"] = np.exp(-40 * (image[u] - image[v]) ** 2)
    assert_array_equal(normalized_cut(graph).reshape(40, 40), image > 0.5)


@given(dense.UNDIRECTED, st.integers(1, 8))
def test_gives_as_many_clusters_as_asked(graph, n_clusters):
    n_clusters = min(n_clusters, len(graph))
    labels = normalized_cut(graph, n_clusters=n_clusters)
    assert list(dict.fromkeys(labels)) == list(range(n_clusters))


def test_components_are_split_first():
    graph = nx.disjoint_union_all([nx.barbell_graph(5, 0), nx.path_graph(2), nx.empty_graph(1)])
    assert normalized_cut(graph, n_clusters=3).tolist() == [0] * 10 + [1, 1, 2]


@pytest.mark.parametrize("unit", [1e-150, 1e-6, 1e6])
@pytest.mark.parametrize("n_clusters", [2, 3, 6])
def test_the_unit_of_the_weights_changes_no_cut(unit, n_clusters):
    parts = [nx.empty_graph(2), nx.path_graph(2), nx.barbell_graph(5, 0), nx.complete_graph(3)]
    matrix = nx.to_numpy_array(nx.disjoint_union_all(parts))
    expected = normalized_cut(matrix, n_clusters=n_clusters)
    assert_array_equal(normalized_cut(unit * matrix, n_clusters=n_clusters), expected)


def test_parallel_edges_leave_the_shared_laplacian_intact(rng):
    edges = np.array(nx.path_graph(700).edges)
    graph = Graph.from_edges(rng.permutation(np.vstack([edges, edges[::3]])))
    before = Diffusion(graph, 2)(range(9))
    normalized_cut(graph, n_clusters=3)
    assert_array_equal(Diffusion(graph, 2)(range(9)), before)


def test_bad_input():
    with pytest.raises(ValueError, match="at least 2 nodes"):
        fiedler_vector([[0]])
    with pytest.raises(ValueError, match="tol"):
        fiedler_vector(nx.path_graph(3), tol=np.nan)
    with pytest.raises(ValueError, match="exceeds the graph's 3 nodes"):
        normalized_cut(nx.path_graph(3), n_clusters=4)
    with pytest.raises(ValueError, match="directed"):
        normalized_cut(nx.DiGraph([(0, 1)]))
