"""Samples mean the same in every container, go by their columns' names, and are the model's own."""

import datetime
import decimal
import io
import pickle
import threading

import joblib
import networkx as nx
import nltk
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
import skops.io
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gramian import SVC, KernelPerceptron, KernelRidge, MKLClassifier, Nystroem
from gramian import kernels as k
from gramian._base import put_together, take_apart
from gramian._data import frames

RNG = np.random.default_rng(0)
TOKENS = [RNG.choice(["the", "cat", "sat", "on", "mat"], 4).tolist() for _ in range(8)]
VECTORS = RNG.normal(size=(8, 3))
Y = [0, 1] * 4
COLUMNS = {
    "tokens": TOKENS,
    "kind": list("xyzxyzxy"),
    "vector": VECTORS.tolist(),
    "a": VECTORS[:, 0].tolist(),
    "b": VECTORS[:, 1].tolist(),
}
TABLE = pa.table(COLUMNS | {"kind": pa.array(COLUMNS["kind"]).dictionary_encode()})
FRAMES = {
    "arrow": TABLE,
    "batch": TABLE.to_batches()[0],
    "polars": pl.from_arrow(TABLE),
    "pandas": TABLE.to_pandas(),
    "pandas-arrow": TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
}
SERIES = {
    "arrow": pa.array,
    "chunked": lambda rows: pa.chunked_array([rows[:3], rows[3:]]),
    "scalars": lambda rows: list(pa.array(rows)),
    "polars": pl.Series,
    "pandas": pd.Series,
    "pandas-arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(rows))),
    "numpy": lambda rows: pa.array(rows).to_numpy(zero_copy_only=False),
}


def mixed(tokens, kind, vector, numbers):
    return (
        k.OnColumns(k.Spectrum(1), tokens)
        + k.OnColumns(k.Spectrum(1), kind)
        + k.OnColumns(k.RBF(), vector)
        + k.OnColumns(k.Linear(), numbers)
    )


def reloaded(model):
    """The model after each way of saving, which must need no other library's classes."""
    archive = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=archive)
    assert all(name.startswith(("gramian", "numpy")) and "._" not in name for name in trusted)
    joblib.dump(model, buffer := io.BytesIO())
    return [
        skops.io.loads(archive, trusted=trusted),
        pickle.loads(pickle.dumps(model)),
        joblib.load(io.BytesIO(buffer.getvalue())),
    ]


@pytest.mark.parametrize("make", SERIES.values(), ids=SERIES)
def test_a_column_equals_its_list(make):
    for kernel, rows in [
        (k.Spectrum(1), TOKENS),
        (k.BagOfWords(), list(map(" ".join, TOKENS))),
        (k.ParseTree(fragments="partial"), TOKENS),
        (k.RBF(), VECTORS.tolist()),
        (k.Convolution(k.Spectrum(2)), TOKENS),
        (k.Pairwise(lambda a, b: len({*a} & {*b})), TOKENS),
    ]:
        assert_allclose(kernel(make(rows), rows), kernel(rows))


@pytest.mark.parametrize("make", [pa.array, pl.Series, pd.Series, np.array])
def test_each_sample_may_be_a_column(make):
    model = SVC(kernel=k.Spectrum(1)).fit(list(map(make, TOKENS)), Y)
    expected = SVC(kernel=k.Spectrum(1)).fit(TOKENS, Y).decision_function(TOKENS)
    assert_allclose(reloaded(model)[0].decision_function(TOKENS), expected)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_equals_its_rows_and_is_saved_plainly(frame):
    rows = list(zip(*COLUMNS.values(), strict=True))
    by_name, by_position = mixed("tokens", "kind", "vector", ["a", "b"]), mixed(0, 1, 2, [3, 4])
    assert_allclose(by_name(frame), by_position(rows))
    same = k.Pairwise(lambda x, y: (x[1] == y[1]) + x[3] * y[3] + len(x[0]))
    assert_allclose(same(frame), same(rows))
    expected = SVC(kernel=by_position).fit(rows, Y).decision_function(rows)
    for model in reloaded(SVC(kernel=by_name).fit(frame, Y)):
        for other in (frame, TABLE):
            assert_allclose(model.decision_function(other), expected)
    online = KernelPerceptron(kernel=by_name).partial_fit(frame, Y, classes=[0, 1])
    reloaded(online)[0].partial_fit(frame, Y[::-1]).partial_fit(TABLE, Y).predict(frame)


def test_unusual_columns_come_back():
    table = pa.table(
        {
            "money": [decimal.Decimal("1.5"), None],
            "day": [datetime.date(2020, 1, 1), None],
            "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int64())),
            "record": [{"a": 1}, {"a": None}],
        }
    )
    frame = table.to_pandas(types_mapper=pd.ArrowDtype).assign(
        bin=pd.cut([1, 5], 2), month=pd.period_range("2020-01", periods=2, freq="M")
    )
    objects = pl.DataFrame({"sets": pl.Series([{1}, {2}], dtype=pl.Object)})
    for given in (table, frame, objects, objects.with_columns(size=pl.Series([1, 2]))):
        archive = skops.io.dumps(take_apart(given))
        trusted = skops.io.get_untrusted_types(data=archive)
        assert all(name.startswith("numpy") for name in trusted)
        loaded = put_together(skops.io.loads(archive, trusted=trusted))
        assert type(loaded) is type(given)
        assert repr(frames.to_array(loaded).tolist()) == repr(frames.to_array(given).tolist())


