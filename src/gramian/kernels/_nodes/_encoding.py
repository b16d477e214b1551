"""Nodes as samples.

A row of f(L) costs as much for one entry as for all of them, and a product with f(L) as much as
one row. So rows are kept once computed, and blocks are computed from their shorter side.

A model keeps its columns from call to call, so the work takes the threads that the rows came with.
"""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gramian._arrays import Ids, add_rows, gather, read_only
from gramian._gram import Encoding, Fill, Score
from gramian._runtime import Array, Resources
from gramian.kernels._nodes._filters import Filter

# The most kernel values to keep: 512 MB, which holds those among 8,192 nodes.
_TABLE_VALUES = 1 << 26
_BATCH_VALUES = 1 << 22


class Pool:
    """The nodes that were encoded together, and the rows among them that are known so far."""

    def __init__(
        self, nodes: Array, make_filter: Callable[[], Filter], resources: Resources
    ) -> None:
        self.nodes, self._make_filter, self.resources = nodes, make_filter, resources
        self._lock = threading.Lock()

    # Nodes that are only scored need none of these three.
    @cached_property
    def filter(self) -> Filter:
        return self._make_filter().using(self.resources)

    @cached_property
    def numbering(self) -> tuple[Array, Array]:
        """The distinct nodes, and each sample's place among them."""
        return np.unique(self.nodes, return_inverse=True)

    @cached_property
    def _known(self) -> Array:
        return np.zeros(len(self.numbering[0]), bool)

    @property
    def has_table(self) -> bool:
        return len(self.numbering[0]) ** 2 <= _TABLE_VALUES

    def missing(self, places: Array) -> Array:
        return np.unique(places[~self._known[places]])

    def table(self, places: Array) -> Array:
        """The values among the distinct nodes, of which at least these rows are filled in."""
        distinct = self.numbering[0]
        with self._lock:
            if not self._known.any():
                # Pages cost nothing until they are written.
                self._values = np.empty((len(distinct), len(distinct)))
            missing, step = self.missing(places), _BATCH_VALUES // max(len(distinct), 1)
            for start in range(0, len(missing), step):
                some = missing[start : start + step]
                rows = np.empty((len(some), len(distinct)))
                self.filter.rows(distinct[some], distinct, rows)
                self._values[some], self._known[some] = rows, True
            return read_only(self._values)


@dataclass(eq=False)
class Nodes(Encoding):
    """The samples at `positions` in a pool."""

    kernel: object
    pool: Pool
    positions: Array

    # The work is in the filter, which has threads of its own and wants many rows at once.
    cost = 1.0
    threaded = trusted = False
    collapses = True

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, ids: Ids) -> Self:
        return replace(self, positions=self.positions[ids])

    @property
    def nodes(self) -> Array:
        return self.pool.nodes[self.positions]

    @property
    def places(self) -> Array:
        return self.pool.numbering[1][self.positions]

    def diag(self) -> Array:
        if self.pool.has_table:
            places = self.places
            return self.pool.table(places)[places, places]
        distinct, repeats = np.unique(self.nodes, return_inverse=True)
        return self.pool.filter.diagonal(distinct)[repeats]

    def index(self) -> Fill:
        pool, nodes = self.pool, self.nodes
        ahead: weakref.WeakKeyDictionary[Pool, tuple[int, Array]] = weakref.WeakKeyDictionary()

        def fill(rows: Nodes, out: Array) -> None:
            if rows.pool is pool and pool.has_table:
                left, right = rows.places, self.places
                if len(pool.missing(left)) <= len(pool.missing(right)):
                    gather(pool.table(left), left, right, out)
                else:
                    out[...] = pool.table(right)[np.ix_(right, left)].T
                return
            # Callers walk through a pool in slices. Where the columns are the shorter side, one
            # pass over them serves as many of the coming rows as there is room for.
            first, last = rows.positions.min(), rows.positions.max()
            start, values = ahead.get(rows.pool, (0, np.empty((0, 0))))
            if first < start or last >= start + len(values):
                coming = rows.pool.nodes[first : first + _TABLE_VALUES // (2 * max(len(nodes), 1))]
                matrix = pool.filter.using(rows.pool.resources)
                if len(coming) <= max(last - first, len(nodes)):
                    out[...] = matrix.block(rows.nodes, nodes)
                    return
                start, values = ahead[rows.pool] = first, matrix.block(coming, nodes)
            out[...] = values[rows.positions - start]

        return fill

    def scorer(self, weights: Array) -> Score:
        pool, nodes, matrix = self.pool, self.nodes, self.pool.filter
        among_pool = None
        if pool.has_table and not len(pool.missing(places := self.places)):
            # This is a round of training, and the rows of its working set are at hand.
            table = pool.table(places)
            among_pool = np.zeros((weights.shape[1], len(table)))
            for sums, column in zip(among_pool, weights.T, strict=True):
                add_rows(table, places, column.copy(), sums, 0, len(sums))
        # A fitted model keeps `score`, which must not keep the table alive.
        home = weakref.ref(pool)
        lock, everywhere = threading.Lock(), None

        def score(rows: Nodes) -> Array:
            nonlocal everywhere
            if among_pool is not None and rows.pool is home():
                return among_pool.T[rows.places]
            with lock:
                if everywhere is None:
                    sources = np.zeros((len(matrix.laplacian), weights.shape[1]))
                    np.add.at(sources, nodes, weights)
                    everywhere = matrix.using(rows.pool.resources).times(sources)
            return everywhere[rows.nodes]

        return score
