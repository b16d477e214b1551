"""The Gram matrix of points in space, for a solver that works on neighbourhoods."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._gram.encoding import SINGLE_ROUNDING, Encoding
from gramian._gram.forms import Form
from gramian._gram.nearby.loops import AnyPoints
from gramian._gram.nearby.order import spatial_order
from gramian._gram.nearby.strips import TILE
from gramian._gram.nearby.tiled import Radial, Space
from gramian._runtime import SERIAL, Array, Resources

# In nanoseconds: a task repays waking a thread, and ends soon enough for Ctrl-C.
_SHORTEST_TASK = 2e5
_LONGEST_TASK = 5e7
# Tasks differ, since they skip different shares of their values.
_TASKS_PER_THREAD = 4
# So many neighbours are sorted together, as one task.
_CELL = 4096
_FEW_PARTS = 16


class NearGram:
    """`error` is the typical absolute error that rounding adds to a value, or 0 in float64."""

    def __init__(
        self,
        form: Form,
        points: Array,
        factor: float,
        error: float,
        cells: Array,
        resources: Resources,
    ) -> None:
        self.cells = cells
        self.space, self.points, self.factor = Space(form, points), points, factor
        self.error = error and error + factor * SINGLE_ROUNDING * self.space.rounding
        self.resources, self.dtype = resources, points.dtype.type
        self.exact = self
        """The same in float64."""

    @classmethod
    def of(cls, samples: Encoding, resources: Resources) -> "NearGram | None":
        """In float32, if the samples allow it."""
        if not samples.threaded or (radial := Radial.of(samples)) is None:
            return None
        rows, factor = radial
        # Sparse rows are written out, in both precisions and in tiles, in place of a cache.
        dense_bytes = 24 * len(rows) * (rows.n_features or 0)
        if not isinstance(rows.data, np.ndarray) and dense_bytes > resources.cache_bytes:
            return None
        points = np.asarray(rows.dense(), np.float64)
        cells = np.empty(len(points), np.int32)
        cells[spatial_order(points, np.arange(len(points)), _CELL)] = (
            np.arange(len(points)) // _CELL
        )
        exact = cls(rows.form, points, factor, 0.0, cells, resources)
        rounded, error = (
            rows if isinstance(samples, type(rows)) or factor != 1 else samples
        ).single()
        if (coarse := Radial.of(rounded)) is None or coarse.rows.dtype != np.float32:
            return exact
        scale = float(np.abs(samples.take(slice(1)).diag()[0]))
        if not 1e-20 < scale < 1e20:
            return exact
        error = scale * error
        single = cls(coarse.rows.form, coarse.rows.dense(), factor, error, cells, resources)
        single.exact = exact
        return single

    def _by_cells(self, samples: Array) -> list[Array]:
        """In parts of equal size, each within few cells."""
        samples = samples[self.cells[samples].argsort(kind="stable")]
        return [samples[start : start + _CELL] for start in range(0, len(samples), _CELL)]

    def _sorted(self, samples: Array) -> Array:
        return self.space.order(self.points, samples)

    def arranged(self, samples: Array) -> Array:
        """In an order that keeps neighbours together."""
        parts = self._by_cells(samples)

        def task(number: int) -> None:
            parts[number] = self._sorted(parts[number])

        self.resources.run(task, len(parts))
        return np.concatenate(parts)

    def region(self, samples: Array) -> "Region":
        return Region(self, self.arranged(samples), self.resources)

    def sources(self, ids: Array, weights: Array, negligible: float) -> "Sources":
        """For sums that leave out terms below `negligible`. Neighbours should be adjacent."""
        largest = float(np.abs(weights).max(initial=0)) or 1.0
        shares, scale = np.append(weights / largest, 0), largest * self.factor
        with np.errstate(divide="ignore", over="ignore"):
            least = negligible / scale / np.abs(shares[:-1])
        return Sources(self.space.points(self.points[ids], least), shares.astype(self.dtype), scale)

    def add_product(self, samples: Array, weights: Array, negligible: float, out: Array) -> None:
        """Add K[samples] @ weights to `out[samples]`."""
        if not len(ids := np.flatnonzero(weights)):
            return
        ids, parts = self.arranged(ids), self._by_cells(samples)
        sources = self.sources(ids, weights[ids], negligible)
        if len(parts) < _FEW_PARTS:
            region = self.region(samples)
            out[region.samples] += region.product(sources, self.resources)
            return

        def task(number: int) -> None:
            region = Region(self, self._sorted(parts[number]), SERIAL)
            out[region.samples] += region.product(sources, SERIAL)

        self.resources.run(task, len(parts))


class Sources(NamedTuple):
    """Samples with weights, which are `scale` times the `shares`."""

    points: AnyPoints
    shares: Array
    scale: float


class Region:
    """Some `samples`, best in an order that keeps neighbours together.

    If `alike`, duplicates get exactly the values of the diagonal, without which SMO cycles.
    """

    def __init__(
        self, gram: NearGram, samples: Array, resources: Resources, alike: bool = False
    ) -> None:
        self.gram, self.samples = gram, samples
        self.tiled = gram.space.tiled(gram.points, samples, resources, alike)
        self.cost = self.tiled.cost
        self.share = 1.0
        """Of the values in the last product, those that were computed."""

    def product(
        self, sources: Sources, resources: Resources, beside: Sequence[Callable[[], None]] = ()
    ) -> Array:
        """Each sample's weighted sum of kernel values. Other jobs may run `beside` it."""
        n_tiles, (points, shares, scale) = self.tiled.n_tiles, sources
        out = np.zeros(n_tiles * TILE)
        work = out.size * points.size * self.cost
        n_tasks = int(work * (0.02 + self.share) / _SHORTEST_TASK)
        if n_tasks > 1:
            n_threads = resources.n_threads
            n_tasks = min(n_tasks, _TASKS_PER_THREAD * n_threads if n_threads > 1 else 1)
        n_tasks = min(max(n_tasks, math.ceil(work / _LONGEST_TASK)), n_tiles)
        counts = [0] * n_tasks

        def task(number: int) -> None:
            if number < len(beside):
                beside[number]()
                return
            number -= len(beside)
            tiles = slice(n_tiles * number // n_tasks, n_tiles * (number + 1) // n_tasks)
            counts[number] = self.tiled.scatter(tiles, points, shares, out)

        resources.run(task, len(beside) + n_tasks)
        if points.size:
            self.share = sum(counts) / (out.size * points.size)
        return out[: len(self.samples)] * scale

    def fill(self, out: Array, resources: Resources) -> None:
        """Set `out` to the samples' own Gram matrix."""
        gram = self.gram

        def task(part: slice) -> None:
            self.tiled.fill(gram.space.points(gram.points[self.samples[part]]), out[part])
            if gram.factor != 1:
                out[part] *= gram.factor

        resources.split(task, len(out), len(out), self.cost, simd.MAX_LANES)

    def distances(self, centre: int) -> Array:
        """For each sample, a number whose magnitude grows with its distance from this one."""
        out = np.empty((1, len(self.samples)), self.gram.dtype)
        self.tiled.fill(
            self.gram.space.points(self.gram.points[centre : centre + 1]), out, linked=False
        )
        return out[0]
