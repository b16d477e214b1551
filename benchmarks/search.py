"""`SVCCV` beside `GridSearchCV`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.measure import PeakMemory, Run, Table, geometric_mean, median_time, times
from gramian import SVC, SVCCV
from gramian.kernels import Subsequence

CS = [0.01, 0.1, 1, 10, 100, 1000]
# Multiples of 1 / (features × variance), which is what gamma="scale" means.
WIDTHS = [0.1, 0.3, 1, 3, 10]


def _generated(size: int, n_features: int, **options: Any) -> tuple[Any, Any]:
    X, y = make_classification(size, n_features, n_classes=6, random_state=0, **options)
    return scale(X), y


def _letter(folder: Path, size: int) -> tuple[Any, Any]:
    split = datasets.letter(folder)
    X, y = np.vstack(split[::2]), np.concatenate(split[1::2])
    return X[y < 6][:size], y[y < 6][:size]


def _covtype(folder: Path, size: int) -> tuple[Any, Any]:
    table = pd.read_csv(folder / "covtype/covtype_93k.csv.gz")
    table = table[table["Cover_Type"] != 4].sample(size, random_state=0)
    y = table.pop("Cover_Type").to_numpy()
    return table.to_numpy(float), y


def _problems(run: Run) -> dict[str, tuple[Any, ...]]:
    size, folder = 300 if run.quick else 5000, run.data
    shares = [0.45, 0.25, 0.15, 0.08, 0.05, 0.02]
    loaders: dict[str, Callable[[], tuple[Any, ...]]] = {
        "six classes, hard": partial(_generated, size, 20, n_informative=10),
        "six classes, easy": partial(
            _generated, size, 50, n_informative=20, n_clusters_per_class=1, class_sep=2
        ),
        "six classes, uneven": partial(
            _generated, size, 10, n_informative=6, flip_y=0.05, weights=shares
        ),
    }
    if folder:
        loaders["letter, six classes"] = partial(_letter, folder, size)
        loaders["covtype, six classes"] = partial(_covtype, folder, size)
        loaders["magic04"] = lambda: datasets.magic04(folder).head(size)
        loaders["usps"] = lambda: datasets.usps(folder).head(size)
    else:
        loaders["generated"] = partial(datasets.generated_classes, size)
        loaders["digits"] = lambda: datasets.digits().head(size)
    return {name: load() for name, load in run.some(loaders.items()) if run.wants(name)}


def _vectors(run: Run) -> None:
    if not (problems := _problems(run)):
        return
    table = Table(
        "5 gammas × 6 Cs × 5 folds, and the refit",
        *("problem", "search", "s", "SVCCV is", "best score", "largest difference", "MB"),
    )
    ratios = []
    for name, (X, y, *_) in problems.items():
        gammas = {"gamma": [width / (X.shape[1] * X.var()) for width in WIDTHS]}
        # Workers take seconds to start.
        grid, n_jobs = {"C": CS, **gammas}, 1 if run.quick else 2
        searches = {
            "SVCCV": SVCCV(Cs=CS, kernel_grid=gammas),
            "GridSearchCV, gramian": GridSearchCV(SVC(), grid, n_jobs=n_jobs),
            "GridSearchCV, scikit-learn": GridSearchCV(svm.SVC(), grid, n_jobs=n_jobs),
        }
        results: list[tuple[float, Any]] = []
        for label, search in searches.items():
            search.fit(X[:800:2], y[:800:2])
            with PeakMemory() as memory:
                seconds, _ = median_time(partial(search.fit, X, y), min(run.repeats, 3))
            results.append((seconds, search.cv_results_["mean_test_score"]))
            ratio, difference = seconds / results[0][0], abs(results[-1][1] - results[0][1]).max()
            own = len(results) == 1
            table.row(
                *(name * own, label, seconds, "" if own else times(ratio)),
                *(f"{search.best_score_:.4f}", "" if own else f"{difference:.4f}"),
                round(memory.megabytes) if own else "",
            )
        ratios.append(ratio)
    print(f"\nGeometric mean against scikit-learn: {geometric_mean(ratios)}")


def _strings(run: Run) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 150 if run.quick else 2000)
    letters = rng.choice(list("ACGT"), (len(y), 60))
    for row in np.flatnonzero(y):
        at = rng.integers(54)
        letters[row, at : at + 6] = list("TATAAT")
    X, lengths = ["".join(row) for row in letters], [3, 4, 5]
    kernels = [Subsequence(k, 0.5) for k in lengths]
    search = SVCCV(kernels[0], CS, {"k": lengths})
    search.fit(X[:100], y[:100])

    table = Table("A string kernel: 3 settings × 6 Cs × 5 folds, and the refit", "step", "s")
    repeats = min(run.repeats, 3)
    computing, matrices = median_time(lambda: [kernel(X) for kernel in kernels], repeats)
    table.row("the three Gram matrices", computing)
    solving, _ = median_time(
        lambda: [SVCCV("precomputed", CS).fit(K, y) for K in matrices], repeats
    )
    table.row("searches on those matrices", solving)
    table.row("SVCCV on the strings", median_time(partial(search.fit, X, y), repeats)[0])


def main(run: Run) -> None:
    _vectors(run)
    if run.wants("strings"):
        _strings(run)
