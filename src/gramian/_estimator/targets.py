"""Validating labels, targets and weights."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from gramian._data import is_missing, with_gaps
from gramian._runtime import Array


def require_y(owner: str, y: object) -> None:
    """`owner` is the estimator's name, here as in the other checks."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")


def _column(owner: str, y: Any, n_samples: int) -> Array:
    """y as an array, with its values as they were given and none of them missing."""
    require_y(owner, y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubfU"):
        # Left to themselves, NumPy would turn a list's NaN into text, and scikit-learn a nullable
        # column's integers into floats.
        if isinstance(y, list | tuple):
            y = np.array(y, object)
        elif hasattr(y, "__array__"):
            y = np.asarray(with_gaps(y))
        y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_samples} and y has {len(y)}."
        )
    if y.dtype.kind in "OfMm":
        missing = np.fromiter(map(is_missing, y), bool) if y.dtype == object else y != y
        if missing.any():
            raise ValueError(
                f"Input y contains NaN, None or another missing value, first in row "
                f"{missing.argmax()}. Drop those rows or fill them in."
            )
    return y


def _exact(labels: Array, keep_objects: bool) -> Array:
    """Python objects in an array of their own type, where that keeps every one as it is."""
    values = labels.tolist()
    kinds = set(map(type, values))
    if all(issubclass(kind, str) for kind in kinds):
        # NumPy's text drops trailing NULs.
        return labels if keep_objects or (text := np.array(values)).tolist() != values else text
    if not all(issubclass(kind, Real | np.bool_) for kind in kinds):
        is_text = [isinstance(value, str) for value in values]
        if not any(is_text):
            return np.array(values) if kinds == {bytes} else labels
        first, other = is_text.index(True), is_text.index(False)
        raise ValueError(
            f"y mixes text with other labels: row {first} is {values[first]!r} and row {other} is "
            f"{values[other]!r}. Give them all one type."
        )
    numbers = np.array(values)
    if numbers.dtype.kind in "iub":
        return numbers
    wide = [row for row, x in enumerate(values) if isinstance(x, Integral) and abs(int(x)) > 2**53]
    if not wide:
        return numbers
    if all(0 <= value < 2**64 and value % 1 == 0 for value in values):
        return np.array(list(map(int, values)), np.uint64)
    raise ValueError(
        f"The label {values[wide[0]]} in row {wide[0]} can't be kept exactly beside the others, "
        "since no 64-bit type holds them all. Give the labels as text."
    )


def check_labels(owner: str, y: object, n_samples: int) -> Array:
    labels = _column(owner, y, n_samples)
    if labels.dtype == object:
        labels = _exact(labels, keep_objects=not isinstance(y, list | tuple))
    if labels.dtype.kind not in "iubU":
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    return labels


def check_two_classes(totals: Array) -> None:
    """Require two classes with some weight, given each one's total."""
    if (n_present := np.count_nonzero(totals)) < 2:
        qualifier = " with nonzero weight" if len(totals) > 1 else ""
        raise ValueError(f"At least two classes are needed; got {n_present} class{qualifier}.")


def check_targets(owner: str, y: object, n_samples: int) -> Array:
    targets = _column(owner, y, n_samples).astype(np.float64)
    if not np.isfinite(targets).all():
        assert_all_finite(targets, input_name="y")
    return targets


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    sample_weight = with_gaps(sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_samples} samples.")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative for sample {np.argmax(weights < 0)}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be positive.")
    return weights


def weigh_classes(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """Each class's weight. "balanced" counts samples by weight, and gives an empty class 0."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    # scikit-learn looks up a label such as "1" as an integer, so exact matches are taken first.
    if all(label in classes.tolist() for label in class_weight):
        factors = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative. Got {class_weight!r}.")
    return factors
