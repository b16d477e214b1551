"""The samples that a streamed fit holds in memory, and dual coordinate descent on them."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import (
    Rows,
    add_row,
    dot_row,
    element,
    fetch_row,
    maximum,
    prefetch,
    sparse_rows,
)
from gramian._runtime import Array, Resources, borrowing, helper
from gramian._solvers.linear import descent, losses
from gramian._solvers.linear.machines import Block, Machines, terms

_ENTRY_BYTES, _SLOT_BYTES = 12, 60
# One eviction frees this share of the cache, since closing the gaps moves all the rest.
_EVICTED = 0.25
_SPARE = 1 << 16
# Violations above this differ only by rounding or by chance, and are no guide to eviction.
_CROWDED = -1e-9
# The columns of `Slots.facts`.
_ID, _LABEL, _WEIGHT, _NORM = range(4)


class Slots(NamedTuple):
    """CSR arrays, and what else is known of each cached sample.

    `violations` are the last ones seen in each machine, and `interest` is the largest of them.
    """

    values: Array
    indices: Array
    indptr: Array
    facts: Array
    violations: Array
    interest: Array
    order: Array


@helper
def _visit(
    machines: Machines, rows: Rows, slots: Slots, slot: int, band: float
) -> tuple[float, float, int]:
    """Update a sample in each machine where it was within `band` of moving.

    This returns its gap, its largest violation and the number of machines tried.
    """
    loss, facts = machines.loss, slots.facts
    sample = int(facts[slot, _ID])
    gap, largest, interest, n_tried = 0.0, 0.0, -math.inf, 0
    for k in range(len(machines.l2)):
        violation: float = np.float64(slots.violations[slot, k])
        if violation >= -band:
            n_tried += 1
            target, cost = terms(machines.coding, k, facts[slot, _LABEL], facts[slot, _WEIGHT])
            shared, scale, beta = (
                machines.shared[k],
                1.0 / machines.l2[k],
                machines.duals[sample, k],
            )
            score = scale * dot_row(rows, slot, shared, machines.l1)
            violation = losses.violation(loss, target, cost, beta, score)
            if violation >= 0:
                largest = maximum(violation, largest)
                before = losses.conjugate(loss, target, cost, beta)
                gap += cost * losses.value(loss, target, score) + before + beta * score
                curvature = scale * facts[slot, _NORM]
                new = losses.dual_step(loss, target, cost, beta, score, curvature)
                add_row(rows, slot, new - beta, shared)
                machines.duals[sample, k] = new
                machines.conjugates[k] += losses.conjugate(loss, target, cost, new) - before
                score += curvature * (new - beta)
                violation = losses.violation(loss, target, cost, new, score)
            slots.violations[slot, k] = violation
            if loss.kind == losses.LOGISTIC:
                # No dual rests at a bound, but far from the boundary it barely moves.
                violation = -abs(score)
        interest = maximum(violation, interest)
    slots.interest[slot] = interest
    return gap, largest, n_tried


@borrowing
def _admit(
    machines: Machines,
    rows: Rows,
    slots: Slots,
    held: Array,
    block: Block,
    chosen: Array,
    count: int,
    limit: int,
    cutoff: float,
) -> tuple[int, int]:
    """Update the chosen samples and keep those of interest, until `limit` bytes are in use.

    This returns how many were dealt with, and how many the cache now holds.
    """
    source, slot_bytes = block.rows, _SLOT_BYTES + 4 * len(machines.l2)
    for done in range(len(chosen)):
        fetch_row(source, chosen[min(done + 2, len(chosen) - 1)])
        i = chosen[done]
        if held[block.first + i]:
            continue
        start, length = source.indptr[i], source.indptr[i + 1] - source.indptr[i]
        tail = slots.indptr[count]
        if cutoff < math.inf and (tail + length) * _ENTRY_BYTES + (count + 1) * slot_bytes > limit:
            return done, count
        norm = rows.bias * rows.bias
        for at in range(length):
            slots.values[np.uint64(tail + at)] = entry = element(source.values, start + at)
            slots.indices[np.uint64(tail + at)] = element(source.indices, start + at)
            norm += entry * entry
        slots.indptr[count + 1] = tail + length
        slots.facts[count, _ID], slots.facts[count, _NORM] = block.first + i, norm
        slots.facts[count, _LABEL], slots.facts[count, _WEIGHT] = block.labels[i], block.weights[i]
        for k in range(len(machines.l2)):
            slots.violations[count, k] = 0.0
        _visit(machines, rows, slots, count, 0.0)
        if slots.interest[count] >= cutoff:
            held[block.first + i] = True
            count += 1
    return len(chosen), count


@borrowing
def _keep(slots: Slots, held: Array, kept: Array) -> int:
    """Close the gaps between the slots that are kept, and count them."""
    count = tail = end = 0
    for slot in range(len(kept)):
        start, end = end, slots.indptr[slot + 1]
        if not kept[slot]:
            held[int(slots.facts[slot, _ID])] = False
            continue
        for at in range(end - start):
            slots.values[np.uint64(tail + at)] = element(slots.values, start + at)
        for at in range(end - start):
            slots.indices[np.uint64(tail + at)] = element(slots.indices, start + at)
        for column in range(4):
            slots.facts[count, column] = slots.facts[slot, column]
        for k in range(slots.violations.shape[1]):
            slots.violations[count, k] = slots.violations[slot, k]
        slots.interest[count] = slots.interest[slot]
        count, tail = count + 1, tail + end - start
        slots.indptr[count] = tail
    return count


@borrowing
def _sweep(
    machines: Machines, rows: Rows, slots: Slots, count: int, states: Array, budget: int
) -> int:
    """Go on with a sweep of the samples within the band, to its end or for `budget` entries."""
    state, order, work = states[0], slots.order, 0
    if state.position == 0:
        size = 0
        for slot in range(count):
            order[size] = slot
            size += slots.interest[slot] >= -state.band or machines.loss.kind == losses.LOGISTIC
        state.size, state.gap, state.largest = size, 0.0, 0.0
        state.random = descent.shuffle(order, size, state.random)
        budget, work = budget + count, count
    position, last = state.position, state.size - 1
    while position <= last and work < budget:
        later, soon = order[min(position + 8, last)], order[min(position + 3, last)]
        prefetch(rows.indptr, later)
        prefetch(slots.facts, 4 * later)
        prefetch(slots.facts, 4 * later + 3)
        prefetch(slots.violations, later * len(machines.l2))
        prefetch(slots.interest, later)
        fetch_row(rows, soon)
        prefetch(machines.duals, int(slots.facts[soon, _ID]) * len(machines.l2))

        slot = order[position]
        gap, largest, n_tried = _visit(machines, rows, slots, slot, state.band)
        state.gap += gap
        state.largest = maximum(largest, state.largest)
        work += (rows.indptr[slot + 1] - rows.indptr[slot]) * n_tried + 8
        position += 1
    state.position = position if position <= last else 0
    return work


class Cache:
    """At most `cache_bytes` of samples. Only one thread at a time may use it.

    When it is full, the samples that lie deepest behind their bounds are evicted, and then others
    at random. `cutoff` is the interest that a sample needed to stay.
    """

    def __init__(self, resources: Resources, seed: int) -> None:
        self.limit = int(min(resources.cache_bytes, resources.memory_bytes / 2, 2**40))
        self.count, self.cutoff = 0, -math.inf
        self.held = np.zeros(0, bool)
        # The sum of the gaps in the last sweep over all samples, and whether none has come since.
        self.gap, self.checked = math.inf, False
        # The work since that sweep, and the work that is due before the next random eviction.
        self._unchecked = self._unused = 0
        self._state, self._rng = descent.new_state(seed), np.random.default_rng(seed)
        # Pages count only once they are written, so each array can be as large as it might get.
        n_entries, n_slots = self.limit // _ENTRY_BYTES + _SPARE, self.limit // _SLOT_BYTES + 2
        self._slots = Slots(
            np.empty(n_entries),
            np.empty(n_entries, np.int32),
            np.zeros(n_slots + 1, np.int64),
            np.empty((n_slots, 4)),
            np.empty((n_slots, 1), np.float32),
            np.empty(n_slots),
            np.empty(n_slots, np.int64),
        )

    @property
    def complete(self) -> bool:
        """Whether it has kept every sample that it was offered."""
        return self.cutoff == -math.inf

    @property
    def crowded(self) -> bool:
        """Whether it is too small even for the samples that are at no bound."""
        return self.cutoff == _CROWDED

    def clear(self) -> None:
        self.count, self.cutoff, self.held = 0, -math.inf, np.zeros(0, bool)

    def rows(self, width: int, bias: float) -> Rows:
        values, indices, indptr = self._slots[:3]
        end = indptr[self.count]
        return sparse_rows(values[:end], indices[:end], indptr[: self.count + 1], width, bias)

    def samples(self) -> tuple[Array, Array, Array]:
        """The numbers, labels and weights of the cached samples."""
        facts = self._slots.facts[: self.count]
        return facts[:, _ID].astype(np.intp), facts[:, _LABEL], facts[:, _WEIGHT]

    def _prepare(self, machines: Machines, bias: float) -> tuple[Machines, Rows, Slots]:
        if self._slots.violations.shape[1] != (n_machines := len(machines.l2)):
            n_slots = self.limit // (_SLOT_BYTES + 4 * n_machines) + 2
            violations = np.zeros((n_slots, n_machines), np.float32)
            self._slots = self._slots._replace(violations=violations)
            self.restart()
        width = machines.shared.shape[1] - 1
        return machines, sparse_rows(*self._slots[:3], width, bias), self._slots

    def restart(self) -> None:
        """Let the next sweep take in every sample."""
        self._state["position"], self._state["band"] = 0, math.inf
        self.checked = False

    def admit(self, machines: Machines, block: Block, chosen: Array) -> None:
        """Give each chosen sample an update, and a place if it is of interest."""
        used = int(self._slots.indptr[self.count])
        needed = self.limit // _ENTRY_BYTES + int(np.diff(block.rows.indptr).max())
        if needed > len(self._slots.values):
            # A sample is copied to the end before it is known whether it stays.
            values, indices = np.empty(needed + _SPARE), np.empty(needed + _SPARE, np.int32)
            values[:used], indices[:used] = (part[:used] for part in self._slots[:2])
            self._slots = self._slots._replace(values=values, indices=indices)
        arrays, cutoff = self._prepare(machines, block.rows.bias), self.cutoff
        while len(chosen):
            done, self.count = _admit(
                *arrays, self.held, block, chosen, self.count, self.limit, cutoff
            )
            self.checked, chosen = False, chosen[done:]
            if len(chosen) and (not self.count or (self.crowded and self._unused > 0)):
                # Samples that haven't been used yet are as good as any that would replace them.
                cutoff = math.inf
                self.cutoff = _CROWDED
            elif len(chosen):
                self._evict()
                cutoff = self.cutoff

    def _evict(self) -> None:
        interest = self._slots.interest[: self.count]
        ranks = np.where(interest < _CROWDED, interest, self._rng.random(self.count))
        place = int(_EVICTED * self.count)
        last = np.partition(ranks, place)[place]
        self.cutoff = min(float(last), _CROWDED)
        self.count = _keep(self._slots, self.held, ranks > last)
        self._state["position"] = 0
        self._unused = int(self._slots.indptr[self.count])

    def train(self, machines: Machines, bias: float, budget: int) -> int:
        """Do about `budget` entries' worth of updates, and return how many it was."""
        arrays, state, work = self._prepare(machines, bias), self._state[0], 0
        full_sweep = int(self._slots.indptr[self.count]) * len(machines.l2) + 8 * self.count
        while work < budget:
            some = _sweep(*arrays, self.count, self._state, budget - work) + 20_000
            work, self._unchecked = work + some, self._unchecked + some
            self._unused -= some
            if state["position"]:
                break
            if state["band"] == math.inf:
                self.gap, self._unchecked = float(state["gap"]), 0
                self.checked = state["size"] == self.count
            state["band"] = descent.BAND * state["largest"]
            if state["gap"] <= 0.01 * self.gap or self._unchecked > 4 * full_sweep:
                state["band"] = math.inf
        return work
