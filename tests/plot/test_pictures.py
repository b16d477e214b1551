"""What each picture shows, read back from its axes."""

import io
import sys
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian
from gramian import SVC, SVCCV, SVR, OneClassSVM, plot
from gramian.kernels import RBF, Chi2, Diffusion, Laplacian, Linear, Spectrum

X, Y = make_moons(60, noise=0.2, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def labelled(ax, label):
    return next(each for each in ax.collections if each.get_label() == label)


def test_gram_matrix_is_ordered_by_class(ax):
    strings, y = ["ACAC", "GTGT", "CACA", "GTGA"], ["b", "a", "b", "a"]
    assert plot.gram_matrix(Spectrum(2), strings, y, ax=ax) is ax
    assert_allclose(ax.images[0].get_array(), Spectrum(2)([strings[i] for i in (1, 3, 0, 2)]))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]
    assert plot.gram_matrix(Linear()(X)).images[0].norm(0) == 0.5


def test_eigenvalues_show_negative_ones_apart(ax):
    plot.eigenvalues(np.diag([1.0, -2, 0, 5]), ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 5], [2, 1]], [[4, 2]]]


def test_the_rounding_of_float32_is_no_negative_eigenvalue(ax):
    single = X.astype(np.float32)
    plot.eigenvalues(single @ single.T, ax=ax)
    assert [len(line.get_xdata()) for line in ax.lines] == [2]


@pytest.mark.parametrize("gamma", [1e-4, 1.0, 300.0])
def test_profiles_and_spectra_match_their_formulas(gamma, ax):
    profile, spectrum = (each.lines[0].get_data() for each in plot.kernel_profile(RBF(gamma)))
    assert_allclose(profile[1], np.exp(-gamma * profile[0] ** 2), atol=1e-12)
    expected = np.exp(-(spectrum[0] ** 2) / (4 * gamma)) / np.sqrt(4 * np.pi * gamma)
    assert_allclose(spectrum[1], expected, atol=0.01 * expected.max())

    left, right = plot.kernel_profile(Laplacian(gamma), ax=ax)
    assert left is ax
    frequencies, values = right.lines[0].get_data()
    expected = gamma / np.pi / (gamma**2 + frequencies**2)
    assert_allclose(values, expected, atol=0.01 * expected.max())


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame, pa.table])
def test_boundary_margins_and_support_vectors(container, ax):
    points = X if container is np.array else container({"a": X[:, 0], "b": X[:, 1]})
    model = make_pipeline(StandardScaler(), SVC(C=10)).fit(points, Y)
    plot.decision_boundary(model, points, Y, resolution=100, ax=ax)
    assert_array_equal(labelled(ax, "support vector").get_offsets(), X[model[-1].support_])
    assert_array_equal(labelled(ax, "1").get_offsets(), X[Y == 1])
    plain = make_pipeline(StandardScaler(), SVC(C=10)).fit(X, Y)
    for level, contour in zip((-1, 0, 1), ax.collections, strict=False):
        assert_allclose(plain.decision_function(contour.get_paths()[0].vertices), level, atol=0.02)


def test_a_histogram_kernels_boundary_stops_at_zero(ax):
    counts = X - X.min(axis=0)
    model = make_pipeline(SVC(kernel=Chi2())).fit(counts, Y)
    plot.decision_boundary(model, counts, resolution=10, ax=ax)
    assert ax.get_xlim()[0] == ax.get_ylim()[0] == 0


def test_support_vectors_behind_a_pipeline_are_not_guessed(ax):
    model = make_pipeline(StandardScaler(), SVC()).fit(X, Y)
    plot.decision_boundary(model, X[::-1], resolution=10, ax=ax)
    assert "support vector" not in [each.get_label() for each in ax.collections]


