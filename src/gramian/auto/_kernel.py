"""The kernel that is learned on a table."""

import numpy as np

from gramian._data import Samples, in_order
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian._solvers.metric import Metric
from gramian.auto._cells import as_table, columns_of
from gramian.auto._columns import Coding, encode, restore
from gramian.kernels import Kernel


class TableKernel(Kernel):
    """The `kernel_` of `AutoKernelClassifier` and `AutoKernelRegressor`, on rows of a raw table.

    It takes what their `predict` takes: all the training table's columns, with text and missing
    values as they are. It maps a row to two vectors, u and v, and with t = ‖v − v′‖₂ is

        k = s₀ exp(−‖u − u′‖₁) + (s₁ + s₂ (1 + t) + s₃ (1 + t + t²/3)) exp(−t),

    which costs O(n_features). Its values are in units of the targets' variance. Only a fit makes
    one, and nothing in it is learned again in another estimator.

    Parameters
    ----------
    columns : list of list of dict
        How each column becomes numeric features.
    metric : dict of ndarray
        Feature j has the `knots` from `offsets[j]` to `offsets[j + 1]`, at which its entry of u is
        `along` and that of v is `across`. Both are linear between knots and constant beyond them.
        Then `v @ mixing` is added to `v[mixed]`. `shares` holds s.
    names : list of str or None, default=None
        The columns' names, by which a frame's are put in order.
    known : dict of ndarray or None, default=None
        Where a category's mean target is a feature, the training rows' `keys`, and the `values` of
        their features `ids`, which come from other rows. So no row shows its own target.

    Examples
    --------
    >>> from gramian import SVC, AutoKernelClassifier
    >>> X = [["red", 1.0], ["red", None], ["blue", 3.0], ["blue", 2.0]] * 3
    >>> y = [0, 0, 1, 1] * 3
    >>> kernel = AutoKernelClassifier().fit(X, y).kernel_
    >>> SVC(kernel=kernel).fit(X, y).predict([["blue", 2.5]])
    array([1])
    """

    _constraints = {
        "columns": [list],
        "metric": [dict],
        "names": [list, None],
        "known": [dict, None],
    }

    def __init__(
        self,
        columns: list[list[Coding]],
        *,
        metric: dict[str, Array],
        names: list[str] | None = None,
        known: dict[str, Array] | None = None,
    ) -> None:
        self.columns = columns
        self.metric = metric
        self.names = names
        self.known = known

    def check_samples(self, X: Samples) -> Samples:
        table = as_table(in_order(X, self.names))
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(self.columns)} features as input."
            )
        return table

    def coordinates(self, X: Samples, *, as_new: bool = False) -> Array:
        """Return each row's u and v, side by side: a table of numbers for any other method.

        With `as_new`, training rows aren't told from others, as they aren't in `predict`.
        """
        table = self.check_samples(X)
        blocks = [
            block
            for cells, codings in zip(columns_of(table), self.columns, strict=True)
            for block in encode(cells, codings)
        ]
        # A table with nothing that varies is given one constant feature.
        features = np.hstack(blocks or [np.zeros((table.shape[0], 1))])
        if self.known and not as_new:
            restore(features, self.known)
        metric = Metric(**self.metric)
        return metric.coordinates(metric.spots(features))

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Metric(**self.metric).encode(self.coordinates(X), self)
