"""One-against-one: the kernel values of each pair of classes, and putting the pairs together.

As in LIBSVM, pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., a positive decision
favours the first class, and a sample's coefficient against class c is in row c of the
coefficient matrix, or row c − 1 if its own class comes before c.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from gramian._core import evaluate
from gramian._core.encoding import Encoding
from gramian._core.gram import Gram
from gramian._core.jit import Array
from gramian._core.matrix import Matrix
from gramian._core.threads import thread_count

# Above this cost in nanoseconds, sharing kernel values between pairs is worth copying them.
_SHARING_COST = 12.0
# With less work than this in all, counted in kernel values, threads would only wait for the GIL.
_THREADED_ENTRIES = 1e6


class Pairs:
    """The training sets of all pairs of classes, within one memory budget.

    `n_workers` pairs can be trained at once. A pair's cache doesn't depend on that number, so
    neither does the model.
    """

    def __init__(
        self, samples: Encoding, members: list[Array], cache_bytes: float, n_jobs: int | None
    ) -> None:
        self.samples, self.members, self.n_jobs = samples, members, n_jobs
        self.classes = list(itertools.combinations(range(len(members)), 2))
        sizes = sorted(len(ids) for ids in members)
        largest = 8.0 * (sizes[-1] + sizes[-2]) ** 2
        own = 8.0 * sum(size**2 for size in sizes)

        # A class's own block is the same in all its pairs.
        self.own_blocks = None
        if len(members) > 2 and samples.cost > _SHARING_COST and own + 1.5 * largest <= cache_bytes:
            classes = [samples.take(ids) for ids in members]
            self.own_blocks = [evaluate.matrix(each, each, n_jobs) for each in classes]
            for block in self.own_blocks:
                if block.size and not samples.threaded:
                    evaluate.check_symmetric(block, samples.kernel)
            cache_bytes, largest = cache_bytes - own, 1.5 * largest
        self.cache_bytes = cache_bytes

        self.n_workers = 1
        if samples.threaded and len(members) > 2 and len(samples) ** 2 > _THREADED_ENTRIES:
            n_threads = thread_count(n_jobs)
            # If only a few pairs fit, it is better for all the threads to work on one.
            if min(cache_bytes // largest, len(self.classes)) >= n_threads or not self._caches():
                self.n_workers = n_threads

    def _caches(self) -> bool:
        return self.own_blocks is not None or Gram.is_worth_caching(self.samples)

    def ids(self, pair: int) -> Array:
        return np.concatenate([self.members[label] for label in self.classes[pair]])

    def signs(self, pair: int) -> Array:
        return np.repeat([1.0, -1.0], [len(self.members[label]) for label in self.classes[pair]])

    def rows(self, pair: int) -> Array:
        """Where in the coefficient matrix each of the pair's samples has its coefficient."""
        first, second = self.classes[pair]
        return np.repeat([second - 1, first], [len(self.members[first]), len(self.members[second])])

    def gram(self, pair: int) -> Gram:
        if self.own_blocks is None:
            return Gram(self.samples.take(self.ids(pair)), self.cache_bytes, self.n_jobs)
        first, second = self.classes[pair]
        rows, columns = (self.samples.take(self.members[label]) for label in (first, second))
        cross = evaluate.matrix(rows, columns, self.n_jobs)
        values = np.block([[self.own_blocks[first], cross], [cross.T, self.own_blocks[second]]])
        return Gram(Matrix.of(self.samples.kernel, values), 0, self.n_jobs)


def _runs(n_classes: int) -> Iterator[tuple[int, slice]]:
    """Each class, with the pairs in which it comes first."""
    start = 0
    for first in range(n_classes - 1):
        yield first, slice(start, start := start + n_classes - 1 - first)


def pair_sums(by_class: list[Array]) -> Array:
    """Add each class's sums, one against each other class, into one column for each pair."""
    stacked = np.stack(by_class, axis=1)
    first, second = np.triu_indices(len(by_class), 1)
    return stacked[:, first, second - 1] + stacked[:, second, first]


def tally(values: Array, n_classes: int) -> Array:
    """For each class, the sum of its pairs' values, negated where it comes second."""
    sums = np.zeros((len(values), n_classes))
    for first, pairs in _runs(n_classes):
        sums[:, first] += values[:, pairs].sum(axis=1)
        sums[:, first + 1 :] -= values[:, pairs]
    return sums


def count_votes(decisions: Array, n_classes: int) -> Array:
    # A class comes second in as many pairs as its number, and wins those that aren't subtracted.
    return tally(decisions >= 0, n_classes) + np.arange(n_classes)
