"""Blocks and products of kernel values: split into tasks, run on threads, and checked."""

import math
from collections.abc import Callable

import numpy as np

from gramian._gram.encoding import Encoding, Fill
from gramian._gram.nearby import Radial, tiled_scorer
from gramian._runtime import Array, Resources

# A collapsed scorer costs about as much as this many kernel values a row.
_COLLAPSED_WIDTH = 32
# Above this cost, copying a value across the diagonal is quicker than computing it.
_MIRROR_COST = 2.0
_MIRROR_WORK = 2e7
_MIRROR_STRIPS = 16
# Fewer rows don't repay sorting the columns in space.
_FEWEST_TILED_ROWS = 256


def split_rows(
    task: Callable[[slice], None], rows: Encoding, width: int, resources: Resources
) -> None:
    (resources if rows.threaded else resources.serial()).split(task, len(rows), width, rows.cost)


def check_finite(values: Array, kernel: object) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The kernel {kernel!r} gave NaN or infinite values. If they overflowed, scale the "
            "data or choose smaller kernel parameters."
        )
    return values


def diagonal(samples: Encoding) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return check_finite(samples.diag(), samples.kernel)


def check_symmetric(matrix: Array, kernel: object) -> None:
    """Allow differences no larger than float32 arithmetic leaves."""
    tolerance = 1e-5 * max(matrix.max(), -matrix.min())
    step = 256
    for top in range(0, len(matrix), step):
        for left in range(0, top + 1, step):
            rows, columns = slice(top, top + step), slice(left, left + step)
            difference = np.abs(matrix[rows, columns] - matrix[columns, rows].T).max()
            if difference > tolerance:
                raise ValueError(
                    f"The kernel {kernel!r} is not symmetric: k(x, y) and k(y, x) differ by "
                    f"{difference:.3g} on the training data. If that is noise, use (K + K.T) / 2."
                )


def fill_checked(fill: Fill, rows: Encoding, out: Array) -> Array:
    fill(rows, out)
    return out if rows.bounded else check_finite(out, rows.kernel)


def fill_block(fill: Fill, rows: Encoding, out: Array, resources: Resources) -> Array:
    def task(part: slice) -> None:
        fill_checked(fill, rows.take(part), out[part])

    split_rows(task, rows, out.shape[1], resources)
    return out


def matrix(rows: Encoding, columns: Encoding, resources: Resources) -> Array:
    """The whole float64 matrix."""
    resources.require_matrix(len(rows), len(columns))
    out = np.empty((len(rows), len(columns)))
    if out.size == 0:
        return out
    # A user's own code is not assumed to be symmetric.
    symmetric = rows is columns and rows.trusted
    if not symmetric or rows.cost < _MIRROR_COST or out.size * rows.cost < _MIRROR_WORK:
        return fill_block(columns.index(), rows, out, resources)
    step = max(math.ceil(len(rows) / _MIRROR_STRIPS), rows.fewest_columns, 32)
    for left in range(0, len(rows), step):
        _fill_strip(rows, slice(left, left + step), out, resources)
    return out


def training_matrix(samples: Encoding, resources: Resources) -> Array:
    """The matrix of samples with themselves, which must be symmetric if a user's code made it."""
    values = matrix(samples, samples, resources)
    if values.size and not samples.trusted:
        check_symmetric(values, samples.kernel)
    return values


def _fill_strip(samples: Encoding, strip: slice, out: Array, resources: Resources) -> None:
    """Compute a strip of columns from the diagonal down, and mirror it."""
    columns, rows = samples.take(strip), samples.take(slice(strip.start, None))
    fill = columns.index()
    below, beside = out[strip.start :, strip], out[strip, strip.start :]

    def task(part: slice) -> None:
        below[part] = block = fill_checked(fill, rows.take(part), np.empty(below[part].shape))
        # The square on the diagonal is computed whole.
        first = max(part.start, len(columns))
        beside[:, first : part.stop] = block[first - part.start :].T

    split_rows(task, rows, len(columns), resources)


def negligible(samples: Encoding) -> float:
    """A `tol` for an `Expansion` whose sums are added to an intercept, which rounds off more."""
    radial = Radial.of(samples) if len(samples) else None
    return 1e-18 * radial.factor if radial else 0.0


class Expansion:
    """The functions x -> Σ_j weights[j, o] k(x, columns[j]), ready for many calls.

    A value may be off by `tol` times the sum of its |weights|. `n_rows` is for all calls together.
    """

    def __init__(
        self, columns: Encoding, weights: Array, tol: float = 0.0, n_rows: float = math.inf
    ) -> None:
        if len(weights) != len(columns):
            raise ValueError(f"There are {len(weights)} coefficients for {len(columns)} samples.")
        self.n_outputs = weights.shape[1]
        self.width = min(len(columns), _COLLAPSED_WIDTH) if columns.collapses else len(columns)
        self.score = None
        if weights.size:
            tiled = n_rows >= _FEWEST_TILED_ROWS and tiled_scorer(columns, weights, tol)
            self.score = tiled or columns.scorer(weights)

    def __call__(self, rows: Encoding, resources: Resources) -> Array:
        out = np.zeros((len(rows), self.n_outputs))
        if (score := self.score) is None:
            return out

        def task(part: slice) -> None:
            out[part] = score(rows if part.stop - part.start == len(out) else rows.take(part))

        split_rows(task, rows, self.width, resources)
        return check_finite(out, rows.kernel)
