"""String kernels, beside CountVectorizer and strkernels."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks.datasets import Split
from benchmarks.measure import PeakMemory, Run, Table, median_time, times
from gramian import SVC, SVR
from gramian.io import read_fasta
from gramian.kernels import (
    GappedKmer,
    LocalAlignment,
    Mismatch,
    Spectrum,
    Subsequence,
    SuffixArray,
    WeightedDegree,
)

DNA = "ACGT"
PROTEIN = "ACDEFGHIKLMNPQRSTVWY"


def _random(count: int, length: int, alphabet: str = DNA, seed: int = 0) -> list[str]:
    letters = np.frombuffer(alphabet.encode(), np.uint8)
    rows = np.random.default_rng(seed).choice(letters, (count, length))
    return [row.tobytes().decode() for row in rows]


def with_motif(count: int, length: int, alphabet: str) -> Split:
    """Random sequences, half of which hold a motif with one symbol changed."""
    rng = np.random.default_rng(0)
    X, y = _random(2 * count, length, alphabet), np.arange(2 * count) % 2
    (motif,) = _random(1, 12, alphabet, seed=1)
    for i in np.flatnonzero(y):
        at, changed = rng.integers(length - 12), rng.integers(12)
        planted = motif[:changed] + X[i][at + changed] + motif[changed + 1 :]
        X[i] = X[i][:at] + planted + X[i][at + 12 :]
    return Split(X[:count], y[:count], X[count:], y[count:])


def _every(step: int, split: Split) -> Split:
    return Split(*(part[::step] for part in split))


def _load(run: Run, name: str, stem: str, stand_in: Callable[[], Split]) -> tuple[str, Split]:
    if run.data:
        train, test = (read_fasta(run.data / f"{stem}.{p}.fasta.gz") for p in ("train", "test"))
        split = Split(*train, *test)
    else:
        name, split = f"generated, like {name}", stand_in()
    return name, _every(5, split) if run.quick else split


def binding_sites(run: Run) -> tuple[str, Split]:
    return _load(run, "EP300", "tf_binding/EP300", partial(with_motif, 2000, 100, DNA))


def _warm_time(call: Callable[[], Any], run: Run) -> tuple[float, Any]:
    call()
    return median_time(call, run.repeats)


def _counted_spectrum(X: list[str], k: int) -> Any:
    counts = CountVectorizer(analyzer="char", ngram_range=(k, k), lowercase=False).fit_transform(X)
    features = normalize(counts)
    return (features @ features.T).toarray()


def _peers(run: Run, name: str, X: list[str]) -> None:
    table = Table(
        f"Gram matrices beside peers, on {name}",
        *("kernel", "strings", "peer", "ours s", "peer s", "ratio", "largest relative difference"),
    )

    def compare(what: str, ours: Any, peer_name: str, peer: Any, samples: list[str]) -> None:
        peer(samples[:20])
        our_time, values = _warm_time(partial(ours, samples), run)
        peer_time, expected = median_time(partial(peer, samples), run.repeats)
        difference = float(np.abs(values - expected).max() / expected.max())
        ratio = times(peer_time / our_time)
        table.row(what, len(samples), peer_name, our_time, peer_time, ratio, difference)

    compare("Spectrum(6)", Spectrum(6), "CountVectorizer", partial(_counted_spectrum, k=6), X)
    if not find_spec("strkernels"):
        print("\nstrkernels is not installed, so its rows are left out.")
        return
    from strkernels import SubsequenceStringKernel, WeightedDegreeStringKernel

    def square(kernel: Any) -> Any:
        return lambda samples: kernel(samples, samples)

    # Its kernel adds up the lengths 1 to k from one table. Equal values take us k tables.
    summed = sum(Subsequence(k, 0.5, normalize=False) for k in (1, 2, 3))
    peer = square(SubsequenceStringKernel(None, maxlen=3, ssk_lambda=0.5))
    compare("Subsequence, k = 1, 2, 3 summed", summed, "strkernels", peer, X[: len(X) // 20])
    peer = square(WeightedDegreeStringKernel(degree=6))
    compare("WeightedDegree(6)", WeightedDegree(6), "strkernels", peer, X[: len(X) // 4])


def _suffix_lengths(run: Run) -> None:
    short = 10**4 if run.quick else 10**5
    table = Table(
        "SuffixArray on two strings",
        *("strings", f"{short:,} symbols s", f"{10 * short:,} symbols s", "ratio"),
    )
    for name, alphabet in [("random DNA", DNA), ("random protein", PROTEIN), ("aaaa…", "a")]:
        pairs = [_random(2, length, alphabet) for length in (short, 10 * short)]
        calls = [partial(SuffixArray(), [x], [y]) for x, y in pairs]
        calls[0]()
        # Taking turns exposes both lengths to the same drift in the machine's speed.
        rounds = [[median_time(call, 2)[0] for call in calls] for _ in range(run.repeats)]
        small, large = np.median(rounds, axis=0).tolist()
        table.row(name, small, large, times(large / small))


def _suffix_scoring(run: Run) -> None:
    sizes, test = (100, 1000 if run.quick else 10_000), _random(2000, 100, seed=1)
    table = Table(
        "SuffixArray: scoring 2,000 strings of 100 bases",
        *("support vectors", "fit s", "predict s", "ratio"),
    )
    first = None
    for size in sizes:
        # With noise for targets and no tube, every sample is a support vector.
        X, y = _random(size, 100), np.random.default_rng(0).normal(size=size)
        model = SVR(kernel=SuffixArray(), epsilon=0.0, C=0.1)
        fit, _ = median_time(partial(model.fit, X, y), 1)
        model.predict(test)
        predict, _ = median_time(partial(model.predict, test), 3 * run.repeats)
        first = first or predict
        table.row(len(model.support_), fit, predict, times(predict / first))


def _machines(run: Run, name: str, split: Split, kernels: list[Any]) -> None:
    table = Table(
        f"SVC(C=1) on {name}: {len(split.X_train):,} to train, {len(split.X_test):,} to test",
        *("kernel", "training Gram s", "fit s", "predict s", "fit MB", "test AUC"),
    )
    repeats = min(run.repeats, 3)
    for kernel in kernels:
        model, few = SVC(kernel=kernel), split.X_train[:40]
        model.fit(few, np.arange(len(few)) % 2).predict(few)
        with PeakMemory() as memory:
            fit, _ = median_time(partial(model.fit, split.X_train, split.y_train), repeats)
        predict, scores = median_time(partial(model.decision_function, split.X_test), repeats)
        gram, _ = median_time(partial(kernel, split.X_train), repeats)
        auc = f"{roc_auc_score(split.y_test, scores):.4f}"
        table.row(" ".join(repr(kernel).split()), gram, fit, predict, round(memory.megabytes), auc)


def main(run: Run) -> None:
    name, dna = binding_sites(run)
    if run.wants("peers"):
        _peers(run, name, dna.X_train + dna.X_test)
    if run.wants("suffix lengths"):
        _suffix_lengths(run)
    if run.wants("suffix scoring"):
        _suffix_scoring(run)
    if run.wants("dna"):
        kernels = [
            Spectrum(6),
            GappedKmer(10, 4),
            GappedKmer(10, 4, reverse_complement=True),
            Mismatch(8, 1),
            SuffixArray(),
            WeightedDegree(6),
        ]
        _machines(run, name, dna, kernels)
        _machines(run, f"a third of {name}", _every(3, dna), [Subsequence(4, 0.5)])
    if run.wants("proteins"):
        name, proteins = _load(run, "scop", "scop/1.1", partial(with_motif, 1500, 160, PROTEIN))
        _machines(run, name, proteins, [Spectrum(3), Mismatch(5, 2), GappedKmer(8, 4)])
        # The usual factors for gaps, with a beta at which whole proteins are not all orthogonal.
        alignment = LocalAlignment("blosum62", 275, 25, 0.02)
        _machines(run, f"a third of {name}", _every(3, proteins), [alignment])
