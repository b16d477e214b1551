import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from gramian import SegmentSVM, SequenceSVM
from gramian._base import adopt
from gramian._runtime import SERIAL
from gramian._solvers.structured import CuttingPlanes, Plane, Problem, Solution, minimize
from gramian.kernels import RBF, Spectrum
from gramian.structured import SegmentSettings, SequenceSettings, fitted_fields, prepare
from tests.structured import corpora
from tests.structured.exhaustive import Chain, assert_solves, constraints, objective

SEEDS = st.integers(0, 2**32)
SETTINGS = {SequenceSVM: SequenceSettings, SegmentSVM: SegmentSettings}


def sequences(rng, lengths, n_features=3, n_tags=3):
    y = [rng.integers(n_tags, size=length).tolist() for length in lengths]
    return [
        np.eye(n_tags, n_features)[tags] + rng.normal(size=(len(tags), n_features)) for tags in y
    ], y


def random_model(rng, model, X, y):
    """Give the estimator random weights, and return them with the problem that they are for."""
    examples = prepare(SETTINGS[type(model)].of(model), X, y, None, SERIAL)
    w = rng.normal(size=examples.oracle.n_weights) * rng.choice([0.03, 0.3, 3])
    adopt(model, fitted_fields(examples.layout, Solution(w)))
    return Problem(examples.oracle, examples.weights, SERIAL), w


