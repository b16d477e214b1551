"""Any fitted kernel model, as weighted sums over the samples that it kept."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gramian._data import Samples, dense, take
from gramian._estimator import Kept, KernelLike, is_precomputed, validated
from gramian._runtime import Array, Resources
from gramian.approximation import BaseRidge, KernelGPRegressor
from gramian.kernels import Encoded
from gramian.svm import BaseSVC, SupportModel, all_pairs

Made = TypeVar("Made")

# With more classes, most of a table with a column for each pair would be zeros.
_FEW_CLASSES = 6


class Block(NamedTuple):
    """Some kept samples, and their `weights` in some of the outputs."""

    ids: slice
    weights: Array
    outputs: Array | slice


def last_step(model: Any, X: Samples) -> tuple[Any, Samples]:
    """The model inside any Pipelines and searches, and X as it gets there."""
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if step is None or isinstance(step, str) else step.transform(X)
        return last_step(model[-1], X)
    if hasattr(model, "best_estimator_"):
        return last_step(model.best_estimator_, X)
    if hasattr(model, "cv_results_"):
        raise ValueError(f"This {type(model).__name__} holds no model. Fit it with refit=True.")
    return model, X


class Sums(NamedTuple):
    """A model's decision values for the `rows`, less its intercept.

    `is_vector` says that it has one output, and no axis for it.
    """

    kernel: KernelLike
    rows: Encoded
    kept: Kept
    blocks: list[Block]
    n_outputs: int
    is_vector: bool
    resources: Resources

    @classmethod
    def of(cls, model: Any, X: Samples, function: str) -> "Sums":
        if not isinstance(model, SupportModel | BaseRidge | KernelGPRegressor):
            library = type(model).__module__.partition(".")[0]
            advice = " gramian.export.from_sklearn converts its SVMs and KernelRidge."
            raise TypeError(
                f"{function} takes one of gramian's kernel SVMs, perceptrons, ridge models, "
                "Gaussian processes or MKL models, or a Pipeline or search that ends in one. "
                f"{library}'s {type(model).__name__} is not supported."
                + (advice if library == "sklearn" else "")
            )
        rows, kept = model.both_sides(X, resources := Resources.of(model.n_jobs))
        if "blocks" not in kept.built:
            kept.built["blocks"] = _blocks(model)
        blocks, n_outputs, is_vector = kept.built["blocks"]
        return cls(model.kernel_, rows, kept, blocks, n_outputs, is_vector, resources)

    def prepared(
        self, purpose: Hashable, make: Callable[[Encoded, Array, Resources], Made]
    ) -> list[tuple[Made, Array | slice]]:
        """What `make` builds from each block's samples and weights, with the block's outputs.

        The model keeps it, as it does the tables for its predictions.
        """
        if not self.blocks:
            # The first row stands in for the support samples, so that the zeros get their shape.
            stand_in = Encoded(take(self.rows.samples, slice(1)), self.rows.encoding.take(slice(1)))
            return [(make(stand_in, np.zeros((1, self.n_outputs)), self.resources), slice(None))]
        if purpose not in (built := self.kept.built):
            built[purpose] = [
                (make(self.support(ids), weights, self.resources), outputs)
                for ids, weights, outputs in self.blocks
            ]
        return built[purpose]

    def support(self, ids: slice) -> Encoded:
        samples, encoding = take(self.kept.support.samples, ids), self.kept.encoding.take(ids)
        return Encoded(
            None if is_precomputed(self.kernel) else validated(self.kernel, samples), encoding
        )

    def add_up(self, terms: Any) -> Array:
        """The blocks' (values, outputs), where the values' last axis is for those outputs."""
        total = None
        for values, outputs in terms:
            if isinstance(outputs, slice):
                return values
            if total is None:
                size = 8 * values[..., 0].size * self.n_outputs
                what = f"The result for {self.n_outputs:,} pairs of classes"
                self.resources.require(size, what, "Pass fewer samples at a time.")
                total = np.zeros((*values.shape[:-1], self.n_outputs))
            total[..., outputs] += values
        assert total is not None
        return total


def _blocks(model: Any) -> tuple[list[Block], int, bool]:
    coefficients = np.array(dense(model.dual_coef_), np.float64)
    if isinstance(model, SupportModel):
        weights, is_vector = coefficients.T, len(coefficients) == 1
    else:
        is_vector = coefficients.ndim == 1
        weights = coefficients[:, None] if is_vector else coefficients
    if is_vector or not isinstance(model, BaseSVC):
        whole = Block(slice(None), np.ascontiguousarray(weights), slice(None))
        return [whole] if len(weights) else [], weights.shape[1], is_vector
    # A class's coefficients are against each other class in turn, which is the order of its pairs.
    first, second = all_pairs(len(model.classes_))
    groups = [slice(*ends) for ends in pairwise([0, *np.cumsum(model.n_support_).tolist()])]
    blocks = [
        Block(ids, weights[ids].copy(), np.flatnonzero((first == own) | (second == own)))
        for own, ids in enumerate(groups)
        if ids.stop > ids.start
    ]
    if blocks and len(groups) <= _FEW_CLASSES:
        table = np.zeros((len(weights), len(first)))
        for ids, own, outputs in blocks:
            table[ids, outputs] = own
        blocks = [Block(slice(None), table, slice(None))]
    return blocks, len(first), False
