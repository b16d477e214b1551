"""The samples whose fitted values are not kept up to date, and when to look at them again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gramian._runtime import Array

# The solver starts on at least so many samples, and each stage has this many times as many.
_FIRST_STAGE = 3000
_GROWTH = 4
# In nanoseconds: what waking costs besides its samples.
_WAKING_COST = 4e6


@dataclass
class Dormant:
    """Batches of samples, each with the coefficients that its fitted values are for."""

    patience: float
    changed: Array
    """Marks the coefficients that have changed since it was last woken."""
    woken_at: float = 0.0
    """The solver's effort at that time."""
    batches: list[tuple[Array, Array, Array]] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(samples) for samples, _, _ in self.batches)

    def add(self, samples: Array, coefficients: Array) -> None:
        if len(samples):
            support = np.flatnonzero(coefficients)
            self.batches.append((samples, support, coefficients[support]))

    def arrears(self, coefficients: Array) -> list[tuple[Array, Callable[[], Array]]]:
        """Each batch, with a function that gives the changes that it has missed."""

        def changes(support: Array, before: Array) -> Array:
            missed = coefficients.copy()
            missed[support] -= before
            return missed

        return [(samples, partial(changes, *known)) for samples, *known in self.batches]

    def is_due(self, effort: float, sample_cost: float, value_cost: float) -> bool:
        """Whether the solver's `effort` since it last woke is several times what waking costs."""
        affordable = (effort - self.woken_at) / self.patience - len(self) * sample_cost
        if not self.batches or affordable < _WAKING_COST:
            return False
        each = len(self) * value_cost + len(self.batches) * sample_cost
        return affordable > _WAKING_COST + each * int(np.count_nonzero(self.changed))

    def release(self, effort: float, present: Array) -> None:
        """Mark the samples as `present`, and forget them."""
        for samples, _, _ in self.batches:
            present[samples] = True
        self.batches, self.woken_at = [], effort
        self.changed[:] = False


def stages(size: int) -> list[Array]:
    """Random batches that make up all the samples, the largest first.

    A solution on a few samples tells, for little work, which of the others are far from the margin.
    """
    shuffled, batches = np.random.default_rng(0).permutation(size), []
    while size >= _GROWTH * _FIRST_STAGE:
        batches.append(np.sort(shuffled[size // _GROWTH : size]))
        size //= _GROWTH
    return [*batches, np.sort(shuffled[:size])]
