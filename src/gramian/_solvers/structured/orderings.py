"""The most violated ranking of a query, and the most violated labelling of a set of samples.

Each function takes the samples' scores s and returns a loss Δ. It fills `out` with coefficients,
such that the truth outscores the worst output by Σ out[i] s[i]. That output maximises
weight × Δ − Σ out[i] s[i].
"""

import numpy as np

from gramian._runtime import Array, jit
from gramian._solvers.structured.assignment import assign, descending


@jit
def worst_ranking(
    scores: Array,
    gains: Array,
    discounts: Array,
    unit: float,
    slope: float,
    weight: float,
    out: Array,
) -> float:
    """Δ is 1 − NDCG plus `slope` times the sum of the gains' differences over misordered pairs.

    `gains` are in descending order, and divided by the ideal DCG. The truth outscores a ranking by
    `unit` times the sum of s[better] − s[worse] over the misordered pairs.

    Both sums over pairs are linear in each document's position, which makes this an assignment of
    documents to positions. Without the discounts it would be solved by sorting, and so it is for
    all but the few documents that could take one of the top positions.
    """
    n = scores.size
    k = min(discounts.size, n)
    keys = np.empty(n, np.float64)
    for i in range(n):
        keys[i] = unit * scores[i] - weight * slope * gains[i]
    order = descending(keys)

    # A document stays out of the top if k others have higher keys and no higher gains.
    least = np.empty(k + 1, np.float64)
    places, overtaken = np.empty(n, np.int64), np.empty(n, np.float64)
    m, passed = 0, 0.0
    for place in range(n):
        i, at = order[place], min(place, k)
        if place < k or gains[i] < least[k - 1]:
            places[m], overtaken[m] = place, passed - (place - m) * keys[i]
            m += 1
            while at and least[at - 1] > gains[i]:
                least[at] = least[at - 1]
                at -= 1
            least[at] = gains[i]
        else:
            passed += keys[i]

    # Each column is shifted so that the sorted order is cheap, which shortens the searches.
    cost, shift = np.empty((m, m), np.float64), 0.0
    for position in range(m):
        for row in range(m):
            i = order[places[row]]
            cost[row, position] = position * keys[i] - shift
            if position < k:
                cost[row, position] += overtaken[row] + weight * gains[i] * discounts[position]
        shift += keys[order[places[position]]]
    positions = assign(cost)

    ranking, row, tail = np.empty(n, np.int64), 0, k
    for place in range(n):
        position = k
        if row < m and places[row] == place:
            position = positions[row]
            row += 1
        if position >= k:
            position = tail
            tail += 1
        ranking[position] = order[place]

    # The ideal ranking breaks ties as this one does, so that equally good documents cost nothing.
    first, following = places, order
    for i in range(n):
        first[i] = first[i - 1] if i and gains[i] == gains[i - 1] else i
        following[i] = i
    loss = 0.0
    for position in range(n):
        i = ranking[position]
        ideal = following[first[i]]
        following[first[i]] += 1
        out[i] = unit * (position - ideal)
        loss += slope * gains[i] * (position - ideal)
        if position < k:
            loss += (gains[position] - gains[i]) * discounts[position]
    return loss


def _best_first(scores: Array, P: int, floor: float) -> tuple[Array, Array]:
    """The positives, and the negatives that score at least `floor`, each from the best down."""
    kept = P + np.flatnonzero(~(scores[P:] < floor))
    return np.argsort(-scores[:P]), kept[np.argsort(-scores[kept])]


def worst_for_f1(scores: Array, P: int, ratio: float, weight: float, out: Array) -> float:
    """Δ is 2P (1 − F1), for P positives that come first. A negative's score counts `ratio` times.

    Given the number of hits, the objective is concave in the number of false alarms, which a
    bisection finds. That replaces the quadratic search of Joachims (2005).
    """
    # One false alarm adds less than 1 to Δ.
    return _f1(scores, *_best_first(scores, P, -weight / ratio), ratio, weight, out)


