"""Listing paths, and dense linear algebra for cycles."""

from collections import Counter
from itertools import product

import numpy as np
from hypothesis import strategies as st

WEIGHTS = st.sampled_from([0.25, 0.5, 1.0, 1.7])
LABELS = st.sampled_from(["A", "C", "T", None])


@st.composite
def acyclic(draw):
    """The arcs and the final weights of an automaton that starts at 0."""
    steps = draw(
        st.lists(st.tuples(st.integers(0, 4), st.integers(1, 2), LABELS, WEIGHTS), max_size=7)
    )
    spine = [(at, 1, draw(LABELS), 1.0) for at in range(draw(st.integers(0, 5)))]
    arcs = [(at, at + step, label, weight) for at, step, label, weight in spine + steps]
    return arcs, {len(spine): 0.5} | draw(st.dictionaries(st.integers(0, 6), WEIGHTS, max_size=2))


@st.composite
def transducers(draw):
    """Any arcs, except that those which read nothing lead to a higher state."""
    state = st.integers(0, 2)
    arcs = draw(st.lists(st.tuples(state, state, LABELS, LABELS, WEIGHTS), max_size=6))
    arcs = [(0, 0, ..., draw(st.sampled_from([..., None, "A"])), 0.5), *arcs]
    finals = draw(st.dictionaries(state, WEIGHTS, min_size=1))
    return [arc for arc in arcs if arc[2] is not None or arc[0] < arc[1]], finals


def paths(arcs, finals, state=0):
    """The weight of each string, from its paths one by one."""
    found = Counter({"": finals[state]} if state in finals else {})
    for source, target, label, weight in arcs:
        if source == state:
            for rest, more in paths(arcs, finals, target).items():
                found[(label or "") + rest] += weight * more
    return found


def outputs(arcs, finals, text, state=0):
    found = Counter({"": finals[state]} if state in finals and not text else {})
    for source, target, read, written, weight in arcs:
        if source == state and (read is None or (text and read in (text[0], ...))):
            first = text[0] if written is ... else written or ""
            for rest, more in outputs(arcs, finals, text[read is not None :], target).items():
                found[first + rest] += weight * more
    return found


def gram(features):
    return np.array([[sum(x[key] * y[key] for key in x) for y in features] for x in features])


def normalised(K):
    roots = np.sqrt(np.where(K.diagonal() > 0, K.diagonal(), 1))
    return K / np.outer(roots, roots)


def cyclic(rng, size, silent=True):
    """A ring with chords, whose states each pass on less than they get."""
    ends = [
        (i, j) for i in range(size) for j in ((i + 1) % size, *rng.integers(size, size=2).tolist())
    ]
    labels = ["A", "C", None][: 2 + silent]
    arcs = [(i, j, labels[rng.integers(len(labels))], rng.uniform(0.1, 0.3)) for i, j in ends]
    return arcs, {size - 1: 0.7, size // 2: 0.2}


def matrices(arcs, finals):
    """Without epsilons: the initial vector, a matrix for each symbol, and the final vector."""
    size = 1 + max(max(arc[:2]) for arc in arcs)
    steps, ends = {label: np.zeros((size, size)) for label in ("A", "C", None)}, np.zeros(size)
    for source, target, label, weight in arcs:
        steps[label][source, target] += weight
    ends[list(finals)] = list(finals.values())
    closure = np.linalg.inv(np.eye(size) - steps.pop(None))
    return closure[0], {label: step @ closure for label, step in steps.items()}, ends


def expected_counts(arcs, finals, k):
    start, steps, ends = matrices(arcs, finals)
    anything = np.linalg.inv(np.eye(len(ends)) - sum(steps.values()))
    return {
        "".join(word): np.linalg.multi_dot([start, anything, *map(steps.get, word), anything, ends])
        for word in product("AC", repeat=k)
    }


def shared_weight(first, second):
    """Σ_z first(z) second(z)."""
    (a, A, u), (b, B, v) = matrices(*first), matrices(*second)
    both = sum(np.kron(A[label], B[label]) for label in A)
    return np.kron(a, b) @ np.linalg.solve(np.eye(len(both)) - both, np.kron(u, v))
