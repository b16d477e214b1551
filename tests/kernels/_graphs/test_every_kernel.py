"""What holds for every kernel between graphs, and for every way to pass a graph."""

import copy
import os
import pickle
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from gramian import SVC, Graph
from gramian.kernels import (
    RBF,
    KernelFeatures,
    OnColumns,
    Propagation,
    RandomWalk,
    ShortestPath,
    WeisfeilerLehman,
    check_kernel,
)
from tests.kernels._graphs import naive

EXPLICIT = [
    WeisfeilerLehman(2),
    WeisfeilerLehman(2, optimal_assignment=True),
    ShortestPath(),
    Propagation(2, n_hashes=4),
]
KERNELS = [*EXPLICIT, RandomWalk(0.001), RandomWalk(0.05, n_steps=3)]
every_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)


def changed(kernel, **parameters):
    return clone(kernel).set_params(**parameters)


@every_kernel
@pytest.mark.parametrize(
    "parameters", [{}, {"normalize": False, "edge_label": "bond"}, {"node_label": None}], ids=str
)
def test_conforms(kernel, parameters):
    graphs = [*naive.molecules(10)[0], nx.Graph()]
    check_kernel(changed(kernel, **parameters), graphs)
    assert (
        np.linalg.eigvalsh(matrix := changed(kernel, **parameters)(graphs))[0]
        > -1e-9 * matrix.max()
    )


@every_kernel
@settings(max_examples=15)
@given(naive.several(), st.randoms(use_true_random=False))
def test_renumbering_changes_nothing(kernel, graphs, random):
    kernel = changed(kernel, edge_label="bond", normalize=False).resolve(graphs)
    others = [naive.renumbered(graph, random) for graph in graphs]
    assert_allclose(kernel(others, graphs), kernel(graphs), rtol=1e-11)
    light = [naive.light(graph) for graph in others]
    assert_allclose(changed(kernel, edge_label="label")(light), kernel(graphs), rtol=1e-11)


def read_only(matrix):
    matrix = np.asfortranarray(matrix)
    matrix.flags.writeable = False
    return matrix


@every_kernel
@pytest.mark.parametrize("directed", [False, True])
def test_every_form_gives_the_same_values(kernel, directed, rng):
    graphs = [nx.gnp_random_graph(6, 0.5, seed, directed) for seed in range(3)]
    for graph in graphs:
        nx.set_edge_attributes(graph, {e: rng.integers(1, 3) for e in graph.edges}, "weight")
    matrices, expected = [nx.to_numpy_array(graph) for graph in graphs], kernel(graphs)
    forms = [
        sp.csr_matrix,
        sp.coo_array,
        sp.lil_array,
        naive.with_repeats,
        read_only,
        Graph,
        pd.DataFrame,
    ]
    for form in [*forms, np.ndarray.tolist, np.int8]:
        samples = [form(matrix) for matrix in matrices]
        before = pickle.dumps([getattr(x, "indices", None) for x in samples])
        assert_allclose(kernel(samples, graphs), expected, rtol=1e-12)
        assert pickle.dumps([getattr(x, "indices", None) for x in samples]) == before
    column = pd.Series(graphs)
    views = [graph.subgraph(graph) for graph in graphs]
    for samples in [
        np.array(matrices),
        tuple(graphs),
        iter(graphs),
        column,
        column.to_frame(),
        views,
    ]:
        assert_allclose(kernel(samples), expected, rtol=1e-12)


@every_kernel
def test_empty_graphs_are_rows(kernel):
    graphs = [
        nx.Graph(),
        np.zeros((0, 0)),
        Graph.from_edges([]),
        nx.empty_graph(3),
        nx.path_graph(3),
    ]
    matrix = kernel(graphs)
    assert np.isfinite(matrix).all()
    assert not matrix[:3].any()
    assert_allclose(matrix[4, 4], 1)
    assert_array_equal(kernel(graphs[:2]), np.zeros((2, 2)))
    assert kernel([], graphs).shape == (0, 5)
    assert_array_equal(kernel(graphs[:1], naive.molecules(2)[0]), [[0, 0]])


@every_kernel
def test_unseen_labels_count_in_the_norm(kernel):
    train = [Graph.from_edges([(0, 1)], node_labels="CC")]
    test = [Graph.from_edges([(0, 1), (2, 3)], node_labels="CCXX")]
    kernel = kernel.resolve(train)
    assert_allclose(kernel(test, train), kernel(test + train)[:1, 1:])
    assert_allclose(kernel(test, train), np.sqrt(0.5))


@every_kernel
def test_labels_of_different_types_stay_apart(kernel):
    labels = [1, 1.0, np.int8(1), "1", b"1", (1,)]
    graphs = [Graph.from_edges([(0, 1)], node_labels=[label, label]) for label in labels]
    assert_allclose(kernel(graphs)[0], [1, 1, 1, 0, 0, 0])


@every_kernel
def test_graphs_are_left_unchanged(kernel):
    graphs, _ = naive.molecules(3)
    before = pickle.dumps(graphs)
    changed(kernel, edge_label="bond")(graphs)
    assert pickle.dumps(graphs) == before


