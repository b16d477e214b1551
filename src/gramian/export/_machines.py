"""Support vector machines to and from scikit-learn, whose arithmetic is LIBSVM's.

scikit-learn predicts from private attributes of `BaseLibSVM`, and its C code trusts their types and
shapes. Only this module knows them.
"""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import is_regressor
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from gramian._base import is_fitted
from gramian._data import count, dense
from gramian._estimator import choose_kernel, is_precomputed, kernel_defaults, validated
from gramian._runtime import Array
from gramian.export._names import Named, named
from gramian.export._shared import Trial, columns_of, parameters_for, plain_rows, probes_among
from gramian.kernels import Kernel, Pairwise, kept_samples
from gramian.svm import (
    SVC,
    SVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    Parts,
    RampSVC,
    assemble_svm,
    parts_of,
)

OUR_MACHINES: dict[type, type] = {
    svm.SVC: SVC,
    svm.NuSVC: NuSVC,
    svm.OneClassSVM: OneClassSVM,
    svm.SVR: SVR,
    svm.NuSVR: NuSVR,
}
THEIR_MACHINES = {ours: theirs for theirs, ours in OUR_MACHINES.items()} | {RampSVC: svm.SVC}

# A weight vector for each pair takes a coefficient for each class, which is cubic in the classes.
_MOST_COLLAPSED = 256


def _fill(target: Any, parts: Parts) -> Any:
    """Make scikit-learn's estimator, whose kernel parameters are set, a fitted one."""
    size, classes = len(parts.support), parts.classes
    records: dict[str, Any] = deepcopy(dict(parts.records))
    vectors, support, coefficients = parts.vectors, parts.support, parts.coefficients.copy("C")
    state: dict[str, Any] = {}
    if callable(target.kernel):
        # It calls the function on all its training samples, which will be just these.
        state["_BaseLibSVM__Xfit"], support = deepcopy(vectors), np.arange(size)
        vectors, records["shape_fit_"] = np.empty((0, 0)), (size, *records["shape_fit_"][1:])
    elif is_precomputed(target.kernel):
        records["shape_fit_"] = (records["n_features_in_"],) * 2
    vectors = plain_rows(vectors)
    if sparse := sp.issparse(vectors):
        # The C code reads `data` as the whole matrix, so zeros must be stored.
        rows = np.arange(len(coefficients) + 1, dtype=np.int32) * size
        columns = np.tile(np.arange(size, dtype=np.int32), len(coefficients))
        coefficients = type(vectors)((coefficients.ravel(), columns, rows), coefficients.shape)
    sign = -1.0 if classes is not None and len(classes) == 2 else 1.0
    intercepts = (parts if is_regressor(target) else parts.settling_zero(True)).intercepts
    gamma = getattr(parts.kernel, "gamma", 0.0) if isinstance(target.kernel, str) else 0.0
    state |= records | {
        "support_": support.astype(np.int32),
        "support_vectors_": vectors,
        "dual_coef_": sign * coefficients,
        "intercept_": sign * parts.intercepts,
        "_dual_coef_": coefficients,
        "_intercept_": intercepts.copy(),
        "_n_support": np.array([size, size] if classes is None else parts.n_support, np.int32),
        "_probA": parts.sigmoids[0].copy(),
        "_probB": parts.sigmoids[1].copy(),
        "_effective_probability": classes is not None and bool(parts.sigmoids.size),
        "_gamma": float(gamma),
        "_sparse": sparse,
        "_num_iter": np.array(records["n_iter_"], np.int32, ndmin=1),
    }
    if classes is not None:
        state["classes_"] = classes.copy()
    elif not is_regressor(target):
        state["offset_"] = -parts.intercepts
    elif parts.sigmoids.size:
        state["probA_"] = parts.sigmoids[0].copy()
    vars(target).update(state)
    return target


def _checked(kind: type, parts: Parts, library: str, collapse: bool) -> Parts:
    """Hold LIBSVM's arithmetic to ours. Only the unbounded kernels can lose their digits in it."""
    kernel = named(parts.kernel)
    if not (kernel and kernel.name in ("linear", "poly") and len(parts.support)):
        return parts
    X, shape = probes_among(parts.vectors), {"decision_function_shape": "ovo"}
    options = {
        "kernel": kernel.name,
        **kernel.arguments,
        **({} if parts.classes is None else shape),
    }

    def values(model: Any) -> Array:
        vars(model).pop("feature_names_in_", None)
        return getattr(model, "decision_function", model.predict)(X)

    one_class = kind is OneClassSVM
    trial = Trial(
        values(assemble_svm(kind(**options), parts)),
        lambda some: values(_fill(THEIR_MACHINES[kind](**options), some)),
        abs(parts.intercepts[0]) if one_class else float(parts.classes is not None),
    )
    collapse = collapse and kernel.name == "linear" and len(parts.n_support) <= _MOST_COLLAPSED
    return trial.settle(
        library, parts, lambda: parts.collapsed(not one_class) if collapse else None
    )


def portable_parts(model: Any, kernel: Named, library: str) -> Parts:
    """A model's parts, for this equivalent of its kernel and for LIBSVM's arithmetic."""
    parts = parts_of(model)
    parts = parts._replace(kernel=kernel.kernel(), coefficients=kernel.factor * parts.coefficients)
    return _checked(type(model), parts, library, True) if kernel.in_libsvm else parts


