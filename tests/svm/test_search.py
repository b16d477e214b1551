"""`SVCCV` and `SVRCV` against `GridSearchCV`."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, svm
from sklearn.base import clone
from sklearn.callback import ScoringMonitor
from sklearn.datasets import load_digits, make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gramian import SVC, SVCCV, SVR, SVRCV
from gramian.kernels import (
    RBF,
    BagOfWords,
    Kernel,
    Linear,
    Mismatch,
    OnColumns,
    RegularizedLaplacian,
    Spectrum,
)
from tests.kernels._nodes.dense import draw, planted

CS = [10, 0.1, 1000, 1]
TOL = 1e-7


def classes(n=120, n_classes=3, seed=0):
    return make_classification(
        n, 8, n_informative=5, n_classes=n_classes, flip_y=0.1, random_state=seed
    )


def margins(model, X, y):
    """A score that moves with every decision value."""
    values = getattr(model, "decision_function", model.predict)(X)
    return float(np.sin(values).mean())


def assert_same_search(search, estimator, X, y, grid=None, **arguments):
    grid = {"C": search.Cs, **(search.kernel_grid or {})} if grid is None else grid
    peer = GridSearchCV(estimator, grid, cv=search.cv, scoring=search.scoring, error_score="raise")
    ours, theirs = (each.fit(X, y, **arguments).cv_results_ for each in (search, peer))
    assert list(ours) == list(theirs)
    assert repr(ours["params"]) == repr(theirs["params"])
    for key in (key for key in ours if key.endswith("_test_score") and "rank" not in key):
        assert_allclose(ours[key], theirs[key], atol=2e-5, err_msg=key)
    assert search.best_score_ == pytest.approx(peer.best_score_, abs=2e-5)
    assert search.score(X, y) == pytest.approx(peer.score(X, y), abs=2e-5)
    assert margins(search, X, y) == pytest.approx(margins(peer, X, y), abs=2e-5)
    return peer


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_scikit_learn_checks(search):
    check_estimator(search(Cs=[1, 10], cv=2, tol=1e-9), on_skip=None)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "roc_auc", "average_precision"])
def test_equals_scikit_learns_search(scoring):
    X, y = classes(n_classes=2)
    search = SVCCV(Cs=CS, kernel_grid={"gamma": [0.05, "scale"]}, scoring=scoring, tol=TOL)
    peer = GridSearchCV(svm.SVC(tol=TOL), {"C": CS, **search.kernel_grid}, scoring=scoring)
    ours, theirs = (pd.DataFrame(each.fit(X, y).cv_results_) for each in (search, peer))
    kept = [name for name in theirs if "time" not in name]
    pd.testing.assert_frame_equal(ours[kept], theirs[kept])
    assert (search.best_params_, search.C_) == (peer.best_params_, peer.best_params_["C"])
    assert_array_equal(search.predict(X), peer.predict(X))
    assert type(search.best_estimator_) is SVC
    assert search.best_estimator_.get_params() == SVC(tol=TOL, **peer.best_params_).get_params()


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(2, 4), st.booleans(), st.booleans())
def test_weighted_classes_in_any_number(seed, n_classes, precompute, sparse):
    X, y = classes(90, n_classes, seed)
    weights = np.random.default_rng(seed).integers(0, 3, len(y))
    common = {"tol": TOL, "class_weight": "balanced" if seed % 2 else None}

    def scoring(model, X, y, sample_weight=None):
        scale = 1 if sample_weight is None else sample_weight.mean()
        return scale * margins(model, X, y)

    grid = {"gamma": ["scale", 0.3]}
    search = SVCCV("rbf", CS, grid, cv=3, scoring=scoring, precompute=precompute, **common)
    X = sp.csr_array(X) if sparse else X
    assert_same_search(search, SVC(**common), X, y, sample_weight=weights)


@pytest.mark.parametrize("precompute", [False, True])
def test_regression(precompute):
    X, y = make_friedman1(150, noise=1, random_state=0)
    search = SVRCV(RBF(), CS, {"kernel__gamma": ["scale", 2.0]}, precompute=precompute, tol=TOL)
    search.set_params(epsilon=0.5)
    assert_same_search(search, SVR(kernel=RBF(), epsilon=0.5, tol=TOL), X, y)


@pytest.mark.parametrize("n", [600, 2600])
def test_hard_pairs_and_large_ones_go_to_the_general_solver(n):
    X, y = classes(n, 2)
    X, y = np.vstack([X, X[:40] + 2]), np.append(y, [2] * 40)
    cv = ShuffleSplit(1, test_size=0.1, random_state=0)
    search = SVCCV("linear", [0.01, 1, 100], cv=cv, scoring=margins, tol=TOL)
    assert_same_search(search, SVC(kernel="linear", tol=TOL), X, y)


def test_values_of_epsilon():
    X, y = make_friedman1(60, noise=1, random_state=0)
    search = SVRCV(Cs=[10, 1], kernel_grid={"gamma": [0.1, 1]}, epsilon=[0, 2], cv=2, tol=TOL)
    grid = {"C": [10, 1], "epsilon": [0, 2], "gamma": [0.1, 1]}
    peer = assert_same_search(search, SVR(tol=TOL), X, y, grid)
    assert search.best_estimator_.epsilon == peer.best_params_["epsilon"]
    with pytest.raises(ValueError, match="epsilon must list"):
        SVRCV(epsilon=[-1]).fit(X, y)


@pytest.mark.parametrize(("search", "scoring"), [(SVCCV, "accuracy"), (SVRCV, "r2")])
def test_a_monitor_scores_the_best_model_so_far(search, scoring):
    X, y = classes(60)
    monitor = ScoringMonitor(scoring=scoring)
    plain = search(kernel_grid={"gamma": [1e-6, 0.1]}, cv=2, precompute=True)
    watched = clone(plain).set_callbacks(monitor).fit(X, y)
    scores = sorted(row[scoring] for row in monitor.get_logs().data)
    assert scores[0] < scores[1] == scores[2] == watched.score(X, y)
    assert_array_equal(watched.predict(X), plain.fit(X, y).predict(X))


def test_a_grid_over_a_parameter_that_no_kernel_has():
    with pytest.warns(UserWarning, match="degree.*no kernel"):
        SVCCV(kernel_grid={"degree": [2, 3]}, cv=2).fit(*classes(40))
    SVCCV(kernel_grid={"degree": [2], "kernel": ["rbf", "poly"]}, cv=2).fit(*classes(40))


def test_hard_margin_at_the_end_of_the_path():
    X, y = load_digits(n_class=3, return_X_y=True)
    search = SVCCV(Cs=[0.01, 0.1, np.inf], cv=2, scoring=margins, tol=TOL)
    assert_same_search(search, SVC(tol=TOL), X[:90], y[:90])


def test_kernels_are_resolved_on_each_training_part(rng):
    words = rng.choice(list("abcdefghij"), (60, 6))
    words[:20, 0] = "z"  # held out in the first fold, which then must not know it
    y = rng.integers(0, 2, 60)
    cv = [(np.arange(20, 60), np.arange(20)), (np.arange(40), np.arange(40, 60))]
    for kernel, glue in [(BagOfWords(weights="idf"), " "), (Mismatch(3, 1), "")]:
        search = SVCCV(kernel, CS, cv=cv, scoring=margins, precompute=True, tol=TOL)
        assert_same_search(search, SVC(kernel=kernel, tol=TOL), [glue.join(w) for w in words], y)


def test_each_kernel_value_is_computed_once():
    counts = []

    class Counting(Kernel):
        def __init__(self, width=1.0):
            self.width = width

        def gram(self, X, Y):
            counts.append(len(X) * len(Y))
            return rbf_kernel(X, Y, gamma=self.width)

    X, y = classes()
    search = SVCCV(Counting(), CS, {"width": [0.1, 0.01, 10.0]}).fit(X, y)
    assert sum(counts) == 3 * len(X) ** 2
    assert search.best_params_["width"] == search.kernel_.width
    assert search.kernel.width == 1.0


def test_grids_of_whole_kernels_on_a_frame(rng):
    X, y = classes(60, 2)
    frame = pd.DataFrame({"size": X[:, 0], "text": ["".join(rng.choice(list("AC"), 9)) for _ in y]})
    text, size = OnColumns(Spectrum(2), "text"), OnColumns(Linear(), ["size"])
    grids = [{"kernel": [text, text + size]}, {"kernel__kernel__k": [1, 3]}]
    search = SVCCV(text, CS, grids, cv=3, scoring=margins, tol=TOL)
    full = [{"C": CS, **grid} for grid in grids]
    peer = assert_same_search(search, SVC(kernel=text, tol=TOL), frame, y, full)
    for name in ("param_kernel", "param_kernel__kernel__k"):
        assert_array_equal(search.cv_results_[name].mask, peer.cv_results_[name].mask)
    assert search.feature_names_in_.tolist() == ["size", "text"]


def test_precomputed_and_nested():
    X, y = classes()
    K = rbf_kernel(X, gamma=0.1)
    search = SVCCV("precomputed", CS, scoring=margins, tol=TOL)
    assert_same_search(search, SVC(kernel="precomputed", tol=TOL), K, y)
    direct = clone(search).set_params(kernel="rbf", gamma=0.1)
    assert_allclose(cross_val_score(search, K, y), cross_val_score(direct, X, y), atol=1e-5)
    with pytest.raises(ValueError, match="not symmetric"):
        search.fit(np.triu(K), y)


def test_groups_probabilities_and_a_scorer_that_looks_elsewhere():
    X, y = classes()
    y, groups = np.array(["a", "b", "c"])[y], np.arange(len(y)) % 7

    def scoring(model, held_out, labels):
        elsewhere = model.predict_proba(X[:5])[0, 0] + model.n_support_.sum() / 1000
        return margins(model, held_out, labels) + elsewhere + margins(model, X, y)

    common = {"probability": True, "random_state": 0, "tol": TOL}
    search = SVCCV(Cs=[1, 10], cv=GroupKFold(3), scoring=scoring, precompute=True, **common)
    peer = assert_same_search(search, SVC(**common), X, y, groups=groups)
    assert_allclose(search.predict_proba(X), peer.predict_proba(X), atol=1e-5)
    assert not hasattr(SVCCV(), "predict_proba")
    with config_context(enable_metadata_routing=True):
        routed = clone(search).set_fit_request(groups=True)
        make_pipeline(routed).fit(X, y, groups=groups)
    assert routed.best_score_ == search.best_score_


def test_a_class_that_a_fold_lacks():
    X, y = classes(60, 2)
    y[:2] = 2
    cv = [(np.arange(10, 60), np.arange(10)), (np.arange(50), np.arange(50, 60))]
    assert_same_search(SVCCV(Cs=CS, cv=cv, tol=TOL), SVC(tol=TOL), X, y)


def test_threads_and_pickling_change_nothing():
    X, y = classes(400)
    one, two = (
        make_pipeline(StandardScaler(), SVCCV(Cs=4, scoring=margins, n_jobs=n)).fit(X, y)
        for n in (1, 2)
    )
    assert_array_equal(*(each[-1].cv_results_["mean_test_score"] for each in (one, two)))
    assert_allclose(one[-1].cv_results_["param_C"], np.logspace(-2, 3, 4))
    saved = pickle.dumps(two)
    assert b"Fold" not in saved
    assert_array_equal(pickle.loads(saved).decision_function(X), one.decision_function(X))


def test_trouble_in_any_fold_is_reported_once():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        SVCCV(max_iter=2).fit(*classes())
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        SVCCV(scoring=margins).fit(*classes(), sample_weight=np.ones(120))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": []}, "Cs must list"),
        ({"Cs": [1, -1]}, "Cs must list"),
        ({"Cs": [np.nan]}, "Cs must list"),
        ({"kernel_grid": {"C": [1]}}, "Values of C go in Cs"),
        ({"kernel_grid": {"gamma": [-1.0]}}, "'gamma' parameter"),
        ({"kernel_grid": {"gamma": 1.0}}, "needs to be a list"),
        ({"kernel": RBF(), "kernel_grid": {"gama": [1]}}, "kernel_grid has 'gama'"),
        ({"kernel": RBF(), "gamma": 1.0}, "no effect beside"),
        ({"kernel": rbf_kernel, "kernel_grid": {"gamma": [1]}}, "kernel_grid has 'gamma'"),
        ({"cv": []}, "at least one split"),
        ({"scoring": lambda model, X, y: {"a": 1}}, "one number"),
        ({"scoring": lambda model, X, y: np.nan}, "no best one"),
        ({"scoring": "neg_log_loss"}, "predict_proba"),
    ],
)
def test_bad_parameters(parameters, message):
    search = SVCCV(**parameters)
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        search.fit(*classes())
    with pytest.raises(NotFittedError):
        search.predict([[0] * 8])


@pytest.mark.parametrize("n_classes", [2, 10])
def test_convergence_is_recorded(n_classes):
    X, y = load_digits(return_X_y=True)
    model = SVC().fit(X, y % n_classes)
    steps, violations = model.convergence_["iteration"], model.convergence_["violation"]
    assert (steps[0], steps[-1]) == (0, model.n_iter_.max())
    assert violations[0] == 2
    assert 0 < violations[-1] <= model.tol


@pytest.mark.parametrize(("search", "kind"), [(SVCCV, SVC), (SVRCV, SVR)])
def test_a_scorer_gets_an_ordinary_model(search, kind):
    def scorer(model, X, y):
        assert type(model) is kind
        assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X), atol=1e-9)
        return model.score(X, y)

    X, y = classes(60)
    weights = np.arange(60) % 4
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        search(Cs=[1, 10], gamma=0.1, cv=3, scoring=scorer, precompute=True).fit(X, y, weights)


def test_the_best_model_knows_the_columns_of_a_precomputed_frame():
    X, y = classes(60)
    K = pd.DataFrame(rbf_kernel(X))
    search = SVCCV("precomputed", cv=3).fit(K, y)
    assert_allclose(search.decision_function(K.iloc[:, ::-1]), search.decision_function(K))


@pytest.mark.parametrize("precompute", ["auto", True])
def test_floods_are_corrected_as_in_a_plain_fit(precompute, rng):
    graph, y = planted([300, 300], rng)
    nodes, kernel = draw(y, [16, 4], rng), RegularizedLaplacian(graph, 0.01, normalize=True)
    search = SVCCV(kernel, [1.0], cv=2, precompute=precompute).fit(nodes, y[nodes])
    assert search.score(np.arange(600), y) > 0.9


@pytest.mark.parametrize(("kernel", "size"), [("rbf", 10_001), ("poly", 3000)])
def test_no_matrix_is_held_where_it_would_gain_nothing(kernel, size, rng):
    X = rng.normal(size=(size, 2))
    search = SVCCV(kernel, [1, 10], gamma=0.5, cv=[(np.arange(500), np.arange(500, 1000))])
    # Compiling would be traced too.
    search.fit(X, X[:, 0] > 0)
    tracemalloc.start()
    search.fit(X, X[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * len(X) ** 2
