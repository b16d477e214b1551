"""The support samples that contribute most to a decision value."""

from typing import Any

import numpy as np

from gramian._base import POSITIVE_COUNT
from gramian._data import Samples
from gramian._gram import fill_checked, split_rows
from gramian._runtime import Array
from gramian.inspection._model import Sums, last_step


def top_support(model: Any, X: Samples, *, n: int = 5) -> tuple[Array, Array]:
    """Find the training samples that contribute most to each decision value, under any kernel.

    Support sample j contributes its coefficient times k(x, x_j), and all of them together give the
    decision value less `intercept_`. It costs a kernel value for each sample and support sample,
    in bounded memory.

    Parameters
    ----------
    model, X
        As in `explain`.
    n : int, default=5
        How many to return, if the model has as many.

    Returns
    -------
    positions : ndarray of shape (n_samples, n) or (n_samples, n, n_outputs)
        Their positions in the training set, with the largest contribution of either sign first.
        The outputs are as in `explain`. If one has fewer than n support samples, −1 fills it up.
    contributions : ndarray of the same shape

    Examples
    --------
    >>> from gramian import SVC, top_support
    >>> model = SVC(gamma=1.0).fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> positions, contributions = top_support(model, [[4.2], [0.1]], n=2)
    >>> positions
    array([[2, 3],
           [0, 1]])
    >>> contributions.round(1)
    array([[ 0.7,  0.4],
           [-0.7, -0.3]])
    """
    if not POSITIVE_COUNT.accepts(n):
        raise ValueError(f"n must be a positive whole number. Got {n!r}.")
    sums = Sums.of(*last_step(model, X), "top_support")
    rows, kept = sums.rows.encoding, sums.kept
    shape = len(rows), min(int(n), len(kept.encoding)), sums.n_outputs
    sums.resources.require(16 * np.prod(shape, dtype=float), "The result", "Choose a smaller n.")
    positions, contributions = np.full(shape, -1), np.zeros(shape)
    if positions.size:
        if "index" not in kept.built:
            kept.built["index"] = kept.encoding.index(), _members(sums)
        fill, members = kept.built["index"]

        def task(part: slice) -> None:
            block = np.empty((part.stop - part.start, len(kept.encoding)))
            fill_checked(fill, rows.take(part), block)
            for output, (ids, coefficients) in enumerate(members):
                terms = block[:, ids] * coefficients
                best = _largest(np.abs(terms), size := min(shape[1], len(ids)))
                positions[part, :size, output] = kept.support.positions[ids[best]]
                contributions[part, :size, output] = np.take_along_axis(terms, best, 1)

        split_rows(task, rows, len(kept.encoding), sums.resources)
    return (
        (positions[..., 0], contributions[..., 0]) if sums.is_vector else (positions, contributions)
    )


def _members(sums: Sums) -> list[tuple[Array, Array]]:
    """For each output, the kept samples that have a coefficient in it, and those coefficients."""
    pieces = [[(np.empty(0, np.intp), np.empty(0))] for _ in range(sums.n_outputs)]
    for ids, weights, outputs in sums.blocks:
        for output, own in zip(np.arange(sums.n_outputs)[outputs], weights.T, strict=True):
            pieces[output].append((np.flatnonzero(own) + (ids.start or 0), own[own != 0]))
    return [
        (np.concatenate([ids for ids, _ in own]), np.concatenate([values for _, values in own]))
        for own in pieces
    ]


def _largest(sizes: Array, n: int) -> Array:
    """The columns of each row's n largest, from the largest down."""
    if n == sizes.shape[1]:
        return np.argsort(-sizes, axis=1, kind="stable")
    chosen = np.sort(np.argpartition(-sizes, n, axis=1)[:, :n], axis=1)
    return np.take_along_axis(chosen, _largest(np.take_along_axis(sizes, chosen, 1), n), 1)
