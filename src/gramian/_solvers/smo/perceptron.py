"""The kernel perceptron's passes over the data."""

import numpy as np

from gramian._gram import Encoding, evaluate
from gramian._runtime import Array, Resources, jit

_BLOCK = 256


def run_epoch(
    samples: Encoding,
    labels: Array,
    order: Array,
    scores: Array,
    coefficients: Array,
    bias: float,
    resources: Resources,
) -> int:
    """Visit the samples in `order`, and return the number of mistakes.

    `coefficients` and the samples' `scores` have one column for two classes and otherwise one for
    each, and are updated in place. `bias` is added to the kernel.
    """
    n_mistakes = 0
    for start in range(0, len(order), _BLOCK):
        ids = order[start : start + _BLOCK]
        if not _any_mistake(scores[ids], labels[ids]):
            continue
        some = samples.take(ids)
        block = evaluate.training_matrix(some, resources)
        updates = np.zeros((len(ids), scores.shape[1]))
        _visit(block + bias, labels[ids], scores[ids], updates)
        wrong = np.flatnonzero(updates.any(axis=1))
        coefficients[ids] += updates
        scores += evaluate.Expansion(some.take(wrong), updates[wrong])(samples, resources)
        scores += bias * updates.sum(axis=0)
        n_mistakes += len(wrong)
    return n_mistakes


@jit
def _rival(scores: Array, label: int) -> int:
    """The best other class if it is at least as good as the right one, or else -1."""
    if scores.size == 1:
        return 1 - label if (2 * label - 1) * scores[0] <= 0 else -1
    best = 1 if label == 0 else 0
    for other in range(scores.size):
        if other != label and scores[other] > scores[best]:
            best = other
    return best if scores[best] >= scores[label] else -1


@jit
def _any_mistake(scores: Array, labels: Array) -> bool:
    found = False
    for i in range(labels.size):
        found |= _rival(scores[i], labels[i]) >= 0
    return found


@jit
def _visit(block: Array, labels: Array, scores: Array, updates: Array) -> None:
    for i in range(labels.size):
        rival = _rival(scores[i], labels[i])
        if rival < 0:
            continue
        if scores.shape[1] == 1:
            updates[i, 0] = 2 * labels[i] - 1
        else:
            updates[i, labels[i]], updates[i, rival] = 1.0, -1.0
        for output in range(scores.shape[1]):
            if updates[i, output] != 0:
                for j in range(i + 1, labels.size):
                    scores[j, output] += updates[i, output] * block[i, j]
