"""Functions of a Laplacian applied to vectors, by nothing but products with it.

The vectors are the columns of a C-contiguous array, and share each pass over the edges.
"""

import numpy as np

from gramian._arrays import Rows, simd
from gramian._linalg.gradients import conjugate_gradients
from gramian._linalg.laplacian import Bands, Laplacian, multiply
from gramian._runtime import Array, Resources, jit

# Loops take this many rows at a time as one flat run, so that they vectorise at any width.
_RUN_VALUES = 256


def _zeros(like: Array) -> Array:
    return simd.aligned_zeros(like.size, np.float64).reshape(like.shape)


def recurrence(
    laplacian: Laplacian, vectors: Array, steps: Array, first: float, resources: Resources
) -> Array:
    """Σ_k w_k x_k, for x_0 = vectors and x_k = a_k S x_(k−1) + b_k x_(k−1) + c_k x_(k−2).

    `steps` has a row (a, b, c, w) for each k from 1, and `first` is w_0.
    """
    bands = Bands(laplacian, vectors.shape[1], resources)
    current, previous, product = _zeros(vectors), _zeros(vectors), _zeros(vectors)
    current[...] = vectors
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


def solve_shifted(
    laplacian: Laplacian,
    diagonal: Array,
    right: Array,
    tol: float | Array,
    max_iter: int,
    resources: Resources,
) -> tuple[Array, int, bool]:
    """Solve (diag(d) − S) x = b for each column d of `diagonal` and b of `right`.

    Every d exceeds 1, and serves as the preconditioner. A column is solved when its residual has
    shrunk by `tol` both as it is and divided by d: where d varies widely, the first alone would
    overlook the rows with a small d. Returns x, the steps taken, and whether all were solved.
    """
    # The squares below must neither overflow nor vanish.
    scales = np.array([max(column.max(), -column.min()) or 1.0 for column in right.T])
    systems = _Shifted(laplacian, diagonal, right / scales, resources)
    goals: list[Array] = []

    def unsolved(*_: object) -> Array:
        if not goals:
            goals.append(np.square(tol) * systems.norms[1:])
        return np.asarray((systems.norms[1:] > goals[0]).any(axis=0))

    n_iter = conjugate_gradients(systems, max_iter, unsolved, right.shape[1])
    systems.x *= scales
    return systems.x, n_iter, not unsolved().any() and bool(np.isfinite(systems.norms).all())


class _Shifted:
    """The `Systems` of `solve_shifted`. Each step is one pass over a band while it is in cache."""

    def __init__(
        self, laplacian: Laplacian, diagonal: Array, right: Array, resources: Resources
    ) -> None:
        self.rows, self.d, self.r, width = laplacian.rows, diagonal, right, right.shape[1]
        self.x, self.p, self.q = _zeros(right), _zeros(right), _zeros(right)
        self.bands = Bands(laplacian, width, resources)
        self.factors = np.zeros((max(_RUN_VALUES // width, 1), width))
        self.sums = np.empty((len(self.bands), 3, self.factors.size))

    def _totals(self) -> Array:
        return self.sums.sum(axis=0).reshape(3, *self.factors.shape).sum(axis=1)

    def turn(self, shares: Array) -> Array:
        self.factors[:] = shares
        flat, d, p = self.factors.reshape(-1), self.d, self.p
        self.bands.run(lambda _, *ends: _turn(flat, self.r, d, p, *ends))
        self.bands.run(lambda at, *ends: _apply(self.rows, d, p, self.q, self.sums[at, 0], *ends))
        return self._totals()[0]

    def advance(self, lengths: Array) -> Array:
        self.factors[:] = lengths
        vectors = (self.factors.reshape(-1), self.p, self.q, self.d, self.x, self.r)
        self.bands.run(lambda at, *ends: _advance(*vectors, self.sums[at], *ends))
        self.norms = self._totals()
        return self.norms[0]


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