def test_regions_of_many_classes_and_of_outliers(ax):
    points, labels = make_blobs(120, centers=12, cluster_std=0.1, random_state=0)
    model = SVCCV(Cs=[1000], cv=2).fit(points, labels.astype(str))
    image = plot.decision_boundary(model, points, resolution=60, ax=ax).images[0].get_array()
    assert len(np.unique(image.reshape(-1, 3), axis=0)) == 12
    detector = OneClassSVM(nu=0.2).fit(X)
    outliers = labelled(plot.decision_boundary(detector, X, resolution=10), "outlier")
    assert_array_equal(outliers.get_offsets(), X[detector.predict(X) < 0])


@pytest.mark.parametrize("name", ["SVC", "SVR", "LinearSVC", "MKLClassifier", "MultivariateSVC"])
def test_convergence_ends_below_the_tolerance(name, ax):
    model = make_pipeline(getattr(gramian, name)()).fit(X, Y)
    curve, tolerance = plot.convergence(model, ax=ax).lines
    assert curve.get_ydata()[-1] <= tolerance.get_ydata()[0] == model[-1].tol
    assert_array_equal(curve.get_xdata(), model[-1].convergence_["iteration"])


def test_kernel_weights(ax):
    model = gramian.MKLClassifier([("curved", RBF()), ("flat", Linear())]).fit(X, Y)
    plot.kernel_weights(model, ax=ax)
    assert_array_equal([bar.get_width() for bar in ax.patches], model.weights_)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["curved", "flat"]


def test_heat_map_of_a_search(ax):
    search = SVCCV(Cs=[10, 0.1], kernel_grid={"gamma": ["scale", 9.0, 0.1]}).fit(X, Y)
    scores = search.cv_results_["mean_test_score"].reshape(2, 3)
    assert_array_equal(
        plot.search_scores(search, ax=ax).images[0].get_array(), scores[::-1, ::-1].T
    )
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.1", "9", "scale"]

    grid = {"C": [1], "gamma": [0.1, 9.0], "shrinking": [True], "tol": [1e-3, 3.0]}
    peer = GridSearchCV(SVC(), grid, scoring=["f1", "accuracy"], refit="f1").fit(X, Y)
    best = peer.cv_results_["mean_test_f1"].reshape(2, 2).max(axis=1)
    assert_array_equal(plot.search_scores(peer, parameters=["gamma"]).images[0].get_array(), [best])
    assert plot.search_scores(peer).get_ylabel() == "tol"


def test_node_kernel(ax):
    graph = nx.grid_2d_graph(3, 4)
    graph.add_node("alone")
    kernel = Diffusion(graph, 2.0)
    edges, dots, ring = plot.node_kernel(kernel, (1, 1), ax=ax).collections
    assert_allclose(dots.get_array(), kernel(list(graph), [(1, 1)])[:, 0])
    assert_array_equal(ring.get_offsets()[0], dots.get_offsets()[5])
    assert_allclose([np.linalg.norm(a - b) for a, b in edges.get_segments()], 1.2, atol=0.5)
    places = {node: (i, 0) for i, node in reversed(list(enumerate(graph)))}
    dots = plot.node_kernel(kernel, "alone", positions=places).collections[1]
    assert_array_equal(dots.get_offsets()[:, 0], np.arange(13))


def test_frames_are_drawn_by_name(ax):
    names, matrix = list("abc"), RBF()(X[:3])
    plot.gram_matrix(pd.DataFrame(matrix, names, names)[list("cab")], ax=ax)
    assert_array_equal(ax.images[0].get_array(), matrix)

    kernel = Diffusion(nx.to_pandas_adjacency(nx.path_graph(names))[list("bca")], 1.0)
    places = pd.DataFrame(X[:3], names).iloc[::-1]
    dots = plot.node_kernel(kernel, "a", positions=places).collections[1]
    assert_array_equal(dots.get_offsets(), X[:3])
    assert_allclose(dots.get_array(), Diffusion(nx.path_graph(3), 1.0)([0, 1, 2], [0])[:, 0])


