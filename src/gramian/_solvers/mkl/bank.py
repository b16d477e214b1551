"""Several kernels on the same samples, within one memory budget."""

from collections.abc import Callable, Sequence

import numpy as np

from gramian._arrays import add_rows, read_only
from gramian._gram import Encoding, Fill, LazyGram, Matrix, WeightedSum, evaluate, kernel_spread
from gramian._runtime import SERIAL, Array, Resources

# In nanoseconds: with less work than this for each kernel, threads would only wait for the GIL.
_SHORTEST_TASK = 1e5
_STACK_BYTES = 1 << 24
_CHUNK_ENTRIES = 1 << 17
# A kernel gets a cache of its own rows if it makes up this share of the cost.
_LEADING = 0.25
_STRIP_ROWS = 500
_MOST_STRIPS = 16
# Below this share of the mean diagonal, a variance is rounding.
_NO_VARIANCE = 1e-13


class Bank:
    """The kernels `scales[j] * parts[j]`.

    The budget goes to the costliest kernels first: as whole matrices while those fit, which all
    pairs of classes and all passes then share, and then as a cache with room for all rows in
    float32. The rest, and up to half unless they all fit, is for the rows of the weighted sum.
    """

    def __init__(self, parts: Sequence[Encoding], cache_bytes: float, resources: Resources) -> None:
        self.resources = resources
        self.size = len(parts[0])
        self.scales = np.ones(len(parts))
        self.dtype: type = np.float64
        matrix_bytes = 8.0 * self.size**2
        all_fit = matrix_bytes * sum(map(LazyGram.is_worth_caching, parts)) <= cache_bytes
        self.spare_bytes = 0.0 if all_fit else min(cache_bytes / 2, matrix_bytes)
        cache_bytes -= self.spare_bytes
        grams, total_cost = {}, sum(part.cost for part in parts)
        for j in sorted(range(len(parts)), key=lambda j: -parts[j].cost):
            part, share = parts[j], 0.0
            if LazyGram.is_worth_caching(part) and matrix_bytes <= cache_bytes:
                part = Matrix.of(part.kernel, evaluate.training_matrix(part, resources))
                cache_bytes -= matrix_bytes
            elif LazyGram.is_worth_caching(part) and matrix_bytes / 2 <= cache_bytes:
                share = cache_bytes if part.cost >= _LEADING * total_cost else 0.0
                cache_bytes -= share
            grams[j] = LazyGram(part, resources.with_cache(share))
        self.spare_bytes += cache_bytes
        self.grams = [grams[j] for j in range(len(parts))]
        self.diagonals = np.array([gram.diag() for gram in self.grams])

    def __len__(self) -> int:
        return len(self.scales)

    def release(self) -> None:
        """Free the kernel values. Only the scales and the diagonals remain."""
        self.grams = []

    def _for_each(self, task: Callable[[int], None], kernels: Array, n_values: int) -> None:
        """Call `task` on each position in `kernels`: side by side, or each on all the threads."""
        parts = [self.grams[j].exact for j in kernels]
        costs = [part.cost for part in parts]
        worthwhile = n_values * sum(costs) > _SHORTEST_TASK * len(parts)
        even = sum(costs) >= 2 * self.resources.n_threads * max(costs, default=0)
        side_by_side = worthwhile and even and all(part.threaded for part in parts)
        (self.resources if side_by_side else SERIAL).run(task, len(parts))

    def variances(self, weights: Array) -> Array:
        """Each part's variance in feature space: its mean diagonal less its mean value."""
        shares = weights / weights.sum()
        means = np.zeros(len(self))

        def task(j: int) -> None:
            means[j] = _mean(self.grams[j].exact, shares, self.resources)

        self._for_each(task, np.arange(len(self)), self.size**2)
        variances = (self.diagonals * shares).sum(axis=1) - means
        return np.where(np.abs(variances) > _NO_VARIANCE * np.abs(means), variances, 0.0)

    def use_single(self, allowed_error: float) -> None:
        """Move all the kernels to float32, or none."""
        for gram, scale in zip(self.grams, self.scales, strict=True):
            if scale:
                gram.use_single(allowed_error / scale)
                if not gram.error:
                    return self.use_double()
        self.dtype = np.float32

    def use_double(self) -> None:
        for gram in self.grams:
            gram.use_double()
        self.dtype = np.float64

    def error(self, weights: Array) -> float:
        """The typical error that float32 adds to a value of the weighted sum."""
        return float((weights * self.scales * [gram.error for gram in self.grams]).sum())

    def block(self, weights: Array, ids: Array, out: Array) -> None:
        """Set `out` to the weighted sum's block. The terms are added in order, in float64."""
        factors = weights * self.scales
        live = np.flatnonzero(factors)
        depth = max(min(_STACK_BYTES // out.nbytes, len(live)), 1)
        stack: Array = np.empty((depth, *out.shape), self.dtype)
        total = np.zeros(out.size)
        terms = read_only(stack.reshape(depth, -1))

        def add(kernels: Array) -> None:
            self._for_each(
                lambda at: self.grams[kernels[at]].block(ids, stack[at]), kernels, out.size
            )
            slots, scaled = np.arange(len(kernels)), factors[kernels]

            def task(part: slice) -> None:
                add_rows(terms, slots, scaled, total, part.start, part.stop)

            # Short stretches of the total stay in the cache while the terms go by.
            self.resources.split(task, out.size, 16 * len(kernels), 0.02, 16)

        for start in range(0, len(live), depth):
            add(live[start : start + depth])
        out[...] = total.reshape(out.shape)

    def encoded_sum(self, weights: Array, ids: Array | None) -> Encoding:
        factors = weights * self.scales
        parts = [self.grams[j].samples for j in np.flatnonzero(factors)]
        parts = parts if ids is None else [part.take(ids) for part in parts]
        return _Sum([part.kernel for part in parts], parts, factors[factors > 0].tolist())

    def held_sum(self, weights: Array, ids: Array | None) -> LazyGram | None:
        """The weighted sum with a cache of its own, unless it would bypass a kernel's cache."""
        if any(self.grams[j].resources.cache_bytes for j in np.flatnonzero(weights * self.scales)):
            return None
        resources = self.resources.with_cache(self.spare_bytes)
        return LazyGram(self.encoded_sum(weights, ids), resources, self.dtype)

    def add_products(self, kernels: Array, ids: Array | None, changes: Array, out: Array) -> None:
        """out[j] += K_j[ids][:, ids] @ changes for these kernels. None means all the samples."""
        moved = np.flatnonzero(changes)
        if not len(moved):
            return
        columns, values = moved if ids is None else ids[moved], changes[moved]

        def task(at: int) -> None:
            gram = self.grams[j := kernels[at]]
            if ids is None:
                sums = gram.product(columns, values)
            elif gram.caches_all:
                sums = gram.product(columns, values)[ids]
            else:
                sums = gram.product(columns, values, ids)
            out[j] += self.scales[j] * sums

        self._for_each(task, kernels, len(moved) * len(changes))


class _Sum(WeightedSum):
    """Computes its terms in the precision asked for, a few rows at a time."""

    def index(self) -> Fill:
        fills, factors = [part.index() for part in self.parts], np.array(self.factors)[:, None]
        first, step = np.zeros(1, np.intp), max(_CHUNK_ENTRIES // len(self) // 6, 1) * 6

        def fill(rows: _Sum, out: Array) -> None:
            for start in range(0, len(rows), step):
                chunk = out[start : start + step]
                total, term = np.zeros(chunk.size), read_only(chunk.reshape(1, -1))
                for factor, fill_part, part in zip(factors, fills, rows.parts, strict=True):
                    fill_part(part.take(slice(start, start + step)), chunk)
                    add_rows(term, first, factor, total, 0, chunk.size)
                chunk[...] = total.reshape(chunk.shape)

        return fill


class Mixture:
    """The `GramOperator` of a bank's weighted sum, on the samples `ids`, or with None on all."""

    # The bank looks after the precision and the caches, which all machines share.
    savings = None

    def __init__(self, bank: Bank, weights: Array, ids: Array | None) -> None:
        self.bank, self.weights, self.ids, self.dtype = bank, weights, ids, bank.dtype
        self.positions = np.arange(bank.size) if ids is None else ids

    def __len__(self) -> int:
        return len(self.positions)

    def diag(self) -> Array:
        return ((self.weights * self.bank.scales) @ self.bank.diagonals)[self.positions]

    def block(self, ids: Array, out: Array) -> None:
        self.bank.block(self.weights, self.positions[ids], out)

    def product(self, ids: Array, weights: Array, rows: Array | None = None) -> Array:
        sums, changes = np.zeros((len(self.bank), len(self))), np.bincount(ids, weights, len(self))
        self.bank.add_products(np.flatnonzero(self.weights), self.ids, changes, sums)
        return np.einsum("j,ji->i", self.weights, sums if rows is None else sums[:, rows])

    @property
    def spread(self) -> float:
        return kernel_spread(self.bank.encoded_sum(self.weights, self.ids))


def _mean(samples: Encoding, shares: Array, resources: Resources) -> float:
    """sharesᵀ K shares, from strips that start at the diagonal."""
    n_strips = 1 if samples.collapses else min(len(samples) // _STRIP_ROWS + 1, _MOST_STRIPS)
    step = -(-len(samples) // n_strips)
    total = 0.0
    for start in range(0, len(samples), step):
        strip, rest = slice(start, start + step), slice(start, None)
        expansion = evaluate.Expansion(samples.take(strip), shares[strip, None])
        terms = expansion(samples.take(rest), resources)[:, 0] * shares[rest]
        total += terms[:step].sum() + 2 * terms[step:].sum()
    return total
