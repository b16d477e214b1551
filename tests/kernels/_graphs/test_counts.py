"""Weisfeiler-Lehman and shortest-path kernels against their definitions and GraKeL."""

from unittest import mock

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score

from gramian import SVC, Graph
from gramian.io import read_tu
from gramian.kernels import KernelFeatures, ShortestPath, WeisfeilerLehman
from gramian.kernels._graphs import _pieces
from tests.kernels._graphs import naive
from tests.kernels._graphs.peer import grakel_matrix, to_networkx

NODE_LABEL, EDGE_LABEL = st.sampled_from(["label", None]), st.sampled_from(["bond", None])


@given(naive.several(), st.integers(0, 3), NODE_LABEL, EDGE_LABEL, st.booleans())
def test_weisfeiler_lehman_counts_trees(graphs, n_iter, node_label, edge_label, assignment):
    kernel = WeisfeilerLehman(
        n_iter,
        node_label=node_label,
        edge_label=edge_label,
        optimal_assignment=assignment,
        normalize=False,
    )
    counts = [naive.colour_counts(graph, n_iter, node_label, edge_label) for graph in graphs]
    assert_array_equal(
        kernel(graphs), naive.gram(counts, min) if assignment else naive.gram(counts)
    )


@given(
    naive.several(weights=(1, 1, 0, 0.5, 2.25)),
    *(NODE_LABEL, EDGE_LABEL, st.sampled_from(["weight", None]), st.sampled_from([7, 60, 1000])),
)
def test_shortest_path_counts_triples(graphs, node_label, edge_label, edge_weight, piece):
    names = {"node_label": node_label, "edge_label": edge_label, "edge_weight": edge_weight}
    with mock.patch.object(_pieces, "_PIECE", piece):
        matrix = ShortestPath(**names, normalize=False)(graphs)
    assert_array_equal(matrix, naive.gram([naive.path_counts(graph, **names) for graph in graphs]))


def test_dijkstra_on_a_graph_that_fills_its_heap(rng):
    graph = nx.gnp_random_graph(60, 0.3, seed=0, directed=True)
    nx.set_edge_attributes(graph, {edge: rng.integers(1, 99) / 8 for edge in graph.edges}, "length")
    counts = naive.path_counts(graph, None, None, "length")
    assert ShortestPath(edge_weight="length", normalize=False)([graph]) == naive.gram([counts])


def test_distances_match_despite_rounding():
    path = Graph.from_edges([(0, 1), (1, 2)], weights=[0.1, 0.2])
    edges = [Graph.from_edges([(0, 1)], weights=[length]) for length in (0.3, 0.3000001)]
    assert_array_equal(ShortestPath(normalize=False)([path], edges), [[4, 0]])


def test_shortest_paths_of_a_graph_that_is_counted_in_pieces():
    size = 1500
    expected = sum((2 * (size - distance)) ** 2 for distance in range(1, size))
    matrix = ShortestPath(normalize=False)([nx.path_graph(2), nx.path_graph(size), nx.Graph()])
    assert_array_equal(matrix.diagonal(), [4, expected, 0])


def test_direction_matters():
    star = nx.DiGraph([(0, 1), (0, 2)])
    matrix = WeisfeilerLehman(1, normalize=False)([star], [star, star.reverse(), nx.Graph(star)])
    assert_array_equal(matrix, [[14, 9, 9]])


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (
            WeisfeilerLehman(1, edge_label="label"),
            {"0: C": 1, "0: O": 2, "1: C([2]O, [2]O)": 1, "1: O([2]C)": 2},
        ),
        (
            WeisfeilerLehman(0, optimal_assignment=True),
            {"0: C >= 1": 1, "0: O >= 1": 1, "0: O >= 2": 1},
        ),
        (
            ShortestPath(edge_label="label"),
            {"(C, O, 1)": 2, "(O, C, 1)": 2, "(O, O, 2)": 2, "(C, O, [2])": 2, "(O, C, [2])": 2},
        ),
    ],
    ids=repr,
)
def test_features_have_readable_names(kernel, expected):
    dioxide = Graph.from_edges([(0, 1), (1, 2)], node_labels="OCO", edge_labels=[2, 2])
    features = KernelFeatures(kernel).set_params(kernel__normalize=False)
    counts = features.fit_transform([dioxide]).toarray()[0]
    assert dict(zip(features.get_feature_names_out(), counts, strict=True)) == expected


def test_names_of_deep_trees_are_short_and_distinct():
    features = KernelFeatures(WeisfeilerLehman(8)).fit([nx.gnp_random_graph(30, 0.2, 0, True)])
    names = features.get_feature_names_out()
    assert len(set(names)) == len(names)
    assert max(map(len, names)) < 130


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (WeisfeilerLehman(), "WeisfeilerLehman"),
        (WeisfeilerLehman(optimal_assignment=True), "WeisfeilerLehmanOptimalAssignment"),
        (ShortestPath(), "ShortestPath"),
    ],
)
def test_equals_grakel_on_mutag(data, kernel, name):
    graphs, _ = read_tu(data / "MUTAG")
    theirs = grakel_matrix(name, graphs, "label")
    assert_allclose(kernel(list(map(to_networkx, graphs))), theirs, atol=1e-12)


def test_accuracy_on_nci1(data):
    graphs, y = read_tu(data / "NCI1")
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    scores = cross_val_score(SVC(kernel=WeisfeilerLehman(), C=10), graphs, y, cv=folds)
    assert np.mean(scores) >= 0.84
