"""Kernel ridge regression on centres, with the passes over the data made by the shards."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from gramian._data import Samples, concatenate, take
from gramian._estimator import Tasks, encode, is_precomputed, validated
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Solution, iterate_on_centers, passes
from gramian.approximation import check_outputs, checked_basis
from gramian.distributed._cluster import Cluster, Shard, bare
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
    reach: Any = 0.0
    """The largest size of each target, in the shape of a row of y."""
    stand_in: StandIn | None = None
    width: tuple[int, ...] = ()


def _survey(shard: Shard, model: Any) -> _Survey:
    size, weights = len(shard.weights), shard.weights
    if not weights.any():
        return _Survey(size, 0)
    samples = validated(kernel := model._given_kernel(), shard.X)
    reach = abs(check_outputs(model, shard.y, size)[weights > 0]).max(axis=0)
    moments = stand_in(samples, weights) if suits_moments(kernel, samples) else None
    width = getattr(samples, "shape", ())[1:]
    return _Survey(size, int(np.count_nonzero(weights)), weights.sum(), reach, moments, width)


def _draw(shard: Shard, model: Any, among_kept: Array) -> tuple[Array, Samples, Array]:
    ids = np.flatnonzero(shard.weights)[among_kept]
    return ids, take(shard.X, ids), shard.weights[ids]


def _pass(shard: Shard, setup: tuple[Any, Samples], vectors: Array, units: Array | None) -> Array:
    model, centers = setup
    if "encoded" not in shard.derived:
        kept = np.flatnonzero(shard.weights)
        X = shard.X if len(kept) == len(shard.weights) else take(shard.X, kept)
        samples = validated(model.kernel_, X)
        model._check_columns(model.kernel_, X, samples, reset=False)
        encoded = [encode(model.kernel_, each, Resources.of()) for each in (centers, samples)]
        shard.derived["encoded"] = (*encoded, kept)
    columns, rows, kept = shard.derived["encoded"]
    targets = None
    if units is not None:
        y = check_outputs(model, shard.y, len(shard.weights))
        targets = y.reshape(len(y), -1)[kept] / units
    return passes(columns, rows, shard.weights[kept], Resources.of(model.n_jobs))(
        np.array(vectors), targets
    )


def _sample(model: Any, cluster: Cluster, surveys: list[_Survey], starts: Array) -> tuple[Any, ...]:
    """Positions, samples and weights in random order, led by the centres of a fit in memory."""
    bounds = np.cumsum([0, *(survey.n_kept for survey in surveys)])
    drawn = check_random_state(model.random_state).permutation(bounds[-1])
    drawn = drawn[: _SKETCH * model.n_centers]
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


def fit_ridge(model: Any, cluster: Cluster, tasks: Tasks) -> None:
    if is_precomputed(model.kernel):
        raise ValueError('A distributed fit needs the kernel itself, and not "precomputed".')
    cluster.share(bare(model))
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

    positions, X, weights = _sample(model, cluster, surveys, starts)
    samples = model._training_samples(X)
    stand_ins = [survey.stand_in for survey in surveys if survey.stand_in]
    if len(stand_ins) == len(surveys):
        model.kernel_ = resolve_on(model.kernel_, stand_ins)
    elif isinstance(model.kernel_, Kernel):
        model.kernel_ = model.kernel_.resolve_on(samples, weights)
    sketch = encode(model.kernel_, samples, Resources.of())
    basis = checked_basis(
        sketch, np.arange(min(model.n_centers, len(sketch))), Resources.of(model.n_jobs)
    )

    def attributes(coefficients: Array, n_iter: int) -> dict[str, Any]:
        return {
            **model._kept_attributes(samples, basis.ids),
            "support_": positions[basis.ids],
            "dual_coef_": np.ascontiguousarray(coefficients if reach.ndim else coefficients[:, 0]),
            "n_iter_": n_iter,
        }

    def on_step(current: Callable[[], Array], n_iter: int) -> bool:
        return tasks.step("round", lambda: attributes(current(), n_iter))

    def run(vectors: Array, with_targets: bool) -> Array:
        return reduce(add, cluster.call(_pass, vectors, units if with_targets else None))

    alphas, solution = model._alphas(len(units)), Solution(np.empty((0, len(units))))
    if len(basis):
        cluster.share((bare(model), take(samples, basis.ids)))
        shares = weights * (sum(survey.weight for survey in surveys) / weights.sum())
        limits = (model.tol, model.max_iter)
        solution = iterate_on_centers(run, sketch, shares, units, alphas, basis, *limits, on_step)
    model.__dict__.update(attributes(solution.coefficients, solution.n_iter))
    model._report(solution)
