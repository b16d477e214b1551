"""A linear fit in memory, and the start that an earlier fit gives."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gramian._arrays import Rows, as_rows
from gramian._base import is_frame, warn
from gramian._data import as_vectors
from gramian._estimator import Monitor, check_weights
from gramian._runtime import Array, Resources
from gramian._solvers.linear import Solution, solve, solve_joint
from gramian.linear._problem import Classes, Description, Result, Settings
from gramian.linear._units import Guess, Moments, Standardised, Units

# The key of a joint solution's duals.
_JOINT = -1
# Features are far from 0 if their mean is this many times their spread.
_FAR = 300.0


def duals_of(result: Result) -> Mapping[int, Array]:
    """The duals by row of `coef_`."""
    description = result.description
    keys = [_JOINT] if description.settings.joint else description.machines
    return {key: solution.dual for key, solution in zip(keys, result.solutions, strict=True)}


class LastFit(NamedTuple):
    """`weights` are the rows of `coef_` with the constant feature's. Saving loses the `duals`."""

    classes: Array | None
    weights: Array
    C: float
    duals: Mapping[int, Array]

    def dual(self, key: int, description: Description, n_rows: int) -> Array | None:
        if (dual := self.duals.get(key)) is None or not self._has_classes_of(description):
            return None
        resized = np.zeros((n_rows, *dual.shape[1:]))
        # A dual at its upper bound will most likely be at the new one.
        resized[: len(dual)] = dual[:n_rows] * (description.settings.C / self.C)
        return resized

    def guess(self, machine: int, description: Description, n_rows: int) -> Guess:
        if self.weights.shape[1] != description.width + 1 or not self._has_classes_of(description):
            return None, None
        return self.dual(machine, description, n_rows), self.weights[machine].copy()

    def _has_classes_of(self, description: Description) -> bool:
        classes = description.classes
        return not classes or np.array_equal(np.asarray(self.classes), classes.labels)


class Prepared(NamedTuple):
    """`rows` are in the solvers' `units`. A label is a target, or a class's number."""

    description: Description
    units: Units
    rows: Rows
    labels: Array
    weights: Array

    @property
    def n_steps(self) -> int | None:
        """Several machines are reported one by one, and a single solve by its iterations."""
        n_machines = len(self.description.machines)
        return n_machines if n_machines > 1 and not self.description.settings.joint else None


def warn_if_far(problem: Prepared, result: Result) -> None:
    """Far from 0, a classifier needs an intercept that costs more than it can save."""
    settings, rows, weights = problem.description.settings, problem.rows, problem.weights
    # A fit that didn't converge has had its advice.
    converged = all(solution.gap <= settings.tol for solution in result.solutions)
    if not (settings.classify and settings.bias and rows.is_dense and converged):
        return
    X = rows.values.reshape(rows.n_rows, rows.width)
    least = max(_FAR**2, 0.1 * settings.C * weights.sum() * settings.bias**2)
    with np.errstate(over="ignore", invalid="ignore"):
        # Two rows rule out ordinary data.
        if X[0] @ X[0] <= 0.01 * least * np.square(X[0] - X[-1]).sum():
            return
        far = 0 < least * X.var(axis=0).sum() < np.square(X.mean(axis=0)).sum()
    if far:
        warn(
            f"The features are far from 0 for their spread, and {settings.name} penalises its "
            "intercept, so the model may be poor. Centre them, for example with StandardScaler."
        )


def prepare(
    settings: Settings, X: object, y: object, sample_weight: object, resources: Resources
) -> Prepared:
    vectors = as_vectors(X)
    labels = settings.checked(y, vectors.shape[0])
    weights = check_weights(sample_weight, vectors.shape[0])
    classes, units = None, settings.units
    if settings.classify:
        classes, labels = Classes.of(labels, weights, settings.class_weight)
    description = Description.of(settings, X if is_frame(X) else vectors, classes, resources)
    rows = as_rows(vectors, settings.bias)
    if not settings.classify:
        units = Standardised(units, settings.C, Moments().add(rows, labels, weights), rows.width)
    return Prepared(description, units, units.rows(rows), labels, weights)


def train(
    problem: Prepared, resources: Resources, monitor: Monitor[Result], last: LastFit | None = None
) -> Result:
    description, units, rows, labels, weights = problem
    settings, machines, coding = description.settings, description.machines, description.coding()
    seed, stopped = settings.seed(), False
    solutions = [Solution(np.zeros(rows.width + 1), np.zeros(0), np.inf, 0.0, [])] * len(machines)

    def on_iteration(now: Callable[[], Solution]) -> bool:
        nonlocal stopped
        if not problem.n_steps:
            stopped = monitor.step(
                "iteration", lambda: Result(description, [units.restored(now())])
            )
        return stopped

    def train_machine(k: int) -> None:
        nonlocal stopped
        own = units.problem(rows, *coding.of(k, labels, weights))
        limits = (settings.tol * units.tol_factor, 0 if stopped else settings.max_iter, seed + k)
        guess = last.guess(machines[k], description, rows.n_rows) if last else (None, None)
        dual, start = units.guess(*guess)
        solved = solve(own, *limits, dual=dual, weights=start, on_iteration=on_iteration)
        solutions[k] = units.restored(solved)
        if problem.n_steps and not stopped:
            stopped = monitor.step("class", lambda: Result(description, solutions))

    if settings.joint and (classes := description.classes):
        costs = settings.C * classes.factors[labels] * weights
        places = np.maximum(np.cumsum(classes.present) - 1, 0)[labels]
        dual = last.dual(_JOINT, description, rows.n_rows) if last else None
        if dual is None or dual.shape[1] != classes.present.sum():
            dual = np.zeros((rows.n_rows, classes.present.sum()))
        limits = (settings.tol, settings.max_iter, seed)
        solutions = [solve_joint(rows, places, costs, dual, *limits, on_iteration)]
    else:
        (resources.serial() if monitor.watched else resources).run(train_machine, len(machines))
    return Result(description, solutions, stopped)
