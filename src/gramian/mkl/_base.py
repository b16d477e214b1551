"""What the three estimators share: their kernels as parameters, and their test samples."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramian._base import POSITIVE_COUNT, interval, one_of
from gramian._data import Samples
from gramian._estimator import KernelLike, KernelModel, is_precomputed, validated
from gramian._runtime import Array
from gramian.kernels import RBF, Kernel, Sum
from gramian.mkl import _precomputed
from gramian.mkl._views import read_views
from gramian.svm import BaseSVM

Kernels = Sequence[Kernel | Sequence[object]] | str | None


class BaseMKL(BaseSVM):
    kernels: Kernels

    weights_: Array
    named_weights_: dict[str, float]
    kernel_scales_: Array
    objective_: float
    duality_gap_: float
    rademacher_bound_: float

    _constraints = {
        "kernels": [list, tuple, one_of("precomputed"), None],
        "p": [interval(Real, 1, None, closed="left"), one_of(math.inf)],
        "kernel_scaling": [one_of("variance", "diagonal"), None],
        "max_iter": [POSITIVE_COUNT, one_of(-1)],
    }

    @property
    def kernel(self) -> KernelLike:  # type: ignore[override]
        """What kind of input the kernels take between them, for the tags."""
        views = [view for view in read_views(self.kernels) if not view.dropped]
        if is_precomputed(self.kernels) or any(is_precomputed(view.kernel) for view in views):
            return "precomputed"
        whole = [view.kernel for view in views if view.columns is None]
        return Sum([kernel for kernel in whole if isinstance(kernel, Kernel)] or [RBF()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.pairwise
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and if `deep` each kernel and its own, under its name."""
        parameters = super().get_params(deep=False)
        for name, kernel, _ in read_views(self.kernels) if deep else []:
            parameters.setdefault(name, kernel)
            if isinstance(kernel, Kernel):
                parameters.update({f"{name}__{k}": v for k, v in kernel.get_params().items()})
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `text=kernel` replaces a kernel, and `text__k=4` sets one of its own."""
        self.kernels = parameters.pop("kernels", self.kernels)
        views = read_views(self.kernels)
        if replaced := {view.name for view in views} & set(parameters) - {*self._get_param_names()}:
            views = [
                view._replace(kernel=parameters.pop(view.name)) if view.name in replaced else view
                for view in views
            ]
            self.kernels = [view[: 2 if view.columns is None else 3] for view in views]
        for name, kernel, _ in views:
            for key in parameters:
                if key.startswith(f"{name}__") and not isinstance(kernel, Kernel):
                    raise ValueError(
                        f"Invalid parameter {key!r}: {kernel!r} has no parameters of its own. "
                        "Use a kernel object, such as gramian.kernels.RBF()."
                    )
        return super(KernelModel, self).set_params(**parameters)

    def _test_samples(self, X: object) -> Samples:
        check_is_fitted(self)
        if is_precomputed(self.kernel_):
            factors = self.weights_ * self.kernel_scales_
            matrices = _precomputed.read_matrices(X, self.n_features_in_, len(factors))
            X = sum(
                factors[j] * _precomputed.check_matrix(matrices[j]) for j in np.flatnonzero(factors)
            )
            if _precomputed.check_names(self, matrices, reset=False):
                return validated(self.kernel_, X)
        return super()._test_samples(X)
