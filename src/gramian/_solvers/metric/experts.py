"""Ridge regression with a learned kernel: exact, or in regions on top of a low-rank fit."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gramian._gram import Encoding, Projection, split_finely
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Basis, solve_directly
from gramian._solvers.metric.blocks import CONSTANT, ridge_of
from gramian._solvers.metric.metric import Metric
from gramian._solvers.metric.regions import Region, Tree, partition

EXACT_SIZE = 10_000
_CENTERS = 2_000
# A region has so many rows of its own, and is solved with so many in all.
_REGION, _SOLVED = 1_500, 3_500
# The noise is chosen on a few regions of this size, from these multiples of the learned one.
_TRIALS, _TRIAL_SIZE = 8, 1_000
_MULTIPLES = (0.5, 1.0, 2.0, 4.0, 10.0, 30.0)
_LIKELY_MULTIPLE = 1.5
_LEFT_OUT = 2_500
_STRIP = 512


class Rows(NamedTuple):
    """The training rows. Weights average 1, and the metric hasn't seen the rows that are `held`."""

    targets: Array
    weights: Array
    held: Array


class Experts(NamedTuple):
    """f(x) = Σ_j coefficients[j] k(x, points[members[j]]) + intercepts[r], for x in the region r.

    j runs from `bounds[r]` to `bounds[r + 1]`, and then over the rest from `bounds[-1]`, which
    all regions share. The other fields are the `Tree` of the regions.
    """

    points: Array
    members: Array
    coefficients: Array
    bounds: Array
    intercepts: Array
    normals: Array
    thresholds: Array
    children: Array


class LeftOut(NamedTuple):
    """Predictions for some training rows, each from a fit without it."""

    ids: Array
    scores: Array


class Scorer:
    """The function that `Experts` stand for, ready for many calls."""

    def __init__(self, metric: Metric, experts: Experts) -> None:
        self.metric, self.experts = metric, experts
        self.tree = Tree(experts.normals, experts.thresholds, experts.children)
        self.sums: dict[int, Projection] = {}

    def _sum(self, region: int) -> Projection:
        if region not in self.sums:
            points, members, coefficients, bounds, *_ = self.experts
            terms = np.r_[bounds[region] : bounds[region + 1], bounds[-1] : len(members)]
            columns = self.metric.encode(points[members[terms]])
            self.sums[region] = Projection(columns, coefficients[terms])
        return self.sums[region]

    def __call__(self, coordinates: Array, resources: Resources) -> Array:
        regions = self.tree.regions(self.metric.layout(coordinates))
        out = self.experts.intercepts[regions]
        for region in np.unique(regions).tolist():
            ids = np.flatnonzero(regions == region)
            out[ids] += self._sum(region)(self.metric.encode(coordinates[ids]), resources)
        return out


def _matrix(samples: Encoding, resources: Resources) -> Array:
    """The lower triangle of the kernel matrix with its constant, in LAPACK's order."""
    size = len(samples)
    resources.require(8 * size**2, f"A fit on {size:,} rows", "Fit on fewer rows.")
    out = np.zeros((size, size))

    def fill_strip(strip: slice) -> None:
        columns = samples.take(strip)
        fill = columns.index()

        def task(part: slice) -> None:
            block = np.empty((part.stop - part.start, len(columns)))
            fill(samples.take(part), block)
            np.add(block, CONSTANT, out=out[part, strip])

        split_finely(task, min(strip.stop, size), len(columns), samples.cost, resources)

    for left in range(0, size, _STRIP):
        fill_strip(slice(left, left + _STRIP))
    return out.T


def _solve(matrix: Array, ridge: Array, targets: Array, n_last: int) -> tuple[Array, Array]:
    """Overwrite `matrix`, and return the coefficients and the last rows' leave-one-out residuals.

    Those are α_i / (K⁻¹)_ii, and the last block of K⁻¹ needs only the last block of the factor.
    """
    matrix[np.diag_indices(len(matrix))] += ridge
    lower, _ = linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
    dual = linalg.cho_solve((lower, True), targets, check_finite=False)
    if not n_last:
        return dual, dual[:0]
    inverse = np.tril(linalg.lapack.dtrtri(lower[-n_last:, -n_last:], lower=True)[0])
    return dual, dual[-n_last:] / np.einsum("ij,ij->j", inverse, inverse)[:, None]


