"""Reduced-set approximation of a fitted kernel machine."""

import copy
import itertools
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from gramian._data import dense, take
from gramian._estimator import KernelMachine, is_precomputed
from gramian._gram import Encoding, Expansion, WeightedSum, centred
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Sum, reduce
from gramian.approximation._base import warn_indefinite
from gramian.approximation._ridge import BaseRidge
from gramian.kernels import Linear
from gramian.svm import BaseSVC

Model = TypeVar("Model")

# A squared length that is so many times another dwarfs it.
_DWARFS = 1e4


def reduce_set(model: Model, n_vectors: int | None = None, tol: float | None = None) -> Model:
    """Return a copy of a fitted kernel machine that has fewer vectors, and so predicts faster.

    Each decision function has a weight vector w = Σ_i β_i φ(x_i). Support vectors are chosen
    greedily, and each w is replaced by w′, the nearest point in their span. Its value at x then
    moves by at most ‖w − w′‖ √k(x, x). Reducing n vectors to m takes n² kernel values and
    O(n m²) time.

    Parameters
    ----------
    model : fitted estimator
        A support vector machine, `KernelPerceptron`, `KernelRidge` or `KernelRidgeClassifier`,
        with any kernel but "precomputed". It is left unchanged.
    n_vectors : int, default=None
        The most vectors to keep, over all classes. A pair of classes in `SVC` uses those of its
        own two classes.
    tol : float, default=None
        Stop once the error is this small. At least one of the two must be given.

    Returns
    -------
    reduced : estimator of the same class
        Its `reduction_error_` is √(Σ ‖w − w′‖² / Σ ‖w‖²), summed over the decision functions.
        Probability calibration and the records of the fit are the original's. So are intercepts,
        except for a linear kernel on data far from 0, which is reduced about the data's middle.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gramian import SVC
    >>> from gramian.approximation import reduce_set
    >>> X, y = make_moons(1000, noise=0.3, random_state=0)
    >>> model = SVC().fit(X, y)
    >>> small = reduce_set(model, n_vectors=20)
    >>> len(small.support_), bool((small.predict(X) == model.predict(X)).mean() > 0.99)
    (20, True)
    """
    _check_arguments(model, n_vectors, tol)
    small: Any = copy.deepcopy(model)
    ridge = isinstance(small, BaseRidge)
    vectors = small.X_fit_ if ridge else small.support_vectors_
    size = len(small.support_)
    small.reduction_error_ = 0.0
    if size == 0 or (not tol and size <= (n_vectors or 0)):
        return small

    # A row for each vector, whichever way the estimator has them.
    coefficients = small.dual_coef_.reshape(size, -1) if ridge else dense(small.dual_coef_).T
    by_pairs = isinstance(small, BaseSVC) and len(small.classes_) > 2
    labels = np.repeat(np.arange(len(small.n_support_)), small.n_support_) if by_pairs else None
    places = _places(coefficients, labels)
    sums = [Sum(ids, coefficients[ids[:, None], columns]) for ids, columns in places]
    encoded = small._encode_kept(vectors, small.support_)
    near = None if ridge else _brought_near(encoded, sums)
    result = reduce(
        encoded if near is None else near,
        sums,
        n_vectors or size,
        tol or 0.0,
        Resources.of(small.n_jobs),
    )
    if result.indefinite:
        warn_indefinite(small.kernel_, "it has no distance, and the reduced model may be far off")

    reduced = np.zeros(coefficients.shape)
    for (ids, values), (members, columns) in zip(result.sums, places, strict=True):
        if near is not None and len(ids):
            values -= values.mean(axis=0)
        reduced[ids[:, None], columns[np.searchsorted(members, ids)]] = values
    kept = result.kept
    small.support_, small.reduction_error_, small._derived = small.support_[kept], result.error, {}
    if ridge:
        small.X_fit_ = take(vectors, kept)
        small.dual_coef_ = reduced[kept].reshape(len(kept), *small.dual_coef_.shape[1:])
        return small
    small.support_vectors_ = take(vectors, kept)
    layout = type(small.dual_coef_) if sp.issparse(small.dual_coef_) else np.ascontiguousarray
    small.dual_coef_ = layout(reduced[kept].T)
    if hasattr(small, "n_support_"):
        ends = np.searchsorted(kept, np.cumsum(small.n_support_))
        small.n_support_ = np.diff(ends, prepend=0).astype(np.int32)
    if near is not None:
        original: Any = model
        after = [Sum(np.searchsorted(kept, ids), values) for ids, values in result.sums]
        rows = [encoded.take(each.ids) for each in sums]
        # Two classes that have no vectors have an intercept, but no sum.
        pairs = itertools.combinations(original.n_support_ if by_pairs else [], 2)
        used = [any(pair) for pair in pairs] if by_pairs else slice(None)
        small.intercept_[used] += _levels(original, sums, rows) - _levels(small, after, rows)
    return small


