"""Kernels made from a user's own function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramian._base import CALLABLE
from gramian._data import Samples, dense, each
from gramian._gram import Encoding, check_same_width
from gramian._runtime import Array, Resources
from gramian.kernels._base import FunctionKernel
from gramian.kernels._function import FunctionOfSamples
from gramian.kernels._vectors import VectorKernel

_PYTHON_CALL_COST = 1000.0
_DIFFERENCES_AT_ONCE = 1 << 20


class Pairwise(FunctionKernel):
    """k(x, y) = function(x, y), at the cost of one Python call for each value.

    Parameters
    ----------
    function : callable
        Takes two samples and returns a number. Rows of an array or a data frame arrive as 1-D
        arrays, and sparse rows as 1 x n_features matrices.

    Examples
    --------
    >>> from gramian.kernels import Pairwise
    >>> Pairwise(lambda a, b: len(a & b))([{1, 2}, {2, 3, 4}])
    array([[2., 1.],
           [1., 3.]])
    """

    _constraints = {"function": [CALLABLE]}

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        function = self.function
        return FunctionOfSamples(
            self,
            each(X),
            lambda rows, columns: [[function(x, y) for y in columns] for x in rows],
            lambda rows: [function(x, x) for x in rows],
            _PYTHON_CALL_COST,
            source=X,
        )


class Stationary(FunctionKernel, VectorKernel):
    """k(x, y) = profile(x − y), on vectors.

    It is positive semi-definite if the profile's Fourier transform is nowhere negative, which
    `check_mercer` tests.

    Parameters
    ----------
    profile : callable
        Takes a difference, an array of shape (n_features,), and returns a number. If it also
        maps shape (n, n_features) to n numbers, as it does when it reduces over `axis=-1`, it is
        called on many differences at once, which is far quicker.
    spectrum : callable, default=None
        Only `RandomFourierFeatures` needs it. `spectrum(n_frequencies, n_features, random_state)`
        uses the given `RandomState` to draw a matrix of that shape, whose rows w have
        E cos⟨w, d⟩ = profile(d) / profile(0).

    Examples
    --------
    >>> from gramian.kernels import Stationary
    >>> cauchy = Stationary(lambda d: 1 / (1 + (d**2).sum(axis=-1)))
    >>> cauchy([[0, 0]], [[0, 0], [1, 0], [2, 0]])
    array([[1. , 0.5, 0.2]])
    """

    _constraints = {"profile": [CALLABLE], "spectrum": [CALLABLE, None]}
    is_stationary = True

    def __init__(
        self,
        profile: Callable[[Array], Any],
        *,
        spectrum: Callable[[int, int, np.random.RandomState], Any] | None = None,
    ) -> None:
        self.profile = profile
        self.spectrum = spectrum

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        def diagonal(rows: Samples) -> Array:
            return np.repeat(self._apply(np.zeros((1, rows.shape[1]))), rows.shape[0])

        return FunctionOfSamples(self, X, self._block, diagonal, 20.0 + 3 * X.shape[1])

    def _block(self, X: Samples, Y: Samples) -> Array:
        check_same_width(X.shape[1], Y.shape[1])
        out = np.empty((X.shape[0], Y.shape[0]))
        n_pairs = max(_DIFFERENCES_AT_ONCE // X.shape[1], 1)
        width = min(n_pairs, Y.shape[0])
        height = n_pairs // width
        for left in range(0, Y.shape[0], width):
            columns = dense(Y[left : left + width])
            for top in range(0, X.shape[0], height):
                differences = dense(X[top : top + height])[:, None] - columns
                values = self._apply(differences.reshape(-1, X.shape[1]))
                out[top : top + height, left : left + width] = values.reshape(-1, len(columns))
        return out

    def _apply(self, differences: Array) -> Array:
        values = self._apply_at_once(differences)
        if values is None:
            values = np.array([self.profile(difference) for difference in differences], float)
        if values.size != len(differences):
            raise ValueError(f"The profile of {self!r} must return one number for a difference.")
        return values.ravel()

    def _apply_at_once(self, differences: Array) -> Array | None:
        """Try one call on all rows, and trust it only if single calls agree with it."""
        size, n_features = differences.shape
        # With a square batch, a profile that worked along the wrong axis would go unnoticed.
        batch = differences[np.arange(size + (size == n_features)) % size]
        try:
            values = np.asarray(self.profile(batch), dtype=np.float64).reshape(len(batch))
        except (TypeError, ValueError, IndexError):
            return None
        probes = np.array([0, size // 2, size - 1, values[:size].argmin(), values[:size].argmax()])
        try:
            singles = np.ravel([self.profile(differences[i].copy()) for i in probes])
        except (TypeError, ValueError, IndexError):
            return values[:size]  # It takes batches only.
        agree = singles.size == len(probes) and np.allclose(singles, values[probes], 1e-9, 0)
        return values[:size] if agree else None
