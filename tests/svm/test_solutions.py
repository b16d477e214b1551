"""The solutions themselves: against a generic solver, scikit-learn and LIBSVM's known results."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits, load_svmlight_file, load_wine
from sklearn.preprocessing import MinMaxScaler, scale

from gramian import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gramian.kernels import RBF, Linear, Polynomial
from tests.svm import reference
from tests.svm.common import decide, gaussian, problem

PROGRAMMES = [
    (SVC, reference.svc, {"C": 3.0}),
    (NuSVC, reference.nu_svc, {"nu": 0.55}),
    (SVR, reference.svr, {"C": 2.0, "epsilon": 0.2}),
    (NuSVR, reference.nu_svr, {"C": 2.0, "nu": 0.4}),
    (OneClassSVM, reference.one_class, {"nu": 0.3}),
]
DROP_INS = [machine for machine, _, _ in PROGRAMMES]


def check_against_qp(machine, programme, parameters, kernel, n, seed):
    model = machine(kernel=kernel, tol=1e-8, **parameters)
    X, y = problem(model, n, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.5, 2, n)
    decisions, objective = programme(kernel(X), y, weights, **parameters)
    model.fit(X, y, weights)
    assert_allclose(decide(model, X), decisions, atol=1e-5)
    assert_allclose(model.dual_objective_, objective, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("machine", "programme", "parameters"), PROGRAMMES)
@given(
    st.sampled_from([RBF(0.3), Polynomial(gamma=0.3, coef0=1)]),
    st.integers(20, 70),
    st.integers(0, 999),
)
def test_equals_a_generic_solver(machine, programme, parameters, kernel, n, seed):
    check_against_qp(machine, programme, parameters, kernel, n, seed)


@pytest.mark.parametrize(("machine", "programme", "parameters"), PROGRAMMES)
def test_equals_a_generic_solver_beyond_one_working_set(machine, programme, parameters):
    check_against_qp(
        machine, programme, parameters, RBF(0.3), 300 if "R" in machine.__name__ else 600, 0
    )


def violation(model, X, y, K):
    """The largest violation of a two-class SVC's optimality conditions, worked out afresh."""
    beta = np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    signs = 2.0 * y - 1
    assert abs(beta.sum()) < 1e-9 * model.C
    assert (signs * beta >= 0).all()
    assert (signs * beta <= model.C).all()
    slopes = signs - K @ beta
    rising, falling = beta < np.maximum(signs, 0) * model.C, beta > np.minimum(signs, 0) * model.C
    return slopes[rising].max() - slopes[falling].min()


@pytest.mark.parametrize("C", [0.1, 10, 1e4])
@pytest.mark.parametrize("layout", ["plain", "duplicates", "two clusters", "small far cluster"])
def test_tol_holds_in_float64_whatever_precision_was_used(C, layout):
    X, y = problem(SVC(), 2000)
    if layout == "duplicates":
        X = X.round()
    elif layout != "plain":
        X[: 1000 if layout == "two clusters" else 30] += 3000
    model = SVC(C=C, gamma=0.3).fit(X, y)
    assert violation(model, X, y, gaussian(X, X)) < 1.5 * model.tol


@pytest.mark.parametrize("C", [1, 1e4])
def test_unscaled_linear_problems_are_solved_in_few_steps(C):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=C).fit(X, y)
    assert violation(model, X, y, X @ X.T) < 1.5 * model.tol
    assert model.n_iter_[0] < 500_000


@pytest.mark.parametrize("machine", DROP_INS)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_matches_scikit_learn(machine, kernel, container):
    X, y = problem(machine(), 1500, n_features=30)
    X = container((X + 1) * (abs(X) > 1.2))
    parameters = {"kernel": kernel, "coef0": 1.0, **({"nu": 0.9} if machine is NuSVC else {})}
    ours = machine(**parameters).fit(X[:1200], y[:1200])
    # Its ν-classifier divides the solver's error by the margin, so it needs a closer solve.
    theirs = getattr(sklearn.svm, machine.__name__)(**parameters, tol=1e-6).fit(X[:1200], y[:1200])
    assert_allclose(decide(ours, X), decide(theirs, X), atol=1e-2)


@pytest.mark.parametrize("machine", DROP_INS)
def test_has_scikit_learns_parameters(machine):
    theirs = getattr(sklearn.svm, machine.__name__)().get_params()
    assert machine(**theirs).get_params().keys() - theirs.keys() == {"warm_start", "n_jobs"}
    theirs.pop("probability", None)
    assert theirs.items() <= machine().get_params().items()


