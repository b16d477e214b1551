"""Kernels on generated lattices: growth with the number of paths, and beside OpenFst's pynini."""

from functools import partial
from importlib import util
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from benchmarks.measure import Run, Table, median_time, times
from gramian.kernels import Automaton, Kernel, Rational, Spectrum, Transducer

Arcs = list[tuple[Any, ...]]


def lattice(length: int, n_words: int, seed: int) -> Arcs:
    """Three arcs, with costs, from each state to the next two. One in ten is an epsilon."""
    rng = np.random.default_rng(seed)
    sources = np.arange(length).repeat(3)
    targets = np.minimum(sources + np.tile([1, 1, 2], length), length)
    words = rng.integers(1, n_words + 1, len(sources)) * (rng.random(len(sources)) > 0.1)
    costs = -np.log(rng.dirichlet([2, 2, 2], length)).ravel()
    columns = (column.tolist() for column in (sources, targets, words, costs))
    return [(p, q, word or None, cost) for p, q, word, cost in zip(*columns, strict=True)]


def ours(kernel: Kernel, lattices: list[Arcs]) -> Any:
    return kernel([Automaton(arcs, [arcs[-1][1]], costs=True) for arcs in lattices])


def pynini_gram(transducer: Arcs, lattices: list[Arcs]) -> Any:
    """Compose each lattice with the transducer once, and sum each pair's intersection."""
    import pynini

    def built(arcs: Arcs) -> Any:
        fst, last = pynini.Fst("log64"), max(arc[1] for arc in arcs)
        fst.add_states(last + 1)
        for source, target, read, written, cost in arcs:
            weight = pynini.Weight("log64", cost)
            fst.add_arc(source, pynini.Arc(read or 0, written or 0, weight, target))
        return fst.set_start(0).set_final(last)

    counter = built(transducer).arcsort("ilabel")
    acceptors = (built([(p, q, word, word, cost) for p, q, word, cost in one]) for one in lattices)
    outputs = [pynini.compose(one, counter).project("output") for one in acceptors]
    outputs = [one.arcsort("ilabel") for one in outputs]
    K = np.zeros((len(outputs),) * 2)
    for i, j in combinations_with_replacement(range(len(outputs)), 2):
        if (both := pynini.compose(outputs[i], outputs[j])).num_states():
            cost = pynini.shortestdistance(both, delta=1e-12, reverse=True)[both.start()]
            K[i, j] = K[j, i] = np.exp(-float(cost))
    return K


def growth(run: Run) -> None:
    table = Table(
        "Spectrum(3) on 10 lattices of 50 words, building them included",
        *("arcs each", "paths each", "ms", "µs an arc"),
    )
    for length in [10, 100] if run.quick else [10, 100, 1000, 10_000]:
        lattices = [lattice(length, 50, seed) for seed in range(10)]
        seconds, _ = median_time(partial(ours, Spectrum(3), lattices), run.repeats)
        counted = Automaton([arc[:3] for arc in lattices[0]], [length])
        paths = f"10^{-counted.total_cost / np.log(10):.0f}"
        table.row(3 * length, paths, 1e3 * seconds, 1e6 * seconds / (30 * length))


def beside_pynini(run: Run) -> None:
    n, length, words = (6, 15, range(1, 21)) if run.quick else (30, 30, range(1, 21))
    lattices = [lattice(length, len(words), seed) for seed in range(n)]

    def picking(k: int, kept: float, skipped: float) -> Arcs:
        loops = [(i, skipped if 0 < i < k else 0.0) for i in range(k + 1)]
        arcs = [(i, i, word, None, cost) for i, cost in loops if cost < np.inf for word in words]
        return arcs + [(i, i + 1, word, word, kept) for i in range(k) for word in words]

    half = float(np.log(2))
    edits = [(0, 0, word, *rest) for word in words for rest in [(word, 0.0), (None, half)]]
    cases: dict[str, tuple[Kernel, Arcs]] = {
        "Spectrum(3)": (Spectrum(3), picking(3, 0.0, np.inf)),
        "Rational, 3-grams": (Rational(Transducer.ngrams(3)), picking(3, 0.0, np.inf)),
        "Rational, gappy 4-grams": (Rational(Transducer.gappy(4, 0.5)), picking(4, half, half)),
        "Rational, deletions": (Rational(Transducer(edits, [0], costs=True)), edits),
    }
    table = Table(
        f"The Gram matrix of {n} lattices of {3 * length} arcs",
        *("kernel", "gramian, ms", "pynini, ms", "ratio", "largest relative difference"),
    )
    for name, (kernel, transducer) in cases.items():
        if not run.wants(name):
            continue
        ours(kernel.set_params(normalize=False), lattices[:2])
        seconds, K = median_time(partial(ours, kernel, lattices), run.repeats)
        if not util.find_spec("pynini"):
            table.row(name, 1e3 * seconds, "not installed", "", "")
            continue
        theirs, expected = median_time(
            partial(pynini_gram, transducer, lattices), min(run.repeats, 3)
        )
        error = float((abs(K - expected) / np.maximum(expected, 1e-300)).max())
        table.row(name, 1e3 * seconds, 1e3 * theirs, times(theirs / seconds), error)


def main(run: Run) -> None:
    ours(Spectrum(3), [lattice(10, 5, 0)])
    if run.wants("growth"):
        growth(run)
    beside_pynini(run)
