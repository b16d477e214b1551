"""SequenceSVM and SegmentSVM, beside CRFsuite."""

import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import util
from itertools import chain
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

from benchmarks.datasets import Split
from benchmarks.measure import Run, Table, median_time, picture, times
from benchmarks.structured import corpora
from gramian import SegmentSVM, SequenceSVM
from gramian.structured import read_spans, span_f1

HAS_PEER = util.find_spec("pycrfsuite") is not None
PASSES = [1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 25, 32, 40, 50, 64, 100]
TRAINERS = {
    "passive-aggressive": ("pa", {}),
    "passive-aggressive, c=0.01": ("pa", {"c": 0.01}),
    "averaged perceptron": ("ap", {}),
    "AROW": ("arow", {}),
    "SGD": ("l2sgd", {}),
    "L-BFGS": ("lbfgs", {}),
}


class CRFsuite:
    """Loads the data once, so that only the training is timed."""

    def __init__(self, split: Split, algorithm: str) -> None:
        import pycrfsuite

        self.tagger, self.trainer = (
            pycrfsuite.Tagger(),
            pycrfsuite.Trainer(algorithm, verbose=False),
        )
        self.folder = tempfile.TemporaryDirectory()
        self.path = f"{self.folder.name}/model"
        for x, tags in zip(split.X_train, split.y_train, strict=True):
            self.trainer.append(self._items(x), list(map(str, tags)))
        self.test = [pycrfsuite.ItemSequence(self._items(x)) for x in split.X_test]
        self.truth = list(map(str, chain.from_iterable(split.y_test)))

    @staticmethod
    def _items(x: Any) -> Any:
        if isinstance(x, list):
            return x
        return [["bias", *map(str, np.flatnonzero(pixels).tolist())] for pixels in x]

    def train(self, **parameters: Any) -> Callable[[], float]:
        """Train, and return a function that gives the test accuracy."""
        self.trainer.set_params(parameters)
        self.trainer.train(self.path)
        return self._accuracy

    def _accuracy(self) -> float:
        with self.tagger.open(self.path):
            tags = [tag for items in self.test for tag in self.tagger.tag(items)]
        return float(np.mean(np.array(tags) == self.truth))


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def tuned(model: Any, split: Split, Cs: list[float], scoring: Any = None) -> Any:
    """The model with the C that three-fold cross-validation on the training set chooses."""
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"C": Cs}, cv=folds, scoring=scoring, refit=False)
    return model.set_params(**search.fit(*split[:2]).best_params_)


def tuned_crf(split: Split) -> float:
    """The c2 that does best on the last third of the training set."""
    X, y, cut = split.X_train, split.y_train, 2 * len(split.y_train) // 3
    peer = CRFsuite(Split(X[:cut], y[:cut], X[cut:], y[cut:]), "lbfgs")
    return max([0.01, 0.1, 1.0], key=lambda c2: peer.train(c2=c2, max_iterations=100)())


def accuracy(run: Run, tasks: dict[str, Callable[[], Split]]) -> None:
    table = Table("Tagging", "data", "method", "fit (s)", "accuracy (%)")
    for name, load in tasks.items():
        split = load()
        model = tuned(SequenceSVM(), split, [0.1, 1] if run.quick else [0.03, 0.1, 0.3, 1])
        seconds, _ = median_time(partial(model.fit, *split[:2]), run.repeats)
        table.row(name, f"SequenceSVM, C={model.C}", seconds, percent(model.score(*split[2:])))
        if not HAS_PEER:
            continue
        # Tuning L-BFGS on all the letters would take minutes.
        c2 = 1.0 if run.quick or len(split.y_train) > 5000 else tuned_crf(split)
        for label, algorithm, parameters in [
            (f"L-BFGS, c2={c2}", "lbfgs", {"c2": c2}),
            ("passive-aggressive", "pa", {}),
        ]:
            train = partial(CRFsuite(split, algorithm).train, max_iterations=100, **parameters)
            seconds, score = median_time(train, 1)
            table.row(name, f"CRFsuite, {label}", seconds, percent(score()))


def with_kernel(name: str, split: Split, n_components: int) -> None:
    table = Table("Tagging with a kernel", "data", "landmarks", "passes", "fit (s)", "accuracy (%)")
    model = SequenceSVM(10, kernel="rbf", gamma=0.02, n_components=n_components)
    seconds, _ = median_time(lambda: model.fit(*split[:2]), 1)
    table.row(name, n_components, model.n_iter_, seconds, percent(model.score(*split[2:])))


