"""Any kernel, with its samples at unit length in feature space."""

from gramian._data import Samples
from gramian._gram import Encoding, UnitLength
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Transformed
from gramian.kernels._parts import Encoded, Explainer, seen_through, unit_explainer


class Normalized(Transformed):
    """k(x, y) / √(k(x, x) k(y, y)), and 0 where either of those is 0.

    It adds one value of the inner kernel for each sample.

    Parameters
    ----------
    kernel : Kernel

    Examples
    --------
    >>> from gramian.kernels import Linear, Normalized
    >>> Normalized(Linear())([[3, 4]], [[1, 0], [0, 0]]).round(4)
    array([[0.6, 0. ]])
    """

    _constraints = {"kernel": [Kernel]}

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return UnitLength.of(self, *self._encode_parts(X, resources))

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        inner = seen_through(self.kernel.check_samples, self.kernel.explainer)
        return unit_explainer(inner, support, weights, resources)
