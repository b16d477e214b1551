"""Models to and from scikit-learn, wherever they sit in a Pipeline or another estimator."""

import os
import pickle
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
from sklearn import kernel_ridge, linear_model, svm
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gramian._base import Saved
from gramian.approximation import KernelRidge
from gramian.export._machines import (
    OUR_MACHINES,
    THEIR_MACHINES,
    machine_from_sklearn,
    machine_to_sklearn,
)
from gramian.export._ridge import ridge_from_sklearn, ridge_to_sklearn
from gramian.export._shared import WrongKindError, best_of, kind_of, parameters_for
from gramian.linear import LinearSVC, LinearSVR, assemble_linear, corrects_odds, linear_parts

Converters = Mapping[type, Callable[[Any], Any]]

_KINDS = "SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR and KernelRidge"


def _logistic(model: LinearSVC) -> Any:
    """scikit-learn's LinearSVC has no probabilities. These two compute them as ours does."""
    if corrects_odds(model):
        raise ValueError(
            "This model's probabilities undo its class weights, which scikit-learn's linear "
            "models can't do. Fit it with sample weights in place of class_weight."
        )
    if len(getattr(model, "classes_", ())) > 2:
        return linear_model.SGDClassifier("log_loss", fit_intercept=model.fit_intercept)
    share = {"l1": 1.0, "l2": 0.0}.get(model.penalty, model.l1_ratio)
    solver = "saga" if 0 < share < 1 else "liblinear"
    kept = {name: getattr(model, name) for name in ("C", "fit_intercept", "intercept_scaling")}
    return linear_model.LogisticRegression(l1_ratio=share, solver=solver, **kept)


def _linear_to_sklearn(kind: type, model: Any) -> Any:
    logistic = hasattr(model, "predict_proba")
    target = _logistic(model) if logistic else kind(**parameters_for(kind, model))
    vars(target).update(deepcopy(linear_parts(model)))
    return target


def _linear_from_sklearn(kind: type, model: Any) -> Any:
    target, parts = kind(**parameters_for(kind, model)), deepcopy(linear_parts(model))
    return assemble_linear(target, parts) if parts else target


_TO: Converters = dict.fromkeys(THEIR_MACHINES, machine_to_sklearn) | {
    KernelRidge: ridge_to_sklearn,
    LinearSVC: partial(_linear_to_sklearn, svm.LinearSVC),
    LinearSVR: partial(_linear_to_sklearn, svm.LinearSVR),
}
_FROM: Converters = dict.fromkeys(OUR_MACHINES, machine_from_sklearn) | {
    kernel_ridge.KernelRidge: ridge_from_sklearn,
    svm.LinearSVC: partial(_linear_from_sklearn, LinearSVC),
    svm.LinearSVR: partial(_linear_from_sklearn, LinearSVR),
}


def _find(root: object, wanted: Callable[[object], bool]) -> list[Any]:
    """The outermost wanted objects among all that saving the root would write."""
    found = {}

    class Finder(pickle.Pickler):
        def persistent_id(self, thing: object) -> int | None:
            if wanted(thing):
                found[id(thing)] = thing
                return 0
            # Lambdas and local classes can't be pickled, but a copy may share them.
            numbers = isinstance(thing, np.ndarray) and not thing.dtype.hasobject
            return 0 if numbers or isinstance(thing, type | FunctionType) else None

    with open(os.devnull, "wb") as nowhere:
        Finder(nowhere).dump(root)
    return list(found.values())


def _is_ours(thing: object) -> bool:
    return isinstance(thing, Saved) or kind_of(thing).startswith("gramian.")


def _converted(root: Any, converters: Converters, done: list[Any]) -> Any:
    """A deep copy, with the known models converted and searches replaced by their best models."""

    def wanted(thing: object) -> bool:
        if not isinstance(thing, BaseEstimator):
            return False
        return type(thing) in converters or isinstance(thing, Saved) or best_of(thing) is not thing

    replacements = {}
    for model in _find(root, wanted):
        if type(model) in converters:
            replacements[id(model)] = converters[type(model)](model)
            done.append(model)
        elif (best := best_of(model)) is not model:
            replacements[id(model)] = _converted(best, converters, done)
    return deepcopy(root, replacements)


def _convert(name: str, whose: str, model: Any, converters: Converters) -> Any:
    done: list[Any] = []
    if isinstance(model, BaseEstimator) and hasattr(model, "fit"):
        check_is_fitted(model)
        result = _converted(model, converters, done)
    if not done:
        raise WrongKindError(
            f"{name} converts {whose} {_KINDS}, and estimators such as a Pipeline that hold them. "
            f"Got {kind_of(model)}, which is none of these and holds none."
        )
    return result


def to_sklearn(model: Any) -> Any:
    """Return scikit-learn's counterpart of a fitted model, which runs without gramian.

    Nothing is refitted: the coefficients are copied, in time and memory linear in their number.
    `predict` is the same, ties included, and decision values agree to rounding, usually within
    1e-9. Probabilities have the same sigmoids, but scikit-learn stops coupling them some
    thousandths short of the solution.

    Parameters
    ----------
    model : fitted estimator
        `SVC`, `NuSVC`, `RampSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `LinearSVC`, `LinearSVR` or
        `KernelRidge`, or a Pipeline or another estimator that holds them. Its other parts are
        copied. A search gives its best model. The kernel must be a function, "precomputed", or a
        multiple of one that scikit-learn has a name for.

    Raises
    ------
    ValueError
        With the reason, if scikit-learn lacks a kernel or a step, or would compute other values.

    Examples
    --------
    >>> from gramian import SVC
    >>> from gramian.export import to_sklearn
    >>> theirs = to_sklearn(SVC().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]))
    >>> type(theirs).__module__, theirs.predict([[3]]).tolist()
    ('sklearn.svm._classes', ['b'])
    """
    result = _convert("to_sklearn", "gramian's", model, _TO)
    for left in _find(result, _is_ours):
        raise WrongKindError(
            f"The model holds a {kind_of(left)}, which to_sklearn has no counterpart for, so the "
            "result would still need gramian. Save it with joblib or skops, or try to_onnx."
        )
    return result


def from_sklearn(model: Any) -> Any:
    """Return gramian's counterpart of a fitted scikit-learn model.

    Nothing is refitted: the coefficients are copied, in time and memory linear in their number.
    Predictions, ties, decision values and probabilities are scikit-learn's, to rounding. The
    result can be saved, cloned and fitted again. It lacks the records of a fit that scikit-learn
    doesn't keep, such as `convergence_`.

    Parameters
    ----------
    model : fitted estimator
        `SVC`, `NuSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `LinearSVC`, `LinearSVR` or `KernelRidge`,
        or a Pipeline or another estimator that holds them. Its other parts are copied. A search
        gives its best model.

    Raises
    ------
    ValueError
        With the reason, if the model's values are an artefact of scikit-learn's rounding, or it
        lost a class that had no weight.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from gramian.export import from_sklearn
    >>> ours = from_sklearn(SVC().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]))
    >>> type(ours).__module__, ours.predict([[3]]).tolist()
    ('gramian.svm', ['b'])
    """
    return _convert("from_sklearn", "scikit-learn's", model, _FROM)
