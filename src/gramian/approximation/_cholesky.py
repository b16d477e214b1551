"""Features from a partial Cholesky factorisation of the Gram matrix."""

from functools import partial
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from gramian._base import POSITIVE_COUNT, Fields, derived, interval, one_of
from gramian._estimator import KernelLike, Monitor, Support, TrainingSet, fitting
from gramian._gram import Encoding, Projection
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import PartialCholesky, largest_pivots, random_pivots
from gramian.approximation._base import LandmarkMap, output_dtype
from gramian.approximation._steps import (
    Reader,
    Seed,
    prepare,
    settings_of,
    warn_if_remote,
    warn_indefinite,
)

# Where `tol` may end the fit, room is made for this many columns, and doubled as needed.
_FIRST_CAPACITY = 256


class PivotedCholesky(LandmarkMap):
    """Features Z with Z Zᵀ ≈ K, from landmarks chosen where the approximation is still poor.

    With pivots P, Z = K[:, P] L⁻ᵀ, where L Lᵀ = K[P, P]. That is the Nyström approximation on
    P, and its first columns are the approximation of any lower rank. For n samples and m
    components, a fit takes n m kernel values, n m² / 2 multiply-adds and 8 n m bytes.

    Parameters
    ----------
    kernel : str, Kernel, callable or "precomputed", default="rbf"
        A name is one of `sklearn.metrics.pairwise_kernels`. A callable takes two collections of
        samples, and returns the matrix between them.
    n_components : int or None, default=100
        The most components. There are fewer if `tol` or the rank of K is reached first.
    tol : float, default=0.0
        Stop once trace(K − Z Zᵀ) ≤ tol * trace(K).
    pivoting : "random" or "largest", default="random"
        Draw each pivot in proportion to the diagonal of K − Z Zᵀ, or take its largest entry.
        The second is deterministic, but spends its pivots on outliers.
    gamma, degree, coef0, n_jobs
        As in `SVC`.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    pivots_ : ndarray of shape (n_components_,)
        The landmarks' positions in X, in the order chosen.
    components_ : array, sparse matrix, data frame or list
        Those samples. Empty for "precomputed".
    normalization_ : ndarray of shape (n_components_, n_components_)
        L⁻¹.
    residual_trace_ : float
        trace(K − Z Zᵀ) on the training samples, not divided by trace(K).
    n_components_ : int
    kernel_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from gramian import PivotedCholesky
    >>> model = PivotedCholesky("linear", pivoting="largest")
    >>> model.fit_transform([[3, 0], [0, 2], [1, 1]])
    array([[3., 0.],
           [0., 2.],
           [1., 1.]])
    >>> model.pivots_, model.residual_trace_
    (array([0, 1]), 0.0)
    """

    pivots_: Array
    residual_trace_: float
    n_components_: int

    _constraints = {
        "n_components": [POSITIVE_COUNT, None],
        "tol": [interval(Real, 0, 1, closed="left"), None],
        "pivoting": [one_of("random", "largest")],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        n_components: int | None = 100,
        tol: float = 0.0,
        pivoting: str = "random",
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.tol = tol
        self.pivoting = pivoting
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object = None) -> Self:
        """Choose the pivots. X is samples, or a square matrix for "precomputed"."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: object, y: object = None) -> Array:
        """Fit, and return the features of X, which the fit has already computed."""
        factor = self._fit(X, y)
        if not factor.rank:
            return np.zeros((len(factor.samples), 1), output_dtype(X))
        return np.ascontiguousarray(factor.factor, output_dtype(X))

    @fitting
    def _fit(self, X: object, y: object) -> PartialCholesky:
        resources = Resources.of(self.n_jobs)
        data = prepare(Reader.of(self), X, resources)
        monitor = self._monitor(X, y, None, None, partial(_fields, data))
        factor = _train(data.encoded, settings_of(_Settings, self), resources, monitor)
        warn_if_remote(data)
        if factor.indefinite:
            warn_indefinite(data.kernel, "no features can reproduce it")
        self._adopt(_fields(data, factor))
        monitor.finish()
        return factor

    @derived
    def _support(self) -> Support:
        return self._kept(self.components_, self.pivots_)

    @derived
    def _projection(self, resources: Resources) -> Projection:
        return Projection(self._support().encode(resources), self.normalization_.T, upper=True)


class _Settings(NamedTuple):
    n_components: int | None
    tol: float | None
    pivoting: str
    random_state: Seed


def _train(
    samples: Encoding, settings: _Settings, resources: Resources, monitor: Monitor[PartialCholesky]
) -> PartialCholesky:
    rank, tol = min(settings.n_components or len(samples), len(samples)), settings.tol or 0.0
    capacity = rank if settings.n_components and not tol else min(rank, _FIRST_CAPACITY)
    factor = PartialCholesky(samples, capacity, resources, rank)
    if settings.pivoting == "random":
        steps = random_pivots(factor, rank, tol, check_random_state(settings.random_state))
    else:
        steps = largest_pivots(factor, rank, tol)
    for _ in steps:
        if monitor.step("pivots", lambda: factor):
            break
    return factor


def _fields(data: TrainingSet, factor: PartialCholesky) -> Fields:
    # A kernel that is 0 throughout gets one feature of zeros, since a next step needs a column.
    pivots = factor.pivots if factor.rank else np.zeros(1, np.intp)
    return {
        **data.fields(),
        "pivots_": pivots,
        "components_": data.copy(pivots),
        "normalization_": factor.whitening().T if factor.rank else np.zeros((1, 1)),
        "residual_trace_": float(factor.residual.sum()),
        "n_components_": len(pivots),
        "_n_features_out": len(pivots),
    }
