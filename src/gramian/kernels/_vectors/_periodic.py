"""The periodic kernel: a Gaussian kernel on features that are each wound round a circle."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from gramian._base import ARRAY_LIKE, POSITIVE
from gramian._data import Samples, as_vectors
from gramian._gram import Encoding, Form, Squared, forms
from gramian._runtime import Array, Resources
from gramian.kernels._vectors._base import VectorKernel
from gramian.kernels._vectors._scales import per_feature

# Past this mean, NumPy draws no Poisson numbers, and their difference is normal anyway.
_LARGEST_MEAN = 1e12


class Periodic(VectorKernel):
    """k(x, y) = exp(−2 Σ_i sin²(π (x_i − y_i) / period) / length_scale²), in O(n_features).

    For one feature it is scikit-learn's `ExpSineSquared`. For several it is a product over them,
    which, unlike a sine of the Euclidean distance, is positive semi-definite.

    Parameters
    ----------
    period : float or array-like of shape (n_features,), default=1.0
    length_scale : float or array-like of shape (n_features,), default=1.0
        Without a unit. The smaller it is, the more detail a period has.

    Examples
    --------
    >>> from gramian.kernels import Periodic
    >>> Periodic(7.0)([[0.0]], [[3.5], [7.0], [70.0]]).round(4)
    array([[0.1353, 1.    , 1.    ]])
    """

    _constraints = {"period": [POSITIVE, ARRAY_LIKE], "length_scale": [POSITIVE, ARRAY_LIKE]}
    is_stationary = True

    def __init__(self, period: ArrayLike = 1.0, *, length_scale: ArrayLike = 1.0) -> None:
        self.period = period
        self.length_scale = length_scale

    def _each(self, name: str, n_features: int) -> Array:
        if (values := per_feature(self, name)) is None:
            return np.broadcast_to(float(getattr(self, name)), n_features)
        if len(values) != n_features:
            raise ValueError(
                f"{type(self).__name__}'s {name} has {len(values)} entries, but X has "
                f"{n_features} features."
            )
        return values

    def _form(self) -> Form:
        return Form(Squared(), forms.DECAY, np.array([0.5]))

    def _wound(self, X: Samples) -> Samples:
        """Two coordinates a feature, on a circle through 0, so that sparse rows stay sparse."""
        periods, lengths = (self._each(name, X.shape[1]) for name in ("period", "length_scale"))
        values, columns = (X.data, X.indices) if sp.issparse(X) else (X, slice(None))
        # The remainder is exact, so the millionth period is as accurate as the first.
        halves = np.fmod(values, periods[columns]) / periods[columns] * np.pi
        chords = 2 * np.sin(halves) / lengths[columns]
        points = np.stack([chords * np.cos(halves), chords * np.sin(halves)], axis=-1)
        if not sp.issparse(X):
            return points.reshape(len(X), -1)
        keys = (2 * X.indices.astype(np.int64)[:, None] + [0, 1]).ravel()
        starts = 2 * X.indptr.astype(np.int64)
        return as_vectors(
            sp.csr_array((points.ravel(), keys, starts), (X.shape[0], 2 * X.shape[1]))
        )

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return super()._encode(self._wound(X), resources)

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: harmonics, by Skellam's distribution."""
        rng, shape = check_random_state(random_state), (n_frequencies, n_features)
        means = 0.5 / self._each("length_scale", n_features) ** 2
        drawn = np.minimum(means, _LARGEST_MEAN)
        harmonics = rng.poisson(drawn, shape) - rng.poisson(drawn, shape)
        stretch = np.sqrt(np.maximum(means / _LARGEST_MEAN, 1))
        return harmonics * stretch * (2 * np.pi / self._each("period", n_features))
