"""Sequences side by side, so that a dynamic programme runs on a vector of them at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import Ragged, ranges, simd
from gramian._runtime import Array, stop_if_cancelled

LANES = simd.DOUBLE_LANES
PADDING = -1
# A compiled call returns after about this many vector steps, so that Ctrl-C is noticed.
_LONGEST_CALL = 2e7


class Panel(NamedTuple):
    ids: Array
    codes: Array
    """(position, lane), as floats, with `PADDING` after a sequence's end."""


def panels(codes: Ragged) -> list[Panel]:
    """Group the sequences by length, to waste little on padding."""
    order, out = codes.lengths.argsort(kind="stable"), []
    for stop in range(len(order), 0, -LANES):
        ids = order[max(stop - LANES, 0) : stop]
        own = codes.take(ids)
        grid = zeros(int(own.lengths[-1]))
        grid.fill(PADDING)
        grid[ranges(np.zeros_like(ids), own.lengths)[0], own.owners()] = own.items
        out.append(Panel(ids, grid))
    return out


def zeros(n_vectors: int) -> Array:
    return simd.aligned_zeros(n_vectors * LANES, np.float64).reshape(n_vectors, LANES)


def stretches(n_symbols: int, steps_each: int) -> Iterator[tuple[int, int]]:
    """Cut the symbols of some rows into the ranges that one compiled call should take."""
    step = int(_LONGEST_CALL / (steps_each + 1)) + 1
    for start in range(0, n_symbols, step):
        stop_if_cancelled()
        yield start, min(start + step, n_symbols)
