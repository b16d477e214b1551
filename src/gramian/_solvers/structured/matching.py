"""Scoring and matching pairs of graphs, and the search for the worst matching of a pair."""

from typing import NamedTuple

import numpy as np

from gramian._runtime import Array, jit
from gramian._solvers.structured.assignment import best_matching
from gramian._solvers.structured.graduated import Arcs, graduated_matching
from gramian._solvers.structured.oracle import searches
from gramian._solvers.structured.terms import UNIT, StridedRows, Terms, put

FREE = -2
# The weights of the node features come first, and these four last.
LABEL, MATCHED, REWARD, PENALTY = range(-4, 0)


class Pairs(NamedTuple):
    """Graphs end to end. Pair i is graphs 2i and 2i + 1. Graph g's nodes start at `starts[g]`.

    The node features of pair i are the rows of `table` from `table_starts[i]` on, or, where there
    is no table, minus the squared differences of the columns of `attributes`. Node v's arcs start
    at `offsets[v]`, and their `ends` count from the first node of its graph.
    """

    starts: Array
    attributes: Array
    labels: Array
    table: Array
    table_starts: Array
    offsets: Array
    ends: Array
    values: Array
    symmetric: Array


class Matchings(NamedTuple):
    """Pairs, and by node the true partners. The solver sees each feature times its `units`."""

    pairs: Pairs
    partners: Array
    units: Array
    partial: bool


@jit
def node_gains(pairs: Pairs, pair: int, coef: Array) -> Array:
    """The compatibility of each node of the first graph with each of the second."""
    first, second = pairs.starts[2 * pair], pairs.starts[2 * pair + 1]
    n, m = second - first, pairs.starts[2 * pair + 2] - second
    gain = np.empty((n, m), np.float64)
    for u in range(n):
        line = gain[u]
        for v in range(m):
            differ = pairs.labels[first + u] != pairs.labels[second + v]
            line[v] = coef[MATCHED] - coef[LABEL] * differ
        for j in range(pairs.attributes.shape[0]):
            values, weight, own = pairs.attributes[j], coef[j], pairs.attributes[j, first + u]
            for v in range(m):
                difference = own - values[np.uint64(second + v)]
                line[v] -= weight * difference * difference
        for j in range(pairs.table.shape[1]):
            for v in range(m):
                line[v] += coef[j] * pairs.table[pairs.table_starts[pair] + u * m + v, j]
    return gain


@jit
def match(
    pairs: Pairs, pair: int, coef: Array, gain: Array, partial: bool, partners: Array
) -> None:
    """Give a partner, or -1, to each node that is `FREE` in `partners`."""
    n, m = gain.shape
    rows, columns, taken = np.empty(n, np.int64), np.empty(m, np.int64), np.empty(m, np.int64)
    n_rows = n_columns = 0
    for v in range(m):
        taken[v] = -1
    for u in range(n):
        if partners[u] == FREE:
            rows[n_rows] = u
            n_rows += 1
        elif partners[u] >= 0:
            taken[partners[u]] = u
    for v in range(m):
        if taken[v] < 0:
            columns[n_columns] = v
            n_columns += 1

    if coef[REWARD] == 0 and coef[PENALTY] == 0:
        free = np.empty((n_rows, n_columns), np.float64)
        for i in range(n_rows):
            for j in range(n_columns):
                free[i, j] = gain[rows[i], columns[j]]
        chosen = best_matching(free, partial)
    else:
        X = np.empty((n, m), np.float64)
        for u in range(n):
            for v in range(m):
                X[u, v] = taken[v] == u
        arcs = Arcs(
            pairs.ends,
            pairs.values,
            pairs.offsets[pairs.starts[2 * pair]],
            pairs.offsets[pairs.starts[2 * pair + 1]],
            pairs.offsets[pairs.starts[2 * pair + 2]],
            pairs.symmetric[2 * pair] and pairs.symmetric[2 * pair + 1],
            coef[REWARD],
            coef[PENALTY],
        )
        chosen = graduated_matching(gain, arcs, rows[:n_rows], columns[:n_columns], X, partial)
    for i in range(n_rows):
        partners[rows[i]] = columns[chosen[i]] if chosen[i] >= 0 else -1


@jit
def add_features(pairs: Pairs, pair: int, partners: Array, factor: float, out: Array) -> None:
    """Add a multiple of a matching's joint features to `out`."""
    first, second = pairs.starts[2 * pair], pairs.starts[2 * pair + 1]
    m = pairs.starts[2 * pair + 2] - second
    for u in range(second - first):
        v = partners[u]
        if v < 0:
            continue
        out[MATCHED] += factor
        out[LABEL] -= factor * (pairs.labels[first + u] != pairs.labels[second + v])
        for j in range(pairs.attributes.shape[0]):
            difference = pairs.attributes[j, first + u] - pairs.attributes[j, second + v]
            out[j] -= factor * difference * difference
        for j in range(pairs.table.shape[1]):
            out[j] += factor * pairs.table[pairs.table_starts[pair] + u * m + v, j]
        for a in range(pairs.offsets[first + u], pairs.offsets[first + u + 1]):
            for b in range(pairs.offsets[second + v], pairs.offsets[second + v + 1]):
                if pairs.ends[b, 1] == partners[pairs.ends[a, 1]]:
                    difference = pairs.values[a] - pairs.values[b]
                    out[REWARD] += factor
                    out[PENALTY] -= factor * difference * difference


@searches(Matchings, allocates=True)
def _worst_matching(
    data: Matchings, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    """Δ is the number of the first graph's nodes whose partner, or lack of one, is wrong."""
    coef, change = np.empty(w.size, np.float64), np.empty(w.size, np.float64)
    for j in range(w.size):
        coef[j], change[j] = w[j] * data.units[j], 0.0
    gain = node_gains(data.pairs, item, coef)
    n, m = gain.shape
    truth, partners = np.empty(n, np.int64), np.empty(n, np.int64)
    for u in range(n):
        truth[u], partners[u] = data.partners[data.pairs.starts[2 * item] + u], FREE
        # Gains are counted from what the node would lose if it stayed unmatched.
        if truth[u] >= 0:
            gain[u, truth[u]] -= scale
        else:
            for v in range(m):
                gain[u, v] += scale
    match(data.pairs, item, coef, gain, data.partial, partners)
    loss = 0.0
    for u in range(n):
        loss += partners[u] != truth[u]
    count = 0
    if loss:
        add_features(data.pairs, item, partners, 1.0, change)
        add_features(data.pairs, item, truth, -1.0, change)
        for j in range(w.size):
            count = put(terms, count, UNIT, j, change[j] * data.units[j])
    return count, loss
