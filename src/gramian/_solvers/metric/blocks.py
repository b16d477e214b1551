"""Leave-one-out predictions within a block of rows, and the gradient of a loss on them."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import element, fma, maximum, minimum, simd
from gramian._gram import Form, Squared, Vectors
from gramian._runtime import Array, borrowing
from gramian._solvers.metric.inverse import PANEL, add_product, invert, mirror
from gramian._solvers.metric.metric import DECAY

CONSTANT = 1.0
"""The kernel's constant term, which stands for an intercept."""

_SQUARES = Form(Squared())
# So much of the kernel's diagonal is always noise, which keeps matrices well within float64.
_FLOOR = 1e-8


def ridge_of(shares: Array, noise: float, weights: Array) -> Array:
    """What is added to the kernel's diagonal."""
    return noise / np.maximum(weights, 1e-15) + _FLOOR * (CONSTANT + shares.sum())


class Gradient(NamedTuple):
    along: Array  # by u, (rows, features)
    across: Array  # by v
    logs: Array  # by the logarithms of the four shares and of the noise


def _matrix(size: int) -> Array:
    # The spare columns keep a column's entries out of each other's cache sets.
    stride = size + simd.DOUBLE_LANES
    return simd.aligned_zeros(size * stride, np.float64).reshape(size, stride)


