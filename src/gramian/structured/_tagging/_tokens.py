"""Reading sequences of tokens into one matrix."""

from collections.abc import Callable, Iterable, Mapping, Set
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from gramian._data import Samples, as_vectors, frames, with_gaps
from gramian._runtime import Array, borrowing
from gramian._solvers.structured import plain

# Dense tokens are compressed in pieces of about this many numbers, which stay in the cache.
_PIECE = 1 << 16
_NESTED = (Mapping, list, tuple, Set)
_FORMS = (
    "A sequence is an array or a sparse matrix with a row for each token, or a list of feature "
    'dicts such as {"word": word}, and X is a list of sequences. Bare words need a string kernel.'
)


class Vocabulary(dict[str, int]):
    """The column of each feature name. Unless it is `frozen`, a new name gets the next one."""

    def __init__(self, names: Iterable[str] | None = None) -> None:
        super().__init__((name, j) for j, name in enumerate(() if names is None else names))
        self.frozen = names is not None

    def names(self) -> Array:
        return frames.objects(list(self))

    def __missing__(self, name: str) -> int:
        return -1 if self.frozen else self.setdefault(name, len(self))


class Sequences(NamedTuple):
    """Sequence i has the tokens from `starts[i]` to `starts[i + 1]`, and is X[positions[i]]."""

    items: list[Any]
    starts: Array
    positions: Array

    @classmethod
    def of(cls, X: list[Any], positions: Array) -> Self:
        lengths = [0]
        for x in X:
            if type(x) is list or len(getattr(x, "shape", ())):
                lengths.append(len(x) if type(x) is list else x.shape[0])
            elif isinstance(x, str | bytes | Mapping | Set) or not hasattr(x, "__len__"):
                position = positions[len(lengths) - 1]
                raise ValueError(f"X[{position}] is of type {type(x).__name__}. {_FORMS}")
            else:
                lengths.append(len(x))
        return cls(X, np.cumsum(lengths, dtype=np.int64), positions)

    def lengths(self) -> list[int]:
        return np.diff(self.starts).tolist()

    def locate(self, token: int, name: str = "X") -> str:
        item = np.searchsorted(self.starts, token, "right") - 1
        return f"{name}[{self.positions[item]}][{token - self.starts[item]}]"

    def first(self) -> Samples:
        """The first sequence that isn't empty."""
        return self.items[int(np.argmax(self.starts > 0)) - 1]

    def first_token(self) -> object:
        """The first token of all, or None if it is the row of a matrix."""
        return next(iter(first)) if len(getattr(first := self.first(), "shape", ())) < 2 else None


def is_named(token: object) -> bool:
    """Whether a token's features go by name: a dict, or a collection of strings."""
    if isinstance(token, list | tuple):
        return not token or isinstance(token[0], str)
    return isinstance(token, Mapping | Set)


def _flatten(features: object, prefix: str, names: list[str], values: list[object]) -> None:
    if type(features) is not dict and not isinstance(features, Mapping):
        if not isinstance(features, _NESTED) or not all(isinstance(f, str) for f in features):
            raise TypeError(f"expected a dict or a list of strings, but got {features!r:.60}")
        names.extend(prefix + name for name in sorted(features))
        values.extend([1.0] * len(features))
        return
    for key, value in features.items():
        if isinstance(value, str):
            names.append(f"{prefix}{key}:{value}")
            values.append(1.0)
        elif isinstance(value, (int, float, np.bool_, Real)):
            names.append(f"{prefix}{key}")
            values.append(value)
        elif isinstance(value, _NESTED):
            _flatten(value, f"{prefix}{key}:", names, values)
        elif isinstance(value, bytes):
            _flatten({key: value.decode(errors="backslashreplace")}, prefix, names, values)
        else:
            raise TypeError(
                f"the feature {key!r} is {value!r:.60}, which is not a string, a number, a dict "
                "or a list"
            )


def named_matrix(
    tokens: Iterable[object], vocabulary: Vocabulary, where: Callable[[int], str]
) -> sp.csr_array:
    """A row for each token, read as CRFsuite reads it. Unknown names are left out."""
    columns: list[int] = []
    values: list[object] = []
    indptr = [0]
    for token in tokens:
        names: list[str] = []
        try:
            _flatten(token, "", names, values)
        except TypeError as error:
            raise ValueError(f"In {where(len(indptr) - 1)}, {error}.") from None
        columns.extend(map(vocabulary.__getitem__, names))
        indptr.append(len(columns))
    data, indices = np.array(values, np.float64), np.array(columns, np.int32)
    _check_finite(data, np.array(indptr), where)
    known = (indices >= 0) & (data != 0)
    pointers = np.concatenate([[0], np.cumsum(known)])[indptr]
    return sp.csr_array((data[known], indices[known], pointers), (len(indptr) - 1, len(vocabulary)))


