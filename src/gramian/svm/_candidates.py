"""The values that a search tries by default, and the table of how they scored."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gramian._base import warn
from gramian._data import Samples, count, take
from gramian._estimator import encode, is_precomputed
from gramian._gram import kernel_order, order_of, probes
from gramian._runtime import Array, Resources
from gramian.kernels import Kernel
from gramian.svm._centring import centred
from gramian.svm._folds import FoldModel

_CS = (0.1, 1.0, 10.0, 100.0)
_EPSILONS = (0.01, 0.1, 0.3)


def _listed(values: Iterable[float]) -> list[float]:
    return values.tolist() if hasattr(values, "tolist") else list(values)


def penalties(
    Cs: Iterable[float] | int | None,
    model: FoldModel,
    X: Samples,
    weights: Array | None,
    target_unit: float,
) -> list[float]:
    """The values of C: as listed, or else in the units of the targets, kernel and weights."""
    if isinstance(Cs, Iterable):
        listed = _listed(Cs)
        if not listed or not all(isinstance(C, Real) and float(C) > 0 for C in listed):
            raise ValueError(f"Cs must list one or more positive numbers. Got {Cs!r}.")
        return listed
    values = np.array(_CS if Cs is None else [1.0] if Cs == 1 else np.logspace(-2, 3, Cs))
    samples = model._training_samples(X)
    weights = np.ones(count(samples)) if weights is None else weights
    kept, kernel = np.flatnonzero(weights), model.kernel_
    if is_precomputed(kernel):
        encoded = encode(kernel, samples, Resources.of()).take(kept)
    else:
        if isinstance(kernel, Kernel):
            kernel = kernel.resolve_on(take(samples, kept), weights[kept])
        encoded = centred(encode(kernel, take(samples, kept[probes(len(kept))]), Resources.of()))
    return (values * (target_unit / kernel_order(encoded) / order_of(weights[kept]))).tolist()


def tube_widths(epsilon: Iterable[float] | None, target_unit: float) -> list[float]:
    """The values of epsilon: as listed, or else in the unit of the targets."""
    if epsilon is None:
        return [share * target_unit for share in _EPSILONS]
    listed = _listed(epsilon)
    if not listed or not all(isinstance(e, Real) and 0 <= float(e) < np.inf for e in listed):
        raise ValueError(f"epsilon must list one or more numbers from 0 up. Got {epsilon!r}.")
    return listed


def warn_unused(models: list[FoldModel], settings: list[dict[str, Any]]) -> None:
    """Tell of a parameter in the grid that none of the named kernels beside it has."""
    used: dict[str, bool] = {}
    for model, setting in zip(models, settings, strict=True):
        for name in setting.keys() - {"kernel"}:
            kernel = model._given_kernel() if isinstance(model.kernel, str) else None
            idle = isinstance(kernel, Kernel) and not hasattr(kernel, name.removeprefix("kernel__"))
            used[name] = used.get(name, False) or not idle
    if unused := sorted(name for name in used if not used[name]):
        warn(f"kernel_grid has {unused}, which no kernel in the search uses.", UserWarning)


def tabulate(
    candidates: list[dict[str, Any]], scores: Array, fit_times: Array, score_times: Array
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
