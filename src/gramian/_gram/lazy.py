"""The Gram matrix of an encoding, computed as it is asked for."""

from functools import cached_property

import numpy as np

from gramian._arrays import gather
from gramian._gram.cache import LastBlock, RowCache
from gramian._gram.encoding import SINGLE_RANGE, Encoding
from gramian._gram.evaluate import Expansion, check_symmetric, diagonal, fill_block
from gramian._gram.features import explicit_features
from gramian._gram.nearby import NearGram
from gramian._gram.operator import Savings
from gramian._gram.triangle import TriangleCache, product_for_few
from gramian._gram.units import kernel_spread
from gramian._runtime import Array, Resources

# Below this cost in nanoseconds, computing a value again is quicker than storing and reading it.
_CACHE_COST = 1.5
# A cache of fewer rows is flushed by one round of a solver.
_FEWEST_ROWS = 256
# In nanoseconds: on a matrix that takes less, the triangle's bookkeeping costs more than it saves.
_TRIANGLE_WORK = 1e8


class LazyGram:
    """The `GramOperator` of `samples`, with its `Savings`, within the cache of `resources`.

    It starts in float64, and a solver may change that. With `dtype`, it stays in that precision.
    """

    def __init__(self, samples: Encoding, resources: Resources, dtype: type | None = None) -> None:
        self.exact, self.resources = samples, resources
        self._symmetric = samples.trusted
        self._settled = self._fixed = dtype is not None
        self._switch(samples, dtype or np.float64, 0.0)

    def __len__(self) -> int:
        return len(self.exact)

    def diag(self) -> Array:
        return diagonal(self.exact)

    @cached_property
    def spread(self) -> float:
        return kernel_spread(self.exact)

    @property
    def savings(self) -> Savings:
        return self

    def _switch(self, samples: Encoding, dtype: type, error: float) -> None:
        self.samples = samples
        """In the present precision."""
        self.dtype, self.error = dtype, error
        self._focus: Array | None = None
        self._columns = samples
        self._cache: RowCache | None = None
        vars(self).pop("_triangle", None)

    @cached_property
    def _triangle(self) -> TriangleCache | None:
        """For long rows, this takes the place of the row cache."""
        if len(self) ** 2 * self.samples.cost < _TRIANGLE_WORK:
            return None
        return TriangleCache.of(self.samples, self.dtype, self.resources)

    @cached_property
    def _last_block(self) -> LastBlock | None:
        """Where products are cheap and values dear, this takes the place of the row cache."""
        samples = self.exact
        return LastBlock(samples, self.resources) if samples.sweeps and samples.collapses else None

    @property
    def has_dear_blocks(self) -> bool:
        return self._last_block is not None

    @property
    def has_dear_rounds(self) -> bool:
        return self._triangle is not None

    def use_single(self, allowed_error: float) -> None:
        if self.error or self._settled:
            return
        samples, relative_error = self.exact.single()
        scale = float(np.abs(self.diag()).max())
        if SINGLE_RANGE[0] < scale < SINGLE_RANGE[1] and scale * relative_error <= allowed_error:
            self._switch(samples, np.float32, scale * relative_error)
        else:
            self._settled = True

    def use_double(self) -> None:
        self._settled = True
        if self.error:
            self._switch(self.exact, np.float64, 0.0)

    def features(self, most: int) -> Array | None:
        return explicit_features(self.exact, most, self.resources)

    def near(self) -> NearGram | None:
        # A caller that has fixed the precision adds these values to others.
        return None if self._fixed else NearGram.of(self.exact, self.resources)

    @staticmethod
    def is_worth_caching(samples: Encoding) -> bool:
        return samples.cost >= _CACHE_COST

    def _capacity(self, n_columns: int) -> int:
        """How many rows of this length to cache."""
        if self.has_dear_blocks or not self.is_worth_caching(self.samples):
            return 0
        capacity = int(
            min(self.resources.cache_bytes / (n_columns * np.dtype(self.dtype).itemsize), n_columns)
        )
        # Products with a kernel that collapses are cheap, so only its blocks gain from a cache.
        fewest = n_columns if self.samples.collapses else min(_FEWEST_ROWS, n_columns)
        return capacity if capacity >= fewest else 0

    @property
    def caches_all(self) -> bool:
        if self._triangle is not None:
            # It keeps what it holds through a narrower focus, and reads less of it.
            return False
        return self._capacity(len(self)) == len(self)

    def focus(self, rows: Array | None) -> None:
        if self._last_block is not None:
            self._last_block.focus(rows)
        if self._triangle is not None:
            self._triangle.focus(rows)
        elif rows is not None or self._focus is not None:
            self._focus = rows
            self._columns = self.samples if rows is None else self.samples.take(rows)
            self._cache = None

    def _row_cache(self) -> RowCache | None:
        if self._cache is None and (capacity := self._capacity(len(self._columns))):
            self._cache = RowCache(
                self.samples, self._columns, capacity, self.dtype, self.resources
            )
        return self._cache

    def block(self, ids: Array, out: Array) -> None:
        if self._triangle is not None:
            return self._triangle.block(ids, out)
        if self._last_block is not None:
            return np.copyto(out, self._last_block.block(ids))
        cache = self._row_cache()
        missing = np.ones(len(ids), bool)
        if cache is not None:
            complete = len(cache.owners) == len(self._columns)
            slots = cache.fetch(ids) if complete else cache.slots[ids]
            columns = ids if self._focus is None else np.searchsorted(self._focus, ids)
            gather(cache.values, slots, columns, out)
            missing = slots < 0
        if missing.all():
            samples = self.samples.take(ids)
            fill_block(samples.index(), samples, out, self.resources)
        elif missing.any():
            rows = self.samples.take(ids[missing])
            rest = np.empty((len(rows), len(ids)), out.dtype)
            out[missing] = fill_block(self.samples.take(ids).index(), rows, rest, self.resources)
        if not self._symmetric:
            check_symmetric(out, self.exact.kernel)
            self._symmetric = True

    def product(self, ids: Array, weights: Array, rows: Array | None = None) -> Array:
        if self._triangle is not None:
            return self._triangle.product(ids, weights, rows)
        if self._last_block and (held := self._last_block.product(ids, weights, rows)) is not None:
            return held
        if rows is not self._focus:
            some = self.samples if rows is None else self.samples.take(rows)
            return self._expand(self.samples, ids, weights, some)
        if (cache := self._row_cache()) is not None:
            return cache.product(ids, weights)
        return self._expand(self.samples, ids, weights, self._columns)

    def exact_product(self, ids: Array, weights: Array, rows: Array) -> Array:
        if self._triangle is not None and len(rows) <= _FEWEST_ROWS:
            few, many = self.exact.take(rows), self.exact.take(ids)
            return product_for_few(few, many, weights, self.resources)
        return self._expand(self.exact, ids, weights, self.exact.take(rows))

    def _expand(self, samples: Encoding, ids: Array, weights: Array, rows: Encoding) -> Array:
        expansion = Expansion(samples.take(ids), weights[:, None], n_rows=len(rows))
        return expansion(rows, self.resources)[:, 0]