def race(run: Run, name: str, split: Split, target: float) -> None:
    """Train afresh with more and more passes, until the test accuracy reaches the target."""

    def ours(C: float, passes: int) -> Callable[[], float]:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return partial(SequenceSVM(C, max_iter=passes).fit(*split[:2]).score, *split[2:])

    def theirs(algorithm: str, parameters: dict[str, Any]) -> Callable[[int], Any]:
        peer = CRFsuite(split, algorithm)
        return lambda passes: peer.train(max_iterations=passes, **parameters)

    title = f"Time to {100 * target:.1f}% on {name}"
    table = Table(title, "method", "passes", "time (s)", "accuracy (%)", "reached")
    curves: dict[str, list[tuple[float, float]]] = {}

    def time_to_target(label: str, train: Callable[[int], Any], limit: float) -> float:
        curves[label] = []
        for passes in PASSES:
            seconds, score = median_time(partial(train, passes), 1)
            if reached := (share := score()) >= target:
                seconds = median_time(partial(train, passes), min(run.repeats, 3))[0]
            curves[label].append((seconds, 100 * share))
            if reached or seconds > limit:
                break
        table.row(label, passes, seconds, percent(share), "yes" if reached else "no")
        return seconds if reached else np.inf

    ours(1.0, 1)
    own = {C: time_to_target(f"SequenceSVM, C={C}", partial(ours, C), 5) for C in (0.1, 1.0)}
    fastest = 0.2 if run.quick else 10.0
    won = False
    for label, settings in run.some(TRAINERS.items(), 2) if HAS_PEER else ():
        # A trainer is given up once it has had the time of the fastest so far.
        seconds = time_to_target(f"CRFsuite, {label}", theirs(*settings), fastest)
        fastest, won = min(fastest, seconds), won or seconds < np.inf
    if won:
        ratios = ", ".join(f"{times(fastest / seconds)} at C={C}" for C, seconds in own.items())
        print(f"\nSooner than CRFsuite's fastest trainer: {ratios}")
    with picture("tagging", 8, 4) as figure:
        axes = figure.subplots()
        for label, curve in curves.items():
            axes.plot(*np.transpose(curve), "o-" if "SVM" in label else ".--", label=label)
        axes.axhline(100 * target, color="grey", linewidth=0.8)
        axes.set(xscale="log", xlabel="training time (s)", ylabel="accuracy (%)", title=title)
        axes.set_ylim(100 * target - 5, 100 * target + 1.5)
        figure.legend(loc="outside right center", fontsize="small")


def bio_f1(model: Any, X: list[Any], y: list[list[str]]) -> float:
    shape = list(map(len, y)), list(range(len(y)))
    return span_f1(read_spans(y, *shape), read_spans(model.predict(X), *shape), np.ones(len(y)))


def segments(run: Run, name: str, split: Split) -> None:
    X, y, X_test, y_test = split
    split = Split(
        X, list(map(corpora.chunk_tags, y)), X_test, list(map(corpora.chunk_tags, y_test))
    )
    table = Table(f"Chunks of {name}", "method", "C", "fit (s)", "span F1 (%)")
    for model in (SequenceSVM(), SegmentSVM()):
        tuned(model, split, [0.1] if run.quick else [0.03, 0.1, 0.3, 1], bio_f1)
        seconds, _ = median_time(partial(model.fit, *split[:2]), run.repeats)
        table.row(type(model).__name__, model.C, seconds, percent(bio_f1(model, *split[2:])))


def label_noise(run: Run, name: str, split: Split) -> None:
    """Give a fifth of the training tokens a tag drawn at random. The test tags stay right."""
    tags = sorted(set(chain.from_iterable(split.y_train)))
    scores: dict[str, list[float]] = {"hinge": [], "ramp": []}
    for seed in range(1 if run.quick else 10):
        rng = np.random.default_rng(seed)
        y = [
            [tags[rng.integers(len(tags))] if rng.random() < 0.2 else tag for tag in each]
            for each in split.y_train
        ]
        for surrogate, results in scores.items():
            Cs = [0.03, 0.1] if run.quick else [0.01, 0.03, 0.1, 0.3]
            model = tuned(SequenceSVM(surrogate=surrogate), split._replace(y_train=y), Cs)
            results.append(model.fit(split.X_train, y).score(*split[2:]))
    table = Table(f"20% random tags on {name}", "surrogate", "accuracy (%)", "deviation", "wins")
    for (surrogate, results), others in zip(scores.items(), reversed(scores.values()), strict=True):
        wins = int(np.greater(results, others).sum())
        table.row(surrogate, percent(np.mean(results)), percent(np.std(results)), wins)


def main(run: Run) -> None:
    if not HAS_PEER:
        print("python-crfsuite is not installed, so it is left out.")
    if run.data and not run.quick:
        names = "ocr_letters, fold 1", "ocr_letters, nine folds", "ud_ewt"
        loaders = [partial(corpora.ocr_letters, run.data, small) for small in (True, False)]
        loaders.append(partial(corpora.ud_ewt, run.data))
        target, n_components = 0.865, 4000
    else:
        names = "50 digit words", "200 digit words", "made-up text"
        loaders = [partial(corpora.digit_words, size) for size in (50, 200)]
        loaders.append(partial(corpora.made_up_text, 200))
        target, n_components = 0.8, 100
    small, large, text = loaders = list(map(cache, loaders))
    tasks = {
        n: load
        for n, load in run.some(zip(names, loaders, strict=True))
        if run.wants(f"tagging {n}")
    }
    if tasks:
        accuracy(run, tasks)
    if run.wants("kernel"):
        with_kernel(names[1], large(), n_components)
    if run.wants("race"):
        race(run, names[1], large(), target)
    if run.wants("segments"):
        segments(run, names[2], text())
    if run.wants("noise"):
        label_noise(run, names[0], small())
