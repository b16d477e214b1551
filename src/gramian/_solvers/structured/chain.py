"""Inference on chains of tags.

The weights are a table with a column for each tag, then the *links*, then the tags' intercepts.
The links are a matrix of n_tags + 2 rows: from each tag to each tag, from the start to each tag,
and from each tag to the end. A forbidden link is −inf.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import DOUBLE_LANES, element, load, store
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.structured.lattice import best_link, column_offset, relax, score_rows
from gramian._solvers.structured.oracle import searches
from gramian._solvers.structured.terms import UNIT, StridedRows, Terms, int64, put


class Chains(NamedTuple):
    starts: Array
    tags: Array
    # costs[true, predicted]. For slack rescaling they are whole numbers.
    costs: Array
    slack: bool
    intercept: float
    links_at: int
    # What is added to the links: 0 or −inf.
    barred: Array
    links: Array
    scores: Array
    best: Array
    path: Array


@helper
def bar_links(w: Array, links_at: int, barred: Array, size: int, links: Array) -> None:
    for k in range(0, size, DOUBLE_LANES):
        store(links, k, load(w, links_at + k) + load(barred, k))


@helper
def link_index(before: int, after: int, n_tags: int) -> int:
    """Where the link between two tags is. −1 is the start or the end."""
    if after < 0:
        return (n_tags + 1) * n_tags + before
    return (n_tags if before < 0 else before) * n_tags + after


@borrowing
def viterbi(
    scores: Array, at: int, length: int, links: Array, n_tags: int, best: Array, path: Array
) -> float:
    """Find the best path through the length × n_tags scores at `scores[at:]`, and its score."""
    K = n_tags
    for b in range(K):
        best[b] = scores[at + b] + links[K * K + b]
    for t in range(1, length):
        relax(best, (t - 1) * K, links, K, best, t * K)
        for b in range(0, K, DOUBLE_LANES):
            store(best, t * K + b, load(best, t * K + b) + load(scores, at + t * K + b))
    tag = path[length - 1] = best_link(best, (length - 1) * K, links, (K + 1) * K, 1, K)
    top = best[(length - 1) * K + tag] + links[(K + 1) * K + tag]
    for t in range(length - 2, -1, -1):
        tag = path[t] = best_link(best, t * K, links, tag, K, K)
    return top


@helper
def _worst_by_slack(data: Chains, first: int, length: int, scale: float) -> None:
    """Find the best path for each total loss, and keep the one with the largest rescaled slack."""
    K, best, links, scores = len(data.costs), data.best, data.links, data.scores
    levels, truth, previous = 1, 0.0, -1
    for t in range(length):
        tag = data.tags[first + t]
        truth += scores[t * K + tag] + links[link_index(previous, tag, K)]
        previous, highest = tag, 0.0
        for b in range(K):
            highest = max(highest, data.costs[tag, b])
        levels += int(highest)
    truth += links[link_index(previous, -1, K)]

    # best[t, level, tag] is followed by one row of scratch space.
    layer, spare = levels * K, length * levels * K
    for k in range(spare):
        best[k] = -np.inf
    reached = 0
    for t in range(length):
        for level in range(reached + 1):
            if t:
                relax(best, (t - 1) * layer + level * K, links, K, best, spare)
            for b in range(K):
                raised = level + int(data.costs[data.tags[first + t], b])
                arriving = best[spare + b] if t else links[K * K + b]
                best[t * layer + raised * K + b] = arriving + scores[t * K + b]
                reached = max(reached, raised)

    loss, top, tag = 0, 0.0, -1
    for level in range(1, levels):
        for b in range(K):
            score = best[spare - layer + level * K + b] + links[(K + 1) * K + b]
            if level * (scale + score - truth) > top:
                loss, top, tag = level, level * (scale + score - truth), b
    for t in range(length - 1, -1, -1):
        data.path[t] = tag if top > 0.0 else data.tags[first + t]
        if top > 0.0 and t:
            loss = max(loss - int(data.costs[data.tags[first + t], tag]), 0)
            tag = best_link(best, (t - 1) * layer + loss * K, links, tag, K, K)


@searches(Chains)
def _worst(
    data: Chains, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    K, first, path = len(data.costs), data.starts[item], data.path
    length, intercepts = data.starts[item + 1] - first, data.links_at + (K + 2) * K
    if not length:
        return 0, 0.0
    score_rows(rows, first, length, w, K, data.scores)
    margin = 0.0 if data.slack else scale
    for t in range(length):
        costs = data.tags[first + t] * K
        for b in range(K):
            extra = element(w, intercepts + b) + margin * element(data.costs, costs + b)
            data.scores[np.uint64(t * K + b)] += extra
    bar_links(w, data.links_at, data.barred, (K + 2) * K, data.links)
    if data.slack:
        _worst_by_slack(data, first, length, scale)
    else:
        viterbi(data.scores, int64(0), length, data.links, K, data.best, path)

    loss = 0.0
    for t in range(length):
        loss += data.costs[data.tags[first + t], path[t]]
    count, found, true = int64(0), int64(-1), int64(-1)
    size = loss if data.slack else 1.0
    for t in range(length + 1):
        found_before, true_before = found, true
        found, true = (path[t], data.tags[first + t]) if t < length else (-1, -1)
        if found == true and found_before == true_before:
            continue
        for before, tag, sign in ((found_before, found, size), (true_before, true, -size)):
            count = put(terms, count, UNIT, data.links_at + link_index(before, tag, K), sign)
            if found != true:
                count = put(terms, count, first + t, column_offset(rows, tag), sign)
                count = put(terms, count, UNIT, intercepts + tag, sign * data.intercept)
    return count, loss


@borrowing
def decode_chains(
    scores: Array, starts: Array, links: Array, n_tags: int, best: Array, path: Array, tags: Array
) -> int:
    """Fill in every sequence's best tags. Returns the first that has none, or −1."""
    for i in range(len(starts) - 1):
        length = starts[i + 1] - starts[i]
        if length:
            if viterbi(scores, starts[i] * n_tags, length, links, n_tags, best, path) == -np.inf:
                return i
            for t in range(length):
                tags[starts[i] + t] = path[t]
    return -1


def n_best(scores: Array, links: Array, n: int) -> tuple[Array, Array]:
    """Up to n best paths through a length × n_tags matrix, best first, and their scores."""
    length, K = scores.shape
    if not length:
        return np.empty((1, 0), np.intp), np.zeros(1)
    # best[b, r] is the score of the path of rank r among those that end in tag b.
    best = (scores[0] + links[K])[:, None]
    sources = []
    for t in range(1, length):
        candidates = (best + links[:K].T[:, :, None]).reshape(K, -1)
        if n < candidates.shape[1]:
            chosen = np.argpartition(-candidates, n - 1, axis=1)[:, :n]
        else:
            chosen = np.broadcast_to(np.arange(candidates.shape[1]), candidates.shape)
        sources.append((chosen, best.shape[1]))
        best = np.take_along_axis(candidates, chosen, 1) + scores[t, :, None]
    totals = (best + links[K + 1, :, None]).ravel()
    order = np.argsort(-totals, kind="stable")[:n]
    order = order[totals[order] > -np.inf]
    paths = np.empty((len(order), length), np.intp)
    paths[:, -1], ranks = np.divmod(order, best.shape[1])
    for t, (chosen, width) in reversed(list(enumerate(sources))):
        paths[:, t], ranks = np.divmod(chosen[paths[:, t + 1], ranks], width)
    return paths, totals[order]
