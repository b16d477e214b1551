"""The estimators among scikit-learn's tools, and the pitfalls of solvers."""

import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_info

from gramian.linear import LinearSVC, LinearSVR
from tests.linear.reference import LOSSES, machine, problem


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [LinearSVC(tol=1e-13, max_iter=15, n_jobs=1), LinearSVR(tol=1e-15, max_iter=60)],
    ids=repr,
)
def test_check_estimator(model):
    estimator_checks.check_estimator(model, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
def test_integer_weights_repeat_rows(multi_class, class_weight, rng):
    X, y = problem(n_classes=3)
    weights = rng.integers(3, size=len(y))
    model = LinearSVC(C=0.1, multi_class=multi_class, class_weight=class_weight, tol=1e-10)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.fit(X, y, weights).coef_, repeated.coef_, atol=1e-4)


@pytest.mark.parametrize("parameters", [{"loss": "logistic"}, {"multi_class": "crammer_singer"}])
def test_a_class_without_weight_is_never_predicted(parameters):
    X, y = problem(n_classes=3)
    model = LinearSVC(C=0.1, fit_intercept=False, tol=1e-8, **parameters)
    expected = clone(model).fit(X[y != 1], y[y != 1]).predict(X)
    assert_array_equal(model.fit(X, y, y != 1).predict(X), expected)
    assert_array_equal(model.set_params(class_weight={1: 0}).fit(X, y).predict(X), expected)
    assert model.decision_function(X).shape == (len(y), 3)
    assert not getattr(model, "predict_proba", lambda X: 0 * X)(X)[:, 1].any()


@pytest.mark.parametrize("loss", LOSSES)
def test_degenerate_data(loss):
    for X in (np.ones((4, 2)), np.zeros((4, 2)), sp.csr_array((4, 2))):
        for penalty in ("l1", "l2"):
            model = machine(loss, penalty=penalty, fit_intercept=False).fit(X, [-1, 1, -1, 1])
            assert_allclose(model.coef_, 0, atol=0.02)
    assert np.sign(machine(loss).fit([[-1], [1]], [-1, 1]).predict([[-2], [2]])).tolist() == [-1, 1]


def test_targets_inside_the_tube():
    X, y = problem("epsilon_insensitive")
    model = LinearSVR(epsilon=100).fit(X, y)
    assert (model.objective_, model.duality_gap_, model.coef_.any()) == (0, 0, False)


def test_hopeless_scales_end_with_a_warning_or_an_error(rng):
    X, y = rng.normal(size=(60, 3)), rng.integers(2, size=60)
    with pytest.warns(ConvergenceWarning, match="scaling"):
        assert np.isfinite(machine("hinge", max_iter=50).fit(1e20 * (X + 1e5), y).coef_).all()
    with pytest.raises(ValueError, match="overflows"):
        LinearSVC().fit(X * 1e200, y)
    with pytest.raises(ValueError, match="overflows"):
        machine("squared_epsilon_insensitive").fit(X, y * 1e200)


def test_odd_layouts_are_accepted_and_left_unchanged():
    X, y = problem()
    X = X.astype(np.float32).astype(float)
    expected, plain = machine("squared_hinge", tol=1e-12).fit(X, y).coef_, sp.csr_array(X[:, ::-1])
    arrays = (plain.data.repeat(2) / 2, 11 - plain.indices.repeat(2).astype(np.int64))
    messy = sp.csr_array((*arrays, 2 * plain.indptr.astype(np.int64)), X.shape)
    before, frozen = messy.indices.copy(), X.copy()
    frozen.flags.writeable = False
    for layout in (messy, sp.csc_matrix(X), np.asfortranarray(X), X.astype(np.float32), frozen):
        assert_allclose(machine("squared_hinge", tol=1e-12).fit(layout, y).coef_, expected, 1e-4)
    assert_array_equal(messy.indices, before)


def test_a_seed_fixes_the_result_for_any_threads():
    X, y = problem(n_classes=4)
    limits = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda n: machine("hinge", C=30, n_jobs=n).fit(X, y), [1, 2, 3]))
    assert all(np.array_equal(model.coef_, models[0].coef_) for model in models)
    assert threadpool_info() == limits


@pytest.mark.parametrize("parameters", [{}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}])
def test_warm_start(parameters):
    X, y = problem(n_classes=3)
    model = LinearSVC(C=0.1, random_state=0, **parameters).fit(X, y)
    assert model.n_iter_ > 1
    assert model.set_params(warm_start=True).fit(X, y).n_iter_ <= 1
    for C, data in [(0.3, (X, y)), (0.05, (X[:99], y[:99])), (0.1, (X[:, :5], y % 2))]:
        model.set_params(C=C).fit(*data)
        assert model.objective_ == pytest.approx(clone(model).fit(*data).objective_, rel=2e-4)


