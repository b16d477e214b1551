"""Rows in tiles of neighbours, each with a box and a ball around it."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import element, maximum, minimum, simd
from gramian._runtime import Array, Resources, borrowing, helper

TILE = 64
"""Rows to a tile: a whole number of vectors on every processor."""
GROUP = 16
"""Tiles to a group, whose box rules out most points before the tiles' own bounds are tried."""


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
        n_tiles, n_features = math.ceil(len(rows) / TILE), points.shape[1]
        n_groups, dtype = math.ceil(n_tiles / GROUP), points.dtype
        boxes = (n_tiles + n_groups, n_features)
        tiles = cls(
            np.empty(boxes, dtype),
            np.empty(boxes, dtype),
            np.empty(boxes, np.int64),
            np.empty(boxes[0], np.int64),
            simd.aligned_zeros(n_tiles * n_features * TILE, dtype).reshape(-1, n_features, TILE),
            np.empty(n_tiles),
            np.empty((n_tiles, n_features), dtype),
            simd.aligned_zeros(n_tiles * TILE, dtype).reshape(-1, TILE),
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
