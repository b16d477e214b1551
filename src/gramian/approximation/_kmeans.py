"""Cluster means as landmarks.

scikit-learn's `KMeans` runs on OpenMP, which hangs in a process forked after its use. So only
its seeding is used here, with Lloyd's steps on the library's own distances.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import kmeans_plusplus

from gramian._core.evaluate import split_rows
from gramian._core.forms import Form, Squared
from gramian._core.jit import Array
from gramian._core.projection import tiles
from gramian._core.vectors import Vectors
from gramian.kernels._samples import Samples

# Further steps hardly lower the Nyström error.
_N_STEPS = 10


def _encode(X: Samples) -> Vectors:
    return Vectors.from_matrix("k-means", Form(Squared()), X)


def _nearest(rows: Vectors, means: Samples, n_jobs: int | None) -> Array:
    fill, labels = _encode(means).index(), np.empty(len(rows), np.intp)

    def task(part: slice) -> None:
        for some, distances in tiles(fill, rows, part, means.shape[0]):
            labels[some] = distances.argmin(axis=1)

    split_rows(task, rows, means.shape[0], n_jobs)
    return labels


def cluster_means(X: Samples, size: int, rng: np.random.RandomState, n_jobs: int | None) -> Samples:
    """The means of `size` clusters of float64 rows, sparse if those are."""
    n_samples = X.shape[0]
    # The seeding expands squared distances, which a large offset would ruin.
    centred = X if sp.issparse(X) else X - X.mean(axis=0)
    seeds = kmeans_plusplus(centred, size, random_state=rng, n_local_trials=1)[1]
    rows, means, labels = _encode(X), X[seeds], None
    for _ in range(_N_STEPS):
        previous, labels = labels, _nearest(rows, means, n_jobs)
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
