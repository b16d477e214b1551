"""Automata as the loops take them, and their composition."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import mix, offsets_of, times, wide
from gramian._runtime import Array, jit, stop_if_cancelled
from gramian.kernels._automata._sums import MOST_STEPS, Arcs, unrolled, zeros

EPSILON, ANY = -1, -2
MOST_COMPOSED = 1 << 24


class Machine(NamedTuple):
    """Arcs that read `inputs` and write `labels`, and each state's final weight. It starts at 0."""

    arcs: Arcs
    inputs: Array
    labels: Array
    finals: Array

    def with_keys(self, keys: Array) -> "Machine":
        """With `keys[label]` in place of each label that is a symbol."""
        table = np.append(keys, [ANY, EPSILON])
        return self._replace(inputs=table[self.inputs], labels=table[self.labels])

    def where(self, kept: Array) -> "Machine":
        return Machine(self.arcs.where(kept), self.inputs[kept], self.labels[kept], self.finals)

    def useful(self) -> tuple[Array, Array]:
        """Mark the states and the arcs on paths from the start to a final state, and the start."""
        arcs = self.arcs
        states = arcs.reached(np.zeros(1, np.int64)) & arcs.reversed().reached(self.finals.real > 0)
        kept = states[arcs.sources] & states[arcs.targets]
        states[0] = True
        return states, kept

    def trimmed(self) -> "Machine":
        states, kept = self.useful()
        (arcs, inputs, labels, finals), numbers = self.where(kept), offsets_of(states)
        arcs = Arcs(int(numbers[-1]), numbers[arcs.sources], numbers[arcs.targets], arcs.weights)
        return Machine(arcs, inputs, labels, finals[states])

    def without_silent_cycles(self) -> tuple["Machine", Array]:
        """An equal acceptor with no cycle of epsilons, and where each state's symbols now leave."""
        silent = self.labels == EPSILON
        if not silent.any() or self.arcs.where(silent).order() is not None:
            return self, np.arange(self.arcs.n_states)
        if (found := unrolled(self.arcs.where(silent))) is None:
            raise ValueError(
                f"Solving the cycles of epsilons takes more than the limit of {MOST_STEPS:,} "
                "steps. Prune the automaton."
            )
        (plain, exits), rest = found, self.arcs.where(~silent)
        parts = zip(plain[1:], (exits[rest.sources], *rest[2:]), strict=True)
        labels = np.append(np.full(len(plain.sources), EPSILON), self.labels[~silent])
        finals = zeros(plain.n_states)
        finals[exits] = self.finals
        arcs = Arcs(plain.n_states, *map(np.concatenate, parts))
        return Machine(arcs, labels, labels, finals), exits

    def by_source(self) -> tuple[Array, Array, Array, Array, Array]:
        """Offsets by state, and the inputs, labels, targets and weights, ascending by input."""
        arcs, inputs, labels, _ = self.where(np.lexsort((self.inputs, self.arcs.sources)))
        return offsets_by(arcs.sources, arcs.n_states), inputs, labels, arcs.targets, arcs.weights


def offsets_by(states: Array, n_states: int) -> Array:
    return offsets_of(np.bincount(states, minlength=n_states))


def chain(symbols: Array) -> Machine:
    """The acceptor of one sequence."""
    size = len(symbols)
    finals = zeros(size + 1)
    finals[size] = wide.ONE
    arcs = Arcs(size + 1, np.arange(size), np.arange(1, size + 1), np.full(size, wide.ONE))
    return Machine(arcs, symbols, symbols, finals)


def compose(acceptor: Machine, other: Machine) -> Machine:
    """The acceptor of what `other` writes while it reads what the first accepts.

    Between two symbols the first takes all its epsilons before the other takes any, so that each
    pair of paths gives one path.
    """
    left, right = acceptor.by_source(), other.by_source()
    room = 4 * (len(acceptor.labels) + len(other.labels)) + 64
    limit = max(MOST_COMPOSED, 4 * room)
    while True:
        stop_if_cancelled()
        states, ends, weights = (
            np.zeros(room + 1, np.int64),
            np.empty((3, room), np.int64),
            zeros(room),
        )
        table = np.zeros(2 << room.bit_length(), np.int32)
        n_states, size = _compose(*left, *right, table, states, ends, weights)
        if size >= 0:
            break
        if room >= limit:
            raise ValueError(
                f"Composing automata of {len(acceptor.labels):,} and {len(other.labels):,} arcs "
                f"gives more than the limit of {limit:,} arcs. Prune them."
            )
        room = min(4 * room, limit)
    sources, targets, labels = ends[:, :size].copy()
    first, second = np.divmod(states[:n_states] >> 1, other.arcs.n_states)
    finals = products(acceptor.finals[first], other.finals[second])
    return Machine(Arcs(n_states, sources, targets, weights[:size].copy()), labels, labels, finals)


@jit
def products(first: Array, second: Array) -> Array:
    """Multiply the first wide numbers by the second, in place."""
    for at in range(first.size):
        first[at] = times(first[at], second[at])
    return first


@jit
def lower_bound(values: Array, start: int, stop: int, value: int) -> int:
    """The first place in an ascending stretch that holds at least this value."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@jit
def _compose(
    offsets: Array,
    symbols: Array,
    _: Array,
    targets: Array,
    weights: Array,
    other_offsets: Array,
    inputs: Array,
    outputs: Array,
    other_targets: Array,
    other_weights: Array,
    table: Array,
    states: Array,
    ends: Array,
    out: Array,
) -> tuple[int, int]:
    """Return the numbers of states and of arcs, or -1 arcs if there is no room.

    A state is 2 * (p * width + q), plus 1 if the other has taken an epsilon since the last symbol.
    `table` is a hash table of their numbers, plus 1.
    """
    width, mask = other_offsets.size - 1, table.size - 1
    n_states, size, state = 1, 0, 0
    table[mix(0, states[0]) & mask] = 1
    while state < n_states:
        p, q = divmod(states[state] >> 1, width)
        start, stop, has_epsilons = other_offsets[q], other_offsets[q + 1], False
        # The last turn is for the other's epsilons, while the first stands still.
        for arc in range(offsets[p], offsets[p + 1] + 1):
            still = arc == offsets[p + 1]
            symbol, target = (EPSILON, p) if still else (symbols[arc], targets[arc])
            weight = wide.ONE if still else weights[arc]
            alone = symbol == EPSILON and not still
            has_epsilons |= alone
            for turn in range(1 if symbol == EPSILON else 2):
                wanted = ANY if turn else symbol
                at = lower_bound(inputs, start, stop, wanted)
                last = lower_bound(inputs, at, stop, wanted + 1)
                if alone:
                    at, last = 0, 1 - (states[state] & 1)
                for match in range(at, last):
                    if size == out.size:
                        return n_states, -1
                    if alone:
                        key, label, out[size] = 2 * (target * width + q), EPSILON, weight
                    else:
                        key = 2 * (target * width + other_targets[match]) + (still & has_epsilons)
                        label = symbol if outputs[match] == ANY else outputs[match]
                        out[size] = times(weight, other_weights[match])
                    slot = mix(0, key) & mask
                    while table[slot] and states[table[slot] - 1] != key:
                        slot = (slot + 1) & mask
                    if not table[slot]:
                        states[n_states] = key
                        n_states += 1
                        table[slot] = n_states
                    ends[0, size], ends[1, size], ends[2, size] = state, table[slot] - 1, label
                    size += 1
        state += 1
    return n_states, size
