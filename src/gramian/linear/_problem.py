"""What every linear fit shares, from memory, a stream or shards: its description and its fields."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import Fields, warn
from gramian._data import Samples, names_of
from gramian._estimator import (
    check_labels,
    check_targets,
    check_two_classes,
    column_fields,
    weigh_classes,
)
from gramian._runtime import Array, Resources
from gramian._solvers.linear import (
    Coding,
    Loss,
    Penalty,
    Solution,
    check_width,
    relative_gap,
    require_weights,
)
from gramian.io import Layout
from gramian.linear._units import Units

ClassWeight = Mapping[object, float] | str | None
Seed = int | np.random.RandomState | None

# A fit in memory holds so many copies of the weights.
_COPIES = 3
# The score of a class that had no weight in training. It is finite, in float32 too.
_NEVER = -1e30


class Settings(NamedTuple):
    """The parameters. `bias` is the constant feature's value, and `joint` is Crammer-Singer."""

    name: str
    classify: bool
    joint: bool
    C: float
    loss: Loss
    penalty: Penalty
    bias: float
    class_weight: ClassWeight
    tol: float
    max_iter: int
    verbose: int
    random_state: Seed

    @classmethod
    def of(cls, model: BaseEstimator) -> "Settings":
        """Read a model's parameters, and warn of those that were set and have no effect."""
        share = {"l2": 0.0, "l1": 1.0}.get(model.penalty, float(model.l1_ratio))
        settings = cls(
            type(model).__name__,
            hasattr(model, "class_weight"),
            getattr(model, "multi_class", "ovr") != "ovr",
            model.C,
            Loss.named(model.loss, getattr(model, "epsilon", 0.0)),
            Penalty(share, 1.0 - share),
            float(model.intercept_scaling) if model.fit_intercept else 0.0,
            getattr(model, "class_weight", None),
            model.tol,
            model.max_iter,
            model.verbose,
            model.random_state,
        )
        unused = {}
        if model.l1_ratio != 0.5 and model.penalty != "elasticnet":
            unused["l1_ratio"] = "without penalty='elasticnet'"
        if model.intercept_scaling != 1 and not settings.classify:
            unused["intercept_scaling"] = "in LinearSVR, whose intercept is not penalised"
        elif model.intercept_scaling != 1 and not model.fit_intercept:
            unused["intercept_scaling"] = "with fit_intercept=False"
        joint = "with multi_class='crammer_singer', which is a hinge loss with the L2 penalty"
        if settings.joint and model.penalty != "l2":
            unused["penalty"] = joint
        if settings.joint and model.loss == "logistic":
            unused["loss"] = joint
        for name, reason in unused.items():
            warn(f"{name}={getattr(model, name)!r} has no effect {reason}.", UserWarning)
        return settings

    @property
    def units(self) -> Units:
        return Units(self.loss, self.penalty, self.bias)

    def seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def checked(self, y: object, n_samples: int) -> Array:
        """Labels or targets."""
        return (check_labels if self.classify else check_targets)(self.name, y, n_samples)


class Classes(NamedTuple):
    """The sorted labels, the factor of each on C, and whether it has any weight."""

    labels: Array
    factors: Array
    present: Array

    @classmethod
    def of(cls, labels: Array, weights: Array, factors: ClassWeight) -> tuple["Classes", Array]:
        """The classes of some weighted labels, and each label's place among them."""
        classes, codes = np.unique(labels, return_inverse=True)
        totals = np.bincount(codes, weights)
        scales = weigh_classes(factors, classes, np.arange(len(classes)), totals)
        check_two_classes(present := totals * scales > 0)
        return cls(classes, scales, present), codes


