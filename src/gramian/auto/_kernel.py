"""The kernel that is learned on a table."""

import numpy as np

from gramian._data import Samples, in_order
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian._solvers.metric import Metric
from gramian.auto._cells import as_table, columns_of
from gramian.auto._columns import Coding, encode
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
    columns : list of dict
        How each column becomes numeric features.
    metric : dict of ndarray
        Feature j has the `knots` from `offsets[j]` to `offsets[j + 1]`, at which its entry of u is
        `along` and that of v is `across`. Both are linear between knots and constant beyond them.
        Then `v @ mixing` is added to `v[mixed]`. `shares` holds s.
    names : list of str or None, default=None
        The columns' names, by which a frame's are put in order.

    Examples
    --------
    >>> from gramian import SVC, AutoKernelClassifier
    >>> X = [["red", 1.0], ["red", None], ["blue", 3.0], ["blue", 2.0]] * 3
    >>> y = [0, 0, 1, 1] * 3
    >>> kernel = AutoKernelClassifier().fit(X, y).kernel_
    >>> SVC(kernel=kernel).fit(X, y).predict([["blue", 2.5]])
    array([1])
    """

    _constraints = {"columns": [list], "metric": [dict], "names": [list, None]}

    def __init__(
        self, columns: list[Coding], *, metric: dict[str, Array], names: list[str] | None = None
    ) -> None:
        self.columns = columns
        self.metric = metric
        self.names = names

    def check_samples(self, X: Samples) -> Samples:
        table = as_table(in_order(X, self.names))
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{len(self.columns)} features as input."
            )
        return table

    def coordinates(self, X: Samples) -> Array:
        """Return each row's u and v, side by side: a table of numbers for any other method."""
        table = self.check_samples(X)
        features = [
            encode(cells, coding)
            for cells, coding in zip(columns_of(table), self.columns, strict=True)
            if coding["kind"] != "unused"
        ]
        metric = Metric(**self.metric)
        # A table with nothing that varies is given one constant feature.
        return metric.coordinates(
            metric.spots(np.hstack(features or [np.zeros((table.shape[0], 1))]))
        )

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Metric(**self.metric).encode(self.coordinates(X), self)
