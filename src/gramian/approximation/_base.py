"""What the transformers share, and what the estimators with `n_centers` do."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from gramian._base import warn
from gramian._data import Samples, count, dense
from gramian._estimator import KernelEstimator, PairwiseNames, Tasks, check_targets
from gramian._gram import Encoding, Origin, Projection, centred, evaluate, moved
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.lowrank import CLEARLY_NEGATIVE, Basis, rounding

# Places in the data, spaced unevenly so that no period in it can make them alike.
_PROBES = np.arange(16) * (5**0.5 - 1) / 2 % 1
_FEW_ROUNDINGS = 1000


def output_dtype(X: Any) -> type:
    """float32 for samples that are all float32, and float64 for any others."""
    if nw.dependencies.is_into_dataframe(X):
        dtypes = nw.from_native(X).schema.dtypes()
    else:
        dtypes = [getattr(X, "dtype", None)]
    return np.float32 if all(str(dtype).lower() == "float32" for dtype in dtypes) else np.float64


def warn_indefinite(kernel: object, consequence: str) -> None:
    warn(f"The kernel {kernel!r} is indefinite on this data, so {consequence}.", UserWarning)


def warn_unused(name: str, value: object, reason: str) -> None:
    warn(f"{name}={value!r} has no effect {reason}.", UserWarning)


def check_outputs(estimator: object, y: Any, n_samples: int) -> Array:
    """One column of targets as a vector, or several as a matrix."""
    table = None if y is None else np.asarray(dense(y))
    if table is None or table.ndim != 2 or not table.shape[1]:
        return check_targets(estimator, table, n_samples)
    return np.column_stack([check_targets(estimator, column, n_samples) for column in table.T])


def draw_basis(
    samples: Encoding, n_centers: int, rng: np.random.RandomState, resources: Resources
) -> Basis:
    """Draw centres uniformly: the ones that `Nystroem` draws from the same seed."""
    return checked_basis(samples, rng.permutation(len(samples))[:n_centers], resources)


def checked_basis(samples: Encoding, centers: Array, resources: Resources) -> Basis:
    basis = Basis(samples, centers, resources)
    if basis.deficit > CLEARLY_NEGATIVE:
        warn_indefinite(samples.kernel, f"only {len(basis)} of the centres could be used")
    return basis


class KeepsSamples(KernelEstimator):
    """Predicts from the training samples at `support_`, which are kept as `X_fit_`."""

    X_fit_: Samples
    support_: Array

    def _kept_attributes(self, samples: Samples, support: Array) -> dict[str, Any]:
        return {"support_": support, "X_fit_": self._kept_samples(samples, support), "_derived": {}}

    def _projection(self, name: str, upper: bool = False) -> Projection:
        """The kernel values against the kept samples, times the attribute of this name."""
        if name not in self._derived:
            if "support" not in self._derived:
                self._derived["support"] = self._encode_kept(self.X_fit_, self.support_)
            weights = getattr(self, name)
            weights = weights[:, None] if weights.ndim == 1 else weights
            self._derived[name] = Projection(self._derived["support"], weights, upper)
        return self._derived[name]


class Centring(KeepsSamples):
    """For a method that centres the samples in feature space, and so may move them first."""

    _origin: Origin

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and self.__sklearn_is_fitted__():
            self._origin = []

    def _centre(self, samples: Encoding) -> Encoding:
        samples, self._origin = centred(samples)
        _warn_if_alike(samples, self.kernel_)
        return samples

    def _encode_test(self, X: Any) -> Encoding:
        return moved(super()._encode_test(X), self._origin)

    def _encode_kept(self, samples: Samples, positions: Array) -> Encoding:
        return moved(super()._encode_kept(samples, positions), self._origin)


def _warn_if_alike(samples: Encoding, kernel: object) -> None:
    """Warn if centring would leave little but rounding, as it can of a precomputed matrix."""
    some = samples.take(np.unique((_PROBES * len(samples)).astype(np.intp)))
    block = evaluate.matrix(some, some, SERIAL)
    means = block.mean(axis=0)
    left = np.abs(block - means - means[:, None] + means.mean()).max()
    if np.ptp(block) and left < _FEW_ROUNDINGS * rounding(samples) * np.abs(block).max():
        warn(
            f"The kernel {kernel!r} tells these samples apart by little more than its rounding, "
            "so the result may be far off. Centre and scale the data before computing the kernel.",
            UserWarning,
        )


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PairwiseNames):
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _encode_all(self, samples: Samples) -> Encoding:
        return self._encode_training(samples, np.ones(count(samples)))[0]


class LandmarkMap(Transformer):
    """The features k(x, components_) @ normalization_.T."""

    components_: Samples
    normalization_: Array

    def _make_projection(self) -> Projection:
        raise NotImplementedError

    def _features(self, rows: Encoding, dtype: type) -> Array:
        if "projection" not in self._derived:
            self._derived["projection"] = self._make_projection()
        projection = self._derived["projection"]
        single = dtype is np.float32 and not isinstance(self.kernel_, str)
        return projection(
            rows, Resources.of(self.n_jobs), dtype, single and projection.suits_single
        )

    def transform(self, X: Any) -> Array:
        """Return the features: float32 for float32 input, and otherwise float64.

        For "precomputed", X has the kernel values against all the training samples, of which
        only the landmarks' columns are used.
        """
        return self._features(self._encode_test(X), output_dtype(X))


def follow(steps: Iterator[None], tasks: Tasks, attributes: Any) -> bool:
    """Take the steps, and return whether a callback stopped them."""
    return any(tasks.step("pivots", attributes) for _ in steps)
