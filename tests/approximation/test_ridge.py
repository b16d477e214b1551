import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from sklearn import kernel_approximation, kernel_ridge
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ExpSineSquared
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS
from sklearn.pipeline import make_pipeline

from gramian import KernelRidge, KernelRidgeClassifier
from gramian._solvers.lowrank import Basis
from gramian.kernels import RBF


def problem(n_samples, n_outputs=1, n_features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    y = np.sin(X @ rng.normal(0, 0.5, (n_features, n_outputs)))
    return X, y + rng.normal(0, 0.1, y.shape)


def on_centers(model, X, y, weights):
    """The definition: ridge regression on the whitened kernel values against the centres."""
    kernel, centers = model.kernel_, X[model.support_]
    values, vectors = np.linalg.eigh(kernel(centers))
    features = kernel(X, centers) @ (vectors / np.sqrt(values))
    linear = Ridge(model.alpha, fit_intercept=False).fit(features, y, sample_weight=weights)
    return linear.predict(features).reshape(y.shape)


@pytest.mark.filterwarnings("ignore:.*[sS]ingular")
@pytest.mark.parametrize("name", PAIRWISE_KERNEL_FUNCTIONS)
@pytest.mark.parametrize("parameters", [{"gamma": 1.0}, {"gamma": 0.3, "degree": 2, "coef0": 0.1}])
def test_exact_matches_scikit_learn(name, parameters, rng):
    X, y = problem(50, 2)
    X, weights = np.abs(X), rng.integers(0, 3, 50)
    # scikit-learn takes an indefinite kernel with a single alpha only.
    alpha = 0.5 if name in ("sigmoid", "additive_chi2") else [0.5, 2.0]
    ours, theirs = (
        make(alpha, kernel=name, **parameters).fit(X, y, weights)
        for make in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    assert_array_equal(ours.X_fit_, theirs.X_fit_)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-7)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "poly"},
        {"kernel": lambda x, y, power: (x @ y) ** power, "kernel_params": {"power": 2}},
        {"kernel": ExpSineSquared()},
    ],
)
def test_defaults_and_callables_are_scikit_learns(parameters):
    X, y = problem(20, n_features=1)
    ours, theirs = (
        make(**parameters).fit(X.tolist(), y[:, 0]).predict(X.tolist())
        for make in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_allclose(ours, theirs, atol=1e-10)


@given(
    st.sampled_from([50, 6000]),
    st.sampled_from([1, 7, 33, 250]),
    st.sampled_from([1, 2, 6]),
    st.sampled_from([1e-3, 1.0, 1e3]),
    st.booleans(),
)
def test_centers_match_the_definition(n_samples, n_centers, n_outputs, alpha, weighted):
    X, y = problem(n_samples, n_outputs)
    weights = np.random.default_rng(1).lognormal(0, 2, n_samples) if weighted else None
    alphas = alpha * (1 + np.arange(n_outputs) % 2)
    model = KernelRidge(alphas, kernel=RBF(0.5), n_centers=n_centers, tol=1e-9, random_state=0)
    model.fit(X, y, weights)
    assert_allclose(model.predict(X), on_centers(model, X, y, weights), atol=1e-6)


@pytest.mark.usefixtures("iterative")
@pytest.mark.parametrize("alpha", [0, 1e-4, [1.0, 1e-2, 1.0]])
@pytest.mark.parametrize("unit", [1e-170, 1, 1e170])
def test_conjugate_gradients_match_the_definition(alpha, unit, rng):
    X, y = problem(2000, 3)
    y[:, 1], weights = 0, rng.lognormal(0, 2, 2000)
    model = KernelRidge(alpha, kernel=RBF(0.3), n_centers=70, tol=1e-9, random_state=0)
    assert 1 < model.fit(X, unit * y, weights).n_iter_ < 80
    assert_allclose(model.predict(X) / unit, on_centers(model, X, y, weights), atol=1e-6)


@pytest.mark.usefixtures("iterative")
def test_centers_give_scikit_learns_nystroem_and_ridge():
    X, y = problem(20_000, n_features=8)
    kernel = {"kernel": "rbf", "gamma": 0.1, "random_state": 0}
    ours = KernelRidge(1e-3, n_centers=400, **kernel).fit(X, y[:, 0])
    features = kernel_approximation.Nystroem(n_components=400, **kernel)
    theirs = make_pipeline(features, Ridge(1e-3, fit_intercept=False)).fit(X, y[:, 0])
    assert 1 < ours.n_iter_ < 30
    assert_allclose(ours.predict(X[:500]), theirs.predict(X[:500]), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_all_samples_as_centers_give_the_exact_model(kernel):
    X, y = problem(90)
    exact, centred = (KernelRidge(0.1, kernel=kernel, n_centers=m).fit(X, y) for m in (None, 500))
    assert_allclose(centred.predict(X + 0.1), exact.predict(X + 0.1), atol=1e-8)


@pytest.mark.usefixtures("iterative")
def test_nearly_dependent_centers_and_threads():
    X, y = problem(30_000, n_features=1)
    one, three = (
        KernelRidge(1e-8, kernel="rbf", n_centers=200, random_state=0, n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 3)
    )
    assert len(one.support_) < 60
    assert np.std(one.predict(X) - y) < 0.101
    assert_array_equal(one.dual_coef_, three.dual_coef_)


@pytest.mark.parametrize("direct", [False, True])
def test_the_matrix_between_samples_and_centers_is_never_held(direct, request):
    if not direct:
        request.getfixturevalue("iterative")
    X, y = problem(100_000)
    model = KernelRidge(kernel="rbf", n_centers=500, tol=1e-2, random_state=0, n_jobs=2)
    model.fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100_000 * 500 / 3


@pytest.mark.usefixtures("iterative")
def test_slow_iterations_give_way_to_the_direct_solution(monkeypatch, rng):
    monkeypatch.setattr(Basis, "pass_cost", lambda basis, rows, _: basis.moments_cost(rows) / 20)
    X, y = rng.standard_t(2, (5000, 4)), rng.normal(size=5000)
    model = KernelRidge(1e-6, kernel=RBF(0.1), n_centers=100, tol=1e-12, random_state=0).fit(X, y)
    assert 20 < model.n_iter_ < 23
    assert_allclose(model.predict(X), on_centers(model, X, y, None), atol=1e-6)


@pytest.mark.usefixtures("iterative")
def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        KernelRidge(kernel="rbf", n_centers=50, max_iter=2, random_state=0).fit(*problem(2000))


@pytest.mark.parametrize("n_centers", [None, 20])
@pytest.mark.parametrize("precomputed", [False, True])
def test_zero_weights_leave_rows_out(n_centers, precomputed, rng):
    X, y = problem(100)
    weights = rng.integers(0, 2, 100)
    kept = np.flatnonzero(weights)
    A = RBF(0.3)(X) if precomputed else X
    B = A[:, kept] if precomputed else X
    kernel = "precomputed" if precomputed else RBF()
    weighted, subset = (
        KernelRidge(kernel=kernel, n_centers=n_centers, random_state=0) for _ in "ab"
    )
    weighted.fit(A, y, weights), subset.fit(B[kept], y[kept])
    assert_allclose(weighted.predict(A), subset.predict(B), atol=1e-10)
    assert_array_equal(weighted.support_[weighted.dual_coef_[:, 0] != 0], kept[subset.support_])


@pytest.mark.parametrize("n_centers", [None, 1000])
def test_integer_weights_repeat_rows(n_centers, rng):
    X, y = load_iris(return_X_y=True)
    counts = rng.integers(0, 4, len(y)) * (1 + (y == 1))
    model = KernelRidgeClassifier(class_weight="balanced", n_centers=n_centers, random_state=0)
    weighted = model.fit(X, y, counts).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    assert_allclose(weighted, repeated, atol=1e-6)


def test_a_singular_system_gets_least_squares():
    X, y = np.array([[1.0], [1.0], [2.0]]), np.array([1.0, -1.0, 3.0])
    with pytest.warns(LinAlgWarning, match="singular"):
        assert_allclose(KernelRidge(0, kernel="rbf").fit(X, y).predict(X), [0, 0, 3], atol=1e-9)


@pytest.mark.parametrize("n_centers", [None, 100])
@pytest.mark.parametrize("offset", [1e3, 1e5])
@pytest.mark.filterwarnings("ignore:.*scal(e|ing) the data")
def test_a_polynomial_on_huge_features_ends(n_centers, offset, rng):
    X, y = rng.normal(offset, 1, (400, 3)), rng.choice([-1.0, 1.0], 400)
    model = KernelRidge(kernel="poly", n_centers=n_centers, random_state=0).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) < 1.05


@pytest.mark.parametrize("alpha", [[1.0, 2.0], [-1.0], [np.nan], []])
def test_bad_alpha(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        KernelRidge(alpha).fit(*problem(10, 3))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
def test_linear_classifier_matches_scikit_learn(n_classes, class_weight):
    X, y = load_iris(return_X_y=True)
    X, y = X[y < n_classes], y[y < n_classes]
    ours = KernelRidgeClassifier(kernel="linear", class_weight=class_weight).fit(X, y)
    theirs = RidgeClassifier(fit_intercept=False, class_weight=class_weight).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("n_centers", [None, 30])
def test_a_class_without_weight_is_never_predicted(n_centers):
    X, y = load_iris(return_X_y=True)
    model = KernelRidgeClassifier(n_centers=n_centers, random_state=0).fit(X, y, y != 0)
    assert model.decision_function(X).shape == (150, 3)
    assert model.score(X[y != 0], y[y != 0]) > 0.93
    assert model.predict(np.vstack([X, X + 100])).min() == 1
    with pytest.raises(ValueError, match="got 1 class"):
        model.fit(X, y, y == 0)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_many_targets_of_a_linear_kernel(layout, rng):
    X = rng.normal(size=(200, 30)) * (rng.random((200, 30)) < 0.1)
    model = KernelRidge().fit(layout(X), rng.normal(size=(200, 12)))
    assert_allclose(model.predict(layout(X[:9])), X[:9] @ X.T @ model.dual_coef_, atol=1e-10)
