"""The classifier and the regressor for raw tables."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import N_JOBS, RANDOM_STATE, Fields, adopt, derived, standard
from gramian._data import Samples, in_order, names_of
from gramian._estimator import (
    Estimator,
    check_labels,
    check_targets,
    check_two_classes,
    check_weights,
    column_fields,
    fitting,
)
from gramian._runtime import Array, Resources
from gramian._solvers.metric import Experts, Link, Metric, Scorer, fit_link
from gramian.auto._cells import as_table
from gramian.auto._kernel import TableKernel
from gramian.auto._training import Problem, Solution, prepare, train

# Each cell is held as a value, a feature, a position, two coordinates and copies of those.
_BYTES_A_CELL = 96


class ByColumn(np.ndarray):
    """An array that also takes a column's name as an index, and that `dict` accepts."""

    names: tuple[str, ...] = ()
    """Empty in a slice or a copy, whose order may differ."""

    def keys(self) -> tuple[str, ...]:
        return self.names

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.names:
            raise KeyError(key)
        return np.asarray(self)[self.names.index(key) if isinstance(key, str) else key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class BaseAuto(Estimator):
    kernel_: TableKernel
    alpha_: float
    n_features_in_: int
    feature_names_in_: Array
    _importances: Array
    # The fields of `Experts`, and what turns their values into the targets' units.
    _experts: dict[str, Array]
    _centre: Array
    _unit: float

    _constraints = {"random_state": RANDOM_STATE, "n_jobs": N_JOBS}

    def __init__(
        self, *, random_state: int | np.random.RandomState | None = 0, n_jobs: int | None = None
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _targets(self, y: object, weights: Array) -> tuple[Array, int, Callable[..., Fields]]:
        """y and `n_classes` for `prepare`, and the link's fields as a function of the fit."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Samples, y: object, sample_weight: object = None) -> Self:
        """Learn the columns' encoding, the kernel and its regularisation, and fit all the rows.

        Only the ratios of the weights matter, except that in a table of counts they are the counts.
        """
        table, resources = as_table(X), Resources.of(self.n_jobs)
        columns, weights = column_fields(table), check_weights(sample_weight, table.shape[0])
        resources.require(
            _BYTES_A_CELL * table.shape[0] * table.shape[1],
            f"A fit on a table of {table.shape[0]:,} x {table.shape[1]:,} cells",
            "For many sparse features, use LinearSVC or LinearSVR.",
        )
        targets, n_classes, link = self._targets(y, weights)
        problem = prepare(table, targets, weights, n_classes, check_random_state(self.random_state))

        def fields(solution: Solution) -> Fields:
            metric, noise = solution.learned
            kernel = TableKernel(
                problem.codings, metric=metric._asdict(), names=names_of(X), known=problem.known
            )
            return {
                "kernel_": kernel,
                "alpha_": noise,
                "_importances": solution.importances,
                "_experts": solution.experts._asdict(),
                "_centre": problem.centre,
                "_unit": float(problem.unit),
                **columns,
                **link(problem, solution),
            }

        monitor = self._monitor(X, y, sample_weight, None, fields)
        adopt(self, fields(train(problem, resources, monitor)))
        monitor.finish()
        return self

    @property
    def feature_importances_(self) -> Array:
        check_is_fitted(self)
        shares = self._importances.copy().view(ByColumn)
        shares.names = tuple(self.kernel_.names or (f"x{j}" for j in range(len(shares))))
        return shares

    @derived
    def _scorer(self) -> Scorer:
        return Scorer(Metric(**self.kernel_.metric), Experts(**self._experts))

    def experts(self) -> tuple[Experts, Array, float]:
        # What `_values` reads, for code that writes it in another form.
        return Experts(**self._experts), self._centre, self._unit

    def _values(self, X: Samples) -> Array:
        check_is_fitted(self)
        table = as_table(in_order(X, self.kernel_.names))
        validate_data(self, standard(table), reset=False, skip_check_array=True)
        coordinates = self.kernel_.coordinates(table, as_new=True)
        scores = self._scorer()(coordinates, Resources.of(self.n_jobs))
        return self._centre + self._unit * scores


def _for_each_class(estimates: Array) -> Array:
    return estimates if estimates.shape[1] > 1 else np.hstack([1 - estimates, estimates])


class AutoKernelClassifier(ClassifierMixin, BaseAuto):
    """A classifier for a raw table, with nothing to scale, encode or tune.

    It fits the indicators of the classes as `AutoKernelRegressor` fits numbers, at about the same
    cost, and takes the same tables and parameters. The estimates f become probabilities by the
    softmax of s₀ f + s₁ asinh(10 f) + s₂ asinh(100 f) + b, which is fitted to leave-one-out
    estimates.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    kernel_, alpha_, feature_importances_, n_features_in_, feature_names_in_
        As in `AutoKernelRegressor`.

    Examples
    --------
    >>> from gramian import AutoKernelClassifier
    >>> X = [[colour, size] for colour in ("red", "green", None) for size in range(30)]
    >>> y = ["ripe" if colour == "red" and size > 9 else "raw" for colour, size in X]
    >>> AutoKernelClassifier().fit(X, y).predict([["red", 20], ["green", 20]]).tolist()
    ['ripe', 'raw']
    """

    classes_: Array
    # Which classes had weight, and the fields of their `Link`.
    _present: Array
    _link: dict[str, Array]

    def _targets(self, y: object, weights: Array) -> tuple[Array, int, Callable[..., Fields]]:
        labels = check_labels(type(self).__name__, y, len(weights))
        classes, codes = np.unique(labels, return_inverse=True)
        check_two_classes(present := np.bincount(codes, weights) > 0)

        def link(problem: Problem, solution: Solution) -> Fields:
            task, (ids, scores) = problem.task, solution.left_out
            estimates, truth = (
                _for_each_class(problem.centre + problem.unit * each)
                for each in (scores, task.targets[ids])
            )
            found = fit_link(estimates, truth.round(), task.weights[ids], problem.held[ids])
            return {"classes_": classes, "_present": present, "_link": found._asdict()}

        return (np.cumsum(present) - 1)[codes], int(present.sum()), link

    def link(self) -> tuple[Link, Array]:
        return Link(**self._link), self._present

    def predict_log_proba(self, X: Samples) -> Array:
        """Return the logarithms of `predict_proba`."""
        estimates = _for_each_class(self._values(X))
        out = np.full((len(estimates), len(self.classes_)), -np.inf)
        out[:, self._present] = Link(**self._link).log_probabilities(estimates)
        return out

    def predict_proba(self, X: Samples) -> Array:
        """Return calibrated probabilities, with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Samples) -> Array:
        """Return the most probable class."""
        winners = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[winners]


class AutoKernelRegressor(RegressorMixin, BaseAuto):
    """A regressor for a raw table, with nothing to scale, encode or tune.

    X is a pandas, polars or Arrow table, an array or a list of rows. Its columns may hold numbers,
    booleans, dates, text or categories, and missing values. A `TableKernel` is learned on blocks
    of 256 rows, by the gradient of their leave-one-out error and marginal likelihood. The model
    is the ridge regression f(x) = b + Σ_j a_j k(x, x_j), kept within the range of the targets.

    Up to 10,000 rows the solution is exact, in O(n³) time and 8 n² bytes. Beyond that, it is a fit
    on 2,000 centres plus an exact one in each region of the data, in about linear time.

    Parameters
    ----------
    random_state : int, RandomState or None, default=0
        Seeds the blocks and the rows that are held out.
    n_jobs : int, default=None
        As in `SVC`.

    Attributes
    ----------
    kernel_ : TableKernel
        It applies to the same raw tables, in any estimator.
    alpha_ : float
        The ridge that goes with `kernel_`, chosen on rows that the kernel wasn't learned on.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the mean squared change in the predictions when its values are
        swapped between rows. It can be indexed by a column's name too, and passed to `dict`.
    n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> import pandas as pd
    >>> from gramian import AutoKernelRegressor
    >>> flats = pd.DataFrame({"area": range(30, 130), "door": ["red", "blue", None, "red"] * 25})
    >>> model = AutoKernelRegressor().fit(flats, 2000.0 * flats["area"])
    >>> model.predict(pd.DataFrame({"door": ["green"], "area": [75]})).round(-4)
    array([150000.])
    >>> print(model.feature_importances_["area"].round(2))
    1.0
    """

    _range: Array

    def _targets(self, y: object, weights: Array) -> tuple[Array, int, Callable[..., Fields]]:
        targets = check_targets(type(self).__name__, y, len(weights))
        fields = {"_range": np.quantile(targets[weights > 0], [0, 1], method="nearest")}
        return targets, 0, lambda *_: fields

    def target_range(self) -> Array:
        return self._range

    def predict(self, X: Samples) -> Array:
        """Return the fitted function's values."""
        return np.clip(self._values(X)[:, 0], *self._range)
