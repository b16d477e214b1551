"""Running one benchmark, or a quick pass over many."""

import gc
import importlib
import io
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import redirect_stdout

from benchmarks.measure import Run


def run_one(name: str, run: Run) -> None:
    module = importlib.import_module(f"benchmarks.{name.replace('-', '_')}")
    start = time.perf_counter()
    module.main(run)
    print(f"\n{name} took {time.perf_counter() - start:.0f} s.")


def _report(name: str, run: Run) -> str:
    # The compiler makes so many objects that collecting them often would take a tenth of the time.
    gc.set_threshold(50_000)
    with redirect_stdout(io.StringIO()) as output:
        run_one(name, run)
    return output.getvalue()


def run_two_at_a_time(names: Iterable[str], run: Run) -> None:
    """A quick run after installing mostly compiles, which takes one core in each process.

    The processes work from the two ends of the list, so that they seldom compile the same loop.
    """
    waiting = deque(names)

    def work(take: Callable[[], str]) -> None:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            while True:
                try:
                    name = take()
                except IndexError:
                    return
                print(process.submit(_report, name, run).result(), end="", flush=True)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [waiting.popleft, waiting.pop]))
