"""`SVCCV` beside `GridSearchCV`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets
from benchmarks.measure import PeakMemory, Run, Table, geometric_mean, median_time, times
from gramian import SVC, SVCCV
from gramian.kernels import Subsequence

CS = [0.01, 0.1, 1, 10, 100, 1000]
# Multiples of 1 / (features × variance), which is what gamma="scale" means.
WIDTHS = [0.1, 0.3, 1, 3, 10]


def _problems(run: Run) -> dict[str, datasets.Split]:
    size = 600 if run.quick else 5000
    if run.data:
        loaders = {"magic04": datasets.magic04, "usps": datasets.usps}
        return {
            name: load(run.data).head(size) for name, load in loaders.items() if run.wants(name)
        }
    splits = {"generated": datasets.generated_classes(size), "digits": datasets.digits().head(size)}
    return {name: split for name, split in splits.items() if run.wants(name)}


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
        searches = {
            "SVCCV": SVCCV(Cs=CS, kernel_grid=gammas),
            "GridSearchCV, gramian": GridSearchCV(SVC(), {"C": CS, **gammas}, n_jobs=2),
            "GridSearchCV, scikit-learn": GridSearchCV(svm.SVC(), {"C": CS, **gammas}, n_jobs=2),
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
    y = rng.integers(0, 2, 300 if run.quick else 2000)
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
