"""The compiled loops: which points reach a tile, their values on it, and the two ways to sum them.

A point is compared with a tile's bounds first. That tells whether it is near enough to matter, and
adds up the features that are the same throughout the tile, such as most of a one-hot code.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import element, fma, maximum, minimum, simd
from gramian._gram.forms import DECAY, IDENTITY, Term, add_term, apply_link
from gramian._gram.nearby.layout import GROUP, TILE, Tiles
from gramian._runtime import Array, borrowing, helper

# So many points at a time stay in the cache, and so many rows of their values.
_BATCH = 256
_STRIP = 32
# Float32 adds up only so many values before float64 takes over.
_RUN = 16


class Points(NamedTuple):
    size: int
    packed: Array  # as in a `DenseIndex`
    reach: Array  # the sum of terms past which each is left out; padded with -1


class Scratch(NamedTuple):
    vectors: Array  # where the vectors of points start that reach the group
    chosen: Array  # the points that reach the tile
    starts: Array  # where in `moved` each starts
    constants: Array  # what each adds to all its sums
    moved: Array  # vectors of points' varying features, as the tile holds its own
    lanes: Array
    values: Array  # (_STRIP, TILE)

    @classmethod
    def of(cls, tiles: Tiles) -> "Scratch":
        room = _BATCH + simd.MAX_LANES
        ends = np.cumsum([room, room * tiles.lows.shape[1], 2 * simd.MAX_LANES, _STRIP * TILE])
        numbers = np.split(simd.aligned_zeros(ends[-1], tiles.lows.dtype), ends[:-1])
        vectors, chosen, starts = np.zeros((3, room), np.int64)
        constants, moved, lanes, values = numbers
        return cls(vectors, chosen, starts, constants, moved, lanes, values.reshape(-1, TILE))


@helper
def _to_box(term: Term, tiles: Tiles, box: int, first: int, packed: Array, at: int) -> Any:
    """The least sums between a vector of points and the box, over its features from `first` on."""
    lanes, n_features = simd.lanes(packed), tiles.lows.shape[1]
    start, total = box * n_features, simd.splat(packed, 0.0)
    for place in range(start + first, start + n_features):
        k = element(tiles.features, place)
        x = simd.load(packed, at * n_features + k * lanes)
        low, high = element(tiles.lows, start + k), element(tiles.highs, start + k)
        total = add_term(term, total, x, minimum(maximum(x, low), high))
    return total


@helper
def _room(points: Points, at: int, least: Any) -> Any:
    """Negative for the points that are out of reach. An infinite reach holds an infinite sum."""
    return simd.where_greater(least, simd.load(points.reach, at), -1.0, 1.0)


@borrowing
def _reach_group(
    term: Term, tiles: Tiles, group: int, points: Points, first: int, vectors: Array
) -> int:
    box, count = tiles.panels.shape[0] + group, 0
    for at in range(first, min(first + _BATCH, points.size), simd.lanes(points.packed)):
        least = _to_box(term, tiles, box, 0, points.packed, at)
        vectors[count] = at
        count += simd.largest(_room(points, at, least)) >= 0
    return count


@borrowing
def _reach_tile(
    term: Term, tiles: Tiles, tile: int, points: Points, n_vectors: int, scratch: Scratch
) -> int:
    packed, n_varying, n_features = points.packed, tiles.n_varying[tile], tiles.lows.shape[1]
    lanes, radius, unit = simd.lanes(packed), tiles.radii[tile], tiles.unit
    count = start = 0
    for vector in range(n_vectors):
        at = element(scratch.vectors, vector)
        least = constant = _to_box(term, tiles, tile, n_varying, packed, at)
        norm = simd.splat(packed, 0.0)
        for k in range(n_varying):
            feature = element(tiles.features, tile * n_features + k)
            x = simd.load(packed, at * n_features + feature * lanes)
            if radius >= 0:
                x = (x - element(tiles.centres, tile * n_features + k)) * unit
                norm = fma(x, x, norm)
            simd.store(scratch.moved, start + k * lanes, x)
        if radius >= 0:
            outside = maximum(simd.sqrt(norm) - radius, 0.0) * (1 / unit)
            least = fma(outside, outside, constant)
            constant = constant * -(unit * unit) - norm
        else:
            least = _to_box(term, tiles, tile, 0, packed, at)
        room = _room(points, at, least)
        if simd.largest(room) >= 0:
            simd.store(scratch.lanes, 0, room)
            simd.store(scratch.lanes, lanes, constant)
            for lane in range(lanes):
                place = np.uintp(count)
                scratch.chosen[place], scratch.starts[place] = at + lane, start + lane
                scratch.constants[place] = element(scratch.lanes, lanes + lane)
                count += element(scratch.lanes, lane) >= 0
            start += n_varying * lanes
    # The loops take four points at a time. The first stands in, with the weight of the padding.
    for at in range(count, count + 3):
        scratch.chosen[at], scratch.starts[at] = points.size, scratch.starts[0]
        scratch.constants[at] = scratch.constants[0]
    return count


@borrowing
def _fill_strip(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Tiles,
    tile: int,
    first: int,
    height: int,
    scratch: Scratch,
) -> None:
    """The values of the chosen points from `first` on, or for `DECAY` their binary logarithms."""
    panels, starts, constants, moved = (
        tiles.panels,
        scratch.starts,
        scratch.constants,
        scratch.moved,
    )
    values, lanes, n_varying = scratch.values, simd.lanes(moved), tiles.n_varying[tile]
    panel, offsets = tile * panels.shape[1] * TILE, tiles.radii[tile] >= 0
    factor = -tiles.unit * tiles.unit if link == DECAY else 1.0
    for row in range(0, height, 4):
        at = first + row
        x0, x1 = element(starts, at), element(starts, at + 1)
        x2, x3 = element(starts, at + 2), element(starts, at + 3)
        for column in range(0, TILE, lanes):
            s0 = simd.splat(moved, element(constants, at))
            s1 = simd.splat(moved, element(constants, at + 1))
            s2 = simd.splat(moved, element(constants, at + 2))
            s3 = simd.splat(moved, element(constants, at + 3))
            if offsets:
                y = simd.load(tiles.norms, tile * TILE + column)
                s0, s1, s2, s3 = s0 + y, s1 + y, s2 + y, s3 + y
                for k in range(n_varying):
                    y = simd.load(panels, panel + k * TILE + column)
                    s0 = fma(y, element(moved, x0 + k * lanes), s0)
                    s1 = fma(y, element(moved, x1 + k * lanes), s1)
                    s2 = fma(y, element(moved, x2 + k * lanes), s2)
                    s3 = fma(y, element(moved, x3 + k * lanes), s3)
            else:
                for k in range(n_varying):
                    y = simd.load(panels, panel + k * TILE + column)
                    s0 = add_term(term, s0, element(moved, x0 + k * lanes), y)
                    s1 = add_term(term, s1, element(moved, x1 + k * lanes), y)
                    s2 = add_term(term, s2, element(moved, x2 + k * lanes), y)
                    s3 = add_term(term, s3, element(moved, x3 + k * lanes), y)
                s0, s1, s2, s3 = s0 * factor, s1 * factor, s2 * factor, s3 * factor
            simd.store(values, row * TILE + column, s0)
            simd.store(values, (row + 1) * TILE + column, s1)
            simd.store(values, (row + 2) * TILE + column, s2)
            simd.store(values, (row + 3) * TILE + column, s3)
    if link != DECAY:
        apply_link(link, parameters, values, (height + 3) // 4 * 4, TILE)


@helper
def _four(values: Array, at: int, step: int) -> Any:
    a, b = simd.load(values, at), simd.load(values, at + step)
    return a, b, simd.load(values, at + 2 * step), simd.load(values, at + 3 * step)


@borrowing
def _raise(values: Array, height: int) -> None:
    lanes = simd.lanes(values)
    for at in range(0, height * TILE, 4 * lanes):
        a, b, c, d = simd.powers_of_two(_four(values, at, lanes))
        simd.store(values, at, a)
        simd.store(values, at + lanes, b)
        simd.store(values, at + 2 * lanes, c)
        simd.store(values, at + 3 * lanes, d)


@borrowing
def _add_strip(
    link: int, weights: Array, first: int, height: int, scratch: Scratch, out: Array, start: int
) -> None:
    values, chosen, lanes = scratch.values, scratch.chosen, simd.lanes(weights)
    for column in range(0, TILE, lanes):
        for run in range(0, height, _RUN):
            total = simd.splat(values, 0.0)
            for row in range(run, min(run + _RUN, height), 4):
                four, at = _four(values, row * TILE + column, TILE), first + row
                a, b, c, d = simd.powers_of_two(four) if link == DECAY else four
                total = fma(a, element(weights, element(chosen, at)), total)
                total = fma(b, element(weights, element(chosen, at + 1)), total)
                total = fma(c, element(weights, element(chosen, at + 2)), total)
                total = fma(d, element(weights, element(chosen, at + 3)), total)
            simd.store(scratch.lanes, 0, total)
            for at in range(0, lanes, simd.DOUBLE_LANES):
                to = start + column + at
                simd.store(out, to, simd.load(out, to) + simd.load_double(scratch.lanes, at))


@borrowing
def scatter(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Tiles,
    start: int,
    stop: int,
    points: Points,
    weights: Array,
    scratch: Scratch,
    out: Array,
) -> int:
    """Add Σ_j weights[j] k(row, point j) to `out`, for the rows of tiles `start` to `stop`.

    The weights end with a 0. Returns the number of values that it computed.
    """
    n_computed = 0
    for group in range(start // GROUP, (stop + GROUP - 1) // GROUP):
        for batch in range(0, points.size, _BATCH):
            n_vectors = _reach_group(term, tiles, group, points, batch, scratch.vectors)
            for tile in range(max(start, group * GROUP), min(stop, (group + 1) * GROUP)):
                count = _reach_tile(term, tiles, tile, points, n_vectors, scratch)
                n_computed += count * TILE
                for first in range(0, count, _STRIP):
                    height = min(_STRIP, count - first)
                    _fill_strip(term, link, parameters, tiles, tile, first, height, scratch)
                    _add_strip(link, weights, first, height, scratch, out, tile * TILE)
    return n_computed


@borrowing
def fill(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Tiles,
    points: Points,
    linked: bool,
    scratch: Scratch,
    out: Array,
) -> None:
    """Set `out[point, row]` to the kernel's value, or if not `linked` to a measure of distance.

    Every point must reach every tile. The measure's magnitude grows with the distance.
    """
    values, lanes = scratch.values, simd.lanes(out)
    for batch in range(0, points.size, _BATCH):
        n_vectors = (min(_BATCH, points.size - batch) + lanes - 1) // lanes
        for vector in range(n_vectors):
            scratch.vectors[vector] = batch + vector * lanes
        for tile in range(tiles.panels.shape[0]):
            count = _reach_tile(term, tiles, tile, points, n_vectors, scratch)
            width = min(TILE, out.shape[1] - tile * TILE)
            whole = width - width % lanes
            for first in range(0, count, _STRIP):
                height = min(_STRIP, count - first)
                last = link if linked or link == DECAY else IDENTITY
                _fill_strip(term, last, parameters, tiles, tile, first, height, scratch)
                if linked and link == DECAY:
                    _raise(values, height)
                for row in range(height):
                    start = element(scratch.chosen, first + row) * out.shape[1] + tile * TILE
                    for at in range(0, whole, lanes):
                        simd.store(out, start + at, simd.load(values, row * TILE + at))
                    for at in range(whole, width):
                        out[scratch.chosen[first + row], tile * TILE + at] = values[row, at]


@borrowing
def gather(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Tiles,
    weights: Array,
    points: Points,
    scratch: Scratch,
    out: Array,
) -> None:
    """Add Σ_j weights[o, j] k(point, row j) to `out[point, o]`, in float64.

    A point's sum doesn't depend on the other points.
    """
    values, n_tiles, lanes = scratch.values, tiles.panels.shape[0], simd.lanes(weights)
    for batch in range(0, points.size, _BATCH):
        for group in range((n_tiles + GROUP - 1) // GROUP):
            n_vectors = _reach_group(term, tiles, group, points, batch, scratch.vectors)
            for tile in range(group * GROUP, min(n_tiles, (group + 1) * GROUP)):
                count = _reach_tile(term, tiles, tile, points, n_vectors, scratch)
                for first in range(0, count, _STRIP):
                    height = min(_STRIP, count - first)
                    _fill_strip(term, link, parameters, tiles, tile, first, height, scratch)
                    if link == DECAY:
                        _raise(values, height)
                    for row in range(height):
                        point = np.uintp(element(scratch.chosen, first + row))
                        for output in range(weights.shape[0]):
                            source = output * weights.shape[1] + tile * TILE
                            total = simd.splat(values, 0.0)
                            for at in range(0, TILE, lanes):
                                value = simd.load(values, row * TILE + at)
                                total = fma(value, simd.load(weights, source + at), total)
                            out[point, output] += simd.total(total)
