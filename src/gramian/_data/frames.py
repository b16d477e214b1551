"""Data frames of pandas, polars and Arrow, through narwhals. Columns go by position here."""

from collections.abc import Callable, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe
from numpy.typing import NDArray

from gramian._base import Frame, object_columns, with_objects, wrapped


def column_names(frame: Frame) -> list[Any]:
    # pandas allows repeated names, which narwhals refuses.
    return list(frame.columns) if is_pandas_like_dataframe(frame) else wrapped(frame).columns


def row_names(frame: Frame) -> list[Any] | None:
    return list(frame.index) if is_pandas_like_dataframe(frame) else None


def take_rows(frame: Frame, positions: NDArray[np.intp]) -> Frame:
    if is_pandas_like_dataframe(frame):
        return frame.iloc[positions]
    return wrapped(frame)[positions].to_native()


def take_columns(frame: Frame, positions: list[int]) -> Frame:
    if is_pandas_like_dataframe(frame):
        return frame.iloc[:, positions]
    return wrapped(frame)[:, positions].to_native()


def _series(frame: Frame, position: int) -> nw.Series[Any]:
    return next(wrapped(take_columns(frame, [position])).iter_columns())


def cells(frame: Frame, position: int) -> list[Any]:
    """A column's values as Python objects."""
    return _series(frame, position).to_list()


def to_array(frame: Frame) -> NDArray[Any]:
    """An array of numbers if all the columns hold those, and otherwise one of Python objects."""
    columns = [_series(frame, position) for position in range(frame.shape[1])]
    if not columns:
        return np.empty(frame.shape)
    if all(column.dtype.is_integer() or column.dtype.is_float() for column in columns) or all(
        column.dtype == nw.Boolean for column in columns
    ):
        return np.column_stack([column.to_numpy() for column in columns])
    return np.column_stack([objects(column.to_list()) for column in columns])


def objects(values: Sequence[object]) -> NDArray[np.object_]:
    """An entry for each value, where `np.array` would unpack those that are sequences."""
    return np.fromiter(values, object, len(values))


def concatenate(first: Frame, second: Frame) -> Frame:
    """Join the rows of frames that have the same columns, in the first one's library."""
    top, bottom = wrapped(first), wrapped(second)
    if top.implementation == bottom.implementation and top.schema == bottom.schema:
        return nw.concat([top, bottom]).to_native()
    columns = {
        name: cells(first, position) + cells(second, position)
        for position, name in enumerate(top.columns)
    }
    return nw.from_dict(columns, backend=top.implementation).to_native()


def map_objects(frame: Frame, function: Callable[[int, list[Any]], list[Any]]) -> Frame:
    """A copy with `function(position, cells)` in place of each column of Python objects."""
    if is_pandas_like_dataframe(frame):
        frame = frame.copy()
        for position, dtype in enumerate(frame.dtypes):
            if dtype == np.dtype(object):
                values = objects(function(position, cells(frame, position)))
                frame.isetitem(position, type(frame)(values, frame.index, dtype=object))
        return frame
    table = wrapped(frame).clone()
    columns = {
        name: function(table.columns.index(name), table[name].to_list())
        for name in object_columns(table)
    }
    return with_objects(table, columns).to_native()
