"""A user's `FeatureKernel` that restates `Spectrum`, beside the built-in kernel."""

import statistics
import time
from collections import Counter
from typing import Any

import numba
import numpy as np

from benchmarks.measure import Run, Table
from benchmarks.strings import binding_sites
from gramian import SVC
from gramian.kernels import FeatureKernel, Spectrum


@numba.njit
def _kmers(letters: Any, k: int) -> tuple[Any, Any]:
    """Each k-mer's bytes as one number, for k up to 8, with the amount 1."""
    keys = np.zeros(max(letters.size - k + 1, 0), np.int64)
    for start in range(keys.size):
        for at in range(start, start + k):
            keys[start] = keys[start] << 8 | letters[at]
    return keys, np.ones(keys.size)


@numba.njit
def _counted_kmers(letters: Any, k: int) -> tuple[Any, Any]:
    keys, counts = _kmers(letters, k)
    keys.sort()
    size = 0
    for key in keys:
        if size and keys[size - 1] == key:
            counts[size - 1] += 1
        else:
            keys[size] = key
            size += 1
    return keys[:size], counts[:size]


class Listed(FeatureKernel):
    def __init__(self, k: int) -> None:
        self.k = k

    def features(self, sample: str) -> Any:
        return _kmers(np.frombuffer(sample.encode(), np.uint8), self.k)


class Counted(Listed):
    def features(self, sample: str) -> Any:
        return _counted_kmers(np.frombuffer(sample.encode(), np.uint8), self.k)


class InPython(Listed):
    def features(self, sample: str) -> Any:
        return Counter(sample[at : at + self.k] for at in range(len(sample) - self.k + 1))


def main(run: Run) -> None:
    name, (X, y, X_test, _) = binding_sites(run)
    table = Table(
        f"SVC on {name}, {len(X):,} sequences, with Spectrum restated as a FeatureKernel",
        *("k", "features", "fit s", "fit CPU s", "CPU time over Spectrum's", "largest difference"),
    )
    for k in (4, 8):
        models = {
            "built in": SVC(kernel=Spectrum(k, ignore="")),
            "compiled, every k-mer": SVC(kernel=Listed(k)),
            "compiled, counted": SVC(kernel=Counted(k)),
            "a Counter": SVC(kernel=InPython(k)),
        }
        scores = {key: model.fit(X, y).decision_function(X_test) for key, model in models.items()}
        walls: dict[str, list[float]] = {key: [] for key in models}
        cpus: dict[str, list[float]] = {key: [] for key in models}
        # Taking turns spreads any other load on the machine evenly.
        for key in [*models] * run.repeats:
            wall, cpu = time.perf_counter(), time.process_time()
            models[key].fit(X, y)
            walls[key].append(time.perf_counter() - wall)
            cpus[key].append(time.process_time() - cpu)
        for key in models:
            wall, cpu = statistics.median(walls[key]), statistics.median(cpus[key])
            ratio = cpu / statistics.median(cpus["built in"])
            difference = np.abs(scores[key] - scores["built in"]).max()
            table.row(k, key, wall, cpu, f"{ratio:.2f}×", f"{difference:.1e}")
