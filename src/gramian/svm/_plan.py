"""Preparing a search: its candidates, its splits and its scorer."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv

from gramian._base import validate, warn
from gramian._data import Samples, as_samples, take
from gramian._estimator import (
    Inputs,
    check_weights,
    choose_kernel,
    encode,
    is_precomputed,
    kernel_defaults,
)
from gramian._gram import brought_near, kernel_order, order_of, probes, target_scale
from gramian._runtime import Array, Resources
from gramian.kernels import Kernel
from gramian.svm._classification import SVC
from gramian.svm._fitting import CheckY
from gramian.svm._regression import SVR

_CS = (0.1, 1.0, 10.0, 100.0)
_EPSILONS = (0.01, 0.1, 0.3)

Model = SVC | SVR
Setting = Mapping[str, object]
"""Values of parameters, by name."""
Point = dict[str, float]
"""A value of C, and for regression perhaps one of epsilon."""
Scorer = Callable[[Model, object, object, object], float]
"""Takes a model, X, y and sample weights."""


class SearchSettings(NamedTuple):
    """A search's name, the kind of model that it fits, and its parameters."""

    owner: str
    kind: type[Model]
    parameters: Mapping[str, Any]


class Plan(NamedTuple):
    """`models` differ in their kernels, and each has a path along which C ascends.

    Candidate i is model `rows[i]` at `points[i]`, which is step `steps[i]` of its path.
    """

    settings: SearchSettings
    X: Samples
    y: Array
    sample_weight: Array | None
    splits: list[tuple[Array, Array]]
    scorer: Scorer
    models: list[Model]
    paths: list[list[Point]]
    candidates: list[Setting]
    points: list[Point]
    rows: Array
    steps: Array


def read(settings: SearchSettings, model: Model, X: Samples) -> Inputs:
    return Inputs.read(choose_kernel(model), X, settings.owner)


def prepare(
    settings: SearchSettings,
    check_y: CheckY,
    X: Samples,
    y: object,
    sample_weight: object,
    groups: object,
    resources: Resources,
) -> Plan:
    _, kind, parameters = settings
    grid = parameters["kernel_grid"]
    grids = grid if isinstance(grid, list) and grid else [grid or {}]
    kernels = list(ParameterGrid(grids))
    models = [_unfitted(kind, parameters, setting) for setting in kernels]
    _warn_unused(models, kernels)
    X = as_samples(X)
    n_samples = len(read(settings, models[0], X))
    targets, weights = check_y(y, n_samples), check_weights(sample_weight, n_samples)
    splits = _splits(parameters["cv"], X, targets, groups, kind is SVC)
    weighted = sample_weight is not None
    scorer = scorer_for(models[0], parameters["scoring"], weighted)
    if kind is SVC and parameters["scoring"] in (None, "accuracy") and not weighted:
        scorer = _accuracy

    unit = 1.0 if kind is SVC else target_scale(targets, weights)[1]
    points = []
    for model in models:
        Cs = _penalties(
            parameters["Cs"], partial(read, settings, model, X), weights, unit, resources
        )
        points.append(_points(Cs, parameters.get("epsilon", 0.0), unit))
    # Every kernel's points are in the same order, since only the unit of C differs.
    steps = [(-point.get("epsilon", 0), point["C"]) for point in points[0]]
    _, firsts, places = np.unique(steps, axis=0, return_index=True, return_inverse=True)

    # The candidates come in `GridSearchCV`'s order, which also settles ties.
    numbers = np.split(np.arange(len(models)), np.cumsum([len(ParameterGrid(g)) for g in grids]))
    order = [(row, at) for some in numbers for at in range(len(steps)) for row in some]
    rows, columns = np.transpose(order)
    return Plan(
        settings,
        X,
        targets,
        weights if weighted else None,
        splits,
        scorer,
        models,
        paths=[[own[at] for at in firsts] for own in points],
        candidates=[points[row][at] | kernels[row] for row, at in order],
        points=[points[row][at] for row, at in order],
        rows=rows,
        steps=places[columns],
    )


def _unfitted(kind: type[Model], parameters: Setting, setting: Setting) -> Model:
    """An unfitted machine with a search's parameters, and one of the kernels in its grid."""
    given = {**parameters, "kernel": setting.get("kernel", parameters["kernel"])}
    if not isinstance(given.get("epsilon"), Real):
        given.pop("epsilon", None)
    shared = {name: given[name] for name in kind().get_params(deep=False) if name in given}
    model = kind(**clone(shared, safe=False))
    kernel = model.kernel
    known = kernel.get_params() if isinstance(kernel, Kernel) else {}
    if isinstance(kernel, str) and not is_precomputed(kernel):
        known = kernel_defaults(kind)
    changes = {}
    for name, value in setting.items():
        if name == "kernel":
            continue
        own = name.removeprefix("kernel__")
        # A kernel that wraps another has a parameter called "kernel" itself.
        own = own if own in known else name
        if own not in known:
            raise ValueError(
                f"kernel_grid has {name!r}, but the parameters of kernel={kernel!r} are "
                f"{sorted(known)}. Values of C go in Cs, and those of epsilon in epsilon."
            )
        changes[f"kernel__{own}" if isinstance(kernel, Kernel) else own] = value
    validate(model.set_params(**clone(changes, safe=False)))
    return model


