"""Small data, and running a graph beside its model."""

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal

from gramian.export import to_onnx

METHODS = {
    "label": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "prediction": "predict",
    "features": "transform",
}
_rng = np.random.default_rng(0)
X, NEW = _rng.random((60, 4)), _rng.random((25, 4))
Y = np.sin(4 * X[:, 0]) + X[:, 1]
CODES = np.digitize(Y, np.quantile(Y, [0.25, 0.5, 0.75]))


def session(proto):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def run(proto, rows):
    names = [output.name for output in proto.graph.output]
    return dict(zip(names, session(proto).run(None, {"X": np.asarray(rows)}), strict=True))


def assert_same(model, rows=NEW, tol=1e-10):
    """Export with one row as the sample, and compare every output on all of them."""
    results = run(proto := to_onnx(model, rows[:1]), rows)
    for name, found in results.items():
        wanted = np.asarray(getattr(model, METHODS[name])(rows))
        assert found.shape == wanted.shape
        if name == "label":
            assert_array_equal(found, wanted)
        else:
            assert_allclose(found, wanted, rtol=0, atol=tol * np.abs(wanted).max(initial=0))
    return proto
