import gc
import math
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gramian
from gramian import SVC, Graph
from gramian._linalg import Cholesky
from gramian._runtime import Resources
from gramian.kernels import (
    RBF,
    Diffusion,
    OnColumns,
    Pool,
    PStepRandomWalk,
    Recurrence,
    RegularizedLaplacian,
    Spectral,
    check_kernel,
    laplacian_of,
)
from tests.graph.examples import cora, grid
from tests.kernels._graphs import naive
from tests.kernels._nodes import dense


def bell(eigenvalues):
    return 1 / (1 + 9 * eigenvalues**2)


def identity(L):
    return np.eye(len(L))


CASES = {
    "inverse": (
        partial(RegularizedLaplacian, epsilon=0.01),
        lambda L: np.linalg.inv(L + 0.01 * identity(L)),
    ),
    "near inverse": (
        partial(RegularizedLaplacian, epsilon=3),
        lambda L: np.linalg.inv(L + 3 * identity(L)),
    ),
    "diffusion": (partial(Diffusion, sigma=2), lambda L: expm(-2 * L)),
    "long diffusion": (partial(Diffusion, sigma=300), lambda L: expm(-300 * L)),
    "walk": (
        partial(PStepRandomWalk, a=2.5, p=3),
        lambda L: np.linalg.matrix_power(2.5 * identity(L) - L, 3),
    ),
    "spectral": (
        partial(Spectral, function=bell),
        lambda L: np.linalg.inv(identity(L) + 9 * L @ L),
    ),
}
every_case = pytest.mark.parametrize(("make", "formula"), CASES.values(), ids=CASES)
every_kernel = pytest.mark.parametrize(
    "make", [CASES[name][0] for name in ("inverse", "diffusion", "walk", "spectral")]
)
PATCHWORK = dense.patchwork()


def agree(actual, expected):
    assert_allclose(actual, expected, atol=1e-11 * np.abs(expected).max(), rtol=0)


@every_case
@settings(max_examples=15)
@given(dense.UNDIRECTED, st.sampled_from([0, 512]), st.randoms(use_true_random=False))
def test_equals_the_dense_formula_in_any_order(make, formula, graph, small, random):
    expected = formula(dense.laplacian(graph))
    nx.set_node_attributes(graph, dict(zip(graph, range(len(graph)), strict=True)), "place")
    other = naive.renumbered(graph, random)
    nodes = sorted(other, key=other.nodes("place").__getitem__)
    with mock.patch("gramian.kernels._nodes._kernels._SMALL", small):
        agree(make(graph)(list(graph)), expected)
        agree(make(other)(nodes), expected)


@every_case
@pytest.mark.parametrize("room", [1 << 26, 400])
def test_blocks_and_products_on_a_large_graph(make, formula, room, rng, monkeypatch):
    monkeypatch.setattr("gramian.kernels._nodes._encoding._TABLE_VALUES", room)
    monkeypatch.setattr("gramian._runtime.resources._TASK_ENTRIES", 70)
    kernel, expected = make(PATCHWORK), formula(dense.laplacian(PATCHWORK))
    many, few = rng.integers(613, size=90), np.array([3, 612, 3, 500, 0])
    for rows, columns in [(many, few), (few, many), (many, few[:1]), (few, few)]:
        agree(kernel(rows, columns), expected[np.ix_(rows, columns)])
    agree(kernel.diag(many), expected[many, many])
    V = rng.normal(size=(90, 35))
    agree(kernel.matvec(np.arange(613), many, V), expected[:, many] @ V)
    assert not kernel.matvec(few, many, np.zeros(90)).any()


@every_kernel
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("graph", [nx.karate_club_graph(), Graph(nx.to_numpy_array(PATCHWORK))])
def test_conforms(make, normalize, graph):
    check_kernel(make(graph, normalize=normalize), [0, 5, 5, 33, 2, 20, 9])


@pytest.mark.parametrize("graph", [nx.path_graph(4), PATCHWORK])
def test_no_steps_give_the_identity(graph):
    for kernel in (Diffusion(graph, 0), PStepRandomWalk(graph, p=0), Spectral(graph, lambda x: 1)):
        agree(kernel([0, 1, 2]), np.eye(3))


