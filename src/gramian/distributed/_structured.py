"""The structured learner on shards: cutting planes from the sum of their subgradients."""

from functools import partial, reduce
from operator import add
from typing import Any

from gramian._base import Fields, adopt
from gramian._estimator import Monitor
from gramian._runtime import Array, Resources
from gramian._solvers.structured import CuttingPlanes, Plane, Problem
from gramian.distributed._cluster import Cluster, Shard
from gramian.structured import (
    GraphMatchingSVM,
    Layout,
    ListSettings,
    ListStructured,
    MatchingSettings,
    ModelSettings,
    SegmentSettings,
    SegmentSVM,
    SequenceSettings,
    SequenceSVM,
    StructuredSVM,
    fitted_fields,
    prepare,
    report,
    solve,
)

_SETTINGS: dict[type, type[ListSettings[Any]]] = {
    StructuredSVM: ModelSettings,
    SequenceSVM: SequenceSettings,
    SegmentSVM: SegmentSettings,
    GraphMatchingSVM: MatchingSettings,
}

Setup = tuple[ListSettings[Any], Layout]


def _layout(shard: Shard, settings: ListSettings[Any]) -> Layout | None:
    if not shard.weights.any():
        return None
    return prepare(settings, shard.X, shard.y, shard.weights, Resources.of(1)).layout


def _problem(shard: Shard, setup: Setup) -> Problem:
    if "problem" not in shard.derived:
        (settings, layout), resources = setup, Resources.of(1)
        examples = prepare(settings, shard.X, shard.y, shard.weights, resources, layout)
        shard.derived["problem"] = examples.problem(resources)
    return shard.derived["problem"]


def _shape(shard: Shard, setup: Setup) -> tuple[int, Array]:
    problem = _problem(shard, setup)
    return problem.n_weights, problem.lower


def _plane(shard: Shard, setup: Setup, w: Array, augmented: bool) -> Plane:
    return _problem(shard, setup).plane(w, augmented)


def fit_structured(model: ListStructured, cluster: Cluster, tasks: Monitor[Fields]) -> None:
    settings = next(kind for cls, kind in _SETTINGS.items() if isinstance(model, cls)).of(model)
    cluster.share(settings)
    layouts = cluster.call(_layout)
    cluster.keep(layout is not None for layout in layouts)
    layout = settings.merge([layout for layout in layouts if layout is not None])
    cluster.share((settings, layout))
    sizes, lowers = zip(*cluster.call(_shape), strict=True)
    if len(set(sizes)) > 1:
        raise ValueError(f"The shards' joint features differ in size: {sorted(set(sizes))}.")

    def plane(w: Array, augmented: bool = True) -> Plane:
        offsets, slopes = zip(*cluster.call(_plane, w, augmented), strict=True)
        return Plane(sum(offsets), reduce(add, slopes))

    fields = partial(fitted_fields, layout)
    solver = CuttingPlanes(
        plane, sizes[0], lowers[0], Resources.of(1, model.cache_size).cache_bytes
    )
    solution = solve(
        settings, solver, sizes[0], plane, lambda now: tasks.step("round", partial(fields, now))
    )
    report(settings, solution)
    adopt(model, {**fields(solution), "communication_": cluster.traffic})
