"""Factorising L + εI, which pays on meshes, images and road maps, and on no other large graph."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import SuperLU, splu

from gramian._arrays import LINE, Rows, element, load_line, simd
from gramian._linalg.laplacian import Laplacian
from gramian._runtime import Array, jit

# A square grid's waist is √n, and a pixel grid's with diagonals is twice that.
_WAIST_SHARE = 6


def waist(laplacian: Laplacian) -> int:
    """The most nodes at one distance from an outlying node of their component.

    Each such level splits the graph, and a factor holds dense blocks of about that size.
    """
    matrix, components = laplacian.to_scipy(), laplacian.components
    levels = np.zeros(len(laplacian), np.intp)
    for _ in range(2):
        order = np.lexsort((-levels, components))
        starts = order[np.flatnonzero(np.diff(components[order], prepend=-1))]
        levels = dijkstra(matrix, indices=starts, unweighted=True, min_only=True).astype(np.intp)
    return int(np.bincount(levels)[1:].max(initial=1))


def is_mesh(n_nodes: int, waist: int) -> bool:
    return waist**2 <= _WAIST_SHARE * n_nodes


def factorise(laplacian: Laplacian, epsilon: float) -> SuperLU:
    """SciPy's LU factors of L + εI, with rows and columns in the same order."""
    shifted = (1 + epsilon) * sp.eye_array(len(laplacian), format="csr") - laplacian.to_scipy()
    return splu(shifted.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


class Cholesky:
    """L + εI = F D Fᵀ. Unlike SciPy's, its solves share each pass over F among eight vectors."""

    def __init__(self, laplacian: Laplacian, epsilon: float) -> None:
        factors = factorise(laplacian, epsilon)
        self.places, self.pivots, lower = factors.perm_c.copy(), factors.U.diagonal(), factors.L
        self.columns = Rows(
            lower.data, lower.indices, lower.indptr.astype(np.int64), len(laplacian), 0.0
        )

    def inverse_block(self, rows: Array, columns: Array) -> Array:
        """(L + εI)⁻¹[rows][:, columns]"""
        out = np.empty((len(rows), len(columns)))
        for left in range(0, len(columns), LINE):
            some = self.places[columns[left : left + LINE]]
            x = simd.aligned_zeros(len(self.places) * LINE, np.float64).reshape(-1, LINE)
            x[some, np.arange(len(some))] = 1
            _substitute(self.columns, self.pivots, x)
            out[:, left : left + LINE] = x[self.places[rows], : len(some)]
        return out


@jit
def _substitute(lower: Rows, pivots: Array, x: Array) -> None:
    offsets, rows, values = lower.indptr, lower.indices, lower.values
    for j in range(pivots.size):
        known = load_line(x, j * LINE)
        # Unit vectors touch only the nodes that are eliminated after theirs and depend on them.
        if simd.largest(simd.magnitude(known)) > 0:
            for at in range(offsets[j], offsets[j + 1]):
                target = element(rows, at) * LINE
                simd.store(x, target, simd.fma(known, -element(values, at), load_line(x, target)))
            simd.store(x, j * LINE, known / pivots[j])
    for j in range(pivots.size - 1, -1, -1):
        total = load_line(x, j * LINE)
        # The column includes its 1 on the diagonal, which must add nothing.
        simd.store(x, j * LINE, total * 0.0)
        for at in range(offsets[j], offsets[j + 1]):
            total = simd.fma(load_line(x, element(rows, at) * LINE), -element(values, at), total)
        simd.store(x, j * LINE, total)
