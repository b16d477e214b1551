"""What a metric means for a density: coordinates for the tree, a kernel's integral, and draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import gammainc, roots_legendre
from sklearn.metrics import DistanceMetric

from gramian._runtime import Array
from gramian.density._profiles import draw_radii, log_integral, log_profile

_ORDERS = {
    **dict.fromkeys(["euclidean", "l2", "minkowski", "p", "seuclidean", "mahalanobis"], 2.0),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], 1.0),
    **dict.fromkeys(["chebyshev", "infinity"], math.inf),
}
_PARAMETERS = {
    "minkowski": {"p", "w"},
    "p": {"p", "w"},
    "seuclidean": {"V"},
    "mahalanobis": {"V", "VI"},
}


@dataclass(frozen=True)
class Normed:
    """The distance ‖(x − y) A‖ₚ. The factor A is None, a diagonal or a lower triangle."""

    width: int
    p: float = 2.0
    factor: Array | None = None

    def embed(self, X: Array, origin: Array) -> Array:
        if self.factor is None:
            return X
        return (X - origin) * self.factor if self.factor.ndim == 1 else (X - origin) @ self.factor

    def log_volume(self, kernel: str, bandwidth: float) -> float:
        """The logarithm of the kernel's integral."""
        width, factor = self.width, self.factor
        ball = width * (math.log(2) + math.lgamma(1 + 1 / self.p)) - math.lgamma(1 + width / self.p)
        if factor is not None:
            ball -= np.log(factor if factor.ndim == 1 else factor.diagonal()).sum()
        return ball + log_integral(kernel, width) + width * math.log(bandwidth)

    def scatter(
        self, centres: Array, kernel: str, bandwidth: float, random: np.random.RandomState
    ) -> Array:
        """A draw from the kernel around each centre."""
        steps = bandwidth * self._steps(kernel, len(centres), random)
        if self.factor is None:
            return centres + steps
        if self.factor.ndim == 1:
            return centres + steps / self.factor
        return centres + solve_triangular(self.factor, steps.T, trans="T", lower=True).T

    def _steps(self, kernel: str, size: int, random: np.random.RandomState) -> Array:
        shape, p = (size, self.width), self.p
        if p == 2 and kernel in ("gaussian", "tophat"):
            # These use the random numbers as scikit-learn does, so a seed gives its samples.
            steps = random.normal(size=shape)
            if kernel == "gaussian":
                return steps
            lengths = np.linalg.norm(steps, axis=1, keepdims=True)
            return steps / lengths * gammainc(self.width / 2, lengths**2 / 2) ** (1 / self.width)
        # Coordinates with the density exp(−|x|ᵖ) have one that depends on the norm alone.
        steps = random.uniform(-1, 1, shape) * random.standard_gamma(1 + 1 / p, shape) ** (1 / p)
        steps /= np.abs(steps).max(axis=1, keepdims=True)
        radii = draw_radii(kernel, self.width, size, random)
        return steps * (radii / np.linalg.norm(steps, p, axis=1))[:, None]


class Sphere:
    """Latitudes and longitudes in radians, with the angle between two points as their distance."""

    p = 2.0

    def embed(self, X: Array, origin: Array) -> Array:
        (latitude, longitude), ring = X.T, np.cos(X[:, 0])
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)

    def log_volume(self, kernel: str, bandwidth: float) -> float:
        """The logarithm of 2π ∫ k(θ / bandwidth) sin θ dθ, by Gauss's rule."""
        end = min(bandwidth * {"gaussian": 10, "exponential": 45}.get(kernel, 1), math.pi)
        nodes, weights = roots_legendre(48)
        nodes = 0.5 * (nodes + 1)
        values = np.exp(log_profile(kernel, nodes * (end / bandwidth))) * np.sin(nodes * end)
        return math.log(math.pi * end) + math.log(weights @ values)

    def scatter(
        self, centres: Array, kernel: str, bandwidth: float, random: np.random.RandomState
    ) -> Array:
        size = len(centres)
        angles, missing = np.empty(size), np.arange(size)
        while count := len(missing):
            # Rejection, from the kernel on a plane if it is narrow, and else from the whole sphere.
            if bandwidth < 1.5:
                drawn = bandwidth * draw_radii(kernel, 2, count, random)
                chances = np.sinc(drawn / np.pi) * (drawn < np.pi)
            else:
                drawn = np.arccos(random.uniform(-1, 1, count))
                chances = np.exp(log_profile(kernel, drawn / bandwidth))
            angles[missing] = drawn
            missing = missing[random.uniform(size=count) >= chances]
        (latitude, longitude), bearing = centres.T, random.uniform(0, 2 * np.pi, size)
        north, east = np.sin(angles) * np.cos(bearing), np.sin(angles) * np.sin(bearing)
        height = np.sin(latitude) * np.cos(angles) + np.cos(latitude) * north
        outward = np.cos(latitude) * np.cos(angles) - np.sin(latitude) * north
        longitude = (longitude + np.arctan2(east, outward) + np.pi) % (2 * np.pi) - np.pi
        return np.stack([np.arctan2(height, np.hypot(outward, east)), longitude], 1)


def space_of(metric: str, parameters: Mapping[str, Any], width: int) -> Any:
    """A `Normed`, a `Sphere`, or scikit-learn's `DistanceMetric` for a metric that is neither."""
    unknown = set(parameters) - _PARAMETERS.get(metric, set())
    if unknown and metric != "pyfunc":
        raise ValueError(f"metric={metric!r} takes no {sorted(unknown)} in metric_params.")
    if metric == "pyfunc" and not callable(parameters.get("func")):
        raise ValueError("metric='pyfunc' needs metric_params={'func': a function of two rows}.")
    if metric == "haversine":
        if width != 2:
            raise ValueError(
                f"metric='haversine' needs 2 features, latitude and longitude. X has {width}."
            )
        return Sphere()
    if metric not in _ORDERS:
        return DistanceMetric.get_metric(metric, **parameters)

    given = {name: value for name, value in parameters.items() if value is not None}
    if metric in ("seuclidean", "mahalanobis") and len(given) != 1:
        names = " or ".join(map(repr, sorted(_PARAMETERS[metric])))
        raise ValueError(f"metric={metric!r} needs one entry in metric_params: {names}.")
    if metric == "seuclidean":
        return Normed(width, factor=_positive("V", given["V"], width) ** -0.5)
    if metric == "mahalanobis":
        return Normed(width, factor=_whitening(*given.popitem(), width))
    p = given.get("p", _ORDERS[metric])
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"metric_params['p'] must be a positive number. Got {p!r}.")
    factor = _positive("w", given["w"], width) ** (1 / float(p)) if "w" in given else None
    return Normed(width, float(p), factor)


def _positive(name: str, value: Any, width: int) -> Array:
    values = np.asarray(value, np.float64)
    if values.shape != (width,) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"metric_params[{name!r}] must hold a positive number for each of the {width} features."
        )
    return values


def _whitening(name: str, value: Any, width: int) -> Array:
    """The lower triangle A for which A Aᵀ is VI, the inverse of the covariance V."""
    matrix = np.atleast_2d(np.asarray(value, np.float64))
    problem = f"metric_params[{name!r}] must be a positive definite {width} x {width} matrix."
    if matrix.shape != (width, width) or not np.isfinite(matrix).all():
        raise ValueError(problem)
    try:
        inverse = matrix if name == "VI" else np.linalg.inv(matrix)
        return np.linalg.cholesky(0.5 * (inverse + inverse.T))
    except np.linalg.LinAlgError:
        raise ValueError(problem) from None