class Description(NamedTuple):
    """A problem without its samples. A regression has no `classes`, and only files a `layout`."""

    settings: Settings
    width: int
    columns: Fields
    classes: Classes | None
    layout: Layout | None

    @classmethod
    def of(
        cls,
        settings: Settings,
        table: Samples,
        classes: Classes | None,
        resources: Resources,
        layout: Layout | None = None,
    ) -> "Description":
        """`table` has the columns of X. A model that cannot fit in memory is refused."""
        check_width(width := table.shape[1])
        n_rows = len(classes.labels) if classes and len(classes.labels) > 2 else 1
        require_weights(resources, n_rows, width, copies=_COPIES)
        columns = column_fields(table)
        if "feature_names_in_" not in columns and (names := names_of(table)):
            columns["_column_names"] = names
        return cls(settings, width, columns, classes, layout)

    @property
    def machines(self) -> list[int]:
        """The rows of `coef_` that are trained."""
        if not self.classes or len(self.classes.labels) == 2:
            return [0]
        return np.flatnonzero(self.classes.present).tolist()

    def coding(self) -> Coding:
        C = self.settings.C
        if not self.classes:
            return Coding(np.zeros((1, 0)), np.full((1, 1), float(C)))
        labels, factors, present = self.classes
        if len(labels) == 2:
            return Coding(np.array([[-1.0, 1.0]]), C * factors[None])
        own = np.eye(len(labels), dtype=bool)[present]
        return Coding(np.where(own, 1.0, -1.0), C * np.where(own, factors, present))


class Result(NamedTuple):
    """A solution for each machine, or one joint one. If `stopped` on request, any gap will do."""

    description: Description
    solutions: Sequence[Solution]
    stopped: bool = False


def _model_fields(description: Description, weights: Array) -> Fields:
    """What predictions need, from a row of weights for each machine."""
    settings, classes = description.settings, description.classes
    if classes and len(classes.labels) == len(weights) == 2:
        weights = weights[1:] - weights[0]
    elif classes and not classes.present.all():
        trained, weights = weights, np.zeros((len(classes.labels), weights.shape[1]))
        weights[classes.present] = trained
    coef = np.ascontiguousarray(weights[:, :-1])
    intercept = weights[:, -1] * settings.bias if settings.bias else 0.0
    if not classes:
        return {"coef_": coef[0], "intercept_": intercept}
    labels, factors, present = classes
    shifts = None
    if settings.loss == Loss.named("logistic") and not settings.joint:
        # Weighting a class multiplies its odds, which the probabilities must undo.
        logs = np.log(np.where(present, factors, 1.0))
        shifts = np.diff(logs) if len(labels) == 2 else logs
    return {
        "coef_": coef,
        "intercept_": intercept if present.all() else np.where(present, intercept, _NEVER),
        "classes_": labels,
        "class_weight_": factors,
        "_logit_shifts": shifts,
    }


def fields(result: Result) -> Fields:
    description, solutions, _ = result
    n_iter, layout = max(solution.n_iter for solution in solutions), description.layout
    trails = [
        each.history + [(each.objective, each.bound)] * (n_iter - each.n_iter) for each in solutions
    ]
    steps = list(zip(*trails, strict=True))
    base = {"zero_based_": layout.zero_based, "_base_is_certain": layout.certain} if layout else {}
    return {
        **description.columns,
        **base,
        **_model_fields(description, np.vstack([solution.weights for solution in solutions])),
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


def report(result: Result, advice: str = "") -> None:
    """Print what `verbose` asks for, and warn of too large a gap."""
    settings = result.description.settings
    for solution in result.solutions if settings.verbose else []:
        print(
            f"[{settings.name}] objective {solution.objective:.6f}, relative gap "
            f"{solution.gap:.2e} after {solution.n_iter} iterations"
        )
    gap = max(solution.gap for solution in result.solutions)
    if gap > settings.tol and not result.stopped:
        warn(
            f"The solver stopped with a relative duality gap of {gap:.2g}, above "
            f"tol={settings.tol:g}. Consider scaling the data, for example with MaxAbsScaler, "
            f"lowering C{advice} or raising max_iter.",
            ConvergenceWarning,
        )
