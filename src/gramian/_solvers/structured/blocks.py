"""Each example's share of the dual solution, and the Frank-Wolfe step on it.

An example spreads its bound Cᵢ over a few *atoms*: outputs that the oracle has found, or
mixtures of them. An atom is a loss and a coefficient for each of the example's *parts*, which are
the distinct (row, offset) pairs of its terms. So the state grows with the mistakes made, not with
the number of weights. A visit adds the oracle's output, and then moves mass between all the
atoms, which converges far faster than steps towards the new one alone.

The records lie in one pool of floats. One with m atoms and p parts holds, in order: m losses, m
masses, m counts of idle visits, the m × m Gram matrix, p rows, p offsets and m × p coefficients.
"""

from typing import NamedTuple

import numpy as np

from gramian._runtime import Array, borrowing, helper
from gramian._solvers.structured.simplex import ascend
from gramian._solvers.structured.terms import (
    StridedRows,
    Terms,
    add,
    clip,
    dot,
    erase,
    int64,
    make_terms,
    new_weights,
)

START, CAPACITY, ATOMS, PARTS = range(4)
END, WANTED_POOL, WANTED_PARTS = range(3)
# What a pass keeps in its array of totals.
LOSS, HINGE, GAP, SCALE, DAMPING = range(5)
NO_ROOM = -1.0

_MAX_ATOMS = 256
_ROUNDING = 1e-12


class Blocks(NamedTuple):
    heads: Array
    pool: Array
    sizes: Array
    # How many floats a record should stay within, and how many visits an unused atom is kept for.
    budget: int
    patience: int
    # The rest is scratch space. `blank` is as long as the weights, and zero between steps.
    blank: Array
    parts: Terms
    products: Array
    origins: Array
    table: Array
    slopes: Array
    masses: Array
    kept: Array


def make_blocks(bounds: Array, n_weights: int, budget: int, patience: int) -> Blocks:
    """Start with all the mass on the true outputs, whose losses and terms are zero."""
    n = len(bounds)
    heads = np.tile(np.array([0, 4, 1, 0], np.int64), (n, 1))
    heads[:, START] = 4 * np.arange(n)
    pool = np.zeros(256 * n)
    pool[1 : 4 * n : 4] = bounds
    sizes = np.array([4 * n, 0, 0], np.int64)
    by_atom = np.empty(_MAX_ATOMS), np.empty(_MAX_ATOMS), np.empty(_MAX_ATOMS, np.int64)
    return Blocks(
        heads, pool, sizes, budget, patience, new_weights(n_weights), *_by_part(0), *by_atom
    )


def _by_part(size: int) -> tuple[Terms, Array, Array, Array]:
    return make_terms(size), np.empty(size), np.empty(size, np.int64), np.empty(4 * size, np.int64)


def with_room(blocks: Blocks) -> Blocks:
    """Give the room that a step has asked for, and reclaim that of records which have moved."""
    if blocks.sizes[WANTED_PARTS] > len(blocks.products):
        parts, products, origins, table = _by_part(2 * blocks.sizes[WANTED_PARTS])
        blocks = blocks._replace(parts=parts, products=products, origins=origins, table=table)
    if blocks.sizes[END] + blocks.sizes[WANTED_POOL] > len(blocks.pool):
        pool = np.empty(3 * (blocks.heads[:, CAPACITY].sum() + blocks.sizes[WANTED_POOL]))
        blocks.sizes[END] = _repack(blocks.heads, blocks.pool, pool)
        blocks = blocks._replace(pool=pool)
    return blocks


@helper
def _record_size(m: int, p: int) -> int:
    return m * (3 + m + p) + 2 * p


@borrowing
def _copy(source: Array, start: int, size: int, target: Array, at: int) -> None:
    for k in range(size):
        target[np.uint64(at + k)] = source[np.uint64(start + k)]


@borrowing
def _repack(heads: Array, old: Array, new: Array) -> int:
    end = int64(0)
    for i in range(len(heads)):
        _copy(old, heads[i, START], _record_size(heads[i, ATOMS], heads[i, PARTS]), new, end)
        heads[i, START] = end
        end += heads[i, CAPACITY]
    return end


