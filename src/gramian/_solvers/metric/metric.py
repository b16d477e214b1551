"""A learned kernel on features, as plain arrays."""

from typing import NamedTuple

import numpy as np

from gramian._gram import Absolute, Encoding, Form, Squared, Vectors, WeightedSum, forms
from gramian._linalg import product
from gramian._runtime import SERIAL, Array
from gramian._solvers.metric.warps import Spots, positions

DECAY = Form(Absolute(), forms.DECAY, np.ones(1))


class Metric(NamedTuple):
    """k = s₀ exp(−‖u − u′‖₁) + (s₁ + s₂ (1 + t) + s₃ (1 + t + t²/3)) exp(−t), t = ‖v − v′‖₂.

    The first term acts along the axes, as an ensemble of trees does, and the second, a mixture of
    Matérn kernels, across them. u and v map each feature piecewise linearly, and then
    `v @ mixing` is added to the `mixed` entries of v. A row's coordinates are u followed by v.
    """

    knots: Array
    offsets: Array
    along: Array  # u at each knot
    across: Array  # v at each knot
    mixing: Array
    mixed: Array
    shares: Array

    def spots(self, features: Array) -> Spots:
        return Spots(positions(features, self.knots, self.offsets))

    def mix(self, unmixed: Array) -> Array:
        out = unmixed.copy()
        out[:, self.mixed] += product(unmixed, self.mixing, SERIAL)
        return out

    def coordinates(self, spots: Spots) -> Array:
        return np.hstack([spots.read(self.along), self.mix(spots.read(self.across))])

    def layout(self, coordinates: Array) -> Array:
        """Points that are near each other where the kernel is large."""
        shares = [self.shares[0], self.shares[1:].sum()]
        return coordinates * np.repeat(np.sqrt(shares), coordinates.shape[1] // 2)

    def encode(self, coordinates: Array, kernel: object = None) -> Encoding:
        tails = np.cumsum(self.shares[::-1])[::-1]
        polynomial = np.array([1, tails[2] / tails[1], tails[3] / tails[1] / 3])
        both = (DECAY, Form(Squared(), forms.MATERN, polynomial))
        parts: list[Encoding] = [
            Vectors.from_rows(kernel, form, np.array(half, order="C"), half.shape[1])
            for form, half in zip(both, np.hsplit(coordinates, 2), strict=True)
        ]
        return WeightedSum(kernel, parts, [self.shares[0], tails[1]])
