"""The distinct strings along an automaton's paths, each with the sum of its paths' weights."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import ZERO, Ragged, plus, times, wide
from gramian._runtime import Array, jit, stop_if_cancelled
from gramian.kernels._automata._machine import EPSILON, Machine, offsets_by
from gramian.kernels._automata._sums import inverse, zeros

ENDLESS = 1 << 60
MOST_GRAMS = 1 << 22
_STEPS_A_CALL, _SYMBOLS_A_CALL = 1 << 23, 1 << 18
# Following only so many states for each prefix finds some of the strings, at little cost.
_FEW_STATES = 4
# Products of two amounts, and their sums, must stay within float64.
_LARGEST_LOG = np.log(1e150)


class Walk(NamedTuple):
    """An acceptor whose epsilons lead to higher states. Its symbols are numbered from 0.

    State s has epsilons from `offsets[2 * s]` on, and symbols from `offsets[2 * s + 1]`. A string
    takes `initial` where its first symbol leaves, and `ends` where its last arrives.
    """

    offsets: Array
    labels: Array
    targets: Array
    weights: Array
    initial: Array
    ends: Array
    ahead: Array
    """No path from a state has more symbols than this."""

    @classmethod
    def of(cls, machine: Machine, initial: Array, ends: Array) -> "Walk":
        """`machine` must have no cycle of epsilons."""
        arcs, spoken = machine.arcs, machine.labels != EPSILON
        # Epsilons that lead to no symbol are in `ends` already.
        kept = spoken | arcs.reversed().reached(arcs.sources[spoken])[arcs.targets]
        arcs, labels, spoken = arcs.where(kept), machine.labels[kept], spoken[kept]
        if (order := arcs.order()) is None:
            order, ahead = arcs.where(~spoken).order(), np.full(arcs.n_states, ENDLESS)
            assert order is not None
        else:
            ahead = arcs.reversed().depths(order[::-1].copy(), spoken)
        ranks = inverse(order)
        groups = 2 * ranks[arcs.sources] + spoken
        by_group = groups.argsort(kind="stable")
        by_arc = labels[by_group], ranks[arcs.targets[by_group]], arcs.weights[by_group]
        by_state = initial[order], ends[order], ahead[order]
        return cls(offsets_by(groups, 2 * arcs.n_states), *by_arc, *by_state)

    def strings(
        self, shortest: int, longest: int, usable: Array, widest: int = ENDLESS
    ) -> Iterator[tuple[Ragged, Array, int]]:
        """Batches of strings of `usable` symbols, their wide weights, and the steps so far."""
        if (longest := min(longest, int(self.ahead.max()))) < shortest:
            return
        n_states, n_arcs = len(self.initial), len(self.labels)
        starts = np.flatnonzero(self.initial.real)
        states, amounts = np.empty(n_states + 2 * n_arcs, np.int64), zeros(n_states + 2 * n_arcs)
        states[: len(starts)], amounts[: len(starts)] = starts, self.initial[starts]
        groups = np.zeros((len(states), 3), np.int64)
        # The numbers of groups, of their entries, and of steps.
        progress = np.array([1, len(starts), 0])
        scratch = (
            zeros(n_states),
            np.empty(n_states, np.int64),
            np.zeros((2, len(usable)), np.int64),
        )
        prefix = np.empty(longest + 1, np.int64)
        room = longest + min(_SYMBOLS_A_CALL, 64 * (n_arcs + 16))
        while progress[0]:
            stop_if_cancelled()
            if progress[1] + n_arcs > len(states):
                states, amounts, groups = (
                    np.concatenate([a, a]) for a in (states, amounts, groups)
                )
            n_rows = room // shortest
            items, bounds, sums = (
                np.empty(room, np.int64),
                np.zeros(n_rows + 1, np.int64),
                zeros(n_rows),
            )
            size = _extend(
                *self[:4], self.ends, self.ahead, usable, shortest, widest, prefix,
                states, amounts, groups, progress, *scratch, items, bounds, sums,
            )  # fmt: skip
            yield Ragged(items[: bounds[size]], bounds[: size + 1]), sums[:size].copy(), progress[2]

    def grams(self, k: int, usable: Array) -> Iterator[tuple[Ragged, Array]]:
        """Batches of the strings of k symbols. Too many are refused."""
        limit, size, probed = max(MOST_GRAMS, 4 * len(self.labels)), 0, False
        for grams, sums, steps in self.strings(k, k, usable):
            size += len(sums)
            too_many = size > limit
            if not probed and (size > limit // 16 or steps > _STEPS_A_CALL):
                probed, some = True, 0
                few = self.strings(k, k, usable, _FEW_STATES)
                too_many |= any((some := some + len(found)) > limit for found, _, _ in few)
            if too_many:
                raise ValueError(
                    f"It has more than the limit of {limit:,} distinct {k}-grams. Prune it, choose "
                    f"a smaller k, or use Rational(Transducer.ngrams({k})), which lists none."
                )
            yield grams, sums


def as_floats(sums: Array, rescale: bool) -> tuple[Array, float]:
    """Wide weights as floats, divided by a power of 2 if they may be, and its logarithm."""
    if not len(sums):
        return np.empty(0), 0.0
    shift = sums.imag.max() if rescale else 0.0
    if not rescale:
        check_range(wide.to_logs(sums).max())
    powers = (256 * (sums.imag - shift)).clip(-2048, None).astype(np.int32)
    return np.ldexp(sums.real, powers), float(wide.to_logs(np.array(complex(1, shift))))


def check_range(log_size: float) -> None:
    """Refuse a sample whose kernel values, with features of this size, would be 0 or infinite."""
    if _LARGEST_LOG < abs(log_size) < np.inf:
        raise ValueError(
            f"Its features are near exp({log_size:.0f}), so its kernel values "
            f"{'overflow' if log_size > 0 else 'underflow'} float64. Set normalize=True, or scale "
            "the weights, as Automaton.normalized() does."
        )


@jit
def _extend(
    offsets: Array,
    labels: Array,
    targets: Array,
    weights: Array,
    ends: Array,
    ahead: Array,
    usable: Array,
    shortest: int,
    widest: int,
    prefix: Array,
    states: Array,
    amounts: Array,
    groups: Array,
    progress: Array,
    held: Array,
    active: Array,
    by_label: Array,
    items: Array,
    bounds: Array,
    sums: Array,
) -> int:
    """Go on with a depth-first search of the prefixes, and return how many strings it wrote.

    A group on the stack is a prefix: where its entries start, its length and its last symbol. An
    entry is a state that the prefix reaches, with a weight. All paths that spell a prefix are
    extended together, which is why their number doesn't matter.
    """
    n_groups, top, steps = progress[0], progress[1], progress[2]
    pause, longest, size = steps + _STEPS_A_CALL, prefix.size - 1, 0
    places, seen = by_label[0], by_label[1]
    heap = [top]
    heap.pop()
    while n_groups and steps < pause and top + labels.size <= states.size:
        if size == sums.size or bounds[size] + longest > items.size:
            break
        n_groups -= 1
        start, length, stop = groups[n_groups, 0], groups[n_groups, 1], top
        prefix[length], top = groups[n_groups, 2], start
        steps += stop - start
        if length >= shortest:
            total = ZERO
            for at in range(start, stop):
                total = plus(total, times(amounts[at], ends[states[at]]))
            if total.real > 0:
                for at in range(length):
                    items[bounds[size] + at] = prefix[at + 1]
                sums[size], bounds[size + 1] = total, bounds[size] + length
                size += 1
                steps += length
        if length == longest:
            continue

        # Merge the entries, and follow epsilons. The initial weights have followed them already.
        n_active = 0
        for at in range(start, min(stop, start + widest) if length else stop):
            state = states[at]
            if held[state].real == 0:
                active[n_active] = state
                n_active += 1
                if length and offsets[2 * state] < offsets[2 * state + 1]:
                    heapq.heappush(heap, state)
            held[state] = plus(held[state], amounts[at])
        while heap:
            state = heapq.heappop(heap)
            for arc in range(offsets[2 * state], offsets[2 * state + 1]):
                target = targets[arc]
                if held[target].real == 0:
                    if n_active >= 2 * widest:
                        continue
                    active[n_active] = target
                    n_active += 1
                    heapq.heappush(heap, target)
                held[target] = plus(held[target], times(held[state], weights[arc]))
            steps += 1 + offsets[2 * state + 1] - offsets[2 * state]

        # Count the arcs by symbol, then place them in a group for each.
        n_seen, needed = 0, shortest - length - 1
        for state in active[:n_active]:
            for arc in range(offsets[2 * state + 1], offsets[2 * state + 2]):
                if usable[labels[arc]] and ahead[targets[arc]] >= needed:
                    if places[labels[arc]] == 0:
                        seen[n_seen] = labels[arc]
                        n_seen += 1
                    places[labels[arc]] += 1
        for label in seen[:n_seen]:
            groups[n_groups, 0], groups[n_groups, 1], groups[n_groups, 2] = top, length + 1, label
            n_groups += 1
            places[label], top = top, top + places[label]
        for state in active[:n_active]:
            for arc in range(offsets[2 * state + 1], offsets[2 * state + 2]):
                if usable[labels[arc]] and ahead[targets[arc]] >= needed:
                    at = places[labels[arc]]
                    states[at], amounts[at] = targets[arc], times(held[state], weights[arc])
                    places[labels[arc]] += 1
            held[state] = ZERO
        for label in seen[:n_seen]:
            places[label] = 0
    progress[0], progress[1], progress[2] = n_groups, top, steps
    return size
