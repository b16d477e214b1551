"""From raw text to a model, beside scikit-learn and Vowpal Wabbit."""

import re
import tempfile
from functools import partial
from importlib import util
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from benchmarks.datasets import Split
from benchmarks.hashing.corpora import error
from benchmarks.measure import Run, Table, median_time, times
from gramian.hashing import HashedMultitaskClassifier

_TOKEN = re.compile(r"\w+|[^\w\s]")
_RESERVED = str.maketrans(":|\0\r\n", ";!   ")


def _texts(pairs: list[Any]) -> list[str]:
    return [text for text, _ in pairs]


def _with_personal_words(pair: tuple[str, str]) -> list[str]:
    words = set(_TOKEN.findall(pair[0].lower()))
    return [*words, *[f"{pair[1]} {word}" for word in words]]


def _models() -> dict[str, Any]:
    shared = HashingVectorizer(n_features=2**22, binary=True)
    personal = HashingVectorizer(n_features=2**22, analyzer=_with_personal_words)
    return {
        "gramian": HashedMultitaskClassifier(),
        "gramian, one thread": HashedMultitaskClassifier(n_jobs=1),
        "gramian, shared only": HashedMultitaskClassifier(task_weight=0),
        "HashingVectorizer + LinearSVC, shared only": make_pipeline(
            FunctionTransformer(_texts), shared, LinearSVC()
        ),
        "HashingVectorizer + LinearSVC": make_pipeline(personal, LinearSVC()),
    }


def _as_it_is(text: str) -> str:
    """The least that Vowpal Wabbit's format needs. It splits at spaces itself."""
    return " " + text.lower().translate(_RESERVED)


def _distinct_tokens(text: str) -> str:
    """The features that gramian uses."""
    words = dict.fromkeys(_TOKEN.findall(text.lower()))
    return f":{max(len(words), 1) ** -0.5:.4f} {' '.join(words).translate(_RESERVED)}"


def _write_examples(path: Path, pairs: list[Any], y: Any, features: Any) -> None:
    with path.open("w", encoding="utf-8") as file:
        for (text, user), label in zip(pairs, y.tolist(), strict=True):
            file.write(f"{2 * label - 1} |u {user} |w{features(text)}\n")


def _run_vowpal_wabbit(*arguments: object) -> None:
    from vowpalwabbit import Workspace

    Workspace(arg_list=[*map(str, arguments), "--quiet"]).finish()


def _vowpal_wabbit(split: Split, table: Table, ours: float, run: Run) -> None:
    # An online learner needs the users and the classes mixed.
    order = np.random.default_rng(0).permutation(len(split.y_train))
    pairs, y = [split.X_train[i] for i in order], split.y_train[order]
    with tempfile.TemporaryDirectory() as folder:
        train, test, model, scores = (Path(folder, name) for name in ("a", "b", "c", "d"))
        for name, features in {"raw text": _as_it_is, "our features": _distinct_tokens}.items():
            writing, _ = median_time(partial(_write_examples, train, pairs, y, features), 1)
            _write_examples(test, split.X_test, split.y_test, features)
            for loss, passes in run.some([("hinge", 1), ("logistic", 1), ("hinge", 3)]):
                options = ["-d", train, "-f", model, "-b", 22, "-q", "uw", "--loss_function", loss]
                if passes > 1:
                    options += ["--passes", passes, "-c", "-k", "--holdout_off"]
                seconds, _ = median_time(partial(_run_vowpal_wabbit, *options), min(run.repeats, 3))
                _run_vowpal_wabbit("-d", test, "-i", model, "-t", "-p", scores)
                wrong = 100 * np.mean((np.loadtxt(scores) > 0) != split.y_test)
                method = f"Vowpal Wabbit, {name}, {loss}, --passes {passes}"
                parts = f"{writing:.2f} + {seconds:.2f}"
                table.row(method, parts, times((writing + seconds) / ours), "", wrong)
    print("\nVowpal Wabbit's times are those to write its input file, and to train on it.")


def compare(name: str, split: Split, run: Run) -> None:
    title = f"From raw text to a model, on {name}"
    table = Table(title, "method", "fit s", "our fit", "predict s", "error %")
    ours = 0.0
    for method, model in _models().items():
        model.fit(split.X_train[::20], split.y_train[::20]).predict(split.X_test[:10])
        seconds, _ = median_time(partial(model.fit, split.X_train, split.y_train), run.repeats)
        predicting, wrong = median_time(partial(error, model, split), 1)
        table.row(method, seconds, times(seconds / ours) if ours else "", predicting, wrong)
        ours = ours or seconds
    if util.find_spec("vowpalwabbit"):
        _vowpal_wabbit(split, table, ours, run)
    else:
        print("\nvowpalwabbit is not installed, so it is left out.")
