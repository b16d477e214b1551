"""The columns of a table in any container, as numbers or as labels."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_like_dataframe
from sklearn.utils import check_array

from gramian._arrays import content_key
from gramian._base import is_frame, warn, wrapped
from gramian._data import Samples, as_samples, as_vectors, is_fingerprint, is_missing
from gramian._runtime import Array

_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_AMOUNT = re.compile(r"\s*(-?)[$€£¥]? ?((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?) ?([%€]?)\s*")
# Decimal commas, and dates and times in a local style. To guess what they mean would be unsafe.
_LOCAL = re.compile(r"-?[\d.]+,\d+|\d{1,4}[/-]\d\d?[/-]\d{1,4}( .*)?|\d\d?(\.\d\d?\.\d{4}|:\d\d).*")
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
MISSING_KEY = np.iinfo(np.int64).min
_MOST_STRAYS = 5
FEW_VALUES = 8


def as_table(X: Samples) -> Samples:
    """A frame, a sparse matrix or a 2-D array, which holds objects if the rows were lists."""
    table = as_samples(X)
    if isinstance(table, list):
        # NumPy would list all the billions of entries of an unfolded fingerprint.
        table = as_vectors(table) if any(map(is_fingerprint, table)) else np.array(table, object)
    if len(shape := table.shape) != 2 or not min(shape):
        if len(shape) == 1 and shape[0]:
            if table.dtype.names or isinstance(table[0], Mapping):
                raise ValueError("X holds records. Make a table of them, as pandas.DataFrame does.")
            if np.ndim(table[0]):
                raise ValueError("The rows of X must all have the same length.")
            raise ValueError(
                "X has one dimension, but a table has two. Reshape your data to one column or to "
                "one row, or select a frame's column with a list, as in frame[[name]]."
            )
        # scikit-learn has the words for a wrong shape.
        check_array(np.zeros(shape), input_name="X")
    return np.asarray(table) if type(table) is np.matrix else table


def _seconds(times: Any) -> Any:
    """Since 1970 for dates, and NaN for NaT."""
    start = np.datetime64(0, "s") if times.dtype.kind == "M" else np.timedelta64(0, "s")
    return (times - start) / np.timedelta64(1, "s")


def _parse(cell: object) -> tuple[str, float]:
    """A cell's kind, which is "number", "date" or "category", and its value if it has one."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return "date" if isinstance(cell, np.datetime64) else "number", _seconds(cell)
    if isinstance(cell, Real | Decimal | np.bool_):
        return "number", float(cell)
    if isinstance(cell, dt.timedelta):
        return "number", cell.total_seconds()
    if isinstance(cell, dt.time):
        return "number", 3600.0 * cell.hour + 60 * cell.minute + cell.second
    if isinstance(cell, dt.datetime):
        moment = cell if cell.tzinfo else cell.replace(tzinfo=dt.UTC)
        return "date", (moment - _EPOCH).total_seconds()
    if isinstance(cell, dt.date):
        return _parse(dt.datetime.combine(cell, dt.time()))
    if hasattr(cell, "start_time"):  # One of pandas' periods.
        return _parse(cell.start_time)
    if isinstance(cell, str):
        try:
            return _parse(
                dt.datetime.fromisoformat(cell.strip()) if _DATE.match(cell) else float(cell)
            )
        except ValueError:
            if amount := _AMOUNT.fullmatch(cell):
                sign, digits, unit = amount.groups()
                return "number", float(sign + digits.replace(",", "")) / (100 if unit == "%" else 1)
    return "category", np.nan


def _key(cell: object) -> int:
    """A reader may leave a code as text in one file, and make a number of it in another."""
    if isinstance(cell, int | float | np.number | np.bool_) and float(cell).is_integer():
        cell = str(int(cell))
    return MISSING_KEY if cell is None else content_key(cell)


