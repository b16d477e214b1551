"""Refusing a matrix that cannot fit, before the operating system kills the process for it."""

import os
from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """The machine's or the container's memory in bytes, or infinity where neither can be read."""
    limits = [float("inf")]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_matrix_fits(n_rows: int, n_columns: int) -> None:
    size = 8 * n_rows * n_columns
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise MemoryError(
            f"A {n_rows:,} x {n_columns:,} Gram matrix needs {size / 1e9:,.1f} GB, and there are "
            f"{limit / 1e9:,.1f} GB of memory. Pass the kernel itself to an estimator, which "
            "never forms the matrix, use kernel.matvec(X, Y, V) for products with it, or "
            "compute it a block of rows at a time."
        )
