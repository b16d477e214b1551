"""Measuring samples from the middle of the data, for methods that centre in feature space.

Far from 0, inner products round away what tells the samples apart. Moving the samples of a linear
kernel only moves them in feature space, which those methods don't notice.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows
from gramian._gram import forms
from gramian._gram.combined import WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.vectors import Vectors
from gramian._runtime import Array

Origin = list[tuple[Array, Array]]
"""For each linear term of a kernel, the columns that are moved, and by how much."""

# So many rows place the middle well enough.
_N_ROWS = 128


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


def _change_linear_terms(samples: Encoding, change: Callable[[Vectors], Vectors]) -> Encoding:
    if isinstance(samples, WeightedSum):
        parts = [_change_linear_terms(part, change) for part in samples.parts]
        return replace(samples, parts=parts)
    if not isinstance(samples, Vectors) or samples.n_features is None:
        return samples
    term, link, parameters, _ = samples.form
    affine = (link == forms.POWER and parameters[2] == 1) or (
        link == forms.SERIES and not parameters[2:].any()
    )
    return change(samples) if samples.collapses or (affine and type(term) is forms.Dot) else samples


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
