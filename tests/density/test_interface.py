"""KernelDensity as a scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gramian import KernelDensity
from tests.density.naive import KERNELS

X = np.random.default_rng(0).normal(size=(120, 2))


def test_check_estimator():
    check_estimator(KernelDensity(), on_skip=None)


def test_has_scikit_learns_parameters():
    assert KernelDensity().get_params() == neighbors.KernelDensity().get_params() | {"n_jobs": None}


@pytest.mark.parametrize("kernel", KERNELS)
def test_whole_weights_repeat_rows(kernel, rng):
    counts, model = rng.integers(4, size=len(X)), KernelDensity(kernel=kernel, bandwidth="scott")
    expected = model.fit(X.repeat(counts, axis=0)).score_samples(X)
    assert_allclose(model.fit(X, sample_weight=counts).score_samples(X), expected, 1e-12)


def test_other_weights_have_no_scale(rng):
    weights, model = rng.uniform(size=len(X)), KernelDensity(bandwidth="silverman")
    expected = model.fit(X[20:], sample_weight=weights[20:]).score_samples(X)
    weights[:20] = 0
    for unit in (1e-6, 1e6, 1e308):
        assert_allclose(model.fit(X, sample_weight=weights * unit).score_samples(X), expected)


def test_in_a_search_over_a_pipeline():
    grid = {"kerneldensity__bandwidth": [0.2, 0.5, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind()), grid, cv=3).fit(X)
        for kind in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_containers():
    expected = KernelDensity().fit(X).score_samples(X)
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    for data in (X.tolist(), frozen, pd.DataFrame(X), pl.DataFrame(X, ["a", "b"])):
        assert_array_equal(KernelDensity().fit(data).score_samples(data), expected)
    numbered = pd.DataFrame(X, columns=[5, 7])
    assert_array_equal(KernelDensity().fit(numbered).score_samples(numbered[[7, 5]]), expected)
    named = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="feature names"):
        KernelDensity().fit(named).score_samples(named[["b", "a"]])


def test_stays_as_it_was_fitted():
    data, weights, variances = X.copy(), np.ones(len(X)), np.array([1.0, 2.0])
    model = KernelDensity(metric="seuclidean", metric_params={"V": variances})
    expected = model.fit(data, sample_weight=weights).score_samples(X)
    model.fit(data, sample_weight=weights)
    data[:], weights[:9], variances[:] = 0, 5, 9
    with pytest.raises(ValueError, match="takes no"):
        model.set_params(kernel="tophat", bandwidth=3, metric="l1").fit(X)
    assert_array_equal(model.score_samples(X), expected)


def test_saving():
    model = KernelDensity(kernel="cosine", metric="mahalanobis", metric_params={"V": np.cov(X.T)})
    expected = model.fit(X).score_samples(X)
    assert isinstance(model.tree_, neighbors.BallTree)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["gramian.density.KernelDensity"])
    for copy in (pickle.loads(pickle.dumps(model)), loaded):
        assert_array_equal(copy.score_samples(X), expected)
        assert_array_equal(copy.sample(3, 0), model.sample(3, 0))


def test_the_tree_of_scikit_learn():
    assert not hasattr(KernelDensity(), "tree_")
    tree = KernelDensity().fit(X).tree_
    assert isinstance(tree, neighbors.KDTree)
    assert_array_equal(tree.data, X)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bandwidth": 0}, "'bandwidth' parameter"),
        ({"kernel": "rbf"}, "'kernel' parameter"),
        ({"metric": "cosine"}, "'metric' parameter"),
        ({"metric": "haversine", "algorithm": "kd_tree"}, "invalid metric"),
        ({"metric_params": {"p": 3}}, r"takes no \['p'\]"),
        ({"metric": "pyfunc"}, "needs metric_params"),
        ({"metric": "seuclidean"}, "needs one entry"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0]}}, "positive number for each"),
        ({"metric": "minkowski", "metric_params": {"p": 0}}, "positive number"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.ones((2, 2))}}, "positive definite"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(3)}}, "2 x 2"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**parameters).fit(X)


def test_degrees_are_noticed():
    with pytest.warns(UserWarning, match="np.radians"):
        KernelDensity(metric="haversine").fit([[48.9, 2.4]])


def test_bad_calls():
    with pytest.raises(NotFittedError):
        KernelDensity().sample()
    with pytest.raises(TypeError, match="toarray"):
        KernelDensity().fit(sp.csr_array(X))
    with pytest.raises(ValueError, match="latitude and longitude"):
        KernelDensity(metric="haversine").fit(np.ones((3, 3)))
    with pytest.raises(ValueError, match="n_samples"):
        KernelDensity().fit(X).sample(-1)
    with pytest.raises(ValueError, match="no probability density"):
        KernelDensity(metric="hamming").fit(X).sample()
    with pytest.raises(ValueError, match="overflows"):
        KernelDensity(bandwidth=1e-100).fit(X).score_samples(X * 1e300)
