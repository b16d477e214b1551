import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV

from gramian.structured import StructuredModel, StructuredSVM
from tests.structured.exhaustive import Ordinal, assert_solves, constraints, objective

SOLVERS = {"frank-wolfe": 1e-6, "cutting-plane": 1e-6, "subgradient": 2e-2}


@pytest.fixture
def points(rng):
    y = np.arange(9) % 3
    return np.eye(3)[y] + rng.normal(0, 0.8, (9, 3)), y


def groups_of(X, y, slack=False):
    return [constraints(Ordinal(), *example, slack) for example in zip(X, y, strict=True)]


@pytest.mark.parametrize("rescaling", ["margin", "slack"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_reaches_the_optimum_and_bounds_the_loss(points, solver, rescaling):
    X, y = points
    weights = np.arange(9) % 4
    model = StructuredSVM(Ordinal(), 0.2, solver=solver, rescaling=rescaling, tol=SOLVERS[solver])
    w = model.fit(X, y, weights).coef_
    assert_solves(model, w, groups_of(X, y, rescaling == "slack"), 0.2 * weights)
    losses = weights @ np.abs(y - model.predict(X))
    assert 0 < losses <= (model.objective_ - w @ w / 2) / 0.2
    assert model.score(X, y, weights) == pytest.approx(-losses / weights.sum())
    assert model.convergence_["iteration"][-1] == model.n_iter_
    assert model.convergence_["gap"][-1] == model.duality_gap_


@pytest.mark.parametrize("solver", SOLVERS)
def test_invariances_share_a_slack(points, solver):
    X, y = points
    moves = [(lambda x, y: (x + 0.3, y), 0.0), (lambda x, y: (x[::-1], 2 - y), 0.4)]
    groups = groups_of(X, y)
    for move, cost in moves:
        for i, (b, A) in enumerate(groups):
            losses, differences = constraints(Ordinal(), *move(X[i], y[i]))
            groups[i] = np.append(b, losses - cost), np.vstack([A, differences])
    model = StructuredSVM(Ordinal(), 0.2, solver=solver, tol=SOLVERS[solver])
    model.set_params(invariances=[moves[0][0], moves[1]]).fit(X, y)
    assert_solves(model, model.coef_, groups, 0.2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_keeps_weights_positive(points, solver):
    model = Ordinal()
    model.positive = np.arange(9) < 6
    fitted = StructuredSVM(model, 0.3, solver=solver, tol=SOLVERS[solver]).fit(*points)
    assert fitted.coef_[:6].min() == 0 > fitted.coef_[6:].min()
    assert_solves(fitted, fitted.coef_, groups_of(*points), 0.3, range(6))


@pytest.mark.parametrize("solver", SOLVERS)
def test_ramp_descends_from_the_hinge(points, solver):
    X, y = points
    X[0] = [0, 0, 4]
    hinge = StructuredSVM(Ordinal(), 0.3, solver=solver, tol=2.5 * SOLVERS[solver]).fit(X, y)
    ramp = clone(hinge).set_params(surrogate="ramp").fit(X, y)
    groups = groups_of(X, y)
    assert ramp.objective_ == pytest.approx(objective(groups, ramp.coef_, 0.3, ramp=True))
    assert ramp.objective_ < 0.95 * objective(groups, hinge.coef_, 0.3, ramp=True)


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane"])
def test_merging_remembered_outputs_keeps_the_optimum(rng, solver):
    X, y = rng.normal(size=(8, 5)), rng.integers(6, size=8)
    model = StructuredSVM(Ordinal(6), solver=solver, tol=1e-3, cache_size=1e-9).fit(X, y)
    groups = [constraints(Ordinal(6), *example) for example in zip(X, y, strict=True)]
    assert_solves(model, model.coef_, groups, 1.0)


def test_sparse_features_and_approximate_inference(points):
    class Sparse(Ordinal):
        exact = False

        def joint_feature(self, x, y):
            return sp.csr_array(Ordinal().joint_feature(x, y).reshape(3, 3))

        def loss_augmented_inference(self, x, y, w):
            return Ordinal().loss_augmented_inference(x, y, w)

    model = StructuredSVM(Sparse()).fit(*points)
    np.testing.assert_allclose(model.coef_, StructuredSVM(Ordinal()).fit(*points).coef_)
    assert np.isnan(model.duality_gap_)
    assert np.isnan(model.convergence_["gap"]).all()


class Counting(Ordinal):
    def __init__(self, power=1):
        self.power = power
        self.losses = np.arange(3.0) ** power * [0, 1, 1]

    def initialize(self, X, y):
        self.n_classes = max(y) + 1

    def loss(self, y, other):
        return self.losses[abs(y - other)]


def test_the_model_is_searchable_and_never_changed(points):
    model = Counting()
    search = GridSearchCV(StructuredSVM(model), {"model__power": [2], "C": [0.1, 0.2]}, cv=2)
    best = pickle.loads(pickle.dumps(search.fit(*points).best_estimator_))
    assert best.model_.losses.tolist() == [0, 1, 4]
    assert best.predict(points[0]) == search.best_estimator_.predict(points[0])
    StructuredSVM(model).fit(*points)
    assert set(vars(model)) == {"power", "losses"}
    assert model.power == 1


def test_a_model_need_not_keep_its_arguments(points):
    class Careless(Ordinal):
        def __init__(self, labels, *others):
            self.n_classes = len(labels)

    assert clone(StructuredSVM(Careless("abc"))).fit(*points).coef_.shape == (9,)


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ({"loss": lambda self, a, b: 1}, {}, "example 0.*must be 0"),
        ({"loss": lambda self, a, b: -abs(a - b) or 0, "outputs": lambda *_: [1]}, {}, "negative"),
        ({"joint_feature": lambda self, x, y: np.ones(y + 1)}, {}, "example 1.*2 values"),
        ({"joint_feature": lambda self, x, y: x * np.nan}, {}, "NaN"),
        ({"inference": StructuredModel.inference}, {}, "must define inference"),
        ({"positive": [True]}, {}, "one for each of the 9"),
        (
            {"slack_rescaled_inference": StructuredModel.slack_rescaled_inference},
            {"rescaling": "slack"},
            "does not define slack_rescaled_inference",
        ),
        ({}, {"rescaling": "slack", "surrogate": "ramp"}, "rescales the margin"),
        ({}, {"invariances": [3]}, "must be a function"),
        ({}, {"invariances": [(abs, -1)]}, "cost -1"),
        ({}, {"invariances": [lambda x, y: x]}, "must return a tuple"),
    ],
)
def test_names_a_fault_and_stays_unfitted(points, methods, options, message):
    model = StructuredSVM(type("Faulty", (Ordinal,), methods)(), **options)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(*points)
    with pytest.raises(NotFittedError):
        model.predict(points[0])


@pytest.mark.parametrize("solver", SOLVERS)
def test_warns_at_max_iter(points, solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = StructuredSVM(Ordinal(), 100, solver=solver, max_iter=2).fit(*points)
    assert model.n_iter_ == 2
    assert model.objective_ == pytest.approx(objective(groups_of(*points), model.coef_, 100))


def test_a_callback_sees_the_model_and_stops_the_fit(points):
    seen = []

    class Stop:
        def setup(self, estimator, context):
            pass

        teardown = on_fit_task_begin = setup

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            seen.append(fitted_estimator.score(*points))
            return len(seen) == 2

    assert StructuredSVM(Ordinal()).set_callbacks(Stop()).fit(*points).n_iter_ == 2


def test_a_saved_model_keeps_all_its_attributes():
    model = Ordinal()
    vars(model).update(_table=[1, 2], size_=3)
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)
