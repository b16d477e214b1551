"""What a container says about its rows is not lost: their names, and the gaps in them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian as g

X = np.random.default_rng(0).normal(size=(12, 2))
Y = np.arange(12) % 2
MODELS = [g.SVC(), g.SVR(), g.KernelRidge(), g.LinearSVC(), g.MKLClassifier()]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@each_model
def test_a_gap_in_a_chunked_dictionary_column_is_refused(model):
    column = pa.chunked_array([pa.array([1, 2] * 5 + [1, None]).dictionary_encode()])
    for arguments in [(X, column), (X, Y, column), (pa.table({"a": X[:, 0], "b": column}), Y)]:
        with pytest.raises(ValueError, match="NaN"):
            clone(model).fit(*arguments)


def test_a_gap_in_a_chunked_dictionary_of_queries_is_refused():
    queries = pa.chunked_array([pa.array(["a"] * 11 + [None]).dictionary_encode()])
    with pytest.raises(ValueError, match="row 11"):
        g.RankingSVM().fit(X, Y, qid=queries)


@each_model
def test_the_same_index_in_another_order_is_refused(model):
    frame = pd.DataFrame(X, index=list("abcdefghijkl"))
    y = pd.Series(Y, frame.index)
    with pytest.raises(ValueError, match="in another order"):
        clone(model).fit(frame, y[::-1])
    with pytest.raises(ValueError, match="in another order"):
        clone(model).fit(X=frame, y=y, sample_weight=y[::-1] + 1)
    clone(model).fit(frame[::-1], y[::-1])
    clone(model).fit(frame, pd.Series(Y))


def test_an_index_that_may_be_positions_only_warns():
    with pytest.warns(UserWarning, match="in another order"):
        model = g.SVR().fit(pd.DataFrame(X, index=np.arange(12)[::-1]), pd.Series(Y))
    assert_allclose(model.predict(X), g.SVR().fit(X, Y).predict(X))


def test_sequences_may_be_the_nested_arrays_that_pandas_reads_from_parquet():
    sequences, tags = X.reshape(3, 4, 2).tolist(), Y.reshape(3, 4).tolist()
    model = g.SequenceSVM().fit(pa.array(sequences).to_pandas(), tags)
    assert_allclose(model.coef_, g.SequenceSVM().fit(sequences, tags).coef_)
