"""The marginal likelihood of y ~ N(0, scale K + noise I), from the spectrum of K."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from gramian._runtime import Array

# A variance this far below another is as good as 0, or the other as good as infinite.
_NOTHING, _EVERYTHING = 1e-13, 1e8
# The least noise that is tried has no effect on the smallest eigenvalue either.
_BELOW_SMALLEST = 1e-6
# Targets that are all 0 would drive the scale to 0.
_LEAST_SCALE = 1e-200
_N_GRID = 200


class Evidence(NamedTuple):
    """For one target. K's spectrum may be partial. `lost_trace` is then the rest of its trace, and
    the value is Titsias's lower bound, which subtracts scale * lost_trace / (2 noise).
    """

    eigenvalues: Array  # the positive ones
    energies: Array  # the target's squared length along each eigenvector
    rest: float  # and outside their span
    lost_trace: float
    n_dimensions: int

    def __call__(self, noise: ArrayLike, scale: ArrayLike) -> Array:
        """The log likelihood, for numbers or for vectors of them."""
        noise, scale = np.asarray(noise), np.asarray(scale)
        with np.errstate(over="ignore"):
            variances = scale[..., None] * self.eigenvalues + noise[..., None]
            inside = (self.energies / variances + np.log(variances)).sum(axis=-1)
            outside = (self.rest + scale * self.lost_trace) / noise
        outside = outside + (self.n_dimensions - len(self.eigenvalues)) * np.log(noise)
        return -0.5 * (inside + outside + self.n_dimensions * np.log(2 * np.pi))

    def maximise(self, noise: float | None, scale: float | None) -> tuple[float, float]:
        """Fit whichever of the two is None, over a range that follows the target's size."""
        if noise is not None:
            return noise, scale or self._best_scale(noise)
        lowest = self._lowest_ratio()
        if scale is None:
            ratio = _argmax(self._at_ratio, lowest, _EVERYTHING * self._largest())
            scale = float(self._scale_at(np.asarray(ratio)))
            return ratio * scale, scale
        total = self.energies.sum() + self.rest
        least = min(lowest * scale, _NOTHING * total or np.inf)
        most = max(2 * total, _EVERYTHING * self._largest() * scale)
        return _argmax(lambda noises: self(noises, scale), least, most), scale

    def _largest(self) -> float:
        return max(self.eigenvalues.max(initial=0), self.lost_trace) or 1.0

    def _lowest_ratio(self) -> float:
        smallest = self.eigenvalues.min(initial=np.inf)
        lowest = min(_NOTHING * self._largest(), _BELOW_SMALLEST * smallest)
        # What K can't express measures the noise, unless it is just rounding, as for repeated rows.
        if self.rest > _NOTHING * self.energies.sum() > 0:
            return min(lowest, self.rest / self.n_dimensions / self._highest_scale())
        return lowest

    def _highest_scale(self) -> float:
        """Beyond this, the variance in every direction is more than the target has."""
        return 2 * (self.energies / self.eigenvalues).max(initial=0)

    def _scale_at(self, ratio: Array) -> Array:
        """Given noise / scale, the best scale has a closed form."""
        inside = (self.energies / (self.eigenvalues + ratio[..., None])).sum(axis=-1)
        return np.maximum((inside + self.rest / ratio) / self.n_dimensions, _LEAST_SCALE)

    def _at_ratio(self, ratio: Array) -> Array:
        scale = self._scale_at(ratio)
        return self(ratio * scale, scale)

    def _best_scale(self, noise: float) -> float:
        # `rest` adds a constant, which can drown the other terms. And where the noise can't grow to
        # take in the lost trace, the bound would shrink the scale, and every error bar, to hide it.
        within = self._replace(rest=0.0, lost_trace=0.0)
        least = noise / (_EVERYTHING * self._largest())
        most = max(self._highest_scale(), 2 * least)
        return _argmax(lambda scales: within(noise, scales), least, most)


def _argmax(function: Callable[[Array], Array], low: float, high: float) -> float:
    """A fine grid finds the highest of several maxima, which is then refined."""
    grid = np.linspace(np.log(low), np.log(high), _N_GRID)
    at = int(function(np.exp(grid)).argmax())
    # As a step from the grid's point, it is found to the same precision in any unit.
    bounds = grid[[max(at - 1, 0), min(at + 1, _N_GRID - 1)]] - grid[at]
    step = minimize_scalar(
        lambda step: -function(np.exp(grid[at] + step)), bounds=bounds, options={"xatol": 1e-8}
    ).x
    return float(np.exp(grid[at] + step))
