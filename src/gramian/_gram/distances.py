"""Distances in a kernel's feature space."""

from dataclasses import replace

from gramian._gram import evaluate
from gramian._gram.combined import WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.loops import Form, Squared
from gramian._gram.vectors import Vectors
from gramian._runtime import Array, Resources


def _has_linear_term(samples: Encoding) -> bool:
    if isinstance(samples, WeightedSum):
        return any(map(_has_linear_term, samples.parts))
    return isinstance(samples, Vectors) and bool(samples.slope)


def squared_distances(rows: Encoding, columns: Encoding, resources: Resources) -> Array:
    """k(x, x) + k(y, y) − 2 k(x, y), which rounding may leave a little below 0."""
    if (
        isinstance(rows, WeightedSum)
        and isinstance(columns, WeightedSum)
        and _has_linear_term(rows)
    ):
        terms = zip(rows.factors, rows.parts, columns.parts, strict=True)
        factor, left_part, right_part = next(terms)
        out = squared_distances(left_part, right_part, resources)
        out *= factor
        for factor, left_part, right_part in terms:
            out += factor * squared_distances(left_part, right_part, resources)
        return out
    if isinstance(rows, Vectors) and isinstance(columns, Vectors) and (slope := rows.slope):
        # Far from the origin the three terms would cancel, so subtract the coordinates instead.
        form = Form(Squared())
        out = evaluate.matrix(replace(rows, form=form), replace(columns, form=form), resources)
        out *= slope
        return out
    out = evaluate.matrix(rows, columns, resources)
    if rows is columns:
        left = right = out.diagonal().copy()
    else:
        left, right = evaluate.diagonal(rows), evaluate.diagonal(columns)
    out *= -2
    for row, own in zip(out, left, strict=True):
        row += own + right
    return out
