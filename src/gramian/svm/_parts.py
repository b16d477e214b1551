"""A fitted machine as plain arrays, to take it to another library or bring one from there."""

from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config

from gramian._base import Fields, adopt, fields_of
from gramian._data import Samples, dense, take
from gramian._estimator import KernelLike, is_precomputed
from gramian._gram import far_point
from gramian._runtime import SERIAL, Array
from gramian.kernels import Kernel, Linear
from gramian.svm._base import BaseSVM
from gramian.svm._layout import all_pairs, linear_weights, measured_from, sum_to_zero

Model = TypeVar("Model", bound=BaseSVM)

_RECORDS = (
    "n_features_in_",
    "feature_names_in_",
    "shape_fit_",
    "class_weight_",
    "n_iter_",
    "fit_status_",
    "prob_density_marks_",
)
# Log-odds well beyond those at which LIBSVM clips a pair's probability.
_CERTAIN = 100.0


class Indexing(NamedTuple):
    """Whether a file's indices start at 0, and how much of that and of its width is a guess."""

    zero_based: bool
    base_is_certain: bool
    width_is_certain: bool


class Parts(NamedTuple):
    """The arrays are in LIBSVM's layout and have its signs, for two classes too."""

    kernel: KernelLike
    support: Array
    vectors: Samples
    n_support: Array
    coefficients: Array
    intercepts: Array
    records: Fields
    """The public attributes that don't enter into the decisions."""
    classes: Array | None = None
    sigmoids: Array = np.empty((2, 0))
    """A and B for each pair, or for a regressor the scale of its errors in place of A."""
    zero_loses: bool = False
    """Whether a decision of exactly 0 means the pair's second class, or an outlier."""
    class_order: Array | None = None
    """The classes in the order in which they win a tied vote, if that is not their own."""
    couples_by_sweeps: bool = False
    indexing: Indexing | None = None

    def settling_zero(self, zero_loses: bool, reversed_pairs: Array | bool = False) -> Self:
        """The same predictions under this rule for a decision of 0.

        s + b ≥ 0 holds just where s + b′ > 0 does, for the next float b′ after b.
        """
        loses = np.not_equal(self.zero_loses, reversed_pairs)
        nudged = np.nextafter(self.intercepts, np.where(loses, -np.inf, np.inf))
        intercepts = np.where(loses == zero_loses, self.intercepts, nudged) + 0.0
        return self._replace(intercepts=intercepts, zero_loses=zero_loses)

    def rearranged(self, order: Array, zero_loses: bool) -> Self:
        """The same classifier, with the classes at these positions first, second and so on."""
        assert self.classes is not None
        size, starts = len(order), np.append(0, np.cumsum(self.n_support))
        ids = np.concatenate([np.arange(starts[old], starts[old + 1]) for old in order])
        blocks = []
        for new, old in enumerate(order):
            others = np.delete(order, new)
            block = self.coefficients[others - (others > old), starts[old] : starts[old + 1]]
            kept = (np.arange(size - 1) < new) == (others < old)
            blocks.append(np.where(kept[:, None], block, 0.0 - block))
        first, second = (order[side] for side in all_pairs(size))
        numbers = np.zeros((size, size), np.intp)
        numbers[all_pairs(size)] = np.arange(len(first))
        pairs, signs = (numbers + numbers.T)[first, second], np.where(first < second, 1.0, -1.0)
        sigmoids = self.sigmoids
        if sigmoids.size:
            sigmoids = np.array([sigmoids[0, pairs], signs * sigmoids[1, pairs] + 0.0])
        ties = np.argsort(order)[slice(None) if self.class_order is None else self.class_order]
        return self._replace(
            support=self.support[ids],
            vectors=self.vectors if is_precomputed(self.kernel) else take(self.vectors, ids),
            n_support=self.n_support[order],
            coefficients=np.hstack(blocks),
            intercepts=signs * self.intercepts[pairs],
            classes=self.classes[order],
            sigmoids=sigmoids,
            class_order=ties if (np.diff(ties) < 0).any() else None,
        ).settling_zero(zero_loses, signs < 0)

    def collapsed(self, free_intercept: bool) -> Self:
        """A linear machine with each pair's weight vector as its one support vector.

        The weights are those that our predictions use, so no sum is left that could cancel.
        """
        vectors, weights = Linear().check_samples(self.vectors), self.coefficients
        origin = far_point(Linear().encode_samples(vectors, SERIAL)) if free_intercept else None
        if origin is not None and sum_to_zero(weights, self.n_support):
            vectors = measured_from(origin, vectors)
        given = type(vectors)(weights) if sp.issparse(vectors) else weights
        first, second = all_pairs(len(weights) + 1)
        return self._replace(
            support=np.arange(len(first)),
            vectors=linear_weights(vectors, given, self.n_support, exact=True),
            n_support=np.bincount(first, minlength=len(self.n_support)),
            coefficients=np.eye(len(weights))[:, second - 1],
        )


