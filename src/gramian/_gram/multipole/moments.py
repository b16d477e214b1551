"""From points to polynomials in their cubes, and back.

Sources are summed into their cube's Chebyshev moments, those are translated into coefficients, and
targets evaluate their cube's polynomial. Each level goes straight from and to the points. That
costs little beside the translations, and lets it have its own order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, load_line, ranges, simd, zero_line
from gramian._gram.multipole.tree import Boxes
from gramian._runtime import Array, Resources, helper, jit

# The polynomials at so many points stay in the L1 cache.
_CHUNK = 96
# Larger cubes are shared among tasks.
_PIECE = 4096


def point_cost(n_terms: float) -> float:
    """Rough nanoseconds to take one point to or from a polynomial."""
    return 5 + 0.12 * n_terms


class Basis(NamedTuple):
    """The products T_a T_b T_c of (x − centre) scale, within `orders` and a total `degree`."""

    scale: float
    orders: Array
    degree: int
    positions: Array  # where each (a, b, c) is stored,
    size: int  # among so many


class _Pieces(NamedTuple):
    """Runs of points, each within the cube numbered `owners`."""

    starts: Array
    stops: Array
    owners: Array
    centres: Array

    @classmethod
    def of(cls, boxes: Boxes, used: Array) -> "_Pieces":
        counts = -(-(boxes.stops - boxes.starts)[used] // _PIECE)
        owners = np.repeat(np.arange(len(counts)), counts)
        starts = boxes.starts[used][owners] + _PIECE * ranges(np.zeros_like(counts), counts)[0]
        stops = np.minimum(starts + _PIECE, boxes.stops[used][owners])
        return cls(starts, stops, owners, boxes.centres[used])


class FarField(ABC):
    """The sums between those cubes of one level that are `used`, as targets and as sources."""

    def __init__(self, boxes: tuple[Boxes, Boxes], used: list[Array], basis: Basis) -> None:
        self.basis = basis
        self.targets, self.sources = map(_Pieces.of, boxes, used)
        n_points = sum((each.stops - each.starts).sum() for each in (self.targets, self.sources))
        self.cost = float(n_points * point_cost(basis.size))

    @abstractmethod
    def _translate(self, moments: Array, resources: Resources) -> Array:
        """The targets' coefficients. Both arrays are (cubes, outputs, terms)."""

    def add(
        self, points: tuple[Array, Array], weights: Array, out: Array, resources: Resources
    ) -> None:
        """`weights` and `out` have a row for each output, and the points in the trees' order."""
        n_cubes = len(self.targets.centres) + len(self.sources.starts)
        step = max(int(resources.cache_bytes / (8 * self.basis.size * n_cubes)), 1)
        for top in range(0, len(weights), step):
            some = slice(top, top + step)
            local = self._translate(self._moments(points[1], weights[some], resources), resources)
            self._sweep(_evaluate, points[0], self.targets, out[some], local, resources)

    def _moments(self, points: Array, weights: Array, resources: Resources) -> Array:
        pieces = self.sources
        moments = np.zeros((len(pieces.starts), len(weights), self.basis.size))
        self._sweep(_gather_moments, points, pieces, weights, moments, resources)
        if len(moments) == len(pieces.centres):
            return moments
        firsts = np.unique(pieces.owners, return_index=True)[1]
        whole = moments[firsts]
        for piece in np.setdiff1d(np.arange(len(moments)), firsts):
            whole[pieces.owners[piece]] += moments[piece]
        return whole

    def _sweep(
        self,
        loop: Callable[..., None],
        points: Array,
        pieces: _Pieces,
        values: Array,
        series: Array,
        resources: Resources,
    ) -> None:
        def task(part: slice) -> None:
            loop(points, pieces, part.start, part.stop, self.basis, values, series)

        width = int((pieces.stops - pieces.starts).mean())
        # Dense cubes lie together, and tasks that claim to be longer are cut more finely.
        cost = 8 * len(values) * point_cost(self.basis.size)
        resources.split(task, len(pieces.starts), width, cost, 1)


