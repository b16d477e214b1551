"""Newton steps on the free variables of a block.

Where the block is ill-conditioned or of low rank, as with a linear kernel or a large C, pair
steps zigzag for millions of iterations along a valley that one Newton step runs straight down.
"""

import numpy as np

from gramian._arrays import DOUBLE_LANES, add_rows, element, read_only, simd
from gramian._runtime import Array, helper, jit
from gramian._solvers.smo.pair_steps import BETA, GROUP, LOWER, SLOPE, UPPER, move

# Rows of the array of vectors.
_SLOPES, _DIRECTION, _CURVE = range(3)


def take_newton_steps(block: Array, work: Array) -> tuple[float, bool]:
    """Minimise over the free variables, fixing each one that reaches a bound on the way.

    Returns the work done in rough nanoseconds, and whether any variable moved.
    """
    size = len(block)
    beta, groups = work[BETA, :size], work[GROUP, :size].astype(np.intp)
    room = np.minimum(work[UPPER, :size] - beta, beta - work[LOWER, :size])
    # Each variable moves against its group's anchor, which keeps the sums fixed.
    anchors = np.array([np.argmax(np.where(groups == group, room, -1)) for group in (0, 1)])
    free = np.flatnonzero((room > 0) & (np.arange(size) != anchors[groups]))
    if not len(free):
        return 0.0, False
    against = anchors[groups[free]]

    hessian, factor = np.zeros((2, len(free), simd.padded(len(free))))
    _reduce(block, free, against, hessian, factor)
    # The ridge outweighs the block's rounding. Directions of zero curvature then get long steps.
    diagonal = np.abs(block.diagonal()).astype(np.float64)
    ridge = (
        4 * np.finfo(block.dtype).eps * np.sqrt(len(free)) * (diagonal[free] + diagonal[against])
    )
    factor[np.diag_indices(len(free))] += ridge + 1e-290
    vectors = np.zeros((3, hessian.shape[1]))
    vectors[_SLOPES, : len(free)] = work[SLOPE, free] - work[SLOPE, against]

    before = beta[free]
    n_steps = _descend(hessian, factor, vectors, work, free, anchors) if factorise(factor) else 0
    changes = before - beta[free]
    moves = np.concatenate([changes, -np.bincount(groups[free], changes, 2)])
    add_rows(read_only(block), np.concatenate([free, anchors]), moves, work[SLOPE], 0, size)
    effort = 5e4 + len(free) * size + hessian.size * (0.012 * len(free) + 0.5 * n_steps)
    return effort, n_steps > 0


@jit
def _reduce(block: Array, free: Array, against: Array, hessian: Array, copy: Array) -> None:
    """The curvature along the directions in which a free variable moves against its anchor."""
    for i in range(free.size):
        own, anchor = free[i] * block.shape[1], against[i] * block.shape[1]
        for j in range(free.size):
            along = np.float64(element(block, own + free[j])) - element(block, anchor + free[j])
            back = np.float64(element(block, own + against[j])) - element(
                block, anchor + against[j]
            )
            hessian[i, j] = copy[i, j] = along - back


@helper
def _add(target: Array, i: int, factor: float, source: Array, j: int, start: int) -> None:
    """target[i] += factor * source[j], from the vector that holds `start` on."""
    stride = target.shape[1]
    for at in range(start - start % DOUBLE_LANES, stride, DOUBLE_LANES):
        old = simd.load(target, i * stride + at)
        simd.store(
            target, i * stride + at, simd.fma(simd.load(source, j * stride + at), factor, old)
        )


@helper
def _dot(left: Array, i: int, right: Array, j: int, start: int) -> float:
    stride = left.shape[1]
    sums = simd.splat(left, 0.0)
    for at in range(start - start % DOUBLE_LANES, stride, DOUBLE_LANES):
        sums = simd.fma(simd.load(left, i * stride + at), simd.load(right, j * stride + at), sums)
    return simd.total(sums)


