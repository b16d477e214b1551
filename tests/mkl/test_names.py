"""Columns that have names are found by them, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gramian import MKLClassifier
from tests.svm.common import gaussian, problem


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_views_find_their_columns(frame):
    X, y = problem(MKLClassifier(), 40, n_features=3)
    columns = dict(zip("abc", X.T, strict=True))
    model = MKLClassifier([("x", "rbf", ["c", "a"]), ("y", "linear", "b")], probability=True)
    expected = model.fit(frame(columns), y).decision_function(frame(columns))
    backwards = frame(dict(reversed(columns.items())))
    with pytest.raises(ValueError, match="same order"):
        model.predict(backwards)
    assert_allclose(model.fit(backwards, y).decision_function(backwards), expected)


def test_precomputed_frames_must_name_the_samples_alike():
    X, y = problem(MKLClassifier(), 20)
    names = [f"sample {i}" for i in range(20)]
    first, second = (pd.DataFrame(K, names, names) for K in (gaussian(X, X), X @ X.T))
    model = MKLClassifier("precomputed")
    with pytest.raises(ValueError, match="same order"):
        model.fit([first, second.iloc[::-1, ::-1]], y)
    assert np.mean(model.fit([first, second], y).predict([first, second]) == y) > 0.8
    with pytest.raises(ValueError, match="same order"):
        model.predict([first.iloc[:, ::-1], second.iloc[:, ::-1]])


def test_the_learned_kernel_knows_the_training_columns():
    X, y = problem(MKLClassifier(), 40, n_features=3)
    frame = pd.DataFrame(X, columns=list("abc"))
    kernel = MKLClassifier([("x", "rbf", [0, 1]), ("y", "linear", 2)]).fit(frame, y).kernel_
    assert_allclose(kernel(frame[list("cab")]), kernel(frame))
