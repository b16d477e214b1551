"""What the structured estimators share: parameters, weights, invariances and the solve."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian._base import (
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_COUNT,
    RANDOM_STATE,
    Saved,
    is_frame,
    one_of,
    warn,
)
from gramian._data import as_samples
from gramian._estimator import Tasks, check_weights
from gramian._runtime import Array
from gramian._solvers.structured import (
    CuttingPlanes,
    FrankWolfe,
    Oracle,
    Problem,
    Solution,
    Solver,
    Subgradient,
    minimize,
)

# The fitted attributes that fix what each weight means, such as `classes_`.
Layout = dict[str, Any]


class BaseStructured(CallbackSupportMixin, Saved):
    """A subclass lists the parameters that it offers; the others keep the values below."""

    C: float
    solver: str = "frank-wolfe"
    rescaling: str = "margin"
    surrogate: str = "hinge"
    tol: float
    max_iter: int
    cache_size: float = 200.0
    random_state: Any = 0

    _constraints = {
        "C": [POSITIVE],
        "solver": [one_of("frank-wolfe", "cutting-plane", "subgradient")],
        "rescaling": [one_of("margin", "slack")],
        "surrogate": [one_of("hinge", "ramp")],
        "tol": [NON_NEGATIVE],
        "max_iter": [POSITIVE_COUNT],
        "cache_size": [POSITIVE],
        "random_state": RANDOM_STATE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_iter_" in self.__dict__

    def _slack_obstacle(self) -> str | None:
        """Why the oracle can't rescale slacks, or None if it can."""
        return f"{type(self).__name__} has no exact inference for it"

    def _weight_attributes(self, w: Array, layout: Layout) -> dict[str, Any]:
        return {"coef_": w}

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.rescaling != "slack":
            return
        ramp = "the ramp, max(f + Δ) − max f, rescales the margin"
        if obstacle := ramp if self.surrogate == "ramp" else self._slack_obstacle():
            raise ValueError(
                f'rescaling="slack" is not available: {obstacle}. Use rescaling="margin".'
            )

    def _make_solver(self, problem: Problem) -> Solver:
        cache_bytes = self.cache_size * 2.0**20
        if self.solver == "cutting-plane":
            return CuttingPlanes(problem.plane, problem.n_weights, problem.lower, cache_bytes)
        rng = check_random_state(self.random_state)
        if self.solver == "subgradient":
            return Subgradient(problem, rng)
        return FrankWolfe(problem, rng, cache_bytes)

    def _solve(self, oracle: Oracle, weights: Array, layout: Layout, tasks: Tasks) -> None:
        """Fit the weights, given each example's sample weight, and set the fitted attributes."""
        problem = Problem(oracle, self.C * weights)
        solution = minimize(
            self._make_solver(problem),
            oracle.n_weights,
            self.tol,
            self.max_iter,
            partial(problem.plane, augmented=False) if self.surrogate == "ramp" else None,
            lambda now: tasks.step("pass", lambda: self._attributes(now, layout, oracle.exact)),
        )
        self._adopt(solution, layout, oracle.exact)
        tasks.finish()

    def _attributes(self, solution: Solution, layout: Layout, exact: bool) -> dict[str, Any]:
        passes, gaps, objectives = np.array(solution.history, float).reshape(-1, 3).T.copy()
        unknown = 0.0 if exact else np.nan
        return {
            **layout,
            **self._weight_attributes(solution.w.copy(), layout),
            "n_iter_": solution.n_iter,
            "objective_": float(solution.objective),
            "dual_objective_": -float(solution.dual),
            "duality_gap_": float(solution.gap + unknown),
            "convergence_": {"iteration": passes, "gap": gaps + unknown, "objective": objectives},
            "_derived": {},
        }

    def _adopt(self, solution: Solution, layout: Layout, exact: bool) -> None:
        self.__dict__.update(self._attributes(solution, layout, exact))
        if not (solution.converged or solution.stopped):
            warn(
                f"The solver stopped at max_iter={self.max_iter} with a relative gap of "
                f"{solution.gap:.2g}, above tol={self.tol:g}. Consider scaling the features, "
                "lowering C or raising max_iter.",
                ConvergenceWarning,
            )


def warn_unused(estimator: object, defaults: Mapping[str, object], reason: str) -> None:
    """Say which of these parameters were set, though the fit won't use them."""
    for name, default in defaults.items():
        if (value := getattr(estimator, name)) != default:
            warn(f"{name}={value!r} has no effect {reason}.", UserWarning)


