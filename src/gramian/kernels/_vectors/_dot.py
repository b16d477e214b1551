"""Kernels that are functions of the inner product. Each value costs one such product."""

import numpy as np
from numpy.typing import ArrayLike

from gramian._arrays import SparseRows, weighted_sums
from gramian._base import GAMMA, NON_NEGATIVE, POSITIVE_COUNT, REAL
from gramian._data import Samples
from gramian._gram import Dot, Encoding, Form, Vectors, check_same_width, forms
from gramian._runtime import Array, Resources
from gramian.kernels._parts import Encoded, Explainer, Parts, feature_parts, require_features
from gramian.kernels._vectors._base import GammaKernel, VectorKernel, numbers, scale_columns


class Linear(VectorKernel):
    """k(x, y) = ⟨x, y⟩.

    A fitted model collapses to one weight vector, so it predicts in time that does not depend on
    the number of support vectors.

    Examples
    --------
    >>> from gramian.kernels import Linear
    >>> Linear()([[1, 2]], [[3, 4], [0, 1]])
    array([[11.,  2.]])
    """

    _reads_single = True

    def _form(self) -> Form:
        return Form(Dot())

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        # The encodings are used, since a model may have moved them from far away.
        vectors, width = support.encoding, support.samples.shape[1]
        require_features(0, width, weights.shape[1], resources)
        if isinstance(vectors.data, SparseRows):
            ids = np.arange(width + 1)
            units = SparseRows(ids[:-1], ids[1:], ids[:-1], np.ones(width))
            coef = vectors.scorer(weights)(Vectors.from_rows(self, self._form(), units, width))
        else:
            coef = weighted_sums(weights, vectors.dense()).T

        def explain(rows: Encoded, resources: Resources) -> Parts:
            check_same_width(rows.encoding.n_features, width)
            require_features(len(rows.encoding), width, weights.shape[1], resources)
            return feature_parts(rows.encoding.dense(), coef)

        return explain


class Polynomial(GammaKernel):
    """k(x, y) = (gamma ⟨x, y⟩ + coef0)^degree, in O(n_features).

    Parameters
    ----------
    degree : float, default=3
        A whole number gives a positive semi-definite kernel, if `coef0 >= 0`.
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features.
    coef0 : float, default=0.0
        With 0, only terms of exactly this degree occur.

    Examples
    --------
    >>> from gramian.kernels import Polynomial
    >>> Polynomial(2, gamma=1, coef0=1)([[1, 2]], [[3, 4]])
    array([[144.]])
    """

    _constraints = {"degree": [NON_NEGATIVE], "gamma": GAMMA, "coef0": [REAL]}

    def __init__(
        self, degree: float = 3, *, gamma: float | str = "scale", coef0: float = 0.0
    ) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0

    def _form(self) -> Form:
        gamma, coef0, degree = parameters = np.array([self.gamma, self.coef0, self.degree], float)
        if degree.is_integer() and degree < 2**31:
            return Form(Dot(), forms.POWER, parameters)
        return Form(Dot(), finish=lambda products: (gamma * products + coef0) ** degree)


class Sigmoid(GammaKernel):
    """k(x, y) = tanh(gamma ⟨x, y⟩ + coef0), in O(n_features). It is not positive semi-definite.

    Parameters
    ----------
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features.
    coef0 : float, default=0.0

    Examples
    --------
    >>> from gramian.kernels import Sigmoid
    >>> Sigmoid(0.1)([[1, 2]], [[3, 4]]).round(4)
    array([[0.8005]])
    """

    _constraints = {"gamma": GAMMA, "coef0": [REAL]}

    def __init__(self, gamma: float | str = "scale", *, coef0: float = 0.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def _form(self) -> Form:
        return Form(Dot(), forms.TANH, np.array([self.gamma, self.coef0], float))


class PowerSeries(VectorKernel):
    """k(x, y) = Σ_i coefficients[i] ⟨x, y⟩^i, in O(n_features + len(coefficients)).

    Parameters
    ----------
    coefficients : array-like
        The constant term comes first. If none is negative, the kernel is positive semi-definite.

    Examples
    --------
    >>> from gramian.kernels import PowerSeries
    >>> PowerSeries([1, 0, 0.5])([[1, 2]], [[2, 1]])
    array([[9.]])
    """

    _reads_single = True

    def __init__(self, coefficients: ArrayLike) -> None:
        self.coefficients = coefficients

    def _form(self) -> Form:
        return Form(Dot(), forms.SERIES, numbers(self.coefficients, "PowerSeries' coefficients"))


class Vovk(VectorKernel):
    """k(x, y) = Σ_{i < degree} ⟨x, y⟩^i, in O(n_features + degree).

    The terms are summed, since the closed form (1 − s^degree) / (1 − s) fails at and near s = 1.

    Parameters
    ----------
    degree : int, default=3
        The number of terms.

    Examples
    --------
    >>> from gramian.kernels import Vovk
    >>> Vovk(4)([[1.0]], [[1.0], [2.0]])
    array([[ 4., 15.]])
    """

    _constraints = {"degree": [POSITIVE_COUNT]}
    _reads_single = True

    def __init__(self, degree: int = 3) -> None:
        self.degree = degree

    def _form(self) -> Form:
        return Form(Dot(), forms.SERIES, np.ones(self.degree))


class ConditionalExpectation(VectorKernel):
    """k(x, y) = Σ_c prior_c p(x|c) p(y|c), on rows of likelihoods, in O(n_features).

    Parameters
    ----------
    prior : array-like of shape (n_features,), default=None
        The non-negative weight of each c. None gives each 1 / n_features.

    Examples
    --------
    >>> from gramian.kernels import ConditionalExpectation
    >>> ConditionalExpectation([0.25, 0.75])([[0.8, 0.4]], [[0.5, 1.0]])
    array([[0.4]])
    """

    positive_only = True

    def __init__(self, prior: ArrayLike | None = None) -> None:
        self.prior = prior

    def _form(self) -> Form:
        return Form(Dot())

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        what = "ConditionalExpectation's prior"
        uniform = np.full(X.shape[1], 1 / X.shape[1])
        prior = uniform if self.prior is None else numbers(self.prior, what)
        if (prior < 0).any():
            raise ValueError(f"{what} must not be negative. Got {self.prior!r}.")
        return super()._encode(scale_columns(X, np.sqrt(prior), what), resources)
