"""Cubes that are halved only where the sums need it, and pairs of them.

Sides are powers of two and corners their multiples, so centres and offsets are exact, however far
the points are from 0. Points always have three coordinates, of which the first may be unused.
"""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import element
from gramian._runtime import Array, Resources, borrowing, helper, jit

_CHILDREN = 8
# Rough nanoseconds to move a point into its child.
_MOVE_COST = 10.0


class Boxes(NamedTuple):
    """The cubes of one level. Each holds a run of the tree's points, within `bounds`."""

    starts: Array
    stops: Array
    centres: Array  # (boxes, 3)
    bounds: Array  # (boxes, 6): the lowest coordinates, then the highest


class Pairs(NamedTuple):
    """Boxes of targets, ascending, and of sources."""

    targets: Array
    sources: Array

    def take(self, kept: Array) -> "Pairs":
        return Pairs(self.targets[kept], self.sources[kept])


class Tree:
    """Points, which each `split` reorders within their boxes. `order` has their first positions."""

    def __init__(self, points: Array) -> None:
        self.points = np.zeros((len(points), 3))
        self.points[:, 3 - points.shape[1] :] = points
        self.order = np.arange(len(points))
        self.used = np.arange(3) >= 3 - points.shape[1]
        self.bounds = np.array([[end(axis) for end in (np.min, np.max) for axis in self.points.T]])

    def root(self, centre: Array) -> Boxes:
        return Boxes(np.zeros(1, np.intp), np.array([len(self.order)]), centre[None], self.bounds)

    def split(
        self, boxes: Boxes, side: float, wanted: Array, resources: Resources
    ) -> tuple[Boxes, Array]:
        """The occupied children of the wanted boxes, and where each box's begin among them."""
        parents = np.flatnonzero(wanted)
        counts = np.zeros((len(parents), _CHILDREN), np.intp)
        bounds = np.empty((len(parents), _CHILDREN, 6))

        def task(part: slice) -> None:
            _partition(self.points, self.order, boxes, parents[part], counts[part], bounds[part])

        width = int((boxes.stops - boxes.starts)[parents].mean())
        resources.split(task, len(parents), width, _MOVE_COST, 1)
        stops = boxes.starts[parents, None] + counts.cumsum(axis=1)
        owners, corners = np.nonzero(counts)
        directions = ((corners[:, None] >> np.arange(3) & 1) - 0.5) * self.used
        centres = boxes.centres[parents[owners]] + directions * (side / 2)
        kept = counts > 0
        children = Boxes((stops - counts)[kept], stops[kept], centres, bounds[kept])
        return children, np.searchsorted(parents[owners], np.arange(len(wanted) + 1))


def enclosing(first: Tree, second: Tree) -> tuple[Array, float]:
    """The centre and the side of a cube around the points of both."""
    low = np.minimum(first.bounds, second.bounds)[0, :3]
    high = np.maximum(first.bounds, second.bounds)[0, 3:]
    extent = max((high - low).max(), 16 * np.spacing(np.abs([low, high]).max()), 1e-140)
    half = 2.0 ** math.frexp(extent)[1]
    return (np.floor(low / half) + 1) * half * first.used, 2 * half


@jit
def _partition(
    points: Array, order: Array, boxes: Boxes, parents: Array, counts: Array, bounds: Array
) -> None:
    places = np.empty(_CHILDREN, np.intp)
    for at in range(parents.size):
        box = parents[at]
        start, size = boxes.starts[box], boxes.stops[box] - boxes.starts[box]
        x, y, z = boxes.centres[box, 0], boxes.centres[box, 1], boxes.centres[box, 2]
        moved, numbers = np.empty((size, 3)), np.empty(size, np.intp)
        corners = np.empty(size, np.uint8)
        for i in range(size):
            a, b, c = points[start + i, 0], points[start + i, 1], points[start + i, 2]
            moved[i, 0], moved[i, 1], moved[i, 2], numbers[i] = a, b, c, order[start + i]
            corners[i] = (a >= x) + 2 * (b >= y) + 4 * (c >= z)
            counts[at, corners[i]] += 1
        for corner in range(_CHILDREN):
            places[corner] = start
            start += counts[at, corner]
            for k in range(3):
                bounds[at, corner, k], bounds[at, corner, 3 + k] = np.inf, -np.inf
        for i in range(size):
            corner = corners[i]
            place = places[corner]
            places[corner], order[place] = place + 1, numbers[i]
            for k in range(3):
                points[place, k] = value = moved[i, k]
                bounds[at, corner, k] = min(bounds[at, corner, k], value)
                bounds[at, corner, 3 + k] = max(bounds[at, corner, 3 + k], value)


@helper
def _gap(first: Array, a: int, second: Array, b: int, k: int) -> float:
    below = element(second, 6 * b + k) - element(first, 6 * a + 3 + k)
    return max(max(element(first, 6 * a + k) - element(second, 6 * b + 3 + k), below), 0.0)


@borrowing
def pair_children(
    pairs: Pairs,
    firsts: tuple[Array, Array],
    bounds: tuple[Array, Array],
    manhattan: bool,
    reach: float,
    out: Pairs,
) -> int:
    """Pair the children that are within reach of each other, and return the number of pairs."""
    count = start = 0
    while start < pairs.targets.size:
        parent, stop = pairs.targets[start], start
        while stop < pairs.targets.size and pairs.targets[stop] == parent:
            stop += 1
        for a in range(firsts[0][parent], firsts[0][parent + 1]):
            for at in range(start, stop):
                other = pairs.sources[at]
                for b in range(firsts[1][other], firsts[1][other + 1]):
                    x = _gap(bounds[0], a, bounds[1], b, 0)
                    y = _gap(bounds[0], a, bounds[1], b, 1)
                    z = _gap(bounds[0], a, bounds[1], b, 2)
                    out.targets[count], out.sources[count] = a, b
                    count += x + y + z <= reach if manhattan else x * x + y * y + z * z <= reach**2
        start = stop
    return count


@borrowing
def classify(
    pairs: Pairs,
    centres: tuple[Array, Array],
    side: float,
    width: int,
    isotropic: bool,
    kinds: Array,
    turns: Array,
) -> None:
    """Number each pair's offset up to symmetry, in base `width`, and say how it is turned.

    Three bits of a turn are the reflections, and three the swaps that sort the offset. Offsets that
    are too long for the base get the last number.
    """
    for at in range(kinds.size):
        a, b = 3 * np.intp(pairs.targets[at]), 3 * np.intp(pairs.sources[at])
        u = (element(centres[0], a) - element(centres[1], b)) / side
        v = (element(centres[0], a + 1) - element(centres[1], b + 1)) / side
        w = (element(centres[0], a + 2) - element(centres[1], b + 2)) / side
        turn = (u < 0) + 2 * (v < 0) + 4 * (w < 0)
        x, y, z = int(abs(u)), int(abs(v)), int(abs(w))
        if isotropic:
            turn, x, y = turn + 8 * (x > y), min(x, y), max(x, y)
            turn, y, z = turn + 16 * (y > z), min(y, z), max(y, z)
            turn, x, y = turn + 32 * (x > y), min(x, y), max(x, y)
        kinds[at] = (x * width + y) * width + z if max(x, max(y, z)) < width - 1 else width - 1
        turns[at] = turn
