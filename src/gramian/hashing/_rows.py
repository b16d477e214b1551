"""Sparse rows in no order: merging their equal keys, and giving the keys places in a table.

The rows here lie end to end, and their keys are not sorted.
"""

import numpy as np

from gramian._arrays import Ragged, SparseRows, join, mix, offsets_of
from gramian._runtime import Array, borrowing

NO_TASK = np.iinfo(np.int64).min


def end_to_end(keys: Array, values: Array, offsets: Array) -> SparseRows:
    return SparseRows(offsets[:-1], offsets[1:], keys, values)


def row_offsets(rows: SparseRows) -> Array:
    return np.concatenate([rows.starts, [len(rows.keys)]])


def side_by_side(parts: list[SparseRows]) -> SparseRows:
    if len(parts) == 1:
        return parts[0]
    keys = join([Ragged(part.keys, row_offsets(part)) for part in parts])
    values = join([Ragged(part.values, row_offsets(part)) for part in parts])
    return end_to_end(keys.items, values.items, keys.offsets)


@borrowing
def normalize(starts: Array, stops: Array, values: Array) -> None:
    """Scale each row to unit length, in place. No value may be 0."""
    for i in range(starts.size):
        square = 0.0
        for at in range(starts[i], stops[i]):
            square += values[np.uint64(at)] ** 2
        scale = 1 / np.sqrt(square)
        for at in range(starts[i], stops[i]):
            values[np.uint64(at)] *= scale


def tally(keys: Array, amounts: Array | None, offsets: Array) -> SparseRows:
    """Count each row's keys, or add up their amounts, in the order of first appearance.

    Both arrays are overwritten. Unlike `count_keys` it doesn't sort, and so takes linear time.
    """
    longest = int((offsets[1:] - offsets[:-1]).max(initial=1))
    # In a table this empty, nearly every key is found or placed at the first try.
    bits = (longest * (16 if longest < 2048 else 2)).bit_length()
    values = np.ones(len(keys)) if amounts is None else amounts
    ends = np.zeros(len(offsets), np.int64)
    _tally(keys, values, offsets, np.full(1 << bits, -1), bits, ends)
    return end_to_end(keys[: ends[-1]], values[: ends[-1]], ends)


@borrowing
def _tally(
    keys: Array, values: Array, offsets: Array, table: Array, bits: int, ends: Array
) -> None:
    """The table holds places in the output. One from an earlier row counts as empty."""
    size, shift, mask = 0, np.uint64(64 - bits), np.uint64(table.size - 1)
    for i in range(offsets.size - 1):
        first = size
        for at in range(offsets[i], offsets[i + 1]):
            key, value = keys[np.uint64(at)], values[np.uint64(at)]
            slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> shift
            while table[slot] >= first and keys[np.uint64(table[slot])] != key:
                slot = (slot + np.uint64(1)) & mask
            if table[slot] >= first:
                values[np.uint64(table[slot])] += value
            else:
                table[slot] = size
                keys[np.uint64(size)], values[np.uint64(size)] = key, value
                size += 1
        ends[i + 1] = size


def place(rows: SparseRows, tasks: Array, task_weight: float, seed: int, n_bits: int) -> SparseRows:
    """Columns and signed values: each row's shared features, then its personal ones if any.

    Saved models depend on these columns, so they must never change.
    """
    offsets = offsets_of((rows.stops - rows.starts) * np.where(tasks == NO_TASK, 1, 2))
    placed = end_to_end(np.empty(offsets[-1], np.int64), np.empty(offsets[-1]), offsets)
    _place(*rows, tasks, task_weight, seed, n_bits, placed.keys, placed.values)
    return placed


@borrowing
def _place(
    starts: Array,
    stops: Array,
    keys: Array,
    values: Array,
    tasks: Array,
    task_weight: float,
    seed: int,
    n_bits: int,
    columns: Array,
    signed: Array,
) -> None:
    size, shift = np.uint64(0), np.uint64(64 - n_bits)
    for i in range(tasks.size):
        first, length = np.uint64(starts[i]), np.uint64(stops[i] - starts[i])
        for personal in range(1 if tasks[i] == NO_TASK else 2):
            state = mix(seed, tasks[i] if personal else NO_TASK)
            scale = task_weight if personal else 1.0
            for at in range(length):
                code = mix(state, keys[first + at])
                columns[size + at] = np.uint64(code) >> shift
                signed[size + at] = values[first + at] * (-scale if code & 1 else scale)
            size += length
