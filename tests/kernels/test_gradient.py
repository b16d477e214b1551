import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from gramian import kernels as k

EACH = np.array([0.3, 1.1, 2.0, 0.7, 0.5])


class Cauchy(k.RadialKernel):
    metric = "sqeuclidean"

    def __init__(self, gamma=1.0, power=1.0):
        self.gamma = gamma
        self.power = power

    def profile(self, d):
        return (1 + self.gamma * d) ** -self.power


class Lengths(k.Kernel):
    continuous = ("rate",)

    def __init__(self, rate=0.3):
        self.rate = rate

    def gram(self, X, Y):
        return np.exp(-self.rate * np.subtract.outer([*map(len, X)], [*map(len, Y)]) ** 2)


class Bumpy(k.RBF):
    def profile(self, d):
        return 1 / (1 + self.gamma * d)


BOTH = [
    lambda scale: k.RBF(scale),
    lambda scale: k.Laplacian(scale),
    lambda scale: k.Laplacian(scale, metric="euclidean"),
    *[lambda s, nu=nu: k.Matern(nu, length_scale=s) for nu in (0.5, 0.8, 1, 1.5, 2.5, 4, np.inf)],
    lambda scale: k.RationalQuadratic(0.7, length_scale=scale),
    lambda scale: k.Periodic(scale, length_scale=2 * scale),
]
CASES = [
    *[(make(scale), None) for make in BOTH for scale in (0.8, EACH)],
    (k.Chi2(0.4), {"gamma"}),
    (k.Polynomial(3, gamma=0.4, coef0=0.5), {"gamma", "coef0"}),
    (k.Polynomial(1.5, gamma=0.4, coef0=0.5), {"gamma", "coef0"}),
    (k.Sigmoid(0.4, coef0=-0.5), {"gamma", "coef0"}),
    (k.PowerSeries([1, 0.5, 0.2]), {"coefficients"}),
    (k.ConditionalExpectation(EACH), {"prior"}),
    (k.BSpline(3, width=0.7), {"width"}),
    (k.Sinc(0.9), {"width"}),
    (k.Linear() + k.Vovk() * k.HistogramIntersection(), set()),
    (Cauchy(0.5), {"gamma"}),
    (Bumpy(0.5), {"gamma"}),
    (Bumpy(EACH), {"gamma"}),
    (k.Normalized(k.Polynomial(2, gamma=1, coef0=1)), {"kernel__gamma", "kernel__coef0"}),
    (k.Power(k.RBF(EACH) + k.Linear(), 0.5), {"kernel__rbf__gamma"}),
    (
        2 * k.OnColumns(k.RBF(EACH[:2]), [0, 3]) + k.Matern() * k.Linear() * k.RBF(0.3),
        {
            "scaled__factor",
            "scaled__kernel__kernel__gamma",
            "product__matern__length_scale",
            "product__rbf__gamma",
        },
    ),
]


def check(kernel, X, W):
    found, plain = k.gradient(kernel, X, W), X.toarray() if sp.issparse(X) else X
    for name, slope in found.items():
        value = np.array(kernel.get_params()[name], float)

        def total(step, name=name, value=value):
            moved = value + step if value.ndim else float(value + step)
            return (W * clone(kernel).set_params(**{name: moved})(plain)).sum()

        steps = 1e-6 * np.eye(value.size).reshape(-1, *value.shape)
        expected = np.reshape([(total(h) - total(-h)) / 2e-6 for h in steps], value.shape)
        assert np.shape(slope) == value.shape
        assert_allclose(slope, expected, rtol=1e-5, atol=1e-6 * len(W))
    return set(found)


@pytest.mark.parametrize(("kernel", "names"), CASES, ids=[type(case[0]).__name__ for case in CASES])
def test_matches_finite_differences(kernel, names, rng):
    X = rng.random((19, 5)) * (rng.random((19, 5)) < 0.6)
    X[1] = X[0]
    found = check(kernel, X, rng.normal(size=(19, 19)))
    assert found == (set(kernel.get_params()) - {"nu", "metric"} if names is None else names)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_tiles_add_up(container, rng):
    X = rng.random((530, 5)) * (rng.random((530, 5)) < 0.2) * [1, 1, 0, 1, 1]
    kernel = k.Normalized(k.Matern(length_scale=EACH) + k.Linear()) * k.Periodic(0.7)
    check(kernel, container(X), rng.normal(size=(530, 530)))


def test_columns_of_strings_and_tasks(rng):
    words = ["".join(rng.choice(list("abc"), size)) for size in rng.integers(2, 9, 20)]
    frame = pd.DataFrame({"word": words, "x": rng.random(20), "task": [0, 1] * 10})
    inner = k.OnColumns(3 * k.Spectrum(2) + Lengths(), "word") * k.OnColumns(k.RBF(2.0), "x")
    assert len(check(k.Multitask(inner, "task"), frame, rng.normal(size=(20, 20)))) == 3


@given(st.sampled_from(BOTH), st.integers(1, 40), st.sampled_from([1e4, 1e8]))
def test_a_shift_changes_nothing(make, size, shift):
    rng = np.random.default_rng(size)
    X, W = rng.normal(size=(size, 5)) + shift - shift, rng.normal(size=(size, size))
    near, far = (k.gradient(make(EACH), each, W) for each in (X, X + shift))
    for name, slope in near.items():
        assert_allclose(far[name], slope, rtol=1e-8, atol=1e-9)


def test_bad_input():
    with pytest.raises(ValueError, match=r"W has the shape \(2, 2\), but X has 3"):
        k.gradient(k.RBF(), np.eye(3), np.eye(2))
    with pytest.raises(TypeError, match="takes a kernel"):
        k.gradient("rbf", np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="continuous must be"):
        k.gradient(Lengths("fast"), ["a", "b"], np.eye(2))