class Block:
    """Room for the work on `size` rows, a multiple of `DOUBLE_LANES`, in one thread.

    If errors are `one_sided`, a prediction beyond its target, as seen from 0, counts as right.
    """

    def __init__(self, size: int, n_outputs: int, one_sided: bool) -> None:
        self.size, self.n_outputs, self.one_sided = size, n_outputs, one_sided
        self.decays, self.squares = np.empty((2, size, size))
        self.inverse, self.first, self.second = (_matrix(size) for _ in range(3))

    def _solve(self, right: Array) -> Array:
        """K⁻¹ right"""
        width = -(-self.n_outputs // PANEL) * PANEL
        padded, out = np.zeros((self.size, width)), np.zeros((width, self.size))
        padded[:, : self.n_outputs] = right
        add_product(out, padded, self.inverse, self.size, False)
        return out[: self.n_outputs].T

    def fit(
        self, coordinates: Array, shares: Array, noise: float, targets: Array, weights: Array
    ) -> tuple[float, float]:
        """Return the weighted sum of squared leave-one-out residuals, and the sum of yᵀ K⁻¹ y."""
        self.halves, self.shares = np.hsplit(coordinates, 2), shares
        self.noise, self.weights = noise, weights
        outs = (self.decays, self.squares)
        for form, half, out in zip((DECAY, _SQUARES), self.halves, outs, strict=True):
            rows = Vectors.from_rows(None, form, np.array(half, order="C"), half.shape[1])
            rows.index()(rows, out)
        _assemble(*outs, shares, ridge_of(shares, noise, weights), self.inverse)
        invert(self.inverse, self.first)
        self.precisions = self.inverse.diagonal()[:, None].copy()
        self.dual = self._solve(targets)
        self.residuals = self.dual / self.precisions
        if self.one_sided:
            self.residuals *= self.residuals * targets > 0
        return (weights[:, None] * self.residuals**2).sum(), (self.dual * targets).sum()

    def gradient(self, on_errors: float, on_likelihood: float, scale: float) -> Gradient:
        """That of half the last `fit`'s first sum and of its negative log-likelihood, so weighted.

        The likelihood is that of one output, whose covariance is `scale` K. A row's weight w is the
        power of its own factor, which adds (w − 1) / 2 log noise.

        With P = K⁻¹ and α = P y, a residual is α_i / P_ii, and dP = −P dK P (Rasmussen and
        Williams, Gaussian Processes for Machine Learning, section 5.4.2).
        """
        size, by_kernel, dual = self.size, self.first, self.dual
        pulls = on_errors * self.weights[:, None] * self.residuals / self.precisions
        through = -0.5 * self._solve(pulls) - 0.25 * on_likelihood / scale * dual
        np.multiply(self.inverse, 0.5 * on_likelihood, out=by_kernel)
        factors = (pulls * self.residuals).sum(axis=1, keepdims=True)
        np.multiply(self.inverse, factors, out=self.second)
        add_product(by_kernel, self.second, self.inverse, size, True)
        left, right = np.hstack([through, dual]), np.hstack([dual, through])
        add_product(by_kernel, left.T.copy(), right.T.copy(), size, True)
        mirror(by_kernel)

        logs, floor = np.empty(5), ridge_of(self.shares, 0.0, self.weights)
        logs[4] = (
            by_kernel.diagonal() * (ridge_of(self.shares, self.noise, self.weights) - floor)
        ).sum()
        logs[4] += 0.5 * on_likelihood * (self.weights - 1).sum()
        _to_distances(self.decays, self.squares, self.shares, by_kernel, self.second, logs)
        logs[:4] *= self.shares
        # Scaled so far up, any difference that matters is cut to its sign.
        along, across = np.array(self.halves[0].T * 1e12, order="C"), self.halves[1].T.copy()
        found = np.empty((2, *along.shape))
        _pull(by_kernel, along, True, found[0])
        _pull(self.second, across, False, found[1])
        return Gradient(found[0].T, found[1].T, logs)


@borrowing
def _assemble(decays: Array, squares: Array, shares: Array, noise: Array, out: Array) -> None:
    """The upper triangle of the kernel matrix, with the noise on its diagonal."""
    size, step = len(out), simd.DOUBLE_LANES
    a, b, c = shares[1] + shares[2] + shares[3], shares[2] + shares[3], shares[3] / 3
    for i in range(size):
        for j in range(i - i % step, size, step):
            t = simd.sqrt(simd.load(squares, i * size + j))
            value = fma(simd.load(decays, i * size + j), shares[0], CONSTANT)
            value = fma(fma(fma(t, c, b), t, a), simd.exp(0.0 - t), value)
            simd.store(out, i * out.shape[1] + j, value)
        out[i, i] += noise[i]


@borrowing
def _to_distances(
    decays: Array, squares: Array, shares: Array, first: Array, second: Array, by_shares: Array
) -> None:
    """Turn the derivatives by kernel values in `first` into those by distances.

    `first` gets those by the ℓ₁ distances, and `second` those by half the squared ℓ₂ distances.
    Each is doubled, since a pair's distance stands in the matrix twice.
    """
    size = len(first)
    s0 = s1 = s2 = s3 = simd.splat(first, 0.0)
    for i in range(size):
        for j in range(0, size, simd.DOUBLE_LANES):
            at = i * first.shape[1] + j
            t, slope = simd.sqrt(simd.load(squares, i * size + j)), simd.load(first, at)
            along, across = slope * simd.load(decays, i * size + j), slope * simd.exp(0.0 - t)
            s0, s1, s2, s3 = s0 + along, s1 + across, fma(across, t, s2), fma(across * t, t, s3)
            steepness = shares[1] / maximum(t, 1e-9) + fma(t + 1.0, shares[3] / 3, shares[2])
            simd.store(first, at, along * (-2 * shares[0]))
            simd.store(second, at, across * steepness * -2.0)
    by_shares[0], by_shares[1] = simd.total(s0), simd.total(s1)
    by_shares[2] = by_shares[1] + simd.total(s2)
    by_shares[3] = by_shares[2] + simd.total(s3) / 3


@borrowing
def _pull(pairs: Array, columns: Array, signs: bool, out: Array) -> None:
    """out[k, i] = Σ_j pairs[j, i] (columns[k, i] − columns[k, j]), cut to ±1 for `signs`."""
    n_features, size = columns.shape
    for i in range(0, size, simd.DOUBLE_LANES):
        for k in range(0, n_features, 2):
            first, second = k * size, min(k + 1, n_features - 1) * size
            x0, x1 = simd.load(columns, first + i), simd.load(columns, second + i)
            s0 = s1 = simd.splat(out, 0.0)
            for j in range(size):
                pair = simd.load(pairs, j * pairs.shape[1] + i)
                d0, d1 = x0 - element(columns, first + j), x1 - element(columns, second + j)
                if signs:
                    d0, d1 = maximum(minimum(d0, 1.0), -1.0), maximum(minimum(d1, 1.0), -1.0)
                s0, s1 = fma(pair, d0, s0), fma(pair, d1, s1)
            simd.store(out, first + i, s0)
            simd.store(out, second + i, s1)
