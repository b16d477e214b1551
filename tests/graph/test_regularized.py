import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.sparse.linalg import spsolve
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

from gramian import Graph, GraphRegularizedClassifier, GraphRegularizedRegressor
from gramian.kernels import RegularizedLaplacian
from tests.graph.examples import communities, cora, grid
from tests.kernels._graphs import naive
from tests.kernels._nodes import dense

LOSSES = {
    "squared": lambda y, f: ((y - f) ** 2 / 2, f - y),
    "squared_hinge": lambda y, f: (
        np.maximum(1 - y * f, 0) ** 2 / 2,
        -y * np.maximum(1 - y * f, 0),
    ),
    "logistic": lambda y, f: (np.logaddexp(0, -y * f), -y * np.exp(-np.logaddexp(0, y * f))),
}
every_loss = pytest.mark.parametrize("loss", LOSSES)
both = pytest.mark.parametrize("Model", [GraphRegularizedClassifier, GraphRegularizedRegressor])
PATCHWORK = dense.patchwork()
GROUPS, GROUP = dense.two_groups()


def objective(f, penalty, nodes, signs, weights, loss):
    values, slopes = LOSSES[loss](signs, f[nodes])
    gradient = penalty @ f + np.bincount(nodes, weights * slopes, len(f))
    return weights @ values + f @ penalty @ f / 2, gradient


@given(dense.UNDIRECTED, st.sampled_from([1e-3, 1, 50]), st.sampled_from([1e-3, 1]), st.data())
def test_the_regressor_is_kernel_ridge(graph, alpha, epsilon, draw):
    nodes = draw.draw(st.lists(st.sampled_from(list(graph)), min_size=1, max_size=6))
    y, weights = np.cos(np.arange(len(nodes))), 1.0 + np.arange(len(nodes))
    kernel = RegularizedLaplacian(graph, epsilon)
    mean = np.average(y, weights=weights)
    ridge = KernelRidge(alpha, kernel="precomputed").fit(kernel(nodes), y - mean, weights)
    model = GraphRegularizedRegressor(graph, alpha=alpha, epsilon=epsilon).fit(nodes, y, weights)
    expected = mean + ridge.predict(kernel(list(graph), nodes))
    assert_allclose(model.predict(list(graph)), expected, atol=1e-6)


@pytest.mark.parametrize(("alpha", "scale"), [(1e-9, 1), (1, 1e-200), (1e6, 1e200)])
def test_extreme_scales_and_many_targets(alpha, scale, rng):
    nodes, y = rng.choice(613, 40, replace=False), rng.normal(size=(40, 11))
    y[:, 3] = 0
    matrix = RegularizedLaplacian(PATCHWORK, 0.01)(np.arange(613), nodes)
    expected = KernelRidge(alpha, kernel="precomputed").fit(matrix[nodes], y).predict(matrix)
    model = GraphRegularizedRegressor(PATCHWORK, alpha=alpha, fit_intercept=False)
    model.fit(nodes, scale * y)
    assert_allclose(model.values_ / scale, expected, atol=1e-6 * np.abs(expected).max())


@every_loss
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_classifier_finds_the_minimum(loss, n_classes, rng):
    graph = nx.karate_club_graph()
    nodes, y, weights = rng.integers(34, size=20), np.arange(20) % n_classes, rng.random(20)
    model = GraphRegularizedClassifier(graph, alpha=0.3, epsilon=0.1, loss=loss, balance=False)
    scores = model.fit(nodes, y, weights).decision_function(range(34)).reshape(34, -1)
    penalty = 0.3 * (dense.laplacian(graph) + 0.1 * np.eye(34))
    for column, label in zip(scores.T, range(n_classes)[n_classes == 2 :], strict=True):
        problem = (penalty, nodes, np.where(y == label, 1, -1), weights, loss)
        best = minimize(objective, np.zeros(34), problem, jac=True, tol=1e-10)
        assert_allclose(column, best.x, atol=1e-5)


