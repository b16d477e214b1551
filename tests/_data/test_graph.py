import copy
import pickle

import networkx as nx
import numpy as np
import pytest
import skops.io
from hypothesis import given
from numpy.testing import assert_array_equal

from gramian import Graph
from tests.kernels._graphs import naive


@given(naive.graphs())
def test_matrices_agree_with_networkx(graph):
    matrix = nx.to_numpy_array(graph)
    assert_array_equal(naive.light(graph).to_sparse().toarray(), matrix)
    assert_array_equal(Graph(matrix).to_sparse().toarray(), matrix)
    assert Graph(matrix).directed == (matrix != matrix.T).any()


def test_never_changes():
    edges, labels = np.array([[0, 1]], np.int32), np.array([5, 6])
    graph = Graph.from_edges(edges, node_labels=labels)
    edges[0, 0] = labels[0] = 1
    assert (graph.edges.tolist(), graph.node_labels.tolist()) == ([[0, 1]], [5, 6])
    with pytest.raises(AttributeError, match="can't be changed"):
        graph.n_nodes = 1
    with pytest.raises(ValueError, match="read-only"):
        graph.edges[0, 0] = 9
    assert copy.deepcopy(graph) is graph


def test_labels_keep_their_types():
    labels = [1, "1", (1, 2), "a\0"]
    assert Graph.from_edges([], node_labels=labels).node_labels.tolist() == labels


def test_is_saved_without_its_caches():
    graph = Graph.from_edges([(0, 1)], weights=[2], node_labels=["a", 1], node_ids=["u", "v"])
    for loaded in [
        pickle.loads(pickle.dumps(graph)),
        skops.io.loads(skops.io.dumps(graph), trusted=["gramian.kernels.Graph"]),
    ]:
        assert repr(loaded.__getstate__()) == repr(graph.__getstate__())
        assert not loaded.edges.flags.writeable
    with pytest.raises(ValueError, match="Upgrade"):
        graph.__setstate__({"_format_version": 99})


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([(0, 1, 2)], {}, "shape"),
        ([(0, 1), (2,)], {}, "pairs"),
        ([("a", "b")], {}, "node_ids"),
        ([(0, 1.5)], {}, "node numbers"),
        ([(0, -1)], {}, "count from 0"),
        ([(0, 3_000_000_000)], {}, "2,147,483,647"),
        ([(0, 2)], {"n_nodes": 2}, "ends at node 2"),
        ([(0, 2)], {"node_labels": "ab"}, "ends at node 2"),
        ([(0, 1)], {"n_nodes": 3, "node_labels": "ab"}, "2 entries for 3 nodes"),
        ([(0, 1)], {"weights": [1, 2]}, "2 entries for 1 edges"),
        ([(0, 1)], {"weights": [np.nan]}, "NaN"),
        ([(0, 1)], {"node_labels": {0: "a", 1: "b"}}, "sequence"),
        ([(0, 1)], {"node_attributes": ["a", "b"]}, "numbers"),
        ([(0, 1)], {"node_ids": "aa"}, "distinct"),
    ],
)
def test_bad_edges(edges, options, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_edges(edges, **options)


def test_pairs_are_not_taken_for_a_matrix():
    with pytest.raises(ValueError, match="from_edges"):
        Graph([(0, 1), (1, 2)])
