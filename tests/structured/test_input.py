"""Labels, containers and units, and what a fitted model owns."""

import pickle
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score

from gramian import (
    GraphMatchingSVM,
    InvariantSVC,
    MultivariateSVC,
    RankingSVM,
    SegmentSVM,
    SequenceSVM,
)
from gramian.kernels import RBF, Spectrum

X, Y = make_classification(60, 4, weights=[0.7], random_state=0)
QID = np.arange(60) // 6
EYE = np.eye(2)
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
SERIES = pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
TAGGERS = pytest.mark.parametrize("estimator", [SequenceSVM, SegmentSVM])
UNITS = pytest.mark.parametrize("unit", [1e-6, 1e6])


@pytest.mark.parametrize("measure", ["f1", "precision_at_k"])
@pytest.mark.parametrize("labels", [["ok", "fraud"], [2, 1], ["0", "1"]])
def test_the_positive_class_is_asked_for(measure, labels):
    with pytest.raises(ValueError, match=f"pos_label={labels[1]!r}"):
        MultivariateSVC(measure).fit(X, np.array(labels)[Y])


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [False, True], [0.0, 1.0]])
def test_labels_that_say_which_is_positive(labels):
    y = np.array(labels)[Y]
    model = MultivariateSVC().fit(X, y)
    assert model.score(X, y) == f1_score(y, model.predict(X))


def test_large_integers_stay_exact():
    a, b = 2**53, 2**53 + 1
    y = np.where(Y, a, b)
    assert_array_equal(
        MultivariateSVC(pos_label=a).fit(X, y).predict(X) == a,
        MultivariateSVC().fit(X, Y).predict(X),
    )
    for tags in ([a, b], [-1, 2**63], [2**70, 2**70 + 1]):
        assert repr(SequenceSVM().fit([EYE], [tags]).predict([EYE])) == repr([tags])
    expected = RankingSVM().fit(X, Y, qid=QID).coef_
    for y in (
        pd.DataFrame({"y": Y * 1.0, "qid": QID + a}),
        list(zip(Y * 1.0, QID + a, strict=True)),
    ):
        assert_array_equal(RankingSVM().fit(X, y).coef_, expected)
    with pytest.raises(ValueError, match="too large to tell apart"):
        RankingSVM().fit(X, Y, qid=QID + float(a))


@TAGGERS
@pytest.mark.parametrize("tags", ["BI", np.str_("BI"), b"BI"])
def test_a_string_is_not_a_list_of_tags(estimator, tags):
    with pytest.raises(ValueError, match=r"y\[0\]"):
        estimator().fit([EYE], [tags])
    with pytest.raises(ValueError, match=r"y\[0\]"):
        estimator().fit([EYE], [["B", "I"]]).score([EYE], [tags])
    with pytest.raises(ValueError, match=r"forced\[0\]"):
        SequenceSVM().fit([EYE], [["B", "I"]]).predict([EYE], forced=[tags])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_what_is_missing_is_named(missing):
    for estimator in (SequenceSVM, SegmentSVM):
        model = estimator().fit([EYE], [["B", "O"]])
        for method in (model.fit, model.score):
            with pytest.raises(ValueError, match=r"y\[1\]\[1\] is"):
                method([EYE, EYE], [["B", "O"], ["B", missing]])
    with pytest.raises(ValueError, match=r"y\[0\] has the span"):
        SegmentSVM().fit([EYE], [[(0, 1, missing)]])
    for y, qid in [
        ([0, 1, missing], ["a"] * 3),
        ([0, 1, 0], ["a", "a", missing]),
        ([(0, "a"), (1, "a"), (0, missing)], None),
    ]:
        with pytest.raises(ValueError, match="missing for row 2"):
            RankingSVM().fit(np.eye(3), y, qid=qid)


@FRAMES
def test_the_queries_in_y_are_found_by_name(frame):
    expected = RankingSVM().fit(X, Y, qid=QID).coef_
    for columns in ({"qid": QID, "clicks": Y}, {"relevance": Y, "search": QID}):
        assert_array_equal(RankingSVM().fit(X, frame(columns)).coef_, expected)
    with pytest.raises(ValueError, match="which holds the queries"):
        RankingSVM().fit(X, frame({"a": QID, "b": Y}))


