"""The Rademacher complexity of ℓp-norm multiple kernel learning."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from gramian._solvers.mkl import conjugate, norm
from gramian.kernels import numbers


def rademacher_bound(traces: ArrayLike, n_samples: float, p: float, radius: float) -> float:
    """Bound the empirical Rademacher complexity of the models that ℓp-norm MKL chooses from.

    With q = 2p / (p + 1), q* = q / (q − 1) and c = max(1, q* − 1), the bound is::

        (radius / n_samples) √(c ‖traces‖_{q*/2})

    That explodes as p nears 1. The models for p are among those for every p′ >= p, so the
    smallest bound over those is returned. It takes O(n_kernels) time.

    Parameters
    ----------
    traces : array-like of shape (n_kernels,)
        The trace of each kernel's Gram matrix.
    n_samples : int or float
    p : float in [1, inf]
    radius : float
        The limit on the block norm (Σ_j ‖w_j‖^q)^(1/q).

    Returns
    -------
    bound : float

    Examples
    --------
    >>> from gramian.mkl import rademacher_bound
    >>> [round(rademacher_bound([1000] * 100, 1000, p, 1.0), 3) for p in (1, 2, float("inf"))]
    [0.149, 0.173, 0.316]
    """
    values = numbers(traces, "traces")
    if (values < 0).any():
        raise ValueError(f"The trace of a kernel can't be negative. Got {values.min()}.")
    if not (isinstance(n_samples, Real) and 0 < n_samples < math.inf):
        raise ValueError(f"n_samples must be a positive number. Got {n_samples!r}.")
    if not (isinstance(p, Real) and p >= 1):
        raise ValueError(f"p must be a number in [1, inf]. Got {p!r}.")
    if not (isinstance(radius, Real) and 0 <= radius < math.inf):
        raise ValueError(f"radius must be a finite number that isn't negative. Got {radius!r}.")

    # In u = 2 / q* = 1 − 1 / p′, the logarithm of this is convex, so it has one minimum.
    def squared(u: float) -> float:
        return (2 / u - 1) * norm(values, 1 / u)

    # The norm grows no faster than n_kernels^u, so up to the second limit this only falls.
    least = max(1 / conjugate(float(p)), 1 / (1 + np.log(len(values))))
    inside = minimize_scalar(squared, bounds=(least, 1), options={"xatol": 1e-10}).fun
    return float(radius / n_samples * math.sqrt(min(squared(least), inside, squared(1))))
