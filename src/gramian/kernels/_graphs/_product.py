"""Walks in the product of two graphs, which is never built.

A vector over the product's nodes is a matrix X with a row for each node of one graph, a column
for each node of the other, and 0 where their labels differ. One step is Σ_e A_e X B_eᵀ over the
edge labels e. See Vishwanathan et al., "Graph Kernels", JMLR 2010.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, load_line, simd, transpose_square, zero_line
from gramian._runtime import Array, helper, jit

# The error of the sum is the square of the residual's.
_RESIDUAL = 1e-7
_LAST_TERM = 1e-17
MOST_STEPS = 200_000
_POWER_STEPS = 500


class Factors(NamedTuple):
    """Graphs with their arcs sorted by label, and their nodes numbered within each."""

    starts: Array
    node_keys: Array
    arc_starts: Array
    arc_keys: Array
    sources: Array
    targets: Array
    weights: Array
    symmetric: Array
    # A graph's spectrum is its adjacency matrix's eigenvalues, with the squared component of
    # (1, ..., 1) along each, padded with zeros to whole lines. A labelled or directed graph
    # has none.
    spectrum_starts: Array
    eigenvalues: Array
    masses: Array


class _Pair(NamedTuple):
    """Graph i of one set and graph j of another, whose sizes are rounded up to whole lines."""

    i: int
    j: int
    height: int
    width: int


# The rows of a work array. Each holds one X, or its transpose.
N_WORK_ROWS = 7
_MASK, _HALF, _TURNED, _SUMS, _X, _Y, _Z = range(N_WORK_ROWS)


@jit
def _work_array(size: int) -> Array:
    """A line that straddles two of the cache's is slow to load just after it was stored."""
    spare = np.empty(N_WORK_ROWS * size + LINE)
    start = -np.intp(spare.ctypes.data // 8) % LINE
    return spare[start : start + N_WORK_ROWS * size].reshape(N_WORK_ROWS, size)


@helper
def _shape(left: Factors, i: int, right: Factors, j: int) -> _Pair:
    height, width = left.starts[i + 1] - left.starts[i], right.starts[j + 1] - right.starts[j]
    return _Pair(i, j, height + -height % LINE, width + -width % LINE)


@helper
def _clear(x: Array, size: int) -> None:
    for k in range(0, size, LINE):
        simd.store(x, k, zero_line())


@helper
def _dot(x: Array, y: Array, size: int) -> float:
    sums = zero_line()
    for k in range(0, size, LINE):
        sums = simd.fma(load_line(x, k), load_line(y, k), sums)
    return simd.total(sums)


@helper
def _combine(x: Array, factor: float, y: Array, size: int, out: Array) -> None:
    """out = x + factor y"""
    for k in range(0, size, LINE):
        simd.store(out, k, simd.fma(load_line(y, k), factor, load_line(x, k)))


@jit
def _start(left: Factors, right: Factors, pair: _Pair, work: Array) -> float:
    """Set the mask, X and Y to 1 at the product's nodes, and return their number."""
    i, j, height, width = pair
    mask, columns = work[_MASK], right.node_keys[right.starts[j] : right.starts[j + 1]]
    _clear(mask, height * width)
    for row in range(left.starts[i + 1] - left.starts[i]):
        key, line = left.node_keys[left.starts[i] + row], mask[row * width :]
        for column in range(columns.size):
            line[column] = columns[column] == key
    _combine(mask, 0.0, mask, height * width, work[_X])
    _combine(mask, 0.0, mask, height * width, work[_Y])
    return _dot(mask, mask, height * width)


@helper
def _transpose(x: Array, height: int, width: int, out: Array) -> None:
    for top in range(0, height, LINE):
        for left in range(0, width, LINE):
            transpose_square(x, top * width + left, width, out, left * height + top, height)


@helper
def _follow(graphs: Factors, at: int, stop: int, x: Array, width: int, out: Array) -> int:
    """out += A x, for the arcs from `at` on that have its label. Returns the arc after them."""
    key = element(graphs.arc_keys, at)
    while at < stop and element(graphs.arc_keys, at) == key:
        source, target = element(graphs.sources, at) * width, element(graphs.targets, at) * width
        weight = element(graphs.weights, at)
        for k in range(0, width, LINE):
            total = simd.fma(load_line(x, target + k), weight, load_line(out, source + k))
            simd.store(out, source + k, total)
        at += 1
    return at


@jit
def _step(
    left: Factors, right: Factors, pair: _Pair, factor: float, work: Array, x: Array, out: Array
) -> None:
    """out = factor × (the product's adjacency matrix) x. They may be the same array."""
    i, j, height, width = pair
    mask, half, turned, sums = work[_MASK], work[_HALF], work[_TURNED], work[_SUMS]
    _clear(sums, height * width)
    a, a_stop = left.arc_starts[i], left.arc_starts[i + 1]
    b, b_stop = right.arc_starts[j], right.arc_starts[j + 1]
    while a < a_stop and b < b_stop:
        if left.arc_keys[a] < right.arc_keys[b]:
            a += 1
        elif left.arc_keys[a] > right.arc_keys[b]:
            b += 1
        else:
            _clear(half, height * width)
            a = _follow(left, a, a_stop, x, width, half)
            _transpose(half, height, width, turned)
            b = _follow(right, b, b_stop, turned, height, sums)
    _transpose(sums, width, height, half)
    for k in range(0, height * width, LINE):
        simd.store(out, k, load_line(half, k) * load_line(mask, k) * factor)


@jit
def _by_series(
    left: Factors, right: Factors, pair: _Pair, decay: float, n_steps: int, work: Array
) -> float:
    """Add up the steps' walks. Gives -1 if an endless series has not settled in time."""
    total = _start(left, right, pair, work)
    for _ in range(n_steps if n_steps >= 0 else MOST_STEPS):
        _step(left, right, pair, decay, work, work[_X], work[_X])
        term = _dot(work[_X], work[_MASK], pair.height * pair.width)
        total += term
        if term == 0 or not total < np.inf or (n_steps < 0 and term < _LAST_TERM * total):
            return total
    return total if n_steps >= 0 else -1.0


@jit
def _by_conjugate_gradients(
    left: Factors, right: Factors, pair: _Pair, decay: float, work: Array
) -> float:
    """1ᵀ (I − decay A)⁻¹ 1, which is the sum of α ‖r‖² over the steps: x itself isn't needed."""
    residual, direction, product, size = work[_X], work[_Y], work[_Z], pair.height * pair.width
    squared = _start(left, right, pair, work)
    goal, total = _RESIDUAL**2 * squared, 0.0
    for _ in range(MOST_STEPS):
        if squared <= goal:
            return total
        _step(left, right, pair, decay, work, direction, product)
        _combine(direction, -1.0, product, size, product)
        length = squared / _dot(direction, product, size)
        if not length > 0:
            break
        total += length * squared
        _combine(residual, -length, product, size, residual)
        before, squared = squared, _dot(residual, residual, size)
        _combine(residual, squared / before, direction, size, direction)
    return -1.0


@helper
def _by_spectra(left: Factors, i: int, right: Factors, j: int, decay: float, n_steps: int) -> float:
    """The product's eigenvalues and masses are the products of its factors'."""
    total = zero_line()
    for b in range(right.spectrum_starts[j], right.spectrum_starts[j + 1], LINE):
        scaled, sums = load_line(right.eigenvalues, b) * decay, zero_line()
        for a in range(left.spectrum_starts[i], left.spectrum_starts[i + 1]):
            ratios, mass = scaled * element(left.eigenvalues, a), element(left.masses, a)
            if n_steps < 0:
                sums = sums + mass / (1.0 - ratios)
                continue
            series = zero_line() + mass
            for _ in range(n_steps):
                series = simd.fma(series, ratios, mass)
            sums = sums + series
        total = simd.fma(sums, load_line(right.masses, b), total)
    return simd.total(total)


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
    work = _work_array(0)
    for k in range(out.size):
        i, j = rows[k], columns[k]
        if (
            left.spectrum_starts[i] < left.spectrum_starts[i + 1]
            and right.spectrum_starts[j] < right.spectrum_starts[j + 1]
        ):
            out[k] = _by_spectra(left, i, right, j, decay, n_steps)
            continue
        pair = _shape(left, i, right, j)
        if work.shape[1] < pair.height * pair.width:
            work = _work_array(pair.height * pair.width)
        if n_steps < 0 and left.symmetric[i] and right.symmetric[j]:
            out[k] = _by_conjugate_gradients(left, right, pair, decay, work)
        else:
            out[k] = _by_series(left, right, pair, decay, n_steps, work)


def product_radius(factors: Factors, graph: int, enough: float) -> float:
    """Bound the spectral radius of a graph's product with itself from above, by power iteration.

    For any positive x, the largest (Ax)_k / x_k is such a bound. It stops at one below `enough`.
    """
    size = int(factors.starts[graph + 1] - factors.starts[graph])
    size += -size % LINE
    pair, work = _Pair(graph, graph, size, size), _work_array(size * size)
    x, product = work[_X], work[_Y]
    _start(factors, factors, pair, work)
    inside, radius = np.flatnonzero(x), np.inf
    for _ in range(_POWER_STEPS):
        _step(factors, factors, pair, 1.0, work, x, product)
        ratios = product[inside] / x[inside]
        radius = min(radius, ratios.max())
        if radius < enough or radius == np.inf or ratios.min() > (1 - 1e-9) * radius:
            break
        # The shift keeps x positive, and stops a bipartite graph's two sides from alternating.
        x += 2 / radius * product
        x /= x.max()
    return float(radius)
