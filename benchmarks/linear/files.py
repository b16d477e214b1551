"""Parsing, and training on a large file in the time that scikit-learn takes to load it."""

import gzip
import time
from functools import partial
from pathlib import Path

import psutil
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.linear.generated import write_documents
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import LinearSVC
from gramian.io import read_svmlight


def parse(run: Run, folder: Path) -> None:
    paths = {"6 digits": folder / "short.svm", "16 digits": folder / "long.svm"}
    write_documents(paths["6 digits"], 2 if run.quick else 20, 100_000)
    X, y = read_svmlight(paths["6 digits"])
    dump_svmlight_file(X[:12_000] / 3, y[:12_000], str(paths["16 digits"]))
    if run.data and not run.quick:
        paths |= {"a9a": folder / "a9a", "a9a.gz": run.data / "a9a/a9a.gz"}
        paths["a9a"].write_bytes(gzip.decompress(paths["a9a.gz"].read_bytes()))
    table = Table("read_svmlight", "file", "gramian (MB/s)", "scikit-learn (MB/s)", "ratio")
    for name, path in paths.items():
        size = paths[name.removesuffix(".gz")].stat().st_size / 1e6
        ours, (X, y) = median_time(partial(read_svmlight, path), run.repeats)
        theirs, expected = median_time(partial(load_svmlight_file, path), min(run.repeats, 3))
        assert (expected[0] != X).nnz == 0
        assert (y == expected[1]).all()
        table.row(name, size / ours, size / theirs, times(theirs / ours))


def warm_up(folder: Path) -> None:
    write_documents(folder / "small.svm", 0.5, 100)
    LinearSVC(loss="hinge", C=100, tol=1e-2, cache_size=0.3).fit_stream(folder / "small.svm")


def _measure(path: Path, settings: dict | None) -> tuple[float, float, str, str]:
    """Train, or without settings load. The memory is that of the whole process."""
    LinearSVC(tol=0.5, cache_size=0.3).fit_stream(path.with_name("small.svm"))
    before, start = psutil.Process().memory_info().rss / 2**20, time.perf_counter()
    with PeakMemory() as peak:
        if settings is None:
            load_svmlight_file(path)
            result = "", ""
        else:
            model = LinearSVC(C=1, tol=1e-3, **settings).fit_stream(path)
            result = str(model.n_iter_), f"{model.duality_gap_:.1e}"
    return time.perf_counter() - start, before + peak.megabytes, *result


def large(run: Run, folder: Path) -> None:
    megabytes, path = (10 if run.quick else 2000), folder / "large.svm"
    n_rows = write_documents(path, megabytes, 100 * megabytes)
    warm_up(folder)
    table = Table(
        f"A file of {path.stat().st_size / 1e6:,.0f} MB: {n_rows:,} rows, {100 * megabytes:,} "
        f"features, 2% label noise; C=1, cache_size={megabytes // 10}",
        *("task", "time (s)", "peak memory (MB)", "passes", "gap"),
    )
    for loss in ("hinge",) if run.quick else ("hinge", "squared_hinge"):
        settings = {"loss": loss, "cache_size": megabytes / 10}
        table.row(f"fit_stream, {loss}", *run.apart(_measure, path, settings))
    table.row("load_svmlight_file alone", *run.apart(_measure, path, None))
    path.unlink()
