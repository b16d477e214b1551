"""Reading relevance grades and query ids."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from gramian._base import Frame, is_frame
from gramian._data import as_samples, frames, is_missing, with_gaps
from gramian._estimator import check_targets, require_y
from gramian._runtime import Array

_QUERY_NAMES = re.compile(r"qids?|(query|group)([ _]?id)?", re.I)
_GRADE_NAMES = re.compile(r"y|rel|(relevance|grade|label|target)s?", re.I)


def _named_columns(frame: Frame) -> tuple[list[Any], list[Any]]:
    first, second = frames.column_names(frame)
    columns = frames.cells(frame, 0), frames.cells(frame, 1)

    def says(grades: object, queries: object) -> bool:
        return bool(_GRADE_NAMES.fullmatch(str(grades)) or _QUERY_NAMES.fullmatch(str(queries)))

    if (first, second) in ((0, 1), ("column_0", "column_1")):
        return columns
    if says(first, second) == says(second, first):
        raise ValueError(
            f"y has the columns {[first, second]}, which don't say which holds the queries. Name "
            "that one 'qid', or pass it as qid=."
        )
    return columns if says(first, second) else (columns[1], columns[0])


def _two_columns(y: Any) -> tuple[Any, Any] | None:
    """The grades and the queries, if y has both. Each keeps its own type where y allows."""
    if is_frame(y):
        return _named_columns(y) if y.shape[1] == 2 else None
    if isinstance(y, str) or not np.iterable(y):
        return None
    if isinstance(rows := as_samples(y), list):
        if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == 2 for row in rows):
            return None
        return [row[0] for row in rows], [row[1] for row in rows]
    return (rows[:, 0], rows[:, 1]) if rows.shape[1:] == (2,) else None


def _check_present(values: list[object], name: str) -> None:
    for row, value in enumerate(values):
        if is_missing(value):
            raise ValueError(f"{name} is missing for row {row}: it is None, NaN or NA.")


def _number_queries(qid: object, n: int) -> Array:
    # NumPy alone would turn 1 beside "1" into the same string.
    ids = np.fromiter(qid, object) if isinstance(qid, list | tuple) else np.asarray(with_gaps(qid))
    if ids.shape != (n,):
        raise ValueError(
            f"qid must name the query of each of the {n} rows of X. Got shape {ids.shape}."
        )
    if ids.dtype.kind in "iuUS":
        return np.unique(ids, return_inverse=True)[1]
    _check_present(values := ids.tolist(), "qid")
    distinct = list(dict.fromkeys(ids if ids.dtype.kind == "f" else values))
    for value in distinct:
        if isinstance(value, float | np.floating) and not abs(np.spacing(value)) <= 1:
            raise ValueError(
                f"Query ids such as {value} are too large to tell apart as floats. Number them "
                "first, with np.unique(qid, return_inverse=True)[1]."
            )
    # Sorted where they can be, so that the fit doesn't depend on the container or the rows' order.
    with suppress(TypeError):
        distinct = sorted(distinct)
    number = {value: i for i, value in enumerate(distinct)}
    return np.array([number[value] for value in values])


def read_queries(owner: str, y: object, qid: object, n: int) -> tuple[Array, Array | None]:
    """Each row's grade, and the number of its query if there are queries."""
    if (columns := _two_columns(y)) is not None:
        if qid is not None:
            raise ValueError("Pass the queries as qid or as a second column of y, not both.")
        y, qid = columns
    require_y(owner, y)
    grades = np.asarray(y)
    if grades.dtype == object or (grades.dtype.kind == "f" and np.isnan(grades).any()):
        _check_present(grades.ravel().tolist(), "The grade in y")
    relevance = check_targets(owner, y, n)
    if relevance.min() < 0:
        raise ValueError(f"Relevance grades count from 0, but y contains {relevance.min():g}.")
    return relevance, None if qid is None else _number_queries(qid, n)
