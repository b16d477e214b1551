"""The first step of the classifier's fits: from content and labels to what the solvers take."""

from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import sparse_rows
from gramian._estimator import check_two_classes, check_weights, weigh_classes
from gramian._runtime import Array, Resources
from gramian._solvers.linear import Examples, Loss
from gramian.hashing._classes import code_bits, count_machines
from gramian.hashing._content import Content
from gramian.hashing._hashing import Hashing

# The stiffness of a weight is a sum of squares in float32.
_LARGEST_FEATURE = 1e15


class Learning(NamedTuple):
    """The classifier's parameters that may change from batch to batch."""

    C: float
    loss: str
    fit_intercept: bool
    class_weight: object
    tol: float
    max_iter: int

    @classmethod
    def of(cls, model: object) -> Self:
        return cls._make(getattr(model, name) for name in cls._fields)


class Design(NamedTuple):
    """What the first fit fixes. `constant` is the feature that the intercept is a weight of."""

    hashing: Hashing
    classes: Array
    class_weights: Array
    constant: float

    @classmethod
    def of(cls, hashing: Hashing, content: Content, classes: Array) -> Self:
        if count_machines(len(classes)) > 1 << hashing.n_bits:
            raise ValueError(f"n_bits={hashing.n_bits} is too few for {len(classes)} classes.")
        # A stream's intercept must move as readily as the weights, whatever the features' unit.
        constant = content.unit if len(classes) == 2 else 1.0
        return cls(hashing, classes, np.ones(len(classes)), constant)


class Batch(NamedTuple):
    """`weights` are the samples' own, without their classes', which must not bias probabilities.

    `tasks` has the keys of the samples that count, and `present` marks the classes that have any.
    """

    learning: Learning
    design: Design
    examples: Examples
    weights: Array
    tasks: Array
    present: Array


def prepare(
    learning: Learning,
    design: Design,
    content: Content,
    labels: Array,
    sample_weight: object,
    resources: Resources,
    *,
    whole: bool,
) -> Batch:
    """Unless these are the `whole` data, one class is enough and "balanced" weights stay."""
    hashing, classes, class_weights, constant = design
    given = check_weights(sample_weight, len(labels))
    codes = _codes(labels, classes)
    if whole or not isinstance(learning.class_weight, str):
        class_weights = weigh_classes(learning.class_weight, classes, codes, given)
    weights = given * class_weights[codes]
    present = np.bincount(codes, weights, len(classes)) > 0
    if whole:
        check_two_classes(present)

    bits = code_bits(hashing.n_bits, count_machines(len(classes)))
    arrays = hashing.csr_arrays(content, bits, resources)
    rows = sparse_rows(*arrays, 1 << bits, constant * bool(learning.fit_intercept))
    if content.largest * max(hashing.task_weight, 1) > _LARGEST_FEATURE:
        raise ValueError(f"X has features larger than {_LARGEST_FEATURE:g}. Scale them.")
    examples = Examples(rows, codes, float(learning.C) * weights, Loss.named(learning.loss))
    design, counts = design._replace(class_weights=class_weights), weights > 0
    return Batch(learning, design, examples, given * counts, content.tasks[counts], present)


def _codes(labels: Array, classes: Array) -> Array:
    distinct, codes = np.unique(labels, return_inverse=True)
    numbers = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct.tolist() if label not in numbers]:
        raise ValueError(f"y has the labels {unknown}, which are not in {classes!r}.")
    return np.array([numbers[label] for label in distinct.tolist()])[codes]
