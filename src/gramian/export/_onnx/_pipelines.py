"""Pipelines and searches, step by step, so that what passes between the steps stays float64."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_outlier_detector
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from gramian._base import require, warn
from gramian._data import Samples, column_positions, is_missing, names_of, take_table
from gramian.export._onnx._graph import Value
from gramian.export._onnx._models import Results, is_ours, labels_of, of_width, plan_for, write
from gramian.export._onnx._running import session_for
from gramian.export._onnx._samples import as_labels
from gramian.export._shared import best_of


def steps_of(model: Any) -> list[Any]:
    """The fitted estimators that a row passes through. Those of ours that have no graph raise."""
    if model is None or isinstance(model, str):
        return []
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"Expected a fitted estimator, but got {type(model).__name__}.")
    if isinstance(model, Pipeline):
        return [step for _, part in model.steps for step in steps_of(part)]
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if (best := best_of(model)) is not model:
        return steps_of(best)
    if hasattr(model, "cv_results_") and not getattr(model, "refit", True):
        raise ValueError("The search has no best model to write, since it has refit=False.")
    (plan_for if is_ours(model) else check_is_fitted)(model)
    return [model]


def output_names(model: Any, inner: bool = False) -> list[str]:
    """What the graph gives for a last step, or for an `inner` one."""
    if inner or not hasattr(model, "predict"):
        return ["features"]
    if not (is_classifier(model) or is_outlier_detector(model)):
        return ["prediction"]
    has_probabilities = hasattr(model, "predict_proba")
    # skl2onnx gives a classifier of another library no decision values in their own shape.
    has_scores = hasattr(model, "decision_function") and (
        is_ours(model) or not is_classifier(model)
    )
    return ["label", *["probabilities"] * has_probabilities, *["scores"] * has_scores]


def write_steps(steps: list[Any], x: Value, sample: Samples, inner: bool = False) -> Results:
    """`sample` has some rows like x's. A "label" is here the label itself."""
    if not steps:
        return {"features": x}
    for step in steps[:-1]:
        x, sample = _step(step, x, sample, True)["features"], step.transform(sample)
    return _step(steps[-1], x, sample, inner)


def _step(model: Any, x: Value, sample: Samples, inner: bool) -> Results:
    if is_ours(model):
        results = write(of_width(model, sample.shape[1]), x, names_of(sample))
        if "label" in results:
            results["label"] = x.graph.look_up(as_labels(labels_of(model)), results["label"])
        return results
    # skl2onnx's imputer has no float64 form, and it finds columns only among named inputs.
    if type(model) is SimpleImputer:
        return {"features": _imputed(model, x)}
    if type(model) is ColumnTransformer:
        return {"features": _by_columns(model, x, sample)}
    if type(model) is FunctionTransformer and model.func is None:
        return {"features": x}
    return _foreign(model, x, sample.shape[1], output_names(model, inner))


def _imputed(model: SimpleImputer, x: Value) -> Value:
    marker, fills = model.missing_values, model.statistics_.astype(np.float64)
    missing = x.op("IsNaN") if is_missing(marker) else x.op("Equal", marker)
    filled = missing.where(x.like(fills), x).take(np.flatnonzero(~np.isnan(fills)))
    if model.indicator_ is None:
        return filled
    return filled.beside(missing.cast().take(model.indicator_.features_))


def _by_columns(model: ColumnTransformer, x: Value, sample: Samples) -> Value:
    blocks, weights = [], model.transformer_weights or {}
    for name, part, columns in model.transformers_:
        positions = [] if part == "drop" else column_positions(sample, columns)
        if positions:
            own = write_steps(
                steps_of(part), x.take(positions), take_table(sample, positions), True
            )
            blocks.append(own["features"] * weights.get(name, 1.0))
    return blocks[0].beside(*blocks[1:])


def _converted(model: Any, width: int, dtype: type, opset: int) -> Any:
    skl2onnx, types = (require(name, "onnx") for name in ("skl2onnx", "skl2onnx.common.data_types"))
    tensor = types.DoubleTensorType if dtype is np.float64 else types.FloatTensorType
    proto = skl2onnx.convert_sklearn(
        model, initial_types=[("X", tensor([None, width]))], target_opset=opset
    )
    for node in [node for node in proto.graph.node if node.op_type == "ZipMap"]:
        # A matrix of probabilities is wanted, not a dictionary for each row.
        proto.graph.node.remove(node)
        proto.graph.output.pop()
        proto.graph.output.add(name=node.input[0])
    session_for(proto)
    return proto


def _foreign(model: Any, x: Value, width: int, names: list[str]) -> Results:
    """Splice in what skl2onnx makes of a step of another library's."""
    graph, name, n_rows = x.graph, type(model).__name__, x.n_rows().with_axis(0)
    if "label" in names:
        labels = as_labels(labels_of(model))
        if not labels.dtype.hasobject and not all(-(2**31) <= c < 2**31 for c in labels.tolist()):
            raise ValueError(f"skl2onnx would cut the labels of the step {name} to 32 bits.")
        # Some of its classifiers fail on no rows, so they get one.
        x = x.beside(graph.constant(np.zeros(width)), axis=0).between([0], n_rows.op("Max", 1), 0)
    # Neither skl2onnx nor onnxruntime has a common class for its errors.
    try:
        proto = _converted(model, width, np.float64, graph.opset)
    except ImportError:
        raise
    except Exception:
        try:
            proto, x = _converted(model, width, np.float32, graph.opset), x.cast(np.float32)
        except Exception as error:
            raise ValueError(f"skl2onnx can't convert the step {name}: {error}") from error
        warn(f"skl2onnx has no float64 form of the step {name}, so that one runs in float32.")
    graph.splice(proto, x)
    # A transformer that also predicts, as a clustering does, has its features last.
    outputs = proto.graph.output[-1:] if names == ["features"] else proto.graph.output
    results = {}
    for key, output in zip(names, outputs, strict=False):
        if key == "label":
            results[key] = graph.value(object if labels.dtype.hasobject else np.int64, output.name)
        else:
            results[key] = graph.value(x.dtype, output.name).cast()
    return {key: value.between([0], n_rows, 0) for key, value in results.items()}
