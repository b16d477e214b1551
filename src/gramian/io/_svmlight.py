"""Readers of the svmlight (LIBSVM) format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from gramian.io._labels import join_labels
from gramian.io._svmlight_parser import LARGEST_INDEX, NO_QUERY, Lines, parse_file
from gramian.io._text import FilePath, file_error

Paths = FilePath | Sequence[FilePath]


def as_paths(source: object) -> list[FilePath] | None:
    """The paths that `source` is or lists, or None if it is something else."""
    paths: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    return paths if paths and all(isinstance(path, str | os.PathLike) for path in paths) else None


class Layout:
    """The base and the width that some files share: as given, or else as seen so far.

    A header that contradicts the given base is an error, unless `header_prevails`. Set `assumed`
    if the given base is itself a guess, from files that a model was trained on.
    """

    def __init__(
        self, n_features: int | None, zero_based: bool | str, *, header_prevails: bool = False
    ) -> None:
        if n_features is not None and not (
            isinstance(n_features, Integral) and 0 < n_features <= LARGEST_INDEX
        ):
            raise ValueError(
                f"n_features must be None or an integer from 1 to {LARGEST_INDEX:,}. "
                f"Got {n_features!r}."
            )
        if zero_based not in (True, False, "auto"):
            raise ValueError(f"zero_based must be True, False or 'auto'. Got {zero_based!r}.")
        self.n_features, self.given_base = n_features, zero_based
        self.known = n_features is not None and zero_based != "auto"
        self.assumed, self._header_prevails = False, header_prevails
        # What the first header says, and the places of the first index 0 and the largest index.
        self.header: tuple[bool, FilePath] | None = None
        self.zero: tuple[FilePath, int] | None = None
        self.top: tuple[int, FilePath, int] = (-1, "", 0)

    @classmethod
    def joined(cls, layouts: Sequence["Layout"]) -> "Layout":
        """The layout of files that were read apart, with the same settings."""
        whole = cls(layouts[0].n_features, layouts[0].given_base)
        for layout in layouts:
            if layout.header:
                whole.declare(*layout.header)
            whole.zero = whole.zero or layout.zero
        whole.top = max((layout.top for layout in layouts), key=lambda top: top[0])
        whole._check_indices()
        whole.confirm()
        return whole

    @property
    def zero_based(self) -> bool:
        if self.header:
            return self.header[0]
        return bool(self.zero if self.given_base == "auto" else self.given_base)

    @property
    def certain(self) -> bool:
        """Whether the base is more than a guess. An index of `n_features` rules out 0."""
        given = self.given_base != "auto" and not self.assumed
        return bool(given or self.header or self.zero or self.top[0] == self.n_features)

    @property
    def width(self) -> int:
        return int(self.n_features or max(self.top[0] + self.zero_based, 1))

    def read(
        self, path: FilePath, size: int = 1 << 20, multilabel: bool = False
    ) -> Iterator[Lines]:
        """Parse a file, and refuse indices that don't fit."""
        return self.checked(path, parse_file(path, size, multilabel))

    def checked(self, path: FilePath, blocks: Iterable[Lines]) -> Iterator[Lines]:
        """Take note of the indices in these blocks of a file, as they pass."""
        for lines in blocks:
            if lines.zero_based is not None:
                self.declare(lines.zero_based, path)
            if len(lines.indices):
                if not (self.zero or lines.indices.min()):
                    self.zero = (path, lines.line_of(lines.indices.argmin()))
                if (top := int(lines.indices.max())) > self.top[0]:
                    self.top = (top, path, lines.line_of(lines.indices.argmax()))
            self._check_indices()
            yield lines

    def confirm(self) -> None:
        """Refuse to guess, once all is read, if either base gives the width that was asked for.

        A wrong guess would shift every column against other data, and nothing would show it.
        Without `n_features`, it leaves the matrix too narrow for such data.
        """
        if self.n_features and self.top[0] > 0 and not self.certain:
            raise ValueError(
                f"{os.fspath(self.top[1])}: can't tell whether the indices start at 0 or at 1. "
                f"There is no index 0 and the largest is {self.top[0]}, so both fit "
                f"n_features={self.n_features}, and the wrong one would shift every column. Give "
                "zero_based=True (scikit-learn's dump_svmlight_file) or zero_based=False (LIBSVM)."
            )

    def _why(self) -> str:
        if self.header:
            return f"the header of {os.fspath(self.header[1])}"
        if self.assumed:
            return "a guess from the model's training files; fit it again with zero_based"
        return f"zero_based={self.zero_based}"

    def declare(self, zero_based: bool, path: FilePath) -> None:
        settled = self.header or (self.given_base != "auto" and not self._header_prevails)
        if settled and zero_based != self.zero_based:
            raise ValueError(
                f"{os.fspath(path)}: its header says that indices start at {int(not zero_based)}, "
                f"but they were to start at {int(zero_based)} ({self._why()})."
            )
        self.header = self.header or (zero_based, path)

    def _check_indices(self) -> None:
        if self.zero and not self.zero_based:
            cause = f"it has the index 0, but indices were to start at 1 ({self._why()})."
            raise file_error(*self.zero, cause)
        if self.top[0] + self.zero_based > self.width:
            cause = (
                f"the index {self.top[0]} is beyond n_features={self.width}, with indices that "
                f"start at {int(not self.zero_based)}."
            )
            raise file_error(*self.top[1:], cause)

    def matrix(self, blocks: Sequence[Lines]) -> Any:
        """The blocks' samples, in the sparse container that scikit-learn is set to give."""
        indices = np.concatenate([np.empty(0, np.int32), *(lines.indices for lines in blocks)])
        values = np.concatenate([np.empty(0), *(lines.values for lines in blocks)])
        indptr = np.cumsum(np.concatenate([[0], *(np.diff(lines.indptr) for lines in blocks)]))
        if not self.zero_based:
            indices -= 1
        if len(indices) < 2**31:
            indptr = indptr.astype(np.int32)
        arrays = get_config().get("sparse_interface", "sparray") == "sparray"
        container = sp.csr_array if arrays else sp.csr_matrix
        return container((values, indices, indptr), (len(indptr) - 1, self.width))