def _kernel_parameters(model: Any, kernel: Any) -> dict[str, Any]:
    if (found := named(kernel)) is None:
        if type(kernel) is Pairwise:
            return {"kernel": partial(pairwise_kernels, metric=kernel.function)}
        if isinstance(kernel, Kernel):
            raise lacks_kernel(kernel)
        return {"kernel": deepcopy(kernel)}
    # The coefficients take over the factor, so a refit needs as much more room for them.
    scaled = {"C": model.C * found.factor} if hasattr(model, "C") and found.factor else {}
    if not found.in_libsvm:
        return scaled | {"kernel": partial(kernel_metrics()[found.name], **found.arguments)}
    # It keeps the fitted gamma apart, so "scale" can stay for a refit.
    rule = {"gamma": model.gamma} if isinstance(model.gamma, str) else {}
    by_name = isinstance(model.kernel, str)
    return scaled | {"kernel": found.name} | found.arguments | (rule if by_name else {})


def lacks_kernel(kernel: object) -> ValueError:
    return ValueError(
        f"scikit-learn has no kernel that equals {kernel!r}. Save the model with joblib or skops, "
        "or fit it on a precomputed matrix."
    )


def machine_to_sklearn(model: Any) -> Any:
    kind, fitted = THEIR_MACHINES[type(model)], is_fitted(model)
    kernel = model.kernel_ if fitted else choose_kernel(model)
    parameters = parameters_for(kind, model) | _kernel_parameters(model, kernel)
    # Any value but the default gives a warning of deprecation in a refit.
    parameters.pop("probability", None)
    calibrated = len(getattr(model, "probB_", ())) if fitted else getattr(model, "probability", 0)
    if calibrated and calibrated != "deprecated":
        if "probability" not in kind().get_params():
            raise ValueError("This release of scikit-learn has no probabilities in its SVMs.")
        parameters["probability"] = True
    target = kind(**parameters)
    if not fitted:
        return target
    found = named(kernel)
    parts = portable_parts(model, found, "scikit-learn") if found else parts_of(model)
    if "prob_density_marks_" in parts.records:
        raise ValueError("scikit-learn's OneClassSVM can't hold this model's probabilities.")
    if callable(target.kernel) and not len(parts.support):
        raise ValueError(
            f"The model is the constant {parts.intercepts[0]:g}, and scikit-learn can't call a "
            "function as the kernel with no support vectors."
        )
    if parts.class_order is not None and len(parts.n_support) > 2 and not model.break_ties:
        raise ValueError(
            "This model settles a tied vote in the order of its LIBSVM file's labels, and "
            "scikit-learn in their sorted order. After set_params(break_ties=True), both settle "
            "it by confidence."
        )
    return _fill(target, parts)


def machine_from_sklearn(model: Any) -> Any:
    kind, state = OUR_MACHINES[type(model)], vars(model)
    parameters = parameters_for(kind, model)
    if "probability" in parameters:
        wanted = parameters["probability"] not in (False, "deprecated")
        parameters["probability"] = wanted and bool(len(state.get("_probA", [0])))
    if callable(model.kernel):
        parameters |= kernel_defaults(kind)
    target = kind(**parameters)
    if "support_" not in state:
        return target
    classes, support = deepcopy(state.get("classes_")), model.support_
    n_support = np.array([len(support)]) if classes is None else state["_n_support"]
    if classes is not None and len(n_support) != len(classes):
        raise ValueError(
            f"This model has {len(classes)} classes but machines for {len(n_support)}: "
            "scikit-learn dropped a class whose weights were all 0, and may predict the wrong "
            "labels. Fit it again, with gramian or without those samples."
        )
    if callable(model.kernel):
        kernel, given = choose_kernel(target), state["_BaseLibSVM__Xfit"]
        kernel = kernel.resolve(given) if isinstance(kernel, Kernel) else kernel
        vectors = kept_samples(kernel, validated(kernel, given), support.astype(np.intp))
    else:
        arguments = {"gamma": float(state["_gamma"]), "degree": model.degree, "coef0": model.coef0}
        kernel, vectors = (
            Named(model.kernel, arguments).kernel(),
            plain_rows(model.support_vectors_),
        )
        if not (count(vectors) or is_precomputed(kernel) or sp.issparse(vectors)):
            vectors = np.empty((0, model.n_features_in_))
    names = ("shape_fit_", "class_weight_", "n_iter_", "fit_status_")
    sigmoids = np.empty((2, 0))
    if parameters.get("probability") or (classes is None and "probA_" in state):
        sigmoids = np.array([state["_probA"], state["_probB"]])
    n_functions = max(len(n_support) - 1, 1)
    parts = Parts(
        kernel,
        support,
        vectors,
        n_support,
        np.array(dense(state["_dual_coef_"])).reshape(n_functions, len(support)),
        state["_intercept_"],
        columns_of(model) | {name: deepcopy(state[name]) for name in names if name in state},
        classes,
        sigmoids,
        zero_loses=True,
        couples_by_sweeps=True,
    )
    if not callable(model.kernel):
        _checked(kind, parts, "scikit-learn", False)
    return assemble_svm(target, parts)
