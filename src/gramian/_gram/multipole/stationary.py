"""Seeing an encoding as points in up to three dimensions, under a function of their difference."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gramian._gram.combined import Multiplied, WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.loops import Absolute, Form, Squared, forms
from gramian._gram.units import probes
from gramian._gram.vectors import Vectors
from gramian._runtime import Array

DIMENSIONS = 3
_EPS = float(np.finfo(np.float64).eps)
# Beyond these distances, squares leave float64's range.
_SHORTEST, _LONGEST = 1e-140, 1e140
# How finely a profile is scanned for its reach: ours fall steadily, and a user's may do anything.
_STEPS_AN_OCTAVE, _USERS_STEPS_AN_OCTAVE = 32, 512
# A scan starts so many octaves below the typical distance, however far away outliers are.
_OCTAVES_BELOW = 32


def _vectors(samples: Encoding) -> Vectors | None:
    """The rows of a radial kernel. A user's profile is wrapped around its rows."""
    rows = getattr(samples, "rows", None) if hasattr(samples, "profile") else samples
    if not isinstance(rows, Vectors) or not isinstance(rows.form.term, Squared | Absolute):
        return None
    return rows if 0 < (rows.n_features or 0) <= DIMENSIONS else None


def _factors(samples: Encoding) -> Iterator[Encoding]:
    if isinstance(samples, WeightedSum | Multiplied):
        for part in samples.parts:
            yield from _factors(part)
    else:
        yield samples


def _holding(samples: Any, tables: Iterator[Array]) -> Encoding:
    """The same kernel on other points, with a table for each of its `_factors`."""
    if isinstance(samples, WeightedSum | Multiplied):
        return replace(samples, parts=[_holding(part, tables) for part in samples.parts])
    if isinstance(samples, Vectors):
        return replace(samples, data=np.ascontiguousarray(next(tables)))
    return replace(samples, rows=_holding(samples.rows, tables))


def _values(samples: Encoding, tables: list[Array]) -> Array:
    """The kernel between these points and 0."""
    points = _holding(samples, iter(tables))
    origin = _holding(samples, (np.zeros((1, table.shape[1])) for table in tables))
    out = np.empty((1, len(points)))
    try:
        with np.errstate(all="ignore"):
            points.index()(origin, out)
    except Exception:
        # A user's function need not take distances that the data doesn't have.
        out[:] = np.nan
    return out[0]


class Reading(NamedTuple):
    """A factor's columns are `points[:, axes] * ratios`."""

    axes: Array
    ratios: Array


