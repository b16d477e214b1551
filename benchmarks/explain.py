"""Explanations beside a prediction, and variant effects beside scoring each mutant."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.datasets import Split
from benchmarks.measure import Run, Table, median_time, times
from benchmarks.strings import DNA, binding_sites
from gramian import SVC, Graph, explain, variant_effects
from gramian.kernels import (
    GKM,
    BagOfWords,
    GappedKmer,
    Mismatch,
    ParseTree,
    Spectrum,
    SuffixArray,
    WeightedDegree,
    WeisfeilerLehman,
)


def _generated(kind: str, size: int) -> Split:
    """Random objects with random labels, which makes nearly all of them support vectors."""
    rng = np.random.default_rng(0)

    def tree(depth: int) -> str:
        if depth == 0:
            return f"(T{rng.integers(8)} w{rng.zipf(1.3) % 1000})"
        return (
            f"(P{rng.integers(4)} {' '.join(tree(depth - 1) for _ in range(rng.integers(1, 4)))})"
        )

    def sample() -> Any:
        if kind == "graphs":
            edges = np.column_stack([np.arange(1, 30), rng.integers(np.arange(1, 30))])
            return Graph.from_edges(edges, node_labels=rng.integers(4, size=30))
        return tree(3) if kind == "trees" else " ".join(f"w{i}" for i in rng.zipf(1.2, 80) % 9999)

    X, y = [sample() for _ in range(2 * size)], np.arange(2 * size) % 2
    return Split(X[:size], y[:size], X[size:], y[size:])


def _each_mutant(model: SVC, X: list[str]) -> np.ndarray:
    effects = []
    for x in X:
        changes = [(at, base) for at in range(len(x)) for base in DNA if base != x[at]]
        scores = model.decision_function([x, *(x[:at] + b + x[at + 1 :] for at, b in changes)])
        effects.append(own := np.zeros((len(x), len(DNA))))
        own[[at for at, _ in changes], [DNA.index(b) for _, b in changes]] = scores[1:] - scores[0]
    return np.concatenate(effects)


def main(run: Run) -> None:
    name, dna = binding_sites(run)
    kmers = [Spectrum(6, reverse_complement=True), GappedKmer(10, 4, reverse_complement=True)]
    kmers = (
        kmers[:1] if run.quick else [*kmers, GKM(half_life=50), Mismatch(8, 1), WeightedDegree(12)]
    )
    cases = [(name, dna, kernel) for kernel in kmers]
    if not run.quick:
        cases.append((name, dna, SuffixArray(max_length=12)))
        for kind, kernel in [
            ("texts", BagOfWords()),
            ("graphs", WeisfeilerLehman()),
            ("trees", ParseTree()),
        ]:
            cases.append((f"generated {kind}", _generated(kind, 2000), kernel))
    table = Table(
        "explain beside decision_function, both after a first call",
        *("data", "kernel", "samples", "support vectors", "predict s", "explain s", "predictions"),
        "largest difference",
    )
    models = []
    for data, split, kernel in cases:
        if not run.wants(type(kernel).__name__):
            continue
        model, X = SVC(kernel=kernel).fit(split.X_train, split.y_train), split.X_test
        models += [model] * (kernel in kmers)
        model.decision_function(X), explain(model, X)
        plain, values = median_time(partial(model.decision_function, X), run.repeats)
        ours, parts = median_time(partial(explain, model, X), run.repeats)
        difference = np.abs([each.sum() for each in parts] + model.intercept_ - values).max()
        table.row(
            data, kernel, len(X), len(model.support_), plain, ours, times(ours / plain), difference
        )

    table = Table(
        f"variant_effects on {name}, beside scoring each mutant",
        *(
            "kernel",
            "sequences",
            "length",
            "ours s",
            "each mutant s",
            "ratio",
            "largest difference",
        ),
    )
    joined = "".join(dna.X_test[:10])
    for model in models:
        for X in [dna.X_test[:5]] if run.quick else [dna.X_test[:50], [joined]]:
            variant_effects(model, X)
            ours, effects = median_time(partial(variant_effects, model, X), run.repeats)
            naive, expected = median_time(partial(_each_mutant, model, X), 1)
            difference = np.abs(np.concatenate(effects) - expected).max()
            table.row(model.kernel, len(X), len(X[0]), ours, naive, times(naive / ours), difference)
