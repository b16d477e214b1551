"""The derivatives of kernels g(u) of a weighted distance u = Σ_k w_k term(x_k, y_k).

Each weight is a power of a parameter: of `gamma` or of `length_scale`, for one feature or for all.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from gramian._arrays import element, fma, simd
from gramian._data import count
from gramian._gram import Absolute, ChiSquared, Squared, Term, Vectors, add_term, forms, probes
from gramian._runtime import Array, jit
from gramian.kernels._learning._leaves import Leaf, Slopes, deviations, plain_sums, used_columns
from gramian.kernels._learning._traced import Parameter, tile_of, weighted
from gramian.kernels._vectors import Chi2, Laplacian, Matern, RationalQuadratic

_GROUP = 4


def _weighing(kernel: Any) -> tuple[str, Term, int]:
    """The parameter, the term, and the power that makes a weight of the parameter."""
    if isinstance(kernel, Matern | RationalQuadratic):
        return "length_scale", Squared(), -2
    if isinstance(kernel, Laplacian):
        return ("gamma", Absolute(), 1) if kernel.metric == "manhattan" else ("gamma", Squared(), 2)
    return "gamma", ChiSquared() if isinstance(kernel, Chi2) else Squared(), 1


def _linked(link: int, parameters: list[float], distances: Array) -> Array:
    flat = np.zeros((1, simd.padded(distances.size)))
    flat[0, : distances.size] = distances.ravel()
    forms.apply_link(link, np.array(parameters), flat, 1, distances.size)
    return flat[0, : distances.size].reshape(distances.shape)


def _slope(kernel: Any, tile: Array, u: Array) -> tuple[float, Array]:
    """g′(u), as a factor and an array. Where it is infinite, every term is 0, and so it may be."""
    if isinstance(kernel, RationalQuadratic):
        return -0.5, tile / (1 + u * (0.5 / kernel.alpha))
    nu = 0.5 if isinstance(kernel, Laplacian) else kernel.nu
    if nu == np.inf:
        return -0.5, tile
    if nu == 0.5:
        return -0.5, np.divide(tile, np.sqrt(u), out=np.zeros(u.shape), where=u > 0)
    if nu in (1.5, 2.5):
        return -nu / (2 * nu - 2), _linked(forms.MATERN, [math.sqrt(2 * nu), nu - 1.5, 0.0], u)
    if nu > 1:
        return -nu / (2 * nu - 2), Matern(nu - 1).profile(np.sqrt(u * (nu / (nu - 1))))
    with np.errstate(all="ignore"):
        t = np.sqrt(2 * nu * u)
        values = (t / 2) ** (nu - 1) * special.kv(nu - 1, t)
    return -nu / special.gamma(nu), np.where(np.isfinite(values), values, 0.0)


class OfDistances(Leaf):
    """`RBF`, `Laplacian`, `Matern`, `RationalQuadratic` and `Chi2`."""

    def _parameter(self, name: str, value: Array) -> Parameter:
        own, term, power = _weighing(self.kernel)
        if name != own:
            return Parameter(value, np.ones(()))
        degree = 2 if type(term) is Squared else 1
        if type(term) is ChiSquared:
            some, samples = (
                probes(count(self.X)),
                self.kernel.encode_samples(self.X, self.resources),
            )
            sizes = np.asarray(tile_of(plain_sums(samples), some, some).mean())
        else:
            sizes = deviations(self.X) ** degree
            sizes = sizes * np.count_nonzero(sizes) if value.ndim else np.asarray(sizes.sum())
        typical = np.power(sizes, -1 / power, out=value.copy(), where=sizes > 0)
        return Parameter(value, typical, -degree / power)

    def _slopes(self, kernel: Any, samples: Vectors) -> Slopes:
        name, term, power = _weighing(kernel)
        value, distances = np.asarray(getattr(kernel, name), float), plain_sums(samples)
        inner = power * value ** (power - 1)

        def slopes(rows: Array, columns: Array, tile: Array, weights: Array) -> dict[str, Any]:
            # With one scale a feature, the weights are already in the encoded coordinates.
            sums = tile if value.ndim and power == 1 else tile_of(distances, rows, columns)
            u = sums if value.ndim or power == 1 else sums * value**power
            factor, outer = (-1.0, tile) if power == 1 else _slope(kernel, tile, u)
            if value.ndim:
                totals = self._by_feature(term, rows, columns, weights, outer)
            else:
                totals = np.einsum("ij,ij,ij->", weights, outer, sums)
            found = {name: factor * inner * totals}
            if isinstance(kernel, RationalQuadratic):
                v = u * (0.5 / kernel.alpha)
                found["alpha"] = weighted(weights * tile, v / (1 + v) - np.log1p(v))
            return found

        return slopes

    def _by_feature(
        self, term: Term, rows: Array, columns: Array, weights: Array, outer: Array
    ) -> Array:
        used, left, right = used_columns(self.X, rows, columns)
        size, width = right.shape
        room = -(-width // _GROUP) * _GROUP
        both = np.zeros((len(left), simd.padded(size)))
        np.multiply(weights, outer, out=both[:, :size])
        across, down = np.zeros((len(left), room)), np.zeros((room, both.shape[1]))
        # The padding repeats a sample, since 0 may be too far from them all to subtract.
        across[:, :width], down[:width, :size], down[:width, size:] = left, right.T, right[:1].T
        _sum_terms(term, both, across, down, sums := np.empty(room))
        out = np.zeros(self.X.shape[1])
        out[used] = sums[:width]
        return out


@jit
def _sum_terms(term: Term, weights: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[k] = Σ_ij weights[i, j] term(rows[i, k], columns[k, j]), by direct subtraction."""
    height, width = weights.shape
    zero = simd.splat(out, 0.0)
    for k in range(0, out.size, _GROUP):
        s0 = s1 = s2 = s3 = zero
        for i in range(height):
            at = i * out.size + k
            x0, x1 = element(rows, at), element(rows, at + 1)
            x2, x3 = element(rows, at + 2), element(rows, at + 3)
            for j in range(0, width, simd.DOUBLE_LANES):
                w, y = simd.load(weights, i * width + j), k * width + j
                s0 = fma(add_term(term, zero, x0, simd.load(columns, y)), w, s0)
                s1 = fma(add_term(term, zero, x1, simd.load(columns, y + width)), w, s1)
                s2 = fma(add_term(term, zero, x2, simd.load(columns, y + 2 * width)), w, s2)
                s3 = fma(add_term(term, zero, x3, simd.load(columns, y + 3 * width)), w, s3)
        out[k], out[k + 1] = simd.total(s0), simd.total(s1)
        out[k + 2], out[k + 3] = simd.total(s2), simd.total(s3)
