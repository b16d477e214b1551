"""Jobs for the kernels on strings, trees and graphs."""

from typing import Any

import numpy as np
import scipy.sparse as sp

import gramian.kernels as k
from gramian._warmup.samples import points, texts, use
from gramian.approximation import KernelRidge
from gramian.graph import GraphRegularizedClassifier, GraphRegularizedRegressor, normalized_cut
from gramian.inspection import explain, variant_effects
from gramian.svm import SVC


def _use_kernel(kernel: k.Kernel, X: Any) -> None:
    labels = np.arange(len(X))
    kernel(X[:20])
    use(SVC(kernel=kernel), X, labels % 2)
    use(SVC(kernel=kernel), X, labels % 3)
    use(KernelRidge(kernel=kernel), X, labels)
    if isinstance(kernel, k.FeatureKernel) and not isinstance(kernel, k.SuffixArray | k.ParseTree):
        use(k.KernelFeatures(kernel), X[:5])


def _inexact_kmers() -> None:
    """Each of their methods is chosen only at sizes where it is the quickest."""
    dna, proteins = texts(600, 40), texts(300, 60, "ACDEFGHIKLMNPQRSTVWY")
    # These train with a table of all k-mers, and with buckets.
    for kernel, X in [(k.GKM(5, 1), dna), (k.GappedKmer(4, 1), proteins)]:
        use(SVC(kernel=kernel), X, np.arange(len(X)) % 2)
    # The triangle cache, in both precisions. Repeats make a large problem that is soon solved.
    for tol in (1e-3, 1e-9):
        SVC(kernel=k.GKM(gamma=1.0), tol=tol).fit(dna[:20] * 120, np.arange(2400) % 2)
    # A letter from outside the alphabet, and more matches than a byte can count.
    k.Mismatch(4, 1, alphabet="ACG")(dna[:2])
    k.GKM(256, 1, estimate=None, half_life=50)(texts(2, 260))


def _explanations() -> None:
    X = texts(12, 20)
    for kernel in (
        k.Spectrum(),
        k.GappedKmer(4, 2, reverse_complement=True),
        k.GKM(5, 1, half_life=5),
        k.WeightedDegree(3),
    ):
        for n_classes in (2, 3):
            model = SVC(kernel=kernel).fit(X, np.arange(len(X)) % n_classes)
            explain(model, X[:2])
            variant_effects(model, X[:2])


def strings() -> None:
    """the kernels on sequences and words"""
    dna, letters = texts(200, 60), texts(60, 40, "ACDEFGHIKLMNPQRSTVWY    ")
    for X in (dna, letters):
        for kernel in (k.Spectrum(), k.Spectrum(8), k.Mismatch(4, 1), k.GappedKmer(7, 2)):
            _use_kernel(kernel, X)
        for other in (k.SuffixArray(), k.WeightedDegree(3), k.WeightedDegree(20)):
            _use_kernel(other, X)
    _use_kernel(k.GappedKmer(6, 1, reverse_complement=True), texts(12, 3000))
    _inexact_kmers()
    _explanations()
    _use_kernel(k.Spectrum(1), [text.split() for text in letters])
    for slow in (k.Subsequence(3, 0.5), k.LocalAlignment((2, -1), 3, 1, 0.5)):
        _use_kernel(slow, dna[:20])
    # These values pass float64's range.
    k.LocalAlignment((5, -1), 3, 1, 1.0)(texts(2, 400))
    for words in (k.BagOfWords(), k.BagOfWords(weights="idf"), k.FuzzyWords()):
        _use_kernel(words, letters)


def lattices() -> None:
    """Spectrum and Rational on automata"""
    reads = [
        k.Automaton.from_choices([{a: 0.9, "G": 0.1} for a in s]) for s in texts(12, 12, "ACT")
    ]
    ring = [(0, 1, "A", 0.5), (1, 2, None, 0.5), (2, 0, "C", 0.5), (2, 1, None, 0.5)]
    X = [*reads, k.Automaton(ring, [0]), "ACGT"]
    edits = k.Transducer([(0, 0, ..., ...), (0, 0, ..., None, 0.2), (0, 0, None, "A", 0.1)], [0])
    for kernel in (k.Spectrum(), k.Spectrum(reverse_complement=True)):
        _use_kernel(kernel, X)
    for transducer in (k.Transducer.gappy(2, 0.5), edits):
        use(SVC(kernel=k.Rational(transducer)), X, np.arange(len(X)) % 2)


def trees() -> None:
    """ParseTree"""
    X = [f"(S (A ({s[0]} {s[1:3]}) (B {s[3:5]})) ({s[5]} (C {s[6:]})))" for s in texts(30, 9)]
    for fragments in ("subset", "subtree", "partial"):
        _use_kernel(k.ParseTree(fragments=fragments), X)
    # These values pass float64's range.
    k.ParseTree(1.0)(["(S " + "(A (B b)) " * 1200 + ")"])


def _random_graph(size: int, degree: float, seed: int) -> Any:
    arcs = sp.triu(sp.random_array((size, size), density=degree / size, rng=seed), 1)
    return (arcs + arcs.T).tocsr()


def graphs() -> None:
    """the kernels between graphs and on nodes, and learning on one graph"""
    for weighted in (False, True):
        X = []
        for seed, labels in enumerate(texts(30, 8)):
            adjacency = _random_graph(8, 3, seed)
            adjacency = adjacency if weighted else adjacency.sign()
            X.append(k.Graph(adjacency, node_labels=list(labels), node_attributes=points(8, 2)))
        for kernel in (
            k.WeisfeilerLehman(),
            k.WeisfeilerLehman(optimal_assignment=True),
            k.ShortestPath(),
            k.Propagation(),
            k.Propagation(edge_label="weight"),
            k.RandomWalk(),
            k.RandomWalk(n_steps=3),
        ):
            _use_kernel(kernel, X)
    line = sp.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(60, 60))
    nodes = np.arange(0, 3600, 12)
    # A mesh can be factorised, and a network needs conjugate gradients.
    for graph in (sp.kronsum(line, line, format="csr"), _random_graph(3600, 10, 0)):
        for on_nodes in (k.RegularizedLaplacian(graph, 0.1), k.Diffusion(graph, 1.0)):
            _use_kernel(on_nodes, nodes)
        _use_kernel(k.PStepRandomWalk(graph), nodes)
        for loss in ("squared", "logistic"):
            use(GraphRegularizedClassifier(graph, loss=loss), nodes, nodes // 1200)
        use(GraphRegularizedRegressor(graph), nodes, nodes / 2)
        normalized_cut(graph)
    # networkx gives 64-bit indices.
    graph.indices, graph.indptr = graph.indices.astype(np.int64), graph.indptr.astype(np.int64)
    _use_kernel(k.PStepRandomWalk(graph), nodes[:20])
