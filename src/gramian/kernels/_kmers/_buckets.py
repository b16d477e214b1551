"""Masking where the masked k-mers are few enough for each to have its own place in an array.

Nothing is then hashed or sorted, and the work goes a mask at a time, so that it stays in the cache.
Repeats within a sequence are not merged, so it suits sequences that are short beside that number.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import Ragged, element, find, prefetch
from gramian._runtime import Array, borrowing, stop_if_cancelled
from gramian.kernels._kmers._masks import Masking, mask_groups
from gramian.kernels._strings import letters_of, windows

_MOST_BUCKETS, _MOST_POSTINGS, _MOST_COLUMNS = 1 << 25, 1 << 27, 1 << 16
# A mask with more buckets than this leaves the cache.
_CACHED_BUCKETS = 1 << 16
# In nanoseconds: to index a masked k-mer and to find its bucket, to add a posting, to set up a
# bucket, and to read or add to a weight in the cache.
_PROBE_COST, _POSTING_COST, _BUCKET_COST, _WEIGHT_COST = 20.0, 0.9, 2.0, 1.8
_KEYS_A_CALL, _SYMBOLS_A_BATCH = 1 << 23, 1 << 16
_AHEAD = 12


class _Windows(NamedTuple):
    """Sample i's start at `starts[offsets[i]:offsets[i + 1]]`. The keys are room to work in."""

    codes: Array
    starts: Array
    offsets: Array
    n_letters: int
    all_keys: Array
    keys: Array

    @classmethod
    def of(cls, sequences: Ragged, k: int, letters: Array) -> "_Windows":
        codes, starts = find(letters, sequences.items).astype(np.uint32), windows(sequences, k)
        codes[codes == len(letters)] = _MOST_BUCKETS
        keys = np.zeros(len(codes), np.uint32), np.zeros(len(starts.items) + 2 * _AHEAD, np.uint32)
        return cls(codes, starts.items, starts.offsets, len(letters), *keys)


