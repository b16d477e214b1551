"""Support vector machines that choose C and the kernel's parameters by cross-validation."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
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
    constraints_of,
    one_of,
    warn,
)
from gramian._data import Samples, as_samples, count
from gramian._estimator import (
    KernelEstimator,
    KernelLike,
    Tasks,
    atomic_fit,
    check_labels,
    check_targets,
    check_weights,
    is_precomputed,
)
from gramian._gram import target_scale
from gramian._runtime import Array
from gramian.kernels import Kernel
from gramian.svm._candidates import penalties, tabulate, tube_widths, warn_unused
from gramian.svm._classification import SVC
from gramian.svm._folds import FoldModel, FoldSVC, FoldSVR, Point
from gramian.svm._grid import Grid, Scorer

KernelGrid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]] | None

_OWN_CONSTRAINTS: Constraints = {
    "Cs": [POSITIVE_COUNT, ARRAY_LIKE, None],
    "kernel_grid": [dict, list, None],
    "cv": [SPLITTING],
    "scoring": [str, CALLABLE, None],
    "precompute": [BOOLEAN, one_of("auto")],
}
_BORROWED = ("classes_", "kernel_", "n_iter_", "n_features_in_", "feature_names_in_")


class _Search(KernelEstimator):
    Cs: Any
    kernel_grid: KernelGrid
    cv: Any
    scoring: Any
    precompute: bool | str
    best_estimator_: Any

    _model: type[FoldModel]
    _check_y: Callable[..., Array]

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in self.__dict__

    @atomic_fit
    def fit(
        self,
        X: Any,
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
        grids = self._grids()
        settings = list(ParameterGrid(grids))
        models = [self._candidate(setting) for setting in settings]
        warn_unused(models, settings)
        X = as_samples(X)
        n_samples = count(models[0]._training_samples(X))
        targets = self._check_y(y, n_samples)
        weights = None if sample_weight is None else check_weights(sample_weight, n_samples)
        splits = self._splits(X, targets, groups)
        scorer = self._scorer(models[0], weighted=weights is not None)

        data = X, targets, weights
        points = [self._points(model, *data) for model in models]
        # Every kernel's points are in the same order, since only the unit of C differs.
        steps = [(-point.get("epsilon", 0), point["C"]) for point in points[0]]
        _, firsts, places = np.unique(steps, axis=0, return_index=True, return_inverse=True)
        paths = [[own[at] for at in firsts] for own in points]
        grid = Grid(models, paths, data, splits, self.precompute)

        # The candidates come in `GridSearchCV`'s order, which also settles ties.
        numbers = np.split(
            np.arange(len(models)), np.cumsum([len(ParameterGrid(g)) for g in grids])
        )
        order = [(setting, at) for some in numbers for at in range(len(steps)) for setting in some]
        rows, columns = np.transpose(order)
        candidates = [points[setting][at] | settings[setting] for setting, at in order]

        def attributes() -> dict[str, Any]:
            tables = grid.scores, grid.fit_times, grid.score_times
            results = tabulate(candidates, *(table[rows, places[columns]] for table in tables))
            best = int(results["rank_test_score"].argmin())
            model = grid.refit(rows[best], points[rows[best]][columns[best]]).plain()
            return {name: model.__dict__[name] for name in _BORROWED if name in model.__dict__} | {
                "cv_results_": results,
                "n_splits_": len(splits),
                "best_index_": best,
                "best_params_": candidates[best],
                "best_score_": float(results["mean_test_score"][best]),
                "C_": candidates[best]["C"],
                "best_estimator_": model,
            }

        for name in _BORROWED:
            self.__dict__.pop(name, None)
        tasks = Tasks(self, X, y, sample_weight, len(models))
        for _ in grid.run(scorer):
            if tasks.step("kernel", attributes):
                break
        self.__dict__.update(attributes())
        self.best_estimator_._report(list(grid.outcomes.values()))
        tasks.finish()
        return self

    def _points(self, model: FoldModel, X: Samples, y: Array, weights: Array | None) -> list[Point]:
        return [{"C": C} for C in penalties(self.Cs, model, X, weights, 1.0)]

    def _grids(self) -> list[Any]:
        if isinstance(self.kernel_grid, list) and self.kernel_grid:
            return self.kernel_grid
        return [self.kernel_grid or {}]

    def _candidate(self, setting: dict[str, Any]) -> FoldModel:
        """An unfitted machine with one of the kernels."""
        given = {**self.get_params(deep=False), "kernel": setting.get("kernel", self.kernel)}
        if not isinstance(given.get("epsilon"), Real):
            given.pop("epsilon", None)
        shared = {name: given[name] for name in self._model._get_param_names() if name in given}
        model = self._model(**clone(shared, safe=False))
        kernel = model.kernel
        known = kernel.get_params() if isinstance(kernel, Kernel) else {}
        if isinstance(kernel, str) and not is_precomputed(kernel):
            known = self._kernel_defaults
        changes = {}
        for name, value in setting.items():
            if name == "kernel":
                continue
            own = name.removeprefix("kernel__")
            # A kernel that wraps another has a parameter called "kernel" itself.
            own = own if own in known else name
            if own not in known:
                raise ValueError(
                    f"kernel_grid has {name!r}, but the parameters of kernel={kernel!r} are "
                    f"{sorted(known)}. Values of C go in Cs, and those of epsilon in epsilon."
                )
            changes[f"kernel__{own}" if isinstance(kernel, Kernel) else own] = value
        model.set_params(**clone(changes, safe=False)).plain()._validate_params()
        return model

    def _splits(self, X: Any, y: Array, groups: Any) -> list[tuple[Array, Array]]:
        splitter = check_cv(self.cv, y, classifier=is_classifier(self))
        positions = np.arange(len(y))
        splits = [
            (positions[train], positions[test]) for train, test in splitter.split(X, y, groups)
        ]
        if not splits or not all(len(train) and len(test) for train, test in splits):
            raise ValueError("cv must give at least one split, and no empty part in any.")
        return splits

    def _scorer(self, model: Any, weighted: bool) -> Scorer:
        scorer = type(model).score if self.scoring is None else check_scoring(model, self.scoring)
        if weighted and not (weighted := _takes_weights(scorer)):
            warn(f"The scorer {scorer!r} takes no sample_weight, so it gets none.", UserWarning)

        def score(model: Any, X: Any, y: Any, weights: Any) -> float:
            value = scorer(model, X, y, **({"sample_weight": weights} if weighted else {}))
            if not isinstance(value, Real) and getattr(value, "shape", None) != ():
                raise ValueError(f"scoring must return one number. Got {value!r}.")
            return float(value)

        return score

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        """Return the best model's predictions."""
        return self._best().predict(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the best model's score by `scoring`, as `GridSearchCV` does."""
        scorer = self._scorer(self._best(), weighted=sample_weight is not None)
        return scorer(self.best_estimator_, X, y, sample_weight)


def _takes_weights(scorer: Any) -> bool:
    # A scorer that scikit-learn made takes weights if the metric inside it does.
    return "sample_weight" in inspect.signature(getattr(scorer, "_score_func", scorer)).parameters


def _has_probabilities(search: "SVCCV") -> bool:
    fitted = search.__dict__.get("best_estimator_")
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
        Whether to hold each kernel's whole Gram matrix, at 8 n² bytes; the best one so far is kept
        for the refit. "auto" does if the kernel is slower to compute than to look up and the
        matrix takes at most an eighth of the memory. Otherwise each fold that is being solved
        has a cache of `cache_size`, which its values of C share.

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

    _model = FoldSVC
    _check_y = check_labels
    score = _Search.score
    _constraints = {**constraints_of(FoldSVC), **_OWN_CONSTRAINTS}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: Any = None,
        kernel_grid: KernelGrid = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        precompute: bool | str = "auto",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int = -1,
        break_ties: bool = False,
        random_state: Any = None,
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

    def decision_function(self, X: Any) -> Array:
        """Return the best model's decision values."""
        return self._best().decision_function(X)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return the best model's probability of each class."""
        return self._best().predict_proba(X)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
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

    _model = FoldSVR
    _check_y = check_targets
    score = _Search.score
    _constraints = {
        **constraints_of(FoldSVR),
        **_OWN_CONSTRAINTS,
        "epsilon": [NON_NEGATIVE, ARRAY_LIKE, None],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: Any = None,
        kernel_grid: KernelGrid = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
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

    def _points(self, model: FoldModel, X: Samples, y: Array, weights: Array | None) -> list[Point]:
        _, unit = target_scale(y, np.ones(len(y)) if weights is None else weights)
        Cs = penalties(self.Cs, model, X, weights, unit)
        if self.epsilon is not None and not isinstance(self.epsilon, Iterable):
            return [{"C": C} for C in Cs]
        return [{"C": C, "epsilon": e} for C in Cs for e in tube_widths(self.epsilon, unit)]
