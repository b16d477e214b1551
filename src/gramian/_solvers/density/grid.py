"""Gaussian sums on a line or a plane, in a fixed number of steps for each sample and query.

A Gaussian is the convolution of two narrower ones: exp(−s (x − y)²) ∝ ∫ g(x − z) g(z − y) dz, where
g(d) = exp(−2s d²). The trapezoidal rule gives that integral to a relative error, wherever x and y
are. So samples spread g over a window of a grid's nodes z, and queries gather from theirs.
"""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, fma, load_line, simd, store, zero_line
from gramian._runtime import Array, Resources, borrowing, helper
from gramian._solvers.density.powers import PRECISE, add_power, rounder
from gramian._solvers.density.tree import Tree

_ROUNDER = rounder(np.float64, 0)
# With steps of so few bits and no node past so many steps, the nodes' positions are exact.
_STEP_BITS, _FARTHEST = 8, 2.0**44
# Windows are wide enough for sums down to this share of the mean weight.
_LEAST_SUM = 1e-3
# Rough nanoseconds for a point, for each node of its window, and for each node of the grid.
_POINT_COST, _WINDOW_COST, _NODE_COST = 50.0, 0.18, 2.5
_MOST_NODES = 1 << 24


class Grid(NamedTuple):
    """g is 2^(−rate d²). A line is a plane of one row.

    Each kernel value is within `error` plus `rtol` / 2 times itself.
    """

    rate: float
    step: float
    half: int
    """A window has at least so many nodes on each side of its point."""
    window: tuple[int, int]
    first: tuple[float, float]
    shape: tuple[int, int]
    factor: float
    error: float

    @classmethod
    def of(cls, box: Array, slope: float, rtol: float, n_samples: int) -> "Grid | None":
        """For queries between the two rows of `box`, unless that takes too many nodes."""
        rtol, width = min(rtol, 1e-3), box.shape[1]
        # By Poisson's formula, each axis adds a relative error of 2 exp(−π² / (4s step²)).
        step = math.pi / math.sqrt(4 * slope * math.log(9 / rtol))
        step -= step % 2.0 ** (math.frexp(step)[1] - _STEP_BITS)
        # Beyond a window's ends, the nodes would add less than 10 g(half step) to a value.
        reach = math.sqrt(math.log(20 * n_samples / (rtol * _LEAST_SUM)) / (2 * slope))
        half = math.ceil(reach / step)
        length = -(-2 * half // LINE) * LINE
        if not np.abs(box).max() < _FARTHEST * step:
            return None
        # Around the queries' windows there is room for every window that overlaps one.
        first = np.floor(box[0] / step) - (half + length)
        shape = np.floor(box[1] / step) - first + 2 * length
        if shape.prod() > _MOST_NODES:
            return None
        return cls(
            2 * slope / math.log(2),
            step,
            half,
            (2 * half if width == 2 else 1, length),
            (float(first[0]), float(first[-1])),
            (int(shape[0]) if width == 2 else 1, int(shape[-1])),
            (2 * step * math.sqrt(slope / math.pi)) ** width,
            10 * math.exp(-2 * slope * (half * step) ** 2),
        )

    @property
    def point_cost(self) -> float:
        return _POINT_COST + _WINDOW_COST * math.prod(self.window)

    def cost(self, n_points: int) -> float:
        """Rough nanoseconds for so many samples and queries together."""
        return n_points * self.point_cost + _NODE_COST * math.prod(self.shape)

    def sums(self, tree: Tree, queries: Array, resources: Resources) -> Array:
        """Σ w exp(−s ‖x − y‖²), or 0 for a query off the grid."""
        nodes, out = np.zeros(self.shape), np.zeros(len(queries))
        table = np.ones((3, self.window[1]))
        table[2] = np.arange(self.window[1]) * self.step
        # A strip of the grid stays in the cache. Keys of one byte are sorted in one pass.
        rows = np.clip(queries[:, 0] / self.step - self.first[0], 0, self.shape[0])
        order = (rows * (255 / self.shape[0])).astype(np.uint8).argsort(kind="stable")

        def spread(part: slice) -> None:
            _spread(self, tree.points[part], tree.weights[part], table.copy(), nodes)

        def gather(part: slice) -> None:
            _gather(self, queries, order[part], table.copy(), nodes, out)

        # Windows overlap, so threads would add to the same nodes.
        resources.serial().split(spread, len(tree.points), 1, self.point_cost)
        resources.split(gather, len(queries), 1, self.point_cost)
        return out * self.factor


@helper
def _tabulate(grid: Grid, points: Array, i: int, is_query: bool, table: Array) -> int:
    """Set table[axis] to g on a point's window. Return its first node, or −1 if it doesn't fit.

    table[2] holds the distances of a window's nodes from its first.
    """
    width, length, corner = points.shape[1], grid.window[1], 0
    margin = length * is_query
    for axis in range(2 - width, 2):
        x = element(points, (i + 1) * width + axis - 2)
        node = np.floor(x / grid.step) + (1 - grid.half)
        place = node - grid.first[axis]
        if not margin <= place <= grid.shape[axis] - length - margin:
            return -1
        corner, offset = corner * grid.shape[axis] + int(place), x - node * grid.step
        for at in range(0, length, LINE):
            gap = load_line(table, 2 * length + at) - offset
            values = add_power(zero_line(), 1.0, gap * gap, -grid.rate, PRECISE, _ROUNDER)
            store(table, axis * length + at, values)
    return corner


@borrowing
def _spread(grid: Grid, points: Array, weights: Array, table: Array, nodes: Array) -> None:
    height, length = grid.window
    for i in range(len(points)):
        corner = _tabulate(grid, points, i, False, table)
        if corner < 0:
            continue
        for column in range(0, length, LINE):
            across, at = load_line(table, length + column) * weights[i], corner + column
            for row in range(height):
                store(nodes, at, fma(across, element(table, row), load_line(nodes, at)))
                at += grid.shape[1]


@borrowing
def _gather(
    grid: Grid, queries: Array, order: Array, table: Array, nodes: Array, out: Array
) -> None:
    (height, length), stride = grid.window, grid.shape[1]
    for i in order:
        corner = _tabulate(grid, queries, i, True, table)
        if corner < 0:
            continue
        total = zero_line()
        for column in range(0, length, LINE):
            even, odd, at = zero_line(), zero_line(), corner + column
            for row in range(0, height - 1, 2):
                even = fma(load_line(nodes, at), element(table, row), even)
                odd = fma(load_line(nodes, at + stride), element(table, row + 1), odd)
                at += 2 * stride
            down = even + odd if height > 1 else load_line(nodes, at)
            total = fma(down, load_line(table, length + column), total)
        out[i] = simd.total(total)
