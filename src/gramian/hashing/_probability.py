"""Probabilities as a softmax of the decision values, with a slope learnt in constant memory.

The state is the log loss that each of some fixed slopes has had on samples that the model had not
been trained on. Unlike Platt's sigmoid, it can be added to as batches come, serves any number of
classes, and never disagrees with `predict`.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from gramian._core.jit import Array

_LOG_SLOPES = np.linspace(-5, 13, 73)
# Without evidence, a sample on the margin is about 90% sure.
_PRIOR = (_LOG_SLOPES - 1.25) ** 2 / 2
# Older evidence fades over so many samples, since it judged an earlier model.
_MEMORY = 4000


def enough_samples(n_outputs: int) -> int:
    """How many held-out samples settle the slope."""
    return max(min(2000, 50_000 // n_outputs), 200)


def _columns(scores: Array) -> Array:
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


def no_evidence() -> Array:
    return np.zeros(len(_LOG_SLOPES))


def evidence_of(scores: Array, codes: Array, weights: Array) -> Array:
    """Each slope's log loss on these samples."""
    scores = _columns(scores)
    scores = scores - scores.max(axis=1, keepdims=True)
    own, slopes = scores[np.arange(len(codes)), codes], 2**_LOG_SLOPES
    losses = no_evidence()
    size = max((1 << 14) // scores.size, 1)
    for first in range(0, len(slopes), size):
        some = slopes[first : first + size, None]
        # Far below this, exp is slow and adds nothing to the winner's 1.
        totals = np.exp(np.maximum(some[:, None] * scores.T, -40)).sum(axis=1)
        losses[first : first + size] = ((np.log(totals) - some * own) * weights).sum(axis=1)
    return losses


def faded(evidence: Array, n_new: int) -> Array:
    return evidence * np.exp(-n_new / _MEMORY)


def log_probabilities(scores: Array, evidence: Array) -> Array:
    slope = 2 ** (softmax(-evidence - _PRIOR) @ _LOG_SLOPES)
    return log_softmax(slope * _columns(scores), axis=1)
