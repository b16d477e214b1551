"""The logarithm of a weighted mean of kernel values, at many queries."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian._arrays import DOUBLE_LANES, aligned_zeros, overload_for_vectors
from gramian._runtime import Array, Resources, stop_if_cancelled
from gramian._solvers.density.coarse import Coarse
from gramian._solvers.density.compact import COMPACT, Reach, sum_compact
from gramian._solvers.density.decaying import HEADROOM, Decay, sum_decaying
from gramian._solvers.density.powers import ROUGH_ERROR
from gramian._solvers.density.tree import LARGEST_LEAF, Tree, arrange, build, in_order

_MAX_DEPTH = 64
# In coordinates of points that a tile visits: a task that repays a thread, and a call that ends
# soon enough for Ctrl-C.
_SHORTEST_TASK = 1 << 18
_LONGEST_CALL = 1 << 24


@dataclass(frozen=True)
class KernelMeans:
    """Σ w k(d(x, ·) / bandwidth) / Σ w for a kernel with k(0) = 1, within atol + rtol times itself.

    The bandwidth should be near 1 and no weight above 1, so that nothing overflows. `p` and
    `radius` say what d is, as in `distances`.
    """

    tree: Tree
    shape: Decay | Reach
    p: float | None
    radius: float | None
    weight: float

    @classmethod
    def of(
        cls,
        points: Array,
        weights: Array,
        resources: Resources,
        *,
        kernel: str,
        bandwidth: float,
        p: float,
        radius: float | None,
        leaf_size: int,
        rtol: float,
        log_atol: float,
    ) -> "KernelMeans":
        width = points.shape[1]
        frequency = math.pi / (2 * bandwidth) if width == 1 and kernel == "cosine" else 0.0
        tree = build(points, weights, leaf_size, frequency, resources)
        order = None if p == 2 or width == 1 else float(p)
        is_euclidean = order is None and radius is None
        shape: Decay | Reach
        if kernel in COMPACT:
            shape = Reach.of(kernel, bandwidth, width, is_euclidean)
        else:
            squared = kernel == "gaussian"
            slope = 0.5 / bandwidth**2 if squared else 1 / bandwidth
            # This holds the logarithm within rtol too, with room for rounding.
            rtol = -0.99 * math.expm1(-rtol)
            rough = rtol > 3 * ROUGH_ERROR
            rtol = max(rtol - rough * ROUGH_ERROR, 2.0**-53)
            coarse = Coarse.of(tree, rough and is_euclidean)
            shape = Decay(slope / math.log(2), squared, rough, rtol, -log_atol / slope, coarse)
        return cls(tree, shape, order, radius, weights.sum())

    def logs(self, queries: Array, resources: Resources) -> Array:
        """The logarithms of the means."""
        n_tiles = -(-len(queries) // DOUBLE_LANES)
        order, _ = arrange(queries, DOUBLE_LANES, (n_tiles - 1).bit_length(), resources)
        rows = in_order(queries, order, DOUBLE_LANES).reshape(n_tiles, DOUBLE_LANES, -1)
        tiles = np.ascontiguousarray(rows.transpose(0, 2, 1))
        logs = np.empty(len(queries))
        logs[order] = self._of_tiles(tiles, resources)[0][: len(order)]
        return logs

    def one_by_one(self, queries: Array, resources: Resources) -> tuple[Array, float]:
        """The logarithms, and the mean number of points that a query visits when it is alone."""
        logs, visited = self._of_tiles(queries[..., None].repeat(DOUBLE_LANES, 2), resources)
        return logs[::DOUBLE_LANES], visited

    def _of_tiles(self, tiles: Array, resources: Resources) -> tuple[Array, float]:
        sums, nearest, visited = self._run(tiles, resources)
        with np.errstate(divide="ignore", over="ignore"):
            if isinstance(self.shape, Reach):
                return (np.log(sums) - math.log(self.shape.peak * self.weight)).ravel(), visited
            fractions, exponents = np.frexp(sums / self.weight)
            exponents = exponents - HEADROOM - nearest * self.shape.rate
            return (np.log(fractions) + exponents * math.log(2)).ravel(), visited

    def _run(self, tiles: Array, resources: Resources) -> tuple[Array, Array, float]:
        loop: Callable[..., Any] = sum_compact if isinstance(self.shape, Reach) else sum_decaying
        if self.p is not None:
            overload_for_vectors()
        n_tiles, cost = len(tiles), tiles.shape[1] + 4
        n_tasks = min(n_tiles, n_tiles * len(self.tree.points) * cost // _SHORTEST_TASK)
        # Tiles differ much in their work, so each thread takes several tasks.
        n_tasks = min(n_tasks, 8 * resources.n_threads) if n_tasks > 1 else 1
        out, visits = np.empty((n_tiles, 2, DOUBLE_LANES)), [0] * n_tasks

        def task(number: int) -> None:
            start, stop = number * n_tiles // n_tasks, (number + 1) * n_tiles // n_tasks
            scratch = aligned_zeros((LARGEST_LEAF + _MAX_DEPTH) * DOUBLE_LANES, np.float64)
            work = np.empty(_MAX_DEPTH, np.int64), scratch, np.empty(tiles[0].size, np.float32)
            fixed = self.p, self.radius, self.shape, work
            while start < stop:
                stop_if_cancelled()
                done, visited = loop(
                    self.tree, tiles[start:stop], *fixed, out[start:], _LONGEST_CALL // cost + 1
                )
                start += done
                visits[number] += visited

        resources.run(task, n_tasks)
        return out[:, 0], out[:, 1], sum(visits) / n_tiles
