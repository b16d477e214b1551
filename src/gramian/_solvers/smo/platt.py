"""Probabilities from decision values."""

import numpy as np
from scipy.special import expit

from gramian._runtime import Array, borrowing, helper, jit

N_FOLDS = 5
# The flattest sigmoid allowed, in log-odds over the range of the decision values.
_LEAST_SLOPE = 1e-3
SMALLEST_PROBABILITY = 1e-7


def fit_sigmoid(decisions: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """Fit P(positive) = 1 / (1 + exp(A f + B)) to targets between 0 and 1, with A < 0.

    Held-out decisions on small or noisy data can point the wrong way by chance. The bound on A
    then gives nearly flat probabilities instead of inverted ones.
    """
    return sigmoid_of(*(np.array(values, float) for values in (decisions, targets, weights)))


@helper
def _expit(z: float) -> tuple[float, float]:
    """1 / (1 + exp(−z)), and exp(−|z|)."""
    small = np.exp(-abs(z))
    return (1.0 if z > 0 else small) / (1 + small), small


@borrowing
def sigmoid_of(decisions: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """`fit_sigmoid` on float64 arrays, by Newton's method."""
    total = centre = rate = scale = 0.0
    for v in range(weights.size):
        total += weights[v]
    for v in range(weights.size):
        centre += weights[v] / total * decisions[v]
        rate += weights[v] / total * targets[v]
    size = 1.0
    for v in range(weights.size):
        scale, size = max(scale, abs(decisions[v] - centre)), max(size, abs(decisions[v]))
    # With a small C, the decisions differ only in the late digits of the intercept.
    factor = 1 / scale if scale > 1e-14 * abs(centre) else 0.0

    slope, offset = 0.0, np.log(rate / (1 - rate))
    flat = (-_LEAST_SLOPE / size, _LEAST_SLOPE / size * centre - offset)
    least, step, d1, d2 = np.inf, 1.0, 0.0, 0.0
    for _ in range(1000):
        loss = g1 = g2 = h12 = 0.0
        h11 = h22 = 1e-12
        for v in range(weights.size):
            f, share = (decisions[v] - centre) * factor, weights[v] / total
            z = (slope + step * d1) * f + offset + step * d2
            p, small = _expit(z)
            loss += share * (max(z, 0.0) + np.log1p(small) - targets[v] * z)
            residual, curvature = share * (p - targets[v]), share * p * (1 - p)
            g1, g2 = g1 + residual * f, g2 + residual
            h11, h12, h22 = h11 + curvature * f * f, h12 + curvature * f, h22 + curvature
        if loss > least and step > 1e-10:
            step /= 2
            continue
        slope, offset, least, step = slope + step * d1, offset + step * d2, loss, 1.0
        determinant = h11 * h22 - h12 * h12
        d1, d2 = (h12 * g2 - h22 * g1) / determinant, (h12 * g1 - h11 * g2) / determinant
        if -(g1 * d1 + g2 * d2) < 1e-13:
            slope, offset = slope + d1, offset + d2
            break
    return (-slope / scale, slope / scale * centre - offset) if slope > _LEAST_SLOPE else flat


@jit
def _fill_systems(log_odds: Array, systems: Array) -> None:
    """Adding 1 everywhere leaves the minimiser on the simplex alone, and makes a matrix regular."""
    for row in range(systems.shape[0]):
        system, pair = systems[row], 0
        for i in range(len(system)):
            system[i, i] = 1.0
        for i in range(len(system)):
            for j in range(i + 1, len(system)):
                wins = _expit(log_odds[row, pair])[0]
                wins = min(max(wins, SMALLEST_PROBABILITY), 1 - SMALLEST_PROBABILITY)
                system[i, j] = system[j, i] = 1 - wins * (1 - wins)
                system[i, i] += (1 - wins) ** 2
                system[j, j] += wins**2
                pair += 1


def couple(log_odds: Array, n_classes: int) -> Array:
    """Class probabilities from the log-odds of i against j, for each i < j.

    This is the second method of Wu, Lin and Weng (JMLR 5, 2004), solved exactly.
    """
    if n_classes == 2:
        return expit(log_odds * [1, -1])
    system = np.empty((len(log_odds), n_classes, n_classes))
    _fill_systems(np.ascontiguousarray(log_odds), system)
    solution = np.linalg.solve(system, np.ones((len(system), n_classes, 1)))[:, :, 0]
    solution = np.maximum(solution, SMALLEST_PROBABILITY**2)
    return solution / solution.sum(axis=1, keepdims=True)


def couple_by_sweeps(log_odds: Array, order: Array) -> Array:
    """`couple` as LIBSVM solves it: by coordinate descent over the classes in this order.

    It stops some thousandths short of the solution. Only models from elsewhere do this, so that
    they predict as they did there.
    """
    n_rows, n_classes = len(log_odds), len(order)
    wins = np.zeros((n_rows, n_classes, n_classes))
    first, second = np.triu_indices(n_classes, 1)
    wins[:, first, second] = expit(log_odds).clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    systems = -wins * wins.transpose(0, 2, 1)
    systems[:, order, order] = np.square(wins).sum(axis=1)[:, order]
    out, rows = np.full((n_rows, n_classes), 1 / n_classes), np.arange(n_rows)
    for _ in range(max(100, n_classes)):
        slopes = np.einsum("nij,nj->ni", systems, out[rows])
        levels = (slopes * out[rows]).sum(axis=1, keepdims=True)
        going = abs(slopes - levels).max(axis=1) >= 0.005 / n_classes
        if not going.any():
            break
        rows, systems, slopes = rows[going], systems[going], slopes[going]
        shares = out[rows]
        for at in order:
            step = ((slopes * shares).sum(axis=1) - slopes[:, at]) / systems[:, at, at]
            shares[:, at] += step
            slopes += step[:, None] * systems[:, at]
            shares /= 1 + step[:, None]
            slopes /= 1 + step[:, None]
        out[rows] = shares
    return out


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
