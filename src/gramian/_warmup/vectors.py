"""Jobs for the kernel machines on vectors. Their sizes are just past where a solver changes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

import gramian.kernels as k
from gramian._warmup.samples import classes, numbers, points, sparse_rows, use
from gramian.approximation import (
    KernelGPRegressor,
    KernelPCA,
    KernelRidge,
    KernelRidgeClassifier,
    Nystroem,
    PivotedCholesky,
    RandomFourierFeatures,
    reduce_set,
)
from gramian.auto import AutoKernelClassifier, AutoKernelRegressor
from gramian.density import KernelDensity
from gramian.mkl import MKLClassifier, MKLRegressor
from gramian.svm import SVC, SVCCV, SVR, SVRCV, KernelPerceptron, NuSVC, NuSVR, OneClassSVM, RampSVC


def _layouts(size: int) -> list[Any]:
    dense = [points(size, width) for width in (5, 200)]
    # Distances within far clusters can't be expanded.
    dense.append(dense[-1] + 1000.0 * (np.arange(size) % 3)[:, None])
    return [*dense, *(X.astype(np.float32) for X in dense), sparse_rows(size)]


def svm() -> None:
    """the SVMs, their searches and multiple kernel learning, on vectors"""
    X = points(600, 5)
    two, three, y = classes(X), classes(X, 3), numbers(X)
    for rows in _layouts(len(X)):
        for kernel in (k.RBF(0.1), k.Laplacian(), k.Polynomial(), k.Linear()):
            use(SVC(kernel=kernel, max_iter=2000), rows, two).predict(rows[:9].astype(np.float64))
            kernel(rows[:50])
        use(SVC(probability=True), rows, three)
        use(SVR(tol=1e-8), rows, y)
    for other in (k.BSpline(), k.Chi2(), k.HistogramIntersection(), k.Periodic(), k.Matern()):
        use(SVC(kernel=other + k.RBF() * other), X, two)
    for model in (NuSVC(), RampSVC(), KernelPerceptron(max_iter=2), SVCCV(Cs=[1, 10], cv=2)):
        use(model, X, two)
        use(model, X, three)
    for model in (NuSVR(), OneClassSVM(), MKLRegressor()):
        use(model, X[:200], y[:200])
    use(MKLClassifier(p=1), X[:200], three[:200])
    use(SVC(kernel="precomputed"), X @ X.T, two)
    for model in (SVC(probability=True), NuSVC()):
        use(model, X, classes(X, 30))
    # Unscaled features with a large C go to the interior-point method.
    use(SVC(kernel="linear", C=100), X * [1, 10, 100, 1000, 1], two)
    use(SVR(kernel="linear", C=100), X * [1, 10, 100, 1000, 1], y)
    use(SVC(), sp.csr_array(X), two)
    use(SVC(kernel=k.Chi2()), sparse_rows(len(X)), two)
    use(SVCCV(Cs=[1, 10], kernel_grid={"gamma": [0.1, 1]}, cv=2), X[:30], three[:30])
    use(SVRCV(cv=2), X[:30], y[:30])
    rows = points(2000, 5)
    use(SVC(kernel="poly", gamma=0.1), rows, classes(rows))


def large() -> None:
    """the SVMs on 10,000 rows or more, and on embeddings"""
    plane, wide = points(10_500, 2), points(7500, 200)
    indicators = 1.0 * (points(10_500, 40) < np.r_[0.5, np.full(39, 0.05)])
    wide[:, :20] += wide[:, :1] > 0.5
    # A small tol makes the solver leave float32.
    for tol in (1e-3, 1e-8):
        for rows in (plane, indicators, wide, wide.astype(np.float32)):
            use(SVC(tol=tol), rows, rows[:, 0] > 0.5)
        use(SVC(gamma=3000, tol=tol), plane, plane[:, 0] > 0.5)
        use(SVC(kernel=k.Laplacian(100.0), tol=tol), plane, plane[:, 0] > 0.5)
        use(SVC(gamma=1, tol=tol), indicators, indicators[:, 0])
    use(SVC(kernel="poly", coef0=-0.1), wide.astype(np.float32), wide[:, 0] > 0.5)
    use(SVR(gamma=3000, epsilon=0.5), plane, numbers(plane))


def molecules() -> None:
    """Tanimoto and MinMax"""
    counts = (points(600, 300) ** 20 * 4).astype(int)
    labels = counts[:, :20].sum(axis=1) > 2
    for rows in (counts > 0, counts, sparse_rows(len(counts)), points(len(counts), 12)):
        for kernel in (k.Tanimoto("dot"), k.MinMax()):
            use(SVC(kernel=kernel), rows, labels)
            use(KernelGPRegressor(kernel), rows[:100], labels[:100])


def ridge() -> None:
    """ridge regression, Gaussian processes, PCA, feature maps and fast sums"""
    X = points(800, 5)
    y = numbers(X)
    for rows in _layouts(len(X)):
        for model in (
            KernelRidge(kernel="rbf"),
            KernelRidge(kernel="rbf", n_centers=50),
            KernelPCA(2, kernel="rbf"),
            Nystroem(n_components=20, landmarks="kmeans"),
            PivotedCholesky(n_components=20),
            RandomFourierFeatures(n_components=20),
        ):
            use(model, rows, y)
    reduce_set(use(KernelRidgeClassifier(), X, classes(X, 3)), n_vectors=10)
    for solver in ("exact", "cg"):
        kernel = k.RBF(np.ones(5)) + k.Laplacian(np.ones(5)) * k.Periodic()
        process = KernelGPRegressor(kernel, optimize=True, solver=solver, max_iter=2)
        use(process, X[:300], y[:300]).predict(X[:5], return_std=True)
    use(KernelGPRegressor(n_centers=50, optimize=True, max_iter=2), X, y)
    space = points(30_000, 3)
    for radial in (k.RBF(100.0), k.Matern(length_scale=0.1), k.Laplacian(10.0), k.RBF(1e5)):
        radial.matvec(space, space, numbers(space), tol=1e-4)
    plane, many = points(10_500, 2), points(40_000, 5)
    use(KernelRidge(kernel="rbf", gamma=100), plane, numbers(plane))
    use(KernelRidge(kernel="rbf", n_centers=1000, max_iter=2), many, numbers(many))
    use(KernelGPRegressor(k.Matern(length_scale=0.1), solver="cg"), X, y)


def density() -> None:
    """KernelDensity"""
    for X in (points(20_000, 2), points(500, 5)):
        for kernel in ("gaussian", "exponential", "epanechnikov"):
            for rtol in (0, 1e-4):
                model = KernelDensity(kernel=kernel, bandwidth=0.05, rtol=rtol).fit(X)
                model.score_samples(X if rtol else X[:50])
            for metric in ("manhattan", "chebyshev", "haversine"):
                use(KernelDensity(kernel=kernel, metric=metric), X[:50, :2])


def tables() -> None:
    """AutoKernelClassifier and AutoKernelRegressor"""
    X = points(300, 4)
    use(AutoKernelClassifier(), X, classes(X, 3))
    use(AutoKernelRegressor(), X, numbers(X))
