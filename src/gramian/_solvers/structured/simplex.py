"""The small quadratic programme over an example's outputs, or over cutting planes."""

from gramian._core.jit import Array, borrowing

# Equal atoms have zero curvature; the floor turns that into a step to the bound.
_MIN_CURVATURE = 1e-300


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
