"""The kernels and values that a search tries, and the table of how they scored."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone

from gramian._base import validate, warn
from gramian._data import take
from gramian._estimator import Inputs, choose_kernel, encode, is_precomputed, kernel_defaults
from gramian._gram import brought_near, kernel_order, order_of, probes
from gramian._runtime import Array, Resources
from gramian.kernels import Kernel
from gramian.svm._folds import Model

Setting = Mapping[str, object]
"""Values of parameters, by name."""

_CS = (0.1, 1.0, 10.0, 100.0)
_EPSILONS = (0.01, 0.1, 0.3)


def unfitted(kind: type[Model], parameters: Setting, setting: Setting) -> Model:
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


def penalties(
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


def tube_widths(epsilon: Iterable[float] | None, target_unit: float) -> list[float]:
    """The values of epsilon: as listed, or else in the unit of the targets."""
    if epsilon is None:
        return [share * target_unit for share in _EPSILONS]
    listed = _listed(epsilon)
    if not listed or not all(isinstance(e, Real) and 0 <= float(e) < np.inf for e in listed):
        raise ValueError(f"epsilon must list one or more numbers from 0 up. Got {epsilon!r}.")
    return listed


def warn_unused(models: list[Model], settings: list[Setting]) -> None:
    """Tell of a parameter in the grid that none of the named kernels beside it has."""
    used: dict[str, bool] = {}
    for model, setting in zip(models, settings, strict=True):
        for name in setting.keys() - {"kernel"}:
            named = isinstance(model.kernel, str)
            idle = named and not hasattr(choose_kernel(model), name.removeprefix("kernel__"))
            used[name] = used.get(name, False) or not idle
    if unused := sorted(name for name in used if not used[name]):
        warn(f"kernel_grid has {unused}, which no kernel in the search uses.", UserWarning)


def tabulate(
    candidates: list[Setting], scores: Array, fit_times: Array, score_times: Array
) -> dict[str, Any]:
    """The table that `GridSearchCV` calls `cv_results_`."""
    results: dict[str, Any] = {}
    for name, values in (("fit_time", fit_times), ("score_time", score_times)):
        results |= {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        given = [candidate[name] for candidate in candidates if name in candidate]
        numeric = all(isinstance(value, Real) for value in given)
        column = np.ma.zeros(len(candidates), np.array(given).dtype if numeric else object)
        column.mask = [name not in candidate for candidate in candidates]
        for row, value in zip(np.flatnonzero(~column.mask), given, strict=True):
            column[row] = value
        results[f"param_{name}"] = column
    results["params"] = candidates
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "Every candidate has a NaN score in some fold, so there is no best one. "
            "The folds may be too small for this scoring."
        )
    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min").astype(np.int32)
    summary = {"mean": means, "std": scores.std(axis=1), "rank": ranks}
    return results | {f"{name}_test_score": values for name, values in summary.items()}
