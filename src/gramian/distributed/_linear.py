"""Linear models on shards."""

import copy
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from gramian._core.jit import Array
from gramian._estimator.fitting import Tasks
from gramian._estimator.targets import check_labels, check_targets
from gramian._solvers.linear.consensus import (
    Columns,
    Consensus,
    Part,
    Reply,
    Request,
    balanced,
    scaled_bound,
)
from gramian._solvers.linear.problem import Problem, Solution
from gramian._solvers.linear.rows import as_rows, combine, sparse_rows
from gramian._solvers.linear.solver import solve
from gramian.distributed._cluster import Cluster, Shard, bare
from gramian.io._svmlight import Layout
from gramian.kernels._samples import as_vectors, is_frame, take


class _Survey(NamedTuple):
    """A shard's classes with their weights, and its columns as a table with no rows."""

    classes: Array
    totals: Array
    header: Any
    layout: Layout | None


def read_shard(layout: Layout, path: str) -> Shard:
    """Read a file on its own. Another may yet show that the indices start at 0."""
    layout = copy.copy(layout)
    blocks = list(layout.read(path))
    labels = np.concatenate([[], *(lines.labels for lines in blocks)])
    return Shard(layout.matrix(blocks), labels, np.ones(len(labels)), {"layout": layout})


def _survey(shard: Shard, model: Any) -> _Survey | None:
    if not (n_samples := len(shard.weights)):
        return None
    vectors = as_vectors(shard.X)
    header = take(shard.X, slice(0)) if is_frame(shard.X) else np.empty((0, vectors.shape[1]))
    if is_classifier(model):
        classes, codes = np.unique(check_labels(model, shard.y, n_samples), return_inverse=True)
    else:
        check_targets(model, shard.y, n_samples)
        classes, codes = np.zeros(1), np.zeros(n_samples, np.intp)
    return _Survey(classes, np.bincount(codes, shard.weights), header, shard.derived.get("layout"))


def _describe(model: Any, surveys: list[_Survey]) -> None:
    """Set the attributes that describe the data."""
    if layouts := [survey.layout for survey in surveys if survey.layout]:
        whole = Layout.joined(layouts)
        model.zero_based_ = whole.zero_based
        model._check_columns(sp.csr_array((1, whole.width)), reset=True)
    else:
        for number, survey in enumerate(surveys):
            model._check_columns(survey.header, reset=not number)
    if is_classifier(model):
        labels = np.concatenate([survey.classes for survey in surveys])
        classes, codes = np.unique(labels, return_inverse=True)
        totals = np.concatenate([survey.totals for survey in surveys])
        model._set_classes(classes, np.bincount(codes, totals))


def _problems(shard: Shard, model: Any) -> list[Problem]:
    """Each machine's problem on this shard."""
    rows = as_rows(as_vectors(shard.X), model._bias())
    if layout := shard.derived.get("layout"):
        indices = rows.indices + 1 if model.zero_based_ > layout.zero_based else rows.indices
        rows = sparse_rows(rows.values, indices, rows.indptr, model.n_features_in_, rows.bias)
    if is_classifier(model):
        codes = np.searchsorted(model.classes_, check_labels(model, shard.y, rows.n_rows))
        terms = [(t[codes], c[codes]) for t, c in zip(*model._coding(), strict=True)]
    else:
        terms = [(check_targets(model, shard.y, rows.n_rows), model.C)]
    common = (model._loss(), model._penalty())
    return [Problem(rows, targets, costs * shard.weights, *common) for targets, costs in terms]


def _columns(shard: Shard, model: Any, n_shards: int) -> Columns:
    if "parts" not in shard.derived:
        problems = _problems(shard, model)
        costs = reduce(add, (problem.costs for problem in problems)) / len(problems)
        rows, shard.derived["columns"] = balanced(problems[0].rows, costs, n_shards)
        shard.derived["parts"] = [Part(problem._replace(rows=rows)) for problem in problems]
    return shard.derived["columns"]


def _answer(
    shard: Shard, model: Any, n_shards: int, requests: dict[int, Request], seed: int
) -> dict[int, Reply]:
    _columns(shard, model, n_shards)
    return {k: shard.derived["parts"][k].answer(request, seed) for k, request in requests.items()}


def _solve_alone(shard: Shard, model: Any, share: float, seed: int) -> list[tuple[Any, ...]]:
    """Solve as if all the data were like this shard, and give its share of the result."""
    results = []
    for problem in _problems(shard, model):
        oversampled = problem._replace(costs=problem.costs / share)
        weights, dual, *_ = solve(oversampled, model.tol, model.max_iter, seed)
        parts = (weights, combine(problem.rows, dual), oversampled.conjugate_sum(dual))
        results.append(tuple(share * part for part in parts))
    return results


def _losses(shard: Shard, model: Any, weights: list[Array]) -> list[float]:
    problems = _problems(shard, model)
    return [p.loss_sum(np.array(w)) for p, w in zip(problems, weights, strict=True)]


def _average(model: Any, cluster: Cluster, shares: Array) -> list[Solution]:
    seed, penalty = model._seed(), model._penalty()
    results = cluster.call_each(_solve_alone, [(share, seed) for share in shares.tolist()])
    sums: list[list[Any]] = [
        list(map(sum, zip(*machine, strict=True))) for machine in zip(*results, strict=True)
    ]
    losses = np.sum(cluster.call(_losses, [weights for weights, _, _ in sums]), axis=0)
    solutions = []
    for (weights, shared, conjugates), loss in zip(sums, losses.tolist(), strict=True):
        ends = (penalty.value(weights) + loss, max(scaled_bound(penalty, shared, conjugates), 0.0))
        solutions.append(Solution(weights, np.zeros(0), *ends, [ends]))
    return solutions


def fit_linear(model: Any, cluster: Cluster, tasks: Tasks, *, average: bool) -> None:
    cluster.share(bare(model))
    surveys = cluster.call(_survey)
    totals = np.array([survey.totals.sum() if survey else 0.0 for survey in surveys])
    cluster.keep(totals > 0)
    _describe(model, [survey for survey in surveys if survey])
    cluster.share(bare(model))
    if average:
        # Its gap is a report, and no failure.
        return model._finish(_average(model, cluster, totals[totals > 0] / totals.sum()), True)

    parts, size = cluster.call(_columns, len(cluster)), model.n_features_in_ + 1
    machines = [Consensus(model._penalty(), size, parts) for _ in model._machines()]
    seed, stopped = model._seed(), False
    for number in range(max(model.max_iter, 1)):
        requests = {k: each.requests() for k, each in enumerate(machines) if each.gap > model.tol}
        if stopped or not requests:
            break
        by_shard = [
            dict(zip(requests, own, strict=True)) for own in zip(*requests.values(), strict=True)
        ]
        replies = cluster.call_each(_answer, [(len(parts), own, seed + number) for own in by_shard])
        for k in requests:
            machines[k].update([reply[k] for reply in replies])
        stopped = tasks.step("round", lambda: model._attributes([m.solution for m in machines]))
    model._finish([each.solution for each in machines], stopped)
