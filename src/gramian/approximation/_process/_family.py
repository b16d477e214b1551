"""A kernel's free parameters as one vector of logarithms, with bounds and places to start from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gramian._data import dense, take
from gramian._estimator import KernelLike, TrainingSet
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian._solvers.process import Start, Tape
from gramian.approximation._process._converting import Limits
from gramian.kernels import Fixed, Kernel, Parameter, Traced, trace

# Multiples of the samples' spread. Dense samples in few dimensions can show very fine detail.
_WIDTHS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 1e-3)
# The Fourier transform's grid is so many times finer than the samples, and so many times longer.
_FINER, _LONGER = 2, 8
_N_PEAKS, _LARGEST_GRID = 3, 1 << 18


def read_limits(name: str, bounds: Any, value: Array | None, shape: tuple[int, ...]) -> Limits:
    """An entry of the estimator's `bounds`, for a parameter of this value and shape."""
    if isinstance(bounds, str) and bounds == "fixed":
        if value is None:
            raise ValueError(f"bounds has {name!r} fixed, so give its value, as {name}=....")
        return value, value
    try:
        low, high = (np.broadcast_to(np.array(end, float), shape) for end in bounds)
    except (TypeError, ValueError):
        low = high = np.array(np.nan)
    if (
        isinstance(bounds, str)
        or not ((low >= 0) & (low <= high) & (high > 0) & (low < np.inf)).all()
    ):
        raise ValueError(
            f"The bounds of {name!r} must be 'fixed' or (low, high), with 0 <= low <= high and "
            f"high > 0, as numbers or in the parameter's shape {shape}. Got {bounds!r}."
        )
    return low, high


def _strong_periods(x: Array, y: Array) -> tuple[float, Array]:
    """The height of the periodogram of y over x, less a trend, and the periods at its peaks."""
    span, n_distinct = np.ptp(x), len(np.unique(x))
    if n_distinct < 8:
        return 0.0, np.empty(0)
    x, size = (x - x.min()) / span, min(_FINER * n_distinct, _LARGEST_GRID)
    y = y - np.polynomial.Legendre.fit(x, y, 3)(x)
    cells = np.bincount(np.rint(x * size).astype(np.intp), y)
    # Periods must occur twice, and hold two samples.
    first, last = 2 * _LONGER, _LONGER * size // (2 * _FINER)
    heights = np.abs(np.fft.rfft(cells, _LONGER * size))[first - 1 : last + 1]
    peaks = np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    periods = span * _LONGER / (first + peaks[np.argsort(-heights[peaks + 1])[:_N_PEAKS]])
    # The strongest may be the second harmonic.
    return float(heights.max()), np.append(periods, 2 * periods[:1])


def _guessed_periods(parameter: Parameter, y: Array) -> list[Array]:
    columns = dense(parameter.cycles).T
    found = [_strong_periods(column, y) for column in columns]
    if not parameter.value.ndim:
        return list(max(found, key=lambda pair: pair[0])[1])
    pairs = list(zip(found, parameter.value, strict=True))
    return [
        np.array([periods[rank] if rank < len(periods) else own for (_, periods), own in pairs])
        for rank in range(_N_PEAKS + 1)
    ]


