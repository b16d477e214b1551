"""RampSVC beside SVC when some training labels are flipped. Test labels are left as they are."""

from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, make_moons
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import scale

from benchmarks import datasets
from benchmarks.measure import Run, Table
from gramian import SVC, RampSVC

N_TRAIN = 350
# The chance that a negative and that a positive label is flipped.
NOISES = {"30% of one class": (0.0, 0.3), "20% of both": (0.2, 0.2)}


def compare(X: Any, y: Any, rates: tuple[float, float], seed: int) -> list[float]:
    """The test errors of SVC and RampSVC, each tuned by cross-validation on the noisy labels."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=N_TRAIN, random_state=seed)
    flipped = np.random.default_rng(seed).random(N_TRAIN) < np.where(y_train, rates[1], rates[0])
    unit = 1 / X_train.var(axis=0).sum()
    grid = {"C": [0.3, 3, 30], "gamma": [unit / 4, unit]}
    searches = [GridSearchCV(model, grid) for model in (SVC(), RampSVC())]
    return [1 - each.fit(X_train, y_train ^ flipped).score(X_test, y_test) for each in searches]


def main(run: Run) -> None:
    cancer, digits = load_breast_cancer(), load_digits()
    problems = {
        "moons": make_moons(3000, noise=0.15, random_state=0),
        "breast cancer": (scale(cancer.data), cancer.target),
        "digits, odd or even": (digits.data, digits.target % 2),
    }
    if run.data:
        problems["svmguide1"] = datasets.svmlight(run.data, "svmguide1").dense().standardised()[2:]
    n_seeds = 2 if run.quick else 10
    table = Table(
        f"Test error in % under label noise, mean of {n_seeds} seeds",
        *("flipped", "problem", "SVC", "RampSVC", "gain ± standard error", "ramp better"),
    )
    for noise, rates in NOISES.items():
        for name, (X, y) in run.some(problems.items()):
            if not run.wants(name):
                continue
            errors = 100 * np.array([compare(X, y > 0, rates, seed) for seed in range(n_seeds)])
            gain = errors[:, 0] - errors[:, 1]
            table.row(
                *(noise, name, *(f"{mean:.2f}" for mean in errors.mean(axis=0))),
                f"{gain.mean():.2f} ± {gain.std(ddof=1) / np.sqrt(n_seeds):.2f}",
                f"{np.count_nonzero(gain > 0)} of {n_seeds}",
            )