def test_a_large_graph_never_forms_its_matrix(rng):
    graph, size = Graph.from_edges(grid(150)[0]), 150**2
    weights = graph.to_sparse()
    scales = sp.diags_array(weights.sum(axis=1) ** -0.5)
    vector, nodes = rng.normal(size=size), np.arange(size)
    expected = expm_multiply(-4 * (sp.eye_array(size) - scales @ weights @ scales), vector)
    tracemalloc.start()
    agree(Diffusion(graph, 4).matvec(nodes, nodes, vector), expected)
    for make, _ in CASES.values():
        assert make(graph)(nodes, [0, 77]).shape == (size, 2)
    assert (PStepRandomWalk(graph).diag(nodes) > 1).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * size**2 / 50


def test_a_fit_computes_each_row_once_and_the_model_keeps_none():
    graph, y = dense.two_groups(500)
    train, rows, tables = np.arange(0, 1000, 4)[:, None] + [0, 1, 2], [], []
    compute, table = Recurrence.rows, Pool.table

    def counted(self, sources, *arguments):
        rows.extend(sources)
        compute(self, sources, *arguments)

    def watched(self, places):
        tables.append(weakref.ref(self))
        return table(self, places)

    with (
        mock.patch.object(Recurrence, "rows", counted),
        mock.patch.object(Pool, "table", watched),
    ):
        model = SVC(kernel=Diffusion(graph, 3), C=10, tol=1e-7).fit(train.ravel(), y[train.ravel()])
        scores = model.decision_function(np.arange(1000))
    assert sorted(rows) == train.ravel().tolist()
    gc.collect()
    assert not any(pool() for pool in tables)
    matrix = expm(-3 * dense.laplacian(graph))[:, train.ravel()]
    other = SVC(kernel="precomputed", C=10, tol=1e-7).fit(matrix[train.ravel()], y[train.ravel()])
    assert_allclose(scores, other.decision_function(matrix), atol=1e-5)


@pytest.mark.parametrize("epsilon", [1e-6, 0.1])
def test_many_columns_of_a_mesh_come_from_one_factorisation(epsilon):
    graph = nx.disjoint_union_all([nx.grid_2d_graph(30, 20), nx.path_graph(9), nx.empty_graph(2)])
    nx.set_edge_attributes(graph, {(u, v): 1 + u % 3 for u, v in graph.edges}, "weight")
    nodes, kernel = np.arange(610, 0, -3), RegularizedLaplacian(graph, epsilon)
    expected = np.linalg.inv(dense.laplacian(graph) + epsilon * np.eye(611))[np.ix_(nodes, nodes)]
    with mock.patch("gramian.kernels._nodes._filters.Cholesky", wraps=Cholesky) as factorise:
        assert_allclose(kernel(nodes), expected, rtol=1e-8, atol=1e-13)
        RegularizedLaplacian(nx.random_regular_graph(6, 600, seed=0), epsilon)(nodes[9:])
    assert factorise.call_count == 1


def test_the_work_takes_the_threads_of_the_current_call():
    def encoded(nodes, n_jobs):
        return Diffusion(PATCHWORK, 2).encode_samples(nodes, Resources.of(n_jobs))

    def threads(call):
        with mock.patch.object(Resources, "run", autospec=True, side_effect=Resources.run) as run:
            call()
        return max(each.args[0].n_threads for each in run.call_args_list)

    for kept, now in [(1, 3), (3, 1)]:
        columns, rows = encoded(np.arange(40), kept), encoded(np.arange(50, 80), now)
        assert threads(partial(columns.index(), rows, np.empty((30, 40)))) == now
        assert threads(partial(columns.scorer(np.ones((40, 1))), rows)) == now
        assert threads(rows.diag) == now


def test_a_laplacian_is_freed_with_its_graph():
    graph = Graph.from_edges([(0, 1)], node_ids="ab")
    laplacian = weakref.ref(laplacian_of(graph)[0])
    assert laplacian() is laplacian_of(graph)[0]
    del graph
    assert laplacian() is None


def test_threads_get_the_serial_result():
    kernel, nodes = RegularizedLaplacian(PATCHWORK, 0.1), np.arange(0, 613, 7)
    with ThreadPoolExecutor(3) as pool:
        for matrix in pool.map(kernel, [nodes] * 3):
            assert_array_equal(matrix, kernel(nodes))


