"""Task ids as keys, and a filter of fixed size that knows which were seen."""

from datetime import date, datetime
from itertools import compress

import numpy as np

from gramian._data import Samples, is_missing
from gramian._runtime import Array
from gramian.hashing._rows import NO_TASK
from gramian.kernels import number_tokens, symbols_of

_SPREAD = 0x5851F42D4C957F2D
_N_PROBES = 8
_LEAST_BITS = 12


def _canonical(task: object) -> object:
    """One spelling for what NumPy, pandas and polars spell differently. None if it's missing."""
    if is_missing(task):
        return None
    if isinstance(task, float | np.floating):
        return int(task) if float(task).is_integer() else task
    if isinstance(task, int | np.integer | np.bool_):
        return int(task)
    if isinstance(task, np.datetime64):
        return _canonical(task.astype("datetime64[us]").item())
    if isinstance(task, date):
        moment = task if isinstance(task, datetime) else datetime(task.year, task.month, task.day)
        return ("\0time", moment.isoformat())
    return task


def task_keys(tasks: Samples) -> Array:
    """A key for each task id, or NO_TASK where it is missing."""
    if isinstance(tasks, np.ndarray):
        tasks = list(tasks) if tasks.dtype.kind == "M" else tasks.tolist()
    try:
        distinct, numbered = number_tokens([tasks])
        distinct = [task if type(task) in (str, int) else _canonical(task) for task in distinct]
        whole = np.array([type(task) is int and abs(task) < 2**63 for task in distinct])
        keys = np.empty(len(distinct), np.int64)
        # Spreading whole numbers one to one is many times quicker than hashing each.
        keys[whole] = np.array(list(compress(distinct, whole)), np.int64) * _SPREAD + _SPREAD // 3
        keys[~whole] = symbols_of(compress(distinct, ~whole))
    except TypeError as error:
        raise ValueError(
            f"A task id is unusable: {error}. Use strings, numbers or tuples of them, and check "
            "that task_column is the right column."
        ) from None
    keys[[task is None for task in distinct]] = NO_TASK
    return keys[numbered.items]


def empty_filter(n_bits: int) -> Array:
    """A Bloom filter with a byte for each weight."""
    return np.zeros(1 << max(n_bits, _LEAST_BITS), np.uint8)


def _probes(seen: Array, keys: Array) -> tuple[Array, Array]:
    """The bytes and the bits in them that stand for each key."""
    codes = (
        keys.view(np.uint64)[:, None] + np.arange(_N_PROBES, dtype=np.uint64) * 0x632BE59BD9B4E019
    )
    for _ in range(2):
        codes = (codes ^ codes >> 32) * 0xD6E8FEB86659FD93
    places = codes >> 64 - (len(seen).bit_length() + 2)
    return places >> 3, (1 << (places & 7)).astype(np.uint8)


def remember(seen: Array, keys: Array) -> None:
    np.bitwise_or.at(seen, *_probes(seen, np.unique(keys[keys != NO_TASK])))


def only_seen(seen: Array, keys: Array) -> Array:
    """The keys, with NO_TASK for those that were never remembered."""
    places, bits = _probes(seen, keys)
    return np.where((seen[places] & bits).all(axis=1), keys, NO_TASK)
