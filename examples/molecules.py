"""Classify molecules, and see which patterns decide.

It runs on generated molecules, or on a data set in the TU format: python molecules.py MUTAG.zip
"""

import sys

import networkx as nx
import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from gramian import SVC
from gramian.io import read_tu
from gramian.kernels import KernelFeatures, RandomWalk, ShortestPath, WeisfeilerLehman


def molecule(rng, nitro):
    """A carbon skeleton with one N and two O, which form a nitro group or lie apart."""
    size = int(rng.integers(8, 16))
    graph = nx.cycle_graph(6)
    graph.add_edges_from((atom, int(rng.integers(atom - 3, atom))) for atom in range(6, size))
    nx.set_node_attributes(graph, "C", "label")
    graph.add_nodes_from([("n", {"label": "N"}), ("o1", {"label": "O"}), ("o2", {"label": "O"})])
    sites = rng.choice(size, 3, replace=False).tolist()
    anchors = [sites[0], "n", "n"] if nitro else sites
    graph.add_edges_from(zip(["n", "o1", "o2"], anchors, strict=True))
    return graph


def main(path=None):
    if path:
        graphs, y = read_tu(path)
    else:
        rng, y = np.random.default_rng(0), np.arange(200) % 2
        graphs = [molecule(rng, nitro) for nitro in y]

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    # With n_iter=0 the kernel only counts atoms.
    for kernel in [WeisfeilerLehman(0), WeisfeilerLehman(), ShortestPath(), RandomWalk(n_steps=4)]:
        accuracy = cross_val_score(SVC(kernel=kernel, C=10), graphs, y, cv=folds).mean()
        print(f"{accuracy:6.1%}  {kernel!r}")

    model = make_pipeline(KernelFeatures(WeisfeilerLehman(1)), LinearSVC(C=10)).fit(graphs, y)
    names, weights = model[0].get_feature_names_out(), model[1].coef_[-1]
    print(f"\nThe patterns that speak most for class {model.classes_[-1]}:")
    for column in np.argsort(-weights)[:3]:
        print(f"{weights[column]:6.2f}  {names[column]}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
