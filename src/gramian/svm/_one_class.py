"""The one-class support vector machine."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from gramian._estimator import KernelLike, fitting
from gramian._gram import LazyGram
from gramian._runtime import Array
from gramian._solvers.smo import Machine, Options, machines
from gramian.svm._base import NU_RANGE, BaseSVM
from gramian.svm._single import SingleSVM


class BaseOneClass(OutlierMixin, BaseSVM):
    _free_intercept = False

    @property
    def offset_(self) -> Array:
        """ρ, which `decision_function` subtracts from `score_samples`."""
        return -self.intercept_

    def decision_function(self, X: object) -> Array:
        """Return values that are negative for outliers."""
        return self._decide(X)

    def score_samples(self, X: object) -> Array:
        """Return ⟨w, φ(x)⟩, which is lower for more unusual samples."""
        return self._decide(X) + self.offset_

    def predict(self, X: object) -> Array:
        """Return -1 for outliers and 1 for the rest."""
        return np.where(self._for_signs(self._decide(X)) < 0, -1, 1)


class OneClassSVM(BaseOneClass, SingleSVM):
    """Outlier detection by separating the samples from the origin in feature space.

    It minimises ½‖w‖² + Σ_i max(0, ρ − ⟨w, φ(x_i)⟩) − ν n ρ, at about the cost of `SVC`.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the training samples are outliers, and at least this share are
        support vectors.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as a share of what one typical support
        vector adds to the decision function.

    The other parameters and the attributes are those of `SVR`.

    Examples
    --------
    >>> from gramian import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    prob_density_marks_: Array

    _constraints = {"nu": NU_RANGE}

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. X and `sample_weight` are as for `SVC.fit`, and y is ignored."""
        return self._fit(partial(_enclose, nu=self.nu), no_targets, X, y, sample_weight)

    @available_if(lambda model: hasattr(model, "prob_density_marks_"))
    def predict_proba(self, X: object) -> Array:
        """Return LIBSVM's probabilities of an outlier and of an inlier, in steps of a tenth.

        Only a model that was read from a file with `prob_density_marks` has them.
        """
        passed = np.searchsorted(self.prob_density_marks_, self._decide(X), side="right")
        inlier = np.clip(passed / len(self.prob_density_marks_), 0.001, 0.999)
        return np.column_stack([1 - inlier, inlier])


def no_targets(y: object, n_samples: int) -> Array:
    return np.zeros(n_samples)


def _enclose(
    gram: LazyGram, y: Array, weights: Array, options: Options, guess: Array | None, *, nu: float
) -> Machine:
    return machines.enclose(gram, weights, options, guess, nu=nu)
