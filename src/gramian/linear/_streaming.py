"""One call of `fit_stream`, from its source to the fitted attributes."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor

from gramian._estimator import Tasks
from gramian._runtime import Array, serial_blas
from gramian._solvers.linear import (
    COPIES,
    Block,
    Coding,
    DualCachedLoops,
    Solution,
    check_memory,
    solve,
)
from gramian.io import FilePath, join_classes
from gramian.linear._checkpoint import Checkpoint
from gramian.linear._source import Source, Spill
from gramian.linear._units import Moments, Standardised

if TYPE_CHECKING:
    from gramian.linear._base import BaseLinear

# What decides the optimum. The other parameters may change when a fit is resumed.
_DECISIVE = ("loss", "penalty", "l1_ratio", "C", "epsilon", "fit_intercept", "intercept_scaling")


def _parameters(model: Any) -> dict[str, Any]:
    values = {name: getattr(model, name) for name in _DECISIVE if hasattr(model, name)}
    plain = {name: v if isinstance(v, str) else float(v) for name, v in values.items()}
    weights = getattr(model, "class_weight", None)
    if isinstance(weights, dict):
        weights = sorted([str(label), float(weight)] for label, weight in weights.items())
    return {**plain, "class_weight": weights}


class StreamedFit:
    """The stream's classes, machines and columns are in the order that the first pass met them.

    `_rows` are the machines' places among the model's own, `_sign` is −1 if the one machine of two
    classes came out the wrong way round, and `_skipped` is 1 for the empty column 0. The loops
    work in `_units`, and checkpoints are in the user's.
    """

    def __init__(self, model: "BaseLinear", source: Source, checkpoint: FilePath | None) -> None:
        self.model, self.source = model, source
        self._checkpoint = None
        if checkpoint is not None:
            self._checkpoint = Checkpoint(checkpoint, _parameters(model))
        self._seed = model._seed()
        self._units = units = model._units()
        self._moments = Moments() if is_regressor(model) else None
        problem = (units.loss, units.penalty, units.bias)
        self.loops = DualCachedLoops(*problem, model.cache_size * 2**20, model.tol, self._seed)
        self._spill: Spill | None = None
        self._rng = np.random.default_rng(self._seed)
        self._stopped = False

    def _early_coding(self) -> Coding | None:
        """The machines for the classes so far. Of two classes, the second has the only one."""
        cost, n_classes = float(self.model.C), len(self.source.codes)
        if not self.source.totals.all():
            return None
        own = np.eye(max(n_classes, 2), dtype=bool)[_positives(n_classes)]
        return Coding(np.where(own, 1.0, -1.0), np.full(own.shape, cost))

    def _first_pass(self, train: bool) -> bool:
        """Read the source, and return whether it was trained on all the way."""
        for block in self.source.first_pass(self._checkpoint is not None or not self._spill):
            if self._spill:
                self._spill.append(block)
            if self._moments:
                check_memory(1, block.rows.width, copies=COPIES)
                self._moments.add(*block[1:])
            if train and (coding := self._early_coding()) is not None:
                self.loops.greet(block, coding)
            else:
                train = False
        if self._moments:
            units = Standardised(self._units, self.model.C, self._moments, self.source.width)
            self._units, self._moments = units, None
            self.loops.restate(units.loss, units.penalty, units.bias)
        return train

    def _blocks(self) -> Iterator[Block]:
        units, source, spill = self._units, self.source, self._spill
        for block in spill.read(source.width, units.bias, self._rng) if spill else source.again():
            yield block._replace(rows=units.rows(block.rows), labels=units.targets(block.labels))

    def _describe(self) -> Coding:
        """Set the attributes that describe the data, and lay the model's machines on the stream."""
        model: Any = self.model
        source = self.source
        self._skipped = int(bool(source.paths) and not source.layout.zero_based)
        model._adopt_base(source.layout if source.paths else None)
        blank = sp.csr_array((1, source.width - self._skipped))
        model._check_columns(blank if source.columns is None else source.columns, reset=True)
        self._rows, self._sign = [0], 1.0
        if not source.codes:
            return Coding(np.zeros((1, 0)), np.full((1, 1), model.C * self._units.cost_factor))
        labels = join_classes([np.array([label]) for label in source.codes])
        classes, places = np.unique(labels, return_inverse=True)
        model._set_classes(classes, np.bincount(places, source.totals))
        targets, costs = (table[:, places] for table in model._coding())
        if len(classes) == 2:
            self._sign = targets[0, 1]
        else:
            machines = model._machines()
            wanted = places[_positives(len(classes))].tolist()
            self._rows = [machines.index(place) for place in wanted if place in machines]
        tables = (self._sign * targets[self._rows], costs[self._rows])
        return Coding(*(np.ascontiguousarray(table, float) for table in tables))

    def _translated(self, solutions: list[Solution]) -> list[Solution]:
        solutions = list(map(self._units.restored, solutions))
        return [
            solutions[k]._replace(weights=self._sign * solutions[k].weights[self._skipped :] + 0.0)
            for k in np.argsort(self._rows)
        ]

    def _guess(self, weights: Array | None, last: Any) -> tuple[Array | None, Array | None]:
        """The duals and weights of a checkpoint, or else of the last fit for a warm start."""
        if self._checkpoint and (saved := self._checkpoint.resume(self.source.fingerprint())):
            return saved
        model, n_rows = self.model, self.source.n_rows
        if weights is None or not np.array_equal(last, getattr(model, "classes_", ())):
            return None, None
        machines = np.array(model._machines())[self._rows].tolist()
        starts = model._starts(n_rows, model.n_features_in_, machines, weights)
        if any(start.dual is None for start in starts):
            return None, None
        weights = np.pad(weights[machines], ((0, 0), (self._skipped, 0)))
        duals = np.column_stack([np.asarray(start.dual) for start in starts])
        return self._sign * duals, self._sign * weights

    def _save(self, solutions: list[Solution]) -> None:
        if self._checkpoint:
            units, duals = self._units, self.loops.machines.duals
            weights = np.array([units.restored(solution).weights for solution in solutions])
            duals = duals if units.dual_factor == 1 else duals / units.dual_factor
            self._checkpoint.write(duals, weights)

    def _report(self, name: str, solutions: Callable[[], list[Solution]]) -> bool:
        """Tell the checkpoint and the callbacks of a step, and return whether to stop."""
        if self._checkpoint and self._checkpoint.due:
            self._save(solutions())
        self._stopped = self._tasks.step(
            name, lambda: self.model._attributes(self._translated(solutions()))
        )
        return self._stopped

    def _solve_cached(self, weights: Array | None) -> list[Solution]:
        """All samples are in the cache, so they need no reader."""
        model, loops = self.model, self.loops
        solutions, duals = list(loops.solutions), loops.machines.duals
        rows, ids = loops.cache.rows(self.source.width, loops.bias), loops.cache.samples()[0]
        for k in range(len(solutions)):

            def including(solution: Solution, k: int = k) -> list[Solution]:
                duals[ids, k] = solution.dual
                solutions[k] = solution._replace(dual=duals[:, k])
                return solutions

            including(
                solve(
                    loops.problem(k, rows, loops.penalty),
                    model.tol,
                    0 if self._stopped else model.max_iter,
                    self._seed + k,
                    dual=None if weights is None else duals[ids, k],
                    weights=None if weights is None else weights[k],
                    on_iteration=lambda now: self._report("iteration", lambda: including(now())),
                )
            )
        return solutions

    def _solve_streaming(self) -> list[Solution]:
        model, loops = self.model, self.loops
        for number in range(1, max(model.max_iter, 1) + 1):
            loops.run_pass(self._blocks)
            gap = max(solution.gap for solution in loops.solutions)
            if model.verbose:
                print(
                    f"[{type(model).__name__}] pass {number}: relative gap {gap:.2e}, with "
                    f"{loops.cache.count:,} of {self.source.n_rows:,} samples in the cache"
                )
            if self._report("pass", lambda: loops.solutions) or gap <= model.tol:
                break
        return loops.solutions

    def run(self, spill: bool | FilePath) -> None:
        model, loops, source = self.model, self.loops, self.source
        previous, last_classes = model._previous_weights(), getattr(model, "classes_", ())
        self._tasks = Tasks(model, None, None, None, None)
        with ExitStack() as stack:
            if spill:
                folder = os.path.expanduser(spill) if isinstance(spill, str | os.PathLike) else None
                self._spill = stack.enter_context(closing(Spill(folder)))
            stack.enter_context(serial_blas())
            stack.enter_context(loops.trainer)
            # Otherwise the units, costs, step size or start are known only after a whole pass.
            resuming = self._checkpoint is not None and self._checkpoint.found is not None
            plain = (
                loops.penalty.l2 > 0
                and not self._moments
                and not getattr(model, "class_weight", None)
            )
            trained = self._first_pass(plain and previous is None and not resuming)
            loops.begin(self._describe(), source.n_rows, source.width, keep=trained)
            duals, weights = self._units.guess(*self._guess(previous, last_classes))
            if not trained:
                loops.load(self._blocks, duals, weights)
            solutions = (
                self._solve_cached(weights) if loops.cache.complete else self._solve_streaming()
            )
        self._save(solutions)
        solutions = self._translated(solutions)
        model._finish(solutions, self._stopped, ", raising cache_size")
        model._keep_duals([self._sign * solution.dual for solution in solutions])
        self._tasks.finish()


def _positives(n_classes: int) -> list[int]:
    """The classes that have machines, in an order to which a further class only adds."""
    return [1] if n_classes <= 2 else [1, 0, *range(2, n_classes)]