class Cells(NamedTuple):
    """One column: an array or a narwhals series, and what to call it in an error."""

    source: Any
    name: str

    def _typed(self) -> Array | None:
        """Its numbers or times, if its type says that it holds those."""
        values = self.source
        if not isinstance(values, np.ndarray):
            dtype = values.dtype
            if not (dtype.is_numeric() or dtype.is_temporal() or dtype == nw.Boolean):
                return None
            values = values.to_numpy()
        return values if values.dtype.kind in "biufMm" else None

    def _distinct(self) -> tuple[list[Any], Array]:
        """The distinct values, with None for all that are missing, and each row's among them."""
        source, numbers = self.source, dict[Any, int]()
        cells = source.tolist() if isinstance(source, np.ndarray) else source.to_list()
        try:
            codes = np.array([numbers.setdefault(cell, len(numbers)) for cell in cells])
        except TypeError as error:
            raise TypeError(
                f"In column {self.name}: each argument must be a string, a number, a date or "
                f"missing ({error})."
            ) from None
        if any(isinstance(cell, Complex) and not isinstance(cell, Real) for cell in numbers):
            raise ValueError(f"Complex data not supported: column {self.name} holds some.")
        cells = [cell.decode("latin-1") if isinstance(cell, bytes) else cell for cell in numbers]
        return [None if is_missing(cell) or cell != cell else cell for cell in cells], codes

    def kinds(self) -> list[tuple[str, bool]]:
        """The ways to read it, each with whether other text in it stands for a missing value."""
        if (values := self._typed()) is not None:
            return [("date" if values.dtype.kind == "M" else "number", False)]
        category = ("category", False)
        if isinstance(self.source.dtype, nw.Categorical | nw.Enum):
            return [category]
        cells = [cell for cell in self._distinct()[0] if cell is not None]
        parsed, texts = list(map(_parse, cells)), [cell for cell in cells if isinstance(cell, str)]
        # Whole numbers that someone made text may be codes, unless an array made text of all.
        is_text_array = isinstance(self.source, np.ndarray) and self.source.dtype.kind in "SU"
        whole = all(kind == "number" and value % 1 == 0 for kind, value in parsed)
        may_be_codes = whole and len(texts) == len(cells) and not is_text_array
        # A file's reader leaves dates as text, and numbers too if a "?" stands among them.
        for kind in ("number", "date"):
            strays = [cell for cell, (found, _) in zip(cells, parsed, strict=True) if found != kind]
            if not all(isinstance(cell, str) for cell in strays):
                continue
            if len(strays) <= min(len(cells) // 8, _MOST_STRAYS) and not may_be_codes:
                return [(kind, bool(texts))]
            local = [
                cell
                for cell in strays
                if _LOCAL.fullmatch(cell.strip()) and _parse(cell)[0] == "category"
            ]
            if len(local) > max(FEW_VALUES, len(strays) / 2):
                warn(
                    f"Column {self.name} has text such as {local[0]!r}, which is read as "
                    "categories. Convert it to numbers or dates, or to a categorical type."
                )
                break
            if len(cells) - len(strays) > max(FEW_VALUES, len(strays)):
                # The fit finds out which of the two helps.
                return [category, (kind, True)]
        return [category]

    def numbers(self, kind: str, lenient: bool) -> Array:
        """Its values as float64, with NaN for missing ones. Times are in seconds."""
        values = self._typed()
        if values is not None and (values.dtype.kind == "M") == (kind == "date"):
            return _seconds(values) if values.dtype.kind in "Mm" else values.astype(np.float64)
        cells, codes = self._distinct()
        numbers = np.full(len(cells), np.nan)
        for code, cell in enumerate(cells):
            found, number = _parse(cell)
            if found == kind:
                numbers[code] = number
            elif not (cell is None or (isinstance(cell, str) and (lenient or not cell.strip()))):
                raise ValueError(
                    f"Column {self.name} held {kind}s in training, but has {cell!r} in row "
                    f"{np.argmax(codes == code)}."
                )
        return numbers[codes]

    def keys(self) -> Array:
        """A 64-bit key for each row's category."""
        cells, codes = self._distinct()
        try:
            keys = list(map(_key, cells))
        except TypeError as error:
            raise TypeError(f"In column {self.name}: {error}") from None
        return np.array(keys, np.int64)[codes]


def columns_of(table: Samples) -> Iterator[Cells]:
    if is_pandas_like_dataframe(table):
        for name, series in table.items():
            yield Cells(nw.from_native(series, series_only=True), repr(name))
    elif is_frame(table):
        yield from (Cells(series, repr(series.name)) for series in wrapped(table).iter_columns())
    elif sp.issparse(table):
        table = table.tocsc()
        yield from (Cells(table[:, [j]].toarray()[:, 0], str(j)) for j in range(table.shape[1]))
    else:
        if np.ma.isMaskedArray(table):
            table = np.where(np.ma.getmaskarray(table), np.array(None), table.data)
        yield from (Cells(values, str(j)) for j, values in enumerate(table.T))
