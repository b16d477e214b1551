"""The transformer that shows a kernel's explicit features."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from gramian._arrays import SparseRows, offsets_of
from gramian._base import Saved
from gramian._data import Samples, count, take
from gramian._gram import Dot, check_finite, self_overlaps
from gramian._runtime import Array
from gramian.kernels import _overlap
from gramian.kernels._base import Kernel, overrides
from gramian.kernels._compose import Normalized, Scaled, Sum
from gramian.kernels._features import FeatureKernel, inverse_roots
from gramian.kernels._kept import kept_samples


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


def _assemble(kernel: Kernel, leaves: Iterator[tuple[SparseRows, Array]]) -> tuple[Any, Array]:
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


def _weights(sample_weight: Any, size: int) -> Array:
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


class KernelFeatures(TransformerMixin, Saved):
    """The sparse features φ of a kernel, for which k(x, y) = ⟨φ(x), φ(y)⟩.

    There is a column for each feature of the training samples, in no meaningful order. Other
    features of a new sample are left out but count in its norm, so that
    `transform(X) @ transform(X_train).T` is `kernel_(X, X_train)`. The cost is that of listing
    and sorting each sample's features.

    Parameters
    ----------
    kernel : Kernel
        One that counts words, k-mers, subtrees or graph patterns, or a `Sum`, `Scaled` or
        `Normalized` of such kernels.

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

    _constraints = {"kernel": [Kernel]}

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Resolve the kernel, and give a column to each feature of the samples that have weight."""
        self._fit(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the features of X."""
        return self._matrix(self._fit(X, sample_weight))

    def transform(self, X: Any) -> Any:
        """Return the features of X: a CSR matrix, or array if `sparse_interface` says so."""
        check_is_fitted(self)
        samples = self.kernel_.check_samples(X)
        all_rows = self._rows(self.kernel_, samples)
        matrix = self._matrix(all_rows)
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

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return what each column counts. `input_features` is ignored."""
        check_is_fitted(self)
        names: list[str] = []
        for (prefix, leaf), keys in zip(_leaves(self.kernel_), self._keys, strict=True):
            if len(keys):
                own = leaf._feature_names(leaf.check_samples(self._examples), keys)
                names += [prefix + name for name in own]
        return np.array(names, dtype=object)

    @staticmethod
    def _rows(kernel: Kernel, samples: Samples) -> list[SparseRows]:
        return [leaf._scaled_features(leaf.check_samples(samples)) for _, leaf in _leaves(kernel)]

    def _fit(self, X: Any, sample_weight: Any) -> list[SparseRows]:
        self._validate_params()
        samples = self.kernel.check_samples(X)
        if count(samples) == 0:
            raise ValueError("X has 0 samples, but KernelFeatures needs at least 1.")
        weights = _weights(sample_weight, count(samples))
        kept = np.flatnonzero(weights)
        kernel = clone(self.kernel).resolve_on(take(samples, kept), weights[kept])
        all_rows = self._rows(kernel, samples)
        all_keys, needed = [], np.zeros(len(weights), bool)
        for rows in all_rows:
            owners = np.repeat(np.arange(len(weights)), rows.stops - rows.starts)
            counted = weights[owners] > 0
            keys, firsts = np.unique(rows.keys[counted], return_index=True)
            needed[owners[counted][firsts]] = True
            all_keys.append(keys)
        # Spelling out every feature is slow and seldom wanted, so keep samples that hold them all.
        self._examples = kept_samples(kernel, samples, np.flatnonzero(needed))
        self.kernel_, self._keys = kernel, all_keys
        return all_rows

    def _matrix(self, all_rows: list[SparseRows]) -> Any:
        matrix, _ = _assemble(self.kernel_, zip(all_rows, self._keys, strict=True))
        check_finite(matrix.data, self.kernel_)
        return matrix if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix(matrix)
