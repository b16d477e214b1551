"""Kernels with one scale a feature, which multiply their samples and then run the scalar loops."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._data import Samples
from gramian._gram import probes
from gramian._runtime import Array
from gramian.kernels._vectors._base import VectorKernel, numbers, scale_columns

# A column this many spreads from 0 would lose three digits of its differences to a product.
_FAR = 1e3


def per_feature(kernel: object, name: str, *, zero: bool = False) -> Array | None:
    """A parameter's values if it has one for each feature, and None if it has one for all."""
    value: Any = getattr(kernel, name)
    if np.isscalar(value):
        return None
    what = f"{type(kernel).__name__}'s {name}"
    values = numbers(value, what)
    if (values < 0).any() or not (zero or values.all()):
        wanted = "not be negative" if zero else "be positive"
        raise ValueError(f"{what} must {wanted}. Got {value!r}.")
    return values


class FeatureScales(VectorKernel):
    """A translation-invariant kernel, one of whose parameters may stretch each feature."""

    # Where columns that lie far from 0 are measured from. It changes only the rounding.
    _origin: Array | None = None

    def _stretch(self) -> tuple[str, Array] | None:
        """That parameter's name and each feature's factor, unless all features are alike."""
        return None

    def _stretched(self, X: Samples) -> Samples:
        if (stretch := self._stretch()) is None:
            return X
        name, factors = stretch
        return scale_columns(X, factors, f"{type(self).__name__}'s {name}")

    def _placed(self, X: Samples) -> Self:
        if self._origin is not None or self._stretch() is None or not X.shape[0]:
            return self
        rows = X[probes(X.shape[0])]
        if sp.issparse(rows):
            columns, counts = np.unique(rows.indices, return_counts=True)
            columns = columns[2 * counts > rows.shape[0]]
            rows = rows[:, columns].toarray()
        else:
            columns = np.arange(X.shape[1])
        middle = np.sort(rows, axis=0)[len(rows) // 2]
        far = np.abs(middle) / _FAR > np.median(np.abs(rows / 2 - middle / 2), axis=0)
        # A column of 0s and 1s has no spread by this measure, and nothing to gain.
        if not (far := far & (np.abs(middle) > _FAR)).any():
            return self
        origin = np.zeros(X.shape[1])
        origin[columns[far]] = middle[far]
        return self._with(_origin=origin)

    def _coordinates(self, X: Samples) -> Samples:
        """The samples in the space in which the kernel treats all features alike."""
        origin = self._origin
        if origin is not None and len(origin) == X.shape[1] and self._stretch() is not None:
            rows = np.zeros(X.shape[0], np.intp)
            X = X - (sp.csr_array(origin[None])[rows] if sp.issparse(X) else origin)
        return self._stretched(X)
