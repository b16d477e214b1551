"""A partial Cholesky factor of a Gram matrix, grown a block of pivots at a time."""

import numpy as np
from scipy.linalg import lapack

from gramian._gram import Encoding, Matrix, check_finite, empty_features, evaluate, split_finely
from gramian._linalg import MULTIPLY_ADD_COST, RightFactor, product
from gramian._runtime import SERIAL, Array, Resources, jit

# A residual below this many roundings of k(x, x) is noise, and would be ruinous as a pivot.
_NOISE_ROUNDINGS = 512
CLEARLY_NEGATIVE = 1e-3
"""A residual below minus this share of k(x, x) is more than rounding can explain."""


def rounding(samples: Encoding) -> float:
    """The relative error of kernel values, which is float64's unless they were precomputed."""
    return float(np.finfo(samples.values.dtype if isinstance(samples, Matrix) else float).eps)


def noise_level(samples: Encoding) -> float:
    """The share of k(x, x) below which a residual counts as 0."""
    return min(_NOISE_ROUNDINGS * rounding(samples), 2e-6)


def inverse_transposed(lower: Array) -> Array:
    """L⁻ᵀ, which is upper triangular."""
    if not lower.size:
        return np.empty((0, 0))
    return lapack.dtrtri(np.tril(lower).T, lower=False, overwrite_c=True)[0]


class PartialCholesky:
    """K ≈ F Fᵀ, exact in the rows and columns of the pivots.

    `residual` is the diagonal of K − F Fᵀ, with 0 for what can't be told from 0.
    """

    def __init__(
        self, samples: Encoding, capacity: int, resources: Resources, limit: int | None = None
    ) -> None:
        """There is room for `capacity` columns at first, which doubles as needed up to `limit`."""
        self.samples, self.resources = samples, resources
        self._limit = min(limit or len(samples), len(samples))
        with np.errstate(over="ignore", invalid="ignore"):
            diagonal = check_finite(samples.diag(), samples.kernel)
            self.trace = float(check_finite(np.maximum(diagonal, 0).sum(), samples.kernel))
        self.floor = noise_level(samples) * np.abs(diagonal)
        self.pivots = np.empty(0, np.intp)
        # With a diagonal of zeros there will be no step to reveal that the rest is not zero.
        some = samples.take(slice(0, 64))
        self.indefinite = not self.trace and bool(evaluate.training_matrix(some, resources).any())
        self._negative = -CLEARLY_NEGATIVE * np.abs(diagonal).max(initial=0)
        self._space = empty_features(len(samples), capacity, resources)
        self._set_residual(diagonal.copy())

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Array:
        return self._space[:, : self.rank]

    def _set_residual(self, residual: Array) -> None:
        self.indefinite |= bool((residual < self._negative).any())
        residual[residual <= self.floor] = 0
        self.residual = residual

    def block(self, ids: Array) -> Array:
        """The residual matrix among these samples."""
        block = evaluate.training_matrix(self.samples.take(ids), self.resources)
        rows = self.factor[ids]
        block -= product(rows, rows.T, self.resources)
        return block

    def columns(self, ids: Array) -> Array:
        """These columns of the residual matrix."""
        out = empty_features(len(self.samples), len(ids), self.resources)
        self._residual_columns(ids, None, out)
        return out

    def _residual_columns(self, ids: Array, weights: Array | None, out: Array) -> None:
        """Set `out` to them, times triangular weights if there are any."""
        samples, factor = self.samples, self.factor
        fill = samples.take(ids).index()
        known = RightFactor(-factor[ids].T)
        last = None if weights is None else RightFactor(weights, upper=True)
        values = None
        if not samples.threaded:
            values = evaluate.fill_block(fill, samples, np.empty(out.shape), SERIAL)

        def task(part: slice) -> None:
            if values is not None:
                block = values[part]
            else:
                block = np.empty((part.stop - part.start, len(ids)))
                fill(samples.take(part), block)
            known.multiply(factor[part], check_finite(block, samples.kernel), add=True)
            if last is None:
                out[part] = block
            else:
                last.multiply(block, out[part])

        cost = samples.cost * samples.threaded + MULTIPLY_ADD_COST * (self.rank + len(ids))
        split_finely(task, len(samples), len(ids), cost, self.resources)

    def _reserve(self, count: int) -> Array:
        """Room for more columns."""
        rank, n_samples = self.rank, len(self.samples)
        if rank + count > self._space.shape[1]:
            space = empty_features(
                n_samples, max(rank + count, min(2 * rank, self._limit)), self.resources
            )
            space[:, :rank] = self.factor
            self._space = space
        return self._space[:, rank : rank + count]

    def extend(self, ids: Array, lower: Array, enough: float = 0.0) -> Array:
        """Add pivots, given the Cholesky factor of their residual block; return the new columns.

        The last ones are left out if the residual trace is down to `enough` without them.
        """
        new = self._reserve(len(ids))
        self._residual_columns(ids, _small_inverse_transposed(np.ascontiguousarray(lower)), new)
        # Rounding leaves these a little off, and the map for new samples is built from them.
        new[ids] = lower
        if enough:
            traces = self.residual.sum() - np.cumsum(np.einsum("ij,ij->j", new, new))
            count = min(np.count_nonzero(traces > enough) + 1, len(ids))
            ids, new = ids[:count], new[:, :count]
        return self._record(ids, new)

    def append(self, pivot: int, column: Array) -> Array:
        """Add one pivot whose residual column is at hand; return the new column."""
        new = self._reserve(1)
        new[:, 0] = scaled = column / np.sqrt(self.residual[pivot])
        self._record(np.array([pivot]), scaled[:, None])
        return scaled

    def _record(self, ids: Array, new: Array) -> Array:
        self.pivots = np.concatenate([self.pivots, ids])
        residual = self.residual - np.einsum("ij,ij->i", new, new)
        residual[ids] = 0
        self._set_residual(residual)
        return new

    def discard(self, ids: Array) -> None:
        """Give up samples whose residual has turned out to be noise."""
        self.residual[ids] = 0

    def whitening(self) -> Array:
        """The upper triangular W for which F = K[:, pivots] W."""
        return inverse_transposed(self.factor[self.pivots])


