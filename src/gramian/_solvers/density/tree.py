"""A balanced k-d tree, whose leaves start at multiples of a given number of points."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import element, maximum, minimum
from gramian._runtime import Array, Resources, borrowing, helper

GROUP = 4
"""A leaf holds a multiple of so many points, whose distances are computed together."""

LARGEST_LEAF = 256
# So many of a node's points choose the axis that it is split on.
_WITNESSES = 12
# A subtree of so many points is one task, and stays in the cache.
_SUBTREE = 1 << 14


class Tree(NamedTuple):
    """Node 1 is the root, node i has the children 2i and 2i + 1, and the later half are leaves.

    A node's points have the total weight `mass`, their mean at `low + mean`, and the mean squared
    distance `spread` from it. The mean is relative so that it stays precise far from the origin.
    """

    points: Array
    weights: Array
    bounds: Array
    low: Array
    high: Array
    mean: Array
    mass: Array
    spread: Array
    is_point: Array


@helper
def _widest_axis(points: Array, order: Array, start: int, stop: int) -> int:
    width, step = points.shape[1], max((stop - start) // _WITNESSES, 1)
    axis, widest = 0, 0.0
    for k in range(width):
        low, high, i = np.inf, -np.inf, start
        while i < stop:
            value = element(points, element(order, i) * width + k)
            low, high, i = minimum(value, low), maximum(value, high), i + step
        axis = k if high - low > widest else axis
        widest = maximum(high - low, widest)
    return axis


@helper
def _partition(keys: Array, order: Array, start: int, stop: int, pivot: float) -> int:
    """Move the keys below `pivot` to the front, with no branch to mispredict."""
    front = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        key, index = keys[i], order[i]
        keys[i], order[i] = keys[front], order[front]
        keys[front], order[front] = key, index
        front += np.uint64(key < pivot)
    return np.int64(front)  # type: ignore[return-value]


@helper
def _select(keys: Array, order: Array, start: int, middle: int, stop: int) -> None:
    """Hoare's selection: afterwards no key before `middle` is above one from there on."""
    state = start
    while start < middle < stop:
        # Scattered picks, since sorted or periodic data would defeat fixed ones.
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        size = stop - start
        a = element(keys, start + ((state >> 1) * size >> 31))
        b = element(keys, start + ((state & 0xFFFF) * size >> 16))
        c = element(keys, middle)
        pivot = maximum(minimum(a, b), minimum(maximum(a, b), c))
        cut = _partition(keys, order, start, stop, pivot)
        if cut == start:
            cut = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
            if cut >= middle:
                return
        start, stop = (cut, stop) if cut <= middle else (start, cut)


@borrowing
def _split(points: Array, order: Array, keys: Array, bounds: Array, span: int, last: int) -> None:
    """Halve each run of `span` leaves, and go on until the runs have `last` leaves."""
    while span > last:
        for leaf in range(0, len(bounds) - 1, span):
            start, middle, stop = bounds[leaf], bounds[leaf + span // 2], bounds[leaf + span]
            if start < middle < stop:
                axis = _widest_axis(points, order, start, stop)
                for i in range(np.uint64(start), np.uint64(stop)):
                    keys[i] = element(points, order[i] * points.shape[1] + axis)
                _select(keys, order, start, middle, stop)
        span //= 2


def arrange(points: Array, unit: int, depth: int, resources: Resources) -> tuple[Array, Array]:
    """An order of the points in which each of 2**depth leaves is a run, and the runs' bounds."""
    size, n_leaves = len(points), 1 << depth
    bounds = np.minimum((np.arange(n_leaves + 1) * -(-size // unit) >> depth) * unit, size)
    order, keys, span = np.arange(size), np.empty(size), n_leaves

    def split(node: int) -> None:
        _split(points, order, keys, bounds[node * span : (node + 1) * span + 1], span, last)

    while span > 1:
        last = span // 2 if size * span > _SUBTREE * n_leaves else 1
        resources.run(split, n_leaves // span)
        span = last
    return order, bounds


@borrowing
def _summarise(tree: Tree, parts: Tree, bounds: Array, first: int, frequency: float) -> None:
    """Fill in the nodes from `first` on, each from its run of `parts`: points, or its children."""
    width = tree.low.shape[1]
    for run in range(len(bounds) - 2, -1, -1):
        node, start, stop = first + run, np.uint64(bounds[run]), np.uint64(bounds[run + 1])
        mass, spread, is_point = 0.0, 0.0, True
        for i in range(start, stop):
            mass += parts.mass[i]
            spread += parts.mass[i] * parts.spread[i]
        for k in range(width):
            low, high, mean, real, imaginary = np.inf, -np.inf, 0.0, 0.0, 0.0
            for i in range(start, stop):
                low, high = minimum(parts.low[i, k], low), maximum(parts.high[i, k], high)
            for i in range(start, stop):
                mean += parts.mass[i] * (parts.low[i, k] - low + parts.mean[i, k])
            mean /= mass
            for i in range(start, stop):
                offset = parts.low[i, k] - low + parts.mean[i, k] - mean
                spread += parts.mass[i] * offset * offset
                if frequency:
                    real += parts.mass[i] * math.cos(frequency * offset)
                    imaginary += parts.mass[i] * math.sin(frequency * offset)
            if frequency and (high - low) * frequency < math.pi:
                mean += math.atan2(imaginary, real) / frequency
                mass = math.hypot(real, imaginary)
            tree.low[node, k], tree.high[node, k], tree.mean[node, k] = low, high, mean
            is_point &= low == high
        tree.mass[node], tree.spread[node], tree.is_point[node] = mass, spread / mass, is_point


def build(
    points: Array, weights: Array, leaf_size: int, frequency: float, resources: Resources
) -> Tree:
    """The tree of some points, whose weights are positive. Leaves hold up to twice `leaf_size`.

    On a line, cosines of one `frequency` add up to one cosine. If that is not 0, a node's mean and
    mass are the phase and amplitude of that sum, provided that it is within half a period.
    """
    size, width = points.shape
    leaf_size = min(2 * max(leaf_size, GROUP), LARGEST_LEAF)
    depth = ((size - 1) // (leaf_size // GROUP * GROUP)).bit_length()
    order, bounds = arrange(points, GROUP, depth, resources)
    bounds[-1] += -size % GROUP
    points, weights = in_order(points, order, GROUP), in_order(weights, order, GROUP)
    weights[size:] = 0.0

    n_leaves = 1 << depth
    low, high, mean = np.zeros((3, 2 * n_leaves, width))
    mass, spread = np.zeros((2, 2 * n_leaves))
    tree = Tree(points, weights, bounds, low, high, mean, mass, spread, np.zeros(len(mass), bool))
    zeros = np.zeros(points.shape)
    singles = tree._replace(low=points, high=points, mean=zeros, mass=weights, spread=zeros.ravel())
    _summarise(tree, singles, bounds, n_leaves, frequency)
    _summarise(tree, tree, 2 * np.arange(1, n_leaves + 1), 1, frequency)
    return tree


def in_order(rows: Array, order: Array, unit: int) -> Array:
    """Those rows, with the last one repeated up to a multiple of `unit`."""
    return rows.take(np.concatenate([order, np.full(-len(order) % unit, order[-1])]), axis=0)
