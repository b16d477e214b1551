"""Mehrotra's predictor-corrector steps along the central path, at O(n r²) each.

Eliminating the variables leaves a system in the features alone, as in Ferris and Munson,
"Interior-point methods for massive support vector machines" (2002). Plain steps take hundreds of
iterations where the optimum lies past many samples, so there are two changes. A variable's barrier
is weighted by its distance from the bounds, or else the many that have settled would bend the path.
And a step that a few variables would cut short is taken all the same, with those held back.
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import DOUBLE_LANES, aligned_zeros, inner, maximum, minimum, simd
from gramian._runtime import Array, helper, jit
from gramian._solvers.smo.interior.programme import Programme, System
from gramian._solvers.smo.interior.tiles import (
    TILE,
    Factor,
    add_moments,
    combine_columns,
    combine_rows,
)

# Rows of the state: the distances to the two bounds and their multipliers, the constants, the
# slope, how freely the variable moves, and the steps.
_X, _ROOM, _LOW, _HIGH, _GAIN, _SIZE, _SLOPE, _EASE, _TRIAL, _DX, _DLOW, _DHIGH = range(12)
# A step goes this share of the way to the nearest bound.
_STEP_SHARE = 0.95
# A shorter step than this is stretched: the variables' to the full, the multipliers' so many times.
_SHORT, _STRETCH = 0.6, 3.0
# In a stretched step, the multipliers keep this share of the smaller one.
_KEPT = 0.3
# The weight of a settled variable's barrier, against the mean.
_SETTLED = 0.2
_MOST_CENTRING = 0.7
_ILL_CONDITIONED = 1e-12


class _Stride(NamedTuple):
    """The lengths of a step, and for each side 1 if it holds back what would cross a bound."""

    primal: float = 0.0
    dual: float = 0.0
    holds_primal: float = 0.0
    holds_dual: float = 0.0


class Path:
    """A point inside the boxes. `predict` looks at it, and `advance` then takes a step."""

    def __init__(self, programme: Programme) -> None:
        self.programme, A = programme, programme.A
        # The odd stride keeps the rows out of each other's cache sets.
        self.state = aligned_zeros((_DHIGH + 1) * (A.size + 40), np.float64).reshape(_DHIGH + 1, -1)
        self.x, self.room, low, high, gain, sizes, self.slopes, self.ease = self.state[
            :_TRIAL, : A.n_rows
        ]
        self.y = np.zeros(A.width)
        self._stride = _Stride()
        # The padding is variables with no features, which stay in the middle of small boxes.
        self.state[_SIZE] = 1e-40 * programme.sizes.min()
        self.state[_X] = self.state[_SIZE] / 2
        gain[:], sizes[:], self.x[:] = programme.gain, programme.sizes, _start(programme)
        self.state[_ROOM] = self.state[_SIZE] - self.state[_X]
        self.first_scale = _slope_scale(programme, self.x)
        self.state[_LOW] = self.state[_HIGH] = self.first_scale
        low += np.maximum(-gain, 0)
        high += np.maximum(gain, 0)
        self._total_size = float(sizes.sum())

    def predict(self) -> None:
        """Find the step straight to the optimum, which also tells which variables will be free."""
        programme, A, width = self.programme, self.programme.A, len(self.y)
        square = width * width
        sums = A.run(_linearise, A.heavy_cost, square + width + 3, self.state, self.y, self._stride)
        sums = sums.sum(axis=0)
        self._freedom, self.gap, self.mass = sums[-3:].tolist()
        """The duality gap once the equations hold, and the sum of the variables."""
        self._least = _SETTLED * self._freedom / self._total_size
        self._factor = Factor(sums[:square].reshape(width, width) + programme.curvature)
        self._right = sums[square:-3] + (programme.base - programme.pull(self.y))
        self._system = None
        if self._factor.least_pivot < _ILL_CONDITIONED:
            self._system = system = System(programme, A, self.ease)
            A, self._factor = system.rows, system.factor
            residual = programme.residual(self.x, self.y)
            self._right = system.right_side(residual, self.ease * self.slopes)
        step = self._factor.solve(self._right)
        outs = A.run(_try, A.light_cost, 2 * width + 4, self.state, step, self._least)
        self._pushes = outs[:, : 2 * width].sum(axis=0).reshape(2, width)
        self._overshoot = float(outs[:, -4].sum())
        primal, dual, self.violation = outs[:, -3:].max(axis=0).tolist()
        """The largest slope of a variable that is not heading for a bound."""
        self._reach = 1 / max(primal, dual, 1.0)

    def advance(self, careful: bool) -> None:
        """A `careful` step is the textbook's, which is slower but sure to make progress."""
        system, reach = self._system, self._reach
        A = system.rows if system else self.programme.A
        left = min(max(1 - reach + reach**2 * self._overshoot / self.gap, 0.0), 1.0)
        target = min(left**3, _MOST_CENTRING) * self.gap / (2 * (1 + _SETTLED) * self._freedom)
        # The second-order terms of a step that could not be taken far are not to be trusted.
        bend = min(2 * reach, 1.0)
        step = self._factor.solve(self._right + target * self._pushes[0] + bend * self._pushes[1])
        limits = A.run(_correct, A.light_cost, 2, self.state, step, self._least, target, bend)
        primal, dual = (_STEP_SHARE / np.maximum(limits.max(axis=0), _STEP_SHARE)).tolist()
        if careful:
            self._stride = _Stride(min(primal, dual), min(primal, dual))
        else:
            self._stride = _Stride(
                1.0 if primal < _SHORT else primal,
                min(_STRETCH * dual, 1.0) if dual < _SHORT else dual,
                float(primal < _SHORT),
                float(dual < _SHORT),
            )
        self.y = self.y + self._stride.dual * (system.rough.backward(step) if system else step)

    def destinations(self) -> tuple[Array, Array]:
        """Which variables are heading for 0, and which for the top of their box."""
        trial = self.state[_TRIAL, : len(self.x)]
        return trial < -0.5 * self.x, trial > 0.5 * self.room