@given(SEEDS, st.integers(1, 4), st.integers(1, 4), st.sampled_from([2, 70]), st.booleans())
def test_inference_equals_exhaustive_search(seed, length, n_tags, n_features, slack):
    rng = np.random.default_rng(seed)
    X, y = sequences(rng, [length], n_features, n_tags)
    cost = rng.integers(4, size=(n_tags, n_tags)) * (1 - np.eye(n_tags)) / (1 if slack else 1.7)
    tags, path = [None, *range(n_tags)], [None, *y[0], None]
    used = set(pairwise(path))
    forbidden = [(a, b) for a in tags for b in tags if rng.random() < 0.2 and (a, b) not in used]
    model = SequenceSVM(cost=cost, classes=tags[1:], forbidden_transitions=forbidden)
    problem, w = random_model(rng, model.set_params(rescaling="slack" if slack else "margin"), X, y)
    naive = Chain(n_tags, cost, forbidden)
    losses, differences = constraints(naive, X[0], y[0], slack)
    hinge = np.max(losses + differences @ naive.weights(model))
    assert problem.risk(w) == pytest.approx(hinge)
    assert naive.loss(y[0], model.predict(X)[0]) <= hinge + 1e-9

    scores = {y: naive.weights(model) @ naive.joint_feature(X[0], y) for y in naive.outputs(X[0])}
    for forced in ({}, {length // 2: y[0][length // 2]}):
        allowed = [s for y, s in scores.items() if all(y[t] == tag for t, tag in forced.items())]
        best = sorted(allowed, reverse=True)[:5]
        assert scores[tuple(model.predict(X, forced=[forced])[0])] == pytest.approx(best[0])
        [found] = model.predict_nbest(X, 5, forced=[forced])
        assert len({tuple(tags) for tags, _ in found}) == len(best)
        assert [score for _, score in found] == pytest.approx(best)
        assert [scores[tuple(tags)] for tags, _ in found] == pytest.approx(best)


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
def test_more_tags_than_a_vector_holds(rng, rescaling):
    X, y = sequences(rng, [2], 2, 35)
    model = SequenceSVM(classes=list(range(35)), rescaling=rescaling)
    problem, w = random_model(rng, model, X, y)
    losses, differences = constraints(Chain(35), X[0], y[0], rescaling == "slack")
    assert problem.risk(w) == pytest.approx(np.max(losses + differences @ Chain.weights(model)))


@pytest.mark.parametrize("n_features", [3, 70])
@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize(
    ("solver", "tol"), [("frank-wolfe", 1e-6), ("cutting-plane", 1e-6), ("subgradient", 1e-2)]
)
def test_reaches_the_optimum(rng, solver, tol, rescaling, n_features):
    X, y = sequences(rng, [3, 1, 0, 2, 3, 3], n_features)
    C = 0.3 / n_features
    model = SequenceSVM(C, solver=solver, tol=tol, rescaling=rescaling, max_iter=5000).fit(X, y)
    groups = [constraints(Chain(3), *pair, rescaling == "slack") for pair in zip(X, y, strict=True)]
    assert_solves(model, Chain.weights(model), groups, C)


def test_ramp_objective_and_wrong_labels():
    X, y, X_test, y_test = corpora.digit_words(100)
    noisy = [[(tag + 1) % 10 for tag in tags] if i % 3 == 0 else tags for i, tags in enumerate(y)]
    hinge, ramp = (SequenceSVM(0.1, surrogate=name).fit(X, noisy) for name in ("hinge", "ramp"))
    assert ramp.score(X_test, y_test) > hinge.score(X_test, y_test)

    X, y = sequences(np.random.default_rng(0), [3] * 8)
    groups = [constraints(Chain(3), *pair) for pair in zip(X, y, strict=True)]
    assert ramp.fit(X, y).objective_ == pytest.approx(
        objective(groups, Chain.weights(ramp), 0.1, True)
    )


def test_every_form_of_token_gives_one_model(rng):
    X, y = sequences(rng, [4, 0, 2, 5, 1])
    X = [np.round(x).astype(np.float32) for x in X]
    messy = [sp.coo_array(x / 2) for x in X]
    forms = [
        [x.tolist() for x in X],
        [np.asfortranarray(x, int) for x in X],
        [pd.DataFrame(x) for x in X],
        [sp.csr_matrix(x) if i % 2 else x for i, x in enumerate(X)],
        [sp.coo_array((np.tile(x.data, 2), np.tile(x.coords, 2)), x.shape) for x in messy],
        pd.Series([[dict(zip("abc", row, strict=True)) for row in x] for x in X]),
    ]
    expected = SequenceSVM(tol=1e-9).fit(X, y)
    for form in forms:
        model = clone(expected).fit(form, y)
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)
        assert model.predict(form) == expected.predict(X)
    assert expected.predict(forms[3]) == expected.predict(X)
    assert expected.predict([[]]) == [[]]
    assert expected.predict([]) == []


def test_dicts_are_read_as_crfsuite_reads_them():
    token = {"w": "a|b:2", "n": 2, "on": True, "in": {"x": "y", "z": 0.5}, "of": ["p", "q"]}
    model = SequenceSVM(fit_intercept=False).fit(
        [[token], [["w:c", "bare"]], [{}]], ["A", "B", "B"]
    )
    names = ["w:a|b:2", "n", "on", "in:x:y", "in:z", "of:p", "of:q", "bare", "w:c"]
    assert model.feature_names_.tolist() == names
    np.testing.assert_allclose(model.coef_[0, :7] / model.coef_[0, 0], [1, 2, 1, 1, 0.5, 1, 1])
    assert not model.intercept_.any()
    assert model.predict([[{"w": "c", "new": 5}], [{"n": 9}]]) == [["B"], ["A"]]


@pytest.mark.parametrize("tags", [list("xyz"), [7, -1, 3], [("a", 1), ("a", 2), ()], [1, "1", 2.5]])
def test_any_hashable_tags(tags):
    model = SequenceSVM().fit([np.eye(3)], [tags])
    assert model.predict([np.eye(3)]) == [list(tags)]
    assert model.score([np.eye(3)], [[tags[0], "unseen", tags[2]]]) == pytest.approx(2 / 3)


def test_weights_repeat_or_drop_sequences(rng):
    X, y = sequences(rng, [3, 4, 2])
    y[2] = [5, 5]
    weighted = SequenceSVM(tol=1e-9).fit(X, y, [2, 1, 0])
    repeated = clone(weighted).fit([X[0], *X[:2]], [y[0], *y[:2]])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)


