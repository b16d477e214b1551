"""Collections of samples, in whatever container the user chose."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing, check_array

from gramian._core.encoding import Ids

Samples = Any
"""A list, an array, a CSR matrix or a data frame."""


def is_frame(X: object) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def is_table(X: object) -> bool:
    return len(getattr(X, "shape", ())) == 2


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_samples(X: Any) -> Samples:
    """Check that X is a sequence of samples. The samples themselves are never converted."""
    if isinstance(X, list) or is_frame(X) or (isinstance(X, np.ndarray) and X.ndim):
        return X
    if sp.issparse(X):
        return X.tocsr()
    if hasattr(X, "to_list"):
        return X.to_list()
    if isinstance(X, str | bytes):
        raise ValueError(
            f"Expected a list of samples, but got a single string, {X[:20]!r}. "
            "If it is one sample, put it in a list."
        )
    if isinstance(X, Iterable) and not isinstance(X, Mapping | Set | np.ndarray):
        return list(X)
    if hasattr(X, "__array__") and (array := np.asarray(X)).ndim:
        return array
    raise ValueError(f"Expected a list or an array of samples, but got {type(X).__name__}.")


def as_vectors(X: Any) -> Samples:
    """Return finite float64 rows: an array, or a CSR matrix with sorted, distinct indices."""
    if type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size:
        return X if np.isfinite(X).all() else check_array(X, input_name="X")
    if not sp.issparse(X):
        return check_array(X, dtype=np.float64, input_name="X")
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
    return matrix.toarray() if sp.issparse(matrix) else matrix


def count(samples: Samples) -> int:
    return len(samples) if isinstance(samples, list) else samples.shape[0]


def take(samples: Samples, ids: Ids) -> Samples:
    if isinstance(samples, list):
        return samples[ids] if isinstance(ids, slice) else [samples[i] for i in ids.tolist()]
    if is_frame(samples):
        return _safe_indexing(samples, np.arange(count(samples))[ids])
    return samples[ids]


def each(samples: Samples) -> list[Any]:
    """The samples one by one. A frame's rows are arrays, and sparse rows are 1 x d matrices."""
    if sp.issparse(samples):
        return [samples[i : i + 1] for i in range(count(samples))]
    return list(samples.to_numpy() if is_frame(samples) else samples)


def concatenate(first: Samples, second: Samples) -> Samples:
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.concatenate([first, second])
    if is_frame(first) and type(first) is type(second):
        if hasattr(first, "vstack"):
            return first.vstack(second)
        import pandas as pd

        return pd.concat([first, second])
    return each(first) + each(second)