def _start(programme: Programme) -> Array:
    """The same share of every box on one side of a group, such that the sums hold."""
    sides = 2 * programme.groups + (programme.signs < 0)
    rooms = np.bincount(sides, programme.sizes, 2 * programme.n_groups).reshape(-1, 2)
    needed = np.maximum(np.multiply.outer(programme.problem.totals, [1, -1]), 0)
    amounts = needed + np.maximum((rooms - needed).min(axis=1, keepdims=True), 0) / 2
    shares = np.clip(amounts / np.where(rooms > 0, rooms, 1), 1e-12, 0.99)
    return shares.ravel()[sides] * programme.sizes


def _slope_scale(programme: Programme, x: Array) -> float:
    """With no gains, an estimate that is too large costs a few steps, and one too small many."""
    if programme.gain.any():
        return float(np.abs(programme.gain).mean())
    weights = programme.weight_vector(programme.beta(x))[programme.order]
    variances = programme.variances
    return float(np.sqrt(inner(weights**2, variances)) + x.mean() * variances.sum()) or 1.0


@helper
def _get(state: Array, row: int, at: int) -> simd.Vector:
    return simd.load(state, row * state.shape[1] + at)


@helper
def _barrier(state: Array, at: int, least: float) -> simd.Vector:
    size = _get(state, _SIZE, at)
    return _get(state, _X, at) * (_get(state, _ROOM, at) / size) + size * least


@jit
def _linearise(
    values: Array, start: int, stop: int, out: Array, state: Array, y: Array, last: _Stride
) -> None:
    """Take the last step. Sum the system's matrix and right side, the barriers, gap and mass."""
    stride, scratch = state.shape[1], np.empty(TILE)
    freedom = gap = mass = simd.splat(state, 0.0)
    for tile in range(start, stop):
        combine_columns(values, tile, y, scratch, np.intp(0))
        for i in range(0, TILE, DOUBLE_LANES):
            at = tile * TILE + i
            old_low, old_high = _get(state, _LOW, at), _get(state, _HIGH, at)
            low = old_low + _get(state, _DLOW, at) * last.dual
            high = old_high + _get(state, _DHIGH, at) * last.dual
            # Raising both multipliers alike leaves the slope that they stand for.
            kept = minimum(old_low, old_high) * (_KEPT * last.holds_dual)
            lift = maximum(kept - minimum(low, high), 0.0)
            low, high = low + lift, high + lift
            # A variable that is held back keeps its products with the multipliers, at most.
            x, room = _get(state, _X, at), _get(state, _ROOM, at)
            lowest = x * (minimum(old_low / low, 0.5) * last.holds_primal - 1.0)
            highest = room * (1.0 - minimum(old_high / high, 0.5) * last.holds_primal)
            move = minimum(maximum(_get(state, _DX, at) * last.primal, lowest), highest)
            x, room = x + move, room - move
            slope = _get(state, _GAIN, at) - simd.load(scratch, i)
            ease = 1.0 / (low / x + high / room)
            simd.store(state, _X * stride + at, x)
            simd.store(state, _ROOM * stride + at, room)
            simd.store(state, _LOW * stride + at, low)
            simd.store(state, _HIGH * stride + at, high)
            simd.store(state, _SLOPE * stride + at, slope)
            simd.store(state, _EASE * stride + at, ease)
            simd.store(scratch, i, x + ease * slope)
            gap, mass = gap + x * low + room * high, mass + x
            freedom = freedom + _barrier(state, at, 0.0)
        combine_rows(values, tile, scratch, np.intp(0), out, y.size * y.size)
        add_moments(values, tile, state.reshape(-1), _EASE * stride + tile * TILE, out)
    out[out.size - 3] = simd.total(freedom)
    out[out.size - 2], out[out.size - 1] = simd.total(gap), simd.total(mass)


