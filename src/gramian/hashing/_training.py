"""Training on a batch, from the start or onward, and the fields that the classifier keeps of it."""

import copy
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gramian._arrays import compact, inner, multiply
from gramian._base import Fields, adopt, warn
from gramian._estimator import Monitor
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.linear import (
    Examples,
    Problem,
    Progress,
    learn_batch,
    relative_gap,
    score,
    solve_free,
    solve_together,
    stiffen,
    undone_on_failure,
)
from gramian.hashing._batch import Batch, Design
from gramian.hashing._classes import count_machines, table_of
from gramian.hashing._hasher import MultitaskHasher
from gramian.hashing._probability import Calibration, enough_samples, moments
from gramian.hashing._tasks import empty_filter, remember

_N_FOLDS = 5
# Calibration needs only rough decision values.
_FOLD_TOL, _FOLD_ITERATIONS = 0.03, 30
# With two classes, so many of the rarer one settle the offset.
_ENOUGH_OF_A_CLASS = 100
_ENTRIES_A_PAGE = 512


class Solution(NamedTuple):
    """`history` has each iteration's objective and bound, until the model moves on from a fit."""

    coef: Array
    intercepts: Array
    stiffness: Array
    seen_tasks: Array
    present: Array
    calibration: Calibration
    n_iter: int = 0
    history: Sequence[tuple[float, float]] = ()
    stopped: bool = False

    @classmethod
    def blank(cls, design: Design) -> Self:
        n_bits, n_classes = design.hashing.n_bits, len(design.classes)
        coef, intercepts = np.zeros(1 << n_bits), np.zeros(count_machines(n_classes))
        stiffness = np.zeros(len(coef) + len(intercepts), np.float32)
        seen = empty_filter(n_bits), np.zeros(n_classes, bool)
        return cls(coef, intercepts, stiffness, *seen, Calibration.blank(n_classes))


def train(batch: Batch, resources: Resources, monitor: Monitor[Solution]) -> Solution:
    training = _Training(batch)
    # Callbacks must be called from the fitting thread.
    outer = resources.serial() if monitor.watched else resources
    own = resources if monitor.watched else resources.share(2)
    blanks: list[Solution] = []

    def work(job: int) -> None:
        if job:
            training.run(own, monitor)
            return
        training.hold_out()
        # This job ends first. Writing to new pages takes long, and the other needn't wait for it.
        blanks.append(blank := Solution.blank(batch.design))
        if len(batch.examples.rows.indices) > len(blank.coef) // _ENTRIES_A_PAGE:
            blank.coef.fill(0)
            blank.stiffness.fill(0)

    outer.run(work, 2)
    return training.solution(blanks[0])


def train_onward(batch: Batch, before: Solution) -> Solution:
    """Learn a batch in the arrays of `before`, which stay as they were if that fails."""
    examples, seed = batch.examples, batch.design.hashing.random_state
    table, calibration = table_of(before.coef, before.intercepts), before.calibration
    with undone_on_failure(table, examples.rows, before.stiffness):
        order, scores, n_passes = learn_batch(
            table, examples, before.stiffness, seed, batch.learning.max_iter
        )
        if len(order):
            calibration = calibration.streamed(scores, examples.codes[order], batch.weights[order])
        remember(before.seen_tasks, batch.tasks)
    present = before.present | batch.present
    return before._replace(present=present, calibration=calibration, n_iter=n_passes)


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
        hasher = adopt(MultitaskHasher(**copy.deepcopy(hashing.parameters())), hashing.fields())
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


class _Training:
    """The model on all the samples, and beside it those that judge its confidence."""

    def __init__(self, batch: Batch) -> None:
        hashing = batch.design.hashing
        self.batch, self.examples, self.weights = batch, batch.examples, batch.weights
        self.size, self.seed = 1 << hashing.n_bits, hashing.random_state
        self.n_machines = count_machines(len(batch.design.classes))
        self._held_out: list[_HeldOut] = []
        self._identities = np.empty(0, np.uint64)
        self.history: list[tuple[float, float]] = []
        self.stopped = False
        if self.n_machines == 1:
            self._narrow, self._columns = compact(self.examples.rows)

    def _solutions(self, costs: Array, tol: float, resources: Resources) -> Iterator[Progress]:
        """Ever better solutions, until one is within `tol`."""
        examples = self.examples._replace(costs=costs)
        if self.n_machines == 1:
            problem = Problem(self._narrow, examples.targets(1).ravel(), costs, examples.loss)
            steps = solve_free(problem, tol, self.seed)
        else:
            table = table_of(np.zeros(self.size), np.zeros(self.n_machines))
            steps = solve_together(table, examples, tol, self.seed, resources)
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

    def _rough(self, costs: Array) -> Progress:
        tol = min(self.batch.learning.tol, _FOLD_TOL)
        for progress in islice(self._solutions(costs, tol, SERIAL), _FOLD_ITERATIONS):
            # The gap bounds half the squared error of w. At a small C it can be a small share of
            # the objective and still far more than w itself.
            size = 0.25 * inner(progress.weights, progress.weights)
            if progress.objective - progress.bound <= min(_FOLD_TOL * progress.objective, size):
                break
        return progress

    def hold_out(self) -> None:
        """Hold out one fold after another, until enough samples have been judged."""
        codes, enough = self.examples.codes, enough_samples(self.n_machines)
        self._identities = _identities(self.examples)
        folds, judged = self._identities % _N_FOLDS, np.zeros(max(self.n_machines, 2), int)
        for fold in range(_N_FOLDS):
            ids = np.flatnonzero((folds == fold) & (self.weights > 0))
            costs = np.where(folds == fold, 0.0, self.examples.costs)
            if not len(ids) or np.count_nonzero(np.bincount(codes, costs)) < 2:
                continue
            scores = self._scores(self._rough(costs))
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

    def run(self, resources: Resources, monitor: Monitor[Solution]) -> None:
        learning = self.batch.learning
        solutions = self._solutions(self.examples.costs, learning.tol, resources)
        for progress in islice(solutions, learning.max_iter):
            self.last = progress
            self.history.append((progress.objective, progress.bound))
            if monitor.step("iteration", lambda: self.solution()):
                self.stopped = True
                return

    def solution(self, final: Solution | None = None) -> Solution:
        """A copy of the model so far, or the end of training in the blank arrays of `final`."""
        last, blank = self.last, final or Solution.blank(self.batch.design)
        if self.n_machines == 1:
            coef = blank.coef
            coef[self._columns[:-1]] = last.weights
            # The columns in use lie close together in the cache, as the table's slots don't.
            size = 1 << self._narrow.width.bit_length()
            stiffness = np.zeros(size + 1, np.float32)
            stiffen(table_of(np.empty(size), last.intercepts), self._narrow, last.dual, stiffness)
            blank.stiffness[self._columns[:-1]] = stiffness[: self._narrow.width]
            blank.stiffness[-1] = stiffness[-1]
        else:
            coef = last.weights if final else last.weights.copy()
            stiffen(table_of(coef, last.intercepts), self.examples.rows, last.dual, blank.stiffness)
        remember(blank.seen_tasks, self.batch.tasks)
        return blank._replace(
            coef=coef,
            intercepts=last.intercepts.copy(),
            present=self.batch.present,
            calibration=self._calibration(),
            n_iter=len(self.history),
            history=tuple(self.history),
            stopped=self.stopped,
        )
