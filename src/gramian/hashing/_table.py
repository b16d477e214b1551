"""Reading X as a table: what its rows are, and which columns hold the content and the tasks."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame
from gramian._data import (
    Samples,
    as_samples,
    as_vectors,
    column_positions,
    column_values,
    count,
    is_table,
    names_of,
    table_width,
    take,
)
from gramian._runtime import Resources

Columns = str | int | slice | Sequence[str] | Sequence[int] | None

NUMBER = (Real, np.bool_)
TEXT = (str, bytes, bytearray)
_ROW = (list, tuple, np.ndarray)
_TEXT_NAMES = re.compile(r"(text|body|message|msg|content|review|document|tokens)s?", re.I)
_TASK_NAMES = re.compile(r"(task|user|recipient|customer|account)(s|[ _]?(id|name))?", re.I)
# Selecting columns takes lists and arrays with an entry for each, however sparse they are.
_BYTES_PER_COLUMN = 128
_N_INSPECTED = 200


class Layout(NamedTuple):
    """The positions of the content columns and of the task column."""

    content: list[int]
    task: int | None


def _is_position(column: Columns, position: int) -> bool:
    return isinstance(column, int) and column == position


def _words(cell: object) -> int:
    if isinstance(cell, TEXT):
        return len(cell.split())
    return len(cell) if isinstance(cell, _ROW) else 1


def _are_token_lists(rows: Samples, text_column: Columns) -> bool:
    """Without tasks, whether each of these rows is one message, and not a row of cells."""
    first_only = _is_position(text_column, 0)
    if not (first_only or text_column is None):
        return False
    if not all(isinstance(cell, TEXT) for row in rows for cell in row):
        return False
    if len(widths := set(map(len, rows))) > 1 or (width := widths.pop()) == 0:
        return True
    spaced = np.mean([any(len(cell.split()) > 1 for cell in row) for row in rows])
    # Tuples and a matrix's rows are the usual records, and lists the usual tokens.
    records = is_table(rows) or isinstance(rows[0], tuple)
    if width == 1:
        return not (records or spaced)
    if first_only and not records and spaced <= 0.5:
        return True
    if (records and spaced) or (not first_only and (records or spaced)):
        return False
    raise ValueError(
        f"Each row of X has {width} strings, which may be a message's tokens or a table's cells. "
        "For tokens, pass [(tokens,) for tokens in X]. For a table, list its columns of content, "
        "as in text_column=[0]."
    )


def as_table(
    X: Samples,
    text_column: Columns,
    has_tasks: bool,
    token_lists: bool | None,
    resources: Resources,
) -> tuple[Samples, bool | None]:
    """X as rows of cells. Without tasks, a plain list of messages is a table of one column.

    `token_lists` is whether a row of strings is such a message, or None if that is not yet known.
    It is returned as X has shown it to be, so that later batches can be read alike.
    """
    if hasattr(X, "__array__") and not (hasattr(X, "shape") or hasattr(X, "__iter__")):
        X = np.asarray(X)
    X = as_samples(X)
    if count(X) == 0:
        raise ValueError("X has 0 samples, but at least 1 is needed.")
    if sp.issparse(X):
        resources.require(
            _BYTES_PER_COLUMN * X.shape[-1],
            f"Selecting among the {X.shape[-1]:,} columns of X",
            "Pass each row as a dict from column to value.",
        )
    if isinstance(X, np.ndarray) and not is_table(X):
        X = as_vectors(X) if X.dtype.kind in "biuf" else X.tolist()
    if sp.issparse(X) or (is_table(X) and X.shape[1] == 0):
        return as_vectors(X), token_lists
    if is_frame(X):
        return X, token_lists if X.shape[1] == 1 else False
    if not all(isinstance(row, _ROW) for row in X[: 1 if has_tasks or is_table(X) else None]):
        if has_tasks:
            raise ValueError(
                "X must be a data frame or a list of (content, task) pairs, but its first row is "
                f"of type {type(X[0]).__name__}. For content alone, set task_column=None."
            )
        return [(cell,) for cell in X], token_lists
    if has_tasks:
        return X, False
    if len(X[0]) == 1 and not isinstance(X[0][0], TEXT):
        return X, token_lists
    if token_lists is None:
        token_lists = _are_token_lists(X, text_column)
    if token_lists:
        return [(row,) for row in X], True
    if not is_table(X) and len(set(map(len, X))) > 1:
        raise ValueError(
            "X must be a list of equally long rows, or of lists of tokens. Tokens are strings: if "
            "yours are numbers, turn them into strings."
        )
    return X, False


def by_position(columns: Any, names: list[str] | None) -> Any:
    """The same selection, with positions in place of these names."""
    if names is None or columns is None:
        return columns
    if isinstance(columns, slice):
        stop = names.index(columns.stop) + 1 if isinstance(columns.stop, str) else columns.stop
        return slice(by_position(columns.start, names), stop, columns.step)
    if isinstance(columns, str):
        return names.index(columns)
    return [by_position(each, names) for each in columns] if np.iterable(columns) else columns


def find_layout(X: Samples, text_column: Columns, task_column: str | int | None) -> Layout:
    task = None if task_column is None else column_positions(X, task_column)[0]
    if text_column is None:
        content = [position for position in range(table_width(X)) if position != task]
    else:
        content = column_positions(X, text_column)
    if not content:
        raise ValueError(f"text_column={text_column!r} selects no columns of X.")
    if task in content:
        raise ValueError(f"Column {task} of X is both in text_column and the task_column.")
    return Layout(content, task)


def _second_has_the_messages(X: Samples) -> bool:
    some = take(X, np.arange(0, count(X), count(X) // _N_INSPECTED + 1))
    first, second = (list(column_values(some, position)) for position in (0, 1))
    messages = [cell for cell in second if isinstance(cell, TEXT)]
    # Lists and dicts are content for certain, since they can't be task ids.
    if not messages or not isinstance(first[0], (*TEXT, *NUMBER)):
        return False
    own, other = np.mean(list(map(_words, first))), np.mean(list(map(_words, messages)))
    if other > own and other > (1.5 if is_frame(X) and own <= 1 else 2.5):
        return True
    # Messages without spaces still give themselves away: they are long, and seldom repeated.
    ids = list(map(str, first))
    longer = np.mean(list(map(len, messages))) > np.mean(list(map(len, ids)))
    return bool(is_frame(X) and own <= 1 and longer and len(set(messages)) > 2 * len(set(ids)))


def check_default_columns(X: Samples, text_column: Columns, task_column: str | int | None) -> None:
    """Refuse the default positions where the table's names or cells speak against them."""
    if (width := table_width(X)) < 2:
        return
    names, confirmed = names_of(X), False
    advice = "Name the columns, as in text_column='body', task_column='user'."
    for parameter, column, position, usual in [
        ("text_column", text_column, 0, _TEXT_NAMES),
        ("task_column", task_column, 1, _TASK_NAMES),
    ]:
        if names and _is_position(column, position):
            found = list(filter(usual.fullmatch, names))
            confirmed |= names[position] in found
            if found and names[position] not in found:
                raise ValueError(
                    f"{parameter}={position} is the column {names[position]!r}, but X has a "
                    f"column {found[0]!r}. {advice}"
                )
    if confirmed or not _is_position(text_column, 0):
        return
    if (task_column is None or _is_position(task_column, 1)) and _second_has_the_messages(X):
        raise ValueError(
            "The messages seem to be in the second column of X, but text_column=0 reads the first. "
            + (advice if names else "For (task, content) pairs, set text_column=1, task_column=0.")
            + " If the first is right, write text_column=[0]."
        )
    if task_column is None and not names:
        first = take(X, slice(1))
        if all(isinstance(column_values(first, at)[0], NUMBER) for at in (0, width - 1)):
            raise ValueError(
                f"X has {width} columns of numbers, but text_column=0 reads only the first. Set "
                "text_column=None for all of them, or [0] for that one. If the numbers are tokens, "
                "turn them into strings."
            )
