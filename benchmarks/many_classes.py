"""Many small classes, and predicting one row, beside scikit-learn."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import svm

import gramian
from benchmarks.measure import Run, Table, median_time, times


class Case(NamedTuple):
    name: str
    kind: str
    sizes: Any
    n_features: int
    parameters: dict[str, Any]
    sparse: bool = False
    weighted: bool = False


def _cases(run: Run) -> Iterator[Case]:
    many, most = (30, 60) if run.quick else (150, 400)
    even, proba = [30] * many, {"probability": True, "random_state": 0}
    uneven = np.geomspace(2, 300, 2 * many // 3).astype(int)
    yield Case("plain", "SVC", even, 20, {})
    yield Case("probability", "SVC", even, 20, proba)
    yield Case("nu", "NuSVC", even, 20, {})
    yield Case("nu, probability", "NuSVC", even, 20, proba)
    yield Case("weights, probability", "SVC", even, 20, {**proba, "C": 10}, weighted=True)
    yield Case("max_iter", "SVC", even, 20, {"max_iter": 20})
    yield Case("warm start", "SVC", even, 20, {"warm_start": True})
    yield Case("linear", "SVC", even, 20, {"kernel": "linear"})
    yield Case("narrow", "SVC", even, 2, {"C": 10})
    yield Case("wide", "SVC", even, 500, {})
    yield Case("sparse", "SVC", even, 5000, {}, sparse=True)
    yield Case("uneven, probability", "SVC", uneven, 20, {**proba, "class_weight": "balanced"})
    yield Case("most", "SVC", [10] * most, 20, {})
    yield Case("ten, probability", "SVC", [30] * 10, 20, proba)
    yield Case("two, probability", "SVC", [100] * 2, 20, proba)


def _data(case: Case) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(case.sizes)), case.sizes))
    centres = rng.normal(size=(len(case.sizes), case.n_features))
    X = centres[y] + rng.normal(size=(len(y), case.n_features))
    if case.sparse:
        X = sp.csr_matrix(X * (X > 3.4))
    return X, y, rng.uniform(0.5, 2, len(y)) if case.weighted else None


def main(run: Run) -> None:
    table = Table(
        "Many classes; each prediction is of one row",
        *("problem", "call", "gramian ms", "scikit-learn ms", "gramian is", "same class"),
    )
    # scikit-learn deprecates `probability`, and both warn of `max_iter`.
    with warnings.catch_warnings(action="ignore"):
        for case in filter(lambda case: run.wants(case.name), run.some(_cases(run), 4)):
            X, y, weights = _data(case)
            theirs = {key: value for key, value in case.parameters.items() if key != "warm_start"}
            models = [getattr(gramian, case.kind)(**case.parameters)]
            models.append(getattr(svm, case.kind)(**theirs))
            models[0].fit(X, y, weights)
            label = f"{case.name}: {len(case.sizes)} classes, {len(y):,} × {case.n_features:,}"
            for call in ("fit", "predict", "decision_function", "predict_proba"):
                if call == "predict_proba" and "probability" not in theirs:
                    continue
                arguments = (X, y, weights) if call == "fit" else (X[:1],)
                # scikit-learn's `decision_function` takes up to a second for one row.
                repeats = 21 if "predict" in call else 3 if call != "fit" else run.repeats
                ours, peer = (
                    1e3 * median_time(partial(getattr(model, call), *arguments), repeats)[0]
                    for model in models
                )
                same = ""
                if call == "fit":
                    same = f"{np.mean(np.equal(*(model.predict(X[:100]) for model in models))):.0%}"
                table.row(label * (call == "fit"), call, ours, peer, times(peer / ours), same)
