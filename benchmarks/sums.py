"""Kernel sums to a tolerance, beside exact ones, and ridge regression on them."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import KernelRidge
from gramian.kernels import RBF, Kernel, Laplacian, Matern

TOL = 1e-6
# The exact time is extrapolated from so many rows.
EXACT_ROWS = 2000
SUMS = [
    *((f"RBF, gamma={gamma:g}", RBF(gamma), 3) for gamma in (1, 10, 100, 1e3, 1e4, 1e5)),
    *((f"Matern 1.5, length {at:g}", Matern(length_scale=at), 2) for at in (1, 0.1, 0.01, 0.001)),
    ("Matern 0.5, length 0.1", Matern(0.5, length_scale=0.1), 2),
    ("Matern 1.5, length 0.1", Matern(length_scale=0.1), 3),
    ("Manhattan Laplacian, gamma=10", Laplacian(10.0), 2),
]
FITS = [
    ("Matern 1.5, length 0.1", Matern(length_scale=0.1), 2, 1e-2),
    ("Matern 1.5, length 0.1", Matern(length_scale=0.1), 2, 1e-4),
    ("RBF, gamma=100", RBF(100.0), 3, 1e-2),
]


def clumps(n_points: int, n_dimensions: int, seed: int = 0) -> Any:
    """Twenty normal clumps in the unit cube, with deviations from 0.005 to 0.1."""
    centres = np.random.default_rng(0).random((20, n_dimensions))
    rng = np.random.default_rng(seed + 1)
    own = rng.integers(20, size=n_points)
    spreads = np.geomspace(0.005, 0.1, 20)[own, None]
    return centres[own] + spreads * rng.standard_normal((n_points, n_dimensions))


def _sums(run: Run) -> None:
    small, large = (10_000, 100_000) if run.quick else (50_000, 500_000)
    table = Table(
        f"Sums over clumped points, tol={TOL:g}",
        *("kernel", "features", f"{small:,} s", f"{large:,} s", "growth", "exact s", "ratio"),
        "error / bound",
    )
    for name, kernel, n_dimensions in run.some(SUMS, 3):
        if not run.wants(f"matvec {name} {n_dimensions}-D"):
            continue
        X, v = clumps(large, n_dimensions), np.random.default_rng(0).random(large)
        some, n_rows = X[:small], EXACT_ROWS // 10 if run.quick else EXACT_ROWS
        few = partial(kernel.matvec, some, some, v[:small], tol=TOL)
        few()
        kernel.matvec(X[:10], some, v[:small])
        before = median_time(few, run.repeats)[0]
        after, sums = median_time(partial(kernel.matvec, X, X, v, tol=TOL), min(run.repeats, 3))
        seconds, exact = median_time(partial(kernel.matvec, X[:n_rows], X, v), 1)
        seconds *= large / n_rows
        error = float(np.abs(sums[:n_rows] - exact).max() / (TOL * v.sum()))
        growth, ratio = times(after / before), times(seconds / after)
        table.row(name, n_dimensions, before, after, growth, seconds, ratio, error)


def _fit(kernel: Kernel, n_dimensions: int, alpha: float, size: int) -> tuple[object, ...]:
    X, test = clumps(size, n_dimensions), clumps(size, n_dimensions, 1)
    y = np.sin(9 * X).prod(axis=1) + 0.1 * np.random.default_rng(0).standard_normal(size)
    model = KernelRidge(alpha, kernel=kernel)
    model.fit(X[:10_000], y[:10_000])
    with PeakMemory() as memory:
        fitting = median_time(lambda: model.fit(X, y), 1)[0]
    predicting = median_time(lambda: model.predict(test), 1)[0]
    some = slice(EXACT_ROWS)
    fitted = kernel.matvec(X[some], X, model.dual_coef_)
    residual = float((y[some] - fitted - alpha * model.dual_coef_[some]).std() / y.std())
    return fitting, model.n_iter_, memory.megabytes, residual, predicting


def _fits(run: Run) -> None:
    size = 10_000 if run.quick else 100_000
    table = Table(
        f"KernelRidge without centres on {size:,} clumped points, whose Gram matrix would take "
        f"{8 * size**2 / 1e9:.0f} GB",
        *("kernel", "features", "alpha", "fit s", "steps", "MB", "exact residual"),
        "predict as many s",
    )
    for name, kernel, *problem in run.some(FITS):
        if run.wants(f"ridge {name} {problem[0]}-D"):
            table.row(name, *problem, *run.apart(_fit, kernel, *problem, size))


def main(run: Run) -> None:
    _sums(run)
    _fits(run)