def test_a_dictionary_column_of_format_1_opens():
    dtype = str(FRAMES["pandas-arrow"]["kind"].dtype)
    parts = {
        "names": ["kind"],
        "columns": [{"values": ["x", "y"], "dtype": dtype}],
        "index": [[None, {"values": np.arange(2)}]],
    }
    assert put_together(parts)["kind"].tolist() == ["x", "y"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(make):
    columns = dict(zip("abc", VECTORS.T, strict=True))
    frame, turned = make(columns), make({name: columns[name] for name in "cab"})
    for kernel in [k.RBF(), k.OnColumns(k.RBF(), [0]) + k.Linear(), k.Pairwise(np.dot)]:
        expected = kernel(VECTORS)
        assert_allclose(kernel(turned, frame), expected)
        assert_allclose(kernel.matvec(turned, frame, np.ones(8)), expected.sum(axis=1))
        assert_allclose(kernel.distance(turned, frame), kernel.distance(VECTORS), atol=1e-7)
        assert_allclose(kernel.resolve(frame)(turned, VECTORS), expected)
        assert_allclose(SVC(kernel=kernel).fit(frame, Y).kernel_(turned), expected)
    renamed = make(dict(zip("abd", VECTORS.T, strict=True)))
    with pytest.raises(ValueError, match=r"lacks \['c'\] and it adds \['d'\]"):
        k.RBF()(renamed, frame)
    assert_allclose(k.OnColumns(k.RBF(), "a")(renamed, frame), k.RBF()(VECTORS[:, :1]))


def test_frames_of_parts_are_matched_by_name():
    bags = [pd.DataFrame(VECTORS[: size + 1], columns=list("abc")) for size in range(8)]
    turned = [bag[["c", "a", "b"]] for bag in bags]
    kernel = k.Convolution(k.RBF())
    assert_allclose(kernel(turned, bags), kernel(bags))
    model = KernelRidge(kernel=kernel).fit(bags[:4] + turned[4:], Y)
    expected = KernelRidge(kernel=kernel).fit(bags, Y).predict(bags)
    assert_allclose(reloaded(model)[0].predict(turned), expected)


@pytest.mark.parametrize("model", [SVC(), KernelRidge()], ids=repr)
def test_numbers_are_names_too(model):
    frame = pd.DataFrame(VECTORS)
    assert_allclose(model.fit(frame, Y).predict(frame[[2, 0, 1]]), model.predict(VECTORS))


@pytest.mark.parametrize("names", [list("hgfedcba"), list(range(8)), [5, 3, 9, 1, 0, 7, 2, 4]])
def test_labelled_matrices_are_matched_by_name(names):
    K = k.RBF()(VECTORS)
    turned = pd.DataFrame(K, names, names).iloc[:, [3, 0, 1, 2, 7, 6, 5, 4]]
    expected = SVC(kernel="precomputed").fit(K, Y).decision_function(K)
    assert_allclose(SVC(kernel="precomputed").fit(turned, Y).decision_function(turned), expected)
    assert k.alignment(turned, turned.iloc[::-1]) == pytest.approx(1)
    assert k.check_mercer(turned)
    assert k.WeisfeilerLehman()([(turned > 0.4) * 1], [(K > 0.4) * 1]) == pytest.approx(1)


def molecules(kind=nx.Graph):
    graphs = [kind(nx.gnm_random_graph(6, 4 + size, seed=size)) for size in range(8)]
    for graph in graphs:
        graph.add_edges_from([(0, 0), (0, 1)])
        for node, data in graph.nodes(data=True):
            data.update(element=("CNO"[node % 3], 1), place=[node, graph.degree(node)])
        for u, v, data in graph.edges(data=True):
            data.update(bond="-="[(u + v) % 2], weight=1 + (u * v) % 2)
    return graphs


def spoil(sample):
    if isinstance(sample, np.ndarray):
        sample.fill(0)
    elif isinstance(sample, tuple):
        spoil(sample[0])
    else:
        sample.clear()


WL = k.WeisfeilerLehman(2, node_label="element", edge_label="bond")
SPREAD = k.Propagation(1, node_label=None, node_attribute="place")
TREES = [f"(S (N {a} {b}) (V {c}))" for a, b, c, _ in TOKENS]
OWNED = {
    "graphs": (WL, molecules),
    "multigraphs": (WL + k.ShortestPath(node_label="element"), lambda: molecules(nx.MultiGraph)),
    "digraphs": (WL + SPREAD, lambda: molecules(nx.DiGraph)),
    "matrices": (k.WeisfeilerLehman(), lambda: list(map(nx.to_numpy_array, molecules()))),
    "bags of graphs": (k.Convolution(WL), lambda: [[graph] for graph in molecules()]),
    "tokens": (k.Spectrum(1), lambda: list(map(list, TOKENS))),
    "trees": (2.0 * k.ParseTree(), lambda: list(map(nltk.Tree.fromstring, TREES))),
    "arrays": (k.Convolution(k.RBF()), lambda: list(VECTORS.copy())),
    "rows": (k.Multitask(WL, 1), lambda: list(zip(molecules(), "ssttsstt", strict=True))),
}


@pytest.mark.parametrize(("kernel", "make"), OWNED.values(), ids=OWNED)
def test_a_model_owns_its_samples_in_a_plain_form(kernel, make):
    X, K = make(), kernel(make())
    model = KernelRidge(kernel=kernel).fit(X, Y)
    landmarks = Nystroem(kernel, n_components=8).fit(X)
    for sample in X:
        spoil(sample)
    for loaded in [*reloaded(model), model]:
        assert_allclose(loaded.predict(make()), K @ np.linalg.solve(K + np.eye(8), Y), 1e-6)
    features = landmarks.transform(make())
    assert_allclose(features @ features.T, K, atol=1e-6)


def test_a_model_owns_the_cells_of_a_frame():
    def make():
        cells = {"graph": molecules(), "tokens": list(map(list, TOKENS)), "unread": molecules()}
        return pd.DataFrame({name: frames.objects(column) for name, column in cells.items()})

    views = [("graph", WL, "graph"), ("text", k.Spectrum(1), "tokens")]
    expected = MKLClassifier(views).fit(make(), Y).decision_function(make())
    model = MKLClassifier(views).fit(frame := make(), Y)
    for cell in frame.to_numpy().ravel():
        spoil(cell)
    for loaded in reloaded(model):
        assert_allclose(loaded.decision_function(make()), expected)


def test_a_users_function_gets_copies_of_its_own_objects():
    graphs = molecules()
    kernel = k.Pairwise(lambda g, h: min(g.number_of_edges(), h.number_of_edges()))
    expected = SVC(kernel=kernel).fit(molecules(), Y).decision_function(molecules())
    model = SVC(kernel=kernel).fit(graphs, Y)
    features = k.KernelFeatures(WL).fit(graphs)
    names = features.get_feature_names_out().tolist()
    for graph in graphs:
        spoil(graph)
    assert_allclose(model.decision_function(molecules()), expected)
    assert reloaded(features)[0].get_feature_names_out().tolist() == names


def test_a_function_need_not_be_copyable():
    class Locked:
        def __init__(self):
            self.lock = threading.Lock()

        def dot(self, x, y):
            return x @ y

    model = SVC(kernel=2.0 * k.Pairwise(Locked().dot)).fit(VECTORS, Y)
    expected = SVC(kernel=2.0 * k.Linear()).fit(VECTORS, Y).decision_function(VECTORS)
    assert_allclose(model.decision_function(VECTORS), expected, atol=1e-2)


def test_the_column_of_a_missing_value_is_named():
    frame = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [1.0, np.nan, 2.0], "c": ["x", "y", None]})
    for kernel, where in [
        (k.OnColumns(k.Pairwise(np.dot), ["a", "b"]), "sample 1, column 'b'"),
        (k.OnColumns(k.Pairwise(str.__eq__), "c"), "sample 2, column 'c'"),
        (k.OnColumns(k.RBF(), ["a", "b"]), "column 'b'"),
        (k.OnColumns(k.Spectrum(1), "c"), "column 'c': Sample 2"),
    ]:
        with pytest.raises(ValueError, match=where):
            SVC(kernel=kernel).fit(frame, [0, 1, 0])
    assert k.Pairwise(lambda x, y: np.nansum(x * y))(frame[["a", "b"]])[1, 1] == 4


