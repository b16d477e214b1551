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
from gramian.auto._columns import Coding, fit_coding, read

# So large a share of the rows, up to so many, are held out of learning the kernel.
_HELD, _MOST_HELD = 0.12, 2_500
_FEWEST_TO_HOLD = 50
_MANY_REPEATS, _FEW_VALUES = 8, 8


class Problem(NamedTuple):
    """The task's targets are (y − centre) / unit, where y has a column for each output."""

    codings: list[Coding]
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


def _agreement(values: Array) -> float:
    """The chance that two rows have the same value, or 0 for what looks like a measurement."""
    counts = np.unique(values, return_counts=True)[1]
    is_measured = values.dtype.kind == "f" and len(counts) > _FEW_VALUES
    return 0.0 if is_measured else float(((counts / len(values)) ** 2).sum())


def _distinct_rows(columns: list[Array], y: Array, weights: Array) -> tuple[Array, Array]:
    """Rows to train on, in an order that depends on their content alone, and their weights.

    A copy of a row would predict it perfectly, and teach the kernel to memorise, so copies become
    a weight. But in a table of a few discrete columns, equal rows are separate observations. That
    shows in their targets differing, in how often they occur, or in chance explaining them.
    """
    order = np.lexsort([weights, y, *columns])
    same = np.ones(len(order) - 1, bool)
    for column in columns:
        values = column[order]
        same &= (values[1:] == values[:-1]) | ((values != values)[1:] & (values != values)[:-1])
    copies, n_rows, n_same = same & (y[order][1:] == y[order][:-1]), len(order), same.sum()
    if copies.any() and (
        n_same - copies.sum() > 0.05 * max(n_same, n_rows / 10)
        or n_rows >= _MANY_REPEATS * (n_rows - n_same)
        or n_rows**2 * np.prod(list(map(_agreement, columns))) > n_same
    ):
        return order, weights[order]
    starts = np.flatnonzero(np.r_[True, ~copies])
    return order[starts], np.add.reduceat(weights[order], starts)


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
    codings: list[Coding] = []
    columns, kept = [], np.flatnonzero(weights)
    for cells in columns_of(table):
        codings.append(dict(zip(("kind", "lenient"), cells.kind(), strict=True)))
        columns.append(read(cells, codings[-1])[kept])
    ids, weights = _distinct_rows(columns, y[kept], weights[kept] / weights.max())
    y, weights = y[kept][ids], weights / weights.mean()

    # Two classes need one output, since the other's is 1 less that.
    outputs = y[:, None] == np.arange(n_classes == 2, n_classes) if n_classes else y[:, None]
    centre = np.average(outputs, axis=0, weights=weights)
    targets = outputs - centre if np.ptp(y) else np.zeros(outputs.shape)
    largest = np.abs(targets).max() or 1.0
    unit = largest * np.sqrt(np.average(((targets / largest) ** 2).mean(axis=1), weights=weights))
    targets /= unit or 1.0

    blocks = []
    for number, (values, coding) in enumerate(zip(columns, codings, strict=True)):
        coding, features = fit_coding(values[ids], coding, targets, weights, rng)
        codings[number] = coding if features.size else {"kind": "unused"}
        blocks.append(features)
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    if not len(owners):
        blocks, owners = [np.zeros((len(y), 1))], np.zeros(1, np.intp)
    task = Task(np.hstack(blocks), owners, targets, weights, n_classes > 0)
    return Problem(codings, task, centre, unit, _hold_out(y, rng), rng.randint(2**31))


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