class KernelFamily:
    """The solver's `Family`. Without `parameters` it is the one kernel that `samples` has.

    Entries that are fixed, or not positive and so without a logarithm, keep their values.
    """

    def __init__(
        self,
        data: TrainingSet,
        samples: Encoding,
        parameters: Mapping[str, Parameter],
        limits: Mapping[str, Limits],
        movable: bool,
        resources: Resources,
    ) -> None:
        self.data, self.samples, self.movable, self.resources = data, samples, movable, resources
        self.threaded, self.parameters = samples.threaded, parameters
        self._values, self._free, ends = {}, {}, [np.empty((2, 0))]
        for name, parameter in parameters.items():
            value = parameter.value
            low, high = limits.get(name, (np.minimum(value, 0), np.full(value.shape, np.inf)))
            self._values[name] = value = np.array(np.clip(value, low, high))
            self._free[name] = free = (value > 0) & (low < high)
            ends.append(np.array([low[free], high[free]]))
        with np.errstate(divide="ignore"):
            self.bounds: tuple[Array, Array] = tuple(np.log(np.hstack(ends)))
        self.neutral = self._start({name: each.typical for name, each in parameters.items()}).point
        marks = {name: np.full(p.value.shape, p.is_height) for name, p in parameters.items()}
        self.heights = self._packed(marks) > 0
        self.starts = [[self._start(self._values)]]

    def _packed(self, values: Mapping[str, Any]) -> Array:
        chosen = (np.asarray(values[name])[free] for name, free in self._free.items())
        return np.concatenate([np.empty(0), *chosen])

    def _start(self, values: Mapping[str, Array]) -> Start:
        units = {name: np.ones(np.shape(value)) for name, value in values.items()}
        for name, parameter in self.parameters.items():
            if parameter.cycles is not None:
                # A step must move the last cycle by a part of a period only.
                spans = np.ptp(dense(parameter.cycles), axis=0)
                spans = spans if parameter.value.ndim else spans.max()
                units[name] = values[name] / np.maximum(4 * spans, values[name])
        return Start(np.clip(np.log(self._packed(values)), *self.bounds), self._packed(units))

    def add_starts(self, y: Array, height: float) -> None:
        """Add those that follow the samples' units and the targets' periods, at this height."""

        def widths(periods: Mapping[str, Array]) -> list[Start]:
            return [
                self._start(
                    {
                        name: periods.get(name, each.typical)
                        * (height if each.is_height else width**each.power)
                        for name, each in free.items()
                    }
                    | {name: value for name, value in self._values.items() if name not in free}
                )
                for width in (_WIDTHS if any(each.power for each in free.values()) else [1.0])
            ]

        free = {name: each for name, each in self.parameters.items() if self._free[name].any()}
        self.starts += [widths({})] if free else []
        guesses = {k: _guessed_periods(v, y) for k, v in free.items() if v.cycles is not None}
        # A second period starts from the second peak.
        ranked = [
            {k: v[(rank + j) % len(v)] for j, (k, v) in enumerate(guesses.items()) if v}
            for rank in range(max(map(len, guesses.values()), default=0))
        ]
        self.starts += (
            [[start for periods in ranked for start in widths(periods)]] if ranked else []
        )

    def _values_at(self, point: Array) -> dict[str, Array]:
        values, at = {name: value.copy() for name, value in self._values.items()}, 0
        for name, free in self._free.items():
            values[name][free] = np.exp(point[at : (at := at + int(free.sum()))])
        return values

    def _traced(self, ids: Array) -> Traced:
        kernel: Any = self.data.kernel
        if not self.parameters:
            return Fixed(kernel, None, self.samples.take(ids), self.resources)
        return trace(kernel, take(self.data.samples, ids), self.resources, self.movable)

    def kernel(self, point: Array) -> KernelLike:
        if not self.parameters:
            return self.data.kernel
        return self._traced(np.zeros(1, np.intp)).kernel_at(self._values_at(point))

    def encode(self, point: Array) -> Encoding:
        if not (self.parameters and isinstance(kernel := self.kernel(point), Kernel)):
            return self.samples
        return kernel.encode_samples(self.data.samples, self.resources)

    def on(self, ids: Array) -> Callable[[Array], Tape]:
        traced = self._traced(ids)

        def at(point: Array) -> Tape:
            tape, sizes = traced.tape(self._values_at(point)), np.exp(point)

            def tile(rows: Array, columns: Array) -> tuple[Array, Callable[[Array], Array]]:
                values, pull = tape(rows, columns)
                return values, lambda weights: self._packed(pull(weights)) * sizes

            return tile

        return at
