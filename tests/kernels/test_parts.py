"""Each kernel's parts, against their definitions."""

import math
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from gramian.kernels import (
    GKM,
    RBF,
    BagOfWords,
    FeatureKernel,
    FuzzyWords,
    GappedKmer,
    Kernel,
    Linear,
    Mismatch,
    Normalized,
    OnColumns,
    ParseTree,
    Propagation,
    ShortestPath,
    Spectrum,
    SuffixArray,
    WeightedDegree,
    WeisfeilerLehman,
)

pytestmark = pytest.mark.filterwarnings("ignore:Nothing to compare")

DNA = ["ACGTTGCAACGT", "", "AC", "ACGNTTGCAAT", "TTTTTTTA", "ACGTRCGTAC"]
KNOWN = ["ACGTTGCA", "TTTTACGTAC", "A", "ACGNNTGCAAT", "GGATCCAT"]
TEXTS = ["to be or not to be", "", "be $ quick be", "unheard words"]
KNOWN_TEXTS = ["to do or not", "let it be be", "", "quack $"]


def check(kernel, X, Y, naive):
    """`naive(raw, x, y)` gives what each part of x adds to the kernel before normalising."""
    V = np.random.default_rng(0).normal(size=(len(Y), 2))
    raw = kernel.resolve(Y).set_params(normalize=False)
    for normalize in (False, True):
        own = clone(kernel).set_params(normalize=normalize)
        found = own.contributions(X, Y, V)
        assert_allclose([each.sum(axis=0) for each in found], own(X, Y) @ V, atol=1e-11)
        sizes = [np.sqrt(raw.diag(each)) if normalize else np.ones(len(each)) for each in (X, Y)]
        left, right = (1 / np.where(each > 0, each, np.inf) for each in sizes)
        for x, scale, parts in zip(X, left, found, strict=True):
            expected = np.array([naive(raw, x, y) for y in Y], float).T @ (V * right[:, None])
            assert_allclose(parts, scale * expected, atol=1e-11)


@pytest.mark.parametrize(
    "kernel",
    [
        Spectrum(3),
        Spectrum(4, reverse_complement=True),
        Spectrum(2, ignore=""),
        Mismatch(4, 1),
        Mismatch(3, 1, alphabet="ACG"),
        GappedKmer(5, 2),
        GappedKmer(5, 2, reverse_complement=True, ignore=""),
        GKM(5, 2),
        GappedKmer(4, 2, reverse_complement=True),
    ],
    ids=repr,
)
def test_positions_share_their_windows(kernel):
    def naive(raw, x, y):
        parts, k = np.zeros(len(x)), raw.k
        if windows := [x[at : at + k] for at in range(len(x) - k + 1)]:
            for at, value in enumerate(raw(windows, [y])[:, 0]):
                parts[at : at + k] += value / k
        return parts

    check(kernel, DNA, KNOWN, naive)


