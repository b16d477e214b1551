"""The marginal likelihood of y ~ N(0, scale K + noise I), from the spectrum of K."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from gramian._core.jit import Array

# The range searched for noise / scale, relative to the eigenvalues, and the grid over it.
_LOWEST, _HIGHEST = 1e-13, 1e8
_N_GRID = 200


class Evidence(NamedTuple):
    """K's spectrum may be partial. `lost_trace` is then the rest of its trace, and the value is
    Titsias's lower bound, which subtracts scale * lost_trace / (2 noise) for each output.
    """

    eigenvalues: Array
    energies: Array  # the targets' squared lengths along each eigenvector
    rest: float  # and outside their span
    lost_trace: float
    n_samples: int
    n_outputs: int

    def _fit_term(self, ratio: float) -> float:
        """yᵀ (K + ratio I)⁻¹ y"""
        return float((self.energies / (self.eigenvalues + ratio)).sum() + self.rest / ratio)

    def __call__(self, noise: float, scale: float) -> float:
        ratio = noise / scale
        complexity = (
            self.n_samples * np.log(2 * np.pi * noise)
            + np.log1p(self.eigenvalues / ratio).sum()
            + self.lost_trace / ratio
        )
        return float(-0.5 * (self._fit_term(ratio) / scale + self.n_outputs * complexity))

    def maximise(self, noise: float | None, scale: float | None) -> tuple[float, float]:
        """Fit whichever of the two is None.

        Given their ratio, the best scale has a closed form, so the search is always in one
        dimension. There a fine grid finds the highest of several maxima.
        """
        if noise is not None and scale is not None:
            return noise, scale

        def parameters(log_ratio: float) -> tuple[float, float]:
            ratio = float(np.exp(log_ratio))
            if noise is not None:
                return noise, noise / ratio
            # Targets that are all 0 would drive the scale to 0.
            best = scale or max(self._fit_term(ratio) / (self.n_samples * self.n_outputs), 1e-200)
            return best * ratio, best

        def loss(log_ratio: float) -> float:
            return -self(*parameters(log_ratio))

        largest = max(self.eigenvalues.max(initial=0), self.lost_trace) or 1.0
        highest = _HIGHEST * largest
        if scale is not None:
            # The noise may have to explain all of y, however small the given scale is.
            highest = max(highest, 2 * (self.energies.sum() + self.rest) / scale)
        grid = np.linspace(np.log(_LOWEST * largest), np.log(highest), _N_GRID)
        at = int(np.argmin([loss(point) for point in grid]))
        bounds = grid[max(at - 1, 0)], grid[min(at + 1, _N_GRID - 1)]
        return parameters(minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-8}).x)