def _sign(classes: Array | None) -> float:
    return -1.0 if classes is not None and len(classes) == 2 else 1.0


def parts_of(model: BaseSVM) -> Parts:
    """A fitted model's parts, which share its arrays."""
    state = {name: getattr(model, name) for name in fields_of(type(model)) if hasattr(model, name)}
    if state.get("_favours_prediction"):
        raise ValueError(
            "This model was saved by an earlier release, which bends the probabilities towards "
            "the predicted class, and no other library does that. Fit it again."
        )
    classes, slopes = state.get("classes_"), state.get("probA_", np.empty(0))
    sigmoids = np.array([slopes, state.get("probB_", np.zeros(len(slopes)))])
    if classes is not None and len(slopes):
        # Elsewhere no class is left out, so one that had no samples must lose for certain.
        first, second = (state["_present"][side] * 1.0 for side in all_pairs(len(classes)))
        sigmoids = np.where(first * second, sigmoids, [0 * first, _CERTAIN * (second - first)])
    indexing = None
    if "zero_based_" in state:
        indexing = Indexing(
            model.zero_based_, state["_base_is_certain"], state["_width_is_certain"]
        )
    return Parts(
        model.kernel_,
        model.support_,
        model.support_vectors_,
        model.n_support_,
        _sign(classes) * dense(model.dual_coef_),
        _sign(classes) * model.intercept_,
        {name: state[name] for name in _RECORDS if name in state},
        classes,
        sigmoids,
        state["_zero_loses"],
        state.get("_class_order"),
        state.get("_couples_by_sweeps", False),
        indexing,
    )


def assemble_svm(model: Model, parts: Parts) -> Model:
    """Make a model a fitted one of these parts, whose classes are sorted. It keeps their arrays."""
    coefficients: Any = _sign(parts.classes) * parts.coefficients
    if sp.issparse(parts.vectors) and isinstance(parts.kernel, Kernel):
        arrays = get_config().get("sparse_interface", "sparray") == "sparray"
        coefficients = (sp.csr_array if arrays else sp.csr_matrix)(coefficients)
    fields = {
        **parts.records,
        "kernel_": parts.kernel,
        "support_": parts.support.astype(np.intp),
        "support_vectors_": parts.vectors,
        "n_support_": parts.n_support.astype(np.int32),
        "dual_coef_": coefficients,
        "intercept_": _sign(parts.classes) * parts.intercepts,
        "_zero_loses": parts.zero_loses,
    }
    if parts.classes is not None:
        fields |= {
            "classes_": parts.classes,
            "probA_": parts.sigmoids[0],
            "probB_": parts.sigmoids[1],
            "_present": np.ones(len(parts.classes), bool),
            "_class_order": parts.class_order,
            "_couples_by_sweeps": parts.couples_by_sweeps,
        }
    elif parts.sigmoids.size:
        fields["probA_"] = parts.sigmoids[0]
    if parts.indexing:
        names = ("zero_based_", "_base_is_certain", "_width_is_certain")
        fields |= dict(zip(names, parts.indexing, strict=True))
    return adopt(model, fields)
