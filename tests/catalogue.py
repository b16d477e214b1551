"""Every kernel, with samples that it takes."""

import networkx as nx
import numpy as np

from gramian import kernels as k

N = 60
RNG = np.random.default_rng(0)
VECTORS = RNG.random((N, 12))
STRINGS = ["".join(RNG.choice(list("ACGT"), 30)) for _ in range(N)]
TEXTS = [" ".join(text[at : at + 3] for at in range(0, 30, 3)) for text in STRINGS]
TREES = [f"(S (A ({s[0]} {s[1:3]}) (B {s[3:5]})) ({s[5]} (C {s[6:9]})))" for s in STRINGS]
GRAPHS = [nx.gnm_random_graph(8, 6 + i % 9, seed=i) for i in range(N)]
for graph, labels, vectors in zip(GRAPHS, STRINGS, VECTORS, strict=True):
    nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    nx.set_node_attributes(graph, dict(enumerate(vectors[:, None])), "attributes")
READS = [
    k.Automaton.from_choices([*text[:9], {"A": 0.5, "C": 0.3, None: 0.2}, *text[9:16]])
    if i % 3
    else text
    for i, text in enumerate(STRINGS)
]
NETWORK = nx.to_scipy_sparse_array(nx.gnm_random_graph(600, 2400, seed=0))
NODES = RNG.permutation(600)[:N]
ROWS = [
    (text, vector, i % 3) for i, (text, vector) in enumerate(zip(STRINGS, VECTORS, strict=True))
]


def cauchy(differences):
    return 1 / (1 + differences**2).prod(axis=-1)


CASES = [
    *[(kernel, VECTORS) for kernel in (k.Linear(), k.RBF(), k.Laplacian(), k.Polynomial())],
    *[(kernel, VECTORS) for kernel in (k.Matern(), k.BSpline(), k.Sinc(), k.Vovk(), k.Chi2())],
    *[(kernel, VECTORS) for kernel in (k.Periodic(0.7), k.RationalQuadratic(), k.RBF(VECTORS[0]))],
    (k.PowerSeries([1, 1, 1]) * k.HistogramIntersection(), VECTORS),
    (k.Sigmoid(0.001, coef0=0.1) + k.RBF(5.0), VECTORS),
    (k.Stationary(cauchy) + k.Pairwise(np.dot) + k.Blockwise(np.inner), VECTORS),
    (k.Normalized(k.ConditionalExpectation()), VECTORS),
    (k.Power(k.Matern(), 3), VECTORS),
    (k.Convolution(k.RBF(50.0)), list(VECTORS)),
    (k.Multitask(k.OnColumns(k.Spectrum(), 0) + 2 * k.OnColumns(k.RBF(), 1), 2), ROWS),
    *[(kernel, STRINGS) for kernel in (k.Spectrum(), k.Mismatch(4, 1), k.GappedKmer(5, 2))],
    *[
        (kernel, STRINGS)
        for kernel in (k.SuffixArray(), k.Subsequence(3, 0.5), k.WeightedDegree(3))
    ],
    (k.Rational(k.Transducer.ngrams(2)), READS),
    (k.GKM(5, 2, max_mismatches=None, half_life=8), STRINGS),
    (k.LocalAlignment((2, -1), 3, 1, 0.5), STRINGS),
    *[(kernel, TEXTS) for kernel in (k.BagOfWords(weights="idf"), k.FuzzyWords())],
    *[(k.ParseTree(fragments=name), TREES) for name in ("subset", "subtree", "partial")],
    *[(kernel, GRAPHS) for kernel in (k.WeisfeilerLehman(), k.ShortestPath(), k.Propagation())],
    (k.RandomWalk(), GRAPHS),
    (k.RegularizedLaplacian(NETWORK, 0.1), NODES),
    (k.Diffusion(NETWORK, 2.0), NODES),
    (k.PStepRandomWalk(NETWORK, p=3), NODES),
    (k.Spectral(NETWORK, np.cosh), NODES),
    (k.Tanimoto(), VECTORS > 0.5),
    (k.MinMax(), (4 * VECTORS).astype(np.uint8)),
]
