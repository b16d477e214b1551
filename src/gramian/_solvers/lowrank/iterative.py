"""Solving (K + diag(noise)) x = b by products with K, in memory that is linear in its size."""

import math
from collections.abc import Callable

import numpy as np

from gramian._gram import (
    Encoding,
    FastGram,
    GramOperator,
    Projection,
    diagonal,
    fast_product,
    finest_error,
    has_fast_sums,
)
from gramian._linalg import RowSystems, conjugate_gradients
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank.preconditioner import Preconditioner
from gramian._solvers.lowrank.ridge import OnStep, Solution, solve_exact

# Errors of e in K's entries move its eigenvalues by n e at the very worst, and mostly by far
# less. While they move by less than the noise, each correction gains digits.
_SHARE_OF_NOISE = 1.0
_COARSEST_SHARE = 1e-6
# A right side is measured from its mean, unless it varies by less than this share of its size.
_LEAST_VARIATION = 1e-4
# Rough nanoseconds for each sample: of all steps on one output, and of a factorisation over n².
_OUTPUT_COST, _CHOLESKY_COST = 1.5e5, 0.008
# If so many steps gain less than half of the digits, a preconditioner of more effort is quicker.
_PATIENCE, _MORE_EFFORT = 40, 4

MANY_SAMPLES = 10_000
"""From here on, ridge regression trades the digits beyond its tolerance for fast sums."""


def solve_with_noise(
    gram: GramOperator,
    noise: Array,
    precondition: Callable[[Array], Array],
    right: Array,
    max_iter: int,
    unsolved: Callable[[int, RowSystems], Array],
) -> tuple[Array, int]:
    """Conjugate gradients for each row of `right`, while `unsolved(n_iter, systems)` marks it.

    `gram` must take weights with several columns. Returns the solutions and the number of steps.
    """
    ids = np.arange(len(gram))

    def apply(vectors: Array) -> Array:
        return np.ascontiguousarray(gram.product(ids, vectors.T).T) + noise * vectors

    systems = RowSystems(apply, precondition, right)
    n_iter = conjugate_gradients(
        systems, max_iter, lambda at, *_: unsolved(at, systems), len(right)
    )
    return systems.solution, n_iter


