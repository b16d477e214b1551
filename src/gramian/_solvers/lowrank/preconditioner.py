"""An approximate inverse of K + diag(noise), for conjugate gradients.

A partial Cholesky factor F takes the smooth part of K. What is left, with the noise, acts at short
range, so each sample is nearly independent of the earlier ones once a few neighbours among them are
given (Vecchia). That makes a sparse triangular U with Uᵀ U ≈ (K − F Fᵀ + diag(noise))⁻¹.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import spsolve_triangular
from scipy.spatial import KDTree

from gramian._arrays import LINE, element, load_line, simd, zero_line
from gramian._gram import Encoding, coordinates, diagonal, tiles
from gramian._linalg import RightFactor, add_lower_moments
from gramian._runtime import Array, Resources, jit
from gramian._solvers.lowrank.cholesky import PartialCholesky, inverse_transposed
from gramian._solvers.lowrank.pivoting import random_pivots

# More columns cost more to find than they save in products, the sooner the cheaper those are.
_FEWEST_COLUMNS, _MOST_COLUMNS_BESIDE_TREES = 64, 256
_SAMPLES_A_COLUMN, _MOST_COLUMNS = 24, (512, 2048)
# If the trace of what F leaves is so many times the noise, a few iterations deal with it.
_LEFT_OVER = 30.0
# Below this share of K's trace, noise is lost in the rounding of F.
_LEAST_NOISE = 1e-14
# In few dimensions, close samples share their neighbours and one factorisation.
_GROUP, _GROUP_NEIGHBOURS, _CANDIDATES = 16, 80, 24
_NEIGHBOURS, _STRIP = 48, 2048

Groups = list[tuple[Array, int]]
"""Samples, and how many at their end are the group. The others are its earlier neighbours."""


class Preconditioner:
    """(F Fᵀ + (Uᵀ U)⁻¹)⁻¹ = Uᵀ (I − H Hᵀ) U, applied to each row of a matrix.

    `effort` multiplies the number of columns and of neighbours, and so the memory.
    """

    def __init__(
        self, samples: Encoding, noise: Array, resources: Resources, effort: int = 1
    ) -> None:
        size, rng = len(samples), np.random.RandomState(0)
        points = coordinates(samples)
        most = np.clip(size // _SAMPLES_A_COLUMN, *_MOST_COLUMNS)
        most = most if points is None else _MOST_COLUMNS_BESIDE_TREES
        rank = int(np.clip(resources.cache_bytes / (8 * size), _FEWEST_COLUMNS, most))
        rank = min(effort * rank, -(-size // 8))
        partial = PartialCholesky(samples, rank, resources)
        noise = np.maximum(noise, _LEAST_NOISE * partial.trace)
        enough = _LEFT_OVER * float(noise.min())
        for _ in random_pivots(partial, rank, enough / (partial.trace or 1), rng):
            pass
        self.indefinite = partial.indefinite
        # Whole lines of columns suit the compiled loop.
        factor = np.zeros((size, -(-max(partial.rank, 1) // LINE) * LINE))
        factor[:, : partial.rank], left = partial.factor, partial.residual
        self.centers, self.whitening = partial.pivots, partial.whitening()
        del partial
        if left.sum() <= enough:
            scales = 1 / np.sqrt(noise + left)
            self._sparse = sp.diags_array(scales, format="csr")
            factor *= scales[:, None]
            last = np.zeros(size, np.intp)
        else:
            order = rng.permutation(size)
            if points is None:
                groups = _by_kernel(samples, order, resources)
            else:
                groups = list(_by_distance(points, order, effort, resources))
            self._sparse, factor = _vecchia(samples, noise, factor, groups, resources)
            last = np.concatenate([np.arange(len(ids) - count, len(ids)) for ids, count in groups])
        self._dense, self._root = _whitened(factor, resources)
        self.root = self._root[: len(self.centers), : len(self.centers)].copy()
        """L⁻ᵀ, for the F that is k(x, centers) @ whitening."""
        self._order = self._sparse.indices[own := self._sparse.indptr[:-1] + last]
        pivots = np.append(self._sparse.data[own], self._root.diagonal())
        self.log_determinant = -2 * float(np.log(pivots).sum())

    @property
    def peak_bytes(self) -> int:
        """About what it took to make."""
        return 2 * self._dense.nbytes + 12 * self._sparse.nnz

    def draw(self, rng: np.random.RandomState) -> Array:
        """A random vector whose covariance is the matrix that this inverts."""
        signs, shared = (rng.choice([-1.0, 1.0], size) for size in self._dense.shape)
        signs += np.einsum("ik,k->i", self._dense, solve_triangular(self._root, shared))
        lower, out = self._sparse[:, self._order], np.empty(len(signs))
        lower.eliminate_zeros()
        out[self._order] = spsolve_triangular(lower, signs, overwrite_A=True)
        return out

    def __call__(self, vectors: Array) -> Array:
        inner = np.ascontiguousarray((self._sparse @ vectors.T).T)
        inner -= np.einsum("ik,jk->ji", self._dense, np.einsum("ik,ji->jk", self._dense, inner))
        return np.ascontiguousarray((self._sparse.T @ inner.T).T)


def _whitened(factor: Array, resources: Resources) -> tuple[Array, Array]:
    """Overwrite G with H = G L⁻ᵀ, where L Lᵀ = I + Gᵀ G. Return it and L⁻ᵀ."""
    second = np.eye(factor.shape[1])
    for top in range(0, len(factor), _STRIP):
        add_lower_moments(factor[top : top + _STRIP], second, resources)
    _factorise(second, len(second), np.ones(len(second)))
    right = RightFactor(root := inverse_transposed(second), upper=True)

    def task(part: slice) -> None:
        right.multiply(factor[part].copy(), factor[part])

    resources.split(task, len(factor), len(second), 0.02 * len(second))
    return factor, root


def _by_distance(
    points: Array, order: Array, effort: int, resources: Resources
) -> Iterator[tuple[Array, int]]:
    """Take the samples in stages that double their density, and group each stage by place."""
    order, stops = order.copy(), [len(order)]
    size, n_neighbours = effort * _GROUP, effort * _GROUP_NEIGHBOURS
    while stops[-1] > n_neighbours:
        stops.append(stops[-1] // 2)
    yield order[: stops[-1]], stops[-1]
    # The search slows down to a scan among equal points, which this parts.
    points = points + np.spacing(points) * np.random.RandomState(0).randint(-64, 64, points.shape)
    for start, stop in itertools.pairwise(stops[::-1]):
        stage = order[start:stop]
        stage[:] = stage[KDTree(points[stage], leafsize=size // 2).indices]
        tree = KDTree(points[order[:stop]])
        near = tree.query(points[stage], effort * _CANDIDATES, workers=resources.n_threads)[1]
        # A power of two of equal groups follows the tree's halvings.
        n_groups = 1 << max(round(np.log2(len(stage) / size)), 0)
        cuts = np.linspace(0, len(stage), n_groups + 1).astype(np.intp)
        seen, chosen = np.full(stop, -1), np.empty(n_neighbours, np.intp)
        for left, right in itertools.pairwise(cuts.tolist()):
            count = _earlier(near[left:right], start + left, seen, chosen)
            yield np.append(order[chosen[:count]], stage[left:right]), right - left


@jit
def _earlier(near: Array, first: int, seen: Array, chosen: Array) -> int:
    """Choose distinct samples before `first`: each row's nearest, then its next, and so on."""
    count = 0
    for rank in range(near.shape[1]):
        for row in range(near.shape[0]):
            other = near[row, rank]
            if other < first and seen[other] != first and count < chosen.size:
                seen[other], chosen[count] = first, other
                count += 1
    return count


