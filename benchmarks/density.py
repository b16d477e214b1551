"""KernelDensity beside scikit-learn's, and its growth to a million points."""

import time
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import neighbors

from benchmarks import datasets
from benchmarks.measure import Run, Table, median_time, times
from gramian import KernelDensity

RTOL = 1e-6
PROFILES = {
    "gaussian": lambda r: -0.5 * r**2,
    "exponential": lambda r: -r,
    "tophat": lambda r: np.log(1.0 * (r < 1)),
    "epanechnikov": lambda r: np.log(np.maximum(1 - r**2, 0)),
    "linear": lambda r: np.log(np.maximum(1 - r, 0)),
    "cosine": lambda r: np.log(np.cos(0.5 * np.pi * r) * (r < 1)),
}


def normal(size: int, width: int) -> Any:
    return np.random.default_rng(0).normal(size=(size, width))


def clumped(size: int, width: int) -> Any:
    """Twenty clumps whose widths differ up to tenfold, standardised."""
    rng = np.random.default_rng(0)
    centres, widths = rng.normal(size=(20, width)), np.geomspace(0.03, 0.3, 20)
    members = rng.integers(20, size=size)
    X = centres[members] + widths[members, None] * rng.normal(size=(size, width))
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _ours(X: Any, queries: Any, **parameters: Any) -> Any:
    return KernelDensity(**parameters).fit(X).score_samples(queries)


def _error(logs: Any, X: Any, queries: Any, kernel: str, bandwidth: float) -> str:
    """The largest error in some log densities, against all pairs."""
    peak = _ours(X[:1], X[:1], kernel=kernel, bandwidth=bandwidth) - np.log(len(X))
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = (PROFILES[kernel](cdist(X, [query]) / bandwidth) for query in queries)
        exact = np.array(list(map(logsumexp, terms))) + peak
        return f"{np.where(logs == exact, 0, np.abs(logs - exact)).max():.0e}"


def _compare(run: Run, table: Table, name: str, data: Any, kernel: str, bandwidth: float) -> None:
    if not run.wants(f"{name} {kernel}"):
        return
    X, queries = np.array_split(data, 2)
    parameters = {"kernel": kernel, "bandwidth": bandwidth, "rtol": RTOL}
    _ours(X, queries, **parameters)
    ours, logs = median_time(partial(_ours, X, queries, **parameters), run.repeats)

    # scikit-learn takes the queries one by one, so a sample of them gives its time for all.
    fitting, peer = median_time(lambda: neighbors.KernelDensity(**parameters).fit(X), run.repeats)
    some, start = queries[: 50 if run.quick else 300], time.perf_counter()
    found = peer.score_samples(some)
    theirs = fitting + (time.perf_counter() - start) * len(queries) / len(some)
    errors = (_error(each[:50], X, some[:50], kernel, bandwidth) for each in (logs, found))
    table.row(name, kernel, bandwidth, ours, theirs, times(theirs / ours), *errors)


def _beside_scikit_learn(run: Run) -> None:
    size = 3_000 if run.quick else 30_000
    table = Table(
        f"Fit on {size:,} points and score as many, at rtol={RTOL}",
        *("Data", "Kernel", "Bandwidth", "gramian (s)", "scikit-learn (s)", "Ratio"),
        *("Error in the log", "scikit-learn's"),
    )
    for width, bandwidths in ((2, (0.03, 0.1, 0.3, 1.0)), (5, (0.1, 0.3, 1.0))):
        for kernel in run.some(PROFILES, 3):
            for bandwidth in bandwidths[:: 2 if run.quick else 1]:
                data = normal(2 * size, width)
                _compare(run, table, f"normal {width}-D", data, kernel, bandwidth)
        for bandwidth in bandwidths:
            data = clumped(2 * size, width)
            _compare(run, table, f"clumped {width}-D", data, "gaussian", bandwidth)
    if run.data and not run.quick:
        split = datasets.california_housing(run.data)
        for bandwidth in (0.02, 0.1):
            places = np.ascontiguousarray(split.X_train[:, :2])
            _compare(run, table, "california 2-D", places, "gaussian", bandwidth)


def _growth(run: Run) -> None:
    sizes = (2_000, 20_000) if run.quick else (100_000, 1_000_000)
    table = Table(
        f"Growth at a fixed bandwidth and rtol={RTOL}, on clumped points",
        *("Features", "Kernel", "Bandwidth", *(f"{size:,} (s)" for size in sizes)),
        *("Growth", "Error in the log"),
    )
    for kernel, bandwidth in (("gaussian", 0.1), ("exponential", 0.1), ("epanechnikov", 0.1)):
        for width in (1, 2, 3):
            if not run.wants(f"growth {width}-D {kernel}"):
                continue
            seconds = []
            for size in (sizes[0], *sizes):  # The first is a warm-up.
                X, queries = np.split(clumped(2 * size, width), 2)
                call = partial(_ours, X, queries, kernel=kernel, bandwidth=bandwidth, rtol=RTOL)
                taken, logs = median_time(call, 1)
                seconds.append(taken)
            ranked = np.argsort(logs)[np.geomspace(1, size, 12).astype(int) - 1]
            error = _error(logs[ranked], X, queries[ranked], kernel, bandwidth)
            table.row(width, kernel, bandwidth, *seconds[1:], times(seconds[2] / seconds[1]), error)


def main(run: Run) -> None:
    _beside_scikit_learn(run)
    _growth(run)
