"""Running a graph in onnxruntime, where that is installed, to compare it with its model."""

import importlib
import warnings
from copy import copy
from typing import Any

import numpy as np

from gramian._base import warn
from gramian._data import Samples, count, take
from gramian._runtime import Array
from gramian.export._onnx._models import METHODS, is_ours

# Of the largest value. Ill-conditioned coefficients magnify the two sides' rounding this much.
_TOLERANCE = 1e-4
# What is left of terms near 1 that cancel.
_NOISE = 1e-12
# Some steps run in float32.
_TIE = 1e-6
_PROBES = 100
_SILENT = 4


def session_for(proto: Any) -> Any:
    """None without onnxruntime."""
    try:
        runtime = importlib.import_module("onnxruntime")
    except ImportError:
        return None
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _SILENT
    return runtime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])


def _largest(values: Array) -> float:
    return np.abs(values[np.isfinite(values)]).max(initial=0)


def _usual_size(model: Any, name: str) -> float:
    """Of an output on the model's own vectors, since on a row or two it may happen to vanish."""
    own = getattr(model, "support_vectors_", getattr(model, "X_fit_", []))
    if not is_ours(model) or not count(own):
        return 0.0
    with warnings.catch_warnings():
        # The vectors may have lost their columns' names.
        warnings.simplefilter("ignore")
        return _largest(np.asarray(getattr(model, METHODS[name])(take(own, slice(0, _PROBES)))))


def _tied(steps: list[Any], sample: Samples) -> Array:
    """Which rows lie so near a class boundary that rounding picks their side."""
    model, tied = steps[-1], np.zeros(count(sample), bool)
    method = "decision_function" if hasattr(model, "decision_function") else "predict_proba"
    if not hasattr(model, method):
        return tied
    for step in steps[:-1]:
        sample = step.transform(sample)
    scores = np.asarray(getattr(model, method)(sample))
    if scores.ndim == 1:
        gaps = scores[:, None] - np.append(0, getattr(model, "prob_density_marks_", []))
    else:
        gaps = np.diff(np.sort(scores)[:, -2:])
        if hasattr(model, "decision_function_shape"):
            pairs = copy(model).set_params(decision_function_shape="ovo").decision_function(sample)
            gaps = np.hstack([pairs, gaps]) if model.break_ties else pairs
    return np.abs(gaps).min(axis=1) <= _TIE * max(_largest(scores), 1)


def compare(
    proto: Any, rows: Array, expected: dict[str, Array], steps: list[Any], sample: Samples
) -> None:
    """Refuse a graph that doesn't give what is expected. `sample` is `rows` for the model."""
    if (session := session_for(proto)) is None:
        return
    results, doubts = session.run(list(expected), {"X": rows}), []
    for (name, wanted), found in zip(expected.items(), results, strict=True):
        same = found == wanted
        if name != "label":
            same = np.isclose(found, wanted, 0, _TOLERANCE * _largest(wanted) + _NOISE, True)
            if not same.all():
                same |= np.isclose(found, wanted, 0, _TOLERANCE * _usual_size(steps[-1], name))
        if not (wrong := ~same.reshape(len(rows), -1).all(axis=1)).any():
            continue
        unexplained = wrong & ~_tied(steps, sample) if "label" in expected else wrong
        row = (unexplained if unexplained.any() else wrong).argmax()
        doubts.append(
            f"The graph's output {name!r} differs from the model's on {wrong.sum()} of "
            f"{len(rows)} rows of X_sample. Row {row} has {found[row]} for {wanted[row]}."
        )
        if unexplained.any():
            raise ValueError(
                f"{doubts[-1]} Either a step computes something that its graph doesn't, or the "
                "model magnifies rounding errors: then scale the features, or regularise more."
            )
    if doubts:
        warn(f"{doubts[0]} They lie on a class boundary, where rounding picks the side.")
