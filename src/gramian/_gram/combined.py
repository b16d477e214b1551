"""Encodings that are built from other encodings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Ids
from gramian._gram.encoding import Encoding, Fill, Score
from gramian._gram.evaluate import Expansion, check_finite
from gramian._runtime import SERIAL, Array

_PARTS_BLOCK = 1 << 20


def inverse_roots(squares: Array) -> Array:
    return 1 / np.sqrt(np.where(squares > 0, squares, np.inf))


def _filled(fill: Fill, rows: Encoding, n_columns: int) -> Array:
    block = np.empty((len(rows), n_columns))
    fill(rows, block)
    return block


@dataclass(eq=False)
class _Several(Encoding):
    kernel: object
    parts: list[Encoding]

    def __post_init__(self) -> None:
        self.cost = sum(part.cost + 1 for part in self.parts)
        self.threaded = all(part.threaded for part in self.parts)
        self.trusted = all(part.trusted for part in self.parts)
        swept = sum(part.cost for part in self.parts if part.sweeps)
        self.sweeps = self.threaded and self.trusted and 2 * swept > self.cost

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, ids: Ids) -> Self:
        return replace(self, parts=[part.take(ids) for part in self.parts])


@dataclass(eq=False)
class WeightedSum(_Several):
    factors: list[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.collapses = all(part.collapses for part in self.parts)

    def _add(self, terms: list[Array]) -> Array:
        return sum(factor * term for factor, term in zip(self.factors, terms, strict=True))  # type: ignore[return-value]

    def diag(self) -> Array:
        return self._add([part.diag() for part in self.parts])

    def index(self) -> Fill:
        fills = [part.index() for part in self.parts]

        def fill(rows: WeightedSum, out: Array) -> None:
            total, term = np.zeros(out.shape), np.empty(out.shape)
            for factor, fill_part, part in zip(self.factors, fills, rows.parts, strict=True):
                fill_part(part, term)
                total += term if factor == 1 else np.multiply(term, factor, out=term)
            out[...] = total

        return fill

    def radial(self) -> tuple[Encoding, float] | None:
        found = self.parts[0].radial() if len(self.parts) == 1 else None
        return found and (found[0], found[1] * self.factors[0])

    def scorer(self, weights: Array) -> Score:
        scorers = [part.scorer(weights) for part in self.parts]
        return lambda rows: self._add(
            [score(part) for score, part in zip(scorers, rows.parts, strict=True)]
        )


class Multiplied(_Several):
    def diag(self) -> Array:
        return np.prod([part.diag() for part in self.parts], axis=0)

    def index(self) -> Fill:
        fills = [part.index() for part in self.parts]

        def fill(rows: Multiplied, out: Array) -> None:
            total = _filled(fills[0], rows.parts[0], len(self))
            for fill_part, part in zip(fills[1:], rows.parts[1:], strict=True):
                total *= _filled(fill_part, part, len(self))
            out[...] = total

        return fill


@dataclass(eq=False)
class Raised(_Several):
    """A power of its one part."""

    exponent: float

    def diag(self) -> Array:
        return self.parts[0].diag() ** self.exponent

    def index(self) -> Fill:
        fill_base = self.parts[0].index()
        return lambda rows, out: np.copyto(
            out, _filled(fill_base, rows.parts[0], len(self)) ** self.exponent
        )


@dataclass(eq=False)
class Exponential(_Several):
    """exp(gamma (k − 1)) of its one part, which for unit vectors is a Gaussian."""

    gamma: float

    def diag(self) -> Array:
        return np.exp(self.gamma * (self.parts[0].diag() - 1))

    def index(self) -> Fill:
        fill_base = self.parts[0].index()
        return lambda rows, out: np.copyto(
            out, np.exp(self.gamma * (_filled(fill_base, rows.parts[0], len(self)) - 1))
        )


@dataclass(eq=False)
class UnitLength(Encoding):
    """k(x, y) / √(k(x, x) k(y, y)), and 0 where either of those is 0."""

    kernel: object
    inner: Encoding
    scales: Array

    @classmethod
    def of(cls, kernel: object, inner: Encoding) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            diagonal = check_finite(inner.diag(), inner.kernel)
        if (diagonal < 0).any():
            raise ValueError(
                f"The kernel {inner.kernel!r} can't be normalised: k(x, x) is negative for "
                f"sample {np.argmax(diagonal < 0)}."
            )
        return cls(kernel, inner, inverse_roots(diagonal))

    def __post_init__(self) -> None:
        self.cost, self.collapses = self.inner.cost + 1, self.inner.collapses
        self.threaded, self.trusted = self.inner.threaded, self.inner.trusted
        self.sweeps = self.inner.sweeps

    def __len__(self) -> int:
        return len(self.scales)

    def take(self, ids: Ids) -> Self:
        return type(self)(self.kernel, self.inner.take(ids), self.scales[ids])

    def diag(self) -> Array:
        return (self.scales > 0).astype(np.float64)

    def index(self) -> Fill:
        fill_inner = self.inner.index()

        def fill(rows: UnitLength, out: Array) -> None:
            block = _filled(fill_inner, rows.inner, len(self))
            np.multiply(block, np.multiply.outer(rows.scales, self.scales), out=out)

        return fill

    def scorer(self, weights: Array) -> Score:
        score = self.inner.scorer(weights * self.scales[:, None])
        return lambda rows: score(rows.inner) * rows.scales[:, None]


@dataclass(eq=False)
class Bags(Encoding):
    """Σ Σ k(part, part′) over two samples' parts, times each sample's scale.

    Sample i has `sizes[i]` parts, from `starts[i]` on. `parts` is None if no sample has any.
    """

    kernel: object
    parts: Encoding | None
    starts: Array
    sizes: Array
    scales: Array
    cost: float

    def __post_init__(self) -> None:
        if self.parts is not None:
            self.threaded, self.trusted = self.parts.threaded, self.parts.trusted
            self.collapses = self.parts.collapses

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, ids: Ids) -> Self:
        return replace(
            self, starts=self.starts[ids], sizes=self.sizes[ids], scales=self.scales[ids]
        )

    def _unpack(self) -> tuple[Encoding, sp.csc_array] | None:
        """These samples' parts in order, and the matrix that sums them by sample."""
        if self.parts is None or not self.sizes.any():
            return None
        owners = np.repeat(np.arange(len(self)), self.sizes)
        positions = np.arange(len(owners) + 1)
        ids = positions[:-1] + (self.starts - np.cumsum(self.sizes) + self.sizes)[owners]
        pool = sp.csc_array((self.scales[owners], owners, positions), (len(self), len(owners)))
        return self.parts.take(ids), pool

    def diag(self) -> Array:
        sums = np.zeros(len(self))
        for i in np.flatnonzero(self.sizes):
            assert self.parts is not None
            parts = self.parts.take(slice(self.starts[i], self.starts[i] + self.sizes[i]))
            sums[i] = Expansion(parts, np.ones((len(parts), 1)))(parts, SERIAL).sum()
        return sums * self.scales**2

    def pooled(self, score: Score, n_outputs: int, width: int) -> Array:
        """Sum `score` over each sample's parts, taking a bounded number of them at a time."""
        out = np.zeros((len(self), n_outputs))
        if unpacked := self._unpack():
            parts, pool = unpacked
            step = max(_PARTS_BLOCK // width, 1)
            for start in range(0, len(parts), step):
                out += pool[:, start : start + step] @ score(parts.take(slice(start, start + step)))
        return out

    def index(self) -> Fill:
        if not (unpacked := self._unpack()):
            return lambda rows, out: out.fill(0)
        parts, pool = unpacked
        fill_parts = parts.index()

        def score(row_parts: Encoding) -> Array:
            return (pool @ _filled(fill_parts, row_parts, len(parts)).T).T

        return lambda rows, out: np.copyto(out, rows.pooled(score, len(self), len(parts)))

    def scorer(self, weights: Array) -> Score:
        if not (unpacked := self._unpack()):
            return super().scorer(weights)
        parts, pool = unpacked
        score = parts.scorer(pool.T @ weights)
        width = 1 if parts.collapses else len(parts)
        return lambda rows: rows.pooled(score, weights.shape[1], width)
