"""The posterior mean and the likelihood for many samples, by conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from gramian._arrays import inner
from gramian._gram import Encoding, diagonal, has_fast_sums
from gramian._linalg import RowSystems, conjugate_gradients
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import NoisySystem, Solution
from gramian._solvers.process.kriging import Kriging
from gramian._solvers.process.likelihood import NotDefiniteError

LEAST_NOISE = 1e-10
"""As a share of the prior variance. Below it, rounding would stall the iterations."""

# Relative to the targets' spread: what the iterations can reach, and the error of fast predictions.
_FINEST_TOL, _SHARE_OF_TOL = 1e-6, 0.01
# Even the coarser tolerance adds only a thousandth to the error of predictions.
_FINE, _COARSE, _COSTLY_SIZE = 0.01, 0.1, 20_000
_N_LANCZOS_STEPS = 6


class Solved(NamedTuple):
    kriging: Kriging
    coefficients: Array
    level: float
    misfit: float  # (y − level)ᵀ (K + ratio I)⁻¹ (y − level)
    log_determinant: float  # an estimate for that matrix, on the dimensions that count
    n_iter: int
    converged: bool


def _log_ratio(system: NoisySystem, n_steps: int) -> float:
    """log det of the system over its preconditioner, by Lanczos quadrature on one random vector.

    The ratio's eigenvalues lie around 1, so one vector leaves an error far below the value itself.
    """
    probe, seen = system.precondition.draw(np.random.RandomState(0)), []
    ids = np.arange(len(probe))

    def apply(vectors: Array) -> Array:
        return system.gram.product(ids, vectors.T).T + system.noise * vectors

    def unsolved(_: int, sizes: Array, falls: Array) -> Array:
        seen.append((sizes[0], falls[0]))
        return sizes > 1e-12 * seen[0][0]

    conjugate_gradients(RowSystems(apply, system.precondition, probe[None]), n_steps, unsolved, 1)
    sizes, falls = np.array(seen).T
    if len(seen) < 2 or (falls[1:] <= 0).any():
        return 0.0
    lengths, shares = falls[1:] / sizes[:-1], sizes[1:-1] / sizes[:-2]
    middle = 1 / lengths + np.append(0, shares / lengths[:-1])
    values, vectors = eigh_tridiagonal(middle, np.sqrt(shares) / lengths[:-1])
    return len(probe) * inner(vectors[0] ** 2, np.log(values))


def solve(
    samples: Encoding,
    target: Array,
    scale: float,
    noise: float,
    fit_mean: bool,
    limits: tuple[float | None, int],
    on_step: Callable[[Callable[[], Solved]], bool],
    resources: Resources,
) -> Solved:
    """Iterate until the residuals are `tol` times the typical error of a prediction."""
    (tol, max_iter), size = limits, len(samples)
    height = float(np.abs(diagonal(samples)).mean())
    ratio = max(noise / scale, LEAST_NOISE * height)
    costly = size > _COSTLY_SIZE and not has_fast_sums(samples)
    # Where steps are costly, more columns in the preconditioner save many of them.
    room = resources.with_cache(resources.cache_bytes * (1 + costly))
    system, tol = NoisySystem(samples, ratio, room), tol or (_COARSE if costly else _FINE)
    if system.precondition.indefinite:
        raise NotDefiniteError
    # Each pivot of the determinant is the variance of a sample, given the earlier ones.
    typical, spread = (
        np.sqrt(scale * np.exp(system.precondition.log_determinant / size)),
        target.std(),
    )
    share = max(tol * typical / max(spread, typical), _FINEST_TOL)
    # The level needs a solution for constants. Added to the target, they get its tolerance.
    offset = max(np.sqrt(scale * height), spread)
    right = np.column_stack([target, target + offset][: 1 + fit_mean])

    def finished(solution: Solution) -> Solved:
        coefficients, weights, precision, level = solution.coefficients[:, 0], np.empty(0), 0.0, 0.0
        parts = system.precondition
        log_determinant = parts.log_determinant
        if fit_mean:
            weights = (solution.coefficients[:, 1] - coefficients) / offset
            # An iterate may fall short of the least that the precision can be.
            precision = max(weights.sum(), 1 / (height + ratio))
            level = coefficients.sum() / precision
            coefficients = coefficients - level * weights
            log_determinant += np.log(precision / size)
        low_rank = parts.centers, parts.whitening, parts.root
        errors = float(precision), float(_SHARE_OF_TOL * share * spread)
        kriging, misfit = (
            Kriging(ratio, *low_rank, weights, *errors),
            inner(target - level, coefficients),
        )
        ending = solution.n_iter, not solution.residual
        return Solved(kriging, coefficients, level, misfit, log_determinant, *ending)

    stopped = False

    def step(current: Callable[[], Solution]) -> bool:
        nonlocal stopped
        stopped = on_step(lambda: finished(current()))
        return stopped

    solved = finished(system.solve(right, share, max_iter, step))
    excess = 0.0 if stopped else _log_ratio(system, min(solved.n_iter, _N_LANCZOS_STEPS))
    return solved._replace(log_determinant=solved.log_determinant + excess)
