"""Linear models on shards."""

import copy
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from gramian._arrays import Rows, as_rows, combine, sparse_rows
from gramian._base import is_frame
from gramian._data import as_vectors, take
from gramian._estimator import Tasks, check_labels, check_targets
from gramian._runtime import Array
from gramian._solvers.linear import (
    COPIES,
    Columns,
    Consensus,
    Part,
    Problem,
    Reply,
    Request,
    Solution,
    balanced,
    check_memory,
    check_width,
    scaled_bound,
    solve,
)
from gramian.distributed._cluster import Cluster, Shard, bare
from gramian.io import Layout, join_classes, join_labels
from gramian.linear import Moments, Standardised, Units

Setup = tuple[Any, Units]
"""The model, and the units of its problem."""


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
    labels = join_labels([np.empty(0), *(lines.labels for lines in blocks)])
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
        model._adopt_base(whole)
        model._check_columns(sp.csr_array((1, whole.width)), reset=True)
    else:
        for number, survey in enumerate(surveys):
            model._check_columns(survey.header, reset=not number)
    check_width(model.n_features_in_)
    if is_classifier(model):
        labels = join_classes([survey.classes for survey in surveys])
        classes, codes = np.unique(labels, return_inverse=True)
        totals = np.concatenate([survey.totals for survey in surveys])
        model._set_classes(classes, np.bincount(codes, totals))
    check_memory(len(model._machines()), model.n_features_in_, copies=COPIES)


def _rows(shard: Shard, model: Any) -> Rows:
    rows = as_rows(as_vectors(shard.X), model._bias())
    if layout := shard.derived.get("layout"):
        indices = rows.indices + 1 if model.zero_based_ > layout.zero_based else rows.indices
        rows = sparse_rows(rows.values, indices, rows.indptr, model.n_features_in_, rows.bias)
    return rows


def _moments(shard: Shard, model: Any) -> Moments:
    targets = check_targets(model, shard.y, len(shard.weights))
    return Moments().add(_rows(shard, model), targets, shard.weights)


def _units(model: Any, cluster: Cluster) -> Units:
    if is_classifier(model):
        return model._units()
    cluster.share(bare(model))
    moments = reduce(Moments.merge, cluster.call(_moments))
    return Standardised(model._units(), model.C, moments, model.n_features_in_)


def _problems(shard: Shard, setup: Setup) -> list[Problem]:
    """Each machine's problem on this shard."""
    model, units = setup
    rows = units.rows(_rows(shard, model))
    if is_classifier(model):
        labels = check_labels(model, shard.y, rows.n_rows).astype(model.classes_.dtype)
        codes = np.searchsorted(model.classes_, labels)
        terms = [(t[codes], c[codes]) for t, c in zip(*model._coding(), strict=True)]
    else:
        terms = [(check_targets(model, shard.y, rows.n_rows), model.C)]
    return [units.problem(rows, targets, costs * shard.weights) for targets, costs in terms]


def _columns(shard: Shard, setup: Setup, n_shards: int) -> Columns:
    if "parts" not in shard.derived:
        problems = _problems(shard, setup)
        costs = reduce(add, (problem.costs for problem in problems)) / len(problems)
        rows, shard.derived["columns"] = balanced(problems[0].rows, costs, n_shards)
        shard.derived["parts"] = [Part(problem._replace(rows=rows)) for problem in problems]
    return shard.derived["columns"]


def _answer(
    shard: Shard, setup: Setup, n_shards: int, requests: dict[int, Request], seed: int
) -> dict[int, Reply]:
    _columns(shard, setup, n_shards)
    return {k: shard.derived["parts"][k].answer(request, seed) for k, request in requests.items()}


def _solve_alone(shard: Shard, setup: Setup, share: float, seed: int) -> list[tuple[Any, ...]]:
    """Solve as if all the data were like this shard, and give its share of the result."""
    model, results = setup[0], []
    for problem in _problems(shard, setup):
        oversampled = problem._replace(costs=problem.costs / share)
        weights, dual, *_ = solve(oversampled, model.tol, model.max_iter, seed)
        parts = (weights, combine(problem.rows, dual), oversampled.conjugate_sum(dual))
        results.append(tuple(share * part for part in parts))
    return results


def _losses(shard: Shard, setup: Setup, weights: list[Array]) -> list[float]:
    problems = _problems(shard, setup)
    return [p.loss_sum(np.array(w)) for p, w in zip(problems, weights, strict=True)]


def _average(model: Any, units: Units, cluster: Cluster, shares: Array) -> list[Solution]:
    seed, penalty = model._seed(), units.penalty
    results = cluster.call_each(_solve_alone, [(share, seed) for share in shares.tolist()])
    sums: list[list[Any]] = [
        list(map(sum, zip(*machine, strict=True))) for machine in zip(*results, strict=True)
    ]
    losses = np.sum(cluster.call(_losses, [weights for weights, _, _ in sums]), axis=0)
    solutions = []
    for (weights, shared, conjugates), loss in zip(sums, losses.tolist(), strict=True):
        ends = (penalty.value(weights) + loss, max(scaled_bound(penalty, shared, conjugates), 0.0))
        solutions.append(units.restored(Solution(weights, np.zeros(0), *ends, [ends])))
    return solutions


def fit_linear(model: Any, cluster: Cluster, tasks: Tasks, *, average: bool) -> None:
    model._warn_of_unused()
    cluster.share(bare(model))
    surveys = cluster.call(_survey)
    totals = np.array([survey.totals.sum() if survey else 0.0 for survey in surveys])
    cluster.keep(totals > 0)
    _describe(model, [survey for survey in surveys if survey])
    units = _units(model, cluster)
    cluster.share((bare(model), units))
    if average:
        # Its gap is a report, and no failure.
        return model._finish(
            _average(model, units, cluster, totals[totals > 0] / totals.sum()), True
        )

    parts, size = cluster.call(_columns, len(cluster)), model.n_features_in_ + 1
    machines = [Consensus(units.penalty, size, parts) for _ in model._machines()]
    seed, stopped = model._seed(), False

    def solutions() -> list[Solution]:
        return [units.restored(each.solution) for each in machines]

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
        stopped = tasks.step("round", lambda: model._attributes(solutions()))
    model._finish(solutions(), stopped)
