"""Label the 30,000 nodes of a graph from 300 known ones, and split it with no labels at all."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from gramian import GraphRegularizedClassifier
from gramian.graph import normalized_cut
from gramian.io import read_edge_list

N_NODES, N_GROUPS = 30_000, 3


def write_network(path, rng):
    """Node i is in group i % 3, and most of its links stay in that group."""
    sources, targets = rng.integers(N_NODES, size=(2, 6 * N_NODES))
    inside = rng.random(len(sources)) < 0.8
    targets += inside * (sources % N_GROUPS - targets % N_GROUPS)
    np.savetxt(path, np.column_stack([sources, targets]), "%d")


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        write_network(path := Path(folder, "links.txt"), rng)
        graph = read_edge_list(path, n_nodes=N_NODES)
    print(graph)

    groups = np.arange(N_NODES) % N_GROUPS
    known, unknown = np.split(rng.permutation(N_NODES), [300])
    model = GraphRegularizedClassifier(graph)
    search = GridSearchCV(model, {"epsilon": [0.01, 0.1, 1.0]}, cv=3).fit(known, groups[known])
    print(f"{search.best_params_}: {search.score(unknown, groups[unknown]):.1%} of the rest right")

    clusters = normalized_cut(graph, n_clusters=N_GROUPS)
    print(f"Without labels: adjusted Rand index {adjusted_rand_score(groups, clusters):.2f}")


if __name__ == "__main__":
    main()
