"""Gaussian processes that learn their kernels, beside scikit-learn and GPyTorch."""

import multiprocessing
import time
import warnings
from collections.abc import Iterator
from importlib import util
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import KernelGPRegressor
from gramian.kernels import Matern

# GPyTorch is stopped after so many times our time. It is level within this share of our error.
_PATIENCE, _EQUAL = 5.5, 0.01
_SUBSET, _SUBSET_STEPS, _STEPS_A_ROUND = 2000, 60, 10
# Past this size, GPyTorch's dense matrix and its temporaries would take tens of gigabytes.
_DENSE, _CHUNK = 20_000, 2000


def _rmse(predictions: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean((predictions - truth) ** 2)))


def _standardised(split: Split) -> Split:
    mean, std = split.y_train.mean(), split.y_train.std()
    targets = {name: (getattr(split, name) - mean) / std for name in ("y_train", "y_test")}
    return split.standardised()._replace(**targets)


def _friedman(n_train: int, n_features: int) -> Split:
    X, y = make_friedman1(n_train + 1000, n_features, noise=1.0, random_state=0)
    return _standardised(Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:]))


def _uci(folder: Path, name: str) -> Split:
    table, masks = (
        pd.read_csv(folder / f"uci_regression/{name}.{part}.gz", header=None).to_numpy(float)
        for part in ("csv", "test_mask.csv")
    )
    train, test = table[masks[:, 0] == 0], table[masks[:, 0] == 1]
    return _standardised(Split(train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]))


def _mauna_loa(folder: Path | None) -> Split:
    if folder:
        path = folder / "mauna_loa/co2-mm-mlo.csv"
        years, ppm = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
    else:
        years = np.arange(1990, 2020, 1 / 12)
        ppm = 315 * np.exp((years - 1958) ** 1.4 / 1200) + 3 * np.sin(2 * np.pi * years)
        ppm += np.random.default_rng(0).normal(0, 0.3, len(years))
    train, test = years < 2010, (years >= 2010) & (years < 2020)
    ppm -= ppm[train].mean()
    return Split(years[train, None], ppm[train], years[test, None], ppm[test])


def _satellite(folder: Path | None, quick: bool) -> Split:
    if not folder:
        X = (rng := np.random.default_rng(0)).random((8000 if quick else 100_000, 2))
        y = np.sin(X @ rng.standard_cauchy((2, 200)) * 5 + 7 * rng.random(200)).sum(axis=1) / 3
        return Split(X[1000:], y[1000:], X[:1000], y[:1000])
    table = pd.read_csv(folder / "satellite_temps/satellite_temps.csv.gz").dropna(subset="TrueTemp")
    table = table[:: 11 if quick else 1]
    X, y, train = table[["Lon", "Lat"]].to_numpy(), table["TrueTemp"], table["MaskTemp"].notna()
    return Split(X[train], y[train].to_numpy(), X[~train], y[~train].to_numpy())


def _beside_scikit_learn(run: Run) -> None:
    columns = ("problem", "tool", "fit, s", "log likelihood", "test RMSE", "speed-up")
    table = Table("The same kernel, start and prior mean as scikit-learn", *columns)
    size, noise = 200 if run.quick else 1500, kernels.WhiteKernel(0.01)
    trend = 50.0**2 * kernels.RBF(50.0)
    seasons = 2.0**2 * kernels.RBF(100.0) * kernels.ExpSineSquared(periodicity_bounds="fixed")
    rough = 0.5**2 * kernels.RationalQuadratic() + 0.1**2 * kernels.RBF(0.1)
    each, series = 1.0 * kernels.RBF(np.ones(14)), "mauna_loa" if run.data else "generated series"
    for name, split, kernel in run.some(
        [
            (f"Friedman, {size:,} × 14", _friedman(size, 14), each + kernels.WhiteKernel()),
            (series, _mauna_loa(run.data), trend + seasons + rough + noise),
        ]
    ):
        if not run.wants(name):
            continue
        ours = KernelGPRegressor(kernel, optimize=True, mean=0, random_state=0)
        ours.fit(split.X_train[:300], split.y_train[:300])
        reference = None
        for tool, model in [("scikit-learn", GaussianProcessRegressor(kernel)), ("gramian", ours)]:
            with warnings.catch_warnings():
                # scikit-learn warns of every length scale that reaches its bound.
                warnings.simplefilter("ignore", ConvergenceWarning)
                seconds, _ = median_time(
                    lambda m=model, s=split: m.fit(*s[:2]), min(run.repeats, 3)
                )
            reference, value = reference or seconds, model.log_marginal_likelihood_value_
            error = _rmse(model.predict(split.X_test), split.y_test)
            table.row(
                name, tool, seconds, f"{value:.2f}", f"{error:.4f}", times(reference / seconds)
            )


