"""LIBSVM's layout of a one-against-one model, and putting its pairs together.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., a positive decision favours the first
class, and a sample's coefficient against class c is in row c of the coefficient matrix, or row
c − 1 if its own class comes before c. Support vectors go class by class, `n_support` of each.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from gramian._arrays import DOUBLE_LANES, simd, weighted_sums
from gramian._data import Samples, dense
from gramian._gram import Encoding, Expansion, Fill, Matrix, evaluate
from gramian._runtime import Array, Resources, helper, jit

# From so many classes on, a vector of sums against other classes has few idle lanes.
_MANY_CLASSES = 24
# In nanoseconds: the calls that an expansion takes, however few its rows.
_CALL_COST = 1e4
_TILE_ENTRIES = 1 << 18
# A decision whose terms add up to more than this may lose 10⁻⁷ to a plain sum.
_CANCELLING = 1e9


@cache
def all_pairs(n_classes: int) -> tuple[Array, Array]:
    """Each pair's first and second class."""
    first, second = np.triu_indices(n_classes, 1)
    return first, second


def pair_number(first: int, second: Array, n_classes: int) -> Array:
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def _groups(n_support: Array) -> list[slice]:
    """Each class's support vectors, or all of them if there is just one decision function."""
    if len(n_support) <= 2:
        return [slice(None)]
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(n_support).tolist()])]


def _by_pair(by_class: list[Array]) -> Array:
    """Add each class's sums, one against each other class, into one column for each pair."""
    if len(by_class) == 1:
        return by_class[0]
    stacked = np.stack(by_class, axis=1)
    first, second = all_pairs(len(by_class))
    return stacked[:, first, second - 1] + stacked[:, second, first]


def _cancels(coefficients: Any, squared_norms: Array) -> bool:
    """Whether a linear machine's classes nearly cancel, as on unscaled data, so that each pair's
    weight vector has to be summed in one go.
    """
    return bool((abs(coefficients) @ squared_norms).max() > _CANCELLING)


def _pair_weights(coefficients: Array, n_support: Array) -> Iterator[tuple[slice, Array]]:
    """For each class: the support vectors from its own on, and a column for each later class."""
    if len(n_support) <= 2:
        yield slice(None), coefficients.T
        return
    for first, own in enumerate(_groups(n_support)[:-1]):
        later = np.repeat(np.arange(len(coefficients) - first), n_support[first + 1 :])
        theirs = np.zeros((len(later), len(coefficients) - first))
        theirs[np.arange(len(later)), later] = coefficients[first, own.stop :]
        yield slice(own.start, None), np.vstack([coefficients[first:, own].T, theirs])


