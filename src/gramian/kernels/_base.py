"""The kernel protocol."""

from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from gramian._base.saved import Saved
from gramian._core import evaluate
from gramian._core.encoding import Encoding
from gramian._core.jit import Array
from gramian.kernels._function import FunctionOfSamples
from gramian.kernels._samples import Samples, as_samples, as_vectors, dense

Takes = Literal["vectors", "objects", "any"]


class Kernel(Saved):
    """A similarity k(x, y) between samples of any kind.

    To define a kernel, subclass this and write `gram`. Parameters follow scikit-learn's rule:
    `__init__` stores each under its own name and does nothing else. A subclass may also override
    `diag`, if it can be computed more quickly, and `resolve`, if a parameter depends on the data.
    A translation-invariant one may write `spectrum`, for `RandomFourierFeatures`.

    Kernels combine as `a + b`, `a * b` and `2.0 * a`. Use never changes one.

    Examples
    --------
    >>> from gramian.kernels import Kernel
    >>> class SharedLetters(Kernel):
    ...     def gram(self, X, Y):
    ...         return [[len(set(x) & set(y)) for y in Y] for x in X]
    >>> SharedLetters()(["kernel", "trick"])
    array([[5., 2.],
           [2., 5.]])
    """

    # The library's own kernels write `_encode` in place of `gram`, and `_resolve` if they have
    # something to freeze. Other code calls `_encoded` and `_resolved`, which also respect a
    # subclass's public methods.

    # What a sample is. It decides how a column of a table is passed, and the estimator's tags.
    @property
    def _takes(self) -> Takes:
        return "any"

    # Whether k(x, y) is known to depend on x - y alone.
    @property
    def _stationary(self) -> bool:
        return False

    # Whether negative features are refused.
    @property
    def _positive_only(self) -> bool:
        return False

    # NumPy's scalars defer to `__rmul__` instead of trying to make an array of a kernel.
    __array_ufunc__ = None

    def gram(self, X: Any, Y: Any) -> ArrayLike:
        """Return the matrix of k(x, y), with a row for each x in X and a column for each y in Y.

        X and Y arrive as the user passed them (array, CSR matrix, data frame or list), cut into
        blocks, and in one thread. A value must not depend on the other samples in its block.
        """
        kernel = self._resolve(Y := self._samples(Y), None)
        return evaluate.matrix(kernel._encode(self._samples(X)), kernel._encode(Y))

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """Return the float64 Gram matrix between X and Y, or X and itself.

        Parameters that depend on the data are resolved on Y.
        """
        return evaluate.matrix(*self._encoded_pair(X, Y))

    def resolve(self, X: Any) -> Self:
        """Return a copy with the parameters that depend on the data frozen for X."""
        self._validate_params()
        return clone(self)._resolve(self._samples(X), None)

    def diag(self, X: Any) -> Array:
        """Return k(x, x) for each x in X, without forming the matrix."""
        samples, _ = self._encoded_pair(X, None)
        if isinstance(samples, FunctionOfSamples) and self._overrides("diag"):
            # The override has called this method, which must not call it back.
            samples.diagonal = None
        return _diagonal(samples)

    def matvec(self, X: Any, Y: Any, V: ArrayLike) -> Array:
        """Return `k(X, Y) @ V`, for a vector or matrix V, in bounded memory."""
        rows, columns = self._encoded_pair(X, Y)
        weights = check_array(
            dense(V),
            dtype=np.float64,
            ensure_2d=False,
            ensure_min_samples=0,
            input_name="V",
        )
        if len(weights) != len(columns):
            raise ValueError(f"V has {len(weights)} rows, but Y has {len(columns)} samples.")
        if weights.ndim == 1:
            return evaluate.Expansion(columns, weights[:, None])(rows)[:, 0]
        return evaluate.Expansion(columns, weights)(rows)

    def distance(self, X: Any, Y: Any = None) -> Array:
        """Return the distances in feature space, √(k(x, x) + k(y, y) − 2 k(x, y))."""
        rows, columns = self._encoded_pair(X, Y)
        out = evaluate.matrix(rows, columns)
        if rows is columns:
            left = right = out.diagonal().copy()
        else:
            left, right = _diagonal(rows), _diagonal(columns)
        out *= -2
        for row, own in zip(out, left, strict=True):
            row += own + right
        return np.sqrt(np.maximum(out, 0, out=out), out=out)

    def __add__(self, other: object) -> "Kernel":
        from gramian.kernels._algebra import Sum

        return Sum._join(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: object) -> "Kernel":
        # The built-in `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, other: object) -> "Kernel":
        from gramian.kernels._algebra import Product, Scaled

        if isinstance(other, Kernel):
            return Product._join(self, other)
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def _samples(self, X: Any) -> Samples:
        """Validate X, and return it in the container that the other private methods take."""
        return as_vectors(X) if self._takes == "vectors" else as_samples(X)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        """Freeze parameters as if sample i occurred `weights[i]` times. May return `self`."""
        return self

    def _encode(self, X: Samples) -> Encoding:
        raise NotImplementedError(f"{type(self).__name__} must define the method gram(X, Y).")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Kernel, method)

    def _resolved(self, X: Samples, weights: Array | None) -> Self:
        self._validate_params()
        return self.resolve(X) if self._overrides("resolve") else self._resolve(X, weights)

    def _encoded(self, X: Samples) -> Encoding:
        if not self._overrides("gram"):
            return self._encode(X)
        return FunctionOfSamples(self, X, self.gram, self.diag if self._overrides("diag") else None)

    def _encoded_pair(self, X: Any, Y: Any) -> tuple[Encoding, Encoding]:
        samples = self._samples(X if Y is None else Y)
        kernel = self._resolved(samples, None)
        columns = kernel._encoded(samples)
        return columns if Y is None or Y is X else kernel._encoded(self._samples(X)), columns

    def _with(self, **parameters: Any) -> Self:
        """A shallow copy with other values for some parameters."""
        kernel = object.__new__(type(self))
        kernel.__dict__.update(self.__dict__, **parameters)
        return kernel


def _diagonal(samples: Encoding) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return evaluate.check_finite(samples.diag(), samples.kernel)
