import re

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gramian import SVC, Graph
from gramian.kernels import RandomWalk
from tests.kernels._graphs import naive

LABELS = st.fixed_dictionaries(
    {"node_label": st.sampled_from(["label", None]), "edge_label": st.sampled_from(["bond", None])}
)


def largest_radius(graphs, labels):
    products = [naive.product_matrix(graph, graph, **labels) for graph in graphs]
    return max(np.abs(np.linalg.eigvals(product)).max(initial=0) for product in products)


def stated_bound(kernel, graphs):
    with pytest.raises(ValueError, match="diverges") as error:
        kernel(graphs)
    return float(re.search(r"below (\S+)\. ", str(error.value))[1])


@pytest.mark.parametrize("kinds", [naive.KINDS, [nx.Graph, nx.MultiGraph]])
@given(st.data(), LABELS, st.sampled_from([0.05, 0.5, 0.95]), st.sampled_from([None, None, 0, 3]))
def test_equals_the_kronecker_solve(kinds, draw, labels, share, n_steps):
    graphs = draw.draw(naive.several(kinds=kinds))
    decay = share / max(largest_radius(graphs, labels), 1)
    expected = [[naive.walks(a, b, decay, n_steps, **labels) for b in graphs] for a in graphs]
    kernel = RandomWalk(decay, n_steps=n_steps, **labels, normalize=False)
    assert_allclose(kernel(graphs), expected, rtol=1e-10)


@given(naive.several(), LABELS)
def test_the_error_gives_the_bound(graphs, labels):
    if (radius := largest_radius(graphs, labels)) > 0.1:
        bound = stated_bound(RandomWalk(1.001 / radius, **labels), graphs)
        assert 0.98 / radius <= bound <= 1.0001 / radius


@pytest.mark.parametrize("decay", [0.1, 0.0625])
@pytest.mark.parametrize("label", [None, "C"])
def test_the_complete_graph_on_five_nodes(decay, label):
    graph = nx.complete_graph(5)
    if label:
        nx.set_node_attributes(graph, label, "label")
    assert stated_bound(RandomWalk(decay), [nx.Graph(), graph]) == 0.0625
    assert_allclose(RandomWalk(0.06, normalize=False)([graph]), 25 / (1 - 0.06 * 16))
    assert_allclose(RandomWalk(0.1, n_steps=2, normalize=False)([graph]), 25 * (1 + 1.6 + 1.6**2))


def test_labels_raise_the_bound():
    graph = Graph(1 - np.eye(5), node_labels="abcde")
    assert_allclose(RandomWalk(0.2, normalize=False)([graph]), 5 / (1 - 0.2 * 4))


def test_a_test_graph_past_the_bound_is_refused():
    model = SVC(kernel=RandomWalk(0.1)).fit([nx.path_graph(4), nx.cycle_graph(5)], [0, 1])
    with pytest.raises(ValueError, match=r"below 0\.0625"):
        model.predict([nx.complete_graph(5)])


def test_an_acyclic_graph_takes_any_decay():
    path = nx.path_graph(6, nx.DiGraph)
    assert_allclose(RandomWalk(3.0, normalize=False)([path]), naive.walks(path, path, 3.0))


def test_a_series_that_settles_too_slowly_is_refused():
    with pytest.raises(ValueError, match="too close to its bound"):
        RandomWalk(1 - 1e-8)([nx.cycle_graph(3, nx.DiGraph)])


def test_overflow_names_the_kernel():
    with pytest.raises(ValueError, match=r"RandomWalk.*infinite"):
        RandomWalk(10.0, n_steps=500)([nx.complete_graph(9)])


@pytest.mark.parametrize("n_steps", [None, 9])
@pytest.mark.parametrize(
    "graph", [nx.barabasi_albert_graph(700, 2, 0), nx.path_graph(600), nx.empty_graph(300)], ids=str
)
def test_large_unlabelled_graphs(graph, n_steps):
    values, vectors = np.linalg.eigh(nx.to_numpy_array(graph))
    decay, masses = 0.99 / max(values[-1], 1) ** 2, vectors.sum(axis=0) ** 2
    ratios = decay * np.outer(values, values)
    series = 1 / (1 - ratios) if n_steps is None else sum(ratios**t for t in range(n_steps + 1))
    kernel = RandomWalk(decay, n_steps=n_steps, normalize=False)
    assert_allclose(kernel([graph]), masses @ series @ masses, rtol=1e-9)


def test_a_product_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="400,000 nodes"):
        RandomWalk()([sp.eye_array(400_000, k=1)])


@pytest.mark.parametrize("directed", [False, True])
def test_graphs_of_several_lines(directed, rng):
    graphs = [nx.gnp_random_graph(size, 0.2, size, directed) for size in (8, 9, 27)]
    for graph in graphs:
        nx.set_node_attributes(graph, dict(enumerate(rng.integers(3, size=27))), "label")
        nx.set_edge_attributes(graph, {edge: rng.integers(2) for edge in graph.edges}, "bond")
    expected = [[naive.walks(a, b, 0.05, None, "label", "bond") for b in graphs] for a in graphs]
    assert_allclose(RandomWalk(0.05, edge_label="bond", normalize=False)(graphs), expected, 1e-11)
