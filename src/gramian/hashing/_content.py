"""The cells of a table's content columns, and their features."""

from collections.abc import Iterator, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows, content_key, offsets_of
from gramian._data import Samples, as_vectors, column_values, count, is_missing, take, take_table
from gramian._runtime import Array
from gramian.hashing._rows import NO_TASK, end_to_end, side_by_side
from gramian.hashing._table import NUMBER, TEXT, Layout
from gramian.hashing._tasks import task_keys
from gramian.hashing._text import (
    Analysis,
    Tokens,
    count_features,
    decoded,
    name_features,
    read_texts,
)

# Added to a key once for each content column before its own, so that columns share no features.
_COLUMN_STEP = np.int64(0x2545F4914F6CDD1D)


class _Cells(NamedTuple):
    """One column, sorted by kind. A list has an empty cell where another list has the real one."""

    texts: list[str] | None = None
    tokens: list[Any] | None = None
    dicts: list[dict[object, float]] | None = None
    vectors: list[Any] | None = None


def _entries(cell: Mapping[object, Any]) -> dict[object, float]:
    """As in DictVectorizer, a string makes the feature "name=string"."""
    entries: dict[object, float] = {}
    for name, value in cell.items():
        name = decoded(name) if isinstance(name, bytes) else name
        if isinstance(value, TEXT):
            entries[f"{name}={decoded(value)}"] = 1.0
        elif type(value) in (float, int) or isinstance(value, NUMBER):
            entries[name] = float(value)
        elif value is not None:  # polars fills in None for the keys that a row lacks.
            raise ValueError(f"has the value {value!r} for {name!r}, not a number or a string")
    return entries


def _sorted_cell(cell: Any) -> tuple[str, Any]:
    if isinstance(cell, TEXT):
        return "texts", decoded(cell)
    if isinstance(cell, Mapping):
        return "dicts", _entries(cell)
    if isinstance(cell, NUMBER) and not is_missing(cell):
        return "vectors", [cell]
    if isinstance(cell, np.ndarray) and cell.ndim == 1:
        if cell.dtype.kind in "biuf":
            return "vectors", cell
        cell = cell.tolist()
    if isinstance(cell, list | tuple | Set):
        kinds = set(map(type, cell))
        if all(issubclass(kind, TEXT) for kind in kinds):
            tokens = cell if kinds <= {str} else list(map(decoded, cell))
            return "tokens", sorted(tokens) if isinstance(cell, Set) else tokens
        if all(issubclass(kind, NUMBER) for kind in kinds) and not isinstance(cell, Set):
            return "vectors", cell
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"is a list of {names}, but it must hold only strings or only numbers")
    found = repr(cell) if is_missing(cell) else f"of type {type(cell).__name__}"
    found = "NaN" if found.endswith(("nan", "(nan)")) else found
    raise ValueError(
        f"is {found}, but it must be a string, a list of tokens, a dict, a number or a vector"
    )


def _sort_cells(column: Samples) -> _Cells:
    cells = column.tolist() if isinstance(column, np.ndarray) else column
    if set(map(type, cells)) == {str}:
        return _Cells(texts=cells)
    groups: dict[str, list[Any]] = {}
    for position, cell in enumerate(cells):
        try:
            kind, cell = _sorted_cell(cell)
            numbers = list(cell.values()) if kind == "dicts" else cell
            if kind in ("dicts", "vectors") and not np.isfinite(np.asarray(numbers, float)).all():
                raise ValueError("has a value that is NaN or infinity")
        except ValueError as error:
            raise ValueError(f"The content of sample {position} {error}.") from None
        if kind not in groups:
            groups[kind] = [{"texts": "", "dicts": {}}.get(kind, ())] * len(cells)
        groups[kind][position] = cell
    if len(lengths := set(map(len, groups.get("vectors", ()))) - {0}) > 1:
        raise ValueError(
            f"Lists of numbers are vectors, and must be equally long, but X has lengths from "
            f"{min(lengths)} to {max(lengths)}. If the numbers are tokens, turn them into strings."
        )
    return _Cells(**groups)


def _name_keys(names: list[object]) -> Array:
    """A string has the key of the equal token."""
    keys = Tokens.of_lists([[name if isinstance(name, str) else "" for name in names]]).keys().items
    for at, name in enumerate(names):
        if not isinstance(name, str):
            keys[at] = content_key(name)
    return keys


