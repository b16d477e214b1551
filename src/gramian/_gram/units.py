"""The scales of targets and kernels, which tolerances and default parameters are relative to."""

import math

import numpy as np

from gramian._gram import evaluate
from gramian._gram.encoding import Encoding
from gramian._runtime import SERIAL, Array

_N_PROBES = 24
# Below this share of the kernel's values, a difference between them is rounding.
_ROUNDING = 1e-14
_ORDINARY = (0.1, 100.0)


def probes(n_samples: int) -> Array:
    """A few positions, evenly spread."""
    return np.arange(0, n_samples, -(-n_samples // _N_PROBES))


def _quantile(values: Array, weights: Array, share: float) -> float:
    order = values.argsort()
    reached = weights[order].cumsum()
    # The allowance keeps a tie from being settled by the rounding of the weights.
    return float(values[order[reached.searchsorted((share - 1e-9) * reached[-1])]])


def target_scale(y: Array, weights: Array) -> tuple[float, float]:
    """The median, and the standard deviation unless a few outliers make that up, or else 1."""
    median = _quantile(y, weights, 0.5)
    deviations, shares = y - median, weights / weights.sum()
    away = shares * (deviations != 0)
    if not away.any():
        return median, 1.0
    limit = 2 * _quantile(np.abs(deviations), away, 0.9)
    deviations = deviations / limit
    variance = shares @ (deviations - shares @ deviations) ** 2
    return median, limit * min(math.sqrt(variance), 1.0)


def kernel_spread(samples: Encoding) -> float:
    """Half the typical squared distance in feature space, which is nearly 1 for an RBF kernel."""
    some = samples.take(probes(len(samples)))
    block = evaluate.matrix(some, some, SERIAL)
    means = block.diagonal() / 2 + block.diagonal()[:, None] / 2
    distances = np.abs(means - block)
    distances = np.sort(distances[distances > _ROUNDING * np.abs(means)])
    return float(distances[len(distances) // 2] if len(distances) else np.abs(block).max() or 1.0)


def order_of(values: Array | float) -> float:
    """The power of ten of the mean size, or 1 in the range that the usual defaults suit."""
    size = float(np.abs(values).mean())
    if size == 0 or _ORDINARY[0] <= size <= _ORDINARY[1]:
        return 1.0
    return 10.0 ** math.floor(math.log10(2 * size))


def kernel_order(samples: Encoding) -> float:
    """`order_of` the values k(x, x)."""
    with np.errstate(over="ignore", invalid="ignore"):
        diagonal = samples.take(probes(len(samples))).diag()
    return order_of(evaluate.check_finite(diagonal, samples.kernel))
