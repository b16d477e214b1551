"""Sums of Gaussian and exponential kernels over a tree, to a relative tolerance.

A kernel is 2^(−rate · x), where x is a distance or its square. Each query's sum is kept relative
to the kernel at the nearest point so far, so it can't underflow however far away that is. Nodes
are visited nearest first, and left out if they can't matter beside the sum so far.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gramian._arrays import (
    DOUBLE_LANES,
    element,
    fma,
    load,
    maximum,
    minimum,
    simd,
    splat,
    store,
    where_greater,
)
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.density.distances import fitted, horner, to_box, to_points
from gramian._solvers.density.tree import LARGEST_LEAF, Tree

# Kernel values carry the factor 2**HEADROOM, which lets weights span the whole range of floats.
HEADROOM = 256
_UNIT = 2.0**-HEADROOM
_LEAST = -1000.0 - HEADROOM
# Adding this rounds to an integer, and leaves the biased exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023 + HEADROOM
_PRECISE = (*fitted(lambda x: np.expm1(x * math.log(2)) / x, 11, -0.5, 0.5), 1.0)
_ROUGH = fitted(np.exp2, 5, -0.5, 0.5)
ROUGH_ERROR = 1.2e-7
# A node may take this part of what is left of the error's shared half.
_BITE = 1 / 16


class Decay(NamedTuple):
    """`cutoff` is the x past which the absolute tolerance covers the kernel."""

    rate: float
    squared: bool
    rough: bool
    rtol: float
    cutoff: float


@intrinsic
def _to_exponent(typer: Any, x: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), x.lanes)
        shifted = builder.shl(builder.bitcast(value, integers), integers([52] * x.lanes))
        return builder.bitcast(shifted, value.type)

    return simd.lanewise(emit, x)


@helper
def _power(x: Any, coefficients: tuple[float, ...]) -> Any:
    """2**(x + HEADROOM). It has a floor that is too low to matter, which a NaN gets too."""
    x = maximum(x, _LEAST)
    shifted = x + _ROUNDER
    return horner(coefficients, x - (shifted - _ROUNDER)) * _to_exponent(shifted)


@helper
def _leaf_sum(
    weights: Array, start: int, stop: int, squares: Array, nearest: Any, decay: Decay, series: Any
) -> Any:
    total = splat(squares, 0.0)
    for i in range(stop - start):
        x = load(squares, i * DOUBLE_LANES)
        x = x if decay.squared else simd.sqrt(x)
        total = fma(_power((nearest - x) * decay.rate, series), element(weights, start + i), total)
    return total


@helper
def _walk(
    tree: Tree,
    tiles: Array,
    p: float | None,
    radius: float | None,
    decay: Decay,
    tile: int,
    scratch: Array,
    stack: Array,
    out: Array,
) -> int:
    """Store a tile's sums and then the x that each is relative to. Return the points visited."""
    n_leaves, at = len(tree.bounds) - 1, tile * tiles.shape[1] * DOUBLE_LANES
    gaps = LARGEST_LEAF * DOUBLE_LANES
    total = spent = splat(tiles, 0.0)
    nearest = splat(tiles, np.inf)
    stack[0], top, visited = 1, 1, 0
    store(scratch, gaps, total)
    while top:
        top -= 1
        node, gap = stack[top], load(scratch, gaps + top * DOUBLE_LANES)
        mass = element(tree.mass, node)
        if visited:
            gap = gap if decay.squared else simd.sqrt(gap)
            exponent = (nearest - gap) * decay.rate
            bound = where_greater(exponent, HEADROOM, np.inf, _power(exponent, _ROUGH))
            # Half of the error is shared out by weight, which is enough for any number of nodes.
            # The other half goes to those that come first and need more.
            half = total * (0.5 * decay.rtol)
            error = where_greater(bound * element(tree.mass, 1), half, bound * mass, 0.0)
            error = where_greater(gap, decay.cutoff, 0.0, error)
            if simd.largest(error - (half - spent) * _BITE) <= 0.0:
                spent = spent + error
                continue
        is_point = tree.is_point[node]
        if node < n_leaves and not is_point:
            left = to_box(tree, 2 * node, tiles, at, p, radius)[0]
            right = to_box(tree, 2 * node + 1, tiles, at, p, radius)[0]
            left_first = int(simd.total(right - left) > 0.0)
            stack[top + left_first], stack[top + 1 - left_first] = 2 * node, 2 * node + 1
            store(scratch, gaps + (top + left_first) * DOUBLE_LANES, left)
            store(scratch, gaps + (top + 1 - left_first) * DOUBLE_LANES, right)
            top += 2
            continue

        if is_point:
            weights, start, stop = tree.mass, node, node + 1
            least = to_box(tree, node, tiles, at, p, radius)[0]
            store(scratch, 0, least)
        else:
            weights = tree.weights
            start, stop = tree.bounds[node - n_leaves], tree.bounds[node - n_leaves + 1]
            least = to_points(tree.points, start, stop, tiles, at, p, radius, scratch)
        least = minimum(least if decay.squared else simd.sqrt(least), nearest)
        if simd.largest(where_greater(nearest, least, 1.0, 0.0)):
            factor = _power((least - nearest) * decay.rate, _PRECISE)
            total, spent, nearest = total * factor * _UNIT, spent * factor * _UNIT, least
        if decay.rough:
            total = total + _leaf_sum(weights, start, stop, scratch, nearest, decay, _ROUGH)
        else:
            total = total + _leaf_sum(weights, start, stop, scratch, nearest, decay, _PRECISE)
        visited += stop - start
    store(out, 2 * tile * DOUBLE_LANES, total)
    store(out, (2 * tile + 1) * DOUBLE_LANES, nearest)
    return visited


@borrowing
def sum_decaying(
    tree: Tree,
    tiles: Array,
    p: float | None,
    radius: float | None,
    decay: Decay,
    scratch: Array,
    stack: Array,
    out: Array,
    limit: int,
) -> tuple[int, int]:
    """Do tiles until `limit` points were visited. Return the numbers of both."""
    tile = visited = 0
    while tile < len(tiles) and visited < limit:
        visited += _walk(tree, tiles, p, radius, decay, tile, scratch, stack, out)
        tile += 1
    return tile, visited
