"""Kernels on some of a table's columns."""

from collections.abc import Iterable
from numbers import Integral, Number
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._base import frames
from gramian._base.params import ARRAY_LIKE
from gramian._core.combined import Multiplied
from gramian._core.encoding import Encoding
from gramian._core.forms import Dot, Form
from gramian._core.hashing import content_key
from gramian._core.jit import Array
from gramian._core.sparse import SparseRows
from gramian._core.vectors import Vectors
from gramian.kernels._base import Kernel, Readers
from gramian.kernels._function import FunctionOfSamples
from gramian.kernels._samples import Samples, find_missing, is_frame, is_missing, is_table


def _width(X: Samples) -> int:
    if is_table(X):
        return X.shape[1]
    widths = {len(row) if isinstance(row, list | tuple | np.ndarray) else None for row in X}
    if len(widths) != 1 or (width := widths.pop()) is None:
        raise ValueError(
            "To select columns, X must be a data frame, a 2-D array or a list of equally long rows."
        )
    return width


def _positions(X: Samples, columns: Any) -> list[int]:
    """Find columns given as a name, a position, a list of either, a mask or a slice."""
    width = _width(X)
    names = frames.column_names(X) if is_frame(X) else None

    def position(column: Any) -> int:
        if isinstance(column, Integral):
            if not -width <= int(column) < width:
                raise ValueError(f"X has {width} columns, so there is no column {column}.")
            return int(column) % width
        if names is None:
            raise ValueError(f"To select the column {column!r} by name, X must be a data frame.")
        if names.count(column) != 1:
            problem = "several columns" if column in names else "no column"
            raise ValueError(f"X has {problem} named {column!r}. Its columns are {names}.")
        return names.index(column)

    if isinstance(columns, slice):
        # As in pandas, a slice of names includes its end.
        start = position(columns.start) if isinstance(columns.start, str) else columns.start
        stop = position(columns.stop) + 1 if isinstance(columns.stop, str) else columns.stop
        return list(range(width)[start : stop : columns.step])
    chosen = [columns] if _is_single(columns) else list(columns)
    if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
        if len(chosen) != width:
            raise ValueError(f"The mask has {len(chosen)} entries, but X has {width} columns.")
        return np.flatnonzero(chosen).tolist()
    return [position(column) for column in chosen]


def _is_single(columns: Any) -> bool:
    return isinstance(columns, str | Integral)


def _column(X: Samples, position: int) -> Samples:
    if sp.issparse(X):
        return X[:, [position]].toarray()[:, 0]
    if is_table(X):
        return frames.cells(X, position) if is_frame(X) else X[:, position]
    return [row[position] for row in X]


