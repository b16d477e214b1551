import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian import RankingSVM
from tests.structured import exhaustive, outputs
from tests.structured.corpora import mq2008

TRUTH = np.array([0.8, -0.6, 0.0])


def documents(rng, n_queries, size, noise=0.7):
    """Each query has its own offset, so that pooling them would mislead."""
    qid = rng.permutation(np.arange(n_queries * size) % n_queries)
    X = rng.normal(size=(len(qid), 3))
    y = np.digitize(rng.normal(X @ TRUTH, noise), [0.5, 1.5])
    return X + 3 * rng.normal(size=(n_queries, 3))[qid], y, qid


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient"])
@pytest.mark.parametrize("k", [2, 10])
def test_solves_the_programme_over_all_rankings(solver, k, rng):
    X, y, qid = documents(rng, 5, 5)
    model = RankingSVM(k, solver=solver, tol=0.01 if solver == "subgradient" else 1e-6)
    model.fit(X, y, qid=qid)
    groups, loss = [], 0
    for rows in (qid == query for query in range(5) if np.ptp(y[qid == query])):
        gains = 2.0 ** y[rows] - 1
        gains /= (-np.sort(-gains) / np.log2(np.arange(5) + 2))[:k].sum()
        drops = (gains[:, None] - gains)[gains[:, None] > gains]
        every = outputs.rankings(gains, k, 1 / len(drops), 0.5 / drops.sum())
        losses, leads = map(np.array, zip(*every, strict=True))
        groups.append((losses, -leads @ X[rows]))
        loss += 1 - model.score(X[rows], y[rows], qid=qid[rows])
    exhaustive.assert_solves(model, model.coef_, groups, 1.0)
    assert model.objective_ - model.coef_ @ model.coef_ / 2 >= loss


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_score_equals_scikit_learns_ndcg_with_ties(seed, k):
    rng = np.random.default_rng(seed)
    model = RankingSVM(k).fit([[0], [1]], [0, 1], qid=[0, 0])
    X, y, qid = rng.integers(3, size=(24, 1)), rng.poisson(0.4, 24), rng.permutation(24) % 4
    each = [ndcg_score([2.0 ** y[qid == q] - 1], [X[qid == q, 0]], k=k) for q in range(4)]
    assert model.score(X, y, qid=qid) == pytest.approx(np.mean(each))
    weighted = model.score(X, y, qid=qid, sample_weight=qid)
    assert weighted == pytest.approx(np.average(each, weights=range(4)))


def test_score_of_unusual_queries():
    model = RankingSVM().fit([[0], [1]], [0, 1], qid=[0, 0])
    assert model.score([[1], [2], [3]], [0, 0, 1], qid=[1, 1, "1"]) == 0.5
    assert model.score([[1], [2]], [5000, 0], qid=[0, 0]) == pytest.approx(1 / np.log2(3))


def test_every_form_of_input_gives_one_model(rng):
    X, y, qid = documents(rng, 10, 8)
    expected, order = RankingSVM(tol=1e-9).fit(X, y, qid=qid).coef_, rng.permutation(80)
    names = np.array([f"query {q * 7}" for q in qid])
    for arguments in [
        (X[order], y[order], qid[order]),
        (sp.csr_array(X), y, names),
        (X + 1e5, y.tolist(), names.tolist()),
        (pd.DataFrame(X), pd.Series(y), pd.Series(names, dtype="category")),
        (X, np.column_stack([y, qid])),
        (X, np.column_stack([y, names])),
        (X, pd.DataFrame({"grade": y, "query": names})),
        # Queries with nothing relevant, or with one document, teach nothing.
        (np.r_[X, X[:4]], np.r_[y, 0, 0, 0, 2], np.r_[qid, -1, -1, -1, -2]),
        (np.r_[X, X[:4]], np.r_[y, 2, 2, 2, 2], np.r_[qid, 0, 1, 2, 3], np.arange(84) < 80),
    ]:
        assert_allclose(RankingSVM(tol=1e-9).fit(*arguments).coef_, expected, atol=1e-3)
    twice = RankingSVM(tol=1e-9).fit(X, y, qid, sample_weight=1 + (qid == 0))
    rows = np.r_[np.arange(80), np.flatnonzero(qid == 0)]
    repeated = RankingSVM(tol=1e-9).fit(X[rows], y[rows], np.r_[qid, [10] * 8])
    assert_allclose(twice.coef_, repeated.coef_, atol=1e-3)


@pytest.mark.parametrize("surrogate", ["hinge", "ramp"])
def test_learns_from_long_noisy_queries(surrogate, rng):
    X, y, qid = documents(rng, 3, 3000, noise=2)
    w = RankingSVM(surrogate=surrogate).fit(X, y, qid=qid).coef_
    assert w @ TRUTH / np.linalg.norm(w) > 0.97


def test_model_selection(rng):
    X, y, qid = documents(rng, 12, 10)
    folds, pipeline = GroupKFold(3), make_pipeline(StandardScaler(), RankingSVM())
    expected = []
    for train, test in folds.split(X, y, qid):
        pipeline.fit(X[train], y[train], rankingsvm__qid=qid[train])
        expected.append(pipeline[1].score(pipeline[0].transform(X[test]), y[test], qid[test]))
    both = np.column_stack([y, qid])
    assert_allclose(cross_val_score(pipeline, X, both, groups=qid, cv=folds), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        metadata = {"qid": qid, "groups": qid}
        assert_allclose(cross_val_score(pipeline, X, y, cv=folds, params=metadata), expected)
        search = GridSearchCV(pipeline, {"rankingsvm__C": [1.0]}, cv=folds).fit(X, y, **metadata)
        assert search.best_score_ == pytest.approx(np.mean(expected))
        assert search.score(X, y, qid=qid) > 0.7
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(RankingSVM(), X, y, params={"qid": qid}, error_score="raise")
    with pytest.warns(UserWarning, match="one query"):
        assert RankingSVM().fit(X, y).score(X, y) > 0


@pytest.mark.parametrize(
    ("y", "qid", "message"),
    [
        ([0, 1, -1], [0, 0, 0], "count from 0"),
        ([0, 1, np.nan], [0, 0, 0], "NaN"),
        ([0, 1, 2], [0, 0], "each of the 3 rows"),
        ([0, 1, 2], [0, 0, None], "missing for row 2"),
        ([0, 1, 2], np.array([0, np.nan, 0]), "missing for row 1"),
        ([0, 1, 2], [0, 1, 2], "nothing to learn"),
        ([[0, 0]] * 3, [0, 0, 0], "not both"),
        (np.array([[0.0, 2**60]] * 3), None, "too large"),
    ],
)
def test_bad_input_is_named(y, qid, message):
    with pytest.raises(ValueError, match=message):
        RankingSVM().fit(np.eye(3), y, qid=qid)


def test_mq2008(data):
    train, test = mq2008(data)
    assert RankingSVM().fit(*train).score(*test) >= 0.475