def _check_finite(values: Array, indptr: Array, where: Callable[[int], str]) -> None:
    if not (finite := np.isfinite(values)).all():
        row = np.searchsorted(indptr, finite.argmin(), "right") - 1
        raise ValueError(f"{where(int(row))} has a feature that is NaN or infinity.")


@borrowing
def _compress(dense: Array, counts: Array, indices: Array, values: Array) -> int:
    at = 0
    for i in range(dense.shape[0]):
        before = at
        for j in range(dense.shape[1]):
            # Writing always and advancing sometimes leaves no branch to mispredict.
            indices[np.uint64(at)], values[np.uint64(at)] = j, dense[i, j]
            at += dense[i, j] != 0.0
        counts[i] = at - before
    return at


def _sparse_stack(blocks: list[Array], n_rows: int, width: int) -> sp.csr_array:
    step = max(_PIECE * len(blocks) // max(n_rows * width, 1), 1)
    indptr = np.zeros(n_rows + 1, np.int64)
    indices, values, row, at = np.empty(0, np.int32), np.empty(0), 0, 0
    for start in range(0, len(blocks), step):
        piece = plain(np.concatenate(blocks[start : start + step], dtype=np.float64))
        if at + piece.size > len(values):
            # Room for all at the density so far, of which only what is used is ever touched.
            size = piece.size + 2 * at * n_rows // max(row, 1)
            old = indices[:at], values[:at]
            indices, values = np.empty(size, np.int32), np.empty(size)
            indices[:at], values[:at] = old
        at += _compress(piece, indptr[row + 1 :], indices[at:], values[at:])
        row += len(piece)
    matrix = sp.csr_array((n_rows, width))
    # The constructor would copy the indices to make them as wide as the pointers.
    matrix.data, matrix.indices, matrix.indptr = values[:at], indices[:at], np.cumsum(indptr)
    if at < 2**31:
        matrix.indptr = matrix.indptr.astype(np.int32)
    return matrix


def _block(x: Samples, position: int) -> Samples:
    if not (type(x) is np.ndarray and x.dtype.kind in "fiub") and not sp.issparse(x):
        try:
            x = np.asarray(with_gaps(x))
            if x.dtype == object and x.ndim == 1:  # Rows as pandas reads them from Parquet.
                x = np.array(x.tolist())
            if x.dtype.kind not in "fiubO":
                raise TypeError(f"its entries are of type {x.dtype}")
            x = x.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"X[{position}] is not numeric ({error}). {_FORMS}") from None
    if x.ndim != 2:
        raise ValueError(f"X[{position}] has the shape {x.shape}. {_FORMS}")
    return x


def numeric_matrix(X: Sequences, width: int | None, sparse: bool | None) -> Samples:
    """Stack the sequences. Dense ones are compressed if `sparse`, or if None and that pays."""
    filled = np.flatnonzero(np.diff(X.starts))
    places = X.positions[filled].tolist()
    blocks = [_block(X.items[i], place) for i, place in zip(filled.tolist(), places, strict=True)]
    width = blocks[0].shape[1] if width is None else width
    for block, place in zip(blocks, places, strict=True):
        if block.shape[1] != width:
            raise ValueError(f"X[{place}] has {block.shape[1]} features, but {width} are expected.")
    if not blocks:
        return sp.csr_array((0, width))
    if any(type(block) is not np.ndarray for block in blocks):
        matrix = sp.vstack([sp.csr_array(b) if type(b) is np.ndarray else b for b in blocks], "csr")
    else:
        if sparse is None:
            sample = np.concatenate([block[:64] for block in blocks[:: len(blocks) // 64 + 1]])
            sparse = bool(width < 64 or np.count_nonzero(sample) < 0.4 * sample.size)
        if sparse:
            matrix = _sparse_stack(blocks, int(X.starts[-1]), width)
        else:
            matrix = np.concatenate(blocks, dtype=np.float64)
    if not sp.issparse(matrix):
        _check_finite(matrix.ravel(), width * np.arange(len(matrix) + 1), X.locate)
        return matrix
    _check_finite(matrix.data, matrix.indptr, X.locate)
    return matrix if sparse and type(blocks[0]) is np.ndarray else as_vectors(matrix)
