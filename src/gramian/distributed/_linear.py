"""Linear models on shards."""

import copy
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from gramian._arrays import Rows, as_rows, combine, sparse_rows
from gramian._base import Fields, adopt, is_frame, standard
from gramian._data import Samples, as_vectors, take
from gramian._estimator import Monitor, column_fields
from gramian._runtime import Array, Resources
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
    require_weights,
    solve,
)
from gramian.distributed._cluster import Cluster, Shard
from gramian.io import Layout, join_classes, join_labels
from gramian.linear import (
    BaseLinear,
    Classes,
    Description,
    Moments,
    Result,
    Settings,
    Standardised,
    Units,
    fields,
    report,
)

Setup = tuple[Description, Units]


class _Survey(NamedTuple):
    """A shard's classes with their weights, and its columns as a table with no rows."""

    classes: Array
    totals: Array
    header: Samples
    layout: Layout | None


def read_shard(layout: Layout, path: str) -> Shard:
    """Read a file on its own. Another may yet show that the indices start at 0."""
    layout = copy.copy(layout)
    blocks = list(layout.read(path))
    labels = join_labels([np.empty(0), *(lines.labels for lines in blocks)])
    return Shard(layout.matrix(blocks), labels, np.ones(len(labels)), {"layout": layout})


def _survey(shard: Shard, settings: Settings) -> _Survey | None:
    if not (n_samples := len(shard.weights)):
        return None
    vectors = as_vectors(shard.X)
    header = take(shard.X, slice(0)) if is_frame(shard.X) else np.empty((0, vectors.shape[1]))
    labels = settings.checked(shard.y, n_samples)
    classes, codes = np.zeros(1), np.zeros(n_samples, np.intp)
    if settings.classify:
        classes, codes = np.unique(labels, return_inverse=True)
    return _Survey(classes, np.bincount(codes, shard.weights), header, shard.derived.get("layout"))


def _describe(model: BaseLinear, settings: Settings, surveys: list[_Survey]) -> Description:
    table, layout, classes = surveys[0].header, None, None
    if layouts := [survey.layout for survey in surveys if survey.layout]:
        layout = Layout.joined(layouts)
        table = sp.csr_array((1, layout.width))
    else:
        first = adopt(clone(model), column_fields(table))
        for survey in surveys[1:]:
            validate_data(first, standard(survey.header), reset=False, skip_check_array=True)
    if settings.classify:
        labels = join_classes([survey.classes for survey in surveys])
        totals = np.concatenate([survey.totals for survey in surveys])
        classes, _ = Classes.of(labels, totals, settings.class_weight)
    description = Description.of(settings, table, classes, resources := Resources.of(1), layout)
    require_weights(resources, len(description.machines), description.width, copies=COPIES)
    return description


def _samples(shard: Shard, description: Description) -> tuple[Rows, Array, Array]:
    """The rows, their targets or their classes' numbers, and their weights."""
    settings, width, _, classes, layout = description
    rows = as_rows(as_vectors(shard.X), settings.bias)
    if layout:
        shifted = layout.zero_based > shard.derived["layout"].zero_based
        indices = rows.indices + 1 if shifted else rows.indices
        rows = sparse_rows(rows.values, indices, rows.indptr, width, rows.bias)
    labels = settings.checked(shard.y, rows.n_rows)
    if classes:
        labels = np.searchsorted(classes.labels, labels.astype(classes.labels.dtype))
    return rows, labels, shard.weights


def _moments(shard: Shard, description: Description) -> Moments:
    return Moments().add(*_samples(shard, description))


def _problems(shard: Shard, setup: Setup) -> list[Problem]:
    """Each machine's problem on this shard."""
    description, units = setup
    rows, labels, weights = _samples(shard, description)
    rows, coding = units.rows(rows), description.coding()
    return [units.problem(rows, *coding.of(k, labels, weights)) for k in range(len(coding.costs))]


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


def _solve_alone(
    shard: Shard, setup: Setup, share: float, seed: int
) -> list[tuple[Array, Array, float]]:
    """Solve as if all the data were like this shard, and give its share of the result."""
    settings, results = setup[0].settings, []
    tol = settings.tol * setup[1].tol_factor
    for problem in _problems(shard, setup):
        oversampled = problem._replace(costs=problem.costs / share)
        weights, dual, *_ = solve(oversampled, tol, settings.max_iter, seed)
        shared, conjugates = combine(problem.rows, dual), oversampled.conjugate_sum(dual)
        results.append((share * weights, share * shared, share * conjugates))
    return results


def _losses(shard: Shard, setup: Setup, weights: list[Array]) -> list[float]:
    problems = _problems(shard, setup)
    return [p.loss_sum(np.array(w)) for p, w in zip(problems, weights, strict=True)]


def _average(setup: Setup, cluster: Cluster, shares: Array) -> Result:
    description, units = setup
    seed, penalty = description.settings.seed(), units.penalty
    results = cluster.call_each(_solve_alone, [(share, seed) for share in shares.tolist()])
    sums = [
        [reduce(add, terms) for terms in zip(*machine, strict=True)]
        for machine in zip(*results, strict=True)
    ]
    losses = np.sum(cluster.call(_losses, [weights for weights, _, _ in sums]), axis=0)
    solutions = []
    for (weights, shared, conjugates), loss in zip(sums, losses.tolist(), strict=True):
        ends = (penalty.value(weights) + loss, max(penalty.scaled_bound(shared, conjugates), 0.0))
        solutions.append(units.restored(Solution(weights, np.zeros(0), *ends, [ends])))
    # Its gap is a report, and no failure.
    return Result(description, solutions, stopped=True)


def _agree(setup: Setup, cluster: Cluster, monitor: Monitor[Fields]) -> Result:
    description, units = setup
    settings, parts = description.settings, cluster.call(_columns, len(cluster))
    machines = [
        Consensus(units.penalty, description.width + 1, parts) for _ in description.machines
    ]
    seed, tol, stopped = settings.seed(), settings.tol * units.tol_factor, False

    def result() -> Result:
        return Result(description, [units.restored(each.solution) for each in machines], stopped)

    for number in range(max(settings.max_iter, 1)):
        requests = {k: each.requests() for k, each in enumerate(machines) if each.gap > tol}
        if stopped or not requests:
            break
        by_shard = [
            dict(zip(requests, own, strict=True)) for own in zip(*requests.values(), strict=True)
        ]
        replies = cluster.call_each(_answer, [(len(parts), own, seed + number) for own in by_shard])
        for k in requests:
            machines[k].update([reply[k] for reply in replies])
        stopped = monitor.step("round", lambda: fields(result()))
    return result()


def fit_linear(
    model: BaseLinear, cluster: Cluster, monitor: Monitor[Fields], *, average: bool
) -> None:
    cluster.share(settings := Settings.of(model))
    surveys = cluster.call(_survey)
    totals = np.array([survey.totals.sum() if survey else 0.0 for survey in surveys])
    cluster.keep(totals > 0)
    description = _describe(model, settings, [survey for survey in surveys if survey])
    units = settings.units
    if not settings.classify:
        cluster.share(description)
        moments = reduce(Moments.merge, cluster.call(_moments))
        units = Standardised(units, settings.C, moments, description.width)
    cluster.share(setup := (description, units))
    if average:
        result = _average(setup, cluster, totals[totals > 0] / totals.sum())
    else:
        result = _agree(setup, cluster, monitor)
    report(result)
    adopt(model, fields(result))
