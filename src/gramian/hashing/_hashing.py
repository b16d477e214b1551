"""The way from X to signed places in a table, as a value that the hasher and classifier share."""

import copy
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from gramian._arrays import Ragged, SparseRows, offsets_of
from gramian._base import Fields, is_frame, warn
from gramian._data import names_of, table_width
from gramian._estimator import column_fields
from gramian._runtime import Array, Resources
from gramian.hashing._content import Content
from gramian.hashing._rows import NO_TASK, place, row_offsets, tally
from gramian.hashing._table import Columns, Layout, as_table, check_default_columns, find_layout
from gramian.hashing._text import Analysis

Result = TypeVar("Result")

# So many characters are hashed at a time, which keeps the arrays between the steps in the cache.
_CHUNK = 1 << 18


class Header(NamedTuple):
    """The columns that a fit saw: their names, and the positions of the content and the tasks."""

    width: int
    names: list[str] | None
    has_feature_names: bool  # whether scikit-learn counts the names: not if they are numbers
    content: list[int]
    task: int | None
    token_lists: bool | None  # whether a row of strings is one message, if X has shown that


class Hashing(NamedTuple):
    """The parameters of `MultitaskHasher`, and the columns of the first X if there has been one."""

    n_bits: int
    text_column: Columns
    task_column: str | int | None
    task_weight: float
    random_state: int
    analysis: Analysis
    header: Header | None = None

    @classmethod
    def of(cls, model: object, seed: int) -> Self:
        n_bits, text, task, weight = (getattr(model, name) for name in cls._fields[:4])
        return cls(int(n_bits), copy.deepcopy(text), task, weight, int(seed), Analysis.of(model))

    @classmethod
    def restored(cls, parameters: Mapping[str, Any], header: Mapping[str, Any] | None) -> Self:
        own = {name: parameters[name] for name in cls._fields[:5]}
        analysis = Analysis._make(parameters[name] for name in Analysis._fields)
        return cls(**own, analysis=analysis, header=Header(**header) if header else None)

    def parameters(self) -> dict[str, Any]:
        return dict(zip(self._fields[:5], self, strict=False)) | self.analysis._asdict()

    def report(self) -> None:
        if self.task_column is None and self.task_weight not in (0, 1):
            warn(f"task_weight={self.task_weight} has no effect with task_column=None.")

    def read_first(self, X: object, resources: Resources) -> tuple[Self, Content]:
        """The same hashing for tables with the columns of X, and the content of X."""
        text, task = self.text_column, self.task_column
        table, token_lists = as_table(X, text, task is not None, None, resources)
        check_default_columns(table, text, task)
        content = Content(table, layout := find_layout(table, text, task))
        named = is_frame(table) and "feature_names_in_" in column_fields(table)
        header = Header(table_width(table), names_of(table), named, *layout, token_lists)
        return self._replace(header=header), content

    def read(self, X: object, owner: str, resources: Resources) -> Content:
        """Columns chosen by name may move. Others must be where they were in `fit`."""
        text, task, header = self.text_column, self.task_column, self.header
        known, token_lists = (header.names, header.token_lists) if header else (None, None)
        table, _ = as_table(X, text, task is not None, token_lists, resources)
        if (names := names_of(table)) and not known:
            check_default_columns(table, text, task)
        by_name = names and np.asarray(text).dtype.kind == "U" and not isinstance(task, Integral)
        if header is None or by_name:
            return Content(table, find_layout(table, text, task))
        moved = names and known and names != known
        if moved and (header.has_feature_names or sorted(names or ()) == sorted(known or ())):
            raise ValueError(
                f"X has the columns {names}, where {known} are expected. Columns that are chosen "
                "by position must have the same names in the same order as in fit."
            )
        if (width := table_width(table)) != header.width:
            raise ValueError(
                f"X has {width} features, but {owner} is expecting {header.width} features as "
                "input: the columns that it was fitted on."
            )
        return Content(table, Layout(header.content, header.task))

    def place(self, features: SparseRows, tasks: Array, n_bits: int) -> SparseRows:
        tasks = tasks if self.task_weight else np.full(len(tasks), NO_TASK)
        return place(features, tasks, float(self.task_weight), self.random_state, n_bits)

    def map(
        self,
        function: Callable[[SparseRows], Result],
        content: Content,
        n_bits: int,
        resources: Resources,
    ) -> list[Result]:
        """Apply a function to the placed features of each chunk of rows, on several threads."""
        size = _CHUNK >> 2 * self.analysis.max_edits
        chunks = list(Ragged(content.tasks, offsets_of(content.sizes())).batches(size))
        results: dict[int, Result] = {}

        def work(number: int) -> None:
            features = content.features(chunks[number], self.analysis)
            results[number] = function(self.place(features, content.tasks[chunks[number]], n_bits))

        resources.run(work, len(chunks))
        return [results[number] for number in range(len(chunks))]

    def csr_arrays(
        self, content: Content, n_bits: int, resources: Resources
    ) -> tuple[Array, Array, Array]:
        """Values, columns and offsets. A row's columns are distinct, and in no order."""

        def merged(placed: SparseRows) -> tuple[Array, Array, Array]:
            rows = tally(placed.keys, placed.values, row_offsets(placed))
            return rows.values, rows.keys.astype(np.int32), rows.stops - rows.starts

        parts = self.map(merged, content, n_bits, resources)
        starts = offsets_of([len(part[0]) for part in parts])
        values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)

        def copy_parts(some: slice) -> None:
            for at in range(some.start, some.stop):
                place = slice(starts[at], starts[at + 1])
                values[place], columns[place], _ = parts[at]

        resources.split(copy_parts, len(parts), len(values) // len(parts), 4.0, 1)
        return values, columns, offsets_of(np.concatenate([part[2] for part in parts]))

    def fields(self) -> Fields:
        """Those of a `HashingModel`. Saved files hold plain dicts, and none of our own types."""
        fields: dict[str, object] = {"_fixed": self.parameters(), "_header": None}
        if header := self.header:
            fields.update(_header=header._asdict(), n_features_in_=header.width)
            if header.has_feature_names:
                fields["feature_names_in_"] = np.array(header.names, object)
        return fields
