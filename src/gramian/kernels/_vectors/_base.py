"""What the kernels on dense and sparse vectors share."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from gramian._arrays import read_only, simd
from gramian._data import Copier, Samples, as_vectors, copy_of, is_fingerprint, is_table, plain_row
from gramian._gram import WIDE, Encoding, Form, Vectors
from gramian._runtime import Array, Resources, jit
from gramian.kernels._base import Kernel, Takes, has_hooks


class VectorKernel(Kernel):
    # Whether `_encode` takes long rows of float32, which saves a copy of twice their size.
    _reads_single: ClassVar[bool] = False

    @property
    def sample_kind(self) -> Takes:
        return "vectors"

    def check_samples(self, X: Any) -> Samples:
        wide = is_table(X) and X.shape[1] >= WIDE and self._reads_single
        X = as_vectors(X, keep_single=wide and not has_hooks(self))
        if self.positive_only and ((X.data if sp.issparse(X) else X) < 0).any():
            raise ValueError(f"Negative values in data passed to {self!r}, which needs X >= 0.")
        return X

    def _copier(self, readers: list[Any]) -> Copier:
        def copy(sample: Any) -> Any:
            if is_fingerprint(sample):
                return plain_row(sample)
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
    _reads_single = True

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
    elif n_features >= WIDE:
        means, squares = _row_moments(read_only(np.require(X, requirements=["C", "A"])))
        mean = (shares * means).sum() * n_features
        variance = (shares * (squares + n_features * (means - mean) ** 2)).sum()
    else:
        mean = (shares * X.sum(axis=1)).sum()
        centred = X - mean
        variance = (shares * np.einsum("ij,ij->i", centred, centred)).sum()
    # The rounding of the mean is all the variance that constant data has.
    return 0.0 if np.sqrt(variance) < 1e-15 * abs(mean) else variance


@jit
def _row_moments(X: Array) -> Array:
    """Each row's mean, and its sum of squares about that, in one pass over memory."""
    n_rows, n_features = X.shape
    whole = n_features - n_features % simd.DOUBLE_LANES
    out = np.empty((2, n_rows))
    for i in range(n_rows):
        start, mean = i * n_features, np.float64(X[i, 0])
        for _ in range(2):
            sums = squares = simd.splat(out, 0.0)
            for at in range(start, start + whole, simd.DOUBLE_LANES):
                value = simd.load_double(X, at) - mean
                sums, squares = sums + value, simd.fma(value, value, squares)
            total, square = simd.total(sums), simd.total(squares)
            for k in range(whole, n_features):
                total, square = total + (X[i, k] - mean), square + (X[i, k] - mean) ** 2
            mean += total / n_features
        out[0, i], out[1, i] = mean, square
    return out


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
