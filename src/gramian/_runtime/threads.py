"""How many threads to use, and running tasks on them."""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

# The pool starts a thread only when a task finds none idle.
_MAX_THREADS = 512


class _Cancelled(BaseException):
    """Unwinds a task after another task of its batch has failed."""


class _Local(threading.local):
    """In a task: the failures of its batch and of those around it, and its share of the threads."""

    batches: tuple[list[BaseException], ...] = ()
    share = _MAX_THREADS


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="gramian")


_local = _Local()
_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool's records but none of its threads.
    os.register_at_fork(after_in_child=_new_pool)


@cache
def _machine() -> tuple[int, list[Any]]:
    return joblib.cpu_count(), ThreadpoolController().lib_controllers


def thread_count(n_jobs: int | None = None) -> int:
    """Turn `n_jobs` into a number of threads.

    None means every core that the process may use, within the limits of `OMP_NUM_THREADS`,
    threadpoolctl and an enclosing joblib loop. Negative values count back from all cores.
    """
    cores, libraries = _machine()
    if n_jobs is not None:
        return min(n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1), _local.share)
    limits = [cores, _local.share, *(library.num_threads or cores for library in libraries)]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if told := requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    # joblib gives its worker processes their share of the cores through OMP_NUM_THREADS, but tells
    # its worker threads nothing, not even how many they are.
    in_thread = threading.current_thread() is not threading.main_thread()
    if (in_thread or not told) and joblib.parallel.get_active_backend()[0].nesting_level:
        limits.append(1)
    return min(limits)


def stop_if_cancelled() -> None:
    """Let a long task end early once its batch has failed or was interrupted."""
    if any(_local.batches):
        raise _Cancelled


def run_tasks(task: Callable[[int], None], n_tasks: int, n_threads: int) -> None:
    """Call `task(0)` ... `task(n_tasks - 1)` on up to `n_threads` threads, this one included.

    The first exception, Ctrl-C too, is raised here once every thread has stopped. Tasks that
    run tasks of their own share the threads.
    """
    n_threads = min(n_threads, _local.share)
    if (n_workers := min(n_tasks, n_threads)) <= 1:
        for number in range(n_tasks):
            stop_if_cancelled()
            task(number)
        return

    numbers = itertools.count()
    failures: list[BaseException] = []
    batches = (*_local.batches, failures)

    def work() -> None:
        outer = _local.batches, _local.share
        try:
            _local.batches, _local.share = batches, n_threads // n_workers
            while (number := next(numbers)) < n_tasks:
                stop_if_cancelled()
                task(number)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _local.batches, _local.share = outer

    futures = []
    try:
        for _ in range(n_workers - 1):
            futures.append(_pool.submit(work))
        work()
        wait([future for future in futures if not future.cancel()])
    except BaseException as interruption:
        failures.append(interruption)
        wait([future for future in futures if not future.cancel()])
    if failures:
        raise failures[0]
