"""The kernel between objects that are made of parts."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._base import BOOLEAN, CALLABLE, is_frame
from gramian._data import (
    Copier,
    Samples,
    as_samples,
    copy_of,
    count,
    each,
    holds_vector,
    in_order,
    names_of,
    take,
)
from gramian._gram import Bags, Encoding
from gramian._runtime import Array, Resources
from gramian.kernels._base import FunctionKernel, Kernel, Takes
from gramian.kernels._kept import common_copier


def _listed(parts: Any) -> list[Any]:
    if sp.issparse(parts):
        return each(sp.csr_array(parts))
    return (
        each(as_samples(parts)) if is_frame(parts) or hasattr(parts, "to_pylist") else list(parts)
    )


class Convolution(FunctionKernel):
    """k(x, y) = Σ_w Σ_w′ kernel(w, w′), over the parts w of x and w′ of y.

    A value costs one of the inner kernel for each pair of parts. An object with no parts has
    the value 0 with everything.

    Parameters
    ----------
    kernel : Kernel
        The kernel between parts. One on vectors also takes parts that are plain numbers.
    parts : callable, default=None
        Takes an object and returns its parts. By default an object is the collection of its
        parts: a set, a list (where repeats count), or a matrix of rows.
    average : bool, default=False
        Divide by the number of pairs.

    Examples
    --------
    >>> from gramian.kernels import Convolution, Linear, Pairwise
    >>> Convolution(Linear())([{1, 2}], [{3}, set()])
    array([[9., 0.]])
    >>> Convolution(Pairwise(str.__eq__), parts=str.split)(["to be or not to be"], ["be quick"])
    array([[2.]])
    """

    _constraints = {"kernel": [Kernel], "parts": [CALLABLE, None], "average": [BOOLEAN]}

    # The columns of the frames of parts that it was resolved on, if it was.
    _part_columns: list[str] | None = None

    def __init__(
        self,
        kernel: Kernel,
        *,
        parts: Callable[[Any], Iterable[Any]] | None = None,
        average: bool = False,
    ) -> None:
        self.kernel = kernel
        self.parts = parts
        self.average = average

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def _copier(self, readers: list[Self]) -> Copier:
        if any(reader.parts for reader in readers):
            return copy_of

        def copy(sample: object) -> object:
            if isinstance(sample, str | bytes | set | frozenset) or sp.issparse(sample):
                return copy_of(sample)
            if isinstance(sample, np.ndarray) and not sample.dtype.hasobject:
                return np.array(sample)
            if not isinstance(sample, Iterable) or not (
                parts := _listed(in_order(sample, self._part_columns))
            ):
                return [] if isinstance(sample, Iterable) else copy_of(sample)
            inner = [one for reader in readers for one in reader.kernel.sample_readers(parts)]
            if any(reader.columns is not None for reader in inner):
                return copy_of(parts)
            return list(map(common_copier(inner), parts))

        return copy

    def _split(self, X: Samples, columns: list[str] | None) -> tuple[Samples | None, Array]:
        """All the parts in a row, if there are any, and how many each object has."""
        parts: list[Any] = []
        sizes = []
        for position, sample in enumerate(each(X)):
            own = self.parts(sample) if self.parts else sample
            if not isinstance(own, Iterable):
                raise ValueError(
                    f"{self!r} needs a collection of parts for each sample, but got "
                    f"{type(own).__name__} for sample {position}."
                )
            own = _listed(in_order(own, columns))
            parts += own
            sizes.append(len(own))
        counts = np.array(sizes, np.int64)
        if not parts:
            return None, counts
        if self.kernel.sample_kind == "vectors" and all(map(sp.issparse, parts)):
            return self.kernel.check_samples(sp.vstack(parts, format="csr")), counts
        if self.kernel.sample_kind == "vectors" and not holds_vector(parts[0]):
            parts = [[part] for part in parts]
        return self.kernel.check_samples(parts), counts

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        frozen: dict[str, object] = {}
        if (columns := self._part_columns) is None and count(X):
            first = each(take(X, slice(1)))[0]
            if columns := names_of(self.parts(first) if self.parts else first) or None:
                frozen["_part_columns"] = columns
        parts, sizes = self._split(X, columns)
        if parts is not None:
            weights = None if weights is None else np.repeat(weights, sizes)
            frozen["kernel"] = self.kernel.resolve_on(parts, weights)
        return self._with(**frozen)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        parts, sizes = self._split(X, self._part_columns)
        # If the kernel was resolved on objects without parts, its own parameters are still open.
        encoded = (
            None
            if parts is None
            else self.kernel.resolve_on(parts, None).encode_samples(parts, resources)
        )
        scales = 1 / np.maximum(sizes, 1) if self.average else np.ones(len(sizes))
        cost = 1 if encoded is None else (encoded.cost + 2) * max(sizes.mean(), 1) ** 2
        return Bags(self, encoded, np.cumsum(sizes) - sizes, sizes, scales, cost)