def _paths(path: Paths) -> list[FilePath]:
    if (paths := as_paths(path)) is None:
        raise TypeError(f"Expected a path or a list of paths, but got {type(path).__name__}.")
    return paths


def _require_queries(path: FilePath, lines: Lines) -> None:
    if (missing := lines.queries == NO_QUERY).any():
        raise file_error(path, lines.numbers[missing.argmax()], "it has no qid, but query_id=True.")


def _assemble(
    layout: Layout, blocks: Sequence[Lines], query_id: bool, multilabel: bool
) -> tuple[Any, ...]:
    labels = join_labels([np.empty(0), *(lines.labels for lines in blocks)])
    parts = layout.matrix(blocks), labels.tolist() if multilabel else labels
    if not query_id:
        return parts
    queries = np.concatenate([np.empty(0, np.int64), *(lines.queries for lines in blocks)])
    return *parts, queries[queries != NO_QUERY]


def read_svmlight(
    path: Paths,
    n_features: int | None = None,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    *,
    multilabel: bool = False,
) -> tuple[Any, ...]:
    """Read svmlight (LIBSVM) files, with the result of scikit-learn's `load_svmlight_file`.

    A line is ``label [qid:n] index:value ... [# comment]``. Numbers are rounded exactly as by
    `float`, and indices may come in any order.

    Parameters
    ----------
    path : path or list of paths
        Plain, or compressed with gzip, bzip2 or xz. Several files get one base and one width.
    n_features : int, default=None
        The number of columns. None takes the least that holds every index.
    zero_based : bool or "auto", default="auto"
        Whether indices start at 0. "auto" follows the header that scikit-learn writes with a
        comment. Without one, they start at 0 if an index 0 occurs, and else at 1. If that is a
        guess and `n_features` fits either base, it is an error: give this too.
    query_id : bool, default=False
        Return the query ids too.
    multilabel : bool, default=False
        A line starts with any number of labels, with commas between them.

    Returns
    -------
    X : CSR matrix of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
        Floats, or integers if a float would round them. With `multilabel`, a list of sorted tuples.
    query_id : ndarray of shape (n_samples,)
        Only if asked for, and empty if the file has none. For a list of paths, these two or three
        results follow one another for each file.

    Raises
    ------
    ValueError
        With the file, the line and the cause: for a malformed token, a number that is not finite,
        a repeated index, an index above 2,147,483,645 or a line of more than 2²⁶ bytes.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_svmlight
    >>> _ = Path("small.svm").write_text("+1 1:0.5 3:2\\n-1 2:1e-1 # a comment\\n")
    >>> X, y = read_svmlight("small.svm")
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 0.1, 0.0]], [1.0, -1.0])
    """
    layout, files = Layout(n_features, zero_based), []
    for each in _paths(path):
        files.append(blocks := list(layout.read(each, multilabel=multilabel)))
        if query_id and any((lines.queries != NO_QUERY).any() for lines in blocks):
            for lines in blocks:
                _require_queries(each, lines)
    layout.confirm()
    return tuple(
        part for blocks in files for part in _assemble(layout, blocks, query_id, multilabel)
    )


