"""What the linear classifier and regressor share."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._arrays import Rows, as_rows
from gramian._base import (
    BOOLEAN,
    COUNT,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Saved,
    interval,
    is_frame,
    one_of,
    warn,
)
from gramian._data import as_vectors, dense
from gramian._estimator import Tasks, atomic_fit
from gramian._runtime import Array, run_tasks, serial_blas, thread_count
from gramian._solvers.linear import (
    Loss,
    Penalty,
    Solution,
    check_memory,
    check_width,
    relative_gap,
    solve,
)
from gramian.io import FilePath, Layout, as_paths
from gramian.linear._source import Source
from gramian.linear._streaming import StreamedFit
from gramian.linear._units import Units

# A fit in memory holds so many copies of the weights.
COPIES = 3


class Start(NamedTuple):
    """A guess at a machine's solution."""

    dual: Array | None = None
    weights: Array | None = None


class BaseLinear(CallbackSupportMixin, Saved):
    """A few machines on the same samples, each with its own targets and costs."""

    C: float
    loss: str
    penalty: str
    l1_ratio: float
    tol: float
    max_iter: int
    fit_intercept: bool
    intercept_scaling: float
    verbose: int
    random_state: Any
    warm_start: bool
    cache_size: float
    n_jobs: int | None
    coef_: Any
    intercept_: Any
    n_features_in_: int
    duality_gap_: float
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__

    def _loss(self) -> Loss:
        return Loss.named(self.loss, getattr(self, "epsilon", 0.0))

    def _penalty(self) -> Penalty:
        share = {"l2": 0.0, "l1": 1.0}.get(self.penalty, float(self.l1_ratio))
        return Penalty(share, 1.0 - share)

    def _bias(self) -> float:
        """The value of the constant feature."""
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    def _units(self) -> Units:
        return Units(self._loss(), self._penalty(), self._bias())

    def _unused(self) -> dict[str, str]:
        """The parameters that were set and have no effect, each with the reason."""
        unused = {}
        if self.l1_ratio != 0.5 and self.penalty != "elasticnet":
            unused["l1_ratio"] = "without penalty='elasticnet'"
        if self.intercept_scaling != 1 and not self.fit_intercept:
            unused["intercept_scaling"] = "with fit_intercept=False"
        return unused

    def _warn_of_unused(self) -> None:
        for name, reason in self._unused().items():
            warn(f"{name}={getattr(self, name)!r} has no effect {reason}.", UserWarning)

    def _adopt_base(self, layout: Layout | None) -> None:
        """Record where the training files' indices start, or that there were no files."""
        self.__dict__.pop("zero_based_", None)
        self.__dict__.pop("_base_is_certain", None)
        if layout is not None:
            self.zero_based_, self._base_is_certain = layout.zero_based, layout.certain

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and "zero_based_" in self.__dict__:
            self._base_is_certain = self.zero_based_

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _machines(self) -> list[int]:
        """The rows of `coef_` that are trained."""
        return [0]

    def _check_columns(self, X: Any, *, reset: bool) -> None:
        from_one = not reset and not self.__dict__.get("_base_is_certain", True)
        if from_one and X.shape[1] > self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Its training files had no index 0, and "
                "were taken to start at 1. Fit again with zero_based and n_features."
            )
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _vectors(self, X: Any, *, reset: bool) -> Any:
        if is_frame(X):
            self._check_columns(X, reset=reset)
            return as_vectors(X)
        self._check_columns(vectors := as_vectors(X), reset=reset)
        return vectors

    def _training_rows(self, X: Any) -> Rows:
        self._warn_of_unused()
        self._adopt_base(None)
        vectors = self._vectors(X, reset=True)
        check_width(vectors.shape[1])
        check_memory(1, vectors.shape[1], copies=COPIES)
        return as_rows(vectors, self._bias())

    def _previous_weights(self) -> Array | None:
        """For a warm start, the rows of `coef_` with the constant feature's weight."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = np.atleast_2d(dense(self.coef_))
        last = np.broadcast_to(self.intercept_, len(coef)) / (self._bias() or np.inf)
        return np.column_stack([coef, last])

    def _keep_duals(self, duals: Sequence[Array]) -> None:
        self._derived = {"duals": (dict(zip(self._machines(), duals, strict=True)), self.C)}

    def _starts(
        self, n_rows: int, width: int, machines: Sequence[int], weights: Array | None
    ) -> list[Start]:
        """Guesses from the last fit, given the machines' rows in `coef_`."""
        if weights is None or weights.shape[1] != width + 1:
            return [Start()] * len(machines)
        duals, last_c = self.__dict__.get("_derived", {}).get("duals", ({}, self.C))
        starts = []
        for machine in machines:
            if (dual := duals.get(machine)) is not None:
                # A dual at its upper bound will most likely be at the new one.
                dual = np.pad(dual[:n_rows], (0, max(n_rows - len(dual), 0))) * (self.C / last_c)
            starts.append(Start(dual, weights[machine].copy()))
        return starts

    def _train(
        self,
        rows: Rows,
        terms: Callable[[int], tuple[Array, Array]],
        previous: Array | None,
        tasks: Tasks,
        units: Units,
    ) -> None:
        """Solve for each machine's targets and costs, and set the fitted attributes."""
        rows = units.rows(rows)
        starts = self._starts(rows.n_rows, rows.width, self._machines(), previous)
        seed, n_machines = self._seed(), len(starts)
        n_threads = 1 if tasks.watched or n_machines == 1 else thread_count(self.n_jobs)
        blank = Solution(np.zeros(self.n_features_in_ + 1), np.zeros(0), np.inf, 0.0, [])
        solutions = [blank] * n_machines
        stopped = False

        def on_iteration(solution: Callable[[], Solution]) -> bool:
            nonlocal stopped
            if n_machines == 1:
                stopped = tasks.step(
                    "iteration", lambda: self._attributes([units.restored(solution())])
                )
            return stopped

        def train(k: int) -> None:
            nonlocal stopped
            limits = (self.tol, 0 if stopped else self.max_iter, seed + k)
            problem = units.problem(rows, *terms(k))
            dual, weights = units.guess(*starts[k])
            solved = solve(problem, *limits, dual=dual, weights=weights, on_iteration=on_iteration)
            solutions[k] = units.restored(solved)
            if n_machines > 1 and not stopped:
                stopped = tasks.step("class", lambda: self._attributes(solutions))

        with serial_blas():
            run_tasks(train, n_machines, n_threads)
        self._finish(solutions, stopped)
        self._keep_duals([solution.dual for solution in solutions])
        tasks.finish()

    @atomic_fit
    def fit_stream(
        self,
        source: Any,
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
        self._warn_of_unused()
        inherited = self.warm_start and zero_based == "auto" and "zero_based_" in self.__dict__
        guessed = inherited and not self._base_is_certain
        samples = Source(self, source, n_features, self.zero_based_ if inherited else zero_based)
        if zero_based != "auto" and not samples.paths:
            warn("zero_based has no effect on batches. It is for svmlight files.", UserWarning)
        samples.layout.assumed = guessed
        StreamedFit(self, samples, checkpoint).run(spill)
        return self

    def _weight_attributes(self, weights: Array) -> dict[str, Any]:
        """`coef_` and `intercept_` from a row of weights for each machine."""
        intercept = weights[:, -1] * self._bias() if self.fit_intercept else 0.0
        return {"coef_": np.ascontiguousarray(weights[:, :-1]), "intercept_": intercept}

    def _attributes(self, solutions: Sequence[Solution]) -> dict[str, Any]:
        """The fitted attributes, but for those that describe the data."""
        n_iter = max(solution.n_iter for solution in solutions)
        trails = [
            each.history + [(each.objective, each.bound)] * (n_iter - each.n_iter)
            for each in solutions
        ]
        steps = list(zip(*trails, strict=True))
        return {
            **self._weight_attributes(np.vstack([solution.weights for solution in solutions])),
            "n_iter_": n_iter,
            "objective_": sum(solution.objective for solution in solutions),
            "dual_objective_": -sum(solution.bound for solution in solutions),
            "duality_gap_": max(solution.gap for solution in solutions),
            "convergence_": {
                "iteration": np.arange(1.0, n_iter + 1),
                "gap": np.array([max(relative_gap(*pair) for pair in step) for step in steps]),
                "objective": np.array([sum(pair[0] for pair in step) for step in steps], float),
            },
        }

    def _finish(self, solutions: Sequence[Solution], stopped: bool, advice: str = "") -> None:
        """Set the fitted attributes, and warn of too large a gap unless a callback `stopped` it."""
        self.__dict__.update(self._attributes(solutions), _derived={})
        for solution in solutions if self.verbose else []:
            print(
                f"[{type(self).__name__}] objective {solution.objective:.6f}, relative gap "
                f"{solution.gap:.2e} after {solution.n_iter} iterations"
            )
        if self.duality_gap_ > self.tol and not stopped:
            warn(
                f"The solver stopped with a relative duality gap of {self.duality_gap_:.2g}, above "
                f"tol={self.tol:g}. Consider scaling the data, for example with MaxAbsScaler, "
                f"lowering C{advice} or raising max_iter.",
                ConvergenceWarning,
            )

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        if (paths := as_paths(X)) is None:
            vectors = self._vectors(X, reset=False)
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
