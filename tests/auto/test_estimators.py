"""What the estimators promise about their models."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.callback import ScoringMonitor
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from gramian import SVR, AutoKernelClassifier, AutoKernelRegressor, KernelRidge
from gramian._solvers.metric import experts, learning
from gramian.kernels import check_kernel
from tests.auto.common import X_TEST, Y_TEST, X, Y, fitted


@pytest.mark.parametrize("model", [AutoKernelClassifier(), AutoKernelRegressor()], ids=str)
def test_check_estimator(model, monkeypatch):
    # These checks fit a hundred times, and don't depend on how well the kernel is learned.
    monkeypatch.setattr(learning, "_STEPS", (2, 2))
    estimator_checks.check_estimator(model, on_skip=None)


def test_units_order_of_rows_and_scale_of_weights_do_not_matter(model):
    def moved(frame):
        return frame.assign(area=frame["area"] * 1e-6, junk=frame["junk"] * 1e3 + 1e5)

    other = fitted(moved(X)[::-1], 1e9 * Y[::-1] + 1e12, sample_weight=1e-6)
    assert_allclose((other.predict(moved(X_TEST)) - 1e12) / 1e9, model.predict(X_TEST), atol=1e-5)


def test_weights_and_copies_are_the_same(model, rng):
    counts = rng.integers(0, 4, 60)
    ids = rng.permutation(np.repeat(np.arange(60), counts))
    expected = fitted(X, sample_weight=counts).predict(X_TEST)
    assert_allclose(fitted(X.iloc[ids], Y[ids]).predict(X_TEST), expected, atol=1e-6)
    twice = fitted(pd.concat([X, X]), np.tile(Y, 2))
    assert_allclose(twice.predict(X_TEST), model.predict(X_TEST), atol=1e-6)


def test_weights_decide_between_rows_that_disagree(rng):
    x, side = rng.normal(size=(120, 1)), np.arange(120) % 2
    model = fitted(x, x[:, 0] * (2 * side - 1), sample_weight=np.where(side, 100, 1))
    assert model.score(x, x[:, 0]) > 0.95


def test_equal_rows_of_a_discrete_table_are_observations(rng):
    x = rng.integers(0, 2, (120, 2))
    y = x[:, 0] ^ x[:, 1]
    assert AutoKernelClassifier().fit(x, y).predict_proba(x)[np.arange(120), y].min() > 0.95


def test_many_copies_of_measurements_are_still_weights(rng):
    x, y = make_friedman1(40, noise=1, random_state=0)
    counts = rng.integers(5, 20, 40)
    repeated = fitted(x.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(repeated.predict(1 - x), fitted(x, y, sample_weight=counts).predict(1 - x))


def test_a_table_of_counts_is_the_rows_that_it_counts(rng):
    x = rng.integers(0, 2, (160, 2))
    y = rng.random(160) < 0.2 + 0.6 * x[:, 0]
    cells, counts = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    expected = AutoKernelClassifier().fit(x, y).predict_proba(x)
    counted = AutoKernelClassifier().fit(cells[:, :2], cells[:, 2], sample_weight=counts)
    assert_allclose(counted.predict_proba(x), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [["kind"], ["kind", "code"]], ids=str)
def test_a_label_that_is_a_function_of_one_category_is_looked_up(columns):
    codes = np.arange(120) % 30
    names = [[f"{column} {code}" for column in columns] for code in codes]
    assert AutoKernelClassifier().fit(names, codes % 7).score(names, codes % 7) == 1


def test_threads_do_not_change_the_model():
    x, y = make_friedman1(300, random_state=0)
    one, three = (AutoKernelRegressor(n_jobs=n).fit(x, y).predict(x[::-1] * 0.9) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize("size", [500, 1000])
def test_probabilities_are_calibrated_with_a_rare_class(rng, size):
    x = rng.normal(size=(4000, 3))
    odds = np.exp([2 * x[:, 0], 2 * x[:, 1], x[:, 0] + x[:, 1] - 3]).T
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = rng.multinomial(1, truth).argmax(axis=1)
    found = AutoKernelClassifier().fit(x[:size], y[:size]).predict_proba(x[size:])
    # Among the cases that are given about the same probability, that is the true one on average.
    bins = (5 * found.ravel()).astype(int)
    gaps = np.bincount(bins, (found - truth[size:]).ravel())
    assert np.abs(gaps).sum() / len(bins) < 0.03
    assert np.abs(found - truth[size:]).mean() < np.abs(truth - truth.mean(axis=0)).mean() / 3
    assert found[:, 2].mean() == pytest.approx(truth[:, 2].mean(), rel=0.5)


def test_a_hundred_classes_one_of_one_row_and_one_without_weight():
    x, y = make_blobs([4] * 99 + [1], 5, cluster_std=0.1, shuffle=False, random_state=0)
    train = np.arange(len(y)) % 2 == 0
    model = AutoKernelClassifier().fit(x[train], y[train], sample_weight=y[train] != 3)
    assert model.score(x[y != 3], y[y != 3]) > 0.97
    assert model.predict_proba(x).shape == (397, 100)
    assert not model.predict_proba(x)[:, 3].any()


@pytest.mark.parametrize("size", [2, 10])
def test_tiny_tables(size):
    x, y = np.arange(size)[:, None], np.where(np.arange(size) < size / 2, "low", "high")
    assert AutoKernelClassifier().fit(x, y).predict([[-1], [size]]).tolist() == ["low", "high"]


def test_regions_are_nearly_as_good_as_the_exact_fit(monkeypatch):
    monkeypatch.setattr(learning, "_STEPS", (10, 10))
    x, y = make_friedman1(1400, 5, noise=0.3, random_state=0)
    exact = 1 - fitted(x[:900], y[:900]).score(x[900:], y[900:])
    for name, size in {"EXACT_SIZE": 500, "_CENTERS": 100, "_REGION": 150, "_SOLVED": 350}.items():
        monkeypatch.setattr(experts, name, size)
    model = pickle.loads(pickle.dumps(fitted(x[:900], y[:900])))
    assert 0 < abs(1 - model.score(x[900:], y[900:]) - exact) < 0.3 * exact
    assert_allclose(model.predict(x[-1:]), model.predict(x)[-1])
    high = y > np.median(y)
    chances = AutoKernelClassifier().fit(x[:900], high[:900]).predict_proba(x[900:])
    assert np.mean((chances[:, 1] - high[900:]) ** 2) < 0.06


def test_the_kernel_is_the_models_own_and_works_elsewhere(model):
    kernel = model.kernel_
    check_kernel(kernel, X)
    assert_array_equal(clone(kernel)(X[X.columns[::-1]]), kernel(X))
    dual = np.linalg.solve(kernel(X) + 1 + model.alpha_ * np.eye(60), Y - Y.mean())
    expected = np.clip((kernel(X_TEST, X) + 1) @ dual + Y.mean(), Y.min(), Y.max())
    assert_allclose(model.predict(X_TEST), expected, atol=1e-3)
    for other in (KernelRidge(model.alpha_, kernel=kernel), SVR(kernel=kernel, C=10)):
        assert clone(other).fit(X, Y).score(X_TEST, Y_TEST) > 0.8


def test_the_kernel_does_not_give_away_its_training_targets(rng):
    shop, size = rng.integers(0, 60, 300), rng.normal(size=300)
    y = rng.normal(size=60)[shop] + size + rng.normal(size=300)
    frame = pd.DataFrame({"shop": pd.Categorical(shop), "size": size})
    (train, test), y = (frame[:150], frame[150:]), y[:150]
    model = fitted(train, y)
    kernel = skops.io.loads(skops.io.dumps(model.kernel_), ["gramian.auto.TableKernel"])
    dual = np.linalg.solve(kernel(train) + 1 + model.alpha_ * np.eye(150), y - y.mean())
    expected = np.clip((kernel(test, train) + 1) @ dual + y.mean(), y.min(), y.max())
    assert_allclose(model.predict(test), expected, atol=1e-3)


def test_saved_as_plain_arrays(model):
    archive = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=archive)
    assert trusted == ["gramian.auto.AutoKernelRegressor", "gramian.auto.TableKernel"]
    assert_array_equal(skops.io.loads(archive, trusted).predict(X_TEST), model.predict(X_TEST))
    assert b"gramian" not in pickle.dumps(model.feature_importances_)


def test_in_a_pipeline_in_a_search():
    x, y = make_friedman1(60, random_state=0)
    pipeline = make_pipeline(SelectFromModel(AutoKernelRegressor()), AutoKernelRegressor())
    search = GridSearchCV(pipeline, {"autokernelregressor__random_state": [1]}, cv=2).fit(x, y)
    assert search.best_estimator_[0].get_support()[3]


def test_callbacks_see_the_fit_and_leave_it_alone(model):
    watched = AutoKernelRegressor().set_callbacks(monitor := ScoringMonitor(scoring="r2"))
    assert_array_equal(watched.fit(X, Y).predict(X_TEST), model.predict(X_TEST))
    assert len(monitor.get_logs().data) > 3
