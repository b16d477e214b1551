"""Ways to compute f(L): from its eigenvectors, as a polynomial, or by solving."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.fft import dct
from scipy.special import ive

from gramian._arrays import LINE
from gramian._linalg import Cholesky, Laplacian, is_mesh, recurrence, solve_shifted, waist
from gramian._runtime import SERIAL, Array, Resources

# In float64 values: a batch of columns that stays in the cache, and those of all threads together.
_BATCH_VALUES = 1 << 17
_WORKING_VALUES = 1 << 24
# Factorising a mesh costs about this many iterations on one column.
_FACTOR_COST = 5000
_LARGEST_FACTORISED = 1_500_000
_SOLVE_TOLERANCE = 1e-13
_SERIES_TOLERANCE = 1e-14
HIGHEST_DEGREE = 8192


class Filter(ABC):
    """The matrix K = f(L)."""

    def __init__(self, laplacian: Laplacian) -> None:
        self.laplacian, self.resources = laplacian, SERIAL

    def using(self, resources: Resources) -> Self:
        """The same matrix, computed on these threads."""
        other = copy.copy(self)
        other.resources = resources
        return other

    @abstractmethod
    def times(self, vectors: Array) -> Array:
        """K @ vectors"""

    @abstractmethod
    def rows(self, sources: Array, targets: Array, out: Array) -> None:
        """Set `out` to K[sources][:, targets], for distinct sources, which decide the cost."""

    @abstractmethod
    def diagonal(self, nodes: Array) -> Array:
        """K[nodes, nodes], for distinct nodes."""

    def block(self, left: Array, right: Array) -> Array:
        """K[left][:, right], computed from the side that has fewer distinct nodes."""
        sides = [np.unique(nodes, return_inverse=True) for nodes in (left, right)]
        swap = len(sides[1][0]) < len(sides[0][0])
        (sources, repeats), targets = sides[swap], left if swap else right
        out = np.empty((len(sources), len(targets)))
        self.rows(sources, targets, out)
        return out[repeats].T if swap else out[repeats]


class Eigenvectors(Filter):
    """U f(Λ) Uᵀ"""

    def __init__(self, laplacian: Laplacian, function: Callable[[Array], Array]) -> None:
        super().__init__(laplacian)
        eigenvalues, self.vectors = laplacian.eigenpairs
        self.values = function(eigenvalues.copy())

    def times(self, vectors: Array) -> Array:
        return self.vectors @ (self.values[:, None] * (self.vectors.T @ vectors))

    def rows(self, sources: Array, targets: Array, out: Array) -> None:
        distinct, repeats = np.unique(targets, return_inverse=True)
        out[...] = ((self.vectors[sources] * self.values) @ self.vectors[distinct].T)[:, repeats]

    def diagonal(self, nodes: Array) -> Array:
        return np.square(self.vectors[nodes]) @ self.values


class _Iterative(Filter):
    """A function that is applied through products with L, a batch of columns at a time."""

    reach: int
    """Nodes more steps apart than this have a value too small to matter."""

    @abstractmethod
    def _apply(self, laplacian: Laplacian, vectors: Array, resources: Resources) -> Array: ...

    def _expect(self, sources: Array) -> None:
        """Prepare to compute the columns of these nodes."""

    def _in_batches(self, task: Callable[[slice, Resources], None], size: int) -> None:
        n_nodes = len(self.laplacian)
        width = LINE * min(max(_BATCH_VALUES // (LINE * n_nodes), 1), 8)
        n_batches, outer, inner = -(-size // width), self.resources, self.resources.serial()
        # Where each thread can't have a batch of its own, they share the rows of one.
        if outer.n_threads > min(n_batches, _WORKING_VALUES // (n_nodes * width)):
            outer, inner = inner, outer
        outer.run(lambda batch: task(slice(batch * width, (batch + 1) * width), inner), n_batches)

    def times(self, vectors: Array) -> Array:
        out = np.empty(vectors.shape)

        def task(part: slice, resources: Resources) -> None:
            some = np.ascontiguousarray(vectors[:, part])
            out[:, part] = self._apply(self.laplacian, some, resources)

        self._in_batches(task, vectors.shape[1])
        return out

    def _columns(self, sources: Array, targets: Array, resources: Resources) -> Array:
        """K[targets][:, sources], working only on the nodes within reach if they are few."""
        laplacian = self.laplacian
        if near := laplacian.around(sources, min(self.reach, len(laplacian))):
            laplacian, numbers = near
            sources, targets = numbers[sources], numbers[targets]
        units = np.zeros((len(laplacian), len(sources)))
        units[sources, np.arange(len(sources))] = 1
        columns = self._apply(laplacian, units, resources)[targets]
        columns[targets < 0] = 0
        return columns

    def rows(self, sources: Array, targets: Array, out: Array) -> None:
        def task(part: slice, resources: Resources) -> None:
            out[part] = self._columns(sources[part], targets, resources).T

        self._expect(sources)
        self._in_batches(task, len(sources))

    def diagonal(self, nodes: Array) -> Array:
        out = np.empty(len(nodes))

        def task(part: slice, resources: Resources) -> None:
            out[part] = self._columns(nodes[part], nodes[part], resources).diagonal()

        self._expect(nodes)
        self._in_batches(task, len(nodes))
        return out


class Recurrence(_Iterative):
    """A polynomial in S = I − L, in the form that `recurrence` takes."""

    def __init__(self, laplacian: Laplacian, steps: Array, first: float) -> None:
        super().__init__(laplacian)
        self.steps, self.first, self.reach = steps, first, len(steps)

    @classmethod
    def chebyshev(cls, laplacian: Laplacian, coefficients: Array) -> "Recurrence":
        """Σ_k coefficients[k] T_k(S)"""
        steps = np.tile([2.0, 0.0, -1.0, 0.0], (len(coefficients) - 1, 1))
        steps[:1, 0], steps[:, 3] = 1, coefficients[1:]
        return cls(laplacian, steps, coefficients[0])

    @classmethod
    def power(cls, laplacian: Laplacian, shift: float, exponent: int) -> "Recurrence":
        """(S + shift I)^exponent"""
        steps = np.tile([1.0, shift, 0.0, 0.0], (exponent, 1))
        steps[-1:, 3] = 1
        return cls(laplacian, steps, float(exponent == 0))

    def _apply(self, laplacian: Laplacian, vectors: Array, resources: Resources) -> Array:
        return recurrence(laplacian, vectors, self.steps, self.first, resources)


class Inverse(_Iterative):
    """(L + εI)⁻¹. Unlike a fixed polynomial, conjugate gradients gain from a spectral gap."""

    def __init__(self, laplacian: Laplacian, epsilon: float) -> None:
        super().__init__(laplacian)
        self.epsilon = epsilon
        # The degree at which Chebyshev's series for 1 / (λ + ε) on [0, 2] meets the tolerance.
        rate = 2 * math.asinh(math.sqrt(epsilon / 2))
        self.reach = math.ceil(math.log(2 / _SOLVE_TOLERANCE) / rate)
        # Once factors would pay, this holds them, or None if the graph is no mesh. Copies share it.
        self._factors: list[Cholesky | None] = []

    def _expect(self, sources: Array) -> None:
        laplacian, size = self.laplacian, len(self.laplacian)
        work = len(sources) * min(self.reach, size)
        if not self._factors and work > _FACTOR_COST:
            near = laplacian.around(sources[:LINE], min(self.reach, size))
            if work * (len(near[0]) if near else size) > _FACTOR_COST * size:
                suits = size <= _LARGEST_FACTORISED and is_mesh(size, waist(laplacian))
                self._factors.append(Cholesky(laplacian, self.epsilon) if suits else None)

    def _columns(self, sources: Array, targets: Array, resources: Resources) -> Array:
        if self._factors and (factors := self._factors[0]):
            return factors.inverse_block(targets, sources)
        return super()._columns(sources, targets, resources)

    def _apply(self, laplacian: Laplacian, vectors: Array, resources: Resources) -> Array:
        diagonal = np.full(vectors.shape, 1.0 + self.epsilon)
        max_iter = 100 + min(2 * self.reach, 20 * len(laplacian))
        solution, _, solved = solve_shifted(
            laplacian, diagonal, vectors, _SOLVE_TOLERANCE, max_iter, resources
        )
        if not solved:
            raise ValueError(
                f"L + εI is too close to singular to solve with epsilon={self.epsilon:g}. "
                "Use a larger epsilon."
            )
        return solution


def heat_series(sigma: float) -> Array:
    """The Chebyshev coefficients of exp(−σL) = exp(−σ) exp(σS), which are Bessel functions."""
    coefficients = 2 * ive(np.arange(30 + math.ceil(10 * math.sqrt(sigma))), sigma)
    coefficients[0] /= 2
    tails = np.cumsum(coefficients[::-1])[::-1]
    return coefficients[tails > 0.1 * _SERIES_TOLERANCE]


def fitted_series(function: Callable[[Array], Array]) -> Array | None:
    """The Chebyshev coefficients of f(I − S), or None if no usable degree is accurate."""
    size = 2 * HIGHEST_DEGREE
    # This is 1 − cos θ, without its loss of digits near 0.
    values = function(2 * np.sin(np.linspace(0, np.pi / 2, size + 1)) ** 2)
    if not np.isfinite(values).all():
        return None
    coefficients = dct(values, 1) / size
    coefficients[0] /= 2
    # The transform's rounding is relative to the values' mean size, not to their largest.
    noise = 0.1 * _SERIES_TOLERANCE * np.sqrt(np.square(values).mean())
    degree = np.flatnonzero(np.abs(coefficients) > noise).max(initial=0)
    return coefficients[: degree + 1] if degree <= HIGHEST_DEGREE else None
