"""A source of samples as blocks: what it holds, and reading it again and again."""

import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Rows, sparse_rows, square_norms
from gramian._base import is_frame
from gramian._data import Samples, as_vectors, is_table
from gramian._estimator import check_weights
from gramian._runtime import Array
from gramian._solvers.linear import Block, check_width
from gramian.io import EXACT, FilePath, Layout, Lines, as_paths, file_error, join_classes
from gramian.linear._problem import Settings

# Bytes of text in a block, and the entries of batches that take about as much memory.
_BLOCK_BYTES, _BLOCK_ENTRIES = 1 << 22, 1 << 18
_DTYPES = (np.float64, np.int32, np.int64, np.float64, np.float64)
_FORMS = "an svmlight path, a list of paths, or an iterable of (X, y) batches"


@contextmanager
def writing(what: str, advice: str) -> Iterator[None]:
    """Explain a failure to write, such as a full disk."""
    try:
        yield
    except OSError as error:
        message = f"Can't write {what}: {error.strerror or error}. {advice}"
        raise OSError(error.errno, message) from error


def _parts(block: Block) -> tuple[Array, ...]:
    return (*block.rows[:3], block.labels, block.weights)


def _check_classes(path: FilePath, lines: Lines) -> None:
    labels = lines.labels
    for wrong, fault in [
        (labels != labels.round(), "not whole"),
        (abs(labels) >= EXACT, "inexact"),
    ]:
        if wrong.any():
            cause = f"the label {labels[wrong][0]} is no class: it is {fault}."
            raise file_error(path, lines.numbers[wrong.argmax()], cause)


class Spill:
    """Blocks in a temporary file that has no name, and so can't outlive even a killed process."""

    def __init__(self, folder: FilePath | None) -> None:
        self._what = f"the temporary copy of the data in {folder or tempfile.gettempdir()}"
        with self._writing():
            self._file = tempfile.TemporaryFile(prefix="gramian-", dir=folder)  # noqa: SIM115
        self._places: list[tuple[int, int, list[int]]] = []

    def _writing(self) -> AbstractContextManager[None]:
        return writing(self._what, "Give spill= another folder, or False to do without.")

    def close(self) -> None:
        # What a full disk left in the buffer is of no more use.
        with suppress(OSError):
            self._file.close()

    def append(self, block: Block) -> None:
        self._places.append((self._file.tell(), block.first, [len(part) for part in _parts(block)]))
        with self._writing():
            for part in _parts(block):
                self._file.write(part.data)
            self._file.flush()

    def read(self, width: int, bias: float, rng: np.random.Generator) -> Iterator[Block]:
        """The blocks in a random order, in case the source was sorted."""
        for number in rng.permutation(len(self._places)):
            offset, first, sizes = self._places[number]
            self._file.seek(offset)
            parts = [np.empty(size, dtype) for size, dtype in zip(sizes, _DTYPES, strict=True)]
            if any(self._file.readinto(part.data) != part.nbytes for part in parts):
                raise OSError(f"Can't read {self._what}: it has been cut short.")
            values, indices, indptr, labels, weights = parts
            yield Block(first, sparse_rows(values, indices, indptr, width, bias), labels, weights)