def _cut(lines: Lines, start: int, stop: int) -> Lines:
    indptr = lines.indptr[start : stop + 1]
    rows, entries = slice(start, stop), slice(indptr[0], indptr[-1])
    by_row = (lines.labels[rows], lines.queries[rows], lines.numbers[rows])
    return Lines(*by_row, indptr - indptr[0], lines.indices[entries], lines.values[entries])


def iter_svmlight(
    path: Paths,
    n_features: int | None = None,
    zero_based: bool | str = "auto",
    query_id: bool = False,
    *,
    multilabel: bool = False,
    batch_size: int = 10_000,
) -> Iterator[tuple[Any, ...]]:
    """Yield `(X, y)` or `(X, y, query_id)` in batches, from files of any size.

    All batches have one base and one width. Unless both are given, the files are read twice: first
    to find them. To predict, give the model's `n_features_in_` and `zero_based_`.

    Parameters
    ----------
    path : path or list of paths
        Several files are read one after the other.
    n_features, zero_based, query_id, multilabel
        As for `read_svmlight`.
    batch_size : int, default=10000
        The number of samples in each batch but the last.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import iter_svmlight
    >>> _ = Path("small.svm").write_text("1 1:1\\n0 2:1\\n1 3:1\\n")
    >>> [X.shape for X, y in iter_svmlight("small.svm", 4, False, batch_size=2)]
    [(2, 4), (1, 4)]
    """
    paths, layout = _paths(path), Layout(n_features, zero_based)
    if not (isinstance(batch_size, Integral) and batch_size > 0):
        raise ValueError(f"batch_size must be a positive integer. Got {batch_size!r}.")

    def batches(layout: Layout) -> Iterator[tuple[Any, ...]]:
        if not layout.known:
            for each in paths:
                if os.path.exists(each) and not os.path.isfile(each):
                    raise ValueError(f"{each} can't be read twice. Give n_features and zero_based.")
                for _ in layout.read(each, multilabel=multilabel):
                    pass
            layout.confirm()
            layout = Layout(layout.width, layout.zero_based)
        held, wanted = [], batch_size
        for each in paths:
            for lines in layout.read(each, multilabel=multilabel):
                if query_id:
                    _require_queries(each, lines)
                start = 0
                while start < len(lines.labels):
                    held.append(piece := _cut(lines, start, start + wanted))
                    start, wanted = start + wanted, wanted - len(piece.labels)
                    if not wanted:
                        yield _assemble(layout, held, query_id, multilabel)
                        held, wanted = [], batch_size
        if held:
            yield _assemble(layout, held, query_id, multilabel)

    return batches(layout)
