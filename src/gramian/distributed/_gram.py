"""A Gram matrix as a Dask array."""

import uuid
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from gramian._base import InvalidParameterError, one_of, require
from gramian._data import Samples, as_samples, concatenate, count
from gramian._estimator import NAMED, KernelLike, encode, is_precomputed, validated
from gramian._gram import evaluate
from gramian._runtime import Array, Resources
from gramian.distributed._data import block_sizes, cut, is_lazy, opaque, row_blocks
from gramian.distributed._moments import resolve_on, stand_in, suits_moments
from gramian.distributed._names import columns_of, in_column_order, same_names
from gramian.kernels import Kernel, OnColumns, overrides


def gram(kernel: KernelLike, X: Samples, Y: Samples = None, *, chunks: int = 2000) -> Any:
    """Return `kernel(X, Y)` as a lazy Dask array, each block of which is one task.

    As in `kernel(X, Y)`, parameters that depend on the data are resolved on all of Y. For a Dask
    array that takes a few numbers from each block; other Dask collections are brought together on
    one worker for it. Without Y, only the blocks on and below the diagonal are computed.

    Parameters
    ----------
    kernel : str, Kernel or callable
        As in `SVC`.
    X : samples that the kernel takes, or a Dask array, data frame or bag of them
    Y : the same, default=None
        None means X. The columns of two data frames are matched by name.
    chunks : int, default=2000
        The samples in a block, for data in memory. A Dask collection keeps its own blocks. Their
        lengths are computed at once if Dask doesn't know them.

    Returns
    -------
    dask.array.Array of shape (len(X), len(Y))

    Examples
    --------
    >>> from gramian import distributed
    >>> from gramian.kernels import Spectrum
    >>> K = distributed.gram(Spectrum(2), ["ACGT", "ACGA", "TTTT"], chunks=2)
    >>> K.chunks
    ((2, 1), (2, 1))
    >>> K[0].compute(scheduler="synchronous").round(2)
    array([1.  , 0.67, 0.  ])
    """
    dask, arrays = require("dask", "dask"), require("dask.array", "dask")
    if not (isinstance(chunks, Integral) and chunks > 0):
        raise ValueError(f"chunks must be a positive integer. Got {chunks!r}.")
    kernel = _chosen(kernel)
    symmetric = Y is None or Y is X
    X = X if symmetric else _matched(kernel, X, Y)
    X = X if is_lazy(X) else validated(kernel, X)
    Y = X if symmetric else Y if is_lazy(Y) else validated(kernel, Y)
    rows, heights = _blocks(X, chunks)
    columns, widths = (rows, heights) if symmetric else _blocks(Y, chunks)
    if not (rows and columns):
        return arrays.zeros((sum(heights), sum(widths)))

    if not isinstance(kernel, Kernel) or not is_lazy(Y):
        resolved = opaque(kernel.resolve_on(Y, None) if isinstance(kernel, Kernel) else kernel)
    elif hasattr(Y, "chunks") and suits_moments(kernel, Y):
        resolved = dask.delayed(resolve_on)(
            opaque(kernel), list(map(dask.delayed(stand_in), columns))
        )
    else:
        resolved = dask.delayed(_resolve)(opaque(kernel), *columns)

    name = f"gram-{uuid.uuid4().hex}"
    # A user's own code is not assumed to be symmetric.
    mirrored = symmetric and isinstance(kernel, Kernel) and not _has_own_code(kernel)
    tasks = {
        (name, i, j): (np.transpose, (name, j, i))
        if mirrored and j > i
        else (_block, resolved.key, row.key, column.key)
        for i, row in enumerate(rows)
        for j, column in enumerate(columns)
    }
    graphs = require("dask.highlevelgraph", "dask").HighLevelGraph
    graph = graphs.from_collections(name, tasks, [resolved, *rows, *([] if symmetric else columns)])
    return arrays.Array(graph, name, (tuple(heights), tuple(widths)), meta=np.empty((0, 0)))


def _chosen(kernel: object) -> KernelLike:
    if is_precomputed(kernel):
        raise ValueError('kernel="precomputed" has nothing to compute. Use dask.array.from_array.')
    if isinstance(kernel, str) and kernel in NAMED:
        return NAMED[kernel](gamma="scale", degree=3, coef0=0.0)
    if isinstance(kernel, type):
        raise ValueError(f"kernel must be an instance, not a class: write {kernel.__name__}().")
    if not callable(kernel):
        raise InvalidParameterError(
            f"The 'kernel' parameter of gram must be {one_of(*NAMED).text} or a callable. "
            f"Got {kernel!r} instead."
        )
    return clone(kernel) if isinstance(kernel, Kernel) else kernel


def _matched(kernel: KernelLike, X: Samples, Y: Samples) -> Samples:
    """X with its columns in the order of Y's, if both are frames."""
    own, names = columns_of(X), columns_of(Y)
    if own and names and not same_names(own, names) and _picks_by_name(kernel):
        return X
    return in_column_order(X, names)


def _picks_by_name(kernel: KernelLike) -> bool:
    """Whether every column that the kernel reads is one that it names."""
    if isinstance(kernel, OnColumns):
        return all(isinstance(name, str) for name in np.array(kernel.columns, object, ndmin=1))
    if not isinstance(kernel, Kernel):
        return False
    parts = [
        p for name, p in kernel.get_params().items() if isinstance(p, Kernel) and "__" not in name
    ]
    return bool(parts) and all(map(_picks_by_name, parts))


def _has_own_code(kernel: Kernel) -> bool:
    parts = [kernel, *kernel.get_params().values()]
    return any(overrides(p, "gram") if isinstance(p, Kernel) else callable(p) for p in parts)


def _blocks(X: Samples, chunks: int) -> tuple[list[Any], list[int]]:
    """The blocks that have samples, and their lengths."""
    if is_lazy(X):
        sizes = block_sizes(X)
        blocks = [block for block, size in zip(row_blocks(X), sizes, strict=True) if size]
        return blocks, [size for size in sizes if size]
    sizes = [min(chunks, count(X) - start) for start in range(0, count(X), chunks)]
    return list(map(opaque, cut(X, sizes))), sizes


def _resolve(kernel: Kernel, *blocks: object) -> Kernel:
    return kernel.resolve(reduce(concatenate, map(as_samples, blocks)))


def _block(kernel: KernelLike, rows: object, columns: object) -> Array:
    resources = Resources.of()
    right = encode(kernel, validated(kernel, columns), resources)
    left = right if rows is columns else encode(kernel, validated(kernel, rows), resources)
    return evaluate.matrix(left, right, resources)
