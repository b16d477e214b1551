"""Rounds and bytes of fits on a Dask cluster, against the number of shards."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks import datasets
from benchmarks.measure import Run, Table, median_time
from gramian import SVC, SVR, KernelRidge, LinearSVC, SequenceSVM, distributed
from gramian._data import take
from gramian.distributed import Cluster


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


def _shards(X: Any, y: Any, n_shards: int) -> list[tuple[Any, Any]]:
    return [(take(X, ids), take(y, ids)) for ids in np.array_split(np.arange(len(y)), n_shards)]


def _compare_models(run: Run, problems: dict[str, Any]) -> None:
    table = Table(
        "Fits on two worker processes",
        *("model", "shards", "rounds", "kB sent", "kB received", "s", "objective / alone", "gap"),
    )
    for name, (estimator, X, y, method) in problems.items():
        alone = _objective(clone(estimator).fit(X, y), X, y)
        distributed.fit(clone(estimator).set_params(tol=0.9), (X, y))
        for n_shards in [2] if run.quick else [2, 4, 8, 16]:
            shards = _shards(X, y, n_shards)
            seconds, model = median_time(
                partial(distributed.fit, estimator, shards, method=method), 1
            )
            traffic = model.communication_
            table.row(
                *(name * (n_shards == 2), n_shards, traffic["rounds"]),
                *(round(traffic[key] / 1000) for key in ("bytes_sent", "bytes_received")),
                *(seconds, f"{_objective(model, X, y) / alone:.5f}"),
                getattr(model, "duality_gap_", ""),
            )


def _machines(run: Run) -> dict[str, tuple[Any, Callable[[], datasets.Split]]]:
    size = 2000 if run.quick else 16_000
    large = {"SVC, generated": (SVC(), partial(datasets.generated_classes, 4 * size, 8))}
    if run.quick or not run.data:
        return {**large, "SVR, generated": (SVR(), partial(datasets.generated_regression, size))}
    return {
        "SVC, magic04": (SVC(C=10, gamma=0.1), partial(datasets.magic04, run.data)),
        "SVC, letter": (SVC(C=10), partial(datasets.letter, run.data)),
        "SVR, california_housing": (SVR(), partial(datasets.california_housing, run.data)),
        **large,
    }


def _compare_machines(run: Run, machines: dict[str, Any]) -> None:
    table = Table(
        "Kernel SVMs on two worker processes",
        *("model", "rows", "support", "shards", "rounds", "messages a round", "kB sent a round"),
        *("kB received a round", "s", "s alone", "objective / alone − 1"),
    )
    for name, (estimator, load) in machines.items():
        X, y, *_ = load()
        distributed.fit(estimator, (X[:1000], y[:1000]))
        alone_seconds, alone = median_time(partial(clone(estimator).fit, X, y), 1)
        for n_shards in [2] if run.quick else [2, 8]:
            seconds, model = median_time(
                partial(distributed.fit, estimator, _shards(X, y, n_shards)), 1
            )
            rounds = (traffic := model.communication_)["rounds"]
            table.row(
                *((name, len(y), len(model.support_)) if n_shards == 2 else ("", "", "")),
                *(n_shards, rounds, traffic["messages"] / rounds),
                *(round(traffic[key] / rounds / 1000) for key in ("bytes_sent", "bytes_received")),
                *(seconds, alone_seconds),
                f"{np.sum(model.dual_objective_) / np.sum(alone.dual_objective_) - 1:.0e}",
            )


def _time_empty_rounds(run: Run, client: Any) -> None:
    table = Table("A round with no work, which broadcasts 400 kB", "shards", "ms")
    for n_shards in [2] if run.quick else [2, 8, 32]:
        rows = np.zeros(n_shards)
        with closing(Cluster(client, _shards(rows, rows, n_shards), None)) as cluster:
            call = partial(cluster.call_each, lambda *_: None, [()] * n_shards, np.zeros(50_000))
            table.row(n_shards, 1000 * median_time(call, 2 * run.repeats + 1)[0])


def main(run: Run) -> None:
    if not find_spec("distributed"):
        print('\nThe Dask benchmark needs: pip install ".[dask]"')
        return
    from dask.distributed import Client

    problems, machines = (
        {name: problem for name, problem in run.some(listed(run).items()) if run.wants(name)}
        for listed in (_problems, _machines)
    )
    if not (problems or machines):
        return
    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    ) as client:
        if problems:
            _compare_models(run, problems)
        if machines:
            _compare_machines(run, machines)
            _time_empty_rounds(run, client)
