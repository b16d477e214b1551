"""Kernels on histograms and other non-negative rows."""

import numpy as np

from gramian._base import NON_NEGATIVE
from gramian._gram import ChiSquared, Form, Smaller, forms
from gramian.kernels._vectors._base import VectorKernel


class Chi2(VectorKernel):
    """k(x, y) = exp(−gamma Σ_i (x_i − y_i)² / (x_i + y_i)), for x, y >= 0, in O(n_features).

    Parameters
    ----------
    gamma : float, default=1.0

    Examples
    --------
    >>> from gramian.kernels import Chi2
    >>> Chi2(0.5)([[1, 0, 0]], [[0, 1, 0]]).round(4)
    array([[0.3679]])
    """

    _constraints = {"gamma": [NON_NEGATIVE]}
    positive_only = True

    def __init__(self, gamma: float = 1.0) -> None:
        self.gamma = gamma

    def _form(self) -> Form:
        return Form(ChiSquared(), forms.DECAY, np.array([self.gamma], float))


class HistogramIntersection(VectorKernel):
    """k(x, y) = Σ_i min(x_i, y_i), for x, y >= 0, in O(n_features).

    Examples
    --------
    >>> from gramian.kernels import HistogramIntersection
    >>> HistogramIntersection()([[3, 1, 0]], [[2, 2, 5]])
    array([[3.]])
    """

    positive_only = True

    def _form(self) -> Form:
        return Form(Smaller())
