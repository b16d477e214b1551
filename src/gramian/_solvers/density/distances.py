"""Squared distances from a tile of queries, one in each lane, to points and to boxes.

`p` is the norm's order, or None for the Euclidean one. `radius` is that of the sphere along which
distances run, or None. Each None is compiled separately, without the code that it doesn't need.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gramian._arrays import (
    DOUBLE_LANES,
    element,
    fma,
    load,
    magnitude,
    maximum,
    minimum,
    simd,
    splat,
    store,
    where_greater,
)
from gramian._runtime import INLINE_OPTIONS, Array, helper
from gramian._solvers.density.tree import GROUP, Tree

_out_of_line = numba.njit(**{**INLINE_OPTIONS, "forceinline": False})


def fitted(function: Callable[[Array], Array], degree: int, *ends: float) -> tuple[float, ...]:
    """The coefficients of a nearly best polynomial on an interval, highest first."""
    powers = Chebyshev.interpolate(function, degree, ends).convert(kind=Polynomial)
    return tuple(powers.coef[::-1].tolist())


@helper
def polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    """Horner's rule in x², on an even number of coefficients. That halves the chain of steps."""
    value, square = fma(x, coefficients[0], coefficients[1]), x * x
    for k in range(1, len(coefficients) // 2):
        value = fma(value, square, fma(x, coefficients[2 * k], coefficients[2 * k + 1]))
    return value


# arcsin(x) = x + x³ P(x²) up to x = 1/2. Its series has no cancellation to spoil the fit.
_SERIES = Polynomial([math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(1, 30)])
_ARCSINE = fitted(_SERIES, 11, 0, 0.25)


@_out_of_line
def _arc(chord: Any, radius: float) -> Any:
    """The squared arc over a squared chord."""
    square = chord * (0.25 / (radius * radius))
    ratio = fma(polynomial(_ARCSINE, square), square, 1.0)
    short = chord * ratio * ratio
    if simd.largest(square) <= 0.25:
        return short
    half = maximum(0.5 - 0.5 * simd.sqrt(square), 0.0)
    arc = (math.pi - 4.0 * simd.sqrt(half) * fma(polynomial(_ARCSINE, half), half, 1.0)) * radius
    return where_greater(square, 0.25, arc * arc, short)


@_out_of_line
def _hypot(a: Any, b: Any, p: float) -> Any:
    """(aᵖ + bᵖ)^(1/p), with no power that could overflow."""
    larger = maximum(a, b)
    return larger * ((minimum(a, b) / maximum(larger, 1e-300)) ** p + 1.0) ** (1.0 / p)


@helper
def _extend(partial: Any, difference: Any, p: float | None) -> Any:
    if p is None:
        return fma(difference, difference, partial)
    if p == 1.0:
        return partial + magnitude(difference)
    if p == np.inf:
        return maximum(partial, magnitude(difference))
    return _hypot(partial, magnitude(difference), p)


@helper
def _finish(partial: Any, p: float | None, radius: float | None) -> Any:
    if radius is not None:
        return _arc(partial, radius)
    return partial if p is None else partial * partial


@helper
def to_box(tree: Tree, node: int, tiles: Array, at: int, p: Any, radius: Any) -> tuple[Any, Any]:
    """To the nearest and the farthest point of a node's box, from the tile at the offset `at`."""
    width = tree.low.shape[1]
    near = far = splat(tiles, 0.0)
    for k in range(width):
        query = load(tiles, at + k * DOUBLE_LANES)
        below = element(tree.low, node * width + k) - query
        above = query - element(tree.high, node * width + k)
        near = _extend(near, maximum(maximum(below, above), 0.0), p)
        far = _extend(far, minimum(below, above), p)
    return _finish(near, p, radius), _finish(far, p, radius)


@helper
def to_mean(tree: Tree, node: int, tiles: Array, at: int) -> Any:
    """To a node's mean, in the Euclidean norm."""
    width = tree.low.shape[1]
    square = splat(tiles, 0.0)
    for k in range(width):
        difference = load(tiles, at + k * DOUBLE_LANES) - element(tree.low, node * width + k)
        difference = difference - element(tree.mean, node * width + k)
        square = fma(difference, difference, square)
    return square


@helper
def to_points(
    points: Array, start: int, stop: int, tiles: Array, at: int, p: Any, radius: Any, out: Array
) -> Any:
    """Store a vector for each of these points, and return the least of them."""
    width = points.shape[1]
    least = splat(tiles, np.inf)
    for group in range((stop - start) // GROUP):
        a = b = c = d = splat(tiles, 0.0)
        first = (start + group * GROUP) * width
        for k in range(width):
            query = load(tiles, at + k * DOUBLE_LANES)
            a = _extend(a, query - element(points, first + k), p)
            b = _extend(b, query - element(points, first + width + k), p)
            c = _extend(c, query - element(points, first + 2 * width + k), p)
            d = _extend(d, query - element(points, first + 3 * width + k), p)
        a, b = _finish(a, p, radius), _finish(b, p, radius)
        c, d = _finish(c, p, radius), _finish(d, p, radius)
        offset = group * GROUP * DOUBLE_LANES
        store(out, offset, a)
        store(out, offset + DOUBLE_LANES, b)
        store(out, offset + 2 * DOUBLE_LANES, c)
        store(out, offset + 3 * DOUBLE_LANES, d)
        least = minimum(least, minimum(minimum(a, b), minimum(c, d)))
    return least
