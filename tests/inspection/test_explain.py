"""`explain` and `top_support` on every kind of model."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.kernel_ridge
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import gramian as g
from gramian import SVC, explain, top_support
from gramian.approximation import reduce_set
from gramian.export import from_sklearn, read_libsvm_model, write_libsvm_model
from gramian.kernels import (
    RBF,
    Automaton,
    BagOfWords,
    GappedKmer,
    Linear,
    Mismatch,
    OnColumns,
    ParseTree,
    ShortestPath,
    Spectrum,
    Subsequence,
    Tanimoto,
    WeisfeilerLehman,
)
from tests.inspection.common import MOTIF, decisions, planted, random_dna

TRAIN = random_dna(np.random.default_rng(0), 32, 20)
TEST = [TRAIN[0], "", "A", "ACGTNNNNACGTTT", "ACGT€ACGGT"]
K = Spectrum(2)
MODELS = [
    SVC(kernel=K),
    g.NuSVC(kernel=K),
    g.RampSVC(kernel=K),
    g.SVCCV(kernel=K, Cs=[1, 10], cv=2),
    g.KernelPerceptron(kernel=K),
    g.KernelRidgeClassifier(kernel=K),
    g.SVR(kernel=K),
    g.SVR(kernel=K, epsilon=100),
    g.NuSVR(kernel=K),
    g.SVRCV(kernel=K, Cs=[1], cv=2),
    g.OneClassSVM(kernel=K),
    g.KernelRidge(kernel=K),
    g.KernelRidge(kernel=K, n_centers=8, random_state=0),
    g.KernelGPRegressor(K + Spectrum(3), normalize_y=True, optimize=True),
    g.KernelGPRegressor(K, n_centers=8, random_state=0),
    g.MKLClassifier([K, Spectrum(3)]),
    g.MKLRegressor([K, Spectrum(3)]),
    g.MKLOneClass([K, Spectrum(3)]),
]


def targets(model, rng):
    if is_classifier(model):
        return [np.arange(32) % n for n in (2, 3, 8)]
    several = model.__sklearn_tags__().target_tags.multi_output
    return [rng.normal(3, size=shape) for shape in [32, (32, 1), (32, 2)][: 3 if several else 1]]


def assert_adds_up(model, X, parts, atol=1e-11):
    expected = decisions(model, X)
    assert all(each.ndim == expected.ndim for each in parts)
    assert_allclose(
        np.array([each.sum(axis=0) for each in parts]) + model.intercept_, expected, atol=atol
    )


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_model_adds_up(model, rng):
    for y in targets(model, rng):
        model = clone(model).fit(TRAIN, y)
        parts = explain(model, TEST, by="part")
        assert list(map(len, parts)) == list(map(len, TEST))
        assert_adds_up(model, TEST, parts)
        assert_adds_up(model, TEST, top_support(model, TEST, n=99)[1])
        assert explain(model, []) == []
        if hasattr(model, "weights_"):
            assert_adds_up(model, TEST, shares := explain(model, TEST))
            assert {len(each) for each in shares} == {2}


def test_a_class_without_weight():
    for n_classes in (3, 8):
        y = np.arange(32) % n_classes
        model = SVC(kernel=K).fit(TRAIN, y, sample_weight=y != 1)
        assert_adds_up(model, TEST, explain(model, TEST))
        assert_adds_up(model, TEST, top_support(model, TEST, n=99)[1])


@pytest.mark.parametrize(
    "kernel", [Spectrum(5), Mismatch(6, 1), GappedKmer(6, 2, reverse_complement=True)], ids=repr
)
def test_a_planted_motif_is_found(kernel, rng):
    X, y, places = planted(rng, 220, 50)
    model = SVC(kernel=kernel).fit(X[:200], y[:200])
    for parts, at in zip(explain(model, X[201::2]), places[201::2], strict=True):
        assert at <= parts.argmax() < at + len(MOTIF)
        assert parts[at : at + len(MOTIF)].sum() > 0.5 * parts.clip(0).sum()


@pytest.mark.parametrize("assignment", [False, True])
def test_a_planted_subgraph_is_found(assignment, rng):
    """Both classes have an N and two Os. Only in one are they a nitro group."""

    def molecule(active):
        graph = nx.Graph()
        graph.add_nodes_from(rng.permutation(15).tolist())
        graph.add_edges_from((node, int(rng.integers(node))) for node in range(1, 12))
        anchors = rng.integers(12, size=3).tolist()
        graph.add_edges_from(
            zip([12, 13, 14], [anchors[0], 12, 12] if active else anchors, strict=True)
        )
        nx.set_node_attributes(
            graph, dict(enumerate([*rng.choice(["C", "S"], 12), *"NOO"])), "label"
        )
        return graph

    X = [molecule(i % 2) for i in range(140)]
    model = SVC(kernel=WeisfeilerLehman(2, optimal_assignment=assignment), C=10).fit(
        X[:120], [0, 1] * 60
    )
    for graph, parts in zip(X[121::2], explain(model, X[121::2]), strict=True):
        assert set(np.array(list(graph))[parts.argsort()[-3:]]) == {12, 13, 14}


def molecules():
    """Scaffolds with a nitro group and with a hydroxyl group, and their labels."""
    scaffolds = ["CCO", "c1ccccc1", "CC(C)C", "C1CCCCC1", "CCN", "c1ccncc1", "CCCCCC"]
    smiles = [group + rest for rest in scaffolds for group in ("OC", "O=[N+]([O-])")]
    return list(map(Chem.MolFromSmiles, smiles)), [0, 1] * len(scaffolds)


@pytest.mark.parametrize(
    "kernel",
    [WeisfeilerLehman(2), WeisfeilerLehman(2, optimal_assignment=True), ShortestPath()],
    ids=repr,
)
def test_a_planted_substructure_is_found_in_the_atoms_order(kernel, rng):
    model = SVC(kernel=kernel, C=10).fit(*molecules())
    new = Chem.MolFromSmiles("Cc1ccc(cc1[N+](=O)[O-])CCO")
    order = rng.permutation(new.GetNumAtoms()).tolist()
    X = [new, Chem.RenumberAtoms(new, order), *map(Chem.MolFromSmiles, ["", "[Na+].[Cl-]"])]
    assert_adds_up(model, X, parts := explain(model, X))
    nitro = new.GetSubstructMatch(Chem.MolFromSmarts("[N+](=O)[O-]"))
    assert set(parts[0].argsort()[-3:]) == set(nitro)
    assert_allclose(parts[1], parts[0][order], atol=1e-12)
    with pytest.raises(ValueError, match="Sample 1 is None"):
        explain(model, [new, None])


def test_fingerprints_have_support_samples_but_no_parts():
    X, y = molecules()
    model = SVC(kernel=Tanimoto()).fit(X := list(map(Chem.RDKFingerprint, X)), y)
    assert_adds_up(model, X, top_support(model, X, n=99)[1])
    with pytest.raises(ValueError, match=r"Tanimoto.*top_support"):
        explain(model, X)


def test_automata_may_be_support_samples_but_have_no_positions():
    read = Automaton.from_choices([{"A": 0.5, "C": 0.5}, "C", "G", "T"])
    model = SVC(kernel=K).fit([read, "ACTT", "GGTA", "GTAC"], [0, 0, 1, 1])
    assert 0 in model.support_
    assert_adds_up(model, TEST, explain(model, TEST))
    assert_adds_up(model, ["ACTT", read], top_support(model, ["ACTT", read])[1])
    for function in (explain, g.variant_effects):
        with pytest.raises(ValueError, match="Sample 1 is of type Automaton, which has no pos"):
            function(model, ["ACTT", read])


@pytest.mark.parametrize("container", [np.array, sp.csr_matrix])
@pytest.mark.parametrize(
    "theirs",
    [
        sklearn.svm.SVC(kernel="linear", decision_function_shape="ovo"),
        sklearn.svm.SVR(kernel="linear"),
        sklearn.svm.OneClassSVM(kernel="linear"),
        sklearn.kernel_ridge.KernelRidge(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_from_scikit_learn(theirs, container, rng):
    X = container(rng.normal(size=(30, 4)))
    for n_classes in (2, 3):
        model = from_sklearn(theirs := clone(theirs).fit(X, np.arange(30) % n_classes))
        for parts in (explain(model, X), top_support(model, X, n=99)[1]):
            assert_allclose(np.sum(parts, 1) + model.intercept_, decisions(theirs, X), atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_models_from_libsvm(n_classes, rng, tmp_path):
    X = rng.normal(size=(30, 4))
    for kernel in ("rbf", "linear"):
        first = SVC(kernel=kernel).fit(X, np.arange(30) % n_classes)
        write_libsvm_model(first, tmp_path / kernel)
        model = read_libsvm_model(tmp_path / kernel)
        assert_adds_up(model, X, top_support(model, X, n=99)[1])
    assert_allclose(explain(model, X), explain(first, X), atol=1e-10)


def test_reduced_models():
    for n_classes in (2, 8):
        model = reduce_set(SVC(kernel=K).fit(TRAIN, np.arange(32) % n_classes), 5)
        assert_adds_up(model, TEST, explain(model, TEST))
        assert_adds_up(model, TEST, top_support(model, TEST)[1])


def test_a_planted_phrase_is_found():
    X = [f"(S (N {noun}) (VP (V is) (A {word})))" for noun in "abc" for word in ("bad", "good")]
    model = SVC(kernel=ParseTree()).fit(X, [0, 1] * 3)
    (parts,) = explain(model, ["(S (N d) (A good))"])
    assert np.flatnonzero(parts > 1e-9).tolist() == [3]


def test_pipelines_and_searches():
    lower, y = [x.lower() for x in TRAIN], np.arange(32) % 2
    upper = FunctionTransformer(lambda X: [x.upper() for x in X])
    steps = Pipeline([("none", "passthrough"), ("upper", upper), ("svc", SVC(kernel=K))])
    search = GridSearchCV(steps, {"svc__C": [1]}, cv=2).fit(lower, y)
    alone = SVC(kernel=K).fit(TRAIN, y)
    assert_allclose(explain(search, lower), explain(alone, TRAIN))
    assert_allclose(explain(Pipeline([("only", alone)]), TRAIN), explain(alone, TRAIN))
    assert_allclose(top_support(search, lower), top_support(alone, TRAIN))
    with pytest.raises(ValueError, match="refit=True"):
        explain(clone(search).set_params(refit=False).fit(lower, y), lower)


@pytest.mark.parametrize("container", [np.array, sp.csr_array, pd.DataFrame])
@pytest.mark.parametrize("model", [SVC(kernel="linear"), g.LinearSVC()], ids=repr)
def test_linear_models_by_feature(model, container, rng):
    X = rng.normal(size=(30, 4))
    for n_classes in (2, 3):
        model = clone(model).fit(container(X), np.arange(30) % n_classes)
        parts, coef = explain(model, container(X)), sp.csr_array(model.coef_).toarray()
        assert_adds_up(model, container(X), parts)
        assert_allclose(np.reshape(parts, (30, 4, -1)), X[:, :, None] * coef.T, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [SVC(kernel="linear"), g.SVR(kernel=2 * Linear()), g.KernelGPRegressor(Linear())],
    ids=repr,
)
def test_linear_models_far_from_the_origin(model, rng):
    X = rng.normal(size=(30, 3)) + 1e8
    model = clone(model).fit(X, X[:, 0] > 1e8)
    assert_adds_up(model, X, explain(model, X), atol=1e-6)


def test_by_kernel_follows_the_weights(rng):
    table = pd.DataFrame({"dna": TRAIN, "noise": np.ones(32), "size": rng.normal(size=32)})
    views = [("noise", RBF(), "noise"), ("dna", K, "dna"), ("no", "drop"), ("size", RBF(), "size")]
    model = g.MKLRegressor(views).fit(table, table["size"])
    shares, terms = np.array(explain(model, table)), dict(model.kernel_.kernels)
    assert_array_equal(shares[:, [0, 2]], 0)
    for column, name in [(1, "dna"), (3, "size")]:
        assert_allclose(
            shares[:, column], terms[name](table, model.support_vectors_) @ model.dual_coef_[0]
        )
    summed = g.KernelRidge(kernel=OnColumns(K, "dna") + OnColumns(RBF(), "size")).fit(
        table, table["size"]
    )
    assert_adds_up(summed, table, explain(summed, table, by="kernel"))
    with pytest.raises(ValueError, match=r"RBF.* not supported.*top_support.*by='kernel'"):
        explain(summed, table)


def test_precomputed_kernels(rng):
    stack = np.stack([Spectrum(k)(TRAIN) for k in (1, 2, 3)], axis=-1)
    y = np.arange(32) % 3
    model = g.MKLClassifier("precomputed").fit(stack, y)
    direct = g.MKLClassifier([Spectrum(k) for k in (1, 2, 3)]).fit(TRAIN, y)
    assert_adds_up(model, stack[:5], shares := explain(model, stack[:5]))
    assert_allclose(shares, explain(direct, TRAIN[:5]), atol=0.05)
    assert_adds_up(model, stack[:5], top_support(model, stack[:5], n=99)[1])


@pytest.mark.parametrize(
    "kernel", ["rbf", "precomputed", RBF(1.0).__call__], ids=["rbf", "matrix", "function"]
)
def test_top_support_is_the_largest_terms(kernel, rng):
    X, weights = rng.normal(size=(40, 2)), np.arange(40) % 5 > 0
    matrix, options = RBF(1.0)(X), {"gamma": 1.0} if kernel == "rbf" else {}
    X = matrix if kernel == "precomputed" else X
    model = SVC(kernel=kernel, **options).fit(X, np.arange(40) % 2, sample_weight=weights)
    terms = matrix[:, model.support_] * model.dual_coef_
    order = np.argsort(-abs(terms), axis=1)[:, :3]
    positions, contributions = top_support(model, X, n=3)
    assert_array_equal(positions, model.support_[order])
    assert_allclose(contributions, np.take_along_axis(terms, order, 1))
    with pytest.raises(ValueError, match=r"not supported.*gramian\.top_support"):
        explain(model, X)


def test_a_pair_has_only_its_own_support_samples():
    y = np.arange(32) % 3
    positions, _ = top_support(SVC(kernel=K).fit(TRAIN, y), TEST, n=99)
    for pair, classes in enumerate([{0, 1}, {0, 2}, {1, 2}]):
        own = positions[..., pair]
        assert set(y[own[own >= 0]]) == classes
        assert (own[:, -1] == -1).all()


def test_what_is_kept_follows_the_fit_and_is_not_saved():
    model = SVC(kernel=K).fit(TRAIN, np.arange(32) % 2)
    saved, before = pickle.dumps(model), explain(model, TRAIN)
    assert pickle.dumps(model) == saved
    assert_array_equal(explain(pickle.loads(saved), TRAIN), before)
    assert_adds_up(model.fit(TRAIN, np.arange(32) // 16), TRAIN, explain(model, TRAIN))


def test_threads_change_nothing(rng):
    X = random_dna(rng, 100, 700)
    model = SVC(kernel=Spectrum(4) + GappedKmer(4, 1), n_jobs=1).fit(TRAIN, np.arange(32) % 2)
    assert_array_equal(explain(model, X), explain(model.set_params(n_jobs=3), X))


def test_errors_and_warnings(limit_memory):
    model = SVC(kernel=BagOfWords()).fit(["good film", "bad film"], [1, 0])
    with pytest.warns(UserWarning, match="case"):
        explain(model, ["GOOD FILM"])
    for call, kind, message in [
        (lambda: explain(SVC(), [[1]]), NotFittedError, "not fitted"),
        (lambda: explain(model, "good"), ValueError, "put it in a list"),
        (lambda: explain(model, ["good", None]), ValueError, "Sample 1"),
        (lambda: explain(model, ["good"], by="word"), ValueError, "by must be"),
        (lambda: explain(model, ["good"], by="kernel"), ValueError, "needs an MKL model or a Sum"),
        (lambda: top_support(model, ["good"], n=0), ValueError, "n must be"),
        (
            lambda: explain(sklearn.svm.SVC().fit([[0], [1]], [0, 1]), [[0]]),
            TypeError,
            "sklearn's SVC.*from_sklearn",
        ),
        (
            lambda: explain(SVC(kernel=Subsequence(2, 0.5)).fit(["ab", "ba"], [0, 1]), ["ab"]),
            ValueError,
            "Subsequence.*top_support",
        ),
    ]:
        with pytest.raises(kind, match=message):
            call()
    wide = sp.eye_array(100, 50_000, format="csr")
    linear = g.LinearSVC().fit(wide, np.arange(100) % 2)
    limit_memory(10**7)
    with pytest.raises(MemoryError, match="fewer samples"):
        explain(linear, wide)
