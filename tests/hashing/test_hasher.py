"""The hasher's inner products against plain counting, and what X may be."""

import datetime
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from gramian.hashing import MultitaskHasher, Tokens, permutations
from gramian.kernels import FuzzyWords

RAW = {"binary": False, "normalize": False}


def gram(X, **parameters):
    rows = MultitaskHasher(30, **parameters).transform(X)
    # A product of the rows as they are would allocate for each of the 2^30 columns.
    used, columns = np.unique(rows.indices, return_inverse=True)
    rows = sp.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], len(used) + 1))
    return (rows @ rows.T).toarray()


def alone(cells):
    return [(cell, None) for cell in cells]


def assert_same_rows(X, Y, **parameters):
    first, second = (MultitaskHasher(**parameters).transform(each) for each in (X, Y))
    assert_array_equal(first.indptr, second.indptr)
    assert_array_equal(first.indices, second.indices)
    assert_allclose(first.data, second.data)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Win $100, NOW!!", "win $ 100 , now ! !"),
        ("a|b:c ann^x snake_case", "a | b : c ann ^ x snake_case"),
        ("Straße CAFE\u0301\u00a0ΣΟΦΟΣ", "strasse café σοφοσ"),
        ("𝐅𝐑𝐄𝐄 ｍｏｎｅｙ", "free money"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("免费abc下载𠀀", "免 费 abc 下 载 𠀀"),
        ("i❤\ufe0fyou😀😀", "i ❤ you 😀 😀"),
        ("a\0b \ud800x", "a \0 b \ud800x"),
        (" \t\r\n", ""),
    ],
    ids=ascii,
)
def test_tokens(text, tokens):
    assert Tokens.of_texts([text], True).spelt() == tokens.split()
    # Neighbours in the batch neither run into the text nor change how it is read.
    assert_same_rows(
        alone(["x", text, "", "я"]), alone([["x"], tokens.split(), [], ["я"]]), ngram_range=(1, 2)
    )


@given(
    st.lists(st.text("AZaz@[`{_9 \t.µÉßÿ\xa0\xad") | st.text(), min_size=1, max_size=5),
    st.booleans(),
)
def test_texts_have_the_keys_of_their_tokens(texts, lowercase):
    tokens = [Tokens.of_texts([text], lowercase).spelt() for text in texts]
    assert_same_rows(alone(texts), alone(tokens), lowercase=lowercase, ngram_range=(1, 2), **RAW)


def ngrams(items, bounds):
    sizes = range(bounds[0], bounds[1] + 1) if bounds else ()
    return [items[at : at + n] for n in sizes for at in range(len(items) - n + 1)]


RANGES = st.sampled_from([(1, 1), (1, 3), (2, 2), (3, 9)])


@given(
    st.lists(st.tuples(st.text("abé  ", max_size=14), st.sampled_from([1, "1", None])), min_size=1),
    RANGES,
    st.none() | RANGES,
    st.booleans(),
    st.booleans(),
    st.sampled_from([0, 0.5, 1]),
)
def test_inner_products_are_those_of_counting(X, words, characters, binary, normalize, weight):
    features = []
    for text, _ in X:
        spaced = f" {' '.join(text.split())} " if text.split() else ""
        found = ngrams(tuple(text.split()), words) + ngrams(spaced, characters)
        counts = Counter(set(found) if binary else found)
        norm = np.linalg.norm(list(counts.values())) if normalize else 1
        features.append(Counter({key: count / norm for key, count in counts.items()}))
    shared = np.array([[sum(a[key] * b[key] for key in a) for a in features] for b in features])
    same = np.array([[s == t and s is not None for _, s in X] for _, t in X])
    parameters = {"binary": binary, "normalize": normalize, "task_weight": weight}
    actual = gram(X, ngram_range=words, char_ngram_range=characters, **parameters)
    assert_allclose(actual, shared * (1 + weight**2 * same), atol=1e-12)


