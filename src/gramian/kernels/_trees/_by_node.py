"""A tree's value, split among the nodes at which its fragments start."""

from typing import NamedTuple

import numpy as np

from gramian._arrays import Ragged
from gramian._runtime import Array, Resources
from gramian.kernels._parts import Encoded, Explainer, Parts
from gramian.kernels._trees._brackets import ARITY, LABEL_START, bracketed, labels_of, parse_trees
from gramian.kernels._trees._fragments import Fragments


def as_written(forest: Ragged) -> Array:
    """The nodes in the order of their labels in the text, where each is before its children."""
    return np.lexsort((forest.items[:, LABEL_START], forest.owners()))


class Outline(NamedTuple):
    """A tree's nodes as they are written. The root's parent is -1."""

    labels: list[str]
    parents: list[int]

    @classmethod
    def of(cls, tree: object) -> "Outline":
        forest = parse_trees(texts := bracketed([tree]))
        nodes = forest.items[as_written(forest)]
        parents, vacancies = [], [-1]
        for node, arity in enumerate(nodes[:, ARITY].tolist()):
            parents.append(vacancies.pop())
            vacancies += [node] * arity
        return cls(labels_of(texts[0], nodes), parents)


def fragment_explainer(support: Fragments, weights: Array) -> Explainer:
    score = support.node_scorer(weights)

    def explain(rows: Encoded, resources: Resources) -> Parts:
        trees: Fragments = rows.encoding
        forest = trees.forest
        values = np.empty((len(forest.items), weights.shape[1]))

        def task(part: slice) -> None:
            values[forest.offsets[part.start] : forest.offsets[part.stop]] = score(trees.take(part))

        resources.split(task, len(trees), len(support), trees.cost)
        return Parts("node", values[as_written(forest)], forest.offsets)

    return explain
