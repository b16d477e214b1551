"""Sums over all the paths of a weighted graph. Weights are wide numbers, so nothing underflows."""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spilu

from gramian._arrays import ONE, ZERO, plus, times, wide
from gramian._runtime import Array, jit, stop_if_cancelled

# A weight of returning to a state that is closer to 1 may be 1, with the rounding of large costs.
_LEAST_PIVOT = 1e-11
# Up to so many states on cycles are eliminated as they come.
_FEW_STATES = 64
_QUICK_STEPS, MOST_STEPS = 1 << 24, 1 << 30
_SOLVED, _FULL, _TIRED = -1, -2, -3


class DivergenceError(ValueError):
    """The weights of the cycles through these states have no finite sum."""

    def __init__(self, message: str = "", states: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.states = states


class Arcs(NamedTuple):
    """A directed graph with a wide weight on each arc."""

    n_states: int
    sources: Array
    targets: Array
    weights: Array

    def where(self, kept: Array) -> "Arcs":
        return Arcs(self.n_states, self.sources[kept], self.targets[kept], self.weights[kept])

    def reversed(self) -> "Arcs":
        return Arcs(self.n_states, self.targets, self.sources, self.weights)

    def links(self) -> tuple[Array, Array, Array]:
        """Each state's first arc, each arc's next from the same state (or -1), and the targets."""
        first, following = np.full(self.n_states, -1), np.empty(len(self.sources), np.int64)
        _link(self.sources, first, following)
        return first, following, self.targets

    def reached(self, seeds: Array) -> Array:
        """Mark the states to which a path leads from one of these."""
        waiting = np.ones(self.n_states, np.int64)
        waiting[seeds] = 0
        marks = np.zeros(self.n_states, bool)
        marks[self._visit(waiting)] = True
        return marks

    def order(self) -> Array | None:
        """The states by their greatest distance from a source, or None if there is a cycle."""
        order = self._visit(np.bincount(self.targets, minlength=self.n_states))
        return order if len(order) == self.n_states else None

    def _visit(self, waiting: Array) -> Array:
        queue = np.empty(self.n_states, np.int64)
        return queue[: _visit(*self.links(), waiting, queue)]

    def depths(self, order: Array, counted: Array) -> Array:
        """The most arcs of those marked on any path into each state."""
        depths = np.zeros(self.n_states, np.int64)
        _deepen(*self.links(), order, counted, depths)
        return depths


def zeros(size: int) -> Array:
    return np.full(size, ZERO)


def unit(size: int) -> Array:
    """The weight 1 on state 0, which is always the start."""
    weights = zeros(size)
    weights[0] = ONE
    return weights


def inverse(order: Array) -> Array:
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return ranks


def path_sums(arcs: Arcs, initial: Array) -> Array:
    """For each state, the weight of all paths into it, each times the `initial` of its first."""
    if (order := arcs.order()) is not None:
        return _swept(arcs, order, initial.copy())
    # Elimination is exact at any weight, but fills in where many states are well connected. Just
    # there a series is quick, unless it barely converges.
    for steps in (_QUICK_STEPS, MOST_STEPS):
        steps += 16 * len(arcs.sources)
        if found := unrolled(arcs, steps):
            plain, exits = found
            return path_sums(plain, np.append(initial, zeros(plain.n_states - len(initial))))[exits]
        if (sums := _series(arcs, initial, steps + 256 * len(arcs.sources))) is not None:
            return sums
    raise ValueError(
        f"The weights of the cycles among {arcs.n_states:,} states don't converge within the "
        f"limit of {MOST_STEPS:,} steps. Make the cycles' weights smaller."
    )


def _swept(arcs: Arcs, order: Array, pending: Array) -> Array:
    sums = zeros(arcs.n_states)
    _sweep(*arcs.links(), arcs.weights, order, pending, sums)
    return sums


def _components(arcs: Arcs) -> Array:
    pattern = np.ones(len(arcs.sources), bool), (arcs.sources, arcs.targets)
    return connected_components(sp.csr_array(pattern, (arcs.n_states,) * 2), connection="strong")[1]


def _series(arcs: Arcs, initial: Array, steps: int) -> Array | None:
    """Sweep until what is left to pass on is lost in rounding at every state."""
    components, links = _components(arcs), arcs.links()
    # SciPy numbers components against the arcs. Any order would be right, but take more sweeps.
    order = np.argsort(-components, kind="stable")
    pending, sums, before = initial.copy(), zeros(arcs.n_states), wide.to_logs(initial)
    for _ in range(steps // (len(arcs.sources) + 4 * arcs.n_states)):
        stop_if_cancelled()
        _sweep(*links, arcs.weights, order, pending, sums)
        left = wide.to_logs(pending)
        if (left <= wide.to_logs(sums) - 40).all():
            return sums
        if (left >= before).all():
            worst = components[np.argmax(left)]
            raise DivergenceError(states=np.flatnonzero(components == worst).tolist())
        before = left
    return None


def unrolled(arcs: Arcs, steps: int = MOST_STEPS) -> tuple[Arcs, Array] | None:
    """A graph without cycles that has the same sums, or None if that takes more steps.

    A path from p to q becomes paths from p to `exits[q]`. With E for the arcs inside the strongly
    connected components, I − E = (I − L) D (I − U). A path climbs through U, crosses by 1 / D to a
    copy of the states, and descends through L. All of D is positive just if the cycles converge.
    """
    components = _components(arcs)
    inside = components[arcs.sources] == components[arcs.targets]
    inner, outer = arcs.where(inside), arcs.where(~inside)
    states = _elimination_order(inner)
    size, ranks, exits = len(states), np.arange(arcs.n_states), np.arange(arcs.n_states)
    ranks[states], exits[states] = np.arange(size), arcs.n_states + np.arange(size)
    links = Arcs(size, ranks[inner.sources], ranks[inner.targets], inner.weights).links()
    bounds, row = np.zeros(2 * size + 1, np.int64), zeros(size)
    columns, values = np.empty(4 * size, np.int64), zeros(4 * size)
    # The next row, and the steps so far.
    progress = np.zeros(2, np.int64)
    while (
        end := _eliminate(*links, inner.weights, row, bounds, columns, values, progress)
    ) != _SOLVED:
        stop_if_cancelled()
        if end >= 0:
            others = np.flatnonzero(components == components[states[end]])
            raise DivergenceError(states=others.tolist())
        if progress[1] > steps:
            return None
        if end == _FULL:
            columns, values = np.tile(columns, 2), np.tile(values, 2)
    rows = np.repeat(np.arange(2 * size) // 2, np.diff(bounds))
    columns, values = columns[: len(rows)], values[: len(rows)]
    sources = np.where(columns < rows, arcs.n_states + rows, states[rows])
    targets = np.where(columns <= rows, arcs.n_states + columns, states[columns])
    parts = zip((exits[outer.sources], *outer[2:]), (sources, targets, values), strict=True)
    return Arcs(arcs.n_states + size, *map(np.concatenate, parts)), exits


def _elimination_order(inner: Arcs) -> Array:
    states, sources = np.unique(inner.sources, return_inverse=True)
    if (size := len(states)) <= _FEW_STATES:
        return states
    ends = sources, states.searchsorted(inner.targets)
    pattern = sp.csc_array((np.full(len(sources), 0.1 / len(sources)), ends), (size, size))
    # SciPy offers an order of little fill only with a factorisation. This one drops everything.
    factors = spilu(pattern + sp.eye_array(size, format="csc"), drop_tol=1, fill_factor=1)
    return states[inverse(factors.perm_c)]


@jit
def _link(sources: Array, first: Array, following: Array) -> None:
    for arc in range(sources.size - 1, -1, -1):
        following[arc] = first[sources[arc]]
        first[sources[arc]] = arc


@jit
def _visit(first: Array, following: Array, targets: Array, waiting: Array, queue: Array) -> int:
    """Queue each state once as many arcs have led to it as it was waiting for."""
    size = done = 0
    for state in range(waiting.size):
        if waiting[state] == 0:
            queue[size] = state
            size += 1
    while done < size:
        arc = first[queue[done]]
        done += 1
        while arc >= 0:
            waiting[targets[arc]] -= 1
            if waiting[targets[arc]] == 0:
                queue[size] = targets[arc]
                size += 1
            arc = following[arc]
    return size


@jit
def _deepen(
    first: Array, following: Array, targets: Array, order: Array, counted: Array, depths: Array
) -> None:
    for state in order:
        arc = first[state]
        while arc >= 0:
            depths[targets[arc]] = max(depths[targets[arc]], depths[state] + counted[arc])
            arc = following[arc]


@jit
def _sweep(
    first: Array,
    following: Array,
    targets: Array,
    weights: Array,
    order: Array,
    pending: Array,
    sums: Array,
) -> None:
    """Add what is pending at each state in turn to its sum, and pass it along its arcs."""
    for state in order:
        weight, pending[state] = pending[state], ZERO
        sums[state] = plus(sums[state], weight)
        arc = first[state]
        while arc >= 0:
            pending[targets[arc]] = plus(pending[targets[arc]], times(weight, weights[arc]))
            arc = following[arc]


@jit
def star(weight: complex) -> float:
    """1 + w + w² + …, or infinity."""
    if weight.imag < 0:
        return 1.0
    return 1 / (1 - weight.real) if weight.imag == 0 and weight.real < 1 - _LEAST_PIVOT else np.inf


@jit
def _eliminate(
    first: Array,
    following: Array,
    targets: Array,
    weights: Array,
    row: Array,
    bounds: Array,
    columns: Array,
    values: Array,
    progress: Array,
) -> int:
    """Factor some more rows. Return one whose cycles diverge, or else why it stopped.

    Row i of L and 1 / D starts at `bounds[2 * i]`, and of U at `bounds[2 * i + 1]`.
    """
    pause = progress[1] + _QUICK_STEPS // 2
    for i in range(progress[0], row.size):
        progress[0], size = i, bounds[2 * i]
        if size + row.size > columns.size:
            return _FULL
        if progress[1] > pause:
            return _TIRED
        heap, arc, factor = [i], first[i], 1.0
        while arc >= 0:
            if row[targets[arc]].real == 0 and targets[arc] != i:
                heapq.heappush(heap, targets[arc])
            row[targets[arc]] = plus(row[targets[arc]], weights[arc])
            arc = following[arc]
        while heap:
            j = heapq.heappop(heap)
            weight, row[j] = row[j], ZERO
            if j < i:
                for at in range(bounds[2 * j + 1], bounds[2 * j + 2]):
                    if row[columns[at]].real == 0 and columns[at] != i:
                        heapq.heappush(heap, columns[at])
                    row[columns[at]] = plus(row[columns[at]], times(weight, values[at]))
                progress[1] += 8 + bounds[2 * j + 2] - bounds[2 * j + 1]
                factor = values[bounds[2 * j + 1] - 1].real
            elif j == i:
                factor, weight = star(weight), ONE
                if factor == np.inf:
                    return i
                bounds[2 * i + 1] = size + 1
            columns[size], values[size] = j, times(weight, factor)
            size += 1
        bounds[2 * i + 2] = size
    return _SOLVED