def _select(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Samples:
    """Hand a kernel a table, or the values of a single column if it doesn't want vectors."""
    if not positions:
        raise ValueError(f"No columns of X are selected for the kernel {kernel!r}.")
    try:
        return _read(X, positions, single, kernel)
    except ValueError as error:
        if len(positions) > 1 and is_frame(X) and (gap := find_missing(_table(X, positions))):
            raise ValueError(f"In column {gap[1]}: {error}") from error
        if len(positions) > 1:
            raise
        raise ValueError(f"In column {_name(X, positions[0])}: {error}") from error


def _name(X: Samples, position: int) -> str:
    return repr(frames.column_names(X)[position] if is_frame(X) else position)


def _table(X: Samples, positions: list[int]) -> Samples:
    if is_table(X):
        return frames.take_columns(X, positions) if is_frame(X) else X[:, positions]
    return [[row[position] for position in positions] for row in X]


def _readers_of(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Readers:
    if len(positions) == 1 and (single or kernel._takes == "objects"):
        for reader, columns in kernel._readers(_column(X, positions[0])):
            # A reader of part of a cell says nothing about how to copy the whole of it.
            yield reader if columns is None else Kernel(), positions
        return
    for reader, columns in kernel._readers(_table(X, positions)):
        yield reader, positions if columns is None else [positions[at] for at in columns]


def _read(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Samples:
    if len(positions) == 1 and (kernel._takes == "objects" or (single and kernel._takes == "any")):
        return kernel._samples(_column(X, positions[0]))
    if len(positions) == 1 and single and not sp.issparse(X):
        values = _column(X, positions[0])
        if len(values) and np.ndim(values[0]):  # Each cell holds a whole vector.
            return kernel._samples(list(values))
    return kernel._samples(_table(X, positions))


class OnColumns(Kernel):
    """k(x, y) = kernel(x[columns], y[columns]), at the cost of that kernel.

    Parameters
    ----------
    kernel : Kernel
    columns : str, int, list of either, boolean mask or slice
        Names need a data frame; integers are always positions. A single name or position gives
        the kernel that column's values, such as strings or whole vectors, and a list gives it a
        table. A kernel on vectors takes a single column of numbers either way.

    Examples
    --------
    >>> from gramian.kernels import Linear, OnColumns, Pairwise
    >>> same = Pairwise(lambda a, b: a == b)
    >>> kernel = OnColumns(same, 0) + OnColumns(Linear(), [1, 2])
    >>> kernel([("red", 1, 0), ("blue", 2, 1)])
    array([[2., 2.],
           [2., 6.]])
    """

    _constraints = {"kernel": [Kernel], "columns": [str, Integral, slice, ARRAY_LIKE]}

    def __init__(self, kernel: Kernel, columns: Any) -> None:
        self.kernel = kernel
        self.columns = columns

    @property
    def _reads_by_name(self) -> bool:
        chosen = self.columns if isinstance(self.columns, Iterable) else [self.columns]
        return all(isinstance(column, str) for column in chosen)

    def _readers(self, X: Samples) -> Readers:
        return _readers_of(X, _positions(X, self.columns), _is_single(self.columns), self.kernel)

    def _selected(self, X: Samples) -> Samples:
        return _select(X, _positions(X, self.columns), _is_single(self.columns), self.kernel)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel._resolved(self._selected(X), weights))

    def _encode(self, X: Samples) -> Encoding:
        encoded = self.kernel._encoded(self._selected(X))
        if isinstance(encoded, FunctionOfSamples) and _is_single(self.columns):
            encoded.column = _name(X, _positions(X, self.columns)[0])
        return encoded


class Multitask(Kernel):
    """k((x, s), (y, t)) = kernel(x, y) (1 + [s = t]): a shared model plus one for each task.

    A task that was not in the training data gets the shared model. So does a missing task (None
    or NaN), which equals no task, not even itself. The cost is that of the inner kernel.

    Parameters
    ----------
    kernel : Kernel
        It gets all the other columns, or, if there is just one and it doesn't hold numbers, that
        column's values.
    task_column : str or int
        The name or position of the column of tasks: strings, numbers or tuples.

    Examples
    --------
    >>> from gramian.kernels import Linear, Multitask
    >>> Multitask(Linear(), 1)([(2.0, "north")], [(3.0, "north"), (3.0, "south")])
    array([[12.,  6.]])
    """

    _constraints = {"kernel": [Kernel], "task_column": [str, Integral]}

    def __init__(self, kernel: Kernel, task_column: str | int) -> None:
        self.kernel = kernel
        self.task_column = task_column

    def _others(self, X: Samples) -> tuple[list[int], bool]:
        """The inner kernel's columns, and whether it gets the values of just one."""
        task = _positions(X, self.task_column)[0]
        others = [position for position in range(_width(X)) if position != task]
        single = len(others) == 1 and not all(isinstance(x, Number) for x in _column(X, others[0]))
        return others, single

    def _content(self, X: Samples) -> Samples:
        return _select(X, *self._others(X), self.kernel)

    def _readers(self, X: Samples) -> Readers:
        yield self, _positions(X, self.task_column)
        yield from _readers_of(X, *self._others(X), self.kernel)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel._resolved(self._content(X), weights))

    def _encode(self, X: Samples) -> Encoding:
        tasks = _column(X, _positions(X, self.task_column)[0])
        # 1 + [s = t] is the inner product of rows with one key for all and one for the task.
        keys = np.full((len(tasks), 2), np.iinfo(np.int64).min)
        keys[:, 1] = [0 if is_missing(task) else content_key(task) for task in tasks]
        starts = 2 * np.arange(len(tasks))
        stops = starts + 2 - np.array([is_missing(task) for task in tasks], np.int64)
        rows = SparseRows(starts, stops, keys.ravel(), np.ones(keys.size))
        agreement = Vectors.from_rows(self, Form(Dot()), rows, None)
        return Multiplied(self, [self.kernel._encoded(self._content(X)), agreement])
