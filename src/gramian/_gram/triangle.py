"""A store of the Gram matrix of long rows, in which each value is computed and held once.

Samples stand in the order in which they were first used, and the row of the p-th holds its values
with the p-th and all later ones. Rows stay: a solver sweeps its support vectors again and again, so
one that made way for another would be missed as often. Once the store is full, only the values
among the samples that have no row are computed again.
"""

from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import (
    LARGEST_TRIPLE,
    SPARE_BYTES,
    element,
    prefetch,
    read_number,
    read_numbers,
    simd,
    write_number,
)
from gramian._gram.cache import RowCache
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion, fill_checked, matrix
from gramian._gram.loops import forms
from gramian._gram.vectors import WideVectors
from gramian._runtime import Array, Resources, borrowing, helper, jit

# One pass over the samples computes at most so many rows. More would waste their upper triangle.
_ROWS_AT_ONCE = 320
# Half a working set comes back in the next round, so up to so many of the other rows are kept.
_RECENT_ROWS = 1024
# After narrowing its focus, a solver asks about this often for each value in it.
_SWEEPS = 2
_BAND = 96
# In nanoseconds.
_READ_COST = 0.5


class _Rows(NamedTuple):
    """For p <= q, the value of the p-th sample with the q-th is `unit * values[starts[p] + q]`."""

    values: Array
    starts: Array
    unit: float


def _bound(samples: Encoding) -> float:
    """The largest size that a float32 value can have, or 0 if that is not known."""
    if not (isinstance(samples, WideVectors) and samples.dtype == np.float32):
        return 0.0
    _, link, parameters, _ = samples.form
    definite = link in (forms.IDENTITY, forms.DECAY, forms.MATERN, forms.POWER, forms.SERIES)
    return float(samples.diag().max()) if definite and (parameters >= 0).all() else 0.0


def product_for_few(few: Encoding, many: Encoding, weights: Array, resources: Resources) -> Array:
    """k(few, many) @ weights, without the copy of the many that an index of them would be."""
    return np.einsum("j,ji->i", weights, matrix(many, few, resources))


