"""What the kernels on dense and sparse vectors share."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._data import Copier, Samples, as_vectors, copy_of
from gramian._gram import Encoding, Form, Vectors
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Takes


class VectorKernel(Kernel):
    @property
    def sample_kind(self) -> Takes:
        return "vectors"

    def check_samples(self, X: Any) -> Samples:
        X = as_vectors(X)
        if self.positive_only and ((X.data if sp.issparse(X) else X) < 0).any():
            raise ValueError(f"Negative values in data passed to {self!r}, which needs X >= 0.")
        return X

    def _copier(self, readers: list[Any]) -> Copier:
        def copy(sample: Any) -> Any:
            is_array = hasattr(sample, "__array__") and not np.isscalar(sample)
            return np.array(sample) if is_array else copy_of(sample)

        return copy

    def _form(self) -> Form:
        raise NotImplementedError

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Vectors.from_matrix(self, self._form(), X)


class GammaKernel(VectorKernel):
    """A kernel whose `gamma` may be "auto" or "scale"."""

    gamma: float | str

    def _scale_gamma(self, variance: float, n_features: int) -> float:
        return 1 / (n_features * variance)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        if not isinstance(self.gamma, str):
            return self
        if self.gamma == "auto":
            return self._with(gamma=1 / X.shape[1])
        with np.errstate(all="ignore"):
            variance = _variance(X, weights)
            gamma = self._scale_gamma(variance, X.shape[1]) if variance else 1.0
        if not 0 < gamma < np.inf:
            raise ValueError(
                f"The variance of X is out of range for the kernel {self!r}. Scale the data."
            )
        return self._with(gamma=float(gamma))


def _variance(X: Samples, weights: Array | None) -> float:
    """The variance of all of X's entries together, in two passes so that a shift costs nothing."""
    n_rows, n_features = X.shape
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    shares = shares / n_features
    if sp.issparse(X):
        lengths = np.diff(X.indptr)
        values, stored = X.data[: X.nnz], np.repeat(shares, lengths)
        mean = (stored * values).sum()
        variance = (stored * (values - mean) ** 2).sum()
        variance += mean**2 * (shares * (float(n_features) - lengths)).sum()
    else:
        mean = (shares * X.sum(axis=1)).sum()
        centred = X - mean
        variance = (shares * np.einsum("ij,ij->i", centred, centred)).sum()
    # The rounding of the mean is all the variance that constant data has.
    return 0.0 if np.sqrt(variance) < 1e-15 * abs(mean) else variance


def scale_columns(X: Samples, factors: Array, what: str) -> Samples:
    if len(factors) != X.shape[1]:
        raise ValueError(f"{what} has {len(factors)} entries, but X has {X.shape[1]} features.")
    if sp.issparse(X):
        return as_vectors(sp.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape))
    return as_vectors(X * factors)


def numbers(values: Any, what: str) -> Array:
    """Read a parameter that is a list of numbers."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not len(array) or not np.isfinite(array).all():
        raise ValueError(f"{what} must be a non-empty list of finite numbers. Got {values!r}.")
    return array
