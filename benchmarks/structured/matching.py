"""Matching the frames of cmu_house: linear and graduated assignment, beside pygmtools."""

import copy
import tarfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import util
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from benchmarks.measure import Run, Table, median_time, picture
from gramian import Graph
from gramian.structured import GraphMatchingSVM, shape_context

N_FRAMES, N_POINTS = 111, 30


def house(folder: Path) -> list[tuple[Any, Any]]:
    """Each frame's landmarks and the shape contexts that come with them, in matching order."""
    with tarfile.open(folder / "cmu_house/house.tar.gz") as archive:
        files = {
            each.name: archive.extractfile(each).readlines() for each in archive if each.isfile()
        }
    return [
        (np.loadtxt(files[f"house/label/house{i}"]), np.loadtxt(files[f"house/house{i:03}.scf"]))
        for i in range(1, N_FRAMES + 1)
    ]


def turning_cloud() -> list[tuple[Any, Any]]:
    x, y, depth = np.random.default_rng(0).uniform(-1, 1, (3, N_POINTS))
    angles = np.linspace(-0.5, 0.5, N_FRAMES)
    views = [np.column_stack([x * np.cos(a) + depth * np.sin(a) / 2, y]) for a in angles]
    return [(points, shape_context(points)) for points in views]


def shuffled_pairs(frames: list[Any], gap: int, seed: int = 0) -> tuple[list[Any], list[Any]]:
    """Delaunay graphs with shape contexts on the nodes and relative lengths on the edges."""
    rng = np.random.default_rng(seed)

    def graph(frame: int, order: Any) -> Graph:
        points, contexts = (part[order] for part in frames[frame])
        sides = Delaunay(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        edges = np.unique(np.sort(sides), axis=0)
        lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
        return Graph.from_edges(edges, weights=lengths / lengths.mean(), node_attributes=contexts)

    X, y = [], []
    for frame in range(len(frames) - gap):
        first, second = rng.permutation(N_POINTS), rng.permutation(N_POINTS)
        X.append((graph(frame, first), graph(frame + gap, second)))
        y.append(np.argsort(second)[first])
    return X, y


def _unlearned(model: GraphMatchingSVM, unit: float) -> GraphMatchingSVM:
    model = copy.copy(model)
    model.coef_ = np.full_like(model.coef_, 1 / unit)
    model.edge_coef_ = np.full(2, float(model.inference == "graduated"))
    return model


def _distances(pair: Any) -> Any:
    return cdist(pair[0].node_attributes, pair[1].node_attributes, "sqeuclidean")


def _pygmtools(solver: str, unit: float, X: list[Any]) -> list[Any]:
    """Its solvers need positive affinities, so these are exp(−d) where ours are 1 − d."""
    import pygmtools

    partners = []
    for pair in X:
        scores = -_distances(pair) / unit
        if solver != "hungarian":
            a, b = (graph.to_sparse().toarray() for graph in pair)
            # Its matchings are flattened column by column.
            (u, u2), (v, v2) = a.nonzero(), b.nonzero()
            affinity = np.diag(np.exp(scores).ravel("F"))
            rows, columns = u[:, None] + len(a) * v, u2[:, None] + len(a) * v2
            affinity[rows, columns] = np.exp(-((a[u, u2][:, None] - b[v, v2]) ** 2))
            # IPFP divides 0 by 0 once it has converged.
            with np.errstate(invalid="ignore"):
                scores = getattr(pygmtools, solver)(affinity, len(a), len(b))
        partners.append(pygmtools.hungarian(scores).argmax(axis=1))
    return partners


def main(run: Run) -> None:
    if not run.wants("matching cmu_house"):
        return
    frames = house(run.data) if run.data else turning_cloud()
    peers = ["hungarian", "rrwm", "ipfp"] if util.find_spec("pygmtools") else []
    if not peers:
        print("pygmtools is not installed, so it is skipped.")
    title = "cmu_house" if run.data else "a turning cloud of points"
    table = Table(f"Matching: {title}", "frame gap", "method", "error %", "ms a pair", "fit s")
    results: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    for gap in [90] if run.quick else [10, 30, 50, 70, 90]:
        X, y = shuffled_pairs(frames, gap)
        X_train, y_train = X[::3], y[::3]
        del X[::3], y[::3]
        unit = np.mean([_distances(pair).mean() for pair in X_train])
        methods: dict[str, tuple[Callable[..., Any], Any]] = {}
        for inference in ("linear", "graduated"):
            fit = partial(GraphMatchingSVM(inference=inference).fit, X_train, y_train)
            if not results:
                fit().predict(X[:1])
            seconds, model = median_time(fit, min(run.repeats, 3))
            methods[f"{inference}, learned"] = model.predict, seconds
            methods[f"{inference}, not learned"] = _unlearned(model, unit).predict, ""
        for solver in run.some(peers):
            methods[f"pygmtools {solver}"] = partial(_pygmtools, solver, unit), ""
        for name, (predict, fit_seconds) in methods.items():
            predict(X[:1])
            repeats = 1 if name.endswith(("rrwm", "ipfp")) else run.repeats
            seconds, partners = median_time(partial(predict, X), repeats)
            error, each = 100 * np.mean(np.array(partners) != y), 1000 * seconds / len(X)
            results[name].append((gap, error, each))
            table.row(gap, name, f"{error:.1f}", each, fit_seconds)

    with picture("matching", 11, 4) as figure:
        left, right = figure.subplots(1, 2)
        for name, rows in results.items():
            gaps, errors, each = np.transpose(rows)
            style = "x:" if "pygmtools" in name else "s--" if "not" in name else "o-"
            left.plot(gaps, 100 - errors, style, label=name)
            right.semilogy(gaps, each, style)
        left.set(xlabel="frame gap", ylabel="nodes matched correctly, %", title=title)
        right.set(xlabel="frame gap", ylabel="milliseconds to match a pair")
        figure.legend(loc="outside right center")
