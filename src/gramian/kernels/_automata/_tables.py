"""Σ_z a(z) b(z) for two acceptors whose only cycles are loops, without forming their product.

The table has a row for each state of one and a column for each state of the other. A row is kept
only while an arc still leads from it, and only its stretch of nonzero columns is visited.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gramian._arrays import ONE, ZERO, offsets_of, plus, times
from gramian._runtime import Array, Resources, borrowing, jit, stop_if_cancelled
from gramian.kernels._automata._machine import EPSILON, Machine, lower_bound, offsets_by
from gramian.kernels._automata._sums import inverse, star, zeros

Parts = tuple[Array, ...]

_CELLS_A_CALL = 1 << 24
# The rows of `Layout.states`. For a table's row: its slot, and where its incoming arcs start, its
# loops start and those end. For a column: the same of its epsilons, loops and other outgoing arcs.
_SLOT, _IN, _IN_LOOPS, _IN_END, _OUT, _OUT_LOOPS, _OUT_SYMBOLS, _OUT_END = range(8)
# The rows of `Layout.arcs`, in three orders: incoming, outgoing, and by label and source.
_IN_SLOT, _IN_LABEL, _OUT_TARGET, _OUT_LABEL, _LABEL, _SOURCE, _TARGET = range(7)


class Layout(NamedTuple):
    """One acceptor as rows and as columns. Its four parts are ragged, and can be laid end to end.

    As columns, states ascend by the number of symbols before them. Where that is fixed, as for
    n-grams, a row's stretch has just the states with the same number.
    """

    states: Array
    finals: Array
    """By row, and by column."""
    arcs: Array
    weights: Array
    """Of the arcs as incoming, as outgoing and by label."""

    @classmethod
    def of(cls, machine: Machine) -> "Layout | None":
        """None if a cycle has several states. `machine` must have no cycle of epsilons."""
        (size, sources, targets, weights), _, labels, finals = machine
        loops, spoken = sources == targets, labels != EPSILON
        if (order := (onward := machine.arcs.where(~loops)).order()) is None:
            return None
        by_depth = order[onward.depths(order, spoken[~loops])[order].argsort(kind="stable")]
        rows, columns = inverse(order), inverse(by_depth)
        last_use = np.arange(size)
        np.maximum.at(last_use, rows[sources], rows[targets])
        slots = np.empty(size, np.int64)
        _assign_slots(last_use, last_use.argsort(kind="stable"), slots)

        into, out_of = 2 * rows[targets] + loops, 3 * columns[sources] + spoken * (2 - loops)
        incoming, outgoing = np.lexsort((labels, into)), out_of.argsort(kind="stable")
        by_label = np.lexsort((columns[sources], labels))
        starts, leaves = offsets_by(into, 2 * size), offsets_by(out_of, 3 * size)
        states = [slots, starts[:-1:2], starts[1::2], starts[2::2]]
        states += [leaves[:-1:3], leaves[1::3], leaves[2::3], leaves[3::3]]
        arcs = [slots[rows[sources[incoming]]], labels[incoming]]
        arcs += [columns[targets[outgoing]], labels[outgoing]]
        arcs += [labels[by_label], columns[sources[by_label]], columns[targets[by_label]]]
        return cls(
            np.array(states),
            finals[np.array([order, by_depth])],
            np.array(arcs),
            weights[np.array([incoming, outgoing, by_label])],
        )


class Tables:
    """The layouts of many acceptors, end to end."""

    def __init__(self, layouts: Sequence[Layout], resources: Resources) -> None:
        self.resources = resources
        sizes = np.array([[len(one.states[0]), len(one.arcs[0])] for one in layouts]).reshape(-1, 2)
        bounds = np.array([offsets_of(sizes[:, 0]), offsets_of(sizes[:, 1])])
        self.parts = (*(np.hstack(part) for part in zip(*layouts, strict=True)), bounds)
        self.n_states, self.n_arcs = sizes.T
        self.n_slots = [int(one.states[0].max()) + 1 for one in layouts]

    def sums(self, row: int, other: "Tables", columns: Array) -> Array:
        """The wide sums of one acceptor with some of the other's. Divergence gives infinity."""
        out, n_rows = zeros(len(columns)), int(self.n_states[row])
        shape = self.n_slots[row], 2, int(other.n_states[columns].max())
        self.resources.require(16.0 * np.prod(shape), "Comparing two automata", "Prune them.")
        cells, stretches = np.full(shape, ZERO), np.zeros((shape[0], 2), np.int64)
        a_row = (1 + self.n_arcs[row] // n_rows) * (shape[2] + other.n_arcs[columns].max())
        step = max(int(_CELLS_A_CALL // a_row), 1)
        width = max(step // n_rows, 1)
        for left in range(0, len(columns), width):
            for top in range(0, n_rows, step):
                stop_if_cancelled()
                rows, some = (top, min(top + step, n_rows)), slice(left, left + width)
                _fill(
                    self.parts, row, *rows, other.parts, columns[some], cells, stretches, out[some]
                )
        return out


@jit
def _assign_slots(last_use: Array, by_last_use: Array, slots: Array) -> None:
    n_slots = freed = 0
    for row in range(slots.size):
        if last_use[by_last_use[freed]] < row:
            slots[row] = slots[by_last_use[freed]]
            freed += 1
        else:
            slots[row] = n_slots
            n_slots += 1


@borrowing
def _fill(
    own: Parts,
    row: int,
    top: int,
    bottom: int,
    other: Parts,
    columns: Array,
    cells: Array,
    stretches: Array,
    out: Array,
) -> None:
    """Add the rows from `top` to `bottom` of each pair's table to `out`.

    A cell has two sums: over pairs of paths in which the columns' side has taken no epsilon since
    the last symbol (`fresh`), and over all pairs (`every`). The rows' epsilons extend only the
    former, so that no pair counts twice.
    """
    states, finals, arcs, weights, bounds = own
    other_states, other_finals, other_arcs, other_weights, other_bounds = other
    base, labels, incoming = bounds[1, row], arcs[_IN_LABEL], weights[0]
    sorted_labels, sorted_sources = other_arcs[_LABEL], other_arcs[_SOURCE]
    for pair in range(columns.size):
        origin = other_bounds[0, columns[pair]]
        first, last = other_bounds[1, columns[pair]], other_bounds[1, columns[pair] + 1]
        for p in range(bounds[0, row] + top, bounds[0, row] + bottom):
            slot, loops, stop = (
                states[_SLOT, p],
                base + states[_IN_LOOPS, p],
                base + states[_IN_END, p],
            )
            fresh, every = cells[slot, 0], cells[slot, 1]
            for q in range(stretches[slot, 0], stretches[slot, 1]):
                fresh[q] = every[q] = ZERO
            low, high = fresh.size, 0
            if p == bounds[0, row]:
                fresh[0], low, high = ONE, 0, 1

            # Draw on the earlier rows from which an arc leads to this one.
            for arc in range(base + states[_IN, p], loops):
                source, label, weight = arcs[_IN_SLOT, arc], labels[arc], incoming[arc]
                start, end = stretches[source, 0], stretches[source, 1]
                if label == EPSILON:
                    low, high, before = min(low, start), max(high, end), cells[source, 0]
                    for q in range(start, end):
                        if before[q].real > 0:
                            fresh[q] = plus(fresh[q], times(weight, before[q]))
                    continue
                at = lower_bound(sorted_labels, first, last, label)
                after = lower_bound(sorted_labels, at, last, label + 1)
                at, before = lower_bound(sorted_sources, at, after, start), cells[source, 1]
                while at < after and sorted_sources[at] < end:
                    value, q = before[sorted_sources[at]], other_arcs[_TARGET, at]
                    if value.real > 0:
                        fresh[q] = plus(fresh[q], times(times(weight, other_weights[2, at]), value))
                        low, high = min(low, q), max(high, q + 1)
                    at += 1

            # Pass each cell on along the row, which may lengthen the stretch.
            for q in range(low, fresh.size):
                if q >= high:
                    break
                value, state = plus(fresh[q], every[q]), origin + q
                if value.real == 0:
                    continue
                silent_end = first + other_states[_OUT_LOOPS, state]
                if loops < stop:
                    onward, again = first + other_states[_OUT_SYMBOLS, state], ZERO
                    for at in range(silent_end, onward):
                        weight = _weight_of(
                            other_arcs[_OUT_LABEL, at], labels, incoming, loops, stop
                        )
                        again = plus(again, times(weight, other_weights[1, at]))
                    value = times(value, star(again))
                    if value.real == np.inf:
                        out[pair] = value
                        return
                    fresh[q] = plus(fresh[q], times(value, again))
                    for at in range(onward, first + other_states[_OUT_END, state]):
                        weight = _weight_of(
                            other_arcs[_OUT_LABEL, at], labels, incoming, loops, stop
                        )
                        weight, target = (
                            times(weight, other_weights[1, at]),
                            other_arcs[_OUT_TARGET, at],
                        )
                        fresh[target] = plus(fresh[target], times(weight, value))
                        high = max(high, target + 1)
                every[q] = value
                for at in range(first + other_states[_OUT, state], silent_end):
                    target = other_arcs[_OUT_TARGET, at]
                    every[target] = plus(every[target], times(value, other_weights[1, at]))
                    high = max(high, target + 1)
                if finals[0, p].real > 0:
                    weight = times(finals[0, p], other_finals[1, state])
                    out[pair] = plus(out[pair], times(weight, value))
            stretches[slot, 0], stretches[slot, 1] = low, high


@borrowing
def _weight_of(label: int, labels: Array, weights: Array, start: int, stop: int) -> complex:
    """The weight of all the arcs with this label, in a stretch that ascends by label."""
    total, at = ZERO, lower_bound(labels, start, stop, label)
    while at < stop and labels[at] == label:
        total = plus(total, weights[at])
        at += 1
    return total
