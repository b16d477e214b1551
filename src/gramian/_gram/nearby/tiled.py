"""Dense rows in tiles, under a kernel that is a function of distance."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._gram import forms
from gramian._gram.dense import DenseIndex
from gramian._gram.encoding import Encoding, Score
from gramian._gram.forms import DISTANCES, Form, Squared
from gramian._gram.nearby import loops
from gramian._gram.nearby.layout import TILE, Tiles
from gramian._gram.nearby.loops import Points, Scratch
from gramian._gram.nearby.order import spatial_order
from gramian._gram.vectors import Vectors, check_same_width
from gramian._runtime import SERIAL, Array, Resources

# exp(−708) is the last normal number.
_UNDERFLOW = 708.0
# By the bytes of a number. Inner products in a tile magnify rounding by about its squared radius.
_LARGEST_RADIUS = {4: 4.0, 8: 8.0}
# Wider rows outgrow the fastest cache.
WIDEST = 160
# Fewer samples don't repay sorting them, or compiling these loops.
_FEWEST_COLUMNS = 2048
_MOST_OUTPUTS = 8


class Radial(NamedTuple):
    """The kernel is `factor` times that of `rows`, which is a function of distance."""

    rows: Vectors
    factor: float

    @classmethod
    def of(cls, samples: Encoding) -> "Radial | None":
        rows, factor = (
            (samples, 1.0) if isinstance(samples, Vectors) else samples.radial() or (None, 0)
        )
        if not isinstance(rows, Vectors) or not 0 < (rows.n_features or 0) <= WIDEST:
            return None
        term, link, parameters, finish = rows.form
        falls = link in (forms.DECAY, forms.MATERN) and 1e-25 < parameters[0] < 1e25
        usable = isinstance(term, DISTANCES) and not finish and (falls or link == forms.CALL)
        return cls(rows, factor) if usable and factor > 0 else None


def reach(form: Form, least: Array | float) -> Array:
    """A sum of terms past which the kernel is below `least`."""
    if form.link == forms.CALL:
        return np.array(np.inf)
    with np.errstate(divide="ignore"):
        decay = np.minimum(-np.log(least), _UNDERFLOW)
    if form.link == forms.DECAY:
        return decay / form.parameters[0]
    # The iteration starts above the root, and stays there.
    scale, linear, quadratic = form.parameters
    decay = np.maximum(decay, 0)
    t = 2 * decay + 6
    for _ in range(2):
        t = decay + np.log1p(t * (linear + t * quadratic))
    return np.square(t / scale)


def as_points(rows: Array, reaches: Array | float = np.inf) -> Points:
    padded = np.full(simd.padded(len(rows)), -1, rows.dtype)
    with np.errstate(over="ignore"):
        padded[: len(rows)] = reaches
    return Points(len(rows), DenseIndex(rows).panels, padded)


class Tiled:
    """`points[rows]`, in that order. If `direct`, all distances come from subtraction."""

    def __init__(
        self,
        form: Form,
        points: Array,
        rows: Array,
        resources: Resources = SERIAL,
        direct: bool = False,
    ) -> None:
        self.form, self.size, self.n_tiles = form, len(rows), math.ceil(len(rows) / TILE)
        decays = form.link == forms.DECAY
        gaussian = decays and type(form.term) is Squared and not direct
        unit = math.sqrt(form.parameters[0] / math.log(2)) if decays else 1.0
        radius = _LARGEST_RADIUS[points.itemsize] if gaussian else -1.0
        self.tiles = Tiles.of(points, rows, unit, radius, resources)

    def scatter(self, tiles: slice, points: Points, weights: Array, out: Array) -> int:
        scratch = Scratch.of(self.tiles)
        return loops.scatter(
            *self.form[:3], self.tiles, tiles.start, tiles.stop, points, weights, scratch, out
        )

    def fill(self, points: Points, out: Array, linked: bool = True) -> None:
        loops.fill(*self.form[:3], self.tiles, points, linked, Scratch.of(self.tiles), out)

    def gather(self, weights: Array, points: Points) -> Array:
        out = np.zeros((points.size, len(weights)))
        loops.gather(*self.form[:3], self.tiles, weights, points, Scratch.of(self.tiles), out)
        return out


def tiled_scorer(columns: Encoding, weights: Array, tol: float) -> Score | None:
    """`Encoding.scorer`, within `tol` times the sum of |weights|, where tiles are quicker."""
    if len(columns) < _FEWEST_COLUMNS or weights.shape[1] > _MOST_OUTPUTS:
        return None
    if (radial := Radial.of(columns)) is None or radial.rows.dtype != np.float64:
        return None
    form, width, points = radial.rows.form, radial.rows.n_features, radial.rows.dense()
    order = spatial_order(points, np.arange(len(points)), TILE)
    tiled, farthest = Tiled(form, points, order), reach(form, tol / radial.factor)
    padded = simd.aligned_zeros(weights.shape[1] * tiled.n_tiles * TILE, np.float64)
    padded = padded.reshape(weights.shape[1], -1)
    padded[:, : len(order)] = radial.factor * weights[order].T

    def score(rows: Encoding) -> Array:
        others = Radial.of(rows)
        assert others is not None
        check_same_width(others.rows.n_features, width)
        return tiled.gather(padded, as_points(others.rows.dense(), farthest))

    return score
