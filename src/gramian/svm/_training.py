"""Preparing and training a one-against-one classifier, for one loss or a path of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramian._estimator import Inputs, Monitor, TrainingSet, check_weights
from gramian._gram import Encoding, LazyGram, brought_near
from gramian._runtime import Array, Resources
from gramian._solvers.graph import Floods
from gramian._solvers.smo import (
    LARGEST_CLASS,
    LARGEST_ON_A_PATH,
    Labels,
    Machine,
    Options,
    Progress,
    SmallPairs,
    machines,
)
from gramian.svm._fitting import CheckY, Settings
from gramian.svm._layout import pair_number
from gramian.svm._pairs import (
    Classes,
    ClassWeight,
    Pair,
    PairGrams,
    PairTable,
    threads_across_pairs,
)
from gramian.svm._probability import Calibration, Seed, identities

# Fewer small classes than this are not worth compiling a second loop for.
_MANY_CLASSES = 8


class Loss(NamedTuple):
    solve: Callable[[LazyGram, Labels, Options, Array | None], Machine]
    hinge_C: float | None = None
    """C, for the plain hinge machine, which has a quicker way for small classes."""


def hinge(C: float) -> Loss:
    return Loss(partial(machines.classify, C=C), C)


def wants_probabilities(probability: bool | str) -> bool:
    # "deprecated" is in the parameters of scikit-learn's default SVC, and means False.
    return not isinstance(probability, str) and bool(probability)


class ClassSettings(NamedTuple):
    common: Settings
    class_weight: ClassWeight
    probability: bool
    random_state: Seed

    @classmethod
    def of(cls, model: Any) -> "ClassSettings":
        probability = wants_probabilities(model.probability)
        return cls(Settings.of(model), model.class_weight, probability, model.random_state)


class PairProblem(NamedTuple):
    """The solver sees the samples as `moved`. `guess` is laid out as a table's coefficients."""

    settings: Settings
    training: TrainingSet
    moved: Encoding
    classes: Classes
    guess: Array | None
    calibration: Calibration | None
    floods: Floods | None

    @classmethod
    def on(cls, settings: ClassSettings, training: TrainingSet, classes: Classes) -> "PairProblem":
        start, guess, calibration = settings.common.start, None, None
        if start and start.classes is not None and np.array_equal(classes.names, start.classes):
            guess = classes.sign * start.guess(training)
        if settings.probability:
            names = identities(training.samples)[training.kept]
            calibration = Calibration.of(names, classes, settings.random_state)
        moved, floods = brought_near(training.encoded), Floods.of(training.encoded)
        return cls(settings.common, training, moved, classes, guess, calibration, floods)


def prepare(
    settings: ClassSettings,
    check_y: CheckY,
    X: object,
    y: object,
    sample_weight: object,
    resources: Resources,
) -> PairProblem:
    inputs = Inputs.read(settings.common.kernel, X, settings.common.owner)
    labels, weights = check_y(y, len(inputs)), check_weights(sample_weight, len(inputs))
    classes = Classes.of(labels, weights, settings.class_weight)
    return PairProblem.on(settings, inputs.encode(weights, resources), classes)


def train(
    problem: PairProblem, loss: Loss, resources: Resources, monitor: Monitor[PairTable]
) -> PairTable:
    """A step is a pair, or a round of the solver if there are only two classes."""
    if not monitor.watched:
        return train_path(problem, [loss], resources)[0]
    classes = problem.classes
    table = PairTable(classes, problem.calibration is not None)
    grams = PairGrams(problem.moved, classes, resources)

    def after(pair: Pair, now: Progress) -> PairTable:
        table.record(pair, now.machine())
        return table

    def watch(pair: Pair, now: Progress) -> bool:
        return monitor.step("round", partial(after, pair, now))

    stop = False
    for pair in map(classes.pair, np.flatnonzero(classes.trainable()).tolist()):
        if len(classes.names) == 2:
            _train_pair(problem, loss, table, pair, grams.gram(pair), None, partial(watch, pair))
        else:
            # After a request to stop, one round gives each remaining pair a rough machine.
            on_round = (lambda now: True) if stop else None
            _train_pair(problem, loss, table, pair, grams.gram(pair), None, on_round)
            stop = stop or monitor.step("pair", lambda: table)
    return table