def test_centre_weights_scale_each_window():
    def weights(x):
        away = np.abs(np.arange(len(x) - 3) - (len(x) - 3) // 2)
        return np.minimum(np.floor(50 * 2 ** (-away / 2.3) + 1), 50) / 50

    def naive(raw, x, y):
        parts, plain = np.zeros(len(x)), GKM(4, 1, normalize=False)
        if min(len(x), len(y)) >= 4:
            windows = ([z[at : at + 4] for at in range(len(z) - 3)] for z in (x, y))
            parts = np.convolve(weights(x) * (plain(*windows) @ weights(y)), np.ones(4) / 4)
        return parts

    check(GKM(4, 1, half_life=2.3), DNA, KNOWN, naive)


def test_windows_that_are_too_long_for_a_table():
    X, V = ["ACGTTGCA" * 3, "ACGTTGCA" * 2 + "ACGTAGCA"], [1.0, -0.5]
    for kernel in (GappedKmer(20, 2, reverse_complement=True), GKM(20, 2, half_life=3)):
        assert_allclose([each.sum() for each in kernel.contributions(X, X, V)], kernel(X) @ V)


sequences = st.lists(st.text("AACN", max_size=9), min_size=1, max_size=3)


@settings(max_examples=12)
@given(sequences, sequences, st.integers(1, 5))
def test_weighted_degree_shares_each_substring(X, Y, k):
    def naive(raw, x, y):
        parts = np.zeros(len(x))
        for start, stop in combinations(range(len(x) + 1), 2):
            if (
                (d := stop - start) <= k
                and x[start:stop] == y[start:stop]
                and "N" not in x[start:stop]
            ):
                parts[start:stop] += 2 * (k - d + 1) / (k * (k + 1)) / d
        return parts

    check(WeightedDegree(k, ignore="N"), X, Y, naive)


@pytest.mark.parametrize("weights", [None, {"AC": 2.0, "TTT": 0.5, "G": 1.0}])
def test_suffix_array_counts_substrings_where_they_start(weights):
    def naive(raw, x, y):
        parts = np.zeros(len(x))
        for start, stop in combinations(range(len(x) + 1), 2):
            piece = x[start:stop]
            weight = 0.75 ** len(piece) if weights is None else weights.get(piece, 0)
            weight *= "N" not in piece
            parts[start] += weight * sum(y.startswith(piece, at) for at in range(len(y)))
        return parts

    check(SuffixArray(weights=weights), DNA, KNOWN, naive)


def test_suffix_array_reads_a_long_string_in_pieces(rng):
    x = "".join(rng.choice(list("ACGT"), 9000))
    (parts,) = SuffixArray(1.0, min_length=3, max_length=3, normalize=False).contributions(
        [x], [x[:99]], [1]
    )
    counts = Counter(x[at : at + 3] for at in range(97))
    assert_allclose(parts, [counts[x[at : at + 3]] for at in range(len(x))], atol=1e-12)


@pytest.mark.parametrize(
    "kernel",
    [BagOfWords(), BagOfWords(binary=True), BagOfWords(weights="idf", binary=True), FuzzyWords()],
    ids=repr,
)
def test_words(kernel):
    def naive(raw, x, y):
        words, binary = x.split(), getattr(raw, "binary", False)
        return [raw([word], [y])[0, 0] / (words.count(word) if binary else 1) for word in words]

    check(kernel, TEXTS, KNOWN_TEXTS, naive)


def graphs(seed, kind):
    rng, out = np.random.default_rng(seed), [kind()]
    for size in (1, 5, 7, 6):
        graph, names = kind(), rng.permutation(size).tolist()
        graph.add_nodes_from((name, {"label": "CCN"[rng.integers(3)]}) for name in names)
        for ends in rng.integers(size, size=(size, 2)).tolist():
            graph.add_edge(*ends, bond=int(rng.integers(2)), weight=int(rng.integers(1, 3)))
        out.append(graph)
    return out


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("edge_label", [None, "bond"])
@pytest.mark.parametrize("assignment", [False, True])
def test_weisfeiler_lehman_gives_each_node_its_colours(kind, edge_label, assignment):
    def colours(graph):
        levels = [dict(graph.nodes(data="label"))]
        for _ in range(2):
            last = levels[-1]
            sides = [graph.adj, getattr(graph, "pred", graph.adj)]
            around = [
                {
                    u: sorted(repr((last[v], e.get(edge_label))) for v, e in side[u].items())
                    for u in graph
                }
                for side in sides
            ]
            levels.append({u: repr((last[u], around[0][u], around[1][u])) for u in graph})
        return [list(level.values()) for level in levels]

    def naive(raw, x, y):
        parts = np.zeros(len(x))
        for mine, theirs in zip(colours(x), colours(y), strict=True):
            a, b = Counter(mine), Counter(theirs)
            parts += [min(a[c], b[c]) / a[c] if assignment else b[c] for c in mine]
        return parts

    kernel = WeisfeilerLehman(2, edge_label=edge_label, optimal_assignment=assignment)
    check(kernel, graphs(0, kind), graphs(1, kind) + graphs(0, kind)[3:], naive)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_shortest_path_gives_each_node_the_paths_from_it(kind):
    def triples(graph):
        labels = graph.nodes(data="label")
        return [
            [(labels[u], labels[v], d) for v, d in lengths.items() if v != u]
            for u, lengths in nx.all_pairs_dijkstra_path_length(graph)
        ]

    def naive(raw, x, y):
        theirs = Counter(triple for own in triples(y) for triple in own)
        return [sum(theirs[triple] for triple in own) for own in triples(x)]

    check(ShortestPath(), graphs(0, kind), graphs(1, kind), naive)


def test_propagation_gives_each_node_its_bins():
    def naive(raw, x, y):
        # With no steps, a node's bins are those of a graph that has only that node.
        return [raw([x.subgraph([node])], [y])[0, 0] for node in x]

    X, Y = graphs(0, nx.Graph), graphs(1, nx.Graph)
    for graph in X + Y:
        nx.set_node_attributes(graph, {node: node / 3 for node in graph}, "attributes")
    check(Propagation(0), X[:3], Y[2:4], naive)
    kernel, V = Propagation(2), np.arange(5.0)
    assert_allclose([each.sum() for each in kernel.contributions(X, Y, V)], kernel(X, Y) @ V)


TREES = [
    ("S", ("NP", ("D", "a"), ("N", "dog")), ("VP", ("V", "saw"), ("NP", ("D", "a"), ("N", "dog")))),
    ("NP", ("D", "a"), ("A", "big"), ("N", "cat")),
    ("dog",),
    ("S", ("NP", ("D", "a"), ("N", "cat")), ("VP", ("V", "saw"))),
]


def nodes_of(tree):
    tree = (tree,) if isinstance(tree, str) else tree
    return [tree, *(node for child in tree[1:] for node in nodes_of(child))]


@pytest.mark.parametrize("fragments", ["subset", "partial", "subtree"])
@pytest.mark.parametrize("count_leaves", [False, True])
def test_trees_give_each_node_the_fragments_that_start_there(fragments, count_leaves):
    def naive(raw, x, y):
        # A tree's value is that of its root's fragments, plus the values of its children's trees.
        def value(tree):
            return raw([nodes_of(tree)[0]], [y])[0, 0]

        return [value(node) - sum(map(value, node[1:])) for node in nodes_of(x)]

    check(ParseTree(fragments=fragments, count_leaves=count_leaves), TREES[:3], TREES[1:], naive)


def test_equal_subtrees_share_a_binary_count():
    kernel = ParseTree(1.0, fragments="subtree", binary=True, normalize=False)
    (parts,) = kernel.contributions(["(S (D a) (D a) (N b))"], ["(T (D a) (D a) (N b))"], [1])
    assert parts.tolist() == [0, 0.5, 0, 0.5, 0, 1, 0]


def test_trees_whose_raw_values_overflow():
    def bush(width):
        return "(S " + "(A (B c))" * width + ")"

    X, kernel, V = [bush(800), bush(2), bush(300), ""], ParseTree(1.0), [2.0, -1.0, 0.5, 1.0]
    parts = kernel.contributions(X, X, V)
    assert_allclose([each.sum() for each in parts], kernel(X) @ V, atol=1e-12)
    assert math.isclose(parts[0][0], 2.0)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("width", [3, 200])
def test_linear(rng, container, width):
    X, Y = (rng.normal(size=(n, width)) * (rng.random((n, width)) < 0.2) for n in (4, 9))
    V = rng.normal(size=9)
    assert_allclose(Linear().contributions(container(X), container(Y), V), X * (V @ Y), atol=1e-13)


def test_composed_kernels_add_and_scale_the_parts():
    V, a, b = np.arange(5.0) - 2, Spectrum(2, normalize=False), WeightedDegree(3)
    total = 2 * a + b
    left, right = (np.sqrt(total.resolve(KNOWN).diag(each)) for each in (DNA[2:], KNOWN))
    terms = zip(left, *(k.contributions(DNA[2:], KNOWN, V / right) for k in (a, b)), strict=True)
    tables = (pd.DataFrame({"size": 1.0, "dna": each}) for each in (DNA[2:], KNOWN))
    found = OnColumns(Normalized(total), "dna").contributions(*tables, V)
    for parts, (size, first, second) in zip(found, terms, strict=True):
        assert_allclose(parts, (2 * first + second) / size, atol=1e-13)


def test_only_the_same_parts_are_added():
    both, lists = Spectrum(1) + BagOfWords(), [text.split() for text in TEXTS]
    assert [len(each) for each in both.contributions(lists, lists, np.ones(4))] == [6, 0, 4, 2]
    # These have equally many parts, but not the same ones.
    columns = OnColumns(Spectrum(1), 0) + OnColumns(Spectrum(1), 1)
    for kernel, X in [(both, ["a"]), (columns, [("ab", "cd")])]:
        with pytest.raises(ValueError, match="different parts"):
            kernel.contributions(X, X, [1])


class Initials(FeatureKernel):
    def features(self, text):
        return [word[0] for word in text.split()]


def test_a_users_features_are_its_parts():
    check(
        Initials(), TEXTS, KNOWN_TEXTS, lambda raw, x, y: [raw([w], [y])[0, 0] for w in x.split()]
    )


class Agreement(Kernel):
    part_kind = "position"

    def gram(self, X, Y):
        return [[sum(map(str.__eq__, x, y)) for y in Y] for x in X]

    def contributions(self, X, Y, V):
        return [np.array([[a == y[at] for y in Y] for at, a in enumerate(x)]) @ V for x in X]


def test_a_users_parts_add_to_ours():
    X, V = ["abc", "abd", "bbc"], [1.0, -2.0, 0.5]
    ours = WeightedDegree(1, normalize=False)
    assert_allclose((Agreement() + ours).contributions(X, X, V), (2 * ours).contributions(X, X, V))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([], "0 arrays for 1 samples"),
        ([[1.0, 2.0]], r"shape \(2,\) for sample 0"),
        ([[[1.0], [2.0]]], r"add up to \[3.\]"),
    ],
)
def test_a_users_wrong_parts_are_named(result, message):
    class Wrong(Agreement):
        def contributions(self, X, Y, V):
            return result

    with pytest.raises(ValueError, match=f"Wrong.*{message}"):
        (2 * Wrong()).contributions(["ab"], ["ab"], [0.5])


class Doubled(Spectrum):
    def gram(self, X, Y):
        return 2 * Spectrum(self.k)(X, Y)


class Backwards(Spectrum):
    def batch_features(self, X, resources):
        return super().batch_features([x[::-1] for x in X], resources)


@pytest.mark.parametrize(
    "kernel",
    [Doubled(), Backwards(), GKM(3, 1, gamma=1.0), Spectrum() * Spectrum(), RBF()],
    ids=repr,
)
def test_other_kernels_are_refused(kernel):
    X = [[1.0]] if isinstance(kernel, RBF) else ["abcd"]
    with pytest.raises(ValueError, match=f"{type(kernel).__name__}.* is not supported"):
        kernel.contributions(X, X, [1])
