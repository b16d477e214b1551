from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from gramian import SVC, Graph
from gramian.kernels import Propagation, WeisfeilerLehman
from tests.kernels._graphs import naive
from tests.kernels._graphs.peer import grakel_matrix


def attributed_classes(kind, n_graphs, seed=0):
    """Chains with branches and rings, whose two classes differ only in their nodes' attributes."""
    rng = np.random.default_rng(seed)
    graphs, y = [], np.arange(n_graphs) % 2
    for label in y:
        size = rng.integers(15, 30)
        values = rng.normal(size=(size, 3))
        if kind == "mean":
            values += 0.4 * label
        elif kind == "spread":
            values *= 1 + 0.4 * label
        elif label:
            values[:, 0].sort()
        nodes = np.arange(1, size)
        tree = np.column_stack([np.maximum(nodes - rng.integers(1, 3, size - 1), 0), nodes])
        rings = rng.choice(size - 5, size // 10, replace=False)[:, None] + [0, 5]
        graphs.append(Graph.from_edges(np.vstack([tree, rings]), node_attributes=values))
    return graphs, y


def tuned_accuracy(matrix, y):
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": [0.1, 1, 10, 100, 1000]}, cv=3)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_score(search, matrix, y, cv=folds).mean()


def bin_counts(graph, kernel):
    # Saved models rely on these very draws.
    generator, shape = np.random.RandomState(kernel.random_state), (3, kernel.n_hashes, 2)
    directions = generator.normal(size=(*shape, 2))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    offsets = generator.uniform(size=shape)
    vectors = {node: np.divide(x, kernel.bin_width) for node, x in graph.nodes("attributes")}
    leaving = {node: [arc[1:] for arc in naive.arcs(graph) if arc[0] == node] for node in graph}
    counts = Counter()
    for step in range(kernel.n_iter + 1):
        for node, arcs in leaving.items():
            bonds = sorted(data["bond"] for _, data in arcs) if kernel.edge_label else []
            for grid, cell in enumerate(np.floor(directions[step] @ vectors[node] + offsets[step])):
                counts[step, grid, graph.nodes[node].get(kernel.node_label), *bonds, *cell] += 1
        vectors = {
            node: np.average([vectors[v] for v, _ in arcs], 0, [data["weight"] for _, data in arcs])
            if arcs
            else vectors[node]
            for node, arcs in leaving.items()
        }
    return counts


@given(naive.several(), st.sampled_from(["label", None]), st.sampled_from(["bond", None]))
def test_counts_the_nodes_that_share_a_bin(graphs, node_label, edge_label):
    labels = {"node_label": node_label, "edge_label": edge_label}
    kernel = Propagation(2, bin_width=[1.0, 2.0], n_hashes=3, **labels, normalize=False)
    assert_allclose(kernel(graphs), naive.gram([bin_counts(g, kernel) for g in graphs]) / 3)


def test_sharing_a_bin_is_as_likely_as_the_distance_says():
    points = [Graph([[0]], node_attributes=[x]) for x in (0.0, 0.25, 0.5, 1.5)]
    matrix = Propagation(0, bin_width=1.0, n_hashes=4000)(points[:1], points)
    assert_allclose(matrix, [[1, 0.75**2, 0.5**2, 0]], atol=0.03)


def test_the_attributes_units_do_not_matter():
    graphs, _ = attributed_classes("mean", 6)
    scaled = [
        Graph.from_edges(graph.edges, node_attributes=graph.node_attributes * [1e-200, 1, 1e200])
        for graph in graphs
    ]
    assert_allclose(Propagation()(scaled), Propagation()(graphs))


def test_weights_count_as_repeats_in_the_width():
    graphs, y = attributed_classes("spread", 8)
    weights = np.array([2, 0, 1, 3, 1, 1, 0, 2])
    ids = np.repeat(np.arange(8), weights)
    weighted = SVC(kernel=Propagation()).fit(graphs, y, weights)
    repeated = np.vstack([graphs[i].node_attributes for i in ids])
    assert_allclose(weighted.kernel_.bin_width, repeated.std(axis=0))


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)])
def test_resolving_fixes_the_grids(random_state):
    graphs, _ = attributed_classes("mean", 4)
    kernel = Propagation(random_state=random_state).resolve(graphs)
    assert isinstance(kernel.random_state, int)
    assert_array_equal(kernel(graphs), kernel(graphs))


def test_degrees_serve_where_there_are_no_attributes():
    graphs = [nx.star_graph(4), nx.path_graph(5), nx.cycle_graph(4)]
    expected = Propagation()(graphs)
    for graph in graphs:
        nx.set_node_attributes(graph, dict(graph.degree), "x")
    assert_allclose(Propagation(node_attribute="x")(graphs), expected)
    with pytest.raises(ValueError, match=r"node_attribute='attributes'.*\['x'\]"):
        Propagation()(graphs)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "graph 1, node 2 has no 'attributes'"),
        ([1.0, np.nan], "graph 1, node 2 .*not a finite"),
        ("red", "graph 1, node 2 .*not a finite"),
        ([1.0, 2.0, 3.0], "graph 1, node 2 has 3 values"),
    ],
)
def test_bad_attributes_are_located(value, message):
    graphs, _ = naive.molecules(2)
    graphs[1].nodes[2]["attributes"] = value
    with pytest.raises(ValueError, match=message):
        Propagation()(graphs)


@pytest.mark.parametrize("bin_width", ["scale", 1.0])
def test_test_graphs_must_have_the_training_graphs_attributes(bin_width):
    kernel, train = Propagation(bin_width=bin_width), [Graph([[0]], node_attributes=[[1.0]])]
    with pytest.raises(ValueError, match="2 attributes"):
        kernel([Graph([[0]], node_attributes=[[1.0, 2.0]])], train)
    with pytest.raises(ValueError, match="no node has that attribute"):
        kernel([Graph([[0]])], train)


@pytest.mark.parametrize("bin_width", [[1.0, -1.0], [1.0, 1.0, 1.0], 1e-300])
def test_bad_widths(bin_width):
    with pytest.raises(ValueError, match="bin_width"):
        Propagation(bin_width=bin_width)(naive.molecules(2)[0])


@pytest.mark.parametrize("kind", ["mean", "spread", "arrangement"])
def test_is_as_accurate_as_grakel(kind):
    graphs, y = attributed_classes(kind, 160, seed=1)
    accuracy = tuned_accuracy(Propagation()(graphs), y)
    assert accuracy > tuned_accuracy(WeisfeilerLehman(node_label=None)(graphs), y) + 0.15
    theirs = grakel_matrix("PropagationAttr", graphs, "attributes", random_state=0)
    assert accuracy >= tuned_accuracy(theirs, y) - 0.02
