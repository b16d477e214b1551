"""Steps for the kernel weights θ of ℓp-norm multiple kernel learning.

J(θ), the optimal objective of the machines on Σ_j θ_j K_j, is convex. Its gradient is −½ times
the energies cᵀ K_j c of the optimal coefficients c.
"""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._runtime import Array
from gramian._solvers.smo import factorise

_INTERIOR_STEPS = 60
_LEAST_DAMPING = 1e-8


def norm(values: Array, p: float) -> float:
    """The ℓp norm of values that aren't negative, without overflow for a huge p."""
    largest = float(values.max())
    if largest == 0 or p == math.inf:
        return largest
    return largest * float(((values / largest) ** p).sum()) ** (1 / p)


def conjugate(p: float) -> float:
    return math.inf if p == 1 else 1.0 if p == math.inf else p / (p - 1)


def closed_form(weights: Array, energies: Array, p: float) -> Array:
    """The best weights for fixed w_j, whose norms are θ_j √energy_j (Kloft et al., JMLR 2011)."""
    powers = (weights * np.sqrt(energies)) ** (2 / (p + 1))
    return powers / norm(powers, p) if powers.any() else weights


def curvature(block: Array, outputs: Array, n_free: int, ridge: Array) -> Array:
    """One machine's share of J's Hessian, Gᵀ K⁻¹ G on its free samples, with their sum fixed.

    `block` is K and `outputs` has the rows K_j c, on some of the `n_free` samples. Those left out
    are taken to add as much each as the last quarter did, which if anything is too much.
    """
    size, n_kernels = len(block) - 1, len(outputs)
    # Factorising K with G beside it leaves R⁻ᵀ G there.
    system = np.zeros((size + n_kernels, simd.padded(size + n_kernels)))
    rows = block[1:].astype(np.float64) - block[0]
    system[:size, :size] = rows[:, 1:] - rows[:, :1]
    system[:size, size : size + n_kernels] = (outputs[:, 1:] - outputs[:, :1]).T
    system[np.diag_indices(len(system))] += np.append(ridge[1:], np.full(n_kernels, 1e300))
    if not factorise(system):
        return np.zeros((n_kernels, n_kernels))
    whitened = system[:size, size : size + n_kernels]
    last = max(size // 4, 1)
    whitened[-last:] *= math.sqrt(1 + (n_free - len(block)) / last)
    return np.einsum("ij,ik->jk", whitened, whitened)


def minimise_model(start: Array, pull: Array, hessian: Array, p: float) -> Array:
    """Minimise ½ dᵀ H d − pullᵀ d over θ = start + d >= 0, ‖θ‖_p = 1, by an interior point."""
    size = len(start)
    pull, hessian = pull / pull.max(), hessian / pull.max()
    weights = 0.9 * start + 0.1 * size ** (-1 / p)
    slacks, level = np.ones(size), 1.0
    system = np.zeros((size + 1, size + 1))
    for _ in range(_INTERIOR_STEPS):
        weights /= norm(weights, p)
        normal = weights ** (p - 1)
        residual = pull - hessian @ (weights - start) - level * normal
        barrier = float(weights @ slacks) / size
        if barrier < 1e-16 and np.abs(weights * (residual + slacks)).max() < 1e-13:
            break
        barrier = max(0.1 * barrier, 1e-18)
        bend = (max(level, 0) * (p - 1) * normal + slacks) / weights
        system[:size, :size] = hessian + np.diag(bend)
        system[:size, size] = system[size, :size] = normal
        step = np.linalg.solve(system, np.append(residual + barrier / weights, 0))
        shifts = (barrier - slacks * step[:size]) / weights - slacks
        length = 1 / max(1, -1.005 * min((step[:size] / weights).min(), (shifts / slacks).min()))
        weights += length * step[:size]
        slacks += length * shifts
        level += length * step[size]
    weights[(weights < slacks) & (weights < 1e-6 * weights.max())] = 0
    return weights / norm(weights, p)


class Point(NamedTuple):
    weights: Array
    energies: Array
    lower: float
    upper: float
    """Bounds on J: the machines' dual and primal values."""


class Newton:
    """Damped Newton steps on J, after Chapelle and Rakotomamonjy's second-order method.

    Unlike the closed form, they take a weight to exactly 0, and back.
    """

    def __init__(self, p: float) -> None:
        self.p = p
        self.damping = 0.3
        self.origin: Point | None = None
        self.retreated = False

    def retreat(self, now: Point) -> Array | None:
        """Learn from the last step, and give weights part of the way back if it went too far."""
        if (origin := self.origin) is None:
            return None
        step = now.weights - origin.weights
        before, after = (self._slope(point, step) for point in (origin, now))
        if before >= 0:
            return None
        if not self.retreated:
            # The curvature that the model lacked comes from variables that left their bounds.
            lacking = after / (self.metric * step**2).sum() + self.damping
            self.damping = np.clip(
                lacking, max(self.damping / 4, _LEAST_DAMPING), 10 * self.damping + 0.1
            )
        if now.lower <= origin.upper and (after < -3 * before or self.retreated):
            return None
        self.retreated = True
        weights = origin.weights + np.clip(before / min(before - after, before), 0.1, 0.5) * step
        return weights / norm(weights, self.p)

    def _slope(self, point: Point, step: Array) -> float:
        """J's derivative along the step, when the weights are kept on the unit sphere."""
        outward = (point.weights * point.energies).sum() * point.weights ** (self.p - 1)
        return float(((outward - point.energies) * step).sum()) / 2

    def advance(self, now: Point, hessian: Array) -> Array:
        self.origin, self.retreated = now, False
        sizes = np.abs(now.energies)
        self.metric = np.maximum(sizes, (now.weights * sizes).sum() / now.weights.sum())
        damped = hessian + np.diag(self.damping * self.metric)
        return minimise_model(now.weights, now.energies / 2, damped, self.p)
