"""Rows and columns that have names: they are matched by them, or refused."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gramian._base import is_frame
from gramian._data import Samples, frames
from gramian._runtime import Array

Index = Any
"""A pandas index."""

# Steps after which a Dask data frame's rows are in another order than pandas would give them.
_SHUFFLES = {"Merge", "SetIndex", "ShuffleBase"}
_REMEDY = "Take X, y and the weights as columns of one data frame."


def index_of(part: Samples) -> Index | None:
    """The row names of a pandas frame or series."""
    named = nw.dependencies.is_pandas_dataframe(part) or nw.dependencies.is_pandas_series(part)
    return part.index if named else None


def columns_of(part: Samples) -> list[Hashable] | None:
    if nw.dependencies.is_dask_dataframe(part):
        return list(part.columns)
    return frames.column_names(part) if is_frame(part) else None


def same_names(these: list[Hashable], those: list[Hashable]) -> bool:
    return len(these) == len(those) == len(set(these)) and set(these) == set(those)


def in_column_order(part: Samples, names: list[Hashable] | None) -> Samples:
    """A frame with its columns in the order of `names`. What has no names stays as it is."""
    own = columns_of(part)
    if own is None or names is None or own == names:
        return part
    if not same_names(own, names):
        odd = [name for name in (*own, *names) if (name in own) != (name in names)]
        raise ValueError(
            "The data frames must have the same columns, but "
            + (f"only one has {odd[:5]}." if odd else "their names repeat and differ in order.")
        )
    if nw.dependencies.is_dask_dataframe(part):
        return part[names]
    return frames.take_columns(part, list(map(own.index, names)))


def was_reordered(frame: Samples) -> bool:
    """Whether Dask has put a frame's rows in an order of its own, as `from_pandas` does."""
    for step in frame.expr.walk():
        kinds = {kind.__name__ for kind in type(step).__mro__}
        if kinds & _SHUFFLES:
            return True
        sorts = "FromPandas" in kinds and step.operand("sort")
        if sorts and not step.operand("frame").index.is_monotonic_increasing:
            return True
    return False


def check_arrays(parts: list[Samples]) -> None:
    """Refuse a shuffled frame or series beside a Dask array that `from_pandas` may have sorted."""
    indexes = [index for part in parts if (index := index_of(part)) is not None]
    if all(index.is_monotonic_increasing for index in indexes):
        return
    arrays = [part for part in parts if hasattr(type(part), "chunks")]
    if any("frompandas" in str(key) for array in arrays for key in getattr(array, "dask", ())):
        raise ValueError(
            "A Dask array has lost its data frame's index, and from_pandas may have sorted it "
            f"by that, so it can't be paired with values whose index is not sorted. {_REMEDY}"
        )


def _counts(index: Index) -> bool:
    """Whether it is 0, 1, 2, ..., which may be names or mere positions."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _permutation(index: Index, wanted: Index) -> Array | None:
    """The positions in `index` of the wanted names, if both have the same names once each."""
    if not (len(index) == len(wanted) and index.is_unique and wanted.is_unique):
        return None
    positions = index.get_indexer(wanted)
    return positions if (positions >= 0).all() else None


def in_row_order(part: Samples, blocks: list[Index], reordered: bool = False) -> Samples:
    """`part` with its rows paired with those of a frame, given the indexes of the frame's blocks.

    `reordered` says that the frame's order is Dask's, and so no guide to the pairs.
    """
    index = index_of(part)
    if index is None:
        if reordered:
            raise ValueError(
                "Dask has reordered the rows of the data frame (from_pandas sorts them by the "
                f"index unless sort=False), so values without an index can't be paired. {_REMEDY}"
            )
        return part
    wanted = blocks[0].append(blocks[1:])
    if len(index) != len(wanted):
        # The estimator says so in its own words.
        return part
    if index.equals(wanted) and (index.is_unique or not reordered):
        return part
    positions = _permutation(index, wanted)
    # Frames that are read from several files count from 0 in each.
    numbered = _counts(wanted) or all(map(_counts, blocks))
    unnamed = _counts(index) or (numbered and not reordered)
    if positions is not None and not unnamed:
        return part.iloc[positions]
    shuffled = positions is not None or (len(blocks) > 1 and not _counts(index))
    if unnamed and not (shuffled or reordered):
        return part.set_axis(wanted)
    raise ValueError(
        "The rows of X, y and any weights can't be paired: their indexes repeat or differ, as in "
        f"{wanted[:3].tolist()} and {index[:3].tolist()}. {_REMEDY} Arrays are paired by position."
    )


def paired(parts: list[Samples]) -> list[Samples]:
    """X, y and any weights in memory, with their rows in the order of the first that names them."""
    indexes = [index for part in parts if (index := index_of(part)) is not None]
    return [in_row_order(part, indexes[:1]) for part in parts] if len(indexes) > 1 else parts
