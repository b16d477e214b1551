"""The gap against time: the dual cached loop, a single loop and block minimisation.

All three share the parser, the binary spill and the coordinate step. The two rivals are not charged
for computing their gaps.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.linear.files import warm_up
from benchmarks.linear.generated import write_documents
from benchmarks.measure import Run, Table, picture
from gramian import LinearSVC
from gramian._arrays import sparse_rows, square_norms
from gramian._solvers.linear import Block, Problem, descent, relative_gap
from gramian.linear import Settings, Source, Spill

Curve = list[tuple[float, float]]
_GOAL = 1e-3


class _Stopwatch:
    """A callback that notes the time of each pass, and ends the fit at a limit."""

    def __init__(self, limit: float) -> None:
        self.limit, self.start, self.times = limit, time.perf_counter(), []

    def setup(self, estimator: Any, context: Any) -> None:
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        self.times.append(time.perf_counter() - self.start)
        return self.times[-1] > self.limit


def _cached(path: Path, model: LinearSVC, limit: float) -> Curve:
    model.set_callbacks(watch := _Stopwatch(limit)).fit_stream(path)
    return list(zip(watch.times, model.convergence_["gap"], strict=False))


def _joined(blocks: Iterator[Block], count: int, width: int) -> Iterator[tuple[Any, Any, Any]]:
    """The samples' numbers, rows and targets, `count` blocks at a time."""
    while some := list(islice(blocks, count)):
        rows = some[0].rows._replace(width=width)
        if len(some) > 1:
            values, indices = (np.concatenate([b.rows[k] for b in some]) for k in (0, 1))
            lengths = np.concatenate([[0], *(np.diff(b.rows.indptr) for b in some)])
            rows = sparse_rows(values, indices, lengths.cumsum(), width, rows.bias)
        ids = np.concatenate([b.first + np.arange(len(b.labels)) for b in some])
        yield ids, rows, 2 * np.concatenate([b.labels for b in some]) - 1


def _by_blocks(
    path: Path, shape: tuple[int, int], model: LinearSVC, limit: float, count: int, sweeps: int
) -> Curve:
    """Load `count` blocks, give them `sweeps` sweeps' work with shrinking, and go on."""
    start, curve, best = time.perf_counter(), [], np.inf
    width, rng, state = shape[1] + 1, np.random.default_rng(0), descent.new_state(0)
    dual, shared, settings = np.zeros(shape[0]), np.zeros(width + 1), Settings.of(model)

    def problem(rows: Any, targets: Any) -> Problem:
        return Problem(rows, targets, np.full(len(targets), float(model.C)), settings.loss)

    def first_pass() -> Iterator[Block]:
        for block in Source(settings, path, None, "auto").first_pass(False):
            spill.append(block)
            yield block

    with closing(Spill(None)) as spill:
        blocks = first_pass()
        while not curve or (curve[-1][0] < limit and curve[-1][1] > _GOAL):
            for ids, rows, targets in _joined(blocks, count, width):
                state["band"], part, order = np.inf, dual[ids], np.arange(len(ids))
                arrays = (square_norms(rows), part, shared, order, state)
                descent.descend(problem(rows, targets), *arrays, 0.0, sweeps * rows.work)
                dual[ids] = part
            seconds = time.perf_counter() - start
            primal = 0.5 * float((shared**2).sum())
            bound = np.abs(dual).sum() - primal
            for _, rows, targets in _joined(spill.read(width, 1.0, rng), 1, width):
                primal += problem(rows, targets).loss_sum(shared)
            best = min(best, primal)
            curve.append((seconds, relative_gap(best, bound)))
            start, blocks = time.perf_counter() - seconds, spill.read(width, 1.0, rng)
    return curve


def draw(run: Run, folder: Path) -> None:
    megabytes, limit = (5, 0.1) if run.quick else (100, 8.0)
    path, width = folder / "curves.svm", 100 * megabytes
    shape = write_documents(path, megabytes, width), width
    warm_up(folder)
    table = Table(
        f"The hinge loss on a file of {megabytes} MB, to a gap of {_GOAL:g} or for {limit:g} s",
        *("C", "method", "time (s)", "passes", "gap"),
    )
    with picture("linear-stream", 11, 4.5) as figure:
        for axes, C in zip(figure.subplots(1, 2, sharey=True), (1, 100), strict=True):
            settings = {"loss": "hinge", "C": C, "tol": _GOAL, "random_state": 0}
            curves = {
                f"dual cached loop, {size:g} MB": _cached(
                    path, LinearSVC(cache_size=size, **settings), limit
                )
                for size in (megabytes * share for share in (0.3, 0.1, 0.01))
            }
            rival = (path, shape, LinearSVC(**settings), limit)
            curves["single loop, no cache"] = _by_blocks(*rival, 1, 1)
            # A block is 4 MB of text, and a little less in binary.
            count = max(round(0.1 * megabytes / 3.6), 1)
            curves[f"block minimisation, {3.6 * count:.0f} MB"] = _by_blocks(*rival, count, 10)
            for name, curve in curves.items():
                axes.semilogy(
                    *zip(*curve, strict=True), "-" if "dual" in name else "--", label=name
                )
                table.row(C, name, curve[-1][0], len(curve), f"{curve[-1][1]:.1e}")
            axes.set(title=f"C = {C}", xlabel="seconds, parsing included", xlim=0)
            axes.grid(alpha=0.3)
        figure.axes[0].set_ylabel("relative duality gap")
        figure.axes[0].legend()
