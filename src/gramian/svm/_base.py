"""What the five support vector machines and the ramp classifier share."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning

from gramian._base import BOOLEAN, POSITIVE, VERBOSE, interval, warn
from gramian._data import Samples, count, dense
from gramian._estimator import KernelMachine, Tasks, check_weights
from gramian._gram import Encoding, LazyGram
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Machine, Options, Progress, Status
from gramian.kernels import Kernel, Linear
from gramian.svm._centring import centred, intercept_shift, origin_of, sum_to_zero

C_RANGE = [interval(Real, 0, None, closed="right")]
NU_RANGE = [interval(Real, 0, 1, closed="right")]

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


def convergence(history: Sequence[tuple[int, float]]) -> dict[str, Array]:
    steps, violations = np.array(history, float).reshape(-1, 2).T
    return {"iteration": steps, "violation": np.maximum(violations, 0)}


class BaseSVM(KernelMachine):
    tol: float
    max_iter: int
    shrinking: bool
    cache_size: float
    verbose: bool
    warm_start: bool
    n_jobs: int | None
    intercept_: Array
    n_support_: Array

    _free_intercept = True
    _constraints = {
        "tol": [POSITIVE],
        "shrinking": [BOOLEAN],
        "cache_size": [POSITIVE],
        "verbose": VERBOSE,
        "max_iter": [interval(Integral, -1, None, closed="left")],
        "warm_start": [BOOLEAN],
    }

    @property
    def coef_(self) -> Any:
        """The features' weights, a row for each decision function. For linear kernels only."""
        if type(self.__dict__.get("kernel_")) is not Linear or "dual_coef_" not in self.__dict__:
            raise AttributeError("coef_ is only available after fitting with a linear kernel.")
        vectors, support = self.support_vectors_, super()._encode_support()
        if self._centred_support(support) is not support:
            origin = origin_of(support)
            if sp.issparse(vectors):
                origin = sp.csr_array(np.ones((len(support), 1))) @ sp.csr_array([origin])
            vectors = vectors - origin
        coef = self._linear_weights(vectors)
        if sp.issparse(coef):
            # SciPy would do this in place at the first use, which read-only values forbid.
            coef.sum_duplicates()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _linear_weights(self, vectors: Samples) -> Any:
        return self.dual_coef_ @ vectors

    def _centred(self, samples: Encoding) -> Encoding:
        return centred(samples) if self._free_intercept else samples

    def _centred_support(self, support: Encoding) -> Encoding:
        moved = self._centred(support)
        if moved is support or sum_to_zero(dense(self.dual_coef_), self.n_support_):
            return moved
        return support

    def _encode_support(self) -> Encoding:
        return self._centred_support(super()._encode_support())

    def _options(self, on_round: Callable[[Progress], bool] | None = None) -> Options:
        return Options(float(self.tol), int(self.max_iter), bool(self.shrinking), on_round)

    @property
    def _cache_bytes(self) -> float:
        return float(self.cache_size) * 2**20

    def _previous_coefficients(self, n_samples: int) -> Array | None:
        """For a warm start, the last fit's `dual_coef_`, spread over the rows of the new X."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coefficients = np.zeros((self.dual_coef_.shape[0], n_samples))
        present = self.support_ < n_samples
        coefficients[:, self.support_[present]] = dense(self.dual_coef_)[:, present]
        return coefficients

    def _model_attributes(
        self, samples: Samples, support: Array, coefficients: Any, machines: list[Machine]
    ) -> dict[str, Any]:
        # As in scikit-learn, where a function as kernel leaves the coefficients dense.
        if sp.issparse(samples) and isinstance(self.kernel_, Kernel):
            arrays = get_config().get("sparse_interface", "sparray") == "sparray"
            coefficients = (sp.csr_array if arrays else sp.csr_matrix)(coefficients)
        return {
            **self._support_attributes(samples, support),
            "dual_coef_": coefficients,
            "fit_status_": int(any(machine.status != Status.CONVERGED for machine in machines)),
            "shape_fit_": getattr(samples, "shape", (count(samples),)),
        }

    def _report(self, machines: list[Machine]) -> None:
        for machine in machines if self.verbose else []:
            print(
                f"[{type(self).__name__}] {machine.status.name.lower()} after {machine.n_iter} "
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
                f"The kernel {self.kernel_!r} is indefinite on this data: the solver met negative "
                "curvature, so its solution may be only a local optimum.",
                UserWarning,
            )


class SingleSVM(BaseSVM):
    """A machine with one decision function: regression or one class."""

    def _check_y(self, y: Any, n_samples: int) -> Array:
        raise NotImplementedError

    def _train(
        self, gram: LazyGram, y: Array, weights: Array, options: Options, guess: Array | None
    ) -> Machine:
        raise NotImplementedError

    def _attributes(
        self, samples: Samples, kept: Array, given: Encoding, moved: Encoding, machine: Machine
    ) -> dict[str, Any]:
        """The machine was trained on `moved`, which is `given` or its centred form."""
        used = np.flatnonzero(machine.coefficients)
        coefficients, intercept = machine.coefficients[None, used], np.array([machine.intercept])
        n_support = np.array([len(used)], np.int32)
        if moved is not given:
            intercept += intercept_shift(given, moved, used, coefficients, n_support)
        return {
            **self._model_attributes(samples, kept[used], coefficients, [machine]),
            "intercept_": intercept,
            "n_support_": n_support,
            "n_iter_": machine.n_iter,
            "dual_objective_": machine.objective,
            "convergence_": convergence(machine.history),
        }

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        samples = self._training_samples(X)
        targets = self._check_y(y, count(samples))
        weights = check_weights(sample_weight, count(samples))
        previous = self._previous_coefficients(count(samples))
        encoded, kept = self._encode_training(samples, weights)
        tasks = Tasks(self, X, y, sample_weight, None)
        moved = self._centred(encoded)
        attributes = partial(self._attributes, samples, kept, encoded, moved)
        machine = self._train(
            LazyGram(moved, Resources.of(self.n_jobs).with_cache(self._cache_bytes)),
            targets[kept],
            weights[kept],
            self._options(lambda now: tasks.step("round", lambda: attributes(now.machine()))),
            None if previous is None else previous[0, kept],
        )
        self.__dict__.update(attributes(machine))
        self._report([machine])
        tasks.finish()

    def _decide(self, X: Any) -> Array:
        rows = self._encode_test(X)
        return (
            self._expansions([slice(None)])[0](rows, Resources.of(self.n_jobs))[:, 0]
            + self.intercept_[0]
        )
