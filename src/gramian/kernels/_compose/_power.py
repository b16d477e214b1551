"""A power of any kernel."""

from gramian._base import POSITIVE
from gramian._data import Samples
from gramian._gram import Encoding, Raised
from gramian._runtime import Resources
from gramian.kernels._base import Kernel, Transformed


class Power(Transformed):
    """k(x, y) = kernel(x, y)^exponent, at the cost of that kernel.

    Parameters
    ----------
    kernel : Kernel
    exponent : float, default=2
        Positive. A whole number keeps any kernel positive semi-definite.

    Examples
    --------
    >>> from gramian.kernels import Linear, Power
    >>> Power(Linear(), 2)([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    _constraints = {"kernel": [Kernel], "exponent": [POSITIVE]}

    def __init__(self, kernel: Kernel, exponent: float = 2) -> None:
        self.kernel = kernel
        self.exponent = exponent

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Raised(self, self._encode_parts(X, resources), float(self.exponent))