@pytest.mark.parametrize("max_edits", [1, 2])
def test_fragments_are_those_of_fuzzy_words(max_edits):
    texts = ["viagra now now", "v1agra", "", "vagra no", "aaa a", "aa"]
    expected = FuzzyWords(max_edits, normalize=False)(texts)
    assert_allclose(gram(alone(texts), max_edits=max_edits, **RAW), expected)
    assert_allclose(gram(alone(["x" * 100_000]), max_edits=max_edits, **RAW), 1)


def test_inner_products_are_unbiased_and_their_variance_falls_with_the_size(rng):
    x, y = rng.random((2, 30))
    X = [(x, "ann"), (y, "ann"), (y, "bo")]
    for n_bits in (3, 7):
        rows = [MultitaskHasher(n_bits, random_state=s).transform(X).toarray() for s in range(500)]
        products = np.array([each[1:] @ each[0] for each in rows])
        # Lemma 2 of Weinberger et al., for vectors that hold each feature twice.
        for column, copies in enumerate([2, 1]):
            spread = 4 * (x @ x) * (y @ y) + (copies * x @ y) ** 2 - 2 * copies * x**2 @ y**2
            variance = spread / 2**n_bits
            assert abs(products[:, column].mean() - copies * x @ y) < 4 * np.sqrt(variance / 500)
            assert products[:, column].var() == pytest.approx(variance, rel=0.25)


def test_columns_never_change():
    hasher = MultitaskHasher(ngram_range=(1, 2), char_ngram_range=(4, 4), max_edits=1, **RAW)
    rows = hasher.transform([("Né 1", "ann"), ({"a": 2, 3: 1}, 7), ([0.5, 2.0], (1, "x"))])
    assert (rows @ np.arange(2**22)).round().tolist() == [-15861436, -12146744, 6707612]
    assert permutations(5)[:2].tolist() == [[2, 4, 3, 0, 1], [1, 0, 4, 2, 3]]


@pytest.mark.parametrize(
    "tasks",
    [
        [3, None, 2**40, 3],
        ["a", None, "ann", ""],
        [1.5, None, 2.0, -0.0],
        [True, False, None, True],
        [datetime.datetime(2020, 1, 2, 3), None, datetime.datetime(2021, 1, 1), None],
        [datetime.date(2020, 1, 2), None, datetime.date(2021, 1, 1), None],
    ],
    ids=lambda tasks: type(tasks[0]).__name__,
)
def test_a_task_is_the_same_in_any_container(tasks):
    columns = {"text": ["a b", "b c", "c d", "d"], "user": tasks}
    pairs = list(zip(*columns.values(), strict=True))
    frame = pd.DataFrame(columns)
    categories = frame.astype({"user": "category"})
    for X in (frame, frame.convert_dtypes(), categories, pl.DataFrame(columns)):
        assert_same_rows(X, pairs)
        assert_same_rows(X.to_numpy(), pairs)
    assert_same_rows(list(zip(columns["text"], frame["user"].to_numpy(), strict=True)), pairs)


def test_which_task_ids_are_equal():
    groups = [[1, 1.0, True, np.int8(1), np.float32(1)], ["1", np.str_("1")], [49], [(1, "a")], [0]]
    missing = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
    numbers = np.repeat(np.arange(5), list(map(len, groups)))
    expected = np.ones((len(numbers) + len(missing),) * 2)
    expected[: len(numbers), : len(numbers)] += numbers[:, None] == numbers
    assert_allclose(gram([("x", task) for tasks in [*groups, missing] for task in tasks]), expected)


def test_text_never_meets_a_task():
    assert_allclose(gram([("x", "ann"), (["ann x", "annx", "ann", "ann^x"], None)])[0, 1], 0)


def test_kinds_of_content_agree():
    expected = [("né b b", 1), ("c", 2)]
    for first in ("né b b".encode(), ["né", b"b", "b"], np.array(["b", "né", "b"])):
        assert_same_rows([(first, 1), ({"c"}, 2)], expected, **RAW)
    assert_same_rows([({"né": 1, "b": 2.0, "z": None, "y": 0}, 1), ("c", 2)], expected, **RAW)
    assert_same_rows(alone([{"to": "bo"}]), alone([["to=bo"]]))
    assert_same_rows(["a b", "c"], [("a b",), ("c",)], task_column=None)
    assert gram(alone(["A", "a", b"\xff", b"\xfe"]), lowercase=False).sum() == 4


