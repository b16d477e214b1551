"""Data in other units, or far from zero, gives the same model in those units."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gramian.linear import LinearSVC, LinearSVR
from tests.linear.reference import LOSSES, PENALTIES, machine, optimum, problem

X, Y = problem("epsilon_insensitive", n=300)
WAYS = {
    "dense": lambda model, *data: model.fit(*data),
    "sparse": lambda model, X, *rest: model.fit(sp.csr_array(X), *rest),
    "cached": lambda model, *data: model.fit_stream([data]),
    "streamed": lambda model, *data: model.set_params(cache_size=0.02).fit_stream([data]),
}
every_way = pytest.mark.parametrize("fit", WAYS.values(), ids=WAYS)


@every_way
@pytest.mark.parametrize(("x_shift", "y_shift"), [(0, 1e3), (0, -1e9), (1e3, 0), (1e8, 1e3)])
def test_shifted_data_gives_the_model_of_libsvm(fit, x_shift, y_shift):
    shifts = x_shift * (np.arange(12) % 3)
    expected = svm.SVR(kernel="linear", C=0.1, epsilon=0.2, tol=1e-6).fit(X, Y).predict(X)
    model = fit(machine("epsilon_insensitive", C=0.1, tol=1e-6), X + shifts, Y + y_shift)
    assert_allclose(model.predict(X + shifts) - y_shift, expected, atol=0.02)


@every_way
@pytest.mark.parametrize("wild", [1e6, 1e10])
def test_a_wild_target_pulls_no_more_than_a_large_one(fit, wild):
    model = machine("epsilon_insensitive", C=0.1)
    expected = clone(model).set_params(tol=1e-7).fit(X, np.append(100, Y[1:])).predict(X)
    assert abs(fit(model, X, np.append(wild, Y[1:])).predict(X) - expected).mean() < 0.02 * Y.std()


def test_a_classifier_warns_of_features_far_from_zero():
    with pytest.warns(UserWarning, match="Centre them"):
        LinearSVC().fit(X[:, :1] + 1e4, X[:, 0] > 0)
    LinearSVC().fit(X[:, :1] + 10, X[:, 0] > 0)


@every_way
def test_a_far_column_with_some_zeros(fit):
    data = np.column_stack([X, 50.0 * (np.arange(300) % 20 > 0)])
    model = fit(machine("epsilon_insensitive"), data, Y)
    assert -model.dual_objective_ <= optimum(model, data, Y) * (1 + 1e-7)
    assert model.objective_ == pytest.approx(optimum(model, data, Y), rel=1.1e-4)


@every_way
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", LOSSES[3:])
@pytest.mark.parametrize(("scale", "fit_intercept"), [(1e-6, True), (1e6, True), (1e6, False)])
def test_scaled_targets(fit, loss, penalty, scale, fit_intercept):
    model = machine(loss, penalty=penalty, C=0.1, fit_intercept=fit_intercept, max_iter=100)
    expected = clone(model).fit(X, Y)
    power = 2 if penalty == "l2" else 1
    model.set_params(C=0.1 * scale ** (power - 1 - ("squared" in loss)), epsilon=0.2 * scale)
    fit(model, X, scale * Y)
    assert model.objective_ / scale**power == pytest.approx(expected.objective_, rel=1.1e-4)
    assert_allclose(model.predict(X) / scale, expected.predict(X), atol=0.15)


@every_way
@pytest.mark.parametrize("loss", ["hinge", "logistic", "epsilon_insensitive"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scaled_weights(fit, loss, scale, rng):
    data, weights = problem(loss), rng.integers(3, size=150)
    expected = machine(loss, C=0.1).fit(*(part.repeat(weights, axis=0) for part in data))
    model = fit(machine(loss, C=0.1 / scale), *data, scale * weights)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1.1e-4)


@every_way
@pytest.mark.parametrize("penalty", PENALTIES)
def test_targets_that_one_constant_fits(fit, penalty):
    model = LinearSVR(penalty=penalty, warm_start=True).fit(X, Y)
    for y, epsilon in [(np.full(300, 1000.1), 0), (1000 + (np.arange(300) == 0), 0.6)]:
        fit(model.set_params(epsilon=epsilon), X, y)
        assert (model.objective_, model.coef_.any()) == (0, False)
        assert abs(model.predict(X) - y).max() <= epsilon


@every_way
def test_warm_starts(fit):
    model = machine("epsilon_insensitive", C=0.1, warm_start=True).fit(X + 1e3, Y + 1e6)
    best = model.objective_
    assert fit(model, X + 1e3, Y + 1e6).n_iter_ <= 1
    assert fit(model, X, Y - 1e6).objective_ == pytest.approx(best, rel=1.1e-4)


@pytest.mark.parametrize("cache_size", [0.02, 200])
def test_checkpoints(cache_size, tmp_path):
    source, path = [(X + 1e3, 50 * Y + 1e6)], tmp_path / "state"
    model = machine("epsilon_insensitive", C=5, cache_size=cache_size)
    best = clone(model).fit(*source[0]).objective_
    with pytest.warns(ConvergenceWarning):
        clone(model).set_params(max_iter=2).fit_stream(source, checkpoint=path)
    assert model.fit_stream(source, checkpoint=path).objective_ == pytest.approx(best, rel=1.1e-4)
    assert model.fit_stream(source, checkpoint=path).n_iter_ <= 1


def test_a_wild_target_does_not_set_the_units():
    expected = machine("epsilon_insensitive", C=0.1).fit(X, Y).predict(X)
    model = machine("epsilon_insensitive", C=0.1).fit(X, np.append(1e9, Y[1:] + 1000))
    assert abs(model.predict(X) - 1000 - expected).mean() < 0.2 * Y.std()


@every_way
@pytest.mark.parametrize("rest", [0, 1e-9, 1e-4])
def test_targets_that_are_mostly_zero(fit, rest):
    y = np.where(X[:, 0] > 0.8, X[:, 0], rest * Y)
    model = fit(machine("epsilon_insensitive", epsilon=0, max_iter=200), X, y)
    assert model.objective_ == pytest.approx(optimum(model, X, y), rel=1.1e-4)