def _by_kernel(samples: Encoding, order: Array, resources: Resources) -> Groups:
    """Find each sample's nearest earlier ones in feature space, for half a product's time."""
    ordered = samples.take(order)
    halves, near = diagonal(ordered) / 2, np.zeros((len(order), _NEIGHBOURS), np.intp)

    def strip(number: int) -> None:
        part = slice(number * _STRIP, min((number + 1) * _STRIP, len(order)))
        fill = ordered.take(slice(0, part.stop)).index()
        for some, tile in tiles(fill, ordered, part, part.stop):
            _nearest(tile, halves, some.start, near[some])

    (resources if samples.threaded else resources.serial()).run(strip, -(-len(order) // _STRIP))
    first = min(_NEIGHBOURS, len(order))
    rest = order[np.column_stack([near, np.arange(len(order))])[first:]]
    return [(order[:first], first), *((ids, 1) for ids in rest)]


@jit
def _nearest(tile: Array, halves: Array, first: int, near: Array) -> None:
    count = near.shape[1]
    best = np.empty(count)
    for row in range(tile.shape[0]):
        for at in range(count):
            best[at] = -np.inf
        for other in range(first + row):
            score = element(tile, row * tile.shape[1] + other) - element(halves, other)
            if score > element(best, 0):
                at = 1
                while at < count and best[at] < score:
                    best[at - 1], near[row, at - 1] = best[at], near[row, at]
                    at += 1
                best[at - 1], near[row, at - 1] = score, other


def _vecchia(
    samples: Encoding, noise: Array, factor: Array, groups: Groups, resources: Resources
) -> tuple[sp.csr_array, Array]:
    """U and U F, with their rows in the order of the groups."""
    sizes = np.array([count for _, count in groups])
    tops = np.append(0, np.cumsum(sizes))
    offsets = np.append(0, np.cumsum(np.repeat([len(ids) for ids, _ in groups], sizes)))
    offsets = offsets.astype(sp.get_index_dtype(maxval=int(offsets[-1])))
    values, columns = np.empty(offsets[-1]), np.empty(offsets[-1], offsets.dtype)
    image = np.zeros(factor.shape)

    def task(part: slice) -> None:
        for number in range(part.start, part.stop):
            (ids, count), top = groups[number], tops[number]
            some, block = samples.take(ids), np.empty((len(ids), len(ids)))
            some.index()(some, block)
            entries = slice(offsets[top], offsets[top + count])
            columns[entries].reshape(count, -1)[:] = ids
            rows = values[entries].reshape(count, -1)
            condition(block, factor[ids], noise[ids], rows, image[top : top + count])

    width = len(groups[-1][0]) ** 2
    threads = resources if samples.threaded else resources.serial()
    threads.split(task, len(groups), width, samples.cost + 0.05 * factor.shape[1], 1)
    return sp.csr_array((values, columns, offsets), (len(factor), len(factor))), image


@jit
def _factorise(block: Array, size: int, floors: Array) -> None:
    """Cholesky's method on the lower triangle. Pivots below `floors` are raised to them."""
    for i in range(size):
        for j in range(i + 1):
            whole, sums = j - j % LINE, zero_line()
            for k in range(0, whole, LINE):
                sums = simd.fma(
                    load_line(block, i * size + k), load_line(block, j * size + k), sums
                )
            value = block[i, j] - simd.total(sums)
            for k in range(whole, j):
                value -= block[i, k] * block[j, k]
            block[i, j] = value / block[j, j] if j < i else np.sqrt(max(value, floors[i]))


@jit
def condition(block: Array, factor: Array, noise: Array, rows: Array, image: Array) -> None:
    """The last `rows` of L⁻¹, where L Lᵀ = block − F Fᵀ + diag(noise), and their product with F."""
    size, rank = factor.shape
    for i in range(size):
        for j in range(0, i + 1, 4):
            j1, j2, j3 = min(j + 1, i), min(j + 2, i), min(j + 3, i)
            s0 = s1 = s2 = s3 = zero_line()
            for k in range(0, rank, LINE):
                own = load_line(factor, i * rank + k)
                s0 = simd.fma(own, load_line(factor, j * rank + k), s0)
                s1 = simd.fma(own, load_line(factor, j1 * rank + k), s1)
                s2 = simd.fma(own, load_line(factor, j2 * rank + k), s2)
                s3 = simd.fma(own, load_line(factor, j3 * rank + k), s3)
            sums = (simd.total(s0), simd.total(s1), simd.total(s2), simd.total(s3))
            for step in range(min(4, i + 1 - j)):
                block[i, j + step] -= sums[step]
        block[i, i] += noise[i]
    _factorise(block, size, noise)
    for row in range(rows.shape[0]):
        own_row, last = rows[row], size - rows.shape[0] + row
        for j in range(size):
            own_row[j] = 1.0 if j == last else 0.0
        for j in range(last, -1, -1):
            own_row[j] = weight = own_row[j] / block[j, j]
            for k in range(j):
                own_row[k] -= weight * element(block, j * size + k)
            for k in range(0, rank, LINE):
                total = load_line(image, row * rank + k)
                total = simd.fma(load_line(factor, j * rank + k), weight, total)
                simd.store(image, row * rank + k, total)
