"""Kernel parameters as `sklearn.metrics.pairwise_kernels` reads them."""

from collections.abc import Callable
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.utils import Tags

from gramian._base import CALLABLE, GAMMA, N_JOBS, NON_NEGATIVE, RANDOM_STATE, REAL, one_of, warn
from gramian._data import Samples
from gramian._estimator.kernel_choice import KernelLike, is_precomputed
from gramian._estimator.kernel_estimator import KernelEstimator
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

_NAMED: dict[str, Callable[[Any, float, float], KernelLike]] = {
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
_UNSET: dict[str, Any] = {"gamma": "auto", "degree": 3, "coef0": 1.0}


class PairwiseNames(KernelEstimator):
    """Takes all of scikit-learn's kernel names, and None for `gamma`, which means "auto"."""

    _constraints = {
        "kernel": [one_of(*_NAMED, "precomputed"), CALLABLE],
        "gamma": [*GAMMA, None],
        "degree": [NON_NEGATIVE],
        "coef0": [REAL],
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.kernel, str):
            tags.input_tags.positive_only = self.kernel.endswith("chi2")
            tags.input_tags.sparse &= self.kernel != "additive_chi2"
        return tags

    def _set_parameters(self) -> dict[str, Any]:
        """Those of `gamma`, `degree` and `coef0` that aren't at the estimator's defaults."""
        defaults = self._kernel_defaults
        values = {name: getattr(self, name) for name in _UNSET if name in defaults}
        return {
            name: value for name, value in values.items() if value not in (None, defaults[name])
        }

    def _named_parameters(self) -> dict[str, Any]:
        values = {name: getattr(self, name, None) for name in _UNSET}
        return {name: value for name, value in values.items() if value is not None}

    def _named_kernel(self, name: str) -> KernelLike:
        values = _UNSET | self._named_parameters()
        return _NAMED[name](values["gamma"], values["degree"], values["coef0"])

    def _function_kernel(self, function: Callable[..., Any]) -> KernelLike:
        for name, value in self._set_parameters().items():
            warn(
                f"{name}={value!r} has no effect beside a function as the kernel. Bind it to the "
                "function, as functools.partial does.",
                UserWarning,
            )
        # A later `set_params` must not reach the fitted model's kernel.
        return clone(function) if isinstance(function, ProcessKernel) else function


class WithKernelParams(PairwiseNames):
    """Passes `kernel_params` to a named kernel, or to a callable on two single samples."""

    kernel_params: dict[str, Any] | None

    _kernel_defaults = {"gamma": None, "degree": 3, "coef0": 1, "kernel_params": None}
    _constraints = {"kernel_params": [dict, None]}

    def _given_kernel(self) -> KernelLike:
        kernel = super()._given_kernel()
        if self.kernel_params and isinstance(self.kernel, str):
            self._check_kernel_params(kernel, self.kernel_params)
        return kernel

    def _check_kernel_params(self, kernel: KernelLike, given: dict[str, Any]) -> None:
        """Those that a name doesn't use are ignored, as they are when passed directly."""
        if is_precomputed(kernel):
            warn(f"kernel_params={given!r} has no effect with kernel='precomputed'.", UserWarning)
            return
        if unknown := [key for key in given if key not in _UNSET]:
            raise ValueError(
                f"kernel_params has {unknown[0]!r}, but a named kernel takes only gamma, degree "
                "and coef0. For other parameters, use a kernel object from gramian.kernels."
            )
        if isinstance(kernel, Kernel):
            kernel._validate_params()
        for name, value in self._set_parameters().items():
            if given.get(name, value) != value:
                warn(
                    f"{name}={given[name]!r} in kernel_params has no effect beside "
                    f"{name}={value!r}.",
                    UserWarning,
                )

    def _named_parameters(self) -> dict[str, Any]:
        given = {
            key: value for key, value in (self.kernel_params or {}).items() if value is not None
        }
        return super()._named_parameters() | given | self._set_parameters()

    def _function_kernel(self, function: Callable[..., Any]) -> KernelLike:
        # scikit-learn's Gaussian process kernels take whole matrices, there as here.
        on_pairs = not isinstance(function, ProcessKernel)
        own: Any = super()._function_kernel(function)
        if self.kernel_params:
            own = partial(own, **self.kernel_params)
        return Pairwise(own) if on_pairs else own

    def _training_samples(self, X: Any) -> Samples:
        plain = not isinstance(self.kernel, str | Kernel)
        return super()._training_samples(_as_table(X) if plain else X)

    def _test_samples(self, X: Any) -> Samples:
        # `kernel` may have been set to something else since the fit.
        kernel = getattr(self, "kernel_", "")
        plain = isinstance(kernel, Pairwise) or not isinstance(kernel, str | Kernel)
        return super()._test_samples(
            _as_table(X) if plain and hasattr(self, "n_features_in_") else X
        )


def _as_table(X: Any) -> Any:
    """A function that was written for scikit-learn expects a list of rows as an array."""
    if not isinstance(X, list):
        return X
    for row in X:
        if not isinstance(row, list | tuple) or len(row) != len(X[0]):
            return X
        if not row or not all(isinstance(value, Number) for value in row):
            return X
    return np.array(X)
