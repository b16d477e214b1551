"""A tall matrix in tiles, where a vector holds one column of consecutive rows.

However few the columns, no lane is idle, and a tile stays in the cache while it is used again.
"""

from collections.abc import Callable

import numpy as np

from gramian._arrays import DOUBLE_LANES, aligned_zeros, element, fma, simd
from gramian._runtime import Array, Resources, jit
from gramian._solvers.smo.newton import factorise

TILE = 256
# In nanoseconds for each row: a column's share of a pass, and a pair of columns' of the moments.
COLUMN_COST = 0.3
PAIR_COST = 0.04
# A pass is cut into pieces of at least this many nanoseconds, but not too many to add up.
_SHORTEST_PIECE = 2e5
_MOST_PIECES = 64
_RIDGE = 2.0**-50

# A constant is passed as an `intp`, or numba would compile a version for that one value.
_Index = int | np.intp


class Tiles:
    """`values[t, j, i]` is row `t * TILE + i`'s entry in column j. The last rows are zeros."""

    def __init__(self, n_rows: int, width: int, resources: Resources) -> None:
        n_tiles = max(-(-n_rows // TILE), 1)
        self.n_rows, self.width, self.size = n_rows, width, n_tiles * TILE
        self.values = aligned_zeros(self.size * width, np.float64).reshape(n_tiles, width, TILE)
        self.resources = resources
        self.light_cost = self.size * (4 + COLUMN_COST * width)
        self.heavy_cost = self.light_cost + self.size * PAIR_COST * width**2
        # The pieces depend on the shape alone, so that sums don't depend on the threads.
        most = min(_MOST_PIECES, n_tiles, n_rows / (4 * width), self.heavy_cost / _SHORTEST_PIECE)
        self.n_pieces = 1 << (max(int(most), 1).bit_length() - 1)
        self._ends = [n_tiles * piece // self.n_pieces for piece in range(self.n_pieces + 1)]

    @classmethod
    def of(cls, rows: Array, resources: Resources) -> "Tiles":
        tiles = cls(len(rows), rows.shape[1], resources)
        tiles.fill(0, rows, np.arange(len(rows)), np.ones(len(rows)))
        return tiles

    def fill(
        self,
        first: int,
        rows: Array,
        ids: Array,
        signs: Array,
        columns: Array | None = None,
        origin: Array | None = None,
    ) -> None:
        """Set the columns from `first` on to `signs * (rows[ids][:, columns] - origin)`."""
        if columns is None or origin is None:
            columns, origin = np.arange(rows.shape[1]), np.zeros(rows.shape[1])
        _fill(self.values, first, rows, ids, signs, columns, origin)

    def rows(self, ids: Array) -> Array:
        return np.ascontiguousarray(self.values[ids // TILE, :, ids % TILE])

    def run(self, loop: Callable[..., None], cost: float, n_out: int, *arguments: object) -> Array:
        """Call `loop(values, first tile, last tile + 1, out, *arguments)`, and stack the outs."""
        outs, ends = np.zeros((self.n_pieces, n_out)), self._ends

        def task(pieces: slice) -> None:
            for at in range(pieces.start, pieces.stop):
                loop(self.values, ends[at], ends[at + 1], outs[at], *arguments)

        if self.n_pieces == 1 or cost < 2 * _SHORTEST_PIECE:
            task(slice(0, self.n_pieces))
        else:
            self.resources.split(task, self.n_pieces, 1, cost / self.n_pieces, multiple=1)
        return outs

    def padded(self, values: Array) -> Array:
        return np.concatenate([values, np.zeros(self.size - len(values))])

    def times(self, vector: Array) -> Array:
        out = np.empty(self.size)
        self.run(_times, self.light_cost, 0, vector, out)
        return out[: self.n_rows]

    def transposed_times(self, weights: Array) -> Array:
        sums = self.run(_transposed_times, self.light_cost, self.width, self.padded(weights))
        return sums.sum(axis=0)

    def moments(self, weights: Array) -> Array:
        """The upper triangle of Aᵀ diag(weights) A."""
        sums = self.run(_moments, self.heavy_cost, self.width**2, self.padded(weights))
        return sums.sum(axis=0).reshape(self.width, self.width)

    def divide(self, factor: "Factor") -> None:
        """Replace A by A R⁻¹."""
        self.run(_divide, 3 * self.heavy_cost, 0, factor.upper, factor.scales)

    def divided(self, factor: "Factor") -> "Tiles":
        other = Tiles(self.n_rows, self.width, self.resources)
        other.values[...] = self.values
        other.divide(factor)
        return other


class Factor:
    """R with Rᵀ R = M, from M's upper triangle. It is as accurate in any units of the columns.

    Where M is singular to rounding, the least ridge that works is added.
    """

    def __init__(self, matrix: Array, ridge: float = _RIDGE) -> None:
        size, diagonal = len(matrix), matrix.diagonal()
        self.scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        self.upper = np.zeros((size, simd.padded(size)))
        while True:
            self.upper[:, :size] = matrix * self.scales * self.scales[:, None]
            np.fill_diagonal(self.upper, 1 + ridge)
            if factorise(self.upper) or ridge > 1:
                break
            ridge *= 16
        self.least_pivot = float(self.upper.diagonal().min()) ** 2
        """The smallest share of a column's diagonal that the earlier ones don't account for."""

    def solve(self, vector: Array) -> Array:
        """M⁻¹ vector"""
        return self.backward(self.forward(vector))

    def backward(self, vector: Array) -> Array:
        """R⁻¹ vector"""
        return self.scales * _backward(self.upper, vector.copy())

    def forward(self, vector: Array) -> Array:
        """R⁻ᵀ vector"""
        return _forward(self.upper, self.scales * vector)


@jit
def _forward(upper: Array, vector: Array) -> Array:
    for i in range(vector.size):
        vector[i] /= upper[i, i]
        for j in range(i + 1, vector.size):
            vector[j] -= upper[i, j] * vector[i]
    return vector


@jit
def _backward(upper: Array, vector: Array) -> Array:
    for i in range(vector.size - 1, -1, -1):
        total = vector[i]
        for j in range(i + 1, vector.size):
            total -= upper[i, j] * vector[j]
        vector[i] = total / upper[i, i]
    return vector


@jit
def _fill(
    values: Array, first: int, rows: Array, ids: Array, signs: Array, columns: Array, origin: Array
) -> None:
    for i in range(ids.size):
        for j in range(origin.size):
            value = rows[ids[i], columns[j]] - origin[j]
            values[i // TILE, first + j, i % TILE] = signs[i] * value


@jit
def combine_columns(values: Array, tile: int, vector: Array, out: Array, start: _Index) -> None:
    """Set the `TILE` entries of `out` from `start` on to the tile times `vector`."""
    width = values.shape[1]
    for i in range(0, TILE, DOUBLE_LANES):
        simd.store(out, start + i, simd.splat(out, 0.0))
    for j in range(0, width, 2):
        a, b = (tile * width + j) * TILE, (tile * width + min(j + 1, width - 1)) * TILE
        p, q = element(vector, j), element(vector, j + 1) if j + 1 < width else 0.0
        for i in range(0, TILE, DOUBLE_LANES):
            sums = fma(simd.load(values, a + i), p, simd.load(out, start + i))
            simd.store(out, start + i, fma(simd.load(values, b + i), q, sums))


@jit
def combine_rows(
    values: Array, tile: int, weights: Array, start: _Index, out: Array, at: _Index
) -> None:
    """Add the tile's rows, times the weights from `start` on, to `out` from `at` on."""
    width = values.shape[1]
    for j in range(0, width, 2):
        a, b = (tile * width + j) * TILE, (tile * width + min(j + 1, width - 1)) * TILE
        first = second = simd.splat(out, 0.0)
        for i in range(0, TILE, DOUBLE_LANES):
            weight = simd.load(weights, start + i)
            first = fma(simd.load(values, a + i), weight, first)
            second = fma(simd.load(values, b + i), weight, second)
        out[at + j] += simd.total(first)
        if j + 1 < width:
            out[at + j + 1] += simd.total(second)


@jit
def add_moments(values: Array, tile: int, weights: Array, start: int, out: Array) -> None:
    """Add the tile's weighted moments to the upper triangle of the square that starts `out`."""
    width = values.shape[1]
    weighted, sums = np.empty(3 * TILE), np.empty(6)
    for j in range(0, width, 3):
        for row in range(3):
            # Past the end, the last column stands in.
            source = (tile * width + min(j + row, width - 1)) * TILE
            for i in range(0, TILE, DOUBLE_LANES):
                product = simd.load(values, source + i) * simd.load(weights, start + i)
                simd.store(weighted, row * TILE + i, product)
        for k in range(j, width, 2):
            a, b = (tile * width + k) * TILE, (tile * width + min(k + 1, width - 1)) * TILE
            s0 = s1 = s2 = s3 = s4 = s5 = simd.splat(out, 0.0)
            for i in range(0, TILE, DOUBLE_LANES):
                p, q = simd.load(values, a + i), simd.load(values, b + i)
                x = simd.load(weighted, i)
                s0, s1 = fma(x, p, s0), fma(x, q, s1)
                x = simd.load(weighted, TILE + i)
                s2, s3 = fma(x, p, s2), fma(x, q, s3)
                x = simd.load(weighted, 2 * TILE + i)
                s4, s5 = fma(x, p, s4), fma(x, q, s5)
            sums[0], sums[1], sums[2] = simd.total(s0), simd.total(s1), simd.total(s2)
            sums[3], sums[4], sums[5] = simd.total(s3), simd.total(s4), simd.total(s5)
            for at in range(6):
                if j + at // 2 <= k + at % 2 < width:
                    out[(j + at // 2) * width + k + at % 2] += sums[at]


@jit
def _times(values: Array, start: int, stop: int, _: Array, vector: Array, out: Array) -> None:
    for tile in range(start, stop):
        combine_columns(values, tile, vector, out, tile * TILE)


@jit
def _transposed_times(values: Array, start: int, stop: int, out: Array, weights: Array) -> None:
    for tile in range(start, stop):
        combine_rows(values, tile, weights, tile * TILE, out, np.intp(0))


@jit
def _moments(values: Array, start: int, stop: int, out: Array, weights: Array) -> None:
    for tile in range(start, stop):
        add_moments(values, tile, weights, tile * TILE, out)


@jit
def _divide(values: Array, start: int, stop: int, _: Array, upper: Array, scales: Array) -> None:
    width = values.shape[1]
    for tile in range(start, stop):
        for j in range(width):
            own = (tile * width + j) * TILE
            for i in range(0, TILE, DOUBLE_LANES):
                simd.store(values, own + i, simd.load(values, own + i) * scales[j])
            for k in range(j):
                other, factor = (tile * width + k) * TILE, -upper[k, j]
                for i in range(0, TILE, DOUBLE_LANES):
                    rest = fma(simd.load(values, other + i), factor, simd.load(values, own + i))
                    simd.store(values, own + i, rest)
            inverse = 1 / upper[j, j]
            for i in range(0, TILE, DOUBLE_LANES):
                simd.store(values, own + i, simd.load(values, own + i) * inverse)
