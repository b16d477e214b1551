"""Pipelines and searches, through `to_onnx` and through skl2onnx."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

import gramian as g
from gramian.export import register_onnx_converters, to_onnx
from gramian.kernels import Spectrum
from tests.export._onnx.common import CODES, NEW, X, Y, assert_same, run, session

WORDS = np.array(list("abcd"))[CODES]


def nystroem():
    return g.Nystroem(n_components=10, random_state=0)


def test_scikit_learns_steps_before_and_after_ours():
    assert_same(make_pipeline(MinMaxScaler(), "passthrough", PCA(3), g.SVC()).fit(X, WORDS))
    proto = assert_same(make_pipeline(nystroem(), LogisticRegression()).fit(X, WORDS))
    assert run(proto, X[:0])["probabilities"].shape == (0, 4)
    assert_same(make_pipeline(make_union(nystroem(), g.KernelPCA(2)), Ridge()).fit(X, Y))


def test_a_scaler_keeps_the_digits_of_data_far_from_zero():
    assert_same(make_pipeline(StandardScaler(), g.SVR()).fit(X + 1e8, Y), NEW + 1e8)


def test_a_search_over_columns_with_gaps():
    frame = pd.DataFrame(np.where(X < 0.1, np.nan, X), columns=list("abcd")).fillna({"c": 0})
    filled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer((filled, ["d", "a"]), ("passthrough", ["c"]))
    search = GridSearchCV(make_pipeline(columns, g.SVR()), {"svr__C": [1, 10]}, cv=2)
    assert_same(search.fit(frame, Y), frame[["c", "d", "b", "a"]])


def test_what_has_no_graph_is_named():
    with pytest.raises(ValueError, match="step FunctionTransformer"):
        to_onnx(make_pipeline(FunctionTransformer(np.sin), g.SVR()).fit(X, Y), X)
    with pytest.raises(ValueError, match="labels of the step LogisticRegression to 32 bits"):
        to_onnx(make_pipeline(nystroem(), LogisticRegression()).fit(X, CODES << 40), X[:1])
    with pytest.raises(ValueError, match="refit=False"):
        to_onnx(GridSearchCV(g.SVR(), {"C": [1]}, cv=2, refit=False).fit(X, Y), X)
    model = g.SVC(kernel=Spectrum(1)).fit(["a", "b"], [0, 1])
    with pytest.raises(ValueError, match="can't express the kernel Spectrum"):
        skl2onnx.to_onnx(model, np.array([["a"]]))


def test_a_pipeline_with_its_own_predict_is_refused():
    class Doubling(Pipeline):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(ValueError, match="differs from the model's"):
        to_onnx(Doubling([("svr", g.SVR())]).fit(X, Y), X)


def converted(model, rows=NEW, **options):
    return list(run(skl2onnx.to_onnx(model, rows[:1], **options), rows).values())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skl2onnx_gives_dictionaries_of_probabilities_by_default(dtype):
    model = make_pipeline(StandardScaler(), g.SVC(probability=True, random_state=0)).fit(X, WORDS)
    labels, rows = converted(model, NEW.astype(dtype))
    assert_array_equal(labels, model.predict(NEW))
    assert_allclose(pd.DataFrame(rows)[model.classes_], model.predict_proba(NEW), atol=1e-5)


def test_skl2onnxs_options():
    register_onnx_converters()
    model = g.SVC(probability=True, random_state=0).fit(X, 3 + CODES // 2)
    scores, probabilities = model.decision_function(NEW), model.predict_proba(NEW)
    labels, found = converted(model, options={"zipmap": False, "raw_scores": True})
    assert_array_equal(labels, model.predict(NEW))
    assert_allclose(found, np.column_stack([-scores, scores]))
    labels, found = converted(model, options={"zipmap": False, "nocl": True})
    assert_array_equal(labels + 3, model.predict(NEW))
    assert_allclose(found, probabilities)
    assert_allclose(converted(model, options={"zipmap": "columns"})[1:], probabilities.T)
    *_, classes = converted(model, options={"zipmap": False, "output_class_labels": True})
    assert_array_equal(classes, [3, 4])


@pytest.mark.parametrize("opset", [13, 17, None])
def test_skl2onnx_on_a_search_and_in_older_opsets(opset):
    search = GridSearchCV(g.SVC(), {"C": [1]}, cv=2)
    model = make_pipeline(nystroem(), search).fit(X, WORDS)
    labels, scores = converted(model, target_opset=opset)
    assert_array_equal(labels, model.predict(NEW))
    assert_allclose(scores, model.decision_function(NEW))


def test_skl2onnx_refuses_an_old_opset_and_a_wrong_width():
    with pytest.raises(ValueError, match="3 features, but SVR is expecting 4"):
        converted(g.SVR().fit(X, Y), X[:, :3])
    with pytest.raises(ValueError, match="target_opset of 13"):
        converted(g.SVR().fit(X, Y), target_opset=12)


def test_skl2onnxs_shapes_for_regressors_and_detectors():
    model = make_pipeline(g.RandomFourierFeatures(random_state=0), g.KernelRidge()).fit(X, Y)
    assert_allclose(converted(model)[0], model.predict(NEW)[:, None])
    labels, scores = converted(model := g.OneClassSVM().fit(X))
    assert_array_equal(labels, model.predict(NEW)[:, None])
    assert_allclose(scores, model.decision_function(NEW)[:, None])


def test_skl2onnx_has_an_input_for_each_column_of_a_frame():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(b=CODES)
    model = g.SVR().fit(frame, Y)
    graph = session(skl2onnx.to_onnx(model, frame[["d", "b", "a", "c"]]))
    [found] = graph.run(None, {name: frame[[name]].to_numpy() for name in frame})
    assert_allclose(found[:, 0], model.predict(frame))
