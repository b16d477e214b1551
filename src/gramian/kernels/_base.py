"""The kernel protocol."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from gramian._base import Saved, is_frame
from gramian._data import (
    Copier,
    Samples,
    as_samples,
    as_vectors,
    copy_of,
    count,
    dense,
    in_order,
    names_of,
    take,
)
from gramian._gram import Encoding, evaluate, squared_distances
from gramian._runtime import Array, Resources
from gramian.kernels import _overlap
from gramian.kernels._function import FunctionOfSamples

Takes = Literal["vectors", "objects", "any"]
Readers = Iterator[tuple["Kernel", list[int] | None]]

# That a handful of samples have the similarity 0 is an answer, and no sign of a mistake.
_FEWEST_PAIRS = 10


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
    # something to freeze. Other code calls `encode_samples` and `resolve_on`, which also respect a
    # subclass's public methods.

    # What a sample is. It decides how a column of a table is passed, and the estimator's tags.
    @property
    def sample_kind(self) -> Takes:
        return "any"

    # Whether k(x, y) is known to depend on x - y alone.
    @property
    def is_stationary(self) -> bool:
        return False

    # Whether negative features are refused.
    @property
    def positive_only(self) -> bool:
        return False

    # Whether it finds the columns of a frame by their names, so that the others don't matter.
    @property
    def _reads_by_name(self) -> bool:
        return False

    # Whether it counts what two samples share, so that 0 means that they share nothing.
    _counts = False

    # The columns of the frame that it was resolved on, if it was.
    _column_names: list[str] | None = None

    # NumPy's scalars defer to `__rmul__` instead of trying to make an array of a kernel.
    __array_ufunc__ = None

    def gram(self, X: Any, Y: Any) -> ArrayLike:
        """Return the matrix of k(x, y), with a row for each x in X and a column for each y in Y.

        X and Y arrive as the user passed them (array, CSR matrix, data frame or list), cut into
        blocks, and in one thread. A value must not depend on the other samples in its block.
        """
        resources = Resources.of()
        kernel = self._resolve(Y := self.check_samples(Y), None)
        return evaluate.matrix(
            kernel._encode(self.check_samples(X), resources),
            kernel._encode(Y, resources),
            resources,
        )

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """Return the float64 Gram matrix between X and Y, or X and itself.

        Parameters that depend on the data are resolved on Y. Frames' columns are matched by name.
        """
        resources = Resources.of()
        return evaluate.matrix(*self._encoded_pair(X, Y, resources), resources)

    def resolve(self, X: Any) -> Self:
        """Return a copy with the parameters that depend on the data frozen for X."""
        self._validate_params()
        return clone(self)._resolve(self.check_samples(X), None).knowing_columns(X)

    def diag(self, X: Any) -> Array:
        """Return k(x, x) for each x in X, without forming the matrix."""
        samples, _ = self._encoded_pair(X, None, Resources.of())
        if isinstance(samples, FunctionOfSamples) and overrides(self, "diag"):
            # The override has called this method, which must not call it back.
            samples.diagonal = None
        return evaluate.diagonal(samples)

    def matvec(self, X: Any, Y: Any, V: ArrayLike) -> Array:
        """Return `k(X, Y) @ V`, for a vector or matrix V, in bounded memory."""
        rows, columns = self._encoded_pair(X, Y, resources := Resources.of())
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
            return evaluate.Expansion(columns, weights[:, None])(rows, resources)[:, 0]
        return evaluate.Expansion(columns, weights)(rows, resources)

    def distance(self, X: Any, Y: Any = None) -> Array:
        """Return the distances in feature space, √(k(x, x) + k(y, y) − 2 k(x, y))."""
        resources = Resources.of()
        out = squared_distances(*self._encoded_pair(X, Y, resources), resources)
        return np.sqrt(np.maximum(out, 0, out=out), out=out)

    def __add__(self, other: object) -> "Kernel":
        from gramian.kernels._compose import Sum

        return Sum._join(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: object) -> "Kernel":
        # The built-in `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, other: object) -> "Kernel":
        from gramian.kernels._compose import Product, Scaled

        if isinstance(other, Kernel):
            return Product._join(self, other)
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def check_samples(self, X: Any) -> Samples:
        """Validate X, and return it in the container that the other private methods take."""
        return as_vectors(X) if self.sample_kind == "vectors" else as_samples(X)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        """Freeze parameters as if sample i occurred `weights[i]` times. May return `self`."""
        return self

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        raise NotImplementedError(f"{type(self).__name__} must define the method gram(X, Y).")

    def resolve_on(self, X: Samples, weights: Array | None) -> Self:
        self._validate_params()
        return self.resolve(X) if overrides(self, "resolve") else self._resolve(X, weights)

    def encode_samples(self, X: Samples, resources: Resources) -> Encoding:
        if not overrides(self, "gram"):
            return (
                _overlap.mark(self._encode(X, resources), X)
                if self._counts
                else self._encode(X, resources)
            )
        return FunctionOfSamples(self, X, self.gram, self.diag if overrides(self, "diag") else None)

    def _encoded_pair(self, X: Any, Y: Any, resources: Resources) -> tuple[Encoding, Encoding]:
        alone = Y is None or Y is X
        Y = self.in_order(X if alone else Y, self._column_names)
        samples = self.check_samples(Y)
        kernel = self.resolve_on(samples, None)
        columns = kernel.encode_samples(samples, resources)
        if alone:
            return columns, columns
        rows = kernel.encode_samples(
            self.check_samples(self.in_order(X, names_of(Y) or self._column_names)), resources
        )
        if _overlap.counts(rows):
            _overlap.Overlap(
                count(samples),
                lambda ids, resources: (
                    columns
                    if len(ids) == len(columns)
                    else kernel.encode_samples(take(samples, ids), resources)
                ),
            ).check(rows, resources, fewest_pairs=_FEWEST_PAIRS)
        return rows, columns

    def knowing_columns(self, X: Any) -> Self:
        return self._with(_column_names=names_of(X)) if is_frame(X) else self

    def in_order(self, X: Any, names: list[str] | None) -> Any:
        """X, with its columns as in the frame that had these names."""
        if (
            names is None
            or self._reads_by_name
            or (self.sample_kind == "objects" and len(names) == 1)
        ):
            return X
        return in_order(X, names)

    def _readers(self, X: Samples) -> Readers:
        """The kernels in this one that read samples themselves, and the columns if not all."""
        yield self, None

    def _copier(self, readers: list[Any]) -> Copier:
        """How to copy a sample into a plain form, for kernels that all share this method."""
        return copy_of

    def _with(self, **parameters: Any) -> Self:
        """A shallow copy with other values for some parameters."""
        kernel = object.__new__(type(self))
        kernel.__dict__.update(self.__dict__, **parameters)
        return kernel


def overrides(kernel: Kernel, method: str) -> bool:
    """Whether a user's subclass has written one of the public methods."""
    return getattr(type(kernel), method) is not getattr(Kernel, method)


class FunctionKernel(Kernel):
    """A kernel with a user's function among its parameters."""

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would fail on a callable that can't be copied, such as one with a lock.
        return type(self)(
            **{
                name: clone(value) if isinstance(value, Kernel) else copy_of(value)
                for name, value in self.get_params(deep=False).items()
            }
        )
