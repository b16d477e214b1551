"""The log likelihood of y ~ N(mean, A), with A = scale K + noise I, and its gradient.

The derivative with respect to A is W = (α αᵀ − A⁻¹) / 2 for α = A⁻¹ y, so the kernel only has to
differentiate Σ W∘K. A mean with a flat prior takes the constant direction out of α and of A⁻¹.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from gramian._arrays import inner, simd
from gramian._runtime import Array, Resources
from gramian._solvers.process.triangles import ROWS, factorise, solve_upper, subtract_product

Tape = Callable[[Array, Array], tuple[Array, Callable[[Array], Array]]]
"""From rows and columns to their tile of K, and a map from a tile of W to the kernel's gradient."""

BLOCK_ROWS = 252
"""With two more columns, a block of so many rows fills whole vectors, and stays in the cache."""

_TILE = 256
# Rounding moves an eigenvalue by up to so much of the mean diagonal, for each row.
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


class Block(NamedTuple):
    """Samples whose targets are scored given those of the first `n_given` among them."""

    ids: Array
    n_given: int = 0


class Terms(NamedTuple):
    """The log likelihood is −(misfit + complexity) / 2. Those are arrays with an entry a target."""

    misfit: Array
    complexity: Array
    n_dimensions: int
    # The derivatives with respect to each target's noise, and to the kernel's parameters.
    by_noise: Array
    by_kernel: Array | float

    @property
    def value(self) -> float:
        return float(-0.5 * (self.misfit + self.complexity).sum())


class Model(NamedTuple):
    """Each target has its own scale and noise. `jitter` times the mean diagonal is added to K."""

    tape: Tape
    targets: Array
    scales: Array
    noises: Array
    fit_mean: bool
    jitter: float


class NotDefiniteError(ArithmeticError):
    """The covariance has no Cholesky factor."""


def _project(whitened: Array, ones: Array, fit_mean: bool) -> tuple[Array, Array, float]:
    """L⁻¹ y without the mean, the unit vector along L⁻¹ 1, and the mean's share in log det A."""
    if not (fit_mean and len(ones)):
        return whitened, 0 * ones, 0.0
    square = inner(ones, ones)
    unit = ones / np.sqrt(square)
    return whitened - inner(unit, whitened) * unit, unit, np.log(square / len(ones) / (2 * np.pi))


def _conditional(
    matrix: Array, n_given: int, size: int, fit_mean: bool, weights: Array | None, scale: float
) -> tuple[float, float]:
    """The misfit and complexity for `matrix` = [A, y, 1]. `scale` W is added to `weights`."""
    if not factorise(matrix):
        raise NotDefiniteError
    room, n_scored = len(matrix), size - n_given
    whitened, ones = matrix[:size, room : room + 2].T.copy()
    joint, joint_unit, joint_share = _project(whitened, ones, fit_mean)
    given, given_unit, given_share = _project(whitened[:n_given], ones[:n_given], fit_mean)
    if weights is not None:
        # The joint's W less that of the given rows is a signed sum of squares of these columns.
        vectors = np.zeros((room, simd.padded(n_scored + 4)))
        vectors[:size, 0], vectors[:size, 1] = joint, joint_unit
        vectors[:n_given, 2], vectors[:n_given, 3] = given, given_unit
        np.fill_diagonal(vectors[n_given:size, 4:], 1.0)
        solve_upper(matrix, vectors)
        signed = np.zeros((n_scored + 4, weights.shape[1]))
        np.multiply(vectors[:, : n_scored + 4].T, scale / 2, out=signed[:, :room])
        signed[:2] *= -1
        subtract_product(weights, vectors, signed)
    pivots = matrix.diagonal()[n_given:size]
    complexity = 2 * np.log(pivots).sum() + n_scored * np.log(2 * np.pi) + joint_share - given_share
    return inner(joint, joint) - inner(given, given), complexity


