"""Sums of Gaussian and exponential kernels over a tree, to a relative tolerance.

A kernel is 2^(−rate · x), where x is a distance or its square. Each query's sum is kept relative
to the kernel at the nearest point so far, so it can't underflow however far away that is. Nodes
are visited nearest first. One that is small beside the sum so far is left out, or done in float32.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import (
    DOUBLE_LANES,
    element,
    load,
    maximum,
    minimum,
    simd,
    splat,
    store,
    where_greater,
)
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.density.coarse import Coarse, coarse_error, coarse_mean
from gramian._solvers.density.distances import to_box, to_points
from gramian._solvers.density.powers import PRECISE, ROUGH, add_power, rounder
from gramian._solvers.density.tree import LARGEST_LEAF, Tree

# Kernel values carry the factor 2**HEADROOM, which lets weights span the whole range of floats.
HEADROOM = 256
_UNIT = 2.0**-HEADROOM
_ROUNDER = rounder(np.float64, HEADROOM)
# A floor for exponents, too low to matter.
_LEAST = -1000.0 - HEADROOM
# This part of the error is shared out by weight, which is enough for any number of nodes. The
# rest goes to those that come first and need more.
_BY_WEIGHT = 0.125


class Decay(NamedTuple):
    """`cutoff` is the x past which the absolute tolerance covers the kernel."""

    rate: float
    squared: bool
    rough: bool
    rtol: float
    cutoff: float
    coarse: Coarse


@helper
def _leaf_sum(
    weights: Array, start: int, stop: int, squares: Array, nearest: Any, decay: Decay, series: Any
) -> Any:
    # Two passes are quicker than one, whose chain of steps is too long to overlap with the next.
    floor = _LEAST / decay.rate
    for i in range(stop - start):
        x = load(squares, i * DOUBLE_LANES)
        x = x if decay.squared else simd.sqrt(x)
        store(squares, i * DOUBLE_LANES, maximum(nearest - x, floor))
    total = splat(squares, 0.0)
    for i in range(stop - start):
        x = load(squares, i * DOUBLE_LANES)
        total = add_power(total, element(weights, start + i), x, decay.rate, series, _ROUNDER)
    return total


@helper
def _walk(
    tree: Tree,
    tiles: Array,
    p: float | None,
    radius: float | None,
    decay: Decay,
    tile: int,
    work: tuple[Array, Array, Array],
    out: Array,
) -> int:
    """Store a tile's sums and then the x that each is relative to. Return the points visited."""
    n_leaves, at = len(tree.bounds) - 1, tile * tiles.shape[1] * DOUBLE_LANES
    stack, scratch, queries = work
    rate, squared, coarse = decay.rate, decay.squared, decay.coarse
    gaps, floor = LARGEST_LEAF * DOUBLE_LANES, _LEAST / rate
    by_weight, shared = _BY_WEIGHT * decay.rtol / tree.mass[1], (1 - _BY_WEIGHT) * decay.rtol
    zero = total = spent = splat(tiles, 0.0)
    nearest = splat(tiles, np.inf)
    stack[0], top, visited, n_summed = 1, 1, 0, 0
    store(scratch, gaps, zero)
    while top:
        top -= 1
        node, gap = stack[top], load(scratch, gaps + top * DOUBLE_LANES)
        leaf, is_point = node - n_leaves, tree.is_point[node]
        if visited:
            gap = gap if squared else simd.sqrt(gap)
            lead = maximum(nearest - gap, floor)
            peak = add_power(zero, 1.0, lead, rate, ROUGH, _ROUNDER)
            peak = where_greater(lead * rate, HEADROOM, np.inf, peak)
            bound = peak * element(tree.mass, node)
            # The more leaves were near, the more are yet to share what is left.
            allowed = (total * shared - spent) * (4.0 / (8.0 + n_summed))
            error = where_greater(peak, total * by_weight, bound, 0.0)
            error = where_greater(gap, decay.cutoff, 0.0, error)
            if simd.largest(error - allowed) <= 0.0:
                spent = spent + error
                continue
            if len(coarse.shares) and leaf >= 0 and not is_point:
                relative = coarse_error(tree, coarse, leaf, gap, rate, squared)
                error = where_greater(0.01, relative, relative * bound, np.inf)
                if simd.largest(error - allowed) <= 0.0:
                    mean = coarse_mean(tree, coarse, leaf, tiles, at, gap, rate, squared, queries)
                    total, spent = total + bound * mean, spent + error * mean
                    visited += tree.bounds[leaf + 1] - tree.bounds[leaf]
                    n_summed += 1
                    continue
        if leaf < 0 and not is_point:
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
            weights, start, stop = tree.weights, tree.bounds[leaf], tree.bounds[leaf + 1]
            least = to_points(tree.points, start, stop, tiles, at, p, radius, scratch)
        least = minimum(least if squared else simd.sqrt(least), nearest)
        if simd.largest(where_greater(nearest, least, 1.0, 0.0)):
            factor = add_power(zero, 1.0, maximum(least - nearest, floor), rate, PRECISE, _ROUNDER)
            total, spent, nearest = total * factor * _UNIT, spent * factor * _UNIT, least
        if decay.rough:
            total = total + _leaf_sum(weights, start, stop, scratch, nearest, decay, ROUGH)
        else:
            total = total + _leaf_sum(weights, start, stop, scratch, nearest, decay, PRECISE)
        visited += stop - start
        n_summed += 1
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
    work: tuple[Array, Array, Array],
    out: Array,
    limit: int,
) -> tuple[int, int]:
    """Do tiles until `limit` points were visited. Return the numbers of both."""
    tile = visited = 0
    while tile < len(tiles) and visited < limit:
        visited += _walk(tree, tiles, p, radius, decay, tile, work, out)
        tile += 1
    return tile, visited