def test_searches_with_a_tag_that_a_fold_lacks(rng):
    X, y = sequences(rng, [4] * 6)
    y[0][0] = 9
    model = SequenceSVM(cost={(9, 0): 3}, forbidden_transitions=[(9, 9)])
    search = GridSearchCV(model, {"C": [0.1, 1]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_estimator_.transitions_[-1, -1] == -np.inf


def test_costs_shift_the_predictions(rng):
    X, y = sequences(rng, [5] * 30, n_tags=2)
    plain, wary = (SequenceSVM(cost=cost).fit(X, y).predict(X) for cost in (None, {(1, 0): 10}))
    assert np.sum(wary) > np.sum(plain)
    frame = pd.DataFrame([[0, 10], [1, 0]], index=[1, 0], columns=[1, 0])
    assert SequenceSVM(cost=frame).fit(X, y).predict(X) == wary


@pytest.mark.parametrize(
    "options", [{"kernel": "rbf", "gamma": 0.5}, {"kernel": RBF(0.5)}, {"kernel": rbf_kernel}]
)
def test_a_kernel_learns_what_a_line_cannot(rng, options):
    X = rng.normal(size=(80, 5, 2))
    y = X[..., 0] * X[..., 1] > 0
    model = SequenceSVM(n_components=70, **options).fit(X[:50], y[:50])
    assert model.score(X[50:], y[50:]) > 0.9 > 0.7 > SequenceSVM(0.1).fit(X, y).score(X, y)


def test_a_string_kernel_reads_the_words():
    X, y = [["walking", "talked"], [], ["jumped", "singing"]], [["G", "P"], [], ["P", "G"]]
    model = SequenceSVM(10, kernel=Spectrum(2)).fit(X, y)
    assert model.predict([["hopped"], ["hoping"]]) == [["P"], ["G"]]


@pytest.mark.parametrize("kernel", [None, "rbf"])
@pytest.mark.parametrize("estimator", [SequenceSVM, SegmentSVM])
def test_survives_saving(estimator, kernel):
    X, y, X_test, _ = corpora.made_up_text(4)
    model = estimator(kernel=kernel).fit(X, list(map(corpora.chunk_tags, y)))
    expected, saved = model.predict(X_test), skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not any("._" in name for name in trusted if name.startswith("gramian"))
    assert skops.io.loads(saved, trusted).predict(X_test) == expected
    assert pickle.loads(pickle.dumps(model)).predict(X_test) == expected


@pytest.mark.parametrize("estimator", [SequenceSVM, SegmentSVM])
def test_planes_of_shards_add_up(estimator):
    X, y, _, _ = corpora.made_up_text(8)
    y = list(map(corpora.chunk_tags, y))
    model, shards = estimator(1.0, tol=1e-3), [(X[:1], y[:1]), (X[1:], y[1:])]
    settings = SETTINGS[estimator].of(model)
    layout = settings.merge([prepare(settings, *each, None, SERIAL).layout for each in shards])
    problems = [prepare(settings, *each, None, SERIAL, layout).problem(SERIAL) for each in shards]

    def plane(w):
        return Plane(*map(sum, zip(*(problem.plane(w) for problem in problems), strict=True)))

    size = problems[0].n_weights
    solution = minimize(CuttingPlanes(plane, size, problems[0].lower, 1e8), size, 1e-3, 1000)
    assert solution.objective == pytest.approx(model.fit(X, y).objective_, rel=1e-3)


def test_unscaled_features_and_a_large_C_converge(rng):
    X, y = sequences(rng, [8] * 60)
    assert SequenceSVM(10).fit([3 * x + 10 for x in X], y).n_iter_ < 400
    with pytest.warns(ConvergenceWarning, match="scaling"):
        assert np.isfinite(SequenceSVM(max_iter=20).fit([1e200 * x for x in X], y).coef_).all()


def test_fits_in_threads_give_the_serial_result():
    X, y, _, _ = corpora.digit_words(40)
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda _: SequenceSVM(0.1).fit(X, y), range(2)))
    for model in models:
        np.testing.assert_array_equal(model.coef_, SequenceSVM(0.1).fit(X, y).coef_)


