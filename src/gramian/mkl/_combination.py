"""One fit of the kernel weights, and the attributes that it gives."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._base import warn
from gramian._estimator import Tasks
from gramian._gram import Encoding, WeightedSum
from gramian._runtime import Array, Resources
from gramian._solvers.mkl import Bank, JointSolver, Member, norm
from gramian._solvers.smo import Machine, Status
from gramian.kernels import Kernel, Scaled, Sum
from gramian.mkl._bound import rademacher_bound
from gramian.mkl._precomputed import diagonal_scales

if TYPE_CHECKING:
    from gramian.mkl._base import BaseMKL

_ADVICE = {
    Status.MAX_ITER: "it reached max_iter. Raise that.",
    Status.STALLED: "it made too little progress. Try scaling the data, a lower C or a higher tol.",
    Status.IMPRECISE: "float64 resolves no more. Try scaling the data, a lower C or a higher tol.",
}
# An energy cᵀ K c below this share of Σ c² |k(x, x)| is more than rounding.
_CLEARLY_NEGATIVE = -1e-4


class Combination:
    """`parts` and `kernels` go by name and lack the dropped ones. Matrices have no `kernels`."""

    def __init__(
        self,
        model: "BaseMKL",
        names: list[str],
        kernels: Mapping[str, Kernel] | None,
        parts: Mapping[str, Encoding],
        sample_weights: Array,
    ) -> None:
        self.model, self.names, self.kernels, self.parts = model, names, kernels, parts
        self.sample_weights = sample_weights
        self.moved = {name: model._centred(part) for name, part in parts.items()}
        self.bank = bank = Bank(
            list(self.moved.values()), model._cache_bytes, Resources.of(model.n_jobs)
        )
        self.indefinite = np.zeros(len(parts), bool)
        if model.kernel_scaling == "variance":
            variances = bank.variances(sample_weights)
            self.indefinite = variances < 0
            bank.scales = 1 / np.where(variances, np.abs(variances), np.inf)
        elif model.kernel_scaling == "diagonal" and kernels is None:
            bank.scales = diagonal_scales(bank.diagonals, list(parts))
        if not bank.scales.any():
            bank.scales = np.ones(len(parts))

    def solve(
        self, members: list[Member], tasks: Tasks, attributes: Callable[[], dict[str, Any]]
    ) -> None:
        model, bank = self.model, self.bank
        self.solver = solver = JointSolver(bank, members, float(model.p), float(model.tol))
        solver.run(int(model.max_iter), lambda: tasks.step("round", attributes))
        bank.release()
        if advice := _ADVICE.get(solver.status):
            warn(
                f"The solver stopped at a relative duality gap of {solver.gap:.2g}, short of "
                f"tol={model.tol}, because {advice}",
                ConvergenceWarning,
            )
        sizes = sum(
            (np.abs(bank.diagonals[:, member.positions()]) * member.coefficients**2).sum(axis=1)
            for member in members
        )
        self.indefinite |= solver.energies < _CLEARLY_NEGATIVE * bank.scales * sizes
        culprits = [name for name, bad in zip(self.parts, self.indefinite, strict=True) if bad]
        if culprits or any(member.indefinite for member in members):
            warn(
                f"{'The kernel ' + ', '.join(map(repr, culprits)) if culprits else 'A kernel'} is "
                "indefinite on this data, so the solution may be only a local optimum, and "
                "duality_gap_ is no certificate.",
                UserWarning,
            )

    def machines(self) -> list[Machine]:
        return [member.machine(self.solver.status) for member in self.solver.members]

    def _factors(self) -> dict[str, float]:
        factors = (self.solver.weights * self.bank.scales).tolist()
        return {name: factor for name, factor in zip(self.parts, factors, strict=True) if factor}

    def encodings(self) -> tuple[Encoding, Encoding]:
        """The training samples under the learned kernel: as given, and as the solver has them."""
        factors = self._factors()
        given, moved = (
            WeightedSum(self.model.kernel_, [parts[name] for name in factors], [*factors.values()])
            for parts in (self.parts, self.moved)
        )
        same = all(self.parts[name] is self.moved[name] for name in factors)
        return given, given if same else moved

    def spread(self) -> float:
        """How much the scaled kernels' values typically differ, for the one where that is most."""
        if self.model.kernel_scaling == "variance":
            return 1.0
        return float(max(self.bank.scales * [gram.spread for gram in self.bank.grams]))

    def _bound(self, member: Member) -> float:
        p, ids = float(self.model.p), member.positions()
        weights = self.sample_weights[ids]
        traces = self.bank.scales * (self.bank.diagonals[:, ids] * weights).sum(axis=1)
        lengths = self.solver.weights * np.sqrt(np.maximum(member.energies(), 0))
        radius = norm(lengths, 2 / (1 + 1 / p))
        return rademacher_bound(np.maximum(traces, 0), weights.sum(), p, radius)

    def attributes(self) -> dict[str, Any]:
        solver = self.solver
        weights, scales = np.zeros(len(self.names)), np.zeros(len(self.names))
        used = [name in self.parts for name in self.names]
        weights[used], scales[used] = solver.weights, self.bank.scales
        kernel: Kernel | str = "precomputed"
        if self.kernels is not None:
            factors = self._factors().items()
            kernel = Sum([(name, Scaled(self.kernels[name], factor)) for name, factor in factors])
        gaps, objectives = np.array(solver.history).T.copy()
        return {
            "kernel_": kernel,
            "weights_": weights,
            "named_weights_": dict(zip(self.names, weights.tolist(), strict=True)),
            "kernel_scales_": scales,
            "objective_": solver.primal,
            "dual_objective_": -solver.dual,
            "duality_gap_": solver.gap,
            "rademacher_bound_": max(map(self._bound, solver.members)),
            "n_iter_": len(gaps),
            "convergence_": {
                "iteration": np.arange(1.0, len(gaps) + 1),
                "gap": gaps,
                "objective": objectives,
            },
        }
