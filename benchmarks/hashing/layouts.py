"""Three places for feature i's weight for class j: h(i) + π_i(j), h(i) + j, and h(i, j)."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.measure import Run, Table, median_time
from gramian._arrays import mix, prefetch, sparse_rows
from gramian._runtime import borrowing
from gramian._solvers.linear import hashed
from gramian.hashing import table_of

_ROW = 100


@borrowing
def _score_offset(weights: Any, codes: Any, shift: int, out: Any) -> None:
    for at in range(codes.size):
        later = codes[min(at + 12, codes.size - 1)] >> shift
        for line in range(0, min(out.shape[1], 128) + 7, 8):
            prefetch(weights, later + line)
        first, i = np.uint64(codes[at] >> shift), at // _ROW
        for j in range(out.shape[1]):
            out[i, j] += weights[first + np.uint64(j)]


@borrowing
def _independent_slots(codes: Any, mask: int, out: Any) -> None:
    for at in range(codes.size):
        for j in range(out.shape[1]):
            out[at, j] = mix(codes[at], j) & mask


@borrowing
def _score_independent(weights: Any, codes: Any, mask: int, out: Any) -> None:
    for at in range(codes.size):
        code, i = codes[at], at // _ROW
        for j in range(out.shape[1]):
            out[i, j] += weights[np.uint64(mix(code, j) & mask)]


def _times(n_classes: int, n_bits: int, repeats: int) -> list[float]:
    """Nanoseconds for each weight that is read, in scoring rows of random features."""
    rng, size = np.random.default_rng(0), 1 << n_bits
    n_rows = 50_000 // n_classes
    weights = rng.random(size + n_classes)
    table, out = table_of(weights[:size], np.zeros(n_classes)), np.zeros((n_rows, n_classes))
    results = np.empty((repeats + 1, 3))
    for result in results:
        # New features each time, so that the last call has left nothing useful in the cache.
        codes = rng.integers(1 << 30, size=(3, n_rows * _ROW), dtype=np.int32)
        rows = sparse_rows(np.ones(codes.shape[1]), codes[0], np.arange(n_rows + 1) * _ROW, 0, 0)
        calls = [
            partial(hashed.score, table, rows),
            partial(_score_offset, weights, codes[1], table.shift, out),
            partial(_score_independent, weights, codes[2], size - 1, out),
        ]
        result[:] = [median_time(call, 1)[0] for call in calls]
    return list(np.median(results[1:], axis=0) * 1e9 / (out.size * _ROW))


def _collisions(n_classes: int, n_bits: int) -> list[tuple[float, int]]:
    """With a weight for every second slot: the share that collide, and the confused features.

    Those are the pairs that share a slot for the same class in over half of the classes.
    """
    size = 1 << n_bits
    codes = np.random.default_rng(0).choice(1 << 30, size // 2 // n_classes, replace=False)
    table = table_of(np.empty(size), np.zeros(n_classes))
    firsts, classes = codes[:, None] >> table.shift, np.arange(n_classes)
    independent = np.empty((len(codes), n_classes), np.int64)
    _independent_slots(codes, size - 1, independent)
    results = []
    for slots in (firsts + table.offsets[codes % hashed.N_KEYS], firsts + classes, independent):
        slots = slots % size
        share = 100 * np.mean(np.bincount(slots.ravel())[slots] > 1)
        places = np.unique((slots * n_classes + classes).ravel(), return_inverse=True)[1]
        owners = sp.csr_array((np.ones(slots.size), places, np.arange(len(codes) + 1) * n_classes))
        pairs = sp.triu(owners @ owners.T, 1)
        results.append((share, np.count_nonzero(pairs.data > n_classes / 2)))
    return results


def compare(run: Run) -> None:
    columns = "ns a weight, 22 bits", "ns, 25 bits", "weights that collide, %", "confused pairs"
    table = Table("Many classes", "classes", "layout", *columns)
    for n_classes in [20] if run.quick else [5, 20, 100]:
        small, large = (_times(n_classes, n_bits, run.repeats) for n_bits in (22, 25))
        collisions = _collisions(n_classes, 18 if run.quick else 22)
        for k, name in enumerate(["Feistel", "plain offset", "independent hashes"]):
            table.row("" if k else n_classes, name, small[k], large[k], *collisions[k])
