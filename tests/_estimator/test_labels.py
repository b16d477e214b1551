"""Every classifier keeps its labels exactly, and names the row of a missing one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import gramian as g
from tests.catalogue import NETWORK, NODES, TEXTS, VECTORS

X = VECTORS[:12]
BIG = 2**53
CLASSIFIERS = [
    *((model, X) for model in (g.SVC(), g.NuSVC(), g.RampSVC(), g.KernelPerceptron())),
    *((model, X) for model in (g.KernelRidgeClassifier(), g.LinearSVC(), g.MKLClassifier())),
    (g.SVCCV(Cs=[1], cv=2), X),
    (g.GraphRegularizedClassifier(NETWORK), NODES[:12]),
    (g.HashedMultitaskClassifier(8, task_column=None), TEXTS[:12]),
]
each_classifier = pytest.mark.parametrize(
    ("model", "X"), CLASSIFIERS, ids=[type(model).__name__ for model, _ in CLASSIFIERS]
)


@each_classifier
def test_a_missing_label_is_refused_by_its_row(model, X):
    text, numbers = ["a", "b"] * 5 + ["a"], [0, 1] * 5 + [0]
    for y in (
        *([*text, missing] for missing in (np.nan, None, pd.NA)),
        [*numbers, np.nan],
        np.array([*numbers, np.nan]),
        *(pd.Series([*text, None], dtype=dtype) for dtype in (object, "string", "category")),
        pd.Series([*numbers, None], dtype="Int64"),
        pl.Series([*text, None]),
        pa.array([*numbers, None]),
    ):
        with pytest.raises(ValueError, match=r"missing value, first in row 11"):
            clone(model).fit(X, y)


@each_classifier
def test_labels_are_kept_exactly(model, X):
    for y, classes in (
        ([BIG, BIG + 1] * 6, [BIG, BIG + 1]),
        (pd.Series([BIG, BIG + 1] * 6, dtype="Int64"), [BIG, BIG + 1]),
        (pd.Series([BIG, BIG + 1] * 6, dtype="int64[pyarrow]"), [BIG, BIG + 1]),
        ([1, 2**63 + 1, 2**63 + 2] * 4, [1, 2**63 + 1, 2**63 + 2]),
        (["a", "a\0"] * 6, ["a", "a\0"]),
    ):
        fitted = clone(model).fit(X, y)
        assert fitted.classes_.tolist() == classes
        assert set(fitted.predict(X).tolist()) <= set(classes)


def test_text_and_numbers_are_not_merged():
    with pytest.raises(ValueError, match=r"row 1 is '1' and row 0 is 1\b"):
        g.SVC().fit(X, [1, "1", 2] * 4)


def test_integers_that_no_array_holds_are_refused():
    with pytest.raises(ValueError, match="in row 1 can't be kept exactly"):
        g.SVC().fit(X, [-1, 2**63 + 1, 2**63 + 2] * 4)


@pytest.mark.parametrize("model", [g.SVR(), g.LinearSVR(), g.KernelRidge()], ids=repr)
def test_a_missing_target_is_refused_by_its_row(model):
    with pytest.raises(ValueError, match="row 3"):
        clone(model).fit(X, pd.Series([1, 2, 3, None] * 3, dtype="Float64"))
