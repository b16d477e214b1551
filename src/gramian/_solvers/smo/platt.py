"""Probabilities from decision values."""

import numpy as np
from scipy.special import expit

from gramian._runtime import Array

# The flattest sigmoid allowed, in log-odds over the range of the decision values.
_LEAST_SLOPE = 1e-3
_SMALLEST_PROBABILITY = 1e-7


def fit_sigmoid(decisions: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """Fit P(positive) = 1 / (1 + exp(A f + B)) to targets between 0 and 1, with A < 0.

    Held-out decisions on small or noisy data can point the wrong way by chance. The bound on A
    then gives nearly flat probabilities instead of inverted ones.
    """
    shares = weights / weights.sum()
    # With a small C, the decisions differ only in the late digits of the intercept.
    centre, size = float(shares @ decisions), max(float(np.abs(decisions).max()), 1.0)
    scale = float(np.abs(decisions - centre).max())
    f = (decisions - centre) / scale if scale > 1e-14 * abs(centre) else np.zeros(len(decisions))

    def loss(slope: float, offset: float) -> float:
        z = slope * f + offset
        return float((shares * (np.logaddexp(0, z) - targets * z)).sum())

    rate = (shares * targets).sum()
    slope, offset = 0.0, float(np.log(rate / (1 - rate)))
    flat = (-_LEAST_SLOPE / size, _LEAST_SLOPE / size * centre - offset)
    value = loss(slope, offset)
    for _ in range(100):
        p = expit(slope * f + offset)
        residual, curvature = shares * (p - targets), shares * p * (1 - p)
        g1, g2 = (residual * f).sum(), residual.sum()
        h11, h12, h22 = (curvature * f * f).sum(), (curvature * f).sum(), curvature.sum()
        determinant = (h11 + 1e-12) * (h22 + 1e-12) - h12 * h12
        d1 = (h12 * g2 - (h22 + 1e-12) * g1) / determinant
        d2 = (h12 * g1 - (h11 + 1e-12) * g2) / determinant
        promised = -(g1 * d1 + g2 * d2)
        if promised < 1e-13:
            slope, offset = slope + d1, offset + d2
            break
        step = 1.0
        while (trial := loss(slope + step * d1, offset + step * d2)) > value and step > 1e-10:
            step /= 2
        slope, offset, value = slope + step * d1, offset + step * d2, trial
    return (-slope / scale, slope / scale * centre - offset) if slope > _LEAST_SLOPE else flat


def couple(log_odds: Array, n_classes: int) -> Array:
    """Class probabilities from the log-odds of i against j, for each i < j.

    This is the second method of Wu, Lin and Weng (JMLR 5, 2004), solved exactly.
    """
    if n_classes == 2:
        return expit(log_odds * [1, -1])
    pairwise = expit(log_odds)
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(pairwise), n_classes, n_classes))
    wins[:, first, second] = np.clip(pairwise, _SMALLEST_PROBABILITY, 1 - _SMALLEST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    # Adding 1 everywhere leaves the minimiser on the simplex alone and makes the matrix regular.
    system = 1 - wins * wins.transpose(0, 2, 1)
    classes = np.arange(n_classes)
    system[:, classes, classes] += (wins**2).sum(axis=1)
    solution = np.linalg.solve(system, np.ones((len(pairwise), n_classes, 1)))[:, :, 0]
    solution = np.maximum(solution, _SMALLEST_PROBABILITY**2)
    return solution / solution.sum(axis=1, keepdims=True)


def favour(probabilities: Array, winners: Array) -> Array:
    """Make each row's winner the most probable class, by the smallest change that does.

    Only models that were saved in format 1 do this, so that they predict as they did.
    """
    rows = np.arange(len(winners))
    own = probabilities[rows, winners]
    others = probabilities.copy()
    others[rows, winners] = -1
    wrong = others.max(axis=1) >= own
    if not wrong.any():
        return probabilities
    own, others, winners = own[wrong], others[wrong], winners[wrong]
    # The winner is levelled with as many of the classes above it as it takes.
    ranked = np.column_stack([own, -np.sort(-others, axis=1)[:, :-1]])
    level = (ranked.cumsum(axis=1) / np.arange(1, ranked.shape[1] + 1)).max(axis=1)
    mended = np.minimum(others, level[:, None])
    # A lead that grows with the old probability keeps the samples in their order.
    mended[np.arange(len(own)), winners] = level + 1e-9 * (own + 1e-3)
    probabilities = probabilities.copy()
    probabilities[wrong] = mended / mended.sum(axis=1, keepdims=True)
    return probabilities
