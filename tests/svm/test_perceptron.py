import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron

from gramian import KernelPerceptron
from gramian.kernels import RBF, OnColumns
from tests.svm.common import gaussian, problem


@given(st.integers(3, 600), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_linear_equals_scikit_learns_perceptron(n, n_epochs, fit_intercept, seed):
    X, y = problem(KernelPerceptron(), n, seed=seed)
    options = {"max_iter": n_epochs, "shuffle": False, "fit_intercept": fit_intercept}
    ours = KernelPerceptron(kernel="linear", **options).fit(X, y)
    theirs = Perceptron(tol=None, **options).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


def test_multiclass_equals_the_definition():
    X, y = problem(KernelPerceptron(), 600, n_classes=4)
    K, coefficients = gaussian(X, X) + 1, np.zeros((600, 4))
    mistakes = 0
    for i in [*range(600)] * 2:
        scores = K[i] @ coefficients
        rival = np.where(np.arange(4) == y[i], -np.inf, scores).argmax()
        if scores[rival] >= scores[y[i]]:
            coefficients[i, [y[i], rival]] += [1, -1]
            mistakes += 1
    model = KernelPerceptron(gamma=0.3, max_iter=2, shuffle=False).fit(X, y)
    assert_allclose(model.decision_function(X), K @ coefficients, atol=1e-9)
    assert model.n_mistakes_ == mistakes


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix, pd.DataFrame, pl.DataFrame, list])
@pytest.mark.parametrize("kernel", [RBF(0.3), OnColumns(RBF(0.3), [0, 3])], ids=["all", "some"])
def test_batches_equal_one_pass(container, kernel):
    X, y = problem(KernelPerceptron(), 300, n_classes=3)
    whole = KernelPerceptron(kernel=kernel, max_iter=1, shuffle=False).fit(X, y)
    model = KernelPerceptron(kernel=kernel)
    for batch in np.split(np.arange(300), [1, 100, 101]):
        model.partial_fit(container(X[batch]), y[batch], classes=[0, 1, 2])
    assert_allclose(model.decision_function(container(X)), whole.decision_function(X), atol=1e-9)
    assert_array_equal(model.support_, whole.support_)
    assert (model.n_samples_seen_, model.n_mistakes_) == (300, whole.n_mistakes_)


def test_a_model_of_format_1_goes_on_learning():
    X, y = problem(KernelPerceptron(), 50)
    model, old = KernelPerceptron().fit(X, y), KernelPerceptron()
    state = model.__getstate__() | {"_format_version": 1}
    del state["intercept_scaling_"]
    old.__setstate__(state)
    assert_array_equal(old.partial_fit(X, 1 - y).intercept_, model.partial_fit(X, 1 - y).intercept_)


def test_stops_once_the_data_is_separated():
    X, y = problem(KernelPerceptron(), 200)
    model = KernelPerceptron(gamma=5.0, max_iter=500).fit(X, y)
    assert model.score(X, y) == 1
    assert model.n_iter_ < 500


def test_a_bad_batch_leaves_the_model_alone():
    X, y = problem(KernelPerceptron(), 50)
    with pytest.raises(ValueError, match="classes must be passed"):
        KernelPerceptron().partial_fit(X, y)
    model = KernelPerceptron().partial_fit(X, y, classes=[0, 1])
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=r"labels \[2\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="differs"):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert_array_equal(model.decision_function(X), before)
    with pytest.raises(ValueError, match="precomputed"):
        KernelPerceptron(kernel="precomputed").fit(X @ X.T, y).partial_fit(X @ X.T, y)


def test_warns_where_the_distance_from_zero_stalls_it(rng):
    X = rng.normal(size=(50, 2))
    with pytest.warns(ConvergenceWarning, match="Centre them"):
        KernelPerceptron(kernel="linear").fit(X + 1e4, X[:, 0] > 0)
