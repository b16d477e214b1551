"""LIBSVM's layout of a one-against-one model, and putting its pairs together.

Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ..., a positive decision favours the first
class, and a sample's coefficient against class c is in row c of the coefficient matrix, or row
c − 1 if its own class comes before c. Support vectors go class by class, `n_support` of each.
"""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._data import Samples
from gramian._gram import Encoding, Expansion
from gramian._runtime import Array, Resources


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


class PairSums:
    """Each pair's Σ_j coefficient_j k(x, support[j]), with each kernel value computed once."""

    def __init__(self, support: Encoding, coefficients: Array, n_support: Array) -> None:
        self.expansions = [
            Expansion(support.take(own), coefficients[:, own].T) for own in _groups(n_support)
        ]

    def __call__(self, rows: Encoding, resources: Resources) -> Array:
        return _by_pair([expansion(rows, resources) for expansion in self.expansions])


def sum_to_zero(coefficients: Array, n_support: Array) -> bool:
    """Whether each decision function's coefficients do, which `reduce_set` doesn't keep."""
    parts = [coefficients[None, :, own] for own in _groups(n_support)]
    sums, sizes = ([f(part).sum(axis=2) for part in parts] for f in (np.asarray, np.abs))
    return bool((np.abs(_by_pair(sums)) <= 1e-9 * _by_pair(sizes)).all())


def linear_weights(vectors: Samples, coefficients: Any, n_support: Array) -> Any:
    """Each pair's Σ_j coefficient_j vectors[j], for dense or sparse matrices."""
    if len(n_support) <= 2:
        return coefficients @ vectors
    sums = [coefficients[:, own] @ vectors[own] for own in _groups(n_support)]
    (first, second), width = all_pairs(len(sums)), len(sums) - 1
    stacked = sp.vstack(sums, format="csr") if sp.issparse(sums[0]) else np.vstack(sums)
    return stacked[first * width + second - 1] + stacked[second * width + first]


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
