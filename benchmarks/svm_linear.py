"""Linear and low-rank kernels on unscaled data, beside an RBF fit on the standardised rows."""

import lzma
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file, make_classification, make_regression
from sklearn.preprocessing import scale

from benchmarks.measure import Run, Table, median_time, times
from gramian import SVC, SVR

Data = tuple[Any, Any]


class Case(NamedTuple):
    name: str
    load: Callable[[], Data]
    model: SVC | SVR


def _table(path: Path, target: Any, header: int | None = None) -> Data:
    table = pd.read_csv(path, header=header).dropna()
    y = table.pop(target)
    y = y.to_numpy(float) if pd.api.types.is_numeric_dtype(y) else pd.factorize(y, sort=True)[0]
    return pd.get_dummies(table).to_numpy(float), y


def _real_cases(data: Path) -> list[Case]:
    def magic04() -> Data:
        X, y = _table(data / "magic04/magic04.data.gz", 10)
        rows = np.random.default_rng(0).permutation(len(y))[:16_000]
        return X[rows], y[rows]

    def cod_rna() -> Data:
        with lzma.open(data / "cod_rna/cod-rna.xz") as file:
            X, y = load_svmlight_file(file)
        return X.toarray(), y

    def abalone() -> Data:
        return _table(data / "abalone/abalone.data.gz", 8)

    def housing() -> Data:
        return _table(data / "california_housing/housing.csv.gz", "median_house_value", 0)

    return [
        Case("magic04", magic04, SVC(kernel="linear", C=100)),
        Case("cod_rna", cod_rna, SVC(kernel="linear")),
        Case("adult", lambda: _table(data / "adult/adult.data.gz", 14), SVC(kernel="linear")),
        Case("california_housing", housing, SVR(kernel="linear", C=100)),
        Case("abalone", abalone, SVR(kernel="linear", C=100)),
        Case("abalone, quadratic", abalone, SVR(kernel="poly", degree=2, coef0=1, C=100)),
    ]


def _generated_cases() -> list[Case]:
    def classes() -> Data:
        X, y = make_classification(16_000, 10, flip_y=0.2, random_state=0)
        return (X + 3) * np.logspace(-3, 3, 10), y

    def targets() -> Data:
        X, y = make_regression(16_000, 10, noise=50, random_state=0)
        return (X + 3) * np.logspace(-3, 3, 10), y

    return [
        Case("generated classes", classes, SVC(kernel="linear", C=100)),
        Case("generated targets", targets, SVR(kernel="linear", C=100)),
    ]


def _duality_gap(model: SVC | SVR, X: Any, y: Any) -> float:
    """(primal − dual) / primal, from the model's predictions and coefficients alone."""
    beta = model.dual_coef_[0]
    if isinstance(model, SVC):
        values, signs = model.decision_function(X), np.where(y == model.classes_[1], 1, -1)
        losses, gain = 1 - signs * values, np.abs(beta).sum()
    else:
        values = model.predict(X)
        losses = np.abs(y - values) - model.epsilon
        gain = beta @ y[model.support_] - model.epsilon * np.abs(beta).sum()
    square = beta @ (values[model.support_] - model.intercept_[0])
    primal = square / 2 + model.C * np.maximum(losses, 0).sum()
    return float((primal + square / 2 - gain) / primal)


def _fit_time(model: SVC | SVR, X: Any, y: Any, repeats: int) -> float:
    model.fit(X[::4], y[::4])
    return median_time(lambda: model.fit(X, y), repeats)[0]


def main(run: Run) -> None:
    table = Table(
        "Low-rank kernels on unscaled columns",
        *("problem", "rows", "columns", "fit s", "RBF fit s", "sooner", "dual objective"),
        *("duality gap", "free coefficients", "training score", "warnings"),
    )
    for name, load, model in _real_cases(run.data) if run.data else _generated_cases():
        if not run.wants(name):
            continue
        X, y = load()
        if run.quick:
            X, y = (each[:: max(len(y) // 4000, 1)] for each in (X, y))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = _fit_time(model, X, y, run.repeats)
        # The RBF machine is that of the `svm` benchmark's magic04 row.
        rbf = type(model)(C=10, gamma=1 / X.shape[1])
        other = _fit_time(rbf, scale(X), y if isinstance(model, SVC) else scale(y), run.repeats)
        table.row(
            *(name, *X.shape, fit, other, times(other / fit)),
            *(f"{np.sum(model.dual_objective_):.2f}", f"{_duality_gap(model, X, y):.0e}"),
            np.count_nonzero(np.abs(model.dual_coef_) < model.C),
            *(f"{model.score(X, y):.4f}", len(caught)),
        )
