"""No class floods a graph. The truth is the planted or the published class of each node."""

import gzip
import re

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from gramian import GraphRegularizedClassifier
from tests.kernels._nodes.dense import draw, planted

every_loss = pytest.mark.parametrize("loss", ["squared", "squared_hinge", "logistic"])


@every_loss
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_twelve_labels_against_eight(loss, class_weight, rng):
    graph, y = nx.planted_partition_graph(2, 500, 0.02, 0.002, seed=0), np.repeat([0, 1], 500)
    model = GraphRegularizedClassifier(graph, loss=loss, class_weight=class_weight)
    model.fit(nodes := draw(y, [12, 8], rng), y[nodes])
    assert model.score(range(1000), y) > 0.95
    assert model.score(nodes, y[nodes]) == 1
    assert_array_equal(model.decision_function(range(1000)) > 0, model.predict(range(1000)))


@every_loss
@pytest.mark.parametrize(
    ("sizes", "counts"),
    [
        ([300, 300], [1, 1]),
        ([300, 300], [60, 2]),
        ([500, 100], [15, 3]),
        ([500, 100], [4, 16]),
        ([550, 50], [110, 10]),
        ([200, 200, 200], [12, 8, 2]),
        ([350, 180, 70], [5, 5, 5]),
        ([60] * 10, range(2, 12)),
    ],
    ids=str,
)
def test_every_class_is_found(loss, sizes, counts, rng):
    graph, y = planted(sizes, rng)
    model = GraphRegularizedClassifier(graph, loss=loss).fit(
        nodes := draw(y, counts, rng), y[nodes]
    )
    right = model.predict(range(600)) == y
    assert right.mean() > 0.95
    assert (np.bincount(y, right) / sizes).min() > 0.85


@every_loss
def test_each_component_is_fitted_as_if_alone(loss, rng):
    graph, y = planted([200, 200], rng)
    parts = [draw(y, counts, rng) for counts in ([12, 3], [2, 9], [0, 5], [0, 0])]
    nodes = np.concatenate([400 * at + part for at, part in enumerate(parts)])
    whole = GraphRegularizedClassifier(sp.block_diag([graph] * 4), loss=loss)
    found = whole.fit(nodes, y[nodes % 400]).values_.reshape(4, 400)
    for values, part in zip(found, parts[:2], strict=False):
        alone = GraphRegularizedClassifier(graph, loss=loss).fit(part, y[part])
        assert_allclose(values, alone.values_, atol=1e-5)
        assert ((values > 0) == y).mean() > 0.95
    assert (found[2] > 0).all()
    assert not found[3].any()


@every_loss
def test_a_class_stays_out_of_components_where_it_has_no_label(loss, rng):
    graph, y = planted([200, 200], rng)
    y, nodes = np.r_[y, y + 1], np.r_[draw(y, [9, 3], rng), 400 + draw(y, [2, 7], rng)]
    model = GraphRegularizedClassifier(sp.block_diag([graph] * 2), loss=loss).fit(nodes, y[nodes])
    assert model.score(range(800), y) > 0.95
    assert set(model.predict(range(400))) == {0, 1}


@every_loss
def test_labels_that_do_not_mix_keep_their_own_ground(loss):
    model = GraphRegularizedClassifier(nx.path_graph(2000), loss=loss)
    predicted = model.fit([*range(0, 1801, 200), 1999], [0] * 10 + [1]).predict(range(2000))
    assert (predicted != (np.arange(2000) >= 1900)).sum() <= 10


def test_a_symmetric_problem_has_symmetric_scores():
    values = GraphRegularizedClassifier(nx.path_graph(9)).fit([0, 8], [0, 1]).values_
    assert_allclose(values, -values[::-1], atol=1e-7)


@every_loss
def test_twenty_labels_on_the_political_blogs(loss, data, rng):
    text = gzip.decompress((data / "polblogs/polblogs.gml.gz").read_bytes()).decode()
    y = np.array(re.findall(r"value (\d)", text), int)
    graph = nx.Graph((np.array(re.findall(r"source (\d+)\s+target (\d+)", text), int) - 1).tolist())
    model, linked = GraphRegularizedClassifier(graph, loss=loss), list(graph)
    for _ in range(10):
        nodes = rng.choice(linked, 20, replace=False)
        assert model.fit(nodes, y[nodes]).score(linked, y[linked]) > 0.92
