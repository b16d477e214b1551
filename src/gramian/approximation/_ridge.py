"""Kernel ridge regression and classification."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from gramian._base import ARRAY_LIKE, NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, Fields, adopt, one_of
from gramian._data import Samples
from gramian._estimator import (
    KernelLike,
    check_labels,
    check_two_classes,
    check_weights,
    fitting,
    weigh_classes,
)
from gramian._gram import Encoding, fast_product, has_fast_sums, probes
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import MANY_SAMPLES
from gramian.approximation._base import KeepsSamples
from gramian.approximation._ridge_steps import (
    RidgeFit,
    RidgeProblem,
    RidgeSettings,
    prepare_ridge,
    report_ridge,
    ridge_fields,
    train_ridge,
    without_flood,
)
from gramian.approximation._steps import Reader, Seed, check_outputs, settings_of, warn_if_remote

_MANY_ROWS = 2000
# Relative to the spread of the fitted values.
_PREDICTION_ERROR = 1e-6


class BaseRidge(KeepsSamples):
    tol: float

    dual_coef_: Array
    n_iter_: int
    # `reduce_set` and `distributed.fit` add these.
    reduction_error_: float
    communication_: dict[str, int]

    _constraints = {
        "alpha": [NON_NEGATIVE, ARRAY_LIKE],
        "tol": [POSITIVE],
        "max_iter": [POSITIVE_COUNT],
    }

    @property
    def intercept_(self) -> float | Array:
        """0 for each target, since the model has no intercept."""
        return np.zeros(self.dual_coef_.shape[1]) if self.dual_coef_.ndim == 2 else 0.0

    def _targets(self, y: object, weight: object, n_samples: int) -> tuple[Array, Array, Fields]:
        """The numbers to fit, their weights, and the fields that say what they stand for."""
        raise NotImplementedError

    def _mended(self, problem: RidgeProblem, fit: RidgeFit) -> RidgeFit:
        return fit

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model as in `SVC.fit`. For regression, y may have several columns."""
        resources, settings = Resources.of(self.n_jobs), settings_of(RidgeSettings, self)
        inputs = Reader.of(self).read(X)
        targets, weights, labels = self._targets(y, sample_weight, len(inputs))
        problem = prepare_ridge(inputs, targets, weights, resources)

        def fields(fit: RidgeFit) -> Fields:
            fit = self._mended(problem, fit)
            return {**ridge_fields(problem.data, problem.is_vector, fit), **labels}

        monitor = self._monitor(X, y, sample_weight, None, fields)
        fit = train_ridge(problem, settings, resources, monitor)
        report_ridge(problem.data.kernel, settings, fit.solution)
        if not fit.solution.singular:
            warn_if_remote(problem.data)
        self._adopt(fields(fit))
        monitor.finish()
        return self

    def _fast_values(self, rows: Encoding, resources: Resources) -> Array | None:
        """Many predictions of a large model, with errors well below those that its fit leaves."""
        if len(self.dual_coef_) < MANY_SAMPLES or len(rows) < _MANY_ROWS:
            return None
        if not has_fast_sums(rows):
            return None
        columns = self._columns(resources)
        fitted = self._times("dual_coef_", columns.take(probes(len(columns))), resources)
        allowed = min(self.tol / 10, _PREDICTION_ERROR) * fitted.std(axis=0)
        weights = self.dual_coef_.reshape(len(columns), -1)
        return fast_product(rows, columns, weights, allowed, resources)

    def _values(self, X: object) -> Array:
        resources = Resources.of(self.n_jobs)
        rows = self._encode_test(X, resources)
        if (values := self._fast_values(rows, resources)) is None:
            values = self._times("dual_coef_", rows, resources)
        return values[:, 0] if self.dual_coef_.ndim == 1 else values


class KernelRidge(MultiOutputMixin, RegressorMixin, BaseRidge):
    """Kernel ridge regression, exact or on a few centres.

    It minimises Σ_i (y_i − f(x_i))² + alpha ‖f‖², with no intercept. For n samples, the exact
    solution takes O(n³) time and 8 n² bytes. From 10,000 samples on, radial kernels in up to three
    dimensions reach it to within `tol` in about O(n) time and memory, by conjugate gradients on
    fast sums. With m centres, f is a sum over those alone, found by conjugate gradients in O(m³)
    time plus n m kernel values an iteration, and O(n + m²) memory.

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

    def __init__(
        self,
        alpha: ArrayLike = 1,
        *,
        kernel: KernelLike = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, object] | None = None,
        n_centers: int | None = None,
        tol: float = 1e-5,
        max_iter: int = 200,
        random_state: Seed = None,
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

    def _targets(self, y: object, weight: object, n_samples: int) -> tuple[Array, Array, Fields]:
        return (
            check_outputs(type(self).__name__, y, n_samples),
            check_weights(weight, n_samples),
            {},
        )

    def predict(self, X: object) -> Array:
        """Return the fitted function's values, with a column for each that y had."""
        return self._values(X)


def assemble_ridge(
    model: KernelRidge, kernel: KernelLike, samples: Samples, coefficients: Array, columns: Fields
) -> KernelRidge:
    """Make a model a fitted one, from an exact solution that was found elsewhere."""
    fields = {"kernel_": kernel, "X_fit_": samples, "dual_coef_": coefficients, "n_iter_": 1}
    return adopt(model, {**columns, **fields, "support_": np.arange(len(coefficients))})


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

    classes_: Array
    _present: Array

    _constraints = {"class_weight": [one_of("balanced"), dict, None]}

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        kernel: KernelLike = "rbf",
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        n_centers: int | None = None,
        tol: float = 1e-5,
        max_iter: int = 200,
        random_state: Seed = None,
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

    def _targets(self, y: object, weight: object, n_samples: int) -> tuple[Array, Array, Fields]:
        classes, codes = np.unique(
            check_labels(type(self).__name__, y, n_samples), return_inverse=True
        )
        weights = check_weights(weight, n_samples)
        weights = weights * weigh_classes(self.class_weight, classes, codes, weights)[codes]
        check_two_classes(present := np.bincount(codes, weights) > 0)
        members = codes == 1 if len(classes) == 2 else codes[:, None] == np.arange(len(classes))
        return np.where(members, 1.0, -1.0), weights, {"classes_": classes, "_present": present}

    def _mended(self, problem: RidgeProblem, fit: RidgeFit) -> RidgeFit:
        return without_flood(problem, fit)

    def weighted_classes(self) -> Array:
        # For code that writes `decision_function` in another form.
        return self._present

    def decision_function(self, X: object) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        scores = self._values(X)
        if not self._present.all():
            # Far from the data all scores are near 0, and a class that had no weight could win.
            scores[:, ~self._present] = scores[:, self._present].min(axis=1, keepdims=True) - 1
        return scores

    def predict(self, X: object) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]
