"""What scikit-learn sees of an estimator that has a kernel, and reading its test samples."""

from typing import Any, NamedTuple, Self

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import (
    ARRAY_LIKE,
    CALLABLE,
    COUNT,
    GAMMA,
    N_JOBS,
    REAL,
    Fields,
    adopt,
    derived,
    is_frame,
    one_of,
    standard,
)
from gramian._data import Samples, in_order
from gramian._estimator.inputs import Support, encode, has_columns, validated
from gramian._estimator.kernel_choice import NAMED, KernelLike, is_precomputed, warn_beside_function
from gramian._estimator.monitor import Estimator
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian.kernels import Encoded, Kernel


class Kept(NamedTuple):
    """A model's samples as its sums see them, and a place for what others build from them."""

    support: Support
    encoding: Encoding
    built: dict[object, Any]


class KernelModel(Estimator):
    """`kernel_` is a resolved `Kernel`, the user's callable or "precomputed"."""

    kernel: KernelLike
    n_jobs: int | None

    kernel_: KernelLike
    n_features_in_: int
    feature_names_in_: Array
    # The training frame's columns, where scikit-learn doesn't check them: numbers, for example.
    _column_names: list[str] | None = None

    _constraints = {
        "kernel": [one_of(*NAMED, "precomputed"), CALLABLE],
        "degree": [COUNT],
        "gamma": [*GAMMA, ARRAY_LIKE],
        "coef0": [REAL],
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags, kernel = super().__sklearn_tags__(), self.kernel
        name = kernel if isinstance(kernel, str) else ""
        tags.input_tags.pairwise = is_precomputed(kernel)
        tags.input_tags.sparse = name not in ("precomputed", "additive_chi2")
        tags.input_tags.positive_only = name.endswith("chi2")
        if isinstance(kernel, Kernel):
            tags.input_tags.positive_only = kernel.positive_only
            tags.input_tags.string = kernel.sample_kind == "objects"
        return tags

    def set_params(self, **parameters: Any) -> Self:
        kernel = parameters.get("kernel", self.kernel)
        for name in parameters:
            if name.startswith("kernel__") and not hasattr(kernel, "set_params"):
                raise ValueError(
                    f"Invalid parameter {name!r}: kernel={kernel!r} has no parameters of its own. "
                    "Use a kernel object, such as kernel=gramian.kernels.RBF()."
                )
        return super().set_params(**parameters)

    def _adopt(self, fields: Fields) -> Self:
        warn_beside_function(self)
        return adopt(self, fields)

    def column_order(self) -> list[str] | None:
        # The names by which a frame's columns are put in order, where scikit-learn has none.
        return self._column_names

    def _support(self) -> Support:
        """The samples that it kept. Mark it `derived`."""
        raise NotImplementedError

    def _test_samples(self, X: object) -> Samples:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        kernel, state = self.kernel_, vars(self)
        if is_frame(X):
            X = (kernel.in_order if isinstance(kernel, Kernel) else in_order)(X, self._column_names)
            # Wrong columns often bring missing values with them, and are the better thing to name.
            if has_columns(kernel, X):
                validate_data(self, standard(X), reset=False, skip_check_array=True)
            return validated(kernel, X)
        if has_columns(kernel, samples := validated(kernel, X)) and (
            "feature_names_in_" in state or state.get("n_features_in_") != samples.shape[1]
        ):
            validate_data(self, samples, reset=False, skip_check_array=True)
        return samples

    def _encode_test(self, X: object, resources: Resources) -> Encoding:
        return self._encode_checked(self._test_samples(X), resources)

    def _encode_checked(self, samples: Samples, resources: Resources) -> Encoding:
        rows = encode(self.kernel_, samples, resources)
        self._support().check_overlap(rows, resources)
        return rows

    def _columns(self, resources: Resources) -> Encoding:
        return self._support().encode(resources)

    @derived
    def _inspected(self, resources: Resources) -> Kept:
        return Kept(self._support(), self._columns(resources), {})

    # For `gramian.inspection`: X and the kept samples, as a prediction would compare them.
    def both_sides(self, X: object, resources: Resources) -> tuple[Encoded, Kept]:
        samples = self._test_samples(X)
        rows = Encoded(samples, self._encode_checked(samples, resources))
        return rows, self._inspected(resources)