def test_record_of_convergence(capsys):
    X, y = problem(n_classes=3)
    model = machine("hinge", verbose=1).fit(X, y)
    assert capsys.readouterr().out.count("relative gap") == 3
    record = model.convergence_
    assert {len(part) for part in record.values()} == {model.n_iter_}
    assert (record["gap"][-1], record["objective"][-1]) == (model.duality_gap_, model.objective_)
    for max_iter in (0, 1):
        with pytest.warns(ConvergenceWarning, match="max_iter"):
            assert model.set_params(max_iter=max_iter).fit(X, y).n_iter_ == max_iter


class StopAtOnce:
    def __init__(self):
        self.models = []

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.models.append(fitted_estimator)
        return True


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cache_size", [None, 0.005, 200])
def test_a_callback_sees_the_model_and_can_stop_the_fit(cache_size, n_classes):
    X, y = problem(n_classes=n_classes)
    model = machine("hinge", cache_size=cache_size or 1).set_callbacks(callback := StopAtOnce())
    model.fit_stream([(X, y)]) if cache_size else model.fit(X, y)
    assert len(callback.models) == 2
    assert model.duality_gap_ > model.tol
    assert callback.models[0].predict(X).shape == y.shape


@pytest.mark.parametrize("loss", ["logistic", "epsilon_insensitive"])
def test_saved_models_name_public_paths_only(loss):
    X, y = problem(loss)
    model = machine(loss).fit_stream([(X, y)])
    saved = pickle.dumps(model)
    names = [text for _, text, _ in pickletools.genops(saved) if "gramian" in str(text)[:8]]
    assert names == ["gramian.linear"]
    trusted = [f"gramian.linear.{type(model).__name__}"]
    for loaded in (pickle.loads(saved), skops.io.loads(skops.io.dumps(model), trusted=trusted)):
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert loaded.set_params(warm_start=True).fit(X, y).objective_ <= model.objective_ * 1.00001


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=repr)
def test_weights_that_cannot_fit_are_refused(model, tmp_path, limit_memory):
    limit_memory(1e10)
    for index, message in [(2 * 10**9, "limit .* is 1,073,741,824"), (10**9, "10.0 GB of memory")]:
        X = sp.csr_array(([1.0, 1.0], [index - 1, 0], [0, 1, 2]))
        (tmp_path / "wide").write_text(f"1 {index}:1\n0 1:1\n")
        with pytest.raises(MemoryError, match=message):
            model.fit(X, [1, 0])
        for source in (tmp_path / "wide", [(X, [1, 0])]):
            with pytest.raises(MemoryError, match=message):
                model.fit_stream(source)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LinearSVC(l1_ratio=0.9), "l1_ratio"),
        (LinearSVC(fit_intercept=False, intercept_scaling=9), "intercept_scaling"),
        (LinearSVC("l1", multi_class="crammer_singer", C=0.1), "penalty"),
        (LinearSVC(loss="logistic", multi_class="crammer_singer", C=0.1), "loss"),
        (LinearSVR(intercept_scaling=9), "intercept_scaling"),
    ],
)
def test_a_parameter_without_effect_warns(model, name):
    with pytest.warns(UserWarning, match=f"{name}=.* has no effect"):
        model.fit(*problem())


@pytest.mark.parametrize("shares", [[0.95, 0.05], [0.8, 0.15, 0.05]], ids=str)
def test_class_weights_leave_probabilities_calibrated(shares, rng):
    y = rng.choice(len(shares), 4000, p=shares)
    X = rng.normal(size=(4000, 3)) + np.eye(3)[y]
    model = LinearSVC(loss="logistic", class_weight="balanced").fit(X, y)
    assert_allclose(model.predict_proba(X).mean(axis=0), np.bincount(y) / 4000, atol=0.015)


def test_probabilities_are_those_of_the_model_as_fitted():
    X, y = problem()
    model = LinearSVC(loss="logistic", class_weight={1: 3}).fit(X, y)
    before = model.predict_proba(X)
    assert_array_equal(model.set_params(loss="hinge", class_weight=None).predict_proba(X), before)
    assert not hasattr(model.fit(X, y).set_params(loss="logistic"), "predict_proba")


def test_a_model_of_format_1_keeps_its_probabilities_and_its_base(tmp_path):
    X, y = problem()
    dump_svmlight_file(X, y, path := str(tmp_path / "data"), zero_based=False)
    state = LinearSVC(loss="logistic", class_weight={1: 3}).fit_stream(path).__getstate__()
    del state["_logit_shifts"], state["_base_is_certain"]
    (model := LinearSVC()).__setstate__({**state, "_format_version": 1})
    assert_allclose(model.predict_proba(path)[:, 1], expit(model.decision_function(X)))


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=repr)
def test_numbered_columns_are_matched_by_name(model, rng):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=[10, 20, 30])
    model.fit(frame, (frame[10] > 0).astype(int))
    np.testing.assert_array_equal(model.predict(frame[[30, 10, 20]]), model.predict(frame))
    with pytest.raises(ValueError, match=r"lacks \['30'\]"):
        model.predict(frame.rename(columns={30: 40}))
