"""Kernel ridge regression and classification."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgWarning
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import ARRAY_LIKE, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, one_of, warn
from gramian._data import Samples, count
from gramian._estimator import (
    KernelLike,
    PairwiseNames,
    Tasks,
    WithKernelParams,
    atomic_fit,
    check_labels,
    check_two_classes,
    check_weights,
    weigh_classes,
)
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Solution, solve_exact, solve_on_centers
from gramian.approximation._base import KeepsSamples, check_outputs, draw_basis
from gramian.kernels import numbers


class BaseRidge(KeepsSamples, PairwiseNames):
    alpha: ArrayLike
    n_centers: int | None
    tol: float
    max_iter: int
    random_state: Any
    n_jobs: int | None
    dual_coef_: Array

    _constraints = {
        "alpha": [NON_NEGATIVE, ARRAY_LIKE],
        "n_centers": [POSITIVE_COUNT, None],
        "tol": [POSITIVE],
        "max_iter": [POSITIVE_COUNT],
    }

    def _alphas(self, n_outputs: int) -> Array:
        alphas = numbers(np.atleast_1d(self.alpha), "alpha")
        if (alphas < 0).any() or len(alphas) not in (1, n_outputs):
            raise ValueError(
                f"alpha must be one number, or one for each of the {n_outputs} targets, and not "
                f"negative. Got {self.alpha!r}."
            )
        return np.broadcast_to(alphas, n_outputs)

    def _solve(self, samples: Samples, y: Array, weights: Array, tasks: Tasks) -> None:
        encoded, kept = self._encode_training(samples, weights)
        targets = y.reshape(len(y), -1)
        problem = (encoded, targets[kept], weights[kept], self._alphas(targets.shape[1]))

        def attributes(support: Array, coefficients: Array, n_iter: int) -> dict[str, Any]:
            return {
                **self._kept_attributes(samples, support),
                "dual_coef_": coefficients[:, 0] if y.ndim == 1 else coefficients,
                "n_iter_": n_iter,
            }

        if self.n_centers is None:
            solution = solve_exact(*problem, Resources.of(self.n_jobs))
            # As in scikit-learn, every row has a coefficient, which is 0 if its weight is.
            support, coefficients = np.arange(len(y)), np.zeros(targets.shape)
            coefficients[kept] = solution.coefficients
        else:
            rng = check_random_state(self.random_state)
            basis = draw_basis(encoded, self.n_centers, rng, Resources.of(self.n_jobs))
            support = kept[basis.ids]

            def on_step(current: Callable[[], Array], n_iter: int) -> bool:
                return tasks.step("iteration", lambda: attributes(support, current(), n_iter))

            solution = solve_on_centers(*problem, basis, self.tol, self.max_iter, rng, on_step)
            coefficients = np.ascontiguousarray(solution.coefficients)
        self.__dict__.update(attributes(support, coefficients, solution.n_iter))
        self._report(solution)
        tasks.finish()

    def _report(self, solution: Solution) -> None:
        if solution.singular:
            warn(
                f"With the kernel {self.kernel_!r}, K + alpha I is singular or indefinite, so a "
                "least-squares solution was used. Consider raising alpha or scaling the data.",
                LinAlgWarning,
            )
        if solution.residual > self.tol:
            warn(
                f"Conjugate gradients stopped at max_iter with a residual of "
                f"{solution.residual:.2g}, above tol. Raise max_iter or alpha, or scale the data.",
                ConvergenceWarning,
            )

    def _values(self, X: Any) -> Array:
        rows = self._encode_test(X)
        values = self._projection("dual_coef_")(rows, Resources.of(self.n_jobs))
        return values[:, 0] if self.dual_coef_.ndim == 1 else values


class KernelRidge(MultiOutputMixin, RegressorMixin, BaseRidge, WithKernelParams):
    """Kernel ridge regression, exact or on a few centres.

    It minimises Σ_i (y_i − f(x_i))² + alpha ‖f‖², with no intercept. For n samples, the exact
    solution takes O(n³) time and 8 n² bytes. With m centres, f is a sum over those alone, found
    by preconditioned conjugate gradients in O(m³) time plus n m kernel values an iteration, and
    O(n + m²) memory.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1
    kernel : str, Kernel, callable or "precomputed", default="linear"
        A name is one of `sklearn.metrics.pairwise_kernels`. A callable takes two single samples.
    gamma : float, "scale" or None, default=None
        For a named kernel. None means 1 / n_features.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, default=None
        Keyword arguments for a callable, or `gamma`, `degree` and `coef0` for a named kernel.
    n_centers : int or None, default=None
        How many samples to draw as centres. None gives the exact solution.
    tol : float, default=1e-5
        The iterations stop when the residual has shrunk by this factor, which is roughly the
        relative error left in the fitted values.
    max_iter : int, default=200
    random_state : int, RandomState or None, default=None
        Draws the centres.
    n_jobs : int, default=None
        As in `SVC`.

    Attributes
    ----------
    X_fit_ : array, sparse matrix, data frame or list
        All the training samples, or the centres, less any that are combinations of the others.
        Empty for "precomputed".
    support_ : ndarray of shape (n_kept,)
        Their positions in X.
    dual_coef_ : ndarray of shape (n_kept,) or (n_kept, n_targets)
    n_iter_ : int
        1 for a direct solution, which is also used on centres where it is quicker.
    kernel_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import KernelRidge
    >>> X = np.linspace(0, 6, 10_000)[:, None]
    >>> model = KernelRidge(1e-3, kernel="rbf", n_centers=50, random_state=0)
    >>> model.fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _constraints = {}

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: KernelLike = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_centers: int | None = None,
        tol: float = 1e-5,
        max_iter: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_centers = n_centers
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. The arguments are as for `SVC.fit`, with one or more columns in y."""
        samples = self._training_samples(X)
        targets = check_outputs(self, y, count(samples))
        weights = check_weights(sample_weight, count(samples))
        self._solve(samples, targets, weights, Tasks(self, X, y, sample_weight, None))
        return self

    def predict(self, X: Any) -> Array:
        """Return the fitted function's values, with a column for each that y had."""
        return self._values(X)