def _block_terms(model: Model, block: Block, with_gradient: bool) -> Terms:
    ids, n_given = block
    size, (tile, pull) = len(ids), model.tape(ids, ids)
    room, jitter = -(-size // ROWS) * ROWS, max(model.jitter, _ROUNDING * size)
    weights = np.zeros((room, simd.padded(room))) if with_gradient else None
    found, diagonal = np.zeros((3, len(model.scales))), np.arange(size)
    for j, (scale, noise) in enumerate(zip(model.scales, model.noises, strict=True)):
        matrix = np.zeros((room, simd.padded(room + 2)))
        np.fill_diagonal(matrix, 1.0)
        np.multiply(tile, scale, out=matrix[:size, :size])
        matrix[diagonal, diagonal] += noise + jitter * scale * tile.trace() / size
        matrix[:size, room], matrix[:size, room + 1] = model.targets[ids, j], 1.0
        before = 0.0 if weights is None else weights.trace()
        found[:2, j] = _conditional(matrix, n_given, size, model.fit_mean, weights, scale)
        found[2, j] = 0.0 if weights is None else (weights.trace() - before) / scale
    by_kernel: Array | float = 0.0
    if weights is not None:
        weights[diagonal, diagonal] += jitter * weights.trace() / size
        by_kernel = pull(weights[:size, :size])
    n_dimensions = size - n_given - (model.fit_mean and not n_given)
    return Terms(found[0], found[1], n_dimensions, found[2], by_kernel)


def _mapped(function: Callable[[int], object], size: int, resources: Resources) -> list[Any]:
    """Results in a fixed order, so that their sum doesn't depend on the threads."""
    out: list[object] = [None] * size

    def task(number: int) -> None:
        with np.errstate(all="ignore"):
            out[number] = function(number)

    resources.run(task, size)
    return out


def _whole_terms(model: Model, ids: Array, with_gradient: bool, resources: Resources) -> Terms:
    """For one large block. Only the tiles on and above the diagonal are computed."""
    size, jitter = len(ids), max(model.jitter, _ROUNDING * len(ids))
    groups = [(slice(top, top + _TILE), ids[top : top + _TILE]) for top in range(0, size, _TILE)]
    pairs = list(itertools.combinations_with_replacement(groups, 2))
    tiles = _mapped(lambda at: model.tape(pairs[at][0][1], pairs[at][1][1]), len(pairs), resources)
    trace = sum(tile.trace() for (a, b), (tile, _) in zip(pairs, tiles, strict=True) if a is b)
    found, weights = np.zeros((3, len(model.scales))), np.empty(0)
    for j, (scale, noise) in enumerate(zip(model.scales, model.noises, strict=True)):
        matrix = np.zeros((size, size))
        for ((rows, _), (columns, _)), (tile, _) in zip(pairs, tiles, strict=True):
            np.multiply(tile, scale, out=matrix[rows, columns])
        matrix.flat[:: size + 1] += noise + jitter * scale * trace / size
        lower, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise NotDefiniteError
        right = np.column_stack([model.targets[ids, j], np.ones(size)])
        whitened, ones = lapack.dtrtrs(lower, right, lower=True)[0].T
        whitened, unit, share = _project(whitened, ones, model.fit_mean)
        complexity = 2 * np.log(lower.diagonal()).sum() + size * np.log(2 * np.pi) + share
        found[:2, j] = inner(whitened, whitened), complexity
        if with_gradient:
            vectors = lapack.dtrtrs(lower, np.column_stack([whitened, unit]), lower=True, trans=1)[
                0
            ]
            inverse = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
            own = blas.dsyrk(scale, vectors, -scale, inverse, lower=True, overwrite_c=True).T
            found[2, j], weights = own.trace() / scale / 2, weights + own if j else own

    def pull(at: int) -> Array:
        (rows, _), (columns, _) = pairs[at]
        # These weights are twice W, since each stands for its mirror image too.
        tile = weights[rows, columns]
        if rows is columns:
            tile = np.triu(tile)
            np.fill_diagonal(tile, (tile.diagonal() + jitter * weights.trace() / size) / 2)
        return tiles[at][1](tile)

    by_kernel = sum(_mapped(pull, len(pairs), resources)) if with_gradient else 0.0
    return Terms(found[0], found[1], size - model.fit_mean, found[2], by_kernel)


def likelihood(
    model: Model, blocks: list[Block], with_gradient: bool, resources: Resources
) -> Terms:
    """The sum over the blocks. One of more than `BLOCK_ROWS` has nothing given."""
    small = [block for block in blocks if len(block.ids) <= BLOCK_ROWS]
    parts = _mapped(lambda at: _block_terms(model, small[at], with_gradient), len(small), resources)
    large = (block.ids for block in blocks if len(block.ids) > BLOCK_ROWS)
    parts += [_whole_terms(model, ids, with_gradient, resources) for ids in large]
    return Terms(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]
