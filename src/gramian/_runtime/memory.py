"""Refusing a matrix that cannot fit, before the operating system kills the process for it."""

import math
from functools import cache

import proclimits

_ALWAYS_FITS = 1 << 26


@cache
def memory_limit() -> float:
    """The tightest limit on this process's memory in bytes: a job's, a container's or the RAM."""
    budget = proclimits.get_memory_budget()
    return budget.limit if budget else proclimits.get_machine_memory_bytes() or math.inf


def check_matrix_fits(n_rows: int, n_columns: int) -> None:
    size = 8 * n_rows * n_columns
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise MemoryError(
            f"A {n_rows:,} x {n_columns:,} Gram matrix needs {size / 1e9:,.1f} GB, and there are "
            f"{limit / 1e9:,.1f} GB of memory. Pass the kernel itself to an estimator, which "
            "never forms the matrix, use kernel.matvec(X, Y, V) for products with it, or "
            "compute it a block of rows at a time."
        )