class KernelRidgeClassifier(ClassifierMixin, BaseRidge):
    """`KernelRidge` on targets of +1 for a class and −1 for the rest.

    All the classes share one factorisation, or one pass over the kernel values an iteration.

    Parameters
    ----------
    kernel, gamma, degree, coef0, class_weight
        As in `SVC`, with its defaults: so the kernel is "rbf", and a callable takes two
        collections of samples.
    alpha, n_centers, tol, max_iter, random_state, n_jobs
        As in `KernelRidge`.

    The attributes are those of `KernelRidge`, with `classes_`. `dual_coef_` is a vector for two
    classes, and otherwise has a column for each.

    Examples
    --------
    >>> from gramian import KernelRidgeClassifier
    >>> model = KernelRidgeClassifier().fit([[0], [2], [4]], ["a", "b", "c"])
    >>> model.predict([[2.3]]).tolist()
    ['b']
    """

    _constraints = {
        "class_weight": [one_of("balanced"), dict, None],
    }

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        kernel: KernelLike = "rbf",
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        n_centers: int | None = None,
        tol: float = 1e-5,
        max_iter: int = 200,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.n_centers = n_centers
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. The arguments are as for `SVC.fit`."""
        samples = self._training_samples(X)
        classes, codes = np.unique(check_labels(self, y, count(samples)), return_inverse=True)
        weights = check_weights(sample_weight, count(samples))
        weights = weights * weigh_classes(self.class_weight, classes, codes, weights)[codes]
        self.classes_, self._present = classes, np.bincount(codes, weights) > 0
        check_two_classes(self._present)
        members = codes == 1 if len(classes) == 2 else codes[:, None] == np.arange(len(classes))
        tasks = Tasks(self, X, y, sample_weight, None)
        self._solve(samples, np.where(members, 1.0, -1.0), weights, tasks)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        scores = self._values(X)
        if not self._present.all():
            # Far from the data all scores are near 0, and a class that had no weight could win.
            scores[:, ~self._present] = scores[:, self._present].min(axis=1, keepdims=True) - 1
        return scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]
