"""The last step of the classifier's fits: what it says of a solution, and what it keeps."""

import copy

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._base import Fields, adopt, warn
from gramian._solvers.linear import relative_gap
from gramian.hashing._batch import Batch
from gramian.hashing._hasher import MultitaskHasher
from gramian.hashing._training import Solution


def report(solution: Solution, tol: float) -> None:
    if not (gap := relative_gap(*solution.history[-1])) <= tol and not solution.stopped:
        warn(
            f"The solver stopped with a relative duality gap of {gap:.2g}, above tol={tol:g}. "
            "Consider scaling numeric features, lowering C or raising max_iter.",
            ConvergenceWarning,
        )


def fields_after(batch: Batch, solution: Solution, hasher: MultitaskHasher | None = None) -> Fields:
    hashing, classes, class_weights, constant = batch.design
    if hasher is None:
        hasher = adopt(
            MultitaskHasher(**copy.deepcopy(hashing.settings._asdict())), hashing.fields()
        )
    fields = {
        **hashing.fields(),
        "hasher_": hasher,
        "classes_": classes,
        "class_weight_": class_weights,
        "coef_": solution.coef,
        "intercept_": solution.intercepts,
        "n_iter_": solution.n_iter,
        "_constant": constant,
        "_stiffness": solution.stiffness,
        "_seen_tasks": solution.seen_tasks,
        "_present": solution.present,
        "_calibration": solution.calibration._asdict(),
    }
    if solution.history:
        objectives, bounds = map(np.array, zip(*solution.history, strict=True))
        gaps = np.array([relative_gap(*pair) for pair in solution.history])
        iterations = np.arange(1.0, len(gaps) + 1)
        fields["convergence_"] = {"iteration": iterations, "gap": gaps, "objective": objectives}
        fields["objective_"], fields["dual_objective_"] = float(objectives[-1]), -float(bounds[-1])
        fields["duality_gap_"] = float(gaps[-1])
    return fields
