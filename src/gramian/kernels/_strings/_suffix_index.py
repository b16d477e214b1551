"""One index over many strings, that sums the substrings which another string shares with them.

The suffixes that start with a substring are an interval of the suffix array, and the intervals
nest as the nodes of a suffix tree do. Each node holds the weighted sum over all substrings on the
way to it (Vishwanathan and Smola). A query is read backwards, and at each position finds the
longest match that starts there: its matching statistics, by backward search (Ohlebusch, Gog and
Kügel). The value of that one match covers all the shorter ones.

Weights by length come as `totals`: entry n is their sum up to length n, and the last goes on.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import Ragged, count_bits, distinct, element, find, offsets_of, prefetch, simd
from gramian._runtime import Array, borrowing, helper, jit
from gramian.kernels._strings._suffix_sort import AHEAD, common_prefixes, sort_suffixes

MOST_SYMBOLS = 2**30

# A node is the boundary between two neighbours in the suffix array. Its fields are the length
# that they share, the interval of all suffixes that share as much, and its two children. A child
# that is a single suffix is given as its string's number, counted on from the last node.
_DEPTH, _START, _STOP, _LEFT, _RIGHT, _FIELDS = range(6)
# The commonest symbols get a bit vector each. The rest are found by bisection.
_BIT_VECTORS = 64
# A piece of a query is read from its ceiling down to its floor. Its other fields are how far it
# has got, and the interval and length of its match there.
_QUERY, _FLOOR, _CEILING, _AT, _LOW, _HIGH, _LENGTH = range(7)
_PIECE = 4096
# So many pieces take turns, so that each one's next node arrives from memory in the meantime.
_TURNS = 16
# A smaller index stays in the cache, and nearer nodes arrive with the one that was asked for.
_CACHED_BYTES = 1 << 20
_NEARBY = 12


class SuffixIndex(NamedTuple):
    nodes: Array
    upward: Array  # the nodes, each after its children
    alphabet: Array
    small: Array  # the number of each symbol below 256, or -1
    buckets: Array  # where the suffixes that start with each symbol begin
    successors: Array  # for each suffix, the rank of what follows its first symbol
    vector_of: Array  # for each symbol, its row of `vectors`, or -1
    vectors: Array  # by symbol and 32 ranks: a count (high half), and the ranks that it precedes

    @classmethod
    def of(cls, sequences: Ragged) -> "SuffixIndex":
        alphabet = distinct(sequences.items)
        codes = find(alphabet, sequences.items)
        counts = np.bincount(codes, minlength=len(alphabet))
        text, owners = _separate(codes, sequences.offsets)
        order = sort_suffixes(text, len(alphabet) + 1)
        # NumPy asks for huge pages, which numba doesn't, and they speed up random access.
        nodes = np.empty((len(text) + 1, _FIELDS), np.int32)
        upward = _nest(common_prefixes(text, order), order, owners, nodes)
        common = np.argsort(-counts)[:_BIT_VECTORS]
        vector_of = np.full(len(alphabet), -1)
        vector_of[common] = np.arange(len(common))
        buckets = offsets_of(counts) + len(sequences)
        vectors = np.zeros((len(common), len(text) // 32 + 1), np.int64)
        successors = _link(text, order, buckets, vector_of, vectors)
        small = find(alphabet, np.arange(256))
        small[small == len(alphabet)] = -1
        return cls(nodes, upward, alphabet, small, buckets, successors, vector_of, vectors)


@jit
def _separate(codes: Array, offsets: Array) -> tuple[Array, Array]:
    """The strings with their symbols counted from 1 and a 0 after each, and each place's string."""
    text = np.zeros(codes.size + offsets.size - 1, np.int32)
    owners = np.empty(text.size, np.int32)
    for i in range(offsets.size - 1):
        for at in range(offsets[i], offsets[i + 1]):
            text[np.uintp(at + i)] = element(codes, at) + 1
            owners[np.uintp(at + i)] = i
        owners[offsets[i + 1] + i] = i
    return text, owners


