"""How much a fitted function depends on each column."""

import numpy as np

from gramian._runtime import Array, Resources
from gramian._solvers.metric.experts import Scorer
from gramian._solvers.metric.learning import Task
from gramian._solvers.metric.warps import Spots, positions

_PREDICTIONS = 4_000
_MOST_COLUMNS = 64


def importances(
    scorer: Scorer, task: Task, n_columns: int, rng: np.random.RandomState, resources: Resources
) -> Array:
    """Shares of the mean squared change in f when a column's values are swapped between rows.

    In a wide table, only the columns that move the coordinates most are measured. The others are
    taken to change f in proportion to that, as the lesser half of those do.
    """
    metric, n_rows = scorer.metric, len(task.weights)
    n_measured = min(len(np.unique(task.columns)), _MOST_COLUMNS)
    size = min(_PREDICTIONS // n_measured, 8 * n_rows)
    ids = rng.choice(n_rows, 2 * size, p=task.weights / task.weights.sum())
    own, other = np.split(positions(task.features[ids], metric.knots, metric.offsets), 2)

    along, across = (
        Spots(own).read(h) - Spots(other).read(h) for h in (metric.along, metric.across)
    )
    moves = metric.shares[0] * np.abs(along) + metric.shares[1:].sum() * across**2
    moves = np.bincount(task.columns, moves.mean(axis=0), n_columns)
    measured = np.argsort(-moves, kind="stable")[: min(n_measured, np.count_nonzero(moves))]

    def values(places: Array) -> Array:
        return scorer(metric.coordinates(Spots(places)), resources)

    before, changes = values(own), np.zeros(n_columns)
    for column in measured:
        changes[column] = np.mean(
            (values(np.where(task.columns == column, other, own)) - before) ** 2
        )
    if not changes.any():
        return changes
    lesser = measured[len(measured) // 2 :]
    shares = moves * np.median(changes[lesser] / moves[lesser])
    shares[measured] = changes[measured]
    return shares / shares.sum()
