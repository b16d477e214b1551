"""The `kernels` parameter: a list of named kernels, each on some columns."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gramian._data import Samples, column_positions, is_single_column
from gramian._estimator import _NAMED, KernelEstimator, is_precomputed
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian.kernels import RBF, Blockwise, Kernel, Normalized, OnColumns, with_names

# The default kernels' gammas, as multiples of gamma="scale".
_WIDTHS = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)


class View(NamedTuple):
    """An entry of `kernels`. `columns` is None for all of X."""

    name: str
    kernel: Any
    columns: Any = None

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


def as_kernel(view: View, X: Any) -> Kernel:
    """A kernel object on all of X that shares nothing with the parameter."""
    name, kernel, columns = view
    if isinstance(kernel, Kernel):
        kernel = clone(kernel)
    elif isinstance(kernel, str) and kernel in _NAMED:
        kernel = _NAMED[kernel](SimpleNamespace(**KernelEstimator._kernel_defaults))
    elif isinstance(kernel, type):
        raise ValueError(f"The kernel {name!r} is a class: write {kernel.__name__}().")
    elif callable(kernel):
        kernel = Blockwise(kernel)
    else:
        raise ValueError(
            f"The kernel {name!r} must be a Kernel, a function f(X, Y), 'precomputed', 'drop' or "
            f"one of {sorted(_NAMED)}. Got {kernel!r:.200}."
        )
    if columns is None:
        return kernel
    return OnColumns(kernel, columns(X) if callable(columns) else clone(columns, safe=False))


def default_kernels(samples: Samples, weights: Array) -> dict[str, Kernel]:
    gamma = float(RBF()._resolve(samples, weights).gamma)
    return {f"rbf-{i}": RBF(gamma * width) for i, width in enumerate(_WIDTHS, 1)}


class Encoder:
    """Resolves and encodes kernels. Those of one type on the same columns share one copy."""

    def __init__(self, samples: Samples, weights: Array, normalize: bool) -> None:
        self.samples, self.weights, self.normalize = samples, weights, normalize
        self.selections: dict[object, Samples] = {}

    def _select(self, kernel: Kernel, inner: Kernel) -> Samples:
        key: object = type(inner), inner.sample_kind
        if isinstance(kernel, OnColumns) and inner is not kernel:
            kernel._validate_params()
            key = (
                key,
                tuple(column_positions(self.samples, kernel.columns)),
                is_single_column(kernel.columns),
            )
            select = kernel._selected
        else:
            select = kernel.check_samples
        if inner.sample_kind != "vectors":
            return select(self.samples)
        if key not in self.selections:
            rows = select(self.samples)
            dense = isinstance(rows, np.ndarray)
            self.selections[key] = np.require(rows, requirements=["C", "W"]) if dense else rows
        return inner.check_samples(self.selections[key])

    def __call__(self, kernel: Kernel) -> tuple[Kernel, Encoding]:
        inner = kernel.kernel if type(kernel) is OnColumns else kernel
        samples = self._select(kernel, inner)
        resolved = inner.resolve_on(samples, self.weights)
        if self.normalize:
            resolved = Normalized(resolved)
        encoded = resolved.encode_samples(samples, Resources.of())
        return resolved if inner is kernel else kernel._with(kernel=resolved), encoded
