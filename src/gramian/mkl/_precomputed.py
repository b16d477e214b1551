"""Several precomputed Gram matrices as one X."""

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gramian._base import is_frame, standard
from gramian._data import Samples
from gramian._gram import Matrix, check_symmetric
from gramian._runtime import Array

_LAYOUT = (
    "Precomputed kernels are an array of shape (n_samples, n_train, n_kernels), as "
    "np.stack(matrices, axis=-1) gives, or a list of matrices."
)


def _split(X: Samples, n_train: int | None, n_kernels: int | None) -> list[Samples]:
    if isinstance(X, list | tuple) and len(X) and (sp.issparse(X[0]) or np.ndim(X[0]) == 2):
        return list(X)
    if sp.issparse(X) or (X := np.asarray(X)).ndim < 3:
        return [X]
    if X.ndim == 3:
        first, second, third = X.shape
        if second == (n_train or first) and third == (n_kernels or third):
            return [X[:, :, j] for j in range(third)]
        # A list of matrices that was made into an array is fine where it can mean nothing else.
        if third == (n_train or second) and first == (n_kernels or first):
            return list(X)
    expected = "n_samples = n_train" if n_train is None else f"n_train = {n_train}"
    expected += f" and n_kernels = {n_kernels}" if n_kernels else ""
    raise ValueError(f"{_LAYOUT} Got shape {X.shape}, where {expected}.")


def read_matrices(X: Samples, n_train: int | None, n_kernels: int | None) -> list[Samples]:
    """Each kernel's matrix, of which only the shape is checked. `n_train` is None in a fit."""
    matrices = _split(X, n_train, n_kernels)
    if any(map(sp.issparse, matrices)):
        raise TypeError("Sparse precomputed kernels are not supported. Pass dense arrays.")
    shapes = sorted({np.shape(matrix) for matrix in matrices})
    if len(shapes) != 1:
        raise ValueError(f"{_LAYOUT} They must all have one shape. Got {shapes}.")
    if len(matrices) != (n_kernels or len(matrices)):
        raise ValueError(f"{_LAYOUT} Got {len(matrices)} where {n_kernels} were expected.")
    return matrices


def check_names(model: BaseEstimator, matrices: list[Samples], reset: bool) -> bool:
    """Matrices in frames must all name the samples alike. Return whether there are any."""
    frames = list(filter(is_frame, matrices))
    for at, frame in enumerate(frames):
        validate_data(model, standard(frame), reset=reset and at == 0, skip_check_array=True)
    return bool(frames)


def check_matrix(matrix: Samples) -> Array:
    return check_array(matrix, dtype=[np.float64, np.float32], order="C", input_name="X")


def check_square(matrix: Samples) -> Array:
    matrix = check_matrix(matrix)
    if (shape := matrix.shape)[0] != shape[1]:
        raise ValueError(f"{_LAYOUT} Each must be a square matrix to fit. Got shape {shape}.")
    return matrix


def encode_matrix(name: str, matrix: Array) -> Matrix:
    try:
        check_symmetric(matrix, name)
    except ValueError as error:
        raise ValueError(f"{error} {_LAYOUT}") from None
    return Matrix.of(name, matrix)


def diagonal_scales(diagonals: Array, names: list[str]) -> Array:
    """The factors that give a unit diagonal, which must be the same for every sample."""
    for name, diagonal in zip(names, diagonals, strict=True):
        if diagonal.min() < 0 or np.ptp(diagonal) > 1e-5 * diagonal.max():
            raise ValueError(
                "kernel_scaling='diagonal' needs k(x, x) for new samples, which precomputed "
                f"matrices don't hold, and the diagonal of {name!r} is not a positive constant. "
                "Normalise the matrices yourself, or use 'variance'."
            )
    means = diagonals.mean(axis=1)
    return 1 / np.where(means > 0, means, np.inf)
