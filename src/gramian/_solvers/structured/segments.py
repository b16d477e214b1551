"""Semi-Markov inference: the best split of a sequence into labelled segments.

Label 0 is for the tokens outside any span, each a segment of its own. With K labels, the weight
table has 3 K columns: for any token of a segment, for its first and for its last. Then come the
links, as in a chain, and a weight for each length and label.

A segmentation is written as a code for each token: twice its label, plus 1 if it continues a
segment. The loss is the number of wrong codes, which is the Hamming loss of the BIO tags.
"""

from typing import NamedTuple

import numpy as np

from gramian._runtime import Array, borrowing, helper
from gramian._solvers.structured.chain import bar_links, link_index
from gramian._solvers.structured.lattice import best_link, column_offset, relax, score_rows
from gramian._solvers.structured.oracle import searches
from gramian._solvers.structured.terms import UNIT, StridedRows, Terms, int64, put


class Segments(NamedTuple):
    starts: Array
    codes: Array
    n_labels: int
    max_length: int
    # The features of the segment of length l from token t are in the row
    # own_rows + t * max_length + l − 1, and use the first K columns. −1 if there are none.
    own_rows: int
    links_at: int
    barred: Array
    links: Array
    scores: Array
    own_scores: Array
    arriving: Array
    best: Array
    lengths: Array
    path: Array


@borrowing
def _segment(data: Segments, rows: StridedRows, item: int, w: Array, scale: float) -> None:
    """Write the codes that maximise the score plus `scale` times the loss to `data.path`."""
    K, L, first = data.n_labels, data.max_length, data.starts[item]
    n, by_length = data.starts[item + 1] - first, data.links_at + (K + 2) * K
    scores, best, links = data.scores, data.best, data.links
    score_rows(rows, first, n, w, 3 * K, scores)
    if data.own_rows >= 0:
        score_rows(rows, data.own_rows + first * L, n * L, w, K, data.own_scores)
    bar_links(w, data.links_at, data.barred, (K + 2) * K, links)
    for t in range(n):
        # The true code is the one without a loss, so the others' is left out as a constant.
        label, continues = data.codes[first + t] // 2, data.codes[first + t] % 2
        if continues or not label:
            scores[3 * K * t + label] -= scale
        scores[3 * K * t + K + label] += scale if continues else -scale
        scores[3 * K * t + K] = scores[3 * K * t + 2 * K] = 0.0

    for b in range(K):
        data.arriving[b] = links[K * K + b]
    for last in range(n):
        for b in range(K):
            inside, top, longest = scores[3 * K * last + 2 * K + b], -np.inf, 0
            for extra in range(min(L, last + 1) if b else 1):
                t = last - extra
                inside += scores[3 * K * t + b]
                value = inside + scores[3 * K * t + K + b] + w[by_length + extra * K + b]
                value += data.arriving[t * K + b]
                if data.own_rows >= 0:
                    value += data.own_scores[(t * L + extra) * K + b]
                if value > top:
                    top, longest = value, extra
            best[last * K + b], data.lengths[last * K + b] = top, longest + 1
        relax(best, last * K, links, K, data.arriving, (last + 1) * K)

    end, link, stride = n, (K + 1) * K, 1
    while end:
        label = best_link(best, (end - 1) * K, links, link, stride, K)
        start = end - data.lengths[(end - 1) * K + label]
        for t in range(start, end):
            data.path[t] = 2 * label + (t > start)
        end, link, stride = start, label, K


@helper
def _put_features(
    data: Segments, rows: StridedRows, item: int, sign: float, terms: Terms, count: int
) -> int:
    """Write the terms of the path (+1) or the truth (−1), less the segments that they share."""
    K, first = data.n_labels, data.starts[item]
    n = data.starts[item + 1] - first
    codes, at = (data.path, 0) if sign > 0 else (data.codes, first)
    start, before = 0, -1
    while start < n:
        label, end = codes[at + start] // 2, start + 1
        while end < n and codes[at + end] % 2:
            end += 1
        shared = end == n or data.path[end] % 2 == data.codes[first + end] % 2
        for t in range(start, end):
            shared = shared and data.path[t] == data.codes[first + t]
        if not shared or (start and data.path[start - 1] != data.codes[first + start - 1]):
            count = put(terms, count, UNIT, data.links_at + link_index(before, label, K), sign)
        if not shared:
            extra, column = end - start - 1, column_offset(rows, label)
            count = put(terms, count, UNIT, data.links_at + (K + 2 + extra) * K + label, sign)
            for t in range(start, end):
                count = put(terms, count, first + t, column, sign)
            if label:
                count = put(terms, count, first + start, column_offset(rows, K + label), sign)
                count = put(terms, count, first + end - 1, column_offset(rows, 2 * K + label), sign)
            if data.own_rows >= 0:
                row = data.own_rows + (first + start) * data.max_length + extra
                count = put(terms, count, row, column, sign)
        start, before = end, label
    return put(terms, count, UNIT, data.links_at + link_index(before, -1, K), sign)


@searches(Segments)
def _worst(
    data: Segments, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    first = data.starts[item]
    count, loss = int64(0), 0.0
    _segment(data, rows, item, w, scale)
    for t in range(data.starts[item + 1] - first):
        loss += data.path[t] != data.codes[first + t]
    if loss:
        for sign in (1.0, -1.0):
            count = _put_features(data, rows, item, sign, terms, count)
    return count, loss


def decode_segments(data: Segments, rows: StridedRows, w: Array) -> list[Array]:
    """Each sequence's best codes."""
    paths = []
    for item, length in enumerate(np.diff(data.starts).tolist()):
        _segment(data, rows, item, w, 0.0)
        paths.append(data.path[:length].copy())
    return paths
