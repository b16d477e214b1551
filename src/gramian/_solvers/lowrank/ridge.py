"""Kernel ridge regression: exact, and on centres by preconditioned conjugate gradients."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from gramian._arrays import times_transposed
from gramian._gram import Encoding, evaluate
from gramian._linalg import RowSystems, conjugate_gradients
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank.centers import Basis, passes

_EPS = float(np.finfo(np.float64).eps)
# The preconditioner sees at least so many samples for each centre, or as many as take the time of
# so many passes over the data.
_SKETCH = 4
_SKETCH_PASSES = 3
_TYPICAL_PASSES = 12


class Solution(NamedTuple):
    coefficients: Array  # (samples or centres, outputs)
    n_iter: int = 1
    residual: float = 0.0  # relative, and above tol only if the solver ran out of steps
    singular: bool = False


OnStep = Callable[[Callable[[], Solution]], bool]
"""Takes a function that gives the solution so far. True stops the solver."""


def whole_matrix(samples: Encoding, resources: Resources, copies: int = 1) -> Array:
    """The Gram matrix for an exact method that needs room for `copies` of it."""
    size = len(samples)
    try:
        resources.require_matrix(size, size * copies)
    except MemoryError:
        raise MemoryError(
            f"The exact method needs {8 * copies * size**2 / 1e9:,.1f} GB for the {size:,} x "
            f"{size:,} Gram matrix, which is more than there is. Set n_centers, to 2000 for "
            "example, or use Nystroem or PivotedCholesky in front of a linear model."
        ) from None
    return evaluate.training_matrix(samples, resources)


def centre_matrix(matrix: Array) -> Array:
    """Centre a Gram matrix's samples in feature space, and return the column means that it had."""
    means = matrix.mean(axis=0)
    matrix -= means
    matrix -= (means - means.mean())[:, None]
    return means


def shifted_cholesky(matrix: Array, shift: float) -> Array | None:
    """Overwrite a symmetric matrix with L, where L Lᵀ = matrix + shift I, if that is definite."""
    matrix.flat[:: len(matrix) + 1] += shift
    diagonal = matrix.diagonal().copy()
    lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failed or (lower.diagonal() ** 2 < 16 * _EPS * diagonal).any() else lower


def _solve_shifted(
    make: Callable[[], Array], right: Array, alphas: Array, reuse: bool
) -> tuple[Array, bool]:
    """Solve (A + alphas[j] I) x = right[:, j]; by least squares, and saying so, if singular."""
    out, singular = np.empty(right.shape), False
    kept = make() if reuse else None
    for alpha in np.unique(alphas):
        own = alphas == alpha
        if (lower := shifted_cholesky(make() if kept is None else kept.copy(), alpha)) is not None:
            out[:, own] = lapack.dpotrs(lower, right[:, own], lower=True)[0]
            continue
        singular = True
        values, vectors = linalg.eigh(make() if kept is None else kept, check_finite=False)
        values += alpha
        values[np.abs(values) <= len(values) * _EPS * np.abs(values).max()] = np.inf
        out[:, own] = vectors @ (vectors.T @ right[:, own] / values[:, None])
    return out, singular


def solve_exact(
    samples: Encoding, targets: Array, weights: Array, alphas: Array, resources: Resources
) -> Solution:
    """Minimise Σ_i weights_i (y_i − f(x_i))² + alpha ‖f‖² for each column of targets."""
    roots = np.sqrt(weights)[:, None]
    several = len(np.unique(alphas)) > 1

    def make() -> Array:
        matrix = whole_matrix(samples, resources, 1 + several)
        if (weights != 1).any():
            matrix *= roots
            matrix *= roots.T
        return matrix

    solution, singular = _solve_shifted(make, roots * targets, alphas, several)
    return Solution(roots * solution, singular=singular)


def solve_directly(
    samples: Encoding, targets: Array, weights: Array, alphas: Array, basis: Basis
) -> Solution:
    """Minimise the same over the span of the centres: (Fᵀ D F + alpha I) w = Fᵀ D y."""
    if not len(basis):
        return Solution(np.empty((0, targets.shape[1])))
    second, cross = basis.moments(samples, weights, targets)
    solution, singular = _solve_shifted(second.copy, cross, alphas, False)
    return Solution(basis.whitening @ solution, singular=singular)


def _sketch(
    weights: Array, size: float, centers: Array, rng: np.random.RandomState
) -> tuple[Array, Array]:
    """A few samples, with weights under which sums over them estimate sums over all.

    Every centre is among them, since an isolated one is all the data in its own direction.
    """
    chances = np.minimum(size * weights / weights.sum(), 1)
    chances[centers] = 1
    ids = np.flatnonzero(rng.random_sample(len(weights)) < chances)
    return ids, weights[ids] / chances[ids]


