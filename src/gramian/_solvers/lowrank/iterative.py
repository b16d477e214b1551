"""Solving (K + diag(noise)) x = b by products with K, in memory that is linear in its size."""

from collections.abc import Callable

import numpy as np

from gramian._gram import FINEST_SHARE, Encoding, FastGram, GramOperator, diagonal
from gramian._linalg import RowSystems, conjugate_gradients
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank.preconditioner import Preconditioner
from gramian._solvers.lowrank.ridge import OnStep, Solution

# Errors of e in K's entries move its eigenvalues by n e at the very worst, and mostly by a hundredth
# of that. While they move by less than the noise, each correction gains digits.
_SHARE_OF_NOISE = 1.0
_COARSEST_SHARE = 1e-6
# A right side is measured from its mean, unless it varies by less than this share of its size.
_LEAST_VARIATION = 1e-4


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
        self._scale = float(np.abs(diagonal(samples)).max())
        error = min(_SHARE_OF_NOISE / (1 / self.noise).sum(), _COARSEST_SHARE * self._scale)
        self.gram = FastGram(samples, max(error, FINEST_SHARE * self._scale), resources)
        self._finer = self.gram
        # Samples count in proportion to their precision, as in the objective.
        self._shares = self.noise.min() / self.noise
        self._shares /= self._shares.sum()

    def _sizes(self, vectors: Array) -> Array:
        return np.sqrt(np.einsum("ji,ji,i->j", vectors, vectors, self._shares))

    def _residual(self, right: Array, solution: Array, allowed: Array) -> Array:
        """b − (K + diag(noise)) x, within the allowed errors."""
        with np.errstate(divide="ignore"):
            error = float((allowed / np.abs(solution).sum(axis=1)).min())
        if (error := max(error, FINEST_SHARE * self._scale)) < self._finer.error:
            self._finer = FastGram(self.samples, error / 2, self.resources, n_products=2)
        image = self._finer.product(np.arange(len(self.noise)), solution.T).T
        return np.ascontiguousarray(right - image - self.noise * solution)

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

        def result(rows: Array, steps: int, left: float = 0.0) -> Solution:
            return Solution(np.ascontiguousarray(rows.T * units), max(steps, 1), left)

        def unsolved(steps: int, systems: RowSystems) -> Array:
            nonlocal stopped
            if steps and on_step:
                stopped = on_step(lambda: result(solution + systems.solution, n_iter + steps))
            return (self._sizes(systems.residual) > tol / 2 * scales) & (not stopped)

        left = np.inf
        while True:
            limit = max_iter - n_iter
            change, steps = solve_with_noise(
                self.gram, self.noise, self.precondition, residual, limit, unsolved
            )
            solution, n_iter = solution + change, n_iter + steps
            if stopped:
                return result(solution, n_iter)
            residual = self._residual(right, solution, tol / 4 * scales)
            before, left = left, float((self._sizes(residual) / scales).max()) + tol / 4
            if left <= tol:
                return result(solution, n_iter)
            if n_iter >= max_iter or not left < before / 2:
                return result(solution, n_iter, left if np.isfinite(left) else np.inf)
