"""The transformer that shows a kernel's explicit features."""

from collections.abc import Iterator
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from gramian._arrays import SparseRows, offsets_of
from gramian._base import Fields, Saved, adopt
from gramian._data import Samples, count, names_of, take
from gramian._gram import Dot, check_finite, inverse_roots, self_overlaps
from gramian._runtime import Array, Resources
from gramian.kernels import _overlap
from gramian.kernels._base import Kernel, Scaled, Sum, overrides
from gramian.kernels._compose import Normalized
from gramian.kernels._features import FeatureKernel
from gramian.kernels._kept import kept_samples

Sparse: TypeAlias = sp.csr_array | sp.csr_matrix


def _leaves(kernel: Kernel, prefix: str = "") -> Iterator[tuple[str, FeatureKernel]]:
    """The kernels whose features stand side by side, each with a prefix for their names."""
    if type(kernel) is Sum:
        for name, part in kernel.named_parts():
            yield from _leaves(part, f"{prefix}{name}__")
    elif type(kernel) is Scaled or type(kernel) is Normalized:
        yield from _leaves(kernel.kernel, prefix)
    elif isinstance(kernel, FeatureKernel) and not overrides(kernel, "gram"):
        yield prefix, kernel
    else:
        raise ValueError(
            f"The kernel {kernel!r} has no explicit sparse features. Use one that counts words, "
            "k-mers, subtrees or graph patterns, or approximate this one with Nystroem."
        )


def _assemble(
    kernel: Kernel, leaves: Iterator[tuple[SparseRows, Array]]
) -> tuple[sp.csr_array, Array]:
    """Put each leaf's rows in the columns of its keys. Also give k(x, x), other keys included."""
    if type(kernel) is Sum:
        matrices, squares = zip(
            *(_assemble(k, leaves) for _, k in kernel.named_parts()), strict=True
        )
        return sp.hstack(matrices, format="csr"), np.sum(squares, axis=0)
    if type(kernel) is Scaled or type(kernel) is Normalized:
        matrix, diagonal = _assemble(kernel.kernel, leaves)
        scales = inverse_roots(diagonal)
        if type(kernel) is Scaled:
            scales.fill(np.sqrt(kernel.factor))
        matrix.data *= np.repeat(scales, np.diff(matrix.indptr))
        return matrix, diagonal * scales**2
    rows, keys = next(leaves)
    columns = np.searchsorted(keys, rows.keys)
    known = columns < len(keys)
    known[known] = keys[columns[known]] == rows.keys[known]
    offsets = offsets_of(known)[np.append(0, rows.stops)]
    # Some of scikit-learn's estimators refuse 64-bit indices.
    dtype = sp.get_index_dtype(maxval=max(offsets[-1], len(keys)))
    parts = (rows.values[known], columns[known].astype(dtype), offsets.astype(dtype))
    return sp.csr_array(parts, (len(rows.starts), len(keys))), self_overlaps(Dot(), rows)


