"""Kernels by the names that scikit-learn and LIBSVM know them by."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from gramian._estimator import NAMED, KernelLike, is_precomputed
from gramian.kernels import (
    RBF,
    Chi2,
    Laplacian,
    Linear,
    Matern,
    Normalized,
    Polynomial,
    Power,
    Product,
    Scaled,
    Sigmoid,
    Sum,
)


class Named(NamedTuple):
    """`factor` times the kernel of this name in `pairwise_kernels`, with the arguments it uses."""

    name: str
    arguments: dict[str, Any]
    factor: float = 1.0

    @property
    def in_libsvm(self) -> bool:
        degree = self.arguments.get("degree", 0)
        known = self.name in ("linear", "poly", "rbf", "sigmoid", "precomputed")
        return known and isinstance(degree, int) and degree < 2**31

    def kernel(self) -> KernelLike:
        """Ours, without the factor."""
        if self.name == "precomputed":
            return self.name
        return NAMED[self.name](**{"gamma": None, "degree": None, "coef0": None} | self.arguments)


def _one(values: Any) -> Any:
    """A parameter for each feature as one number, or None if they differ."""
    if isinstance(values, str):
        return values
    return float(distinct[0]) if len(distinct := np.unique(values)) == 1 else None


def _polynomial(degree: float, gamma: Any, coef0: float, factor: float = 1.0) -> Named:
    degree = int(degree) if float(degree).is_integer() else float(degree)
    return Named("poly", {"degree": degree, "gamma": _one(gamma), "coef0": float(coef0)}, factor)


def _decay(name: str, gamma: Any, factor: float = 1.0) -> Named | None:
    return None if (gamma := _one(gamma)) is None else Named(name, {"gamma": gamma}, factor)


def _raised(base: Named | None, exponent: float) -> Named | None:
    if base is None or exponent == 1:
        return base
    name, given, factor = base.name, base.arguments, base.factor**exponent
    if name in ("linear", "poly") and float(exponent).is_integer():
        given = {"degree": 1, "gamma": 1.0, "coef0": 0.0} | given
        return _polynomial(given["degree"] * exponent, given["gamma"], given["coef0"], factor)
    if name in ("rbf", "laplacian", "chi2") and not isinstance(given["gamma"], str):
        return _decay(name, given["gamma"] * exponent, factor)
    return None


def _combined(kernel: Sum | Product) -> Named | None:
    found = [named(part) for _, part in kernel.named_parts()]
    parts = [part for part in found if part and found[0] and part.name == found[0].name]
    if len(parts) < len(found):
        return None
    first, factors = parts[0], [part.factor for part in parts]
    alike = all(part.arguments == first.arguments for part in parts)
    if isinstance(kernel, Sum):
        return first._replace(factor=sum(factors)) if alike else None
    gammas = [part.arguments.get("gamma", "") for part in parts]
    if alike:
        whole = _raised(first, len(parts))
    elif first.name in ("rbf", "laplacian", "chi2") and not any(isinstance(g, str) for g in gammas):
        whole = _decay(first.name, sum(gammas))
    else:
        return None
    return whole and whole._replace(factor=float(np.prod(factors)))


def named(kernel: Any) -> Named | None:
    """The named kernel that this one is a multiple of, if any. A subclass may be anything."""
    kind = type(kernel)
    if is_precomputed(kernel):
        return Named(kernel, {})
    if kernel is additive_chi2_kernel:
        return Named("additive_chi2", {})
    if kind is Linear:
        return Named("linear", {})
    if kind is Polynomial:
        return _polynomial(kernel.degree, kernel.gamma, kernel.coef0)
    if kind is Sigmoid:
        return Named("sigmoid", {"gamma": _one(kernel.gamma), "coef0": float(kernel.coef0)})
    if kind in (RBF, Chi2) or (kind is Laplacian and kernel.metric == "manhattan"):
        return _decay(kind.__name__.lower(), kernel.gamma)
    if kind is Matern and kernel.nu == np.inf:
        return _decay("rbf", 0.5 / np.square(kernel.length_scale))
    if kind in (Sum, Product):
        return _combined(kernel)
    inner = named(kernel.kernel) if kind in (Scaled, Power, Normalized) else None
    if inner and kind is Scaled:
        return inner._replace(factor=inner.factor * float(kernel.factor))
    if inner and kind is Power:
        return _raised(inner, kernel.exponent)
    if inner and inner.factor and inner.name in ("linear", "cosine", "rbf", "laplacian", "chi2"):
        return Named("cosine" if inner.name == "linear" else inner.name, inner.arguments)
    return None
