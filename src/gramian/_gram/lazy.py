"""The lazy Gram matrix: all that a solver sees of a kernel and its training data."""

from functools import cached_property

import numpy as np

from gramian._arrays import gather
from gramian._gram.cache import RowCache
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion, check_finite, check_symmetric, fill_block
from gramian._gram.units import kernel_spread
from gramian._runtime import Array, Resources

# Below this cost in nanoseconds, computing a value again is quicker than storing and reading it.
_CACHE_COST = 1.5
# A cache of fewer rows is flushed by one round of a solver.
_FEWEST_ROWS = 256
# Float32 has room for kernel values, and for the sums behind them, well inside these bounds.
_SINGLE_RANGE = (1e-20, 1e20)


class LazyGram:
    """The Gram matrix of `samples`, in blocks and products, using about `cache_bytes` of memory.

    It starts in float64. `use_single` and `use_double` switch the precision of kernel values;
    sums over them are float64 either way.
    """

    def __init__(self, samples: Encoding, resources: Resources) -> None:
        self.exact = samples
        self.cache_bytes = resources.cache_bytes
        self.resources = resources
        self._symmetric = samples.threaded
        self._single_failed = False
        self._switch(samples, np.float64, 0.0)

    def __len__(self) -> int:
        return len(self.exact)

    @cached_property
    def spread(self) -> float:
        """How much the kernel's values typically differ."""
        return kernel_spread(self.exact)

    def _switch(self, samples: Encoding, dtype: type, error: float) -> None:
        self._samples, self.dtype = samples, dtype
        self.error = error
        """The typical absolute error that float32 adds to a kernel value, or 0."""
        self._focus: Array | None = None
        self._columns = samples
        self._cache: RowCache | None = None

    def use_single(self, allowed_error: float) -> None:
        """Move to float32 if its error is allowed, unless it has proved too coarse before."""
        if self.error or self._single_failed:
            return
        samples, relative_error = self.exact.single()
        scale = float(np.abs(check_finite(self.exact.diag(), self.exact.kernel)).max())
        if _SINGLE_RANGE[0] < scale < _SINGLE_RANGE[1] and scale * relative_error <= allowed_error:
            self._switch(samples, np.float32, scale * relative_error)
        else:
            self._single_failed = True

    def use_double(self) -> None:
        self._single_failed = True
        if self.error:
            self._switch(self.exact, np.float64, 0.0)

    @staticmethod
    def is_worth_caching(samples: Encoding) -> bool:
        return samples.cost >= _CACHE_COST

    def _capacity(self, n_columns: int) -> int:
        """How many rows of this length to cache."""
        if not self.is_worth_caching(self._samples):
            return 0
        capacity = int(
            min(self.cache_bytes / (n_columns * np.dtype(self.dtype).itemsize), n_columns)
        )
        # Products with a kernel that collapses are cheap, so only its blocks gain from a cache.
        fewest = n_columns if self._samples.collapses else min(_FEWEST_ROWS, n_columns)
        return capacity if capacity >= fewest else 0

    @property
    def caches_all(self) -> bool:
        """Whether no value need be computed twice, so that a narrower focus would gain nothing."""
        return self._capacity(len(self)) == len(self)

    def focus(self, ids: Array | None) -> None:
        """Limit `block` and `product` to these samples, ascending, or with None to all."""
        if ids is not None or self._focus is not None:
            self._focus = ids
            self._columns = self._samples if ids is None else self._samples.take(ids)
            self._cache = None

    def _row_cache(self) -> RowCache | None:
        if self._cache is None and (capacity := self._capacity(len(self._columns))):
            self._cache = RowCache(
                self._samples, self._columns, capacity, self.dtype, self.resources
            )
        return self._cache

    def block(self, ids: Array, out: Array) -> None:
        """Set `out` to K[ids][:, ids]."""
        cache = self._row_cache()
        missing = np.ones(len(ids), bool)
        if cache is not None:
            complete = len(cache.owners) == len(self._columns)
            slots = cache.fetch(ids) if complete else cache.slots[ids]
            columns = ids if self._focus is None else np.searchsorted(self._focus, ids)
            gather(cache.values, slots, columns, out)
            missing = slots < 0
        if missing.all():
            samples = self._samples.take(ids)
            fill_block(samples.index(), samples, out, self.resources)
        elif missing.any():
            rows = self._samples.take(ids[missing])
            rest = np.empty((len(rows), len(ids)), out.dtype)
            out[missing] = fill_block(self._samples.take(ids).index(), rows, rest, self.resources)
        if not self._symmetric:
            check_symmetric(out, self.exact.kernel)
            self._symmetric = True

    def product(self, ids: Array, weights: Array) -> Array:
        """K[focus][:, ids] @ weights"""
        if (cache := self._row_cache()) is not None:
            return cache.product(ids, weights)
        return self._expand(self._samples, ids, weights, self._columns)

    def product_at(self, rows: Array, ids: Array, weights: Array, exact: bool = False) -> Array:
        """K[rows][:, ids] @ weights, whatever the focus, and in float64 if `exact`."""
        samples = self.exact if exact else self._samples
        return self._expand(samples, ids, weights, samples.take(rows))

    def _expand(self, samples: Encoding, ids: Array, weights: Array, rows: Encoding) -> Array:
        return Expansion(samples.take(ids), weights[:, None])(rows, self.resources)[:, 0]