def test_features_follow_the_sparse_interface():
    features = k.KernelFeatures(k.Spectrum(1))
    for interface, kind in [("spmatrix", sp.csr_matrix), ("sparray", sp.csr_array)]:
        with sklearn.config_context(sparse_interface=interface):
            assert type(features.fit_transform(TOKENS)) is type(features.transform(TOKENS)) is kind


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_views_of_graphs_equal_their_copies(kind):
    graph = molecules(kind)[-1]
    views = [graph.edge_subgraph(list(graph.edges)[::2]), graph.subgraph(range(4))]
    views += [graph.to_undirected(as_view=True), nx.restricted_view(graph, [5], [])]
    assert_allclose(WL(views), WL([view.copy() for view in views]))


def test_linear_distances_ignore_a_shift():
    X = VECTORS + 1e8
    expected = cdist(X, X)
    assert_allclose(k.Linear().distance(X), expected, 1e-12)
    assert_allclose(k.PowerSeries([2, 1, 0]).distance(X), expected, 1e-12)
    assert_allclose(k.Linear().distance(sp.csr_array(X[:3]), X), expected[:3], 1e-12)
    parts = k.OnColumns(k.Linear(), [0]) + k.OnColumns(k.Polynomial(1, gamma=1), [1, 2])
    assert_allclose((4.0 * parts).distance(X), 2 * expected, 1e-12)
