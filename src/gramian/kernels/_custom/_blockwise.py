"""A user's function of two collections of samples, as a kernel object."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from gramian._base import CALLABLE
from gramian._data import Samples
from gramian._gram import Encoding
from gramian._runtime import Resources
from gramian.kernels._base import FunctionKernel
from gramian.kernels._function import FunctionOfSamples


class Blockwise(FunctionKernel):
    """k(X, Y) = function(X, Y), at the cost of one Python call for each block of values.

    An estimator takes such a function as it is. This lets it be part of a sum, a product or
    `OnColumns` too.

    Parameters
    ----------
    function : callable
        Takes two collections of samples, and returns the matrix between them.

    Examples
    --------
    >>> from sklearn.metrics.pairwise import linear_kernel
    >>> from gramian.kernels import Blockwise
    >>> (2.0 * Blockwise(linear_kernel))([[1, 2]], [[3, 4]])
    array([[22.]])
    """

    _constraints = {"function": [CALLABLE]}

    def __init__(self, function: Callable[[Any, Any], ArrayLike]) -> None:
        self.function = function

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return FunctionOfSamples(self, X, self.function)
