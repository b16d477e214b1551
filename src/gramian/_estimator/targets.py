"""Validating labels, targets and weights."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from gramian._core.jit import Array


def _column(estimator: object, y: Any, n_samples: int) -> Array:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubfU"):
        y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_samples} and y has {len(y)}."
        )
    return y


def check_labels(estimator: object, y: Any, n_samples: int) -> Array:
    labels = _column(estimator, y, n_samples)
    if labels.dtype.kind not in "iubU":
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
    return labels


def check_two_classes(totals: Array) -> None:
    """Require two classes with some weight, given each one's total."""
    if (n_present := np.count_nonzero(totals)) < 2:
        qualifier = " with nonzero weight" if len(totals) > 1 else ""
        raise ValueError(f"At least two classes are needed; got {n_present} class{qualifier}.")


def check_targets(estimator: object, y: Any, n_samples: int) -> Array:
    targets = _column(estimator, y, n_samples).astype(np.float64)
    assert_all_finite(targets, input_name="y")
    return targets


def check_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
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
