"""Platt scaling of one pair of classes, on held-out decisions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from gramian._base import is_frame
from gramian._data import Samples, count, each
from gramian._runtime import Array
from gramian._solvers.smo import N_FOLDS, Labels, Machine, fit_sigmoid
from gramian.svm._pairs import Classes, Pair, PairTable

Seed = int | np.random.RandomState | None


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


class Calibration(NamedTuple):
    """Each sample's fold, and a name that it shares with equal samples."""

    names: Array
    folds: Array

    @classmethod
    def of(cls, names: Array, classes: Classes, random_state: Seed) -> "Calibration":
        """Deal each class out evenly, with equal samples kept together.

        A copy in another fold would leak the label, and make repeated rows differ from weights.
        """
        rng, folds = check_random_state(random_state), np.zeros(len(names), np.intp)
        dealt = 0
        for ids in classes.members:
            distinct, inverse = np.unique(names[ids], return_inverse=True)
            folds[ids] = (dealt + rng.permutation(len(distinct))[inverse]) % N_FOLDS
            dealt += len(distinct)
        return cls(names, folds)

    def run(self, table: PairTable, pair: Pair, solve: Callable[[Labels, Array], Machine]) -> None:
        """Enter a pair's sigmoid. `solve(labels, guess)` starts from the whole pair's solution."""
        labels, whole = pair.labels, table.coefficients[pair.rows, pair.ids]
        weights = labels.sample_weights

        def train(factors: Array) -> Machine:
            return solve(labels._replace(sample_weights=weights * factors), whole * factors)

        folds, names = self.folds[pair.ids], self.names[pair.ids]
        table.sigmoids[:, pair.number] = _sigmoid(train, labels.signs, weights, folds, names)


def _sigmoid(
    train: Callable[[Array], Machine], signs: Array, weights: Array, folds: Array, names: Array
) -> tuple[float, float]:
    """`train(factors)` fits with the weights times these, and decides on the whole pair."""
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
    doubts = [doubt(names[own], weights[own]) for own in (positive, ~positive)]
    smoothed = np.where(positive, 1 - doubts[0], doubts[1])
    return fit_sigmoid(decisions, np.where(recurring, positive, smoothed), weights)


def doubt(names: Array, weights: Array) -> float:
    """Platt's smoothing of a class's labels, for a number of samples that ignores weights' unit."""
    totals = np.sort(np.bincount(np.unique(names, return_inverse=True)[1], weights))
    return 1 / (float(totals.sum() / totals[(len(totals) - 1) // 2]) + 2)
