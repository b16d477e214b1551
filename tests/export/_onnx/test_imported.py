"""Models from scikit-learn and LIBSVM keep those libraries' rules in a graph."""

import numpy as np
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

from gramian.export import from_sklearn, read_libsvm_model
from tests.export._onnx.common import NEW, X, assert_same, run

# Whole numbers, so that decisions are exactly 0 and votes are tied.
GRID = np.mgrid[-3:4, -3:4].reshape(2, -1).T.astype(float)
THREE = """svm_type c_svc
kernel_type linear
nr_class 3
total_sv 3
rho 1 -2 3
label 5 -1 2
probA -2 -3 -1.5
probB 0.1 0.2 -0.3
nr_sv 1 1 1
SV
1 1 1:1
-1 1 2:1
-1 -1 1:-1 2:-1
"""
ONE = """svm_type one_class
kernel_type linear
nr_class 2
total_sv 1
rho 1
prob_density_marks -5 -4 -3 -2 -1 0.5 1 2 3 4
SV
1 1:1 2:1
"""


def read(tmp_path, text):
    (tmp_path / "model").write_text(text)
    return read_libsvm_model(tmp_path / "model", zero_based=False)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_scikit_learns_probabilities(n_classes):
    labels = np.argsort(np.argsort(X[:, 0])) * n_classes // len(X)
    theirs = svm.SVC(probability=True, random_state=0).fit(X, labels)
    proto = assert_same(model := from_sklearn(theirs))
    other = skl2onnx.to_onnx(model, X, options={"zipmap": False}, target_opset=13)
    for graph in (proto, other):
        assert_allclose(run(graph, NEW)["probabilities"], theirs.predict_proba(NEW), atol=1e-10)
    assert run(proto, NEW[:0])["probabilities"].shape == (0, n_classes)


def test_a_decision_of_zero():
    theirs = svm.SVC(kernel="linear").fit([[-1, 0], [1, 0]], [0, 1])
    proto = assert_same(from_sklearn(theirs), GRID)
    assert_array_equal(run(proto, GRID)["label"], theirs.predict(GRID))


@pytest.mark.parametrize("text", [THREE, ONE], ids=["votes", "marks"])
def test_libsvms_ties_and_probabilities(text, tmp_path):
    proto = assert_same(read(tmp_path, text), GRID)
    assert [each.name for each in proto.graph.output] == ["label", "probabilities", "scores"]


@pytest.mark.parametrize("kernel", ["linear", "rbf\ngamma 0.5"])
def test_columns_that_the_file_never_names(kernel, tmp_path):
    model = read(tmp_path, THREE.replace("linear", kernel))
    assert_same(model, NEW)
    with pytest.raises(ValueError, match="n_features"):
        skl2onnx.to_onnx(model, NEW)
