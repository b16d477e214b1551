"""Increasing, piecewise linear maps of features, whose slopes are learned."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._runtime import Array

_PIECES = 64
# A map's slopes vary by so many stretches of pieces at a time, from coarse to fine.
_STRETCHES = (4, 16, 64)
# Beyond so many typical deviations from the median, lengths count logarithmically.
_TAIL = 3.0
# The priors' deviations: for the logarithm of a factor on all features, on a column's and on one,
# and for how far a map moves between the ranks and the feature's own scale.
_DEVIATIONS = (1.7, 0.9, 0.4, 0.17)


class Pieces(NamedTuple):
    """Features cut at knots. Feature j has the knots from `offsets[j]` to `offsets[j + 1]`.

    The other arrays have an entry for each knot, which describes the piece that ends at it.
    """

    knots: Array
    offsets: Array
    ranks: Array  # its length in ranks
    lengths: Array  # its length in the feature's own scale, with the tails drawn in
    crossings: Array  # the chance that it lies between two rows, which is 0 at a first knot

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def _cut_one(values: Array, weights: Array) -> tuple[Array, ...]:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return distinct + np.arange(2), np.ones(2), np.ones(2), np.arange(2.0)
    mass = np.bincount(codes, weights) / weights.sum()
    below = np.cumsum(mass)
    # Counting distinct values too keeps knots for the rest of a column that is mostly zeros.
    ranks = 0.5 * (below - mass / 2) + 0.5 * np.arange(len(mass)) / len(mass)
    chosen = np.arange(len(mass))
    if len(mass) > _PIECES + 1:
        # The pieces get shorter towards the ends, where values lie far apart.
        even = np.linspace(0, 1, _PIECES + 1)
        wanted = 0.3 * even + 0.35 * (1 - np.cos(np.pi * even))
        chosen = np.unique(np.rint(np.interp(wanted, (ranks - ranks[0]) / np.ptp(ranks), chosen)))
        chosen = chosen.astype(np.intp)
    knots, ranks = distinct[chosen], ranks[chosen]
    low, middle, high = np.interp([0.15, 0.5, 0.85], (ranks - ranks[0]) / np.ptp(ranks), knots)
    lengths = np.diff(np.arcsinh((knots - middle) / (_TAIL * (high - low) / 2)))
    share = (below[chosen[:-1]] + below[chosen[1:] - 1]) / 2
    crossings = np.maximum(2 * share * (1 - share), 1e-12)
    lengths = np.clip(lengths, 1e-12, 3.0)
    return knots, np.r_[1, np.diff(ranks)], np.r_[1, lengths], np.r_[0, crossings]


def cut(features: Array, weights: Array) -> Pieces:
    """Place knots in each feature."""
    knots, *rest = zip(*(_cut_one(column, weights) for column in features.T), strict=True)
    offsets = np.cumsum([0, *map(len, knots)])
    return Pieces(np.concatenate(knots), offsets, *map(np.concatenate, rest))


def positions(features: Array, knots: Array, offsets: Array) -> Array:
    """Where values lie among the knots: a knot's index, plus the share of the way to the next."""
    out = np.empty(features.shape)
    for j, (start, stop) in enumerate(pairwise(offsets.tolist())):
        out[:, j] = np.interp(features[:, j], knots[start:stop], np.arange(start, stop))
    return out


class Spots:
    """Positions among the knots, at which maps are read."""

    def __init__(self, positions: Array) -> None:
        self.before = positions.astype(np.intp)
        self.beyond = positions - self.before

    def read(self, heights: Array) -> Array:
        """The maps that have these heights at the knots."""
        return heights[self.before] + self.beyond * np.diff(heights, append=0.0)[self.before]

    def spread(self, slopes: Array, n_knots: int) -> Array:
        """The transpose of `read`."""
        before = self.before.ravel()
        later = np.bincount(before, (slopes * self.beyond).ravel(), n_knots)
        return np.bincount(before, slopes.ravel(), n_knots) - later + np.r_[0, later[:-1]]


def _indicators(keys: Array, kept: Array) -> sp.csr_array:
    rows = np.flatnonzero(kept)
    distinct, columns = np.unique(keys[rows], return_inverse=True)
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), (len(keys), len(distinct)))


class Warp:
    """A map for each feature, as a function of parameters that have normal priors around 0.

    A map's shape starts between the feature's ranks and its own scale, as `linearity` says.
    Its size, the mean difference between two rows, starts at `sizes`. The features of one of the
    `groups` share a factor, and `roughness` is the deviation of the logarithm of a stretch's slope.
    """

    def __init__(
        self, pieces: Pieces, groups: Array, sizes: Array, linearity: float, roughness: float
    ) -> None:
        self.pieces, self.owners, self.log_sizes = pieces, pieces.owners, np.log(sizes)
        owners, counts = self.owners, np.diff(pieces.offsets)[self.owners] - 1
        number = np.arange(len(owners)) - pieces.offsets[owners] - 1
        bendable = (number >= 0) & (counts > 1)
        ratios = np.log(pieces.lengths / pieces.ranks)
        self.start = np.log(pieces.ranks) + linearity * ratios
        shapes = [sp.diags_array(ratios) @ _indicators(owners, bendable)]
        for coarser, n in zip((1, *_STRETCHES), _STRETCHES, strict=False):
            keys = owners * n + number * n // counts
            shapes.append(_indicators(keys, bendable & (counts > coarser)))
        features = np.arange(len(groups))
        scales = [
            _indicators(features * 0, features >= 0),
            _indicators(groups, features >= 0),
            _indicators(features, np.bincount(groups)[groups] > 1),
        ]
        self.design = sp.block_diag([sp.hstack(scales), sp.hstack(shapes)], format="csr")
        self.transposed = self.design.T.tocsr()
        deviations = [*_DEVIATIONS, *[roughness] * len(_STRETCHES)]
        self.deviations = np.repeat(deviations, [part.shape[1] for part in scales + shapes])

    def _by_feature(self, values: Array) -> Array:
        """For each knot, the sum over those of its feature."""
        return np.add.reduceat(values, self.pieces.offsets[:-1])[self.owners]

    def heights(self, parameters: Array) -> Array:
        """The maps' values at the knots. Each is 0 at its first."""
        pieces = self.pieces
        scales, shapes = np.split(self.design @ parameters, [len(self.log_sizes)])
        rises = np.exp(self.start + shapes) * (pieces.crossings > 0)
        rises /= self._by_feature(rises * pieces.crossings)
        sizes = np.exp(self.log_sizes + scales)
        self.parts, self.rises = rises * pieces.crossings, rises * sizes[self.owners]
        sums = np.cumsum(self.rises)
        return sums - sums[pieces.offsets[self.owners]]

    def gradient(self, by_heights: Array) -> Array:
        """Carry derivatives by the last heights, whose sum is 0 in each map, to the parameters."""
        by_rises = (by_heights - np.cumsum(by_heights)) * self.rises
        by_sizes = np.add.reduceat(by_rises, self.pieces.offsets[:-1])
        return self.transposed @ np.r_[by_sizes, by_rises - self.parts * by_sizes[self.owners]]
