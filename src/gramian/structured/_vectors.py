"""The input of the structured estimators whose X is a matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import is_frame
from gramian._data import as_vectors
from gramian._runtime import Array
from gramian.structured._base import BaseStructured, check_same_columns, column_names


class MatrixStructured(BaseStructured):
    """An estimator whose samples are the rows of a dense or sparse matrix."""

    _names: list[str] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _matrix(self, X: Any, reset: bool) -> Any:
        if not reset:
            check_is_fitted(self)
        # A frame's names are checked before its values.
        X = X if is_frame(X) else as_vectors(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        # scikit-learn overlooks names that aren't strings.
        names = list(map(str, column_names(X))) if is_frame(X) else None
        if reset:
            self._names = names
        elif names and self._names and sorted(names) == sorted(self._names):
            check_same_columns(names, self._names)
        return as_vectors(X) if is_frame(X) else X


def row_scores(X: Any, w: Array) -> Array:
    """X @ w, with equal scores for equal rows, which BLAS doesn't promise."""
    return X @ w if sp.issparse(X) else np.einsum("ij,j->i", X, w)


def share_among_ties(values: Array, *keys: Array) -> Array:
    """Replace the values by their mean over each run in which all the keys are equal."""
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    runs = np.concatenate([[0], np.cumsum(changes)])
    return (np.bincount(runs, values) / np.bincount(runs))[runs]
