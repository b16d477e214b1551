"""The automatic estimators on numeric tables: their coordinates, kernel and regions."""

from dataclasses import replace
from typing import Any

import numpy as np

from gramian._runtime import Array
from gramian._solvers.metric import Experts, Metric
from gramian.auto import TableKernel
from gramian.export._onnx._graph import Value, batch_size
from gramian.export._onnx._pairs import AllPairs, Pairs

# Far above the rounding of a height over a hyperplane, and far below any real one.
_ON_PLANE = 1e-10


def check_numeric(kernel: TableKernel) -> None:
    for position, codings in enumerate(kernel.columns):
        if kinds := {coding["kind"] for coding in codings} - {"number"}:
            name = repr(kernel.names[position]) if kernel.names else position
            raise ValueError(
                f"ONNX can't read the table: column {name} holds "
                f"{'dates' if 'date' in kinds else 'text or categories'}, and a graph takes "
                "numbers only. Encode that column as numbers, and fit again."
            )


def _features(kernel: TableKernel, x: Value) -> Value:
    """Of each column, its filled values or whether they are missing, or both."""
    fills, chosen = np.zeros(len(kernel.columns)), []
    for position, codings in enumerate(kernel.columns):
        for coding in codings:
            fills[position] = coding["fill"]
            chosen += [position + len(fills) * part for part in coding["kept"]]
    if not chosen:
        return x.zeros()
    missing = x.op("IsNaN")
    return missing.where(x.like(fills), x).beside(missing.cast()).take(chosen)


def coordinates(kernel: TableKernel, x: Value) -> Value:
    metric, look_up = Metric(**kernel.metric), x.graph.look_up
    first, last, knots = metric.offsets[:-1], metric.offsets[1:] - 1, metric.knots
    features = _features(kernel, x).clip(knots[first], knots[last])
    # A binary search for the piece that each value lies in.
    piece = features.zeros(len(first)).cast(np.int64).op("Add", first)
    for power in reversed(range(int((last - first - 1).max()).bit_length())):
        trial = (piece + 2**power).op("Min", last - 1)
        piece = features.op("Less", look_up(knots, trial)).where(piece, trial)
    start = look_up(knots, piece)
    share = (features - start) / (look_up(knots, piece + 1) - start)
    u, v = (
        look_up(heights, piece) + share * look_up(np.diff(heights, append=0.0), piece)
        for heights in (metric.along, metric.across)
    )
    if not metric.mixing.size:
        return u.beside(v)
    mixing = np.zeros((len(first), len(first)))
    mixing[:, metric.mixed] = metric.mixing
    return u.beside(v + v @ mixing)


def table_kernel(metric: Metric, pairs: Pairs) -> Value:
    """On pairs of `coordinates`."""
    half = pairs.width // 2
    u = pairs.mapped(lambda side: side.between([0], [half]), half)
    v = pairs.mapped(lambda side: side.between([half], [2 * half]), half)
    manhattan = u.over_features(lambda x, y: abs(x - y))
    t, tails = v.squared_distance().op("Sqrt"), np.cumsum(metric.shares[::-1])[::-1]
    polynomial = (t * (tails[3] / 3) + tails[2]) * t + tails[1]
    return (-manhattan).exp() * metric.shares[0] + polynomial * (-t).exp()


def _settled(metric: Metric, experts: Experts) -> Array:
    """The thresholds, moved clear of the training rows.

    A plane between two equal rows goes through them, and then rounding picks their side. They get
    the side that they have in the model.
    """
    points, thresholds = metric.layout(experts.points), experts.thresholds.copy()
    nodes = np.zeros(len(points), np.intp)
    while len(nodes):
        heights = np.einsum("ij,ij->i", points, experts.normals[nodes]) - experts.thresholds[nodes]
        on = np.abs(heights) < _ON_PLANE
        thresholds[nodes[on]] += np.where(heights[on] > 0, -2, 2) * _ON_PLANE
        nodes = experts.children[nodes, (heights > 0).astype(np.intp)]
        points, nodes = points[nodes >= 0], nodes[nodes >= 0]
    return thresholds


def _regions(metric: Metric, experts: Experts, rows: Value) -> Value:
    graph, thresholds = rows.graph, _settled(metric, experts)
    points = rows * metric.layout(np.ones((1, experts.points.shape[1])))
    node = rows.zeros().cast(np.int64)
    for _ in range(_depth(experts.children)):
        at = node.op("Max", 0)
        normals = graph.constant(experts.normals).take(at.reshape(-1), axis=0)
        above = (points * normals).reduce("Sum", 1).op("Greater", graph.look_up(thresholds, at))
        child = graph.look_up(experts.children.ravel(), at * 2 + above.cast(np.int64))
        node = node.op("Less", 0).where(node, child)
    return -1 - node


def _depth(children: Array, node: int = 0) -> int:
    return 0 if node < 0 else 1 + max(_depth(children, child) for child in children[node])


def _expansion(metric: Metric, pairs: AllPairs, weights: Value) -> Value:
    def batch(rows: Value) -> list[Value]:
        return [table_kernel(metric, replace(pairs, x=rows)) @ weights]

    return pairs.x.in_batches(batch, batch_size(pairs.size))[0]


def expert_scores(kernel: TableKernel, experts: Experts, x: Value) -> Value:
    """x may have many rows, so that each region's points are fetched for several at once."""
    graph, metric, rows = x.graph, Metric(**kernel.metric), coordinates(kernel, x)
    every, members = AllPairs.of(rows, experts.points), graph.integers(experts.members)
    coefficients = graph.constant(experts.coefficients)

    def expansion(some: Value, start: Any, stop: Any, size: int) -> Value:
        points = every.y.take(members.between(start, stop, axis=0), axis=0)
        pairs = replace(every, x=some, y=points, size=size)
        return _expansion(metric, pairs, coefficients.between(start, stop, axis=0))

    n_terms, n_own = len(experts.members), int(experts.bounds[-1])
    if not len(experts.children):
        return expansion(rows, [0], [n_terms], n_terms) + experts.intercepts
    regions = _regions(metric, experts, rows).reshape(-1)
    visited = regions.op("Unique")

    def add_region(turn: Value, scores: Value) -> list[Value]:
        region = visited.take(turn.with_axis(0), axis=0)
        ids = regions.op("Equal", region).op("NonZero").op("Transpose")
        start, stop = (graph.look_up(experts.bounds, region + side) for side in (0, 1))
        some, size = rows.take(ids.reshape(-1), axis=0), int(np.diff(experts.bounds).max())
        own = expansion(some, start, stop, size) + graph.constant(experts.intercepts).take(
            region, 0
        )
        return [scores.op("ScatterND", ids, own)]

    [own] = graph.loop(visited.n_rows(), add_region, rows.zeros(experts.intercepts.shape[1]))
    return own + expansion(rows, [n_own], [n_terms], n_terms - n_own)
