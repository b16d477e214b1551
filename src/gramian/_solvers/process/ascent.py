"""Maximising a costly, smooth function of a few bounded variables.

This is BFGS in a trust region. SciPy's optimisers can't take over the curvature that was learned on
a cheaper version of the function, which saves most of the costly evaluations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gramian._runtime import Array

_FIRST_RADIUS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 1.0, 2.0, 1e-4
# So many steps in a row must gain next to nothing, since the curvature may be overestimated.
_PATIENCE = 3


class Climb(NamedTuple):
    """`units` are the steps in each variable over which the function is still simple."""

    point: Array
    units: Array
    curvature: Array | None = None  # in those units
    value: float = -np.inf
    converged: bool = True


def _step(curvature: Array, slope: Array, radius: float) -> Array:
    """Newton's step, damped until no variable moves by more than the radius."""
    damping, least = 0.0, 1e-3 / radius
    while True:
        _, step, failed = lapack.dposv(curvature + damping * np.eye(len(slope)), slope)
        if not failed and (excess := np.abs(step).max() / radius) <= 1:
            return step
        damping = max(damping, least) * (4 if failed else min(max(excess, 1.5), 10))


def _bounded_step(curvature: Array, slope: Array, low: Array, high: Array, radius: float) -> Array:
    """Variables that reach a bound are held there, and the others are solved for again."""
    step = np.zeros(len(slope))
    free = np.where(slope > 0, high > 0, low < 0)
    while free.any():
        pull = slope[free] - curvature[np.ix_(free, ~free)] @ step[~free]
        step[free] = _step(curvature[np.ix_(free, free)], pull, radius)
        outside, step = (step < low) | (step > high), np.clip(step, low, high)
        if not outside.any():
            break
        free &= ~outside
    return step


def _updated(curvature: Array, step: Array, change: Array) -> Array:
    """Powell's damping keeps it definite where the function curves the wrong way."""
    image = curvature @ step
    expected, seen = step @ image, step @ change
    # The update is slow to lower a curvature that is too high, as it is where a feature fades out.
    shrink = np.clip(seen / expected, 0.5, 1.0)
    curvature, image, expected = shrink * curvature, shrink * image, shrink * expected
    if seen < 0.2 * expected:
        share = 0.8 * expected / (expected - seen)
        change = share * change + (1 - share) * image
    return (
        curvature + np.outer(change, change / (step @ change)) - np.outer(image, image / expected)
    )


def ascend(
    function: Callable[[Array], tuple[float, Array]],
    start: Climb,
    bounds: tuple[Array, Array],
    tol: float,
    max_iter: int,
    should_stop: Callable[[Array], bool],
) -> Climb:
    """Climb until less than `tol` is gained. `function` gives −inf where it is not defined."""
    point, units, curvature, *_ = start
    value, slope = function(point)
    if not np.isfinite(value):
        return Climb(point, units)
    if curvature is None:
        # For a logarithm of a variance, slope and curvature are alike in size.
        curvature = np.diag(np.maximum(np.abs(slope * units), 1.0))
    radius, gains = _FIRST_RADIUS, [np.inf]
    for _ in range(max_iter):
        low, high = ((bound - point) / units for bound in bounds)
        step = _bounded_step(curvature, slope * units, low, high, radius)
        promised = step @ (slope * units - curvature @ step / 2)
        if promised <= 0 and step.any() and radius > _SMALLEST_RADIUS:
            radius /= 4
            continue
        if promised < tol * 1e-3 or sum(gains[-_PATIENCE:]) + promised < tol:
            break
        trial = np.clip(point + step * units, *bounds)
        reached, new_slope = function(trial)
        agreement, length = (reached - value) / promised, np.abs(step).max()
        # The slope beyond a cliff says nothing about the curvature here.
        if agreement > -10:
            curvature = _updated(curvature, step, (slope - new_slope) * units)
        if agreement > 0:
            gains.append(reached - value)
            point, value, slope = trial, reached, new_slope
        if agreement < 0.1:
            radius = length / (2 if agreement > -10 else 4)
        elif agreement > 0.5:
            radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
        if should_stop(point) or radius < _SMALLEST_RADIUS:
            break
    else:
        return Climb(point, units, curvature, value, converged=False)
    return Climb(point, units, curvature, value)
