"""What the linear classifier and regressor share."""

from numbers import Real
from typing import Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import (
    BOOLEAN,
    COUNT,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    adopt,
    interval,
    is_fitted,
    is_frame,
    one_of,
    standard,
    warn,
)
from gramian._data import Samples, as_vectors, dense, in_order
from gramian._estimator import Estimator, fitting
from gramian._runtime import Array, Resources
from gramian.io import FilePath, Layout, as_paths
from gramian.linear._checkpoint import Checkpoint, decisive_parameters
from gramian.linear._problem import Result, Settings, fields, report
from gramian.linear._source import Source
from gramian.linear._streaming import StreamedFit
from gramian.linear._training import LastFit, duals_of, prepare, train, warn_if_far


class BaseLinear(Estimator):
    """A few machines on the same samples, each with its own targets and costs."""

    warm_start: bool
    cache_size: float

    coef_: Array | sp.csr_array
    intercept_: Array | float
    n_features_in_: int
    feature_names_in_: Array
    # scikit-learn overlooks names that aren't strings.
    _column_names: list[str] | None = None
    n_iter_: int
    objective_: float
    dual_objective_: float
    duality_gap_: float
    convergence_: dict[str, Array]
    communication_: dict[str, int]
    zero_based_: bool
    _base_is_certain: bool

    _constraints = {
        "C": [POSITIVE],
        "penalty": [one_of("l1", "l2", "elasticnet")],
        "l1_ratio": [interval(Real, 0, 1, closed="both")],
        "dual": [BOOLEAN, one_of("auto")],
        "tol": [POSITIVE],
        "max_iter": [COUNT],
        "fit_intercept": [BOOLEAN],
        "intercept_scaling": [POSITIVE],
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "warm_start": [BOOLEAN],
        "cache_size": [POSITIVE],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and "zero_based_" in self.__dict__:
            self._base_is_certain = self.zero_based_

    def _last_fit(self, settings: Settings) -> LastFit | None:
        if not (self.warm_start and is_fitted(self)):
            return None
        coef = np.atleast_2d(dense(self.coef_))
        constant = np.broadcast_to(self.intercept_, len(coef)) / (settings.bias or np.inf)
        C, duals = self._derived.get("duals", (settings.C, {}))
        return LastFit(getattr(self, "classes_", None), np.column_stack([coef, constant]), C, duals)

    def _adopt(self, result: Result) -> None:
        adopt(self, fields(result))
        self._derived["duals"] = (result.description.settings.C, duals_of(result))

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to data in memory.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        settings = Settings.of(self)
        resources = Resources.of(getattr(self, "n_jobs", 1), self.cache_size)
        problem = prepare(settings, X, y, sample_weight, resources)
        monitor = self._monitor(X, y, sample_weight, problem.n_steps, fields)
        result = train(problem, resources, monitor, self._last_fit(settings))
        report(result)
        warn_if_far(problem, result)
        self._adopt(result)
        monitor.finish()
        return self

    @fitting
    def fit_stream(
        self,
        source: object,
        *,
        n_features: int | None = None,
        zero_based: bool | str = "auto",
        checkpoint: FilePath | None = None,
        spill: bool | FilePath = True,
    ) -> Self:
        """Fit the model of `fit` to data that need not fit in memory.

        This thread cycles through the data, while another trains on the `cache_size` megabytes of
        samples that matter most. It stops on the duality gap over all the data.

        Parameters
        ----------
        source : path, list of paths, or iterable of batches
            svmlight files, or tuples `(X, y)` or `(X, y, sample_weight)`. The classes and the
            width need not be known.
        n_features : int, default=None
            None takes the least width that holds the data.
        zero_based : bool or "auto", default="auto"
            Whether the files' indices start at 0. "auto" is as in `read_svmlight`, or with
            `warm_start`, as in the last fit.
        checkpoint : path, default=None
            A file to which progress is written, and from which the fit resumes if it exists. One
            from other data or another objective is an error.
        spill : bool or path, default=True
            Read the source once, and later passes from a temporary binary copy of 12 bytes for
            each nonzero entry. A path names the folder for it. With False the source itself is
            read in each pass, and must not change.
        """
        if getattr(self, "multi_class", "ovr") != "ovr":
            raise ValueError("fit_stream needs multi_class='ovr'.")
        settings, resources = Settings.of(self), Resources.of(1, self.cache_size)
        inherited = self.warm_start and zero_based == "auto" and "zero_based_" in self.__dict__
        guessed = inherited and not self._base_is_certain
        base = self.zero_based_ if inherited else zero_based
        samples = Source(settings, source, n_features, base)
        if zero_based != "auto" and not samples.paths:
            warn("zero_based has no effect on batches. It is for svmlight files.", UserWarning)
        samples.layout.assumed = guessed
        saved = None if checkpoint is None else Checkpoint(checkpoint, decisive_parameters(self))
        monitor = self._monitor(None, None, None, None, fields)
        streamed = StreamedFit(settings, samples, saved, resources, monitor)
        result = streamed.run(spill, self._last_fit(settings))
        report(result, ", raising cache_size")
        self._adopt(result)
        monitor.finish()
        return self

    def _check_columns(self, table: Samples) -> None:
        if not getattr(self, "_base_is_certain", True) and table.shape[1] > self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Its training files had no index 0, and "
                "were taken to start at 1. Fit again with zero_based and n_features."
            )
        validate_data(self, table, reset=False, skip_check_array=True)

    def column_order(self) -> list[str] | None:
        return self._column_names

    def checked_vectors(self, X: object) -> Samples:
        if is_frame(X):
            self._check_columns(standard(X := in_order(X, self._column_names)))
            return as_vectors(X)
        self._check_columns(vectors := as_vectors(X))
        return vectors

    def _scores(self, X: object) -> Array:
        check_is_fitted(self)
        if (paths := as_paths(X)) is None:
            vectors = self.checked_vectors(X)
            return safe_sparse_dot(vectors, self.coef_.T, dense_output=True) + self.intercept_
        if "zero_based_" not in self.__dict__:
            raise ValueError(
                "X is text. Only a model that fit_stream trained on files takes paths, since it "
                "knows where their indices start. Use gramian.io.iter_svmlight with zero_based."
            )
        coef = np.ascontiguousarray(dense(self.coef_).T)
        scores = [coef[:0]]
        for path in paths:
            layout = Layout(None, self.zero_based_, header_prevails=self._base_is_certain)
            layout.assumed = not self._base_is_certain
            for lines in layout.read(path):
                # A feature that training never saw has the weight 0.
                vectors = layout.matrix([lines])
                vectors.resize(vectors.shape[0], self.n_features_in_)
                scores.append(vectors @ coef)
        return np.concatenate(scores) + self.intercept_
