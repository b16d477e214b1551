"""Gram matrices, beside scikit-learn's pairwise functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import pairwise

from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import kernels

GAMMA = 1 / 64
CASES = {
    "RBF": (kernels.RBF(GAMMA), pairwise.rbf_kernel),
    "Laplacian": (kernels.Laplacian(GAMMA), pairwise.laplacian_kernel),
    "Polynomial": (kernels.Polynomial(gamma=GAMMA, coef0=1), pairwise.polynomial_kernel),
    "Sigmoid": (kernels.Sigmoid(GAMMA, coef0=1), pairwise.sigmoid_kernel),
    "Chi2": (kernels.Chi2(GAMMA), pairwise.chi2_kernel),
}


def _measure(function: Callable[..., Any], X: Any, repeats: int) -> tuple[float, float, Any]:
    parameters = {} if isinstance(function, kernels.Kernel) else {"gamma": GAMMA}
    function(X[:1000], **parameters)
    with PeakMemory() as memory:
        seconds, matrix = median_time(lambda: function(X, **parameters), repeats)
    return seconds, memory.megabytes, matrix[::50].copy()


def main(run: Run) -> None:
    X = np.random.default_rng(0).random((1000 if run.quick else 8000, 64))
    table = Table(
        f"Gram matrices of {len(X):,} × 64 uniform values",
        *("kernel", "gramian s", "scikit-learn s", "ratio", "gramian MB", "scikit-learn MB"),
        "largest difference",
    )
    for name, functions in CASES.items():
        if run.wants(name):
            ours, theirs = (run.apart(_measure, each, X, run.repeats) for each in functions)
            table.row(
                *(name, ours[0], theirs[0], times(theirs[0] / ours[0])),
                *(round(ours[1]), round(theirs[1]), f"{np.abs(ours[2] - theirs[2]).max():.0e}"),
            )
