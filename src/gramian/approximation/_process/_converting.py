"""scikit-learn's Gaussian process kernels as ours, with the same values and bounds."""

from collections.abc import Iterator
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from gramian._runtime import Array
from gramian.kernels import (
    RBF,
    Blockwise,
    Kernel,
    Matern,
    Periodic,
    Polynomial,
    Power,
    RationalQuadratic,
    Scaled,
)

Limits = tuple[Array, Array]
"""A parameter's bounds, which are both its value if it is fixed."""


class Converted(NamedTuple):
    kernel: Kernel
    limits: dict[str, Limits]  # by the names in our kernel's `get_params`
    white: Array | None  # the value and the bounds of the noise, if it has any
    has_height: bool  # whether a constant factor gives the height of some term
    unlearned: list[theirs.Kernel]  # the parts with free parameters that stay scikit-learn's


def _operands(kernel: Any, kind: Any) -> Iterator[Any]:
    if type(kernel) is kind:
        yield from _operands(kernel.k1, kind)
        yield from _operands(kernel.k2, kind)
    else:
        yield kernel


def _read(kernel: theirs.Kernel, name: str) -> Array:
    """A parameter and its two bounds, as three numbers or three rows."""
    value = np.squeeze(np.array(getattr(kernel, name), float))
    bounds = getattr(kernel, f"hyperparameter_{name}").bounds
    ends = (value, value) if isinstance(bounds, str) else np.array(bounds, float).T
    return np.array([value, *(np.reshape(end, value.shape) for end in ends)])


def _is_white(term: theirs.Kernel) -> bool:
    kinds = [type(factor) for factor in _operands(term, theirs.Product)]
    return set(kinds) <= {theirs.WhiteKernel, theirs.ConstantKernel} and theirs.WhiteKernel in kinds


def _level(kernel: theirs.Kernel) -> Array:
    return _read(kernel, "noise_level" if type(kernel) is theirs.WhiteKernel else "constant_value")


def _without_noise(kernel: Any) -> tuple[Any, Array | None]:
    """Take the white terms out of a sum, also from under constant factors."""
    terms, levels = [], []
    for term in _operands(kernel, theirs.Sum):
        factors = list(_operands(term, theirs.Product))
        constants = [factor for factor in factors if type(factor) is theirs.ConstantKernel]
        others = [factor for factor in factors if type(factor) is not theirs.ConstantKernel]
        if _is_white(term):
            levels.append(np.prod([*map(_level, factors)], axis=0))
        elif len(others) == 1 and type(others[0]) is theirs.Sum:
            rest, level = _without_noise(others[0])
            terms += [] if rest is None else [reduce(mul, [*constants, rest])]
            levels += [] if level is None else [np.prod([level, *map(_level, constants)], axis=0)]
        else:
            terms.append(term)
    return reduce(add, terms) if terms else None, np.sum(levels, axis=0) if levels else None


class _Converter:
    def __init__(self, n_features: int | None) -> None:
        self.n_features = n_features
        self.limits: dict[int, dict[str, Limits]] = {}
        self.unlearned: list[theirs.Kernel] = []

    def _made(self, kind: Any, *arguments: object, **parameters: Array) -> Kernel:
        values = {name: row if row.ndim else float(row) for name, (row, _, _) in parameters.items()}
        kernel = kind(*arguments, **values)
        ends = {name: np.sort(rows[1:], axis=0) for name, rows in parameters.items()}
        self.limits[id(kernel)] = {name: (low, high) for name, (low, high) in ends.items()}
        return kernel

    def _product(self, factors: list[Any]) -> Kernel:
        constants = [factor for factor in factors if type(factor) is theirs.ConstantKernel]
        if others := [
            self(factor) for factor in factors if type(factor) is not theirs.ConstantKernel
        ]:
            kernel = reduce(mul, others)
        else:
            ones = theirs.ConstantKernel(1.0, "fixed")
            kernel = Polynomial(0, gamma=0.0) if self.n_features else Blockwise(ones)
        for constant in constants:
            kernel = self._made(Scaled, kernel, factor=_level(constant))
        return kernel

    def __call__(self, kernel: Any) -> Kernel:
        kind = type(kernel)
        if kind is theirs.Sum:
            return reduce(add, map(self, _operands(kernel, kind)))
        if kind in (theirs.Product, theirs.ConstantKernel):
            return self._product(list(_operands(kernel, theirs.Product)))
        if kind is theirs.Exponentiation and kernel.exponent > 0:
            return Power(self(kernel.kernel), kernel.exponent)
        if kind is theirs.WhiteKernel:
            raise ValueError(
                f"{kernel!r} is noise, so it must be a term of the kernel's sum, at most times a "
                "constant. Move it there, or leave it out and let `noise` be learned."
            )
        if kind is theirs.DotProduct:
            return self._made(Polynomial, 1, gamma=np.ones(3), coef0=_read(kernel, "sigma_0") ** 2)
        if kind is theirs.RBF:
            with np.errstate(divide="ignore"):
                return self._made(RBF, gamma=0.5 / _read(kernel, "length_scale") ** 2)
        if kind is theirs.Matern:
            return self._made(Matern, kernel.nu, length_scale=_read(kernel, "length_scale"))
        if kind is theirs.RationalQuadratic:
            names = ("alpha", "length_scale")
            return self._made(RationalQuadratic, **{name: _read(kernel, name) for name in names})
        # In more dimensions it is a sine of the Euclidean distance, which is no covariance.
        if kind is theirs.ExpSineSquared and self.n_features == 1:
            period, length = _read(kernel, "periodicity"), _read(kernel, "length_scale")
            return self._made(Periodic, period=period, length_scale=length)
        self.unlearned += [kernel] if kernel.n_dims else []
        return Blockwise(kernel)


def convert(kernel: theirs.Kernel, n_features: int | None) -> Converted:
    """`n_features` is None for samples that are no vectors."""
    signal, white = _without_noise(kernel)
    if signal is None:
        raise ValueError(f"The kernel {kernel!r} is only noise. Add a term such as RBF() to it.")
    ours = (converter := _Converter(n_features))(signal)
    limits = {
        f"{path}{name}": ends
        for path, part in [("", ours), *((f"{k}__", v) for k, v in ours.get_params().items())]
        for name, ends in converter.limits.get(id(part), {}).items()
    }
    terms = _operands(signal, theirs.Sum)
    kinds = {type(factor) for term in terms for factor in _operands(term, theirs.Product)}
    return Converted(ours, limits, white, theirs.ConstantKernel in kinds, converter.unlearned)
