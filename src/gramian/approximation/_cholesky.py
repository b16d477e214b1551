"""Features from a partial Cholesky factorisation of the Gram matrix."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from gramian._base import POSITIVE_COUNT, interval, one_of
from gramian._data import Samples
from gramian._estimator import KernelLike, Tasks, atomic_fit
from gramian._gram import Projection
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import PartialCholesky, largest_pivots, random_pivots
from gramian.approximation._base import LandmarkMap, follow, output_dtype, warn_indefinite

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
        random_state: Any = None,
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the pivots. X is samples, or a square matrix for "precomputed"."""
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the features of X, which the fit has already computed."""
        factor = self._fit(X, y)
        if not factor.rank:
            return np.zeros((len(factor.samples), 1), output_dtype(X))
        return np.ascontiguousarray(factor.factor, output_dtype(X))

    @atomic_fit
    def _fit(self, X: Any, y: Any) -> PartialCholesky:
        samples = self._training_samples(X)
        encoded = self._encode_all(samples)
        rank, tol = min(self.n_components or len(encoded), len(encoded)), self.tol or 0.0
        capacity = rank if self.n_components and not tol else min(rank, _FIRST_CAPACITY)
        factor = PartialCholesky(encoded, capacity, Resources.of(self.n_jobs), rank)
        if self.pivoting == "random":
            steps = random_pivots(factor, rank, tol, check_random_state(self.random_state))
        else:
            steps = largest_pivots(factor, rank, tol)
        tasks = Tasks(self, X, y, None, None)
        follow(steps, tasks, lambda: self._attributes(samples, factor))
        self.__dict__.update(self._attributes(samples, factor))
        if factor.indefinite:
            warn_indefinite(self.kernel_, "no features can reproduce it")
        tasks.finish()
        return factor

    def _attributes(self, samples: Samples, factor: PartialCholesky) -> dict[str, Any]:
        # A kernel that is 0 throughout gets one feature of zeros, since a next step needs a column.
        pivots = factor.pivots if factor.rank else np.zeros(1, np.intp)
        return {
            "pivots_": pivots,
            "components_": self._kept_samples(samples, pivots),
            "normalization_": factor.whitening().T if factor.rank else np.zeros((1, 1)),
            "residual_trace_": float(factor.residual.sum()),
            "n_components_": len(pivots),
            "_n_features_out": len(pivots),
            "_derived": {},
        }

    def _make_projection(self) -> Projection:
        landmarks = self._encode_kept(self.components_, self.pivots_)
        return Projection(landmarks, self.normalization_.T, upper=True)
