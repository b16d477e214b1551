"""Kernels on molecular fingerprints and other sets and multisets."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._base import one_of
from gramian._data import Samples, as_vectors
from gramian._gram import Dot, Encoding, Smaller
from gramian._runtime import Resources
from gramian.kernels._base import has_hooks
from gramian.kernels._vectors._base import VectorKernel
from gramian.kernels._vectors._overlaps import Overlaps

# Beyond this or its inverse, sums of squares leave the range of float64.
_LARGEST = 1e140


class _OverlapKernel(VectorKernel):
    """The overlap is a sum of minima where values must not be negative, and else of products."""

    @property
    def reads_narrow(self) -> bool:
        return not has_hooks(self)

    def check_samples(self, X: Any) -> Samples:
        X = as_vectors(X, keep_narrow=self.reads_narrow)
        values = X.data if sp.issparse(X) else X
        if self.positive_only and values.dtype.kind not in "bu" and values.min(initial=0) < 0:
            row = (X < 0).nonzero()[0].min()
            raise ValueError(
                f"Negative values in data passed to {self!r}, first in sample {row}. It compares "
                'bits or counts. For signed values, use Tanimoto(form="dot").'
            )
        return X

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        with np.errstate(over="ignore", invalid="ignore"):
            encoded = Overlaps.of(self, Smaller() if self.positive_only else Dot(), X)
        sizes = encoded.sizes
        small = np.flatnonzero(sizes < _LARGEST**-2)
        if not (sizes < _LARGEST**2).all() or (len(small) and abs(X[small]).max()):
            raise ValueError(f"The values of X are out of range for {self!r}. Scale the data.")
        return encoded


class Tanimoto(_OverlapKernel):
    """k(x, y) = |x ∩ y| / |x ∪ y|: the share of the bits set in either that are set in both.

    Samples are dense or sparse rows, or RDKit's fingerprints of any type. By default the values are
    those of RDKit's `BulkTanimotoSimilarity`, for bits and for counts. An empty fingerprint has the
    value 0 with every other, and with itself. Bits are packed, and a pair costs one step of a
    vectorised population count for each byte that isn't 0. Counts cost O(nonzero entries).

    Parameters
    ----------
    form : {"minmax", "dot"}, default="minmax"
        What becomes of values other than 0 and 1, on which the two agree. "minmax" is RDKit's
        Σ min(x_i, y_i) / Σ max(x_i, y_i), as in `MinMax`. "dot" is x·y / (‖x‖² + ‖y‖² − x·y), as
        in GAUCHE, and takes negative values too. Both are positive semi-definite.

    Examples
    --------
    >>> from gramian.kernels import Tanimoto
    >>> Tanimoto()([[1, 1, 0, 1]], [[0, 1, 1, 1]])
    array([[0.5]])
    >>> Tanimoto(form="dot")([[2, 0]], [[2, 1]])
    array([[0.8]])
    """

    _constraints = {"form": [one_of("minmax", "dot")]}

    def __init__(self, form: str = "minmax") -> None:
        self.form = form

    @property
    def positive_only(self) -> bool:
        return self.form != "dot"


class MinMax(_OverlapKernel):
    """k(x, y) = Σ_i min(x_i, y_i) / Σ_i max(x_i, y_i), for x, y >= 0, in O(nonzero entries).

    This is what RDKit's `BulkTanimotoSimilarity` gives for count fingerprints, and so it equals
    `Tanimoto()`, whose samples it takes. It is 0 where either row is all zeros.

    Examples
    --------
    >>> from gramian.kernels import MinMax
    >>> MinMax()([[3, 1, 0]], [[2, 2, 1]])
    array([[0.5]])
    """

    positive_only = True
