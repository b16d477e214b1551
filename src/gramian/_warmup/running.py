"""Running the parts side by side, and saying what that did."""

import gc
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding
import numba

from gramian._runtime import MachineCode, Resources
from gramian._warmup import objects, predictors, vectors

# The longest come first, so that the processes end together.
PARTS: dict[str, Callable[[], None]] = {
    "svm": vectors.svm,
    "strings": objects.strings,
    "large": vectors.large,
    "structured": predictors.structured,
    "ridge": vectors.ridge,
    "linear": predictors.linear,
    "density": vectors.density,
    "graphs": objects.graphs,
    "tables": vectors.tables,
    "lattices": objects.lattices,
    "molecules": vectors.molecules,
    "trees": objects.trees,
    "files": predictors.files,
}
# Each process holds the compiler, which is some hundreds of megabytes.
_PROCESS_BYTES = 2**30


class Outcome(NamedTuple):
    name: str
    seconds: float
    loaded: set[Path]
    saved: set[Path]
    lost: set[str]


def _run(name: str) -> Outcome:
    records = MachineCode.loaded, MachineCode.saved, MachineCode.lost
    for record in records:
        record.clear()
    # The compiler makes so many objects that collecting them often would take a tenth of the time.
    gc.set_threshold(50_000)
    start = time.perf_counter()
    # The jobs are made to reach code, not to give good models.
    with warnings.catch_warnings(action="ignore"):
        PARTS[name]()
    return Outcome(name, time.perf_counter() - start, *records)


def compile_parts(names: Sequence[str], n_jobs: int | None) -> str | None:
    """Print what is done, and return the reason if the cache could not be filled."""
    if numba.config.DISABLE_JIT:
        return "NUMBA_DISABLE_JIT is set, so nothing would be compiled."
    if MachineCode(_run).cache_path is None:
        return "there is no folder to write to. Set NUMBA_CACHE_DIR to one."
    resources, start = Resources.of(n_jobs), time.perf_counter()
    n_processes = int(min(len(names), resources.n_threads, resources.memory_bytes / _PROCESS_BYTES))
    processor = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    print(f"Compiling for the processor {processor}: {', '.join(names)}", flush=True)
    loaded, saved, lost = set(), set(), set()
    pool = ProcessPoolExecutor(max(n_processes, 1), multiprocessing.get_context("spawn"))
    try:
        for future in as_completed([pool.submit(_run, name) for name in names]):
            done = future.result()
            count = len(done.saved) + len(done.lost)
            print(f"  {done.name:12}{count:4} loops compiled in {done.seconds:.0f} s", flush=True)
            loaded |= done.loaded
            saved |= done.saved
            lost |= done.lost
    finally:
        pool.shutdown(cancel_futures=True)
    if files := loaded | saved:
        megabytes = sum(path.stat().st_size for path in files) / 1e6
        print(
            f"Compiled {len(saved)} loops in {time.perf_counter() - start:.0f} s, and found "
            f"{len(loaded - saved)} already in the cache. They take {megabytes:.1f} MB under "
            f"{os.path.commonpath([path.parent for path in files])}."
        )
    if lost:
        return f"{len(lost)} loops could not be written, such as {min(lost)}. Is the disk full?"
    return None
