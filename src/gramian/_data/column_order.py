"""Putting the columns of frames in order by their names, and checking the order of their rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gramian._base import Frame, is_frame, warn
from gramian._data import frames


def names_of(X: object) -> list[str] | None:
    """A frame's column names as text, which can be saved whatever type they have."""
    return list(map(_spelt, frames.column_names(X))) if is_frame(X) else None


def _spelt(name: object) -> str:
    return str(int(name) if isinstance(name, float) and name.is_integer() else name)


def _are_default(names: list[str]) -> bool:
    """Whether these are just the numbers that pandas gives to an axis without names."""
    return all(name == str(position) for position, name in enumerate(names))


def name_order(found: list[str], wanted: list[str]) -> list[int] | None:
    positions = {name: position for position, name in enumerate(found)}
    if len(positions) == len(found) == len(wanted) and positions.keys() == set(wanted):
        return [positions[name] for name in wanted]
    return None


def in_order(X: object, wanted: list[str] | None) -> Any:
    """X with these columns in this order. Anything that has no names is left as it is."""
    if wanted is None or (found := names_of(X)) is None or found == wanted:
        return X
    if (order := name_order(found, wanted)) is not None:
        return frames.take_columns(X, order)
    if _are_default(found) or _are_default(wanted):
        return X
    missing, extra = sorted({*wanted} - {*found}), sorted({*found} - {*wanted})
    problems = [f"it lacks {missing[:10]}"] * bool(missing) + [f"it adds {extra[:10]}"] * bool(
        extra
    )
    raise ValueError(
        "A frame's columns are not those of the samples that it is compared with: "
        f"{' and '.join(problems) or 'some names are repeated'}. Rename them, or pass an array "
        "to compare by position."
    )


def check_row_order(X: object, others: Iterable[object]) -> None:
    """Rows are paired by position, so pandas' names for them must not say otherwise."""
    if (index := _index_of(X)) is None:
        return
    for other in map(_index_of, others):
        if other is None or len(other) != len(index) or other.equals(index):
            continue
        if not (index.is_unique and other.nlevels == index.nlevels and index.isin(other).all()):
            continue
        message = (
            "X has the same index as y or the weights, but in another order, and rows are paired "
            "by position. To pair them by name, pass y.loc[X.index]. If they are in the right "
            "order, pass y.to_numpy()."
        )
        # pandas numbers the rows of any new Series, so those may be no names at all.
        if not any(np.array_equal(each, np.arange(len(index))) for each in (index, other)):
            raise ValueError(message)
        warn(message)


def _index_of(X: Any) -> Any:
    return X.index if hasattr(X, "iloc") and hasattr(X, "to_numpy") else None


def squared_up(matrix: Frame) -> Frame:
    """A square frame whose rows and columns name the same things, with both in the rows' order."""
    if matrix.shape[0] != matrix.shape[1] or (index := frames.row_names(matrix)) is None:
        return matrix
    rows, columns = list(map(_spelt, index)), names_of(matrix) or []
    if rows == columns or (order := name_order(columns, rows)) is None:
        return matrix
    if _are_default(rows) or _are_default(columns):
        # Only one axis was given names, if the matrix is symmetric as it stands.
        values = np.asarray(matrix, np.float64)
        if np.abs(values - values.T).max() <= 1e-5 * np.abs(values).max():
            return matrix
    return frames.take_columns(matrix, order)


def both_in_order(first: Any, second: Any) -> tuple[Any, Any]:
    """Two square matrices on the same samples, in the first one's order if both name them."""
    first, second = (squared_up(K) if is_frame(K) else K for K in (first, second))
    wanted, found = names_of(first), names_of(second)
    if wanted and found and len(found) == second.shape[0] and (order := name_order(found, wanted)):
        second = frames.take_rows(second, np.array(order))
    return first, in_order(second, wanted)
