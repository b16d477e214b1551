"""Leaves in float32, which is twice as quick and good enough for those that add little to a sum."""

from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import DOUBLE_LANES, element, fma, load, maximum, simd, splat, store
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.density.powers import ROUGH, add_power, load_narrow, narrow, rounder, widen
from gramian._solvers.density.tree import GROUP, Tree

_ROUNDER = rounder(np.float32, 0)
# Less than 2 to this power of a leaf's bound is nothing, and two such factors stay normal.
_LEAST = -60.0


class Coarse(NamedTuple):
    """Points from their leaf's centre, weights as shares of its mass, and half its diagonal."""

    offsets: Array
    shares: Array
    radii: Array

    @classmethod
    def of(cls, tree: Tree, is_wanted: bool) -> "Coarse":
        size = len(tree.points) * is_wanted
        offsets = np.empty((size, tree.points.shape[1]), np.float32)
        coarse = cls(offsets, np.empty(size, np.float32), np.empty(len(tree.bounds) - 1))
        if is_wanted:
            _fill(tree, coarse)
        return coarse


@helper
def _centre(tree: Tree, at: int) -> float:
    return 0.5 * (element(tree.low, at) + element(tree.high, at))


@borrowing
def _fill(tree: Tree, coarse: Coarse) -> None:
    n_leaves, width = len(coarse.radii), tree.points.shape[1]
    for leaf in range(n_leaves):
        node, largest = n_leaves + leaf, 0.0
        for i in range(np.uint64(tree.bounds[leaf]), np.uint64(tree.bounds[leaf + 1])):
            share, square = tree.weights[i] / tree.mass[node], 0.0
            coarse.shares[i] = share if share > 2.0**_LEAST else 0.0
            for k in range(width):
                offset = tree.points[i, k] - _centre(tree, node * width + k)
                coarse.offsets[i, k] = offset
                square += offset * offset
            largest = maximum(square, largest)
        coarse.radii[leaf] = np.sqrt(largest)


@helper
def coarse_error(
    tree: Tree, coarse: Coarse, leaf: int, gap: Any, rate: float, squared: bool
) -> Any:
    """A bound on the relative error of `coarse_mean`, from the roundings in exponents and sums."""
    span = 3.0 * element(coarse.radii, leaf)
    farthest = 2.0 * (gap + span * span) if squared else gap + span
    in_sum = 16 + (element(tree.bounds, leaf + 1) - element(tree.bounds, leaf)) // GROUP
    return fma(farthest, 0.7 * rate * (tree.points.shape[1] + 7), in_sum) * 2.0**-24


@helper
def coarse_mean(
    tree: Tree,
    coarse: Coarse,
    leaf: int,
    tiles: Array,
    at: int,
    gap: Any,
    rate: float,
    squared: bool,
    queries: Array,
) -> Any:
    """The mean over a leaf of 2^(rate · (gap − x)), where x is the distance or its square."""
    width, offsets, shares = tree.points.shape[1], coarse.offsets, coarse.shares
    for k in range(width):
        centre = _centre(tree, (len(coarse.radii) + leaf) * width + k)
        store(queries, k * DOUBLE_LANES, narrow(load(tiles, at + k * DOUBLE_LANES) - centre))
    gap, floor = narrow(gap), _LEAST / rate
    zero = sum_a = sum_b = sum_c = sum_d = narrow(splat(tiles, 0.0))
    for group in range(
        element(tree.bounds, leaf) // GROUP, element(tree.bounds, leaf + 1) // GROUP
    ):
        i = group * GROUP
        a = b = c = d = zero
        for k in range(width):
            query, first = load_narrow(queries, k * DOUBLE_LANES), i * width + k
            to_a, to_b = query - element(offsets, first), query - element(offsets, first + width)
            to_c = query - element(offsets, first + 2 * width)
            to_d = query - element(offsets, first + 3 * width)
            a, b = fma(to_a, to_a, a), fma(to_b, to_b, b)
            c, d = fma(to_c, to_c, c), fma(to_d, to_d, d)
        if not squared:
            a, b, c, d = simd.sqrt(a), simd.sqrt(b), simd.sqrt(c), simd.sqrt(d)
        a, b = maximum(gap - a, floor), maximum(gap - b, floor)
        c, d = maximum(gap - c, floor), maximum(gap - d, floor)
        sum_a = add_power(sum_a, element(shares, i), a, rate, ROUGH, _ROUNDER)
        sum_b = add_power(sum_b, element(shares, i + 1), b, rate, ROUGH, _ROUNDER)
        sum_c = add_power(sum_c, element(shares, i + 2), c, rate, ROUGH, _ROUNDER)
        sum_d = add_power(sum_d, element(shares, i + 3), d, rate, ROUGH, _ROUNDER)
    return widen((sum_a + sum_b) + (sum_c + sum_d))