@helper
def _tabulate(
    points: Array, start: int, size: int, centre: Array, scale: float, orders: Array, table: Array
) -> int:
    """table[k, a, i] = T_a(coordinate k of point i). Return `size`, rounded up to whole lines."""
    padded = -(-size // LINE) * LINE
    for k in range(3):
        if orders[k]:
            for i in range(padded):
                table[k, 1, i] = (points[start + min(i, size - 1), k] - centre[k]) * scale
        first = (k * table.shape[1] + 1) * _CHUNK
        for at in range(first + _CHUNK, first + orders[k] * _CHUNK, _CHUNK):
            for i in range(0, padded, LINE):
                twice = load_line(table, first + i) * 2.0 * load_line(table, at - _CHUNK + i)
                simd.store(table, at + i, twice - load_line(table, at - 2 * _CHUNK + i))
    return padded


@jit
def _gather_moments(
    points: Array,
    pieces: _Pieces,
    first: int,
    last: int,
    basis: Basis,
    weights: Array,
    moments: Array,
) -> None:
    scale, orders, degree, positions, _ = basis
    table, own, both = np.ones((3, orders[2] + 4, _CHUNK)), np.empty(_CHUNK), np.empty(_CHUNK)
    stride = table.shape[1] * _CHUNK
    for piece in range(first, last):
        centre = pieces.centres[pieces.owners[piece]]
        for start in range(pieces.starts[piece], pieces.stops[piece], _CHUNK):
            size = min(_CHUNK, pieces.stops[piece] - start)
            padded = _tabulate(points, start, size, centre, scale, orders, table)
            for output in range(weights.shape[0]):
                for i in range(padded):
                    own[i] = weights[output, start + i] if i < size else 0.0
                for a in range(orders[0] + 1):
                    for b in range(min(orders[1], degree - a) + 1):
                        for i in range(0, padded, LINE):
                            value = load_line(own, i) * load_line(table, a * _CHUNK + i)
                            simd.store(both, i, value * load_line(table, stride + b * _CHUNK + i))
                        count = min(orders[2], degree - a - b) + 1
                        for c in range(0, count, 4):
                            s0 = s1 = s2 = s3 = zero_line()
                            for i in range(0, padded, LINE):
                                value, at = load_line(both, i), 2 * stride + c * _CHUNK + i
                                s0 = simd.fma(value, load_line(table, at), s0)
                                s1 = simd.fma(value, load_line(table, at + _CHUNK), s1)
                                s2 = simd.fma(value, load_line(table, at + 2 * _CHUNK), s2)
                                s3 = simd.fma(value, load_line(table, at + 3 * _CHUNK), s3)
                            sums = (simd.total(s0), simd.total(s1), simd.total(s2), simd.total(s3))
                            for step in range(min(4, count - c)):
                                moments[piece, output, positions[a, b, c + step]] += sums[step]


@jit
def _evaluate(
    points: Array,
    pieces: _Pieces,
    first: int,
    last: int,
    basis: Basis,
    out: Array,
    local: Array,
) -> None:
    scale, orders, degree, positions, _ = basis
    table, values = np.ones((3, orders[2] + 2, _CHUNK)), np.empty(_CHUNK)
    stride, edge = table.shape[1] * _CHUNK, positions.shape[0]
    for piece in range(first, last):
        cube = pieces.owners[piece]
        for start in range(pieces.starts[piece], pieces.stops[piece], _CHUNK):
            size = min(_CHUNK, pieces.stops[piece] - start)
            padded = _tabulate(points, start, size, pieces.centres[cube], scale, orders, table)
            for output in range(out.shape[0]):
                own = (cube * local.shape[1] + output) * local.shape[2]
                # Two lines at a time hide the latency of each sum.
                for i in range(0, padded, 2 * LINE):
                    low = high = zero_line()
                    for a in range(orders[0] + 1):
                        for b in range(min(orders[1], degree - a) + 1):
                            s0 = s1 = zero_line()
                            for c in range(min(orders[2], degree - a - b) + 1):
                                term = element(positions, (a * edge + b) * edge + c)
                                weight, at = element(local, own + term), 2 * stride + c * _CHUNK + i
                                s0 = simd.fma(load_line(table, at), weight, s0)
                                s1 = simd.fma(load_line(table, at + LINE), weight, s1)
                            x, y = a * _CHUNK + i, stride + b * _CHUNK + i
                            low = simd.fma(s0 * load_line(table, x), load_line(table, y), low)
                            s1 = s1 * load_line(table, x + LINE)
                            high = simd.fma(s1, load_line(table, y + LINE), high)
                    simd.store(values, i, low)
                    simd.store(values, i + LINE, high)
                for i in range(size):
                    out[output, start + i] += values[i]
