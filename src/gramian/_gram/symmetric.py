"""A whole Gram matrix times a few vectors, from half of its values."""

import numpy as np

from gramian._arrays import element, fma, simd
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion, check_finite
from gramian._gram.projection import tiles
from gramian._runtime import Array, Resources, jit

_STRIP = 1024
# Each task has its own sums, and their number is fixed so that the threads don't affect the result.
_N_TASKS = 32


def symmetric_product(samples: Encoding, weights: Array, resources: Resources) -> Array:
    """K @ weights, where each tile below the diagonal also stands for its mirror image."""
    if samples.collapses:
        return Expansion(samples, weights)(samples, resources)
    size, across = len(samples), np.array(weights.T, order="C")
    n_tasks = min(-(-size // _STRIP), _N_TASKS)
    sums = np.zeros((n_tasks, *across.shape))

    def task(number: int) -> None:
        for left in range(number * _STRIP, size, n_tasks * _STRIP):
            columns = samples.take(slice(left, left + _STRIP))
            with np.errstate(over="ignore", invalid="ignore"):
                for rows, tile in tiles(columns.index(), samples, slice(left, size), len(columns)):
                    _add_both_ways(tile, rows.start, left, across, sums[number])

    (resources if samples.threaded else resources.serial()).run(task, n_tasks)
    return check_finite(sums.sum(axis=0).T, samples.kernel)


@jit
def _add_both_ways(tile: Array, top: int, left: int, weights: Array, sums: Array) -> None:
    height, width = tile.shape
    whole = width - width % simd.DOUBLE_LANES
    for i in range(height):
        for output in range(len(weights)):
            start = output * weights.shape[1] + left
            # The square on the diagonal is computed whole.
            own = weights[output, top + i] if top + i >= left + width else 0.0
            lanes = simd.splat(sums, 0.0)
            for j in range(0, whole, simd.DOUBLE_LANES):
                values = simd.load(tile, i * width + j)
                lanes = fma(values, simd.load(weights, start + j), lanes)
                simd.store(sums, start + j, fma(values, own, simd.load(sums, start + j)))
            # Only the last strip has a remainder, and nothing lies below that one.
            total = simd.total(lanes)
            for j in range(whole, width):
                total += tile[i, j] * element(weights, start + j)
            sums[output, top + i] += total
