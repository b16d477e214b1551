"""Kernel density estimates from all pairs."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from gramian import KernelDensity

PROFILES = {
    "gaussian": lambda r: -0.5 * r**2,
    "exponential": lambda r: -r,
    "tophat": lambda r: 0 * r,
    "epanechnikov": lambda r: np.log(1 - r**2),
    "linear": lambda r: np.log(1 - r),
    "cosine": lambda r: np.log(np.cos(0.5 * np.pi * r)),
}
KERNELS = list(PROFILES)
DECAYING = KERNELS[:2]


def log_profile(kernel, r):
    with np.errstate(all="ignore"):
        return np.where((r < 1) | (kernel in DECAYING), PROFILES[kernel](r), -np.inf)


def log_density(model, X, queries, weights=None, distances=None):
    """The constant is that of the model with one sample, and is tested by integration."""
    weights = np.ones(len(X)) if weights is None else weights
    distances = cdist(queries, X) if distances is None else distances
    one = KernelDensity(**model.get_params()).set_params(bandwidth=model.bandwidth_, rtol=0)
    with np.errstate(divide="ignore"):
        terms = log_profile(model.kernel, distances / model.bandwidth_) + np.log(weights)
        sums = logsumexp(terms, axis=1) - np.log(weights.sum())
    return sums + one.fit(X[:1]).score_samples(X[:1])


def check(model, X, queries, weights=None, distances=None):
    found = model.fit(X, sample_weight=weights).score_samples(queries)
    expected = log_density(model, X, queries, weights, distances)
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=model.rtol + 2e-11)
    return found
