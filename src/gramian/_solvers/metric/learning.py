"""Learning a `Metric` by stochastic gradients on small blocks of rows.

The loss within a block is the leave-one-out error, blended with the marginal likelihood. The first
asks for nothing but good predictions. The second trusts the Gaussian model, and in return needs
fewer rows. Most blocks are neighbourhoods, which stand for the whole table at the scale at which
it is fitted, and the others are random.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._linalg import product
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.metric.blocks import Block, Gradient
from gramian._solvers.metric.metric import Metric
from gramian._solvers.metric.regions import partition
from gramian._solvers.metric.warps import Pieces, Spots, Warp, positions

_BLOCK_SIZE, _BLOCKS = 256, 4
_STEPS = (50, 300)
_REPORT_EVERY = 10
# Neighbourhoods are drawn from so many rows at most, and so many of them before the next draw.
_POOL, _NEIGHBOURHOODS = 1 << 15, 64
_BINS = 8
_MOST_MIXED = 32
_SHARES_AND_NOISE = np.array([0.5, 0.15, 0.15, 0.3, 0.15])


class Task(NamedTuple):
    """Features, the column that each is from, standardised targets, and weights that average 1."""

    features: Array
    columns: Array
    targets: Array
    weights: Array
    is_classification: bool

    def evidence(self) -> float:
        """How many rows it is worth: with rare classes, a few times as many as they have."""
        squares = (self.targets**2).sum(axis=1)
        if not (self.is_classification and squares.any()):
            return len(squares)
        return min(len(squares), 3 * squares.sum() ** 2 / (squares**2).sum())


class Learned(NamedTuple):
    metric: Metric
    noise: float


def _relevance(task: Task, places: Array, offsets: Array) -> Array:
    """The share of the targets' variance that each feature explains alone, beyond chance."""
    weighted, out = task.targets * task.weights[:, None], np.empty(places.shape[1])
    whole = max(np.einsum("ij,ij", weighted, task.targets), 1e-300)
    for j, column in enumerate(places.T):
        bins = ((column - offsets[j]) * _BINS / (offsets[j + 1] - offsets[j])).astype(np.intp)
        masses = np.bincount(bins, task.weights)
        totals = sum(np.bincount(bins, each) ** 2 for each in weighted.T)
        chance = np.count_nonzero(masses) * (task.weights**2).mean() / len(column)
        out[j] = (totals / np.maximum(masses, 1e-300)).sum() / whole - 2.5 * chance
    return np.maximum(out, 0)


class Family:
    """The metrics on some features, by a vector of parameters whose priors are centred on 0."""

    def __init__(self, pieces: Pieces, columns: Array, relevance: Array) -> None:
        # Half of the distance starts evenly spread over the columns, and half where it helps alone.
        groups = np.unique(columns, return_inverse=True)[1]
        useful = np.bincount(groups, relevance)
        budgets = (0.5 / len(useful) + 0.5 * useful / (useful.sum() + 0.05))[groups]
        # A rare indicator takes as long a step as a common one, so it has a smaller size.
        is_indicator = np.diff(pieces.offsets) == 2
        sizes = np.where(is_indicator, pieces.crossings[pieces.offsets[:-1] + 1], 1.0)
        sizes *= 1 + (is_indicator & (np.bincount(groups)[groups] == 1))
        self.pieces = pieces
        self.along = Warp(pieces, groups, sizes * budgets, linearity=0.0, roughness=0.3)
        self.across = Warp(pieces, groups, sizes * np.sqrt(budgets), linearity=0.8, roughness=0.15)
        self.mixed = np.argsort(-sizes * np.sqrt(budgets), kind="stable")[:_MOST_MIXED]

        maps = np.concatenate([self.along.deviations, self.across.deviations])
        counts = [len(groups) * len(self.mixed), len(_SHARES_AND_NOISE)]
        self.cuts = np.array([len(self.along.deviations), len(maps), len(maps) + counts[0]])
        self.deviations = np.r_[maps, np.repeat([0.12, 0.9], counts)]
        self.rates = np.r_[np.minimum(0.2 * maps, 0.12), np.repeat([0.04, 0.18], counts)]
        # The few parameters that act on all the features can't overfit, and aren't shaken.
        self.shakes = np.r_[np.minimum(0.5 * maps, 0.2), np.repeat([0.06, 0.0], counts)]
        self.shakes[[0, self.cuts[0]]] = 0

    def at(self, parameters: Array) -> Learned:
        along, across, mixing, logs = np.split(parameters, self.cuts)
        heights = self.along.heights(along), self.across.heights(across)
        mixing, numbers = mixing.reshape(-1, len(self.mixed)), np.exp(logs) * _SHARES_AND_NOISE
        metric = Metric(*self.pieces[:2], *heights, mixing, self.mixed, numbers[:4])
        return Learned(metric, float(numbers[4]))

    def gradient(self, metric: Metric, spots: Spots, found: Gradient) -> Array:
        """Carry a gradient at the last metric, by the coordinates of `spots`, to the parameters."""
        by_mixed, n_knots = found.across[:, self.mixed], len(metric.knots)
        by_unmixed = found.across + product(by_mixed, metric.mixing.T, SERIAL)
        return np.concatenate(
            [
                self.along.gradient(spots.spread(found.along, n_knots)),
                self.across.gradient(spots.spread(by_unmixed, n_knots)),
                product(spots.read(metric.across).T, by_mixed, SERIAL).ravel(),
                found.logs,
            ]
        )


