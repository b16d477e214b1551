"""Which column is which, what a row of strings is, and what a fit fixes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

from gramian import HashedMultitaskClassifier, MultitaskHasher

TEXTS = ["cheap pills now", "lunch at noon", "cheap golf now", "noon is fine", "pills", "at one"]
USERS, Y = ["ann", "bo"] * 3, [1, 0, 1, 0, 1, 0]
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
BOTH = pytest.mark.parametrize("estimator", [MultitaskHasher, HashedMultitaskClassifier])


def output(model, X):
    return model.transform(X).toarray() if hasattr(model, "transform") else model.predict_proba(X)


@BOTH
@FRAMES
def test_columns_are_matched_by_name_or_refused(estimator, frame):
    pairs = list(zip(TEXTS, USERS, strict=True))
    expected = output(estimator(10).fit(pairs, Y), pairs)
    right, swapped = frame({"text": TEXTS, "user": USERS}), frame({"user": USERS, "text": TEXTS})
    model = estimator(10).fit(right, Y)
    assert_array_equal(output(model, right), expected)
    for other in (model, estimator(10).fit(pairs, Y)):
        with pytest.raises(ValueError, match=r"same order|Name the columns"):
            output(other, swapped)
    named = estimator(10, text_column="text", task_column="user").fit(swapped, Y)
    assert_array_equal(output(named, right), expected)


@BOTH
@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"user": USERS, "text": list("abcdef")}),
        pd.DataFrame({"who": USERS, "said": TEXTS}),
        pd.DataFrame({"who": range(6), "said": TEXTS}),
        pd.DataFrame({"who": USERS, "said": [text.replace(" ", "") for text in TEXTS]}),
        pd.DataFrame({"text": TEXTS, "label": Y, "user": USERS}),
        [(user, f"{text} today") for user, text in zip(USERS, TEXTS, strict=True)],
    ],
)
def test_messages_are_not_taken_for_tasks(estimator, X):
    with pytest.raises(ValueError, match="text_column="):
        estimator(10).fit(X, Y)


def test_an_unfitted_hasher_checks_frames_too():
    frame = pd.DataFrame({"who": USERS, "said": TEXTS})
    for task_column in (1, None):
        with pytest.raises(ValueError, match="second column"):
            MultitaskHasher(task_column=task_column).transform(frame)
    assert MultitaskHasher(text_column=[0]).transform(frame).nnz == 12


@BOTH
def test_numbered_columns_may_not_move(estimator):
    frame = pd.DataFrame(np.arange(12.0).reshape(6, 2))
    model = estimator(10, text_column=None, task_column=None).fit(frame, Y)
    with pytest.raises(ValueError, match="same order"):
        output(model, frame[[1, 0]])


@BOTH
@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:4]], ids=["ragged", "equally long"])
def test_token_lists_are_messages(estimator, container, texts):
    y, tokens = Y[: len(texts)], [text.split() for text in texts]
    expected = estimator(10, task_column=None).fit(texts, y)
    model = estimator(10, task_column=None).fit(container(tokens), y)
    for some in (slice(None), slice(1), slice(-2, -1)):
        for each in (model, expected):
            assert_allclose(output(each, container(tokens[some])), output(expected, texts[some]))


@pytest.mark.parametrize(
    "X", [[("a", "b"), ("c", "d")], np.array([["a", "b"]]), [["a b", "ann"]], [[1, 2], [3, 4]]]
)
def test_rows_that_could_be_either_are_refused(X):
    with pytest.raises(ValueError, match="text_column="):
        MultitaskHasher(task_column=None).fit(X)
    assert MultitaskHasher(task_column=None, text_column=[0]).fit(X).n_features_in_ == 2


@BOTH
def test_a_fit_fixes_the_parameters(estimator):
    X = [(text.upper(), "other", user) for text, user in zip(TEXTS, USERS, strict=True)]
    columns, sizes = [0], [1, 1]
    model = estimator(10, text_column=columns, task_column=2, ngram_range=sizes).fit(X, Y)
    expected = output(model, X)
    columns[0], sizes[1] = 1, 2
    model.set_params(n_bits=5, lowercase=False, task_column=None, random_state=1)
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)


def test_a_hasher_of_format_1_keeps_its_columns():
    frame = pd.DataFrame({"to": USERS, "head": TEXTS, "rest": TEXTS[::-1]})
    for columns in (["rest", "head"], slice("head", "rest"), None):
        model = MultitaskHasher(8, text_column=columns, task_column="to").fit(frame)
        old = MultitaskHasher.__new__(MultitaskHasher)
        state = {name: value for name, value in vars(model).items() if name[0] != "_"}
        old.__setstate__({**state, "_format_version": 1})
        assert_array_equal(output(old, frame.to_numpy()), output(model, frame))


@pytest.mark.parametrize(("name", "kind"), [("spmatrix", sp.csr_matrix), ("sparray", sp.csr_array)])
def test_sparse_interface(name, kind):
    with sklearn.config_context(sparse_interface=name):
        hasher = MultitaskHasher(task_column=None)
        assert type(hasher.transform(TEXTS)) is type(hasher.fit_transform(TEXTS)) is kind


@BOTH
def test_a_huge_width_is_refused(estimator, limit_memory):
    limit_memory(16e9)
    with pytest.raises(MemoryError, match="2,000,000,000 columns"):
        estimator(text_column=None, task_column=None).fit(sp.csr_array((6, 2 * 10**9)), Y)


def test_a_task_weight_needs_tasks():
    with pytest.warns(UserWarning, match="task_weight=2 has no effect"):
        HashedMultitaskClassifier(8, task_column=None, task_weight=2).fit(TEXTS, Y)