@pytest.mark.parametrize("graph", [nx.disjoint_union(*[nx.path_graph(4)] * 2), PATCHWORK])
def test_spectral_takes_functions_that_are_not_smooth(graph):
    kernel = Spectral(graph, lambda x: np.where(x > 0, 1 / x, 0))
    expected = np.linalg.pinv(dense.laplacian(graph), 1e-10, hermitian=True)
    assert_allclose(kernel(list(graph)), expected, atol=1e-7)
    with pytest.raises(ValueError, match="gave inf for the eigenvalue 0"):
        Spectral(graph, lambda x: 1 / x)([0])


@pytest.mark.parametrize("graph", [nx.path_graph(4), PATCHWORK])
def test_spectral_takes_functions_of_one_number(graph):
    agree(Spectral(graph, lambda x: math.exp(-x))([0, 1, 3]), Diffusion(graph, 1)([0, 1, 3]))
    with pytest.raises(ValueError, match="a real number for each"):
        Spectral(graph, lambda x: [1, 2])([0])


def test_spectral_on_a_graph_too_large_to_decompose():
    graph, nodes = Graph.from_edges(grid(80)[0]), [0, 1, 90, 3000]
    for function, kernel in [
        (lambda x: 1 / (x + 1e-3), RegularizedLaplacian(graph, 1e-3)),
        (lambda x: np.exp(-500 * x), Diffusion(graph, 500)),
        (lambda x: (2 - x) ** 40, PStepRandomWalk(graph, p=40)),
    ]:
        assert_allclose(
            Spectral(graph, function)(nodes), (K := kernel(nodes)), atol=1e-10 * K.max()
        )
    with pytest.raises(ValueError, match="smooth"):
        Spectral(graph, lambda x: x < 0.1)(nodes)


def test_samples_are_ids_and_not_positions():
    expected = Diffusion(nx.path_graph(4), 1)([3, 0])
    for names in [[2, 3, 1, 0], [1, "1", (1,), 1.5], "abcd", [(0, 0), (0, 1), (1, 0), (1, 1)]]:
        graph = Graph.from_edges([(0, 1), (1, 2), (2, 3)], node_ids=names)
        for kernel in (Diffusion(nx.path_graph(names), 1), Diffusion(graph, 1)):
            ids = [names[3], names[0]]
            for X in [ids, pd.Series(ids), pd.DataFrame({"node": ids}), [[i] for i in ids]]:
                agree(kernel(X), expected)
    agree(kernel(np.array([(1, 1), (0, 0)])), expected)
    for X in [np.array([[3.0], [0.0]]), range(3, -1, -3), np.array([3, 0], np.uint8)]:
        agree(Diffusion(nx.path_graph(4), 1)(X), expected)


@pytest.mark.parametrize("node", [-1, 4, 0.5, "1", None, np.nan, 10**30, {}], ids=repr)
@pytest.mark.parametrize("graph", [nx.path_graph(4), nx.path_graph([3, 2, 1, 0])])
def test_unknown_nodes_are_located(graph, node):
    with pytest.raises(ValueError, match=r"Sample 1 is .* not a node"):
        Diffusion(graph, 1)([0, node])


