"""Graphs with known classes."""

import gzip

import numpy as np

from gramian.io import read_edge_list


def communities(n_nodes, n_classes=4):
    """Ten edges a node, of which 80% are drawn within its class and the rest anywhere."""
    rng = np.random.default_rng(0)
    sources, targets = rng.integers(n_nodes, size=(2, 10 * n_nodes), dtype=np.int32)
    inside = rng.random(len(sources), np.float32) < 0.8
    targets += inside * (sources % n_classes - targets % n_classes)
    # Numbers say nothing about classes, and neighbours are far apart in memory.
    numbers = rng.permutation(n_nodes).astype(np.int32)
    return numbers[np.column_stack([sources, targets])], np.argsort(numbers) % n_classes


def grid(side):
    """A square grid, with a disc in its middle as one of two classes."""
    nodes = np.arange(side * side, dtype=np.int32).reshape(side, side)
    pairs = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    edges = np.vstack([np.column_stack([a.ravel(), b.ravel()]) for a, b in pairs])
    return edges, (np.hypot(*(np.indices(nodes.shape) / side - 0.5)) < 0.4).ravel().astype(int)


def cora(folder):
    """The citations, each paper's class, and the test nodes. Nodes 0 to 139 are for training."""
    with gzip.open(folder / "cora/cora.svmlight.gz", "rt") as lines:
        y = np.array([int(line.split()[0]) for line in lines])
    test = np.loadtxt(folder / "cora/cora.test.index", int)
    return read_edge_list(folder / "cora/cora.edges.gz"), y, test
