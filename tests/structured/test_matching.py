import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from gramian import Graph, GraphMatchingSVM
from gramian._runtime import SERIAL
from gramian._solvers.structured import Arcs, edge_slopes
from gramian.structured import MatchingSettings, prepare, shape_context
from tests.structured import exhaustive, outputs
from tests.structured.corpora import house, shuffled_pairs

SEEDS = st.integers(0, 10**6)
BOTH = pytest.mark.parametrize("inference", ["linear", "graduated"])


def pairs(rng, count, shared=6, own=(0, 0), noise=0.05):
    """Partners agree in two attributes, and the third is noise."""
    X, y = [], []
    for _ in range(count):
        first, second = (rng.normal(size=(shared + extra, 3)) * [1, 1, 3] for extra in own)
        places = rng.permutation(len(second))[:shared]
        second[places, :2] = rng.normal(first[:shared, :2], noise)
        order = rng.permutation(len(first))
        X.append((first[order], second))
        y.append(np.r_[places, [-1] * own[0]].astype(int)[order])
    return X, y


def features(pair, partners):
    first, second = pair
    rows = [np.r_[-((first[u] - second[v]) ** 2), 1] for u, v in enumerate(partners) if v >= 0]
    return np.sum([np.zeros(4), *rows], axis=0)


def constraints(pair, truth, partial, units):
    every = list(outputs.matchings(len(pair[0]), len(pair[1]), partial))
    changes = np.array([features(pair, other) - features(pair, truth) for other in every])
    return np.array([np.sum(truth != other) for other in every], float), changes * units


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient"])
@pytest.mark.parametrize(("shared", "own"), [(3, (0, 0)), (2, (2, 0)), (2, (0, 1)), (2, (1, 2))])
def test_solves_the_programme_over_all_matchings(solver, shared, own, rng):
    X, y = pairs(rng, 4, shared, own, noise=0.7)
    weights, tol = np.array([1, 2, 0.5, 1]), 0.02 if solver == "subgradient" else 1e-6
    model = GraphMatchingSVM(0.1, solver=solver, tol=tol).fit(X, y, sample_weight=weights)
    assert model.allow_unmatched_ == all(own)
    units = np.r_[1 / model.scale_, 3**0.5]
    groups = [constraints(*each, all(own), units) for each in zip(X, y, strict=True)]
    w = np.r_[model.coef_, model.intercept_] / units
    exhaustive.assert_solves(model, w, groups, 0.1 * weights)
    wrong = [np.sum(a != b) for a, b in zip(model.predict(X), y, strict=True)]
    assert model.objective_ >= w @ w / 2 + 0.1 * weights @ wrong


@given(SEEDS, st.integers(0, 4), st.integers(0, 4), st.booleans())
def test_clamped_prediction_equals_exhaustive_search(seed, n, m, partial):
    rng = np.random.default_rng(seed)
    model = GraphMatchingSVM(0.01, allow_unmatched=partial).fit(*pairs(rng, 1, 3))
    model.coef_, model.intercept_ = rng.normal(size=3), rng.normal()
    pair, w = (rng.normal(size=(n, 3)), rng.normal(size=(m, 3))), [*model.coef_, model.intercept_]
    every = list(outputs.matchings(n, m, partial))
    known = {u: v for u, v in enumerate(every[rng.integers(len(every))]) if rng.random() < 0.3}
    allowed = [each for each in every if all(each[u] == v for u, v in known.items())]
    (found,) = model.predict([pair], clamped=[known])
    assert tuple(found) == max(allowed, key=lambda each: features(pair, each) @ w)