@jit
def _small_inverse_transposed(lower: Array) -> Array:
    """LAPACK would wake the BLAS's threads, which then spin beside ours."""
    size = len(lower)
    upper = np.zeros((size, size))
    for j in range(size):
        upper[j, j] = 1 / lower[j, j]
        for i in range(j + 1, size):
            total = 0.0
            for k in range(j, i):
                total += lower[i, k] * upper[j, k]
            upper[j, i] = -total / lower[i, i]
    return upper


@jit
def eliminate(block: Array, pivot: int, columns: Array, step: int, residual: Array) -> None:
    """Take one step of Cholesky's method within a small block.

    The factor's new column goes into `columns[step]`, and its squares come off `residual`.
    """
    new = columns[step]
    for i in range(new.size):
        new[i] = block[pivot, i]
    for earlier in range(step):
        weight, column = columns[earlier, pivot], columns[earlier]
        for i in range(new.size):
            new[i] -= weight * column[i]
    root = np.sqrt(residual[pivot])
    for i in range(new.size):
        new[i] /= root
        residual[i] -= new[i] * new[i]
    new[pivot], residual[pivot] = root, 0.0


class BlockCholesky:
    """Pivots chosen one by one among a few candidates, before any whole column is computed."""

    def __init__(self, whole: PartialCholesky, ids: Array, most: int) -> None:
        self.whole, self.ids, self.floor = whole, ids, whole.floor[ids]
        self.block = whole.block(ids)
        self.residual = self.block.diagonal().copy()
        self.columns = np.empty((min(most, len(ids)), len(ids)))
        self.chosen: list[int] = []
        whole.discard(ids[self.residual <= self.floor])

    @property
    def is_full(self) -> bool:
        return len(self.chosen) == len(self.columns)

    def choose(self, position: int) -> Array:
        """Make this candidate a pivot, and return its column among the candidates."""
        eliminate(self.block, position, self.columns, len(self.chosen), self.residual)
        self.chosen.append(position)
        return self.columns[len(self.chosen) - 1]

    def commit(self, enough: float = 0.0) -> Array:
        """Extend the whole factor by the chosen pivots, and return its new columns."""
        if not self.chosen:
            return np.empty((len(self.whole.samples), 0))
        lower = np.tril(self.columns[: len(self.chosen), self.chosen].T)
        return self.whole.extend(self.ids[self.chosen], lower, enough)
