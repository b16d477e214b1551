"""What each of our estimators computes from a batch of rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

import gramian.approximation as approximation
import gramian.auto as auto
import gramian.linear as linear
import gramian.mkl as mkl
import gramian.svm as svm
from gramian._data import name_order
from gramian._estimator import Formula, widened
from gramian.export._onnx._graph import Value, batch_size
from gramian.export._onnx._kernels import check_expressible
from gramian.export._onnx._sums import evaluate, n_outputs
from gramian.export._onnx._tables import expert_scores
from gramian.export._onnx._votes import best, expit, one_against_one, positive, spread, wins

Results = dict[str, Value]
"""Matrices by the names in `METHODS`. A "label" is a position in `labels_of(model)`."""

METHODS = {
    "label": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "prediction": "predict",
    "features": "transform",
}


class Plan(NamedTuple):
    """`write` makes about `width` numbers for a row at once, and ends with `n_columns` of them."""

    write: Callable[[Value], Results]
    width: int
    n_columns: int


def _from_sums(formula: Formula, finish: Callable[[Value], Results]) -> Plan:
    width = max(formula.coefficients.shape[1], n_outputs(formula), len(formula.n_support) ** 2)
    return Plan(lambda x: finish(evaluate(formula, x)), width, n_outputs(formula))


def _by_scores(model: Any, scores: Value) -> Results:
    return {"label": (positive if len(model.classes_) == 2 else best)(scores), "scores": scores}


def _pairs(model: svm.BaseSVC) -> Plan:
    plan = _from_sums(model.formula(), lambda sums: one_against_one(model, sums))
    by_class = len(model.classes_) > 2 and model.decision_function_shape == "ovr"
    return plan._replace(n_columns=len(model.classes_)) if by_class else plan


def _one_class(model: svm.BaseOneClass) -> Plan:
    def finish(f: Value) -> Results:
        results = {"label": wins(f, svm.parts_of(model).zero_loses).cast(np.int64), "scores": f}
        if (marks := getattr(model, "prob_density_marks_", None)) is not None:
            passed = f.op("GreaterOrEqual", marks).cast().reduce("Sum", 1)
            inlier = (passed / len(marks)).clip(0.001, 0.999)
            results["probabilities"] = (1 - inlier).beside(inlier)
        return results

    return _from_sums(model.formula(), finish)


def _ridge_formula(model: Any) -> Formula:
    return Formula(model.kernel_, model.X_fit_, np.atleast_2d(model.dual_coef_.T))


def _ridge_classifier(model: approximation.KernelRidgeClassifier) -> Plan:
    def finish(scores: Value) -> Results:
        if not (present := model.weighted_classes()).all():
            kept = scores.take(np.flatnonzero(present))
            scores = spread(kept, present, kept.reduce("Min", 1) - 1)
        return _by_scores(model, scores)

    return _from_sums(_ridge_formula(model), finish)


def _prediction(formula: Formula) -> Plan:
    return _from_sums(formula, lambda sums: {"prediction": sums})


def _features(formula: Formula) -> Plan:
    return _from_sums(formula, lambda sums: {"features": sums})


def _landmarks(model: Any) -> Plan:
    return _features(Formula(model.kernel_, model.components_, model.normalization_))


def _fourier(model: approximation.RandomFourierFeatures) -> Plan:
    amplitude, last_turn = model.waves()
    size, n_columns = len(model.frequencies_), len(model.get_feature_names_out())

    def write(x: Value) -> Results:
        limit = np.sqrt(np.finfo(np.float64).max)
        turns = x.finite() @ np.clip(model.frequencies_.T / (2 * np.pi), -limit, limit)
        turns = turns + np.append(np.zeros(size - 1), last_turn)
        turns = turns - turns.op("Floor")
        # onnxruntime had a float64 sine long before it had such a cosine.
        angles = (turns + 0.25).beside(turns).between([0], [n_columns]) * (2 * np.pi)
        return {"features": angles.op("Sin") * amplitude}

    return Plan(write, n_columns, n_columns)


def _linear(model: Any) -> Plan:
    weights = model.coef_.reshape(-1, model.n_features_in_).T

    def write(x: Value) -> Results:
        scores = x.finite() @ x.graph.matrix(weights) + model.intercept_
        if not is_classifier(model):
            return {"prediction": scores}
        results = _by_scores(model, scores)
        if (shifts := model.logit_shifts()) is not None:
            z = scores - shifts
            if len(model.classes_) == 2:
                results["probabilities"] = expit((-z).beside(z))
            else:
                logs = z.op("Min", 0) - ((-abs(z)).exp() + 1).op("Log")
                results["probabilities"] = logs.op("Softmax", axis=1)
        return results

    return Plan(write, weights.shape[1], weights.shape[1])


def _asinh(z: Value) -> Value:
    return z.op("Sign") * (abs(z) + (z * z + 1).op("Sqrt")).op("Log")


def _automatic(model: Any) -> Plan:
    experts, centre, unit = model.experts()

    def write(x: Value) -> Results:
        f = expert_scores(model.kernel_, experts, x) * unit + centre
        if not is_classifier(model):
            return {"prediction": f.clip(*model.target_range())}
        (slopes, offsets), present = model.link()
        f = f if len(centre) > 1 else (1 - f).beside(f)
        logits = f * slopes[0] + _asinh(f * 10) * slopes[1] + _asinh(f * 100) * slopes[2] + offsets
        probabilities = spread(logits.op("Softmax", axis=1), present, f.zeros())
        return {"label": best(probabilities), "probabilities": probabilities}

    return Plan(write, max(experts.points.shape[1], len(centre)), len(centre))


def _best(search: Any) -> Plan:
    return plan_for(search.best_estimator_)


PLANS: dict[type, Callable[[Any], Plan]] = {
    **dict.fromkeys([svm.SVC, svm.NuSVC, svm.RampSVC, mkl.MKLClassifier], _pairs),
    **dict.fromkeys([svm.OneClassSVM, mkl.MKLOneClass], _one_class),
    **dict.fromkeys(
        [svm.SVR, svm.NuSVR, mkl.MKLRegressor, approximation.KernelGPRegressor],
        lambda model: _prediction(model.formula()),
    ),
    **dict.fromkeys([svm.SVCCV, svm.SVRCV], _best),
    svm.KernelPerceptron: lambda model: _from_sums(model.formula(), lambda f: _by_scores(model, f)),
    approximation.KernelRidge: lambda model: _prediction(_ridge_formula(model)),
    approximation.KernelRidgeClassifier: _ridge_classifier,
    approximation.KernelPCA: lambda model: _features(model.formula()),
    **dict.fromkeys([approximation.Nystroem, approximation.PivotedCholesky], _landmarks),
    approximation.RandomFourierFeatures: _fourier,
    **dict.fromkeys([linear.LinearSVC, linear.LinearSVR], _linear),
    **dict.fromkeys([auto.AutoKernelClassifier, auto.AutoKernelRegressor], _automatic),
}


def is_ours(model: object) -> bool:
    return any(base.__module__.startswith("gramian.") for base in type(model).__mro__)


def plan_for(model: Any) -> Plan:
    """Refuses a model that has no graph."""
    name = type(model).__name__
    if not (known := next((base for base in type(model).__mro__ if base in PLANS), None)):
        names = ", ".join(sorted(each.__name__ for each in PLANS))
        raise TypeError(f"{name} can't be written as ONNX. These can: {names}.")
    for method in METHODS.values():
        owner = next((base for base in type(model).__mro__ if method in vars(base)), known)
        if owner not in known.__mro__:
            raise TypeError(f"{name} has its own {method}, and ONNX can't run Python code.")
    check_is_fitted(model)
    # Random features need only their frequencies, whichever kernel they were drawn for.
    if hasattr(model, "kernel_") and known is not approximation.RandomFourierFeatures:
        check_expressible(model.kernel_)
    return PLANS[known](model)


def labels_of(model: Any) -> Any:
    return np.array([-1, 1]) if is_outlier_detector(model) else model.classes_


def of_width(model: Any, width: int) -> Any:
    """A machine from a file also takes columns beyond those that its support vectors name."""
    if not isinstance(model, svm.BaseSVM) or width <= getattr(model, "n_features_in_", width):
        return model
    parts = svm.parts_of(model)
    records = {**parts.records, "n_features_in_": width}
    wider = parts._replace(vectors=widened(parts.vectors, width), records=records)
    return svm.assemble_svm(clone(model), wider)


def _training_columns(model: Any) -> list[str] | None:
    model = getattr(model, "best_estimator_", model)
    if hasattr(model, "feature_names_in_"):
        return list(model.feature_names_in_)
    return model.column_order() if hasattr(model, "column_order") else model.kernel_.names


def write(model: Any, x: Value, names: list[str] | None) -> Results:
    """The model's results for the float64 rows x, whose columns may have names."""
    plan, wanted = plan_for(model), _training_columns(model)
    if names and wanted and names != wanted and (order := name_order(names, wanted)):
        x = x.take(order)
    keys: list[str] = []

    def batch(rows: Value) -> list[Value]:
        keys.extend(results := plan.write(rows))
        return list(results.values())

    width = max(plan.width, getattr(model, "n_features_in_", 1))
    matrices = x.in_batches(batch, batch_size(width))
    return dict(zip(keys, matrices, strict=True))
