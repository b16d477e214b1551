"""One against one: from the pairs' decisions to votes and probabilities."""

import numpy as np

from gramian._runtime import Array
from gramian._solvers.smo import platt
from gramian.export._onnx._graph import Value
from gramian.svm import BaseSVC, all_pairs, parts_of


def best(scores: Value) -> Value:
    """The position of the first of the highest."""
    return scores.op("ArgMax", axis=1)


def positive(scores: Value) -> Value:
    return scores.op("Greater", 0).cast(np.int64)


def expit(z: Value) -> Value:
    return ((-z).exp() + 1).op("Reciprocal")


def spread(values: Value, present: Array, others: Value) -> Value:
    """The columns of `values` for the classes that are present, and `others` for the rest."""
    places = np.where(present, np.cumsum(present), 0)
    return values if present.all() else others.beside(values).take(places)


def _tables(upper: Value, lower: Value, n_classes: int) -> Value:
    """For each row, a matrix with the pairs' values above and below a diagonal of zeros."""
    (first, second), places = all_pairs(n_classes), np.zeros((n_classes, n_classes), np.int64)
    places[first, second] = 1 + np.arange(len(first))
    places[second, first] = places[first, second] + len(first)
    return upper.zeros().beside(upper, lower).take(places)


def _systems(log_odds: Value, n_classes: int) -> Value:
    """For each row, the symmetric matrix whose quadratic form the probabilities minimise."""
    chances = expit(log_odds).clip(platt.SMALLEST_PROBABILITY, 1 - platt.SMALLEST_PROBABILITY)
    losses = _tables(1 - chances, chances, n_classes)
    totals = (losses * losses).reduce("Sum", 2)
    return totals * np.eye(n_classes) - losses * losses.op("Transpose", perm=[0, 2, 1])


def _swept(log_odds: Value, order: Array) -> Value:
    """`platt.couple_by_sweeps`. A row that has stopped stays as it is, and so stays stopped."""
    graph, n_classes = log_odds.graph, len(order)
    systems = _systems(log_odds, n_classes)

    def descend(turn: Value, shares: Value, slopes: Value) -> list[Value]:
        at = graph.look_up(order, turn.with_axis(0))
        row = systems.take(at).reduce("Sum", 1, keep=False)
        step = ((slopes * shares).reduce("Sum", 1) - slopes.take(at)) / row.take(at)
        unit = graph.constant(np.eye(n_classes)).take(at, axis=0)
        return [(shares + step * unit) / (step + 1), (slopes + step * row) / (step + 1)]

    def sweep(turn: Value, shares: Value) -> list[Value]:
        slopes = (systems * shares.with_axis(1)).reduce("Sum", 2, keep=False)
        errors = abs(slopes - (slopes * shares).reduce("Sum", 1)).reduce("Max", 1)
        going = errors.op("GreaterOrEqual", 0.005 / n_classes)
        moved, _ = graph.loop(graph.integers(n_classes), descend, shares, slopes)
        n_going = going.cast().reduce("Sum", 0, 1, keep=False)
        return [n_going.cast(np.bool_), going.where(moved, shares)]

    start = log_odds.zeros(n_classes) + 1 / n_classes
    return graph.loop(graph.integers(max(100, n_classes)), sweep, start, ends=True)[0]


def _coupled(log_odds: Value, n_classes: int) -> Value:
    """`platt.couple`. Its matrices are positive definite, so elimination needs no pivoting."""
    if n_classes == 2:
        return expit(log_odds.beside(-log_odds))
    graph, eye, least = log_odds.graph, np.eye(n_classes), platt.SMALLEST_PROBABILITY
    system = _systems(log_odds, n_classes) + 1

    def eliminate(turn: Value, matrix: Value) -> list[Value]:
        at = turn.with_axis(0)
        row = matrix.take(at, axis=1)
        column = matrix.take(at, axis=2) - graph.constant(eye).take(at)
        return [matrix - column * (row / row.take(at, axis=2))]

    ones = (log_odds.zeros(n_classes) + 1).with_axis(2)
    [solved] = graph.loop(graph.integers(n_classes), eliminate, system.beside(ones, axis=2))
    solution = solved.take(n_classes, axis=2).op("Max", least**2)
    return solution / solution.reduce("Sum", 1)


def _favouring(probabilities: Value, winners: Value, n_classes: int) -> Value:
    """`platt.favour`, for models that were saved in format 1."""
    graph, won = winners.graph, winners.op("Equal", np.arange(n_classes))
    own = (probabilities * won.cast()).reduce("Sum", 1)
    others = won.op("Not").where(probabilities, -1)
    ranked, order = graph.value(np.float64), graph.value(np.int64)
    graph.add("TopK", [others, graph.integers([n_classes - 1])], [ranked, order], axis=1)
    means = own.beside(ranked).op("CumSum", graph.integers(1)) / np.arange(1, n_classes + 1)
    level = means.reduce("Max", 1)
    mended = won.where(level + (own + 1e-3) * 1e-9, others.op("Min", level))
    right = others.reduce("Max", 1).op("Less", own)
    return right.where(probabilities, mended / mended.reduce("Sum", 1))


def wins(decisions: Value, zero_loses: bool) -> Value:
    """1 where a pair's first class wins, or a row is an inlier, and else 0."""
    return decisions.op("Greater" if zero_loses else "GreaterOrEqual", 0).cast()


def _totals(upper: Value, lower: Value, n_classes: int) -> Value:
    return _tables(upper, lower, n_classes).reduce("Sum", 2, keep=False)


def one_against_one(model: BaseSVC, sums: Value) -> dict[str, Value]:
    n_classes, (present, favours) = len(model.classes_), model.coupling()
    if model.break_ties and model.decision_function_shape == "ovo":
        raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
    # A model from elsewhere keeps that library's rules. One saved in format 1 is our own.
    zero_loses, order, by_sweeps = False, np.arange(n_classes), False
    if not favours:
        parts = parts_of(model)
        zero_loses, by_sweeps = parts.zero_loses, parts.couples_by_sweeps
        order = order if parts.class_order is None else parts.class_order
    decisions = -sums if n_classes == 2 else sums
    won = wins(decisions, zero_loses)
    if n_classes == 2:
        results = {"label": (1 - won).cast(np.int64), "scores": sums}
    else:
        voted = sums.graph.look_up(order, best(_totals(won, 1 - won, n_classes).take(order)))
        won, confidence = wins(decisions, False), _totals(sums, -sums, n_classes)
        against_rest = _totals(won, 1 - won, n_classes) + confidence / ((abs(confidence) + 1) * 3)
        results = {
            "label": best(against_rest) if model.break_ties else voted,
            "scores": against_rest if model.decision_function_shape == "ovr" else sums,
        }
    if len(model.probA_):
        first, second = all_pairs(n_classes)
        odds = (decisions * -model.probA_ - model.probB_).take(
            np.flatnonzero(present[first] & present[second])
        )
        found = _swept(odds, order) if by_sweeps else _coupled(odds, int(present.sum()))
        found = spread(found, present, sums.zeros())
        results["probabilities"] = (
            _favouring(found, results["label"], n_classes) if favours else found
        )
    return results
