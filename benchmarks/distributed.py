"""Rounds and bytes of fits on a Dask cluster, against the number of shards."""

import time
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from benchmarks.measure import Run, Table
from gramian import KernelRidge, LinearSVC, SequenceSVM, distributed
from gramian._data import take


def _sequences(n: int) -> tuple[list[Any], list[Any]]:
    """Noisy views of tags that tend to repeat."""
    rng = np.random.default_rng(0)
    tags = np.cumsum(rng.random((n, 10)) < 0.3, axis=1) % 5
    means = rng.normal(size=(5, 20))
    return list(0.2 * means[tags] + 0.4 * rng.normal(size=(n, 10, 20))), tags.tolist()


def _problems(run: Run) -> dict[str, tuple[Any, Any, Any, str]]:
    size = 2000 if run.quick else 32_000
    if run.data:
        classes, numbers = datasets.svmlight(run.data, "a9a"), datasets.california_housing(run.data)
    else:
        classes, numbers = datasets.generated_classes(size), datasets.generated_regression(size)
    X, y, *_ = classes.head(size if run.quick else len(classes.y_train))
    hinge = LinearSVC(loss="hinge", tol=1e-2 if run.quick else 1e-3, random_state=0)
    ridge = KernelRidge(0.1, kernel="rbf", gamma=0.3, n_centers=size // 64, random_state=0)
    return {
        "LinearSVC, hinge": (hinge, X, y, "exact"),
        "LinearSVC, hinge, averaged": (hinge, X, y, "average"),
        "LinearSVC, squared hinge": (LinearSVC(random_state=0), X, y, "exact"),
        "KernelRidge": (ridge, *numbers.head(size)[:2], "exact"),
        "SequenceSVM": (SequenceSVM(C=0.01), *_sequences(size // 16), "exact"),
    }


def _objective(model: Any, X: Any, y: Any) -> float:
    if hasattr(model, "objective_"):
        return model.objective_
    norm = model.dual_coef_ @ model.predict(model.X_fit_)
    return ((model.predict(X) - y) ** 2).sum() + model.alpha * norm


def main(run: Run) -> None:
    if not find_spec("distributed"):
        print('\nThe Dask benchmark needs: pip install ".[dask]"')
        return
    from dask.distributed import Client

    problems = {name: problem for name, problem in _problems(run).items() if run.wants(name)}
    if not problems:
        return
    table = Table(
        "Fits on two worker processes",
        *("model", "shards", "rounds", "kB sent", "kB received", "s", "objective / alone", "gap"),
    )
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for name, (estimator, X, y, method) in problems.items():
            alone = _objective(clone(estimator).fit(X, y), X, y)
            distributed.fit(clone(estimator).set_params(tol=0.9), (X, y))
            for n_shards in [2] if run.quick else [2, 4, 8, 16]:
                parts = np.array_split(np.arange(len(y)), n_shards)
                shards = [(take(X, ids), take(y, ids)) for ids in parts]
                start = time.perf_counter()
                model = distributed.fit(estimator, shards, method=method)
                seconds, traffic = time.perf_counter() - start, model.communication_
                table.row(
                    *(name * (n_shards == 2), n_shards, traffic["rounds"]),
                    *(round(traffic[key] / 1000) for key in ("bytes_sent", "bytes_received")),
                    *(seconds, f"{_objective(model, X, y) / alone:.5f}"),
                    getattr(model, "duality_gap_", ""),
                )
