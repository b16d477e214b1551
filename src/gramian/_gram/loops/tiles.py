"""The last step of a tile of kernel values, taken while the tile is still in the cache."""

from typing import NamedTuple

from gramian._arrays import simd
from gramian._gram.loops.forms import apply_link
from gramian._runtime import Array, jit


class Sink(NamedTuple):
    """Where linked values go: into `block`, or, if there are weights, summed into `scores`."""

    link: int
    parameters: Array
    block: Array  # (rows, columns), in the precision of the data
    weights: Array  # (outputs, columns padded with zeros), float64
    scores: Array  # (rows, outputs), float64


@jit
def drain(sink: Sink, tile: Array, top: int, height: int, left: int, width: int) -> None:
    """Link `tile[:height, :width]` and deliver it as the entries from (top, left) on."""
    link, parameters, block, weights, scores = sink
    step = simd.lanes(tile)
    apply_link(link, parameters, tile, height, width)
    for row in range(height):
        start = row * tile.shape[1]
        if weights.shape[0] == 0:
            target = (top + row) * block.shape[1] + left
            whole = width - width % step
            for at in range(0, whole, step):
                simd.store(block, target + at, simd.load(tile, start + at))
            for at in range(whole, width):
                block[top + row, left + at] = tile[row, at]
        for output in range(weights.shape[0]):
            source = output * weights.shape[1] + left
            total = simd.splat(weights, 0.0)
            for at in range(0, width, simd.DOUBLE_LANES):
                value = simd.load_double(tile, start + at)
                total = simd.fma(value, simd.load(weights, source + at), total)
            scores[top + row, output] += simd.total(total)
