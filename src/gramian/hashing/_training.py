"""A whole fit: the model on all the samples, and beside it those that judge its confidence."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import compact, inner, multiply
from gramian._estimator import Tasks
from gramian._runtime import Array, run_tasks, serial_blas
from gramian._solvers.linear import (
    Examples,
    Problem,
    Progress,
    relative_gap,
    score,
    solve_free,
    solve_together,
    stiffen,
)
from gramian.hashing._classes import table_of
from gramian.hashing._probability import Calibration, enough_samples, moments

_N_FOLDS = 5
# Calibration needs only rough decision values.
_FOLD_TOL, _FOLD_ITERATIONS = 0.03, 30
# With two classes, so many of the rarer one settle the offset.
_ENOUGH_OF_A_CLASS = 100


class _HeldOut(NamedTuple):
    """Decision values, in units that give their model's training samples mean 0 and variance 1."""

    ids: Array
    scores: Array
    weights: Array


def _identities(examples: Examples) -> Array:
    """A hash of each row's features, so that copies share a fold and never leak a label."""
    rows = examples.rows
    folds = np.zeros(rows.n_rows, np.uint64)
    if len(filled := np.flatnonzero(np.diff(rows.indptr))):
        starts = rows.indptr[filled]
        folds[filled] = np.add.reduceat(rows.indices.view(np.uint32), starts, dtype=np.uint32)
        folds[filled] += np.add.reduceat(rows.values.view(np.uint64), starts)
    return (folds ^ folds >> 32) * 0x9E3779B97F4A7C15 >> 32


class Training:
    """`weights` are the samples' own, without their classes', which must not bias probabilities."""

    def __init__(
        self, examples: Examples, weights: Array, n_bits: int, n_machines: int, seed: int
    ) -> None:
        self.examples, self.weights, self.seed = examples, weights, seed
        self.size, self.n_machines = 1 << int(n_bits), n_machines
        self._held_out: list[_HeldOut] = []
        self._identities = np.empty(0, np.uint64)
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

    def _scores(self, progress: Progress) -> Array:
        if self.n_machines > 1:
            scores = score(table_of(progress.weights, progress.intercepts), self.examples.rows)
            return scores - scores.mean(axis=1, keepdims=True)
        weights = np.append(progress.weights, 0.0)
        return multiply(self._narrow, weights)[:, None] + progress.intercepts

    def _rough(self, costs: Array, tol: float) -> Progress:
        for progress in islice(self._solutions(costs, tol, 1), _FOLD_ITERATIONS):
            # The gap bounds half the squared error of w. At a small C it can be a small share of
            # the objective and still far more than w itself.
            size = 0.25 * inner(progress.weights, progress.weights)
            if progress.objective - progress.bound <= min(_FOLD_TOL * progress.objective, size):
                break
        return progress

    def _hold_out(self, tol: float) -> None:
        """Hold out one fold after another, until enough samples have been judged."""
        codes, enough = self.examples.codes, enough_samples(self.n_machines)
        self._identities = _identities(self.examples)
        folds, judged = self._identities % _N_FOLDS, np.zeros(max(self.n_machines, 2), int)
        for fold in range(_N_FOLDS):
            ids = np.flatnonzero((folds == fold) & (self.weights > 0))
            costs = np.where(folds == fold, 0.0, self.examples.costs)
            if not len(ids) or np.count_nonzero(np.bincount(codes, costs)) < 2:
                continue
            scores = self._scores(self._rough(costs, min(tol, _FOLD_TOL)))
            centre, variance = moments(scores, self.weights * (folds != fold))
            # Only the large classes are thinned, and what is kept of them weighs the more.
            sizes = np.bincount(codes[ids], minlength=len(judged))
            strides = sizes // max(2 * enough // len(judged), 10) + 1
            ids = ids[np.argsort(codes[ids], kind="stable")]
            ranks = np.arange(len(ids)) - np.repeat(sizes.cumsum() - sizes, sizes)
            ids = ids[ranks % strides[codes[ids]] == 0]
            kept = np.bincount(codes[ids], minlength=len(judged))
            weights = self.weights[ids] * sizes[codes[ids]] / kept[codes[ids]]
            standard = (scores[ids] - centre) / (variance**0.5 or 1.0)
            self._held_out.append(_HeldOut(ids, standard, weights))
            judged += sizes
            if judged.sum() >= enough and (len(judged) > 2 or judged.min() >= _ENOUGH_OF_A_CLASS):
                return

    def _calibration(self) -> Calibration:
        """Where the decision values barely vary, each fold's have their own origin and scale."""
        blank = Calibration.blank(max(self.n_machines, 2))
        if not self._held_out:
            return blank
        ids, scores, weights = map(np.concatenate, zip(*self._held_out, strict=True))
        centre, variance = moments(self._scores(self.last), self.weights)
        codes = self.examples.codes[ids]
        # Copies count once, as a weighted sample does.
        count = len(np.unique(self._identities[ids].astype(np.int64) * len(blank.totals) + codes))
        calibration = blank.updated(centre + variance**0.5 * scores, codes, weights, count)
        return calibration._replace(n_seen=float(np.count_nonzero(self.weights)))

    def run(self, tol: float, max_iter: int, n_threads: int, tasks: Tasks) -> None:
        def train() -> None:
            for progress in islice(self._solutions(self.examples.costs, tol, n_threads), max_iter):
                self.last = progress
                self.history.append((progress.objective, progress.bound))
                if tasks.step("iteration", lambda: self.attributes(copy=True)):
                    self.stopped = True
                    return

        jobs: list[Callable[[], None]] = [lambda: self._hold_out(tol), train]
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
            "_calibration": self._calibration()._asdict(),
        }
