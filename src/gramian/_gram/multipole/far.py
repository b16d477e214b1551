"""The sums between cubes of one level in which the kernel is a polynomial.

Sources are summed into their cube's Chebyshev moments, each pair of cubes translates those into
coefficients, and targets evaluate their cube's polynomial. Each level goes straight from and to the
points. That costs little beside the translations, and lets it have its own order.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, load_line, offsets_of, ranges, simd, zero_line
from gramian._gram.multipole.chebyshev import Translation, n_terms, terms_of
from gramian._gram.multipole.tree import Boxes, Pairs
from gramian._runtime import Array, Resources, helper, jit

# Rough nanoseconds for one term at one point, and for one entry of a translation.
TERM_COST, ENTRY_COST = 0.15, 0.045
# The polynomials at so many points stay in the L1 cache.
_CHUNK = 64
# Larger cubes are shared among tasks.
_PIECE = 4096
# A task of translations should use each matrix many times, and still end soon.
_TASK_TIME, _FEWEST_TASKS, _SHORTEST_TASK = 5e7, 16, 1e6
_BATCH = 6


def pair_cost(n_rows: float, n_entries: float) -> float:
    return 15 + 1.5 * n_rows + ENTRY_COST * n_entries


class _Pieces(NamedTuple):
    """Runs of points, each within the cube numbered `owners`."""

    starts: Array
    stops: Array
    owners: Array
    centres: Array


def _pieces(boxes: Boxes, members: Array) -> tuple[_Pieces, Array]:
    """The pieces of the cubes that occur in `members`, and the members' numbers among those."""
    present = np.bincount(members) > 0
    used = np.flatnonzero(present)
    counts = -(-(boxes.stops - boxes.starts)[used] // _PIECE)
    owners = np.repeat(np.arange(len(used)), counts)
    starts = boxes.starts[used][owners] + _PIECE * ranges(np.zeros_like(counts), counts)[0]
    stops = np.minimum(starts + _PIECE, boxes.stops[used][owners])
    numbers = (np.cumsum(present) - 1).astype(np.int32)
    return _Pieces(starts, stops, owners, boxes.centres[used]), numbers[members]


class _Matrices(NamedTuple):
    """Translations, end to end."""

    depths: Array
    first_depths: Array
    panels: Array
    first_panels: Array


class FarField:
    """`kinds` says which of the translations each pair takes, and `turns` how it is turned."""

    def __init__(
        self,
        boxes: tuple[Boxes, Boxes],
        side: float,
        pairs: Pairs,
        kinds: Array,
        turns: Array,
        translations: list[Translation],
        n_dimensions: int,
    ) -> None:
        self.side, self.terms = side, terms_of(n_dimensions)
        order = max(each.order for each in translations)
        self.orders = order * (np.arange(3) >= 3 - n_dimensions)
        self.n_terms = n_terms(order, n_dimensions)
        self.targets, targets = _pieces(boxes[0], pairs.targets)
        self.sources, sources = _pieces(boxes[1], pairs.sources)
        depths, panels = (
            [each.depths for each in translations],
            [each.panels for each in translations],
        )
        self.matrices = _Matrices(
            np.concatenate(depths),
            offsets_of(np.array([len(each) for each in depths])),
            np.concatenate(panels),
            offsets_of(np.array([len(each) for each in panels])),
        )
        costs = np.array([pair_cost(each.depths[0], len(each.panels)) for each in translations])
        spent = np.cumsum(np.bincount(targets, costs[kinds]))
        n_points = sum((each.stops - each.starts).sum() for each in (self.targets, self.sources))
        self.cost = float(spent[-1] + n_points * (self.n_terms * TERM_COST + 5))
        # A task owns its targets, so their sums don't depend on the threads.
        step = max(min(_TASK_TIME, spent[-1] / _FEWEST_TASKS), _SHORTEST_TASK)
        tasks = (spent // step).astype(np.intp)[targets]
        self.cuts = np.unique(np.searchsorted(tasks, np.arange(tasks[-1] + 2)))
        by_kind = np.concatenate(
            [
                start + kinds[start:stop].argsort(kind="stable")
                for start, stop in zip(self.cuts[:-1], self.cuts[1:], strict=True)
            ]
        )
        self.pairs = Pairs(targets, sources).take(by_kind)
        self.kinds, self.turns = kinds[by_kind], turns[by_kind]

    def add(
        self, targets: Array, sources: Array, weights: Array, out: Array, resources: Resources
    ) -> None:
        """`weights` and `out` have a row for each output, and the points in the trees' order."""
        n_cubes = len(self.targets.centres) + len(self.sources.starts)
        step = max(int(resources.cache_bytes / (8 * self.n_terms * n_cubes)), 1)
        for top in range(0, len(weights), step):
            self._add(targets, sources, weights[top : top + step], out[top : top + step], resources)

    def _add(
        self, targets: Array, sources: Array, weights: Array, out: Array, resources: Resources
    ) -> None:
        shape = (len(weights), self.n_terms)
        basis = (2 / self.side, self.orders, self.terms.positions)

        def sweep(loop: object, points: Array, pieces: _Pieces, values: Array, sums: Array) -> None:
            def task(part: slice) -> None:
                loop(points, pieces, part.start, part.stop, *basis, values, sums)  # type: ignore[operator]

            width = int((pieces.stops - pieces.starts).mean())
            cost = len(weights) * (self.n_terms * TERM_COST + 5)
            resources.split(task, len(pieces.starts), width, cost, 1)

        moments = np.zeros((len(self.sources.starts), *shape))
        sweep(_gather_moments, sources, self.sources, weights, moments)
        if len(moments) > len(self.sources.centres):
            moments = np.add.reduceat(moments, np.unique(self.sources.owners, return_index=True)[1])
        local = np.zeros((len(self.targets.centres), *shape))
        turning = (self.turns, self.terms.sources, self.terms.signs)

        def translate(task: int) -> None:
            ends = self.cuts[task : task + 2]
            _translate(self.pairs, self.kinds, *turning, *ends, self.matrices, moments, local)

        resources.run(translate, len(self.cuts) - 1)
        sweep(_evaluate, targets, self.targets, local, out)


@helper
def _tabulate(
    points: Array, start: int, size: int, centre: Array, scale: float, orders: Array, table: Array
) -> int:
    """table[k, a, i] = T_a(coordinate k of point i). Return `size`, rounded up to whole lines."""
    padded = -(-size // LINE) * LINE
    for k in range(3):
        if orders[k]:
            for i in range(padded):
                table[k, 1, i] = (points[start + min(i, size - 1), k] - centre[k]) * scale
        first = (k * table.shape[1] + 1) * _CHUNK
        for at in range(first + _CHUNK, first + orders[k] * _CHUNK, _CHUNK):
            for i in range(0, padded, LINE):
                twice = load_line(table, first + i) * 2.0 * load_line(table, at - _CHUNK + i)
                simd.store(table, at + i, twice - load_line(table, at - 2 * _CHUNK + i))
    return padded


@jit
def _gather_moments(
    points: Array,
    pieces: _Pieces,
    first: int,
    last: int,
    scale: float,
    orders: Array,
    positions: Array,
    weights: Array,
    moments: Array,
) -> None:
    order, stride = orders[2], (orders[2] + 2) * _CHUNK
    table, own, both = np.ones((3, order + 2, _CHUNK)), np.empty(_CHUNK), np.empty(_CHUNK)
    for piece in range(first, last):
        centre = pieces.centres[pieces.owners[piece]]
        for start in range(pieces.starts[piece], pieces.stops[piece], _CHUNK):
            size = min(_CHUNK, pieces.stops[piece] - start)
            padded = _tabulate(points, start, size, centre, scale, orders, table)
            for output in range(weights.shape[0]):
                for i in range(padded):
                    own[i] = weights[output, start + i] if i < size else 0.0
                for a in range(orders[0] + 1):
                    for b in range(min(orders[1], order - a) + 1):
                        for i in range(0, padded, LINE):
                            value = load_line(own, i) * load_line(table, a * _CHUNK + i)
                            simd.store(both, i, value * load_line(table, stride + b * _CHUNK + i))
                        for c in range(order - a - b + 1):
                            sums, at = zero_line(), 2 * stride + c * _CHUNK
                            for i in range(0, padded, LINE):
                                sums = simd.fma(load_line(both, i), load_line(table, at + i), sums)
                            moments[piece, output, positions[a, b, c]] += simd.total(sums)


@jit
def _evaluate(
    points: Array,
    pieces: _Pieces,
    first: int,
    last: int,
    scale: float,
    orders: Array,
    positions: Array,
    local: Array,
    out: Array,
) -> None:
    order, stride, edge = orders[2], (orders[2] + 2) * _CHUNK, positions.shape[0]
    table, values = np.ones((3, order + 2, _CHUNK)), np.empty(_CHUNK)
    for piece in range(first, last):
        cube = pieces.owners[piece]
        for start in range(pieces.starts[piece], pieces.stops[piece], _CHUNK):
            size = min(_CHUNK, pieces.stops[piece] - start)
            padded = _tabulate(points, start, size, pieces.centres[cube], scale, orders, table)
            for output in range(out.shape[0]):
                own = (cube * local.shape[1] + output) * local.shape[2]
                # Two lines at a time hide the latency of each sum.
                for i in range(0, padded, 2 * LINE):
                    low = high = zero_line()
                    for a in range(orders[0] + 1):
                        for b in range(min(orders[1], order - a) + 1):
                            s0 = s1 = zero_line()
                            for c in range(order - a - b + 1):
                                term = element(positions, (a * edge + b) * edge + c)
                                weight, at = element(local, own + term), 2 * stride + c * _CHUNK + i
                                s0 = simd.fma(load_line(table, at), weight, s0)
                                s1 = simd.fma(load_line(table, at + LINE), weight, s1)
                            x, y = a * _CHUNK + i, stride + b * _CHUNK + i
                            low = simd.fma(s0 * load_line(table, x), load_line(table, y), low)
                            s1 = s1 * load_line(table, x + LINE)
                            high = simd.fma(s1, load_line(table, y + LINE), high)
                    simd.store(values, i, low)
                    simd.store(values, i + LINE, high)
                for i in range(size):
                    out[output, start + i] += values[i]


@jit
def _translate(
    pairs: Pairs,
    kinds: Array,
    turns: Array,
    sources: Array,
    signs: Array,
    first: int,
    last: int,
    matrices: _Matrices,
    moments: Array,
    local: Array,
) -> None:
    """Multiply the moments of six pairs or outputs at once, where they take the same matrix."""
    depths, first_depths, panels, first_panels = matrices
    n_outputs, width = moments.shape[1], moments.shape[2] + LINE
    given, found, sums = np.zeros((_BATCH, width)), np.empty((_BATCH, width)), local.reshape(-1)
    item, end = first * n_outputs, last * n_outputs
    while item < end:
        kind, count = kinds[item // n_outputs], 1
        while count < _BATCH and item + count < end and kinds[(item + count) // n_outputs] == kind:
            count += 1
        size, at = depths[first_depths[kind]], first_panels[kind]
        for row in range(count):
            pair, output = divmod(item + row, n_outputs)
            turn = turns[pair] * sources.shape[1]
            start = (pairs.sources[pair] * n_outputs + output) * moments.shape[2]
            for k in range(size):
                moment = element(moments, start + element(sources, turn + k))
                given[row, k] = moment * element(signs, turn + k)
        for panel in range(first_depths[kind + 1] - first_depths[kind]):
            s0 = s1 = s2 = s3 = s4 = s5 = zero_line()
            for k in range(depths[first_depths[kind] + panel]):
                column = load_line(panels, at)
                at += LINE
                s0 = simd.fma(column, element(given, k), s0)
                s1 = simd.fma(column, element(given, width + k), s1)
                s2 = simd.fma(column, element(given, 2 * width + k), s2)
                s3 = simd.fma(column, element(given, 3 * width + k), s3)
                s4 = simd.fma(column, element(given, 4 * width + k), s4)
                s5 = simd.fma(column, element(given, 5 * width + k), s5)
            simd.store(found, panel * LINE, s0)
            simd.store(found, panel * LINE + width, s1)
            simd.store(found, panel * LINE + 2 * width, s2)
            simd.store(found, panel * LINE + 3 * width, s3)
            simd.store(found, panel * LINE + 4 * width, s4)
            simd.store(found, panel * LINE + 5 * width, s5)
        for row in range(count):
            pair, output = divmod(item + row, n_outputs)
            turn = turns[pair] * sources.shape[1]
            start = (pairs.targets[pair] * n_outputs + output) * moments.shape[2]
            for k in range(size):
                value = element(found, row * width + k) * element(signs, turn + k)
                sums[np.uintp(start + element(sources, turn + k))] += value
        item += count
