"""`fit` beside scikit-learn's LinearSVC, each to within 0.1% of the optimum."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.feature_extraction.text import HashingVectorizer

from benchmarks import datasets, mail
from benchmarks.measure import Run, Table, geometric_mean, median_time, times
from gramian import LinearSVC
from gramian.io import read_svmlight

_CLOSE = 1e-3
# scikit-learn's tol bounds a gradient, so the loosest that is close enough has to be found.
_TOLERANCES = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
_MAX_ITER = 2000


def _load(run: Run, name: str) -> tuple[Any, Any]:
    if name == "generated":
        return datasets.generated_text(3000 if run.quick else 30_000)[:2]
    if name == "enron_spam":
        split = mail.enron(run.data)
        texts = [text for text, _ in split.X_train + split.X_test]
        return HashingVectorizer().transform(texts), np.r_[split.y_train, split.y_test]
    return read_svmlight(run.data / name / f"{name}.gz")


def _objective(model: Any, X: Any, y: Any) -> float:
    excess = (1 - np.where(y == y.max(), 1, -1) * model.decision_function(X)).clip(0)
    losses = excess if model.loss == "hinge" else excess**2
    return float((model.coef_**2).sum() / 2 + model.C * losses.sum())


def _their_time(run: Run, X: Any, y: Any, optimum: float, settings: dict) -> tuple[float, float]:
    """The time and the excess objective at the loosest tol that will do, or at max_iter."""
    for tol in _TOLERANCES:
        model = svm.LinearSVC(tol=tol, max_iter=200 if run.quick else _MAX_ITER, **settings)
        seconds, _ = median_time(partial(model.fit, X, y), 1)
        excess = _objective(model, X, y) / optimum - 1
        if excess <= _CLOSE or model.n_iter_ >= model.max_iter:
            break
    if seconds < 1:
        seconds, _ = median_time(partial(model.fit, X, y), run.repeats)
    return seconds, excess


def compare(run: Run) -> None:
    names = run.some(["a9a", "w8a", "enron_spam"] if run.data else ["generated"])
    names = [name for name in names if run.wants(name) or run.wants("fit")]
    if not names:
        return
    table = Table(
        "LinearSVC.fit, without an intercept, to within 0.1% of the optimum",
        *("data", "loss", "C", "objective at a gap of 1e-4", "gramian (s)", "excess"),
        *("scikit-learn (s)", "excess", "ratio"),
    )
    ratios: dict[str, list[float]] = {"hinge": [], "squared_hinge": []}
    for name in names:
        X, y = _load(run, name)
        for loss, C in ((loss, C) for loss in ratios for C in (1, 100)):
            settings = {"loss": loss, "C": C, "fit_intercept": False, "random_state": 0}
            optimum = LinearSVC(tol=1e-4, **settings).fit(X, y).objective_
            fit = partial(LinearSVC(tol=_CLOSE, **settings).fit, X, y)
            ours, model = median_time(fit, min(run.repeats, 3))
            theirs, excess = _their_time(run, X, y, optimum, settings)
            ratios[loss].append(theirs / ours)
            table.row(
                *(name, loss, C, f"{optimum:.1f}", ours),
                f"{_objective(model, X, y) / optimum - 1:.0e}",
                *(theirs, f"{excess:.0e}", "over " * (excess > _CLOSE) + times(theirs / ours)),
            )
    print("\nGeometric means:", ", ".join(f"{k} {geometric_mean(v)}" for k, v in ratios.items()))
