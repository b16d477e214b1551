"""Cluster means as landmarks.

scikit-learn's `KMeans` runs on OpenMP, which hangs in a process forked after its use, and its
seeding expands squared distances, which data far from 0 ruins. So both use the library's distances.
"""

import numpy as np
import scipy.sparse as sp

from gramian._data import Samples
from gramian._gram import Form, Squared, Vectors, check_finite, split_rows, tiles
from gramian._runtime import Array, Resources

# Further steps hardly lower the Nyström error.
_N_STEPS = 10


def _encode(X: Samples) -> Vectors:
    return Vectors.from_matrix("k-means", Form(Squared()), X)


def _nearest(rows: Vectors, means: Samples, resources: Resources) -> Array:
    fill, labels = _encode(means).index(), np.empty(len(rows), np.intp)

    def task(part: slice) -> None:
        for some, distances in tiles(fill, rows, part, means.shape[0]):
            labels[some] = distances.argmin(axis=1)

    split_rows(task, rows, means.shape[0], resources)
    return labels


def _seeds(rows: Vectors, size: int, rng: np.random.RandomState) -> Array:
    """k-means++: draw each in proportion to its squared distance from the nearest so far."""
    fill, distances = rows.index(), np.empty((1, len(rows)))
    seeds = [int(rng.random_sample() * len(rows))]
    nearest = np.full(len(rows), np.inf)
    while len(seeds) < size:
        fill(rows.take(slice(seeds[-1], seeds[-1] + 1)), distances)
        totals = np.cumsum(np.minimum(nearest, distances[0], out=nearest))
        total = check_finite(totals[-1], rows.kernel)
        seeds.append(int(np.searchsorted(totals, rng.random_sample() * total)))
    return np.array(seeds)


def cluster_means(
    X: Samples, size: int, rng: np.random.RandomState, resources: Resources
) -> Samples:
    """The means of `size` clusters of float64 rows, sparse if those are."""
    rows, n_samples = _encode(X), X.shape[0]
    seeds = _seeds(rows, size, rng)
    means, labels = X[seeds], None
    for _ in range(_N_STEPS):
        previous, labels = labels, _nearest(rows, means, resources)
        if previous is not None and np.array_equal(previous, labels):
            break
        sizes = np.bincount(labels, minlength=size)
        # A cluster that is empty goes back to its seed.
        empty = np.flatnonzero(sizes == 0)
        clusters, members = np.append(labels, empty), np.append(np.arange(n_samples), seeds[empty])
        shares = 1 / np.maximum(sizes, 1)[clusters]
        means = sp.csr_array((shares, (clusters, members)), (size, n_samples)) @ X
        if sp.issparse(means):
            means.sum_duplicates()
    return means
