"""A linear fit on a stream, whose first pass both describes the problem and trains on it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import numpy as np
import scipy.sparse as sp

from gramian._estimator import Monitor
from gramian._runtime import Array, Resources
from gramian._solvers.linear import (
    COPIES,
    Block,
    Coding,
    DualCachedLoops,
    Solution,
    require_weights,
    solve,
)
from gramian.io import FilePath, join_classes
from gramian.linear._checkpoint import Checkpoint
from gramian.linear._problem import Classes, Description, Result, Settings
from gramian.linear._source import Source, Spill
from gramian.linear._training import LastFit
from gramian.linear._units import Guess, Moments, Standardised


class StreamedFit:
    """The stream's classes, machines and columns are in the order that the first pass met them.

    `_rows` are the machines' places among the model's own, `_sign` is −1 if the one machine of two
    classes came out the wrong way round, and `_skipped` is 1 for the empty column 0. The loops
    work in `_units`, and checkpoints are in the user's.
    """

    def __init__(
        self,
        settings: Settings,
        source: Source,
        checkpoint: Checkpoint | None,
        resources: Resources,
        monitor: Monitor[Result],
    ) -> None:
        self.settings, self.source, self._checkpoint = settings, source, checkpoint
        self._resources, self._monitor = resources, monitor
        self._seed, self._units = settings.seed(), settings.units
        problem = (settings.loss, settings.penalty, settings.bias)
        self.loops = DualCachedLoops(*problem, resources, settings.tol, self._seed)
        self._spill: Spill | None = None
        self._rng = np.random.default_rng(self._seed)
        self._stopped = False

    def _early_coding(self) -> Coding | None:
        """The machines for the classes so far. Of two classes, the second has the only one."""
        cost, n_classes = float(self.settings.C), len(self.source.codes)
        if not self.source.totals.all():
            return None
        own = np.eye(max(n_classes, 2), dtype=bool)[_positives(n_classes)]
        return Coding(np.where(own, 1.0, -1.0), np.full(own.shape, cost))

    def _first_pass(self, train: bool) -> bool:
        """Read the source, and return whether it was trained on all the way."""
        moments = None if self.settings.classify else Moments()
        for block in self.source.first_pass(self._checkpoint is not None or not self._spill):
            if self._spill:
                self._spill.append(block)
            if moments:
                require_weights(self._resources, 1, block.rows.width, copies=COPIES)
                moments.add(*block[1:])
            if train and (coding := self._early_coding()) is not None:
                self.loops.greet(block, coding)
            else:
                train = False
        if moments:
            units = Standardised(self._units, self.settings.C, moments, self.source.width)
            self._units = units
            self.loops.restate(units.loss, units.penalty, units.bias)
            self.loops.tol *= units.tol_factor
        return train

    def _blocks(self) -> Iterator[Block]:
        units, source, spill = self._units, self.source, self._spill
        for block in spill.read(source.width, units.bias, self._rng) if spill else source.again():
            yield block._replace(rows=units.rows(block.rows), labels=units.targets(block.labels))

    def _describe(self) -> Coding:
        """Describe the problem, and lay the model's machines on the stream."""
        settings, source, classes = self.settings, self.source, None
        layout = source.layout if source.paths else None
        self._skipped = int(layout is not None and not layout.zero_based)
        if settings.classify:
            labels = join_classes([np.array([label]) for label in source.codes])
            classes, places = Classes.of(labels, source.totals, settings.class_weight)
        blank = sp.csr_array((1, source.width - self._skipped))
        table = blank if source.columns is None else source.columns
        self._description = Description.of(settings, table, classes, self._resources, layout)
        coding, machines = self._description.coding(), self._description.machines
        self._rows, self._sign = [0], 1.0
        if not classes:
            return coding._replace(costs=coding.costs * self._units.cost_factor)
        targets, costs = (part[:, places] for part in coding)
        if len(places) == 2:
            self._sign = targets[0, 1]
        else:
            wanted = places[_positives(len(places))].tolist()
            self._rows = [machines.index(place) for place in wanted if place in machines]
        tables = (self._sign * targets[self._rows], costs[self._rows])
        return Coding(*(np.ascontiguousarray(part, float) for part in tables))

    def _result(self, solutions: list[Solution]) -> Result:
        """The stream's solutions in the model's terms."""
        sign, ordered = self._sign, []
        for k in np.argsort(self._rows):
            solution = self._units.restored(solutions[k])
            weights = sign * solution.weights[self._skipped :] + 0.0
            ordered.append(solution._replace(weights=weights, dual=sign * solution.dual))
        return Result(self._description, ordered, self._stopped)

    def _guess(self, last: LastFit | None) -> Guess:
        """The duals and weights of a checkpoint, or else of the last fit for a warm start."""
        if self._checkpoint and (saved := self._checkpoint.resume(self.source.fingerprint())):
            return saved
        if last is None:
            return None, None
        machines = np.array(self._description.machines)[self._rows].tolist()
        guesses = [last.guess(k, self._description, self.source.n_rows) for k in machines]
        duals = [dual for dual, _ in guesses if dual is not None]
        if len(duals) < len(machines):
            return None, None
        weights = np.pad(last.weights[machines], ((0, 0), (self._skipped, 0)))
        return self._sign * np.column_stack(duals), self._sign * weights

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
        self._stopped = self._monitor.step(name, lambda: self._result(solutions()))
        return self._stopped

    def _solve_cached(self, weights: Array | None) -> list[Solution]:
        """All samples are in the cache, so they need no reader."""
        settings, loops = self.settings, self.loops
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
                    loops.tol,
                    0 if self._stopped else settings.max_iter,
                    self._seed + k,
                    dual=None if weights is None else duals[ids, k],
                    weights=None if weights is None else weights[k],
                    on_iteration=lambda now: self._report("iteration", lambda: including(now())),
                )
            )
        return solutions

    def _solve_streaming(self) -> list[Solution]:
        settings, loops = self.settings, self.loops
        for number in range(1, max(settings.max_iter, 1) + 1):
            loops.run_pass(self._blocks)
            gap = max(solution.gap for solution in loops.solutions)
            if settings.verbose:
                print(
                    f"[{settings.name}] pass {number}: relative gap {gap:.2e}, with "
                    f"{loops.cache.count:,} of {self.source.n_rows:,} samples in the cache"
                )
            if self._report("pass", lambda: loops.solutions) or gap <= loops.tol:
                break
        return loops.solutions

    def run(self, spill: bool | FilePath, last: LastFit | None) -> Result:
        settings, loops, source = self.settings, self.loops, self.source
        with ExitStack() as stack:
            if spill:
                folder = os.path.expanduser(spill) if isinstance(spill, str | os.PathLike) else None
                self._spill = stack.enter_context(closing(Spill(folder)))
            stack.enter_context(loops.trainer)
            # Otherwise the units, costs, step size or start are known only after a whole pass.
            resuming = self._checkpoint is not None and self._checkpoint.found is not None
            plain = settings.penalty.l2 > 0 and settings.classify and not settings.class_weight
            trained = self._first_pass(plain and last is None and not resuming)
            loops.begin(self._describe(), source.n_rows, source.width, keep=trained)
            duals, weights = self._units.guess(*self._guess(last))
            if not trained:
                loops.load(self._blocks, duals, weights)
            solutions = (
                self._solve_cached(weights) if loops.cache.complete else self._solve_streaming()
            )
        self._save(solutions)
        return self._result(solutions)


def _positives(n_classes: int) -> list[int]:
    """The classes that have machines, in an order to which a further class only adds."""
    return [1] if n_classes <= 2 else [1, 0, *range(2, n_classes)]
