"""Square matrices in data frames, whose rows and columns have names."""

from collections.abc import Hashable

from gramian._base import is_frame, wrapped
from gramian._data.column_order import name_order
from gramian._data.frames import row_names


def labelled_matrix(matrix: object) -> tuple[object, list[Hashable] | None]:
    """A frame's values, with its columns in the order of its rows, and their names if it has any.

    The rows are named by the index, or by one extra column that holds the others' names. With
    neither, they are in the columns' order. Anything else is left for the caller to judge.
    """
    if not is_frame(matrix):
        return matrix, None
    rows, frame = row_names(matrix), wrapped(matrix)
    columns = list(frame.columns)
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
    # In a CSV file's header, numbers become text.
    for found, wanted in ((columns, rows), (list(map(str, columns)), list(map(str, rows)))):
        if (order := name_order(found, wanted)) is not None:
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
