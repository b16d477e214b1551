"""What the fitted estimators share: the samples that they keep, and sums over those."""

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from gramian._base import ARRAY_LIKE, GAMMA, NON_NEGATIVE, POSITIVE_COUNT, RANDOM_STATE, derived
from gramian._data import Samples
from gramian._estimator import KernelModel, Support, is_precomputed
from gramian._gram import Encoding, Origin, Projection, moved
from gramian._runtime import Array, Resources
from gramian.approximation._steps import Seed, as_table
from gramian.kernels import Kernel, Pairwise


def output_dtype(X: object) -> type:
    """float32 for samples that are all float32, and float64 for any others."""
    if nw.dependencies.is_into_dataframe(X):
        dtypes = nw.from_native(X).schema.dtypes()
    else:
        dtypes = [getattr(X, "dtype", None)]
    return np.float32 if all(str(dtype).lower() == "float32" for dtype in dtypes) else np.float64


def project(projection: Projection, rows: Encoding, dtype: type, resources: Resources) -> Array:
    """Landmark features, with their product in float32 too where that is accurate."""
    single = dtype is np.float32 and not is_precomputed(rows.kernel)
    return projection(rows, resources, dtype, single and projection.suits_single)


class LowRankModel(KernelModel):
    """Takes kernel parameters as `sklearn.metrics.pairwise_kernels` does."""

    random_state: Seed

    _constraints = {
        "gamma": [*GAMMA, ARRAY_LIKE, None],
        "degree": [NON_NEGATIVE],
        "kernel_params": [dict, None],
        "n_centers": [POSITIVE_COUNT, None],
        "random_state": RANDOM_STATE,
    }

    def _test_samples(self, X: object) -> Samples:
        # `kernel` may have been set to something else since the fit.
        if isinstance(X, list) and {"n_features_in_", "kernel_params"} <= vars(self).keys():
            plain = isinstance(self.kernel_, Pairwise) or not isinstance(self.kernel_, str | Kernel)
            X = as_table(X) if plain else X
        return super()._test_samples(X)

    def _kept(self, samples: Samples, positions: Array) -> Support:
        return Support(self.kernel_, samples, positions, getattr(self, "n_features_in_", 0))


class KeepsSamples(LowRankModel):
    """Predicts from the training samples at `support_`, which are kept as `X_fit_`."""

    X_fit_: Samples
    support_: Array

    @derived
    def _support(self) -> Support:
        return self._kept(self.X_fit_, self.support_)

    @derived
    def _columns(self, resources: Resources) -> Encoding:
        return super()._columns(resources)

    def _times(self, name: str, rows: Encoding, resources: Resources, upper: bool = False) -> Array:
        """The kernel values against the kept samples, times the field of this name."""
        if name not in self._derived:
            weights = getattr(self, name)
            weights = weights[:, None] if weights.ndim == 1 else weights
            self._derived[name] = Projection(self._columns(resources), weights, upper)
        return self._derived[name](rows, resources)


class Centring(KeepsSamples):
    """For a method that centres the samples in feature space, and so may move them first."""

    _origin: Origin

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and self.__sklearn_is_fitted__():
            self._origin = []

    def _encode_checked(self, samples: Samples, resources: Resources) -> Encoding:
        return moved(super()._encode_checked(samples, resources), self._origin)

    @derived
    def _columns(self, resources: Resources) -> Encoding:
        return moved(self._support().encode(resources), self._origin)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LowRankModel):
    _n_features_out: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LandmarkMap(Transformer):
    """The features k(x, components_) @ normalization_.T."""

    components_: Samples
    normalization_: Array

    def _projection(self, resources: Resources) -> Projection:
        """Mark it `derived`."""
        raise NotImplementedError

    def transform(self, X: object) -> Array:
        """Return the features: float32 for float32 input, and otherwise float64.

        For "precomputed", X has the kernel values against all the training samples, of which
        only the landmarks' columns are used.
        """
        resources = Resources.of(self.n_jobs)
        rows = self._encode_test(X, resources)
        return project(self._projection(resources), rows, output_dtype(X), resources)
