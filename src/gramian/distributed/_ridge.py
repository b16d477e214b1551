"""Kernel ridge regression on centres, with the passes over the data made by the shards."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple, cast

import numpy as np
from sklearn.utils import check_random_state

from gramian._base import Fields, adopt
from gramian._data import Samples, concatenate, take
from gramian._estimator import (
    KernelLike,
    Monitor,
    encode,
    is_precomputed,
    validated,
    warn_beside_function,
)
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Solution, iterate_on_centers, passes
from gramian.approximation import (
    KernelRidge,
    Reader,
    RidgeFit,
    RidgeSettings,
    check_outputs,
    checked_basis,
    report_ridge,
    ridge_fields,
    settings_of,
)
from gramian.distributed._cluster import Cluster, Shard
from gramian.distributed._moments import StandIn, resolve_on, stand_in, suits_moments
from gramian.kernels import Kernel

# The preconditioner sees so many samples for each centre. The centres alone can take ten times as
# many rounds.
_SKETCH = 4


class _Survey(NamedTuple):
    n_samples: int
    n_kept: int
    """The samples of nonzero weight."""
    weight: float = 0.0
    reach: Array | float = 0.0
    """The largest size of each target, in the shape of a row of y."""
    stand_in: StandIn | None = None
    width: tuple[int, ...] = ()


class _Setup(NamedTuple):
    """What the workers need for a pass."""

    kernel: KernelLike
    centers: Samples
    owner: str
    n_jobs: int | None


def _survey(shard: Shard, reader: Reader) -> _Survey:
    size, weights = len(shard.weights), shard.weights
    if not weights.any():
        return _Survey(size, 0)
    samples = validated(kernel := reader.kernel, shard.X)
    reach = abs(check_outputs(reader.owner, shard.y, size)[weights > 0]).max(axis=0)
    moments = stand_in(samples, weights) if suits_moments(kernel, samples) else None
    width = getattr(samples, "shape", ())[1:]
    return _Survey(size, int(np.count_nonzero(weights)), weights.sum(), reach, moments, width)


def _draw(shard: Shard, _: Reader, among_kept: Array) -> tuple[Array, Samples, Array]:
    ids = np.flatnonzero(shard.weights)[among_kept]
    return ids, take(shard.X, ids), shard.weights[ids]


def _pass(shard: Shard, setup: _Setup, vectors: Array, units: Array | None) -> Array:
    # A worker's other threads have shards of their own.
    kernel, resources = setup.kernel, Resources.of(setup.n_jobs or 1)
    if "encoded" not in shard.derived:
        kept = np.flatnonzero(shard.weights)
        X = shard.X if len(kept) == len(shard.weights) else take(shard.X, kept)
        sides = (setup.centers, validated(kernel, X))
        shard.derived["encoded"] = (*(encode(kernel, each, resources) for each in sides), kept)
    columns, rows, kept = shard.derived["encoded"]
    targets = None
    if units is not None:
        y = check_outputs(setup.owner, shard.y, len(shard.weights))
        targets = y.reshape(len(y), -1)[kept] / units
    return passes(columns, rows, shard.weights[kept], resources)(np.array(vectors), targets)


def _sample(
    settings: RidgeSettings, cluster: Cluster, surveys: list[_Survey], starts: Array
) -> tuple[Array, Samples, Array]:
    """Positions, samples and weights in random order, led by the centres of a fit in memory."""
    bounds = np.cumsum([0, *(survey.n_kept for survey in surveys)])
    drawn = check_random_state(settings.random_state).permutation(bounds[-1])
    drawn = drawn[: _SKETCH * cast(int, settings.n_centers)]
    ascending = np.sort(drawn)
    own = np.split(ascending, np.searchsorted(ascending, bounds[1:-1]))
    parts = cluster.call_each(_draw, [(ids - low,) for ids, low in zip(own, bounds, strict=False)])
    ids, samples, weights = zip(*parts, strict=True)
    positions = np.concatenate([some + start for some, start in zip(ids, starts, strict=True)])
    order = np.searchsorted(ascending, drawn)
    return (
        positions[order],
        take(reduce(concatenate, samples), order),
        np.concatenate(weights)[order],
    )


def fit_ridge(model: KernelRidge, cluster: Cluster, tasks: Monitor[Fields]) -> None:
    """Fit the model, and report each round to `tasks` with the fields so far."""
    if is_precomputed(model.kernel):
        raise ValueError('A distributed fit needs the kernel itself, and not "precomputed".')
    resources, settings = Resources.of(model.n_jobs), settings_of(RidgeSettings, model)
    cluster.share(reader := Reader.of(model))
    surveys = cluster.call(_survey)
    used = [survey.n_kept > 0 for survey in surveys]
    cluster.keep(used)
    starts = np.cumsum([0, *(survey.n_samples for survey in surveys)])[:-1][used]
    surveys = [survey for survey in surveys if survey.n_kept]
    if len({np.shape(survey.reach) for survey in surveys}) > 1:
        raise ValueError("The shards' targets y have different numbers of columns.")
    if len({survey.width for survey in surveys}) > 1:
        raise ValueError("The shards' samples X have different numbers of features.")
    reach = np.max([survey.reach for survey in surveys], axis=0)
    units = np.atleast_1d(np.where(reach > 0, reach, 1.0))

    positions, X, weights = _sample(settings, cluster, surveys, starts)
    inputs = reader.read(X)
    stand_ins = [survey.stand_in for survey in surveys if survey.stand_in]
    if len(stand_ins) == len(surveys) and isinstance(inputs.kernel, Kernel):
        inputs = replace(inputs, kernel=resolve_on(inputs.kernel, stand_ins))
    data = inputs.encode(weights, resources)
    basis = checked_basis(data.encoded, np.arange(len(inputs))[: settings.n_centers], resources)

    def fields(solution: Solution) -> Fields:
        in_sketch = ridge_fields(data, not reach.ndim, RidgeFit(basis.ids, solution))
        return {**in_sketch, "support_": positions[basis.ids]}

    def on_step(current: Callable[[], Solution]) -> bool:
        return tasks.step("round", lambda: fields(current()))

    def run(vectors: Array, with_targets: bool) -> Array:
        return reduce(add, cluster.call(_pass, vectors, units if with_targets else None))

    alphas, solution = settings.alphas(len(units)), Solution(np.empty((0, len(units))))
    if len(basis):
        cluster.share(
            _Setup(data.kernel, take(data.samples, basis.ids), reader.owner, model.n_jobs)
        )
        shares = weights * (sum(survey.weight for survey in surveys) / weights.sum())
        arrays, limits = (data.encoded, shares, units, alphas), (settings.tol, settings.max_iter)
        solution = iterate_on_centers(run, *arrays, basis, *limits, on_step)
    report_ridge(data.kernel, settings, solution)
    warn_beside_function(model)
    adopt(model, fields(solution))
