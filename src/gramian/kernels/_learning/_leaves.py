"""The derivatives of the kernels that read samples themselves."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._data import Samples, dense
from gramian._gram import Dot, Encoding, Form, Vectors, probes
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel
from gramian.kernels._learning._traced import (
    Parameter,
    Pull,
    Tape,
    Traced,
    Values,
    changed,
    tile_of,
    weighted,
)
from gramian.kernels._vectors import Polynomial, PowerSeries, RadialKernel

Slopes = Callable[[Array, Array, Array, Array], dict[str, Any]]
"""From a tile's rows, columns, K and W to the gradient, by the kernel's own names."""

# The relative step at which a central difference loses as much to rounding as to curvature.
_STEP = 1e-5
# A search recovers from a width that starts out up to so many times too large.
_SWAMPED, _N_SORTED = 30.0, 1024


class Leaf(Traced):
    def __init__(
        self, kernel: Kernel, X: Samples, path: str, names: tuple[str, ...], resources: Resources
    ) -> None:
        super().__init__(kernel, X, path)
        self.names, self.resources = names, resources
        # This also checks the parameters against the samples.
        self.threaded = kernel.encode_samples(X, resources).threaded

    def _parameter(self, name: str, value: Array) -> Parameter:
        return Parameter(value, value)

    def parameters(self) -> dict[str, Parameter]:
        return {
            self.path + name: self._parameter(name, np.array(getattr(self.kernel, name), float))
            for name in self.names
        }

    def kernel_at(self, values: Values) -> Kernel:
        own = {name: values[key] for name in self.names if (key := self.path + name) in values}
        return changed(self.kernel, **{k: v if np.ndim(v) else float(v) for k, v in own.items()})

    @abstractmethod
    def _slopes(self, kernel: Any, samples: Any) -> Slopes:
        """Prepare the gradient of a kernel that has encoded the samples."""

    def tape(self, values: Values) -> Tape:
        kernel = self.kernel_at(values)
        samples = kernel.encode_samples(self.X, self.resources)
        slopes = self._slopes(kernel, samples)

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            out = tile_of(samples, rows, columns)
            return out, lambda weights: {
                self.path + name: slope
                for name, slope in slopes(rows, columns, out, weights).items()
            }

        return tile


def deviations(X: Samples) -> Array:
    """Each column's standard deviation, which is exactly 0 for a constant one.

    Where a few far values make up nearly all of a dense column's, it is that of the others.
    """
    if not sp.issparse(X):
        some = np.sort(X[:: -(-len(X) // _N_SORTED)], axis=0)
        cut = len(some) // 50 + (len(some) >= 10)
        whole, bulk = (
            np.subtract(rows, rows[0], dtype=np.float64).std(axis=0)
            for rows in (X, some[cut : len(some) - cut])
        )
        return np.where((bulk > 0) & (whole > _SWAMPED * bulk), bulk, whole)
    size, width = X.shape
    means = np.bincount(X.indices, X.data, width) / size
    squares = np.bincount(X.indices, (X.data - means[X.indices]) ** 2, width)
    squares += (size - np.bincount(X.indices, minlength=width)) * means**2
    return np.where(squares > 1e-26 * size * means**2, np.sqrt(squares / size), 0.0)


def length_of(X: Samples) -> Array:
    return np.asarray(np.linalg.norm(deviations(X)) or 1.0)


def used_columns(X: Samples, rows: Array, columns: Array) -> tuple[Any, Array, Array]:
    """The features that a tile's samples have, and those samples in just these features."""
    left, right = X[rows], X[columns]
    if not sp.issparse(X):
        return slice(None), left, right
    used = np.union1d(left.indices, right.indices)
    return used, dense(left[:, used]), dense(right[:, used])


def plain_sums(samples: Vectors) -> Vectors:
    """The same rows, without the function that is applied to their sums."""
    return replace(samples, form=Form(samples.form.term))


class OfProducts(Leaf):
    """`Polynomial`, `Sigmoid` and `PowerSeries`."""

    def _parameter(self, name: str, value: Array) -> Parameter:
        samples = Vectors.from_matrix(self.kernel, Form(Dot()), self.X[probes(self.X.shape[0])])
        square = samples.diag().mean() or 1.0
        typical = {"gamma": 1 / square, "coef0": 1.0}.get(name, square ** -np.arange(value.size))
        return Parameter(value, np.asarray(typical), is_height=name == "coefficients")

    def _slopes(self, kernel: Any, samples: Vectors) -> Slopes:
        products = plain_sums(samples)

        def slopes(rows: Array, columns: Array, tile: Array, weights: Array) -> dict[str, Any]:
            sums = tile_of(products, rows, columns)
            if isinstance(kernel, PowerSeries):
                powers = range(len(kernel.coefficients))  # type: ignore[arg-type]
                return {"coefficients": np.array([weighted(weights, sums**i) for i in powers])}
            if not isinstance(kernel, Polynomial):
                outer = weights * (1 - tile**2)
            elif degree := kernel.degree:
                outer = (
                    weights * degree * (float(kernel.gamma) * sums + kernel.coef0) ** (degree - 1)
                )
            else:
                outer = 0 * weights
            return {"gamma": weighted(outer, sums), "coef0": outer.sum()}

        return slopes


