"""One-against-one: the kernel values of each pair of classes, and putting the pairs together.

As in LIBSVM, pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., a positive decision
favours the first class, and a sample's coefficient against class c is in row c of the
coefficient matrix, or row c − 1 if its own class comes before c.
"""

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._gram import Encoding, LazyGram, Matrix, evaluate
from gramian._runtime import Array, Resources

# Above this cost in nanoseconds, sharing kernel values between pairs is worth copying them.
SHARING_COST = 12.0
# With less work than this in the whole matrix, threads would only wait for the GIL.
_THREADED_WORK = 5e5


class Pairs:
    """The training sets of all pairs of classes, within one memory budget.

    `n_workers` pairs can be trained at once. A pair's cache doesn't depend on that number, so
    neither does the model.
    """

    def __init__(
        self, samples: Encoding, members: list[Array], cache_bytes: float, resources: Resources
    ) -> None:
        self.samples, self.members, self.resources = samples, members, resources
        sizes = sorted(len(ids) for ids in members)
        pair_bytes = 8.0 * (sizes[-1] + sizes[-2]) ** 2
        own_bytes = 8.0 * sum(size**2 for size in sizes)

        # A class's own block is the same in all its pairs.
        self.own_blocks = None
        if (
            len(members) > 2
            and samples.cost > SHARING_COST
            and own_bytes + 1.5 * pair_bytes <= cache_bytes
        ):
            self.own_blocks = [
                evaluate.training_matrix(samples.take(ids), resources) for ids in members
            ]
            cache_bytes, pair_bytes = cache_bytes - own_bytes, 1.5 * pair_bytes
        self.cache_bytes = cache_bytes

        self.n_workers = n_threads = (
            threads_across_pairs(samples, resources) if len(members) > 2 else 1
        )
        # If only a few pairs fit, it is better for all the threads to work on one.
        if LazyGram.is_worth_caching(samples) and n_threads * pair_bytes > cache_bytes:
            self.n_workers = 1

    def gram(self, first: int, second: int) -> LazyGram:
        """The first class's samples come first."""
        ids = [self.members[first], self.members[second]]
        if self.own_blocks is None:
            return LazyGram(
                self.samples.take(np.concatenate(ids)), self.resources.with_cache(self.cache_bytes)
            )
        cross = evaluate.matrix(
            self.samples.take(ids[0]), self.samples.take(ids[1]), self.resources
        )
        values = np.block([[self.own_blocks[first], cross], [cross.T, self.own_blocks[second]]])
        return LazyGram(Matrix.of(self.samples.kernel, values), self.resources.with_cache(0))


def threads_across_pairs(samples: Encoding, resources: Resources) -> int:
    worthwhile = samples.threaded and len(samples) ** 2 * samples.cost > _THREADED_WORK
    return resources.n_threads if worthwhile else 1


@cache
def all_pairs(n_classes: int) -> tuple[Array, Array]:
    """Each pair's first and second class."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def pair_number(first: Any, second: Any, n_classes: int) -> Any:
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def pair_sums(by_class: list[Array]) -> Array:
    """Add each class's sums, one against each other class, into one column for each pair."""
    stacked = np.stack(by_class, axis=1)
    first, second = all_pairs(len(by_class))
    return stacked[:, first, second - 1] + stacked[:, second, first]


@cache
def _sides(n_classes: int) -> sp.csc_array:
    """A column for each pair, with 1 at its first class and −1 at its second."""
    classes = np.column_stack(all_pairs(n_classes)).ravel()
    signs = np.resize([1.0, -1.0], len(classes))
    return sp.csc_array((signs, classes, np.arange(0, len(classes) + 1, 2)))


def tally(values: Array, n_classes: int) -> Array:
    """For each class, the sum of its pairs' values, negated where it comes second."""
    return np.ascontiguousarray((_sides(n_classes) @ values.T).T)


def count_votes(decisions: Array, n_classes: int) -> Array:
    # A class comes second in as many pairs as its number, and wins those that aren't subtracted.
    return tally(decisions >= 0, n_classes) + np.arange(n_classes)
