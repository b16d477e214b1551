"""Choosing the quickest way to a kernel sum that meets a tolerance."""

from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion
from gramian._runtime import Array, Resources


def product_within(
    rows: Encoding, columns: Encoding, weights: Array, tol: float, resources: Resources
) -> Array:
    """k(rows, columns) @ weights, each entry within `tol` times the sum of its |weights|."""
    return Expansion(columns, weights, tol)(rows, resources)
