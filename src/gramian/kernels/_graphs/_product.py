"""Walks in the product of two graphs, which is never built.

A vector over the product's nodes is a matrix X with a row for each node of one graph, a column
for each node of the other, and 0 where their labels differ. One step is Σ_e B_e X A_eᵀ over the
edge labels e. See Vishwanathan et al., "Graph Kernels", JMLR 2010.
"""

from typing import NamedTuple

import numpy as np

from gramian._core.jit import Array, helper, jit
from gramian._core.simd import element

# The error of the sum is the square of the residual's.
_RESIDUAL = 1e-7
_LAST_TERM = 1e-17
MOST_STEPS = 200_000
_POWER_STEPS = 500


class Factors(NamedTuple):
    """Graphs with their nodes sorted by label and their arcs by label, numbered within each."""

    starts: Array
    node_keys: Array
    arc_starts: Array
    arc_keys: Array
    sources: Array
    targets: Array
    weights: Array
    symmetric: Array
    # A graph's spectrum is its adjacency matrix's eigenvalues, with the squared component of
    # (1, ..., 1) along each. It is empty for a graph that is labelled or directed.
    spectrum_starts: Array
    eigenvalues: Array
    masses: Array


@helper
def _match(
    keys: Array, start: int, stop: int, others: Array, low: int, high: int, out: Array
) -> None:
    """For each of some sorted keys, find the range of equal ones among others, from `low`."""
    first = last = low
    for at in range(start, stop):
        if at == start or keys[at] != keys[at - 1]:
            first = last
            while first < high and others[first] < keys[at]:
                first += 1
            last = first
            while last < high and others[last] == keys[at]:
                last += 1
        out[at - start, 0], out[at - start, 1] = first - low, last - low


class _Pair(NamedTuple):
    """Graph i of one set and graph j of another. X has a row for each node of the first."""

    i: int
    j: int
    width: int
    size: int
    partners: Array  # for each row, the range of columns with its label
    rows_of: Array  # for each column, the range of rows with its label


@jit
def _pair(left: Factors, i: int, right: Factors, j: int, partners: Array, rows_of: Array) -> _Pair:
    top, bottom, first, last = (
        left.starts[i],
        left.starts[i + 1],
        right.starts[j],
        right.starts[j + 1],
    )
    _match(left.node_keys, top, bottom, right.node_keys, first, last, partners)
    _match(right.node_keys, first, last, left.node_keys, top, bottom, rows_of)
    return _Pair(i, j, last - first, (last - first) * (bottom - top), partners, rows_of)


