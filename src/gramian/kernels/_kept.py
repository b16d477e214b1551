"""The copy of its samples that a model keeps, so that no later edit of them can change it."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame
from gramian._data import Copier, Samples, copy_of, count, frames, take
from gramian._runtime import Array
from gramian.kernels._base import Kernel, Reader


def kept_samples(kernel: object, samples: Samples, positions: Array) -> Samples:
    """Copy the validated samples at these positions, in the plainest form that the kernel reads.

    What a user's own code reads keeps its type.
    """
    kept = take(samples, positions)
    if isinstance(kept, np.ndarray) and not kept.dtype.hasobject:
        return np.asarray(kept)
    if sp.issparse(kept) or count(kept) == 0:
        return kept
    readers = (
        list(kernel.sample_readers(kept)) if isinstance(kernel, Kernel) else [Reader(Kernel())]
    )

    def copier(column: int | None) -> Copier:
        own = [one for one in readers if one.columns is None or column in one.columns]
        return common_copier(own) if own else _unread

    def copy_column(column: int | None, values: Iterable[object]) -> list[object]:
        return list(map(copier(column), values))

    if is_frame(kept):
        return frames.map_objects(kept, copy_column)
    if isinstance(kept, np.ndarray) and kept.ndim == 2:
        for position in range(kept.shape[1]):
            kept[:, position] = frames.objects(copy_column(position, kept[:, position]))
        return kept
    if isinstance(kept, np.ndarray) and kept.ndim > 2:
        return copy_of(kept)
    if all(reader.columns is None for reader in readers):
        copies = copy_column(None, kept)
    elif any(reader.columns is None for reader in readers):
        copies = list(map(copy_of, kept))
    else:
        by_column = map(copy_column, range(len(kept[0])), zip(*kept, strict=True))
        copies = [
            list(cells) if isinstance(row, list) else cells
            for row, cells in zip(kept, zip(*by_column, strict=True), strict=True)
        ]
    return frames.objects(copies) if isinstance(kept, np.ndarray) else copies


def common_copier(readers: list[Reader]) -> Copier:
    """How to copy a sample that all of these kernels read."""
    first, _, copier = readers[0]
    if copier is None or any(reader.copier is not copier for reader in readers):
        return copy_of
    return copier(first, [reader.kernel for reader in readers])


def _unread(cell: object) -> object:
    """No kernel needs this cell, so an object of another library is not worth holding."""
    library = type(cell).__module__.partition(".")[0]
    return copy_of(cell) if library in ("builtins", "numpy") else None
