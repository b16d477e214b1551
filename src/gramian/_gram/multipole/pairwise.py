"""The sums between pairs of cubes in which the kernel is a polynomial, with a matrix for each."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, load_line, offsets_of, simd, zero_line
from gramian._gram.multipole.chebyshev import Translation, n_terms, terms_of
from gramian._gram.multipole.moments import Basis, FarField
from gramian._gram.multipole.tree import Boxes, Pairs
from gramian._runtime import Array, Resources, jit

ENTRY_COST = 0.045
"""Rough nanoseconds for one entry of a translation."""
# A task of translations should use each matrix many times, and still end soon.
_TASK_TIME, _FEWEST_TASKS, _SHORTEST_TASK = 5e7, 16, 1e6
_BATCH = 6


def pair_cost(n_rows: float, n_entries: float) -> float:
    return 15 + 1.5 * n_rows + ENTRY_COST * n_entries


class _Matrices(NamedTuple):
    """Translations, end to end."""

    depths: Array
    first_depths: Array
    panels: Array
    first_panels: Array


class PairwiseField(FarField):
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
        self.terms, order = terms_of(n_dimensions), max(each.order for each in translations)
        orders, size = order * (np.arange(3) >= 3 - n_dimensions), n_terms(order, n_dimensions)
        used = [np.bincount(pairs[k], minlength=len(boxes[k].starts)) > 0 for k in range(2)]
        super().__init__(boxes, used, Basis(2 / side, orders, order, self.terms.positions, size))
        targets, sources = ((np.cumsum(used[k]) - 1).astype(np.int32)[pairs[k]] for k in range(2))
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
        self.cost += spent[-1]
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

    def _translate(self, moments: Array, resources: Resources) -> Array:
        local = np.zeros((len(self.targets.centres), *moments.shape[1:]))
        turning = (self.turns, self.terms.sources, self.terms.signs)

        def task(number: int) -> None:
            ends = self.cuts[number], self.cuts[number + 1]
            _multiply(self.pairs, self.kinds, *turning, *ends, self.matrices, moments, local)

        resources.run(task, len(self.cuts) - 1)
        return local


@jit
def _multiply(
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
