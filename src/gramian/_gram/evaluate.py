"""Blocks and products of kernel values: split into tasks, run on threads, and checked."""

import math
from collections.abc import Callable

import numpy as np

from gramian._gram.encoding import Encoding, Fill
from gramian._gram.tiles import TILE_ROWS
from gramian._runtime import Array, check_matrix_fits, run_tasks, thread_count

# In nanoseconds: a task repays waking a thread, and ends soon enough for Ctrl-C.
_SHORTEST_TASK = 6e4
_LONGEST_TASK = 5e7
_TASK_ENTRIES = 1 << 21
# A collapsed scorer costs about as much as this many kernel values a row.
_COLLAPSED_WIDTH = 32
# Above this cost, copying a value across the diagonal is quicker than computing it.
_MIRROR_COST = 2.0
_MIRROR_WORK = 2e7
_MIRROR_STRIPS = 16


def split(
    task: Callable[[slice], None],
    size: int,
    width: int,
    cost: float,
    n_jobs: int | None,
    multiple: int = TILE_ROWS,
) -> None:
    """Call `task` on slices of `size` rows, each of `width` entries at `cost` nanoseconds."""
    row_time = max(width, 1) * cost
    step = max(int(min(_LONGEST_TASK / row_time, _TASK_ENTRIES / max(width, 1))), 1)
    n_threads = 1
    if size * row_time >= 2 * _SHORTEST_TASK:
        n_threads = thread_count(n_jobs)
    if n_threads > 1:
        # A second task for each thread evens out their finishing times.
        n_tasks = min(2 * n_threads, int(size * row_time / _SHORTEST_TASK))
        step = min(step, math.ceil(size / n_tasks))
    if multiple < step < size:
        step = -(-step // multiple) * multiple

    def run(number: int) -> None:
        # `check_finite` has more to say about an overflow than NumPy's warning does.
        with np.errstate(over="ignore", invalid="ignore"):
            task(slice(number * step, min((number + 1) * step, size)))

    run_tasks(run, -(-size // step), n_threads)


def split_rows(
    task: Callable[[slice], None], rows: Encoding, width: int, n_jobs: int | None
) -> None:
    split(task, len(rows), width, rows.cost, n_jobs if rows.threaded else 1)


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


def fill_block(fill: Fill, rows: Encoding, out: Array, n_jobs: int | None) -> Array:
    def task(part: slice) -> None:
        fill_checked(fill, rows.take(part), out[part])

    split_rows(task, rows, out.shape[1], n_jobs)
    return out


def matrix(rows: Encoding, columns: Encoding, n_jobs: int | None = None) -> Array:
    """The whole float64 matrix."""
    check_matrix_fits(len(rows), len(columns))
    out = np.empty((len(rows), len(columns)))
    if out.size == 0:
        return out
    # A user's own code is not assumed to be symmetric.
    symmetric = rows is columns and rows.threaded
    if not symmetric or rows.cost < _MIRROR_COST or out.size * rows.cost < _MIRROR_WORK:
        return fill_block(columns.index(), rows, out, n_jobs)
    step = max(math.ceil(len(rows) / _MIRROR_STRIPS), 32)
    for left in range(0, len(rows), step):
        _fill_strip(rows, slice(left, left + step), out, n_jobs)
    return out


def training_matrix(samples: Encoding, n_jobs: int | None) -> Array:
    """The matrix of samples with themselves, which must be symmetric if a user's code made it."""
    values = matrix(samples, samples, n_jobs)
    if values.size and not samples.threaded:
        check_symmetric(values, samples.kernel)
    return values


def _fill_strip(samples: Encoding, strip: slice, out: Array, n_jobs: int | None) -> None:
    """Compute a strip of columns from the diagonal down, and mirror it."""
    columns, rows = samples.take(strip), samples.take(slice(strip.start, None))
    fill = columns.index()
    below, beside = out[strip.start :, strip], out[strip, strip.start :]

    def task(part: slice) -> None:
        below[part] = block = fill_checked(fill, rows.take(part), np.empty(below[part].shape))
        # The square on the diagonal is computed whole.
        first = max(part.start, len(columns))
        beside[:, first : part.stop] = block[first - part.start :].T

    split_rows(task, rows, len(columns), n_jobs)


class Expansion:
    """The functions x -> Σ_j weights[j, o] k(x, columns[j]), ready for many calls."""

    def __init__(self, columns: Encoding, weights: Array) -> None:
        if len(weights) != len(columns):
            raise ValueError(f"There are {len(weights)} coefficients for {len(columns)} samples.")
        self.n_outputs = weights.shape[1]
        self.width = min(len(columns), _COLLAPSED_WIDTH) if columns.collapses else len(columns)
        self.score = columns.scorer(weights) if weights.size else None

    def __call__(self, rows: Encoding, n_jobs: int | None = None) -> Array:
        out = np.zeros((len(rows), self.n_outputs))
        if (score := self.score) is None:
            return out

        def task(part: slice) -> None:
            out[part] = score(rows if part.stop - part.start == len(out) else rows.take(part))

        split_rows(task, rows, self.width, n_jobs)
        return check_finite(out, rows.kernel)
