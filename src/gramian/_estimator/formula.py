"""A fitted model as plain arrays, for code that writes it in another form."""

from typing import NamedTuple

import numpy as np

from gramian._data import Samples
from gramian._estimator.kernel_choice import KernelLike
from gramian._gram import Origin
from gramian._runtime import Array


class Formula(NamedTuple):
    """f_o(x) = Σ_j coefficients[o, j] k(x, samples[j]) + intercepts[o]."""

    kernel: KernelLike
    samples: Samples
    coefficients: Array
    intercepts: Array | float = 0.0
    origin: Origin | None = None
    """Where the kernel's linear terms measure both x and the samples from."""
    n_support: Array = np.zeros(0, np.intp)
    """With more than two entries, the coefficients have LIBSVM's layout, and f is by pair."""
