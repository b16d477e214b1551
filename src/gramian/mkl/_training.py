"""Training the kernel weights with their machines, and the warnings and fields that result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._base import Fields, warn
from gramian._estimator import KernelLike, Monitor, TrainingSet
from gramian._gram import Encoding, WeightedSum
from gramian._runtime import Array, Resources
from gramian._solvers.mkl import Bank, JointSolver, Member, norm
from gramian._solvers.smo import Machine, Status
from gramian.kernels import Scaled, Sum
from gramian.mkl._bound import rademacher_bound
from gramian.mkl._precomputed import diagonal_scales
from gramian.mkl._problem import Combination

_ADVICE = {
    Status.MAX_ITER: "it reached max_iter. Raise that.",
    Status.STALLED: "it made too little progress. Try scaling the data, a lower C or a higher tol.",
    Status.IMPRECISE: "float64 resolves no more. Try scaling the data, a lower C or a higher tol.",
}
# An energy cᵀ K c below this share of Σ c² |k(x, x)| is more than rounding.
_CLEARLY_NEGATIVE = -1e-4


class Solution(NamedTuple):
    """`weights`, `scales` and `indefinite` have an entry for each kernel that is in use."""

    machines: list[Machine]
    weights: Array
    scales: Array
    indefinite: Array
    status: Status
    primal: float
    dual: float
    gap: float
    bound: float
    history: Array
    """Each round's gap and objective."""


def train(
    problem: Combination,
    pose: Callable[[Callable[[], float]], list[Member]],
    resources: Resources,
    monitor: Monitor[Solution],
) -> Solution:
    """`pose(spread)` gives the machines that share the weights. A step is a round.

    `spread()` is how much the scaled kernels' values typically differ, where that is most.
    """
    settings = problem.settings
    bank = Bank(list(problem.moved.values()), resources.cache_bytes, resources)
    negative = _scale(bank, problem)

    def spread() -> float:
        if settings.scaling == "variance":
            return 1.0
        return float(max(bank.scales * [gram.spread for gram in bank.grams]))

    members = pose(spread)
    solver = JointSolver(bank, members, settings.p, settings.tol)

    def solution() -> Solution:
        sizes = sum(
            (np.abs(bank.diagonals[:, member.positions()]) * member.coefficients**2).sum(axis=1)
            for member in members
        )
        return Solution(
            machines=[member.machine(solver.status) for member in members],
            weights=solver.weights,
            scales=bank.scales,
            indefinite=negative | (solver.energies < _CLEARLY_NEGATIVE * bank.scales * sizes),
            status=solver.status,
            primal=solver.primal,
            dual=solver.dual,
            gap=solver.gap,
            bound=max(_bound(problem, bank, solver.weights, member) for member in members),
            history=np.array(solver.history),
        )

    solver.run(settings.max_iter, lambda: monitor.step("round", solution))
    bank.release()
    return solution()


def _scale(bank: Bank, problem: Combination) -> Array:
    """Set the bank's scales, and return which kernels proved to have a negative variance."""
    settings, negative = problem.settings, np.zeros(len(problem.parts), bool)
    if settings.scaling == "variance":
        variances = bank.variances(problem.weights)
        bank.scales, negative = 1 / np.where(variances, np.abs(variances), np.inf), variances < 0
    elif settings.scaling == "diagonal" and settings.precomputed:
        bank.scales = diagonal_scales(bank.diagonals, list(problem.parts))
    if not bank.scales.any():
        bank.scales = np.ones(len(negative))
    return negative


def _bound(problem: Combination, bank: Bank, kernel_weights: Array, member: Member) -> float:
    p, ids = problem.settings.p, member.positions()
    weights = problem.weights[ids]
    traces = bank.scales * (bank.diagonals[:, ids] * weights).sum(axis=1)
    radius = norm(kernel_weights * np.sqrt(np.maximum(member.energies(), 0)), 2 / (1 + 1 / p))
    return rademacher_bound(np.maximum(traces, 0), weights.sum(), p, radius)


def report(problem: Combination, solution: Solution) -> None:
    if advice := _ADVICE.get(solution.status):
        warn(
            f"The solver stopped at a relative duality gap of {solution.gap:.2g}, short of "
            f"tol={problem.settings.tol}, because {advice}",
            ConvergenceWarning,
        )
    culprits = [name for name, bad in zip(problem.parts, solution.indefinite, strict=True) if bad]
    if culprits or any(machine.indefinite for machine in solution.machines):
        warn(
            f"{'The kernel ' + ', '.join(map(repr, culprits)) if culprits else 'A kernel'} is "
            "indefinite on this data, so the solution may be only a local optimum, and "
            "duality_gap_ is no certificate.",
            UserWarning,
        )


def _factors(problem: Combination, solution: Solution) -> dict[str, float]:
    factors = (solution.weights * solution.scales).tolist()
    return {name: factor for name, factor in zip(problem.parts, factors, strict=True) if factor}


def learned(problem: Combination, solution: Solution) -> tuple[TrainingSet, Encoding]:
    """The training set, encoded under the learned weights, and the solver's form of that.

    Its `kernel` stays the plain sum, so that the model keeps what any of the kernels reads.
    """
    inputs, factors = problem.sources.inputs, _factors(problem, solution)
    given, moved = (
        WeightedSum(inputs.kernel, [parts[name] for name in factors], [*factors.values()])
        for parts in (problem.parts, problem.moved)
    )
    training = TrainingSet(inputs.kernel, inputs.samples, inputs.columns, problem.kept, given)
    same = all(problem.parts[name] is problem.moved[name] for name in factors)
    return training, given if same else moved


def weight_fields(problem: Combination, solution: Solution) -> Fields:
    """These add to the fields of the machines, and replace some."""
    weights, scales = np.zeros(len(problem.names)), np.zeros(len(problem.names))
    used = [name in problem.parts for name in problem.names]
    weights[used], scales[used] = solution.weights, solution.scales
    kernel: KernelLike = "precomputed"
    if not problem.settings.precomputed:
        factors = _factors(problem, solution).items()
        terms = [(name, Scaled(problem.kernels[name], factor)) for name, factor in factors]
        kernel = Sum(terms).knowing_columns(problem.sources.X)
    gaps, objectives = solution.history.T.copy()
    return {
        "kernel_": kernel,
        "weights_": weights,
        "named_weights_": dict(zip(problem.names, weights.tolist(), strict=True)),
        "kernel_scales_": scales,
        "objective_": solution.primal,
        "dual_objective_": -solution.dual,
        "duality_gap_": solution.gap,
        "rademacher_bound_": solution.bound,
        "n_iter_": len(gaps),
        "convergence_": {
            "iteration": np.arange(1.0, len(gaps) + 1),
            "gap": gaps,
            "objective": objectives,
        },
    }
