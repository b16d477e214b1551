"""Sums by trees, against kernel values that are computed one by one."""

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose, assert_array_equal

from gramian._arrays import LINE
from gramian._gram import (
    Demand,
    FastGram,
    GaussianField,
    Plan,
    Stationary,
    chebyshev,
    fast_product,
    has_fast_sums,
)
from gramian._runtime import Resources
from gramian.kernels import (
    RBF,
    Chi2,
    Laplacian,
    Linear,
    Matern,
    OnColumns,
    Polynomial,
    RadialKernel,
)

RESOURCES = Resources.of(2)
PROFILES = {
    "tent": lambda r: np.maximum(1 - r, 0),
    "step": lambda r: 1.0 * (r < 1),
    "ring": lambda r: np.exp(-((100 * (r - 1)) ** 2)) + 0.1,
    "hole": lambda r: r * r * np.exp(-r * r) + 0.1,
    "nugget": lambda r: np.exp(-r * r) + (r == 0),
    "wave": lambda r: np.cos(5 * r),
}


class Shape(RadialKernel):
    metric = "euclidean"

    def __init__(self, name="tent", width=0.2):
        self.name, self.width = name, width

    def profile(self, d):
        return PROFILES[self.name](d / self.width)


class Cauchy(RadialKernel):
    metric = "sqeuclidean"

    def __init__(self, gamma=1.0):
        self.gamma = gamma

    @staticmethod
    @numba.njit
    def profile(d, gamma):
        return 1 / (1 + gamma * d)


def points(layout, size, width, seed=0):
    rng = np.random.default_rng(seed)
    own = rng.integers(4, size=size)
    X = rng.random((4, width))[own] + 0.1 / 3.0 ** own[:, None] * rng.normal(size=(size, width))
    if layout == "outliers":
        X[:3] = [[1e12], [-1e20], [50]]
    return {
        "duplicates": X[rng.integers(30, size=size)],
        "line": np.outer(rng.random(size), rng.random(width)),
        "shifted": X + 1e8,
        "grid": rng.integers(0, 17, (size, width)) / 16,
        "one place": np.full((size, width), 0.3),
    }.get(layout, X)


def plan_of(kernel, X, Y, tol, resources=RESOURCES):
    """A plan for many products, which interpolates even among these few points."""
    columns = kernel.encode_samples(Y, resources)
    rows = columns if X is Y else kernel.encode_samples(X, resources)
    return Plan(Stationary.of(rows, columns), rows, columns, Demand(tol, 1, 30), resources)


def spikes(Y):
    """Weights that pick single columns of the Gram matrix, so that no errors cancel."""
    ids = np.r_[:6, Y.argmin(axis=0), Y.argmax(axis=0)]
    return ids, 1.0 * (np.arange(len(Y))[:, None] == ids)


def check_plan(kernel, X, Y, tol):
    plan, (ids, V) = plan_of(kernel, X, Y, tol), spikes(Y)
    assert_allclose(plan(V), kernel(X, Y[ids]), rtol=0, atol=tol)
    return plan


@pytest.mark.parametrize(
    ("kernel", "width"),
    [
        (RBF(1e-6), 3),
        (RBF(3.0), 3),
        (RBF(300.0), 2),
        (Matern(0.5, length_scale=0.3), 1),
        (Matern(2.5, length_scale=[0.5, 2.0, 1.0]), 3),
        (Laplacian(3.0), 2),
        (Laplacian(3.0, metric="euclidean"), 2),
        (Cauchy(100.0), 2),
        (RBF(5.0) * (2.0 * Matern(length_scale=[0.3, 0.7]) + RBF(1.0)), 2),
        (OnColumns(RBF(5.0), [0]) * OnColumns(Matern(2.5, length_scale=0.1), [3]), 4),
        *((Shape(name), 1 + (name in ("tent", "wave"))) for name in PROFILES),
    ],
    ids=repr,
)
def test_every_interpolated_value_is_within_tol(kernel, width):
    X = points("clumps", 2500, width)
    assert check_plan(kernel, X, X, 1e-6).far


def test_a_matern_kernel_of_any_order():
    X = points("clumps", 700, 1)
    assert check_plan(Matern(0.3, length_scale=0.3), X, X, 1e-4).far


