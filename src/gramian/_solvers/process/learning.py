"""Maximising the marginal likelihood over the kernel's parameters, the scales and the noises.

Several starts are tried on a few neighbourhoods. The best goes on with the exact likelihood, or
with more neighbourhoods, which are found again as the kernel's idea of nearness changes. Each stage
hands its curvature to the next. All variables are logarithms, so none of this depends on units.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gramian._gram import Encoding, probes
from gramian._runtime import Array, Resources
from gramian._solvers.process.ascent import Climb, ascend
from gramian._solvers.process.likelihood import (
    Block,
    Model,
    NotDefiniteError,
    Tape,
    Terms,
    likelihood,
)
from gramian._solvers.process.neighbourhoods import neighbourhoods, without_copies

# Up to so many samples, the exact likelihood is as quick as the first stage's blocks.
_FEW = 700
_N_FIRST_BLOCKS, _N_BLOCKS, _SAMPLES_A_BLOCK = 8, 96, 92
_SUBSET_ROWS = (768, 1280)
# In nats: what may be left to gain for few samples, for more, before the last stage, and on blocks,
# whose sum is noisy anyway.
_FINEST_TOL, _EXACT_TOL, _ROUGH_TOL, _BLOCK_TOL = 0.001, 0.05, 0.3, 1.0
# Another start must beat the user's by this much.
_MARGIN = 1.0
# After a round that gains less for each sample, the neighbours would stay much the same.
_SETTLED = 0.02
# A few blocks would switch off features that more samples find useful, and the slope of a logarithm
# vanishes there. So early stages have wide normal priors around their starts, of these precisions.
_FIRST_PRIOR, _LATER_PRIOR = 3.0**-2, 6.0**-2
# A logarithm so far from its neutral value, with so small a slope, is tried nearer to it.
_FADED, _FLAT, _WAYS_BACK = 2.5, 0.02, (0.3, 0.55, 0.8)
_NOISE_SHARES = (0.1, 0.9)
_REACH, _NEXT_TO_NOTHING = 40.0, 1e-30


class Start(NamedTuple):
    """Logarithms of the kernel's parameters, and their units as in `Climb`."""

    point: Array
    units: Array


class Family(Protocol):
    """A kernel on the training samples, as a function of its parameters' logarithms."""

    bounds: tuple[Array, Array]
    threaded: bool
    starts: list[list[Start]]
    """The likeliest of each list is tried. The first is the user's."""
    neutral: Array
    """Parameters under which nearness doesn't depend on units."""
    heights: Array
    """Which parameters only weigh terms."""

    def encode(self, point: Array) -> Encoding: ...

    def on(self, ids: Array) -> Callable[[Array], Tape]:
        """The tape for any parameters, of just these samples."""


class Range(NamedTuple):
    """For a scale or a noise, with an entry a target. A `start` of NaN follows the targets."""

    start: Array
    low: Array
    high: Array

    @property
    def is_open(self) -> bool:
        return bool((self.low == 0).all() and (self.high == np.inf).all())


class Learned(NamedTuple):
    point: Array
    scale: Array
    noise: Array
    n_iter: int
    converged: bool = True
    stopped: bool = False


class Task(NamedTuple):
    """`jitter` is as in `Model`. If `exact`, the last stage has all the samples in one block."""

    family: Family
    targets: Array
    fit_mean: bool
    scale: Range
    noise: Range
    exact: bool
    jitter: float
    max_iter: int


class _Stage:
    """The likelihood on some blocks. A point has the scales, the noises and the kernel's."""

    def __init__(self, task: Task, blocks: list[Block], resources: Resources) -> None:
        ids = np.unique(np.concatenate([block.ids for block in blocks]))
        self.blocks = [block._replace(ids=np.searchsorted(ids, block.ids)) for block in blocks]
        self.task, self.targets, self.tape = task, task.targets[ids], task.family.on(ids)
        self.resources = resources if task.family.threaded else resources.serial()
        self.size = sum(len(block.ids) - block.n_given for block in blocks)

    def terms(self, point: Array, with_gradient: bool = False) -> Terms | None:
        task, (scales, noises, own) = self.task, _split(point, self.task)
        model = Model(self.tape(own), self.targets, scales, noises, task.fit_mean, task.jitter)
        try:
            terms = likelihood(model, self.blocks, with_gradient, self.resources)
        except NotDefiniteError:
            return None
        return terms if np.isfinite(terms.value + np.sum(terms.by_kernel)) else None

    def value(self, point: Array) -> float:
        return -np.inf if (terms := self.terms(point)) is None else terms.value

    def __call__(self, point: Array) -> tuple[float, Array]:
        if (terms := self.terms(point, True)) is None:
            return -np.inf, np.zeros(len(point))
        by_noise = terms.by_noise * _split(point, self.task)[1]
        # Multiplying scale and noise together has a known effect.
        by_scale = (terms.misfit - terms.n_dimensions) / 2 - by_noise
        return terms.value, np.hstack([by_scale, by_noise, terms.by_kernel])

    def height(self, own: Array) -> float:
        some = self.blocks[0].ids[probes(len(self.blocks[0].ids))]
        return float(np.abs(self.tape(own)(some, some)[0].diagonal()).mean()) or 1.0


