"""Predicting from a fitted model's fields: sums of kernel values over its support vectors."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._base import BOOLEAN, POSITIVE, VERBOSE, derived, interval
from gramian._data import Samples, dense
from gramian._estimator import (
    Formula,
    KernelModel,
    KnownColumns,
    Support,
    TrainingSet,
    encode,
    widened,
)
from gramian._gram import Encoding, brought_near, centred, far_point
from gramian._runtime import SERIAL, Array, Resources
from gramian.kernels import Linear
from gramian.svm._layout import PairSums, linear_weights, measured_from, sum_to_zero

C_RANGE = [interval(Real, 0, None, closed="right")]
NU_RANGE = [interval(Real, 0, 1, closed="right")]
_HELD_ENTRIES = 1 << 20

Sums = Callable[[Encoding, Resources], Array]
"""Gives a column for each decision function, without its intercept."""


class SupportModel(KernelModel):
    """A model that is weighted sums of kernel functions, plus intercepts."""

    support_: Array
    support_vectors_: Samples
    dual_coef_: Any  # An array or a sparse matrix.
    intercept_: Array
    reduction_error_: float

    @derived
    def _support(self) -> Support:
        n_training = getattr(self, "n_features_in_", 0)
        return Support(self.kernel_, self.support_vectors_, self.support_, n_training)

    @derived
    def _sums(self, resources: Resources) -> Sums:
        return self._support().sums(self._sums_over, dense(self.dual_coef_), resources)

    def _sums_over(self, support: Encoding) -> Sums:
        raise NotImplementedError

    def formula(self) -> Formula:
        return Formula(self.kernel_, self.support_vectors_, dense(self.dual_coef_), self.intercept_)


class HeldOut(NamedTuple):
    """A fold's test samples X, encoded as `rows`, and its training set."""

    X: Samples
    rows: Encoding
    training: TrainingSet
    resources: Resources


def hold_out(model: "BaseSVM", fold: HeldOut) -> None:
    """Let a model that was fitted on a fold predict on `fold.X` from the fold's encodings.

    They may point into a matrix that all folds share. Any other X, and any copy of the model, goes
    the usual way to the same result. The sums are computed now, since scorers take turns.
    """
    model._derived["held_out"] = fold, model._held_out_sums(fold)  # noqa: SLF001 - for searches


class BaseSVM(SupportModel):
    """What all support vector machines have, however they were trained.

    With a free intercept the coefficients sum to 0, so the origin changes neither them nor the
    weight vector. Both are therefore computed from samples that were `brought_near`.
    """

    tol: float
    max_iter: int
    cache_size: float

    n_support_: Array
    n_iter_: Array | int
    dual_objective_: Array | float
    convergence_: dict[str, Array]
    fit_status_: int
    communication_: dict[str, int]
    shape_fit_: tuple[int, ...]
    # For a model from a file, which need not tell the number of features or where they start.
    zero_based_: bool
    _base_is_certain: bool
    _width_is_certain: bool = True
    # As in scikit-learn, a decision of exactly 0 means the pair's second class, or an outlier.
    _zero_loses: bool = False

    _free_intercept: ClassVar[bool] = True
    _constraints = {
        "tol": [POSITIVE],
        "shrinking": [BOOLEAN],
        "cache_size": [POSITIVE],
        "verbose": VERBOSE,
        "max_iter": [interval(Integral, -1, None, closed="left")],
        "warm_start": [BOOLEAN],
    }

    @property
    def coef_(self) -> Any:
        """The features' weights, a row for each decision function. For linear kernels only."""
        if type(getattr(self, "kernel_", None)) is not Linear:
            raise AttributeError("coef_ is only available after fitting with a linear kernel.")
        vectors = self.support_vectors_
        support = self._support().encode(Resources.of(self.n_jobs))
        if self._brought_near(support) is not support:
            vectors = measured_from(far_point(support), vectors)
        coef = linear_weights(vectors, self.dual_coef_, self.n_support_)
        if sp.issparse(coef):
            # SciPy would do this in place at the first use, which read-only values forbid.
            coef.sum_duplicates()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def _brought_near(self, support: Encoding) -> Encoding:
        moved = brought_near(support) if self._free_intercept else support
        if moved is support or sum_to_zero(dense(self.dual_coef_), self.n_support_):
            return moved
        return support

    def _columns(self, resources: Resources) -> Encoding:
        return self._brought_near(super()._columns(resources))

    def _sums_over(self, support: Encoding) -> Sums:
        # The intercepts of a moved model make up for the rounding of the expansions.
        moved = self._brought_near(support)
        return PairSums(moved, dense(self.dual_coef_), self.n_support_, moved is not support)

    def formula(self) -> Formula:
        formula = super().formula()._replace(n_support=self.n_support_)
        support = self._support().encode(SERIAL)
        if self._brought_near(support) is support:
            return formula
        # The intercepts make up for our own rounding far from 0, which other code won't repeat.
        near, origin = centred(support)
        own = self._sums_over(support)(support.take(slice(0, 1)), SERIAL)
        theirs = PairSums(near, formula.coefficients, self.n_support_)(
            near.take(slice(0, 1)), SERIAL
        )
        return formula._replace(intercepts=self.intercept_ + own[0] - theirs[0], origin=origin)

    def _held_out_sums(self, fold: HeldOut) -> Sums:
        positions = np.searchsorted(fold.training.kept, self.support_)
        sums = self._sums_over(fold.training.encoded.take(positions))
        if len(fold.rows) * len(self.intercept_) > _HELD_ENTRIES:
            return sums
        known = sums(fold.rows, fold.resources)
        return lambda rows, resources: known if rows is fold.rows else sums(rows, resources)

    def _read(self, X: object) -> tuple[Encoding, Sums, Resources]:
        """What a prediction on X needs."""
        fold, sums = self._derived.get("held_out", (None, None))
        if fold and X is fold.X:
            return fold.rows, sums, fold.resources
        resources = Resources.of(self.n_jobs)
        if not self._width_is_certain:
            return self._read_any_width(X, resources)
        return self._encode_test(X, resources), self._sums(resources), resources

    def _read_any_width(self, X: object, resources: Resources) -> tuple[Encoding, Sums, Resources]:
        """A feature that one side lacks is 0 there."""
        kernel, vectors = self.kernel_, self.support_vectors_
        known = KnownColumns(
            self.n_features_in_, self.zero_based_, self._base_is_certain, len(self.support_)
        )
        samples = known.completed(kernel, X)
        width, sums = self._derived.get("widened", (0, None))
        if width != samples.shape[1]:
            width = samples.shape[1]
            support = Support(kernel, widened(vectors, width), self.support_, width)
            sums = support.sums(self._sums_over, dense(self.dual_coef_), resources)
            self._derived["widened"] = width, sums
        return encode(kernel, samples, resources), sums, resources

    def _for_signs(self, decisions: Array) -> Array:
        """The decisions, negative wherever they lose."""
        return np.where(decisions == 0, -1.0, decisions) if self._zero_loses else decisions

    def _decide(self, X: object) -> Array:
        """The values of a machine that has one decision function."""
        rows, sums, resources = self._read(X)
        return sums(rows, resources)[:, 0] + self.intercept_[0]
