"""Functions of a Laplacian applied to vectors, by nothing but products with it.

The vectors are the columns of a C-contiguous array, and share each pass over the edges.
"""

import numpy as np

from gramian._arrays import simd
from gramian._linalg.laplacian import Bands, Laplacian, Rows, multiply
from gramian._runtime import Array, jit

# Loops take this many rows at a time as one flat run, so that they vectorise at any width.
_RUN_VALUES = 256


def _zeros(like: Array) -> Array:
    return simd.aligned_zeros(like.size, np.float64).reshape(like.shape)


def _copy(vectors: Array) -> Array:
    copy = _zeros(vectors)
    copy[...] = vectors
    return copy


def recurrence(
    laplacian: Laplacian, vectors: Array, steps: Array, first: float, n_threads: int
) -> Array:
    """Σ_k w_k x_k, for x_0 = vectors and x_k = a_k S x_(k−1) + b_k x_(k−1) + c_k x_(k−2).

    `steps` has a row (a, b, c, w) for each k from 1, and `first` is w_0.
    """
    bands = Bands(laplacian, vectors.shape[1], n_threads)
    current, previous, product = _copy(vectors), _zeros(vectors), _zeros(vectors)
    total = first * current

    def task(_: int, top: int, bottom: int) -> None:
        _recur(laplacian.rows, step, current, previous, product, total, top, bottom)

    for step in steps:  # noqa: B007
        bands.run(task)
        current, previous = previous, current
    return total


@jit
def _recur(
    rows: Rows,
    step: Array,
    current: Array,
    previous: Array,
    product: Array,
    total: Array,
    top: int,
    bottom: int,
) -> None:
    multiply(rows, current, product, top, bottom)
    a, b, c, weight = step[0], step[1], step[2], step[3]
    x, older = current[top:bottom].reshape(-1), previous[top:bottom].reshape(-1)
    sx, sums = product[top:bottom].reshape(-1), total[top:bottom].reshape(-1)
    for k in range(x.size):
        value = a * sx[k] + b * x[k] + c * older[k]
        older[k] = value
        sums[k] += weight * value


def conjugate_gradients(
    laplacian: Laplacian,
    diagonal: Array,
    right: Array,
    tol: float | Array,
    max_iter: int,
    n_threads: int,
) -> tuple[Array, int, bool]:
    """Solve (diag(d) − S) x = b for each column d of `diagonal` and b of `right`.

    Every d exceeds 1, and serves as the preconditioner. A column is solved when its residual has
    shrunk by `tol` both as it is and divided by d: where d varies widely, the first alone would
    overlook the rows with a small d. Returns x, the steps taken, and whether all were solved.
    """
    width = right.shape[1]
    bands = Bands(laplacian, width, n_threads)
    repeats = max(_RUN_VALUES // width, 1)
    # The squares below must neither overflow nor vanish.
    scales = np.array([max(column.max(), -column.min()) or 1.0 for column in right.T])
    residual = right / scales
    x, direction, product = _zeros(right), _zeros(right), _zeros(right)
    sums = np.empty((len(bands), 3, repeats * width))
    factors = np.zeros((repeats, width))
    flat = factors.reshape(-1)

    def advance(band: int, top: int, bottom: int) -> None:
        _advance(flat, direction, product, diagonal, x, residual, sums[band], top, bottom)

    def turn(_: int, top: int, bottom: int) -> None:
        _turn(flat, residual, diagonal, direction, top, bottom)

    def apply(band: int, top: int, bottom: int) -> None:
        _apply(laplacian.rows, diagonal, direction, product, sums[band, 0], top, bottom)

    def totals() -> Array:
        return sums.sum(axis=0).reshape(3, repeats, width).sum(axis=1)

    bands.run(advance)
    norms = totals()
    goals = np.square(tol) * norms[1:]
    n_iter = 0
    while (active := (norms[1:] > goals).any(axis=0)).any() and n_iter < max_iter:
        bands.run(turn)
        bands.run(apply)
        curvatures = totals()[0]
        if not (curvatures[active] > 0).all():
            break
        factors[:] = np.divide(norms[0], curvatures, out=np.zeros(width), where=active)
        bands.run(advance)
        before, norms = norms[0], totals()
        factors[:] = np.divide(norms[0], before, out=np.zeros(width), where=active)
        n_iter += 1
    x *= scales
    return x, n_iter, not active.any() and bool(np.isfinite(norms).all())


@jit
def _apply(
    rows: Rows, diagonal: Array, direction: Array, product: Array, dots: Array, top: int, end: int
) -> None:
    """q = d p − S p, and the sums of p q."""
    multiply(rows, direction, product, top, end)
    for k in range(dots.size):
        dots[k] = 0.0
    step = dots.size // direction.shape[1]
    for start in range(top, end, step):
        run = slice(start, min(start + step, end))
        d, p, q = diagonal[run].reshape(-1), direction[run].reshape(-1), product[run].reshape(-1)
        for k in range(p.size):
            value = d[k] * p[k] - q[k]
            q[k] = value
            dots[k] += p[k] * value


@jit
def _advance(
    lengths: Array,
    direction: Array,
    product: Array,
    diagonal: Array,
    solution: Array,
    residual: Array,
    sums: Array,
    top: int,
    end: int,
) -> None:
    """x += α p and r −= α q, and the sums of r z, r r and z z, for z = r / d."""
    rz, rr, zz = sums[0], sums[1], sums[2]
    for k in range(lengths.size):
        rz[k] = rr[k] = zz[k] = 0.0
    step = lengths.size // direction.shape[1]
    for start in range(top, end, step):
        run = slice(start, min(start + step, end))
        d, p, q = diagonal[run].reshape(-1), direction[run].reshape(-1), product[run].reshape(-1)
        x, r = solution[run].reshape(-1), residual[run].reshape(-1)
        # In one loop, there would be too many arrays for the compiler to rule out overlaps.
        for k in range(p.size):
            x[k] += lengths[k] * p[k]
            r[k] -= lengths[k] * q[k]
        for k in range(p.size):
            value = r[k]
            z = value / d[k]
            rz[k] += value * z
            rr[k] += value * value
            zz[k] += z * z


@jit
def _turn(
    shares: Array, residual: Array, diagonal: Array, direction: Array, top: int, end: int
) -> None:
    """p = r / d + β p"""
    step = shares.size // direction.shape[1]
    for start in range(top, end, step):
        run = slice(start, min(start + step, end))
        d, p, r = diagonal[run].reshape(-1), direction[run].reshape(-1), residual[run].reshape(-1)
        for k in range(p.size):
            p[k] = r[k] / d[k] + shares[k] * p[k]
