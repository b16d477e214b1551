"""Kernel values against a few landmarks, multiplied by a matrix while they are in the cache."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from gramian._gram.encoding import SINGLE_ROUNDING, Encoding, Fill
from gramian._gram.evaluate import Expansion, check_finite
from gramian._linalg import MULTIPLY_ADD_COST, RightFactor
from gramian._runtime import SERIAL, TILE_ROWS, Array, Resources, stop_if_cancelled

_TILE_ENTRIES = 1 << 18
_FINER = 12
# With no more outputs than this, most lanes of a matrix product would be idle.
_FEW_OUTPUTS = 4
# A collapsed scorer sums the columns once for each output, which pays if those are much fewer.
_FEW_COLLAPSED, _COLUMNS_AN_OUTPUT = 32, 8
# How much noise, relative to a feature vector's length, a product in float32 may add.
_SINGLE_NOISE = 1e-4


def tiles(fill: Fill, rows: Encoding, part: slice, width: int) -> Iterator[tuple[slice, Array]]:
    """Kernel values for `rows[part]`, some rows at a time. Each tile overwrites the last."""
    step = max(_TILE_ENTRIES // (max(width, 1) * TILE_ROWS), 1) * TILE_ROWS
    space = np.empty((min(step, part.stop - part.start), width))
    for start in range(part.start, part.stop, step):
        stop_if_cancelled()
        some = slice(start, min(start + step, part.stop))
        tile = space[: some.stop - start]
        fill(rows.take(some), tile)
        yield some, tile


def split_finely(
    task: Callable[[slice], None], size: int, width: int, cost: float, resources: Resources
) -> None:
    """`split`, into tasks about as small as a tile, for work that passes over its block twice."""
    resources.split(task, size, _FINER * width, cost / _FINER)


def empty_features(
    n_rows: int, n_columns: int, resources: Resources, dtype: DTypeLike = np.float64
) -> Array:
    resources.require(
        n_rows * n_columns * np.dtype(dtype).itemsize,
        f"A table of {n_rows:,} x {n_columns:,} features",
        "Use fewer components, fit on a sample and transform in batches, or use an estimator with "
        "n_centers, which never holds the features.",
    )
    return np.empty((n_rows, n_columns), dtype)


class Projection:
    """The map x -> k(x, columns) @ weights, ready for many calls. `upper` weights are triangular.

    It is an `Expansion` where that is quicker, and for many outputs a matrix product on tiles.
    """

    def __init__(self, columns: Encoding, weights: Array, upper: bool = False) -> None:
        if len(weights) != len(columns):
            raise ValueError(f"There are {len(weights)} coefficients for {len(columns)} samples.")
        self.columns, self.weights, self.upper = columns, weights, upper
        self._factors: dict[DTypeLike, RightFactor] = {}
        self._expansion = None
        collapsed = min(_FEW_COLLAPSED, len(columns) // _COLUMNS_AN_OUTPUT) * columns.collapses
        if weights.shape[1] <= max(_FEW_OUTPUTS, collapsed) or not weights.size:
            self._expansion = Expansion(columns, np.asarray(weights, np.float64))
        else:
            self._fill = columns.index()

    def _factor(self, dtype: DTypeLike) -> RightFactor:
        if dtype not in self._factors:
            self._factors[dtype] = RightFactor(self.weights, dtype, self.upper)
        return self._factors[dtype]

    @cached_property
    def suits_single(self) -> bool:
        """Whether whitening weights magnify float32's rounding of kernel values only a little."""
        scale = float(np.abs(self.columns.diag()).max())
        noise = SINGLE_ROUNDING * np.sqrt(scale * np.einsum("ij,ij", self.weights, self.weights))
        return 1e-20 < scale < 1e20 and noise <= _SINGLE_NOISE

    def __call__(
        self,
        rows: Encoding,
        resources: Resources,
        dtype: DTypeLike = np.float64,
        single: bool = False,
    ) -> Array:
        """The result in `dtype`. The product is in float64, unless `single` allows `dtype`."""
        if self._expansion is not None:
            return self._expansion(rows, resources).astype(dtype, copy=False)
        depth, width = self.weights.shape
        out = empty_features(len(rows), width, resources, dtype)
        factor = self._factor(out.dtype if single else np.dtype(np.float64))
        cost = MULTIPLY_ADD_COST * width

        def multiply(tile: Array, target: Array) -> None:
            result = target if target.dtype == factor.dtype else np.empty(target.shape)
            factor.multiply(tile, result)
            if result is not target:
                target[...] = result
            check_finite(target, rows.kernel)

        def task(part: slice) -> None:
            for some, tile in tiles(self._fill, rows, part, depth):
                if rows.threaded:
                    multiply(tile, out[some])
                else:
                    share(tile, out[some])

        def share(tile: Array, target: Array) -> None:
            # A user's kernel runs in one thread, but the product needn't.
            resources.split(lambda part: multiply(tile[part], target[part]), len(tile), depth, cost)

        if rows.threaded:
            split_finely(task, len(rows), depth, rows.cost + cost, resources)
        else:
            SERIAL.split(task, len(rows), depth, rows.cost + cost)
        return out
