"""Test samples for a model from a file, which names only the columns that the model uses."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._base import warn
from gramian._data import Samples
from gramian._estimator.inputs import validated
from gramian._estimator.kernel_choice import KernelLike, is_precomputed


def widened(rows: Samples, width: int) -> Samples:
    """CSR rows with empty columns added. Other samples stay as they are."""
    if not sp.issparse(rows):
        return rows
    return type(rows)((rows.data, rows.indices, rows.indptr), (rows.shape[0], width))


class KnownColumns(NamedTuple):
    """The least width that holds a file's indices, where those start, and its number of rows."""

    width: int
    zero_based: bool
    base_is_certain: bool
    n_rows: int

    def _could_lack(self, columns: Samples) -> bool:
        """Whether chance could have kept these columns of X out of all the file's rows."""
        n_samples, n_using = columns.shape[0], np.count_nonzero((columns != 0).sum(axis=1))
        return bool((n_samples / (n_samples + self.n_rows)) ** n_using > 1e-9)

    def completed(self, kernel: KernelLike, X: object) -> Samples:
        """Validate X and make it at least this wide, unless its width hints at shifted columns."""
        samples = validated(kernel, X)
        extra = samples.shape[1] - self.width
        widths = f"X has {samples.shape[1]} features, and the model's file has {self.width}."
        if extra < 0:
            # A data file that lacks index 0 is taken to start at 1, which narrows its matrix.
            if self.zero_based or not sp.issparse(samples):
                raise ValueError(
                    f"{widths} If X is from a file, read it with n_features={self.width} and "
                    f"zero_based={self.zero_based}."
                )
            return widened(samples, self.width)
        if extra and is_precomputed(kernel):
            first = samples[:, 0]
            if len(first) > 1 and first[0] % 1 == 0 and (np.diff(first) == 1).all():
                raise ValueError(
                    "The first column of X looks like LIBSVM's serial numbers. Pass the kernel "
                    "values alone, or if these are such, give read_libsvm_model n_features."
                )
        elif extra and not self.base_is_certain:
            # A file that starts at 0 would have no entry for the first column of X.
            may_shift = self._could_lack(samples[:, :1])
            if not may_shift and self._could_lack(samples[:, self.width :]):
                return samples
            message = (
                f"{widths} It has no index 0, so it was taken to start at 1, and if it starts at "
                "0 every column is shifted. Give read_libsvm_model zero_based=False (LIBSVM) or "
                "zero_based=True (data from scikit-learn's dump_svmlight_file)."
            )
            # That is just the width of the other base. Any more, and some features went unused.
            if extra == 1 and may_shift:
                raise ValueError(message)
            warn(message)
        return samples
