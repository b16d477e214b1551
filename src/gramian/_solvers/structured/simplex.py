"""The small quadratic programme over an example's outputs, or over cutting planes."""

import numpy as np
from scipy.linalg.lapack import dposv

from gramian._runtime import Array, borrowing

# Equal atoms have zero curvature; the floor turns that into a step to the bound.
_MIN_CURVATURE = 1e-300
_RIDGE = 1e-13


@borrowing
def ascend(
    gram: Array, at: int, size: int, slopes: Array, alpha: Array, tol: float, max_steps: int
) -> None:
    """Maximise a concave quadratic over alpha ≥ 0 with a fixed sum, by pairwise steps.

    Minus its Hessian is the size × size matrix at `gram[at:]`. `slopes` is its gradient, and is
    kept up to date. The steps end when the Frank-Wolfe gap is at most `tol`.
    """
    for _ in range(max_steps):
        up = 0
        for a in range(size):
            if slopes[a] > slopes[up]:
                up = a
        down, gap, best_gain, length = -1, 0.0, 0.0, 0.0
        row = at + up * size
        for a in range(size):
            rise = slopes[up] - slopes[a]
            if alpha[a] > 0.0 and rise > 0.0:
                gap += alpha[a] * rise
                curvature = gram[row + up] + gram[at + a * size + a] - 2.0 * gram[row + a]
                step = min(alpha[a], rise / max(curvature, _MIN_CURVATURE))
                gain = step * (rise - 0.5 * step * curvature)
                if gain > best_gain:
                    down, best_gain, length = a, gain, step
        if down < 0 or gap <= tol:
            return
        alpha[up] += length
        alpha[down] -= length
        for a in range(size):
            slopes[a] -= length * (gram[row + a] - gram[at + down * size + a])


def polish(gram: Array, slopes: Array, alpha: Array, tol: float, max_steps: int) -> None:
    """Like `ascend`, by Newton steps on the atoms with mass, which bad scaling doesn't slow."""
    settled = False
    for _ in range(max_steps):
        if (slopes.max() - slopes) @ alpha <= tol:
            return
        free, pivot = alpha > 0, alpha.argmax()
        free[slopes.argmax()] |= settled
        free[pivot] = False
        others = np.flatnonzero(free)
        if not len(others):
            settled = True
            continue
        # The pivot makes up for the others' changes, which keeps the sum.
        rows = gram[others] - gram[pivot]
        hessian, rise = rows[:, others] - rows[:, [pivot]], slopes[others] - slopes[pivot]
        # Along dependent atoms, the ridge gives a long step that ends at a bound.
        ridge = _RIDGE * (gram[others, others] + gram[pivot, pivot])
        _, change, failed = dposv(hessian + np.diag(ridge), rise)
        if failed:
            return
        moved, direction = np.append(others, pivot), np.append(change, -change.sum())
        room = np.full(len(moved), np.inf)
        np.divide(alpha[moved], -direction, out=room, where=direction < 0)
        if not (length := min(room.min(), 1.0)) > 0:
            return
        alpha[moved] = np.where(room <= length, 0.0, alpha[moved] + length * direction)
        slopes -= length * change @ rows
        settled = length == 1.0
