"""The input of the structured estimators whose X is a matrix."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import Fields, is_frame, standard
from gramian._data import Samples, as_vectors, names_of
from gramian._estimator import column_fields
from gramian._runtime import Array
from gramian.structured._base import BaseStructured, check_same_columns


def read_matrix(X: object) -> tuple[Samples, Fields]:
    """The X of a fit as float64 rows, and the fields that describe its columns."""
    if not is_frame(X):
        return (matrix := as_vectors(X)), column_fields(matrix)
    columns = {**column_fields(X), "_column_names": names_of(X)}
    return as_vectors(X), columns


class MatrixStructured(BaseStructured):
    """An estimator whose samples are the rows of a dense or sparse matrix."""

    n_features_in_: int
    feature_names_in_: Array
    # scikit-learn overlooks names that aren't strings.
    _column_names: list[str] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _test_matrix(self, X: object) -> Samples:
        check_is_fitted(self)
        if not is_frame(X):
            return validate_data(self, as_vectors(X), reset=False, skip_check_array=True)
        # A frame's names are checked before its values.
        validate_data(self, standard(X), reset=False, skip_check_array=True)
        names, known = names_of(X), self._column_names
        if names and known and sorted(names) == sorted(known):
            check_same_columns(names, known)
        return as_vectors(X)


def row_scores(X: Samples, w: Array) -> Array:
    """X @ w, with equal scores for equal rows, which BLAS doesn't promise."""
    return X @ w if sp.issparse(X) else np.einsum("ij,j->i", X, w)


def share_among_ties(values: Array, *keys: Array) -> Array:
    """Replace the values by their mean over each run in which all the keys are equal."""
    changes = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    runs = np.concatenate([[0], np.cumsum(changes)])
    return (np.bincount(runs, values) / np.bincount(runs))[runs]
