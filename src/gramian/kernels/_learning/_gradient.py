"""Which derivatives go with which kernel, and their sum over a whole matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from gramian._data import Samples, count, dense
from gramian._gram import centred
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Product, Scaled, Sum, overrides
from gramian.kernels._compose import Multitask, Normalized, OnColumns, Power
from gramian.kernels._learning._distances import OfDistances
from gramian.kernels._learning._leaves import (
    Differenced,
    Leaf,
    OfLikelihoods,
    OfProducts,
    Separable,
    Wound,
)
from gramian.kernels._learning._traced import (
    Added,
    Composite,
    Exponentiated,
    Fixed,
    Multiple,
    Times,
    Traced,
    Unit,
)
from gramian.kernels._vectors import (
    RBF,
    BSpline,
    Chi2,
    ConditionalExpectation,
    Laplacian,
    Matern,
    Periodic,
    Polynomial,
    PowerSeries,
    RadialKernel,
    RationalQuadratic,
    Sigmoid,
    Sinc,
)

_TILE = 256
_LEAVES: dict[type, tuple[type[Leaf], tuple[str, ...]]] = {
    **dict.fromkeys([RBF, Laplacian, Chi2], (OfDistances, ("gamma",))),
    **dict.fromkeys([Polynomial, Sigmoid], (OfProducts, ("gamma", "coef0"))),
    **dict.fromkeys([BSpline, Sinc], (Separable, ("width",))),
    Matern: (OfDistances, ("length_scale",)),
    RationalQuadratic: (OfDistances, ("alpha", "length_scale")),
    Periodic: (Wound, ("period", "length_scale")),
    PowerSeries: (OfProducts, ("coefficients",)),
    ConditionalExpectation: (OfLikelihoods, ("prior",)),
}
_COMPOSITES: dict[type, type[Composite]] = {
    Sum: Added,
    Product: Times,
    Scaled: Multiple,
    Power: Exponentiated,
    Normalized: Unit,
    OnColumns: Composite,
    Multitask: Times,
}


def _is_numeric(value: object) -> bool:
    return np.asarray(value).dtype.kind in "iuf"


def _leaf(kernel: Kernel) -> tuple[type[Leaf], tuple[str, ...]]:
    """A subclass may have changed the formula, so only its values can be relied on."""
    known, given = type(kernel) in _LEAVES, kernel.get_params(deep=False)
    if not known and (names := getattr(kernel, "continuous", None)) is not None:
        if isinstance(names, str) or not all(_is_numeric(given.get(name)) for name in names):
            raise ValueError(
                f"{type(kernel).__name__}.continuous must be a tuple of the names of parameters "
                f"that are numbers. Got {names!r} for {kernel!r}."
            )
        return Differenced, tuple(names)
    usual = ("gamma", "length_scale") if isinstance(kernel, RadialKernel) else ()
    kind, names = next(
        (_LEAVES[base] for base in type(kernel).__mro__ if base in _LEAVES), (Differenced, usual)
    )
    return kind if known else Differenced, tuple(n for n in names if _is_numeric(given.get(n)))


def trace(
    kernel: Kernel, X: Samples, resources: Resources, movable: bool = False, path: str = ""
) -> Traced:
    """A resolved kernel on checked samples. If `movable`, linear terms are centred."""
    kind = next((_COMPOSITES[base] for base in type(kernel).__mro__ if base in _COMPOSITES), None)
    if kind is None or overrides(kernel, "gram"):
        leaf, names = _leaf(kernel)
        if names:
            return leaf(kernel, X, path, names, resources)
        samples = kernel.encode_samples(X, resources)
        return Fixed(kernel, X, centred(samples)[0] if movable else samples, resources)

    def part(name: str, inner: Kernel, samples: Samples) -> Traced:
        linear = movable and kind in (Added, Multiple, Composite)
        return trace(inner, inner.check_samples(samples), resources, linear, f"{path}{name}__")

    if isinstance(kernel, Sum | Product):
        return kind(kernel, X, path, [part(name, each, X) for name, each in kernel.named_parts()])
    assert isinstance(kernel, Scaled | Power | Normalized | OnColumns | Multitask)
    own = kernel.selected(X) if isinstance(kernel, OnColumns | Multitask) else X
    parts = [part("kernel", kernel.kernel, own)]
    if isinstance(kernel, Multitask):
        parts.append(Fixed(kernel, X, kernel.agreement(X), resources))
    return kind(kernel, X, path, parts)


def gradient(kernel: Kernel, X: Samples, W: ArrayLike) -> dict[str, float | Array]:
    """The gradient of Σ_ij W_ij k(x_i, x_j) with respect to the kernel's continuous parameters.

    If W is the derivative of a loss with respect to the Gram matrix, this is the loss's gradient.
    It takes a few times as long as `kernel(X)`, however many parameters there are, and holds only
    small tiles besides W.

    Parameters
    ----------
    kernel : Kernel
        It is resolved on X first. A kernel of your own lists its parameters in the class attribute
        `continuous`, and each of their numbers costs two more matrices.
    X : samples
    W : array-like of shape (n_samples, n_samples)

    Returns
    -------
    dict
        By the names in `kernel.get_params()`, a number or an array, as the parameter is.

    Examples
    --------
    >>> from gramian.kernels import RBF, gradient
    >>> found = gradient(3.0 * RBF([0.0, 0.0]), [[0, 0], [1, 2]], [[0, 1], [0, 0]])
    >>> found["factor"], found["kernel__gamma"]
    (1.0, array([ -3., -12.]))
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"gradient takes a kernel from gramian.kernels. Got {kernel!r}.")
    resources, kernel = Resources.of(), kernel.resolve(X)
    size = count(samples := kernel.check_samples(X))
    weights = check_array(dense(W), dtype=np.float64, input_name="W")
    if weights.shape != (size, size):
        raise ValueError(f"W has the shape {weights.shape}, but X has {size} samples.")
    traced = trace(kernel, samples, resources)
    tape, groups = traced.tape({}), np.split(np.arange(size), range(_TILE, size, _TILE))
    totals: list[dict[str, Any]] = [{} for _ in groups]

    def task(number: int) -> None:
        rows, total = groups[-1 - number], totals[number]
        for columns in groups[: len(groups) - number]:
            tile = weights[np.ix_(rows, columns)]
            if columns is not rows:
                tile += weights[np.ix_(columns, rows)].T
            for name, slope in tape(rows, columns)[1](tile).items():
                total[name] = total.get(name, 0.0) + slope

    (resources if traced.threaded else resources.serial()).run(task, len(groups))
    sums = {name: sum(total[name] for total in totals) for name in totals[0]}
    return {name: value if np.ndim(value) else float(value) for name, value in sums.items()}
