"""Least squares on the span of a few centres, in O(n + m²) memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gramian._arrays import simd
from gramian._gram import Encoding, Projection, check_finite, evaluate, tiles
from gramian._linalg import MULTIPLY_ADD_COST, add_lower_moments
from gramian._runtime import Array, Resources, jit
from gramian._solvers.lowrank.cholesky import inverse_transposed, noise_level

# Features are formed for so many entries' worth of rows at a time.
_BATCH_ENTRIES = 1 << 22
# A pass is summed in parts that don't depend on the threads, so that the result doesn't either.
_MOST_PARTS = 64
_PART_ENTRIES = 1 << 20
# A value in float64 costs this multiple of `Encoding.cost`, and each output so many nanoseconds.
_DOUBLE = 2.5
_OUTPUT_COST = 0.35


class Moments(NamedTuple):
    """Sums over samples, for features F, weights D and targets Y."""

    second: Array  # Fᵀ D F
    cross: Array  # Fᵀ D Y


class Basis:
    """An orthonormal basis of the centres' span, in which x has the features k(x, ·) W.

    `ids` leaves out the centres that are combinations of the others, to within rounding. `order`
    has the positions of `ids` among the centres. `deficit` is the most by which the features of a
    centre overshoot its k(x, x), as a share of that, and is above rounding only if k is indefinite.
    """

    def __init__(self, samples: Encoding, centers: Array, resources: Resources) -> None:
        self.resources = resources
        block = evaluate.training_matrix(samples.take(centers), resources)
        diagonal = block.diagonal().copy()
        impossible = block[diagonal <= 0].any()
        # On a unit diagonal, one huge sample doesn't make all the others look negligible.
        scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        block *= scales
        block *= scales[:, None]
        lower, order, rank, _ = lapack.dpstrf(
            block.T, tol=noise_level(samples), lower=True, overwrite_a=True
        )
        lengths = np.square(lower[rank:, :rank]).sum(axis=1)
        self.deficit = np.inf if impossible else lengths.max(initial=1) - 1
        self.order = order[:rank].astype(np.intp) - 1
        self.ids = centers[self.order]
        self.columns = samples.take(self.ids)
        self.whitening = inverse_transposed(lower[:rank, :rank]) * scales[self.order, None]

    def __len__(self) -> int:
        return len(self.ids)

    def moments(self, rows: Encoding, weights: Array, targets: Array) -> Moments:
        size = len(self) + targets.shape[1]
        sums = np.zeros((size, size))
        features = Projection(self.columns, self.whitening, upper=True)
        step = max(_BATCH_ENTRIES // size, 256)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            batch = np.hstack([features(rows.take(part), self.resources), targets[part]])
            if (weights[part] != 1).any():
                batch *= np.sqrt(weights[part, None])
            add_lower_moments(batch, sums, self.resources)
        second = np.tril(sums[: len(self), : len(self)])
        second += np.tril(second, -1).T
        return Moments(second, sums[len(self) :, : len(self)].T.copy())

    def moments_cost(self, rows: Encoding) -> float:
        """Nanoseconds for each row and centre."""
        return _DOUBLE * rows.cost + MULTIPLY_ADD_COST * len(self)

    def pass_cost(self, rows: Encoding, n_outputs: int) -> float:
        return _DOUBLE * rows.cost + _OUTPUT_COST * n_outputs


def passes(
    centers: Encoding, rows: Encoding, weights: Array, resources: Resources
) -> Callable[[Array, Array | None], Array]:
    """Return the function (V, Y) -> (Kᵀ D (K Vᵀ − Y))ᵀ, where K is k(rows, centres).

    It computes each kernel value once, where an `Expansion` each way would compute it twice, and
    holds a tile of them for each thread.
    """
    fill, width = centers.index(), len(centers)
    n_parts = int(np.clip(len(rows) * width * rows.cost // _PART_ENTRIES, 1, _MOST_PARTS))
    bounds = np.linspace(0, len(rows), min(n_parts, len(rows)) + 1).astype(int).tolist()
    resources = resources if rows.threaded else resources.serial()
    weights = np.array(weights, np.float64)

    def run(vectors: Array, targets: Array | None) -> Array:
        vectors = np.ascontiguousarray(vectors)
        sums = np.zeros((len(bounds) - 1, *vectors.shape))

        def task(number: int) -> None:
            part = slice(bounds[number], bounds[number + 1])
            for some, tile in tiles(fill, rows, part, width):
                offsets = np.zeros((len(tile), len(vectors)))
                if targets is not None:
                    offsets[...] = targets[some]
                _there_and_back(tile, vectors, offsets, weights[some], sums[number])

        with np.errstate(over="ignore", invalid="ignore"):
            resources.run(task, len(sums))
            return check_finite(sums.sum(axis=0), rows.kernel)

    return run


@jit
def _there_and_back(
    tile: Array, vectors: Array, offsets: Array, weights: Array, out: Array
) -> None:
    """out += (tileᵀ D (tile vectorsᵀ − offsets))ᵀ, using each row twice while it is in L1."""
    width = tile.shape[1]
    whole = width - width % simd.DOUBLE_LANES
    for i in range(tile.shape[0]):
        row = i * width
        for j in range(vectors.shape[0]):
            start = j * width
            lanes = simd.splat(out, 0.0)
            for at in range(0, whole, simd.DOUBLE_LANES):
                lanes = simd.fma(simd.load(tile, row + at), simd.load(vectors, start + at), lanes)
            total = simd.total(lanes) - offsets[i, j]
            for at in range(whole, width):
                total += tile[i, at] * vectors[j, at]
            total *= weights[i]
            for at in range(0, whole, simd.DOUBLE_LANES):
                value = simd.fma(simd.load(tile, row + at), total, simd.load(out, start + at))
                simd.store(out, start + at, value)
            for at in range(whole, width):
                out[j, at] += total * tile[i, at]
