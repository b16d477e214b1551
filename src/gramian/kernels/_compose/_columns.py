"""Kernels on some of a table's columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral, Number
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows, content_key
from gramian._base import ARRAY_LIKE, is_frame
from gramian._data import (
    Samples,
    column_name,
    column_positions,
    column_values,
    find_missing,
    holds_vector,
    is_missing,
    is_single_column,
    table_width,
    take_table,
)
from gramian._gram import Dot, Encoding, Form, Multiplied, Vectors
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Reader
from gramian.kernels._function import FunctionOfSamples
from gramian.kernels._parts import Encoded, Explainer, Parts, seen_through


def _select(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Samples:
    """Hand a kernel a table, or the values of a single column if it doesn't want vectors."""
    if not positions:
        raise ValueError(f"No columns of X are selected for the kernel {kernel!r}.")
    try:
        return _read(X, positions, single, kernel)
    except ValueError as error:
        if len(positions) > 1 and is_frame(X) and (gap := find_missing(take_table(X, positions))):
            raise ValueError(f"In column {gap[1]}: {error}") from error
        if len(positions) > 1:
            raise
        raise ValueError(f"In column {column_name(X, positions[0])}: {error}") from error


def _readers_of(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Iterator[Reader]:
    if len(positions) == 1 and (single or kernel.sample_kind == "objects"):
        for reader in kernel.sample_readers(column_values(X, positions[0])):
            # A reader of part of a cell says nothing about how to copy the whole of it.
            whole = reader.columns is None
            yield Reader(reader.kernel, positions, reader.copier if whole else None)
        return
    for reader in kernel.sample_readers(take_table(X, positions)):
        own = positions if reader.columns is None else [positions[at] for at in reader.columns]
        yield reader._replace(columns=own)


def _read(X: Samples, positions: list[int], single: bool, kernel: Kernel) -> Samples:
    if len(positions) == 1 and (
        kernel.sample_kind == "objects" or (single and kernel.sample_kind == "any")
    ):
        return kernel.check_samples(column_values(X, positions[0]))
    if len(positions) == 1 and single and not sp.issparse(X):
        values = column_values(X, positions[0])
        if len(values) and holds_vector(values[0]):
            return kernel.check_samples(list(values))
    return kernel.check_samples(take_table(X, positions))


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
    >>> from gramian.kernels import Linear, OnColumns, Spectrum
    >>> kernel = OnColumns(Spectrum(3), 0) + OnColumns(Linear(), [1, 2])
    >>> kernel([("red", 1, 0), ("blue", 2, 1)])
    array([[2., 2.],
           [2., 6.]])
    """

    _constraints = {"kernel": [Kernel], "columns": [str, Integral, slice, ARRAY_LIKE]}

    def __init__(self, kernel: Kernel, columns: Any) -> None:
        self.kernel = kernel
        self.columns = columns

    @property
    def reads_by_name(self) -> bool:
        chosen = self.columns if isinstance(self.columns, Iterable) else [self.columns]
        return all(isinstance(column, str) for column in chosen)

    def _chosen(self, X: Samples) -> tuple[list[int], bool]:
        return column_positions(X, self.columns), is_single_column(self.columns)

    def _readers(self, X: Samples) -> Iterator[Reader]:
        return _readers_of(X, *self._chosen(X), self.kernel)

    def selected(self, X: Samples) -> Samples:
        return _select(X, *self._chosen(X), self.kernel)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel.resolve_on(self.selected(X), weights))

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        encoded = self.kernel.encode_samples(self.selected(X), resources)
        if isinstance(encoded, FunctionOfSamples) and is_single_column(self.columns):
            return replace(encoded, column=column_name(X, column_positions(X, self.columns)[0]))
        return encoded

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        explainer = seen_through(self.selected, self.kernel.explainer)(support, weights, resources)

        def explain(rows: Encoded, resources: Resources) -> Parts:
            parts = explainer(rows, resources)
            return parts._replace(kind=(parts.kind, *column_positions(rows.samples, self.columns)))

        return explain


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
        task = column_positions(X, self.task_column)[0]
        others = [position for position in range(table_width(X)) if position != task]
        single = len(others) == 1 and not all(
            isinstance(x, Number) for x in column_values(X, others[0])
        )
        return others, single

    def selected(self, X: Samples) -> Samples:
        return _select(X, *self._others(X), self.kernel)

    def _readers(self, X: Samples) -> Iterator[Reader]:
        yield Reader(self, column_positions(X, self.task_column))
        yield from _readers_of(X, *self._others(X), self.kernel)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel.resolve_on(self.selected(X), weights))

    def agreement(self, X: Samples) -> Encoding:
        tasks = column_values(X, column_positions(X, self.task_column)[0])
        # 1 + [s = t] is the inner product of rows with one key for all and one for the task.
        keys = np.full((len(tasks), 2), np.iinfo(np.int64).min)
        keys[:, 1] = [0 if is_missing(task) else content_key(task) for task in tasks]
        starts = 2 * np.arange(len(tasks))
        stops = starts + 2 - np.array([is_missing(task) for task in tasks], np.int64)
        rows = SparseRows(starts, stops, keys.ravel(), np.ones(keys.size))
        return Vectors.from_rows(self, Form(Dot()), rows, None)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        inner = self.kernel.encode_samples(self.selected(X), resources)
        return Multiplied(self, [inner, self.agreement(X)])