@FRAMES
def test_costs_in_a_frame_are_found_by_name(frame):
    data = X.reshape(10, 6, 4), np.array(["a", "b"])[Y].reshape(10, 6)
    expected = SequenceSVM(cost={("b", "a"): 5}).fit(*data).coef_
    assert_array_equal(
        SequenceSVM(cost=frame({"b": [0, 1], "a": [5, 0]})).fit(*data).coef_, expected
    )
    with pytest.raises(ValueError, match="named for each of the tags"):
        SequenceSVM(cost=frame({"B": [0, 1], "A": [5, 0]})).fit(*data)


@pytest.mark.parametrize("model", [MultivariateSVC(), InvariantSVC(), RankingSVM()])
def test_a_matrix_in_any_frame(model):
    y = np.column_stack([Y, QID]) if isinstance(model, RankingSVM) else Y
    expected = clone(model).fit(X, y).predict(X)
    for frame, names in [(pl.DataFrame, "abcd"), (pa.table, "abcd"), (pd.DataFrame, range(4))]:
        columns = list(zip(names, X.T, strict=True))
        model = clone(model).fit(frame(dict(columns)), y)
        assert_allclose(model.predict(frame(dict(columns))), expected, atol=0.05)
        with pytest.raises(ValueError, match="same order"):
            model.predict(frame(dict(columns[::-1])))


@SERIES
@TAGGERS
def test_sequences_in_any_series(series, estimator):
    words, tags = [["walking", "talked"], ["jumped"]], [["B-G", "O"], ["O"]]
    dicts = [[{"end": word[-2:]} for word in each] for each in words]
    for given, kernel in [(words, Spectrum(2)), (dicts, None)]:
        expected = estimator(kernel=kernel).fit(given, tags)
        for wrap in (series, lambda lists: list(map(series, lists))):
            model = clone(expected).fit(wrap(given), wrap(tags))
            assert_allclose(model.coef_, expected.coef_)
            assert model.predict(wrap(given)) == expected.predict(given)
            assert model.score(wrap(given), wrap(tags)) == expected.score(given, tags)


def test_a_frames_names_are_not_tokens():
    with pytest.raises(ValueError, match=r"X\[0\] is a data frame"):
        SequenceSVM(kernel=Spectrum()).fit([pd.DataFrame({"a": ["x", "y"], "b": 1})], [[0, 1]])


def test_transforms_get_copies_of_the_samples():
    def reverse(samples):
        for tokens in samples:
            tokens.reverse()
        return samples

    samples = [["a", "b"], ["c", "d"]]
    model = InvariantSVC([reverse], kernel=Spectrum(2)).fit(samples, [0, 1])
    assert samples == [["a", "b"], ["c", "d"]]
    assert model.set_params(kernel="rbf").predict([["d", "c"], ["a", "b"]]).tolist() == [1, 0]


def is_known(known, x, start, end):
    return {"known": x[start]["word"] in known}


def test_segment_features_are_those_of_the_fit():
    known, words = {"rome", "oslo"}, [[{"word": word}] for word in ("rome", "in", "oslo")]
    model = SegmentSVM(10, segment_features=partial(is_known, known)).fit(words[:2], [["B"], ["O"]])
    known.clear()
    model.set_params(segment_features=None)
    assert pickle.loads(pickle.dumps(model)).predict(words) == [["B"], ["O"], ["B"]]


def test_matching_reads_pairs_as_in_the_fit():
    pairs = [(X[:6], X[:6][::-1])]
    model = GraphMatchingSVM(descriptor=np.tanh).fit(pairs, [np.arange(6)[::-1]])
    model.set_params(descriptor=np.zeros_like, features=np.subtract)
    assert model.score(pairs, [np.arange(6)[::-1]]) == 1


@UNITS
def test_edge_weights_may_have_any_unit(unit):
    def learn(unit):
        rng, pairs, y = np.random.default_rng(0), [], []
        for _ in range(8):
            weights, order = (
                np.triu(rng.random((9, 9)) * (rng.random((9, 9)) < 0.5), 1),
                rng.permutation(9),
            )
            weights = unit * (weights + weights.T)
            pairs.append((nx.Graph(weights), nx.Graph(weights[order][:, order])))
            y.append(np.argsort(order))
        return GraphMatchingSVM(inference="graduated").fit(pairs[:3], y[:3]).score(pairs[3:], y[3:])

    assert learn(unit) == learn(1) > 0.8


