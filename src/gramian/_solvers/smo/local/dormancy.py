"""The samples whose fitted values are not kept up to date, and when to look at them again."""

from dataclasses import dataclass, field

import numpy as np

from gramian._gram import NearGram
from gramian._runtime import Array

# The solver starts on at least so many samples, and each stage has this many times as many.
_FIRST_STAGE = 3000
_GROWTH = 4
# In nanoseconds: what waking costs besides kernel values, for each sample and in all.
_SAMPLE_COST = 150
_WAKING_COST = 3e6


@dataclass
class Dormant:
    """Batches of samples, each with the coefficients that its fitted values are for."""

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

    def catch_up(
        self, near: NearGram, coefficients: Array, negligible: float, fitted: Array
    ) -> None:
        for samples, support, before in self.batches:
            changes = coefficients.copy()
            changes[support] -= before
            near.add_product(samples, changes, negligible, fitted)

    def least_cost(self) -> float:
        """Of waking, in rough nanoseconds."""
        return len(self) * _SAMPLE_COST + _WAKING_COST if self.batches else np.inf

    def cost(self, value_cost: float) -> float:
        return self.least_cost() + len(self) * value_cost * np.count_nonzero(self.changed)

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
