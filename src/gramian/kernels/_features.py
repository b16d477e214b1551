"""Kernels that are inner products of sparse features."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from gramian._arrays import SparseRows
from gramian._base import BOOLEAN, Constraints, is_frame
from gramian._data import Samples, as_list, as_samples, each
from gramian._gram import Dot, Encoding, Form, Vectors, check_finite, inverse_roots, self_overlaps
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Reader, Takes, overrides
from gramian.kernels._listing import Batched, Features, Listing, as_rows
from gramian.kernels._parts import Encoded, Explainer, PartFeatures, feature_explainer, own_kind


class FeatureKernel(Kernel):
    """k(x, y) = Σ_f n_f(x) n_f(y), where n_f(x) is the amount of the feature f in the object x.

    Subclass this and write `features`, which is called once for each sample of a fit or a
    prediction. The rest is compiled and runs on all cores, as for `Spectrum`: a fitted model
    collapses to one table of features, and `KernelFeatures` shows them. `gramian.explain` gives a
    part for each key that `features` lists, in that order.

    Parameters
    ----------
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)). A subclass with its own `__init__` may store it
        there or set it in the class.

    Examples
    --------
    >>> from gramian.kernels import FeatureKernel
    >>> class Initials(FeatureKernel):
    ...     def features(self, text):
    ...         return [word[0] for word in text.split()]
    >>> Initials(normalize=False)(["to be or not to be"], ["be bold", "a kernel trick"])
    array([[4., 2.]])
    """

    normalize: bool = True
    _counts = True
    _constraints: ClassVar[Constraints] = {"normalize": [BOOLEAN]}

    def __init__(self, *, normalize: bool = True) -> None:
        self.normalize = normalize

    def features(self, sample: Samples) -> Features:
        """Return one sample's features, which must depend on its content alone.

        That is a mapping from keys to amounts, an iterable of keys that each count 1, or a pair of
        arrays: int64 keys and their amounts. Repeated keys add up. A key is a string, a number,
        a tuple or any other hashable value whose `repr` spells its content.
        """
        raise NotImplementedError(f"{type(self).__name__} must define the method features(sample).")

    def batch_features(self, X: Samples, resources: Resources) -> Batched:
        """Return the features of a list of samples. Override it in place of `features`.

        Return a sparse matrix whose column numbers are the keys, or three arrays (keys, amounts,
        offsets) in which sample i has `offsets[i]:offsets[i + 1]`. It may use up to
        `resources.n_threads` threads.
        """
        return Listing(self).rows(map(self.features, X))

    def name_features(self, X: Samples, keys: Array) -> Sequence[str]:
        """Return a name for each of these ascending int64 keys, which all occur in the samples X.

        By default it is the text of the key that `features` or `batch_features` gave.
        """
        listing = Listing(self)
        if type(self).batch_features is FeatureKernel.batch_features:
            listing.rows(map(self.features, X))
        return listing.names(keys)

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def check_samples(self, X: object) -> Samples:
        samples = as_samples(X)
        numeric = isinstance(samples, np.ndarray) and samples.dtype.kind not in "OSUT"
        if numeric or sp.issparse(samples) or (is_frame(samples) and samples.shape[1] != 1):
            return each(samples)
        return as_list(samples, "objects")

    def scaled_features(self, X: Samples, resources: Resources) -> SparseRows:
        """The rows whose inner products are the kernel's values. They lie end to end."""
        rows = as_rows(self.batch_features(X, resources), len(X), self)
        if not self.normalize:
            return rows
        scales = inverse_roots(check_finite(self_overlaps(Dot(), rows), self))
        return rows._replace(values=rows.values * np.repeat(scales, rows.stops - rows.starts))

    def checked_names(self, X: Samples, keys: Array) -> Sequence[str]:
        # A built-in kernel can't name the keys of a subclass that lists its own.
        if self._lists_own() and _is_ours(type(self).name_features):
            return FeatureKernel.name_features(self, X, keys)
        if len(names := list(self.name_features(X, keys))) != len(keys):
            raise ValueError(
                f"name_features of {self!r} gave {len(names)} names for {len(keys)} keys."
            )
        return names

    def _lists_own(self) -> bool:
        """Whether the features come from a user's code."""
        method = type(self).batch_features
        return method is FeatureKernel.batch_features or not _is_ours(method)

    def encode_samples(self, X: Samples, resources: Resources) -> Encoding:
        if not self._lists_own() or overrides(self, "gram") or overrides(self, "parse_samples"):
            return super().encode_samples(X, resources)
        # The shortcuts of a built-in base don't apply, and letter case may not matter.
        return FeatureKernel._encode(self, X, resources).counting([])

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Vectors.from_rows(self, Form(Dot()), self.scaled_features(X, resources), None)

    def _library_explainer(
        self, support: Encoded, weights: Array, resources: Resources
    ) -> Explainer:
        if not self._lists_own() or overrides(self, "gram"):
            return super()._library_explainer(support, weights, resources)
        if type(self).batch_features is not FeatureKernel.batch_features:
            raise self._no_parts()
        return feature_explainer(self._as_listed, self.normalize, support.encoding, weights)

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        return feature_explainer(self._part_features, self.normalize, support.encoding, weights)

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        """What `batch_features` gives, by part. A kernel that is encoded as those may write it."""
        raise self._no_parts()

    def _as_listed(self, X: Samples, resources: Resources) -> PartFeatures:
        keys, amounts, offsets = Listing(self).listed(map(self.features, X))
        return PartFeatures(own_kind(self), keys, amounts, np.arange(len(keys) + 1), offsets)

    def _readers(self, X: Samples) -> Iterator[Reader]:
        return iter([Reader(self)]) if self._lists_own() else super()._readers(X)


def _is_ours(method: Callable[..., object]) -> bool:
    return (getattr(method, "__module__", None) or "").startswith("gramian.")
