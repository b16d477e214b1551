"""Support vector machines that choose C and the kernel's parameters by cross-validation."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gramian._base.params import POSITIVE_COUNT, StrOptions
from gramian._core.jit import Array
from gramian._estimator.fitting import Tasks, atomic_fit, warn
from gramian._estimator.kernel_estimator import KernelEstimator, KernelLike, is_precomputed
from gramian._estimator.targets import check_labels, check_targets, check_weights
from gramian.kernels import Kernel
from gramian.kernels._samples import as_samples, count
from gramian.svm._classification import SVC
from gramian.svm._folds import FoldModel, FoldSVC, FoldSVR
from gramian.svm._grid import Grid, Scorer
from gramian.svm._regression import SVR

KernelGrid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]] | None

_OWN_CONSTRAINTS = {
    "Cs": [POSITIVE_COUNT, "array-like"],
    "kernel_grid": [dict, list, None],
    "cv": ["cv_object"],
    "scoring": [str, callable, None],
    "precompute": ["boolean", StrOptions({"auto"})],
}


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
        Cs, grids = self._penalties(), self._grids()
        settings = list(ParameterGrid(grids))
        models = [self._candidate(setting) for setting in settings]
        X = as_samples(X)
        n_samples = count(models[0]._training_samples(X))
        targets = self._check_y(y, n_samples)
        weights = None if sample_weight is None else check_weights(sample_weight, n_samples)
        splits = self._splits(X, targets, groups)
        scorer = self._scorer(models[0], weighted=weights is not None)

        ascending, places = np.unique(Cs, return_inverse=True)
        grid = Grid(models, ascending.tolist(), (X, targets, weights), splits, self.precompute)
        tasks = Tasks(self, X, y, sample_weight, len(models))
        for _ in grid.run(scorer):
            if tasks.step("kernel", dict):
                break

        # The candidates come in `GridSearchCV`'s order, which also settles ties.
        numbers = np.split(
            np.arange(len(models)), np.cumsum([len(ParameterGrid(g)) for g in grids])
        )
        order = [(setting, at) for some in numbers for at in range(len(Cs)) for setting in some]
        rows, columns = np.transpose(order)
        self.cv_results_ = _results(
            [{"C": Cs[at], **settings[setting]} for setting, at in order],
            *(
                table[rows, places[columns]]
                for table in (grid.scores, grid.fit_times, grid.score_times)
            ),
        )
        self.n_splits_ = len(splits)
        self.best_index_ = best = int(self.cv_results_["rank_test_score"].argmin())
        self.best_params_ = self.cv_results_["params"][best]
        self.best_score_ = float(self.cv_results_["mean_test_score"][best])
        self.C_ = self.best_params_["C"]
        self.best_estimator_ = model = grid.refit(rows[best], self.C_).plain()
        for name in ("classes_", "kernel_", "n_iter_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if name in model.__dict__:
                setattr(self, name, model.__dict__[name])
        model._report(list(grid.outcomes.values()))
        tasks.finish()
        return self

    def _penalties(self) -> list[float]:
        if isinstance(self.Cs, Integral):
            return np.logspace(-2, 3, int(self.Cs)).tolist() if self.Cs != 1 else [1.0]
        Cs = self.Cs.tolist() if hasattr(self.Cs, "tolist") else list(self.Cs)
        if not Cs or not all(isinstance(C, Real) and float(C) > 0 for C in Cs):
            raise ValueError(f"Cs must list one or more positive numbers. Got {self.Cs!r}.")
        return Cs

    def _grids(self) -> list[Any]:
        if isinstance(self.kernel_grid, list) and self.kernel_grid:
            return self.kernel_grid
        return [self.kernel_grid or {}]

    def _candidate(self, setting: dict[str, Any]) -> FoldModel:
        """An unfitted machine with one of the kernels."""
        given = {**self.get_params(deep=False), "kernel": setting.get("kernel", self.kernel)}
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
                    f"{sorted(known)}. Values of C go in Cs."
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


def _results(
    candidates: list[dict[str, Any]], scores: Array, fit_times: Array, score_times: Array
) -> dict[str, Any]:
    """The table that `GridSearchCV` calls `cv_results_`."""
    results: dict[str, Any] = {}
    for name, values in (("fit_time", fit_times), ("score_time", score_times)):
        results |= {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        given = [candidate[name] for candidate in candidates if name in candidate]
        numeric = all(isinstance(value, Real) for value in given)
        column = np.ma.zeros(len(candidates), np.array(given).dtype if numeric else object)
        column.mask = [name not in candidate for candidate in candidates]
        for row, value in zip(np.flatnonzero(~column.mask), given, strict=True):
            column[row] = value
        results[f"param_{name}"] = column
    results["params"] = candidates
    results |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "Every candidate has a NaN score in some fold, so there is no best one. "
            "The folds may be too small for this scoring."
        )
    ranks = rankdata(-np.where(np.isnan(means), -np.inf, means), method="min").astype(np.int32)
    summary = {"mean": means, "std": scores.std(axis=1), "rank": ranks}
    return results | {f"{name}_test_score": values for name, values in summary.items()}


def _has_probabilities(search: "SVCCV") -> bool:
    return callable(SVC(probability=search.probability).predict_proba)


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
    Cs : sequence of float, or int, default=(0.1, 1.0, 10.0, 100.0)
        The values of C. An integer means that many, evenly spread from 0.01 to 1000 on a
        logarithmic scale.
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
    The other parameters are those of `SVC`. A callback's step is one kernel. If it asks to stop,
    the kernels not yet tried score NaN. A fit that fails raises its error.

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
    _parameter_constraints = {**SVC._parameter_constraints, **_OWN_CONSTRAINTS}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: Any = (0.1, 1.0, 10.0, 100.0),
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
    """`SVR` with C and the kernel's parameters chosen by cross-validation.

    The parameters and attributes are those of `SVCCV` and `SVR`. An integer `cv` means that many
    consecutive folds, and the default score is R².

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import SVRCV
    >>> from gramian.kernels import RBF
    >>> X = np.random.default_rng(0).uniform(0, 10, (100, 1))
    >>> SVRCV(RBF(), [0.01, 10], {"gamma": [0.5, 500]}).fit(X, np.sin(X[:, 0])).best_params_
    {'C': 10, 'gamma': 0.5}
    """

    _model = FoldSVR
    _check_y = check_targets
    score = _Search.score
    _parameter_constraints = {**SVR._parameter_constraints, **_OWN_CONSTRAINTS}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        Cs: Any = (0.1, 1.0, 10.0, 100.0),
        kernel_grid: KernelGrid = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        precompute: bool | str = "auto",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        epsilon: float = 0.1,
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