@helper
def _eliminate(factor: Array, i: int) -> None:
    """Subtract the rows above i from the four rows that start there, reading each just once."""
    stride = factor.shape[1]
    for top in range(0, i, 4):
        a, b, c, d = top * stride, (top + 1) * stride, (top + 2) * stride, (top + 3) * stride
        for row in range(i, i + 4):
            p, q = -element(factor, a + row), -element(factor, b + row)
            r, s = -element(factor, c + row), -element(factor, d + row)
            for at in range(i - i % DOUBLE_LANES, stride, DOUBLE_LANES):
                sums = simd.fma(simd.load(factor, a + at), p, simd.load(factor, row * stride + at))
                sums = simd.fma(simd.load(factor, b + at), q, sums)
                sums = simd.fma(simd.load(factor, c + at), r, sums)
                simd.store(factor, row * stride + at, simd.fma(simd.load(factor, d + at), s, sums))


@jit
def factorise(factor: Array) -> bool:
    """Overwrite a matrix with the upper triangular R for which it is RᵀR, if there is one."""
    size = factor.shape[0]
    for i in range(size):
        if i % 4 == 0 and i + 4 <= size:
            _eliminate(factor, i)
        for k in range(i - i % 4 if i - i % 4 + 4 <= size else 0, i):
            _add(factor, i, -factor[k, i], factor, k, i)
        if not factor[i, i] > 0:
            return False
        scale = 1.0 / np.sqrt(factor[i, i])
        for j in range(size):
            factor[i, j] = factor[i, j] * scale if j >= i else 0.0
    return True


@helper
def _remove(factor: Array, k: int) -> None:
    """Make R that of the matrix without row and column k, by rotating row k into those below."""
    size, stride = factor.shape
    for i in range(k + 1):
        factor[i, k] = 0.0
    for i in range(k + 1, size):
        length = np.sqrt(factor[i, i] * factor[i, i] + factor[k, i] * factor[k, i])
        cosine, sine = factor[i, i] / length, factor[k, i] / length
        for at in range(i - i % DOUBLE_LANES, stride, DOUBLE_LANES):
            kept, spare = simd.load(factor, i * stride + at), simd.load(factor, k * stride + at)
            simd.store(factor, i * stride + at, kept * cosine + spare * sine)
            simd.store(factor, k * stride + at, spare * cosine - kept * sine)
        factor[k, i] = 0.0
    factor[k, k] = 1.0


@helper
def _reach(work: Array, v: int, direction: float) -> float:
    """How long a step takes a variable to its bound."""
    if direction == 0:
        return np.inf
    return ((work[UPPER, v] if direction > 0 else work[LOWER, v]) - work[BETA, v]) / direction


@jit
def _descend(
    hessian: Array, factor: Array, vectors: Array, work: Array, free: Array, anchors: Array
) -> int:
    size = free.size
    fixed = np.zeros(size)
    for n_steps in range(size):
        for i in range(size):
            vectors[_DIRECTION, i] = 0.0
            vectors[_CURVE, i] = 0.0 if fixed[i] else vectors[_SLOPES, i]
        for i in range(size):
            value = vectors[_CURVE, i] / factor[i, i]
            _add(vectors, _CURVE, -value, factor, i, i)
            vectors[_CURVE, i] = value
        for i in range(size - 1, -1, -1):
            rest = _dot(factor, i, vectors, _DIRECTION, i)
            vectors[_DIRECTION, i] = (vectors[_CURVE, i] - rest) / factor[i, i]
        for i in range(size):
            vectors[_CURVE, i] = 0.0 if fixed[i] else _dot(hessian, i, vectors, _DIRECTION, 0)

        slope = _dot(vectors, _SLOPES, vectors, _DIRECTION, 0)
        curvature = _dot(vectors, _CURVE, vectors, _DIRECTION, 0)
        length = slope / curvature if curvature > 0 else np.inf
        blocking = -1
        first = second = 0.0
        for i in range(size):
            direction = vectors[_DIRECTION, i]
            first -= direction * (1.0 - work[GROUP, free[i]])
            second -= direction * work[GROUP, free[i]]
            reach = _reach(work, free[i], direction)
            if reach < length:
                length, blocking = reach, i
        reach = min(_reach(work, anchors[0], first), _reach(work, anchors[1], second))
        if reach < length:
            length, blocking = reach, -1
        if not (slope > 0 and length < np.inf):
            return n_steps

        for i in range(size):
            move(work, free[i], length * vectors[_DIRECTION, i])
        move(work, anchors[0], length * first)
        move(work, anchors[1], length * second)
        if blocking < 0:
            return n_steps + 1
        _add(vectors, _SLOPES, -length, vectors, _CURVE, 0)
        fixed[blocking] = 1.0
        _remove(factor, blocking)
    return size
