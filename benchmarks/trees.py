"""Tree kernels, beside plain Python."""

import gzip
import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import SVC
from gramian.kernels import ParseTree

DECAY = 0.4


def _questions(folder: Path) -> Split:
    def read(name: str) -> tuple[list[str], list[str]]:
        with gzip.open(folder / f"qc_trees/{name}.coarse.klp.gz", "rt", encoding="utf-8") as file:
            found = re.findall(r"^(\w+) .*?\|BT:grct\|(.*?)\|ET\|", file.read(), re.M)
        return [tree for _, tree in found], [label for label, _ in found]

    return Split(*read("train_5500"), *read("TREC_10"))


def _generated(n_train: int, n_test: int) -> Split:
    """Trees of a random grammar with Zipf-distributed words, labelled by their first phrase."""
    rng = np.random.default_rng(0)

    def phrase(depth: int) -> str:
        if depth == 0 or (depth < 3 and rng.random() < 0.4):
            return f"(T{rng.integers(12)}(w{rng.zipf(1.3) % 5000}))"
        children = "".join(phrase(depth - 1) for _ in range(rng.integers(1, 4)))
        return f"(P{rng.integers(6)}{children})"

    firsts = [phrase(3) for _ in range(n_train + n_test)]
    X, y = [f"(S{first}{phrase(2)})" for first in firsts], [first[1:3] for first in firsts]
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


class _Tree(NamedTuple):
    """Each node's production and inner children, after those children; nodes by production."""

    nodes: list[tuple[tuple[str, ...], list[int]]]
    by_production: dict[tuple[str, ...], list[int]]


def _parse(text: str) -> _Tree:
    tree = _Tree([], defaultdict(list))
    stack: list[tuple[list[str], list[int]]] = [([], [])]
    for label in re.findall(r"\([^()]*|\)", text):
        if label != ")":
            stack.append(([label], []))
            continue
        labels, children = stack.pop()
        stack[-1][0].append(labels[0])
        stack[-1][1].append(len(tree.nodes) if children else -1)
        tree.by_production[tuple(labels)].append(len(tree.nodes))
        tree.nodes.append((tuple(labels), children))
    return tree


def _plain_value(x: _Tree, y: _Tree) -> float:
    """The subset-tree kernel with leaves, visiting only the nodes with equal productions."""
    deltas: dict[tuple[int, int], float] = {}
    for u, (production, children) in enumerate(x.nodes):
        for v in y.by_production.get(production, ()):
            delta = DECAY
            for pair in zip(children, y.nodes[v][1], strict=True):
                delta *= 1 + deltas.get(pair, 0.0)
            deltas[u, v] = delta
    return sum(deltas.values())


def _plain_matrix(trees: list[_Tree]) -> np.ndarray:
    out = np.empty((len(trees), len(trees)))
    roots = [math.sqrt(_plain_value(x, x)) for x in trees]
    for i, x in enumerate(trees):
        for j in range(i + 1):
            out[i, j] = out[j, i] = _plain_value(x, trees[j]) / (roots[i] * roots[j])
    return out


def _beside_python(run: Run, name: str, X: list[str]) -> None:
    kernel = ParseTree(DECAY, count_leaves=True)
    sample = np.random.default_rng(0).choice(len(X), 100 if run.quick else 500, replace=False)
    kernel(X[:100])
    ours, matrix = median_time(partial(kernel, X), run.repeats)
    plain, expected = median_time(
        partial(_plain_matrix, [_parse(X[i]) for i in sample]), run.repeats
    )
    plain *= math.comb(len(X) + 1, 2) / math.comb(len(sample) + 1, 2)
    difference = float(np.abs(matrix[np.ix_(sample, sample)] - expected).max())
    Table(
        f"The subset-tree matrix of {name}",
        *("trees", "ours s", f"plain Python s, from {len(sample)} trees", "ratio"),
        "largest difference",
    ).row(len(X), ours, plain, times(plain / ours), difference)


def _machines(run: Run, name: str, split: Split) -> None:
    table = Table(
        f"SVC(C=3, class_weight='balanced') on {name}",
        *("fragments", "training Gram s", "fit s", "predict s", "fit MB", "test accuracy"),
        "one against the rest",
    )
    for kernel in [
        ParseTree(count_leaves=True),
        ParseTree(fragments="subtree", count_leaves=True),
        ParseTree(fragments="partial", terminal_factor=5),
    ]:
        model = SVC(kernel=kernel, C=3, class_weight="balanced")
        model.fit(split.X_train[:1500], split.y_train[:1500]).predict(split.X_test)
        with PeakMemory() as memory:
            fit, _ = median_time(partial(model.fit, split.X_train, split.y_train), run.repeats)
        predict, _ = median_time(partial(model.predict, split.X_test), run.repeats)
        gram, _ = median_time(partial(kernel, split.X_train), run.repeats)
        score = f"{model.score(split.X_test, split.y_test):.3f}"
        rest = OneVsRestClassifier(model).fit(split.X_train, split.y_train)
        rest_score = f"{rest.score(split.X_test, split.y_test):.3f}"
        table.row(kernel.fragments, gram, fit, predict, round(memory.megabytes), score, rest_score)


def main(run: Run) -> None:
    name = "qc_trees" if run.data else "generated trees"
    split = _questions(run.data) if run.data else _generated(5000, 500)
    split = split.head(500) if run.quick else split
    if run.wants("python"):
        _beside_python(run, name, split.X_train)
    if run.wants("svc"):
        _machines(run, name, split)
