"""One against one: from the pairs' decisions to votes and probabilities."""

import numpy as np

from gramian._runtime import Array
from gramian._solvers.smo import platt
from gramian.export._onnx._graph import Value
from gramian.svm import BaseSVC, all_pairs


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


def _coupled(log_odds: Value, n_classes: int) -> Value:
    """`platt.couple`. Its matrices are positive definite, so elimination needs no pivoting."""
    if n_classes == 2:
        return expit(log_odds.beside(-log_odds))
    graph, eye, least = log_odds.graph, np.eye(n_classes), platt.SMALLEST_PROBABILITY
    wins = expit(log_odds).clip(least, 1 - least)
    losses = _tables(1 - wins, wins, n_classes)
    totals = (losses * losses).reduce("Sum", 2)
    system = 1 - losses * losses.op("Transpose", perm=[0, 2, 1]) + totals * eye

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


def one_against_one(model: BaseSVC, sums: Value) -> dict[str, Value]:
    n_classes = len(model.classes_)
    if model.break_ties and model.decision_function_shape == "ovo":
        raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
    if n_classes == 2:
        decisions, results = -sums, {"label": positive(sums), "scores": sums}
    else:
        decisions, wins = sums, sums.op("GreaterOrEqual", 0).cast()
        votes, confidence = (
            _tables(*sides, n_classes).reduce("Sum", 2, keep=False)
            for sides in [(wins, 1 - wins), (sums, -sums)]
        )
        against_rest = votes + confidence / ((abs(confidence) + 1) * 3)
        results = {
            "label": best(against_rest if model.break_ties else votes),
            "scores": against_rest if model.decision_function_shape == "ovr" else sums,
        }
    if len(model.probA_):
        (present, favours), (first, second) = model.coupling(), all_pairs(n_classes)
        odds = (decisions * -model.probA_ - model.probB_).take(
            np.flatnonzero(present[first] & present[second])
        )
        found = spread(_coupled(odds, int(present.sum())), present, sums.zeros())
        results["probabilities"] = (
            _favouring(found, results["label"], n_classes) if favours else found
        )
    return results
