"""Data frames in saved files: plain lists and arrays that any later release can read."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from gramian._base import pandas_columns

Frame = Any
"""A frame of any of those libraries, which are not imported to name their types."""


def is_frame(X: object) -> bool:
    return hasattr(X, "shape") and hasattr(X, "columns")


def standard(frame: Frame) -> Frame:
    """Arrow's record batch as its table, which is the class that other libraries know."""
    is_arrow = hasattr(type(frame), "to_struct_array")
    return nw.from_arrow(frame, backend="pyarrow").to_native() if is_arrow else frame


def wrapped(frame: Frame) -> nw.DataFrame[Any]:
    return nw.from_native(standard(frame), eager_only=True)


def object_columns(frame: nw.DataFrame[Any]) -> list[str]:
    return [name for name, dtype in frame.schema.items() if dtype == nw.Object]


def with_objects(frame: nw.DataFrame[Any], columns: dict[str, list[Any]]) -> nw.DataFrame[Any]:
    for name, values in columns.items():
        column = nw.new_series(name, values, nw.Object, backend=frame.implementation)
        frame = frame.with_columns(column)
    return frame


def take_apart(frame: Frame) -> dict[str, Any]:
    """Plain lists and arrays, which skops can save and later releases of its library can read."""
    if is_pandas_dataframe(frame):
        return pandas_columns.take_apart(frame)
    table = wrapped(frame)
    columns = {name: table[name].to_list() for name in object_columns(table)}
    blank = table.with_columns(nw.lit(False).alias(name) for name in columns)
    if len(columns) == len(table.columns):  # Nothing else would give the number of rows.
        blank = nw.from_dict(
            dict.fromkeys(columns, np.zeros(len(table), bool)), backend=table.implementation
        )
    content = pandas_columns.to_parquet(blank)
    return {"library": str(table.implementation), "parquet": content, "objects": columns}


def put_together(parts: dict[str, Any]) -> Frame:
    if "library" not in parts:
        return pandas_columns.put_together(parts)
    table = wrapped(pandas_columns.from_parquet(parts["parquet"], parts["library"]))
    return with_objects(table, parts["objects"]).to_native()