@jit
def _f1(
    scores: Array, positives: Array, negatives: Array, ratio: float, weight: float, out: Array
) -> float:
    P = positives.size
    sums = np.empty(negatives.size + 1, np.float64)
    sums[0] = 0.0
    for at in range(negatives.size):
        sums[at + 1] = sums[at] + ratio * scores[negatives[at]]
    best, best_hits, best_alarms, missed = -np.inf, P, 0, 0.0
    for hits in range(P, -1, -1):
        low, high, share = 0, negatives.size, 4.0 * weight * P * hits
        while low < high:
            middle = (low + high) // 2
            size = P + hits + middle
            if ratio * scores[negatives[middle]] + share / (size * (size + 1.0)) > 0:
                low = middle + 1
            else:
                high = middle
        value = sums[low] - missed - share / (P + hits + low)
        if value > best:
            best, best_hits, best_alarms = value, hits, low
        if hits:
            missed += scores[positives[hits - 1]]
    for i in range(scores.size):
        out[i] = 0.0
    for at in range(best_hits, P):
        out[positives[at]] = 1.0
    for at in range(best_alarms):
        out[negatives[at]] = -ratio
    return 2.0 * P * (1 - 2.0 * best_hits / (P + best_hits + best_alarms))


def worst_for_auc(scores: Array, P: int, weight: float, out: Array) -> float:
    """Δ is P (1 − AUC): each misordered pair counts 1 / N, and so does its difference in score."""
    return _auc(scores, np.argsort(-scores[:P]), weight, out)


@jit
def _auc(scores: Array, positives: Array, weight: float, out: Array) -> float:
    P, N = positives.size, scores.size - positives.size
    bars, passes = np.empty(P, np.float64), np.empty(P + 1, np.int64)
    for at in range(P):
        bars[at], passes[at] = scores[positives[at]] - weight, 0
    passes[P] = 0
    for j in range(P, scores.size):
        low, size = 0, P
        # This form of bisection compiles without branches.
        while size > 1:
            half = size // 2
            low += half * (bars[low + half - 1] >= scores[j])
            size -= half
        low += bars[low] >= scores[j]
        passes[low] += 1
        out[j] = (low - P) / N
    above, loss = 0, 0.0
    for at in range(P):
        above += passes[at]
        out[positives[at]] = above / N
        loss += above / N
    return loss


def worst_for_precision(scores: Array, P: int, k: int, weight: float, out: Array) -> float:
    """Δ is how many more positives the top k could hold.

    The truth outscores a choice of k by Δ times the mean score of the positives left out less that
    of the negatives taken. For k ≤ P that is the "avg" surrogate of Kar, Narasimhan and Jain
    (2015). Unlike the surrogate of Joachims, it bounds Δ for every k.
    """
    below = max(scores.size - P - k, 0)
    floor = np.partition(scores[P:], below)[below]
    return _precision(scores, *_best_first(scores, P, floor), k, weight, out)


@jit
def _precision(
    scores: Array, positives: Array, negatives: Array, k: int, weight: float, out: Array
) -> float:
    P = positives.size
    most = min(k, P)
    left_out = taken = 0.0
    for at in range(most, P):
        left_out += scores[positives[at]]
    for at in range(k - most):
        taken += scores[negatives[at]]
    best, best_hits = 0.0, most
    for hits in range(most - 1, max(k - negatives.size, 0) - 1, -1):
        left_out += scores[positives[hits]]
        taken += scores[negatives[k - hits - 1]]
        value = (most - hits) * (weight + taken / (k - hits) - left_out / (P - hits))
        if value > best:
            best, best_hits = value, hits
    for i in range(scores.size):
        out[i] = 0.0
    if best_hits < most:
        for at in range(best_hits, P):
            out[positives[at]] = (most - best_hits) / (P - best_hits)
        for at in range(k - best_hits):
            out[negatives[at]] = (best_hits - most) / (k - best_hits)
    return float(most - best_hits)
