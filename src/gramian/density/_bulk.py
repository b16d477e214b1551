"""Sums that many queries share, for those at which the absolute error is a small relative one."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from gramian._gram import Encoding, fast_product, finest_error
from gramian._runtime import Array, Resources
from gramian._solvers.density import Decay, Grid, KernelMeans
from gramian.kernels import RBF, Laplacian

_PILOTS = 64
# A grid covers the range of so many queries, less the outermost few and with a margin.
_PROBES, _OUTERMOST, _GRID_MARGIN = 512, 3, 0.15
_EPS = float(np.finfo(np.float64).eps)
# Rough nanoseconds: for a point that a query visits in the tree, and to start multipole sums.
_VISIT_COST, _START_COST = 0.7, 1e7
# The same for a query's walk besides its visits, and to start on a grid.
_WALK_COST, _GRID_START_COST = 350.0, 5e5
# Multipole sums' cost for each point and query at an error of 1e-9, by dimension. The first is for
# the Gaussian kernel.
_POINT_COSTS = {1: (300, 300), 2: (800, 2500), 3: (1300, 30_000)}
# The error is set so far below what the pilots need. In three dimensions, digits are dear.
_MARGINS = {1: 1000, 2: 30, 3: 2}


def logs_in_bulk(means: KernelMeans, queries: Array, resources: Resources) -> Array:
    """`means.logs`, by a grid or multipole sums wherever they are accurate enough and quicker."""
    decay, is_euclidean = means.shape, means.p is None and means.radius is None
    if not (isinstance(decay, Decay) and is_euclidean and queries.shape[1] in _POINT_COSTS):
        return means.logs(queries, resources)
    logs, left = np.empty(len(queries)), np.arange(len(queries))
    for attempt in (_by_grid, _by_multipoles):
        while (found := attempt(means, decay, queries, resources)) is not None:
            values, are_good = found
            logs[left[are_good]] = np.log(values[are_good])
            left, queries = left[~are_good], queries.compress(~are_good, axis=0)
            if len(left) > len(values) // 2:
                break
    if len(left):
        logs[left] = means.logs(queries, resources)
    return logs


def _by_grid(
    means: KernelMeans, decay: Decay, queries: Array, resources: Resources
) -> tuple[Array, Array] | None:
    """The means and which of them are good, unless a few queries show that the tree is quicker."""
    (size, width), points, slope = queries.shape, means.tree.points, decay.rate * math.log(2)
    if not decay.squared or width > 2 or size * len(points) * _VISIT_COST < _GRID_START_COST:
        return None
    probes = queries[np.random.default_rng(0).integers(size, size=_PROBES)]
    low, high = np.sort(probes, axis=0)[[_OUTERMOST, -1 - _OUTERMOST]]
    with np.errstate(over="ignore"):
        margin = _GRID_MARGIN * (high - low)
        grid = Grid.of(np.array([low - margin, high + margin]), slope, decay.rtol, len(points))
    if grid is None:
        return None
    squares = cdist(probes[:_PILOTS], points[:: len(points) // _PROBES + 1], "sqeuclidean")
    visits = len(points) * np.mean(squares < -math.log(decay.rtol) / slope)
    if _GRID_START_COST + grid.cost(size + len(points)) > size * (
        _WALK_COST + visits * _VISIT_COST
    ):
        return None
    values = grid.sums(means.tree, queries, resources) / means.weight
    return values, 0.49 * decay.rtol * values >= grid.error


def _by_multipoles(
    means: KernelMeans, decay: Decay, queries: Array, resources: Resources
) -> tuple[Array, Array] | None:
    """The same, for both kernels and up to three dimensions."""
    (size, width), points = queries.shape, means.tree.points
    cost = (size + len(points)) * _POINT_COSTS[width][not decay.squared]
    slope, atol = decay.rate * math.log(2), 2.0 ** min(-decay.rate * decay.cutoff, 0)

    def pays(visits: float, error: float) -> bool:
        digits = max(math.log(error) / math.log(1e-9), 0.7)
        return size * visits * _VISIT_COST > _START_COST + cost * digits**width

    if not (decay.rtol + atol > _EPS and pays(len(points), 1.0)):
        return None
    pilots = queries[np.random.default_rng(0).integers(size, size=_PILOTS)]
    logs, visits = means.one_by_one(pilots, resources)
    if not pays(visits, 1.0):
        return None
    kernel = RBF(slope) if decay.squared else Laplacian(slope, metric="euclidean")

    def encode(rows: Array) -> Encoding:
        return kernel.encode_samples(rows, resources)

    def allowed(values: Array) -> Array:
        # However large atol is, a mean must stay positive to have a logarithm.
        return np.minimum(atol + decay.rtol * values, 0.5 * values)

    finest = 1.01 * finest_error(encode(points[:1]))
    needs = allowed(np.exp(logs))
    if not (served := needs > 2 * finest).any():
        return None
    error = max(0.5 * needs[served].min() / _MARGINS[width], finest)
    if not pays(served.mean() * visits, error):
        return None
    weights, errors = means.tree.weights[:, None] / means.weight, np.array([error])
    if (sums := fast_product(encode(queries), encode(points), weights, errors, resources)) is None:
        return None
    return sums[:, 0], allowed(sums[:, 0] - error) >= error
