"""Rows under a user's function of their distance."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Self

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numpy.typing import ArrayLike

from gramian._arrays import Ids, SparseRows, simd, times_transposed
from gramian._data import Samples
from gramian._gram import (
    CANCELLATION,
    SINGLE_ROUNDING,
    Absolute,
    ChiSquared,
    Encoding,
    Fill,
    Form,
    Score,
    Squared,
    Term,
    Vectors,
    forms,
    self_overlaps,
)
from gramian._runtime import Array
from gramian.kernels._vectors._compiling import scalar_loop, source_of, tile_function

METRICS: dict[str, Term] = {
    "sqeuclidean": Squared(),
    "euclidean": Squared(),
    "manhattan": Absolute(),
    "chi2": ChiSquared(),
}
_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
# So many values and their temporaries stay in the processor's cache, and repay a call.
_CHUNK = 1 << 16
# Rough nanoseconds for a value, on vectors and on arrays.
_VECTOR_COST, _ARRAY_COST = 0.1, 4.0
_GRID = np.append(0, np.geomspace(SINGLE_ROUNDING, 1, 255))
# Each zoom after the first cuts an interval into 64, which ends below float32's resolution.
_N_ZOOMS, _N_SUSPECTS, _SHARES = 5, 8, np.linspace(0, 1, 65)


@lru_cache(256)
def _parameters(function: Callable[..., ArrayLike]) -> list[inspect.Parameter]:
    if isinstance(function, np.ufunc):
        return []
    found = inspect.signature(function).parameters.values()
    return [each for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _arguments(kernel: object, parameters: list[inspect.Parameter]) -> list[object]:
    values = [getattr(kernel, each.name, each.default) for each in parameters]
    for each, value in zip(parameters, values, strict=True):
        if value is each.empty:
            raise TypeError(
                f"The profile of {kernel!r} takes {each.name!r}, which is not a parameter of the "
                "kernel. Its first argument is the distance, and the others are found by name."
            )
    return values


class Profile:
    """A kernel's function with its arguments, run in the quickest way that it allows."""

    def __init__(self, kernel: object, function: Callable[..., ArrayLike], metric: str) -> None:
        self.kernel, self.function, self.metric = kernel, function, metric
        self.term, self.root = METRICS[metric], metric == "euclidean"
        plain = getattr(function, "__func__", function)
        # numba's functions bind as methods do, but can't take the kernel.
        self._source = source_of(plain)
        self._call = plain if self._source else function
        skipped = 1 if self._call is plain else 2
        self._arguments = _arguments(kernel, _parameters(self._source or plain)[skipped:])
        # As floats, 1 and 0.5 share their machine code.
        self._floats = [float(x) if isinstance(x, Real) else x for x in self._arguments]
        # A form holds only an address, so this keeps the code alive.
        self._tiles: dict[np.dtype, CFunc] = {}
        if self._source and self.form(_DOUBLE).link != forms.CALL:
            self._choose_loop()

    def _choose_loop(self) -> None:
        for arguments in (self._floats, self._arguments):
            # A list would be converted at each call, and numba deprecates that.
            values = [np.asarray(x) if isinstance(x, list) else x for x in arguments]
            if loop := scalar_loop(self._source, tuple(map(numba.typeof, values))):
                self._call, self._arguments = loop, values
                return

    def form(self, dtype: np.dtype) -> Form:
        """The form that gives the kernel's values, or else only the sums for `__call__`."""
        if self._source and all(type(x) is float for x in self._floats):
            tile = tile_function(self._source, len(self._floats), self.root, dtype)
            if tile is not None:
                parameters = np.array([0.0, *self._floats])
                parameters.view(np.uintp)[0] = self._tiles.setdefault(dtype, tile).address or 0
                return Form(self.term, forms.CALL, parameters)
        return Form(self.term)

    def __call__(self, sums: Array) -> Array:
        """The kernel's values for a flat array of sums of terms, which it may overwrite."""
        if self._tiles and (form := self.form(sums.dtype)).link == forms.CALL:
            tile = np.zeros((1, simd.padded(len(sums))), sums.dtype)
            tile[0, : len(sums)] = sums
            forms.apply_link(form.link, form.parameters, tile, 1, len(sums))
            return tile[0, : len(sums)]
        # `check_finite` has more to say about NaN than NumPy's warning does.
        with np.errstate(all="ignore"):
            distances = np.sqrt(sums, out=sums) if self.root else sums
            values = np.asarray(self._call(distances, *self._arguments))
        if values.shape != sums.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"The profile of {self.kernel!r} must return a real number for each distance. "
                f"For shape {sums.shape} it gave {values.dtype} of shape {values.shape}."
            )
        return np.require(values, sums.dtype, ["C", "W", "A"])