class TriangleCache:
    """Blocks and products for a `LazyGram`, within the cache of `resources`."""

    def __init__(self, samples: Encoding, dtype: type, resources: Resources) -> None:
        self.samples, self.dtype, self.resources = samples, dtype, resources
        self.rows: Array | None = None
        # Rounding may take a value a little past its bound.
        bound = 1.01 * _bound(samples)
        self._unit = bound / LARGEST_TRIPLE
        self._itemsize = 3 if bound else np.dtype(dtype).itemsize
        self._restart()

    @classmethod
    def of(cls, samples: Encoding, dtype: type, resources: Resources) -> Self | None:
        """None for samples that a `RowCache` serves better."""
        # Products with a kernel that collapses are cheap, so only a small problem gains from it.
        needed = len(samples) ** 2 * np.dtype(dtype).itemsize * samples.collapses
        if isinstance(samples, WideVectors) and needed < resources.cache_bytes:
            return cls(samples, dtype, resources)
        return cls(samples, dtype, resources) if samples.sweeps and not samples.collapses else None

    def _capacity(self, size: int) -> tuple[int, int]:
        """For how many of so many samples there is room, and how many values their rows hold."""
        rest = np.arange(size, -1, -1)
        n_values = (size * (size + 1) - rest * (rest + 1)) // 2
        recent = _RECENT_ROWS * np.sqrt(rest / max(size, 1)) * rest * np.dtype(self.dtype).itemsize
        fitting = np.flatnonzero(n_values * self._itemsize + recent <= self.resources.cache_bytes)
        return (int(fitting[-1]), int(n_values[fitting[-1]])) if len(fitting) else (0, 0)

    def _restart(self) -> None:
        """Hold nothing, and serve just the samples in focus."""
        self.order = np.arange(len(self.samples)) if self.rows is None else self.rows.copy()
        size = len(self.order)
        self.places = np.full(len(self.samples), -1)
        self.places[self.order] = np.arange(size)
        self.capacity, n_values = self._capacity(size)
        self.n_rows = 0
        # Pages cost nothing until they are written.
        if self._unit:
            values = np.empty(3 * n_values + SPARE_BYTES, np.uint8)
        else:
            values = np.empty(n_values, self.dtype)
        before = np.arange(self.capacity)
        self.held = _Rows(values, before * size - before * (before + 1) // 2, self._unit or 1.0)
        self._spare_bytes = self.resources.cache_bytes - n_values * self._itemsize
        self._recent: RowCache | None = None
        self._last_block = np.empty(0, np.intp)

    @property
    def is_full(self) -> bool:
        return self.n_rows == self.capacity < len(self.order)

    def focus(self, rows: Array | None) -> None:
        if rows is None and self.rows is None:
            return
        self.rows, self._recent = rows, None
        places = self.places if rows is None else self.places[rows]
        if (places < 0).any():
            self._restart()
        elif self.is_full:
            # The values that one sweep would compute again, as things are and after a new start.
            missed = int(np.count_nonzero(places >= self.n_rows)) ** 2
            missed -= int(self._spare_bytes / np.dtype(self.dtype).itemsize)
            unavoidable = (len(places) - self._capacity(len(places))[0]) ** 2
            if _SWEEPS * (missed - unavoidable) > self.held.values.nbytes / self._itemsize:
                self._restart()

    def _admit(self, places: Array) -> None:
        """Give rows to as many of the samples at these distinct places as there is room for."""
        # Idle lanes go to the rest of the working set, which is the likeliest to be wanted next.
        others = np.setdiff1d(self.places[self._last_block], places)
        others = others[others >= self.n_rows][: -len(places) % simd.MAX_LANES]
        places = np.concatenate([places, others])[: self.capacity - self.n_rows]
        first, last = self.n_rows, self.n_rows + len(places)

        leaving = np.setdiff1d(np.arange(first, last), places)
        coming = np.sort(places[places >= last])
        self.resources.split(
            lambda part: _swap(self.held, part.start, part.stop, leaving, coming),
            *(first, len(coming), 10 * _READ_COST),
        )
        moved = np.concatenate([leaving, coming])
        self.order[moved] = self.order[np.concatenate([coming, leaving])]
        self.places[self.order[moved]] = moved
        for top in range(first, last, _ROWS_AT_ONCE):
            self._compute_rows(top, min(top + _ROWS_AT_ONCE, last))
        self.n_rows = last

    def _compute_rows(self, top: int, bottom: int) -> None:
        # Indexing the few and sweeping the many saves a copy of the many.
        fill = self.samples.take(self.order[top:bottom]).index()
        many, height = self.samples.take(self.order[top:]), bottom - top

        def task(part: slice) -> None:
            block = np.empty((part.stop - part.start, height), self.dtype)
            _store(self.held, top, top + part.start, fill_checked(fill, many.take(part), block))

        # Small tasks keep their blocks in the cache, and end together.
        self.resources.split(task, len(many), 16 * height, many.cost / 8, _BAND)

    def block(self, ids: Array, out: Array) -> None:
        """Set `out` to K[ids][:, ids]."""
        self._last_block = ids
        # In this order, each sample's row holds its values with all that follow.
        order = np.argsort(self.places[ids], kind="stable")
        ids = ids[order]
        places = self.places[ids]
        n_held = int(places.searchsorted(self.n_rows)) if (places >= 0).all() else 0
        upper = np.empty(out.shape, out.dtype)
        tops = [*range(n_held, len(ids), _BAND), *range(0, n_held, _BAND)]

        def fill_band(number: int) -> None:
            if (top := tops[number]) < n_held:
                _read_band(self.held, places, upper, top, min(top + _BAND, n_held))
                return
            few, many = self.samples.take(ids[top : top + _BAND]), self.samples.take(ids[top:])
            with np.errstate(over="ignore", invalid="ignore"):
                block = fill_checked(few.index(), many, np.empty((len(many), len(few)), out.dtype))
            upper[top : top + len(few), top:] = block.T

        self.resources.run(fill_band, len(tops))
        back = np.argsort(order)

        def unfold(part: slice) -> None:
            _unfold(upper, order, back, out, part.start, part.stop)

        self.resources.split(unfold, len(ids), len(ids), 2 * _READ_COST)

    def product(self, ids: Array, weights: Array, rows: Array | None) -> Array:
        """K[rows][:, ids] @ weights, where None means all the rows."""
        targets = np.arange(len(self.samples)) if rows is None else rows
        if (self.places[ids] < 0).any() or (self.places[targets] < 0).any():
            return self._expand(ids, weights, targets)
        new = np.unique(self.places[ids])
        if len(new := new[new >= self.n_rows]) and not self.is_full:
            self._admit(new)

        order = np.argsort(self.places[ids], kind="stable")
        ids, weights = ids[order], weights[order].astype(np.float64)
        places, wanted = self.places[ids], self.places[targets]
        n_held = int(places.searchsorted(self.n_rows))
        sums = self._held_product(places, weights, n_held, np.unique(wanted[wanted < self.n_rows]))
        out = sums[wanted]
        if n_held < len(ids) and (rest := wanted >= self.n_rows).any():
            left = ids[n_held:], weights[n_held:], targets[rest]
            out[rest] += self._unheld_product(*left) if rows is self.rows else self._expand(*left)
        return out

    def _held_product(self, places: Array, weights: Array, n_held: int, wanted: Array) -> Array:
        """By place: the part that is in these samples' own rows, and that in the `wanted` ones'."""
        (along, across), size = np.zeros((2, len(self.order))), len(self.order)
        own = places[:n_held], weights[:n_held]

        def task(part: slice) -> None:
            _add_along(self.held, *own, along, part.start, part.stop)
            some = wanted[len(wanted) * part.start // size : len(wanted) * part.stop // size]
            _add_across(self.held, places, weights, some, across)

        self.resources.split(task, size, len(places) // 4, 4 * _READ_COST, simd.MAX_LANES)
        return self.held.unit * (along + across)

    def _unheld_product(self, ids: Array, weights: Array, rest: Array) -> Array:
        """That among the samples in focus that have no row."""
        if self._recent is None:
            room = self._spare_bytes / (len(rest) * np.dtype(self.dtype).itemsize)
            if (capacity := int(min(room, len(rest)))) < min(_RECENT_ROWS // 4, len(rest)):
                return self._expand(ids, weights, rest)
            columns = self.samples.take(rest)
            self._recent = RowCache(self.samples, columns, capacity, self.dtype, self.resources)
        return self._recent.product(ids, weights)

    def _expand(self, ids: Array, weights: Array, rows: Array) -> Array:
        expansion = Expansion(self.samples.take(ids), weights[:, None])
        return expansion(self.samples.take(rows), self.resources)[:, 0]


@jit
def _swap(held: _Rows, top: int, bottom: int, these: Array, those: Array) -> None:
    """Exchange two lists of columns in some rows."""
    values, starts, _ = held
    # Reading a triple next to one just written would wait for that store to finish.
    kept = np.empty((these.size, 2))
    for p in range(top, bottom):
        start, following = starts[p], starts[min(p + 1, bottom - 1)]
        for at in range(these.size):
            _fetch(values, following + those[at])
            kept[at, 0] = read_number(values, start + these[at])
            kept[at, 1] = read_number(values, start + those[at])
        for at in range(these.size):
            write_number(values, start + these[at], kept[at, 1])
            write_number(values, start + those[at], kept[at, 0])


@helper
def _fetch(values: Array, at: int) -> None:
    prefetch(values, 3 * at if values.itemsize == 1 else at)


@borrowing
def _store(held: _Rows, top: int, left: int, block: Array) -> None:
    """Write the transpose of `block` from (top, left) on, but only from the diagonal on."""
    values, starts, unit = held
    length, height = block.shape
    for i in range(height):
        start, following = starts[top + i] + left, starts[top + min(i + 1, height - 1)] + left
        for j in range(max(top + i - left, 0), length):
            _fetch(values, following + j)
            write_number(values, start + j, element(block, j * height + i) * (1 / unit))


@borrowing
def _read_band(held: _Rows, places: Array, upper: Array, top: int, bottom: int) -> None:
    """Fill these rows of the block at ascending `places`, from its diagonal on."""
    values, starts, unit = held
    for a in range(top, bottom):
        start, row = starts[places[a]], upper[a]
        for b in range(a, places.size):
            row[np.uintp(b)] = unit * read_number(values, start + element(places, b))


@borrowing
def _unfold(upper: Array, order: Array, back: Array, out: Array, top: int, bottom: int) -> None:
    """Complete these rows from the other side of the diagonal, and undo the sorting by `order`."""
    size = upper.shape[0]
    for first in range(top, bottom, 16):
        last = min(first + 16, bottom)
        for left in range(0, last, 8):
            for i in range(first, last):
                for j in range(left, min(left + 8, i)):
                    upper[np.uintp(i), np.uintp(j)] = element(upper, j * size + i)
        for i in range(first, last):
            row = out[order[i]]
            for j in range(size):
                row[j] = element(upper, i * size + element(back, j))


@borrowing
def _add_along(held: _Rows, places: Array, weights: Array, out: Array, left: int, end: int) -> None:
    """Add the weighted rows at `places` to `out[left:end]`."""
    values, starts, _ = held
    for i in range(places.size):
        start, first, weight = starts[places[i]], max(left, places[i]), weights[i]
        whole = min(first + (end - first) % simd.DOUBLE_LANES, end)
        for q in range(first, whole):
            out[q] = simd.fma(read_number(values, start + q), weight, out[q])
        for q in range(whole, end if first < end else 0, simd.DOUBLE_LANES):
            simd.store(out, q, simd.fma(read_numbers(values, start + q), weight, simd.load(out, q)))


@borrowing
def _add_across(held: _Rows, places: Array, weights: Array, rows: Array, out: Array) -> None:
    """For each of these ascending rows, add its weighted values at the later `places`."""
    values, starts, _ = held
    first = 0
    for p in rows:
        while first < places.size and places[first] <= p:
            first += 1
        start, even, odd = starts[p], 0.0, 0.0
        for i in range(first + 1, places.size, 2):
            even += element(weights, i - 1) * read_number(values, start + element(places, i - 1))
            odd += element(weights, i) * read_number(values, start + element(places, i))
        if (places.size - first) % 2:
            even += weights[-1] * read_number(values, start + places[-1])
        out[p] += even + odd
