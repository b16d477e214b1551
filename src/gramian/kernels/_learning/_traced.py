"""A kernel on given samples, as a function of its continuous parameters.

Gradients flow backwards, a tile at a time: a composite passes the weights W on to its parts, and
a leaf sums them against its own derivatives. No array ever has an axis for the parameter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from gramian._data import Samples, count
from gramian._gram import Encoding, fill_checked, inverse_roots, probes
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel

Values = Mapping[str, Any]
"""Parameters or their gradients, by their names in `get_params`."""
Pull = Callable[[Array], dict[str, Any]]
"""From a tile of W to the gradient of Σ W∘K over that tile."""
Tape = Callable[[Array, Array], tuple[Array, Pull]]
"""From the positions of rows and of columns to their tile of K, which must not be changed."""

# Above this many nanoseconds a value, a tile that never changes is worth keeping.
_COSTLY = 5.0
# Like terms of a sum would stay alike if they started alike.
_NARROWER = (1.0, 1 / 3, 1 / 9)


class Parameter(NamedTuple):
    """A number, or one for each feature."""

    value: Array
    typical: Array  # what suits the units of the samples
    power: float = (
        0.0  # the kernel is c times as wide if the parameter is c ** power times as large
    )
    cycles: Array | None = None  # for a period, the samples' coordinates, as columns
    is_height: bool = False  # whether it is one of those that together multiply the whole kernel


def tile_of(samples: Encoding, rows: Array, columns: Array) -> Array:
    out = np.empty((len(rows), len(columns)))
    return fill_checked(samples.take(columns).index(), samples.take(rows), out)


def changed(kernel: Kernel, /, **values: object) -> Kernel:
    """Unlike a clone, it keeps what the kernel has resolved."""
    other = copy(kernel)
    other.__dict__.update(values)
    return other


def weighted(weights: Array, values: Array) -> float:
    return float(np.einsum("ij,ij->", weights, values))


def _no_heights(parameters: dict[str, Parameter]) -> dict[str, Parameter]:
    return {name: each._replace(is_height=False) for name, each in parameters.items()}


class Traced(ABC):
    """`path` goes in front of the names of its parameters. `values` may leave some of them out."""

    threaded: bool

    def __init__(self, kernel: Any, X: Samples, path: str) -> None:
        self.kernel, self.X, self.path = kernel, X, path

    @abstractmethod
    def parameters(self) -> dict[str, Parameter]: ...

    @abstractmethod
    def kernel_at(self, values: Values) -> Kernel: ...

    @abstractmethod
    def tape(self, values: Values) -> Tape: ...


class Fixed(Traced):
    """A kernel with nothing to learn, which is encoded once."""

    def __init__(self, kernel: Kernel, X: Samples, samples: Encoding, resources: Resources) -> None:
        super().__init__(kernel, X, "")
        self.samples, self.threaded = samples, samples.threaded
        self._room = resources.cache_bytes * (samples.cost > _COSTLY)
        self._tiles: dict[tuple[bytes, bytes], Array] = {}

    def parameters(self) -> dict[str, Parameter]:
        return {}

    def kernel_at(self, values: Values) -> Kernel:
        return self.kernel

    def _tile(self, rows: Array, columns: Array) -> tuple[Array, Pull]:
        if (tile := self._tiles.get(key := (rows.tobytes(), columns.tobytes()))) is None:
            tile = tile_of(self.samples, rows, columns)
            if tile.nbytes <= self._room:
                self._tiles[key], self._room = tile, self._room - tile.nbytes
        return tile, lambda weights: {}

    def tape(self, values: Values) -> Tape:
        return self._tile


class Composite(Traced):
    """A function of the values of other kernels."""

    def __init__(self, kernel: Kernel, X: Samples, path: str, parts: list[Traced]) -> None:
        super().__init__(kernel, X, path)
        self.parts, self.threaded = parts, all(part.threaded for part in parts)

    def parameters(self) -> dict[str, Parameter]:
        return {name: each for part in self.parts for name, each in part.parameters().items()}

    def kernel_at(self, values: Values) -> Kernel:
        kernels = [part.kernel_at(values) for part in self.parts]
        if not hasattr(self.kernel, "kernels"):
            return changed(self.kernel, kernel=kernels[0])
        pairs = zip(self.kernel.kernels, kernels, strict=True)
        named = [new if isinstance(old, Kernel) else (old[0], new) for old, new in pairs]
        return changed(self.kernel, kernels=named)

    def tape(self, values: Values) -> Tape:
        return self.parts[0].tape(values)


class Added(Composite):
    def parameters(self) -> dict[str, Parameter]:
        return {
            name: each._replace(typical=each.typical * _NARROWER[j % len(_NARROWER)] ** each.power)
            for j, part in enumerate(self.parts)
            for name, each in part.parameters().items()
        }

    def tape(self, values: Values) -> Tape:
        tapes = [part.tape(values) for part in self.parts]

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            tiles, pulls = zip(*(tape(rows, columns) for tape in tapes), strict=True)
            return sum(tiles[1:], tiles[0]), lambda weights: {
                name: slope for pull in pulls for name, slope in pull(weights).items()
            }

        return tile


class Times(Composite):
    def parameters(self) -> dict[str, Parameter]:
        found: dict[str, Parameter] = {}
        for part in self.parts:
            taken = any(each.is_height for each in found.values())
            found |= _no_heights(part.parameters()) if taken else part.parameters()
        return found

    def tape(self, values: Values) -> Tape:
        tapes = [part.tape(values) for part in self.parts]

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            tiles, pulls = zip(*(tape(rows, columns) for tape in tapes), strict=True)

            def product(first: Array, skipped: int) -> Array:
                for j, other in enumerate(tiles):
                    first = first if j == skipped else first * other
                return first

            return product(tiles[0], 0), lambda weights: {
                name: slope
                for j, pull in enumerate(pulls)
                for name, slope in pull(product(weights, j)).items()
            }

        return tile


class Multiple(Composite):
    def parameters(self) -> dict[str, Parameter]:
        inner, some = super().parameters(), probes(count(self.X))
        tape = self.parts[0].tape({name: each.typical for name, each in inner.items()})
        # Terms start out with the same height, whatever their units.
        height = np.abs(tape(some, some)[0].diagonal()).mean() or 1.0
        own = Parameter(
            np.asarray(self.kernel.factor, float), np.asarray(1 / height), is_height=True
        )
        return {self.path + "factor": own, **_no_heights(inner)}

    def _factor(self, values: Values) -> float:
        return float(values.get(self.path + "factor", self.kernel.factor))

    def kernel_at(self, values: Values) -> Kernel:
        return changed(super().kernel_at(values), factor=self._factor(values))

    def tape(self, values: Values) -> Tape:
        tape, factor = self.parts[0].tape(values), self._factor(values)

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            inner, pull = tape(rows, columns)
            return factor * inner, lambda weights: {
                self.path + "factor": weighted(weights, inner),
                **{name: factor * slope for name, slope in pull(weights).items()},
            }

        return tile


class _Curved(Composite):
    def parameters(self) -> dict[str, Parameter]:
        return _no_heights(super().parameters())


class Exponentiated(_Curved):
    def tape(self, values: Values) -> Tape:
        tape, exponent = self.parts[0].tape(values), self.kernel.exponent

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            inner, pull = tape(rows, columns)
            # Where a value has underflowed, a root's slope is infinite but the product is 0.
            known = (np.abs(inner) > np.finfo(float).tiny) | (exponent >= 1)
            slopes = exponent * np.power(
                inner, exponent - 1, out=np.zeros(inner.shape), where=known
            )
            return inner**exponent, lambda weights: pull(weights * slopes)

        return tile


class Unit(_Curved):
    def tape(self, values: Values) -> Tape:
        tape = self.parts[0].tape(values)

        def tile(rows: Array, columns: Array) -> tuple[Array, Pull]:
            inner, pull = tape(rows, columns)
            squares = [(inner, pull) if rows is columns else tape(at, at) for at in (rows, columns)]
            left, right = (inverse_roots(square.diagonal()) for square, _ in squares)
            both = np.outer(left, right)

            def pull_all(weights: Array) -> dict[str, Any]:
                slopes = pull(direct := weights * both)
                shares = direct * inner
                by_norm = shares.sum(axis=1) * left**2, shares.sum(axis=0) * right**2
                for (_, pull_square), sums in zip(squares, by_norm, strict=True):
                    for name, slope in pull_square(np.diag(-0.5 * sums)).items():
                        slopes[name] = slopes[name] + slope
                return slopes

            return inner * both, pull_all

        return tile
