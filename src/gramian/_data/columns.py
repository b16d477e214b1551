"""Finding and selecting the columns of a table in any container."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame
from gramian._data import frames
from gramian._data.samples import Samples, is_table


def table_width(X: Samples) -> int:
    if is_table(X):
        return X.shape[1]
    sized = all(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, X)))
    if not sized or len(widths := set(map(len, X))) != 1:
        raise ValueError(
            "To select columns, X must be a data frame, a 2-D array or a list of equally long rows."
        )
    return widths.pop()


def column_positions(X: Samples, columns: Any) -> list[int]:
    """Find columns given as a name, a position, a list of either, a mask or a slice."""
    width = table_width(X)
    names = frames.column_names(X) if is_frame(X) else None

    def position(column: object) -> int:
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
    chosen = [columns] if is_single_column(columns) else list(columns)
    if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
        if len(chosen) != width:
            raise ValueError(f"The mask has {len(chosen)} entries, but X has {width} columns.")
        return np.flatnonzero(chosen).tolist()
    return [position(column) for column in chosen]


def is_single_column(columns: object) -> bool:
    return isinstance(columns, str | Integral)


def column_values(X: Samples, position: int) -> Samples:
    if sp.issparse(X):
        return X[:, [position]].toarray()[:, 0]
    if is_table(X):
        return frames.cells(X, position) if is_frame(X) else X[:, position]
    return [row[position] for row in X]


def column_name(X: Samples, position: int) -> str:
    return repr(frames.column_names(X)[position] if is_frame(X) else position)


def take_table(X: Samples, positions: list[int]) -> Samples:
    if is_table(X):
        return frames.take_columns(X, positions) if is_frame(X) else X[:, positions]
    return [[row[position] for position in positions] for row in X]
