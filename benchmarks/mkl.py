"""Multiple kernel learning: time, memory, mfeat with noise, and the choice of p."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.measure import (
    PeakMemory,
    Run,
    Table,
    geometric_mean,
    median_time,
    picture,
    times,
)
from gramian import MKLClassifier
from gramian.kernels import RBF, Linear

TOL = 1e-3
NORMS = {"1": 1.0, "4/3": 4 / 3, "2": 2.0, "4": 4.0, "∞": np.inf}
# The loop is cut off after this many seconds, and its time is then a lower bound.
PATIENCE = 60.0


class Task(NamedTuple):
    """Two classes, and an RBF kernel for each (gamma, columns)."""

    split: Split
    views: list[tuple[float, slice]]
    C: float

    def model(self, p: float) -> MKLClassifier:
        kernels = [(f"view{j}", RBF(gamma), at) for j, (gamma, at) in enumerate(self.views)]
        return MKLClassifier(kernels, p=p, C=self.C, tol=TOL)


def side_by_side(views: list[Any], y: Any, n_train: int, C: float) -> Task:
    X, ends = np.hstack(views), np.cumsum([view.shape[1] for view in views]).tolist()
    columns = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    split = Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:]).standardised()
    return Task(split, [(1 / (at.stop - at.start), at) for at in columns], C)


def generated_views(n_train: int, n_kernels: int) -> Task:
    """Views of ten features. In the first six the classes' means differ, by less and less."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_train + 1000)
    views = rng.normal(size=(n_kernels, len(y), 10))
    views[:6, :, :2] += np.outer(np.linspace(1.2, 0.4, 6), y - 0.5)[:, :, None]
    return side_by_side(list(views), y, n_train, 1.0)


def mfeat(folder: Path, seed: int) -> Task:
    """Odd against even digits, in six views and 14 of noise."""
    rng = np.random.default_rng(seed)
    names, order = ("fac", "fou", "kar", "mor", "pix", "zer"), rng.permutation(2000)
    tables = [pd.read_csv(folder / f"mfeat/mfeat-{name}.csv.gz").to_numpy() for name in names]
    views = [table[order, :-1] for table in tables] + list(rng.normal(size=(14, 2000, 5)))
    return side_by_side(views, tables[0][order, -1].astype(int) % 2, 1000, 10.0)


def alternate(task: Task, p: float, patience: float) -> tuple[int, float, float]:
    """The closed-form update around scikit-learn's SVC. Gives the rounds, objective and gap."""
    start, (X, y, _, _) = time.perf_counter(), task.split
    matrices = np.empty((len(task.views), len(y), len(y)))
    for matrix, (gamma, columns) in zip(matrices, task.views, strict=True):
        K = rbf_kernel(X[:, columns], gamma=gamma)
        np.divide(K, 1 - K.mean(), out=matrix)
    weights, tol, rounds = np.full(len(matrices), len(matrices) ** (-1 / p)), 1e-3, 0
    while True:
        rounds += 1
        model = svm.SVC(kernel="precomputed", C=task.C, tol=tol)
        model.fit(np.tensordot(weights, matrices, 1), y)
        c = np.zeros(len(y))
        c[model.support_] = model.dual_coef_[0]
        outputs = (matrices.reshape(-1, len(y)) @ c).reshape(len(matrices), -1)
        energies, margins = outputs @ c, (2 * y - 1) * (weights @ outputs + model.intercept_)
        primal = weights @ energies / 2 + task.C * np.maximum(1 - margins, 0).sum()
        dual = np.abs(c).sum() - np.linalg.norm(energies, p / (p - 1) if p > 1 else np.inf) / 2
        if primal - dual <= TOL * primal or time.perf_counter() - start > patience:
            return rounds, primal, 1 - dual / primal
        # With a large C, the SVM's own gap can exceed the target.
        if primal - np.abs(c).sum() + weights @ energies / 2 > TOL * primal / 2:
            tol /= 4
        weights = (weights**2 * energies) ** (1 / (p + 1))
        weights /= np.linalg.norm(weights, p)


def timed_tasks(run: Run) -> Iterator[tuple[str, Task]]:
    n_train = 400 if run.quick else 4000
    yield "views", generated_views(n_train, 20)
    if run.data:
        widths = [(gamma, slice(None)) for gamma in np.geomspace(0.005, 3, 20).tolist()]
        yield "magic04", Task(datasets.magic04(run.data).head(n_train), widths, 1.0)


