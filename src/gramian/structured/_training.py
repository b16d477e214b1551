"""The steps of a fit that all the structured estimators share, once their examples are encoded."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import Fields, warn
from gramian._estimator import Monitor
from gramian._runtime import Array, Resources
from gramian._solvers.structured import (
    CuttingPlanes,
    FrankWolfe,
    Oracle,
    Plane,
    Problem,
    Solution,
    Solver,
    Subgradient,
    minimize,
)

Seed = int | np.random.RandomState | None


@dataclass(frozen=True)
class Settings:
    """An estimator's parameters. Each estimator's subclass adds its own. `owner` is its name."""

    owner: str
    C: float
    solver: str
    rescaling: str
    surrogate: str
    tol: float
    max_iter: int
    random_state: Seed

    @classmethod
    def of(cls, model: Any, **given: Any) -> Self:
        given["owner"] = type(model).__name__
        names = (each.name for each in dataclasses.fields(cls) if each.name not in given)
        return cls(**given, **{name: getattr(model, name) for name in names})


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What each weight means. `columns` are the fields that describe X."""

    columns: Fields = field(default_factory=dict)
    exact: bool = True

    def fields(self, w: Array) -> Fields:
        """The fitted attributes that hold these weights and their meaning."""
        raise NotImplementedError


class Examples(NamedTuple):
    """What `prepare` gives: the encoded examples that have some weight, and those weights."""

    settings: Settings
    layout: Layout
    oracle: Oracle
    weights: Array

    def problem(self, resources: Resources) -> Problem:
        return Problem(self.oracle, self.settings.C * self.weights, resources)


def make_solver(settings: Settings, problem: Problem, resources: Resources) -> Solver:
    if settings.solver == "cutting-plane":
        return CuttingPlanes(problem.plane, problem.n_weights, problem.lower, resources.cache_bytes)
    rng = check_random_state(settings.random_state)
    if settings.solver == "subgradient":
        return Subgradient(problem, rng)
    return FrankWolfe(problem, rng, resources.cache_bytes)


def solve(
    settings: Settings,
    solver: Solver,
    n_weights: int,
    plane: Callable[..., Plane],
    on_pass: Callable[[Solution], bool],
) -> Solution:
    """`plane` is that of one `Problem`, or the sum of those of several."""
    concave = partial(plane, augmented=False) if settings.surrogate == "ramp" else None
    return minimize(solver, n_weights, settings.tol, settings.max_iter, concave, on_pass)


def passes(monitor: Monitor[Solution]) -> Callable[[Solution], bool]:
    return lambda now: monitor.step("pass", lambda: now)


def train(examples: Examples, resources: Resources, monitor: Monitor[Solution]) -> Solution:
    settings, problem = examples.settings, examples.problem(resources)
    solver = make_solver(settings, problem, resources)
    return solve(settings, solver, problem.n_weights, problem.plane, passes(monitor))


def report(settings: Settings, solution: Solution) -> None:
    if not (solution.gap <= settings.tol or solution.stopped):
        warn(
            f"The solver stopped at max_iter={settings.max_iter} with a relative gap of "
            f"{solution.gap:.2g}, above tol={settings.tol:g}. Consider scaling the features, "
            "lowering C or raising max_iter.",
            ConvergenceWarning,
        )


def fitted_fields(layout: Layout, solution: Solution) -> Fields:
    passes, gaps, objectives = np.array(solution.history, float).reshape(-1, 3).T.copy()
    unknown = 0.0 if layout.exact else np.nan
    return {
        **layout.columns,
        **layout.fields(solution.w.copy()),
        "n_iter_": solution.n_iter,
        "objective_": float(solution.objective),
        "dual_objective_": -float(solution.dual),
        "duality_gap_": float(solution.gap + unknown),
        "convergence_": {"iteration": passes, "gap": gaps + unknown, "objective": objectives},
    }


def warn_unused(parameters: object, defaults: Mapping[str, object], reason: str) -> None:
    """Say which of these parameters were set, though the fit won't use them."""
    for name, default in defaults.items():
        if (value := getattr(parameters, name)) != default:
            warn(f"{name}={value!r} has no effect {reason}.", UserWarning)


def check_invariances(
    invariances: Iterable[Any] | None, name: str
) -> list[tuple[Callable[..., Any], float]]:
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
