"""Collections of samples, in whatever container the user chose."""

import copy
from collections.abc import Callable, Iterable, Mapping, Set, Sized
from numbers import Number
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from gramian._arrays import Ids
from gramian._base import is_frame
from gramian._data import frames
from gramian._data.fingerprints import is_fingerprint, stacked
from gramian._data.molecules import is_molecule

Samples = Any
"""A list, an array, a CSR matrix or a data frame."""
Copier = Callable[[Any], Any]

_UNCHANGING = {str, bytes, int, float, bool, type(None), object}
_NARROW = [np.float32, np.bool, *(np.dtype(f"{kind}{size}") for kind in "iu" for size in "1248")]


def is_table(X: object) -> bool:
    return len(getattr(X, "shape", ())) == 2


def is_missing(value: object) -> bool:
    """Whether this is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _is_series(X: object) -> bool:
    """Whether this is one column of pandas, polars or Arrow."""
    return (hasattr(X, "to_list") or hasattr(X, "to_pylist")) and not is_frame(X)


def as_python(value: object) -> Any:
    """The value of one of Arrow's scalars, and anything else as it is."""
    return value.as_py() if hasattr(value, "as_py") else value


def with_gaps(X: Any) -> Any:
    """X, safe to hand to NumPy, to which Arrow's chunked dictionaries give no missing values."""
    if not hasattr(X, "combine_chunks"):
        return X
    if is_frame(X):
        return frames.to_array(X) if any(column.null_count for column in X.columns) else X
    return X.combine_chunks() if X.null_count else X


def as_samples(X: Samples) -> Samples:
    """Check that X is a sequence of samples. The samples themselves are never converted."""
    if isinstance(X, list):
        return list(map(as_python, X)) if X and hasattr(X[0], "as_py") else X
    if (isinstance(X, np.ndarray) and X.ndim) or is_frame(X):
        return X
    if sp.issparse(X):
        return X.tocsr()
    if _is_series(X):
        return X.to_list() if hasattr(X, "to_list") else X.to_pylist()
    if isinstance(X, str | bytes):
        raise ValueError(
            f"Expected a list of samples, but got a single string, {X[:20]!r}. "
            "If it is one sample, put it in a list."
        )
    if isinstance(X, Iterable) and not isinstance(X, Mapping | Set | np.ndarray):
        return as_samples(list(X))
    if hasattr(X, "__array__") and (array := np.asarray(X)).ndim:
        return array
    raise ValueError(f"Expected a list or an array of samples, but got {type(X).__name__}.")


def check_parsed(samples: list[Any], what: str, advice: str) -> None:
    """Refuse what stands where molecules were not parsed: a missing value, or the text itself."""
    for position, sample in enumerate(samples):
        if is_missing(sample):
            raise ValueError(
                f"Sample {position} is {sample!r} ({type(sample).__name__}), not {what}. RDKit "
                "gives None for a SMILES string that doesn't parse: repair or drop that row."
            )
        if isinstance(sample, str):
            raise ValueError(
                f"Sample {position} is the string {str(sample)[:40]!r}, not {what}. If it is "
                f"SMILES, parse it with RDKit's Chem.MolFromSmiles{advice}."
            )


def holds_vector(cell: object) -> bool:
    # NumPy would list all the four billion bits of an unfolded fingerprint.
    return is_fingerprint(cell) or np.ndim(cell) > 0  # type: ignore[arg-type]


def _cells(X: Samples) -> list[Any]:
    """The samples of a list or of a single column of objects. Any other table has none."""
    if is_frame(X):
        types = [*getattr(X, "dtypes", ())] if X.shape[1] == 1 else []
        objects = types and str(types[0]).lower() in ("object", "str", "string")
        return frames.cells(X, 0) if objects else []
    if isinstance(X, np.ndarray):
        single = X.dtype.kind in "OUT" and X.ndim and X.shape[1:] in ((), (1,))
        return X.ravel().tolist() if single and X.size and not _is_number(X.flat[0]) else []
    if not isinstance(X, list | tuple) or not X or (_has_one_cell(X[0]) and _is_number(X[0][0])):
        return []
    return [row[0] for row in X] if all(map(_has_one_cell, X)) else list(X)


def _has_one_cell(row: object) -> bool:
    return isinstance(row, list | tuple) and len(row) == 1


def _is_number(value: object) -> bool:
    return isinstance(value, Number | np.bool) and not is_missing(value)


def _from_fingerprints(X: Samples, expected: bool) -> Samples:
    """X as a matrix if it holds fingerprints or a model's copies of them, and else as it is."""
    if is_fingerprint(X):
        raise ValueError("Expected a list of fingerprints, but got a single one. Put it in a list.")
    cells = _cells(X)
    examples = dict(zip(map(type, cells), cells, strict=True)).values()
    found = any(is_fingerprint(cell) or sp.issparse(cell) for cell in examples)
    # NumPy can't read a column whose cells are vectors.
    vectors = cells and isinstance(cells[0], np.ndarray) and cells[0].ndim
    nested = vectors and (is_table(X) or X[0] is not cells[0])
    if not (found or nested or expected) or all(map(_is_number, examples)):
        return X
    advice = "fingerprint it with a generator from rdFingerprintGenerator"
    check_parsed(cells, "a fingerprint", f", and {advice}")
    if any(map(is_molecule, examples)):
        position = list(map(is_molecule, cells)).index(True)
        raise ValueError(f"Sample {position} is a molecule. Use a graph kernel, or {advice}.")
    if found or len({len(cell) for cell in cells if isinstance(cell, Sized)}) > 1:
        return stacked(cells)
    return np.asarray(cells) if cells else X


