"""Sums of products in twice the working precision (Ogita, Rump and Oishi's Dot2).

On unscaled data, a linear machine's weights are what is left when terms 10¹⁵ times their size have
cancelled, and a plain sum would keep none of their digits.
"""

from typing import Any

import numpy as np

from gramian._arrays import simd
from gramian._runtime import Array, helper, jit


@helper
def add_product(total: Any, error: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Add a b to `total`, and what that rounds away to `error`. Takes numbers or vectors."""
    product = a * b
    new = total + product
    added = new - total
    lost = (total - (new - added)) + (product - added)
    return new, error + (lost + simd.fma(a, b, 0.0 - product))


def weighted_sums(weights: Array, rows: Array) -> Array:
    """`weights.T @ rows`, right to the last digit unless 16 digits cancel."""
    totals, errors = np.zeros((2, weights.shape[1], rows.shape[1]))
    weights, rows = (np.require(each, np.float64, "CWA") for each in (weights, rows))
    add_weighted_rows(weights, rows, np.arange(len(rows)), totals, errors)
    return totals + errors


@jit
def add_weighted_rows(
    weights: Array, rows: Array, ids: Array, totals: Array, errors: Array
) -> None:
    """Add `weights.T @ rows[ids]` to the sum of `totals` and `errors`."""
    width = rows.shape[1]
    whole = width - width % simd.DOUBLE_LANES
    for i in range(ids.size):
        for output in range(weights.shape[1]):
            weight = weights[i, output]
            if weight == 0:
                continue
            for k in range(0, whole, simd.DOUBLE_LANES):
                at, values = output * width + k, simd.load(rows, ids[i] * width + k)
                sums, lost = add_product(
                    simd.load(totals, at), simd.load(errors, at), values, weight
                )
                simd.store(totals, at, sums)
                simd.store(errors, at, lost)
            for k in range(whole, width):
                totals[output, k], errors[output, k] = add_product(
                    totals[output, k], errors[output, k], rows[ids[i], k], weight
                )