def _split(point: Array, task: Task) -> tuple[Array, Array, Array]:
    scales, noises, own = np.split(point, np.array([1, 2]) * task.targets.shape[1])
    return np.exp(scales), np.exp(noises), own


def _limits(task: Task) -> tuple[Array, Array]:
    with np.errstate(divide="ignore"):
        low = np.log(np.append(task.scale.low, task.noise.low))
    high = np.log(np.append(task.scale.high, task.noise.high))
    return np.append(low, task.family.bounds[0]), np.append(high, task.family.bounds[1])


def _completed(stage: _Stage, start: Start, is_given: bool) -> Climb:
    """Give a start the scales and noises that suit it. The targets have a size of about 1."""
    task = stage.task
    given, count = np.append(task.scale.start, task.noise.start), task.targets.shape[1]
    known = np.isfinite(given) & is_given
    units, height = np.append(np.ones(2 * count), start.units), stage.height(start.point)
    for share in _NOISE_SHARES:
        variances = np.where(known, given, np.repeat([1 / height, share], count))
        point = np.clip(np.append(np.log(variances), start.point), *_limits(task))
        if (terms := stage.terms(point)) is None:
            continue
        if not (task.scale.is_open and task.noise.is_open) or known.any():
            return Climb(point, units, value=terms.value)
        factors = np.maximum(terms.misfit / max(terms.n_dimensions, 1), 1e-12)
        point[: 2 * count] += np.tile(np.log(factors), 2)
        total = terms.misfit / factors + terms.complexity + terms.n_dimensions * np.log(factors)
        return Climb(point, units, value=-total.sum() / 2)
    return Climb(point, units)


class _Search:
    """Counts and reports the steps of all the climbs."""

    def __init__(self, task: Task, on_step: Callable[[Learned], bool], sizes: Array) -> None:
        self.task, self.on_step, self.sizes = task, on_step, sizes
        self.n_iter, self.stopped = 0, False

    def result(self, point: Array, converged: bool = True) -> Learned:
        scales, noises, own = _split(point, self.task)
        variances = scales * self.sizes**2, noises * self.sizes**2
        return Learned(own, *variances, self.n_iter, converged, self.stopped)

    def _should_stop(self, point: Array) -> bool:
        self.n_iter += 1
        self.stopped = self.on_step(self.result(point))
        return self.stopped

    def climb(self, stage: _Stage, start: Climb, tol: float, prior: float = 0.0) -> Climb:
        def function(point: Array) -> tuple[float, Array]:
            (value, slope), away = stage(point), point - start.point
            return value - prior * (away @ away) / 2, slope - prior * away

        if self.stopped:
            return start
        low, high = _limits(self.task)
        bounds = np.maximum(low, start.point - _REACH), np.minimum(high, start.point + _REACH)
        return ascend(function, start, bounds, tol, self.task.max_iter, self._should_stop)

    def weigh(self, stage: _Stage, start: Climb) -> Climb:
        """Fit only the terms' heights and the noise.

        While those are off, every width is pulled to make up for them, away from where it was put.
        """
        heights, (low, high) = self.task.family.heights, _limits(self.task)
        reach = _REACH * np.append(np.ones(len(low) - len(heights)), heights)
        bounds = np.maximum(low, start.point - reach), np.minimum(high, start.point + reach)
        found = ascend(stage, start, bounds, _BLOCK_TOL, self.task.max_iter, self._should_stop)
        return found._replace(curvature=None)

    def finish(self, stage: _Stage, start: Climb, tol: float) -> Climb:
        """Climb, and go on if a feature or a term that has faded out would do better back in."""
        best, neutral = self.climb(stage, start, tol), self.task.family.neutral
        while best.curvature is not None and best.converged and not self.stopped:
            away = np.zeros(len(best.point))
            away[len(away) - len(neutral) :] = _split(best.point, self.task)[2] - neutral
            # Out there the slope is too small to follow, but its sign still holds.
            slope = stage(best.point)[1] if (np.abs(away) > _FADED).any() else 0 * away
            away *= (np.abs(away) > _FADED) & (slope * away < 0) & (np.abs(slope) < _FLAT)
            points = [best.point - share * away for share in _WAYS_BACK] if away.any() else []
            values = [stage.value(point) for point in points]
            if max(values, default=-np.inf) < best.value + tol:
                break
            best = self.climb(stage, best._replace(point=points[int(np.argmax(values))]), tol)
        return best


def _likeliest(stage: _Stage, climbs: list[Climb]) -> Climb:
    values = [stage.value(climb.point) for climb in climbs] if climbs[1:] else [0.0]
    values[0] += _MARGIN
    return climbs[int(np.argmax(values))]


