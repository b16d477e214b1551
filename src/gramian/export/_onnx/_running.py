"""Running a graph in onnxruntime, where that is installed, to compare it with its model."""

import importlib
from typing import Any

import numpy as np

from gramian._base import warn
from gramian._runtime import Array

# Of the largest value. Ill-conditioned coefficients magnify the two sides' rounding this much.
_TOLERANCE = 1e-4
# What is left of terms near 1 that cancel.
_NOISE = 1e-12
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


def compare(proto: Any, rows: Array, expected: dict[str, Array]) -> None:
    if (session := session_for(proto)) is None:
        return
    results = session.run(list(expected), {"X": rows})
    for (name, wanted), found in zip(expected.items(), results, strict=True):
        if name == "label":
            same = found == wanted
        else:
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            same = np.isclose(found, wanted, 0, _TOLERANCE * largest + _NOISE, equal_nan=True)
        if len(wrong := np.flatnonzero(~same.reshape(len(rows), -1).all(axis=1))):
            warn(
                f"The graph's output {name!r} differs from the model's on {len(wrong)} of "
                f"{len(rows)} rows of X_sample. Row {wrong[0]} has {found[wrong[0]]} for "
                f"{wanted[wrong[0]]}. Rounding explains that only for rows on a class boundary, "
                "or for a model with almost no regularisation."
            )
            return
