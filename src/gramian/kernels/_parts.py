"""Splitting a weighted sum of kernel values among the parts of a sample."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows, count_keys, offsets_of
from gramian._data import Samples, count
from gramian._gram import (
    Dot,
    Encoding,
    Expansion,
    Form,
    UnitLength,
    Vectors,
    WeightedSum,
    inverse_roots,
    self_overlaps,
)
from gramian._runtime import Array, Resources

# A user's parts and values may differ by as much as float32 arithmetic leaves.
_TOLERANCE = 1e-5


class NoParts(ValueError):
    """A kernel's value can't be split."""


class Encoded(NamedTuple):
    """Samples that a kernel has checked, and its encoding of them."""

    samples: Samples
    encoding: Any

    def terms(self, kernels: Sequence[Any]) -> list["Encoded"]:
        """The same for each kernel of a weighted sum."""
        pairs = zip(kernels, self.encoding.parts, strict=True)
        return [Encoded(kernel.check_samples(self.samples), own) for kernel, own in pairs]


class Parts(NamedTuple):
    """Sample i has the rows `offsets[i]:offsets[i + 1]` of `values`, with a column for each sum.

    Parts can be added to those of the same `kind`.
    """

    kind: Hashable
    values: Array
    offsets: Array

    def scaled(self, factors: Array) -> Self:
        """Each sample's values, times its factor."""
        return self._replace(values=self.values * factors.repeat(np.diff(self.offsets))[:, None])

    def split(self, as_vectors: bool) -> list[Array]:
        values = self.values[:, 0] if as_vectors else self.values
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]


Explainer = Callable[[Encoded, Resources], Parts]
"""Splits k(rows, support) @ weights, for the support and the 2-D weights that it was made from."""


Maker = Callable[[Encoded, Array, Resources], Explainer]


def seen_through(select: Callable[[Samples], Samples], inner: Maker) -> Maker:
    """For a kernel that passes on what `select` makes of its samples."""

    def make(support: Encoded, weights: Array, resources: Resources) -> Explainer:
        explainer = inner(support._replace(samples=select(support.samples)), weights, resources)
        return lambda rows, resources: explainer(
            rows._replace(samples=select(rows.samples)), resources
        )

    return make


def own_kind(kernel: Any) -> Hashable:
    """A user's parts are like no other class's, unless it says what they are."""
    return kernel.part_kind or f"{type(kernel).__module__}.{type(kernel).__qualname__}"


def own_explainer(kernel: Any, support: Encoded, weights: Array) -> Explainer:
    """From the method `contributions` of a user's kernel, which is checked against its values."""
    expansion = Expansion(support.encoding, np.hstack([weights, np.abs(weights)]))

    def explain(rows: Encoded, resources: Resources) -> Parts:
        given = kernel.contributions(rows.samples, support.samples, weights.copy())
        arrays = [np.asarray(each, np.float64) for each in given]
        where, width = f"The contributions of {kernel!r}", weights.shape[1]
        if len(arrays) != count(rows.samples):
            raise ValueError(f"{where} are {len(arrays)} arrays for {count(rows.samples)} samples.")
        for position, array in enumerate(arrays):
            if array.size and array.shape[1:] != (width,):
                raise ValueError(
                    f"{where} have the shape {array.shape} for sample {position}. They need a row "
                    f"for each part, and like V {width} columns."
                )
        arrays = [array.reshape(-1, width) for array in arrays]
        sums, sizes = np.hsplit(expansion(rows.encoding, resources), 2)
        for position, (array, wanted, size) in enumerate(zip(arrays, sums, sizes, strict=True)):
            allowed = _TOLERANCE * (np.abs(size) + np.abs(array).sum(axis=0))
            if not (np.abs(array.sum(axis=0) - wanted) <= allowed).all():
                raise ValueError(
                    f"{where} add up to {array.sum(axis=0)} for sample {position}, but its row of "
                    f"k(X, Y) @ V is {wanted}."
                )
        values = np.concatenate([np.empty((0, width)), *arrays])
        return Parts(own_kind(kernel), values, offsets_of(list(map(len, arrays))))

    return explain


