"""The sums between cubes of one level that are taken value by value."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import element, fma, magnitude, ranges, simd
from gramian._gram.encoding import Encoding
from gramian._gram.loops import Form, apply_link
from gramian._gram.multipole.tree import Boxes, Pairs
from gramian._runtime import Array, Resources, jit

# A tile of so many targets and sources stays in the L1 cache.
_ROWS, _COLUMNS = 4, 256
# In kernel values: a run of targets is cut at the first, and tasks take about the second.
_RUN_VALUES, _TASK_VALUES = 1 << 20, 1 << 20


class _Runs(NamedTuple):
    """Runs of targets, and for each the pairs from `firsts` to `lasts` that give its sources."""

    starts: Array
    stops: Array
    firsts: Array
    lasts: Array
    bounds: Array


class NearField:
    def __init__(self, boxes: tuple[Boxes, Boxes], pairs: Pairs) -> None:
        targets, self.boxes = boxes
        self.sources = pairs.sources
        firsts = np.flatnonzero(np.diff(pairs.targets, prepend=-1))
        lasts, own = np.append(firsts[1:], len(self.sources)), pairs.targets[firsts]
        widths = np.add.reduceat((self.boxes.stops - self.boxes.starts)[self.sources], firsts)
        steps = np.maximum(_RUN_VALUES // widths, 16)
        counts = -(-(targets.stops - targets.starts)[own] // steps)
        at = np.repeat(np.arange(len(own)), counts)
        starts = targets.starts[own[at]] + steps[at] * ranges(np.zeros_like(counts), counts)[0]
        stops = np.minimum(starts + steps[at], targets.stops[own[at]])
        self.runs = _Runs(starts, stops, firsts[at], lasts[at], targets.bounds[own[at]])
        spent = np.cumsum((stops - starts) * widths[at])
        self.n_values = int(spent[-1])
        self.cuts = np.append(np.unique(spent // _TASK_VALUES, return_index=True)[1], len(at))

    def add_compiled(
        self,
        form: Form,
        manhattan: bool,
        reach: float,
        points: tuple[Array, Array],
        weights: Array,
        out: Array,
        resources: Resources,
    ) -> None:
        """Sources that are out of reach of a whole cube are left out."""
        kernel = (form.link, form.parameters, manhattan, reach if manhattan else reach * reach)

        def task(number: int) -> None:
            ends = self.cuts[number], self.cuts[number + 1]
            _sum(*kernel, *points, self.runs, *ends, self.sources, self.boxes, weights, out)

        resources.run(task, len(self.cuts) - 1)

    def add_encoded(
        self, rows: Encoding, columns: Encoding, weights: Array, out: Array, resources: Resources
    ) -> None:
        """For any kernel, from encodings in the trees' order."""

        def task(number: int) -> None:
            for run in range(*self.cuts[number : number + 2]):
                cubes = self.sources[self.runs.firsts[run] : self.runs.lasts[run]]
                starts = self.boxes.starts[cubes]
                ids = ranges(starts, self.boxes.stops[cubes] - starts)[0]
                part = slice(self.runs.starts[run], self.runs.stops[run])
                with np.errstate(over="ignore", invalid="ignore"):
                    out[:, part] += columns.take(ids).scorer(weights[:, ids].T)(rows.take(part)).T

        (resources if rows.threaded else resources.serial()).run(task, len(self.cuts) - 1)


@jit
def _sum(
    link: int,
    parameters: Array,
    manhattan: bool,
    limit: float,
    targets: Array,
    sources: Array,
    runs: _Runs,
    first: int,
    last: int,
    cubes: Array,
    boxes: Boxes,
    weights: Array,
    out: Array,
) -> None:
    """Collect each run's sources side by side, and sum over them whenever they fill a tile."""
    near, ids = np.zeros((3 + weights.shape[0], _COLUMNS)), np.empty(_COLUMNS, np.intp)
    tile = np.empty((_ROWS, _COLUMNS))
    for run in range(first, last):
        x0, y0, z0 = runs.bounds[run, 0], runs.bounds[run, 1], runs.bounds[run, 2]
        x1, y1, z1 = runs.bounds[run, 3], runs.bounds[run, 4], runs.bounds[run, 5]
        pair, j, stop = runs.firsts[run], 0, 0
        while j < stop or pair < runs.lasts[run]:
            count = 0
            while count < _COLUMNS and (j < stop or pair < runs.lasts[run]):
                if j == stop:
                    j, stop = boxes.starts[cubes[pair]], boxes.stops[cubes[pair]]
                    pair += 1
                end = min(stop, j + _COLUMNS - count)
                for at in range(j, end):
                    x, y = element(sources, 3 * at), element(sources, 3 * at + 1)
                    z = element(sources, 3 * at + 2)
                    x = x - simd.minimum(simd.maximum(x, x0), x1)
                    y = y - simd.minimum(simd.maximum(y, y0), y1)
                    z = z - simd.minimum(simd.maximum(z, z0), z1)
                    ids[np.uintp(count)] = at
                    count += (
                        abs(x) + abs(y) + abs(z) if manhattan else x * x + y * y + z * z
                    ) <= limit
                j = end
            # The last source stands in past the end, with no weight, so that values stay finite.
            for at in range(-(-count // simd.DOUBLE_LANES) * simd.DOUBLE_LANES):
                source = ids[min(at, count - 1)]
                for k in range(3):
                    near[k, at] = element(sources, 3 * source + k)
                for output in range(weights.shape[0]):
                    near[3 + output, at] = weights[output, source] if at < count else 0.0
            for top in range(runs.starts[run], runs.stops[run] if count else 0, _ROWS):
                height = min(_ROWS, runs.stops[run] - top)
                for row in range(height):
                    x, y, z = targets[top + row, 0], targets[top + row, 1], targets[top + row, 2]
                    for at in range(0, count, simd.DOUBLE_LANES):
                        u, v = simd.load(near, at) - x, simd.load(near, _COLUMNS + at) - y
                        w = simd.load(near, 2 * _COLUMNS + at) - z
                        if manhattan:
                            total = magnitude(u) + magnitude(v) + magnitude(w)
                        else:
                            total = fma(w, w, fma(v, v, u * u))
                        simd.store(tile, row * _COLUMNS + at, total)
                apply_link(link, parameters, tile, height, count)
                for row in range(height):
                    for output in range(weights.shape[0]):
                        total = simd.splat(tile, 0.0)
                        for at in range(0, count, simd.DOUBLE_LANES):
                            weight = simd.load(near, (3 + output) * _COLUMNS + at)
                            total = fma(simd.load(tile, row * _COLUMNS + at), weight, total)
                        out[output, top + row] += simd.total(total)
