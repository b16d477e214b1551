"""RampSVC beside SVC when some training labels are flipped. Test labels are left as they are."""

from typing import Any

import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, train_test_split

from benchmarks import datasets
from benchmarks.measure import Run, Table
from gramian import SVC, RampSVC

GRID = {"C": [0.3, 1, 3, 10, 30, 100], "gamma": [0.25, 1, 4]}


def compare(X: Any, y: Any, noise: float, seed: int, n_train: int = 600) -> list[float]:
    """The test errors of SVC and RampSVC, each tuned by cross-validation on the noisy labels."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=n_train, random_state=seed)
    flipped = np.random.default_rng(seed).random(n_train) < noise
    unit = 1 / X_train.var(axis=0).sum()
    grid = {**GRID, "gamma": [unit * factor for factor in GRID["gamma"]]}
    searches = [GridSearchCV(model, grid) for model in (SVC(), RampSVC())]
    return [1 - each.fit(X_train, y_train ^ flipped).score(X_test, y_test) for each in searches]


def main(run: Run) -> None:
    digits = datasets.digits()
    problems = {
        "moons": make_moons(3000, noise=0.15, random_state=0),
        "digits, odd or even": (digits.X_train, digits.y_train % 2),
    }
    if run.data:
        usps, guide = datasets.usps(run.data), datasets.svmlight(run.data, "svmguide1")
        problems["usps, 0-4 or 5-9"] = (usps.X_train, usps.y_train < 5)
        problems["svmguide1"] = guide.dense().standardised()[2:]
    n_seeds = 3 if run.quick else 10
    table = Table(
        f"Test error in % under label noise, mean of {n_seeds} seeds",
        *("problem", "flipped", "SVC", "RampSVC", "difference ± standard error", "ramp better"),
    )
    for name, (X, y) in problems.items():
        for noise in (0.1, 0.25) if run.wants(name) else ():
            errors = 100 * np.array([compare(X, y > 0, noise, seed) for seed in range(n_seeds)])
            gain = errors[:, 0] - errors[:, 1]
            table.row(
                *(name, f"{noise:.0%}", *(f"{mean:.2f}" for mean in errors.mean(axis=0))),
                f"{gain.mean():.2f} ± {gain.std(ddof=1) / np.sqrt(n_seeds):.2f}",
                f"{np.count_nonzero(gain > 0)} of {n_seeds}",
            )
