"""Which samples to learn from: near ones, in the kernel's own distance."""

import numpy as np

from gramian._gram import Encoding, diagonal, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.process.likelihood import BLOCK_ROWS, Block

_N_SCORED, _GOLDEN = 92, (5**0.5 - 1) / 2
_ANCHORS_AT_ONCE, _PAIRS_AT_ONCE = 16, 32
_N_MARKS, _NO_DIFFERENCE = 8, 1e-13


def nearest(values: Array, halves: Array, count: int) -> Array:
    """For rows of k(x, y), and k(y, y) / 2, the positions of the nearest y, in no order."""
    if values.shape[-1] <= count:
        return np.broadcast_to(np.arange(values.shape[-1]), values.shape)
    return np.argpartition(halves - values, count, axis=-1)[..., :count]


def neighbourhoods(
    samples: Encoding, order: Array, n_spread: int, n_dense: int, resources: Resources
) -> list[Block]:
    """Blocks as in Vecchia's likelihood, which scores samples given the nearest earlier ones.

    Early in a random `order` the neighbours are far apart, and show how the function varies at
    large. So many blocks are `spread` over all densities, and so many are typical of the order.
    """
    size, samples = len(order), samples.take(order)
    dense = BLOCK_ROWS + (size - BLOCK_ROWS) * (np.arange(n_dense) + 0.5) / max(n_dense, 1)
    stops = np.concatenate([np.geomspace(BLOCK_ROWS, size, n_spread), dense]).round().astype(int)
    # Each block begins the order at another place, or all the thinned ones would share their rows.
    anchors = (np.arange(len(stops)) * _GOLDEN % 1 * size).astype(np.intp)
    halves, blocks = diagonal(samples) / 2, []
    for top in range(0, len(stops), _ANCHORS_AT_ONCE):
        part = slice(top, top + _ANCHORS_AT_ONCE)
        values = evaluate.matrix(samples.take(anchors[part]), samples, resources)
        for anchor, stop, row in zip(anchors[part], stops[part], values, strict=True):
            ids = (anchor + np.arange(stop)) % size
            if stop == BLOCK_ROWS:
                blocks.append(Block(order[ids]))
                continue
            ids = ids[nearest(row[ids], halves[ids], BLOCK_ROWS)]
            ids = ids[np.lexsort((ids, halves[ids] - row[ids]))]
            # The scored samples are inside, with given ones around and among them.
            scored = np.arange(0, 2 * _N_SCORED, 2)
            ids = np.append(np.delete(ids, scored), ids[scored])
            blocks.append(Block(order[ids], BLOCK_ROWS - _N_SCORED))
    return blocks


def without_copies(samples: Encoding, targets: Array, resources: Resources) -> Array:
    """The rows, less those that repeat another's sample and targets, unless most do.

    Taken as new measurements, a few copied rows would prove that there is no noise at all. If equal
    samples have different targets too, the equal targets are chance, and all stay.
    """
    size = len(samples)
    some = samples.take(np.linspace(0, size - 1, _N_MARKS).astype(np.intp))
    values = evaluate.matrix(samples, some, resources)
    marks = np.einsum("ij,j->i", values, np.sqrt(np.arange(2, _N_MARKS + 2)))
    order = np.lexsort((*targets.T, marks))
    pairs = np.column_stack([order[:-1], order[1:]])[np.diff(marks[order]) == 0]
    own, copies = diagonal(samples), []
    for top in range(0, len(pairs), _PAIRS_AT_ONCE):
        # Samples that are far from the marking ones have equal marks without being equal.
        first, second = pairs[top : top + _PAIRS_AT_ONCE].T
        shared = evaluate.matrix(samples.take(first), samples.take(second), resources).diagonal()
        equal = own[first] + own[second] - 2 * shared <= _NO_DIFFERENCE * own[first]
        if (targets[first[equal]] != targets[second[equal]]).any():
            return np.arange(size)
        copies += second[equal].tolist()
    return np.delete(np.arange(size), copies if 2 * len(copies) <= size else [])