@pytest.mark.parametrize("mask", [np.array([True, False]), [True, False], pd.Series([True, False])])
def test_a_mask_is_not_taken_for_ids(mask):
    with pytest.raises(ValueError, match="boolean mask"):
        Diffusion(nx.path_graph(2), 1)(mask)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.DiGraph([(0, 1)]), "directed"),
        ([[0, 1], [2, 0]], "directed"),
        ([[0, 1e9, 0], [1e9, 0, 0], [1, 0, 0]], "directed"),
        (-np.ones((2, 2)), "negative"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "weights"),
        (np.full((2, 2), 1e308), "overflows"),
        (np.ones((2, 3)), "square"),
        (nx.Graph(), "no nodes"),
        ("cora.edges", "networkx graph, an adjacency matrix"),
    ],
)
def test_bad_graphs(graph, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Diffusion(graph, 1)([0])


def test_symmetry_is_judged_by_the_weights():
    expected = Diffusion([[0, 1], [1, 0]], 1)([0, 1])
    for graph in [nx.DiGraph([(0, 1), (1, 0)]), [[0, 1], [1 + 1e-9, 0]]]:
        agree(Diffusion(graph, 1)([0, 1]), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(PStepRandomWalk, a=1.9), "'a' parameter"),
        (partial(PStepRandomWalk, p=1.5), "'p' parameter"),
        (partial(PStepRandomWalk, p=10**9), "overflow"),
        (partial(RegularizedLaplacian, epsilon=0), "'epsilon' parameter"),
        (partial(Diffusion, sigma=-1), "'sigma' parameter"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make(nx.path_graph(2))([0])


@every_kernel
@pytest.mark.parametrize("form", [nx.Graph, nx.to_scipy_sparse_array, nx.to_numpy_array])
def test_in_a_search_and_after_pickling(make, form):
    graph, y = dense.two_groups()
    graph, nodes = form(graph), np.arange(40)
    model = make_pipeline(SVC(kernel=make(graph), C=10))
    assert clone(model)[0].kernel.graph is graph
    search = GridSearchCV(model, {"svc__kernel__normalize": [False, True]}, error_score="raise")
    with mock.patch("numpy.linalg.eigh", wraps=np.linalg.eigh) as decompose:
        assert search.fit(nodes, y).best_score_ > 0.9
    assert decompose.call_count <= 1
    assert search.best_estimator_[0].kernel.graph is graph
    saved = pickle.dumps(search.best_estimator_)
    assert b"gramian._" not in saved
    assert b"gramian.kernels._" not in saved
    agree(pickle.loads(saved).decision_function(nodes), search.decision_function(nodes))


def test_editing_the_graph_changes_the_kernel_but_not_a_fitted_model():
    graph = nx.path_graph(4)
    kernel = Diffusion(graph, 1)
    model = SVC(kernel=kernel).fit([0, 3], [0, 1])
    before = clone(model).fit([0, 3], [0, 1]).decision_function([1, 2])
    graph.add_edge(0, 2)
    agree(kernel([0, 1, 2, 3]), expm(-dense.laplacian(graph)))
    agree(model.decision_function([1, 2]), before)


@pytest.mark.parametrize("form", [nx.Graph, nx.to_numpy_array, nx.to_pandas_adjacency])
@pytest.mark.parametrize("name", ["SVC", "SVR", "KernelRidge", "KernelGPRegressor", "Nystroem"])
def test_a_model_owns_its_graph(name, form):
    graph, nodes = form(nx.path_graph(6)), np.array([0, 1, 4, 5])
    model = getattr(gramian, name)(kernel=2 * Diffusion(graph, 1))
    if name == "Nystroem":
        model.set_params(n_components=4, random_state=0)
    method = next(m for m in ("transform", "decision_function", "predict") if hasattr(model, m))
    expected = getattr(clone(model).fit(nodes, nodes // 3), method)(range(6))
    model.fit(nodes, nodes // 3)
    nodes[:] = 0
    if form is nx.Graph:
        graph.clear()
    else:
        graph *= 0
    model.set_params(kernel__kernel__sigma=9)
    for each in (pickle.loads(pickle.dumps(model)), model):
        agree(getattr(each, method)(range(6)), expected)


def test_node_ids_beside_features(rng):
    table = np.column_stack([rng.integers(613, size=20), rng.normal(size=20)])
    nodes, features = OnColumns(Diffusion(PATCHWORK, 50), 0), OnColumns(RBF(), [1])
    check_kernel(nodes * features + nodes, table)


def test_accuracy_on_cora(data):
    graph, y, test = cora(data)
    model = SVC(kernel=Diffusion(graph, 10, normalize=True)).fit(np.arange(140), y[:140])
    assert model.score(test, y[test]) >= 0.73


def test_predicting_several_classes_needs_no_row_for_each_support_node(monkeypatch):
    graph, nodes = nx.gnm_random_graph(300, 1500, seed=0), np.arange(300)
    model = SVC(kernel=PStepRandomWalk(graph, p=3)).fit(nodes[:90], nodes[:90] % 3)
    expected = clone(model).fit(nodes[:90], nodes[:90] % 3).predict(nodes)
    monkeypatch.delattr("gramian.kernels._nodes._encoding.Pool.table")
    assert (model.predict(nodes) == expected).all()
