"""Regression and outlier detection with learned kernel weights."""

from typing import Any

from gramian._base import NON_NEGATIVE, POSITIVE
from gramian._data import count
from gramian._estimator import Tasks, check_weights
from gramian._runtime import Array
from gramian._solvers.mkl import Member
from gramian._solvers.smo import Problem, machines
from gramian.mkl._base import BaseMKL
from gramian.mkl._combination import Combination
from gramian.svm import NU_RANGE, BaseOneClass, BaseSVR, SingleSVM


class _SingleMKL(BaseMKL, SingleSVM):
    def _problem(self, y: Array, weights: Array, combination: Combination) -> Problem:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        samples = self._training_samples(X)
        targets = self._check_y(y, count(samples))
        weights = check_weights(sample_weight, count(samples))
        combination, kept = self._prepare(samples, weights)
        tasks = Tasks(self, X, y, sample_weight, None)

        def attributes() -> dict[str, Any]:
            [machine] = combination.machines()
            own = self._attributes(samples, kept, *combination.encodings(), machine)
            return own | combination.attributes()

        problem = self._problem(targets[kept], weights[kept], combination)
        combination.solve([Member(problem)], tasks, attributes)
        self.__dict__.update(attributes())
        tasks.finish()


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

    _constraints = {
        "C": [POSITIVE],
        "epsilon": [NON_NEGATIVE],
    }

    def __init__(
        self,
        kernels: Any = None,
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

    def _problem(self, y: Array, weights: Array, combination: Combination) -> Problem:
        return machines.tube_problem(y, weights, self.C, self.epsilon)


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
        kernels: Any = None,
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

    def _problem(self, y: Array, weights: Array, combination: Combination) -> Problem:
        return machines.enclosing_problem(weights, self.nu, combination.spread())