def _cell_features(cells: _Cells, rows: slice, analysis: Analysis) -> Iterator[SparseRows]:
    if cells.texts:
        yield count_features(read_texts(cells.texts[rows], analysis), analysis)
    if cells.tokens:
        yield count_features(Tokens.of_lists(cells.tokens[rows]), analysis)
    if cells.dicts:
        dicts = cells.dicts[rows]
        values = np.fromiter(chain.from_iterable(map(dict.values, dicts)), float)
        keys = _name_keys(list(chain.from_iterable(dicts)))
        yield end_to_end(keys, values, offsets_of(list(map(len, dicts))))
    if cells.vectors:
        offsets = offsets_of(list(map(len, cells.vectors[rows])))
        values = np.concatenate(cells.vectors[rows], dtype=float, casting="unsafe")
        keys = np.arange(len(values)) - np.repeat(offsets[:-1], np.diff(offsets))
        yield end_to_end(keys[values != 0], values[values != 0], offsets_of(values != 0)[offsets])


def _all_numbers(X: Samples, positions: list[int]) -> bool:
    if sp.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biufc"):
        return True
    first = take(X, slice(1))
    cells = (column_values(first, at)[0] for at in positions)
    return all(isinstance(cell, NUMBER) and not is_missing(cell) for cell in cells)


class Content:
    """The checked cells of X, and the key of each row's task."""

    def __init__(self, X: Samples, layout: Layout) -> None:
        self._numbers = None
        self._columns = []
        if _all_numbers(X, layout.content):
            self._numbers = as_vectors(take_table(X, layout.content))
        else:
            self._columns = [_sort_cells(column_values(X, at)) for at in layout.content]
        if layout.task is None:
            self.tasks = np.full(count(X), NO_TASK)
        else:
            self.tasks = task_keys(column_values(X, layout.task))

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def largest(self) -> float:
        """The largest size of any number given."""
        if self._numbers is not None:
            return float(abs(self._numbers).max())
        groups = [map(dict.values, cells.dicts or ()) for cells in self._columns]
        vectors = [cells.vectors or () for cells in self._columns]
        numbers = np.fromiter(chain.from_iterable(chain(*groups, *vectors)), float)
        return float(np.abs(numbers).max(initial=1.0))

    @property
    def unit(self) -> float:
        """The typical length of a row of numbers, or 1 if there is other content."""
        if self._numbers is None:
            return 1.0
        values = self._numbers.data if sp.issparse(self._numbers) else self._numbers
        return float(np.sqrt(np.square(values).sum() / len(self))) or 1.0

    def sizes(self) -> Array:
        """Roughly how much work each row is, in characters."""
        sizes = np.full(len(self), 8)
        if (numbers := self._numbers) is not None:
            sizes += 4 * (np.diff(numbers.indptr) if sp.issparse(numbers) else numbers.shape[1])
        for cells in self._columns:
            for group in filter(None, cells):
                lengths = np.fromiter(map(len, group), np.int64, len(group))
                sizes += lengths if group is cells.texts else 4 * lengths
        return sizes

    def features(self, rows: slice, analysis: Analysis) -> SparseRows:
        """φ of some rows."""
        if self._numbers is not None:
            block = sp.csr_array(self._numbers[rows])
            keys = block.indices.astype(np.int64) * _COLUMN_STEP
            return end_to_end(keys, block.data.copy(), block.indptr.astype(np.int64))
        parts = []
        for number, cells in enumerate(self._columns):
            for part in _cell_features(cells, rows, analysis):
                if number:
                    part.keys[:] += np.array([number]) * _COLUMN_STEP
                parts.append(part)
        return side_by_side(parts)

    def names(self, analysis: Analysis, labels: list[str]) -> dict[int, str]:
        """What the keys of the only row stand for, given a label for each column."""
        steps = np.arange(len(labels)) * _COLUMN_STEP
        if self._numbers is not None:
            return dict(zip(steps.tolist(), labels, strict=True))
        names: dict[int, str] = {}
        for cells, step, label in zip(self._columns, steps, labels, strict=False):
            prefix = f"{label}: " if len(labels) > 1 else ""
            if cells.texts:
                own = name_features(Tokens.of_texts(cells.texts, analysis.lowercase), analysis)
            elif cells.tokens:
                own = name_features(Tokens.of_lists(cells.tokens), analysis)
            elif cells.dicts:
                entries = list(cells.dicts[0])
                own = dict(zip(_name_keys(entries).tolist(), map(str, entries), strict=True))
            else:
                size, prefix = len((cells.vectors or [()])[0]), label
                own = {at: f"[{at}]" if size > 1 else "" for at in range(size)}
            keys = np.array(list(own), np.int64) + step
            names.update(zip(keys.tolist(), (prefix + name for name in own.values()), strict=True))
        return names
