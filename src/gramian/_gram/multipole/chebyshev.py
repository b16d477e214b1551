"""A kernel between two cubes, as a polynomial whose error has been measured.

For x and y in cubes at a given offset, f(x − y) is interpolated on the cube of their differences.
That polynomial is written exactly as Σ M[α, β] T_α(x) T_β(y), in products of Chebyshev polynomials.
No T exceeds 1, so leaving out entries of M costs at most the sum of their sizes. Ordered by total
degree, the entries that are needed form a staircase, which is far smaller than the whole matrix.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from gramian._arrays import LINE, element
from gramian._gram.multipole.stationary import Stationary
from gramian._linalg import RightFactor
from gramian._runtime import Array, jit

# By dimension: the degrees of interpolation to try, and the highest total degree within one cube.
GRIDS = {1: (48,), 2: (20, 48), 3: (16, 32)}
ORDERS = {1: 32, 2: 28, 3: 20}
# Shares of the tolerance: for interpolation, which is estimated, and then for two bounded cuts.
_INTERPOLATION, _CUT, _ALL_CUTS = 0.05, 0.15, 0.7
_EPS = float(np.finfo(np.float64).eps)
_RAY_POINTS = 1024


def n_terms(order: int, n_dimensions: int) -> int:
    return math.comb(order + n_dimensions, n_dimensions)


class Terms(NamedTuple):
    """The products T_a T_b T_c, by ascending total degree. Unused axes come first."""

    powers: Array  # (terms, 3)
    positions: Array  # the number of each (a, b, c)
    sources: Array  # (turns, terms): where to find each term of a turned cube,
    signs: Array  # and with which sign


@cache
def terms_of(n_dimensions: int) -> Terms:
    order = ORDERS[n_dimensions]
    shape = (1,) * (3 - n_dimensions) + (order + 1,) * n_dimensions
    powers = np.indices(shape).reshape(3, -1).T
    powers = powers[powers.sum(axis=1).argsort(kind="stable")][: n_terms(order, n_dimensions)]
    positions = np.zeros((order + 1,) * 3, np.intp)
    positions[tuple(powers.T)] = np.arange(len(powers))
    sources, signs = np.empty((64, len(powers)), np.intp), np.empty((64, len(powers)))
    for turn in range(64):
        turned = powers.copy()
        for bit, axis in ((32, 0), (16, 1), (8, 0)):
            if turn & bit:
                turned[:, [axis, axis + 1]] = turned[:, [axis + 1, axis]]
        sources[turn] = positions[tuple(turned.T)]
        signs[turn] = 1 - 2 * ((turned * (turn >> np.arange(3) & 1)).sum(axis=1) % 2)
    return Terms(powers, positions, sources, signs)


@cache
def _shifts(degree: int) -> Array:
    """S, for which T_g((x − y) / 2) = Σ S[a, b, g] T_a(x) T_b(y)."""
    times_x = (np.eye(degree + 1, k=1) + np.eye(degree + 1, k=-1)) / 2
    times_x[1, 0] = 1
    series = np.zeros((degree + 1,) * 3)
    series[0, 0, 0], series[1, 1, 0], series[1, 0, 1] = 1, 0.5, -0.5
    for g in range(2, degree + 1):
        series[g] = np.einsum("ac,cb->ab", times_x, series[g - 1]) - series[g - 2]
        series[g] -= np.einsum("bc,ac->ab", times_x, series[g - 1])
    return np.ascontiguousarray(series.transpose(1, 2, 0))


def _nodes(degree: int) -> Array:
    """The extremes of T_degree, with exactly 1, 0 and −1 among them."""
    return np.sin(np.pi * (degree / 2 - np.arange(degree + 1)) / degree)


def _to_series(degree: int) -> Array:
    """The map from a row of values at the nodes to Chebyshev coefficients."""
    steps = np.arange(degree + 1)
    halves = np.where(steps % degree, 1.0, 0.5)
    angles = np.pi * (np.outer(steps, steps) % (2 * degree)) / degree
    return np.cos(angles) * np.outer(halves, halves) * 2 / degree


def square_series(function: Callable[[Array], Array], degree: int) -> Array:
    """The coefficients of T_a(x) T_b(y) in the interpolant of `function((x − y) / 2)`."""
    nodes, matrix = _nodes(degree), _to_series(degree)
    half = np.einsum("...ij,jb->...ib", function(np.subtract.outer(nodes, nodes) / 2), matrix)
    return np.einsum("...ib,ia->...ab", half, matrix)


class _Grid(NamedTuple):
    points: Array
    degrees: Array  # the total degree of each coefficient
    is_high: Array
    to_series: RightFactor
    to_rows: RightFactor  # from the sizes of coefficients to bounds on the sizes of M's rows


@cache
def _grid(degree: int, n_dimensions: int) -> _Grid:
    powers = np.indices((degree + 1,) * n_dimensions).reshape(n_dimensions, -1)
    return _Grid(
        np.ascontiguousarray(_nodes(degree)[powers.T]),
        powers.sum(axis=0),
        np.flatnonzero(powers.max(axis=0) > degree * 0.8),
        RightFactor(_to_series(degree)),
        RightFactor(np.abs(_shifts(degree)).sum(axis=1).T),
    )


def _along_each_axis(values: Array, matrix: RightFactor, n_dimensions: int) -> Array:
    for _ in range(n_dimensions):
        left = values.reshape(matrix.depth, -1).T
        matrix.multiply(left, values := np.empty(left.shape))
    return values.reshape(-1)


@cache
def _ray(degree: int, from_zero: bool) -> tuple[Array, Array]:
    """Shares of the way along a line, its nodes first, and the map from those to the others."""
    dense = np.linspace(0, 1, _RAY_POINTS)
    if from_zero:
        # The kernel may be far narrower than the cube, and by any factor if there are outliers.
        octaves = np.append(np.arange(2, 24, 1 / 128), np.arange(24, 280, 1 / 4))
        dense = np.append(dense, 2**-octaves)
    matrix = np.einsum("ng,pg->pn", _to_series(degree), chebyshev.chebvander(2 * dense - 1, degree))
    return np.append((_nodes(degree) + 1) / 2, dense), matrix


def _error_on_ray(kernel: Stationary, series: Array, offset: Array, side: float) -> float:
    """Look closely from the least difference to the greatest, which passes every distance."""
    degree, near = len(series) - 1, np.maximum(offset - 1, 0)
    shares, matrix = _ray(2 * degree, not near.all())
    differences = near + np.outer(shares, offset + 1 - near)
    # Along a line the series is a polynomial in one variable, which few points determine.
    nodes, others = np.split(differences, [matrix.shape[1]])
    first, *rest = chebyshev.chebvander((nodes - offset).T, degree)
    values = np.einsum("na,a...->n...", first, series)
    for table in rest:
        values = np.einsum("na,na...->n...", table, values)
    return float(np.abs(np.einsum("pn,n->p", matrix, values) - kernel(side * others)).max())


def _lowest_degree(sizes: Array, allowed: float) -> tuple[int, float]:
    """The degree after which the sizes sum to no more than is allowed, and that sum."""
    tails = np.append(np.cumsum(sizes[::-1])[::-1], 0)
    first = int(np.argmax(tails <= allowed))
    return first - 1, float(tails[first])


class Series(NamedTuple):
    """f on a cube of differences. An `order` of −1 means that it is negligible there."""

    coefficients: Array  # three axes
    degree: int  # in x and y together
    order: int  # in each of them
    spare: float  # of the tolerance


def interpolate(kernel: Stationary, offset: Array, side: float, tol: float) -> Series | None:
    """The kernel between cubes that are `offset` sides apart, if a polynomial comes within tol."""
    n_dimensions = kernel.n_dimensions
    for degree in GRIDS[n_dimensions]:
        grid = _grid(degree, n_dimensions)
        values = kernel(side * (grid.points + offset))
        # Rounding, in the values and in the sums, must be small beside the tolerance.
        if not 1024 * _EPS * (largest := np.abs(values).max()) <= tol:
            return None
        series = _along_each_axis(values, grid.to_series, n_dimensions)
        series[np.abs(series) < _EPS * largest / 2] = 0
        sizes = np.abs(series)
        if sizes[grid.is_high].sum() <= _INTERPOLATION * tol:
            break
    else:
        return None
    by_degree = np.bincount(grid.degrees, sizes)
    slope = (by_degree * np.arange(len(by_degree)) ** 2).sum() / side
    if 2 * kernel.slack * slope > _INTERPOLATION * tol:
        return None
    total, lost = _lowest_degree(by_degree, _CUT * tol)
    beyond = grid.degrees > total
    series[beyond] = sizes[beyond] = 0
    # The columns of M are as large as its rows.
    rows = 2 * np.bincount(grid.degrees, _along_each_axis(sizes, grid.to_rows, n_dimensions))
    order, cut = _lowest_degree(rows, 2 * _CUT * tol)
    if order > ORDERS[n_dimensions]:
        return None
    series = series.reshape((degree + 1,) * n_dimensions)
    # A user's profile may have detail that falls between the nodes.
    if not (kernel.is_ours or _error_on_ray(kernel, series, offset, side) <= 2 * _CUT * tol):
        return None
    return Series(np.array(series, ndmin=3), total, order, _ALL_CUTS * tol - lost - cut)


class Translation(NamedTuple):
    """The staircase of M, in panels of LINE rows. Each has its first `depths` columns in turn."""

    order: int
    depths: Array
    panels: Array


def translation(series: Series, n_dimensions: int) -> Translation:
    coefficients, degree, order, spare = series
    counts = np.array([n_terms(each, n_dimensions) for each in range(order + 1)])
    matrix, sizes = np.zeros((counts[-1] + LINE, counts[-1])), np.zeros((order + 1, order + 1))
    shifts = _shifts(coefficients.shape[2] - 1)
    _spread(coefficients, shifts, terms_of(n_dimensions).positions, degree, matrix, sizes)
    # Blocks go in symmetric pairs, those first that cost most for the least. To keep a staircase,
    # a block counts as no less useful than any that lies beyond it.
    sizes = (sizes + sizes.T) / 2
    widths = np.diff(counts, prepend=0)
    worth = (sizes / np.outer(widths, widths))[::-1, ::-1]
    worth = np.maximum.accumulate(np.maximum.accumulate(worth), axis=1)[::-1, ::-1]
    ranking = worth.argsort(axis=None)
    affordable = int(np.searchsorted(np.cumsum(sizes.flat[ranking]), spare, side="right"))
    kept = (worth >= worth.flat[ranking[min(affordable, worth.size - 1)]]).sum(axis=1)
    lengths = np.repeat(np.append(0, counts)[kept], widths)
    matrix[:-LINE][np.arange(counts[-1]) >= lengths[:, None]] = 0
    depths = np.ascontiguousarray(lengths[: lengths[0] : LINE])
    panels = [matrix[at * LINE : (at + 1) * LINE, :depth].T for at, depth in enumerate(depths)]
    return Translation(int(kept[0]) - 1, depths, np.concatenate(panels, axis=None))


@jit
def _spread(
    series: Array, shifts: Array, positions: Array, degree: int, matrix: Array, sizes: Array
) -> None:
    """Set M, an axis at a time, and sum its sizes by degree. S[a, b, g] needs g = a + b + 2i."""
    order = sizes.shape[0] - 1
    n0, n1, n2 = series.shape
    plane, line = np.empty((n1, n0)), np.empty(n0)
    for a2 in range(min(order + 1, n2)):
        for b2 in range(min(order + 1, n2 - a2, degree + 1 - a2)):
            left2 = degree - a2 - b2
            for g1 in range(min(n1, left2 + 1)):
                for g0 in range(n0):
                    total = 0.0
                    for g2 in range(a2 + b2, min(n2, degree + 1 - g0 - g1), 2):
                        total += series[g0, g1, g2] * shifts[a2, b2, g2]
                    plane[g1, g0] = total
            for a1 in range(min(order + 1 - a2, n1)):
                for b1 in range(min(order + 1 - b2, n1 - a1, left2 + 1 - a1)):
                    end = min(n0, left2 + 1 - a1 - b1)
                    for g0 in range(end):
                        line[g0] = 0.0
                    for g1 in range(a1 + b1, min(n1, left2 + 1), 2):
                        for g0 in range(end):
                            line[g0] += element(plane, g1 * n0 + g0) * shifts[a1, b1, g1]
                    for a0 in range(min(order + 1 - a1 - a2, end)):
                        row = positions[a0, a1, a2]
                        for b0 in range(min(order + 1 - b1 - b2, end - a0)):
                            total = 0.0
                            for g0 in range(a0 + b0, end, 2):
                                total += element(line, g0) * shifts[a0, b0, g0]
                            matrix[row, positions[b0, b1, b2]] = total
                            sizes[a0 + a1 + a2, b0 + b1 + b2] += abs(total)
