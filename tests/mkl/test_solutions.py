"""The optimum, and the gap as its certificate."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from gramian import SVC, SVR, MKLClassifier, MKLOneClass, MKLRegressor, OneClassSVM
from gramian.kernels import RBF, Linear, Normalized, OnColumns, Polynomial, Sigmoid, Sum
from gramian.mkl import rademacher_bound
from tests.mkl.reference import VIEWS, losses, matrices, optimum, primal_and_dual, variances
from tests.svm.common import decide, problem

PLAIN = {MKLClassifier: SVC, MKLRegressor: SVR, MKLOneClass: OneClassSVM}
TASKS = [(MKLClassifier, 2), (MKLClassifier, 3), (MKLRegressor, 2), (MKLOneClass, 2)]


def assert_certified(model, K, y, weights):
    primal, dual = primal_and_dual(model, K, y, weights)
    assert_allclose([model.objective_, -model.dual_objective_], [primal, dual], rtol=1e-9)
    assert_allclose(model.duality_gap_, (primal - dual) / abs(primal), atol=1e-9)
    assert model.convergence_["gap"][-1] == model.duality_gap_


@pytest.mark.parametrize(("estimator", "n_classes"), TASKS)
@pytest.mark.parametrize("p", [1, 1.001, 4 / 3, 2, 4])
def test_objective_is_a_cone_solvers(estimator, n_classes, p, rng):
    model = estimator(VIEWS, p=p, tol=1e-8)
    X, y = problem(model, 24, n_classes=n_classes)
    weights = rng.uniform(0.5, 3, 24)
    K = matrices(X, X)
    K /= variances(K, weights)
    model.fit(X, y, weights)
    assert_allclose(model.objective_, optimum(K, losses(model, y, weights), p), rtol=2e-6)
    assert_certified(model, K, y, weights)
    assert model.duality_gap_ <= 1e-8


@pytest.mark.parametrize(("estimator", "n_classes"), TASKS)
@pytest.mark.parametrize(("p", "tol"), [(1, 1e-3), (1.5, 1e-3), (1.1, 1e-7)])
def test_the_gap_is_true_on_a_problem_of_many_working_sets(estimator, n_classes, p, tol):
    model = estimator(VIEWS, p=p, tol=tol, kernel_scaling=None)
    X, y = problem(model, 810, n_classes=n_classes)
    assert_certified(model.fit(X, y), matrices(X, X), y, np.ones(len(y)))
    assert model.duality_gap_ <= tol


@given(
    st.sampled_from(TASKS),
    st.sampled_from([1, 1 + 1e-12, 1.05, 1.5, 3, 1e6, np.inf]),
    st.integers(4, 50),
    st.integers(-2, 3),
    st.integers(0, 1000),
)
def test_any_small_problem_is_certified(task, p, n, power, seed):
    model = task[0](VIEWS, p=p, tol=1e-5, kernel_scaling=None)
    model.set_params(**({"C": 10.0**power} if hasattr(model, "C") else {"nu": 0.4 + power / 6}))
    X, y = problem(model, n, n_classes=task[1], seed=seed)
    X[-1] = X[0]
    assert_certified(model.fit(X, y), matrices(X, X), y, np.ones(n))
    assert model.duality_gap_ <= 1e-5


@pytest.mark.parametrize(("estimator", "n_classes"), TASKS)
@pytest.mark.parametrize(("views", "p"), [(VIEWS, float("inf")), (VIEWS[:1], 1), (VIEWS[:1], 2)])
@pytest.mark.parametrize(("n", "tol"), [(80, 1e-8), (600, 1e-3)])
def test_fixed_weights_give_the_plain_machine(estimator, n_classes, views, p, n, tol):
    model = estimator(views, p=p, kernel_scaling=None, tol=tol)
    X, y = problem(model, n, n_classes=n_classes)
    kernel = Sum([OnColumns(kernel, at) for _, kernel, at in views])
    plain = PLAIN[estimator](kernel=kernel, tol=1e-8).fit(X, y)
    if n_classes > 2:
        model.decision_function_shape = plain.decision_function_shape = "ovo"
    assert_allclose(decide(model.fit(X, y), X), decide(plain, X), atol=10 * tol)
    assert_allclose(model.dual_objective_, np.sum(plain.dual_objective_), rtol=tol)
    assert model.weights_.tolist() == [1] * len(views)


@pytest.mark.parametrize("estimator", PLAIN)
@pytest.mark.parametrize("scaling", ["variance", "diagonal", None])
def test_the_learned_kernel_serves_another_estimator(estimator, scaling):
    model = estimator(VIEWS, p=1.5, kernel_scaling=scaling, tol=1e-9)
    X, y = problem(model, 90)
    model.fit(X[:60], y[:60])
    wrap = Normalized if scaling == "diagonal" else clone
    K = matrices(X, X[:60], [(name, wrap(kernel), at) for name, kernel, at in VIEWS])
    scales = 1 / variances(K[:60], np.ones(60)) if scaling == "variance" else np.ones(4)
    assert_allclose(model.kernel_scales_, scales)
    assert_allclose(model.kernel_(X, X[:60]), K @ (scales * model.weights_), atol=1e-12)
    plain = PLAIN[estimator](kernel=model.kernel_, tol=1e-9).fit(X[:60], y[:60])
    assert_allclose(decide(plain, X), decide(model, X), atol=1e-6)


def test_variances_are_exact_over_several_strips(rng):
    X, y = problem(MKLClassifier(), 1100)
    weights = rng.random(1100)
    model = MKLClassifier(VIEWS, tol=0.9).fit(X, y, weights)
    assert_allclose(model.kernel_scales_, 1 / variances(matrices(X, X), weights), rtol=1e-12)


@pytest.mark.parametrize(("estimator", "n_classes"), TASKS)
@pytest.mark.parametrize("kernels", [None, [("a", RBF(), [0, 1]), ("b", "poly", [2, 3])]])
def test_weights_are_repeated_or_dropped_rows(estimator, n_classes, kernels, rng):
    model = estimator(kernels, p=1.5, tol=1e-10)
    if estimator is MKLClassifier:
        model.set_params(class_weight="balanced", probability=True, random_state=0)
    X, y = problem(model, 45, n_classes=n_classes)
    counts = rng.integers(0, 4, 45)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    model.fit(X, y, counts)
    assert counts[model.support_].all()
    assert_allclose(model.weights_, repeated.weights_, atol=1e-4)
    assert_allclose(model.rademacher_bound_, repeated.rademacher_bound_, rtol=1e-4)
    output = type(model).predict_proba if estimator is MKLClassifier else decide
    assert_allclose(output(model, X), output(repeated, X), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_and_class_weights_are_svcs(n_classes):
    shared = {"probability": True, "random_state": 0, "class_weight": {0: 3.0}, "tol": 1e-8}
    X, y = problem(SVC(), 90, n_classes=n_classes)
    model = MKLClassifier(VIEWS, **shared).fit(X, y)
    plain = SVC(kernel=model.kernel_, **shared).fit(X, y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("by_class", [False, True])
def test_a_class_of_weight_zero(by_class):
    X, y = problem(SVC(), 90, n_classes=3)
    model = MKLClassifier(VIEWS, kernel_scaling=None, probability=True, tol=1e-8)
    rest = clone(model).fit(X[y != 1], y[y != 1])
    model.set_params(class_weight={1: 0} if by_class else None).fit(X, y, by_class | (y != 1))
    assert_array_equal(model.predict(X), rest.predict(X))
    assert model.predict_proba(X).shape == (90, 3)


def test_p_1_gives_exact_zeros_in_few_rounds(rng):
    X = rng.normal(size=(300, 20))
    y = X[:, 0] + X[:, 1] ** 2 > 1
    model = MKLClassifier([(f"x{j}", RBF(), j) for j in range(20)], p=1).fit(X, y)
    assert model.weights_[:2].min() > 5 * model.weights_[2:].max()
    assert np.count_nonzero(model.weights_) == len(model.kernel_.kernels) < 15
    assert model.n_iter_ < 25


@pytest.mark.parametrize("tol", [0.5, 1e-3])
def test_p_1_leaves_no_tiny_weight(tol):
    X, y = problem(SVC(), 1500)
    kernels = [("signal", RBF(), [0, 3]), ("faint", 1e-6 * RBF(), [1])]
    model = MKLClassifier(kernels, p=1, kernel_scaling=None, tol=tol).fit(X, y)
    assert model.weights_.tolist() == [1, 0]


def test_mfeat_ignores_the_noise(data, rng):
    names = ("fac", "fou", "kar", "mor", "pix", "zer")
    tables = [pd.read_csv(data / f"mfeat/mfeat-{name}.csv.gz").to_numpy() for name in names]
    views = [table[:, :-1] for table in tables] + list(rng.normal(size=(14, 2000, 5)))
    train, test = np.split(rng.permutation(2000), 2)
    X, y = np.hstack(views), tables[0][:, -1] % 2
    X = StandardScaler().fit(X[train]).transform(X)
    ends = np.cumsum([0] + [view.shape[1] for view in views]).tolist()
    kernels = [(f"view{j}", RBF(), slice(ends[j], ends[j + 1])) for j in range(20)]
    model = MKLClassifier(kernels, p=1, C=10).fit(X[train], y[train])
    assert model.weights_[6:].max() < 0.01
    assert model.score(X[test], y[test]) >= 0.99
    assert model.n_iter_ < 30


@pytest.mark.parametrize("estimator", PLAIN)
@pytest.mark.parametrize("p", [1, 2])
def test_a_constant_kernel_is_left_out(estimator, p):
    model = estimator(VIEWS, p=p)
    X, y = problem(model, 40)
    X = np.column_stack([X, np.full(40, 0.1)])
    constants = [("flat", RBF(), 4), ("level", Linear(), 4)]
    more = estimator([*VIEWS, *constants], p=p).fit(X, y)
    assert_allclose(more.weights_, [*model.fit(X, y).weights_, 0, 0], atol=1e-6)
    assert np.isfinite(decide(estimator(constants, p=p).fit(X, y), X)).all()


@pytest.mark.parametrize("p", [1, 2])
def test_degenerate_problems(p):
    X, y = problem(SVR(), 30)
    inside = MKLRegressor(p=p, epsilon=100).fit(X, y)
    assert (len(inside.support_), inside.duality_gap_) == (0, 0)
    assert_array_equal(inside.predict(X), inside.intercept_[0])
    assert MKLClassifier(p=p).fit(X[:2], [0, 1]).predict(X[:2]).tolist() == [0, 1]
    twins = MKLClassifier(p=p).fit(np.vstack([X, X]), np.arange(60) < 30)
    assert_allclose(twins.objective_, 60, rtol=1e-3)
    assert MKLOneClass(p=p, nu=1).fit(X).duality_gap_ <= 1e-3
    assert (MKLOneClass(p=p, nu=0.2).fit_predict(X) < 0).mean() <= 0.2


@pytest.mark.parametrize("scaling", ["variance", None])
@pytest.mark.parametrize("p", [1, 2])
def test_an_indefinite_kernel_warns(scaling, p):
    X, y = problem(SVC(), 100)
    negative = [("good", RBF()), ("bad", lambda X, Y: -X @ Y.T)]
    with pytest.warns(UserWarning, match="'bad' is indefinite"):
        model = MKLClassifier(negative, p=p, kernel_scaling=scaling).fit(X, y)
    assert model.weights_.tolist() == [1, 0]
    with pytest.warns(UserWarning, match="indefinite"):
        model.set_params(good=Linear(), bad=Sigmoid(2.0, coef0=1.0)).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_hopeless_problem_ends_with_advice(rng):
    X, y = rng.normal(size=(60, 3)) + 1e5, rng.integers(2, size=60)
    model = MKLClassifier([("a", Polynomial(gamma=1.0)), ("b", RBF())], kernel_scaling=None)
    with pytest.warns(ConvergenceWarning, match="scaling the data"):
        assert model.fit(X, y).fit_status_ == 1


@pytest.mark.parametrize("p", [1, 2])
def test_a_hard_margin_is_certified(p):
    X, _ = problem(SVC(), 700)
    y = (X[:, 0] + X[:, 3] ** 2 > 1).astype(int)
    model = MKLClassifier(VIEWS, p=p, C=1e6, kernel_scaling=None).fit(X, y)
    primal, dual = primal_and_dual(model, matrices(X, X), y, np.ones(700))
    assert primal - dual <= 1e-3 * primal


def test_max_iter_warns_and_still_gives_a_true_gap():
    X, y = problem(SVC(), 700)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = MKLClassifier(VIEWS, max_iter=2, kernel_scaling=None).fit(X, y)
    assert model.n_iter_ == 2
    assert_certified(model, matrices(X, X), y, np.ones(700))


@given(st.lists(st.floats(0.01, 1e4), min_size=1, max_size=60), st.floats(1, 50))
def test_the_bound_is_the_least_over_larger_p(traces, p):
    def formula(p):
        q = 2 * p / (p + 1)
        dual, largest = q / (q - 1), max(traces)
        norm = largest * np.linalg.norm(np.divide(traces, largest), dual / 2)
        return 3 / 100 * np.sqrt(max(1, dual - 1) * norm)

    least = min(map(formula, p + np.geomspace(1e-9, 1e7, 1000)))
    assert least * (1 - 1e-4) <= rademacher_bound(traces, 100, p, 3) <= least * (1 + 1e-9)


def test_the_bound_of_a_model():
    X, y = problem(SVC(), 50)
    model = MKLClassifier(VIEWS, p=1.5, tol=1e-10).fit(X, y)
    traces = np.trace(matrices(X, X)) * model.kernel_scales_
    # At the best weights, the block norm is the norm under the learned kernel.
    c = model.dual_coef_[0]
    radius = np.sqrt(c @ model.kernel_(model.support_vectors_) @ c)
    assert_allclose(model.rademacher_bound_, rademacher_bound(traces, 50, 1.5, radius))
    assert rademacher_bound([4, 5], 10, np.inf, 2) == pytest.approx(0.6)
    for wrong in [
        ([], 1, 2, 1),
        ([-1], 1, 2, 1),
        ([1], 0, 2, 1),
        ([1], 1, 0.5, 1),
        ([1], 1, 2, -1),
    ]:
        with pytest.raises(ValueError, match=r"must be|negative"):
            rademacher_bound(*wrong)