@pytest.mark.parametrize("machine", DROP_INS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
def test_has_scikit_learns_attributes(machine, n_classes, container):
    X, y = problem(machine(), 40, n_features=50, n_classes=n_classes)
    X = container(X / 5)
    ours = machine(kernel="linear", tol=1e-9).fit(X, y)
    theirs = getattr(sklearn.svm, machine.__name__)(kernel="linear", tol=1e-9).fit(X, y)
    names = {name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")}
    # With sparse X and no classes, its n_support_ holds the number of features.
    theirs._n_support[0] = len(theirs.support_) - theirs.n_support_[1:].sum()  # noqa: SLF001 - no setter
    for name in names | {"coef_", "n_support_"}:
        mine, other = getattr(ours, name), getattr(theirs, name)
        assert np.shape(mine) == np.shape(other), name
        assert sp.issparse(mine) == sp.issparse(other), name
        if sp.issparse(mine):
            assert type(mine) is type(other), name
            mine, other = mine.toarray(), other.toarray()
        if name != "n_iter_":
            assert_allclose(mine, other, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "parameters",
    [
        {"decision_function_shape": "ovo"},
        {"break_ties": True},
        {"class_weight": "balanced"},
        {"class_weight": {"class_1": 0.1}},
        {"kernel": "sigmoid", "gamma": 0.002},
    ],
)
def test_multiclass_matches_scikit_learn(parameters, rng):
    wine = load_wine()
    X, y = scale(wine.data), wine.target_names[wine.target]
    ours, theirs = (each(tol=1e-7, **parameters).fit(X, y) for each in (SVC, sklearn.svm.SVC))
    points = rng.normal(size=(2000, 13))
    assert_allclose(ours.decision_function(points), theirs.decision_function(points), atol=1e-4)
    assert_array_equal(ours.predict(points), theirs.predict(points))


def test_digits_match_scikit_learn_at_the_default_tol():
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        each(decision_function_shape="ovo").fit(X, y) for each in (SVC, sklearn.svm.SVC)
    )
    # Enough rows to be predicted in several batches.
    values = ours.decision_function(np.tile(X, (13, 1)))
    assert_allclose(values, np.tile(theirs.decision_function(X), (13, 1)), atol=1e-2)


@pytest.mark.parametrize("machine", DROP_INS)
@pytest.mark.parametrize("options", [{"shrinking": False}, {"cache_size": 2}, {"cache_size": 1e-3}])
def test_shrinking_and_the_cache_leave_the_solution_alone(machine, options):
    X, y = problem(machine(), 1500)
    X = np.tile(X, 50)
    usual, other = (machine(**extra).fit(X, y) for extra in ({}, options))
    assert_allclose(decide(other, X), decide(usual, X), atol=5e-3)


def test_a_nu_classifier_is_accurate_however_small_its_margin():
    X, y = problem(NuSVC(), 200)
    expected = NuSVC(kernel=Linear(), nu=0.6, tol=1e-9).fit(X, y).decision_function(X)
    tiny = NuSVC(kernel=Linear(), nu=0.6).fit(X / 1e4, y)
    assert_allclose(tiny.decision_function(X / 1e4), expected, atol=1e-2)


@pytest.mark.parametrize("nu", [0.05, 0.5, 0.9])
def test_at_most_a_share_nu_are_outliers(nu):
    X, _ = problem(OneClassSVM(), 1000)
    model = OneClassSVM(nu=nu).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu <= len(model.support_) / 1000
    assert_allclose(model.score_samples(X) - model.offset_, model.decision_function(X), atol=1e-12)


def test_heart_scale(data):
    X, y = load_svmlight_file(data / "heart_scale/heart_scale")
    model = SVC(gamma=0.07).fit(X, y)
    assert model.dual_objective_[0] == pytest.approx(-101.855, abs=5e-4)
    assert model.intercept_[0] == pytest.approx(-0.4264, abs=2e-3)
    assert len(model.support_) == 130
    assert model.score(X, y) == 234 / 270


@pytest.mark.parametrize(
    ("scaled", "accuracy", "objective"), [(False, 0.66925, -1061.5289), (True, 0.9615, -507.3070)]
)
def test_svmguide1(data, scaled, accuracy, objective):
    X, y = load_svmlight_file(data / "svmguide1/svmguide1.gz")
    X_test, y_test = load_svmlight_file(data / "svmguide1/svmguide1.t.gz")
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, X_test = scaler.transform(X.toarray()), scaler.transform(X_test.toarray())
    model = SVC(gamma="auto").fit(X, y)
    # One scaled test sample is 2e-4 from the boundary, well within tol. LIBSVM's published run
    # has it on the right side, and the exact optimum on the wrong one.
    undecided = np.mean(abs(model.decision_function(X_test)) < model.tol) if scaled else 0
    assert undecided <= 1 / 4000
    assert model.score(X_test, y_test) == pytest.approx(accuracy, abs=undecided + 1e-9)
    assert model.dual_objective_[0] == pytest.approx(objective, abs=2e-3)


@pytest.mark.parametrize("C", [1e-3, 1, 100])
def test_many_small_classes_match_scikit_learn(C, rng):
    y = rng.permutation(np.repeat(np.arange(80), [257, *rng.integers(1, 12, 77), 256, 256]))
    X, weights = (
        rng.normal(size=(len(y), 5)) + rng.normal(size=(80, 5))[y],
        rng.uniform(1, 2, len(y)),
    )
    parameters = {"C": C, "gamma": 0.2, "tol": 1e-8, "decision_function_shape": "ovo"}
    ours, theirs = (each(**parameters).fit(X, y, weights) for each in (SVC, sklearn.svm.SVC))
    assert_allclose(ours.decision_function(X[:99]), theirs.decision_function(X[:99]), atol=1e-4)
    # To be verbose, every pair goes through the general solver.
    general = SVC(**parameters, verbose=True).fit(X, y, weights)
    assert_allclose(ours.dual_objective_, general.dual_objective_, rtol=1e-9)
    assert_allclose(ours.dual_coef_, general.dual_coef_, atol=1e-5)


def test_hard_small_pairs_are_handed_to_the_general_solver(rng):
    X, y = rng.normal(size=(360, 3)) * [1, 30, 1000], np.arange(360) % 9
    weights = y != 4
    quick, general = (SVC(kernel="linear", verbose=v).fit(X, y, weights) for v in (False, True))
    assert quick.n_iter_.max() > 5000
    assert_allclose(quick.dual_objective_, general.dual_objective_, rtol=1e-6)
    assert_allclose(quick.intercept_, general.intercept_, atol=1e-2)
