"""Measuring samples from among the data, where a linear kernel would lose their digits.

Far from 0, inner products round away what tells the samples apart. Moving the samples of a linear
kernel only moves them in feature space. Methods that centre there don't notice, and a machine whose
coefficients sum to 0 notices only in its intercept.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows
from gramian._gram.combined import WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.units import probes
from gramian._gram.vectors import Vectors
from gramian._runtime import Array

Origin = list[tuple[Array, Array]]
"""For each linear term of a kernel, the columns that are moved, and by how much."""

# So many rows place the middle well enough.
_N_ROWS = 128
# Samples are far away if their distance from the origin is this many times their spread.
_FAR = 100.0


def centred(samples: Encoding) -> tuple[Encoding, Origin]:
    """The samples less their median, which unlike the mean leaves sparse columns sparse."""
    origin: Origin = []

    def move(term: Vectors) -> Vectors:
        origin.append(_median(term.take(slice(None, None, -(-len(term) // _N_ROWS)))))
        return _subtract(term, *origin[-1])

    return _change_linear_terms(samples, move), origin


def moved(samples: Encoding, origin: Origin) -> Encoding:
    """Other samples, measured from the same origin."""
    if not origin:
        return samples
    points = iter(origin)
    return _change_linear_terms(samples, lambda term: _subtract(term, *next(points)))


def brought_near(samples: Encoding) -> Encoding:
    """The samples with each linear term moved to its `far_point`, or else the same object."""

    def move(term: Vectors) -> Vectors:
        point = far_point(term)
        return term if point is None else _subtract(term, np.flatnonzero(point), point[point != 0])

    return _change_linear_terms(samples, move)


def far_point(samples: Encoding) -> Array | None:
    """A point among the samples, if their kernel is linear and they are far away.

    Ordinary data is ruled out from a few rows.
    """
    if not (isinstance(samples, Vectors) and samples.n_features and samples.slope is not None):
        return None
    if len(samples) < 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        rows = samples.take(probes(len(samples))).data
        if isinstance(rows, SparseRows):
            return _far_sparse_point(samples.sparse(), samples.n_features)
        point = np.sort(rows, axis=0)[len(rows) // 2]
        spread = np.sort(np.square(rows - point).sum(axis=1))[len(rows) // 2]
        return _where_far(point, rows) if point @ point > _FAR**2 * spread else None


def _where_far(point: Array, rows: Array) -> Array:
    """Keep the columns that lie close around the point, from which it is subtracted exactly.

    The others would be rounded, and differently in training and prediction.
    """
    distances = np.sort(np.abs(rows - point), axis=0)[len(rows) // 2]
    return np.where(8 * distances < np.abs(point), point, 0.0)


def _far_sparse_point(rows: SparseRows, n_features: int) -> Array | None:
    """Only columns that every row stores can move without filling in zeros."""
    first = slice(rows.starts[0], rows.stops[0])
    sizes = np.abs(rows.values[first])
    # Stored values that are all alike, as in most sparse data, rule it out at no cost.
    if len(sizes) == 0 or sizes.max() <= _FAR * min(sizes.min(), 1.0):
        return None
    keys, counts = np.unique(_as_csr(rows, n_features).indices, return_counts=True)
    full = np.isin(rows.keys[first], keys[counts == len(rows.starts)])
    if not full.any():
        return None
    point, columns = np.zeros(n_features), rows.keys[first][full]
    some = _as_csr(rows.take(probes(len(rows.starts))), n_features)[:, columns].toarray()
    point[columns] = _where_far(np.sort(some, axis=0)[len(some) // 2], some)
    return point if point.any() else None


def _change_linear_terms(samples: Encoding, change: Callable[[Vectors], Vectors]) -> Encoding:
    if isinstance(samples, WeightedSum):
        parts = [_change_linear_terms(part, change) for part in samples.parts]
        same = all(new is old for new, old in zip(parts, samples.parts, strict=True))
        return samples if same else replace(samples, parts=parts)
    if not isinstance(samples, Vectors) or samples.slope is None:
        return samples
    return change(samples)


def _as_csr(rows: SparseRows, n_features: int | None) -> sp.csr_array:
    lengths = rows.stops - rows.starts
    offsets = np.append(0, np.cumsum(lengths))
    at = np.arange(offsets[-1]) + np.repeat(rows.starts - offsets[:-1], lengths)
    return sp.csr_array((rows.values[at], rows.keys[at], offsets), (len(lengths), n_features))


def _median(rows: Vectors) -> tuple[Array, Array]:
    if not isinstance(rows.data, SparseRows):
        columns, block = np.arange(rows.data.shape[1]), rows.data
    else:
        matrix = _as_csr(rows.data, rows.n_features)
        keys, numbers, counts = np.unique(matrix.indices, return_inverse=True, return_counts=True)
        narrow = sp.csr_array((matrix.data, numbers, matrix.indptr), (len(rows), len(keys)))
        common = np.flatnonzero(2 * counts >= len(rows))
        columns, block = keys[common], narrow[:, common].toarray()
    middle = np.sort(block, axis=0)[(len(block) - 1) // 2 : len(block) // 2 + 1].mean(axis=0)
    return columns[middle != 0], middle[middle != 0]


def _subtract(rows: Vectors, columns: Array, values: Array) -> Vectors:
    if not len(columns):
        return rows
    if not isinstance(rows.data, SparseRows):
        point = np.zeros(rows.data.shape[1])
        point[columns] = values
        return replace(rows, data=rows.data - point)
    point = sp.csr_array((values, columns, [0, len(columns)]), (1, rows.n_features))
    matrix = _as_csr(rows.data, rows.n_features) - point[np.zeros(len(rows), np.intp)]
    return replace(rows, data=SparseRows.from_csr(matrix))
