"""Tables and labels as the arrays that a graph can hold."""

from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame, wrapped
from gramian._data import Samples, as_samples, is_missing
from gramian._runtime import Array


def _not_numbers(what: str, found: str) -> ValueError:
    return ValueError(
        f"An ONNX graph takes one table of numbers, with a row for each sample. {what} has {found}."
    )


def as_numbers(X: Samples, what: str) -> Any:
    """An array or CSR matrix of its own numeric type, or else float64 with NaN for gaps."""
    if is_frame(X := as_samples(X)):
        columns = []
        for series in wrapped(X).iter_columns():
            if series.dtype.is_numeric() or series.dtype == nw.Boolean:
                values = series.to_numpy()
            else:
                values = np.fromiter(series.to_list(), object)
            columns.append(as_numbers(values[:, None], f"{what}'s column {series.name!r}"))
        return np.hstack(columns)
    table = np.array(X, object) if isinstance(X, list) else X
    if table.ndim != 2 or not min(table.shape):
        raise _not_numbers(what, f"the shape {table.shape}")
    if table.dtype.kind in "biuf":
        return table if sp.issparse(table) else np.asarray(table)
    cells = [np.nan if is_missing(cell) else cell for cell in table.flat]
    for cell in cells:
        if not isinstance(cell, Real | np.bool_) or isinstance(cell, np.timedelta64):
            raise _not_numbers(what, f"{cell!r:.40}")
    return np.array(cells, np.float64).reshape(table.shape)


def as_labels(classes: Array) -> Array:
    """Numbers and booleans as they are, and text as objects."""
    if classes.dtype.kind in "biuf":
        return classes
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    if classes.dtype.hasobject and (numbers := np.array(labels)).dtype.kind in "biuf":
        return numbers
    raise ValueError(
        f"ONNX has no type for labels such as {classes[0]!r}. Use numbers, booleans or strings."
    )
