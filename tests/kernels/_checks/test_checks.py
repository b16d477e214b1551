"""`check_mercer` and `check_kernel` must catch what they are for."""

import numpy as np
import pytest

from gramian import kernels as k
from gramian.kernels import Kernel, check_kernel, check_mercer
from tests.naming import described

BOX = k.Stationary(lambda d: abs(d).max(axis=-1) <= 1)
TRIANGLE = k.Stationary(lambda d: np.maximum(1 - np.linalg.norm(d, axis=-1), 0))


def test_the_box_kernel_fails_with_its_known_eigenvalue():
    for report in (
        check_mercer(BOX, [[1], [2], [3]]),
        check_mercer(k.Pairwise(lambda x, y: abs(x - y) <= 1), [1, 2, 3]),
        check_mercer(lambda X, Y: abs(np.subtract.outer(X, Y)) <= 1, [1, 2, 3]),
        check_mercer([[1, 1, 0], [1, 1, 1], [0, 1, 1]]),
    ):
        assert not report
        assert report.symmetric
        assert report.min_eigenvalue == pytest.approx(1 - np.sqrt(2))


def test_rounding_is_not_a_failure(rng):
    X = rng.normal(size=(200, 2))
    assert check_mercer(k.Linear(), 1e6 * X)
    assert check_mercer((X @ X.T).astype(np.float32))


def test_asymmetry_is_reported():
    assert not check_mercer([[2, 1], [0, 2]]).symmetric
    assert not check_mercer(k.Stationary(lambda d: np.exp(-((d[..., 0] - 1) ** 2)))).symmetric


@pytest.mark.parametrize(
    "kernel",
    [
        k.RBF(),
        k.RBF(1e8),
        k.Laplacian(3.0),
        k.Matern(0.7),
        k.BSpline(),
        k.Sinc(),
        k.Stationary(lambda d: np.cos(d[..., 0])),
        2 * k.RBF(1.0) * k.Sinc() + TRIANGLE,
    ],
    ids=described,
)
def test_valid_profiles_have_no_negative_spectrum(kernel):
    assert check_mercer(kernel)


@pytest.mark.parametrize("width", [1e-4, 1, 1e4])
@pytest.mark.parametrize(
    "profile", [lambda t: t <= 1, lambda t: np.maximum(1 - t**2, 0), lambda t: np.exp(-(t**2.5))]
)
def test_invalid_profiles_have_one(profile, width):
    report = check_mercer(k.Stationary(lambda d: profile(abs(d[..., 0]) / width)))
    assert not report
    assert report.min_spectrum < -1e-3


def test_the_triangle_is_valid_on_the_line_only():
    assert check_mercer(TRIANGLE)
    assert not check_mercer(TRIANGLE, n_features=2)


def test_check_mercer_explains_what_it_needs():
    with pytest.raises(ValueError, match="pass the data"):
        check_mercer(k.Linear())
    with pytest.raises(ValueError, match="square"):
        check_mercer(np.ones((2, 3)))


class Asymmetric(Kernel):
    def gram(self, X, Y):
        return X @ (Y**3).T


class CentredByBlock(Kernel):
    def gram(self, X, Y):
        return (X - X.mean()) @ (Y - Y.mean()).T


class WrongDiagonal(Kernel):
    def gram(self, X, Y):
        return X @ Y.T

    def diag(self, X):
        return np.ones(len(X))


class Remembers(Kernel):
    def gram(self, X, Y):
        self.last = len(X)
        return X @ Y.T


class Scribbles(Kernel):
    def gram(self, X, Y):
        np.abs(X, out=X)
        return X @ Y.T


@pytest.mark.parametrize(
    ("kernel", "promise"),
    [
        (Asymmetric(), "symmetric"),
        (CentredByBlock(), "joint matrix"),
        (WrongDiagonal(), "diag"),
        (Remembers(), "doesn't change the kernel"),
        (Scribbles(), "data is left unchanged"),
        (k.Pairwise(lambda x, y: x @ y), "pickled"),
    ],
)
def test_check_kernel_names_the_broken_promise(kernel, promise, rng):
    with pytest.raises(AssertionError, match=promise):
        check_kernel(kernel, rng.normal(size=(10, 3)))