def _preconditioner(second: Array, alpha: float) -> Array:
    """(second + alpha I)⁻¹, with the shift raised as far as rounding requires."""
    shift = max(alpha, _EPS * np.trace(second))
    while (lower := shifted_cholesky(second.copy(), shift)) is None:
        shift *= 10
    inverse = np.tril(lapack.dpotri(lower, lower=True, overwrite_c=True)[0])
    return np.ascontiguousarray(inverse + np.tril(inverse, -1).T)


def solve_on_centers(
    samples: Encoding,
    targets: Array,
    weights: Array,
    alphas: Array,
    basis: Basis,
    tol: float,
    max_iter: int,
    rng: np.random.RandomState,
    on_step: OnStep,
) -> Solution:
    """Solve what `solve_directly` does, without forming Fᵀ D F where that is quicker.

    As in Falkon (Rudi, Carratino and Rosasco), conjugate gradients run on products with tiles of
    kernel values. Falkon estimates Fᵀ D F for its preconditioner from the centres alone; a few
    times as many samples cost little more and save most of the passes.
    """
    n_outputs = targets.shape[1]
    # With few samples, a costly kernel or many outputs, forming Fᵀ D F in one pass is quicker.
    # Costs are counted in samples added to that matrix.
    one_pass = len(samples) * basis.pass_cost(samples, n_outputs) / basis.moments_cost(samples)
    size = max(_SKETCH * len(basis), _SKETCH_PASSES * one_pass)
    quicker = len(samples) <= len(basis) + size + _TYPICAL_PASSES * one_pass
    # The cost of a kernel that runs outside our threads is only a guess.
    if quicker or not samples.trusted or not len(basis):
        return solve_directly(samples, targets, weights, alphas, basis)

    ids, shares = _sketch(weights, size, basis.ids, rng)
    units = np.maximum(targets.max(axis=0), -targets.min(axis=0))
    units[units == 0] = 1
    one = passes(basis.columns, samples, weights, basis.resources)

    def run(vectors: Array, with_targets: bool) -> Array:
        return one(vectors, targets / units if with_targets else None)

    # Outliers that the sketch missed can slow the iterations. Giving up on them once they have
    # cost as much as the direct solution keeps the total within about twice that.
    limits = (tol, min(max_iter, math.ceil(len(samples) / one_pass)))
    found = iterate_on_centers(
        run, samples.take(ids), shares, units, alphas, basis, *limits, on_step
    )
    if found.residual > tol and found.n_iter < max_iter:
        direct = solve_directly(samples, targets, weights, alphas, basis)
        return direct._replace(n_iter=found.n_iter + 1)
    return found


def iterate_on_centers(
    run: Callable[[Array, bool], Array],
    sketch: Encoding,
    shares: Array,
    units: Array,
    alphas: Array,
    basis: Basis,
    tol: float,
    max_iter: int,
    on_step: OnStep,
) -> Solution:
    """Conjugate gradients on `run(V, with_targets)`, a pass over the data as in `passes`.

    The targets are to be divided by `units`, which keeps squared norms in range. Sums over the
    `sketch`, weighted by `shares`, estimate those over the data.
    """
    second = basis.moments(sketch, shares, np.empty((len(sketch), 0))).second
    inverses = [(alphas == alpha, _preconditioner(second, alpha)) for alpha in np.unique(alphas)]
    del second
    forward = np.ascontiguousarray(basis.whitening)
    backward = np.ascontiguousarray(basis.whitening.T)

    def times(matrix: Array, vectors: Array) -> Array:
        return times_transposed(matrix, np.ascontiguousarray(vectors)).T

    def apply(vectors: Array) -> Array:
        through_data = times(backward, run(times(forward, vectors), False))
        return through_data + alphas[:, None] * vectors

    def precondition(vectors: Array) -> Array:
        out = np.empty(vectors.shape)
        for own, inverse in inverses:
            out[own] = times(inverse, vectors[own])
        return out

    def coefficients() -> Array:
        return np.ascontiguousarray(times(forward, systems.solution).T * units)

    right = -times(backward, run(np.zeros((len(units), len(basis))), True))
    systems, first, left = RowSystems(apply, precondition, right), *np.zeros((2, len(right)))

    def unsolved(n_iter: int, sizes: Array, _: Array) -> Array:
        """Until the preconditioned residual has shrunk by `tol`, or `on_step` asks to stop."""
        if not n_iter:
            first[:] = sizes
        stop = n_iter and on_step(lambda: Solution(coefficients(), n_iter))
        left[:] = 0.0 if stop else np.sqrt(np.maximum(sizes, 0) / np.where(first > 0, first, 1))
        return left > tol

    n_iter = conjugate_gradients(systems, max_iter, unsolved, len(right))
    residual = float(left.max(where=left > tol, initial=0.0))
    return Solution(coefficients(), max(n_iter, 1), residual)