def _carried(climb: Climb, growth: float) -> Climb:
    return climb if climb.curvature is None else climb._replace(curvature=climb.curvature * growth)


def learn(
    task: Task, order: Array, on_step: Callable[[Learned], bool], resources: Resources
) -> Learned | None:
    """The likeliest parameters, or None if the covariance is indefinite at every start.

    `order` is a random one of the samples.
    """
    peaks = np.abs(task.targets).max(axis=0)
    if peaks.any() and not peaks.all():
        return _beside_constants(task, peaks > 0, order, on_step, resources)
    sizes = np.where(peaks > 0, peaks, 1.0)
    sizes *= np.where(peaks > 0, np.sqrt(np.square(task.targets / sizes).mean(axis=0)), 1.0)
    scale, noise = (Range(*(ends / sizes**2 for ends in each)) for each in (task.scale, task.noise))
    task = task._replace(targets=task.targets / sizes, scale=scale, noise=noise)
    family, search = task.family, _Search(task, on_step, sizes)
    samples = family.encode(family.neutral)
    rows = without_copies(samples, task.targets, resources)
    order, few = order[np.isin(order, rows)], len(rows) <= _FEW
    blocks = [Block(rows)] if few else neighbourhoods(samples, order, _N_FIRST_BLOCKS, 0, resources)
    stage, climbs = _Stage(task, blocks, resources), []
    for number, starts in enumerate(family.starts):
        start = max((_completed(stage, each, not number) for each in starts), key=lambda c: c.value)
        if not np.isfinite(start.value):
            continue
        # The user's widths get a second chance, if there are terms to weigh against each other.
        twice = not number and family.heights.sum() + task.scale.is_open > 1
        for each in [search.weigh(stage, start), start] if twice else [start]:
            climbs.append(search.climb(stage, each, _ROUGH_TOL, 0.0 if few else _FIRST_PRIOR))
    if not climbs:
        return None
    if few:
        best = search.finish(stage, _likeliest(stage, climbs), _FINEST_TOL)
    elif task.exact:
        # Half of the samples take an eighth of the time, and lead most of the way.
        half = _Stage(task, [Block(np.sort(order[: max(len(rows) // 2, _FEW)]))], resources)
        climbs = [_carried(climb, half.size / stage.size) for climb in climbs]
        whole = _Stage(task, [Block(rows)], resources)
        first = _likeliest(whole, climbs)
        second = search.climb(half, first, _ROUGH_TOL, _LATER_PRIOR)
        start = _carried(_likeliest(whole, [second, first]), whole.size / half.size)
        best = search.finish(whole, start, _EXACT_TOL)
    else:
        best = _on_more_blocks(search, stage, climbs, order, resources)
    return search.result(best.point, best.converged)


def _beside_constants(
    task: Task,
    varies: Array,
    order: Array,
    on_step: Callable[[Learned], bool],
    resources: Resources,
) -> Learned | None:
    """A constant target gets no say, as its likelihood has no limit and would outweigh the rest."""

    def filled(found: Array, limits: Range) -> Array:
        out = np.full(len(varies), _NEXT_TO_NOTHING * found[0])
        out[varies] = found
        return np.clip(out, limits.low, limits.high)

    def for_all(found: Learned) -> Learned:
        scale, noise = filled(found.scale, task.scale), filled(found.noise, task.noise)
        return found._replace(scale=scale, noise=noise)

    scale, noise = (Range(*(ends[varies] for ends in each)) for each in (task.scale, task.noise))
    rest = task._replace(targets=task.targets[:, varies], scale=scale, noise=noise)
    found = learn(rest, order, lambda so_far: on_step(for_all(so_far)), resources)
    return found and for_all(found)


def _on_more_blocks(
    search: _Search, stage: _Stage, climbs: list[Climb], order: Array, resources: Resources
) -> Climb:
    task, best = search.task, _likeliest(stage, climbs)
    most = max(min(len(order) // _SAMPLES_A_BLOCK, _N_BLOCKS), _N_FIRST_BLOCKS)
    for number, count in enumerate([max(most // 3, _N_FIRST_BLOCKS), most, most]):
        if search.stopped:
            break
        samples, size = task.family.encode(_split(best.point, task)[2]), stage.size
        blocks = neighbourhoods(samples, order, count // 4, count - count // 4, resources)
        # Neighbourhoods alone would miss that a very smooth kernel fits badly as a whole.
        blocks[0] = Block(order[: _SUBSET_ROWS[number > 0]])
        stage = _Stage(task, blocks, resources)
        start = _carried(best if number else _likeliest(stage, climbs), stage.size / size)
        best = search.climb(stage, start, _BLOCK_TOL, 0.0 if number else _LATER_PRIOR)
        if number == 1 and best.value - stage.value(start.point) < _SETTLED * stage.size:
            break
    return best
