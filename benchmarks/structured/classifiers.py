"""InvariantSVC on few digits, and MultivariateSVC's F1 on a rare class."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split
from sklearn.svm import LinearSVC

from benchmarks import datasets
from benchmarks.measure import Run, Table, median_time
from gramian.structured import InvariantSVC, MultivariateSVC, image_transforms


def _spread(values: Any) -> str:
    return f"{100 * np.mean(values):.2f} ± {100 * np.std(values):.2f}"


def invariances(run: Run) -> None:
    data = datasets.usps(run.data) if run.data and not run.quick else datasets.digits()
    # The bundled digits are half as wide.
    name, size, shift = ("usps", 500, 1) if run.data and not run.quick else ("digits", 100, 0.5)
    n_seeds, grid = (1, [1.0]) if run.quick else (10, [0.3, 1.0, 3.0, 10.0])
    title = f"Invariances: {name}, {size} training digits, {n_seeds} seeds"
    table = Table(title, "kernel", "transforms", "test error %", "fit s")
    for (kernel, unit), transforms in product(
        run.some([("rbf", 3), ("linear", 0.01)]), [None, image_transforms(shift=shift)]
    ):
        model, errors, seconds = InvariantSVC(transforms, kernel=kernel), [], []
        for seed in range(n_seeds):
            rows = np.random.default_rng(seed).permutation(len(data.y_train))[:size]
            search = GridSearchCV(model, {"C": unit * np.array(grid)}, cv=3)
            search.fit(data.X_train[rows], data.y_train[rows])
            errors.append(1 - search.score(data.X_test, data.y_test))
            seconds.append(search.refit_time_)
        table.row(kernel, len(transforms or ()), _spread(errors), np.median(seconds))


def _tuned_threshold(X: Any, y: Any, grid: list[float]) -> tuple[Any, float]:
    """The C and the threshold whose out-of-fold predictions have the best F1."""
    candidates = []
    for C in grid:
        scores = cross_val_predict(LinearSVC(C=C), X, y, cv=3, method="decision_function")
        precision, recall, thresholds = precision_recall_curve(y, scores)
        f1 = (precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
        candidates.append((f1.max(), C, thresholds[f1.argmax()]))
    _, C, threshold = max(candidates)
    return LinearSVC(C=C), threshold


def rare_class(run: Run) -> None:
    if run.data and not run.quick:
        X, y = load_svmlight_file(run.data / "w8a/w8a.gz")
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    else:
        X, y = make_classification(10_000, n_informative=8, weights=[0.95], random_state=0)
    n_seeds, grid = (1, [1.0]) if run.quick else (10, [0.1, 1.0, 10.0])
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(n_seeds):
        X_train, X_test, y_train, y_test = train_test_split(
            X, y > 0, test_size=0.3, stratify=y, random_state=seed
        )
        search = GridSearchCV(MultivariateSVC(), {"C": grid}, cv=3, refit=False)
        for name, (model, threshold) in {
            "MultivariateSVC, default C": (MultivariateSVC(), 0),
            "MultivariateSVC, tuned C": (
                MultivariateSVC(**search.fit(X_train, y_train).best_params_),
                0,
            ),
            "LinearSVC, tuned C and threshold": _tuned_threshold(X_train, y_train, grid),
            "LinearSVC, defaults": (LinearSVC(), 0),
        }.items():
            seconds, fitted = median_time(partial(clone(model).fit, X_train, y_train), 1)
            f1 = f1_score(y_test, fitted.decision_function(X_test) > threshold)
            results.setdefault(name, []).append((f1, seconds))
    title = f"F1: {'w8a' if run.data and not run.quick else 'generated data'}, {n_seeds} splits"
    table = Table(title, "model", "test F1 %", "fit s")
    for name, rows in results.items():
        f1, seconds = np.transpose(rows)
        table.row(name, _spread(f1), np.median(seconds))


def main(run: Run) -> None:
    if run.wants("invariances usps"):
        invariances(run)
    if run.wants("f1 w8a"):
        rare_class(run)
