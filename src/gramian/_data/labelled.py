"""Square matrices in data frames, whose rows and columns have names."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gramian._runtime import Array

Names = list[Hashable]


def row_names(frame: nw.DataFrame[Any]) -> Names | None:
    """The index, in a library whose frames have one."""
    index = nw.maybe_get_index(frame)
    return None if index is None else list(index.tolist())


def labelled_matrix(matrix: object) -> tuple[object, Names | None]:
    """A frame's values, with its columns in the order of its rows, and their names if it has any.

    The rows are named by the index, or by one extra column that holds the others' names. With
    neither, they are in the columns' order. Anything else is left for the caller to judge.
    """
    frame = nw.from_native(matrix, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return matrix, None
    rows, columns = row_names(frame), list(frame.columns)
    if len(columns) == len(frame) + 1:
        texts = set(map(str, columns))
        for at, column in enumerate(frame.iter_columns()):
            if set(map(str, names := column.to_list())) == texts - {str(columns[at])}:
                rows, frame = names, frame.drop([columns.pop(at)])
                break
    values = frame.to_numpy()
    if len(columns) != len(values):
        return values, None
    # These are the names that pandas and polars make up.
    numbers = list(range(len(columns)))
    unnamed = columns in (numbers, [f"{i}" for i in numbers], [f"column_{i}" for i in numbers])
    if rows is None:
        return values, None if unnamed else [*columns]
    if (order := _places(rows, [*columns])) is not None:
        return values[:, order], rows
    if rows == numbers or unnamed:
        # A side that merely counts takes the other's names.
        names = rows if unnamed else [*columns]
        if len(set(names)) == len(names):
            return values, names
    texts = set(map(str, columns))
    odd = next((name for name in rows if str(name) not in texts), None)
    cause = "A name is repeated" if odd is None else f"The row {odd!r} has no column"
    raise ValueError(
        f"The frame's rows and columns must have the same names, once each. {cause}. To go by "
        "position, pass frame.to_numpy()."
    )


def _places(rows: Names, columns: Names) -> Array | None:
    """The column of each row, if they pair off. In a CSV file's header, numbers become text."""
    for wanted, given in ((rows, columns), (map(str, rows), map(str, columns))):
        places = {name: at for at, name in enumerate(given)}
        order = [places.get(name, -1) for name in wanted]
        if sorted(order) == list(range(len(rows))):
            return np.array(order, np.intp)
    return None
