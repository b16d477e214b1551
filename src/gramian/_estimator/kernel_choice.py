"""From an estimator's `kernel`, `gamma`, `degree`, `coef0` and `kernel_params` to one kernel."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel
from sklearn.metrics.pairwise import additive_chi2_kernel

from gramian._base import validate, warn
from gramian.kernels import (
    RBF,
    Chi2,
    Kernel,
    Laplacian,
    Linear,
    Normalized,
    Pairwise,
    Polynomial,
    Sigmoid,
)

KernelLike = str | Kernel | Callable[[Any, Any], Any]
"""As a parameter, the text is any name. Once chosen, it can only be "precomputed"."""

NAMED: dict[str, Callable[..., KernelLike]] = {
    "additive_chi2": lambda gamma, degree, coef0: additive_chi2_kernel,
    "chi2": lambda gamma, degree, coef0: Chi2(1.0 if isinstance(gamma, str) else gamma),
    "cosine": lambda gamma, degree, coef0: Normalized(Linear()),
    "laplacian": lambda gamma, degree, coef0: Laplacian(gamma),
    "linear": lambda gamma, degree, coef0: Linear(),
    "poly": lambda gamma, degree, coef0: Polynomial(degree, gamma=gamma, coef0=coef0),
    "polynomial": lambda gamma, degree, coef0: Polynomial(degree, gamma=gamma, coef0=coef0),
    "rbf": lambda gamma, degree, coef0: RBF(gamma),
    "sigmoid": lambda gamma, degree, coef0: Sigmoid(gamma, coef0=coef0),
}
"""The kernel names of every estimator: those of scikit-learn's `pairwise_kernels`."""

# What None means, as it does there.
_UNSET = {"gamma": "auto", "degree": 3, "coef0": 1.0}


class HasKernel(Protocol):
    kernel: KernelLike


def is_precomputed(kernel: object) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


@cache
def kernel_defaults(cls: type) -> Mapping[str, object]:
    """The parameters beside `kernel` that this class has, and the values that mean "not set"."""
    ours = next(base for base in cls.__mro__ if base.__module__.startswith("gramian."))
    parameters = inspect.signature(ours).parameters
    return {
        name: parameters[name].default for name in (*_UNSET, "kernel_params") if name in parameters
    }


def _is_set(value: object, default: object) -> bool:
    return value is not None and (np.ndim(value) > 0 or value != default)  # type: ignore[arg-type]


def choose_kernel(model: HasKernel) -> KernelLike:
    """The model's own, unresolved copy of the kernel that its parameters ask for."""
    kernel, defaults = model.kernel, kernel_defaults(model.__class__)
    values = {name: getattr(model, name) for name in defaults}
    changed = {name: v for name, v in values.items() if _is_set(v, defaults[name])}
    if isinstance(kernel, type):
        raise ValueError(
            f"kernel must be an instance, not a class: write kernel={kernel.__name__}()."
        )
    if isinstance(kernel, Kernel):
        for name, value in changed.items():
            raise ValueError(
                f"{name}={value!r} has no effect beside the kernel object {kernel!r}. "
                f"Set it on the kernel, or as kernel__{name} in a search."
            )
        return clone(kernel)
    extras = changed.pop("kernel_params", None) or {}
    if is_precomputed(kernel):
        if extras:
            warn(f"kernel_params={extras!r} has no effect with kernel='precomputed'.")
        return kernel
    if isinstance(kernel, str):
        given = {name: values[name] for name in _UNSET if values.get(name) is not None}
        named = NAMED[kernel](**(_UNSET | given | _checked(extras, changed) | changed))
        if extras and isinstance(named, Kernel):
            validate(named)
        return named
    # scikit-learn's Gaussian process kernels take whole matrices, and have parameters to set.
    function: Callable[..., Any] = clone(kernel) if isinstance(kernel, ProcessKernel) else kernel
    function = partial(function, **extras) if extras else function
    # Its estimators that have `kernel_params` call any other function on two single samples.
    on_pairs = "kernel_params" in defaults and not isinstance(kernel, ProcessKernel)
    return Pairwise(function) if on_pairs else function


def _checked(extras: dict[str, Any], changed: dict[str, Any]) -> dict[str, object]:
    """Those that a name doesn't use are ignored, as they are when passed directly."""
    for name, value in extras.items():
        if name not in _UNSET:
            raise ValueError(
                f"kernel_params has {name!r}, but a named kernel takes only gamma, degree and "
                "coef0. For other parameters, use a kernel object from gramian.kernels."
            )
        if not np.array_equal(changed.get(name, value), value):
            warn(
                f"{name}={value!r} in kernel_params has no effect beside {name}={changed[name]!r}."
            )
    return {name: value for name, value in extras.items() if value is not None}


def warn_beside_function(model: HasKernel) -> None:
    if callable(model.kernel) and not isinstance(model.kernel, Kernel):
        for name, default in kernel_defaults(model.__class__).items():
            if name in _UNSET and _is_set(value := getattr(model, name), default):
                warn(
                    f"{name}={value!r} has no effect beside a function as the kernel. Bind it to "
                    "the function, as functools.partial does."
                )
