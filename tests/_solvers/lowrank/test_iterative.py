"""Conjugate gradients on fast sums, against a dense solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning

from gramian import KernelRidge, KernelRidgeClassifier
from gramian._runtime import Resources
from gramian._solvers.lowrank import NoisySystem, iterative
from gramian.kernels import RBF, Matern, RadialKernel, Spectrum

RESOURCES = Resources.of(2)


def problem(size, width):
    rng = np.random.default_rng(0)
    X = rng.random((size, width)) ** 2
    return X, np.sin(6 * X).sum(axis=1) + 0.1 * rng.normal(size=size)


@pytest.fixture
def early(monkeypatch):
    """Have ridge regression iterate on problems that a test can also solve directly."""
    monkeypatch.setattr(iterative, "MANY_SAMPLES", 1000)
    monkeypatch.setattr(iterative, "_CHOLESKY_COST", 1.0)


@pytest.mark.parametrize(
    ("kernel", "width", "noise", "most_steps"),
    [
        (Matern(length_scale=0.2), 2, 1e-2, 12),
        (Matern(0.5, length_scale=0.2), 3, 1e-8, 12),
        (RBF(2.0), 2, 1e-7, 40),
        (RBF(1e5), 1, 1e-3, 30),
        (RBF(2.0), 6, 1e-2, 40),
    ],
    ids=repr,
)
def test_the_true_residual_meets_tol(kernel, width, noise, most_steps, rng):
    X, y = problem(1500, width)
    X[:100] = X[100:200] + (noise < 1e-3) * 1e-3
    noises, right = (
        noise * rng.uniform(1, 10, 1500),
        np.column_stack([y, 1e-200 * y + 1e-197, 0 * y]),
    )
    system = NoisySystem(kernel.encode_samples(X, RESOURCES), noises, RESOURCES)
    found = system.solve(right, 1e-6, 100)
    residuals = (right - (kernel(X) + np.diag(noises)) @ found.coefficients) * [1, 1e200, 1]
    assert not found.residual
    assert found.n_iter <= most_steps
    assert (np.average(residuals**2, axis=0, weights=1 / noises) <= 1e-12 * y.var()).all()


def test_slow_steps_get_a_better_preconditioner():
    (X, y), kernel = problem(3000, 2), RBF(300.0)
    system = NoisySystem(kernel.encode_samples(X, RESOURCES), 1e-7, Resources.of(2, cache_size=1))
    first, found = system.precondition, system.solve(y[:, None], 1e-5, 120)
    x = found.coefficients[:, 0]
    assert system.precondition is not first
    assert (y - kernel.matvec(X, X, x) - 1e-7 * x).std() <= 1e-5 * y.std()


def test_a_kernel_on_strings(rng):
    words = ["".join(rng.choice(list("acgt"), 20)) for _ in range(300)]
    kernel, y = Spectrum(3), rng.normal(size=(300, 1))
    found = NoisySystem(kernel.encode_samples(words, RESOURCES), 0.1, RESOURCES).solve(y, 1e-9, 200)
    assert_allclose(
        found.coefficients, np.linalg.solve(kernel(words) + 0.1 * np.eye(300), y), atol=1e-6
    )


def test_sums_that_are_too_coarse_are_given_up(monkeypatch):
    monkeypatch.setattr(iterative, "finest_error", lambda samples: 1e-2)
    (X, y), kernel = problem(2500, 1), RBF(30.0)
    system = NoisySystem(kernel.encode_samples(X, RESOURCES), 1e-4, RESOURCES)
    assert system.gram.error
    x = system.solve(y[:, None], 1e-5, 200).coefficients[:, 0]
    assert not system.gram.error
    assert (y - kernel.matvec(X, X, x) - 1e-4 * x).std() <= 1e-5 * y.std()


@pytest.mark.usefixtures("early")
def test_ridge_with_weights_and_several_alphas(rng):
    (X, y), kernel, alphas = problem(1600, 2), Matern(length_scale=0.3), [1e-3, 1.0, 1e-3]
    Y, weights = np.column_stack([y, y + 1e3, -y]), rng.integers(0, 4, 1600)
    model, serial = (
        KernelRidge(alphas, kernel=kernel, n_jobs=n).fit(X, Y, weights) for n in (3, 1)
    )
    assert model.n_iter_ > 2
    assert_array_equal(model.dual_coef_, serial.dual_coef_)
    assert not model.dual_coef_[weights == 0].any()
    rows, targets = np.repeat(X, weights, axis=0), np.repeat(Y, weights, axis=0)
    for j in range(2):
        exact = np.linalg.solve(kernel(rows) + alphas[j] * np.eye(len(rows)), targets[:, j])
        errors = model.predict(rows)[:, j] - kernel(rows) @ exact
        assert np.sqrt(np.mean(errors**2)) <= 1e-5 * y.std()


@pytest.mark.usefixtures("early")
def test_ridge_solves_directly_if_the_steps_fail_and_it_can(limit_memory):
    X, y = problem(1500, 2)
    model = KernelRidge(1e-3, kernel=Matern(length_scale=0.1), max_iter=1)
    assert model.fit(X, y).n_iter_ == 1
    assert_allclose(model.predict(X) + 1e-3 * model.dual_coef_, y, atol=1e-9)
    limit_memory(1e7)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X, y)


@pytest.mark.usefixtures("early")
def test_ridge_solves_an_indefinite_kernel_directly():
    class Step(RadialKernel):
        metric = "euclidean"

        def profile(self, d):
            return 1.0 * (d < 0.2)

    X, y = problem(1000, 2)
    with pytest.warns(LinAlgWarning, match="indefinite"):
        model = KernelRidge(0.3, kernel=Step()).fit(X, y)
    assert_allclose(model.predict(X) + 0.3 * model.dual_coef_, y, atol=1e-7)


def test_a_fit_whose_matrix_would_not_fit(limit_memory):
    limit_memory(2e8)
    (X, y), kernel = problem(10_000, 2), RBF(10.0)
    model = KernelRidgeClassifier(1e-2, kernel=kernel).fit(X, y > 1)
    scores, exact = model.decision_function(X)[::20], kernel(X[::20], X) @ model.dual_coef_
    assert_allclose(scores, exact, rtol=0, atol=1e-6)
    assert (np.where(y > 1, 1, -1)[::20] - exact - 1e-2 * model.dual_coef_[::20]).std() <= 1e-5