def as_vectors(X: Samples, *, keep_single: bool = False, keep_narrow: bool = False) -> Samples:
    """Return finite float64 rows: an array, or a CSR matrix with sorted, distinct indices.

    With `keep_single`, a dense table of float32 stays in that type. `keep_narrow` is for kernels on
    fingerprints: booleans and integers keep their types too, and errors speak of molecules.
    """
    dtypes = [np.float64, np.float32] if keep_single else [np.float64]
    if type(X) is np.ndarray and X.dtype in dtypes and X.ndim == 2 and X.size:
        return X if np.isfinite(X).all() else check_array(X, input_name="X")
    if not sp.issparse(X):
        if _is_series(X) or (isinstance(X, list) and X and hasattr(X[0], "as_py")):
            X = as_samples(X)
        elif isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1:
            X = X.tolist()
        if not sp.issparse(X := _from_fingerprints(X, keep_narrow)):
            dtype = [np.float64, *_NARROW] if keep_narrow else dtypes if keep_single else np.float64
            return check_array(with_gaps(X), dtype=dtype, input_name="X")
    if not (X.format == "csr" and X.dtype == np.float64 and X.has_canonical_format):
        # SciPy sorts and merges in place, even to change the type.
        X = check_array(X.copy(), accept_sparse="csr", dtype=np.float64, input_name="X")
        X.sum_duplicates()
    elif X.ndim != 2 or not min(X.shape) or not np.isfinite(X.data).all():
        check_array(X, accept_sparse="csr", input_name="X")
    if X.nnz and not 0 <= X.indices[: X.nnz].min() <= X.indices[: X.nnz].max() < X.shape[1]:
        raise ValueError(
            f"The sparse matrix X has a column index outside its {X.shape[1]} columns."
        )
    return X


def dense(matrix: Any) -> Any:
    return matrix.toarray() if sp.issparse(matrix) else with_gaps(matrix)


def count(samples: Samples) -> int:
    return len(samples) if isinstance(samples, list) else samples.shape[0]


def take(samples: Samples, ids: Ids) -> Samples:
    if isinstance(samples, list):
        return samples[ids] if isinstance(ids, slice) else [samples[i] for i in ids.tolist()]
    if is_frame(samples):
        return frames.take_rows(samples, np.arange(count(samples))[ids])
    return samples[ids]


def each(samples: Samples) -> list[Any]:
    """The samples one by one. A frame's rows are arrays, and sparse rows are 1 x d matrices."""
    if sp.issparse(samples):
        return [samples[i : i + 1] for i in range(count(samples))]
    return list(frames.to_array(samples) if is_frame(samples) else samples)


def concatenate(first: Samples, second: Samples) -> Samples:
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.concatenate([first, second])
    if is_frame(first) and is_frame(second):
        return frames.concatenate(first, second)
    return each(first) + each(second)


def copy_of(value: Any) -> Any:
    """A copy that shares nothing that can change, or the object itself if it can't be copied."""
    try:
        if (kind := type(value)) in _UNCHANGING:
            return value
        if kind is list or kind is tuple:
            return kind(value if set(map(type, value)) <= _UNCHANGING else map(copy_of, value))
        if kind is np.str_ or kind is np.bytes_:
            return value.item()
        return copy.deepcopy(value)
    except Exception:  # Locks, open files, objects of C libraries: each fails in its own way.
        return value


def find_missing(samples: Samples) -> tuple[int, str | None] | None:
    """The first sample that is missing, or that has a missing cell, with that cell's column."""
    if sp.issparse(samples):
        return None
    names = frames.column_names(samples) if is_frame(samples) else None
    for position, sample in enumerate(each(samples)):
        if is_missing(sample):
            return position, None
        if isinstance(sample, list | tuple) or getattr(sample, "ndim", 0) == 1:
            for column, cell in enumerate(sample):
                if is_missing(cell):
                    return position, repr(names[column] if names else column)
    return None


def as_list(X: Samples, what: str) -> list[Any]:
    """The samples of a kernel on objects. A table of one column stands for that column."""
    X = as_samples(X)
    if sp.issparse(X):
        raise ValueError(f"Expected a list of {what}, but got a sparse matrix.")
    if is_frame(X):
        if X.shape[1] != 1:
            raise ValueError(
                f"Expected a list of {what}, but got a table of {X.shape[1]} columns. "
                "Pass one column, or choose it with OnColumns."
            )
        return frames.cells(X, 0)
    if isinstance(X, np.ndarray):
        return (X[:, 0] if X.shape[1:] == (1,) and X.dtype.kind in "OSUT" else X).tolist()
    return X