def sum_explainer(
    kernels: Sequence[Any], support: Encoded, weights: Array, resources: Resources
) -> Explainer:
    """For kernels whose encodings make up a `WeightedSum`."""
    total: WeightedSum = support.encoding
    explainers = [
        kernel.explainer(own, factor * weights, resources)
        for kernel, own, factor in zip(kernels, support.terms(kernels), total.factors, strict=True)
    ]

    def explain(rows: Encoded, resources: Resources) -> Parts:
        terms = zip(explainers, rows.terms(kernels), strict=True)
        first, *others = [explainer(own, resources) for explainer, own in terms]
        for kernel, other in zip(kernels[1:], others, strict=True):
            if other.kind != first.kind or not np.array_equal(other.offsets, first.offsets):
                raise NoParts(
                    f"Explaining a sum of kernels with different parts is not supported, and "
                    f"those of {kernels[0]!r} are not those of {kernel!r}."
                )
        return first._replace(values=sum((other.values for other in others), first.values))

    return explain


def unit_explainer(
    inner: Maker, support: Encoded, weights: Array, resources: Resources
) -> Explainer:
    """For a `UnitLength` encoding, given how to explain what is inside it."""
    unit: UnitLength = support.encoding
    explainer = inner(
        support._replace(encoding=unit.inner), weights * unit.scales[:, None], resources
    )

    def explain(rows: Encoded, resources: Resources) -> Parts:
        raw = explainer(rows._replace(encoding=rows.encoding.inner), resources)
        return raw.scaled(rows.encoding.scales)

    return explain


def require_features(n_samples: int, n_features: int, n_outputs: int, resources: Resources) -> None:
    """The parts of sparse rows are dense, and so is the model's weight for each feature."""
    resources.require(
        8.0 * (n_samples + 3) * n_features * (n_outputs + 1),
        f"Explaining samples by their {n_features:,} features",
        "Pass fewer samples at a time, or multiply sparse rows by coef_.",
    )


def feature_parts(vectors: Array, coef: Array) -> Parts:
    """Each feature times its row of `coef`."""
    values = (vectors[:, :, None] * coef).reshape(-1, coef.shape[1])
    return Parts("feature", values, np.arange(len(vectors) + 1) * len(coef))


class PartFeatures(NamedTuple):
    """The features of some samples before normalisation, in groups that are their parts.

    Group g has `keys[ends[g]:ends[g + 1]]`, in any order, and sample i the groups from `offsets[i]`
    on. If parts divide the groups among them instead, `shares` has a row for each part and a column
    for each group, and sample i has its rows from `part_offsets[i]` on.
    """

    kind: Hashable
    keys: Array
    amounts: Array | None
    ends: Array
    offsets: Array
    shares: sp.csr_array | None = None
    part_offsets: Array | None = None

    def scales(self) -> Array:
        """What gives each sample's features unit length."""
        amounts = None if self.amounts is None else self.amounts.copy()
        whole = count_keys(self.keys.copy(), self.ends[self.offsets], amounts)
        return inverse_roots(self_overlaps(Dot(), whole))


def feature_explainer(
    listing: Callable[[Samples, Resources], PartFeatures],
    normalize: bool,
    support: Encoding,
    weights: Array,
) -> Explainer:
    """For a kernel that is encoded as its features: each part is scored as a sample would be."""
    expansion = Expansion(support, weights)

    def explain(rows: Encoded, resources: Resources) -> Parts:
        found = listing(rows.samples, resources)
        amounts = np.ones(len(found.keys)) if found.amounts is None else found.amounts
        groups = SparseRows(found.ends[:-1], found.ends[1:], found.keys, amounts)
        values = expansion(Vectors.from_rows(support.kernel, Form(Dot()), groups, None), resources)
        parts = Parts(found.kind, values, found.offsets)
        if found.shares is not None and found.part_offsets is not None:
            parts = Parts(found.kind, found.shares @ values, found.part_offsets)
        return parts.scaled(found.scales()) if normalize else parts

    return explain


def equal_keys(keys: Array, offsets: Array) -> tuple[Array, Array]:
    """Number the distinct keys of each sample as `count_keys` orders them, and count each."""
    owners = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    order, new = np.lexsort((keys, owners)), np.ones(len(keys), bool)
    new[1:] = (keys[order[1:]] != keys[order[:-1]]) | (owners[1:] != owners[:-1])
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = new.cumsum() - 1
    return numbers, np.bincount(numbers)
