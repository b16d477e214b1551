"""Graduated assignment (Gold and Rangarajan, 1996): matching with a term for pairs of edges.

A matching X scores Σ gain[u, v] X[u, v] + Σ (reward − penalty (a − b)²) X[u, v] X[u', v'], where
the second sum is over an arc (u, u') of value a and an arc (v, v') of value b. Expanding the square
splits that sum into three products with sparse matrices, so no n² × n² matrix is needed.
"""

from typing import NamedTuple

import numpy as np

from gramian._runtime import Array, jit
from gramian._solvers.structured.assignment import best_matching

_COOLING = 1.4
_MOST_STEPS = 24
_SINKHORN_STEPS = 6
_MOST_POLISHES = 5
# exp() of less than this would leave a column that no scaling can fill.
_LEAST_EXPONENT = -60.0


class Arcs(NamedTuple):
    """Arc k leads from `ends[k, 0]` to `ends[k, 1]`. Two graphs' arcs are `first:second:stop`."""

    ends: Array
    values: Array
    first: int
    second: int
    stop: int
    symmetric: bool
    reward: float
    penalty: float


@jit
def edge_slopes(arcs: Arcs, X: Array) -> Array:
    """The gradient of the edge term at X, in O(arcs × nodes)."""
    n_rows, n_columns = X.shape
    slopes = np.empty((n_columns, n_rows), np.float64)
    sums = np.empty((3 * n_rows, n_columns), np.float64)
    turned = np.empty((3 * n_columns, n_rows), np.float64)
    n_terms, times = (1 if arcs.penalty == 0 else 3), (2.0 if arcs.symmetric else 1.0)
    for v in range(n_columns):
        for u in range(n_rows):
            slopes[v, u] = 0.0
    for side in range(1 if arcs.symmetric else 2):
        for at in range(n_terms * n_rows):
            for v in range(n_columns):
                sums[at, v] = 0.0
        for term in range(n_terms):
            for k in range(arcs.first, arcs.second):
                a = arcs.values[k]
                factor = arcs.reward - arcs.penalty * a * a
                if term:
                    factor = 2 * arcs.penalty * a if term == 1 else -arcs.penalty
                into, out_of = sums[term * n_rows + arcs.ends[k, side]], X[arcs.ends[k, 1 - side]]
                for v in range(n_columns):
                    into[v] += factor * out_of[v]
            for u in range(n_rows):
                for v in range(n_columns):
                    turned[term * n_columns + v, u] = sums[term * n_rows + u, v]
        for k in range(arcs.second, arcs.stop):
            factor, into = times, slopes[arcs.ends[k, side]]
            for term in range(n_terms):
                out_of = turned[term * n_columns + arcs.ends[k, 1 - side]]
                for u in range(n_rows):
                    into[u] += factor * out_of[u]
                factor *= arcs.values[k]
    return slopes


@jit
def graduated_matching(
    gain: Array, arcs: Arcs, rows: Array, columns: Array, X: Array, partial: bool
) -> Array:
    """Match the free `rows` to the free `columns`, and return positions among those columns.

    X has the full size, with a 1 for each clamped match and 0 elsewhere. It is overwritten.
    """
    n, m = rows.size, columns.size
    # One more row and column take up the nodes that are left unmatched.
    spare_row, spare_column = (m, n) if partial else (max(m - n, 0), max(n - m, 0))
    values, plan = np.empty((n, m), np.float64), np.empty((n + 1, m + 1), np.float64)
    prices, scales = np.empty(m + 1, np.float64), np.empty(m + 1, np.float64)
    totals, row_scales = np.empty(m + 1, np.float64), np.empty(n + 1, np.float64)
    for j in range(m + 1):
        prices[j] = 0.0
    for i in range(n):
        for j in range(m):
            X[rows[i], columns[j]] = 1.0 / max(n, m)
    height, width = n + (spare_row > 0), m + (spare_column > 0)
    best, best_score = np.empty(n, np.int64), -np.inf
    for i in range(n):
        best[i] = -1
    heat, n_polishes, frozen = 0.0, 0, min(n, m) == 0
    matched = best
    for step in range(_MOST_STEPS + _MOST_POLISHES + 1):
        slopes = edge_slopes(arcs, X)
        for i in range(n):
            for j in range(m):
                values[i, j] = gain[rows[i], columns[j]] + slopes[columns[j], rows[i]]

        if frozen or step >= _MOST_STEPS:
            # Round, and then step from matching to matching along the gradient while that gains.
            if n_polishes:
                score = 0.0
                for u in range(X.shape[0]):
                    for v in range(X.shape[1]):
                        score += X[u, v] * (gain[u, v] + slopes[v, u] / 2)
                if not score > best_score and n_polishes > 1:
                    break
                best, best_score = matched, score
            matched = best_matching(values, partial)
            n_polishes += 1
            for i in range(n):
                for j in range(m):
                    X[rows[i], columns[j]] = 1.0 if matched[i] == j else 0.0
            continue

        if step == 0:
            heat = _first_heat(values, arcs)
        for i in range(height):
            top = -np.inf
            for j in range(width):
                plan[i, j] = (values[i, j] if i < n and j < m else 0.0) - prices[j]
                top = max(top, plan[i, j])
            for j in range(width):
                plan[i, j] = np.exp(max((plan[i, j] - top) / heat, _LEAST_EXPONENT))
        for j in range(width):
            scales[j] = 1.0
        for _ in range(_SINKHORN_STEPS):
            for j in range(width):
                totals[j] = 0.0
            for i in range(height):
                line, total = plan[i], 0.0
                for j in range(width):
                    total += line[j] * scales[j]
                scale = row_scales[i] = (1.0 if i < n else spare_row) / total
                for j in range(width):
                    totals[j] += scale * line[j]
            for j in range(width):
                scales[j] = (1.0 if j < m else spare_column) / totals[j]
        # The next step starts from these scales, which is why so few Sinkhorn steps are enough.
        for j in range(width):
            prices[j] -= heat * np.log(scales[j])
        doubt = 0.0
        for i in range(n):
            for j in range(m):
                share = X[rows[i], columns[j]] = row_scales[i] * plan[i, j] * scales[j]
                doubt += share * (1 - share)
        frozen = doubt < 0.1
        heat /= _COOLING
    return best


@jit
def _first_heat(values: Array, arcs: Arcs) -> float:
    """The spread of the scores, so that the schedule doesn't depend on their unit."""
    n, m = values.shape
    spread = 0.0
    for i in range(n):
        mean = 0.0
        for j in range(m):
            mean += values[i, j] / m
        for j in range(m):
            spread += abs(values[i, j] - mean) / (n * m)
    return max(0.5 * spread + abs(arcs.reward) + abs(arcs.penalty), 1e-150)
