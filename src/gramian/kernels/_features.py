"""Kernels that are inner products of sparse features, and the transformer that shows those."""

import numpy as np

from gramian._arrays import SparseRows
from gramian._data import Samples
from gramian._gram import Dot, Encoding, Form, Vectors, check_finite, self_overlaps
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Takes


def inverse_roots(squares: Array) -> Array:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


class FeatureKernel(Kernel):
    """A kernel on objects that is the inner product of their explicit features."""

    normalize: bool
    _counts = True

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def _features(self, X: Samples) -> SparseRows:
        """The features before normalisation: float64 values under sorted int64 content keys.

        The rows lie end to end and fill their arrays, as `count_keys` leaves them.
        """
        raise NotImplementedError

    def _feature_names(self, X: Samples, keys: Array) -> list[str]:
        """A name for each of these ascending keys, all of which occur in `_features(X)`."""
        raise NotImplementedError

    def _scaled_features(self, X: Samples) -> SparseRows:
        rows = self._features(X)
        if not self.normalize:
            return rows
        scales = inverse_roots(check_finite(self_overlaps(Dot(), rows), self))
        return rows._replace(values=rows.values * np.repeat(scales, rows.stops - rows.starts))

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Vectors.from_rows(self, Form(Dot()), self._scaled_features(X), None)