def test_the_users_text_stays_text():
    text = r"__label__$$\$"
    labels, frame = np.array([text, "z"])[Y], pd.DataFrame(X, columns=[text, text + "!"])
    model = SVC().fit(frame, labels)
    mkl = gramian.MKLClassifier().fit(X, Y)
    mkl.named_weights_ = {text: 1.0}
    search = GridSearchCV(DummyClassifier(), {"constant": [text, "z"]}, cv=2).fit(X, Y)
    for ax, shown, times in [
        (plot.decision_boundary(model, frame, labels, resolution=5), text, 2),
        (plot.gram_matrix(RBF(), X, labels), text, 2),
        (plot.eigenvalues(np.diag([1, -1]), label=text), f"{text}, negative", 1),
        (plot.kernel_profile(RBF(), label=text)[0], text, 1),
        (plot.convergence(model, label="z", ax=plot.convergence(model, label=text)), text, 1),
        (plot.kernel_weights(mkl), text, 1),
        (plot.search_scores(search), text, 1),
        (plot.node_kernel(Diffusion(nx.path_graph([text, "z"]), 1), text), f"k({text}, ·)", 1),
    ]:
        with rc_context({"svg.fonttype": "none"}):
            ax.figure.set_layout_engine("none")
            ax.figure.savefig(picture := io.StringIO(), format="svg")
        assert picture.getvalue().count(f">{shown}</text>") == times


def test_a_legend_keeps_the_users_own_entries(ax):
    ax.plot([1], label="$x^2$")
    ax.plot([1], label="_hidden")
    texts = plot.eigenvalues(np.eye(2), label="_ours", ax=ax).get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["$x^2$", "_ours"]
    assert texts[0].get_parse_math()


def test_matching(ax):
    plot.matching(X[:3], X[3:7], [3, -1, 0], truth=[3, -1, 1], ax=ax)
    first, second = (each.get_offsets() for each in ax.collections[2:])
    assert_array_equal(labelled(ax, "right").get_segments(), [[first[0], second[3]]])
    assert_array_equal(labelled(ax, "wrong").get_segments(), [[first[2], second[0]]])
    assert first[:, 0].max() < second[:, 0].min()
    assert ax.get_title() == "2 of 3 right"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.gram_matrix(RBF()), "its samples X"),
        (lambda: plot.gram_matrix(np.eye(60), Y), "Labels go in y="),
        (lambda: plot.gram_matrix("rbf", X), "kernel object"),
        (lambda: plot.gram_matrix(X), "square"),
        (lambda: plot.gram_matrix(RBF(), X, Y[1:]), "59 labels"),
        (lambda: plot.eigenvalues([[1, 2], [0, 1]]), "not symmetric"),
        (lambda: plot.kernel_profile(Linear()), "not translation-invariant"),
        (lambda: plot.kernel_profile(Spectrum()), "on vectors"),
        (lambda: plot.kernel_profile(RBF(), extent=0), "extent"),
        (lambda: plot.decision_boundary(SVC().fit(X, Y), X[:, :1]), "2 features"),
        (lambda: plot.decision_boundary(SVR().fit(X, Y), X), "no classifier"),
        (lambda: plot.convergence(StandardScaler().fit(X)), "convergence_"),
        (lambda: plot.kernel_weights(SVC().fit(X, Y)), "named_weights_"),
        (lambda: plot.search_scores(SVCCV().fit(X, Y), parameters=["c"]), "one or two of"),
        (lambda: plot.node_kernel(RBF(), 0), "graph's nodes"),
        (lambda: plot.node_kernel(Diffusion(nx.path_graph(3), 1.0), 7), "not a node"),
        (lambda: plot.node_kernel(Diffusion(nx.path_graph(2000), 1.0), 7), "needs positions"),
        (lambda: plot.matching(X[:2], X[:2], [0, 2]), "from -1 to 1"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_unfitted_models_and_a_missing_extra(monkeypatch):
    for draw in (plot.convergence, plot.search_scores, partial(plot.decision_boundary, X=X)):
        with pytest.raises(NotFittedError):
            draw(SVC())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "gramian\[plot\]"'):
        plot.eigenvalues(np.eye(2))
