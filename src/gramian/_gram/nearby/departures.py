"""Tiles for a Gaussian kernel on rows that depart from the usual row in few features.

One-hot codes and sparse counts are such. A value costs a step for each of a point's departures.
Nothing is skipped, and distances come from inner products, so the rows must be near the usual one.
Departures are in units that make the kernel 2**−‖x − y‖².
"""

from typing import NamedTuple

import numpy as np

from gramian._arrays import element, fma, simd
from gramian._gram.loops import Term
from gramian._gram.nearby.strips import BATCH, TILE, Scratch, empty_panels
from gramian._runtime import Array, Resources, borrowing


class Departures(NamedTuple):
    size: int
    starts: Array
    places: Array  # in a tile's panel
    values: Array
    norms: Array  # minus the squared departures

    @classmethod
    def of(cls, rows: Array, usual: Array, unit: float) -> "Departures":
        room = np.count_nonzero(rows != usual) + 1
        starts, places = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int64)
        points = cls(len(rows), starts, places, np.empty(room, rows.dtype), np.empty(len(rows)))
        _list(rows, usual, unit, points)
        return points


class PlainTiles(NamedTuple):
    panels: Array  # (tiles, features, TILE): twice the departures
    norms: Array

    @classmethod
    def of(
        cls, points: Array, rows: Array, usual: Array, unit: float, resources: Resources
    ) -> "PlainTiles":
        tiles = cls(*empty_panels(len(rows), points))

        def task(part: slice) -> None:
            _lay_out(points, rows, usual, unit, part.start, part.stop, tiles)

        resources.split(task, len(rows), points.shape[1], 1.0, TILE)
        return tiles


@borrowing
def _list(rows: Array, usual: Array, unit: float, points: Departures) -> None:
    count = 0
    for i in range(rows.shape[0]):
        for k in range(usual.size):
            at = np.uintp(count)
            points.places[at], points.values[at] = k * TILE, (rows[i, k] - usual[k]) * unit
            count += rows[i, k] != usual[k]
        norm = 0.0
        for listed in range(points.starts[i], count):
            norm -= np.float64(points.values[listed]) * points.values[listed]
        points.starts[i + 1], points.norms[i] = count, norm


@borrowing
def _lay_out(
    points: Array, rows: Array, usual: Array, unit: float, start: int, stop: int, tiles: PlainTiles
) -> None:
    for i in range(start, stop):
        tile, at, norm = np.uintp(i // TILE), np.uintp(i % TILE), 0.0
        for k in range(usual.size):
            value = (element(points, rows[i] * usual.size + k) - usual[k]) * unit
            tiles.panels[tile, k, at] = 2 * value
            norm -= value * value
        tiles.norms[tile, at] = norm


@borrowing
def reach_group(
    term: Term, tiles: PlainTiles, group: int, points: Departures, first: int, scratch: Scratch
) -> int:
    count = min(BATCH, points.size - first)
    for at in range(count + 3):
        scratch.chosen[at] = first + at if at < count else points.size
    return count


@borrowing
def reach_tile(
    term: Term, tiles: PlainTiles, tile: int, points: Departures, count: int, scratch: Scratch
) -> int:
    return count


@borrowing
def fill_strip(
    term: Term,
    link: int,
    parameters: Array,
    tiles: PlainTiles,
    tile: int,
    points: Departures,
    first: int,
    height: int,
    scratch: Scratch,
) -> None:
    (panels, norms), values = tiles, scratch.values
    lanes = simd.lanes(panels)
    # With AVX-512, a tile has fewer than four vectors.
    for column in range(0, TILE, 4 * lanes):
        panel, own = tile * panels.shape[1] * TILE + column, tile * TILE + column
        for row in range(height):
            point = element(scratch.chosen, first + row)
            norm = element(points.norms, point)
            s0 = s1 = s2 = s3 = simd.load(norms, own) + norm
            if lanes < TILE:
                s1 = simd.load(norms, own + lanes) + norm
            if 2 * lanes < TILE:
                s2 = simd.load(norms, own + 2 * lanes) + norm
                s3 = simd.load(norms, own + 3 * lanes) + norm
            for at in range(element(points.starts, point), element(points.starts, point + 1)):
                start, x = panel + element(points.places, at), element(points.values, at)
                s0 = fma(simd.load(panels, start), x, s0)
                if lanes < TILE:
                    s1 = fma(simd.load(panels, start + lanes), x, s1)
                if 2 * lanes < TILE:
                    s2 = fma(simd.load(panels, start + 2 * lanes), x, s2)
                    s3 = fma(simd.load(panels, start + 3 * lanes), x, s3)
            simd.store(values, row * TILE + column, s0)
            if lanes < TILE:
                simd.store(values, row * TILE + column + lanes, s1)
            if 2 * lanes < TILE:
                simd.store(values, row * TILE + column + 2 * lanes, s2)
                simd.store(values, row * TILE + column + 3 * lanes, s3)
