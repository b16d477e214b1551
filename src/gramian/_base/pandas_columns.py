"""A pandas frame as plain lists and arrays, with the index and dtypes that narwhals leaves out."""

import io
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray


def to_parquet(frame: Any) -> NDArray[np.uint8]:
    """Arrow's types nest, and Parquet spells them all in a way that every release can read."""
    nw.from_native(frame, eager_only=True).write_parquet(buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def from_parquet(content: NDArray[np.uint8], library: Any) -> Any:
    return nw.read_parquet(io.BytesIO(content.tobytes()), backend=library).to_native()


def _plain(column: Any) -> dict[str, Any]:
    import pandas as pd

    dtype, array = column.dtype, column.array
    if isinstance(dtype, pd.CategoricalDtype):
        codes, categories = np.array(array.codes), _plain(dtype.categories)
        return {"codes": codes, "categories": categories, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.ArrowDtype):
        return {"parquet": to_parquet(nw.from_dict({"values": array}, backend="pyarrow"))}
    if isinstance(dtype, pd.IntervalDtype):
        return {"ends": [_plain(array.left), _plain(array.right)], "closed": array.closed}
    if isinstance(dtype, pd.PeriodDtype):
        return {"ordinals": np.array(array.asi8), "dtype": str(dtype)}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"values": np.array(array.tz_convert(None)), "zone": str(dtype.tz)}
    if isinstance(dtype, pd.SparseDtype) or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        return {"values": np.array(column)}
    cells = [None if cell is pd.NA or cell is pd.NaT else cell for cell in column.tolist()]
    return {"values": cells, "dtype": str(dtype)}


def _rebuilt(plain: dict[str, Any]) -> Any:
    import pandas as pd

    if "codes" in plain:
        categories = _rebuilt(plain["categories"])
        return pd.Series(pd.Categorical.from_codes(plain["codes"], categories, plain["ordered"]))
    if "parquet" in plain:
        return pd.Series(
            pd.arrays.ArrowExtensionArray(from_parquet(plain["parquet"], "pyarrow")[0])
        )
    if "ends" in plain:
        left, right = map(_rebuilt, plain["ends"])
        return pd.Series(pd.IntervalIndex.from_arrays(left, right, plain["closed"]))
    if "ordinals" in plain:
        return pd.Series(pd.arrays.PeriodArray(np.array(plain["ordinals"]), dtype=plain["dtype"]))
    values = plain["values"]
    if isinstance(values, list):
        column = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
        # Format 1 names Arrow's types, and pandas can't read back those that have parameters.
        dtype = plain.get("dtype", "object")
        return column if dtype.endswith((">[pyarrow]", ")[pyarrow]")) else column.astype(dtype)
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
