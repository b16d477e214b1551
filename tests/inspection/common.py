"""Samples and decision values for the tests of explanations."""

from copy import copy

import numpy as np

MOTIF = "TGACTCAT"


def random_dna(rng, count, length, letters="ACGT"):
    return ["".join(row) for row in rng.choice(list(letters), (count, length))]


def planted(rng, count, length):
    """Sequences of which every second one holds the motif, their labels, and where it would be."""
    X, places = random_dna(rng, count, length), rng.integers(length - len(MOTIF), size=count)
    for i in range(1, count, 2):
        X[i] = X[i][: places[i]] + MOTIF + X[i][places[i] + len(MOTIF) :]
    return X, np.arange(count) % 2, places


def decisions(model, X):
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "decision_function_shape"):
        model = copy(model).set_params(decision_function_shape="ovo")
    return getattr(model, "decision_function", model.predict)(X)
