"""What the fits of all support vector machines share: settings, warnings and fields."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning

from gramian._base import Fields, is_fitted, warn
from gramian._data import count, dense
from gramian._estimator import KernelLike, TrainingSet, choose_kernel
from gramian._gram import Encoding, brought_near
from gramian._runtime import SERIAL, Array
from gramian._solvers.smo import Machine, Options, Status
from gramian.kernels import Kernel
from gramian.svm._layout import PairSums

CheckY = Callable[[object, int], Array]
"""Validates y for so many samples."""

_SCALE = "Consider scaling the data, for example with StandardScaler"
_TROUBLE = {
    Status.MAX_ITER: f"The solver stopped early at max_iter. {_SCALE}, or raising max_iter.",
    Status.STALLED: (
        f"The solver was making too little progress to finish, and gave up. {_SCALE}, or "
        "lowering C. To let it run on, set max_iter."
    ),
    Status.IMPRECISE: (
        "The kernel values or the coefficients are too large for float64 to reach tol, so the "
        f"model is unreliable. {_SCALE}, or lowering C."
    ),
}


class WarmStart(NamedTuple):
    """An earlier fit's `support_`, `dual_coef_` and `classes_`, if it has those."""

    support: Array
    coefficients: Array
    classes: Array | None

    def guess(self, training: TrainingSet) -> Array:
        """The coefficients, spread over the samples of a new fit."""
        spread = np.zeros((len(self.coefficients), count(training.samples)))
        present = self.support < spread.shape[1]
        spread[:, self.support[present]] = self.coefficients[:, present]
        return spread[:, training.kept]


class Settings(NamedTuple):
    """The parameters apart from the loss's, so that one prepared problem serves every C."""

    owner: str
    kernel: KernelLike
    options: Options
    verbose: bool
    start: WarmStart | None

    @classmethod
    def of(cls, model: Any) -> "Settings":
        start = None
        if model.warm_start and is_fitted(model):
            classes = getattr(model, "classes_", None)
            start = WarmStart(model.support_, dense(model.dual_coef_), classes)
        options = Options(float(model.tol), int(model.max_iter), bool(model.shrinking))
        return cls(type(model).__name__, choose_kernel(model), options, bool(model.verbose), start)


def without_arrays(machine: Machine) -> Machine:
    return replace(machine, coefficients=np.empty(0), decisions=np.empty(0))


def report(settings: Settings, kernel: KernelLike, machines: list[Machine]) -> None:
    for machine in machines if settings.verbose else []:
        print(
            f"[{settings.owner}] {machine.status.name.lower()} after {machine.n_iter} "
            f"steps: objective {machine.objective:.6f}"
        )
    for status, message in _TROUBLE.items():
        if any(machine.status == status for machine in machines):
            warn(message, ConvergenceWarning)
    if any(machine.degenerate for machine in machines):
        warn(
            "The classes overlap too much for this nu: the margin is zero or nearly so, and "
            "the model is unreliable. Raise nu, or consider scaling the data.",
            ConvergenceWarning,
        )
    if any(machine.indefinite for machine in machines):
        warn(
            f"The kernel {kernel!r} is indefinite on this data: the solver met negative "
            "curvature, so its solution may be only a local optimum.",
            UserWarning,
        )


def convergence(history: Sequence[tuple[int, float]]) -> dict[str, Array]:
    steps, violations = np.array(history, float).reshape(-1, 2).T
    return {"iteration": steps, "violation": np.maximum(violations, 0)}


def model_fields(
    training: TrainingSet,
    moved: Encoding,
    by_class: list[Array],
    coefficients: Array,
    intercepts: Array,
    machines: list[Machine],
) -> Fields:
    """Those of machines that were trained on `moved`, with these support vectors of each class."""
    samples, given, used = training.samples, training.encoded, np.concatenate(by_class)
    n_support = np.array([len(ids) for ids in by_class], np.int32)
    if moved is not given:
        # This repeats the prediction's own arithmetic, so that the rounding of the weights cancels.
        trained, predicted = (
            PairSums(support, coefficients, n_support, True)(rows.take(slice(0, 1)), SERIAL)[0]
            for support, rows in [
                (moved.take(used), moved),
                (brought_near(given.take(used)), given),
            ]
        )
        intercepts = intercepts + (trained - predicted)
    # As in scikit-learn, where a function as kernel leaves the coefficients dense.
    if sp.issparse(samples) and isinstance(training.kernel, Kernel):
        arrays = get_config().get("sparse_interface", "sparray") == "sparray"
        coefficients = (sp.csr_array if arrays else sp.csr_matrix)(coefficients)
    return {
        **training.fields(),
        "support_": training.kept[used],
        "support_vectors_": training.copy(training.kept[used]),
        "n_support_": n_support,
        "dual_coef_": coefficients,
        "intercept_": intercepts,
        "fit_status_": int(any(machine.status != Status.CONVERGED for machine in machines)),
        "shape_fit_": getattr(samples, "shape", (count(samples),)),
    }