class Stationary:
    """k(x, y) = f(x − y), where f is even in each coordinate.

    `targets` and `sources` are the rows and the columns, scaled so that f is about as wide along
    each axis. Where factors scale a column differently, their roundings differ by up to `slack`.
    """

    def __init__(self, rows: Encoding, columns: Encoding, tables: list[Array]) -> None:
        self.kernel = columns.take(slice(0, 1))
        self._factors = list(_factors(self.kernel))
        points, self._readings, self.slack = _shared_axes(tables)
        self.n_dimensions = points.shape[1]
        self.is_radial = len(self._factors) == 1 and self.n_dimensions == tables[0].shape[1]
        self.is_ours = all(isinstance(factor, Vectors) for factor in self._factors)
        """Whether all factors are built in: they fall steadily, and are smooth away from 0."""
        self.is_usable = self.n_dimensions <= DIMENSIONS and np.abs(points).max() < _LONGEST
        if self.is_usable and not self.is_radial:
            scales = np.array([self._width(points, axis) for axis in range(self.n_dimensions)])
            points, self.slack = points / scales, self.slack / scales.min()
            self._readings = [Reading(axes, by * scales[axes]) for axes, by in self._readings]
            self.is_usable = np.abs(points).max() < _LONGEST
        self._points = points
        self.sources = points[-len(columns) :]
        self.targets = self.sources if rows is columns else points[: len(rows)]
        first = _vectors(self._factors[0])
        assert first is not None
        self.is_manhattan = self.is_radial and isinstance(first.form.term, Absolute)
        complete = first is self.kernel or first.form.link == forms.CALL
        alone = self.is_radial and self._factors[0] is self.kernel and columns.threaded
        self.form: Form | None = (
            first.form if alone and complete and not first.form.finish else None
        )
        """The whole kernel, if compiled loops can apply it."""

    @classmethod
    def of(cls, rows: Encoding, columns: Encoding) -> "Stationary | None":
        tables = []
        for pair in zip(_factors(rows), _factors(columns), strict=True):
            left, right = map(_vectors, pair)
            if left is None or right is None or left.n_features != right.n_features:
                return None
            both = [right] if rows is columns else [left, right]
            tables.append(np.concatenate([each.dense() for each in both], dtype=np.float64))
        found = cls(rows, columns, tables)
        return found if found.is_usable else None

    def __call__(self, differences: Array) -> Array:
        """f at each row, or NaN where it has no value."""
        if self.is_radial:
            return _values(self.kernel, [differences])
        return _values(self.kernel, [differences[:, axes] * by for axes, by in self._readings])

    def _width(self, points: Array, axis: int) -> float:
        """A power of two at which f has made half of its change along this axis."""
        steps = _distances(points[:, axis, None], 1)
        values = self(np.outer(steps, np.eye(self.n_dimensions)[axis]))
        changes = np.nan_to_num(np.abs(values[1:] - values[0]))
        if not changes.any():
            return max(steps[-1], 1.0)
        return float(steps[1 + np.argmax(changes >= changes.max() / 2)])

    def reach(self, negligible: float) -> float:
        """A distance past which |f| is negligible: Manhattan if the kernel is, else Euclidean."""
        steps = _distances(
            self._points, _STEPS_AN_OCTAVE if self.is_ours else _USERS_STEPS_AN_OCTAVE
        )

        def last(sizes: Array) -> float:
            position = np.flatnonzero(~(sizes <= negligible)).max(initial=0) + 1
            return float(steps[position]) if position < len(steps) else math.inf

        axes = np.eye(self.n_dimensions)
        if self.is_radial:
            return last(np.abs(self(np.outer(steps, axes[0]))))
        with np.errstate(all="ignore"):
            along = [last(self._envelope(steps, axis)) for axis in range(self.n_dimensions)]
        return math.hypot(*along) + self.slack

    def _envelope(self, steps: Array, axis: int) -> Array:
        """Bounds on |f| where this coordinate is at least each step."""
        readings = iter(self._readings)

        def bound(part: Encoding) -> Array:
            if isinstance(part, Multiplied):
                return np.prod([bound(each) for each in part.parts], axis=0)
            if isinstance(part, WeightedSum):
                terms = zip(part.factors, part.parts, strict=True)
                return np.sum([abs(factor) * bound(each) for factor, each in terms], axis=0)
            axes, ratios = next(readings)
            own, largest = np.abs(ratios[axes == axis]), np.abs(ratios).max()
            profile = _profile(part, len(axes))
            whole = np.abs(profile(steps * largest * len(axes)))
            if not len(own):
                return np.full(len(steps), whole.max())
            # Other coordinates can take the distance past the last step along this one.
            beyond = whole[steps * largest * len(axes) >= steps[-1] * own.max()].max()
            sizes = np.maximum(np.abs(profile(steps * own.max())), beyond)
            return np.maximum.accumulate(sizes[::-1])[::-1]

        return bound(self.kernel)


def _distances(points: Array, density: int) -> Array:
    """0, then so many steps an octave up to past the longest distance between the points."""
    longest = max(sum(float(np.ptp(axis)) for axis in points.T), _SHORTEST)
    gaps = np.abs(np.diff(points[probes(len(points))], axis=0)).sum(axis=1)
    typical = np.median(gaps[gaps > _SHORTEST]) if (gaps > _SHORTEST).any() else longest
    first, last = math.frexp(typical)[1] - _OCTAVES_BELOW, math.frexp(longest)[1] + 1
    return np.append(0, 2.0 ** (np.arange(first * density, last * density + 1) / density))


def _profile(factor: Encoding, width: int) -> Callable[[Array], Array]:
    return lambda distances: _values(factor, [np.outer(distances, np.eye(width)[0])])


def _shared_axes(tables: list[Array]) -> tuple[Array, list[Reading], float]:
    """The columns that are no multiples of each other, how to read them, and the mismatch."""
    if len(tables) == 1:
        width = tables[0].shape[1]
        return tables[0], [Reading(np.arange(width), np.ones(width))], 0.0
    kept: list[Array] = []
    readings, slack = [], 0.0
    for table in tables:
        reading = Reading(np.empty(table.shape[1], np.intp), np.ones(table.shape[1]))
        for at, column in enumerate(table.T):
            top = np.abs(column).argmax()
            for axis, known in enumerate(kept):
                with np.errstate(all="ignore"):
                    ratio = column[top] / known[top] if column[top] != known[top] else 1.0
                    gaps = np.abs(column / ratio - known)
                if (gaps <= 8 * _EPS * np.abs(known)).all():
                    reading.axes[at], reading.ratios[at] = axis, ratio
                    slack = max(slack, 0.0 if ratio == 1 and not gaps.any() else 2 * gaps.max())
                    break
            else:
                reading.axes[at] = len(kept)
                kept.append(column)
        readings.append(reading)
    return np.column_stack(kept), readings, slack
