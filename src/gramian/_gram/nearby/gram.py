"""The Gram matrix of points in space, for a solver that works on neighbourhoods."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramian._arrays import SparseRows, simd
from gramian._gram.encoding import SINGLE_RANGE, SINGLE_ROUNDING, Encoding
from gramian._gram.loops import CALL
from gramian._gram.nearby.loops import AnyPoints
from gramian._gram.nearby.space import Radial, Space
from gramian._gram.nearby.strips import TILE
from gramian._runtime import SERIAL, Array, Resources

# In nanoseconds: a task repays waking a thread, and ends soon enough for Ctrl-C.
_SHORTEST_TASK = 4e5
_LONGEST_TASK = 5e7
# Tasks differ, since they skip different shares of their values.
_TASKS_PER_THREAD = 4
# So many neighbours are sorted or laid out together, as one task.
_PART = 16 * TILE
# Sparse rows that are at least this full are written out whatever the size of the cache.
_FAIRLY_DENSE = 1 / 6


class Sources(NamedTuple):
    """Samples with weights, which are `scale` times the `shares`."""

    points: AnyPoints
    shares: Array
    scale: float


class NearGram:
    """K is `factor` times the kernel of `space` on `points`. `order` has neighbours adjacent."""

    def __init__(
        self,
        space: Space,
        points: Array,
        factor: float,
        order: Array,
        resources: Resources,
        exact: "NearGram | None" = None,
    ) -> None:
        self.space, self.points, self.factor, self.order = space, points, factor, order
        self.resources, self.dtype = resources, points.dtype.type
        self.error = 0.0
        """The typical absolute error that rounding adds to a value, or 0 in float64."""
        self._exact = exact
        self.sample_cost = 60 + 6 * points.shape[1]
        """Rough nanoseconds to lay out a sample."""

    @property
    def exact(self) -> "NearGram":
        """The same in float64."""
        return self._exact or self

    @classmethod
    def of(cls, samples: Encoding, resources: Resources) -> "NearGram | None":
        """In float32, if the samples allow it."""
        if not samples.threaded or (radial := Radial.of(samples)) is None:
            return None
        rows, factor = radial
        # Sparse rows are written out, in both precisions and in tiles, in place of a cache.
        if isinstance(rows.data, SparseRows):
            room = max(resources.cache_bytes / 16, rows.data.n_stored() / _FAIRLY_DENSE)
            if len(rows) * (rows.n_features or 0) > room:
                return None
        points = np.asarray(rows.dense(), np.float64)
        space = Space(rows.form, points)
        exact = cls(space, points, factor, space.order(points, resources=resources), resources)

        # A user's profile is compiled for one precision, which only its own encoding can change.
        rounded, error = (samples if rows.form.link == CALL else rows).single()
        coarse, scale = Radial.of(rounded), abs(float(samples.take(slice(1)).diag()[0]))
        if coarse is None or coarse.rows.dtype != np.float32:
            return exact
        if not SINGLE_RANGE[0] < scale < SINGLE_RANGE[1]:
            return exact
        points = coarse.rows.dense()
        single = cls(Space(coarse.rows.form, points), points, factor, exact.order, resources, exact)
        single.error = scale * (error + SINGLE_ROUNDING * single.space.rounding)
        return single

    def _in_order(self, samples: Array) -> Array:
        marked = np.zeros(len(self.points), bool)
        marked[samples] = True
        return self.order[marked[self.order]]

    def region(self, samples: Array) -> "Region":
        """Sorted afresh, since the cells of all the samples would give a few loose tiles."""
        order = self.space.order(self.points, self._in_order(samples), self.resources, True)
        return Region(self, order, self.resources)

    def sources(self, ids: Array, weights: Array, negligible: float) -> Sources:
        """For sums that leave out terms below `negligible`. Neighbours should be adjacent."""
        largest = float(np.abs(weights).max(initial=0)) or 1.0
        shares, scale = np.append(weights / largest, 0), largest * self.factor
        with np.errstate(divide="ignore", over="ignore"):
            least = negligible / scale / np.abs(shares[:-1])
        return Sources(self.space.points(self.points[ids], least), shares.astype(self.dtype), scale)

    def add_products(
        self, batches: Sequence[tuple[Array, Callable[[], Array]]], negligible: float, out: Array
    ) -> None:
        """For each batch's samples and weights, add K[samples] @ weights() to `out[samples]`."""
        for first in range(0, len(batches), n_at_once := 2 * self.resources.n_threads):
            self._add_products(batches[first : first + n_at_once], negligible, out)

    def _add_products(
        self, batches: Sequence[tuple[Array, Callable[[], Array]]], negligible: float, out: Array
    ) -> None:
        parts: list[tuple[Array, Sources]] = []
        total = sum(len(samples) for samples, _ in batches)
        # Each part costs some Python, which the threads can only run in turn.
        step = _PART * min(max(total // (16 * _PART), 1), 4)

        def prepare(number: int) -> None:
            samples, weights = batches[number][0], batches[number][1]()
            if len(ids := self.order[weights[self.order] != 0]):
                samples, sources = (
                    self._in_order(samples),
                    self.sources(ids, weights[ids], negligible),
                )
                parts.extend(
                    (samples[at : at + step], sources) for at in range(0, len(samples), step)
                )

        def add(number: int) -> None:
            samples, sources = parts[number]
            Region(self, samples, SERIAL).add_product(sources, out, SERIAL)

        self.resources.run(prepare, len(batches))
        self.resources.run(add, len(parts))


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

    def add_product(
        self,
        sources: Sources,
        out: Array,
        resources: Resources,
        beside: Sequence[Callable[[], None]] = (),
        places: Array | None = None,
    ) -> None:
        """Add each sample's weighted sum of kernel values to `out`, at its number or its place.

        Other jobs may run `beside` it.
        """
        n_tiles, (points, shares, scale) = self.tiled.n_tiles, sources
        sums, targets = np.zeros(n_tiles * TILE), self.samples if places is None else places
        work = sums.size * points.size * self.cost
        n_tasks = int(work * (0.02 + self.share) / _SHORTEST_TASK)
        if n_tasks > 1:
            n_threads = resources.n_threads
            n_tasks = min(n_tasks, _TASKS_PER_THREAD * n_threads if n_threads > 1 else 1)
            n_tasks -= n_tasks % n_threads if n_tasks > n_threads and not beside else 0
        n_tasks = min(max(n_tasks, math.ceil(work / _LONGEST_TASK)), n_tiles)
        counts = [0] * n_tasks

        def task(number: int) -> None:
            if number < len(beside):
                beside[number]()
                return
            number -= len(beside)
            tiles = slice(n_tiles * number // n_tasks, n_tiles * (number + 1) // n_tasks)
            counts[number] = self.tiled.scatter(tiles, points, shares, sums)
            own = slice(tiles.start * TILE, min(tiles.stop * TILE, len(targets)))
            out[targets[own]] += scale * sums[own]

        resources.run(task, len(beside) + n_tasks)
        if points.size:
            self.share = sum(counts) / (sums.size * points.size)

    def fill(self, out: Array, resources: Resources) -> None:
        """Set `out` to the samples' own Gram matrix."""
        gram = self.gram

        def task(part: slice) -> None:
            self.tiled.fill(gram.space.points(gram.points[self.samples[part]]), out[part])
            if gram.factor != 1:
                out[part] *= gram.factor

        n_tasks = min(resources.n_threads, max(int(out.size * self.cost / _SHORTEST_TASK), 1))
        step = simd.padded(-(-len(out) // n_tasks))
        resources.run(lambda at: task(slice(at * step, (at + 1) * step)), -(-len(out) // step))

    def distances(self, centre: int) -> Array:
        """For each sample, a number whose magnitude grows with its distance from this one."""
        out = np.empty((1, len(self.samples)), self.gram.dtype)
        self.tiled.fill(
            self.gram.space.points(self.gram.points[centre : centre + 1]), out, linked=False
        )
        return out[0]
