"""Suffix arrays by induced sorting (Nong, Zhang and Chan), and their common prefixes.

Both take linear time. A suffix is rising if it is smaller than the next, and a valley is a rising
suffix after a falling one. The loops have few branches, since text makes those unpredictable.
"""

from typing import Any

import numpy as np

from gramian._arrays import element, prefetch
from gramian._runtime import Array, jit

# How many steps ahead to ask for what a long text has pushed out of the cache.
AHEAD = 24
_CACHED = 1 << 16


@jit
def _classify(text: Array, n_symbols: int) -> tuple[Array, Array, Array]:
    """The kinds of suffixes, the valleys, and where each symbol's suffixes start.

    `kinds[p]` describes suffix p - 1: twice its symbol, plus 1 if it is rising.
    """
    size = text.size
    kinds = np.empty(size + 1, np.int32)
    buckets = np.zeros(n_symbols + 1, np.int32)
    valleys = np.empty(size // 2 + 1, np.int32)
    first = size // 2
    rising, after = False, -1
    for at in range(size - 1, -1, -1):
        symbol = element(text, at)
        now_rising = symbol < after + rising
        valleys[np.uintp(first)] = at + 1
        first -= rising > now_rising
        rising, after = now_rising, symbol
        kinds[np.uintp(at + 1)] = 2 * symbol + rising
        buckets[np.uintp(symbol + 1)] += 1
    kinds[0] = 2 * n_symbols
    for symbol in range(n_symbols):
        buckets[symbol + 1] += buckets[symbol]
    return kinds, valleys[first + 1 :], buckets


@jit
def _induce(kinds: Array, valleys: Array, buckets: Array, order: Array) -> Array:
    """Place the valleys in this order, and from them every other suffix, in `order`."""
    size, n_symbols = kinds.size - 1, buckets.size - 1
    # Suffixes that a pass must skip are written to one spare slot at the end.
    for rank in range(size + 1):
        order[rank] = 0
    cursors = np.empty(2 * n_symbols + 1, np.int32)
    large = size > _CACHED
    for symbol in range(n_symbols):
        cursors[2 * symbol + 1] = buckets[symbol + 1]
    for at in range(valleys.size - 1, -1, -1):
        kind = np.uintp(element(kinds, element(valleys, at) + 1))
        cursors[kind] -= 1
        order[np.uintp(cursors[kind])] = element(valleys, at)

    for symbol in range(n_symbols):
        cursors[2 * symbol], cursors[2 * symbol + 1] = buckets[symbol], size
    cursors[2 * n_symbols] = size
    order[cursors[kinds[size]]] = size - 1
    cursors[kinds[size]] += 1
    for rank in range(size):
        if large:
            prefetch(kinds, element(order, min(rank + 2 * AHEAD, size - 1)))
            prefetch(cursors, element(kinds, element(order, min(rank + AHEAD, size - 1))))
        at = element(order, rank)
        kind = np.uintp(element(kinds, at))
        cursor = cursors[kind]
        order[np.uintp(cursor)] = at - 1
        cursors[kind] = cursor + (cursor < size)

    for symbol in range(n_symbols):
        cursors[2 * symbol], cursors[2 * symbol + 1] = size, buckets[symbol + 1] - 1
    for rank in range(size - 1, -1, -1):
        if large:
            prefetch(kinds, element(order, max(rank - 2 * AHEAD, 0)))
            prefetch(cursors, element(kinds, element(order, max(rank - AHEAD, 0))))
        at = element(order, rank)
        kind = np.uintp(element(kinds, at))
        cursor = cursors[kind]
        order[np.uintp(cursor)] = at - 1
        cursors[kind] = cursor - (cursor < size)
    return order[:size]


@jit
def _name_valleys(kinds: Array, valleys: Array, order: Array) -> tuple[Array, int]:
    """Number the stretches from one valley to the next by rank, equal ones alike."""
    size = kinds.size - 1
    # Valleys are at least two apart, so half a position identifies one.
    spans = np.empty(size // 2 + 1, np.int32)
    for at in range(valleys.size):
        stop = valleys[at + 1] if at + 1 < valleys.size else size
        spans[np.uintp(valleys[at] >> 1)] = stop - valleys[at]
    n_valleys = 0
    for rank in range(size):
        at = element(order, rank)
        order[np.uintp(n_valleys)] = at
        n_valleys += (at > 0) & (element(kinds, at + 1) & 1 > element(kinds, at) & 1)

    name, previous, previous_span = -1, 0, -1
    for rank in range(n_valleys):
        later = element(order, min(rank + AHEAD, n_valleys - 1))
        prefetch(kinds, later)
        prefetch(spans, later >> 1)
        at = element(order, rank)
        span = element(spans, at >> 1)
        same = span == previous_span and max(at, previous) + span < size
        step = 0
        while same and step <= span:
            same = element(kinds, at + step + 1) == element(kinds, previous + step + 1)
            step += 1
        name += not same
        spans[np.uintp(at >> 1)] = name
        previous, previous_span = at, span
    names = np.empty(valleys.size, np.int32)
    for at in range(valleys.size):
        names[at] = element(spans, valleys[at] >> 1)
    return names, name + 1


@jit
def sort_suffixes(text: Array, n_symbols: Any) -> Array:
    """The suffix array of one or more int32 symbols from 0 to `n_symbols - 1`."""
    # Every level sorts in the same memory, since fresh pages cost as much as a pass over them.
    space = np.empty(text.size + 1, np.int32)
    levels = []
    while True:
        kinds, valleys, buckets = _classify(text, n_symbols)
        levels.append((kinds, valleys, buckets))
        text, n_symbols = _name_valleys(kinds, valleys, _induce(kinds, valleys, buckets, space))
        if n_symbols == text.size:
            break
    order = np.empty(text.size, np.int32)
    for at in range(text.size):
        order[np.uintp(text[at])] = at
    for level in range(len(levels) - 1, -1, -1):
        kinds, valleys, buckets = levels[level]
        ranked = np.empty(order.size, np.int32)
        for rank in range(order.size):
            ranked[rank] = element(valleys, order[rank])
        order = _induce(kinds, ranked, buckets, space)
    return order


@jit
def common_prefixes(text: Array, order: Array) -> Array:
    """How many symbols each suffix shares with the one before it, or -1 before and after all.

    The symbol 0 ends each string, the last one too, and matches nothing.
    """
    size = text.size
    # Working in the order of the text (Kärkkäinen, Manzini and Puglisi) spares cache misses.
    shared = np.empty(size, np.int32)
    shared[order[0]] = size - 1
    for rank in range(1, size):
        shared[np.uintp(element(order, rank))] = element(order, rank - 1)
    length = 0
    for at in range(size):
        prefetch(text, element(shared, min(at + AHEAD, size - 1)))
        other = shared[at]
        while element(text, at + length) == element(text, other + length) != 0:
            length += 1
        shared[at] = length
        length = max(length - 1, 0)
    out = np.empty(size + 1, np.int32)
    for rank in range(size):
        out[rank] = element(shared, order[rank])
    out[0] = out[size] = -1
    return out
