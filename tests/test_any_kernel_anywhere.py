"""Every kernel in every kernel estimator gives the model of its precomputed matrix."""

import pickle

import networkx as nx
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian
from gramian import kernels as k
from gramian.kernels._samples import take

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
NETWORK = nx.to_scipy_sparse_array(nx.gnm_random_graph(600, 2400, seed=0))
NODES = RNG.permutation(600)[:N]
ROWS = [
    (text, vector, i % 3) for i, (text, vector) in enumerate(zip(STRINGS, VECTORS, strict=True))
]

CASES = [
    *[(kernel, VECTORS) for kernel in (k.Linear(), k.RBF(), k.Laplacian(), k.Polynomial())],
    *[(kernel, VECTORS) for kernel in (k.Matern(), k.BSpline(), k.Sinc(), k.Vovk(), k.Chi2())],
    (k.PowerSeries([1, 1, 1]) * k.HistogramIntersection(), VECTORS),
    (k.Normalized(k.ConditionalExpectation()), VECTORS),
    (k.Convolution(k.RBF(50.0)), list(VECTORS)),
    (k.Multitask(k.OnColumns(k.Spectrum(), 0) + 2 * k.OnColumns(k.RBF(), 1), 2), ROWS),
    *[(kernel, STRINGS) for kernel in (k.Spectrum(), k.Mismatch(4, 1), k.GappedKmer(5, 2))],
    *[
        (kernel, STRINGS)
        for kernel in (k.SuffixArray(), k.Subsequence(3, 0.5), k.WeightedDegree(3))
    ],
    (k.LocalAlignment((2, -1), 3, 1, 0.5), STRINGS),
    *[(kernel, TEXTS) for kernel in (k.BagOfWords(weights="idf"), k.FuzzyWords())],
    *[(k.ParseTree(fragments=name), TREES) for name in ("subset", "subtree", "partial")],
    *[(kernel, GRAPHS) for kernel in (k.WeisfeilerLehman(), k.ShortestPath(), k.Propagation())],
    (k.RandomWalk(), GRAPHS),
    (k.RegularizedLaplacian(NETWORK, 0.1), NODES),
    (k.Diffusion(NETWORK, 2.0), NODES),
    (k.PStepRandomWalk(NETWORK, p=3), NODES),
    (k.Spectral(NETWORK, np.cosh), NODES),
]
ESTIMATORS = [
    *(getattr(gramian, name)(tol=1e-9) for name in ("SVC", "NuSVC", "RampSVC", "OneClassSVM")),
    gramian.SVR(tol=1e-9),
    gramian.NuSVR(tol=1e-9),
    gramian.KernelRidge(),
    gramian.KernelRidge(n_centers=10, random_state=0),
    gramian.KernelRidgeClassifier(),
    gramian.KernelGPRegressor(noise=0.1, scale=1.0),
    gramian.KernelPCA(3),
    gramian.Nystroem(n_components=10, random_state=0),
    gramian.PivotedCholesky(n_components=10, random_state=0),
]
Y = np.arange(45) % 3


def output(model, X):
    if hasattr(model, "transform"):
        features = model.transform(X)
        return features @ features.T
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize(("kernel", "X"), CASES, ids=[type(each).__name__ for each, _ in CASES])
def test_equals_the_precomputed_model(kernel, X, subtests):
    train, test = take(X, slice(45)), take(X, slice(45, N))
    K_train, K_test = kernel(train), kernel(test, train)
    for estimator in ESTIMATORS:
        with subtests.test(estimator=repr(estimator)):
            model = clone(estimator).set_params(kernel=kernel).fit(train, Y)
            reference = clone(estimator).set_params(kernel="precomputed").fit(K_train, Y)
            model = pickle.loads(pickle.dumps(model))
            assert_allclose(output(model, test), output(reference, K_test), rtol=1e-5, atol=1e-5)

    # Which way a perceptron takes an exact tie depends on rounding, so it is checked on its own.
    model = gramian.KernelPerceptron(kernel=kernel).fit(train, Y)
    expected = K_test[:, model.support_] @ model.dual_coef_.T + model.intercept_
    saved = skops.io.dumps(model)
    names = skops.io.get_untrusted_types(data=saved)
    assert not any(name.startswith("gramian") and "._" in name for name in names)
    assert_allclose(output(skops.io.loads(saved, trusted=names), test), expected, atol=1e-7)
