"""The base of every estimator that has a `kernel` parameter."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import CALLABLE, COUNT, GAMMA, N_JOBS, REAL, Saved, is_frame, one_of, standard
from gramian._data import Samples, count, in_order, is_table, names_of, squared_up, take
from gramian._estimator.inputs import encode, validated
from gramian._estimator.kernel_choice import KernelLike, is_precomputed
from gramian._gram import Encoding, Matrix, check_symmetric
from gramian._runtime import Array, Resources
from gramian.kernels import (
    RBF,
    Kernel,
    Linear,
    Overlap,
    Polynomial,
    Sigmoid,
    counts,
    kept_samples,
)

_NAMED: dict[str, Callable[[Any], Kernel]] = {
    "linear": lambda model: Linear(),
    "poly": lambda model: Polynomial(model.degree, gamma=model.gamma, coef0=model.coef0),
    "rbf": lambda model: RBF(model.gamma),
    "sigmoid": lambda model: Sigmoid(model.gamma, coef0=model.coef0),
}
# The names under which estimators keep training samples.
_KEPT = ("support_vectors_", "X_fit_", "components_")


class KernelEstimator(CallbackSupportMixin, Saved):
    """Turns the parameters `kernel`, `degree`, `gamma` and `coef0`, and any X, into encodings.

    `kernel_` is a resolved `Kernel`, the user's callable or "precomputed".
    """

    kernel: KernelLike
    kernel_: KernelLike
    _derived: dict[Any, Any]
    # The training frame's columns, where scikit-learn doesn't check them: numbers, for example.
    _column_names: list[str] | None = None

    # The parameters that only a named kernel uses, and the values that mean "not set".
    _kernel_defaults: dict[str, Any] = {"degree": 3, "gamma": "scale", "coef0": 0.0}
    _constraints = {
        "kernel": [one_of(*_NAMED, "precomputed"), CALLABLE],
        "degree": [COUNT],
        "gamma": GAMMA,
        "coef0": [REAL],
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        if isinstance(self.kernel, Kernel):
            tags.input_tags.positive_only = self.kernel.positive_only
            tags.input_tags.string = self.kernel.sample_kind == "objects"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "kernel_" in self.__dict__

    def set_params(self, **parameters: Any) -> Self:
        kernel = parameters.get("kernel", self.kernel)
        for name in parameters:
            if name.startswith("kernel__") and not hasattr(kernel, "set_params"):
                raise ValueError(
                    f"Invalid parameter {name!r}: kernel={kernel!r} has no parameters of its own. "
                    "Use a kernel object, such as kernel=gramian.kernels.RBF()."
                )
        return super().set_params(**parameters)

    def _named_kernel(self, name: str) -> KernelLike:
        return _NAMED[name](self)

    def _function_kernel(self, function: Callable[..., Any]) -> KernelLike:
        return function

    def _given_kernel(self) -> KernelLike:
        if isinstance(self.kernel, str):
            return self.kernel if is_precomputed(self.kernel) else self._named_kernel(self.kernel)
        if isinstance(self.kernel, type):
            name = self.kernel.__name__
            raise ValueError(f"kernel must be an instance, not a class: write kernel={name}().")
        if not isinstance(self.kernel, Kernel):
            return self._function_kernel(self.kernel)
        for name, default in self._kernel_defaults.items():
            if getattr(self, name) != default:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} has no effect beside the kernel object "
                    f"{self.kernel!r}. Set it on the kernel, or as kernel__{name} in a search."
                )
        return clone(self.kernel)

    def _check_columns(self, kernel: KernelLike, X: Any, samples: Samples, reset: bool) -> None:
        """Record or check the number and names of columns, if X has any."""
        if reset:
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        if not is_table(samples) or getattr(kernel, "sample_kind", "any") == "objects":
            return
        if reset and not is_frame(X):
            self.n_features_in_ = samples.shape[1]
        elif (
            is_frame(X)
            or "feature_names_in_" in self.__dict__
            or self.__dict__.get("n_features_in_") != samples.shape[1]
        ):
            table = standard(X) if is_frame(X) else samples
            validate_data(self, table, reset=reset, skip_check_array=True)

    def _training_samples(self, X: Any) -> Samples:
        """Validate X for a fit. `kernel_` stays unresolved until `_encode_training`."""
        self.kernel_ = kernel = self._given_kernel()
        if is_precomputed(kernel) and is_frame(X):
            X = squared_up(X)
        samples = validated(kernel, X)
        if count(samples) == 0:
            raise ValueError(f"X has 0 samples, but {type(self).__name__} needs at least 1.")
        if is_precomputed(kernel) and samples.shape[0] != samples.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix to fit. Got shape {samples.shape}."
            )
        self._check_columns(kernel, X, samples, reset=True)
        self.__dict__.pop("_column_names", None)
        if is_frame(X):
            if is_precomputed(kernel) or "feature_names_in_" not in self.__dict__:
                self._column_names = names_of(X)
            if isinstance(kernel, Kernel):
                self.kernel_ = kernel.knowing_columns(X)
        return samples

    def _encode_training(self, samples: Samples, weights: Array) -> tuple[Encoding, Array]:
        """Resolve the kernel on the samples of nonzero weight; return them and their positions."""
        kept = np.flatnonzero(weights)
        if is_precomputed(self.kernel_):
            check_symmetric(samples, self.kernel_)
            return encode(self.kernel_, samples, Resources.of()).take(kept), kept
        if len(kept) < len(weights):
            samples = take(samples, kept)
        if isinstance(self.kernel, Kernel) and isinstance(self.kernel_, Kernel):
            self.kernel_ = self.kernel_.resolve_on(samples, weights[kept])
        elif isinstance(self.kernel_, Kernel):
            # The parameters of a named kernel have been validated as the estimator's own.
            self.kernel_ = self.kernel_._resolve(samples, weights[kept])
        return encode(self.kernel_, samples, Resources.of()), kept

    def _test_samples(self, X: Any) -> Samples:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_frame(X):
            reorder = self.kernel_.in_order if isinstance(self.kernel_, Kernel) else in_order
            X = reorder(X, self._column_names)
            # Wrong columns often bring missing values with them, and are the better thing to name.
            self._check_columns(self.kernel_, X, X, reset=False)
            return validated(self.kernel_, X)
        samples = validated(self.kernel_, X)
        self._check_columns(self.kernel_, X, samples, reset=False)
        return samples

    def _encode_test(self, X: Any) -> Encoding:
        samples = self._test_samples(X)
        rows = encode(self.kernel_, samples, Resources.of())
        if counts(rows):
            self._check_overlap(rows)
        return rows

    def _check_overlap(self, rows: Encoding) -> None:
        """Warn if the samples have nothing in common with those that the model keeps."""
        kept: Samples = next((vars(self)[name] for name in _KEPT if name in vars(self)), [])
        known, overlap = self._derived.get("overlap", (None, None))
        if known is not kept:
            kernel = self.kernel_
            overlap = Overlap(
                count(kept),
                lambda ids, _: encode(kernel, validated(kernel, take(kept, ids)), Resources.of()),
            )
            self._derived["overlap"] = kept, overlap
        overlap.check(rows, Resources.of())

    def _kept_samples(self, samples: Samples, positions: Array) -> Samples:
        """The model's own copy of these training samples. A precomputed kernel needs none."""
        if is_precomputed(self.kernel_):
            return np.empty((0, 0))
        return kept_samples(self.kernel_, samples, positions)

    def _encode_kept(self, samples: Samples, positions: Array) -> Encoding:
        if is_precomputed(self.kernel_) or count(samples) == 0:
            # As columns, the samples of a precomputed matrix need only their positions.
            if not all(0 <= i < self.n_features_in_ for i in positions.tolist()):
                raise ValueError("support_ points outside the training set: the model is damaged.")
            return Matrix(self.kernel_, np.empty((0, 0)), positions.astype(np.intp))
        return encode(self.kernel_, validated(self.kernel_, samples), Resources.of())