def _weights(sample_weight: ArrayLike | None, size: int) -> Array:
    if sample_weight is None or np.ndim(sample_weight) == 0:
        sample_weight = np.full(size, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight,
        dtype=np.float64,
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (size,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {size} samples.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def _rows(kernel: Kernel, samples: Samples) -> list[SparseRows]:
    resources = Resources.of()
    leaves = (leaf for _, leaf in _leaves(kernel))
    return [leaf.scaled_features(leaf.check_samples(samples), resources) for leaf in leaves]


def _matrix(kernel: Kernel, all_rows: list[SparseRows], all_keys: list[Array]) -> Sparse:
    matrix, _ = _assemble(kernel, zip(all_rows, all_keys, strict=True))
    check_finite(matrix.data, kernel)
    return matrix if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix(matrix)


class _Listed(NamedTuple):
    """A resolved kernel, its leaves' features of the training samples, and their columns' keys."""

    kernel: Kernel
    rows: list[SparseRows]
    keys: list[Array]
    fields: Fields


def _prepare(kernel: Kernel, X: Samples, sample_weight: ArrayLike | None) -> _Listed:
    samples = kernel.check_samples(X)
    if count(samples) == 0:
        raise ValueError("X has 0 samples, but KernelFeatures needs at least 1.")
    weights = _weights(sample_weight, count(samples))
    kept = np.flatnonzero(weights)
    kernel = clone(kernel).resolve_on(take(samples, kept), weights[kept])
    all_rows = _rows(kernel, samples)
    all_keys, needed = [], np.zeros(len(weights), bool)
    for rows in all_rows:
        owners = np.repeat(np.arange(len(weights)), rows.stops - rows.starts)
        counted = weights[owners] > 0
        keys, firsts = np.unique(rows.keys[counted], return_index=True)
        needed[owners[counted][firsts]] = True
        all_keys.append(keys)
    examples = kept_samples(kernel, samples, np.flatnonzero(needed))
    fields = {"kernel_": kernel, "_keys": all_keys, "_examples": examples}
    return _Listed(kernel, all_rows, all_keys, fields | {"_column_names": names_of(X)})


class KernelFeatures(TransformerMixin, Saved):
    """The sparse features φ of a kernel, for which k(x, y) = ⟨φ(x), φ(y)⟩.

    There is a column for each feature of the training samples, in no meaningful order. Other
    features of a new sample are left out but count in its norm, so that
    `transform(X) @ transform(X_train).T` is `kernel_(X, X_train)`. The cost is that of listing
    and sorting each sample's features.

    Parameters
    ----------
    kernel : Kernel
        A `FeatureKernel`, as those are that count words, k-mers, subtrees or graph patterns, or a
        `Sum`, `Scaled` or `Normalized` of such kernels.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel, resolved on the training samples.

    Examples
    --------
    >>> from gramian.kernels import KernelFeatures, Spectrum
    >>> features = KernelFeatures(Spectrum(2, normalize=False))
    >>> counts = features.fit_transform(["ACAC", "CAT"]).toarray()
    >>> sorted(zip(features.get_feature_names_out(), counts.T.tolist()))
    [('AC', [2.0, 0.0]), ('AT', [0.0, 1.0]), ('CA', [1.0, 1.0])]
    """

    kernel_: Kernel
    # Each leaf's ascending keys, one for each of its columns.
    _keys: list[Array]
    # Spelling out every feature is slow and seldom wanted, so it keeps samples that hold them all.
    _examples: Samples
    _column_names: list[str] | None = None

    _constraints = {"kernel": [Kernel]}

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Resolve the kernel, and give a column to each feature of the samples that have weight."""
        self._validate_params()
        return adopt(self, _prepare(self.kernel, X, sample_weight).fields)

    def fit_transform(
        self, X: Samples, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Sparse:
        """Fit, and return the features of X."""
        self._validate_params()
        listed = _prepare(self.kernel, X, sample_weight)
        matrix = _matrix(listed.kernel, listed.rows, listed.keys)
        adopt(self, listed.fields)
        return matrix

    def transform(self, X: Samples) -> Sparse:
        """Return the features of X: a CSR matrix, or array if `sparse_interface` says so."""
        check_is_fitted(self)
        samples = self.kernel_.check_samples(self.kernel_.in_order(X, self._column_names))
        all_rows = _rows(self.kernel_, samples)
        matrix = _matrix(self.kernel_, all_rows, self._keys)
        if not (lengths := np.diff(matrix.indptr)).all():
            self._check_overlap(samples, all_rows, np.flatnonzero(lengths == 0))
        return matrix

    def _check_overlap(self, samples: Samples, all_rows: list[SparseRows], empty: Array) -> None:
        """Warn as estimators do, given the samples that have none of the columns' features."""
        _, leaf = next(_leaves(self.kernel_))
        alphabet = _overlap.alphabet_of(leaf.check_samples(self._examples))
        if strangers := _overlap.in_other_case(leaf.check_samples(take(samples, empty)), alphabet):
            _overlap.warn_of_case(self.kernel_, empty[strangers].tolist(), count(samples))
        elif len(empty) == count(samples) and any(
            len(rows.keys) and len(keys) for rows, keys in zip(all_rows, self._keys, strict=True)
        ):
            _overlap.warn_of_nothing_shared(self.kernel_)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return what each column counts. `input_features` is ignored."""
        check_is_fitted(self)
        names: list[str] = []
        for (prefix, leaf), keys in zip(_leaves(self.kernel_), self._keys, strict=True):
            if len(keys):
                own = leaf.checked_names(leaf.check_samples(self._examples), keys)
                names += [f"{prefix}{name}" for name in own]
        return np.array(names, dtype=object)
