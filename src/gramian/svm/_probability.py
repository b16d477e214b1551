"""Platt scaling of one pair of classes, on held-out decisions."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from gramian._core.jit import Array
from gramian._solvers.machines import Machine
from gramian._solvers.platt import fit_sigmoid
from gramian.kernels._samples import Samples, count, is_frame

_N_FOLDS = 5


def _identities(samples: Samples) -> Array:
    """A number for each sample, the same for equal ones wherever equality is cheap to tell."""
    if sp.issparse(samples):
        samples = sp.csr_array(samples)
        terms = samples.data * np.sin(samples.indices + 1.0)
        return sp.csr_array((terms, samples.indices, samples.indptr), samples.shape).sum(axis=1)
    if isinstance(samples, np.ndarray) and samples.ndim == 2 and samples.dtype.kind in "biuf":
        return (samples * np.sin(np.arange(1.0, samples.shape[1] + 1))).sum(axis=1)
    items = map(tuple, samples.to_numpy()) if is_frame(samples) else samples
    first_seen: dict[object, int] = {}
    try:
        return np.array([first_seen.setdefault(item, i) for i, item in enumerate(items)])
    except TypeError:
        return np.arange(count(samples))


def assign_folds(samples: Samples, classes: list[Array], rng: np.random.RandomState) -> Array:
    """Deal each class out evenly, with equal samples kept together.

    A copy in another fold would leak the label, and make repeated rows differ from weighted ones.
    """
    identities = _identities(samples)
    folds = np.zeros(len(identities), np.intp)
    dealt = 0
    for ids in classes:
        distinct, inverse = np.unique(identities[ids], return_inverse=True)
        folds[ids] = (dealt + rng.permutation(len(distinct))[inverse]) % _N_FOLDS
        dealt += len(distinct)
    return folds


def calibrate(
    train: Callable[[Array], Machine], signs: Array, weights: Array, folds: Array
) -> tuple[float, float]:
    """Fit the sigmoid. `train(mask)` fits on part of the pair, and decides on all of it."""
    decisions = np.zeros(len(signs))
    for fold in np.unique(folds):
        held_out = folds == fold
        if len(remaining := np.unique(signs[~held_out])) == 2:
            decisions[held_out] = train(~held_out).decisions[held_out]
        else:
            decisions[held_out] = remaining.sum()
    return fit_sigmoid(decisions, signs > 0, weights)