class Source:
    """Files or batches. The attributes describe what `first_pass` has seen so far.

    Columns keep a file's own indices, so column 0 of a one-based file is empty. Classes are
    numbered as they appear.
    """

    def __init__(
        self, settings: Settings, source: Samples, n_features: int | None, zero_based: bool | str
    ) -> None:
        self._settings, self._source, self.paths = settings, source, as_paths(source)
        if self.paths is None and (
            not isinstance(source, Iterable) or is_table(source) or isinstance(source, Mapping)
        ):
            raise TypeError(f"source must be {_FORMS}, but got {type(source).__name__}.")
        for path in self.paths or []:
            # A misspelt last file should not wait for all the others to be read.
            os.stat(os.path.expanduser(path))
        self._classify, self._bias, self._n_features = settings.classify, settings.bias, n_features
        self.layout = Layout(n_features, zero_based)
        self.n_rows, self.width = 0, n_features or 0
        self.columns: Samples = None
        self.codes: dict[object, int] = {}
        self.totals = np.zeros(0)
        self._checksums: list[tuple[int, ...]] = []

    def _from_files(self) -> Iterator[tuple[Rows, Array, Array]]:
        for path in self.paths or []:
            for lines in self.layout.read(path, _BLOCK_BYTES):
                labels = lines.labels if self._classify else lines.labels.astype(float, copy=False)
                if self._classify and labels.dtype.kind == "f":
                    _check_classes(path, lines)
                check_width(self.layout.width)
                width = self.layout.width + (not self.layout.zero_based)
                rows = sparse_rows(lines.values, lines.indices, lines.indptr, width, self._bias)
                yield rows, labels, np.ones(len(labels))
        self.layout.confirm()

    def _checked(self, batch: object) -> tuple[Samples, Array, Array]:
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise TypeError(f"source must be {_FORMS}, but it gave a {type(batch).__name__}.")
        X, y = batch[:2]
        sample_weight: Samples = batch[2] if len(batch) == 3 else None
        if is_frame(X):
            self.columns = self.columns if self.columns is not None else X[:0]
            if list(X.columns) != list(self.columns.columns):
                raise ValueError("Its columns are not those of the first batch.")
        vectors = as_vectors(X)
        n_rows, width = vectors.shape
        if width > (self._n_features or width):
            raise ValueError(f"It has {width} features, but n_features is {self._n_features}.")
        # Sparse batches may each be just as wide as they need to be.
        if self.width not in (0, width) and not sp.issparse(vectors):
            raise ValueError(f"It has {width} features, where {self.width} are expected.")
        self.width = max(self.width, width)
        check_width(self.width)
        labels = self._settings.checked(y, n_rows)
        if np.shape(sample_weight) == (n_rows,) and not np.any(sample_weight):
            return vectors, labels, np.zeros(n_rows)
        return vectors, labels, check_weights(sample_weight, n_rows)

    def _from_batches(self) -> Iterator[tuple[Rows, Array, Array]]:
        """Copies of the batches, since a source may reuse its buffers, in blocks of even size."""
        held: list[tuple[Array, ...]] = []
        size = 0

        def joined() -> tuple[Rows, Array, Array]:
            *parts, by_piece = zip(*held, strict=True)
            values, indices, lengths, weights = map(np.concatenate, parts)
            labels = join_classes(by_piece)
            indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
            return sparse_rows(values, indices, indptr, self.width, self._bias), labels, weights

        kinds = set()
        for number, batch in enumerate(self._source):
            if isinstance(batch, tuple) and batch and getattr(batch[0], "shape", ())[:1] == (0,):
                continue
            try:
                X, labels, weights = self._checked(batch)
                kinds.add(isinstance(labels[0], str))
                if len(kinds) > 1:
                    raise ValueError("Its labels and the earlier ones mix strings and numbers.")
            except ValueError as error:
                raise ValueError(f"Batch {number} of the source: {error}") from error
            step = max(_BLOCK_ENTRIES * len(labels) // (X.size + 4 * len(labels)), 1)
            for start in range(0, len(labels), step):
                some = slice(start, start + step)
                piece = sp.csr_array(X[some], copy=True)
                by_row = (np.diff(piece.indptr), weights[some].copy(), labels[some].copy())
                held.append((piece.data, piece.indices, *by_row))
                if (size := size + piece.nnz + 4 * piece.shape[0]) >= _BLOCK_ENTRIES // 2:
                    yield joined()
                    held, size = [], 0
        if held:
            yield joined()

    def _blocks(self) -> Iterator[Block]:
        first = 0
        for rows, labels, weights in self._from_files() if self.paths else self._from_batches():
            if self._classify:
                distinct, places, inverse = np.unique(labels, True, True)
                for label in distinct[places.argsort()].tolist():
                    self.codes.setdefault(label, len(self.codes))
                codes = np.array([self.codes[label] for label in distinct.tolist()], float)
                labels = codes[inverse]
            yield Block(first, rows, labels, weights)
            first += rows.n_rows

    def first_pass(self, fingerprinted: bool) -> Iterator[Block]:
        for block in self._blocks():
            square_norms(block.rows)
            self.n_rows += block.rows.n_rows
            self.width = block.rows.width
            codes = (
                block.labels.astype(np.intp) if self._classify else np.zeros(len(block.labels), int)
            )
            totals: Array = np.bincount(codes, block.weights, len(self.codes))
            totals[: len(self.totals)] += self.totals
            self.totals = totals
            if fingerprinted:
                self._checksums.append(self._checksum(block, len(self._checksums)))
            yield block
        if not self.n_rows:
            raise ValueError("The source has no samples.")
        if not self.totals.any():
            raise ValueError("Every sample weight is zero. At least one must be positive.")

    def _checksum(self, block: Block, number: int) -> tuple[int, ...]:
        """Of this block and those before it. It doesn't depend on where the blocks were cut."""
        values, indices, indptr, labels, weights = _parts(block)
        parts = (values, indices, np.diff(indptr), labels, weights)
        before = self._checksums[number - 1] if number else (0,) * len(parts)
        return tuple(zlib.crc32(part.data, crc) for part, crc in zip(parts, before, strict=True))

    def fingerprint(self) -> list[object]:
        return [self.n_rows, self.width, list(map(str, self.codes)), list(self._checksums[-1])]

    def again(self) -> Iterator[Block]:
        """Read the source itself once more, after a fingerprinted first pass."""
        width, expected, number = self.width, self._checksums, 0
        for block in self._blocks():
            if number == len(expected) or self._checksum(block, number) != expected[number]:
                number = -1
                break
            yield block._replace(rows=block.rows._replace(width=width))
            number += 1
        if number != len(expected):
            raise ValueError(
                "The source changed between passes. With spill=False it must give the same "
                "batches in the same order each time, which a generator can't."
            )
