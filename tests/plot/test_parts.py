"""The pictures of explanations, read back from their axes."""

import io

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from gramian import Graph, plot

ODD = ["$\\nope$", "_a", "$5"]


@pytest.fixture
def ax():
    return Figure((3, 2), dpi=30).subplots()


def texts(ax, artists):
    ax.figure.savefig(io.BytesIO(), format="raw")
    return [text.get_text() for text in artists]


def test_letters_are_as_high_as_their_parts(ax):
    assert plot.sequence_parts("GAT", [0.5, -2, 1], ax=ax) is ax
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    assert_allclose([box.intervaly for box in boxes], [[0, 0.5], [-2, 0], [0, 1]], atol=0.02)
    assert_allclose([box.intervalx.mean() for box in boxes], [0, 1, 2], atol=0.02)
    assert ax.get_ylim()[0] <= -2


@pytest.mark.parametrize("sequence", [ODD, " ".join(ODD), " ".join(ODD).encode()])
def test_words_stay_text(ax, sequence):
    plot.sequence_parts(sequence, [1, -2, 0], ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, -2, 0]
    assert texts(ax, ax.get_xticklabels()) == ODD


def test_long_and_empty_sequences(ax):
    plot.sequence_parts("A" * 1000, values := np.sin(np.arange(1000)), ax=ax)
    assert_allclose(sum(patch.get_data().values for patch in ax.patches), values)
    assert not plot.sequence_parts("", []).patches


def test_variant_map(ax):
    effects = np.arange(12.0).reshape(3, 4)
    plot.variant_map("gnu", effects, ax=ax)
    assert_array_equal(ax.images[0].get_array(), effects.T)
    assert ax.images[0].norm(0) == 0.5
    assert ax.collections[0].get_offsets().tolist() == [[0, 2], [2, 3]]
    plot.variant_map("GaT", effects, ax=ax)
    assert ax.collections[1].get_offsets().tolist() == [[0, 2], [1, 0], [2, 3]]
    plot.variant_map(ODD[:1], [[0, 1, 2]], alphabet=ODD, ax=ax)
    assert texts(ax, ax.get_yticklabels()) == ODD


def test_nodes_keep_the_graphs_order(ax):
    graph = nx.Graph([("z", (0, 1)), ((0, 1), 5)])
    nx.set_node_attributes(graph, dict(zip(graph, ODD, strict=True)), "label")
    plot.graph_parts(graph, [1, 2, 3], positions={5: (2, 0), "z": (0, 0), (0, 1): (1, 1)}, ax=ax)
    edges, dots = ax.collections
    assert dots.get_offsets().tolist() == [[0, 0], [1, 1], [2, 0]]
    assert dots.get_array().tolist() == [1, 2, 3]
    assert dots.norm(0) == 0.5
    assert len(edges.get_segments()) == 2
    assert texts(ax, ax.texts) == ODD


@pytest.mark.parametrize(
    "graph", [np.ones((3, 3)), Graph.from_edges([(0, 1)], n_nodes=3), nx.Graph()]
)
def test_other_graphs(ax, graph):
    size = 0 if isinstance(graph, nx.Graph) else 3
    assert len(plot.graph_parts(graph, np.zeros(size), ax=ax).collections[1].get_offsets()) == size


def test_a_tree_is_drawn_from_its_root_down(ax):
    plot.tree_parts(("S", (ODD[0], "a (b)"), ODD[1], ODD[2]), np.arange(5), ax=ax)
    assert texts(ax, ax.texts) == ["S", ODD[0], "a (b)", *ODD[1:]]
    x, y = ax.collections[1].get_offsets().T
    assert y.tolist() == [0, -1, -2, -1, -1]
    assert x[1] == x[2] < x[3] < x[4]
    assert not plot.tree_parts("", []).texts


def test_parts_that_do_not_fit(ax):
    for call, message in [
        (lambda: plot.sequence_parts("a b", [1], ax=ax), "1 parts.*3 positions and 2 words"),
        (lambda: plot.sequence_parts("ab", np.ones((2, 3)), ax=ax), "one output"),
        (lambda: plot.sequence_parts("a", [np.nan], ax=ax), "finite"),
        (lambda: plot.variant_map("AC", np.ones((2, 20)), ax=ax), "4 symbols of alphabet"),
        (lambda: plot.graph_parts(nx.path_graph(2), [1], ax=ax), "1 parts for 2 nodes"),
        (lambda: plot.tree_parts("(a b)", [1], ax=ax), "1 parts for 2 nodes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