@UNITS
def test_units_with_C_to_match(unit):
    for model, y in [(MultivariateSVC(tol=1e-8), Y), (RankingSVM(tol=1e-8), np.c_[Y, QID])]:
        scaled = clone(model).set_params(C=unit**-2).fit(X * unit, y)
        assert_allclose(scaled.coef_ * unit, model.fit(X, y).coef_, atol=0.01)
    model = InvariantSVC(kernel="linear", tol=1e-6)
    expected = model.fit(X, Y).decision_function(X)
    model.set_params(C=unit**-2).fit(X * unit, Y)
    assert_allclose(model.decision_function(X * unit), expected, atol=0.01)
    model = InvariantSVC(kernel=RBF(), tol=1e-6)
    expected = model.fit(X, Y).decision_function(X)
    model.set_params(C=1 / unit)
    assert_allclose(model.fit(X, Y, np.full(60, unit)).decision_function(X), expected, atol=0.01)
    model.set_params(kernel=unit * RBF())
    assert_allclose(model.fit(X, Y).decision_function(X), expected, atol=0.01)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (MultivariateSVC(k=3), (X, Y)),
        (InvariantSVC(kernel=None, gamma=2), (X, Y)),
        (SequenceSVM(gamma=2), ([EYE], [[0, 1]])),
        (SegmentSVM(n_components=5), ([EYE], [["B", "O"]])),
        (SequenceSVM(cost={("b", "O"): 2}), ([EYE], [["B", "O"]])),
        (SequenceSVM(forbidden_transitions=[("O", "I")]), ([EYE], [[0, 1]])),
        (GraphMatchingSVM(edge_weight="length"), ([(EYE, EYE)], [[0, 1]])),
    ],
)
def test_a_parameter_without_effect_is_reported(model, data):
    with pytest.warns(UserWarning, match="has no effect"):
        model.fit(*data)


def test_a_huge_width_is_refused(limit_memory):
    limit_memory(16e9)
    wide = sp.csr_array(([1.0, 1.0], [0, 2 * 10**9 - 1], [0, 1, 2]), (2, 2 * 10**9))
    for model, data in [
        (MultivariateSVC(), (wide, [0, 1])),
        (InvariantSVC(kernel="linear"), (wide, [0, 1])),
        (RankingSVM(), (wide, [(0, 0), (1, 0)])),
        (SequenceSVM(), ([wide], [[0, 1]])),
        (SegmentSVM(), ([wide], [["B", "O"]])),
    ]:
        with pytest.raises(MemoryError, match="Use fewer features"):
            model.fit(*data)


def test_a_sparse_matrix_of_zeros_is_not_taken_for_a_dense_one():
    zeros = sp.csr_array((4, 50))
    assert not SequenceSVM().fit([zeros], [[0, 1, 0, 0]]).coef_.any()
    assert not InvariantSVC(kernel=None).fit(zeros, [0, 1, 0, 0]).coef_.any()


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "cosine", "polynomial"])
def test_every_kernel_name_works(kernel):
    rows, labels = np.eye(3) + 0.1, [0, 1, 2]
    assert InvariantSVC(kernel=kernel, C=100).fit(rows, labels).predict(rows).tolist() == labels
    assert SequenceSVM(100, kernel=kernel).fit([rows], [labels]).predict([rows]) == [labels]


def test_a_function_still_gets_matrices_from_a_refitted_feature_map():
    rows, labels = np.eye(3), [0, 1, 2]
    model = InvariantSVC(kernel=lambda A, B: (A @ B.T + 1) ** 2).fit(rows.tolist(), labels)
    assert model.predict(rows.tolist()).tolist() == labels
    features = model.feature_map_.fit_transform(rows)
    assert np.allclose(features @ features.T, (rows + 1) ** 2)


def test_many_words_that_fit_their_sequences_are_read_as_letters(rng):
    words = ["ab", "bab", "abba"] * 7
    X = [rng.normal(size=(len(word), 3)) for word in words]
    model = SequenceSVM().fit(X, words)
    np.testing.assert_array_equal(model.coef_, SequenceSVM().fit(X, list(map(list, words))).coef_)
    assert model.score(X, words) == model.score(X, list(map(list, words)))
    for X_doubtful, y in [(X[:3], words[:3]), (X[:1] * 30, ["NN"] * 30)]:
        with pytest.raises(ValueError, match="must be a list of tags"):
            SequenceSVM().fit(X_doubtful, y)
