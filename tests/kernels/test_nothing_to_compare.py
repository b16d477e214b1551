"""A kernel that can't tell samples apart says so, and ordinary data passes in silence."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gramian import SVC, KernelRidge, MKLClassifier, Nystroem
from gramian import kernels as k

RNG = np.random.default_rng(0)
DNA = ["".join(RNG.choice(list("ACGT"), 30)) for _ in range(40)]
LOWER = [sequence.lower() for sequence in DNA]
Y = [0, 1] * 20
GRAPH_KERNELS = [k.WeisfeilerLehman(), k.ShortestPath(), k.Propagation(), k.RandomWalk()]


def path(symbol, name="element"):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, symbol, name)
    return graph


@pytest.mark.parametrize("kernel", GRAPH_KERNELS, ids=repr)
def test_attributes_under_another_name_are_named(kernel):
    with pytest.raises(ValueError, match=r"\['element'\]"):
        kernel([path("C"), path("N")])
    with pytest.raises(ValueError, match=r"\['element'\]"):
        kernel([path("C")], [path("C", "label")])


def test_attributes_can_be_ignored():
    assert k.WeisfeilerLehman(node_label=None)([path("C"), path("N")]).min() == pytest.approx(1)
    assert k.Propagation(node_attribute="x")([path(0.0, "x"), path(9.0, "x")])[0, 1] < 0.5


def test_a_kernel_of_format_1_still_ignores_other_attributes():
    kernel = k.WeisfeilerLehman()
    kernel.__setstate__(kernel.__getstate__() | {"_labelled": False, "_format_version": 1})
    assert kernel([path("C"), path("N")]).min() == pytest.approx(1)


@pytest.mark.parametrize("kernel", GRAPH_KERNELS[:3], ids=repr)
def test_dense_real_matrices_warn(kernel):
    matrices = [abs(np.corrcoef(RNG.normal(size=(6, 9)))) for _ in range(4)]
    for graphs in (matrices, list(map(nx.from_numpy_array, matrices))):
        with pytest.warns(UserWarning, match="dense adjacency matrix.*Threshold"):
            kernel(graphs)
    kernel([matrix > 0.3 for matrix in matrices])
    kernel([nx.complete_graph(size) for size in (3, 4, 5)])


@pytest.mark.parametrize(
    "kernel",
    [
        *(k.Spectrum(), k.GappedKmer(4, 1), k.Mismatch(3, 1), k.SuffixArray(), k.WeightedDegree(3)),
        *(k.Subsequence(3, 0.5), k.Normalized(k.Spectrum(2) + 2.0 * k.Spectrum(3))),
    ],
    ids=repr,
)
def test_the_other_case_warns(kernel):
    model = pickle.loads(pickle.dumps(SVC(kernel=kernel).fit(DNA, Y)))
    model.predict([*DNA, ""])
    with pytest.warns(UserWarning, match="1 of 41 samples, first sample 40.*other case") as caught:
        model.predict([*DNA, LOWER[0]])
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="other case"):
        kernel(LOWER, DNA)


def test_every_kind_of_model_warns():
    for model in [KernelRidge(kernel=k.Spectrum()), Nystroem(k.Spectrum(), n_components=9)]:
        with pytest.warns(UserWarning, match="other case"):
            getattr(model.fit(DNA, Y), "predict", getattr(model, "transform", None))(LOWER)
    with pytest.warns(UserWarning, match="other case"):
        k.KernelFeatures(k.Spectrum()).fit(DNA).transform(LOWER)
    frame = pd.DataFrame({"dna": DNA, "size": RNG.normal(size=40)})
    model = MKLClassifier([("dna", k.Spectrum(), "dna"), ("size", k.RBF(), "size")]).fit(frame, Y)
    with pytest.warns(UserWarning, match="other case"):
        model.predict(frame.assign(dna=LOWER))


@pytest.mark.parametrize(
    ("kernel", "known", "unknown"),
    [
        (k.BagOfWords(), ["a cat", "the dog"], "an ox"),
        (k.Spectrum(1), [[1, 2], [2, 3]], ["1", "2"]),
        (k.ParseTree(), ["(S (N a))", "(S (N b))"], "(T (V a))"),
        (k.WeisfeilerLehman(), [path(6, "label"), path(7, "label")], path("C", "label")),
    ],
)
def test_only_a_whole_batch_of_unknown_samples_warns(kernel, known, unknown):
    model = SVC(kernel=kernel).fit(known, [0, 1])
    model.predict([unknown] * 100 + known[:1])
    with pytest.warns(UserWarning, match="share no feature"):
        model.predict([unknown] * 100)


@pytest.mark.parametrize("fragments", ["subset", "partial"])
def test_too_large_a_tree_is_refused(fragments):
    chain = "(a " * 100_000 + ")" * 100_000
    with pytest.raises(ValueError, match=r"Sample 1 .* the limit is 1,000,000,000"):
        k.ParseTree(fragments=fragments)(["(a b)", chain])
    assert k.ParseTree(fragments="subtree")([chain]) == pytest.approx(1)
