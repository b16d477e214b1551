"""A whole fit: the model on all the samples, and beside it those that judge its confidence."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from gramian._core.jit import Array
from gramian._core.threads import run_tasks, serial_blas
from gramian._estimator.fitting import Tasks
from gramian._solvers.free_intercept import solve_free
from gramian._solvers.hashed import Examples, Progress, score, solve_together, stiffen
from gramian._solvers.linear.problem import Problem, relative_gap
from gramian._solvers.linear.rows import compact, multiply
from gramian.hashing import _probability as probability
from gramian.hashing._classes import table_of

_N_FOLDS = 5
# A slope needs only rough decision values.
_FOLD_TOL, _FOLD_ITERATIONS = 0.03, 30


def _folds(examples: Examples) -> Array:
    """A fold that depends on a row's features alone, so that copies never leak a label."""
    rows = examples.rows
    folds = np.zeros(rows.n_rows, np.uint64)
    if len(filled := np.flatnonzero(np.diff(rows.indptr))):
        starts = rows.indptr[filled]
        folds[filled] = np.add.reduceat(rows.indices.view(np.uint32), starts, dtype=np.uint32)
        folds[filled] += np.add.reduceat(rows.values.view(np.uint64), starts)
    return ((folds ^ folds >> 32) * 0x9E3779B97F4A7C15 >> 32) % _N_FOLDS


class Training:
    def __init__(
        self, examples: Examples, weights: Array, n_bits: int, n_machines: int, seed: int
    ) -> None:
        self.examples, self.weights, self.seed = examples, weights, seed
        self.size, self.n_machines = 1 << int(n_bits), n_machines
        self.evidence = probability.no_evidence()
        self.history: list[tuple[float, float]] = []
        self.stopped = False
        if n_machines == 1:
            self._narrow, self._columns = compact(examples.rows)

    def _solutions(self, costs: Array, tol: float, n_threads: int) -> Iterator[Progress]:
        """Ever better solutions, until one is within `tol`."""
        examples = self.examples._replace(costs=costs)
        if self.n_machines == 1:
            problem = Problem(self._narrow, examples.targets(1).ravel(), costs, examples.loss)
            steps = solve_free(problem, tol, self.seed)
        else:
            table = table_of(np.zeros(self.size), np.zeros(self.n_machines))
            steps = solve_together(table, examples, tol, self.seed, n_threads)
        for progress in steps:
            yield progress
            if relative_gap(progress.objective, progress.bound) <= tol:
                return

    def _calibrate(self) -> None:
        """Hold out one fold after another, until enough samples have been judged."""
        examples, folds, judged = self.examples, _folds(self.examples), 0.0
        for fold in range(_N_FOLDS):
            held_out = np.flatnonzero((folds == fold) & (self.weights > 0))
            costs = np.where(folds == fold, 0.0, examples.costs)
            if not len(held_out) or np.count_nonzero(np.bincount(examples.codes, costs)) < 2:
                continue
            *_, last = islice(self._solutions(costs, _FOLD_TOL, 1), _FOLD_ITERATIONS)
            if self.n_machines == 1:
                weights = np.append(last.weights, last.intercepts)
                scores = multiply(self._narrow, weights, held_out)[:, None]
            else:
                scores = score(table_of(last.weights, last.intercepts), examples.rows)[held_out]
            enough = probability.enough_samples(self.n_machines)
            some = np.linspace(0, len(held_out) - 1, min(len(held_out), 2 * enough)).astype(int)
            ids = held_out[some]
            self.evidence += probability.evidence_of(
                scores[some], examples.codes[ids], self.weights[ids]
            )
            if (judged := judged + len(ids)) >= enough:
                return

    def run(self, tol: float, max_iter: int, n_threads: int, tasks: Tasks) -> None:
        def train() -> None:
            for progress in islice(self._solutions(self.examples.costs, tol, n_threads), max_iter):
                self.last = progress
                self.history.append((progress.objective, progress.bound))
                if tasks.step("iteration", lambda: self.attributes(copy=True)):
                    self.stopped = True
                    return

        jobs: list[Callable[[], None]] = [self._calibrate, train]
        with serial_blas():
            # Callbacks must be called from the fitting thread.
            run_tasks(lambda number: jobs[number](), 2, 1 if tasks.watched else n_threads)

    def attributes(self, copy: bool = False) -> dict[str, Any]:
        """The fitted attributes. Unless they are copied, more training may change them."""
        if self.n_machines == 1:
            coef = np.zeros(self.size)
            coef[self._columns[:-1]] = self.last.weights
        else:
            coef = self.last.weights.copy() if copy else self.last.weights
        stiffness = np.zeros(self.size + self.n_machines, np.float32)
        stiffen(table_of(coef, self.last.intercepts), self.examples.rows, self.last.dual, stiffness)
        gaps = np.array([relative_gap(*pair) for pair in self.history])
        return {
            "coef_": coef,
            "intercept_": self.last.intercepts.copy(),
            "n_iter_": len(gaps),
            "objective_": float(self.last.objective),
            "dual_objective_": -float(self.last.bound),
            "duality_gap_": float(gaps[-1]),
            "convergence_": {
                "iteration": np.arange(1.0, len(gaps) + 1),
                "gap": gaps,
                "objective": np.array([objective for objective, _ in self.history]),
            },
            "_stiffness": stiffness,
            "_evidence": self.evidence,
        }
