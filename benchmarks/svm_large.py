"""Large fits, beside the released version and scikit-learn-intelex.

The release is taken from this checkout's history. Each fit runs in a process of its own.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import combinations
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, geometric_mean, median_time, times
from benchmarks.release import import_from, released_source

# In seconds, for a fit by intelex.
TIME_LIMIT = 40


class Case(NamedTuple):
    name: str
    load: Callable[[], Split]
    estimator: str
    C: float
    gamma: float


class Library(NamedTuple):
    module: str
    source: Path | None = None
    options: dict[str, Any] = {}
    limit: float | None = None


class Result(NamedTuple):
    fit: float
    predict: float
    memory: float
    score: float
    support: np.ndarray
    coefficients: np.ndarray


def _cases(data: Path | None) -> list[Case]:
    if data is None:
        return [
            Case(
                "generated classes", lambda: datasets.generated_classes(60_000, 8), "SVC", 10, 0.5
            ),
            Case("friedman1", lambda: datasets.generated_regression(30_000), "SVR", 3, 0.1),
        ]
    return [
        Case("ijcnn1", lambda: datasets.ijcnn1(data), "SVC", 32, 2),
        Case("cod_rna", lambda: datasets.cod_rna(data), "SVC", 10, 0.125),
        Case("covtype", lambda: datasets.covtype(data), "SVC", 32, 32),
        Case("connect_4", lambda: datasets.connect_4(data), "SVC", 1, 0.3),
        Case("kin40k", lambda: datasets.uci_regression(data, "kin40k"), "SVR", 10, 0.25),
        Case("protein", lambda: datasets.uci_regression(data, "protein"), "SVR", 10, 2),
    ]


def _fit(library: Library, name: str, parameters: Any, split: Split, pipe: Connection) -> None:
    model = getattr(import_from(library.source, library.module), name)(
        **parameters, **library.options
    )
    # The warm-up is large enough to compile what the large fit will use.
    small = split.thinned(500 if library.limit else 10_000)
    model.fit(small.X_train, small.y_train).predict(small.X_test[:500])
    pipe.send(None)
    with PeakMemory() as memory:
        fit, _ = median_time(lambda: model.fit(split.X_train, split.y_train), 3)
    pipe.send(None)
    predict, _ = median_time(lambda: model.predict(split.X_test), 3)
    score = model.score(split.X_test, split.y_test)
    pipe.send(Result(fit, predict, memory.megabytes, score, model.support_, model.dual_coef_))


def _measure(library: Library, case: Case, split: Split) -> Result | None:
    """None if the fit ran out of time."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    arguments = (library, case.estimator, {"C": case.C, "gamma": case.gamma}, split, theirs)
    process = context.Process(target=_fit, args=arguments)
    process.start()
    theirs.close()
    try:
        ours.recv()
        if not ours.poll(library.limit):
            return None
        ours.recv()
        return ours.recv()
    finally:
        process.kill()
        process.join()


def _dual_objective(case: Case, split: Split, result: Result) -> float:
    """From the coefficients, the same way for every library, and summed over pairs of classes."""
    # Imported here, so that the release's process is free to import its own.
    from gramian.kernels import RBF

    X, y = split.X_train[result.support], split.y_train[result.support]

    def quadratic(rows: np.ndarray, beta: np.ndarray) -> float:
        return beta @ RBF(case.gamma).matvec(rows, rows, beta) / 2

    if case.estimator == "SVR":
        beta = result.coefficients[0]
        return quadratic(X, beta) + 0.1 * np.abs(beta).sum() - beta @ y
    total, labels = 0.0, np.unique(y, return_inverse=True)[1]
    for first, second in combinations(range(labels.max() + 1), 2):
        beta = (labels == first) * result.coefficients[second - 1]
        beta += (labels == second) * result.coefficients[first]
        total += quadratic(X[beta != 0], beta[beta != 0]) - np.abs(beta).sum()
    return total


def _product_speedup() -> float:
    """What all threads give a matrix product, against one."""
    matrix, ratios = np.ones((2000, 2000), np.float32), []
    for _ in range(5):
        with threadpool_limits(1):
            alone, _ = median_time(lambda: matrix @ matrix, 1)
        ratios.append(alone / median_time(lambda: matrix @ matrix, 1)[0])
    # BLAS's threads go on spinning for a moment.
    time.sleep(0.2)
    return statistics.median(ratios)


def main(run: Run) -> None:
    libraries = {
        "gramian": Library("gramian.svm"),
        "one thread": Library("gramian.svm", options={"n_jobs": 1}),
    }
    # Each library takes seconds to start, and the release compiles too.
    if run.quick:
        del libraries["one thread"]
    elif source := released_source():
        libraries["release"] = Library("gramian.svm", source)
    if find_spec("sklearnex") and not run.quick:
        libraries["intelex"] = Library("sklearnex.svm", limit=TIME_LIMIT)
    ratios: dict[str, list[tuple[float, float]]] = {name: [] for name in libraries}
    table = Table(
        "Large support vector machines",
        *("problem", "library", "fit s", "predict s", "our fit", "our predict"),
        *("fit MB", "test score", "dual objective"),
    )
    cases = [case for case in _cases(run.data) if run.wants(case.name)]
    for case in run.some(cases):
        split = case.load().thinned(15_000) if run.quick else case.load()
        for name, library in libraries.items():
            if (result := _measure(library, case, split)) is None:
                table.row("", name, f"over {library.limit}", *[""] * 6)
                continue
            if name == "gramian":
                ours = result
            ratios[name].append(pair := (result.fit / ours.fit, result.predict / ours.predict))
            table.row(
                case.name if result is ours else "",
                *(name, result.fit, result.predict),
                *("" if result is ours else times(ratio) for ratio in pair),
                *(round(result.memory), f"{result.score:.4f}"),
                "" if library.options else f"{_dual_objective(case, split, result):.2f}",
            )
    if ratios.get("release"):
        fit, predict = map(geometric_mean, zip(*ratios["release"], strict=True))
        print(f"\nAgainst the release, geometric mean: fit {fit}, predict {predict}")
    if ratios.get("one thread"):
        fits = statistics.geometric_mean(fit for fit, _ in ratios["one thread"])
        print(f"All threads against one: fits {fits:.2f}×, a product {_product_speedup():.2f}×")
