"""A fitted model as a whole ONNX model."""

import json
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp

from gramian._base import is_frame, wrapped
from gramian._data import Samples, as_samples, dense, names_of, take
from gramian._runtime import Array
from gramian.export._onnx._graph import MOST_BYTES, Graph
from gramian.export._onnx._models import METHODS
from gramian.export._onnx._pipelines import output_names, steps_of, write_steps
from gramian.export._onnx._running import compare
from gramian.export._onnx._samples import as_labels, as_numbers

_CHECKED_ROWS, _CHECKED_ENTRIES = 100, 1 << 24
# The oldest that the opset allows. onnx's default is often newer than any runtime reads.
_IR_VERSION = 8


def to_onnx(model: Any, X_sample: Samples) -> Any:
    """Write a fitted model as an ONNX graph, which runs without Python. It needs the extra `onnx`.

    The graph has standard operators only, and computes in float64 whatever its input is. It takes
    any number of rows, a few at a time, at O(n_support n_features) each. Where the model would
    refuse a row, as for NaN, the run fails in a node whose name says why.

    Parameters
    ----------
    model : estimator
        A fitted SVM, perceptron, ridge regression, Gaussian process (its mean), linear model,
        feature map, `KernelPCA`, MKL model or automatic estimator, or a Pipeline or search that
        holds them. Its kernel must be on vectors of numbers, and built from gramian's own.
    X_sample : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        One or more rows that the model accepts. The graph's input "X" is a dense matrix of their
        type (float64 for lists), with their columns in their order. If onnxruntime is installed,
        the graph is compared with the model on the first 100, and refused if they differ.

    Returns
    -------
    onnx.ModelProto
        Its outputs have the shapes of the methods' results. A classifier or outlier detector has
        "label", then "probabilities" and "scores" if it has `predict_proba` and
        `decision_function`. A regressor has "prediction", and a transformer "features".

    Raises
    ------
    ValueError
        For what ONNX can't hold: a kernel on strings, trees or graphs, one that is precomputed or
        runs your own code, columns of text, or more than 2 GB. Also if the graph's results differ
        from the model's. On a row that lies on a class boundary, that is only a warning.

    Examples
    --------
    >>> import numpy as np
    >>> import onnxruntime
    >>> from gramian import SVC
    >>> from gramian.export import to_onnx
    >>> X = np.array([[0.0, 0.0], [0.0, 1.0], [3.0, 0.0], [3.0, 1.0]])
    >>> graph = to_onnx(SVC().fit(X, ["left", "left", "right", "right"]), X)
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> session.run(["label"], {"X": np.array([[2.5, 0.5]])})
    [array(['right'], dtype=object)]
    """
    if not (steps := steps_of(model)):
        raise TypeError(f"Expected a fitted estimator, but got {model!r:.100}.")
    rows, sample = _read(X_sample)
    inner = not hasattr(model, "predict")
    expected = _expected(model, output_names(steps[-1], inner), sample, rows.dtype)
    graph = Graph()
    x = graph.value(rows.dtype, "X")
    results, outputs = write_steps(steps, x.cast(), sample, inner), []
    for name, wanted in expected.items():
        result = results[name] if wanted.dtype.hasobject else results[name].cast(wanted.dtype)
        if wanted.ndim == 1:
            result = result.reshape(-1)
        graph.add("Identity", [result], [output := graph.value(wanted.dtype, name)])
        outputs.append(graph.declared(output, ["N", *wanted.shape[1:]]))

    helper, inputs = graph.onnx.helper, [graph.declared(x, ["N", rows.shape[1]])]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs, outputs, graph.take_tensors()),
        opset_imports=[helper.make_opsetid(*each) for each in graph.domains.items()],
        ir_version=_IR_VERSION,
        producer_name="gramian",
    )
    if names := names_of(sample):
        helper.set_model_props(proto, {"feature_names": json.dumps(names)})
    compare(proto, rows, expected, steps, sample)
    return proto


def _read(X: Samples) -> tuple[Array, Samples]:
    """The first rows as the graph takes them, and in float64 for the model."""
    X = as_samples(X)
    width = X.shape[1] if sp.issparse(X) else 1
    if 8 * width > MOST_BYTES:
        raise ValueError(f"A graph takes dense rows, and one of {width:,} features is over 2 GB.")
    X = take(X, slice(0, min(_CHECKED_ROWS, -(-_CHECKED_ENTRIES // width))))
    rows = dense(as_numbers(X, "X_sample"))
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("="))
    if not is_frame(X):
        return rows, rows.astype(np.float64)
    if rows.dtype == np.float64 and nw.Float32 not in wrapped(X).schema.dtypes():
        return rows, X
    return rows, wrapped(X).select(nw.all().cast(nw.Float64)).to_native()


def _expected(model: Any, names: list[str], sample: Samples, dtype: np.dtype) -> dict[str, Array]:
    """What the model gives. This is also where it refuses a sample with the wrong columns."""
    expected = {}
    for name in names:
        values = np.asarray(dense(getattr(model, METHODS[name])(sample)))
        single = name == "features" and dtype == np.float32
        real = np.float32 if single else np.float64
        expected[name] = as_labels(values) if name == "label" else values.astype(real)
    return expected
