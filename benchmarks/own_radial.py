"""SVM fits with `RBF` restated as a user's `RadialKernel`, beside the built-in kernel."""

import math
import time
from typing import Any

import numba
import numpy as np

from benchmarks import datasets
from benchmarks.measure import Run, Table
from gramian import SVC
from gramian.kernels import RBF, RadialKernel


class OnArrays(RadialKernel):
    metric = "sqeuclidean"

    def __init__(self, gamma: float | str = "scale") -> None:
        self.gamma = gamma

    def profile(self, d: Any) -> Any:
        return np.exp(-float(self.gamma) * d)


class Compiled(OnArrays):
    profile = staticmethod(numba.njit(lambda d, gamma: np.exp(-gamma * d)))


class Ufunc(OnArrays):
    profile = staticmethod(numba.vectorize(lambda d, gamma: math.exp(-gamma * d)))


class Branching(OnArrays):
    profile = staticmethod(numba.njit(lambda d, gamma: math.exp(-gamma * d) if d > 0 else 1.0))


KERNELS = {
    "RBF": RBF(),
    "numba.njit": Compiled(),
    "numba.vectorize": Ufunc(),
    "numba.njit with a branch": Branching(),
    "NumPy method": OnArrays(),
}


def main(run: Run) -> None:
    size = 1500 if run.quick else 15000
    problems = {
        "dense": datasets.magic04(run.data).standardised()
        if run.data
        else datasets.generated_classes(size),
        "sparse": datasets.generated_text(size // 3),
    }
    table = Table(
        "SVC(C=10) in one thread, by CPU time",
        *("rows", "kernel", "first fit (s)", "fit (s)", "against RBF", "accuracy"),
    )
    for layout, (X, y, X_test, y_test) in problems.items():
        if not run.wants(layout):
            continue
        models = {
            name: SVC(kernel=kernel, C=10, n_jobs=1)
            for name, kernel in run.some(KERNELS.items(), 2)
        }
        seconds: dict[str, list[float]] = {name: [] for name in models}
        # Taking turns spreads a busy spell of the machine over all kernels.
        for _ in range(1 + run.repeats):
            for name, model in models.items():
                start = time.process_time()
                model.fit(X[:size], y[:size])
                seconds[name].append(time.process_time() - start)
        medians = {name: float(np.median(each[1:])) for name, each in seconds.items()}
        for name, model in models.items():
            table.row(
                *(f"{len(y[:size])} {layout}", name, seconds[name][0], medians[name]),
                f"{medians[name] / medians['RBF']:.2f}×",
                f"{model.score(X_test, y_test):.4f}",
            )
