"""Solving a positive definite system in the calling thread.

LAPACK would start threads inside ours, and its rounding would depend on their number. The factor
is A = LᵀL with L lower triangular, found from the last row up, so that every loop runs along rows.
"""

import math

import numpy as np

from gramian._arrays import LINE, element, fma, load_line, store
from gramian._linalg import add_lower_moments
from gramian._runtime import SERIAL, Array, borrowing

# So many rows are eliminated among themselves, and then from the rest by one matrix product.
_BLOCK = 128


@borrowing
def _eliminate(work: Array, vector: Array, start: int, stop: int) -> bool:
    """Turn these rows of the flat matrix −A into those of L, and say whether A allowed it.

    The vector goes along: it ends as L⁻ᵀ times itself, and after row 0 as the solution.
    """
    size = len(vector)
    for k in range(stop - 1, start - 1, -1):
        row = k * size
        for below in range(row + size, stop * size, size):
            factor, j = element(work, below + k), 0
            while j + LINE <= k:
                line = fma(load_line(work, below + j), factor, load_line(work, row + j))
                store(work, row + j, line)
                j += LINE
            while j <= k:
                work[np.uint64(row + j)] += factor * element(work, below + j)
                j += 1
        if not element(work, row + k) < 0:
            return False
        work[row + k] = pivot = math.sqrt(-element(work, row + k))
        vector[k] = share = vector[k] / pivot
        for j in range(k):
            work[np.uint64(row + j)] = entry = element(work, row + j) * (-1.0 / pivot)
            vector[np.uint64(j)] -= share * entry
    for k in range(0 if start else size):
        rest = vector[k]
        for j in range(k):
            rest -= element(work, k * size + j) * element(vector, j)
        vector[k] = rest / element(work, k * size + k)
    return True


def solve_positive(lower: Array, diagonal: Array, vector: Array) -> Array:
    """Solve with a symmetric matrix, given by its `lower` triangle, plus diag(diagonal).

    The system is damped if rounding has made it indefinite.
    """
    diagonal = diagonal + lower.diagonal()
    for damping in (1e-15, 1e-12, 1e-9, 1e-6, 1e-3):
        work, solution = np.negative(lower, order="C"), vector.copy()
        np.fill_diagonal(work, -diagonal * (1 + damping))
        stop = len(vector)
        while _eliminate(work.reshape(-1), solution, start := max(stop - _BLOCK, 0), stop):
            if not start:
                return solution
            add_lower_moments(work[start:stop, :start], work[:start, :start], SERIAL)
            stop = start
    return vector / diagonal
