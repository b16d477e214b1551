"""Bounded stores of kernel values."""

import numpy as np

from gramian._arrays import add_rows, read_only, simd
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import fill_checked, matrix, split_rows
from gramian._runtime import Array, Resources


class RowCache:
    """Rows of k(samples, columns), computed on demand. The least recently used go first."""

    def __init__(
        self, samples: Encoding, columns: Encoding, capacity: int, dtype: type, resources: Resources
    ) -> None:
        self.samples = samples
        self.resources = resources
        self.fill = columns.index()
        # Pages cost nothing until they are written.
        self.store: Array = np.empty((capacity, len(columns)), dtype)
        self.values = read_only(self.store)
        self.slots = np.full(len(samples), -1)
        self.owners = np.full(capacity, -1)
        self.last_used = np.zeros(capacity, np.int64)
        self.n_filled = 0
        self.clock = 0

    def fetch(self, ids: Array) -> Array:
        """The slots that hold these rows, of which there may be as many as the capacity."""
        self.clock += 1
        slots = self.slots[ids]
        self.last_used[slots[slots >= 0]] = self.clock
        if (slots < 0).any():
            self._compute(np.unique(ids[slots < 0]))
            slots = self.slots[ids]
        return slots

    def _compute(self, ids: Array) -> None:
        if self.n_filled + len(ids) <= len(self.owners):
            slots = np.arange(self.n_filled, self.n_filled + len(ids))
            self.n_filled += len(ids)
        else:
            slots = np.sort(np.argpartition(self.last_used, len(ids) - 1)[: len(ids)])
            self.n_filled = len(self.owners)
            evicted = self.owners[slots]
            self.slots[evicted[evicted >= 0]] = -1
        rows = self.samples.take(ids)

        def task(part: slice) -> None:
            targets = slots[part]
            in_place = targets[-1] - targets[0] == len(targets) - 1
            if in_place:
                block = self.store[targets[0] : targets[-1] + 1]
            else:
                block = np.empty((len(targets), self.store.shape[1]), self.store.dtype)
            fill_checked(self.fill, rows.take(part), block)
            if not in_place:
                self.store[targets] = block

        split_rows(task, rows, self.store.shape[1], self.resources)
        self.slots[ids] = slots
        self.owners[slots] = ids
        self.last_used[slots] = self.clock

    def product(self, ids: Array, weights: Array) -> Array:
        """weights @ k(samples[ids], columns)"""
        out = np.zeros(self.store.shape[1])
        for start in range(0, len(ids), len(self.owners)):
            batch = slice(start, start + len(self.owners))
            self._add(self.fetch(ids[batch]), weights[batch], out)
        return out

    def _add(self, slots: Array, weights: Array, out: Array) -> None:
        def task(part: slice) -> None:
            add_rows(self.values, slots, weights, out, part.start, part.stop)

        self.resources.split(task, len(out), len(slots), 0.1, simd.MAX_LANES)


class LastBlock:
    """Square blocks of dear values, each of which takes what it can from the one before.

    On a hard problem they add up. Once they have cost half of what the block of all the samples in
    focus would, it holds that one, if it fits.
    """

    def __init__(self, samples: Encoding, resources: Resources) -> None:
        self.samples, self.resources = samples, resources
        self.ids, self.values = np.empty(0, np.intp), np.empty((0, 0))
        self.places = np.full(len(samples), -1)
        self.n_computed = 0
        self.focus(None)

    def focus(self, rows: Array | None) -> None:
        self.rows = np.arange(len(self.samples)) if rows is None else rows
        self.n_before = 0 if rows is None else self.n_computed

    def _hold(self, ids: Array) -> None:
        size = len(self.rows)
        if 4 * (self.n_computed - self.n_before) > size**2 <= self.resources.cache_bytes / 8:
            ids = np.union1d(ids, self.rows)
            every = self.samples.take(ids)
            values = matrix(every, every, self.resources)
        else:
            ids = np.unique(ids)
            before = self.places[ids]
            old, new = np.flatnonzero(before >= 0), np.flatnonzero(before < 0)
            values, fresh = np.empty((len(ids), len(ids))), self.samples.take(ids[new])
            values[np.ix_(old, old)] = self.values[np.ix_(before[old], before[old])]
            values[np.ix_(new, new)] = matrix(fresh, fresh, self.resources)
            across = matrix(self.samples.take(ids[old]), fresh, self.resources)
            values[np.ix_(old, new)], values[np.ix_(new, old)] = across, across.T
            self.n_computed += across.size + len(new) ** 2 // 2
        self.places[self.ids] = -1
        self.places[ids] = np.arange(len(ids))
        self.ids, self.values = ids, read_only(values)

    def block(self, ids: Array) -> Array:
        if (self.places[ids] < 0).any():
            self._hold(ids)
        return self.values[np.ix_(self.places[ids], self.places[ids])]

    def product(self, ids: Array, weights: Array, rows: Array | None) -> Array | None:
        """K[rows][:, ids] @ weights, where None means all the rows, if it holds those values."""
        targets = self.places if rows is None else self.places[rows]
        if not len(self.ids) or (targets < 0).any() or (self.places[ids] < 0).any():
            return None
        out = np.zeros(len(self.ids))
        add_rows(self.values, self.places[ids], weights, out, 0, len(out))
        return out[targets]
