"""Loops over tiles and points, for either layout: two ways to sum values, and one to keep them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from gramian._arrays import element, fma, simd
from gramian._gram.loops import DECAY, IDENTITY, Term
from gramian._gram.nearby import boxes, departures
from gramian._gram.nearby.strips import BATCH, GROUP, STRIP, TILE, Scratch
from gramian._runtime import INLINE_OPTIONS, Array, borrowing, helper

Layout = boxes.Tiles | departures.PlainTiles
AnyPoints = boxes.Points | departures.Departures

# Float32 adds up only so many values before float64 takes over.
_RUN = 16


def _by_layout(name: str) -> Callable[..., Any]:
    """A function for compiled code that calls its namesake in the module of the tiles' layout."""

    def step(*arguments: Any) -> Any:
        raise TypeError("This function exists in compiled code only.")

    def choose(*arguments: Any) -> Any:
        plain = any(
            getattr(each, "instance_class", None) is departures.PlainTiles for each in arguments
        )
        chosen = getattr(departures if plain else boxes, name)

        def call(*arguments: Any) -> Any:
            return chosen(*arguments)

        # numba names machine code after its function, and cached code is linked by that name.
        call.__qualname__ = f"call_{name}"
        return call

    overload(step, jit_options={**INLINE_OPTIONS, "_nrt": False})(choose)
    return step


_reach_group, _reach_tile, _fill_strip = map(
    _by_layout, ("reach_group", "reach_tile", "fill_strip")
)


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
    tiles: Layout,
    start: int,
    stop: int,
    points: AnyPoints,
    weights: Array,
    scratch: Scratch,
    out: Array,
) -> int:
    """Add Σ_j weights[j] k(row, point j) to `out`, for the rows of tiles `start` to `stop`.

    The weights end with a 0. Returns the number of values that it computed.
    """
    n_computed = 0
    for group in range(start // GROUP, (stop + GROUP - 1) // GROUP):
        for batch in range(0, points.size, BATCH):
            n_near = _reach_group(term, tiles, group, points, batch, scratch)
            for tile in range(max(start, group * GROUP), min(stop, (group + 1) * GROUP)):
                count = _reach_tile(term, tiles, tile, points, n_near, scratch)
                n_computed += count * TILE
                for first in range(0, count, STRIP):
                    height = min(STRIP, count - first)
                    _fill_strip(term, link, parameters, tiles, tile, points, first, height, scratch)
                    _add_strip(link, weights, first, height, scratch, out, tile * TILE)
    return n_computed


@borrowing
def fill(
    term: Term,
    link: int,
    parameters: Array,
    tiles: Layout,
    points: AnyPoints,
    linked: bool,
    scratch: Scratch,
    out: Array,
) -> None:
    """Set `out[point, row]` to the kernel's value, or if not `linked` to a measure of distance.

    Every point must reach every tile. The measure's magnitude grows with the distance.
    """
    values, lanes = scratch.values, simd.lanes(out)
    for batch in range(0, points.size, BATCH):
        n_near = _reach_group(term, tiles, 0, points, batch, scratch)
        for tile in range(tiles.panels.shape[0]):
            count = _reach_tile(term, tiles, tile, points, n_near, scratch)
            width = min(TILE, out.shape[1] - tile * TILE)
            whole = width - width % lanes
            for first in range(0, count, STRIP):
                height = min(STRIP, count - first)
                last = link if linked or link == DECAY else IDENTITY
                _fill_strip(term, last, parameters, tiles, tile, points, first, height, scratch)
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
    tiles: Layout,
    weights: Array,
    points: AnyPoints,
    scratch: Scratch,
    out: Array,
) -> None:
    """Add Σ_j weights[o, j] k(point, row j) to `out[point, o]`, in float64.

    A point's sum doesn't depend on the other points.
    """
    values, n_tiles, lanes = scratch.values, tiles.panels.shape[0], simd.lanes(weights)
    for batch in range(0, points.size, BATCH):
        for group in range((n_tiles + GROUP - 1) // GROUP):
            n_near = _reach_group(term, tiles, group, points, batch, scratch)
            for tile in range(group * GROUP, min(n_tiles, (group + 1) * GROUP)):
                count = _reach_tile(term, tiles, tile, points, n_near, scratch)
                for first in range(0, count, STRIP):
                    height = min(STRIP, count - first)
                    _fill_strip(term, link, parameters, tiles, tile, points, first, height, scratch)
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
