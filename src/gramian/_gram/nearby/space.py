"""Dense rows in tiles, under a kernel that is a function of distance."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._gram.encoding import Encoding, Score
from gramian._gram.loops import Form, Squared, forms
from gramian._gram.nearby import loops
from gramian._gram.nearby.boxes import Points, Tiles
from gramian._gram.nearby.departures import Departures, PlainTiles
from gramian._gram.nearby.loops import AnyPoints, Layout
from gramian._gram.nearby.order import sort_in_space
from gramian._gram.nearby.strips import TILE, Scratch
from gramian._gram.vectors import WIDE, Vectors, check_same_width
from gramian._runtime import SERIAL, Array, Resources

# exp(−708) is the last normal number.
_UNDERFLOW = 708.0
# By the bytes of a number. Inner products in a tile magnify rounding by about its squared radius.
_LARGEST_RADIUS = {4: 4.0, 8: 8.0}
# Wider rows outgrow the fastest cache, and have a product of their own.
_WIDEST = WIDE - 1
# Fewer samples don't repay sorting them, or compiling these loops.
_FEWEST_COLUMNS = 2048
_MOST_OUTPUTS = 8
_N_PROBES = 256


class Radial(NamedTuple):
    """The kernel is `factor` times that of `rows`, which is a function of distance."""

    rows: Vectors
    factor: float

    @classmethod
    def of(cls, samples: Encoding) -> "Radial | None":
        rows, factor = samples.radial() or (None, 0)
        if not isinstance(rows, Vectors) or not 0 < (rows.n_features or 0) <= _WIDEST:
            return None
        _, link, parameters, finish = rows.form
        falls = link in (forms.DECAY, forms.MATERN, forms.RATIONAL) and 1e-25 < parameters[0] < 1e25
        usable = not finish and (falls or link == forms.CALL)
        return cls(rows, factor) if usable and factor > 0 else None


def reach(form: Form, least: Array | float) -> Array:
    """A sum of terms past which the kernel is below `least`."""
    if form.link not in (forms.DECAY, forms.MATERN):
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


class Space:
    """How rows like `points` are laid out under a form. `rounding` is in units of their own."""

    def __init__(self, form: Form, points: Array) -> None:
        self.form, self.usual, self.rounding = form, None, _LARGEST_RADIUS[points.itemsize] ** 2 / 2
        decays = form.link == forms.DECAY
        self.unit = math.sqrt(form.parameters[0] / math.log(2)) if decays else 1.0
        self.gaussian = decays and type(form.term) is Squared
        if not self.gaussian:
            return
        some = points[:: -(-len(points) // _N_PROBES)]
        usual = np.sort(some, axis=0)[len(some) // 2]
        shares = (some != usual).mean(axis=0)
        # A feature that departs in one row of a tile costs the other layout a step for all of them.
        if 2 * shares.sum() < np.minimum(shares * TILE / 2, 1).sum():
            with np.errstate(over="ignore"):
                largest = self.unit**2 * max(
                    np.square(part - usual).sum(axis=1).max()
                    for part in np.array_split(points, 16)
                    if len(part)
                )
            if largest <= 2 * _LARGEST_RADIUS[points.itemsize] ** 2:
                self.usual, self.rounding, self.n_steps = usual, largest, shares.sum()

    def order(
        self,
        points: Array,
        rows: Array | None = None,
        resources: Resources = SERIAL,
        rough: bool = False,
    ) -> Array:
        """The rows, or all, with neighbours adjacent if that helps. `rough` ones nearly are."""
        rows = np.arange(len(points)) if rows is None else rows.copy()
        if self.usual is None:
            sort_in_space(points, rows, resources, rough)
        return rows

    def points(self, rows: Array, least: Array | float | None = None) -> AnyPoints:
        """Rows to compare with tiles. Values below `least` may be left out."""
        if self.usual is not None:
            return Departures.of(rows, self.usual, self.unit)
        return Points.of(rows, np.inf if least is None else reach(self.form, least))

    def tiled(
        self, points: Array, rows: Array, resources: Resources = SERIAL, alike: bool = False
    ) -> "Tiled":
        """`points[rows]`, in that order. If `alike`, equal rows round alike in different tiles."""
        if self.usual is not None:
            plain = PlainTiles.of(points, rows, self.usual, self.unit, resources)
            return Tiled(self.form, plain, self.n_steps)
        radius = _LARGEST_RADIUS[points.itemsize] if self.gaussian and not alike else -1.0
        tiles = Tiles.of(points, rows, self.unit, radius, resources)
        return Tiled(
            self.form, tiles, tiles.n_varying[: len(tiles.panels)].sum() / len(tiles.panels)
        )


class Tiled:
    """Tiles under a form. A value takes about `n_steps` besides the link."""

    def __init__(self, form: Form, tiles: Layout, n_steps: float) -> None:
        self.form, self.tiles, self.n_tiles = form, tiles, len(tiles.panels)
        self.cost = (0.3 + 0.025 * n_steps) * tiles.panels.itemsize / 4
        """Rough nanoseconds for one value."""

    def scatter(self, tiles: slice, points: AnyPoints, weights: Array, out: Array) -> int:
        scratch = Scratch.of(self.tiles.panels)
        return loops.scatter(
            *self.form[:3], self.tiles, tiles.start, tiles.stop, points, weights, scratch, out
        )

    def fill(self, points: AnyPoints, out: Array, linked: bool = True) -> None:
        loops.fill(*self.form[:3], self.tiles, points, linked, Scratch.of(self.tiles.panels), out)

    def gather(self, weights: Array, points: AnyPoints) -> Array:
        out = np.zeros((points.size, len(weights)))
        loops.gather(
            *self.form[:3], self.tiles, weights, points, Scratch.of(self.tiles.panels), out
        )
        return out


def tiled_scorer(columns: Encoding, weights: Array, tol: float) -> Score | None:
    """`Encoding.scorer`, within `tol` times the sum of |weights|, where tiles are quicker."""
    if len(columns) < _FEWEST_COLUMNS or weights.shape[1] > _MOST_OUTPUTS:
        return None
    if (radial := Radial.of(columns)) is None or radial.rows.dtype != np.float64:
        return None
    width, points = radial.rows.n_features, radial.rows.dense()
    space = Space(radial.rows.form, points)
    order = space.order(points)
    tiled = space.tiled(points, order)
    padded = simd.aligned_zeros(weights.shape[1] * tiled.n_tiles * TILE, np.float64)
    padded = padded.reshape(weights.shape[1], -1)
    padded[:, : len(order)] = radial.factor * weights[order].T

    def score(rows: Encoding) -> Array:
        others = Radial.of(rows)
        assert others is not None
        check_same_width(others.rows.n_features, width)
        return tiled.gather(padded, space.points(others.rows.dense(), tol / radial.factor))

    return score
