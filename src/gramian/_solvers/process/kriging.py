"""The variance of predictions from many samples, without a solve for each.

The preconditioner splits K into F Fᵀ and a rest that acts at short range. The variance follows the
same split. With f = F w + r, all the samples inform w, and only a new sample's neighbours inform r.
Leaving the other samples out tends to widen the intervals.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from gramian._arrays import LINE
from gramian._gram import (
    Encoding,
    Expansion,
    Projection,
    Stationary,
    diagonal,
    evaluate,
    fast_product,
    tiles,
)
from gramian._linalg import product
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import condition
from gramian._solvers.process.neighbourhoods import nearest

_N_NEIGHBOURS = 63
# What a fast sum may add to the level's share in an error, relative to a typical one.
_LEVEL_ERROR = 1e-3
# From so many new samples on, a tree repays building it.
_MANY_ROWS, _MANY_FOR_SUMS = 64, 2000
_BATCH_ENTRIES = 1 << 22


class Kriging(NamedTuple):
    """For one target, in the units of K. F is k(x, centers) @ whitening."""

    ratio: float  # of the noise to the scale
    centers: Array
    whitening: Array
    root: Array  # root rootᵀ is the covariance of w
    level_weights: Array  # (K + ratio I)⁻¹ 1, or empty if the mean is given
    level_precision: float
    allowed: float  # the error that a fast sum may add to a mean, in the target's units


def fast_sums(
    rows: Encoding, samples: Encoding, weights: Array, allowed: Array, resources: Resources
) -> Array | None:
    """k(rows, samples) @ weights, if there are enough rows for a tree to pay."""
    many = len(rows) >= _MANY_FOR_SUMS
    return fast_product(rows, samples, weights, allowed, resources) if many else None


def _neighbours(rows: Encoding, samples: Encoding, resources: Resources) -> Array:
    count = min(_N_NEIGHBOURS, len(samples))
    if len(rows) >= _MANY_ROWS and (found := Stationary.of(rows, samples)):
        norm, workers = 1 if found.is_manhattan else 2, resources.n_threads
        near = KDTree(found.sources).query(found.targets, count, p=norm, workers=workers)[1]
        return near.reshape(len(rows), count)
    fill, halves = samples.index(), diagonal(samples) / 2
    near = np.empty((len(rows), count), np.intp)

    def task(part: slice) -> None:
        for some, tile in tiles(fill, rows, part, len(samples)):
            near[some] = nearest(tile, halves, count)

    threads = resources if samples.threaded else resources.serial()
    threads.split(task, len(rows), 1, len(samples) * (samples.cost + 3))
    return near


class Errors:
    """The errors of predictions at new `rows`, in the units of K."""

    def __init__(
        self, kriging: Kriging, samples: Encoding, rows: Encoding, resources: Resources
    ) -> None:
        self.kriging, self.samples, self.rows, self.resources = kriging, samples, rows, resources
        self.near = _neighbours(rows, samples, resources)
        self.weights, self.local = np.empty(self.near.shape), np.empty(len(rows))
        self._rank = len(kriging.centers)
        padded = np.zeros((self._rank, -(-max(self._rank, 1) // LINE) * LINE))
        padded[:, : self._rank] = kriging.whitening
        self._features = Projection(samples.take(kriging.centers), padded, upper=True)

    def _leftovers(self) -> Iterator[Array]:
        """Fill in the neighbours' weights and the variance of r, and yield what is left of F."""
        # A batch holds F for its neighbours, which are never more than all the samples.
        for top in range(0, len(self.rows), step := _BATCH_ENTRIES // max(self._rank, 1)):
            yield self._condition(slice(top, top + step))[:, : self._rank]

    def _condition(self, batch: slice) -> Array:
        rows, weights, local = self.rows.take(batch), self.weights[batch], self.local[batch]
        used, near = np.unique(self.near[batch], return_inverse=True)
        near, samples = near.reshape(weights.shape), self.samples.take(used)
        known, new = (self._features(each, self.resources) for each in (samples, rows))
        size, own, left = weights.shape[1], diagonal(rows), np.zeros(new.shape)
        noise = np.full(size + 1, self.kriging.ratio)

        def task(part: slice) -> None:
            block, square = np.zeros((size + 1, size + 1)), np.empty((size, size))
            features, last = np.empty((size + 1, new.shape[1])), np.empty((1, size + 1))
            for i in range(part.start, part.stop):
                fill = (some := samples.take(near[i])).index()
                fill(some, square)
                fill(rows.take(slice(i, i + 1)), cross := np.empty((1, size)))
                block[:size, :size], block[size, :size], block[size, size] = square, cross, own[i]
                known.take(near[i], 0, features[:size], "clip")
                features[size] = new[i]
                condition(block, features, noise, last, left[i : i + 1])
                weights[i], local[i] = last[0, :size], last[0, size]

        threads = self.resources if samples.threaded else self.resources.serial()
        threads.split(task, len(rows), size**2, samples.cost + 0.05 * self._rank, 1)
        weights /= -local[:, None]
        left /= local[:, None]
        local[:] = np.maximum(local**-2 - noise[0], 0)
        return left

    def _by_level(self) -> Array:
        """How much of the level's error a prediction keeps."""
        weights, precision = self.kriging.level_weights[:, None], self.kriging.level_precision
        if not len(weights):
            return np.zeros(len(self.rows))
        typical = np.median(self.local) + self.kriging.ratio
        allowed = np.full(1, _LEVEL_ERROR * np.sqrt(precision * typical))
        if (sums := fast_sums(self.rows, self.samples, weights, allowed, self.resources)) is None:
            sums = Expansion(self.samples, weights)(self.rows, self.resources)
        return (1 - sums[:, 0]) / np.sqrt(precision)

    def _times_root(self, left: Array) -> Array:
        return product(left, self.kriging.root, self.resources)

    def variance(self) -> Array:
        shared = [np.square(self._times_root(left)).sum(axis=1) for left in self._leftovers()]
        return self.local + np.concatenate(shared) + self._by_level() ** 2

    def covariance(self) -> Array:
        rows, resources = self.rows, self.resources
        out = evaluate.matrix(rows, rows, resources)
        left = np.concatenate([*self._leftovers()])
        used, near = np.unique(self.near, return_inverse=True)
        starts, samples = np.arange(len(rows) + 1) * self.near.shape[1], self.samples.take(used)
        mixing = sp.csr_array((self.weights.ravel(), near.ravel(), starts), (len(rows), len(used)))
        # A row's error is its own value less a mixture of its neighbours' noisy ones.
        half, by_column = np.zeros(out.shape), mixing.tocsc()
        for top in range(0, len(used), step := max(_BATCH_ENTRIES // len(used), 1)):
            some = samples.take(part := slice(top, top + step))
            among = evaluate.matrix(samples, some, resources)
            np.fill_diagonal(among[top:], among[top:].diagonal() + self.kriging.ratio)
            mixed = mixing @ among / 2 - evaluate.matrix(rows, some, resources)
            half += by_column[:, part] @ mixed.T
        shared = np.column_stack([self._times_root(left), self._by_level()])
        return out + half + half.T - left @ left.T + shared @ shared.T
