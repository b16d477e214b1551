"""The normalised Laplacian of a sparse graph, and its products with a few vectors at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from gramian._arrays import LINE, Rows, element, load_line, prefetch, simd, zero_line
from gramian._runtime import Array, Resources, jit

# A band of rows with this many entries repays a call from Python, and stays in the L2 cache.
_BAND_ENTRIES = 1 << 18
# Asking for a neighbour this many entries early hides the wait for main memory, which is most of
# a product's time on a graph of a million nodes.
_AHEAD = 128


class Laplacian:
    """L = I − S, where S is D^(−1/2) W D^(−1/2) with a loop at each isolated node.

    The eigenvalues of L lie in [0, 2]. `roots` is the diagonal of D^(1/2), and 1 where that is 0.
    `rows` holds S. A row's indices may repeat, and come in any order.
    """

    def __init__(self, rows: Rows, roots: Array) -> None:
        self.rows, self.roots = rows, roots

    @classmethod
    def of(cls, values: Array, columns: Array, offsets: Array) -> Self:
        """Take over the float64, int32 and int64 CSR arrays of a symmetric, positive W."""
        if len(isolated := np.flatnonzero(np.diff(offsets) == 0)):
            columns = np.insert(columns, offsets[isolated], isolated)
            values = np.insert(values, offsets[isolated], 1.0)
            offsets = offsets + np.searchsorted(isolated, np.arange(len(offsets)))
        with np.errstate(over="ignore"):
            roots = np.sqrt(np.add.reduceat(values, offsets[:-1]))
        if not np.isfinite(roots).all():
            raise ValueError("The sum of a node's edge weights overflows. Scale the weights.")
        rows = Rows(values, columns, offsets, len(roots), 0.0)
        _scale(rows, 1 / roots)
        return cls(rows, roots)

    @classmethod
    def of_matrix(cls, W: sp.csr_array) -> Self:
        return cls.of(np.array(W.data), W.indices.astype(np.int32), W.indptr.astype(np.int64))

    def __len__(self) -> int:
        return len(self.roots)

    def to_scipy(self) -> sp.csr_array:
        """S, on the same arrays."""
        values, columns, offsets, size, _ = self.rows
        offsets = offsets.astype(sp.get_index_dtype(maxval=len(columns)))
        return sp.csr_array((values, columns, offsets), (size, size))

    @cached_property
    def components(self) -> Array:
        """The number of each node's connected component."""
        matrix = self.to_scipy()
        if len(self) and len(breadth_first_order(matrix, 0, return_predecessors=False)) == len(
            self
        ):
            return np.zeros(len(self), np.int32)
        # Strong components need no transpose, but SciPy's search for them can't bear repeats.
        strong = matrix.has_canonical_format
        return connected_components(matrix, connection="strong" if strong else "weak")[1]

    @cached_property
    def eigenpairs(self) -> tuple[Array, Array]:
        """All eigenvalues of L, ascending, and its eigenvectors as columns."""
        values, vectors = np.linalg.eigh(np.eye(len(self)) - self.to_scipy().toarray())
        # A function such as the pseudo-inverse has to tell these from the others.
        values[: self.components.max() + 1] = 0
        return values.clip(0, 2), vectors

    def around(self, sources: Array, radius: int) -> tuple["Laplacian", Array] | None:
        """The rows and columns of the nodes within `radius` steps, unless they are too many.

        Also gives each node's number among them, or -1. The distinct `sources` come first.
        """
        numbers = np.full(len(self), -1, np.int32)
        queue = np.empty(max(len(self) // 4, len(sources)), np.int32)
        if (size := _search(self.rows, sources, radius, numbers, queue)) < 0:
            return None
        nodes = queue[:size]
        room = int((self.rows.indptr[nodes + 1] - self.rows.indptr[nodes]).sum())
        part = Rows(
            np.empty(room), np.empty(room, np.int32), np.zeros(size + 1, np.int64), size, 0.0
        )
        _restrict(self.rows, nodes, numbers, part)
        return Laplacian(part, self.roots[nodes]), numbers


class Bands:
    """A Laplacian's rows, cut up for threads to work on arrays of `width` columns.

    The cuts don't depend on the number of threads, so neither do sums that are taken by band.
    """

    def __init__(self, laplacian: Laplacian, width: int, resources: Resources) -> None:
        offsets = laplacian.rows.indptr
        work = offsets * (1 + width // LINE) + np.arange(len(offsets)) * width
        cuts = np.searchsorted(work, np.arange(0, work[-1], _BAND_ENTRIES))
        self.cuts: list[int] = np.unique(np.append(cuts, len(laplacian))).tolist()
        self.resources = resources

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def run(self, task: Callable[[int, int, int], None]) -> None:
        """Call `task(number, top, bottom)` for each band."""
        cuts = self.cuts
        self.resources.run(lambda band: task(band, cuts[band], cuts[band + 1]), len(self))


@jit
def multiply(rows: Rows, x: Array, out: Array, top: int, bottom: int) -> None:
    """out[top:bottom] = rows[top:bottom] @ x, for C-contiguous 2-D arrays."""
    offsets, columns, values = rows.indptr, rows.indices, rows.values
    width, final = x.shape[1], columns.size - 1
    whole = width - width % LINE
    if width == 1:
        for i in range(top, bottom):
            a = 0.0
            for at in range(element(offsets, i), element(offsets, i + 1)):
                prefetch(x, np.intp(element(columns, min(at + _AHEAD, final))))
                a += element(values, at) * element(x, np.intp(element(columns, at)))
            out[i, 0] = a
        return
    for i in range(top, bottom):
        start, stop = element(offsets, i), element(offsets, i + 1)
        for left in range(0, whole, LINE):
            sums = zero_line()
            for at in range(start, stop):
                prefetch(x, element(columns, min(at + _AHEAD, final)) * width + left)
                neighbour = load_line(x, element(columns, at) * width + left)
                sums = simd.fma(neighbour, element(values, at), sums)
            simd.store(out, i * width + left, sums)
        for first in range(whole, width, 4):
            # Repeating the last column spares a loop for each narrower width.
            last = width - 1
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a = b = c = d = 0.0
            for at in range(start, stop):
                prefetch(x, element(columns, min(at + _AHEAD, final)) * width + first)
                row, value = element(columns, at) * width, element(values, at)
                a += value * element(x, row + first)
                b += value * element(x, row + second)
                c += value * element(x, row + third)
                d += value * element(x, row + fourth)
            out[i, first], out[i, second], out[i, third], out[i, fourth] = a, b, c, d


@jit
def _scale(rows: Rows, scales: Array) -> None:
    offsets, columns, values = rows.indptr, rows.indices, rows.values
    for i in range(scales.size):
        for at in range(offsets[i], offsets[i + 1]):
            prefetch(scales, np.intp(columns[min(at + _AHEAD, columns.size - 1)]))
            values[at] = values[at] * scales[i] * scales[columns[at]]


@jit
def _search(rows: Rows, sources: Array, radius: int, numbers: Array, queue: Array) -> int:
    """Number the nodes breadth first. Return how many there are, or -1 if `queue` is too short."""
    offsets, columns = rows.indptr, rows.indices
    for k in range(sources.size):
        queue[k], numbers[sources[k]] = sources[k], k
    done, size = 0, sources.size
    for _ in range(radius):
        if done == size:
            break
        level, done = done, size
        for k in range(level, done):
            for at in range(offsets[queue[k]], offsets[queue[k] + 1]):
                if numbers[columns[at]] < 0:
                    if size == queue.size:
                        return -1
                    queue[size], numbers[columns[at]] = columns[at], size
                    size += 1
    return size


@jit
def _restrict(rows: Rows, nodes: Array, numbers: Array, part: Rows) -> None:
    size = 0
    for k in range(nodes.size):
        for at in range(rows.indptr[nodes[k]], rows.indptr[nodes[k] + 1]):
            if numbers[rows.indices[at]] >= 0:
                part.indices[size], part.values[size] = numbers[rows.indices[at]], rows.values[at]
                size += 1
        part.indptr[k + 1] = size
