"""The way of a kernel model's samples: validated, then resolved and encoded, then kept."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gramian._base import Fields, is_frame, standard
from gramian._data import Samples, as_samples, count, is_table, names_of, squared_up, take
from gramian._estimator.kernel_choice import KernelLike, is_precomputed
from gramian._gram import (
    SINGLE_RANGE,
    Encoding,
    Matrix,
    WideVectors,
    came_in_single,
    check_symmetric,
    diagonal,
    probes,
)
from gramian._runtime import SERIAL, Array, Resources
from gramian.kernels import FunctionOfSamples, Kernel, Overlap, counts, kept_samples

Sums = Callable[[Encoding, Resources], Array]

# A cautious estimate of float32's error may be this share of the range of a decision function.
_SINGLE_NOISE = 2e-4


def validated(kernel: KernelLike, X: object) -> Samples:
    if isinstance(kernel, Kernel):
        return kernel.check_samples(X)
    if callable(kernel):
        return as_samples(X)
    if sp.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
    table = X if is_table(X) else as_samples(X)
    return check_array(table, dtype=[np.float64, np.float32], input_name="X")


def encode(kernel: KernelLike, samples: Samples, resources: Resources) -> Encoding:
    if isinstance(kernel, Kernel):
        return kernel.encode_samples(samples, resources)
    if callable(kernel):
        return FunctionOfSamples(kernel, samples, kernel)
    return Matrix.of(kernel, samples)


def has_columns(kernel: KernelLike, samples: Samples) -> bool:
    return is_table(samples) and getattr(kernel, "sample_kind", "any") != "objects"


def column_fields(table: Samples) -> dict[str, object]:
    """`n_features_in_`, and `feature_names_in_` where scikit-learn would record them."""
    if not is_frame(table):
        return {"n_features_in_": table.shape[1]}
    validate_data(record := BaseEstimator(), standard(table), skip_check_array=True)
    return vars(record)


@dataclass(frozen=True)
class Inputs:
    """The X of a fit, validated for a kernel that is not yet resolved."""

    kernel: KernelLike
    samples: Samples
    columns: Fields

    @classmethod
    def read(cls, kernel: KernelLike, X: object, owner: str) -> "Inputs":
        """`owner` is the estimator's name, for messages."""
        if is_precomputed(kernel) and is_frame(X):
            X = squared_up(X)
        samples = validated(kernel, X)
        if count(samples) == 0:
            raise ValueError(f"X has 0 samples, but {owner} needs at least 1.")
        if is_precomputed(kernel) and samples.shape[0] != samples.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix to fit. Got shape {samples.shape}."
            )
        table = X if is_frame(X) else samples
        columns = column_fields(table) if has_columns(kernel, samples) else {}
        if is_frame(X):
            if is_precomputed(kernel) or "feature_names_in_" not in columns:
                columns["_column_names"] = names_of(X)
            if isinstance(kernel, Kernel):
                kernel = kernel.knowing_columns(X)
        return cls(kernel, samples, columns)

    def __len__(self) -> int:
        return count(self.samples)

    def encode(self, weights: Array, resources: Resources) -> "TrainingSet":
        """Resolve the kernel on the samples of nonzero weight, and encode those."""
        kernel, kept = self.kernel, np.flatnonzero(weights)
        if is_precomputed(kernel):
            check_symmetric(self.samples, kernel)
            encoded = encode(kernel, self.samples, resources).take(kept)
        else:
            samples = take(self.samples, kept) if len(kept) < len(weights) else self.samples
            if isinstance(kernel, Kernel):
                kernel = kernel.resolve_on(samples, weights[kept])
            encoded = encode(kernel, samples, resources)
        return TrainingSet(kernel, self.samples, self.columns, kept, encoded)


@dataclass(frozen=True)
class TrainingSet:
    """All the samples, a kernel resolved on those at the positions `kept`, and their encoding."""

    kernel: KernelLike
    samples: Samples
    columns: Fields
    kept: Array
    encoded: Encoding

    def fields(self) -> Fields:
        """Those that every `KernelModel` has."""
        return {"kernel_": self.kernel, **self.columns}

    def copy(self, positions: Array) -> Samples:
        """A model's own copy of some of all the samples. A precomputed kernel needs none."""
        if is_precomputed(self.kernel):
            return np.empty((0, 0))
        return kept_samples(self.kernel, self.samples, positions)


@dataclass(frozen=True)
class _SumsByPrecision:
    """Each precision's index is as large as the support vectors, and is built on first use."""

    support: Encoding
    over: Callable[[Encoding], Sums]
    coefficients: Array

    @cached_property
    def _double(self) -> Sums:
        return self.over(self.support)

    @cached_property
    def _single(self) -> Sums | None:
        rounded, error = self.support.single()
        # A collapsed sum costs next to nothing in float64.
        if rounded is self.support or self.support.collapses:
            return None
        scale = np.abs(diagonal(self.support)).max()
        if not SINGLE_RANGE[0] < scale < SINGLE_RANGE[1]:
            return None
        sums = self.over(rounded)
        spans = np.ptp(sums(self.support.take(probes(len(self.support))), SERIAL), axis=0)
        noise = error * scale * np.sqrt(np.square(self.coefficients).sum(axis=1).max())
        return sums if noise <= _SINGLE_NOISE * np.median(spans) else None

    def __call__(self, rows: Encoding, resources: Resources) -> Array:
        if came_in_single(rows) and self._single is not None:
            # Values that overflow may yet fit in float64.
            with suppress(ValueError):
                return self._single(rows, resources)
        return self._double(rows, resources)


@dataclass(frozen=True)
class Support:
    """The samples that a fitted model kept from these `positions`, and what is rebuilt from them.

    `n_training` is the width of a precomputed matrix.
    """

    kernel: KernelLike
    samples: Samples
    positions: Array
    n_training: int

    def encode(self, resources: Resources) -> Encoding:
        if not is_precomputed(self.kernel) and count(self.samples):
            return encode(self.kernel, validated(self.kernel, self.samples), resources)
        # As columns, the samples of a precomputed matrix need only their positions.
        if not all(0 <= i < self.n_training for i in self.positions.tolist()):
            raise ValueError("support_ points outside the training set: the model is damaged.")
        return Matrix(self.kernel, np.empty((0, 0)), self.positions.astype(np.intp))

    def sums(
        self, over: Callable[[Encoding], Sums], coefficients: Array, resources: Resources
    ) -> Sums:
        """What `over` makes of these samples: sums of their kernel values, a row of weights each.

        Long rows that come in float32 are computed in float32, unless the sums cancel too much.
        """
        support = self.encode(resources)
        if not isinstance(support, WideVectors):
            return over(support)
        return _SumsByPrecision(support, over, coefficients)

    @cached_property
    def _overlap(self) -> Overlap:
        kernel, samples = self.kernel, self.samples
        return Overlap(
            count(samples),
            lambda ids, resources: encode(kernel, validated(kernel, take(samples, ids)), resources),
        )

    def check_overlap(self, rows: Encoding, resources: Resources) -> None:
        """Warn if these samples have nothing in common with the kept ones."""
        if counts(rows):
            self._overlap.check(rows, resources)
