"""Fitting and predicting, beside scikit-learn and scikit-learn-intelex."""

import importlib
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.measure import (
    PeakMemory,
    Run,
    Table,
    geometric_mean,
    median_time,
    times,
)

LIBRARIES = {"gramian": "gramian.svm", "scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}


class Case(NamedTuple):
    name: str
    load: Callable[[], Split]
    parameters: dict[str, Any]
    estimator: str = "SVC"
    headline: bool = True


class Result(NamedTuple):
    fit: float
    predict: float
    memory: float
    score: float
    objective: float | None


def _real_cases(data: Path) -> list[Case]:
    def a9a() -> Split:
        return datasets.svmlight(data, "a9a")

    return [
        Case("a9a dense", lambda: a9a().dense(), {"C": 1, "gamma": 0.05}),
        Case("a9a sparse", a9a, {"C": 1, "gamma": 0.05}),
        Case("magic04", lambda: datasets.magic04(data), {"C": 10, "gamma": 0.1}),
        Case("letter", lambda: datasets.letter(data), {"C": 10, "gamma": 0.2}),
        Case("usps", lambda: datasets.usps(data), {"C": 10, "gamma": 0.01}),
        Case("mnist", lambda: datasets.mnist(data), {"C": 10, "gamma": 0.02}),
        Case(
            "california_housing",
            lambda: datasets.california_housing(data),
            {"C": 10, "gamma": 0.3},
            "SVR",
        ),
        *_other_cases(lambda: datasets.magic04(data), "magic04", lambda: datasets.reviews(data)),
    ]


def _generated_cases() -> list[Case]:
    def classes() -> Split:
        return datasets.generated_classes(12_000)

    return [
        Case("digits", datasets.digits, {"C": 10, "gamma": 0.1}),
        Case("generated classes", classes, {"C": 10, "gamma": 0.05}),
        Case("friedman1", lambda: datasets.generated_regression(10_000), {"gamma": 0.1}, "SVR"),
        *_other_cases(classes, "generated classes", lambda: datasets.generated_text(4_000)),
    ]


def _other_cases(vectors: Callable[[], Split], name: str, text: Callable[[], Split]) -> list[Case]:
    polynomial = {"kernel": "poly", "degree": 3, "gamma": 0.1, "coef0": 1.0}
    return [
        Case(f"{name}, polynomial", vectors, polynomial, headline=False),
        Case(f"{name}, linear", vectors, {"kernel": "linear"}, headline=False),
        Case("sparse text", text, {"C": 10, "gamma": 1.0}, headline=False),
    ]


def _dual_objective(model: Any, y: Any) -> float | None:
    """Work out one machine's objective from its coefficients, the same way for every library."""
    if model.dual_coef_.shape[0] > 1:
        return None
    beta = sp.csr_array(model.dual_coef_).toarray()[0]
    names = {"rbf": ["gamma"], "poly": ["gamma", "degree", "coef0"], "linear": []}[model.kernel]
    parameters = {name: getattr(model, name) for name in names}
    vectors = model.support_vectors_
    quadratic = sum(
        beta[at : at + 500]
        @ pairwise_kernels(vectors[at : at + 500], vectors, model.kernel, **parameters)
        @ beta
        for at in range(0, len(beta), 500)
    )
    if hasattr(model, "classes_"):
        return quadratic / 2 - np.abs(beta).sum()
    return quadratic / 2 + model.epsilon * np.abs(beta).sum() - beta @ y[model.support_]


def _measure(
    module: str, estimator: str, parameters: dict[str, Any], split: Split, repeats: int
) -> Result:
    model = getattr(importlib.import_module(module), estimator)(**parameters)
    small = split.head(3000)
    model.fit(small.X_train, small.y_train).predict(split.X_test[:500])
    with PeakMemory() as memory:
        fit, _ = median_time(lambda: model.fit(split.X_train, split.y_train), repeats)
    predict, _ = median_time(lambda: model.predict(split.X_test), repeats)
    score = model.score(split.X_test, split.y_test)
    return Result(fit, predict, memory.megabytes, score, _dual_objective(model, split.y_train))


def main(run: Run) -> None:
    libraries = {name: path for name, path in LIBRARIES.items() if find_spec(path.split(".")[0])}
    ratios: dict[str, list[tuple[float, float]]] = {name: [] for name in list(libraries)[1:]}
    table = Table(
        "Support vector machines",
        *("problem", "library", "fit s", "predict s", "our fit", "our predict"),
        *("fit MB", "test score", "dual objective"),
    )
    for case in run.some(_real_cases(run.data) if run.data else _generated_cases(), 3):
        if not run.wants(case.name):
            continue
        split = case.load().thinned(2000) if run.quick else case.load()
        for name, module in libraries.items():
            result = run.apart(
                _measure, module, case.estimator, case.parameters, split, run.repeats
            )
            if name == "gramian":
                ours, speedups = result, ["", ""]
            else:
                pair = (result.fit / ours.fit, result.predict / ours.predict)
                speedups = [times(ratio) for ratio in pair]
                ratios[name] += [pair] * case.headline
            objective = "" if result.objective is None else f"{result.objective:.2f}"
            table.row(
                case.name if name == "gramian" else "",
                *(name, result.fit, result.predict, *speedups),
                *(round(result.memory), f"{result.score:.4f}", objective),
            )
    print()
    for name, pairs in ratios.items():
        if pairs:
            fit, predict = map(geometric_mean, zip(*pairs, strict=True))
            print(
                f"Against {name}, geometric mean of the dense and a9a RBF rows: "
                f"fit {fit}, predict {predict}"
            )
