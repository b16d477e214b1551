"""Tiles of neighbouring rows, each with a box and a ball around it.

A point is compared with a tile's bounds first. That tells whether it is near enough to matter, and
adds up the features that are the same throughout the tile, such as most of a one-hot code.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian._arrays import element, fma, maximum, minimum, simd
from gramian._gram.loops import DECAY, DenseIndex, Term, add_term, apply_link
from gramian._gram.nearby.strips import BATCH, GROUP, TILE, Scratch, empty_panels
from gramian._runtime import Array, Resources, borrowing, helper


class Points(NamedTuple):
    size: int
    packed: Array  # as in a `DenseIndex`
    reach: Array  # the sum of terms past which each is left out; padded with -1

    @classmethod
    def of(cls, rows: Array, reaches: Array | float) -> "Points":
        padded = np.full(simd.padded(len(rows)), -1, rows.dtype)
        with np.errstate(over="ignore"):
            padded[: len(rows)] = reaches
        return cls(len(rows), DenseIndex(rows).panels, padded)


class Tiles(NamedTuple):
    """Boxes are those of the tiles, and then of the groups.

    Under a Gaussian kernel, a small tile holds its rows as offsets from its centre, in units that
    make the kernel 2**−‖x − y‖². Inner products, at half the work, are then as good as subtraction.
    """

    lows: Array  # (boxes, features)
    highs: Array
    features: Array  # (boxes, features): those that vary in the box, and then the rest
    n_varying: Array
    panels: Array  # (tiles, features, TILE), for the varying features. Offsets are doubled.
    radii: Array  # the largest offset, or -1 for a tile that holds its rows as they are
    centres: Array  # (tiles, features), for the varying features
    norms: Array  # (tiles, TILE): minus the squared offsets
    unit: float

    @classmethod
    def of(
        cls, points: Array, rows: Array, unit: float, largest_radius: float, resources: Resources
    ) -> "Tiles":
        panels, norms = empty_panels(len(rows), points)
        n_tiles, n_features, _ = panels.shape
        n_groups, dtype = -(-n_tiles // GROUP), points.dtype
        boxes = (n_tiles + n_groups, n_features)
        tiles = cls(
            np.empty(boxes, dtype),
            np.empty(boxes, dtype),
            np.empty(boxes, np.int64),
            np.empty(boxes[0], np.int64),
            panels,
            np.empty(n_tiles),
            np.empty((n_tiles, n_features), dtype),
            norms,
            float(dtype.type(unit)),
        )

        def task(groups: slice) -> None:
            _fill(points, rows, largest_radius, tiles, groups.start, groups.stop, np.empty(TILE))

        resources.split(task, n_groups, GROUP * TILE * n_features, 2.0, 1)
        return tiles


@helper
def _list_features(tiles: Tiles, box: int) -> None:
    count, n_features = 0, tiles.lows.shape[1]
    for k in range(n_features):
        varies = tiles.lows[box, k] < tiles.highs[box, k]
        tiles.features[box, count if varies else n_features - 1 - (k - count)] = k
        count += varies
    tiles.n_varying[box] = count


@borrowing
def _fill(
    points: Array,
    rows: Array,
    largest_radius: float,
    tiles: Tiles,
    first_group: int,
    last_group: int,
    squares: Array,
) -> None:
    """Past the end, the last row stands in."""
    lows, highs, features, n_varying, panels, radii, centres, norms, unit = tiles
    n_tiles, n_features = panels.shape[0], points.shape[1]
    for tile in range(first_group * GROUP, min(last_group * GROUP, n_tiles)):
        for at in range(TILE):
            start = rows[min(tile * TILE + at, rows.size - 1)] * n_features
            for k in range(n_features):
                panels[tile, k, at] = element(points, start + k)
            squares[at] = 0.0
        group = n_tiles + tile // GROUP
        for k in range(n_features):
            start = (tile * n_features + k) * TILE
            least = most = simd.load(panels, start)
            for at in range(start, start + TILE, simd.lanes(panels)):
                least = minimum(least, simd.load(panels, at))
                most = maximum(most, simd.load(panels, at))
            low, high = simd.smallest(least), simd.largest(most)
            lows[tile, k], highs[tile, k] = low, high
            lows[group, k] = minimum(low, lows[group, k]) if tile % GROUP else low
            highs[group, k] = maximum(high, highs[group, k]) if tile % GROUP else high
        _list_features(tiles, tile)
        if (tile + 1) % GROUP == 0 or tile + 1 == n_tiles:
            _list_features(tiles, group)

        for k in range(n_varying[tile]):
            source, total = (tile * n_features + features[tile, k]) * TILE, simd.splat(panels, 0.0)
            for at in range(0, TILE, simd.lanes(panels)):
                values = simd.load(panels, source + at)
                simd.store(panels, (tile * n_features + k) * TILE + at, values)
                total = simd.fma(values, 1 / TILE, total)
            centres[tile, k] = centre = simd.total(total)
            for at in range(TILE):
                offset = (panels[tile, k, at] - centre) * unit
                squares[at] += offset * offset
        largest = 0.0
        for at in range(TILE):
            largest = max(largest, squares[at])
            norms[tile, at] = -squares[at]
        radii[tile] = np.sqrt(largest) if np.sqrt(largest) <= largest_radius else -1.0
        for k in range(n_varying[tile] if radii[tile] >= 0 else 0):
            centre = centres[tile, k]
            for at in range(TILE):
                panels[tile, k, at] = (panels[tile, k, at] - centre) * (2 * unit)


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
def reach_group(
    term: Term, tiles: Tiles, group: int, points: Points, first: int, scratch: Scratch
) -> int:
    box, count = tiles.panels.shape[0] + group, 0
    for at in range(first, min(first + BATCH, points.size), simd.lanes(points.packed)):
        least = _to_box(term, tiles, box, 0, points.packed, at)
        scratch.vectors[count] = at
        count += simd.largest(_room(points, at, least)) >= 0
    return count


@borrowing
def reach_tile(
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
def fill_strip(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Tiles,
    tile: int,
    points: Points,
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
