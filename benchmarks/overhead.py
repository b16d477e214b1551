"""What surrounds the solver: small fits, importing, compiling, memory, and threads in a search."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

import sklearn.svm
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

import gramian
from benchmarks import datasets
from benchmarks.measure import PeakMemory, Run, Table, median_time

_FIRST_FIT = """
import time
from sklearn.datasets import load_digits
from gramian import SVC
X, y = load_digits(return_X_y=True)
start = time.perf_counter()
SVC().fit(X, y < 5).predict(X)
print(time.perf_counter() - start)
"""


def _small() -> None:
    X, y = load_iris(return_X_y=True)
    table = Table("Iris", "call", "gramian ms", "scikit-learn ms", "our time / theirs")
    models = [gramian.SVC().fit(X, y), sklearn.svm.SVC().fit(X, y)]
    calls = {
        "fit": [lambda model=model: model.fit(X, y) for model in models],
        "predict one row": [lambda model=model: model.predict(X[:1]) for model in models],
    }
    for name, pair in calls.items():
        ours, theirs = (1e3 * median_time(call, 500)[0] for call in pair)
        table.row(name, ours, theirs, ours / theirs)


def _importing(run: Run) -> None:
    table = Table("A new process that imports", "statement", "s", "against sklearn.svm")
    seconds: dict[str, list[float]] = {
        "import sklearn.svm": [],
        "import gramian": [],
        "from gramian import SVC": [],
    }
    for _ in range(run.repeats):
        for statement, own in seconds.items():
            start = partial(subprocess.check_call, [sys.executable, "-c", statement])
            own.append(median_time(start, 1)[0])
    for statement, own in seconds.items():
        table.row(statement, median(own), median(own) / median(seconds["import sklearn.svm"]))


def _compiling() -> None:
    table = Table("The first fit and prediction in a process, on digits", "process", "s")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("the first after installing", "a later one"):
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            output = subprocess.check_output([sys.executable, "-c", _FIRST_FIT], env=environment)
            table.row(name, float(output))


def _fit_large(n_rows: int, n_features: int) -> list[float]:
    split = datasets.generated_classes(n_rows, n_features)
    small = split.head(3000)
    model = gramian.SVC().fit(small.X_train, small.y_train)
    with PeakMemory() as memory:
        seconds, _ = median_time(lambda: model.fit(split.X_train, split.y_train), 1)
    return [round(split.X_train.nbytes / 2**20), round(memory.megabytes), seconds]


def _memory(run: Run) -> None:
    table = Table("Memory with cache_size=200", "generated data", "data MB", "fit MB", "fit s")
    for n_rows, n_features in [(200_000, 20), (20_000, 200)]:
        n_rows //= 10 if run.quick else 1
        table.row(f"{n_rows:,} × {n_features}", *run.apart(_fit_large, n_rows, n_features))


def _search(run: Run) -> None:
    X, y, _, _ = datasets.generated_classes(1000 if run.quick else 16_000)
    table = Table("GridSearchCV, 20 fits", "search's n_jobs", "SVC's n_jobs", "s")
    for outer, inner in run.some([(1, 1), (1, None), (2, 1), (2, None)], 2):
        grid = {"C": [1, 10], "gamma": [0.02, 0.1]}
        search = GridSearchCV(gramian.SVC(n_jobs=inner), grid, n_jobs=outer, refit=False)
        search.fit(X[:2000], y[:2000])
        table.row(outer, inner, median_time(lambda search=search: search.fit(X, y), 1)[0])


def main(run: Run) -> None:
    if run.wants("iris"):
        _small()
    if run.wants("import"):
        _importing(run)
    if run.affords("compile"):
        _compiling()
    if run.wants("memory"):
        _memory(run)
    if run.wants("search"):
        _search(run)
