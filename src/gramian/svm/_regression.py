"""Support vector regression."""

from functools import partial
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from gramian._base import NON_NEGATIVE, POSITIVE
from gramian._estimator import KernelLike, check_targets, fitting
from gramian._runtime import Array
from gramian._solvers.smo import machines
from gramian.svm._base import C_RANGE, NU_RANGE, BaseSVM
from gramian.svm._single import SingleSVM, Solve


class BaseSVR(RegressorMixin, BaseSVM):
    def predict(self, X: object) -> Array:
        """Return the fitted function's values."""
        return self._decide(X)


class _SVR(BaseSVR, SingleSVM):
    # A LIBSVM file may give the scale of a Laplace distribution of the errors.
    probA_: Array

    def _solver(self) -> Solve:
        raise NotImplementedError

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. The arguments are as for `SVC.fit`, with numbers in y."""
        return self._fit(
            self._solver(), partial(check_targets, type(self).__name__), X, y, sample_weight
        )


class SVR(_SVR):
    """Support vector regression, for any kernel.

    It minimises ½‖w‖² + C Σ_i max(0, |y_i − f(x_i)| − epsilon), at about the cost of `SVC`.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size cost nothing. It is in the units of y.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as a share of the targets' spread, or
        of the fitted values' if that is much smaller.

    The other parameters and the attributes are as in `SVC`, for one machine and no classes.
    `n_iter_` and `dual_objective_` are plain numbers.

    Examples
    --------
    >>> from gramian import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2)
    array([7.])
    """

    _constraints = {"C": C_RANGE, "epsilon": [NON_NEGATIVE]}

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _solver(self) -> Solve:
        return partial(machines.regress, C=self.C, epsilon=self.epsilon)


class NuSVR(_SVR):
    """Support vector regression that finds the width of its own tube.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the samples lie outside the tube, and at least this share are
        support vectors, as long as the tube has any width.

    The other parameters and the attributes are those of `SVR`.

    Examples
    --------
    >>> from gramian import NuSVR
    >>> NuSVR(kernel="linear", C=100).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    _constraints = {"C": [POSITIVE], "nu": NU_RANGE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _solver(self) -> Solve:
        return partial(machines.regress_nu, C=self.C, nu=self.nu)