def as_list(items: Any, name: str) -> list[Any]:
    """The examples of a list, an array, a sparse matrix, a series or a data frame."""
    if sp.issparse(items):
        matrix = items.tocsr()
        return [matrix[i : i + 1] for i in range(matrix.shape[0])]
    if is_frame(items):
        return list(nw.from_native(items, eager_only=True).to_numpy())
    if isinstance(items, str | bytes | Mapping | Set) or not np.iterable(items):
        raise TypeError(f"{name} must be a list, but it is of type {type(items).__name__}.")
    return list(as_samples(items))


def column_names(frame: Any) -> list[Any]:
    return list(nw.from_native(frame).columns)


def check_same_columns(names: list[Any], known: list[Any] | None) -> None:
    if known is not None and names != known:
        raise ValueError(
            f"X has a data frame with the columns {names}, where {known} are expected. "
            "All must have the same names in the same order, as in fit."
        )


def check_examples(estimator: object, X: Any, y: Any) -> tuple[list[Any], list[Any]]:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    inputs, outputs = as_list(X, "X"), as_list(y, "y")
    if len(inputs) != len(outputs):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {len(inputs)} and y has "
            f"{len(outputs)}."
        )
    if not inputs:
        raise ValueError("X is empty. At least one example is needed.")
    return inputs, outputs


def check_invariances(invariances: Any, name: str) -> list[tuple[Callable[..., Any], float]]:
    """Pair each transformation with its cost, which is 0 unless it is given."""
    checked = []
    for position, entry in enumerate(invariances or ()):
        pair = entry if isinstance(entry, tuple | list) else (entry, 0.0)
        if len(pair) != 2 or not callable(pair[0]) or not isinstance(pair[1], Real):
            raise ValueError(
                f"{name}[{position}] must be a function or a pair (function, cost). Got {entry!r}."
            )
        if not 0 <= (cost := float(pair[1])) < np.inf:
            raise ValueError(f"{name}[{position}] has the cost {cost}. It must be finite and ≥ 0.")
        checked.append((pair[0], cost))
    return checked


class ListStructured(BaseStructured):
    """An estimator whose X and y are lists with an entry for each example."""

    invariances: Any = None
    _columns: list[Any] | None

    _constraints = {
        "invariances": [list, tuple, None],
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _encode(
        self, X: list[Any], y: list[Any], positions: Array, layout: Layout | None
    ) -> tuple[Oracle, Layout]:
        """Validate the items, and encode them in the layout given or in one that suits them.

        `positions` has each item's place in the user's X, for error messages.
        """
        raise NotImplementedError

    def _tables(self, X: Any, inputs: list[Any]) -> Iterable[Any]:
        """The parts of X which, if they are data frames, must have the same columns."""
        return inputs

    def _plain(self, inputs: list[Any]) -> list[Any]:
        """The examples in the containers that the estimator reads."""
        return inputs

    def _same_columns(self, X: Any, inputs: list[Any], known: list[Any] | None) -> list[Any] | None:
        for table in filter(is_frame, self._tables(X, inputs)):
            names = column_names(table)
            check_same_columns(names, known)
            known = names
        return known

    def _test_inputs(self, X: Any) -> list[Any]:
        check_is_fitted(self)
        inputs = as_list(X, "X")
        self._same_columns(X, inputs, self._columns)
        return self._plain(inputs)

    def _merge_layouts(self, layouts: list[Layout]) -> Layout:
        """One layout that suits the data of all these."""
        return layouts[0]

    def _training_problem(
        self, X: Any, y: Any, sample_weight: Any, layout: Layout | None = None
    ) -> tuple[Oracle, Array, Layout]:
        """The oracle of the examples that have some weight, their weights, and the layout."""
        inputs, outputs = check_examples(self, X, y)
        weights = check_weights(sample_weight, len(inputs))
        invariances = check_invariances(self.invariances, "invariances")
        columns = self._same_columns(X, inputs, layout["_columns"] if layout else None)
        inputs, kept = self._plain(inputs), np.flatnonzero(weights)
        items = []
        for i in kept.tolist():
            items.append((inputs[i], outputs[i]))
            for number, (transform, _) in enumerate(invariances):
                items.append(pair := transform(inputs[i], outputs[i]))
                if not isinstance(pair, tuple) or len(pair) != 2:
                    raise ValueError(f"invariances[{number}] must return a tuple (x, y).")
        costs = [0.0, *(cost for _, cost in invariances)]
        oracle, layout = self._encode(
            [x for x, _ in items], [y for _, y in items], np.repeat(kept, len(costs)), layout
        )
        starts = len(costs) * np.arange(len(kept) + 1)
        return (
            replace(oracle, starts=starts, costs=np.tile(costs, len(kept))),
            weights[kept],
            {**layout, "_columns": columns},
        )

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        oracle, weights, layout = self._training_problem(X, y, sample_weight)
        self._solve(oracle, weights, layout, Tasks(self, X, y, sample_weight, None))