def _gpytorch(split: Split, pipe: Connection) -> None:
    """Adam on a subset and then on all rows. Each round ends with a prediction from all rows.

    It sends (seconds so far, test error), where earlier rounds' predictions don't count.
    """
    import gpytorch
    import torch

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    X, y, X_test = (torch.tensor(each, dtype=torch.float32) for each in split[:3])

    class Model(gpytorch.models.ExactGP):
        def __init__(self) -> None:
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            matern = gpytorch.kernels.MaternKernel(1.5, ard_num_dims=X.shape[1])
            self.mean, self.kernel = (
                gpytorch.means.ConstantMean(),
                gpytorch.kernels.ScaleKernel(matern),
            )

        def forward(self, x: Any) -> Any:
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    model, settings = Model(), gpytorch.settings
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    rows, n_steps, spent = torch.randperm(len(y))[:_SUBSET], _SUBSET_STEPS, 0.0
    chunks = gpytorch.beta_features.checkpoint_kernel(_CHUNK if len(y) > _DENSE else 0)
    # In chunks, its preconditioner asks for an array of n × n × features.
    rank = 0 if len(y) > _DENSE else 100
    pipe.send((0.0, np.inf))
    while True:
        start = time.perf_counter()
        with settings.max_preconditioner_size(rank), settings.max_cholesky_size(_SUBSET):
            model.train().set_train_data(some := X[rows], y[rows], strict=False)
            for _ in range(n_steps):
                optimizer.zero_grad()
                with chunks if len(rows) > _SUBSET else gpytorch.beta_features.checkpoint_kernel(0):
                    (-likelihood(model(some), y[rows])).backward()
                optimizer.step()
            spent += (trained := time.perf_counter()) - start
            model.eval().set_train_data(X, y, strict=False)
            with torch.no_grad(), settings.skip_posterior_variances(), chunks:
                error = _rmse(model(X_test).mean.numpy(), split.y_test)
        pipe.send((spent + time.perf_counter() - trained, error))
        rows, n_steps = torch.arange(len(y)), _STEPS_A_ROUND


def _race(split: Split, goal: float, limit: float) -> tuple[float, float]:
    """GPyTorch's time, which is a lower bound unless its best error is at most the goal."""
    context = multiprocessing.get_context("spawn")
    mine, theirs = context.Pipe()
    (process := context.Process(target=_gpytorch, args=(split, theirs))).start()
    theirs.close()
    try:
        seconds, best = mine.recv()
        # The clock runs on from the last report, so no prediction but the last is charged.
        while best > goal and mine.poll(max(limit - seconds, 0)):
            seconds, error = mine.recv()
            best = min(best, error)
    finally:
        process.kill()
        process.join()
    return seconds if best <= goal else limit, best


def _fit(table: Table, name: str, kernel: Any, split: Split) -> tuple[float, float]:
    model = KernelGPRegressor(kernel, optimize=True, random_state=0, solver="cg")
    step = len(split.y_train) // 800
    model.fit(split.X_train[::step], split.y_train[::step]).predict(split.X_test[:99], True)
    with PeakMemory() as memory:
        fitting, _ = median_time(lambda: model.set_params(solver="auto").fit(*split[:2]), 1)
        predicting, mean = median_time(lambda: model.predict(split.X_test), 1)
        spreading, (_, std) = median_time(
            lambda: model.predict(split.X_test, return_std=True, include_noise=True), 1
        )
    error, inside = _rmse(mean, split.y_test), np.abs(mean - split.y_test) <= 1.96 * std
    shape, seconds = "{:,} × {}".format(*split.X_train.shape), (fitting, predicting, spreading)
    table.row(name, shape, *seconds, memory.megabytes, f"{error:.4f}", f"{inside.mean():.1%}")
    return fitting + predicting, error


def _tables(run: Run) -> Iterator[tuple[str, Split]]:
    for name in run.some(["pol", "elevators", "kin40k"] if run.data else ["generated table"]):
        if run.wants(name):
            split = _uci(run.data, name) if run.data else _friedman(12_000, 10)
            yield name, split.thinned(800) if run.quick else split


def main(run: Run) -> None:
    _beside_scikit_learn(run)
    columns = ("fit, s", "mean, s", "with std, s", "peak MB", "test RMSE", "95% intervals cover")
    table, races = Table("Large data", "data", "rows × features", *columns), []
    for name, split in _tables(run):
        kernel = Matern(1.5, length_scale=np.ones(split.X_train.shape[1]))
        races.append((name, split, *_fit(table, name, kernel, split)))
    if run.affords(name := "satellite_temps" if run.data else "generated map"):
        kernel = Matern(0.5, length_scale=[1, 1]) + 1.0 * Matern(1.5, length_scale=[1, 1])
        _fit(table, name, kernel, _satellite(run.data, run.quick))
        print("\nOn all of satellite_temps, the contest's best test RMSE is 1.53." * bool(run.data))
    if not util.find_spec("gpytorch"):
        print("\nGPyTorch is not installed, so it is not raced.")
    elif run.quick and not run.only:
        print("\nA quick run races GPyTorch only on the rows that --only names.")
    elif races:
        columns = ("gramian, s", "RMSE", "GPyTorch, s", "its best RMSE", "speed-up")
        table = Table(f"Time to an RMSE within {_EQUAL:.0%} of ours", "data", *columns)
        for name, split, seconds, error in races:
            theirs, best = _race(split, goal := (1 + _EQUAL) * error, _PATIENCE * seconds)
            bound, shown = (
                "" if best <= goal else "> ",
                f"{best:.4f}" if best < np.inf else "none yet",
            )
            cells = f"{bound}{theirs:.3g}", shown, bound + times(theirs / seconds)
            table.row(name, seconds, f"{error:.4f}", *cells)