def train_path(problem: PairProblem, path: Sequence[Loss], resources: Resources) -> list[PairTable]:
    """Train with losses that differ in C, ascending. A pair's machines share its kernel values."""
    classes = problem.classes
    tables = [PairTable(classes, problem.calibration is not None) for _ in path]
    pending = np.tile(classes.trainable(), (len(path), 1))
    _train_small_pairs(problem, path, tables, pending, resources)

    def train_along(pair: Pair, gram: LazyGram) -> None:
        for at in np.flatnonzero(pending[:, pair.number]).tolist():
            guess = tables[at - 1].coefficients[pair.rows, pair.ids] if at else None
            _train_pair(problem, path[at], tables[at], pair, gram, guess, None)

    if len(numbers := np.flatnonzero(pending.any(axis=0))):
        PairGrams(problem.moved, classes, resources).for_each(numbers, train_along)
    return tables


def _train_pair(
    problem: PairProblem,
    loss: Loss,
    table: PairTable,
    pair: Pair,
    gram: LazyGram,
    guess: Array | None,
    on_round: Callable[[Progress], bool] | None,
) -> None:
    options, floods = problem.settings.options, problem.floods
    if problem.guess is not None:
        guess = problem.guess[pair.rows, pair.ids]
    machine = loss.solve(gram, pair.labels, options._replace(on_round=on_round), guess)
    evened = floods.mend(pair.ids, pair.labels, machine) if floods else lambda same: same
    table.record(pair, evened(machine))
    if problem.calibration:
        problem.calibration.run(
            table, pair, lambda labels, guess: evened(loss.solve(gram, labels, options, guess))
        )


def _train_small_pairs(
    problem: PairProblem,
    path: Sequence[Loss],
    tables: list[PairTable],
    pending: Array,
    resources: Resources,
) -> None:
    """Solve pairs of small classes in one compiled loop, and strike them from `pending`."""
    classes, members, options = problem.classes, problem.classes.members, problem.settings.options
    largest, fewest = (LARGEST_ON_A_PATH, 2) if len(path) > 2 else (LARGEST_CLASS, _MANY_CLASSES)
    labels = np.flatnonzero([0 < len(ids) <= largest for ids in members])
    sizes = [len(members[label]) for label in labels]
    extras = problem.calibration or problem.floods or problem.settings.verbose
    plain = path[0].hinge_C is not None and problem.guess is None and options.max_iter < 0
    fits = 8 * sum(size**2 for size in sizes) <= resources.cache_bytes
    if extras or not (plain and fits and len(labels) >= fewest):
        return
    ids = np.concatenate([members[label] for label in labels])
    weights = (classes.sample_weights * classes.class_weights)[ids]
    Cs = np.array([loss.hinge_C for loss in path], float)
    small = SmallPairs(problem.moved.take(ids), sizes, weights, Cs, options.tol)

    def train_class(position: int) -> None:
        first = labels[position]
        for batch in small.solve(position):
            seconds = labels[batch.others]
            theirs = ids[small.starts[batch.others.start] : small.starts[batch.others.stop]]
            pairs = pair_number(first, seconds, len(members))
            for at, table in enumerate(tables):
                pending[at, pairs] = ~batch.solved[at]
                table.coefficients[seconds[:, None] - 1, members[first]] = batch.first[at]
                table.coefficients[first, theirs] = batch.second[at]
                table.intercepts[pairs] = batch.intercepts[at]
                table.objectives[pairs] = batch.objectives[at]
                table.n_iter[pairs] = batch.n_iter[at]
                table.violations[pairs] = batch.violations[at]

    n_threads = threads_across_pairs(small.samples, resources)
    resources.with_threads(n_threads).run(train_class, len(labels) - 1)
