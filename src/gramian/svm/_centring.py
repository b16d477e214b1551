"""Linear kernels on samples that lie far from the origin.

A machine with a free intercept has coefficients that sum to 0, so moving the origin changes
neither them nor its weight vector. Training and the weight vector therefore use an origin among
the samples, where inner products keep their digits. Only the intercept has to be translated.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from gramian._arrays import SparseRows
from gramian._gram import Encoding, Expansion, Vectors, WeightedSum, probes
from gramian._runtime import SERIAL, Array
from gramian.svm._pairs import pair_sums

# Samples are far away if their distance from the origin is this many times their spread.
_FAR = 100.0


def origin_of(samples: Encoding) -> Array | None:
    """A point among the samples, if their kernel is linear and they are far away."""
    if not (isinstance(samples, Vectors) and samples.collapses and samples.n_features):
        return None
    if len(samples) < 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(samples.data, SparseRows):
            return _sparse_origin(samples.data, samples.n_features)
        rows = samples.data[probes(len(samples))]
        origin = np.sort(rows, axis=0)[len(rows) // 2]
        spread = np.sort(np.square(rows - origin).sum(axis=1))[len(rows) // 2]
        return origin if origin @ origin > _FAR**2 * spread else None


def _entries(rows: SparseRows) -> Array:
    lengths = rows.stops - rows.starts
    return np.repeat(rows.stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def _sparse_origin(rows: SparseRows, n_features: int) -> Array | None:
    """Only columns that every row stores can move without filling in zeros."""
    first = slice(rows.starts[0], rows.stops[0])
    sizes = np.abs(rows.values[first])
    # Stored values that are all alike, as in most sparse data, rule it out at no cost.
    if len(sizes) == 0 or sizes.max() <= _FAR * min(sizes.min(), 1.0):
        return None
    keys, counts = np.unique(rows.keys[_entries(rows)], return_counts=True)
    full = np.isin(rows.keys[first], keys[counts == len(rows.starts)])
    if not full.any():
        return None
    origin = np.zeros(n_features)
    origin[rows.keys[first][full]] = rows.values[first][full]
    return origin


def centred(samples: Encoding) -> Encoding:
    """The samples with each far linear term moved to the origin, or else the same object."""
    if type(samples) is WeightedSum:
        parts = [centred(part) for part in samples.parts]
        if all(new is old for new, old in zip(parts, samples.parts, strict=True)):
            return samples
        return WeightedSum(samples.kernel, parts, samples.factors)
    if not isinstance(samples, Vectors) or (origin := origin_of(samples)) is None:
        return samples
    if not isinstance(rows := samples.data, SparseRows):
        return replace(samples, data=rows - origin)
    values, entries = rows.values.copy(), _entries(rows)
    values[entries] -= origin[rows.keys[entries]]
    return replace(samples, data=rows._replace(values=values))


def sum_to_zero(coefficients: Array, n_support: Array) -> bool:
    """Whether each decision function's coefficients do, which `reduce_set` doesn't keep."""
    parts = [coefficients[None, :, own] for own in _groups(coefficients, n_support)]
    sums, sizes = ([f(part).sum(axis=2) for part in parts] for f in (np.asarray, np.abs))
    return bool((np.abs(_combine(sums)) <= 1e-9 * _combine(sizes)).all())


def intercept_shift(
    samples: Encoding, moved: Encoding, support: Array, coefficients: Array, n_support: Array
) -> Array:
    """What to add to intercepts that were found on `moved`, to predict on `samples`.

    It repeats the prediction's own arithmetic, so that the rounding of the weights cancels.
    """

    def at_first(columns: Encoding, rows: Encoding) -> Array:
        sums = [
            Expansion(columns.take(own), coefficients[:, own].T)(rows.take(slice(0, 1)), SERIAL)
            for own in _groups(coefficients, n_support)
        ]
        return _combine(sums)[0]

    return at_first(moved.take(support), moved) - at_first(centred(samples.take(support)), samples)


def _groups(coefficients: Array, n_support: Array) -> list[slice]:
    if len(coefficients) == 1:
        return [slice(None)]
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(n_support).tolist()])]


def _combine(sums: list[Array]) -> Array:
    return sums[0] if len(sums) == 1 else pair_sums(sums)
