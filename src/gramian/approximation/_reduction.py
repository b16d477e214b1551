"""Reduced-set approximation of a fitted kernel machine."""

import copy
import itertools
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gramian._base import Fields, adopt, fields_of, is_frame
from gramian._data import Samples, count, dense, take
from gramian._estimator import encode, is_precomputed, validated
from gramian._gram import Encoding, WeightedSum, centred
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.lowrank import Sum, reduce
from gramian.approximation._steps import warn_indefinite
from gramian.kernels import Linear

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
    kind: type = type(model)
    fields = {name: value for name, value in vars(model).items() if name in fields_of(kind)}
    fields["reduction_error_"], size = 0.0, len(fields["support_"])
    if size and (tol or size > (n_vectors or 0)):
        fields |= _reduced(model, fields, n_vectors or size, tol or 0.0)
    return adopt(clone(model), copy.deepcopy(fields))


def _reduced(model: Any, fields: Fields, most: int, tol: float) -> Fields:
    """The fields that change."""
    resources, size, duals = Resources.of(model.n_jobs), len(model.support_), model.dual_coef_
    ridge = "X_fit_" in fields
    vectors = fields[name := "X_fit_" if ridge else "support_vectors_"]
    # A row for each vector, whichever way the estimator has them.
    coefficients = duals.reshape(size, -1) if ridge else dense(duals).T
    by_pairs = "n_support_" in fields and len(model.n_support_) > 2
    labels = np.repeat(np.arange(len(model.n_support_)), model.n_support_) if by_pairs else None
    places = _places(coefficients, labels)
    sums = [Sum(ids, coefficients[ids[:, None], columns]) for ids, columns in places]
    encoded = encode(model.kernel_, validated(model.kernel_, vectors), resources)
    near = None if ridge else _brought_near(encoded, sums)
    result = reduce(encoded if near is None else near, sums, most, tol, resources)
    if result.indefinite:
        warn_indefinite(model.kernel_, "it has no distance, and the reduced model may be far off")

    reduced, kept = np.zeros(coefficients.shape), result.kept
    for (ids, values), (members, columns) in zip(result.sums, places, strict=True):
        if near is not None and len(ids):
            values -= values.mean(axis=0)
        reduced[ids[:, None], columns[np.searchsorted(members, ids)]] = values
    new = {
        name: take(vectors, kept),
        "support_": model.support_[kept],
        "reduction_error_": result.error,
    }
    if ridge:
        return {**new, "dual_coef_": reduced[kept].reshape(len(kept), *duals.shape[1:])}
    layout = type(duals) if sp.issparse(duals) else np.ascontiguousarray
    new["dual_coef_"] = layout(reduced[kept].T)
    if "n_support_" in fields:
        ends = np.searchsorted(kept, np.cumsum(model.n_support_))
        new["n_support_"] = np.diff(ends, prepend=0).astype(np.int32)
    if near is not None:
        # Each decision function keeps its average over its own vectors.
        drop = _decisions(model, fields, vectors) - _decisions(model, {**fields, **new}, vectors)
        # Two classes that have no vectors have an intercept, but no sum.
        pairs = itertools.combinations(model.n_support_ if by_pairs else [], 2)
        used = [any(pair) for pair in pairs] if by_pairs else [True] * drop.shape[1]
        owners = np.split(np.flatnonzero(used), len(sums))
        new["intercept_"] = intercepts = model.intercept_.copy()
        for (ids, _), own in zip(sums, owners, strict=True):
            intercepts[own] += drop[np.ix_(ids, own)].mean(axis=0)
    return new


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
    constant = Linear().encode_samples(np.ones((len(near), 1)), SERIAL)
    return WeightedSum(near.kernel, [near, constant], [1.0, _DWARFS * size])


def _decisions(model: Any, fields: Fields, vectors: Samples) -> Array:
    """A column for each intercept, in the arithmetic of a model that has these fields."""
    # Vectors may be kept without the names of their columns.
    lost = None if is_frame(vectors) else "feature_names_in_"
    probe = adopt(clone(model), {name: value for name, value in fields.items() if name != lost})
    if hasattr(probe, "decision_function_shape"):
        probe.set_params(decision_function_shape="ovo")
    return getattr(probe, "decision_function", probe.predict)(vectors).reshape(count(vectors), -1)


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


def _check_arguments(model: Any, n_vectors: object, tol: object) -> None:
    if "reduction_error_" not in fields_of(kind := model.__class__):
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
