"""Telling what holds a graph, and checking an adjacency matrix."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame
from gramian._data.column_order import squared_up


def is_networkx(graph: object) -> bool:
    return hasattr(graph, "is_multigraph") and hasattr(graph, "_adj")


def check_adjacency(matrix: Any) -> Any:
    """Return a finite square array, or a canonical float64 CSR array with no stored zeros."""
    if not (sp.issparse(matrix) or is_frame(matrix) or isinstance(matrix, np.ndarray | list)):
        raise TypeError(
            "Expected a networkx graph, an adjacency matrix or a gramian.Graph, but got "
            f"{type(matrix).__name__}."
        )
    # Two edges would otherwise pass for a matrix.
    if isinstance(matrix, list) and matrix and isinstance(matrix[0], tuple) and len(matrix[0]) == 2:
        raise ValueError("For a list of edges, use gramian.Graph.from_edges.")
    if not sp.issparse(matrix):
        try:
            matrix = squared_up(matrix) if is_frame(matrix) else matrix
            matrix = np.asarray(matrix) if len(matrix) else np.empty((0, 0))
            matrix = matrix.astype(np.float64) if matrix.dtype == object else matrix
        except (TypeError, ValueError) as error:
            raise ValueError("An adjacency matrix must be a square array of numbers.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"An adjacency matrix must be square. Got shape {matrix.shape}. "
            "For a list of edges, use gramian.Graph.from_edges."
        )
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"An adjacency matrix must hold real numbers. Got {matrix.dtype}.")
    if not sp.issparse(matrix):
        values = matrix = matrix.astype(np.float64, copy=False)
    else:
        # SciPy sorts and merges in place, even to change the type.
        plain = matrix.format == "csr" and matrix.dtype == np.float64
        if not (plain and matrix.has_canonical_format and matrix.data.all()):
            matrix = sp.csr_array(matrix.copy(), dtype=np.float64)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        values, columns = matrix.data, matrix.indices
        if len(columns) and not 0 <= columns.min() <= columns.max() < matrix.shape[1]:
            raise ValueError("The sparse adjacency matrix has a column index outside its shape.")
    if not np.isfinite(values).all():
        raise ValueError("The adjacency matrix contains NaN or infinity.")
    return matrix
