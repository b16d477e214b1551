"""The steps of a fit on one graph: from nodes and targets to a `Smoothing`, and back to fields."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from gramian._base import Fields, warn
from gramian._data import names_of
from gramian._estimator import check_two_classes, check_weights, weigh_classes
from gramian._linalg import Laplacian
from gramian._runtime import Array
from gramian._solvers.graph import Smoothed, Smoothing, extend_faintly, rebalance
from gramian.kernels import Numbering, as_nodes, laplacian_of


class Settings(NamedTuple):
    alpha: float
    epsilon: float
    loss: str
    tol: float
    max_iter: int

    @classmethod
    def of(cls, model: object) -> Self:
        return cls(*(getattr(model, name) for name in cls._fields))

    def smoothing(self, X: "Located", targets: Array, weights: Array) -> Smoothing:
        """The problem on the samples of nonzero weight."""
        nodes, targets, weights = (each[weights > 0] for each in (X.nodes, targets, weights))
        options = (float(self.epsilon), self.loss, self.tol, self.max_iter)
        return Smoothing(X.laplacian, nodes, targets, weights / self.alpha, *options)


def id_columns(X: object) -> list[str] | None:
    """The names of a frame's columns, if several make up a node's id."""
    return names if (names := names_of(X)) and len(names) > 1 else None


class Located(NamedTuple):
    """The X of a fit, as numbers of a graph's nodes."""

    laplacian: Laplacian
    numbering: Numbering
    nodes: Array
    id_columns: list[str] | None

    @classmethod
    def read(cls, graph: object, X: object, owner: str) -> Self:
        if len(nodes := as_nodes(X)) == 0:
            raise ValueError(f"X has 0 samples, but {owner} needs at least 1.")
        laplacian, numbering = laplacian_of(graph)
        return cls(laplacian, numbering, numbering.numbers(nodes), id_columns(X))


class Problem(NamedTuple):
    """`finish` turns the solver's values into the fields that depend on the kind of target."""

    X: Located
    smoothing: Smoothing
    finish: Callable[[Array], Fields]


def prepare_labels(
    settings: Settings,
    X: Located,
    labels: Array,
    sample_weight: ArrayLike | None,
    class_weight: object,
    balance: bool,
) -> Problem:
    classes, codes = np.unique(labels, return_inverse=True)
    weights = check_weights(sample_weight, len(labels))
    weights = weights * weigh_classes(class_weight, classes, codes, weights)[codes]
    check_two_classes(totals := np.bincount(codes, weights))
    known = {"classes_": classes, "class_prior_": totals / totals.sum(), "loss_": settings.loss}
    binary = len(classes) == 2
    signs = np.where(codes[:, None] == np.arange(int(binary), len(classes)), 1.0, -1.0)
    # Balancing needs the fit to +1 at every label. A linear one follows from the others.
    if solve_reach := balance and (binary or settings.loss != "squared"):
        signs = np.column_stack([signs, np.ones(len(signs))])
    smoothing = settings.smoothing(X, signs, weights)
    nodes, codes = smoothing.nodes, codes[weights > 0]

    def finish(solution: Array) -> Fields:
        values = solution[:, :-1] if solve_reach else solution
        if balance:
            reach = solution[:, -1] if solve_reach else values.sum(axis=1) / (2 - len(classes))
            values = np.hstack([-values, values]) if binary else values
            values = rebalance(X.laplacian, nodes, codes, values, reach, settings.tol)
            values = np.diff(values) / 2 if binary else values
        reached = extend_faintly(X.laplacian, nodes, values)
        return {**known, "reached_": reached, "values_": values[:, 0] if binary else values}

    return Problem(X, smoothing, finish)


def prepare_targets(
    settings: Settings, X: Located, y: Array, sample_weight: ArrayLike | None, fit_intercept: bool
) -> Problem:
    targets, weights = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
    kept = weights > 0
    means = (weights[kept] / weights[kept].sum()) @ targets[kept] * fit_intercept
    smoothing = settings.smoothing(X, targets - means, weights)
    outputs = 0 if y.ndim == 1 else slice(None)

    def finish(values: Array) -> Fields:
        return {
            "reached_": extend_faintly(X.laplacian, smoothing.nodes, values),
            "values_": values[:, outputs] + means[outputs],
            "intercept_": means[outputs],
        }

    return Problem(X, smoothing, finish)


def report(problem: Smoothing, solution: Smoothed, owner: str) -> None:
    if solution.residual > problem.tol and not solution.stopped:
        advice = "max_iter" if solution.n_iter >= problem.max_iter else "tol"
        warn(
            f"{owner} stopped after {solution.n_iter} iterations at a relative residual of "
            f"{solution.residual:.2g}, above tol={problem.tol:g}. Raise epsilon or {advice}.",
            ConvergenceWarning,
        )


def fields(problem: Problem, solution: Smoothed) -> Fields:
    return {
        **problem.finish(solution.values),
        "node_ids_": problem.X.numbering.ids,
        "n_iter_": solution.n_iter,
        "residual_": solution.residual,
        "_id_columns": problem.X.id_columns,
    }