def _brought_near(vectors: Encoding, sums: list[Sum]) -> Encoding | None:
    """What to reduce in place of vectors whose linear kernel is far from 0, or else None.

    Out there the least change in w moves every value far. If each sum's coefficients add up to 0,
    the origin doesn't matter, and a large constant feature makes the new ones do so too.
    """
    for _, values in sums:
        if (np.abs(values.sum(axis=0)) > 1e-9 * np.abs(values).sum(axis=0)).any():
            return None
    near, origin = centred(vectors)
    if not origin or not 0 < _DWARFS * (size := near.diag().mean()) < vectors.diag().mean():
        return None
    constant = Linear().encode_samples(np.ones((len(near), 1)), Resources.of())
    return WeightedSum(near.kernel, [near, constant], [1.0, _DWARFS * size])


def _levels(model: Any, sums: list[Sum], rows: list[Encoding]) -> Array:
    """Each decision function's average over its rows, without the intercept."""
    support = model._encode_support()
    return np.concatenate(
        [
            Expansion(support.take(ids), values)(own, Resources.of(model.n_jobs)).mean(axis=0)
            for (ids, values), own in zip(sums, rows, strict=True)
        ]
    )


def _places(coefficients: Array, labels: Array | None) -> list[tuple[Array, Array]]:
    """For each sum, the vectors that it may use, and the columns of their coefficients."""
    size, width = coefficients.shape
    if labels is None:
        return [(np.arange(size), np.broadcast_to(np.arange(width), (size, width)))]
    places = []
    for first, second in itertools.combinations(range(width + 1), 2):
        if len(ids := np.flatnonzero((labels == first) | (labels == second))):
            # This is LIBSVM's layout, in which a vector has no column for its own class.
            places.append((ids, np.where(labels[ids] == first, second - 1, first)[:, None]))
    return places


def _check_arguments(model: Any, n_vectors: Any, tol: Any) -> None:
    if not isinstance(model, KernelMachine | BaseRidge):
        kind = type(model)
        raise TypeError(
            "reduce_set takes one of gramian's support vector machines, KernelPerceptron, "
            f"KernelRidge or KernelRidgeClassifier. Got {kind.__module__}.{kind.__name__}. For a "
            "Pipeline pass its last step, and for a search its best_estimator_."
        )
    check_is_fitted(model)
    if is_precomputed(model.kernel_):
        raise ValueError(
            "reduce_set needs the kernel among the support vectors, which a model fitted on a "
            "precomputed matrix doesn't keep. Pass the kernel as an object or a function."
        )
    if n_vectors is None and tol is None:
        raise ValueError("reduce_set needs n_vectors, tol or both, to know where to stop.")
    if n_vectors is not None and not (isinstance(n_vectors, Integral) and int(n_vectors) >= 1):
        raise ValueError(f"n_vectors must be a whole number of at least 1. Got {n_vectors!r}.")
    if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < 1):
        raise ValueError(f"tol must be a number in [0, 1). Got {tol!r}.")
