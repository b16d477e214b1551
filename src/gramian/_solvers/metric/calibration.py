"""Probabilities from least-squares estimates of them."""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

from gramian._runtime import Array

# The logarithms of the slopes, the offsets and the logarithm of the temperature have normal priors.
_SLOPES = np.log([2.0, 0.5, 0.1])
_SLOPE_DEVIATION, _OFFSET_DEVIATION, _TEMPERATURE_DEVIATION = 1.0, 0.5, 0.15
# Where few rows are held, logits are taken to be too large by about this much over √n.
_OPTIMISM = 3.5


def _terms(estimates: Array) -> Array:
    """An estimate near 0 may be a small probability, whose logarithm is wanted, or just noise."""
    return np.array([estimates, np.arcsinh(10 * estimates), np.arcsinh(100 * estimates)])


class Link(NamedTuple):
    """The softmax of s₀ f + s₁ asinh(10 f) + s₂ asinh(100 f) + offsets, for estimates f."""

    slopes: Array
    offsets: Array

    def log_probabilities(self, estimates: Array) -> Array:
        logits = np.einsum("k,kij->ij", self.slopes, _terms(estimates)) + self.offsets
        return log_softmax(logits, axis=1)


def fit_link(estimates: Array, truth: Array, weights: Array, held: Array) -> Link:
    """Fit to leave-one-out estimates of the indicators `truth`, with weights that average 1.

    Rows that the kernel was learned on look easier than new ones, so those that were `held` out
    of that have the last word on the temperature.
    """
    terms = _terms(estimates)

    def loss(parameters: Array) -> tuple[float, Array]:
        link = Link(np.exp(_SLOPES + parameters[:3]), parameters[3:])
        logs = log_softmax(np.einsum("k,kij->ij", link.slopes, terms) + link.offsets, axis=1)
        errors = (np.exp(logs) - truth) * weights[:, None]
        gradient = np.r_[np.einsum("ij,kij->k", errors, terms) * link.slopes, errors.sum(axis=0)]
        pull = parameters / deviations**2
        return parameters @ pull / 2 - np.einsum("i,ij,ij", weights, logs, truth), gradient + pull

    def minimise(start: Array, bounds: list[tuple[float | None, float | None]] | None) -> Array:
        options = {"ftol": 1e-13, "gtol": 1e-7}
        return optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    deviations = np.repeat([_SLOPE_DEVIATION, _OFFSET_DEVIATION], [3, truth.shape[1]])
    found = minimise(0 * deviations, None)
    logits = Link(np.exp(_SLOPES + found[:3]), found[3:]).log_probabilities(estimates)
    # The temperature moves probabilities towards the classes' rates, not towards equal ones.
    rates = np.log(np.average(np.exp(logits), axis=0, weights=weights) + 1e-300)
    leads = logits[held] - rates

    def slope(log_factor: float) -> float:
        errors = np.exp(log_softmax(rates + np.exp(log_factor) * leads, axis=1)) - truth[held]
        data = np.einsum("i,ij,ij", weights[held], errors, leads) * np.exp(log_factor)
        return data + (log_factor + _OPTIMISM / np.sqrt(len(weights))) / _TEMPERATURE_DEVIATION**2

    found[:3] += optimize.brentq(slope, -20, 20)
    found = minimise(found, [(each, each) for each in found[:3]] + [(None, None)] * len(rates))
    return Link(np.exp(_SLOPES + found[:3]), found[3:])
