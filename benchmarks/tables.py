"""The estimators for raw tables, beside histogram gradient boosting and xRFM."""

import contextlib
import io
from collections.abc import Callable
from functools import partial
from importlib import util
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from benchmarks import table_sets
from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import AutoKernelClassifier, AutoKernelRegressor

SIZE = 8_000
GROWTH = (8_000, 32_000, 90_000)
# xRFM stops refining its metric once it has used so many seconds.
XRFM_LIMIT = 15

Method = Callable[[Split, bool], Any]


def split(X: pd.DataFrame, y: Any, size: int) -> Split:
    """Up to `size` shuffled rows to train on, and as many of the rest, but a quarter at least."""
    order, n_train = np.random.default_rng(0).permutation(len(y)), min(size, len(y) * 3 // 4)
    train, test = order[:n_train], order[n_train : n_train + size]
    return Split(X.iloc[train], y[train], X.iloc[test], y[test])


def ours(data: Split, classes: bool) -> Any:
    model = AutoKernelClassifier() if classes else AutoKernelRegressor()
    return model.fit(data.X_train, data.y_train).predict(data.X_test)


def boosting(data: Split, classes: bool) -> Any:
    text = dict.fromkeys(data.X_train.select_dtypes(exclude="number"), "category")
    model = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    fitted = model(random_state=0).fit(data.X_train.astype(text), data.y_train)
    return fitted.predict(data.X_test.astype(text))


def xrfm(data: Split, classes: bool) -> Any:
    """With its defaults, on standardised numbers and indicators, and a fifth to validate on."""
    from xrfm import xRFM

    frame, n_train = pd.concat([data.X_train, data.X_test]), len(data.y_train)
    numbers = frame.select_dtypes("number")
    known = numbers[:n_train]
    frame[numbers.columns] = ((numbers - known.mean()) / known.std().replace(0, 1)).fillna(0)
    X = pd.get_dummies(frame).to_numpy(np.float32)
    if classes:
        labels, y = np.unique(data.y_train, return_inverse=True)
    else:
        mean, deviation = data.y_train.mean(), data.y_train.std()
        y = ((data.y_train - mean) / deviation).astype(np.float32)[:, None]
    X_fit, X_check, y_fit, y_check = train_test_split(X[:n_train], y, test_size=0.2, random_state=0)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = xRFM(time_limit_s=XRFM_LIMIT, random_state=0, verbose=False)
        model.fit(X_fit, y_fit, X_check, y_check)
        found = np.asarray(model.predict(X[n_train:])).ravel()
    return labels[found] if classes else mean + deviation * found


def measure(method: Method, data: Split, classes: bool, repeats: int) -> tuple[float, float]:
    """The test error, and the seconds to fit and predict."""
    seconds, found = median_time(partial(method, data, classes), repeats)
    errors = found != data.y_test if classes else (found - data.y_test) ** 2
    return float(errors.mean() if classes else np.sqrt(errors.mean())), seconds


def race(run: Run, name: str, method: Method, sets: dict[str, Any], classes: set[str]) -> None:
    wanted = [each for each in run.some(sets) if run.wants(f"{name} {each}")]
    if not wanted:
        return
    columns = ("error", "boosting's", "ratio", "seconds", "boosting's", "ratio")
    table, ratios = Table(f"{name}: error rate or RMSE, and time", "table", "rows", *columns), []
    for each in wanted:
        data = split(*sets[each](run.data), 600 if run.quick else SIZE)
        if not ratios:
            for warming in (method, boosting):
                warming(data.head(600), each in classes)
        base, base_time = measure(boosting, data, each in classes, min(run.repeats, 3))
        error, seconds = measure(method, data, each in classes, 1)
        ratios.append((error / base, seconds / base_time))
        errors = (f"{error:.4g}", f"{base:.4g}", f"{error / base:.3f}")
        table.row(each, len(data.y_train), *errors, seconds, base_time, times(ratios[-1][1]))
    errors, durations = np.maximum(ratios, 1e-9).T
    print(
        f"\nGeometric means: {geometric_mean(errors):.3f} of boosting's error, in "
        f"{times(geometric_mean(durations))} its time. "
        f"Wins: {(errors < 1).sum()} of {len(errors)}. Worst: {errors.max():.3f}."
    )


def growth(run: Run, name: str, read: Any, classes: bool) -> None:
    """More and more training rows, with the same test rows."""
    X, y = read(run.data)
    order = np.random.default_rng(0).permutation(len(y))
    sizes = (1_000, 4_000, 12_000) if run.quick else GROWTH
    test = order[sizes[-1] :][:SIZE]
    data = Split(X.iloc[order], y[order], X.iloc[test], y[test])
    columns = ("rows", "error", "boosting's", "seconds", "boosting's", "peak MB")
    table = Table(f"More rows of {name}", *columns)
    ours(data.head(600), classes)
    for size in sizes:
        with PeakMemory() as memory:
            error, seconds = measure(ours, data.head(size), classes, 1)
        base, base_time = measure(boosting, data.head(size), classes, 1)
        table.row(size, error, base, seconds, base_time, round(memory.megabytes))


def main(run: Run) -> None:
    classes = table_sets.CLASSES if run.data else table_sets.BUNDLED_CLASSES
    sets = classes | (table_sets.NUMBERS if run.data else table_sets.BUNDLED_NUMBERS)
    race(run, "gramian", ours, sets, set(classes))
    large = "covtype" if run.data else "friedman"
    if run.affords("growth"):
        growth(run, large, sets[large], large in classes)
    # Last, since torch brings threads of its own.
    if util.find_spec("xrfm") and (run.only or not run.quick):
        race(run, "xRFM", xrfm, sets, set(classes))