@jit
def _start(pair: _Pair, x: Array) -> float:
    """Set x to 1 at the product's nodes, and return their number."""
    count = 0.0
    for row in range(pair.size // pair.width):
        for column in range(pair.width):
            inside = pair.partners[row, 0] <= column < pair.partners[row, 1]
            x[row * pair.width + column] = inside
            count += inside
    return count


@jit
def _step(
    left: Factors, right: Factors, pair: _Pair, factor: float, x: Array, half: Array, out: Array
) -> None:
    """out = factor × (the product's adjacency matrix) x"""
    i, j, width, size, partners, rows_of = pair
    for k in range(size):
        out[np.uintp(k)] = 0.0
    a, a_stop = left.arc_starts[i], left.arc_starts[i + 1]
    b, b_stop = right.arc_starts[j], right.arc_starts[j + 1]
    while a < a_stop and b < b_stop:
        key = element(left.arc_keys, a)
        if key < element(right.arc_keys, b):
            a += 1
            continue
        if key > element(right.arc_keys, b):
            b += 1
            continue
        for k in range(size):
            half[np.uintp(k)] = 0.0
        while a < a_stop and element(left.arc_keys, a) == key:
            target, weight = element(left.targets, a), element(left.weights, a)
            shift = (element(left.sources, a) - target) * width
            k = target * width + element(partners, 2 * target)
            stop = target * width + element(partners, 2 * target + 1)
            while k < stop:
                half[np.uintp(k + shift)] += weight * element(x, k)
                k += 1
            a += 1
        while b < b_stop and element(right.arc_keys, b) == key:
            source, weight = element(right.sources, b), factor * element(right.weights, b)
            shift = element(right.targets, b) - source
            k = element(rows_of, 2 * source) * width + source
            stop = element(rows_of, 2 * source + 1) * width
            while k < stop:
                out[np.uintp(k)] += weight * element(half, k + shift)
                k += width
            b += 1


@helper
def _dot(x: Array, y: Array, size: int) -> float:
    # Four sums, so that each addition need not wait for the last.
    a = b = c = d = 0.0
    for k in range(0, size - 3, 4):
        a += element(x, k) * element(y, k)
        b += element(x, k + 1) * element(y, k + 1)
        c += element(x, k + 2) * element(y, k + 2)
        d += element(x, k + 3) * element(y, k + 3)
    for k in range(size - size % 4, size):
        a += element(x, k) * element(y, k)
    return (a + b) + (c + d)


@jit
def _by_series(
    left: Factors, right: Factors, pair: _Pair, decay: float, n_steps: int, work: Array
) -> float:
    """Add up the steps' walks. Gives -1 if an endless series has not settled in time."""
    x, following, half, ones = work[0], work[1], work[2], work[3]
    total = _start(pair, x)
    _start(pair, ones)
    for _ in range(n_steps if n_steps >= 0 else MOST_STEPS):
        _step(left, right, pair, decay, x, half, following)
        x, following = following, x
        term = _dot(x, ones, pair.size)
        total += term
        if term == 0 or not total < np.inf or (n_steps < 0 and term < _LAST_TERM * total):
            return total
    return total if n_steps >= 0 else -1.0


@jit
def _by_conjugate_gradients(
    left: Factors, right: Factors, pair: _Pair, decay: float, work: Array
) -> float:
    """1ᵀ (I − decay A)⁻¹ 1, which is the sum of α ‖r‖² over the steps: x itself isn't needed."""
    residual, direction, product, half = work[0], work[1], work[2], work[3]
    size = pair.size
    squared = _start(pair, residual)
    _start(pair, direction)
    goal, total = _RESIDUAL**2 * squared, 0.0
    for _ in range(MOST_STEPS):
        if not squared > goal:
            return total
        _step(left, right, pair, decay, direction, half, product)
        for k in range(size):
            product[k] = direction[k] - product[k]
        length = squared / _dot(direction, product, size)
        if not length > 0:
            break
        total += length * squared
        for k in range(size):
            residual[k] -= length * product[k]
        before, squared = squared, _dot(residual, residual, size)
        for k in range(size):
            direction[k] = residual[k] + squared / before * direction[k]
    return -1.0


@helper
def _by_spectra(left: Factors, i: int, right: Factors, j: int, decay: float, n_steps: int) -> float:
    """The product's eigenvalues and masses are the products of its factors'."""
    total = 0.0
    for a in range(left.spectrum_starts[i], left.spectrum_starts[i + 1]):
        scaled, row = decay * left.eigenvalues[a], 0.0
        for b in range(right.spectrum_starts[j], right.spectrum_starts[j + 1]):
            ratio, mass = scaled * element(right.eigenvalues, b), element(right.masses, b)
            if n_steps < 0:
                row += mass / (1 - ratio)
                continue
            series = 1.0
            for _ in range(n_steps):
                series = 1 + ratio * series
            row += mass * series
        total += left.masses[a] * row
    return total


@jit
def count_walks(
    left: Factors,
    rows: Array,
    right: Factors,
    columns: Array,
    decay: float,
    n_steps: int,
    out: Array,
) -> None:
    """out[k] = the walks of the product of rows[k] and columns[k]. `n_steps` is -1 for all."""
    work = np.empty((4, 0))
    partners = rows_of = np.empty((0, 2), np.int64)
    for k in range(out.size):
        i, j = rows[k], columns[k]
        height, width = left.starts[i + 1] - left.starts[i], right.starts[j + 1] - right.starts[j]
        if height == 0 or width == 0:
            out[k] = 0.0
        elif (
            left.spectrum_starts[i] < left.spectrum_starts[i + 1]
            and right.spectrum_starts[j] < right.spectrum_starts[j + 1]
        ):
            out[k] = _by_spectra(left, i, right, j, decay, n_steps)
        else:
            if work.shape[1] < height * width:
                work = np.empty((4, height * width))
            if len(partners) < max(height, width):
                partners = np.empty((max(height, width), 2), np.int64)
                rows_of = np.empty((max(height, width), 2), np.int64)
            pair = _pair(left, i, right, j, partners, rows_of)
            if n_steps < 0 and left.symmetric[i] and right.symmetric[j]:
                out[k] = _by_conjugate_gradients(left, right, pair, decay, work)
            else:
                out[k] = _by_series(left, right, pair, decay, n_steps, work)


def product_radius(factors: Factors, graph: int, enough: float) -> float:
    """Bound the spectral radius of a graph's product with itself from above, by power iteration.

    For any positive x, the largest (Ax)_k / x_k is such a bound. It stops at one below `enough`.
    """
    size = int(factors.starts[graph + 1] - factors.starts[graph])
    pair = _pair(factors, graph, factors, graph, *np.empty((2, size, 2), np.int64))
    x, half, product = np.empty((3, size * size))
    _start(pair, x)
    inside, radius = np.flatnonzero(x), np.inf
    for _ in range(_POWER_STEPS):
        _step(factors, factors, pair, 1.0, x, half, product)
        ratios = product[inside] / x[inside]
        radius = min(radius, ratios.max())
        if radius < enough or radius == np.inf or ratios.min() > (1 - 1e-9) * radius:
            break
        # The shift keeps x positive, and stops a bipartite graph's two sides from alternating.
        x += 2 / radius * product
        x /= x.max()
    return float(radius)
