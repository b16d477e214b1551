"""Rows and columns that have names are matched by them, or refused."""

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gramian import KernelRidge, LinearSVR, distributed
from gramian.kernels import RBF, Linear, OnColumns

RNG = np.random.default_rng(0)
D = pd.DataFrame(RNG.normal(size=(60, 3)), columns=list("abc"))
S = D.sample(frac=1, random_state=0)
NAMED, TWICE = S.rename(index="row {}".format), S.rename(index=lambda row: row // 2)
RIDGE = KernelRidge(1e-6, n_centers=10, random_state=0)


def lazy(frame, **options):
    return dd.from_pandas(frame, npartitions=2, **options)


def assert_learns_a(data, estimator=RIDGE):
    model = distributed.fit(estimator, data)
    assert_allclose(model.predict(D), D.a, atol=0.05)


def test_a_shuffled_frame_beside_its_own_column(client):
    assert_learns_a((lazy(S), S.a), LinearSVR(tol=0.01))


def test_an_array_from_a_sorted_frame_is_refused_beside_the_shuffled_column(client):
    with pytest.raises(ValueError, match="lost its data frame's index"):
        distributed.fit(RIDGE, (lazy(S).to_dask_array(lengths=True), S.a))
    model = distributed.fit(RIDGE, (da.from_array(S.to_numpy(), 30), S.a))
    assert_allclose(model.predict(D.to_numpy()), D.a, atol=0.05)


PAIRED = {
    "series": lambda: (lazy(NAMED), NAMED.a),
    "lazy y": lambda: (NAMED, lazy(NAMED.a)),
    "both lazy": lambda: (lazy(TWICE), lazy(TWICE.a)),
    "weights": lambda: (lazy(S), lazy(S.a.where(S.b > 0, 9)), (S.b > 0) * 1.0),
    "shuffled by Dask": lambda: (lazy(NAMED).shuffle("b"), NAMED.a),
    "not sorted": lambda: (lazy(S, sort=False), S.a.to_numpy()),
    "in order": lambda: (lazy(D), da.from_array(D.a.to_numpy(), 30)),
    "in memory": lambda: (NAMED, NAMED.a.sort_values()),
    "no names": lambda: (NAMED, pd.Series(S.a.to_numpy())),
    "as from files": lambda: (lazy(D).reset_index(drop=True), D.a),
    "columns": lambda: [(D[:30], D.a[:30]), (D[30:][list("cab")], D.a[30:])],
    "polars": lambda: [(pl.from_pandas(D[list(names)]), D.a) for names in ("abc", "cab")],
}
UNPAIRED = {
    "array": lambda: (lazy(S), S.a.to_numpy()),
    "Dask array": lambda: (lazy(S), da.from_array(S.a.to_numpy(), 30)),
    "bag": lambda: (lazy(S), db.from_sequence(S.a.tolist(), npartitions=2)),
    "weights": lambda: (lazy(S), lazy(S.a), np.arange(60.0)),
    "new index": lambda: (lazy(D).set_index("b"), D.a.to_numpy()),
    "repeated names": lambda: (lazy(TWICE), TWICE.a),
    "other partitions": lambda: (lazy(S), lazy(S.a, sort=False)),
    "names or positions": lambda: (lazy(S.reset_index(drop=True)), S.a),
    "other names": lambda: (NAMED, S.a + pd.Series(0, S.index)),
}


@pytest.mark.parametrize("case", PAIRED)
def test_rows_and_columns_are_matched(case, client):
    assert_learns_a(PAIRED[case]())


@pytest.mark.parametrize("case", UNPAIRED)
def test_rows_that_cannot_be_paired_are_refused(case, client):
    with pytest.raises(ValueError, match="can't be paired"):
        distributed.fit(RIDGE, UNPAIRED[case]())


def test_numbered_columns_and_those_of_the_targets(client):
    X, y = D.set_axis([0, 1, 2], axis=1), D[["a", "b"]]
    model = distributed.fit(RIDGE, [(X, y), (X[[2, 0, 1]], y[["b", "a"]])])
    assert_allclose(model.predict(X), y, atol=0.01)
    with pytest.raises(ValueError, match=r"same columns, but only one has \['z', 'c'\]"):
        distributed.fit(RIDGE, [(D, D.a), (D.rename(columns={"c": "z"}), D.a)])


@pytest.mark.parametrize("wrap", [pd.DataFrame, lazy, pl.from_pandas])
def test_gram_matches_columns(wrap):
    def gram(kernel, X):
        return distributed.gram(kernel, wrap(X), wrap(D)).compute(scheduler="synchronous")

    assert_allclose(gram(RBF(), D[list("cba")]), RBF()(D.to_numpy()))
    picking = OnColumns(Linear(), ["a"]) + 2 * OnColumns(Linear(), ["b"])
    assert_allclose(gram(picking, D[list("ba")]), np.outer(D.a, D.a) + 2 * np.outer(D.b, D.b))
    for kernel in (RBF(), picking + RBF()):
        with pytest.raises(ValueError, match="same columns"):
            gram(kernel, D.rename(columns={"c": "z"}))