LAYOUTS = ["clumps", "duplicates", "line", "outliers", "shifted", "grid", "one place"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("tol", [1e-2, 1e-9])
def test_the_sweeps_of_a_gaussian(layout, tol):
    X, Y = points(layout, 5000, 3), points(layout, 6000, 3)
    plan = check_plan(RBF(20.0), X, Y, tol)
    assert any(isinstance(field, GaussianField) for field in plan.far) == (layout != "one place")


@settings(max_examples=25)
@given(
    st.sampled_from(LAYOUTS),
    st.sampled_from([None, *LAYOUTS]),
    st.integers(1, 2),
    st.sampled_from([0.5, 1.5, np.inf]),
    st.floats(-4, 2),
    st.sampled_from([10.0, 1e-2, 1e-6, 1e-11]),
)
def test_any_points_and_any_length_scale(layout, other, width, nu, exponent, tol):
    Y = points(layout, 1200, width)
    X = Y if other is None else points(other, 900, width, seed=1)
    check_plan(Matern(nu, length_scale=10**exponent), X, Y, tol)


def test_an_outlier_does_not_hide_a_narrow_kernel():
    X = points("outliers", 1500, 1)
    check_plan(Shape("hole", 0.01), X, X, 1e-3)


@pytest.mark.parametrize("offset", [[0, 0, 2], [1, 2, 3], [0, 2], [2]])
@pytest.mark.parametrize("tol", [1e-3, 1e-7])
def test_a_translation_holds_in_the_corners(offset, tol, rng):
    width, side = len(offset), 0.25
    samples = Matern(0.5).encode_samples(np.zeros((1, width)), RESOURCES)
    series = chebyshev.interpolate(Stationary.of(samples, samples), np.array(offset), side, tol)
    order, depths, panels = chebyshev.translation(series, width)
    matrix = np.zeros((len(depths) * LINE, depths[0]))
    for at, panel in enumerate(np.split(panels, np.cumsum(depths)[:-1] * LINE)):
        matrix[at * LINE : (at + 1) * LINE, : depths[at]] = panel.reshape(-1, LINE).T
    x = np.vstack(
        [np.indices((3,) * width).reshape(width, -1).T - 1, rng.uniform(-1, 1, (50, width))]
    )
    powers = chebyshev.terms_of(width).powers[: depths[0], 3 - width :]
    basis = np.prod([chebvander(x[:, k], order)[:, powers[:, k]] for k in range(width)], axis=0)
    exact = np.exp(-side * np.linalg.norm(offset + (x[:, None] - x) / 2, axis=2))
    assert_allclose(basis @ matrix[: depths[0]] @ basis.T, exact, rtol=0, atol=tol)


@pytest.mark.parametrize("tol", [1e-5, 1e-15])
@pytest.mark.parametrize(
    "kernel",
    [1e3 * RBF(30.0), Matern(length_scale=0.2) + Linear() + OnColumns(Polynomial(gamma=1), [0])],
    ids=repr,
)
def test_matvec(kernel, tol, rng):
    Y = np.abs(points("clumps", 7000, 2))
    X, V = Y[::-1] + 0.01, np.column_stack([rng.normal(size=7000), spikes(Y)[1][:, 0], 0 * Y[:, 0]])
    errors = np.abs(kernel.matvec(X, Y, V, tol=tol)[::20] - kernel(X[::20], Y) @ V).max(axis=0)
    assert (errors <= (tol + 1e-15 * kernel.diag(X).max()) * np.abs(V).sum(axis=0)).all()
    assert (errors[1] > 1e-11) == (tol > 1e-11)


def test_sparse_rows(rng):
    X, v = points("clumps", 8000, 3) * (rng.random((8000, 3)) < 0.2), rng.random(8000)
    sums = RBF(2.0).matvec(sp.csr_array(X), sp.csr_array(X), v, tol=1e-6)
    assert_allclose(sums[:50], RBF(2.0)(X[:50], X) @ v, rtol=0, atol=1e-6 * v.sum())


def test_a_profile_that_fails_beyond_the_data_or_on_it(monkeypatch):
    def bounded(r):
        if (r > 5.01).any():
            raise ValueError("out of range")
        return np.exp(-r * r)

    monkeypatch.setitem(PROFILES, "bounded", bounded)
    monkeypatch.setitem(PROFILES, "pole", lambda r: 1 / r)
    X = np.linspace(0, 1, 3000)[:, None]
    check_plan(Shape("bounded"), X, X, 1e-6)
    check_plan(Shape("pole"), X + 1e-4, X, 1e-6)
    with pytest.raises(ValueError, match="NaN or infinite"):
        Shape("pole").matvec(X, X, X[:, 0], tol=1e-6)


@pytest.mark.parametrize(("kernel", "width"), [(RBF(50.0), 3), (Matern(length_scale=0.05), 2)])
def test_the_operator_is_symmetric_whatever_the_threads(kernel, width, rng):
    X = points("clumps", 9000, width)
    samples, ids = kernel.encode_samples(X, RESOURCES), rng.choice(9000, 12, replace=False)
    gram, serial = (FastGram(samples, 1e-3, Resources.of(n_jobs)) for n_jobs in (3, 1))
    columns, exact = gram.product(ids, np.eye(12)), np.empty((12, 12))
    gram.block(ids, exact)
    assert gram.error == 1e-3
    assert_array_equal(columns, serial.product(ids, np.eye(12)))
    assert_allclose(columns[ids], exact, rtol=0, atol=1e-3)
    assert_allclose(gram.product(ids[[0, 0]], np.ones(2), ids), 2 * columns[ids, 0], atol=1e-13)
    u, v = rng.normal(size=(2, 9000))
    everyone = np.arange(9000)
    assert u @ gram.product(everyone, v) == pytest.approx(v @ gram.product(everyone, u), abs=1e-8)


def test_sums_beyond_the_bound_are_checked(rng):
    X, weights = points("clumps", 8000, 1), rng.normal(size=(8000, 1))
    samples = RBF(30.0).encode_samples(X, RESOURCES)
    sums = fast_product(samples, samples, weights, np.array([1e-9]), RESOURCES)
    assert_allclose(sums[:200], RBF(30.0)(X[:200], X) @ weights, rtol=0, atol=1e-9)
    assert fast_product(samples, samples, weights, np.array([1e-15]), RESOURCES) is None


def test_which_kernels_have_fast_sums(rng):
    def has(kernel, width):
        return has_fast_sums(kernel.encode_samples(rng.random((5, width)), RESOURCES))

    first, second = OnColumns(RBF(1.0), [0, 1]), OnColumns(RBF(1.0), [2, 3])
    assert has(RBF(1.0) + Linear(), 3)
    assert has(first + second, 4)
    assert not any([has(first * second, 4), has(RBF(1.0), 4), has(Linear(), 2), has(Chi2(1.0), 2)])