@helper
def _product(pool: Array, at: int, vector: Array, size: int) -> float:
    result = 0.0
    for k in range(size):
        result += pool[np.uint64(at + k)] * vector[np.uint64(k)]
    return result


@borrowing
def _thin(blocks: Blocks, i: int, limit: int) -> int:
    """List at most `limit` atoms in `kept`, mixing the lightest ones if there are more."""
    pool, kept, slopes = blocks.pool, blocks.kept, blocks.slopes
    start, m, p = blocks.heads[i, START], blocks.heads[i, ATOMS], blocks.heads[i, PARTS]
    masses, gram = start + m, start + 3 * m
    coefficients = gram + m * m + 2 * p
    count = 0
    for a in range(m):
        if pool[start + 2 * m + a] <= blocks.patience:
            kept[count] = a
            count += 1
    while count > limit:
        for last in range(count - 1, count - 3, -1):
            for k in range(last):
                if pool[masses + kept[k]] < pool[masses + kept[last]]:
                    kept[k], kept[last] = kept[last], kept[k]
        count -= 1
        a, b = kept[count - 1], kept[count]
        if pool[masses + b] > 0.0:
            pool[masses + a] += pool[masses + b]
            share = pool[masses + b] / pool[masses + a]
            pool[start + a] += share * (pool[start + b] - pool[start + a])
            slopes[a] += share * (slopes[b] - slopes[a])
            _mix(pool, coefficients + a * p, coefficients + b * p, p, int64(1), share)
            _mix(pool, gram + a * m, gram + b * m, m, int64(1), share)
            _mix(pool, gram + a, gram + b, m, m, share)
    return count


@borrowing
def _mix(pool: Array, into: int, other: int, size: int, stride: int, share: float) -> None:
    for k in range(size):
        pool[into + k * stride] += share * (pool[other + k * stride] - pool[into + k * stride])


@helper
def _find(blocks: Blocks, mask: int, row: int, offset: int, count: int) -> int:
    """The number of this part among the first `count`, or `count` after adding it to them."""
    parts, table = blocks.parts, blocks.table
    slot = ((row * 0x2545F491 + offset) * 0x1E3779B97F4A7C15 >> 32) & mask
    while table[slot] >= 0:
        if parts.rows[table[slot]] == row and parts.offsets[table[slot]] == offset:
            return table[slot]
        slot = (slot + 1) & mask
    table[slot] = count
    parts.rows[count], parts.offsets[count], parts.coefficients[count] = row, offset, 0.0
    return count