@every_loss
@pytest.mark.parametrize("alpha", [1e-8, 1e-3, 1e4])
@pytest.mark.parametrize("epsilon", [1e-5, 1.0])
def test_the_gradient_vanishes_in_hard_cases(loss, alpha, epsilon, rng):
    nodes = np.append(rng.integers(613, size=300), [7, 7])
    y = np.append(nodes[:-2] % 240 > 90, [True, False])
    model = GraphRegularizedClassifier(PATCHWORK, alpha=alpha, epsilon=epsilon, loss=loss)
    model.set_params(balance=False)
    penalty = alpha * (dense.laplacian(PATCHWORK) + epsilon * np.eye(613))
    problem = (penalty, nodes, 2.0 * y - 1, np.ones(len(y)), loss)
    _, gradient = objective(model.fit(nodes, y).values_, *problem)
    assert np.linalg.norm(gradient) <= 1e-8 * np.linalg.norm(objective(np.zeros(613), *problem)[1])


@every_loss
@settings(max_examples=10)
@given(dense.UNDIRECTED.filter(lambda graph: len(graph) > 2), st.randoms(use_true_random=False))
def test_renumbering_changes_nothing(loss, graph, random):
    nx.set_node_attributes(graph, dict(zip(graph, range(len(graph)), strict=True)), "place")
    scores = []
    for version in (graph, naive.renumbered(graph, random)):
        nodes = sorted(version, key=version.nodes("place").__getitem__)
        model = GraphRegularizedClassifier(version, loss=loss).fit(nodes[:3], list("abc"))
        scores.append(model.decision_function(nodes))
    assert_allclose(*scores, atol=1e-5)


@every_loss
def test_weights_are_repeats(loss, rng):
    nodes, y, weights = np.arange(0, 40, 2), rng.integers(3, size=20), rng.integers(3, size=20)
    model = GraphRegularizedClassifier(GROUPS, loss=loss, class_weight="balanced")
    repeated = clone(model).fit(nodes.repeat(weights), y.repeat(weights))
    assert_allclose(model.fit(nodes, y, weights).values_, repeated.values_, atol=1e-6)


def test_a_class_without_weight_is_never_predicted():
    model = GraphRegularizedClassifier(GROUPS, loss="logistic")
    model.fit([0, 1, 38, 39, 20], list("bbcca"), [1, 1, 1, 1, 0])
    assert (model.predict(range(40)) == np.array(["b", "c"])[GROUP]).mean() > 0.9
    probabilities = model.predict_proba(range(40))
    assert probabilities.shape == (40, 3)
    assert not probabilities[:, 0].any()
    assert_allclose(probabilities.sum(axis=1), 1)


def test_probabilities():
    model = GraphRegularizedClassifier(GROUPS, loss="logistic").fit([0, 39], [0, 1])
    assert_allclose(model.predict_proba(range(40))[:, 1], 1 / (1 + np.exp(-model.values_)))
    assert model.predict_proba([]).shape == (0, 2)
    assert not hasattr(GraphRegularizedClassifier(GROUPS), "predict_proba")


def test_nodes_that_no_label_reaches():
    graph = Graph.from_edges([(0, 1), (1, 2), (3, 4)], n_nodes=6)
    model = GraphRegularizedClassifier(graph, loss="logistic")
    model.fit([0, 1, 2, 3], list("abba"), [1, 1, 2, 0])
    assert model.reached_.tolist() == [True] * 3 + [False] * 3
    assert model.predict([3, 4, 5]).tolist() == ["b"] * 3
    assert not model.decision_function([3, 4, 5]).any()
    assert_allclose(model.predict_proba([5]), [[0.25, 0.75]])
    assert_allclose(GraphRegularizedRegressor(graph).fit([0, 2], [5, 7]).predict([3, 4, 5]), 6)


@every_loss
def test_far_nodes_follow_the_nearest_label(loss):
    model = GraphRegularizedClassifier(nx.path_graph(3000), epsilon=0.1, loss=loss)
    predicted = model.fit([0, 1500, 2999], [0, 1, 2]).predict(range(3000))
    assert model.reached_.all()
    assert (predicted != np.rint(np.arange(3000) / 1500)).sum() <= 4


def test_few_labels_on_a_grid_give_the_exact_signs(rng):
    graph = Graph.from_edges(grid(100)[0])
    nodes, y, weights = rng.choice(10_000, 8), np.arange(8) % 2, graph.to_sparse()
    scales = sp.diags_array(weights.sum(axis=1) ** -0.5)
    matrix = sp.diags_array(1.1 + np.bincount(nodes, minlength=10_000)) - scales @ weights @ scales
    exact = spsolve(matrix.tocsc(), np.bincount(nodes, 2.0 * y - 1, 10_000))
    model = GraphRegularizedClassifier(graph, epsilon=0.1, balance=False).fit(nodes, y)
    assert (model.predict(range(10_000)) == (exact > 0)).mean() > 0.97