def test_numbers_are_used_as_they_are(rng):
    values = rng.normal(size=(6, 3)) * (rng.random((6, 3)) < 0.7)
    tasks = np.arange(6) % 2
    table = np.column_stack([values, tasks])
    expected = values @ values.T * (1 + (tasks[:, None] == tasks))
    assert_allclose(gram(list(zip(values, tasks, strict=True))), expected)
    assert_allclose(gram(table, text_column=None, task_column=3), expected)
    for X in (table.tolist(), pd.DataFrame(table), pl.DataFrame(table), sp.coo_matrix(table)):
        assert_same_rows(X, table, text_column=slice(3), task_column=-1)


def test_columns_share_no_features():
    frame = pd.DataFrame({"to": [1, 1], "head": ["a", "b"], "body": ["b", "a"], "size": [2, 3]})
    actual = gram(frame, text_column=["head", "body", "size"], task_column="to")
    assert_allclose(actual, 2 * np.array([[6, 6], [6, 11]]))


def test_chunks_and_threads_change_nothing(rng):
    lengths = [*range(60), 70_000, *[5000] * 30]
    X = [(" ".join(map(str, rng.integers(3000, size=n))), n % 3) for n in lengths]
    whole = MultitaskHasher(8, n_jobs=3).transform(X)
    one_by_one = sp.vstack([MultitaskHasher(8, n_jobs=1).transform([row]) for row in X])
    assert_array_equal(whole.toarray(), one_by_one.toarray())
    assert whole.has_canonical_format
    assert whole.indices.dtype == np.int32


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        ("one text", {}, "single string"),
        (["a", "b"], {}, "task_column=None"),
        ([], {}, "0 samples"),
        ([("a", 1), ("b",)], {}, "equally long rows"),
        ([[1, 2], [3]], {"task_column": None}, "Tokens are strings"),
        (alone(["a", None]), {}, "sample 1 is None"),
        (alone([np.nan, "a"]), {}, "sample 0 is NaN"),
        (alone(["a", ["b", None]]), {}, "sample 1 is a list of NoneType and str"),
        (alone([{"a": np.inf}]), {}, "sample 0 has a value that is NaN or infinity"),
        (alone([{"a": [1]}]), {}, "not a number or a string"),
        (alone([[1, 2], [3]]), {}, "turn them into strings"),
        (alone([1.0, np.nan]), {}, "NaN"),
        ([("a", [1])], {}, "task id is unusable"),
        ([("a", object())], {}, "task id is unusable"),
        ([("a", 1)], {"text_column": 1}, "both in text_column and"),
        ([("a", 1)], {"text_column": "body"}, "must be a data frame"),
        ([("a", 1)], {"ngram_range": (2, 1)}, "low <= high"),
        ([("a", 1)], {"ngram_range": None}, "no features"),
        ([("a", 1)], {"n_bits": 31}, "n_bits"),
    ],
)
def test_bad_input(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        MultitaskHasher(**parameters).transform(X)


def test_in_a_pipeline():
    X = [("sale", "ann"), ("sale", "bo"), ("hello", "ann"), ("hello", "bo")]
    model = make_pipeline(MultitaskHasher(10), LinearSVC(C=10)).fit(X, [1, 0, 0, 0])
    assert model.predict(X).tolist() == [1, 0, 0, 0]


def test_check_estimator():
    hasher = MultitaskHasher(6, text_column=None, task_column=None)
    estimator_checks.check_estimator(hasher, on_skip=None)


@pytest.mark.parametrize("n_classes", [1, 3, 4, 17, 300])
def test_permutations(n_classes):
    table = permutations(n_classes)
    assert (np.sort(table, axis=1) == np.arange(n_classes)).all()
    # Two keys agree on a class as often as two random permutations do.
    assert (table[1:] == table[:-1]).sum(axis=1).mean() == pytest.approx(1, abs=0.25)