def _listed(values: Iterable[float]) -> list[float]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _penalties(
    Cs: Iterable[float] | int | None,
    inputs: Callable[[], Inputs],
    weights: Array,
    target_unit: float,
    resources: Resources,
) -> list[float]:
    """The values of C: as listed, or else in the units of the targets, kernel and weights."""
    if isinstance(Cs, Iterable):
        listed = _listed(Cs)
        if not listed or not all(isinstance(C, Real) and float(C) > 0 for C in listed):
            raise ValueError(f"Cs must list one or more positive numbers. Got {Cs!r}.")
        return listed
    values = np.array(_CS if Cs is None else [1.0] if Cs == 1 else np.logspace(-2, 3, Cs))
    kept, read = np.flatnonzero(weights), inputs()
    kernel, samples = read.kernel, read.samples
    if is_precomputed(kernel):
        encoded = encode(kernel, samples, resources).take(kept)
    else:
        if isinstance(kernel, Kernel):
            kernel = kernel.resolve_on(take(samples, kept), weights[kept])
        encoded = brought_near(encode(kernel, take(samples, kept[probes(len(kept))]), resources))
    return (values * (target_unit / kernel_order(encoded) / order_of(weights[kept]))).tolist()


def _tube_widths(epsilon: Iterable[float] | None, target_unit: float) -> list[float]:
    """The values of epsilon: as listed, or else in the unit of the targets."""
    if epsilon is None:
        return [share * target_unit for share in _EPSILONS]
    listed = _listed(epsilon)
    if not listed or not all(isinstance(e, Real) and 0 <= float(e) < np.inf for e in listed):
        raise ValueError(f"epsilon must list one or more numbers from 0 up. Got {epsilon!r}.")
    return listed


def _warn_unused(models: list[Model], settings: list[Setting]) -> None:
    """Tell of a parameter in the grid that none of the named kernels beside it has."""
    used: dict[str, bool] = {}
    for model, setting in zip(models, settings, strict=True):
        for name in setting.keys() - {"kernel"}:
            named = isinstance(model.kernel, str)
            idle = named and not hasattr(choose_kernel(model), name.removeprefix("kernel__"))
            used[name] = used.get(name, False) or not idle
    if unused := sorted(name for name in used if not used[name]):
        warn(f"kernel_grid has {unused}, which no kernel in the search uses.", UserWarning)


def _points(
    Cs: Sequence[float], epsilon: float | Iterable[float] | None, unit: float
) -> list[Point]:
    if epsilon is not None and not isinstance(epsilon, Iterable):
        return [{"C": C} for C in Cs]
    return [{"C": C, "epsilon": e} for C in Cs for e in _tube_widths(epsilon, unit)]


def _splits(
    cv: object, X: Samples, y: Array, groups: object, classifier: bool
) -> list[tuple[Array, Array]]:
    splitter, positions = check_cv(cv, y, classifier=classifier), np.arange(len(y))
    splits = [(positions[train], positions[test]) for train, test in splitter.split(X, y, groups)]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("cv must give at least one split, and no empty part in any.")
    return splits


def _accuracy(model: Model, X: object, y: object, weights: object) -> float:
    """Checking the labels again, as scikit-learn's does, would take longer than predicting."""
    return float(np.mean(model.predict(X) == y))


def scorer_for(model: Model, scoring: object, weighted: bool) -> Scorer:
    scorer = type(model).score if scoring is None else check_scoring(model, scoring)
    # A scorer that scikit-learn made takes weights if the metric inside it does.
    metric = getattr(scorer, "_score_func", scorer)
    if weighted and not (weighted := "sample_weight" in inspect.signature(metric).parameters):
        warn(f"The scorer {scorer!r} takes no sample_weight, so it gets none.", UserWarning)

    def score(model: Model, X: object, y: object, weights: object) -> float:
        value = scorer(model, X, y, **({"sample_weight": weights} if weighted else {}))
        if not isinstance(value, Real) and getattr(value, "shape", None) != ():
            raise ValueError(f"scoring must return one number. Got {value!r}.")
        return float(value)

    return score
