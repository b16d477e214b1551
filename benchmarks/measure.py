"""Timing, peak memory, tables and pictures."""

import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

# A call that takes longer than this many seconds is timed once.
_LONG = 5.0

Row = TypeVar("Row")


class Run(NamedTuple):
    """What the command line asked for."""

    data: Path | None
    quick: bool
    only: Sequence[str]

    @property
    def repeats(self) -> int:
        return 1 if self.quick else 5

    def wants(self, name: str) -> bool:
        return not self.only or any(word in name for word in self.only)

    def some(self, rows: Iterable[Row], count: int = 1) -> list[Row]:
        """A quick run takes only a table's first rows, unless it was told which."""
        return list(rows)[: count if self.quick and not self.only else None]

    def affords(self, name: str) -> bool:
        """Whether to run a part that is slow at any size. A quick run must ask for it by name."""
        return self.wants(name) and (bool(self.only) or not self.quick)

    def apart(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function where no other library's threads spin and no freed memory lies ready.

        A quick run can't spare the seconds that a new process takes to start.
        """
        if self.quick:
            return function(*arguments)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def median_time(call: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The median of a call's times in seconds, and its last result."""
    times: list[float] = []
    result = None
    while len(times) < repeats and max(times, default=0) < _LONG:
        result = None
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


class PeakMemory:
    """How many megabytes the process grew by at most, while the block ran."""

    def __enter__(self) -> "PeakMemory":
        self._process = psutil.Process()
        self._start = self._peak = self._process.memory_info().rss
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def _watch(self) -> None:
        while not self._done.wait(0.02):
            self._peak = max(self._peak, self._process.memory_info().rss)

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._watcher.join()
        self.megabytes = (max(self._peak, self._process.memory_info().rss) - self._start) / 2**20


class Table:
    """A Markdown table, printed as its rows come in."""

    def __init__(self, title: str, *columns: str) -> None:
        print(f"\n## {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        print("| " + " | ".join(map(_show, cells)) + " |", flush=True)


def _show(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3g}" if abs(cell) < 1000 else f"{cell:.0f}"
    return str(cell)


@contextmanager
def picture(name: str, width: float, height: float) -> Iterator[Any]:
    """A figure to draw in, which is then saved as build/NAME.png."""
    # Imported here, so that it doesn't count in the memory of a measured process.
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    yield figure
    path = Path("build") / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
    print(f"\nPlotted in {path}")


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 100 else f"{ratio:.0f}×"


def geometric_mean(ratios: Iterable[float]) -> str:
    return times(statistics.geometric_mean(ratios))