def speed(run: Run) -> None:
    table = None
    for name, task in run.some(timed_tasks(run)):
        if not run.wants(f"speed {name}"):
            continue
        table = table or Table(
            f"Fitting 20 kernels on {len(task.split.y_train):,} rows, to a gap of {TOL}",
            *("problem", "p", "gramian s", "loop s", "ratio", "rounds", "loop's rounds"),
            *("objective", "loop's objective", "loop's gap"),
        )
        ratios = []
        for label in ("1", "4/3", "2"):
            model = task.model(NORMS[label]).fit(*task.split[:2])
            ours, _ = median_time(lambda m=model, t=task: m.fit(*t.split[:2]), run.repeats)
            theirs, (rounds, objective, gap) = median_time(
                lambda m=model, t=task: alternate(t, m.p, PATIENCE / (30 if run.quick else 1)),
                run.repeats,
            )
            ratios.append(theirs / ours)
            ratio = ("> " if gap > TOL else "") + times(ratios[-1])
            objectives = (f"{value:.2f}" for value in (model.objective_, objective))
            table.row(name, label, ours, theirs, ratio, model.n_iter_, rounds, *objectives, gap)
        table.row(name, "geometric mean", "", "", geometric_mean(ratios), *[""] * 5)


def large_fit(n_train: int, n_kernels: int) -> tuple[Any, ...]:
    task = generated_views(n_train, n_kernels)
    before = psutil.Process().memory_info().rss / 2**20
    with PeakMemory() as memory:
        seconds, model = median_time(lambda: task.model(2.0).fit(*task.split[:2]), 1)
    accuracy = model.score(*task.split[2:])
    return seconds, memory.megabytes, before + memory.megabytes, model.duality_gap_, accuracy


def memory(run: Run) -> None:
    table = Table(
        "Memory, with p = 2", "rows", "kernels", "fit s", "fit MB", "process MB", "gap", "accuracy"
    )
    n_train = 500 if run.quick else 20_000
    table.row(n_train, 50, *run.apart(large_fit, n_train, 50))


def noise(run: Run, folder: Path) -> None:
    table = Table(
        "mfeat with 14 kernels on noise, over random splits",
        *("p", "mean accuracy", "worst accuracy", "largest weight on noise", "most rounds"),
    )
    tasks = [mfeat(folder, seed) for seed in range(run.repeats)]
    for label, p in NORMS.items():
        models = [task.model(p).fit(*task.split[:2]) for task in tasks]
        scores = [model.score(*task.split[2:]) for model, task in zip(models, tasks, strict=True)]
        largest = max(model.weights_[6:].max() for model in models)
        rounds = max(model.n_iter_ for model in models)
        table.row(label, f"{np.mean(scores):.2%}", f"{min(scores):.2%}", f"{largest:.4f}", rounds)


def sparse_errors(n_useful: int, n_features: int, seed: int) -> list[float]:
    """Two Gaussians whose means are 3.5 apart along some features, with a kernel on each feature.

    For each p, the test error with the C that does best on a validation set.
    """
    rng = np.random.default_rng(seed)
    y = np.arange(3060) % 2
    X = rng.normal(size=(len(y), n_features))
    X[:, :n_useful] += 1.75 / np.sqrt(n_useful) * (2 * y[:, None] - 1)
    train, validation, test = ((X[at], y[at]) for at in np.split(np.arange(len(y)), [60, 1060]))
    kernels = [(f"x{j}", Linear(), j) for j in range(n_features)]
    errors = []
    for p in NORMS.values():
        models = [MKLClassifier(kernels, p=p, C=C).fit(*train) for C in (0.003, 0.03, 0.3, 3)]
        errors.append(1 - max(models, key=lambda model: model.score(*validation)).score(*test))
    return errors


def sparsity(run: Run) -> None:
    n_features, n_draws = (8, 1) if run.quick else (50, 10)
    useful = [1, 8] if run.quick else [1, 4, 9, 18, 28, 50]
    table = Table(
        f"Test error by the number of useful kernels among {n_features}, from 60 rows",
        "useful",
        *(f"p = {label}" for label in NORMS),
    )
    errors = []
    for n_useful in useful:
        draws = [sparse_errors(n_useful, n_features, seed) for seed in range(n_draws)]
        errors.append(np.mean(draws, axis=0))
        table.row(n_useful, *(f"{error:.1%}" for error in errors[-1]))
    with picture("mkl-sparsity", 6.5, 4) as figure:
        axes = figure.subplots()
        for label, curve in zip(NORMS, 100 * np.transpose(errors), strict=True):
            axes.plot(100 - 100 * np.array(useful) / n_features, curve, "o-", label=f"p = {label}")
        axes.axhline(4.0, color="grey", linestyle=":", label="Bayes error")
        axes.set(
            xlabel="true sparsity: kernels on noise, %", ylabel="test error, %", ylim=(0, None)
        )
        axes.legend(loc="lower center", ncols=3)


def main(run: Run) -> None:
    speed(run)
    if run.wants("memory"):
        memory(run)
    if run.data and run.affords("mfeat"):
        noise(run, run.data)
    if run.wants("sparsity"):
        sparsity(run)