@dataclass(eq=False)
class Profiled(Encoding):
    """`rows` give the kernel's values if the profile runs inside their loops, or else sums."""

    rows: Vectors
    profile: Profile
    threaded: bool

    @classmethod
    def of(cls, profile: Profile, X: Samples, threaded: bool) -> Self:
        return cls(Vectors.from_matrix(profile.kernel, profile.form(_DOUBLE), X), profile, threaded)

    def __post_init__(self) -> None:
        self.kernel = self.rows.kernel
        self._fused = self.rows.form.link == forms.CALL
        self.cost = self.rows.cost + (_VECTOR_COST if self._fused else _ARRAY_COST)

    def __reduce__(self) -> tuple[object, ...]:
        # An address means nothing in another process.
        parts = self.profile.function, self.profile.metric, self.threaded
        return _rebuild, (replace(self.rows, form=Form(self.profile.term)), *parts)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, ids: Ids) -> Self:
        return type(self)(self.rows.take(ids), self.profile, self.threaded)

    def diag(self) -> Array:
        return np.full(len(self), self.profile(np.zeros(1))[0], np.float64)

    def _chunks(self) -> Callable[["Profiled"], Iterator[tuple[slice, Array]]]:
        """Return a function that yields the kernel's values for a few rows at a time."""
        fill, width = self.rows.index(), len(self)
        # The dense loop computes six rows at once.
        step = max(_CHUNK // max(width, 1) // 6, 1) * 6

        def chunks(others: Profiled) -> Iterator[tuple[slice, Array]]:
            room = np.empty((min(step, len(others)), width), self.rows.dtype)
            for top in range(0, len(others), step):
                part = slice(top, top + step)
                sums = room[: len(others) - top]
                fill(others.rows.take(part), sums)
                yield part, self.profile(sums.ravel()).reshape(sums.shape)

        return chunks

    def index(self) -> Fill:
        if self._fused:
            # The rows that are passed hold the profile, and so keep its machine code alive.
            fused = self.rows.index()
            return lambda others, out: fused(others.rows, out)
        chunks = self._chunks()

        def fill(others: Profiled, out: Array) -> None:
            for part, values in chunks(others):
                out[part] = values

        return fill

    def scorer(self, weights: Array) -> Score:
        if self._fused:
            fused = self.rows.scorer(weights)
            return lambda others: fused(others.rows)
        chunks, transposed = self._chunks(), np.array(weights.T, order="C")

        def score(others: Profiled) -> Array:
            scores = np.empty((len(others), len(transposed)))
            for part, values in chunks(others):
                scores[part] = times_transposed(values, transposed)
            return scores

        return score

    def radial(self) -> tuple[Encoding, float] | None:
        return (self.rows, 1.0) if self._fused and self.threaded else None

    def single(self) -> tuple[Encoding, float]:
        if (found := self.rows.rounded()) is None:
            return super().single()
        rows, radius = found
        rounded = replace(self, rows=replace(rows, form=self.profile.form(_SINGLE)))
        try:
            with np.errstate(all="ignore"):
                error = SINGLE_ROUNDING + self._error(radius) / abs(self.profile(np.zeros(1))[0])
        except Exception:
            # The function need not take float32, nor distances that the data doesn't have.
            return super().single()
        return (rounded, float(error)) if math.isfinite(error) else super().single()

    def _error(self, radius: float) -> float:
        """The most that rounding changes the function by, at any distance that rows can have."""
        term, data = self.profile.term, self.rows.data
        power = 2 if type(term) is Squared else 1
        reach = 2 * radius * (1 if power == 2 else math.sqrt(self.rows.n_features or 1))
        sums = ((reach * _GRID) ** power).astype(_SINGLE).astype(_DOUBLE)
        moved = (sums ** (1 / power) + SINGLE_ROUNDING * radius) ** power
        if isinstance(data, SparseRows):
            # A sum is a difference of norms, unless it is so small that it is computed again.
            norms = 2 * self_overlaps(term, data).max()
            moved += SINGLE_ROUNDING * np.minimum(norms, sums / CANCELLATION)
        exact = self.profile(sums.copy())
        changes = self.profile(moved) - exact, self.profile(sums.astype(_SINGLE)) - exact
        return float(np.abs(changes).max(axis=1).sum()) + self._largest_jump(sums)

    def _largest_jump(self, sums: Array) -> float:
        """Zoom in where the function changes most. Only at a jump does the change remain."""
        grid = sums[None]
        for _ in range(_N_ZOOMS):
            values = self.profile(grid.flatten()).reshape(grid.shape)
            changes = np.abs(np.diff(values))
            rows, at = np.divmod(changes.argsort(axis=None)[-_N_SUSPECTS:], changes.shape[1])
            grid = grid[rows, at, None] * (1 - _SHARES) + grid[rows, at + 1, None] * _SHARES
        return float(changes.max())


def _rebuild(
    rows: Vectors, function: Callable[..., ArrayLike], metric: str, threaded: bool
) -> Profiled:
    profile = Profile(rows.kernel, function, metric)
    return Profiled(replace(rows, form=profile.form(rows.dtype)), profile, threaded)