def _ordered(region: Region, last: Array) -> tuple[Array, int]:
    """A region's rows, with those of its own that are marked at the end, and how many those are."""
    marked = last[region.own]
    return np.concatenate([region.around, region.own[~marked], region.own[marked]]), marked.sum()


def _best_noise(
    samples: Encoding, rows: Rows, ridges: Array, regions: list[Region], resources: Resources
) -> int:
    """Which row of `ridges` best predicts the held rows. Few of them don't outweigh the prior."""
    errors, count = np.full(len(ridges), 1e-300), 0
    for region in regions:
        ids, n_held = _ordered(region, rows.held)
        matrix, count = _matrix(samples.take(ids), resources), count + n_held
        for number, ridge in enumerate(ridges):
            residuals = _solve(matrix.copy("F"), ridge[ids], rows.targets[ids], n_held)[1]
            errors[number] += rows.weights[ids[len(ids) - n_held :]] @ (residuals**2).sum(axis=1)
    return int(
        np.argmin(count * np.log(errors) + np.log(np.divide(_MULTIPLES, _LIKELY_MULTIPLE)) ** 2)
    )


def _low_rank(
    samples: Encoding, rows: Rows, noise: float, rng: np.random.RandomState, resources: Resources
) -> tuple[Array, Array, Array]:
    """Centres, their coefficients and the fitted values, from the rows that aren't held."""
    ids = np.flatnonzero(~rows.held)
    basis = Basis(samples, rng.permutation(ids)[:_CENTERS], resources)
    alphas = np.full(rows.targets.shape[1], noise)
    found = solve_directly(samples.take(ids), rows.targets[ids], rows.weights[ids], alphas, basis)
    fitted = Projection(basis.columns, found.coefficients)(samples, resources)
    return basis.ids, found.coefficients, fitted


def fit_experts(
    metric: Metric,
    noise: float,
    coordinates: Array,
    rows: Rows,
    rng: np.random.RandomState,
    resources: Resources,
) -> tuple[Experts, LeftOut, float]:
    """Fit all the rows, with the multiple of `noise` that suits the held ones, and return it too.

    Beyond `EXACT_SIZE`, a fit on centres finds what varies slowly, for which all the rows are
    better than the near ones. Each region then fits what that leaves. Both take linear time.
    """
    samples, points, size = metric.encode(coordinates), metric.layout(coordinates), len(coordinates)
    targets, centers, shared = rows.targets, np.empty(0, np.intp), rows.targets[:0]
    if size > EXACT_SIZE:
        centers, shared, fitted = _low_rank(samples, rows, noise, rng, resources)
        rows = rows._replace(targets=targets - fitted)

    ridges = np.array([ridge_of(metric.shares, noise * each, rows.weights) for each in _MULTIPLES])
    trials = partition(points, -(-size // _TRIAL_SIZE), 0, 3, rng)[1]
    trials = [trials[number] for number in rng.permutation(len(trials))[:_TRIALS]]
    best = _best_noise(samples, rows, ridges, trials, resources)

    n_regions = 1 if size <= EXACT_SIZE else -(-size // _REGION)
    tree, regions = partition(points, n_regions, _SOLVED, 8, rng)
    last = rows.held.copy()
    if n_regions == 1:
        last[rng.permutation(np.flatnonzero(~last))[: max(_LEFT_OUT - last.sum(), 0)]] = True
    members, duals, left_out, scores = [], [], [], []
    for region in regions:
        ids, n_last = _ordered(region, last)
        matrix = _matrix(samples.take(ids), resources)
        dual, residuals = _solve(matrix, ridges[best, ids], rows.targets[ids], n_last)
        members.append(ids)
        duals.append(dual)
        left_out.append(ids[len(ids) - n_last :])
        scores.append(targets[left_out[-1]] - residuals)
    experts = Experts(
        coordinates,
        np.concatenate([*members, centers]),
        np.vstack([*duals, shared]),
        np.cumsum([0, *map(len, members)]),
        CONSTANT * np.array([dual.sum(axis=0) for dual in duals]),
        *tree,
    )
    return experts, LeftOut(np.concatenate(left_out), np.vstack(scores)), noise * _MULTIPLES[best]
