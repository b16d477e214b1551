"""Support vector machines on wide, dense rows, beside scikit-learn-intelex."""

import importlib
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times

_N_TOPICS, _N_FACTORS = 40, 64


class Case(NamedTuple):
    """`hard` labels cut across the topics and a tenth are random, which makes many support vectors.

    Otherwise a label is that of the topic, and one in a hundred is random.
    """

    name: str
    hard: bool
    n_classes: int = 2
    n_features: int = 1536
    dtype: type = np.float32
    kernel: str = "rbf"

    def parameters(self) -> dict[str, Any]:
        return {"C": 3, "kernel": self.kernel, "coef0": float(self.kernel == "poly")}


CASES = [
    Case("easy", False),
    Case("hard", True),
    Case("easy, 4 classes", False, 4),
    Case("hard, 4 classes", True, 4),
    Case("easy, 10 classes", False, 10),
    Case("hard, 10 classes", True, 10),
    Case("hard, 200 features", True, n_features=200),
    Case("easy, 384 features", False, n_features=384),
    Case("easy, 4,096 features", False, n_features=4096),
    Case("hard, float64", True, dtype=np.float64),
    Case("hard, polynomial", True, kernel="poly"),
    Case("hard, linear", True, kernel="linear"),
]


def generate(case: Case, n_train: int) -> Split:
    """Rows of unit length: a common direction, a topic, factors of falling size, and noise."""
    rng, size = np.random.default_rng(0), n_train + n_train // 4

    def directions(count: int) -> Any:
        return rng.standard_normal((count, case.n_features), np.float32) / case.n_features**0.5

    topics = rng.integers(_N_TOPICS, size=size)
    factors = rng.standard_normal((size, _N_FACTORS)) / np.sqrt(np.arange(1, _N_FACTORS + 1))
    X = 0.5 * directions(size) + directions(1) + 0.5 * directions(_N_TOPICS)[topics]
    X += 0.25 * factors.astype(np.float32) @ directions(_N_FACTORS)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    y = topics % case.n_classes
    if case.hard:
        leanings = factors @ rng.standard_normal((_N_FACTORS, case.n_classes))
        y = (leanings + 2 * np.eye(case.n_classes)[y]).argmax(axis=1)
    noisy = rng.random(size) < (0.1 if case.hard else 0.01)
    y = np.where(noisy, rng.integers(case.n_classes, size=size), y)
    X = X.astype(case.dtype, copy=False)
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def _measure(module: str, case: Case, n_train: int, repeats: int) -> tuple[Any, ...]:
    split = generate(case, n_train)
    model = importlib.import_module(module).SVC(**case.parameters())
    model.fit(split.X_train[:1500], split.y_train[:1500] % 2).predict(split.X_test[:100])
    with PeakMemory() as memory:
        fit, _ = median_time(lambda: model.fit(split.X_train, split.y_train), repeats)
    first, labels = median_time(lambda: model.predict(split.X_test), 1)
    later, _ = median_time(lambda: model.predict(split.X_test), repeats)
    accuracy = f"{np.mean(labels == split.y_test):.4f}"
    return fit, first, later, round(memory.megabytes), len(model.support_), accuracy


def main(run: Run) -> None:
    n_train = 1500 if run.quick else 12_000
    table = Table(
        f"SVC(C=3) on generated embeddings: {n_train:,} to train, {n_train // 4:,} to test",
        *("problem", "library", "fit s", "first predict s", "predict s", "fit MB"),
        *("support vectors", "test accuracy", "our fit", "our first predict", "our predict"),
    )
    for case in run.some(CASES):
        if not run.wants(case.name):
            continue
        arguments = case, n_train, min(run.repeats, 3)
        ours = run.apart(_measure, "gramian.svm", *arguments)
        table.row(case.name, "gramian", *ours, "", "", "")
        if find_spec("sklearnex"):
            peer = run.apart(_measure, "sklearnex.svm", *arguments)
            table.row("", "intelex", *peer, *(times(peer[at] / ours[at]) for at in range(3)))
    if not find_spec("sklearnex"):
        print("\nscikit-learn-intelex is not installed, so it is left out.")
