"""Gapped k-mer machines, beside the released version and LS-GKM.

LS-GKM's programs are looked for in the folder that $LSGKM names, or else on PATH. It takes eight
minutes on all of ZZZ3, so it gets an eighth, unless `--only whole` is given.
"""

import os
import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import compress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from benchmarks.release import import_from, released_source

COLUMNS = ("fit s", "score s", "peer fit s", "peer score s")
QUALITY = ("fit MB", "test AUC", "largest difference")


class Case(NamedTuple):
    """Every `step`-th sample of a set, a kernel, and the same kernel in LS-GKM's options."""

    data: str
    step: int
    kernel: str
    parameters: dict[str, Any]
    options: str = ""

    @property
    def name(self) -> str:
        return self.data if self.step == 1 else f"1/{self.step} of {self.data}"


class Result(NamedTuple):
    fit: float
    score: float
    values: np.ndarray
    memory: float = 0.0


AGAINST_RELEASE = [
    Case("ZZZ3", 1, "GappedKmer", {"k": 10, "m": 4}),
    Case("nfe2", 1, "GappedKmer", {"k": 11, "m": 4, "reverse_complement": True}),
    Case("CTCF", 1, "GappedKmer", {"k": 13, "m": 7}),
    Case("scop", 1, "GappedKmer", {"k": 8, "m": 4}),
]
AGAINST_LSGKM = [
    Case("nfe2", 1, "GKM", {}, "-t 2"),
    Case("ZZZ3", 8, "GappedKmer", {"k": 10, "m": 4}, "-t 0 -l 10 -k 6 -d 4 -R"),
    Case("nfe2", 2, "GKM", {"half_life": 50}, "-t 4"),
]


def _read(run: Run, name: str) -> Split:
    # Imported here, so that the release's process is free to import its own.
    from benchmarks.strings import DNA, PROTEIN, with_motif
    from gramian.io import read_fasta

    if not run.data:
        count, length = {"ZZZ3": (10_000, 200), "nfe2": (1300, 230)}.get(name, (2000, 100))
        return with_motif(100 if run.quick else count, length, PROTEIN if name == "scop" else DNA)
    parts: list[Any] = []
    for part in ("train", "test"):
        if name == "nfe2":
            stem = "tr" if part == "train" else part
            yes, no = (read_fasta(run.data / f"nfe2/nfe2.{n}{stem}.fa.gz")[0] for n in ("", "neg."))
            parts += [yes + no, np.repeat([1, 0], [len(yes), len(no)])]
        else:
            stem = "scop/1.1" if name == "scop" else f"tf_binding/{name}"
            X, labels = read_fasta(run.data / f"{stem}.{part}.fasta.gz")
            # The release takes N for a letter and LS-GKM for an A, so these few would differ.
            known = [name == "scop" or "N" not in x for x in X]
            parts += [list(compress(X, known)), np.array(labels, int)[known]]
    return Split(*parts)


def _load(run: Run, case: Case) -> Split:
    split = _read(run, case.data)
    steps = [len(part) // 16 + 1 if run.quick else case.step for part in split]
    # An odd step keeps both classes where they alternate.
    return Split(*(part[:: step | (not run.data)] for part, step in zip(split, steps, strict=True)))


def _gramian(source: Path | None, case: Case, split: Split, repeats: int) -> Result:
    kernel = getattr(import_from(source, "gramian.kernels"), case.kernel)(**case.parameters)
    model = import_from(source, "gramian.svm").SVC(kernel=kernel)
    # Short sequences compile the loops of a fit of several rounds, and of a table.
    short = [x[:30] for x in split.X_train[:600]]
    model.fit(short, np.arange(len(short)) % 2).decision_function(short)
    with PeakMemory() as memory:
        fit, _ = median_time(partial(model.fit, split.X_train, split.y_train), repeats)
    # As for `gkmpredict`, the time includes opening the model and building its tables.
    saved = pickle.dumps(model)
    score, values = median_time(lambda: pickle.loads(saved).decision_function(split.X_test), 3)
    return Result(fit, score, values, memory.megabytes)


def _lsgkm(programs: Sequence[str], case: Case, split: Split) -> Result:
    # It can use 1, 4 or 16 threads.
    cores = os.cpu_count() or 1
    common = f"-v 0 -T {1 if cores == 1 else 4 if cores <= 4 else 16}"
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "yes": compress(split.X_train, split.y_train == 1),
            "no": compress(split.X_train, split.y_train == 0),
            "test": split.X_test,
        }
        for name, X in files.items():
            Path(folder, name).write_text("".join(f">{name}{i}\n{x}\n" for i, x in enumerate(X)))

        def timed(program: str, arguments: str) -> float:
            command = [program, *f"{common} {arguments}".split()]
            return median_time(lambda: subprocess.run(command, cwd=folder, check=True), 1)[0]

        # Its cache holds the whole matrix.
        fit = timed(programs[0], f"-m 4000 {case.options} yes no out")
        score = timed(programs[1], "test out.model.txt scores")
        return Result(fit, score, np.loadtxt(Path(folder, "scores"), usecols=1))


def _row(table: Table, case: Case, split: Split, ours: Result, peer: Result | None) -> None:
    listed = ", ".join(f"{name}={value}" for name, value in case.parameters.items())
    compared: list[object] = [""] * 5
    if peer:
        pairs = (peer.fit, ours.fit), (peer.score, ours.score)
        ratios = [*(a / b for a, b in pairs), (peer.fit + peer.score) / (ours.fit + ours.score)]
        compared = [peer.fit, peer.score, *map(times, ratios)]
    table.row(
        *(case.name, f"{case.kernel}({listed})", ours.fit, ours.score, *compared),
        *(round(ours.memory), f"{roc_auc_score(split.y_test, ours.values):.4f}"),
        f"{np.abs(ours.values - peer.values).max():.0e}" if peer else "",
    )


def _table(title: str) -> Table:
    return Table(title, "data", "kernel", *COLUMNS, "fit", "score", "both", *QUALITY)


def main(run: Run) -> None:
    repeats, whole = min(run.repeats, 3), "whole" in run.only

    def chosen(peer: str, cases: list[Case]) -> list[Case]:
        return [case for case in run.some(cases) if run.wants(f"{peer}:{case.data}")]

    # A quick run can't spare the time that the release takes to start.
    if not run.quick and (cases := chosen("release", AGAINST_RELEASE)):
        source, table = released_source(), _table("SVC(C=1), beside the release")
        for case in cases:
            split, peer = _load(run, case), None
            if source:
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    peer = pool.submit(_gramian, source, case, split, repeats).result()
            _row(table, case, split, _gramian(None, case, split, repeats), peer)

    cases = [AGAINST_LSGKM[1]._replace(step=1)] if whole else chosen("lsgkm", AGAINST_LSGKM)
    if cases:
        found = (shutil.which(n, path=os.environ.get("LSGKM")) for n in ("gkmtrain", "gkmpredict"))
        if len(programs := [os.path.abspath(each) for each in found if each]) < 2:
            print(
                "\nLS-GKM is left out: gkmtrain and gkmpredict are neither on PATH nor in $LSGKM."
            )
        table = _table("SVC(C=1), beside LS-GKM")
        for case in cases:
            split = _load(run, case)
            peer = _lsgkm(programs, case, split) if len(programs) == 2 else None
            _row(table, case, split, _gramian(None, case, split, repeats), peer)