@jit
def _nest(shared: Array, order: Array, owners: Array, nodes: Array) -> Array:
    """Build the Cartesian tree of the common prefixes in `nodes`, and return their upward order."""
    size = order.size
    upward, stack = np.empty(size - 1, np.int32), np.empty(size + 1, np.int32)
    for rank in range(size):
        nodes[rank, _DEPTH] = shared[rank]
        nodes[rank, _RIGHT] = nodes[rank + 1, _LEFT] = size + 1 + element(owners, order[rank])
    nodes[size, _DEPTH] = -1
    stack[0] = top = done = 0
    for node in range(1, size + 1):
        depth, parent = shared[node], np.uintp(element(stack, top))
        while nodes[parent, _DEPTH] > depth:
            nodes[parent, _STOP] = node
            nodes[node, _LEFT] = upward[np.uintp(done)] = parent
            top, done = top - 1, done + 1
            parent = np.uintp(element(stack, top))
        if node < size:
            tied = nodes[parent, _DEPTH] == depth
            nodes[node, _START] = nodes[parent, _START] if tied else np.int32(parent)
            nodes[parent, _RIGHT] = node
            top += 1
            stack[np.uintp(top)] = node
    return upward


@jit
def _link(text: Array, order: Array, buckets: Array, vector_of: Array, vectors: Array) -> Array:
    """Fill in the bit vectors, and return the successors of the symbols that have none."""
    successors = np.empty(text.size if vectors.shape[0] < vector_of.size else 0, np.int32)
    cursors = buckets.copy()
    for rank in range(text.size):
        prefetch(text, element(order, min(rank + AHEAD, text.size - 1)))
        symbol = text[order[rank] - 1] - 1
        if symbol < 0:
            continue
        if vector_of[symbol] >= 0:
            vectors[vector_of[symbol], rank >> 5] += 1 << (rank & 31)
        else:
            successors[cursors[symbol]] = rank
            cursors[symbol] += 1
    for symbol in range(vector_of.size):
        row = vector_of[symbol]
        if row >= 0:
            before = buckets[symbol]
            for word in range(vectors.shape[1]):
                bits = vectors[row, word]
                vectors[row, word] = before << 32 | bits
                before += count_bits(bits)
    return successors


@helper
def _total(totals: Array, length: int) -> float:
    return element(totals, min(length, totals.size - 1))


@helper
def _blend(
    table: Array, a: float, first: int, b: float, second: int, out: Array, row: int, keep: bool
) -> None:
    """Set `out[row]` to `a * table[first] + b * table[second]`, plus itself if `keep`."""
    width = table.shape[1]
    whole = width - width % simd.DOUBLE_LANES
    for at in range(0, whole, simd.DOUBLE_LANES):
        value = simd.load(table, first * width + at) * a
        value = simd.fma(simd.load(table, second * width + at), b, value)
        simd.store(
            out, row * width + at, value + simd.load(out, row * width + at) if keep else value
        )
    for at in range(whole, width):
        number = a * element(table, first * width + at) + b * element(table, second * width + at)
        out[np.uintp(row), np.uintp(at)] = (
            number + element(out, row * width + at) if keep else number
        )


@jit
def tabulate(nodes: Array, upward: Array, weights: Array, totals: Array, table: Array) -> None:
    """Give each node its sum for each column of weights. The weights follow the nodes' rows."""
    n_nodes = nodes.shape[0]
    for i in range(weights.shape[0]):
        for output in range(weights.shape[1]):
            table[n_nodes + i, output] = weights[i, output]
    for node in upward:
        _blend(table, 1.0, nodes[node, _LEFT], 1.0, nodes[node, _RIGHT], table, node, False)
    for at in range(upward.size - 1, -1, -1):
        node = upward[at]
        if at == upward.size - 1:
            _blend(table, 0.0, node, 0.0, node, table, node, False)
        reached = _total(totals, nodes[node, _DEPTH])
        for side in range(_LEFT, _RIGHT + 1):
            child = nodes[node, side]
            if child < n_nodes:
                edge = _total(totals, nodes[child, _DEPTH]) - reached
                _blend(table, 1.0, node, edge, child, table, child, False)


