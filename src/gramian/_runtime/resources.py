"""The threads and memory that one call may use."""

import math
from collections.abc import Callable
from typing import NamedTuple, SupportsInt

import numpy as np

from gramian._runtime.memory import memory_limit
from gramian._runtime.threads import run_tasks, thread_count

# In nanoseconds: a task repays waking a thread, and ends soon enough for Ctrl-C.
_SHORTEST_TASK = 6e4
_LONGEST_TASK = 5e7
_TASK_ENTRIES = 1 << 21

TILE_ROWS = 48
"""A multiple of the six rows that the dense loop holds in registers."""


class _Threads:
    """A number of threads that is looked up once, by the calling thread, if any work needs it.

    Looking would add much to the time to predict one row.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs, self.count = n_jobs, 0

    def __int__(self) -> int:
        self.count = self.count or thread_count(self.n_jobs)
        return self.count


class Resources(NamedTuple):
    """Made once where a call enters the library, and passed down. Nothing below asks the machine.

    `cache_bytes` is the budget for values that could be computed again, and `memory_bytes` the
    limit past which a job is refused.
    """

    threads: SupportsInt
    cache_bytes: float
    memory_bytes: float

    @classmethod
    def of(cls, n_jobs: int | None = None, cache_size: float = 200) -> "Resources":
        """Read the parameters `n_jobs` and `cache_size`, which is in megabytes."""
        return cls(_Threads(n_jobs), float(cache_size) * 2**20, memory_limit())

    @property
    def n_threads(self) -> int:
        return int(self.threads)

    def serial(self) -> "Resources":
        return self.with_threads(1)

    def with_threads(self, n_threads: int) -> "Resources":
        return Resources(n_threads, self.cache_bytes, self.memory_bytes)

    def with_cache(self, cache_bytes: float) -> "Resources":
        return Resources(self.threads, cache_bytes, self.memory_bytes)

    def share(self, n_tasks: int) -> "Resources":
        """The threads for each of so many tasks that run at once.

        The cache stays whole, since a result may depend on its size and must not on the threads.
        """
        return self.with_threads(max(self.n_threads // max(n_tasks, 1), 1))

    def run(self, task: Callable[[int], None], n_tasks: int) -> None:
        """Call `task(0)` ... `task(n_tasks - 1)`. A task that runs tasks takes a `share`."""
        run_tasks(task, n_tasks, self.n_threads if n_tasks > 1 else 1)

    def split(
        self,
        task: Callable[[slice], None],
        size: int,
        width: int,
        cost: float,
        multiple: int = TILE_ROWS,
    ) -> None:
        """Call `task` on slices of `size` rows, each of `width` entries at `cost` nanoseconds."""
        row_time = max(width, 1) * cost
        step = max(int(min(_LONGEST_TASK / row_time, _TASK_ENTRIES / max(width, 1))), 1)
        n_threads = self.n_threads if size * row_time >= 2 * _SHORTEST_TASK else 1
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

    def require(self, n_bytes: float, what: str, advice: str) -> None:
        """Refuse what cannot fit, before the operating system kills the process for it."""
        if n_bytes > self.memory_bytes:
            raise MemoryError(
                f"{what} needs {n_bytes / 1e9:,.1f} GB, and there are "
                f"{self.memory_bytes / 1e9:,.1f} GB of memory. {advice}"
            )

    def require_matrix(self, n_rows: int, n_columns: int) -> None:
        self.require(
            8 * n_rows * n_columns,
            f"A {n_rows:,} x {n_columns:,} Gram matrix",
            "Pass the kernel itself to an estimator, which never forms the matrix, use "
            "kernel.matvec(X, Y, V) for products with it, or compute it a block of rows at a time.",
        )


SERIAL = Resources(1, 0.0, math.inf)
"""For work of a fixed, small size, and for work inside a task."""
