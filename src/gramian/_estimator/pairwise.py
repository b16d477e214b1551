"""Kernel parameters as `sklearn.metrics.pairwise_kernels` reads them."""

from collections.abc import Callable
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.utils import Tags

from gramian._base.params import GAMMA, N_JOBS, NON_NEGATIVE, REAL, StrOptions
from gramian._estimator.kernel_estimator import KernelEstimator, KernelLike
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
from gramian.kernels._samples import Samples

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

    _parameter_constraints = {
        "kernel": [StrOptions({*_NAMED, "precomputed"}), callable],
        "gamma": [*GAMMA, None],
        "degree": [NON_NEGATIVE],
        "coef0": [REAL],
        "random_state": ["random_state"],
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.kernel, str):
            tags.input_tags.positive_only = self.kernel.endswith("chi2")
            tags.input_tags.sparse &= self.kernel != "additive_chi2"
        return tags

    def _named_parameters(self) -> dict[str, Any]:
        values = {name: getattr(self, name, None) for name in _UNSET}
        return {name: value for name, value in values.items() if value is not None}

    def _named_kernel(self, name: str) -> KernelLike:
        values = _UNSET | self._named_parameters()
        return _NAMED[name](values["gamma"], values["degree"], values["coef0"])


class WithKernelParams(PairwiseNames):
    """Passes `kernel_params` to a plain callable, which compares two single samples."""

    kernel_params: dict[str, Any] | None

    _kernel_defaults = {"gamma": None, "degree": 3, "coef0": 1, "kernel_params": None}
    _parameter_constraints = {**PairwiseNames._parameter_constraints, "kernel_params": [dict, None]}

    def _function_kernel(self, function: Callable[..., Any]) -> KernelLike:
        # scikit-learn's Gaussian process kernels take whole matrices, there as here.
        on_pairs = not isinstance(function, ProcessKernel)
        if self.kernel_params:
            function = partial(function, **self.kernel_params)
        return Pairwise(function) if on_pairs else function

    def _training_samples(self, X: Any) -> Samples:
        return super()._training_samples(self._as_table(X))

    def _test_samples(self, X: Any) -> Samples:
        return super()._test_samples(self._as_table(X) if hasattr(self, "n_features_in_") else X)

    def _as_table(self, X: Any) -> Any:
        """A function that was written for scikit-learn expects a list of rows as an array."""
        if isinstance(self.kernel, str | Kernel) or not isinstance(X, list):
            return X
        for row in X:
            if not isinstance(row, list | tuple) or len(row) != len(X[0]):
                return X
            if not row or not all(isinstance(value, Number) for value in row):
                return X
        return np.array(X)