def test_threads_do_not_change_the_result():
    edges, y = communities(30_000)
    model = GraphRegularizedClassifier(Graph.from_edges(edges), class_weight="balanced")
    fits = [clone(model).set_params(n_jobs=n).fit(range(600), y[:600]) for n in (1, 3)]
    assert_array_equal(fits[0].values_, fits[1].values_)
    assert fits[0].score(range(600, 30_000), y[600:]) > 0.9


@both
def test_matrices_are_left_unchanged(Model):
    matrix = nx.to_numpy_array(GROUPS)
    expected = Model(GROUPS).fit([0, 39], [0, 1]).values_
    frozen = sp.csr_array(matrix)
    frozen.data.flags.writeable = frozen.indices.flags.writeable = False
    for graph in [
        naive.with_repeats(matrix),
        sp.csr_matrix(matrix),
        frozen,
        sp.coo_array(matrix > 0),
    ]:
        before = graph.data.copy()
        assert_allclose(Model(graph).fit([0, 39], [0, 1]).values_, expected, atol=1e-7)
        assert_array_equal(graph.data, before)


@both
def test_in_a_search_and_after_saving(Model):
    graph = Graph(nx.to_numpy_array(GROUPS), node_ids=[f"n{i}" for i in range(40)])
    nodes, y = graph.node_ids[np.arange(40) * 7 % 40], 2 * GROUP[np.arange(40) * 7 % 40] - 1
    grid = {f"{Model.__name__.lower()}__epsilon": [0.01, 0.1]}
    search = GridSearchCV(make_pipeline(Model(graph)), grid, error_score="raise").fit(nodes, y)
    model = search.best_estimator_[0]
    assert search.best_score_ > 0.8
    assert clone(Model(GROUPS)).graph is GROUPS
    trusted = ["gramian.kernels.Graph", f"gramian.graph.{Model.__name__}"]
    for loaded in [
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(skops.io.dumps(model), trusted),
    ]:
        assert_array_equal(loaded.predict(nodes), model.predict(nodes))
    assert "<Graph with 40 nodes" in repr(model)
    assert estimator_html_repr(model)


class Callback:
    def __init__(self, action):
        self.action = action

    def setup(self, estimator, context):
        self.residuals = []

    def teardown(self, estimator, context):
        del estimator, context

    def on_fit_task_begin(self, estimator, context):
        del estimator, context

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        assert fitted_estimator.predict([0, 39]).tolist() == [0, 1]
        self.residuals.append(fitted_estimator.residual_)
        return self.action()


def test_callbacks_watch_and_stop():
    model = GraphRegularizedClassifier(GROUPS, loss="logistic")
    model.set_callbacks(watcher := Callback(lambda: False)).fit([0, 39], [0, 1])
    assert watcher.residuals[0] > 1e-3 > 1e-8 > watcher.residuals[-1]
    model.set_callbacks(Callback(lambda: True)).fit([0, 39], [0, 1])
    assert model.residual_ == watcher.residuals[0]


def test_an_interrupted_fit_changes_nothing():
    def interrupt():
        raise KeyboardInterrupt

    model = GraphRegularizedClassifier(GROUPS).fit([0, 39], ["b", "a"])
    with pytest.raises(KeyboardInterrupt):
        model.set_callbacks(Callback(interrupt)).fit([0, 39], [0, 1])
    assert model.predict([0, 39]).tolist() == ["b", "a"]


@every_loss
@pytest.mark.parametrize(
    ("options", "advice"), [({"max_iter": 3}, "max_iter"), ({"tol": 1e-30}, "tol")]
)
def test_warns_if_it_cannot_converge(loss, options, advice):
    with pytest.warns(ConvergenceWarning, match=f"or {advice}"):
        model = GraphRegularizedClassifier(GROUPS, loss=loss, **options).fit([0, 39], [0, 1])
    assert model.n_iter_ <= options.get("max_iter", 1000)


@both
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "0 samples"),
        ([0, 40], [0, 1], "Sample 1 is 40"),
        ([0, 1], [0], "inconsistent"),
        ([0, 1], [0, np.nan], "NaN"),
        ([0, 1], None, "requires y"),
        (np.eye(2), [0, 1], "not a node"),
    ],
)
def test_bad_input(Model, X, y, message):
    model = Model(GROUPS)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict([0])


