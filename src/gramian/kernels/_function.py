"""The encoding for kernels that are Python functions of two collections of samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gramian._core.encoding import Encoding, Fill, Ids
from gramian._core.jit import Array
from gramian.kernels._samples import Samples, count, dense, take

# Without a function for the diagonal, it is read off blocks of this size.
_DIAGONAL_BLOCK = 16


@dataclass(eq=False)
class FunctionOfSamples(Encoding):
    kernel: object
    samples: Samples
    gram: Callable[[Samples, Samples], Any]
    diagonal: Callable[[Samples], Any] | None = None
    cost: float = 20.0
    threaded = False

    def __len__(self) -> int:
        return count(self.samples)

    def take(self, ids: Ids) -> Self:
        return replace(self, samples=take(self.samples, ids))

    def _checked(self, result: Any, shape: tuple[int, ...]) -> Array:
        try:
            values = np.asarray(dense(result))
            values = values.astype(np.float64, casting="same_kind", copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The kernel {self.kernel!r} must return real numbers.") from error
        if values.shape != shape:
            raise ValueError(
                f"The kernel {self.kernel!r} returned shape {values.shape} where {shape} was "
                "expected. It takes two collections of samples and returns the matrix between "
                "them; wrap a function of two single samples in gramian.kernels.Pairwise."
            )
        return values

    def _block(self, rows: "FunctionOfSamples") -> Array:
        return self._checked(self.gram(rows.samples, self.samples), (len(rows), len(self)))

    def diag(self) -> Array:
        if self.diagonal:
            return self._checked(self.diagonal(self.samples), (len(self),))
        out = np.empty(len(self))
        for start in range(0, len(self), _DIAGONAL_BLOCK):
            some = self.take(slice(start, start + _DIAGONAL_BLOCK))
            out[start : start + _DIAGONAL_BLOCK] = some._block(some).diagonal()
        return out

    def index(self) -> Fill:
        return lambda rows, out: np.copyto(out, self._block(rows))
