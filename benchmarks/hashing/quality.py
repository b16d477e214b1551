"""Error against the table's size, the labels of a task, the size of batches and the users."""

import pickle
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid
from sklearn.utils import gen_batches

from benchmarks.datasets import Split
from benchmarks.hashing.corpora import error, generated_mail
from benchmarks.measure import Run, Table, median_time, picture
from gramian.hashing import HashedMultitaskClassifier

_MODELS = {"personal": 1.0, "shared only": 0.0}


def _fit(X: Any, y: Any, **parameters: Any) -> HashedMultitaskClassifier:
    return HashedMultitaskClassifier(**parameters).fit(X, y)


def _report(title: str, name: str, axis: str, steps: list[Any], curves: dict[str, Any]) -> None:
    table = Table(title, "data", "model", *map(str, steps))
    with picture(name, 4.8 * len(curves), 3.6) as figure:
        panels = figure.subplots(1, len(curves), squeeze=False)[0]
        for axes, (data, errors) in zip(panels, curves.items(), strict=True):
            for model, row in errors.items():
                table.row(data, model, *row)
                axes.plot(list(map(str, steps)), row, "o-", label=model)
            axes.set(title=data, xlabel=axis, ylabel="test error, %")
            axes.grid(alpha=0.3)
            axes.legend()


def _last_of_each_task(split: Split) -> Split:
    """The training set, split again so that each task's last 30% are held out."""
    tasks = np.array([task for _, task in split.X_train])
    late = np.zeros(len(tasks), bool)
    for task in np.unique(tasks):
        own = np.flatnonzero(tasks == task)
        late[own[int(0.7 * len(own)) :]] = True
    early, held_out = ([split.X_train[i] for i in np.flatnonzero(ids)] for ids in (~late, late))
    return Split(early, split.y_train[~late], held_out, split.y_train[late])


def against_shared(sets: dict[str, Split], run: Run) -> None:
    columns = "data", "parameters", "personal", "shared only", "fewer errors"
    table = Table("Error in per cent, with and without personal weights", *columns)
    costs = [1] if run.quick else [0.5, 1, 2, 4]
    for data, split in sets.items():
        inner = _last_of_each_task(split)
        chosen = [
            min(
                ParameterGrid({"C": costs, "task_weight": weights}),
                key=lambda each, inner=inner: error(_fit(*inner[:2], **each), inner),
            )
            for weights in ([0.25, 0.5, 1], [0])
        ]
        tuned = "chosen on the training set: C={C}, task_weight={task_weight}".format(**chosen[0])
        for name, pair in {
            "default": [{}, {"task_weight": 0}],
            f"{tuned}; C={chosen[1]['C']}": chosen,
        }.items():
            personal, shared = (error(_fit(*split[:2], **each), split) for each in pair)
            table.row(data, name, personal, shared, f"{1 - personal / max(shared, 1e-9):.0%}")


def against_bits(sets: dict[str, Split], run: Run) -> None:
    steps = [14, 18, 22] if run.quick else [12, 14, 16, 18, 20, 22, 24]
    curves = {
        data: {
            model: [error(_fit(*split[:2], n_bits=n, task_weight=weight), split) for n in steps]
            for model, weight in _MODELS.items()
        }
        for data, split in sets.items()
    }
    _report("Error in per cent against n_bits", "hashing_bits", "n_bits", steps, curves)


def _errors_with_labels(split: Split, n_labels: int | None, n_groups: int) -> dict[str, float]:
    """Each group of tasks in turn keeps only its first labels, and is tested."""
    names, tasks = np.unique([task for _, task in split.X_train], return_inverse=True)
    tested = names.searchsorted([task for _, task in split.X_test])
    ranks = np.zeros(len(tasks), int)
    rng = np.random.default_rng(0)
    for task in range(len(names)):
        ranks[tasks == task] = rng.permutation(np.count_nonzero(tasks == task))
    wrong = dict.fromkeys(_MODELS, 0.0)
    for group in range(n_groups):
        kept = np.flatnonzero((tasks % n_groups != group) | (ranks < (n_labels or 0)))
        X, y = [split.X_train[i] for i in kept], split.y_train[kept]
        own = tested % n_groups == group
        for model, weight in _MODELS.items():
            guesses = _fit(X, y, task_weight=weight).predict(split.X_test)
            wrong[model] += 100 * np.count_nonzero((guesses != split.y_test)[own]) / len(own)
    return wrong


def against_labels(sets: dict[str, Split], run: Run) -> None:
    steps = [0, 100] if run.quick else [0, 10, 30, 100, 300, 1000]
    curves = {}
    for data, split in sets.items():
        points = [_errors_with_labels(split, n, 2 if run.quick else 3) for n in steps]
        curves[data] = {
            model: [point[model] for point in points]
            + [error(_fit(*split[:2], task_weight=weight), split)]
            for model, weight in _MODELS.items()
        }
    title = "Error in per cent against the labels that a task has"
    _report(title, "hashing_labels", "labels of the task", [*steps, "all"], curves)


def _stream(split: Split, order: Any, size: int) -> HashedMultitaskClassifier:
    model = HashedMultitaskClassifier()
    for batch in gen_batches(len(order), size):
        ids = order[batch]
        model.partial_fit([split.X_train[i] for i in ids], split.y_train[ids], classes=[0, 1])
    return model


def streams(sets: dict[str, Split]) -> None:
    table = Table("One pass of partial_fit", "data", "training", "s", "error %", "log loss")
    for data, split in sets.items():
        by_task = np.arange(len(split.y_train))
        mixed = np.random.default_rng(0).permutation(by_task)
        _stream(split, mixed[:20], 10)
        for name, train in {
            "fit": partial(_fit, *split[:2]),
            "batches of 1,000, shuffled": partial(_stream, split, mixed, 1000),
            "batches of 20, shuffled": partial(_stream, split, mixed, 20),
            "batches of 1,000, as stored": partial(_stream, split, by_task, 1000),
        }.items():
            seconds, model = median_time(train, 1)
            own = model.predict_log_proba(split.X_test)[np.arange(len(split.y_test)), split.y_test]
            table.row(data, name, seconds, error(model, split), -own.mean())


def many_users(run: Run) -> None:
    columns = "users", "messages", "fit s", "pickled bytes", "error %", "unseen users taken as seen"
    table = Table("Generated users, with messages of 12 words", *columns)
    for n_users, n_each in [(20_000, 1)] if run.quick else [(40, 1000), (400_000, 2)]:
        split = generated_mail(n_users, n_each, n_words=12)
        seconds, model = median_time(partial(_fit, *split[:2]), 1)
        text = split.X_test[0][0]
        scores = model.decision_function([(text, None)] + [(text, n) for n in range(100_000)])
        mistaken = f"{np.count_nonzero(scores != scores[0])} of 100,000"
        size = f"{len(pickle.dumps(model)):,}"
        cells = f"{n_users:,}", f"{n_users * n_each:,}", seconds, size, error(model, split)
        table.row(*cells, mistaken)