@borrowing
def _insert(
    blocks: Blocks, i: int, rows: StridedRows, terms: Terms, count: int, loss: float, value: float
) -> None:
    """Write the record anew with one more atom, and without the atoms and parts out of use."""
    pool, parts, kept, origins = blocks.pool, blocks.parts, blocks.kept, blocks.origins
    old, m, p = blocks.heads[i, START], blocks.heads[i, ATOMS], blocks.heads[i, PARTS]
    limit = min(max(blocks.budget // (p + count + m) - 3, 2), _MAX_ATOMS - 1)
    last = _thin(blocks, i, limit)
    old_coefficients = old + m * (3 + m) + 2 * p

    mask = 1
    while mask < 2 * (p + count) - 1:
        mask = 2 * mask + 1
    for slot in range(mask + 1):
        blocks.table[slot] = -1
    n_old = int64(0)
    for k in range(p):
        for a in range(last):
            if pool[old_coefficients + kept[a] * p + k] != 0.0:
                _find(blocks, mask, parts.rows[k], parts.offsets[k], n_old)
                origins[n_old] = k
                n_old += 1
                break
    q = n_old
    for t in range(count):
        k = _find(blocks, mask, terms.rows[t], terms.offsets[t], q)
        parts.coefficients[k] += terms.coefficients[t]
        q = max(q, k + 1)

    add(rows, parts, q, 1.0, blocks.blank)
    norm = dot(rows, parts, q, blocks.blank, blocks.products)
    erase(rows, parts, q, blocks.blank)

    new, n = blocks.sizes[END], last + 1
    gram = new + 3 * n
    coefficients = gram + n * n + 2 * q
    for k in range(q):
        pool[coefficients - 2 * q + k] = parts.rows[k]
        pool[coefficients - q + k] = parts.offsets[k]
        pool[coefficients + last * q + k] = parts.coefficients[k]
    for a in range(last):
        for field in range(3):
            pool[new + field * n + a] = pool[old + field * m + kept[a]]
        blocks.masses[a] = blocks.slopes[kept[a]]
        for b in range(last):
            pool[gram + a * n + b] = pool[old + (3 + kept[a]) * m + kept[b]]
        for k in range(q):
            source = old_coefficients + kept[a] * p
            pool[coefficients + a * q + k] = pool[source + origins[k]] if k < n_old else 0.0
        product = _product(pool, coefficients + a * q, blocks.products, n_old)
        pool[gram + a * n + last] = pool[gram + last * n + a] = product
    pool[new + last], pool[new + n + last], pool[new + 2 * n + last] = loss, 0.0, 0.0
    pool[gram + n * n - 1] = norm
    _copy(blocks.masses, int64(0), last, blocks.slopes, int64(0))
    blocks.slopes[last] = value

    size = _record_size(n, q)
    blocks.heads[i, ATOMS], blocks.heads[i, PARTS] = n, q
    if size <= blocks.heads[i, CAPACITY]:
        _copy(pool, new, size, pool, old)
    else:
        blocks.heads[i, START], blocks.heads[i, CAPACITY] = new, size + size // 2
        blocks.sizes[END] += size + size // 2


@borrowing
def step(
    blocks: Blocks,
    i: int,
    rows: StridedRows,
    terms: Terms,
    count: int,
    loss: float,
    value: float,
    w: Array,
    v: Array,
    lower: Array,
    totals: Array,
) -> float:
    """Offer example i an output whose hinge is `value`, and improve its block.

    Returns the block's gap before the step, or `NO_ROOM` with nothing changed. The change in the
    dual's linear part is added to `totals[LOSS]`. The weights move `totals[DAMPING]` times as far
    as the masses do..
    """
    pool, parts, slopes, masses = blocks.pool, blocks.parts, blocks.slopes, blocks.masses
    start, m, p = blocks.heads[i, START], blocks.heads[i, ATOMS], blocks.heads[i, PARTS]
    wanted = 2 * _record_size(m + 1, p + count)
    if p + count >= len(blocks.products) or blocks.sizes[END] + wanted > len(pool):
        blocks.sizes[WANTED_POOL], blocks.sizes[WANTED_PARTS] = wanted, p + count + 1
        return NO_ROOM

    keys = start + m * (3 + m)
    for k in range(p):
        parts.rows[k], parts.offsets[k] = pool[keys + k], pool[keys + p + k]
    dot(rows, parts, p, w, blocks.products)
    best = -np.inf
    for a in range(m):
        slopes[a] = pool[start + a] + _product(pool, keys + (2 + a) * p, blocks.products, p)
        best = max(best, slopes[a])
    gap = 0.0
    for a in range(m):
        gap += pool[start + m + a] * (max(best, value) - slopes[a])
    if value > best + _ROUNDING * (abs(best) + abs(loss)):
        _insert(blocks, i, rows, terms, count, loss, value)
        start, m, p = blocks.heads[i, START], blocks.heads[i, ATOMS], blocks.heads[i, PARTS]
    if not gap > 0.0:
        return 0.0

    _copy(pool, start + m, m, masses, int64(0))
    damping = totals[DAMPING]
    for a in range(m):
        slopes[a] /= damping
    ascend(pool, start + 3 * m, m, slopes, masses, 0.05 * gap / damping, m * (2 + blocks.patience))
    for k in range(p):
        parts.coefficients[k] = 0.0
    for a in range(m):
        change = masses[a] - pool[start + m + a]
        pool[start + m + a] = masses[a]
        pool[start + 2 * m + a] = 0.0 if masses[a] > 0.0 else pool[start + 2 * m + a] + 1.0
        if change != 0.0:
            totals[LOSS] += change * pool[start + a]
            at = start + m * (3 + m) + (2 + a) * p
            for k in range(p):
                parts.coefficients[k] += change * pool[np.uint64(at + k)]
    add(rows, parts, p, -damping, v)
    clip(v, lower, w)
    return gap
