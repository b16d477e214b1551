"""Resolving a kernel on vectors that are spread over many machines.

The library's kernels take only means and variances from numeric data. So two rows, each feature's
mean plus and minus its standard deviation, can stand in for a whole block.
"""

from functools import reduce

import numpy as np
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis

from gramian._data import Samples, as_vectors, concatenate
from gramian._runtime import Array
from gramian.kernels import Kernel, overrides

StandIn = tuple[Samples, Array]


def suits_moments(kernel: object, X: Samples) -> bool:
    """Whether X is a numeric matrix, of which the kernel needs no more than the moments."""
    if not (isinstance(kernel, Kernel) and getattr(X, "ndim", 0) == 2 and hasattr(X, "dtype")):
        return False
    parts = [part for part in (kernel, *kernel.get_params().values()) if isinstance(part, Kernel)]
    needs_more = any(overrides(part, "resolve") or part.sample_kind == "objects" for part in parts)
    # The stand-ins may be negative, and a composite checks the rows that it hands to each part.
    refuses = any(part.positive_only for part in parts[1:])
    return X.dtype.kind in "biuf" and not (needs_more or refuses)


def stand_in(samples: Samples, weights: Array | None = None) -> StandIn:
    """Two rows, and their weights."""
    weights = np.ones(samples.shape[0]) if weights is None else weights
    vectors = as_vectors(samples)
    if sp.issparse(vectors):
        means, variances = mean_variance_axis(vectors, 0, weights=weights)
    else:
        means = np.average(vectors, 0, weights)
        variances = np.average((vectors - means) ** 2, 0, weights)
    rows = means + np.sqrt(variances) * [[1], [-1]]
    return sp.csr_array(rows) if sp.issparse(vectors) else rows, np.full(2, weights.sum() / 2)


def resolve_on(kernel: Kernel, stand_ins: list[StandIn]) -> Kernel:
    rows, weights = zip(*stand_ins, strict=True)
    return kernel.resolve_on(reduce(concatenate, rows), np.concatenate(weights))