class NoisySystem:
    """K + diag(noise), for positive noise, prepared for any number of solves.

    The iterations use fast sums where those pay. Their error is magnified by a small noise, so the
    residual is then computed again with finer sums, and corrected until it meets the tolerance.
    """

    def __init__(self, samples: Encoding, noise: Array | float, resources: Resources) -> None:
        self.samples, self.resources = samples, resources
        self.noise = np.broadcast_to(np.asarray(noise, np.float64), len(samples))
        self.precondition = Preconditioner(samples, self.noise, resources)
        room = _MORE_EFFORT * self.precondition.peak_bytes < resources.memory_bytes / 3
        self._can_improve = room and has_fast_sums(samples)
        coarsest = _COARSEST_SHARE * float(np.abs(diagonal(samples)).max())
        error = min(_SHARE_OF_NOISE / (1 / self.noise).sum(), coarsest)
        self.gram = FastGram(samples, max(error, finest_error(samples)), resources)
        # Samples count in proportion to their precision, as in the objective.
        self._shares = self.noise.min() / self.noise
        self._shares /= self._shares.sum()

    def _sizes(self, vectors: Array) -> Array:
        return np.sqrt(np.einsum("ji,ji,i->j", vectors, vectors, self._shares))

    def _residual(self, right: Array, solution: Array, allowed: Array) -> Array:
        """b − (K + diag(noise)) x, within the allowed errors."""
        samples, weights = self.samples, np.ascontiguousarray(solution.T)
        image: Array | None
        if (self.gram.error * np.abs(solution).sum(axis=1) <= allowed).all():
            image = self.gram.product(np.arange(len(samples)), weights)
        elif (image := fast_product(samples, samples, weights, allowed, self.resources)) is None:
            image = Projection(samples, weights)(samples, self.resources)
        return np.ascontiguousarray(right - image.T - self.noise * solution)

    def solve(
        self, right: Array, tol: float, max_iter: int, on_step: OnStep | None = None
    ) -> Solution:
        """Solve for each column, until its residual is `tol` times its standard deviation."""
        # These keep squares in range.
        units = np.maximum(right.max(axis=0), -right.min(axis=0))
        units[units == 0] = 1
        right = np.ascontiguousarray((right / units).T)
        variation = self._sizes(right - np.einsum("ji,i->j", right, self._shares)[:, None])
        scales = np.maximum(variation, _LEAST_VARIATION * self._sizes(right))
        scales[scales == 0] = 1
        solution, residual, n_iter, stopped = np.zeros(right.shape), right, 0, False
        slow = False

        def result(rows: Array, steps: int, left: float = 0.0) -> Solution:
            return Solution(np.ascontiguousarray(rows.T * units), max(steps, 1), left)

        def unsolved(steps: int, systems: RowSystems) -> Array:
            nonlocal stopped, slow
            if steps and on_step:
                stopped = on_step(lambda: result(solution + systems.solution, n_iter + steps))
            sizes = self._sizes(systems.residual) / scales
            slow = self._can_improve and steps == _PATIENCE and sizes.max() > math.sqrt(tol)
            return (sizes > tol / 2) & (not (stopped or slow))

        left = float((self._sizes(right) / scales).max())
        while left + tol / 4 > tol and n_iter < max_iter:
            change, steps = solve_with_noise(
                self.gram, self.noise, self.precondition, residual, max_iter - n_iter, unsolved
            )
            n_iter += steps
            if stopped:
                return result(solution + change, n_iter)
            trial = solution + change
            after = self._residual(right, trial, tol / 4 * scales)
            before, reached = left, float((self._sizes(after) / scales).max())
            # A residual can grow while the error falls, so unfinished steps are kept regardless.
            if reached < left or slow or n_iter == max_iter:
                solution, residual, left = trial, after, reached
            if slow and n_iter < max_iter:
                self._can_improve = False
                del self.precondition
                self.precondition = Preconditioner(
                    self.samples, self.noise, self.resources, _MORE_EFFORT
                )
            elif not reached < max(before / 2, 0.75 * tol):
                if not self.gram.error or n_iter == max_iter:
                    break
                self.gram = FastGram(self.samples, 0.0, self.resources)
        return result(solution, n_iter, 0.0 if left + tol / 4 <= tol else left + tol / 4)


def solve_on_samples(
    samples: Encoding,
    targets: Array,
    weights: Array,
    alphas: Array,
    tol: float,
    max_iter: int,
    on_step: OnStep,
    resources: Resources,
) -> Solution:
    """Solve what `solve_exact` does: but to `tol` and with fast sums where that is quicker."""
    size, distinct = len(samples), np.unique(alphas)
    fits = 8.0 * size**2 * min(len(distinct), 2) <= resources.memory_bytes
    quicker = len(alphas) * _OUTPUT_COST < len(distinct) * size**2 * _CHOLESKY_COST
    if (
        size < MANY_SAMPLES
        or not distinct[0]
        or (fits and not quicker)
        or not has_fast_sums(samples)
    ):
        return solve_exact(samples, targets, weights, alphas, resources)
    so_far, stopped = Solution(np.zeros(targets.shape), 0), False

    def joined(part: Solution) -> Solution:
        coefficients = so_far.coefficients.copy()
        coefficients[:, own] = part.coefficients
        return Solution(
            coefficients, so_far.n_iter + part.n_iter, max(so_far.residual, part.residual)
        )

    def step(current: Callable[[], Solution]) -> bool:
        nonlocal stopped
        stopped = on_step(lambda: joined(current()))
        return stopped

    for alpha in distinct:
        own, system = alphas == alpha, NoisySystem(samples, alpha / weights, resources)
        # Giving up once the steps have cost as much as a factorisation keeps within twice its time.
        affordable = size**3 * _CHOLESKY_COST / ((system.gram.cost + size) * np.count_nonzero(own))
        limit = min(max_iter, math.ceil(affordable)) if fits else max_iter
        if not (failed := system.precondition.indefinite):
            so_far = joined(system.solve(targets[:, own], tol, limit, step))
        del system
        if failed or (so_far.residual and fits):
            return solve_exact(samples, targets, weights, alphas, resources)
        if stopped:
            break
    return so_far