EYE, AB = np.eye(2), ["a", "b"]


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([], [], {}, "X is empty"),
        ([[]], [[]], {}, "Every sequence"),
        ([EYE], None, {}, "requires y"),
        ([EYE], [AB, AB], {}, "inconsistent"),
        ([EYE], [list("abc")], {}, r"X\[0\] has 2 tokens"),
        ([EYE], [3], {}, "list of tags"),
        ([EYE], [["a", None]], {}, "None or NaN"),
        ([EYE], [[[1], [2]]], {}, "hashable"),
        (EYE, [AB, AB], {}, r"shape \(2,\)"),
        (["ab"], [AB], {}, "of type str"),
        ([["the", "cat"]], [AB], {}, "feature dicts"),
        ([EYE, np.ones((2, 3))], [AB, AB], {}, r"X\[1\] has 3 features"),
        ([EYE, [[0, 0], [0, np.nan]]], [AB, AB], {}, r"X\[1\]\[1\].*NaN"),
        ([np.full((2, 70), np.inf)], [AB], {}, "infinity"),
        ([sp.csr_array(EYE) * np.nan], [AB], {}, "NaN"),
        ([[{"a": 1}, {"a": np.nan}]], [AB], {}, r"X\[0\]\[1\].*NaN"),
        ([[{"a": 1}, {"a": None}]], [AB], {}, r"X\[0\]\[1\], the feature 'a' is None"),
        ([[{"a": 1}], EYE], [["a"], AB], {}, r"X\[1\]\[0\], expected a dict"),
        ([EYE * 1e200], [AB], {"solver": "cutting-plane"}, "overflowed"),
        ([EYE], [AB], {"cost": np.zeros((3, 3))}, "classes="),
        ([sp.csr_array((2, 3 * 10**9))], [AB], {}, "the limit is"),
        ([EYE], [AB], {"cost": EYE}, "0 for a right tag"),
        ([EYE], [AB], {"cost": {("a", "b"): 0.5}, "rescaling": "slack"}, "whole number"),
        ([EYE], [AB], {"classes": ["a"]}, "'b', which is not in classes"),
        ([EYE], [AB], {"forbidden_transitions": ["ab"]}, "pairs of tags"),
        ([EYE], [AB], {"forbidden_transitions": [("a", "b")]}, r"y\[0\]\[1\].*forbidden"),
        ([EYE], [AB], {"forbidden_transitions": [(None, "a")]}, r"y\[0\]\[0\].*forbidden"),
        ([EYE], [AB], {"forbidden_transitions": [("b", None)]}, r"y\[0\]\[1\].*forbidden"),
        ([EYE], [AB], {"kernel": RBF(), "gamma": 1.0}, "no effect"),
    ],
)
def test_names_what_is_wrong(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        SequenceSVM(**options).fit(X, y)


@pytest.mark.parametrize("method", ["predict", "predict_nbest"])
@pytest.mark.parametrize(
    ("X", "forced", "message"),
    [
        ([EYE, EYE], [None, ["b", "a"]], r"No tags for X\[1\]"),
        ([EYE], [["c", None]], "not in classes_"),
        ([EYE], [{2: "a"}], "token 2 of 2"),
        ([EYE], [["a"]], "each of the 2"),
        ([EYE], [], "0 entries"),
        ([np.eye(3)], None, "3 features"),
        ([[{"a": 1}]], None, "fitted on matrices"),
    ],
)
def test_names_what_cannot_be_predicted(method, X, forced, message):
    model = SequenceSVM(forbidden_transitions=[("b", "a")]).fit([EYE], [AB])
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X, forced=forced)


@pytest.mark.parametrize(("small", "least"), [(True, 0.79), (False, 0.865)])
def test_ocr_letters(data, small, least):
    X, y, X_test, y_test = corpora.ocr_letters(data, small)
    assert SequenceSVM(0.1).fit(X, y).score(X_test, y_test) >= least
