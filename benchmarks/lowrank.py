"""Low-rank and random-feature methods, beside scikit-learn's."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import psutil
from sklearn import decomposition, gaussian_process, kernel_approximation, kernel_ridge
from sklearn.datasets import make_friedman1
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian
from benchmarks import datasets
from benchmarks.measure import PeakMemory, Run, Table, median_time, picture, times
from gramian.approximation import reduce_set

PEER = "scikit-learn Nystroem"
LANDMARKS: dict[str, Callable[..., Any]] = {
    PEER: kernel_approximation.Nystroem,
    "Nystroem uniform": gramian.Nystroem,
    "Nystroem kmeans": partial(gramian.Nystroem, landmarks="kmeans"),
    "Nystroem greedy": partial(gramian.Nystroem, landmarks="greedy"),
    "PivotedCholesky largest": partial(gramian.PivotedCholesky, pivoting="largest"),
    "PivotedCholesky random": gramian.PivotedCholesky,
}
WAVES: dict[str, Callable[..., Any]] = {
    "scikit-learn RBFSampler": kernel_approximation.RBFSampler,
    "RandomFourierFeatures": gramian.RandomFourierFeatures,
    "RandomFourierFeatures orthogonal": partial(gramian.RandomFourierFeatures, orthogonal=True),
}


class Point(NamedTuple):
    rank: int
    seconds: float
    error: float
    memory: float


def _vector_sets(run: Run) -> dict[str, tuple[Any, float]]:
    """All the rows of each set, standardised, and its gamma."""
    if run.data:
        sets = {
            "magic04": (datasets.magic04(run.data), 0.1),
            "letter": (datasets.letter(run.data), 0.05),
        }
    else:
        sets = {
            "generated classes": (datasets.generated_classes(12_000, 10), 0.1),
            "digits": (datasets.digits(), 0.01),
        }
    size = 1500 if run.quick else None
    return {
        name: (StandardScaler().fit_transform(np.vstack(split[::2]))[:size], gamma)
        for name, (split, gamma) in run.some(sets.items())
    }


def _curve(method: str, X: Any, gamma: float, ranks: list[int], repeats: int) -> list[Point]:
    make = partial(LANDMARKS[method], gamma=gamma)
    make(n_components=100).fit_transform(X[:1500])
    points = []
    for rank in ranks:
        errors: list[float] = []
        seconds: list[float] = []
        with PeakMemory() as memory:
            while len(seconds) < repeats and sum(seconds) < 4:
                model = make(n_components=rank, random_state=len(seconds))
                elapsed, Z = median_time(partial(model.fit_transform, X), 1)
                seconds.append(elapsed)
                errors.append(1 - np.einsum("ij,ij", Z, Z) / len(X))
                del Z
        points.append(Point(rank, np.median(seconds), np.mean(errors), memory.megabytes))
    return points


def _landmarks(run: Run) -> None:
    ranks = [25, 50, 100] if run.quick else [100, 300, 1000]
    table = Table(
        "Ways of picking landmarks: fit_transform, and trace(K − Z Zᵀ) / trace(K)",
        *("data", "method", *(f"{what} at {rank}" for what in ("error", "s") for rank in ranks)),
        *(f"speed at {ranks[-1]}", "MB"),
    )
    curves: dict[str, dict[str, list[Point]]] = {}
    for name, (X, gamma) in _vector_sets(run).items():
        own = curves[f"{name}, {len(X):,} rows, gamma {gamma}"] = {}
        for method in LANDMARKS:
            own[method] = points = run.apart(_curve, method, X, gamma, ranks, run.repeats)
            table.row(
                *(name if method == PEER else "", method),
                *(f"{point.error:.4f}" for point in points),
                *(point.seconds for point in points),
                *(times(own[PEER][-1].seconds / points[-1].seconds), round(points[-1].memory)),
            )
    with picture("lowrank", 11, 4 * len(curves)) as figure:
        _plot(figure, curves)


def _plot(figure: Any, curves: dict[str, dict[str, list[Point]]]) -> None:
    from matplotlib.ticker import LogLocator

    rows = figure.subplots(len(curves), 2, sharey="row", squeeze=False)
    for (title, methods), (by_rank, by_time) in zip(curves.items(), rows, strict=True):
        for method, points in methods.items():
            ranks, seconds, errors, _ = zip(*points, strict=True)
            style = {"color": "black", "ls": ":", "marker": "x", "zorder": 3}
            style = style if method == PEER else {"marker": "o"}
            by_rank.loglog(ranks, errors, label=method, **style)
            by_time.loglog(seconds, errors, **style)
        by_rank.set(title=title, xlabel="rank", ylabel="relative trace error")
        by_time.set(title=title, xlabel="seconds for fit_transform")
        for axis in (by_rank.xaxis, by_rank.yaxis, by_time.xaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3) if axis is by_time.xaxis else (1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    rows[0, 0].legend(loc="lower left", fontsize="small")


def _waves(method: str, X: Any, gamma: float, size: int, repeats: int) -> Point:
    make = partial(WAVES[method], gamma=gamma, n_components=size)
    some = X[:: len(X) // 500]
    K = rbf_kernel(some, gamma=gamma)
    make().fit_transform(X)
    with PeakMemory() as memory:
        seconds, _ = median_time(lambda: make(random_state=0).fit_transform(X), 3 * repeats)
    features = (make(random_state=seed).fit_transform(some) for seed in range(10))
    error = np.sqrt(np.mean([np.square(Z @ Z.T - K).mean() for Z in features]))
    return Point(size, seconds, error, memory.megabytes)


def _fourier(run: Run) -> None:
    table = Table(
        "1,000 random features: fit_transform",
        *("data", "method", "s", "speed", "RMS error of k", "MB"),
    )
    sets = _vector_sets(run)
    name, (X, gamma) = next(iter(sets.items()))
    sets[f"{name}, float32"] = (X.astype(np.float32), gamma)
    if run.data and not run.quick:
        sets["usps"] = (datasets.usps(run.data).X_train, 0.005)
    for name, (X, gamma) in sets.items():
        points = [run.apart(_waves, method, X, gamma, 1000, run.repeats) for method in WAVES]
        for method, point in zip(WAVES, points, strict=True):
            table.row(
                *(name if point is points[0] else "", method, point.seconds),
                *(times(points[0].seconds / point.seconds), f"{point.error:.4f}"),
                round(point.memory),
            )


def _regression(n_rows: int) -> tuple[Any, Any]:
    X, y = make_friedman1(n_rows, 20, noise=1.0, random_state=n_rows)
    X -= 0.5
    X *= np.sqrt(12)
    return X, (y - 14.4) / 5


def _fit_ridge(ours: bool, n_rows: int, n_centers: int, alpha: float, repeats: int) -> list[Any]:
    # The same seed gives both the same centres, and so the same problem.
    kernel = {"kernel": "rbf", "gamma": 0.02, "random_state": 0}
    if ours:
        model = gramian.KernelRidge(alpha, n_centers=n_centers, **kernel)
    else:
        features = kernel_approximation.Nystroem(n_components=n_centers, **kernel)
        model = make_pipeline(features, Ridge(alpha, fit_intercept=False, copy_X=False))
    X, y = _regression(n_rows)
    warm_up = 10 * n_centers if ours else n_centers
    model.fit(X[:warm_up], y[:warm_up])
    before = psutil.Process().memory_info().rss / 2**20
    with PeakMemory() as memory:
        seconds, _ = median_time(lambda: model.fit(X, y), min(repeats, 3))
    X_test, y_test = _regression(10_001)
    error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
    return [
        seconds,
        getattr(model, "n_iter_", ""),
        round(before + memory.megabytes),
        f"{error:.5f}",
    ]


def _ridge(run: Run) -> None:
    n_centers, size = (200, 4_000) if run.quick else (2000, 100_000)
    table = Table(
        f"Ridge regression on {n_centers:,} centres, Friedman's first problem in 20 dimensions",
        *("rows", "alpha", "method", "fit s", "iterations", "process MB", "test RMSE", "speed"),
    )
    for alpha in (1.0, 1e-3):
        peer, ours = (
            run.apart(_fit_ridge, own, size, n_centers, alpha, run.repeats) for own in (0, 1)
        )
        table.row(f"{size:,}", alpha, "scikit-learn Nystroem + Ridge", *peer, "")
        table.row("", "", "KernelRidge", *ours, times(peer[0] / ours[0]))
    for n_rows in (3 * size, 10 * size):
        ours = run.apart(_fit_ridge, True, n_rows, n_centers, 1e-3, run.repeats)
        table.row(f"{n_rows:,}", 1e-3, "KernelRidge", *ours, "")


def _reduction(run: Run) -> None:
    table = Table(
        "reduce_set on SVC",
        *("data", "vectors", "reduce s", "error in feature space", "predict s", "test accuracy"),
    )
    if run.data:
        cases = {
            "a9a": (datasets.svmlight(run.data, "a9a"), {"C": 1, "gamma": 0.05}),
            "usps": (datasets.usps(run.data), {"C": 10, "gamma": 0.01}),
        }
    else:
        cases = {
            "generated classes": (datasets.generated_classes(12_000), {"gamma": 0.02}),
            "digits": (datasets.digits(), {"C": 10, "gamma": 0.1}),
        }
    for name, (split, parameters) in run.some(cases.items()):
        split = split.thinned(1500) if run.quick else split
        model = gramian.SVC(**parameters).fit(split.X_train, split.y_train)
        reduce_set(model, n_vectors=10)
        for share in (1, 3, 10, 30):
            call = partial(reduce_set, model, n_vectors=len(model.support_) // share)
            seconds, small = median_time(call, 1)
            predict, labels = median_time(partial(small.predict, split.X_test), run.repeats)
            table.row(
                *(name if share == 1 else "", len(small.support_), seconds if share > 1 else ""),
                *(small.reduction_error_, predict, f"{np.mean(labels == split.y_test):.4f}"),
            )


def _use(model: Any, split: datasets.Split, repeats: int) -> tuple[float, Any]:
    def call(size: int | None = None) -> Any:
        model.fit(split.X_train[:size], split.y_train[:size])
        if hasattr(model, "log_marginal_likelihood"):
            return np.array(model.predict(split.X_test, return_std=True))
        return (model.predict if hasattr(model, "predict") else model.transform)(split.X_test)

    call(300)
    return median_time(call, min(repeats, 3))


def _exact(run: Run) -> None:
    size = 500 if run.quick else 3000
    table = Table(
        f"Exact estimators: fit on {size:,} generated rows, and apply to a quarter as many",
        *("estimator", "scikit-learn s", "gramian s", "speed", "largest difference"),
    )
    kernels, process = gaussian_process.kernels, gaussian_process.GaussianProcessRegressor
    rbf, fixed = {"kernel": "rbf", "gamma": 0.05}, kernels.RBF(10**0.5, "fixed")
    pairs = {
        "KernelRidge": (kernel_ridge.KernelRidge(**rbf), gramian.KernelRidge(**rbf)),
        "KernelPCA, 5 components": (decomposition.KernelPCA(5, **rbf), gramian.KernelPCA(5, **rbf)),
        "KernelGPRegressor, given noise and scale": (
            process(fixed, alpha=0.1),
            gramian.KernelGPRegressor(noise=0.1, scale=1.0, mean=0.0, **rbf),
        ),
    }
    split = datasets.generated_regression(size)
    for name, models in pairs.items():
        peer, ours = (run.apart(_use, model, split, run.repeats) for model in models)
        difference = f"{np.abs(peer[1] - ours[1]).max():.0e}"
        table.row(name, peer[0], ours[0], times(peer[0] / ours[0]), difference)


def main(run: Run) -> None:
    for part in (_landmarks, _fourier, _ridge, _reduction, _exact):
        if run.wants(part.__name__):
            part(run)
