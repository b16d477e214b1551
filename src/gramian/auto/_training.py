"""The first two steps of a fit on a table."""

from typing import NamedTuple

import numpy as np

from gramian._data import Samples
from gramian._estimator import Monitor
from gramian._runtime import Array, Resources
from gramian._solvers.metric import (
    Experts,
    Learned,
    LeftOut,
    Rows,
    Scorer,
    Task,
    cut,
    fit_experts,
    importances,
    learn,
)
from gramian.auto._cells import columns_of
from gramian.auto._columns import Coding, differences, features_of, fit_coding, read
from gramian.auto._repeats import training_rows

# So large a share of the rows, up to so many, are held out of learning the kernel.
_HELD, _MOST_HELD = 0.12, 2_500
_FEWEST_TO_HOLD = 50


class Problem(NamedTuple):
    """The task's targets are (y − centre) / unit, where y has a column for each output."""

    codings: list[list[Coding]]
    known: dict[str, Array] | None
    task: Task
    centre: Array
    unit: float
    held: Array
    seed: int


class Solution(NamedTuple):
    learned: Learned
    experts: Experts
    left_out: LeftOut
    importances: Array


def _hold_out(y: Array, rng: np.random.RandomState) -> Array:
    """Rows from all over the range of y."""
    held = np.zeros(len(y), bool)
    if len(y) >= _FEWEST_TO_HOLD:
        count = min(int(_HELD * len(y)), _MOST_HELD)
        order = np.lexsort([rng.permutation(len(y)), y])
        held[order[((np.arange(count) + 0.5) * len(y) / count).astype(np.intp)]] = True
    return held


def prepare(
    table: Samples, y: Array, weights: Array, n_classes: int, rng: np.random.RandomState
) -> Problem:
    """y holds numbers if `n_classes` is 0, and otherwise the classes' positions."""
    kept, readings = np.flatnonzero(weights), []
    for cells in columns_of(table):
        ways = [{"kind": kind, "lenient": lenient} for kind, lenient in cells.kinds()]
        readings.append([(read(cells, way)[kept], way) for way in ways])
    ids, weights = training_rows([first[0] for first, *_ in readings], y[kept], weights[kept])
    y, weights = y[kept][ids], weights / weights.mean()

    # Two classes need one output, since the other's is 1 less that.
    outputs = y[:, None] == np.arange(n_classes == 2, n_classes) if n_classes else y[:, None]
    centre = np.average(outputs, axis=0, weights=weights)
    targets = outputs - centre if np.ptp(y) else np.zeros(outputs.shape)
    largest = np.abs(targets).max() or 1.0
    unit = largest * np.sqrt(np.average(((targets / largest) ** 2).mean(axis=1), weights=weights))
    targets /= unit or 1.0

    codings: list[list[Coding]] = [[] for _ in readings]
    blocks, as_new, owners = [], [], []
    for number, column in enumerate(readings):
        for values, way in column:
            coding, block = fit_coding(values[ids], way, targets, weights, rng)
            if block.size:
                codings[number].append(coding)
                blocks.append(block)
                as_new.append(features_of(values[ids], coding))
                owners += [number] * block.shape[1]
    features = np.hstack(blocks or [np.zeros((len(y), 1))])
    known = differences(np.hstack(as_new), features) if blocks else None
    task = Task(features, np.array(owners or [0], np.intp), targets, weights, n_classes > 0)
    return Problem(codings, known, task, centre, unit, _hold_out(y, rng), rng.randint(2**31))


def _finish(problem: Problem, learned: Learned, resources: Resources) -> Solution:
    task, metric, rng = problem.task, learned.metric, np.random.RandomState(problem.seed + 1)
    coordinates = metric.coordinates(metric.spots(task.features))
    rows = Rows(task.targets, task.weights, problem.held)
    experts, left_out, noise = fit_experts(metric, learned.noise, coordinates, rows, rng, resources)
    shares = importances(Scorer(metric, experts), task, len(problem.codings), rng, resources)
    return Solution(Learned(metric, noise), experts, left_out, shares)


def train(problem: Problem, resources: Resources, monitor: Monitor[Solution]) -> Solution:
    task, seen = problem.task, ~problem.held
    part = task._replace(
        features=task.features[seen],
        targets=task.targets[seen],
        weights=task.weights[seen] / task.weights[seen].mean(),
    )
    learned = learn(
        part,
        cut(task.features, task.weights),
        np.random.RandomState(problem.seed),
        lambda so_far: monitor.step("kernel", lambda: _finish(problem, so_far, resources)),
        resources,
    )
    return _finish(problem, learned, resources)
