"""Support vector machines that choose C and the kernel's parameters by cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gramian._base import (
    ARRAY_LIKE,
    BOOLEAN,
    CALLABLE,
    NON_NEGATIVE,
    POSITIVE_COUNT,
    SPLITTING,
    Constraints,
    Fields,
    constraints_of,
    one_of,
)
from gramian._estimator import KernelLike, KernelModel, check_labels, check_targets, fitting
from gramian._runtime import Array, Resources
from gramian.svm._classification import SVC
from gramian.svm._fitting import Settings, report
from gramian.svm._grid import Outcome, train
from gramian.svm._pairs import ClassWeight
from gramian.svm._plan import Model, Plan, SearchSettings, prepare, scorer_for
from gramian.svm._probability import Seed
from gramian.svm._regression import SVR

KernelGrid = Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]] | None
Scoring = str | Callable[..., float] | None

_OWN_CONSTRAINTS: Constraints = {
    "Cs": [POSITIVE_COUNT, ARRAY_LIKE, None],
    "kernel_grid": [dict, list, None],
    "cv": [SPLITTING],
    "scoring": [str, CALLABLE, None],
    "precompute": [BOOLEAN, one_of("auto")],
}
_BORROWED = ("classes_", "kernel_", "n_iter_", "n_features_in_", "feature_names_in_")


def _fields(plan: Plan, outcome: Outcome) -> Fields:
    results, best, model, _ = outcome
    return {name: getattr(model, name) for name in _BORROWED if hasattr(model, name)} | {
        "cv_results_": results,
        "n_splits_": len(plan.splits),
        "best_index_": best,
        "best_params_": plan.candidates[best],
        "best_score_": float(results["mean_test_score"][best]),
        "C_": plan.points[best]["C"],
        "best_estimator_": model,
    }


class _Search(KernelModel):
    scoring: Scoring
    cache_size: float

    cv_results_: dict[str, Any]
    n_splits_: int
    best_index_: int
    best_params_: dict[str, object]
    best_score_: float
    C_: float
    best_estimator_: Model
    classes_: Array
    n_iter_: Array | int

    _kind: ClassVar[type[Model]]
    _check_y: ClassVar[Callable[..., Array]]

    @fitting
    def fit(
        self,
        X: object,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every candidate on every fold, and refit the best on all of X.

        Parameters
        ----------
        X : samples that the kernel takes, or a square matrix for "precomputed"
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for training, and for scoring too if the scorer takes them.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`.
        """
        settings = SearchSettings(type(self).__name__, self._kind, self.get_params(deep=False))
        resources = Resources.of(self.n_jobs, self.cache_size)
        check_y = partial(self._check_y, type(self).__name__)
        plan = prepare(settings, check_y, X, y, sample_weight, groups, resources)
        monitor = self._monitor(X, y, sample_weight, len(plan.models), partial(_fields, plan))
        outcome = train(plan, resources, monitor)
        report(Settings.of(outcome.model), outcome.model.kernel_, outcome.machines)
        self._adopt(_fields(plan, outcome))
        monitor.finish()
        return self

    @property
    def intercept_(self) -> Array:
        """The best model's."""
        return self.best_estimator_.intercept_

    def _best(self) -> Model:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: object) -> Array:
        """Return the best model's predictions."""
        return self._best().predict(X)

    def score(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the best model's score by `scoring`, as `GridSearchCV` does."""
        scorer = scorer_for(self._best(), self.scoring, weighted=sample_weight is not None)
        return scorer(self.best_estimator_, X, y, sample_weight)


def _has_probabilities(search: "SVCCV") -> bool:
    fitted = getattr(search, "best_estimator_", None)
    return hasattr(fitted, "predict_proba") or callable(
        SVC(probability=search.probability).predict_proba
    )


class SVCCV(ClassifierMixin, _Search):
    """`SVC` with C and the kernel's parameters chosen by cross-validation.

    It gives the scores of `GridSearchCV` to the solver's tolerance, in less time: the samples are
    encoded once for each kernel, all folds and values of C share its values, and each solve
    starts from that for the next smaller C. A kernel is resolved on each fold's training part, and
    folds share values only if that makes the same kernel, so nothing leaks from a held-out part.

    Parameters
    ----------
    kernel : str, Kernel or callable, default="rbf"
        As in `SVC`.
    Cs : sequence of float, or int, default=None
        The values of C. None means 0.1, 1, 10 and 100, and an integer that many from 0.01 to 1000
        on a logarithmic scale. Both are divided by the order of magnitude of k(x, x), and by that
        of the sample weights, where its mean is outside 0.1 to 100.
    kernel_grid : dict or list of dicts, default=None
        The values to try for each of the kernel's parameters, as in `GridSearchCV`. The prefix
        "kernel__" is optional, and the key "kernel" lists whole kernels.
    cv : int, splitter or iterable of splits, default=5
        An integer means that many stratified folds, not shuffled.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None means accuracy.
    precompute : bool or "auto", default="auto"
        Whether to hold each kernel's whole Gram matrix, at 8 n² bytes, and at most two at a time.
        "auto" does if that saves time and the matrix takes at most an eighth of the memory.
        Otherwise each fold that is being solved has a cache of `cache_size`, which its values of
        C share.

    Attributes
    ----------
    cv_results_ : dict
        With the keys and the order of `GridSearchCV`'s. A path's fit time is spread evenly over
        its values of C, and leaves out the time for a precomputed matrix.
    best_params_ : dict
        "C", and the keys of `kernel_grid` as they were written.
    best_score_, C_ : float
    best_index_, n_splits_ : int
    best_estimator_ : SVC
        Fitted on all the samples. It makes the predictions.
    classes_, kernel_, n_iter_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Notes
    -----
    The other parameters are those of `SVC`. A callback's step is one kernel, and the model that it
    can ask for is the best so far, refitted. If it asks to stop, the kernels not yet tried score
    NaN. A fit that fails raises its error.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gramian import SVCCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SVCCV(Cs=[0.01, 1], kernel_grid={"gamma": [0.1, 100]}).fit(X, y)
    >>> search.best_params_, round(search.best_score_, 2)
    ({'C': 1, 'gamma': 0.1}, 0.98)
    """

    _kind = SVC
    _check_y = staticmethod(check_labels)
    score = _Search.score
    _constraints = {**constraints_of(SVC), **_OWN_CONSTRAINTS}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: ArrayLike | None = None,
        kernel_grid: KernelGrid = None,
        *,
        cv: object = 5,
        scoring: Scoring = None,
        precompute: bool | str = "auto",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        max_iter: int = -1,
        break_ties: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.Cs = Cs
        self.kernel_grid = kernel_grid
        self.cv = cv
        self.scoring = scoring
        self.precompute = precompute
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def decision_function(self, X: object) -> Array:
        """Return the best model's decision values."""
        return self._best().decision_function(X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: object) -> Array:
        """Return the best model's probability of each class."""
        return self._best().predict_proba(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: object) -> Array:
        """Return the logarithm of `predict_proba`."""
        return self._best().predict_log_proba(X)


class SVRCV(RegressorMixin, _Search):
    """`SVR` with C, epsilon and the kernel's parameters chosen by cross-validation.

    Parameters
    ----------
    Cs : sequence of float, or int, default=None
        As in `SVCCV`. Values that aren't listed are also multiplied by the targets' spread: their
        standard deviation, or less if a few outliers make that up.
    epsilon : float or sequence of float, default=None
        The values to try, in the units of y. None means 0.01, 0.1 and 0.3 times the spread. Unless
        it is one number, `best_params_` has the choice.

    The other parameters and the attributes are those of `SVCCV` and `SVR`. An integer `cv` means
    that many consecutive folds, and the default score is R².

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import SVRCV
    >>> from gramian.kernels import RBF
    >>> X = np.random.default_rng(0).uniform(0, 10, (100, 1))
    >>> search = SVRCV(RBF(), [0.01, 10], {"gamma": [0.5, 500]}, epsilon=[0.01, 0.5])
    >>> search.fit(X, np.sin(X[:, 0])).best_params_
    {'C': 10, 'epsilon': 0.01, 'gamma': 0.5}
    """

    _kind = SVR
    _check_y = staticmethod(check_targets)
    score = _Search.score
    _constraints = {
        **constraints_of(SVR),
        **_OWN_CONSTRAINTS,
        "epsilon": [NON_NEGATIVE, ARRAY_LIKE, None],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: ArrayLike | None = None,
        kernel_grid: KernelGrid = None,
        *,
        cv: object = 5,
        scoring: Scoring = None,
        precompute: bool | str = "auto",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        epsilon: float | Sequence[float] | None = None,
        tol: float = 1e-3,
        cache_size: float = 200,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.Cs = Cs
        self.kernel_grid = kernel_grid
        self.cv = cv
        self.scoring = scoring
        self.precompute = precompute
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.epsilon = epsilon
        self.tol = tol
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.n_jobs = n_jobs