class Batch:
    """A few blocks, and the loss's gradient on them, computed side by side."""

    def __init__(self, task: Task, places: Array, family: Family, resources: Resources) -> None:
        self.task, self.places, self.family, self.resources = task, places, family, resources
        n_rows, n_outputs = task.targets.shape
        self.n_blocks = min(math.ceil(n_rows / _BLOCK_SIZE), _BLOCKS)
        size = -(-min(n_rows, _BLOCK_SIZE) // simd.DOUBLE_LANES) * simd.DOUBLE_LANES
        self.blocks = [Block(size, n_outputs, task.is_classification) for _ in range(self.n_blocks)]
        # The likelihood's weight. For classes it rewards, without limit, a kernel that draws each
        # to a point, so it only stands in for rows that are lacking.
        self.trust = min(150 / (150 + task.evidence()), 0.5) if task.is_classification else 0.5
        self.scales: Array | None = None

    def gradient(self, parameters: Array, members: list[Array]) -> Array:
        """Per row of these blocks, in nats."""
        task, size, (metric, noise) = self.task, self.blocks[0].size, self.family.at(parameters)
        # A block is made up to its size with rows that have no weight.
        ids = np.array([np.resize(each, size) for each in members])
        weights = task.weights[ids] * [np.arange(size) < len(each) for each in members]
        spots = [Spots(self.places[each]) for each in ids]
        sums, out = np.empty((len(ids), 2)), np.empty((len(ids), len(parameters)))

        def forward(b: int) -> None:
            coordinates, targets = metric.coordinates(spots[b]), task.targets[ids[b]]
            sums[b] = self.blocks[b].fit(coordinates, metric.shares, noise, targets, weights[b])

        def backward(b: int) -> None:
            found = self.blocks[b].gradient((1 - self.trust) / scales[0], self.trust, scales[1])
            out[b] = self.family.gradient(metric, spots[b], found)

        self.resources.run(forward, len(ids))
        now = sums.sum(axis=0) / max(np.sum(weights), 1e-300) + 1e-12
        # The errors' variance is a running mean, so that a batch with large errors weighs more.
        last = now if self.scales is None else self.scales
        self.scales = scales = last + [0.2, 1.0] * (now - last)
        self.resources.run(backward, len(ids))
        return out.sum(axis=0) / sum(map(len, members))


def _neighbourhoods(
    places: Array, current: Callable[[], Metric], rng: np.random.RandomState
) -> Iterator[Array]:
    while True:
        n_regions = min(len(places), _POOL) // _BLOCK_SIZE
        pool, metric = rng.permutation(len(places))[: n_regions * _BLOCK_SIZE], current()
        points = metric.layout(metric.coordinates(Spots(places[pool])))
        regions = partition(points, n_regions, 0, 2, rng)[1]
        for number in rng.permutation(n_regions)[:_NEIGHBOURHOODS]:
            yield pool[regions[number].own]


def learn(
    task: Task,
    pieces: Pieces,
    rng: np.random.RandomState,
    on_step: Callable[[Learned], bool],
    resources: Resources,
) -> Learned:
    """Run Adam on the loss and the priors. `on_step` gets the result so far, and may stop it.

    Gradients are taken a little way off the present parameters, in a random direction, which
    steers away from the narrow minima that fit only these rows.
    """
    places, n_rows = positions(task.features, *pieces[:2]), len(task.features)
    family = Family(pieces, task.columns, _relevance(task, places, pieces.offsets))
    batch = Batch(task, places, family, resources)
    parameters, mean, square = np.zeros((3, len(family.deviations)))
    precisions = 1 / (family.deviations**2 * task.evidence())
    near = _neighbourhoods(places, lambda: family.at(parameters).metric, rng)
    n_steps = int(np.clip(1.5 * math.sqrt(n_rows), *_STEPS))
    for step in range(1, n_steps + 1):
        # What is near depends on the metric, which the first steps find roughly.
        local = step > n_steps // 10 and n_rows > 2 * _BLOCK_SIZE
        n_random = 1 if local else batch.n_blocks
        members = [rng.permutation(n_rows)[:_BLOCK_SIZE] for _ in range(n_random)]
        members += [next(near) for _ in range(batch.n_blocks - n_random)]
        shake = family.shakes * rng.standard_normal(len(parameters))
        gradient = batch.gradient(parameters + shake, members)
        gradient += parameters * precisions
        mean += 0.2 * (gradient - mean)
        square += 0.05 * (gradient**2 - square)
        direction = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.95**step)) + 1e-4)
        parameters = parameters - min(1, 2 - 2 * (step - 1) / n_steps) * family.rates * direction
        if step % _REPORT_EVERY == 0 and on_step(family.at(parameters)):
            break
    return family.at(parameters)
