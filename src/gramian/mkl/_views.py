"""The `kernels` parameter: a list of named kernels, each on some columns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from gramian._base import validate
from gramian._data import (
    Samples,
    column_positions,
    column_values,
    holds_vector,
    is_single_column,
    take_table,
)
from gramian._estimator import NAMED, is_precomputed
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian.kernels import RBF, Blockwise, Kernel, Normalized, OnColumns, with_names

# The default kernels' gammas, as multiples of gamma="scale".
_WIDTHS = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)


class View(NamedTuple):
    """An entry of `kernels`. `columns` is None for all of X."""

    name: str
    kernel: object
    columns: object = None

    @property
    def dropped(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "drop"


def _is_entry(entry: object) -> bool:
    if isinstance(entry, tuple | list) and len(entry) in (2, 3):
        return isinstance(entry[0], str)
    return isinstance(entry, Kernel)


def read_views(kernels: object) -> list[View]:
    """The entries, or none if they are malformed, which only a fit should complain of."""
    if not (isinstance(kernels, list | tuple) and all(map(_is_entry, kernels))):
        return []
    return [
        View(*(named if isinstance(entry, Kernel) else entry))
        for entry, named in zip(kernels, with_names(kernels), strict=True)
    ]


def check_views(kernels: object, reserved: list[str]) -> list[View]:
    if not (views := read_views(kernels)):
        raise ValueError(
            "kernels must be a non-empty list of (name, kernel) or (name, kernel, columns). For "
            f"Gram matrices, set kernels='precomputed' and pass them as X. Got {kernels!r:.200}."
        )
    names = [view.name for view in views]
    for name in names:
        if names.count(name) > 1 or "__" in name:
            raise ValueError(f"The kernels need distinct names, without '__'. Got {name!r}.")
        if name in reserved:
            raise ValueError(f"The kernel name {name!r} is also a parameter's. Choose another.")
    used = [view for view in views if not view.dropped]
    if not used:
        raise ValueError("Every kernel is 'drop'. At least one is needed.")
    if any(is_precomputed(view.kernel) for view in used) and not all(
        is_precomputed(view.kernel) and view.columns is None for view in used
    ):
        raise ValueError(
            "If one kernel is 'precomputed' then all must be, with no columns, since X is then "
            "the stack of their matrices."
        )
    return views


def as_kernel(view: View, X: object) -> Kernel:
    """A kernel object on all of X that shares nothing with the parameter."""
    name, kernel, columns = view
    if isinstance(kernel, str) and kernel in NAMED:
        # These are `SVC`'s defaults.
        kernel = NAMED[kernel](gamma="scale", degree=3, coef0=0.0)
    if isinstance(kernel, Kernel):
        own = clone(kernel)
    elif isinstance(kernel, type):
        raise ValueError(f"The kernel {name!r} is a class: write {kernel.__name__}().")
    elif callable(kernel):
        own = Blockwise(kernel)
    else:
        raise ValueError(
            f"The kernel {name!r} must be a Kernel, a function f(X, Y), 'precomputed', 'drop' or "
            f"one of {sorted(NAMED)}. Got {kernel!r:.200}."
        )
    if columns is None:
        return own
    return OnColumns(own, columns(X) if callable(columns) else clone(columns, safe=False))


def default_kernels(samples: Samples, weights: Array) -> dict[str, Kernel]:
    gamma = float(RBF().resolve_on(samples, weights).gamma)
    return {f"rbf-{i}": RBF(gamma * width) for i, width in enumerate(_WIDTHS, 1)}


def _cut(samples: Samples, positions: list[int], single: bool, kind: str) -> Samples:
    """What `OnColumns` gives a kernel of this `sample_kind`: a column's values, or a table."""
    if len(positions) == 1 and (kind == "objects" or (single and kind == "any")):
        return column_values(samples, positions[0])
    if single and not sp.issparse(samples):
        values = column_values(samples, positions[0])
        if holds_vector(values[0]):
            return list(values)
    return take_table(samples, positions)


class Encoder:
    """Resolves and encodes kernels. Those of one type on the same columns share one copy."""

    def __init__(
        self, samples: Samples, weights: Array, normalize: bool, resources: Resources
    ) -> None:
        self.samples, self.weights = samples, weights
        self.normalize, self.resources = normalize, resources
        self.selections: dict[object, Samples] = {}

    def _select(self, kernel: Kernel, columns: object) -> Samples:
        kind, single = kernel.sample_kind, is_single_column(columns)
        positions = [] if columns is None else column_positions(self.samples, columns)
        if (key := (type(kernel), kind, single, *positions)) in self.selections:
            return kernel.check_samples(self.selections[key])
        rows = self.samples if columns is None else _cut(self.samples, positions, single, kind)
        rows = kernel.check_samples(rows)
        if kind == "vectors":
            dense = isinstance(rows, np.ndarray)
            rows = np.require(rows, requirements=["C", "W"]) if dense else rows
            self.selections[key] = rows
        return rows

    def _encode(self, kernel: Kernel, samples: Samples) -> tuple[Kernel, Encoding]:
        kernel = kernel.resolve_on(samples, self.weights)
        kernel = Normalized(kernel) if self.normalize else kernel
        return kernel, kernel.encode_samples(samples, self.resources)

    def __call__(self, kernel: Kernel) -> tuple[Kernel, Encoding]:
        if type(kernel) is not OnColumns:
            return self._encode(kernel, self._select(kernel, None))
        validate(kernel)
        samples = None
        if column_positions(self.samples, kernel.columns):
            with suppress(ValueError):
                samples = self._select(kernel.kernel, kernel.columns)
        if samples is None:
            # `OnColumns` says what is wrong, and in which column.
            return self._encode(kernel, self.samples)
        resolved, encoded = self._encode(kernel.kernel, samples)
        return OnColumns(resolved, kernel.columns), encoded
