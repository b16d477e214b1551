"""Samples as a kernel has parsed them: the one thing that kernels and solvers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Self

import numpy as np

from gramian._arrays import Ids, times_transposed
from gramian._runtime import Array

Fill = Callable[[Any, Array], None]
Score = Callable[[Any], Array]

SINGLE_ROUNDING = 2.0**-24
SINGLE_RANGE = (1e-20, 1e20)
"""Float32 has room for kernel values, and for the sums behind them, well inside these bounds."""


class Encoding(ABC):
    """Samples, encoded by a resolved kernel, that can be compared with others encoded by it.

    An encoding never changes, and the functions that it returns may be called concurrently if it
    is `threaded`. Callers split the work, so no method needs to bound its own output.
    """

    kernel: object
    """What to name in an error message."""

    cost: float
    """Rough nanoseconds for one kernel value. It sizes tasks and decides what is worth caching."""

    threaded = True
    """Whether the work may run in several threads at once, and starts none of its own."""

    trusted = True
    """Whether k(x, y) is sure to equal k(y, x). False for a user's own code, which is checked."""

    collapses = False
    """Whether `scorer` takes about the same time however many samples are summed into it."""

    sweeps = False
    """Whether values are dear, and an index of a few samples is cheap and as quick as any.

    Training then computes each pair only once, and no whole rows if the encoding `collapses`.
    """

    bounded = False
    """Whether every value is sure to be finite, which saves a pass over each block."""

    counted: Sequence[object] | None = None
    """If the kernel counts what samples share, those whose letters may explain a 0. Not taken."""

    @property
    def fewest_columns(self) -> int:
        """How many columns repay the work that each row takes for each index."""
        return 0

    def counting(self, samples: Sequence[object]) -> Self:
        """The same encoding, known to be what a counting kernel made of these samples."""
        known = copy(self)
        known.counted = samples
        return known

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, ids: Ids) -> Self:
        """These samples, in this order, repeats allowed. A slice should cost nearly nothing."""

    @abstractmethod
    def diag(self) -> Array:
        """k(x, x) for each sample."""

    @abstractmethod
    def index(self) -> Fill:
        """Prepare these samples as columns, and return `fill(rows, out)`.

        That sets `out[i, j] = k(rows[i], self[j])`, where `rows` is not empty and `out` is
        C-contiguous, float32 or float64.
        """

    def scorer(self, weights: Array) -> Score:
        """Return `score(rows)`, which gives `k(rows, self) @ weights` for float64 2-D weights."""
        fill = self.index()
        transposed = np.array(weights.T, order="C")

        def score(rows: Encoding) -> Array:
            block = np.empty((len(rows), transposed.shape[1]))
            fill(rows, block)
            return times_transposed(block, transposed)

        return score

    def radial(self) -> tuple["Encoding", float] | None:
        """If the kernel is a function of distance: `Vectors` that give it, and a factor on them."""
        return None

    def single(self) -> tuple["Encoding", float]:
        """A version for training that may compute in float32, and its typical error.

        The error is relative to the largest kernel value. The version need only be right when
        compared with samples taken from itself.
        """
        return self, SINGLE_ROUNDING
