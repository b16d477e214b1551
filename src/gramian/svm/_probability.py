"""Platt scaling of one pair of classes, on held-out decisions."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame
from gramian._data import Samples, count, each
from gramian._runtime import Array
from gramian._solvers.smo import Machine, fit_sigmoid

_N_FOLDS = 5


def identities(samples: Samples) -> Array:
    """A number for each sample, the same for equal ones wherever equality is cheap to tell."""
    if sp.issparse(samples):
        samples = sp.csr_array(samples)
        terms = samples.data * np.sin(samples.indices + 1.0)
        return sp.csr_array((terms, samples.indices, samples.indptr), samples.shape).sum(axis=1)
    if isinstance(samples, np.ndarray) and samples.ndim == 2 and samples.dtype.kind in "biuf":
        return (samples * np.sin(np.arange(1.0, samples.shape[1] + 1))).sum(axis=1)
    items = map(tuple, each(samples)) if is_frame(samples) else samples
    first_seen: dict[object, int] = {}
    try:
        return np.array([first_seen.setdefault(item, i) for i, item in enumerate(items)])
    except TypeError:
        return np.arange(count(samples))


def assign_folds(names: Array, classes: list[Array], rng: np.random.RandomState) -> Array:
    """Deal each class out evenly, with equal samples kept together.

    A copy in another fold would leak the label, and make repeated rows differ from weighted ones.
    """
    folds = np.zeros(len(names), np.intp)
    dealt = 0
    for ids in classes:
        distinct, inverse = np.unique(names[ids], return_inverse=True)
        folds[ids] = (dealt + rng.permutation(len(distinct))[inverse]) % _N_FOLDS
        dealt += len(distinct)
    return folds


def calibrate(
    train: Callable[[Array], Machine], signs: Array, weights: Array, folds: Array, names: Array
) -> tuple[float, float]:
    """Fit the sigmoid. Equal samples have equal `names`.

    `train(factors)` fits with the weights times these, and decides on the whole pair.
    """
    positive = signs > 0
    # A sample that occurs in both classes is a value that recurs, as categories do. It will be
    # known when it is predicted, and holding out one label would only teach the other.
    recurring = np.isin(names, np.intersect1d(names[positive], names[~positive]))
    folds = np.where(recurring, -1, folds)
    totals = np.bincount(positive, weights)
    decisions = np.zeros(len(signs))
    for fold in np.unique(folds):
        held_out = folds == fold
        used = ~held_out | recurring
        left = np.bincount(positive, weights * used)
        if left.all():
            # Each class keeps its total weight. Otherwise, with a small C, the intercept would
            # follow whichever class is ahead in the fold, and drown the rest of the decision.
            factors = used * (totals / left)[positive.astype(np.intp)]
            decisions[held_out] = train(factors).decisions[held_out]
        else:
            decisions[held_out] = np.sign(left[1] - left[0])
    doubts = [1 / (_size(names[own], weights[own]) + 2) for own in (positive, ~positive)]
    smoothed = np.where(positive, 1 - doubts[0], doubts[1])
    return fit_sigmoid(decisions, np.where(recurring, positive, smoothed), weights)


def _size(names: Array, weights: Array) -> float:
    """The number of samples behind Platt's smoothing, whatever the weights' unit."""
    totals = np.sort(np.bincount(np.unique(names, return_inverse=True)[1], weights))
    return float(totals.sum() / totals[(len(totals) - 1) // 2])
