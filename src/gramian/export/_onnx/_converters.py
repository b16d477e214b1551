"""Our estimators inside skl2onnx's conversions, with its conventions for outputs and options."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.exceptions import NotFittedError

from gramian._base import require
from gramian._runtime import Array
from gramian.export._onnx._graph import OLDEST_OPSET, Graph
from gramian.export._onnx._models import PLANS, labels_of, plan_for, write
from gramian.export._onnx._samples import as_labels

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}


def register_onnx_converters() -> None:
    """Let `skl2onnx` convert gramian's estimators, alone or in a Pipeline.

    Importing `gramian.export` does this if skl2onnx is installed, and doing it again is harmless.
    It covers the models of `to_onnx`, from opset 13 on, and each computes in float64 inside.

    The outputs follow skl2onnx. Classifiers take its options `zipmap`, `raw_scores`, `nocl` and
    `output_class_labels`. One without `predict_proba` gives a matrix of scores in place of the
    probabilities, which for two classes has the columns −f and f.

    Examples
    --------
    >>> import numpy as np
    >>> import skl2onnx
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from gramian import SVC
    >>> from gramian.export import register_onnx_converters
    >>> register_onnx_converters()
    >>> X = np.array([[0.0], [1.0], [4.0], [5.0]])
    >>> model = make_pipeline(StandardScaler(), SVC()).fit(X, [0, 0, 1, 1])
    >>> [output.name for output in skl2onnx.to_onnx(model, X).graph.output]
    ['label', 'probabilities']
    """
    register = require("skl2onnx", "onnx").update_registered_converter
    for cls in PLANS:
        extras = {"parser": _parse, "options": _CLASSIFIER_OPTIONS} if is_classifier(cls()) else {}
        register(cls, f"Gramian{cls.__name__}", _declare_shapes, _convert, **extras)


def _types() -> Any:
    return require("skl2onnx.common.data_types", "onnx")


def _gives_scores(model: Any, options: dict[str, Any]) -> bool:
    if not hasattr(model, "decision_function"):
        if options["raw_scores"]:
            raise ValueError(f"{type(model).__name__} has no decision_function for raw_scores.")
        return False
    return options["raw_scores"] or not hasattr(model, "predict_proba")


def _labels(model: Any, options: dict[str, Any]) -> Array:
    """skl2onnx has only int64 and strings for them."""
    classes = labels_of(model)
    labels = np.arange(len(classes)) if options.get("nocl") else as_labels(classes)
    if not labels.dtype.hasobject and not all(-(2**63) <= x < 2**63 for x in labels.tolist()):
        raise ValueError("The labels don't fit in skl2onnx's int64. Use gramian.export.to_onnx.")
    return labels if labels.dtype.hasobject else labels.astype(np.int64)


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    types, n_columns = _types(), plan_for(model).n_columns
    options = scope.get_options(model, {"raw_scores": False, "nocl": False})
    if _gives_scores(model, options):
        n_columns = max(n_columns, 2)
        # As for scikit-learn's SVMs, there is no ZipMap without probabilities.
        by_pair = getattr(model, "decision_function_shape", "") == "ovo" and n_columns > 2
        if by_pair or not hasattr(model, "predict_proba"):
            scope.add_options(id(model), {"zipmap": False})
    else:
        n_columns = len(model.classes_)
    # This is the parser that skl2onnx's manual tells other libraries to use.
    parse = vars(require("skl2onnx._parse", "onnx"))["_parse_sklearn_classifier"]
    outputs = parse(scope, model, inputs, custom_parsers=custom_parsers)
    label, matrix = [op for op in scope.operators.values() if op.raw_operator is model][-1].outputs
    is_text = _labels(model, options).dtype.hasobject
    label.type = (types.StringTensorType if is_text else types.Int64TensorType)([None])
    matrix.type = type(matrix.type)([None, n_columns])
    if isinstance(outputs[-1].type, types.SequenceType):
        # ZipMap takes nothing but float32.
        matrix.type = types.FloatTensorType([None, n_columns])
        outputs[-1].type.element_type.value_type = types.FloatTensorType()
    return outputs


def _declare_shapes(operator: Any) -> None:
    if not is_classifier(model := operator.raw_operator):
        for output in operator.outputs:
            output.type = type(output.type)([None, plan_for(model).n_columns])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, types, opset = operator.raw_operator, _types(), container.target_opset
    if opset < OLDEST_OPSET:
        raise ValueError(f"{type(model).__name__} needs a target_opset of {OLDEST_OPSET} or more.")
    graph = Graph(opset, scope.get_unique_operator_name("gramian"))
    for each in operator.inputs:
        if isinstance(each.type, types.StringTensorType):
            raise ValueError(
                f"{type(model).__name__} takes numbers, but {each.raw_name!r} is text."
            )
    widths = [each.get_second_dimension() for each in operator.inputs]
    if None not in widths and sum(widths) != getattr(model, "n_features_in_", sum(widths)):
        raise ValueError(
            f"X has {sum(widths)} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input."
            + " Give read_libsvm_model n_features."
            * hasattr(model, "zero_based_")
        )
    first, *others = (graph.value(np.float64, each.full_name).cast() for each in operator.inputs)
    results = write(model, first.beside(*others), [each.raw_name for each in operator.inputs])
    if is_classifier(model):
        options = scope.get_options(model, {"raw_scores": False, "nocl": False})
        if (name := "scores" if _gives_scores(model, options) else "probabilities") not in results:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        matrix = results[name]
        if matrix is results.get("scores") and len(model.classes_) == 2:
            matrix = (-matrix).beside(matrix)
        values = [graph.look_up(_labels(model, options), results["label"]).reshape(-1), matrix]
    elif is_outlier_detector(model):
        values = [graph.look_up(labels_of(model), results["label"]), results["scores"]]
    else:
        values = list(results.values())
    for value, output in zip(values, operator.outputs, strict=True):
        code = output.type.to_onnx_type().tensor_type.elem_type
        kind, attributes = ("Identity", {}) if value.dtype.hasobject else ("Cast", {"to": code})
        graph.add(kind, [value], [graph.value(value.dtype, output.full_name)], **attributes)

    # `add_initializer` would keep a second copy of each, and takes no strings in this form.
    container.initializers += graph.take_tensors()
    for node in graph.nodes:
        attributes = {a.name: graph.onnx.helper.get_attribute_value(a) for a in node.attribute}
        ends = list(node.input), list(node.output)
        container.add_node(node.op_type, *ends, op_version=opset, name=node.name, **attributes)
