"""The user's data as pieces, none of which is computed or fetched here."""

import glob
import os
from typing import Any

import numpy as np

from gramian._base import require
from gramian._data import Samples, as_samples, count, take
from gramian.distributed._names import check_arrays, in_row_order, index_of, paired, was_reordered
from gramian.io import FilePath, as_paths

Delayed = Any
"""A delayed value or a future. Dask is optional, so its classes can't be named."""

_FORMS = (
    "a tuple (X, y) or (X, y, sample_weight), or a list of shards, each an svmlight path, such a "
    "tuple, or a Dask future or delayed value that gives one"
)
_UNALIGNED = "X and y are partitioned differently. Give them the same partitions."


def is_lazy(value: object) -> bool:
    """Whether this is a Dask array, data frame, series or bag."""
    return hasattr(type(value), "to_delayed")


def is_lazy_frame(value: object) -> bool:
    """Whether this is a Dask data frame or series."""
    return is_lazy(value) and hasattr(value, "divisions")


def is_remote(value: object) -> bool:
    kinds = (require("dask.delayed", "dask").Delayed, require("distributed", "dask").Future)
    return isinstance(value, kinds)


def opaque(value: object) -> Delayed:
    """A delayed value whose content Dask neither searches for tasks nor hashes."""
    return require("dask", "dask").delayed(_Constant(value), pure=False)()


class _Constant:
    __name__ = "data"

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        return self.value

    def __sizeof__(self) -> int:
        return size_of(self.value)


def size_of(*values: object) -> int:
    """The bytes that Dask counts for these. It places and spills data by its size."""
    return sum(map(require("dask.sizeof", "dask").sizeof, values))


def row_blocks(X: Samples) -> list[Delayed]:
    """A Dask collection's blocks of whole rows, as delayed values."""
    if not hasattr(X, "chunks"):
        # Optimised apart, two selections from one data frame get different partitions, and after
        # a shuffle, a sort or a merge also a different order of rows.
        return list(X.to_delayed(optimize_graph=False))
    return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())


def block_sizes(X: Samples) -> list[int]:
    """The lengths of `row_blocks(X)`, which are computed if Dask doesn't know them."""
    if hasattr(X, "chunks") and not np.isnan(X.chunks[0]).any():
        return list(X.chunks[0])
    dask = require("dask", "dask")
    return list(dask.compute(*map(dask.delayed(_length), row_blocks(X))))


def _length(block: Samples) -> int:
    return count(as_samples(block))


def cut(samples: Samples, sizes: list[int]) -> list[Samples]:
    ends = np.cumsum(sizes).tolist()
    pieces = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
    named = index_of(samples) is not None
    return [samples.iloc[piece] if named else take(samples, piece) for piece in pieces]


def shards_of(data: object, n_workers: int) -> list[Delayed | str]:
    """For each shard, a path or a delayed tuple."""
    if paths := as_paths(data):
        return [match for path in paths for match in _matches(path)]
    if isinstance(data, list) and any(map(is_lazy, data)):
        data = tuple(data)
    if isinstance(data, tuple) and len(data) in (2, 3):
        if data[0] is None or data[1] is None:
            raise ValueError("A distributed fit needs both X and y, but one of them is None.")
        if any(isinstance(part, list | tuple) and part and is_remote(part[0]) for part in data):
            raise TypeError(
                "X and y must not be lists of futures or delayed values. Pass a list of shards "
                "instead: list(zip(X_parts, y_parts))."
            )
        return _aligned([part for part in data if part is not None], n_workers)
    entries = data if isinstance(data, list) else []
    if entries and all(is_remote(each) or isinstance(each, tuple) for each in entries):
        return [shard for each in entries for shard in _from_entry(each)]
    raise TypeError(f"data must be {_FORMS}. Got {repr(data)[:80]}.")


def with_any_y(data: object) -> object:
    """The data of an estimator that ignores y, with something of the right length in its place."""
    if isinstance(data, list) and not any(map(is_lazy, data)):
        return [with_any_y(each) if isinstance(each, tuple) else each for each in data]
    if is_lazy(data) or hasattr(data, "shape"):
        data = (data, None)
    if not (isinstance(data, tuple) and len(data) in (2, 3) and data[1] is None):
        return data
    X = data[0]
    if is_lazy(X) or is_remote(X) or X is None:
        return X, X, *data[2:]
    return X, np.zeros(count(as_samples(X)), bool), *data[2:]


def _from_entry(entry: object) -> list[Delayed]:
    return [entry] if is_remote(entry) else shards_of(entry, 1)


def _matches(path: FilePath) -> list[str]:
    # The workers need not share this process's working folder.
    full = os.path.abspath(os.path.expanduser(path))
    return [full] if os.path.exists(full) else sorted(glob.glob(full)) or [full]


def _in_one_order(parts: list[Samples]) -> list[Samples]:
    """Pair the other parts' rows with those of the first Dask frame. Shards pair Dask frames."""
    frame = next(filter(is_lazy_frame, parts), None)
    if frame is None:
        check_arrays(parts)
        return paired(parts)
    indexes = []
    if any(index_of(part) is not None for part in parts):
        dask = require("dask", "dask")
        indexes = list(dask.compute(*map(dask.delayed(index_of), row_blocks(frame))))
    reordered = was_reordered(frame)
    return [p if is_lazy_frame(p) else in_row_order(p, indexes, reordered) for p in parts]


def _aligned(parts: list[Samples], n_shards: int) -> list[Delayed]:
    """Cut X, y and any weights at the same rows: those of the first Dask collection, if any."""
    dask = require("dask", "dask")
    pack = dask.delayed(lambda *blocks: blocks, name="shard", pure=False)
    if any(map(is_remote, parts)):
        return [pack(*(part if is_remote(part) else opaque(part) for part in parts))]
    parts = _in_one_order(parts)
    if all(is_lazy(part) and not hasattr(part, "chunks") for part in parts):
        # Their lengths would take a pass over the data each, and every shard checks its own.
        if len(set(map(len, columns := list(map(row_blocks, parts))))) > 1:
            raise ValueError(_UNALIGNED)
        return [pack(*blocks) for blocks in zip(*columns, strict=True)]
    # An index goes to the shards, since a shuffle may give another order each time it is computed.
    parts = [p if is_lazy(p) or index_of(p) is not None else as_samples(p) for p in parts]
    known = [block_sizes(part) if is_lazy(part) else [count(part)] for part in parts]
    if len(totals := {sum(sizes) for sizes in known}) > 1:
        raise ValueError(
            f"X, y and any weights have inconsistent numbers of samples: {list(map(sum, known))}."
        )
    even = np.diff(np.linspace(0, totals.pop(), n_shards + 1).astype(int)).tolist()
    sizes = next((own for own, part in zip(known, parts, strict=True) if is_lazy(part)), even)
    columns = []
    for part, own in zip(parts, known, strict=True):
        if not is_lazy(part):
            columns.append(list(map(opaque, cut(part, sizes))))
        elif own == sizes:
            columns.append(row_blocks(part))
        elif hasattr(part, "chunks") and not np.isnan(part.chunks[0]).any():
            columns.append(row_blocks(part.rechunk({0: tuple(sizes)})))
        else:
            raise ValueError(_UNALIGNED)
    return [pack(*blocks) for blocks in zip(*columns, strict=True)]