@given(SEEDS, st.booleans(), st.sampled_from([0.0, 0.7]))
def test_edge_gradient_equals_that_of_the_full_matrix(seed, symmetric, penalty):
    rng = np.random.default_rng(seed)
    graphs = [(rng.integers(n, size=(6, 2)), rng.random(6)) for n in (4, 5)]
    if symmetric:
        graphs = [(np.r_[ends, ends[:, ::-1]], np.r_[values, values]) for ends, values in graphs]
    full = np.zeros((4, 5, 4, 5))
    for (u, u2), a in zip(*graphs[0], strict=True):
        for (v, v2), b in zip(*graphs[1], strict=True):
            full[u, v, u2, v2] += 1.5 - penalty * (a - b) ** 2
    X, (ends, values) = rng.random((4, 5)), map(np.concatenate, zip(*graphs, strict=True))
    arcs = Arcs(ends, values, 0, len(ends) // 2, len(ends), symmetric, 1.5, penalty)
    expected = np.tensordot(full + full.transpose(2, 3, 0, 1), X)
    assert_allclose(edge_slopes(arcs, X).T, expected, atol=1e-12)


def graphs(rng, count, n=12, directed=False, attributes=True):
    """Copies of a weighted graph, with attributes too noisy to match by."""
    X, y = [], []
    for _ in range(count):
        edges = np.argwhere(np.triu(rng.random((n, n)) < 4 / n, 1) | np.eye(n, k=1, dtype=bool))
        weights, values, places = rng.random(len(edges)), rng.normal(size=n), rng.permutation(n)
        sides = [(edges, values), (places[edges], rng.normal(values)[np.argsort(places)])]
        X.append(
            tuple(
                Graph.from_edges(
                    e, directed=directed, weights=weights, node_attributes=a if attributes else None
                )
                for e, a in sides
            )
        )
        y.append(places)
    return X, y


@pytest.mark.parametrize("directed", [False, True])
def test_edges_decide_where_attributes_cannot(directed, rng):
    train, test = graphs(rng, 5, directed=directed), graphs(rng, 10, directed=directed)
    model = GraphMatchingSVM(inference="graduated").fit(*train)
    assert model.score(*test) > 0.85 > 0.5 > GraphMatchingSVM().fit(*train).score(*test)
    assert np.isnan(model.duality_gap_)
    assert (model.edge_coef_ > 0).all()


def test_the_search_reports_the_edge_features_of_its_matching(rng):
    X, y = graphs(rng, 1, n=3, attributes=False)
    settings = MatchingSettings.of(GraphMatchingSVM(inference="graduated"))
    examples = prepare(settings, X, y, None, SERIAL)
    loss, change = examples.problem(SERIAL).plane(np.array([0, 0, 1e-3, 1e-3]))
    a, b = (graph.to_sparse().toarray() for graph in X[0])

    def edge_features(partners):
        moved = b[np.ix_(partners, partners)]
        both = (a > 0) & (moved > 0)
        return np.array([both.sum(), -((a - moved)[both] ** 2).sum()]) * examples.layout.units[2:]

    wrong = [each for each in outputs.matchings(3, 3, False) if (y[0] != each).all()]
    assert loss == 3
    assert any(np.allclose(change[2:], edge_features(p) - edge_features(y[0])) for p in wrong)


def test_matches_bare_graphs_and_respects_clamps(rng):
    bare = graphs(rng, 5, attributes=False)
    with pytest.raises(ValueError, match=r'nothing to match by.*"graduated"'):
        GraphMatchingSVM().fit(*bare)
    model = GraphMatchingSVM(inference="graduated").fit(*bare)
    assert model.score(*graphs(rng, 10, attributes=False)) > 0.9
    # One known match settles which way round a path goes.
    path = nx.path_graph(6)
    forward, backward = model.predict([(path, path)] * 2, clamped=[{0: 0}, {0: 5}])
    assert forward.tolist() == backward.tolist()[::-1] == list(range(6))
    assert model.predict([(path, path)], clamped=[{2: -1}])[0][2] == -1


def test_a_large_pair_needs_no_matrix_of_pairs_of_matches(rng):
    model = GraphMatchingSVM(inference="graduated").fit(*graphs(rng, 5))
    X, y = graphs(rng, 1, n=300)
    tracemalloc.start()
    score = model.score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.9
    assert peak < 30 * 8 * 300**2


@BOTH
@pytest.mark.parametrize("own", [(0, 3), (3, 0), (2, 3)])
def test_learns_which_nodes_to_leave_out(inference, own, rng):
    model = GraphMatchingSVM(inference=inference).fit(*pairs(rng, 15, own=own, noise=0.02))
    assert model.score(*pairs(rng, 20, own=own, noise=0.02)) > 0.85
    (partners,) = model.predict([(np.eye(3), np.eye(3) + 100)])
    assert (partners == -1).all() if all(own) else (partners >= 0).all()


@BOTH
def test_empty_and_degenerate_sides(inference, rng):
    X, y = pairs(rng, 4)
    some, line = X[0][0], np.outer(range(4), [1, 2, 3])
    odd = [([], some), (some, nx.Graph()), (np.empty((0, 3)), []), (some[:1], some[:1])]
    truths = [[], [-1] * 6, [], [0]]
    model = GraphMatchingSVM(inference=inference).fit(X + odd, y + truths)
    assert [each.tolist() for each in model.predict(odd)] == truths
    assert not model.allow_unmatched_
    assert model.predict([]) == []
    assert sorted(model.predict([(np.ones((4, 3)), line)])[0]) == [0, 1, 2, 3]


def test_raw_points_through_shape_contexts(rng):
    def views(count):
        X = [rng.random((15, 2)) for _ in range(count)]
        y = [rng.permutation(15) for _ in X]
        return [
            (a, 50 * rng.normal(a, 0.02)[p.argsort()] + 7) for a, p in zip(X, y, strict=True)
        ], y

    model = GraphMatchingSVM(inference="graduated", descriptor=shape_context).fit(*views(5))
    X, y = views(5)
    assert model.score(X, y) > 0.9
    line = np.outer([0, 1, 3, 7], [1, 2])
    assert model.predict([(line, line[::-1])])[0].tolist() == [3, 2, 1, 0]
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not any("._" in name for name in trusted)
    for copy in (skops.io.loads(saved, trusted), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))