class PairSums:
    """Each pair's Σ_j coefficient_j k(x, support[j]), with each kernel value computed once.

    An expansion for each class is quickest for many rows and few classes. Otherwise one block of
    values serves all the classes, unless `by_class` asks for the same rounding in every call.
    """

    def __init__(
        self, support: Encoding, coefficients: Array, n_support: Array, by_class: bool = False
    ) -> None:
        self.support, self.coefficients, self.n_support = support, coefficients, n_support
        self.by_class = by_class or len(n_support) <= 2 or not len(support)
        self.starts = np.concatenate([[0], np.cumsum(n_support, dtype=np.intp)])
        if len(n_support) > 2 and (
            coefficients.shape != (len(n_support) - 1, len(support))
            or self.starts[-1] != len(support)
            or n_support.min() < 0
        ):
            raise ValueError(
                f"dual_coef_ of shape {coefficients.shape} and n_support_ don't match the "
                f"{len(support)} support vectors: the model is damaged."
            )

    @cached_property
    def _expansions(self) -> list[Expansion]:
        support, tol = self.support, evaluate.negligible(self.support)
        return [
            Expansion(support.take(own), self.coefficients[:, own].T, tol)
            for own in _groups(self.n_support)
        ]

    @cached_property
    def _whole_pairs(self) -> list[Expansion]:
        support, coefficients = self.support, self.coefficients
        # Node kernels, which have threads of their own, would take a solve for each norm.
        several = len(self.n_support) > 2 and len(support) and support.threaded
        if not (several and support.collapses and _cancels(coefficients, support.diag())):
            return []
        parts = _pair_weights(coefficients, self.n_support)
        return [Expansion(support.take(some), weights) for some, weights in parts]

    @cached_property
    def _fill(self) -> Fill:
        return self.support.index()

    @cached_property
    def _weights(self) -> Array:
        """A row for each support vector, in whole vectors."""
        n_others = len(self.coefficients)
        width = n_others + -n_others % DOUBLE_LANES
        weights = simd.aligned_zeros(len(self.support) * width, np.float64).reshape(-1, width)
        weights[:, :n_others] = self.coefficients.T
        return weights

    def __call__(self, rows: Encoding, resources: Resources) -> Array:
        support, n_classes = self.support, len(self.n_support)
        if self._whole_pairs:
            return np.hstack([expansion(rows, resources) for expansion in self._whole_pairs])
        if not self.by_class and len(rows):
            if isinstance(rows, Matrix) and isinstance(support, Matrix):
                left, width = rows.ids.min(), np.ptp(rows.ids) + 1
                if rows.values is support.values and width <= 3 * len(rows):
                    # A stretch of each support vector's own row is the quickest to read.
                    sums = np.zeros((n_classes * (n_classes - 1) // 2, width))
                    _add_stretches(rows.values, support.ids, left, self.starts, self._weights, sums)
                    return evaluate.check_finite(sums.T[rows.ids - left], rows.kernel)
            few_rows = len(rows) * len(support) * (support.cost + 1) < _CALL_COST * n_classes
            if few_rows or (n_classes >= _MANY_CLASSES and not support.collapses):
                return self._from_blocks(rows, resources)
        return _by_pair([expansion(rows, resources) for expansion in self._expansions])

    def _from_blocks(self, rows: Encoding, resources: Resources) -> Array:
        fill, weights, n_classes = self._fill, self._weights, len(self.n_support)
        out = np.zeros((len(rows), n_classes * (n_classes - 1) // 2))
        step = max(_TILE_ENTRIES // len(weights) // 6, 1) * 6

        def task(part: slice) -> None:
            for top in range(part.start, part.stop, step):
                some = slice(top, min(top + step, part.stop))
                fill(rows.take(some), block := np.empty((some.stop - top, len(weights))))
                _add_blocks(block, self.starts, weights, out[some])

        threads = resources if rows.threaded else resources.serial()
        threads.split(task, len(rows), len(weights), rows.cost + 0.1 * n_classes, 6)
        return evaluate.check_finite(out, rows.kernel)


@helper
def _pair_of(own: int, row: int, n_classes: int) -> int:
    """The pair that a class's coefficients in this row belong to."""
    first, second = (row, own) if row < own else (own, row + 1)
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


@jit
def _add_blocks(block: Array, starts: Array, weights: Array, out: Array) -> None:
    n_classes, width = starts.size - 1, weights.shape[1]
    sums = np.empty((4, width))
    for own in range(n_classes):
        for top in range(0, len(block), 4):
            # Past the end, the last row stands in.
            height = min(len(block) - top, 4)
            a = top * block.shape[1]
            b = a + block.shape[1] * (height > 1)
            c = b + block.shape[1] * (height > 2)
            d = c + block.shape[1] * (height > 3)
            for at in range(0, width, DOUBLE_LANES):
                p = q = r = s = simd.splat(sums, 0.0)
                for j in range(starts[own], starts[own + 1]):
                    weight = simd.load(weights, j * width + at)
                    p = simd.fma(weight, simd.element(block, a + j), p)
                    q = simd.fma(weight, simd.element(block, b + j), q)
                    r = simd.fma(weight, simd.element(block, c + j), r)
                    s = simd.fma(weight, simd.element(block, d + j), s)
                simd.store(sums, at, p)
                simd.store(sums, width + at, q)
                simd.store(sums, 2 * width + at, r)
                simd.store(sums, 3 * width + at, s)
            for row in range(n_classes - 1):
                pair = np.uintp(_pair_of(own, row, n_classes))
                for i in range(height):
                    out[np.uintp(top + i), pair] += simd.element(sums, i * width + row)


@jit
def _add_stretches(
    values: Array, ids: Array, left: int, starts: Array, weights: Array, sums: Array
) -> None:
    n_classes, width = starts.size - 1, sums.shape[1]
    for own in range(n_classes):
        for j in range(starts[own], starts[own + 1]):
            start = ids[j] * values.shape[1] + left
            for row in range(n_classes - 1):
                weight, pair = weights[j, row], np.uintp(_pair_of(own, row, n_classes))
                for at in range(width if weight else 0):
                    sums[pair, np.uintp(at)] += weight * simd.element(values, start + at)


def sum_to_zero(coefficients: Array, n_support: Array) -> bool:
    """Whether each decision function's coefficients do, which `reduce_set` doesn't keep."""
    parts = [coefficients[None, :, own] for own in _groups(n_support)]
    sums, sizes = ([f(part).sum(axis=2) for part in parts] for f in (np.asarray, np.abs))
    return bool((np.abs(_by_pair(sums)) <= 1e-9 * _by_pair(sizes)).all())


def measured_from(origin: Any, vectors: Samples) -> Samples:
    if sp.issparse(vectors):
        origin = sp.csr_array(np.ones((vectors.shape[0], 1))) @ sp.csr_array([origin])
    return vectors - origin


def linear_weights(
    vectors: Samples, coefficients: Any, n_support: Array, exact: bool = False
) -> Any:
    """Each pair's Σ_j coefficient_j vectors[j], for dense or sparse matrices."""
    if vectors.shape[0] and (exact or _cancels(coefficients, row_norms(vectors, squared=True))):
        parts = _pair_weights(dense(coefficients), n_support)
        rows = [weighted_sums(weights, vectors[some]) for some, weights in parts]
        return type(coefficients)(sp.vstack(rows)) if sp.issparse(coefficients) else np.vstack(rows)
    if len(n_support) <= 2:
        return coefficients @ vectors
    sums = [coefficients[:, own] @ vectors[own] for own in _groups(n_support)]
    (first, second), width = all_pairs(len(sums)), len(sums) - 1
    stacked = sp.vstack(sums, format="csr") if sp.issparse(sums[0]) else np.vstack(sums)
    return stacked[first * width + second - 1] + stacked[second * width + first]


@jit
def _tally(decisions: Array, votes: Array, confidence: Array) -> None:
    for row in range(len(decisions)):
        pair = row * decisions.shape[1]
        for first in range(votes.shape[1]):
            wins = total = 0.0
            for second in range(first + 1, votes.shape[1]):
                value = simd.element(decisions, pair)
                wins, total, pair = wins + (value >= 0), total + value, pair + 1
                votes[row, np.uintp(second)] += value < 0
                confidence[row, np.uintp(second)] -= value
            votes[row, first] += wins
            confidence[row, first] += total


def tally(decisions: Array, n_classes: int) -> tuple[Array, Array]:
    """Each class's votes, and the sum of its pairs' decisions, negated where it comes second."""
    if 2 * decisions.shape[1] != n_classes * (n_classes - 1):
        raise ValueError(f"{n_classes} classes have no {decisions.shape[1]} pairs.")
    votes, confidence = np.zeros((2, len(decisions), n_classes))
    _tally(np.ascontiguousarray(decisions), votes, confidence)
    return votes, confidence
