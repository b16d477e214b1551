"""The structured learner on shards: cutting planes from the sum of their subgradients."""

from functools import partial, reduce
from operator import add
from typing import Any

from gramian._base import require
from gramian._estimator import Tasks
from gramian._runtime import Array
from gramian._solvers.structured import CuttingPlanes, Plane, Problem, minimize
from gramian.distributed._cluster import Cluster, Shard, bare
from gramian.structured import Layout, defines


def _layout(shard: Shard, model: Any) -> Layout | None:
    if not shard.weights.any():
        return None
    return model._training_problem(shard.X, shard.y, shard.weights)[2]


def _problem(shard: Shard, setup: tuple[Any, Layout]) -> Problem:
    if "problem" not in shard.derived:
        model, layout = setup
        oracle, weights, _ = model._training_problem(shard.X, shard.y, shard.weights, layout)
        shard.derived["problem"] = Problem(oracle, model.C * weights)
    return shard.derived["problem"]


def _shape(shard: Shard, setup: tuple[Any, Layout]) -> tuple[int, Array, bool]:
    problem = _problem(shard, setup)
    return problem.n_weights, problem.lower, problem.oracle.exact


def _plane(shard: Shard, setup: tuple[Any, Layout], w: Array, augmented: bool) -> Plane:
    return _problem(shard, setup).plane(w, augmented)


def _check_models(layouts: list[Layout]) -> None:
    """A user's model that reads sizes or labels from the data must find the same on each shard."""
    tokenize = require("dask.base", "dask").tokenize
    models = [layout["model_"] for layout in layouts if "model_" in layout]
    if len({tokenize(vars(model)) for model in models if defines(model, "initialize")}) > 1:
        raise ValueError(
            f"{type(models[0]).__name__}.initialize gave different models on different shards. "
            "Pass what it reads from the data as parameters of the model instead."
        )


def fit_structured(model: Any, cluster: Cluster, tasks: Tasks) -> None:
    cluster.share(bare(model))
    layouts = cluster.call(_layout)
    cluster.keep(layout is not None for layout in layouts)
    layouts = [layout for layout in layouts if layout is not None]
    _check_models(layouts)
    layout = model._merge_layouts(layouts)
    cluster.share((bare(model), layout))
    shapes = cluster.call(_shape)
    if len(sizes := {size for size, _, _ in shapes}) > 1:
        raise ValueError(f"The shards' joint features differ in size: {sorted(sizes)}.")
    size, lower, _ = shapes[0]
    exact = all(shape[2] for shape in shapes)

    def plane(w: Array, augmented: bool = True) -> Plane:
        offsets, slopes = zip(*cluster.call(_plane, w, augmented), strict=True)
        return Plane(sum(offsets), reduce(add, slopes))

    solution = minimize(
        CuttingPlanes(plane, size, lower, model.cache_size * 2.0**20),
        size,
        model.tol,
        model.max_iter,
        partial(plane, augmented=False) if model.surrogate == "ramp" else None,
        lambda now: tasks.step("round", lambda: model._attributes(now, layout, exact)),
    )
    model._adopt(solution, layout, exact)