@every_kernel
def test_faulty_labels_are_errors(kernel):
    graphs, _ = naive.molecules(3)
    with pytest.raises(ValueError, match=r"node_label='lable'.*'label'"):
        changed(kernel, node_label="lable")(graphs)
    with pytest.raises(ValueError, match=r"edge_label='bnod'.*'bond'"):
        changed(kernel, edge_label="bnod")(graphs)
    for value, message in [(None, "has no"), (np.nan, "has no"), ([1, 2], "has a list")]:
        faulty = copy.deepcopy(graphs)
        faulty[1].nodes[3]["label"] = value
        with pytest.raises(ValueError, match=f"graph 1, node 3 {message}"):
            kernel(faulty)
    del graphs[2].edges[0, 1]["bond"], graphs[1].nodes[0]["label"]
    with pytest.raises(ValueError, match="graph 1, node 0 has no 'label'"):
        kernel(graphs)
    with pytest.raises(ValueError, match=r"graph 2, edge \(0, 1\) has no 'bond'"):
        changed(kernel, node_label=None, edge_label="bond")(graphs)


@every_kernel
def test_labelled_and_unlabelled_graphs_do_not_mix(kernel):
    labelled, bare = Graph([[1]], node_labels="C"), nx.path_graph(2)
    with pytest.raises(ValueError, match="graph 1, node 0 has no 'label'"):
        kernel([labelled, bare])
    for train, test in [(labelled, bare), (bare, labelled)]:
        model = pickle.loads(pickle.dumps(SVC(kernel=kernel).fit([train, train], [0, 1])))
        with pytest.raises(ValueError, match="Label all or none"):
            model.predict([test])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (nx.path_graph(3), "single Graph"),
        (Graph([[0]]), "single Graph"),
        (np.eye(3), "single ndarray"),
        (sp.eye_array(3), "single dia_array"),
        ([np.eye(2), None], "Sample 1 .*NoneType"),
        (["CCO"], "Sample 0 .*str"),
        ([np.ones((3, 2))], r"Sample 0 .*square.*\(3, 2\)"),
        ([[(0, 1), (1, 2)]], "Sample 0 .*from_edges"),
        ([[[0, 1], [1]]], "Sample 0 .*square"),
        ([np.eye(2), np.full((2, 2), np.inf)], "Sample 1 .*infinity"),
        ([np.eye(2) * 1j], "Sample 0 .*real numbers"),
        ([np.eye(2), -np.eye(2)], r"graph 1, edge \(0, 0\) has the negative weight -1"),
        ([nx.Graph([("a", "b", {"weight": "heavy"})])], r"edge \('a', 'b'\) has weight='heavy'"),
    ],
)
def test_bad_samples(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ShortestPath()(X)


def test_only_the_default_weight_is_optional():
    graph = nx.Graph([(0, 1, {"weight": 2, "length": 2}), (1, 2, {})])
    assert ShortestPath()([graph], [Graph.from_edges([(0, 1), (1, 2)], weights=[2, 1])]) > 0.9999
    with pytest.raises(ValueError, match=r"edge \(1, 2\) has no 'length'"):
        ShortestPath(edge_weight="length")([graph])
    with pytest.raises(ValueError, match="edge_weight='wieght'"):
        ShortestPath(edge_weight="wieght")([graph])


@every_kernel
def test_in_a_search_and_after_pickling(kernel):
    graphs, y = naive.molecules(30)
    grid = {"svc__kernel__node_label": ["label", None]}
    search = GridSearchCV(make_pipeline(SVC(kernel=kernel, C=100)), grid, cv=3, error_score="raise")
    assert search.fit(graphs, y).best_score_ > 0.9
    saved = pickle.dumps(search.best_estimator_)
    assert b"kernels._" not in saved
    assert_allclose(pickle.loads(saved).decision_function(graphs), search.decision_function(graphs))


@pytest.mark.parametrize("kernel", EXPLICIT, ids=repr)
def test_explicit_features(kernel):
    graphs, y = naive.molecules(20)
    features = KernelFeatures(changed(kernel, edge_label="bond"))
    train, test = features.fit_transform(graphs[:12]), features.transform(graphs[12:])
    assert_allclose((test @ train.T).toarray(), features.kernel(graphs[12:], graphs[:12]))
    assert len(set(features.get_feature_names_out())) == train.shape[1]
    assert make_pipeline(features, LinearSVC()).fit(graphs, y).score(graphs, y) == 1


def test_a_column_of_graphs_beside_numbers(rng):
    graphs, y = naive.molecules(12)
    frame = pd.DataFrame({"molecule": pd.Series(graphs), "mass": rng.normal(size=12)})
    kernel = OnColumns(WeisfeilerLehman(), "molecule") + OnColumns(RBF(), ["mass"])
    assert SVC(kernel=kernel).fit(frame, y).score(frame, y) == 1


def test_a_model_predicts_alike_in_another_process(tmp_path):
    graphs, y = naive.molecules(12)
    graphs = [naive.light(graph) for graph in graphs]
    model = make_pipeline(KernelFeatures(WeisfeilerLehman() + Propagation()), LinearSVC())
    scores = model.fit(graphs, y).decision_function(graphs)
    (tmp_path / "saved").write_bytes(pickle.dumps((model, graphs, scores)))
    code = (
        "import pickle, sys; model, graphs, scores = pickle.load(open(sys.argv[1], 'rb'));"
        "assert (model.decision_function(graphs) == scores).all();"
        "assert 'networkx' not in sys.modules"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "saved"], env=environment, check=True)
