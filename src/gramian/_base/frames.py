"""A pandas frame as plain lists and arrays, which skops can save and any later pandas can read."""

import sys
from typing import Any

import numpy as np


def is_pandas_frame(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _plain(column: Any) -> dict[str, Any]:
    dtype = column.dtype
    if dtype.name == "category":
        codes, categories = np.array(column.array.codes), _plain(dtype.categories)
        return {"codes": codes, "categories": categories, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, np.dtype):
        return {"values": column.tolist() if dtype.kind == "O" else np.array(column)}
    if getattr(dtype, "tz", None) is not None:
        return {"values": np.array(column.array.tz_convert(None)), "zone": str(dtype.tz)}
    return {"values": column.to_numpy(object, na_value=None).tolist(), "dtype": str(dtype)}


def _rebuilt(plain: dict[str, Any]) -> Any:
    import pandas as pd

    if "codes" in plain:
        categories = _rebuilt(plain["categories"])
        return pd.Series(pd.Categorical.from_codes(plain["codes"], categories, plain["ordered"]))
    values = plain["values"]
    if isinstance(values, list):
        column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
        return column.astype(plain.get("dtype", object))
    column = pd.Series(values)
    return column.dt.tz_localize("UTC").dt.tz_convert(plain["zone"]) if "zone" in plain else column


def take_apart(frame: Any) -> dict[str, Any]:
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    return {
        "names": frame.columns.tolist(),
        "columns": [_plain(column) for _, column in frame.items()],
        "index": [[level.name, _plain(level)] for level in levels],
    }


def put_together(parts: dict[str, Any]) -> Any:
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(map(_rebuilt, parts["columns"]))))
    levels = [
        pd.Index(_rebuilt(plain), tupleize_cols=False).rename(name)
        for name, plain in parts["index"]
    ]
    frame.index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return frame.set_axis(parts["names"], axis=1)
