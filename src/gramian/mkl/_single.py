"""Regression and outlier detection with learned kernel weights."""

from collections.abc import Callable
from functools import partial
from typing import Self

from numpy.typing import ArrayLike

from gramian._base import NON_NEGATIVE, POSITIVE, Fields, adopt
from gramian._estimator import check_targets, check_weights, fitting
from gramian._runtime import Array, Resources
from gramian._solvers.mkl import Member
from gramian._solvers.smo import Problem, machines
from gramian.mkl._base import BaseMKL, Kernels
from gramian.mkl._problem import Combination, Settings, Sources, prepare
from gramian.mkl._training import Solution, learned, report, train, weight_fields
from gramian.svm import NU_RANGE, BaseOneClass, BaseSVR, CheckY, no_targets, single_fields

_Pose = Callable[[Array, Array, Callable[[], float]], Problem]
"""Makes the machine's problem from the targets, the weights and the kernels' spread."""


def _fields(problem: Combination, solution: Solution) -> Fields:
    [machine] = solution.machines
    return {
        **single_fields(*learned(problem, solution), machine),
        **weight_fields(problem, solution),
    }


class _SingleMKL(BaseMKL):
    def _fit(
        self, pose: _Pose, check_y: CheckY, X: object, y: object, sample_weight: object
    ) -> Self:
        settings, resources = Settings.of(self), Resources.of(self.n_jobs, self.cache_size)
        sources = Sources.read(settings, X)
        targets = check_y(y, len(sources.inputs))
        weights = check_weights(sample_weight, len(targets))
        problem = prepare(settings, sources, weights, self._free_intercept, resources)
        monitor = self._monitor(X, y, sample_weight, None, partial(_fields, problem))
        own = partial(pose, targets[problem.kept], problem.weights)
        solution = train(problem, lambda spread: [Member(own(spread))], resources, monitor)
        report(problem, solution)
        adopt(self, _fields(problem, solution))
        monitor.finish()
        return self


class MKLRegressor(_SingleMKL, BaseSVR):
    """Support vector regression that learns how much each of several kernels matters.

    It minimises ½ Σ_j ‖w_j‖² / θ_j + C Σ_i max(0, abs(y_i − f(x_i)) − epsilon) over θ >= 0 with
    ‖θ‖_p <= 1, at about the cost of an `SVR` on each kernel.

    Parameters
    ----------
    epsilon : float, default=0.1
        Errors up to this size, in the units of y, cost nothing.

    The other parameters and the attributes are as in `MKLClassifier`, with no classes.

    Examples
    --------
    >>> from gramian import MKLRegressor
    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1]], [1, 3, 5, 7]
    >>> model = MKLRegressor([("a", "linear", 0), ("b", "linear", 1)], p=1, C=100, epsilon=0)
    >>> model.fit(X, y).weights_, model.predict([[4, 9]]).round(2)
    (array([1., 0.]), array([9.]))
    """

    _constraints = {"C": [POSITIVE], "epsilon": [NON_NEGATIVE]}

    def __init__(
        self,
        kernels: Kernels = None,
        *,
        p: float = 2.0,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel_scaling: str | None = "variance",
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels = kernels
        self.p = p
        self.C = C
        self.epsilon = epsilon
        self.kernel_scaling = kernel_scaling
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. The arguments are as for `SVC.fit`, with numbers in y."""

        def pose(y: Array, weights: Array, spread: Callable[[], float]) -> Problem:
            return machines.tube_problem(y, weights, self.C, self.epsilon)

        return self._fit(pose, partial(check_targets, type(self).__name__), X, y, sample_weight)


class MKLOneClass(_SingleMKL, BaseOneClass):
    """Outlier detection that learns how much each of several kernels matters.

    It minimises ½ Σ_j ‖w_j‖² / θ_j + Σ_i max(0, ρ − Σ_j ⟨w_j, φ_j(x_i)⟩) − ν n ρ over θ >= 0 with
    ‖θ‖_p <= 1, at about the cost of a `OneClassSVM` on each kernel. The weight goes to the kernels
    under which the samples lie furthest from the origin, such as the wider of two RBF kernels.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the training samples are outliers, and at least this share are
        support vectors.

    The other parameters and the attributes are as in `MKLClassifier`, with no classes.

    Examples
    --------
    >>> from gramian import MKLOneClass
    >>> MKLOneClass(nu=0.25).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    _constraints = {"nu": NU_RANGE}

    def __init__(
        self,
        kernels: Kernels = None,
        *,
        p: float = 2.0,
        nu: float = 0.5,
        kernel_scaling: str | None = "variance",
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels = kernels
        self.p = p
        self.nu = nu
        self.kernel_scaling = kernel_scaling
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the machine. X and `sample_weight` are as for `SVC.fit`, and y is ignored."""

        def pose(y: Array, weights: Array, spread: Callable[[], float]) -> Problem:
            return machines.enclosing_problem(weights, self.nu, spread())

        return self._fit(pose, no_targets, X, y, sample_weight)