def test_every_container_gives_one_model(rng):
    def networkx(attributes):
        graph = nx.Graph()
        graph.add_nodes_from((f"n{-i}", {"attributes": row}) for i, row in enumerate(attributes))
        return graph

    X, y = pairs(rng, 5)
    expected = GraphMatchingSVM().fit(X, y).coef_
    assert_allclose(GraphMatchingSVM().fit(np.array(X), np.array(y, float)).coef_, expected)
    for form in (networkx, sp.csr_array, lambda a: Graph.from_edges([], node_attributes=a)):
        given = [list(map(form, pair)) for pair in X]
        model = GraphMatchingSVM().fit(given, y)
        assert_allclose(model.coef_, expected)
        assert model.score(given, y) == 1


def test_units_and_origin_do_not_matter(rng):
    X, y = pairs(rng, 8, own=(1, 1))
    expected = GraphMatchingSVM(solver="cutting-plane", tol=1e-7).fit(X, y)
    model = GraphMatchingSVM(solver="cutting-plane", tol=1e-7).fit(np.array(X) * 1e3 + 1e9, y)
    assert_allclose(model.coef_ * 1e6, expected.coef_, atol=0.02)
    mixed = np.array(pairs(rng, 8)[0]) * [1e-4, 1e-4, 1e4]
    truth = [np.linalg.norm(a[:, None, :2] - b[:, :2], axis=2).argmin(1) for a, b in mixed]
    kept = [i for i, each in enumerate(truth) if len(set(each)) == 6]
    X, y = mixed[kept], np.array(truth)[kept]
    assert GraphMatchingSVM().fit(X, y).score(X, y) > 0.9


def test_node_labels_are_a_feature():
    def molecule(labels):
        return Graph.from_edges([], node_labels=labels)

    model = GraphMatchingSVM().fit([(molecule("CHO"), molecule("OCH"))], [[1, 2, 0]])
    assert model.predict([(molecule("NS"), molecule("SPN"))])[0].tolist() == [2, 0]
    with pytest.raises(ValueError, match=r"X\[0\]\[1\] has no node labels"):
        model.predict([(molecule("NS"), nx.path_graph(2))])


def test_own_features(rng):
    def mirrored(count):
        X, y = pairs(rng, count)
        return [(a, b[:, ::-1]) for a, b in X], y

    train, test = mirrored(8), mirrored(8)
    model = GraphMatchingSVM(features=lambda u, v: -np.abs(u[:, None] - v).ravel()).fit(*train)
    assert model.score(*test) > 0.95 > 0.85 > GraphMatchingSVM().fit(*train).score(*test)
    assert set(model.coef_.argsort()[-2:]) == {2, 4}
    scalar = GraphMatchingSVM(features=lambda u, v: np.linalg.norm(u[:2] - v[:0:-1])).fit(*train)
    assert scalar.score(*test) > 0.95
    with pytest.raises(ValueError, match=r"features\(u, v\) for node 0 of X\[0\]\[0\] .* NaN"):
        GraphMatchingSVM(features=lambda u, v: [np.nan]).fit(*train)


def test_model_selection_and_invariances(rng):
    X, y = pairs(rng, 9, own=(0, 1))
    assert cross_val_score(GraphMatchingSVM(), X, y, cv=3).min() > 0.85
    assert GridSearchCV(GraphMatchingSVM(), {"C": [0.1, 1]}, cv=3).fit(X, y).best_score_ > 0.85
    blur = [lambda pair, truth: ((pair[0] + np.outer(range(6), [1, 0, 0]), pair[1]), truth)]
    plain, blurred = (GraphMatchingSVM(invariances=each).fit(X, y).coef_ for each in (None, blur))
    assert blurred[0] / blurred[1] < plain[0] / plain[1] / 2


A = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "X is empty"),
        ((A, A), [[0], [0]], r"X\[0\] is not a pair"),
        (
            [(A, A[:, :1])],
            [[0, 1, 2]],
            r"X\[0\]\[1\] has 1 attributes a node, but X\[0\]\[0\] has 2",
        ),
        ([(A, A[0])], [[0, 1, 2]], "must have the shape"),
        ([(A, "text")], [[0, 1, 2]], "matrix of real numbers or a graph"),
        ([(A, A * np.nan)], [[0, 1, 2]], r"X\[0\]\[1\] contains NaN"),
        ([(A, A * 1e200)], [[0, 1, 2]], "overflow"),
        ([(A, A)], [[0, 1]], "each of the first graph's 3 nodes"),
        ([(A, A)], [[0, 1, 1]], "several nodes the partner 1"),
        ([(A, A)], [[0, 1, 3]], "partner 3, but the second graph has 3 nodes"),
        ([(A, A)], [[0, 1, -2]], "partner -2"),
        ([(A, A)], [[0, 1, 1.5]], "must hold integers"),
        ([(A, A)], [[0, 1, None]], "must hold integers"),
        ([(A, A)], [[0, 1, -1]], "allow_unmatched=False"),
        ([(A, [])], [[-1] * 3], "every pair has a side with no nodes"),
        ([(nx.random_geometric_graph(3, 1), A)], [[0, 1, 2]], r"X\[0\]\[0\].*have \['pos'\]"),
    ],
)
def test_bad_input_is_named(X, y, message):
    model = GraphMatchingSVM(allow_unmatched=False)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict([(A, A)])


@pytest.mark.parametrize(
    ("clamped", "message"),
    [
        ([], "0 entries for 1 pairs"),
        ([[0, 1, 2]], "None or a dict"),
        ([{3: 0}], "the node 3"),
        ([{0: 3}], "the partner 3"),
        ([{0: 1, 2: 1}], "several nodes"),
    ],
)
def test_bad_clamps_are_named(clamped, message):
    with pytest.raises(ValueError, match=message):
        GraphMatchingSVM().fit([(A, A)], [[0, 1, 2]]).predict([(A, A)], clamped=clamped)


@given(SEEDS, st.integers(2, 12))
def test_shape_context_equals_its_definition(seed, n):
    points = np.random.default_rng(seed).normal(size=(n, 2))
    offsets = (points[None] - points[:, None])[~np.eye(n, dtype=bool)].reshape(n, n - 1, 2)
    radii = np.linalg.norm(offsets, axis=2)
    angles = np.arctan2(offsets[..., 1], offsets[..., 0]) % (2 * np.pi)
    bins = np.array([0, 1 / 8, 1 / 4, 1 / 2, 1, 2]) + 1e-12, np.linspace(0, 2 * np.pi, 13)
    counts = [
        np.histogram2d(*each, bins)[0] for each in zip(radii / radii.mean(), angles, strict=True)
    ]
    assert_allclose(shape_context(points) * (n - 1), np.reshape(counts, (n, 60)))


def test_shape_context_invariances_and_edge_cases(rng):
    grid, points = np.argwhere(np.ones((4, 5))), rng.normal(size=(600, 2))
    assert_array_equal(shape_context(grid * 0.1 + 0.7), shape_context(grid))
    turned = points @ [[0.6, 0.8], [-0.8, 0.6]]
    assert_array_equal(*(shape_context(p, rotation_invariant=True) for p in (points, turned)))
    assert shape_context([]).shape == (0, 60)
    assert not shape_context([[1, 2]]).any()
    assert not shape_context(np.ones((3, 2))).any()
    with pytest.raises(ValueError, match=r"\(n_points, 2\)"):
        shape_context(np.ones((3, 3)))
    with pytest.raises(ValueError, match="inner_radius < outer_radius"):
        shape_context(grid, inner_radius=3)


def test_cmu_house(data):
    frames = house(data)
    for gap, error in [(50, 0.05), (90, 0.13)]:
        X, y = shuffled_pairs(frames, gap)
        model = GraphMatchingSVM().fit(X[::3], y[::3])
        del X[::3], y[::3]
        assert 1 - model.score(X, y) <= error
