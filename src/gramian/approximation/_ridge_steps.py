"""The steps of a ridge fit, in memory or on a cluster."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgWarning
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import Fields, warn
from gramian._data import count
from gramian._estimator import Inputs, KernelLike, Monitor, TrainingSet
from gramian._runtime import Array, Resources
from gramian._solvers.graph import Floods
from gramian._solvers.lowrank import Solution, solve_on_centers, solve_on_samples
from gramian.approximation._steps import Seed, draw_basis, kept_fields
from gramian.kernels import numbers


class RidgeSettings(NamedTuple):
    alpha: ArrayLike
    n_centers: int | None
    tol: float
    max_iter: int
    random_state: Seed

    def alphas(self, n_outputs: int) -> Array:
        alphas = numbers(np.atleast_1d(self.alpha), "alpha")
        if (alphas < 0).any() or len(alphas) not in (1, n_outputs):
            raise ValueError(
                f"alpha must be one number, or one for each of the {n_outputs} targets, and not "
                f"negative. Got {self.alpha!r}."
            )
        return np.broadcast_to(alphas, n_outputs)


class RidgeProblem(NamedTuple):
    """`targets` has a column for each output, and like `weights` a row for each kept sample."""

    data: TrainingSet
    targets: Array
    weights: Array
    is_vector: bool


class RidgeFit(NamedTuple):
    support: Array
    solution: Solution


def prepare_ridge(inputs: Inputs, y: Array, weights: Array, resources: Resources) -> RidgeProblem:
    data = inputs.encode(weights, resources)
    return RidgeProblem(data, y.reshape(len(y), -1)[data.kept], weights[data.kept], y.ndim == 1)


def train_ridge(
    problem: RidgeProblem, settings: RidgeSettings, resources: Resources, monitor: Monitor[RidgeFit]
) -> RidgeFit:
    data, targets, weights, _ = problem
    arrays = (data.encoded, targets, weights, settings.alphas(targets.shape[1]))
    limits = (settings.tol, settings.max_iter)

    def on_step(current: Callable[[], Solution]) -> bool:
        return monitor.step("iteration", lambda: as_fit(current()))

    def as_fit(solution: Solution) -> RidgeFit:
        if settings.n_centers is not None:
            return RidgeFit(data.kept[basis.ids], solution)
        # As in scikit-learn, every row has a coefficient, which is 0 if its weight is.
        coefficients = np.zeros((count(data.samples), targets.shape[1]))
        coefficients[data.kept] = solution.coefficients
        return RidgeFit(np.arange(len(coefficients)), solution._replace(coefficients=coefficients))

    if settings.n_centers is None:
        return as_fit(solve_on_samples(*arrays, *limits, on_step, resources))
    rng = check_random_state(settings.random_state)
    basis = draw_basis(data.encoded, settings.n_centers, rng, resources)
    return as_fit(solve_on_centers(*arrays, basis, *limits, rng, on_step))


def without_flood(problem: RidgeProblem, fit: RidgeFit) -> RidgeFit:
    """For targets of ±1. Only a fit on a node kernel can change."""
    data, targets, weights, is_vector = problem
    if not (floods := Floods.of(data.encoded)):
        return fit
    shares = weights @ (targets > 0) / weights.sum()
    used, present = np.isin(fit.support, data.kept), shares > 0
    coefficients, block = fit.solution.coefficients.copy(), np.ix_(used, present)
    coefficients[block] = floods.against_rest(
        np.searchsorted(data.kept, fit.support[used]),
        coefficients[block].T,
        np.append(1 - shares, shares) if is_vector else shares[present],
    ).T
    return fit._replace(solution=fit.solution._replace(coefficients=coefficients))


def report_ridge(kernel: KernelLike, settings: RidgeSettings, solution: Solution) -> None:
    if solution.singular:
        warn(
            f"With the kernel {kernel!r}, K + alpha I is singular or indefinite, so a "
            "least-squares solution was used. Consider raising alpha or scaling the data.",
            LinAlgWarning,
        )
    if solution.residual > settings.tol:
        warn(
            f"Conjugate gradients stopped with a residual of "
            f"{solution.residual:.2g}, above tol. Raise max_iter or alpha, or scale the data.",
            ConvergenceWarning,
        )


def ridge_fields(data: TrainingSet, is_vector: bool, fit: RidgeFit) -> Fields:
    coefficients = fit.solution.coefficients
    return {
        **kept_fields(data, fit.support),
        "dual_coef_": coefficients[:, 0] if is_vector else coefficients,
        "n_iter_": fit.solution.n_iter,
    }
