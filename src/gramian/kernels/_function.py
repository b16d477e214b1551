"""The encoding for kernels that are Python functions of two collections of samples."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramian._arrays import Ids
from gramian._data import Samples, as_samples, count, dense, find_missing, take
from gramian._gram import Encoding, Fill, check_finite
from gramian._runtime import Array

# Without a function for the diagonal, it is read off blocks of this size.
_DIAGONAL_BLOCK = 16


@dataclass(eq=False)
class FunctionOfSamples(Encoding):
    kernel: object
    samples: Samples
    gram: Callable[[Samples, Samples], object]
    diagonal: Callable[[Samples], object] | None = None
    cost: float = 20.0
    # All the samples, and the table's column that they are if they are one, for error messages.
    source: Samples = None
    column: str | None = None
    # What `gram` takes in place of the samples, if the kernel has parsed them.
    parsed: Samples = None
    threaded: bool = False
    trusted = False

    def __post_init__(self) -> None:
        if self.source is None:
            self.source = self.samples

    def __len__(self) -> int:
        return count(self.samples)

    def take(self, ids: Ids) -> Self:
        parsed = None if self.parsed is None else take(self.parsed, ids)
        return replace(self, samples=take(self.samples, ids), parsed=parsed)

    def parsed_by(self, parse: Callable[[Samples], object]) -> Self:
        with self._blaming_gaps(self):
            result = parse(self.samples)
        what = f"parse_samples of {self.kernel!r} must return an entry for each sample"
        try:
            parsed = as_samples(result)
        except ValueError:
            raise ValueError(
                f"{what}, in a list, an array, a sparse matrix or a data frame. "
                f"Got {type(result).__name__}."
            ) from None
        if count(parsed) != len(self):
            raise ValueError(f"{what}. Got {count(parsed)} for {len(self)} samples.")
        return replace(self, parsed=parsed)

    def _checked(self, result: object, shape: tuple[int, ...]) -> Array:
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
        return check_finite(values, self.kernel)

    @contextmanager
    def _blaming_gaps(self, *sides: "FunctionOfSamples") -> Iterator[None]:
        """A function may cope with missing values, so they are named only if it fails."""
        try:
            yield
        except (TypeError, ValueError, AttributeError) as error:
            for side in sides:
                if find_missing(side.samples) and (found := find_missing(side.source)):
                    column = side.column or found[1]
                    where = f"sample {found[0]}" + (f", column {column}" if column else "")
                    raise ValueError(
                        f"X has a missing value (None or NaN) in {where}, and the kernel "
                        f"{self.kernel!r} failed: {error}"
                    ) from error
            raise

    def _block(self, rows: Self, columns: Self) -> Array:
        X, Y = (side.samples if side.parsed is None else side.parsed for side in (rows, columns))
        with self._blaming_gaps(rows, columns):
            return self._checked(self.gram(X, Y), (len(rows), len(columns)))

    def diag(self) -> Array:
        if self.diagonal:
            with self._blaming_gaps(self):
                return self._checked(self.diagonal(self.samples), (len(self),))
        out = np.empty(len(self))
        for start in range(0, len(self), _DIAGONAL_BLOCK):
            some = self.take(slice(start, start + _DIAGONAL_BLOCK))
            out[start : start + _DIAGONAL_BLOCK] = self._block(some, some).diagonal()
        return out

    def index(self) -> Fill:
        return lambda rows, out: np.copyto(out, self._block(rows, self))
