"""The steps that chains and segmentations share: scoring tokens, and maximising over a tag.

They work on whole vectors, so they read, and `relax` writes, up to `PADDING` elements past what
they need. Every array that they are given has that much to spare.
"""

import numpy as np

from gramian._arrays import DOUBLE_LANES, element, fma, load, maximum, splat, store, total
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.structured.terms import StridedRows

# The widest vector of any processor, so that the weights' layout is the same on all.
PADDING = 32


def padded(*arrays: Array) -> Array:
    return np.concatenate([*(np.ravel(array) for array in arrays), np.zeros(PADDING)])


@helper
def column_offset(rows: StridedRows, column: int) -> int:
    """Where a column of the weight table starts.

    For sparse rows the table is stored by feature, so that a nonzero meets adjacent weights. For
    dense rows it is stored by column.
    """
    return column if rows.stride else column * rows.matrix.width


@borrowing
def score_rows(
    rows: StridedRows, first: int, count: int, w: Array, width: int, scores: Array
) -> None:
    """Fill the count × width matrix of these rows' products with the table's first columns."""
    X = rows.matrix
    if rows.stride:
        for t in range(count):
            for k in range(0, width, DOUBLE_LANES):
                sums = splat(w, 0.0)
                for p in range(element(X.indptr, first + t), element(X.indptr, first + t + 1)):
                    weights = load(w, k + rows.stride * element(X.indices, p))
                    sums = fma(weights, element(X.values, p), sums)
                store(scores, t * width + k, sums)
        return
    values, d = X.values, X.width
    whole = d - d % DOUBLE_LANES
    # Two rows by two columns at a time halve the loads. An odd one out is done twice.
    for k in range(0, width, 2):
        other_k = min(k + 1, width - 1)
        for t in range(0, count, 2):
            other_t = min(t + 1, count - 1)
            x, other_x = (first + t) * d, (first + other_t) * d
            s00 = s01 = s10 = s11 = splat(w, 0.0)
            for j in range(0, whole, DOUBLE_LANES):
                w0, w1 = load(w, k * d + j), load(w, other_k * d + j)
                x0, x1 = load(values, x + j), load(values, other_x + j)
                s00, s01 = fma(x0, w0, s00), fma(x0, w1, s01)
                s10, s11 = fma(x1, w0, s10), fma(x1, w1, s11)
            r00, r01, r10, r11 = total(s00), total(s01), total(s10), total(s11)
            for j in range(whole, d):
                r00 += element(values, x + j) * element(w, k * d + j)
                r01 += element(values, x + j) * element(w, other_k * d + j)
                r10 += element(values, other_x + j) * element(w, k * d + j)
                r11 += element(values, other_x + j) * element(w, other_k * d + j)
            scores[t * width + k], scores[t * width + other_k] = r00, r01
            scores[other_t * width + k], scores[other_t * width + other_k] = r10, r11


@helper
def relax(best: Array, at: int, links: Array, n_tags: int, out: Array, to: int) -> None:
    """Set out[to + b] to the maximum over a of best[at + a] + links[a, b]."""
    for b in range(0, n_tags, DOUBLE_LANES):
        top = splat(best, -np.inf)
        for a in range(n_tags):
            top = maximum(load(links, a * n_tags + b) + element(best, at + a), top)
        store(out, to + b, top)


@helper
def best_link(best: Array, at: int, links: Array, start: int, stride: int, n_tags: int) -> int:
    """The a that maximises best[at + a] + links[start + a * stride].

    Finding it again for the one path that is wanted costs less than recording it for all.
    """
    winner, top = 0, -np.inf
    for a in range(n_tags):
        value = element(best, at + a) + element(links, start + a * stride)
        if value > top:
            winner, top = a, value
    return winner