@jit
def _try(
    values: Array, start: int, stop: int, out: Array, state: Array, step: Array, least: float
) -> None:
    """The predictor. Sum what centring and the second-order terms add to the right side, and those
    terms themselves. Then find the inverses of the longest steps, and the violation.
    """
    stride, scratch = state.shape[1], np.empty(2 * TILE)
    overshoot = primal = dual = violation = simd.splat(state, 0.0)
    for tile in range(start, stop):
        combine_columns(values, tile, step, scratch, np.intp(0))
        for i in range(0, TILE, DOUBLE_LANES):
            at = tile * TILE + i
            over_x, over_room = 1.0 / _get(state, _X, at), 1.0 / _get(state, _ROOM, at)
            ease, slope = _get(state, _EASE, at), _get(state, _SLOPE, at)
            move = ease * (slope - simd.load(scratch, i))
            simd.store(state, _TRIAL * stride + at, move)
            rise, fall = move * over_x, move * over_room
            low = _get(state, _LOW, at) * (1.0 + rise)
            high = _get(state, _HIGH, at) * (1.0 - fall)
            simd.store(scratch, i, ease * _barrier(state, at, least) * (over_x - over_room))
            simd.store(scratch, TILE + i, ease * (low * rise + high * fall))
            overshoot = overshoot + move * (high - low)
            closing = maximum(0.0 - rise, fall)
            primal = maximum(primal, closing)
            dual = maximum(dual, 1.0 - minimum(0.0 - rise, fall))
            doubt = simd.where_greater(closing, 0.5, 0.0, simd.magnitude(slope))
            violation = maximum(violation, doubt)
        for part in range(2):
            combine_rows(values, tile, scratch, part * TILE, out, part * step.size)
    out[out.size - 4], out[out.size - 3] = simd.total(overshoot), simd.largest(primal)
    out[out.size - 2], out[out.size - 1] = simd.largest(dual), simd.largest(violation)


@jit
def _correct(
    values: Array,
    start: int,
    stop: int,
    out: Array,
    state: Array,
    step: Array,
    least: float,
    target: float,
    bend: float,
) -> None:
    """The corrector. Store the step, and find the inverses of its longest lengths."""
    stride, scratch = state.shape[1], np.empty(TILE)
    primal = dual = simd.splat(state, 0.0)
    for tile in range(start, stop):
        combine_columns(values, tile, step, scratch, np.intp(0))
        for i in range(0, TILE, DOUBLE_LANES):
            at = tile * TILE + i
            over_x, over_room = 1.0 / _get(state, _X, at), 1.0 / _get(state, _ROOM, at)
            low, high = _get(state, _LOW, at), _get(state, _HIGH, at)
            trial, product = _get(state, _TRIAL, at), _barrier(state, at, least) * target
            new_low = (product + bend * trial * low * (1.0 + trial * over_x)) * over_x
            new_high = (product - bend * trial * high * (1.0 - trial * over_room)) * over_room
            slope = _get(state, _SLOPE, at) - simd.load(scratch, i)
            move = _get(state, _EASE, at) * (slope + new_low - new_high)
            rise, fall = move * over_x, move * over_room
            low_step, high_step = new_low - low * (1.0 + rise), new_high - high * (1.0 - fall)
            simd.store(state, _DX * stride + at, move)
            simd.store(state, _DLOW * stride + at, low_step)
            simd.store(state, _DHIGH * stride + at, high_step)
            primal = maximum(primal, maximum(0.0 - rise, fall))
            dual = maximum(dual, 0.0 - minimum(low_step / low, high_step / high))
    out[0], out[1] = simd.largest(primal), simd.largest(dual)
