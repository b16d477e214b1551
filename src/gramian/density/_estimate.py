"""A density estimate on arrays, indexed for evaluation."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from gramian._runtime import Array, Resources
from gramian._solvers.density import KernelMeans
from gramian.density._bulk import logs_in_bulk
from gramian.density._profiles import log_profile
from gramian.density._spaces import Normed, Sphere

LogDensity = Callable[[Array, Resources], Array]


def log_density(
    samples: Array,
    weights: Array,
    space: Any,
    bandwidth: float,
    settings: dict[str, Any],
    resources: Resources,
) -> LogDensity:
    """Index the samples, and return the function. `settings` are the estimator's parameters."""
    weights = weights / weights.max()
    if not weights.all():
        samples, weights = samples[weights > 0], weights[weights > 0]
    if isinstance(space, Normed | Sphere):
        return _by_tree(samples, weights, space, bandwidth, settings, resources)
    return _by_all_pairs(samples, weights, space, bandwidth, settings)


def _by_tree(
    samples: Array,
    weights: Array,
    space: Normed | Sphere,
    bandwidth: float,
    settings: dict[str, Any],
    resources: Resources,
) -> LogDensity:
    kernel = settings["kernel"]
    origin = np.sort(samples[:: len(samples) // 32 + 1], axis=0)
    origin = origin[len(origin) // 2]
    # A power of two brings the bandwidth near 1, and changes no digit of any difference.
    scale = math.ldexp(1.0, -max(math.frexp(bandwidth)[1], -1000))

    def embed(X: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            points = np.multiply(space.embed(X, origin), scale, order="C")
        if not np.isfinite(points).all():
            raise ValueError(f"X overflows when it is divided by the bandwidth, {bandwidth}.")
        return points

    log_volume = space.log_volume(kernel, bandwidth)
    means = KernelMeans.of(
        embed(samples),
        weights,
        resources,
        kernel=kernel,
        bandwidth=bandwidth * scale,
        p=space.p,
        radius=scale if isinstance(space, Sphere) else None,
        leaf_size=int(settings["leaf_size"]),
        rtol=float(settings["rtol"]),
        log_atol=math.log(settings["atol"]) + log_volume if settings["atol"] else -math.inf,
    )

    def evaluate(X: Array, resources: Resources) -> Array:
        return logs_in_bulk(means, embed(X), resources) - log_volume

    return evaluate


def _by_all_pairs(
    samples: Array, weights: Array, metric: Any, bandwidth: float, settings: dict[str, Any]
) -> LogDensity:
    """For a metric without volumes. Its constant is the Euclidean one, as in scikit-learn."""
    kernel, width = settings["kernel"], samples.shape[1]
    log_weights = np.log(weights) - math.log(weights.sum())
    log_volume = Normed(width).log_volume(kernel, bandwidth)

    def evaluate(X: Array, resources: Resources) -> Array:
        logs = np.empty(len(X))

        def fill(rows: slice) -> None:
            distances = metric.pairwise(np.array(X[rows], order="C"), samples)
            if not (distances >= 0).all():
                raise ValueError(f"metric={settings['metric']!r} gave a negative or NaN distance.")
            logs[rows] = logsumexp(log_profile(kernel, distances / bandwidth) + log_weights, axis=1)

        # A user's function may not be safe in threads.
        resources = resources.serial() if settings["metric"] == "pyfunc" else resources
        resources.split(fill, len(X), len(samples), 30 + width, multiple=1)
        return logs - log_volume

    return evaluate
