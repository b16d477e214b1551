"""The six kernels as functions of r, the distance in bandwidths: values, integrals and draws."""

import math

import numpy as np
from scipy.special import xlog1py

from gramian._runtime import Array

KERNELS = ("gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine")


def log_profile(kernel: str, r: Array) -> Array:
    """log k(r), where k(0) = 1."""
    if kernel in ("gaussian", "exponential"):
        return -0.5 * r * r if kernel == "gaussian" else -r
    inside = np.where(r < 1, r, 0.0)
    if kernel == "cosine":
        logs = np.log(np.cos(0.5 * np.pi * inside))
    else:
        logs = xlog1py(kernel != "tophat", -(inside ** (2 if kernel == "epanechnikov" else 1)))
    return np.where(r < 1, logs, -np.inf)


def log_integral(kernel: str, width: int) -> float:
    """The logarithm of d ∫ k(r) rᵈ⁻¹ dr: the kernel's integral, in volumes of the unit ball."""
    if kernel == "gaussian":
        return 0.5 * width * math.log(2) + math.lgamma(0.5 * width + 1)
    if kernel == "exponential":
        return math.lgamma(width + 1)
    if kernel == "cosine":
        # The series of sin(π (1 − r) / 2), integrated term by term. Its terms only shrink.
        terms = np.cumprod(0.5 * np.pi / (width + np.arange(1, 28)))
        return math.log(terms[::4].sum() - terms[2::4].sum())
    return -math.log({"tophat": 1, "epanechnikov": 0.5 * width + 1, "linear": width + 1}[kernel])


def draw_radii(kernel: str, width: int, size: int, random: np.random.RandomState) -> Array:
    """Draws from the density that is proportional to k(r) rᵈ⁻¹."""
    if kernel == "gaussian":
        return np.sqrt(random.chisquare(width, size))
    if kernel == "exponential":
        return random.standard_gamma(width, size)
    if kernel in ("tophat", "linear"):
        return random.beta(width, 1 if kernel == "tophat" else 2, size)
    radii = np.sqrt(random.beta(0.5 * width, 2, size))
    if kernel == "cosine":
        # The cosine lies between Epanechnikov's kernel and π/4 of it.
        refused = random.uniform(size=size) * (1 - radii**2) > np.cos(0.5 * np.pi * radii)
        if refused.any():
            radii[refused] = draw_radii(kernel, width, refused.sum(), random)
    return radii