@both
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_units_of_weights_change_nothing(Model, unit, rng):
    matrix = nx.to_scipy_sparse_array(PATCHWORK)
    nodes, y, weights = np.arange(0, 613, 18), np.arange(35) % 3, rng.uniform(1, 2, 35)
    expected = Model(matrix).fit(nodes, y, weights).values_
    assert_allclose(Model(unit * matrix).fit(nodes, y, weights).values_, expected, atol=1e-6)
    scaled = Model(matrix, alpha=unit).fit(nodes, y, unit * weights)
    assert_allclose(scaled.values_, expected, atol=1e-6)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e6, 0), (1, 1e3), (1, -1e8)])
def test_the_regressor_follows_its_targets_unit_and_origin(unit, origin, rng):
    nodes, y = rng.choice(613, 30), rng.normal(size=(30, 2))
    expected = GraphRegularizedRegressor(PATCHWORK).fit(nodes, y).values_
    model = GraphRegularizedRegressor(PATCHWORK).fit(nodes, origin + [unit, 1] * y)
    assert_allclose((model.values_ - origin) / [unit, 1], expected, atol=1e-6)


@both
@pytest.mark.parametrize("form", [nx.Graph, nx.to_numpy_array, nx.to_pandas_adjacency])
def test_a_model_stays_as_it_was_fitted(Model, form):
    graph = form(GROUPS)
    model = Model(graph).fit([0, 1, 39], [0, 0, 1])
    expected = model.predict(range(40))
    if form is nx.Graph:
        graph.clear()
    else:
        graph *= 0
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict(range(40)), expected)
        each.set_params(graph=nx.path_graph(2), alpha=9.0, epsilon=9.0)
        assert_array_equal(each.predict(range(40)), expected)


def test_probabilities_belong_to_the_loss_that_was_fitted():
    model = GraphRegularizedClassifier(GROUPS, loss="logistic").fit([0, 39], [0, 1])
    expected = model.predict_proba([5])
    assert_array_equal(model.set_params(loss="squared").predict_proba([5]), expected)
    assert not hasattr(model.fit([0, 39], [0, 1]).set_params(loss="logistic"), "predict_proba")


@both
def test_the_columns_of_an_id_are_not_swapped(Model):
    ids = pd.DataFrame({"row": [0, 2], "column": [1, 3]})
    model = Model(nx.grid_2d_graph(4, 4)).fit(ids, [0, 1])
    assert_array_equal(model.predict(ids), model.predict([(0, 1), (2, 3)]))
    with pytest.raises(ValueError, match="fit had"):
        model.predict(ids[["column", "row"]])


@pytest.mark.parametrize(
    ("Model", "name"),
    [(GraphRegularizedClassifier, "balance"), (GraphRegularizedRegressor, "fit_intercept")],
)
def test_a_model_of_format_1_says_how_it_was_fitted(Model, name):
    def reloaded(model):
        state = {**model.__getstate__(), "_format_version": 1}
        for key in (name, "loss_", "intercept_", "_id_columns"):
            state.pop(key, None)
        (loaded := Model.__new__(Model)).__setstate__(state)
        return loaded

    model = Model(GROUPS, **{name: False})
    assert reloaded(model).get_params()[name]
    loaded = reloaded(model.fit([0, 1, 39], [0, 0, 1]))
    assert_array_equal(loaded.predict(range(40)), model.predict(range(40)))
    assert vars(loaded).keys() >= vars(model).keys()
    assert_array_equal(clone(loaded).fit([0, 1, 39], [0, 0, 1]).values_, model.values_)


@every_loss
def test_opposite_labels_that_cancel(loss):
    model = GraphRegularizedClassifier(GROUPS, loss=loss, max_iter=500)
    assert_allclose(model.fit([0, 0, 0], [0, 0, 1], [0.1, 0.2, 0.3]).values_, 0, atol=1e-7)


def test_one_class_is_not_enough():
    with pytest.raises(ValueError, match="two classes"):
        GraphRegularizedClassifier(GROUPS).fit([0, 1], [0, 1], [1, 0])


def test_accuracy_on_cora(data):
    graph, y, test = cora(data)
    assert GraphRegularizedClassifier(graph).fit(range(140), y[:140]).score(test, y[test]) >= 0.728