class Buckets:
    """Like `Masking`. Two symbols are equal with the probability `match`."""

    def __init__(self, masking: Masking, match: float) -> None:
        self.masking, self.k = masking, masking.k
        sizes = {j: min(masking.n_patterns(j), 2 * _MOST_BUCKETS) for j in masking.counts}
        self.n_buckets = sum(n * sizes[j] for j, n in masking.counts.items())
        # A key must fit in 32 bits after one more letter.
        self.fits = self.n_buckets <= _MOST_BUCKETS and masking.n_symbols < 127
        self.hits = sum(n * match ** (self.k - j) for j, n in masking.counts.items())
        self.reads = sum(
            n * (1 if sizes[j] <= _CACHED_BUCKETS else 3) for j, n in masking.counts.items()
        )

    def index_time(self, n_columns: int, length: float) -> float:
        n_symbols, n_masks = max(n_columns * length, 1), self.masking.n_masks
        if not self.fits or n_columns > _MOST_COLUMNS or n_symbols * n_masks > _MOST_POSTINGS:
            return math.inf
        setting_up = _BUCKET_COST * self.n_buckets / n_symbols
        return _PROBE_COST * n_masks + _POSTING_COST * self.hits * n_symbols + setting_up

    def lookup_time(self, n_symbols: int, n_windows: float, n_outputs: int) -> float:
        if not self.fits or self.n_buckets * n_outputs**2 > _MOST_BUCKETS:
            return math.inf
        reading = _WEIGHT_COST * self.reads * (n_symbols + n_windows)
        return n_outputs * (reading + _BUCKET_COST * self.n_buckets) / n_windows

    def _groups(self, columns: _Windows) -> Iterator[tuple[float, Array, int]]:
        """Some masks, with their factor and the number of buckets of each."""
        for n_masked, factor in self.masking.factors.items():
            for masks in mask_groups(self.k, n_masked, _KEYS_A_CALL // (len(columns.codes) + 1)):
                stop_if_cancelled()
                yield float(factor), masks, columns.n_letters ** masks.shape[1]

    def index(self, columns: Ragged) -> Callable[[Ragged, Array], None]:
        own, groups = _Windows.of(columns, self.k, letters := letters_of(columns)), []
        for factor, masks, size in self._groups(own):
            bounds = np.zeros((len(masks), size + 3), np.uint32)
            owners = np.empty((len(masks), len(own.starts)), np.uint16)
            _post(own, masks, bounds, owners)
            groups.append((factor, masks, bounds, owners))

        def write(rows: Ragged, out: Array) -> None:
            probes, total = _Windows.of(rows, self.k, letters), np.zeros(out.shape)
            for group in groups:
                stop_if_cancelled()
                _probe(probes, *group, total)
            out[...] = total

        return write

    def scorer(self, columns: Ragged, coefficients: Array) -> Callable[[Ragged], Array]:
        own, groups = _Windows.of(columns, self.k, letters := letters_of(columns)), []
        for factor, masks, size in self._groups(own):
            tables = np.zeros((len(masks), coefficients.shape[1], size + 1))
            _add_weights(own, masks, np.multiply(coefficients.T, factor, order="C"), tables)
            groups.append((masks, tables))

        def score(rows: Ragged) -> Array:
            out = np.zeros((len(rows), coefficients.shape[1]))
            for part in rows.batches(_SYMBOLS_A_BATCH):
                probes = _Windows.of(rows.take(part), self.k, letters)
                for masks, tables in groups:
                    stop_if_cancelled()
                    _read_weights(probes, masks, tables, out[part])
            return out

        return score


@borrowing
def _set_keys(own: _Windows, mask: Array, size: int) -> None:
    """A masked k-mer with a letter that no column has gets the key `size`."""
    codes, starts, _, n_letters, all_keys, keys = own
    count = starts[-1] + 1 if starts.size else 0
    base, most = np.uint32(n_letters), np.uint32(size)
    for at in range(count):
        all_keys[at] = 0
    for place in mask:
        later = codes[place:]
        for at in range(count):
            all_keys[at] = min(np.uint32(all_keys[at] * base + later[at]), most)
    for at in range(starts.size):
        keys[at] = element(all_keys, starts[at])


@borrowing
def _post(own: _Windows, masks: Array, bounds: Array, owners: Array) -> None:
    """A counting sort, after which a key's owners stand from `bounds[key]` to `bounds[key + 1]`."""
    keys, offsets = own.keys, own.offsets
    for mask in range(len(masks)):
        _set_keys(own, masks[mask], bounds.shape[1] - 3)
        ends, posted = bounds[mask], owners[mask]
        for at in range(posted.size):
            ends[np.uintp(keys[at] + 2)] += 1
        total = 0
        for key in range(ends.size):
            total += ends[key]
            ends[key] = total
        for i in range(offsets.size - 1):
            for at in range(offsets[i], offsets[i + 1]):
                following = np.uintp(element(keys, at) + 1)
                posted[ends[following]] = i
                ends[following] += 1


@borrowing
def _probe(
    own: _Windows, factor: float, masks: Array, bounds: Array, owners: Array, out: Array
) -> None:
    keys, offsets = own.keys, own.offsets
    for mask in range(len(masks)):
        _set_keys(own, masks[mask], bounds.shape[1] - 3)
        ends, posted = bounds[mask], owners[mask]
        for i in range(offsets.size - 1):
            row = out[i]
            for at in range(offsets[i], offsets[i + 1]):
                prefetch(ends, np.intp(element(keys, at + 2 * _AHEAD)))
                prefetch(posted, np.intp(element(ends, element(keys, at + _AHEAD))))
                key = element(keys, at)
                for posting in range(element(ends, key), element(ends, key + 1)):
                    row[element(posted, posting)] += factor


@borrowing
def _add_weights(own: _Windows, masks: Array, amounts: Array, tables: Array) -> None:
    keys, offsets = own.keys, own.offsets
    for mask in range(len(masks)):
        _set_keys(own, masks[mask], tables.shape[2] - 1)
        for output in range(len(amounts)):
            table = tables[mask, output]
            for i in range(offsets.size - 1):
                amount = amounts[output, i]
                for at in range(offsets[i], offsets[i + 1]):
                    table[element(keys, at)] += amount


@borrowing
def _read_weights(own: _Windows, masks: Array, tables: Array, out: Array) -> None:
    keys, offsets = own.keys, own.offsets
    for mask in range(len(masks)):
        _set_keys(own, masks[mask], tables.shape[2] - 1)
        for output in range(out.shape[1]):
            table = tables[mask, output]
            for i in range(offsets.size - 1):
                total = 0.0
                for at in range(offsets[i], offsets[i + 1]):
                    total += table[element(keys, at)]
                out[i, output] += total
