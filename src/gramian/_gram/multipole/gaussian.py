"""The Gaussian in three dimensions, which is a product over the axes.

So is the sum over all neighbouring cubes: it takes a sweep along each axis with the same few small
matrices, in place of a large matrix for each of a hundred neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import LINE, element, load_line, simd, zero_line
from gramian._gram.loops import forms
from gramian._gram.multipole.chebyshev import square_series
from gramian._gram.multipole.moments import Basis, FarField, point_cost
from gramian._gram.multipole.pairwise import ENTRY_COST
from gramian._gram.multipole.stationary import Stationary
from gramian._gram.multipole.tree import Boxes
from gramian._runtime import Array, Resources, jit

# The longest side, over 1 / √gamma. Wider cubes need more terms, and narrower ones more neighbours.
_WIDEST = 2.6
_GRID, _MOST_TERMS = 48, 28
_ROWS = 6


class Sweep(NamedTuple):
    """For each offset along an axis, the map from moments to coefficients, in whole lines."""

    side: float
    matrices: Array

    @classmethod
    def of(cls, kernel: Stationary, root: float, reach: float, tol: float) -> "Sweep | None":
        form = kernel.form
        if (
            form is None
            or form.link != forms.DECAY
            or kernel.is_manhattan
            or kernel.n_dimensions < 3
        ):
            return None
        rate = math.sqrt(form.parameters[0])
        # Where few cubes hold everything, the pairs are cheap, and their polynomials are shorter.
        if not 2 * _WIDEST < rate * root < math.inf:
            return None
        side = 2.0 ** math.floor(math.log2(_WIDEST / rate))
        span = int(min(reach, root, 8 / rate) / side) + 1
        offsets = np.arange(-span, span + 1)[:, None, None]
        series = square_series(lambda gaps: np.exp(-((rate * side * (offsets + gaps)) ** 2)), _GRID)
        for count in range(2, _MOST_TERMS + 1):
            sizes = np.abs(series)
            sizes[:, :count, :count] = 0
            # No factor exceeds 1, so their three errors add up.
            if sizes.sum(axis=(1, 2)).max() <= min(tol, 0.1) / 4:
                matrices = np.zeros((len(offsets), count, -(-count // LINE) * LINE))
                matrices[:, :, :count] = series[:, :count, :count].transpose(0, 2, 1)
                return cls(side, matrices)
        return None

    @property
    def cube_cost(self) -> float:
        """Rough nanoseconds for one sweep over one cube."""
        return ENTRY_COST * self.matrices.size * self.matrices.shape[1] ** 2

    def cost(self, n_points: Array) -> Array:
        return 3 * self.cube_cost + 2 * point_cost(self.matrices.shape[1] ** 3) * n_points


class GaussianField(FarField):
    def __init__(self, boxes: tuple[Boxes, Boxes], used: list[Array], sweep: Sweep) -> None:
        self.sweep, (width, count, _) = sweep, sweep.matrices.shape
        positions = np.arange(count**3).reshape((count,) * 3)
        # The loop runs past the end of a cube by some rows.
        size = count**3 + _ROWS * count + LINE
        basis = Basis(2 / sweep.side, np.full(3, count - 1), 3 * count, positions, size)
        super().__init__(boxes, used, basis)
        centres = np.concatenate([self.targets.centres, self.sources.centres])
        keys, strides = _keys(centres / sweep.side, width)
        targets, known = np.split(keys, [len(self.targets.centres)])
        steps = np.outer(strides, np.arange(width) - width // 2)

        def around(cubes: Array, axis: int) -> Array:
            return np.unique(np.add.outer(cubes, steps[axis]))

        # Between sweeps, a place matters if it has sources behind it and targets ahead of it.
        ahead = around(targets, 2)
        first = np.intersect1d(around(known, 0), around(ahead, 1), assume_unique=True)
        second = np.intersect1d(around(first, 1), ahead, assume_unique=True)
        self.inputs = []
        for places, step in zip((first, second, targets), steps, strict=True):
            order, wanted = known.argsort(), np.subtract.outer(places, step)
            found = order[np.searchsorted(known, wanted, sorter=order) % len(known)]
            self.inputs.append(np.where(known[found] == wanted, found, -1))
            self.cost += sweep.cube_cost * np.count_nonzero(self.inputs[-1] >= 0) / width
            known = places

    def _translate(self, moments: Array, resources: Resources) -> Array:
        for inputs in self.inputs:
            moments = self._along_axis(inputs, moments, resources)
        return moments

    def _along_axis(self, inputs: Array, series: Array, resources: Resources) -> Array:
        out = np.zeros((len(inputs), *series.shape[1:]))

        def task(part: slice) -> None:
            _sweep(self.sweep.matrices, inputs[part], series, out[part])

        resources.split(task, len(inputs), series.shape[1], self.sweep.cube_cost, 1)
        return out


def _keys(places: Array, margin: int) -> tuple[Array, Array]:
    """Number the places on a grid whose long gaps are shortened, and give its strides."""
    steps = []
    for along in places.T:
        distinct, numbers = np.unique(along, return_inverse=True)
        gaps = np.minimum(np.diff(distinct, prepend=-np.inf), margin).astype(np.intp)
        steps.append(np.cumsum(gaps)[numbers])
    shape = [int(each.max()) + margin for each in steps]
    return np.ravel_multi_index(steps, shape), np.array([shape[1] * shape[2], shape[2], 1])


@jit
def _sweep(matrices: Array, inputs: Array, series: Array, out: Array) -> None:
    """Translate along the first axis of the terms, which becomes the last."""
    _, count, width = matrices.shape
    n_outputs, size = series.shape[1], series.shape[2]
    for item in range(inputs.shape[0] * n_outputs):
        place, output = divmod(item, n_outputs)
        for row in range(0, count * count, _ROWS):
            # A row's last line runs on into the next row, which is stored after it.
            for left in range(width - LINE, -1, -LINE):
                s0 = s1 = s2 = s3 = s4 = s5 = zero_line()
                for offset in range(inputs.shape[1]):
                    if inputs[place, offset] < 0:
                        continue
                    at = (inputs[place, offset] * n_outputs + output) * size + row
                    for k in range(offset * count, (offset + 1) * count):
                        line = load_line(matrices, k * width + left)
                        s0 = simd.fma(line, element(series, at), s0)
                        s1 = simd.fma(line, element(series, at + 1), s1)
                        s2 = simd.fma(line, element(series, at + 2), s2)
                        s3 = simd.fma(line, element(series, at + 3), s3)
                        s4 = simd.fma(line, element(series, at + 4), s4)
                        s5 = simd.fma(line, element(series, at + 5), s5)
                        at += count * count
                at = item * size + row * count + left
                simd.store(out, at, s0)
                simd.store(out, at + count, s1)
                simd.store(out, at + 2 * count, s2)
                simd.store(out, at + 3 * count, s3)
                simd.store(out, at + 4 * count, s4)
                simd.store(out, at + 5 * count, s5)
