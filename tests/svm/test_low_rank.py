"""Machines on unscaled columns, which SMO alone can't finish."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gramian import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, RampSVC
from gramian._solvers.smo import InteriorPoint
from gramian.kernels import Linear, OnColumns, Polynomial
from tests.svm.common import decide
from tests.svm.test_interface import Recorder


def unscaled(n=2500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    targets = X @ [2, 1, -1, 0.5, 1] + rng.normal(size=n)
    return (X + 2) * [0.01, 1, 10, 100, 300], targets


X, TARGETS = unscaled()
Y = (TARGETS > 0).astype(int)


@pytest.fixture
def solves(monkeypatch):
    """The number of steps of each interior-point solve."""
    steps, run = [], InteriorPoint.run

    def counted(self, *arguments):
        outcome = run(self, *arguments)
        steps.append(self.n_iter)
        return outcome

    monkeypatch.setattr(InteriorPoint, "run", counted)
    return steps


def hinge_gap(model, data, weights=1.0):
    """(primal − dual) / primal, from the predictions."""
    values, beta = model.decision_function(data), sp.csr_array(model.dual_coef_).toarray()[0]
    square = beta @ (values[model.support_] - model.intercept_[0])
    loss = model.C * np.sum(weights * np.maximum(1 - (2 * Y - 1) * values, 0))
    return (square + loss - np.abs(beta).sum()) / (square / 2 + loss)


@pytest.mark.parametrize(
    ("kernel", "data", "rank"),
    [
        ("linear", X, 5),
        ("linear", sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 5000))], "csr"), 5),
        ("precomputed", X @ X.T, 5),
        (lambda A, B: A @ B.T, X, 5),
        (Polynomial(degree=2, gamma=1e-3, coef0=1.0), X, 21),
        (Linear() + 3 * OnColumns(Linear(), [0]) * OnColumns(Linear(), [1, 2]), X, 7),
    ],
    ids=["dense", "sparse", "precomputed", "function", "polynomial", "combined"],
)
def test_a_classifier_reaches_the_optimum(kernel, data, rank, solves):
    model = SVC(kernel=kernel, C=100).fit(data, Y)
    assert len(solves) == 1
    assert abs(hinge_gap(model, data)) < 1e-6
    assert np.count_nonzero(np.abs(sp.csr_array(model.dual_coef_).data) != 100) <= rank + 1


def test_weights_act_as_repeated_rows():
    weights = np.arange(len(X)) % 3
    model = SVC(kernel="linear", C=100).fit(X, Y, weights)
    assert abs(hinge_gap(model, X, weights)) < 1e-7
    repeated = clone(model).fit(X.repeat(weights, axis=0), Y.repeat(weights))
    assert_allclose(decide(model, X), decide(repeated, X), atol=1e-4)


def test_the_nu_machines_match_those_with_the_same_C(solves):
    model = NuSVC(kernel="linear", nu=0.5).fit(X, Y)
    same = SVC(kernel="linear", C=np.abs(model.dual_coef_).max()).fit(X, Y)
    assert_allclose(decide(model, X), decide(same, X), atol=1e-4)
    assert np.abs(model.dual_coef_).sum() == pytest.approx(0.5 * len(X) * same.C)

    model = NuSVR(kernel="linear", C=100).fit(X, TARGETS)
    free = model.support_[np.abs(model.dual_coef_[0]) < 100]
    tube = np.abs(model.predict(X) - TARGETS)[free]
    assert np.ptp(tube) < 1e-4
    same = SVR(kernel="linear", C=100, epsilon=tube.mean()).fit(X, TARGETS)
    assert_allclose(model.predict(X), same.predict(X), atol=1e-3)
    assert len(solves) == 4


def test_the_other_machines_end_without_a_warning():
    assert RampSVC(kernel="linear", C=100).fit(X, Y).score(X, Y) > 0.85
    assert 0.29 < np.mean(OneClassSVM(kernel="linear", nu=0.3).fit(X).predict(X) < 0) <= 0.3
    three = np.digitize(TARGETS, [-1.5, 1.5])
    model = SVC(kernel="linear", C=100, probability=True, random_state=0).fit(X, three)
    assert np.mean(model.predict_proba(X).argmax(axis=1) == three) > 0.75
    assert SVCCV(kernel="linear", Cs=[1e-3, 100], cv=2).fit(X, Y).C_ == 100


def test_easy_and_wide_problems_stay_with_smo(solves, rng):
    SVC(kernel="linear").fit(rng.normal(size=(len(Y), 5)) + 4 * Y[:, None], Y)
    SVC(kernel="linear").fit(rng.normal(size=(400, 600)), Y[:400])
    SVC(C=1e3).fit(rng.normal(size=(600, 3)), Y[:600])
    assert not solves


def test_steps_are_counted_reported_and_limited(solves):
    recorder = Recorder()
    model = SVC(kernel="linear", C=100).set_callbacks(recorder).fit(X, Y)
    assert_array_equal(model.dual_coef_, SVC(kernel="linear", C=100).fit(X, Y).dual_coef_)
    assert_array_equal(recorder.models[-2].dual_coef_, model.dual_coef_)
    steps, violations = model.convergence_["iteration"], model.convergence_["violation"]
    assert_array_equal(np.diff(steps[-solves[0] :]), 1)
    assert steps[-1] == model.n_iter_[0]
    assert violations[-1] < 1e-4

    stopped = SVC(kernel="linear", C=100).set_callbacks(Recorder(len(recorder.models) - 4))
    assert stopped.fit(X, Y).n_iter_[0] == model.n_iter_[0] - 3
    assert abs(stopped.dual_coef_.sum()) < 1e-8
    assert model.dual_objective_[0] < stopped.dual_objective_[0] < 0

    limited = SVC(kernel="linear", C=100, max_iter=1000).fit(X, Y)
    assert limited.n_iter_[0] <= 1000
    assert limited.dual_objective_ == pytest.approx(model.dual_objective_)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert limited.set_params(max_iter=50).fit(X, Y).n_iter_[0] == 50


def test_a_stop_at_the_end_of_one_solve_ends_the_fit():
    first = Recorder()
    SVC(kernel="linear", C=100).set_callbacks(first).fit(X, Y)
    recorder = Recorder(len(first.models) - 1)
    RampSVC(kernel="linear", C=100).set_callbacks(recorder).fit(X, Y)
    assert len(recorder.models) == len(first.models)


def test_a_warm_start_from_the_optimum_takes_no_steps():
    model = SVC(kernel="linear", C=100, warm_start=True).fit(X, Y)
    assert model.fit(X, Y).n_iter_[0] == 0
    assert abs(hinge_gap(model.set_params(C=300).fit(X, Y), X)) < 1e-7


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("unit", [1e5, 1e9])
def test_predictions_keep_their_digits_in_any_units(unit, layout):
    three, plain = np.digitize(TARGETS, [-1.5, 1.5]), X / X.std(axis=0)
    if layout is sp.csr_array:
        plain = np.hstack([plain, np.zeros((len(X), 20))])
    # In such units the penalty has no say, as with a large C.
    expected = SVC(kernel="linear", C=1e7, decision_function_shape="ovo").fit(plain, three)
    model = clone(expected).set_params(C=1).fit(layout(plain * unit), three)
    values = model.decision_function(layout(plain * unit))
    assert_allclose(values, expected.decision_function(plain), atol=5e-3)
    assert_allclose(
        layout(plain * unit) @ sp.csr_array(model.coef_).toarray().T + model.intercept_,
        values,
        atol=1e-9,
    )