@helper
def _bisect(values: Array, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if element(values, middle) < value:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _rank(vectors: Array, row: int, rank: int) -> int:
    word = element(vectors, row * vectors.shape[1] + (rank >> 5))
    return (word >> 32) + count_bits(word & ((1 << (rank & 31)) - 1))


@helper
def _code(index: SuffixIndex, symbol: int) -> int:
    """A symbol's number in the index, or -1."""
    if np.uint64(symbol) < 256:
        return element(index.small, symbol)
    code = _bisect(index.alphabet, 0, index.alphabet.size, symbol)
    return code if code < index.alphabet.size and element(index.alphabet, code) == symbol else -1


@helper
def _extend(index: SuffixIndex, code: int, start: int, stop: int) -> tuple[int, int]:
    """The interval of the suffixes that are a symbol followed by one from start to stop."""
    row = element(index.vector_of, code)
    if row >= 0:
        return _rank(index.vectors, row, start), _rank(index.vectors, row, stop)
    last = element(index.buckets, code + 1)
    low = _bisect(index.successors, element(index.buckets, code), last, start)
    return low, _bisect(index.successors, low, min(last, low + stop - start), stop)


def match(
    index: SuffixIndex, table: Array, totals: Array, queries: Ragged, summed: bool = True
) -> Array:
    """The longest match's value in `table` for each position, or its sum for each query."""
    pieces = np.empty((len(queries) + len(queries.items) // _PIECE, _LENGTH + 1), np.int64)
    pieces = pieces[: _cut(index, queries.items, queries.offsets, pieces)]
    out = np.zeros((len(queries if summed else queries.items), table.shape[1]))
    _read(index, table, totals, queries.items, pieces, np.empty(_TURNS, np.uintp), summed, out)
    return out


@borrowing
def _cut(index: SuffixIndex, symbols: Array, offsets: Array, pieces: Array) -> int:
    """Cut the queries into pieces that can be read independently, and return their number.

    Reading may start anywhere. Once a symbol fails to extend the match, what was skipped has no
    more effect, so one piece can end and the next begin there.
    """
    size = index.nodes.shape[0] - 1
    n_pieces = 0
    for query in range(offsets.size - 1):
        for end in range(offsets[query + 1], offsets[query], -_PIECE):
            at, start, stop = end, 0, size
            if end < offsets[query + 1]:
                limit = max(end - _PIECE // 16, offsets[query])
                while at > limit:
                    code = _code(index, symbols[at - 1])
                    if code < 0:
                        break
                    low, high = _extend(index, code, start, stop)
                    if low == high:
                        break
                    at, start, stop = at - 1, low, high
                if at == limit:
                    continue
                pieces[n_pieces - 1, _FLOOR] = at
            piece = pieces[n_pieces]
            piece[_QUERY], piece[_FLOOR], piece[_CEILING] = query, offsets[query], at
            piece[_AT], piece[_LOW], piece[_HIGH], piece[_LENGTH] = at, start, stop, end - at
            n_pieces += 1
    return n_pieces


@borrowing
def _read(
    index: SuffixIndex,
    table: Array,
    totals: Array,
    symbols: Array,
    pieces: Array,
    turns: Array,
    summed: bool,
    out: Array,
) -> None:
    nodes, vectors = index.nodes, index.vectors
    n_nodes = nodes.shape[0]
    large = nodes.nbytes + table.nbytes > _CACHED_BYTES
    n_turns = n_started = turn = 0
    while n_turns or n_started < pieces.shape[0]:
        if turn >= n_turns:
            turn = 0
            while n_turns < _TURNS and n_started < pieces.shape[0]:
                turns[n_turns] = n_started
                n_turns, n_started = n_turns + 1, n_started + 1
        own = element(turns, turn)
        at, floor = pieces[own, _AT], pieces[own, _FLOOR]
        start, stop, length = pieces[own, _LOW], pieces[own, _HIGH], pieces[own, _LENGTH]

        if length and at < pieces[own, _CEILING]:
            # Of the interval's two boundaries, the deeper is its parent, or in a tie the later.
            left = element(nodes, start * _FIELDS) <= element(nodes, stop * _FIELDS)
            parent = stop if left else start
            child = element(nodes, parent * _FIELDS + _RIGHT - left)
            above = _total(totals, element(nodes, parent * _FIELDS))
            inner = child < n_nodes
            edge = _total(totals, element(nodes, (child if inner else parent) * _FIELDS)) - above
            # The match ends part of the way along an edge, so its value lies between the ends'.
            share = (_total(totals, length) - above) / (edge if edge > 0 else 1.0)
            target = pieces[own, _QUERY] if summed else at
            _blend(table, 1.0 - share * inner, parent, share, child, out, target, True)
        if at == floor:
            n_turns -= 1
            turns[turn] = turns[n_turns]
            continue

        code = _code(index, element(symbols, at - 1))
        if code < 0:
            at, start, stop, length = at - 1, 0, n_nodes - 1, 0
        while code >= 0:
            low, high = _extend(index, code, start, stop)
            if low < high:
                at, start, stop, length = at - 1, low, high, length + 1
                break
            # The symbol extends no suffix here, so shorten the match. At the root it will.
            left = element(nodes, start * _FIELDS) <= element(nodes, stop * _FIELDS)
            parent = (stop if left else start) * _FIELDS
            length = element(nodes, parent + _DEPTH)
            start, stop = element(nodes, parent + _START), element(nodes, parent + _STOP)
            if large and stop - start > _NEARBY:
                # Go on at the next turn, without counting this position again.
                pieces[own, _CEILING] = at
                break

        if large:
            for boundary in (start - 2, start, stop + 1, stop + 3):
                prefetch(nodes, boundary * _FIELDS)
            if at < pieces[own, _CEILING]:
                prefetch(table, start * table.shape[1])
                prefetch(table, stop * table.shape[1])
            following = _code(index, element(symbols, max(at - 1, floor)))
            row = element(index.vector_of, following) if following >= 0 else 0
            prefetch(vectors, row * vectors.shape[1] + (start >> 5))
            prefetch(vectors, row * vectors.shape[1] + (stop >> 5))
        pieces[own, _AT], pieces[own, _LENGTH] = at, length
        pieces[own, _LOW], pieces[own, _HIGH] = start, stop
        turn += 1


@jit
def self_matches(codes: Array, offsets: Array, n_codes: int, totals: Array) -> Array:
    """k(x, x) for each string: `totals` of the common prefix, summed over all pairs of suffixes."""
    out = np.zeros(offsets.size - 1)
    # Numbering a string's symbols afresh keeps its cost free of the size of the whole alphabet.
    numbers = np.zeros(n_codes, np.int32)
    for i in range(out.size):
        own = codes[offsets[i] : offsets[i + 1]]
        text = np.zeros(own.size + 1, np.int32)
        n_symbols = np.int64(1)
        for at in range(own.size):
            code = np.uintp(own[at])
            if numbers[code] == 0:
                numbers[code] = n_symbols
                n_symbols += 1
            text[at] = numbers[code]
        for code in own:
            numbers[code] = 0
        shared = common_prefixes(text, sort_suffixes(text, n_symbols))

        # The stack holds the ranks at which the prefix shared with the current suffix shortens.
        stack, sums = np.empty(text.size, np.int32), np.empty(text.size)
        stack[0] = sums[0] = 0
        top, total = 0, 0.0
        for rank in range(1, text.size):
            while element(shared, element(stack, top)) >= shared[rank]:
                top -= 1
            earlier = element(sums, top) + (rank - element(stack, top)) * _total(
                totals, shared[rank]
            )
            top += 1
            stack[np.uintp(top)], sums[np.uintp(top)] = rank, earlier
            total += 2 * earlier + _total(totals, rank)
        out[i] = total
    return out
