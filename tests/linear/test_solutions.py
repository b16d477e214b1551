"""`fit` against independent solvers."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

from gramian._arrays import as_rows
from gramian._solvers.linear import (
    Consensus,
    FreeIntercept,
    Part,
    Problem,
    balanced,
    moments,
    newton,
    solve_positive,
    solver,
)
from gramian.linear import LinearSVC, LinearSVR, Settings
from tests.linear.reference import LOSSES, PENALTIES, machine, objective, optimum, problem


def assert_certified(model, X, y, weights=1.0):
    best = optimum(model, X, y, weights)
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-8)
    assert model.duality_gap_ <= model.tol
    slack = 1e-6 * best + 1e-7
    assert -model.dual_objective_ - slack <= best <= model.objective_ + slack
    assert model.objective_ * (1 - model.duality_gap_) <= best + slack


@pytest.mark.parametrize("method", ["descent", "direct", "gradients"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_method_alone_reaches_the_optimum(loss, penalty, method, monkeypatch, rng):
    monkeypatch.setattr(solver.Solver, "_crawling", lambda *_: method != "descent")
    monkeypatch.setattr(newton, "DIRECT", 0 if method == "gradients" else 2048)
    X, y = problem(loss)
    weights = rng.integers(3, size=len(y))
    for layout in (np.array, sp.csr_array):
        model = machine(loss, penalty=penalty, C=0.3)
        model.intercept_scaling = 1 if "epsilon" in loss else 2
        model.l1_ratio = 0.7 if penalty == "elasticnet" else 0.5
        model.tol = 2e-2 if (method, penalty) == ("descent", "l1") else 1e-5
        assert_certified(model.fit(layout(X), y, weights), X, y, weights)


@settings(max_examples=25)
@given(
    st.sampled_from(LOSSES),
    st.sampled_from(PENALTIES),
    st.sampled_from([1e-3, 1, 100]),
    st.sampled_from([(8, 3), (30, 70), (120, 9)]),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_gap_is_a_certificate(loss, penalty, C, shape, fit_intercept, seed):
    X, y = problem(loss, *shape, density=0.3, seed=seed)
    y[:2] = 0, 1
    model = machine(loss, penalty=penalty, C=C, fit_intercept=fit_intercept)
    assert_certified(model.fit(sp.csr_array(X) if seed % 2 else X, y), X, y)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "epsilon_insensitive"])
@pytest.mark.parametrize(("shift", "C"), [(0, 1e4), (1e3, 1), (1e3, 100)])
def test_unscaled_data_and_large_c(loss, shift, C):
    X, y = problem(loss, n=300)
    X = X * np.logspace(-2, 3, X.shape[1]) + shift
    assert_certified(machine(loss, C=C).fit(X, y), X, y)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_fewer_samples_than_features_far_from_the_origin(layout):
    X, y = problem(n=40, d=700)
    assert_certified(machine("hinge").fit(layout(X + 30), y), X + 30, y)


@pytest.mark.parametrize("loss", LOSSES)
def test_l1_gives_exact_zeros(loss, rng):
    X, y = problem(loss, d=3)
    X = np.column_stack([X, 0.03 * rng.normal(size=(len(y), 20))])
    coef = machine(loss, penalty="l1", C=0.2).fit(X, y).coef_.ravel()
    assert coef[:3].any()
    assert not coef[3:].any()


def test_unused_columns_change_nothing():
    X, y = problem()
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, narrow.indices * 20_000, narrow.indptr), (len(y), 240_000))
    coef = machine("hinge", tol=1e-10).fit(wide, y).coef_
    assert np.count_nonzero(coef) == X.shape[1]
    assert_allclose(coef[:, ::20_000], machine("hinge", tol=1e-10).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "hinge", "fit_intercept": False},
        {"penalty": "l1", "C": 0.1},
        {"class_weight": {0: 3, 1: 0.5}, "intercept_scaling": 3},
        {"class_weight": "balanced"},
        {"multi_class": "crammer_singer", "C": 0.1},
        {"multi_class": "crammer_singer", "C": 0.1, "fit_intercept": False},
    ],
    ids=str,
)
def test_parameters_mean_what_they_do_in_scikit_learn(parameters, n_classes):
    X, y = problem(n_classes=n_classes)
    X[5] = 0
    ours = LinearSVC(tol=1e-11, random_state=0, **parameters).fit(X, y)
    theirs = svm.LinearSVC(tol=1e-7, max_iter=10**6, random_state=0, **parameters).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3, strict=True)


@pytest.mark.parametrize("loss", LOSSES[3:])
def test_regression_without_an_intercept_is_as_in_scikit_learn(loss):
    X, y = problem(loss)
    parameters = {"loss": loss, "epsilon": 0.3, "fit_intercept": False}
    ours = LinearSVR(**parameters, tol=1e-11).fit(X, y)
    theirs = svm.LinearSVR(**parameters, tol=1e-8, max_iter=10**6).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3, strict=True)


def test_probabilities():
    X, y = problem()
    ours = machine("logistic", tol=1e-12).fit(X, y)
    theirs = LogisticRegression(solver="liblinear", tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    X, y = problem(n_classes=3)
    probabilities = ours.fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), ours.predict(X))
    assert_allclose(ours.predict_proba(1e6 * X).sum(axis=1), 1)
    assert not hasattr(LinearSVC(), "predict_proba")


@settings(max_examples=15)
@given(st.sampled_from(LOSSES), st.sampled_from(PENALTIES), st.integers(1, 4), st.booleans())
def test_consensus_of_parts_reaches_the_optimum(loss, penalty, n_parts, sparse):
    model = machine(loss, penalty=penalty, C=0.5)
    X, y = problem(loss)
    targets = y if "epsilon" in loss else 2.0 * y - 1
    given = Settings.of(model)
    parts, columns, terms = [], [], (given.loss, given.penalty)
    # Sorted targets make the parts as unlike as they can be.
    for ids in np.array_split(np.argsort(y), n_parts):
        costs, some = np.full(len(ids), model.C), sp.csr_array(X[ids]) if sparse else X[ids]
        rows, own = balanced(as_rows(some, 1.0), costs, n_parts)
        parts.append(Part(Problem(rows, targets[ids], costs, given.loss)))
        columns.append(own)
    spared = FreeIntercept.of(Problem(as_rows(X, 1.0), targets, np.full(len(y), model.C), *terms))
    whole = Consensus(spared if "epsilon" in loss else given.penalty, X.shape[1] + 1, columns)
    while whole.gap > 1e-3 and whole.solution.n_iter < 1000:
        whole.update([p.answer(r, 0) for p, r in zip(parts, whole.requests(), strict=True)])
        parts[0].dual = None  # as when a worker is lost
    best = optimum(model, X, y)
    assert whole.solution.bound <= best * (1 + 1e-6) <= whole.solution.objective * (1 + 2e-6)
    assert whole.gap <= 1e-3


@pytest.mark.parametrize("layout", [np.array, sp.csr_array, lambda X: X.astype(np.float32)])
@pytest.mark.parametrize("width", [1, 7, 8, 17, 255, 256, 530])
def test_moments_of_rows(width, layout, rng):
    X = rng.integers(-2, 3, size=(400, width)).astype(float)
    ids, factors = rng.permutation(400)[:300], rng.random(300)
    some = np.column_stack([X[ids], np.full(300, 1.5)])
    found = moments(as_rows(layout(X), 1.5), ids, factors)
    assert_allclose(np.tril(found), np.tril(some.T * factors @ some), atol=1e-10)


@pytest.mark.parametrize("size", [1, 7, 8, 9, 128, 129, 300])
def test_positive_systems_are_solved_from_their_lower_triangle(size, rng):
    factor, diagonal = rng.normal(size=(size, size)), rng.random(size) + 0.1
    matrix, vector = factor @ factor.T, rng.normal(size=size)
    solution = solve_positive(np.tril(matrix) + np.triu(factor, 1), diagonal, vector)
    assert_allclose(solution, np.linalg.solve(matrix + np.diag(diagonal), vector), atol=1e-9)
    # One that is singular to rounding is damped, and a hopeless one is taken as diagonal.
    assert np.isfinite(solve_positive(np.ones((size, size)), np.zeros(size), vector)).all()
    assert_allclose(solve_positive(-np.eye(size), np.zeros(size), vector), -vector)


@pytest.mark.parametrize("shape", [(900, 200), (200, 300)])
def test_newton_steps_neither_depend_on_threads_nor_limit_them(shape, monkeypatch, rng):
    X, y = rng.normal(size=shape), rng.integers(3, size=shape[0])
    limits, seen = threadpool_info(), []
    monkeypatch.setattr(solver.Solver, "_crawling", lambda *_: not seen.append(threadpool_info()))
    found = [LinearSVC(n_jobs=n_jobs, random_state=0).fit(X, y).coef_ for n_jobs in (1, 3)]
    assert seen == [limits] * 6
    with threadpool_limits(1):
        found.append(LinearSVC(random_state=0).fit(X, y).coef_)
    assert_array_equal(found[1:], [found[0]] * 2)