class OfLikelihoods(Leaf):
    """`ConditionalExpectation`."""

    def _slopes(self, kernel: Any, samples: Encoding) -> Slopes:
        def slopes(rows: Array, columns: Array, tile: Array, weights: Array) -> dict[str, Any]:
            used, left, right = used_columns(self.X, rows, columns)
            out = np.zeros(self.X.shape[1])
            out[used] = (left * np.einsum("ij,jk->ik", weights, right)).sum(axis=0)
            return {"prior": out}

        return slopes


class Separable(Leaf):
    """`BSpline` and `Sinc`."""

    def _parameter(self, name: str, value: Array) -> Parameter:
        return Parameter(value, length_of(self.X), 1.0)

    def _slopes(self, kernel: Any, samples: Any) -> Slopes:
        by_width = samples.differentiated()
        return lambda rows, columns, tile, weights: {
            "width": weighted(weights, tile_of(by_width, rows, columns))
        }


class Wound(Leaf):
    """`Periodic`: exp(−2 Σ sin²(a) / length_scale²), for the angles a = π (x − y) / period."""

    def _parameter(self, name: str, value: Array) -> Parameter:
        if name == "period":
            return Parameter(value, value, cycles=self.X)
        return Parameter(value, np.full(value.shape, np.sqrt(self.X.shape[1])), 1.0)

    def _slopes(self, kernel: Any, samples: Encoding) -> Slopes:
        width = self.X.shape[1]
        periods, lengths = (
            np.broadcast_to(np.asarray(each, float), width)
            for each in (kernel.period, kernel.length_scale)
        )

        def slopes(rows: Array, columns: Array, tile: Array, weights: Array) -> dict[str, Any]:
            used, left, right = used_columns(self.X, rows, columns)
            by_period, by_length, outer = np.zeros(width), np.zeros(width), weights * tile
            for k, x, y in zip(np.arange(width)[used], left.T, right.T, strict=True):
                # One complex product gives the sine and the cosine of each difference.
                u, v = (np.exp(1j * np.pi * np.fmod(z, periods[k]) / periods[k]) for z in (x, y))
                turned = np.outer(u, v.conj())
                common = outer * turned.imag
                by_length[k] = 4 * weighted(common, turned.imag) / lengths[k] ** 3
                total = weighted(common * turned.real, np.subtract.outer(x, y))
                by_period[k] = 4 * np.pi * total / (periods[k] * lengths[k]) ** 2
            found = {"period": by_period, "length_scale": by_length}
            return {k: v if np.ndim(getattr(kernel, k)) else v.sum() for k, v in found.items()}

        return slopes


class Differenced(Leaf):
    """A user's kernel, of which only values are known. Each number takes two more tiles."""

    def _parameter(self, name: str, value: Array) -> Parameter:
        kernel = self.kernel
        if isinstance(kernel, RadialKernel) and not value.ndim and hasattr(kernel, "metric"):
            if name == "length_scale":
                return Parameter(value, length_of(self.X), 1.0)
            if name == "gamma":
                gamma = changed(kernel, gamma="scale").resolve_on(self.X, None).get_params()[name]
                return Parameter(value, np.asarray(gamma), -1 - (kernel.metric == "sqeuclidean"))
        return Parameter(value, value)

    def _slopes(self, kernel: Any, samples: Encoding) -> Slopes:
        def beside(name: str, value: Array, at: int) -> tuple[float, list[Encoding]]:
            step, sides = _STEP * (abs(value.flat[at]) or 1.0), []
            for sign in (1, -1):
                (moved := value.copy()).flat[at] += sign * step
                other = changed(kernel, **{name: moved if moved.ndim else float(moved)})
                sides.append(other.encode_samples(self.X, self.resources))
            return 2 * step, sides

        values = {name: np.array(getattr(kernel, name), float) for name in self.names}
        pairs = {k: [beside(k, v, at) for at in range(v.size)] for k, v in values.items()}

        def slopes(rows: Array, columns: Array, tile: Array, weights: Array) -> dict[str, Any]:
            def slope(step: float, sides: list[Encoding]) -> float:
                above, below = (tile_of(side, rows, columns) for side in sides)
                return weighted(weights, above - below) / step

            return {
                k: np.reshape([slope(*p) for p in pairs[k]], v.shape) for k, v in values.items()
            }

        return slopes
