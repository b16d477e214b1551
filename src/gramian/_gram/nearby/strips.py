"""What the two layouts of tiles share: their sizes, and the room for a strip of values."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._runtime import Array

TILE = 64
"""Rows to a tile: a whole number of vectors on every processor."""
GROUP = 16
"""Tiles to a group, which rules out most points before its tiles are tried."""
BATCH = 256
"""So many points at a time stay in the cache."""
STRIP = 32
"""So many points' values on a tile are computed before they are used."""


class Scratch(NamedTuple):
    vectors: Array  # where the vectors of points start that reach the group
    chosen: Array  # the points that reach the tile
    starts: Array  # where in `moved` each starts
    constants: Array  # what each adds to all its sums
    moved: Array  # vectors of points' varying features, as the tile holds its own
    lanes: Array
    values: Array  # (STRIP, TILE)

    @classmethod
    def of(cls, panels: Array) -> "Scratch":
        room, size = BATCH + simd.MAX_LANES, STRIP * TILE
        moved = size + 2 * simd.MAX_LANES + room
        numbers = simd.aligned_zeros(moved + room * panels.shape[1], panels.dtype)
        indices = np.zeros(3 * room, np.int64)
        return cls(
            indices[:room],
            indices[room:-room],
            indices[-room:],
            numbers[moved - room : moved],
            numbers[moved:],
            numbers[size : moved - room],
            numbers[:size].reshape(STRIP, TILE),
        )


def empty_panels(n_rows: int, points: Array) -> tuple[Array, Array]:
    """Room for each tile's features, and for its norms."""
    n_tiles, n_features = -(-n_rows // TILE), points.shape[1]
    panels = simd.aligned_zeros(n_tiles * n_features * TILE, points.dtype)
    norms = simd.aligned_zeros(n_tiles * TILE, points.dtype)
    return panels.reshape(n_tiles, n_features, TILE), norms.reshape(n_tiles, TILE)
