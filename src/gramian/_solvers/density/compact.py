"""Exact sums over a tree of the kernels that end at the bandwidth.

A node out of reach adds nothing. One that is wholly within reach counts as one point at its mean,
if the kernel allows: the top hat always, Epanechnikov's in the Euclidean norm, the rest on a line.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import (
    DOUBLE_LANES,
    element,
    fma,
    load,
    maximum,
    simd,
    splat,
    store,
    where_greater,
)
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.density.distances import polynomial, to_box, to_mean, to_points
from gramian._solvers.density.tree import Tree

COMPACT = ("tophat", "epanechnikov", "linear", "cosine")
_TOPHAT, _EPANECHNIKOV, _LINEAR, _COSINE = range(4)

# cos(π √t / 2) = (1 − t) P(t). With the root taken out, it stays precise up to the edge.
_TAYLOR = [(-(math.pi**2) / 4) ** k / math.factorial(2 * k) for k in range(16)]
_QUOTIENT = tuple(-math.fsum(_TAYLOR[k + 1 :]) for k in reversed(range(10)))


class Reach(NamedTuple):
    """The kernel is 0 from the squared distance `outer` on. Nodes within `inner` are points."""

    kernel: int
    bandwidth: float
    outer: float
    inner: float

    @classmethod
    def of(cls, kernel: str, bandwidth: float, width: int, is_euclidean: bool) -> "Reach":
        # The least square whose root is the bandwidth, so that the edge itself is outside.
        outer = bandwidth * bandwidth
        while math.sqrt(below := math.nextafter(outer, 0)) >= bandwidth:
            outer = below
        merges = is_euclidean and (kernel == "epanechnikov" or width == 1)
        # The margin keeps rounding in a mean from moving it out of reach.
        inner = outer if kernel == "tophat" else outer * (1 - 1e-12) if merges else 0.0
        return cls(COMPACT.index(kernel), bandwidth, outer, inner)

    @property
    def peak(self) -> float:
        """The kernel's value at 0 in these loops."""
        return (1.0, self.outer, self.bandwidth, self.outer)[self.kernel]


@helper
def _value(kernel: int, square: Any, reach: Reach) -> Any:
    if kernel == _TOPHAT:
        return where_greater(reach.outer, square, 1.0, 0.0)
    if kernel == _LINEAR:
        return maximum(reach.bandwidth - simd.sqrt(square), 0.0)
    rest = reach.outer - square
    if kernel == _EPANECHNIKOV:
        return maximum(rest, 0.0)
    return where_greater(rest, 0.0, rest * polynomial(_QUOTIENT, square * (1.0 / reach.outer)), 0.0)


@helper
def _leaf_sum(
    kernel: int, weights: Array, start: int, stop: int, squares: Array, reach: Reach
) -> Any:
    even = odd = splat(squares, 0.0)
    for pair in range((stop - start) // 2):
        first = _value(kernel, load(squares, 2 * pair * DOUBLE_LANES), reach)
        second = _value(kernel, load(squares, (2 * pair + 1) * DOUBLE_LANES), reach)
        even = fma(first, element(weights, start + 2 * pair), even)
        odd = fma(second, element(weights, start + 2 * pair + 1), odd)
    return even + odd


@helper
def _walk(
    tree: Tree,
    tiles: Array,
    p: float | None,
    radius: float | None,
    reach: Reach,
    tile: int,
    work: tuple[Array, Array, Array],
    out: Array,
) -> int:
    """Store a tile's sums, and return the number of points visited."""
    n_leaves, at = len(tree.bounds) - 1, tile * tiles.shape[1] * DOUBLE_LANES
    stack, scratch, _ = work
    kernel, total = reach.kernel, splat(tiles, 0.0)
    stack[0], top, visited = 1, 1, 0
    while top:
        top -= 1
        node = stack[top]
        near, far = to_box(tree, node, tiles, at, p, radius)
        if simd.smallest(near) >= reach.outer:
            continue
        if kernel == _LINEAR:
            # It has a second kink, at the query.
            far = where_greater(near, 0.0, far, np.inf)
        is_point = tree.is_point[node]
        if is_point or simd.largest(where_greater(reach.outer, near, far, 0.0)) < reach.inner:
            square = near if is_point or kernel == _TOPHAT else to_mean(tree, node, tiles, at)
            if kernel == _EPANECHNIKOV:
                square = square + element(tree.spread, node)
            value = where_greater(reach.outer, near, _value(kernel, square, reach), 0.0)
            total = fma(value, element(tree.mass, node), total)
        elif node < n_leaves:
            stack[top], stack[top + 1] = 2 * node + 1, 2 * node
            top += 2
        else:
            start, stop = tree.bounds[node - n_leaves], tree.bounds[node - n_leaves + 1]
            to_points(tree.points, start, stop, tiles, at, p, radius, scratch)
            # A constant in each call gives each kernel a loop without branches.
            if kernel == _TOPHAT:
                part = _leaf_sum(_TOPHAT, tree.weights, start, stop, scratch, reach)
            elif kernel == _EPANECHNIKOV:
                part = _leaf_sum(_EPANECHNIKOV, tree.weights, start, stop, scratch, reach)
            elif kernel == _LINEAR:
                part = _leaf_sum(_LINEAR, tree.weights, start, stop, scratch, reach)
            else:
                part = _leaf_sum(_COSINE, tree.weights, start, stop, scratch, reach)
            total = total + part
            visited += stop - start
    store(out, 2 * tile * DOUBLE_LANES, total)
    return visited


@borrowing
def sum_compact(
    tree: Tree,
    tiles: Array,
    p: float | None,
    radius: float | None,
    reach: Reach,
    work: tuple[Array, Array, Array],
    out: Array,
    limit: int,
) -> tuple[int, int]:
    """Do tiles until `limit` points were visited. Return the numbers of both."""
    tile = visited = 0
    while tile < len(tiles) and visited < limit:
        visited += _walk(tree, tiles, p, radius, reach, tile, work, out)
        tile += 1
    return tile, visited
