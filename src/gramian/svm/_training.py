"""Preparing and training a one-against-one classifier, for one loss or a path of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramian._estimator import Inputs, Monitor, TrainingSet, check_weights
from gramian._gram import Encoding, LazyGram, brought_near
from gramian._runtime import Array, Resources
from gramian._solvers.graph import Floods
from gramian._solvers.smo import (
    LARGEST_QUICK,
    Labels,
    Machine,
    Members,
    Options,
    Progress,
    SmallPairs,
    is_in_memory,
    machines,
)
from gramian.svm._fitting import CheckY, Settings
from gramian.svm._layout import pair_number
from gramian.svm._pairs import (
    SHARING_COST,
    Classes,
    ClassWeight,
    Pair,
    PairGrams,
    PairTable,
    threads_across_pairs,
)
from gramian.svm._probability import Calibration, Seed, doubt, identities

# Fewer small classes than this are not worth compiling a second loop for: without probabilities,
# and with them.
_MANY_CLASSES = 8
_MANY_CALIBRATED = 4
# Up to these sizes of a class, computing a pair's whole block pays: for one solve, and for several.
_LARGEST_CLASS = 512
_LARGEST_ON_A_PATH = 1024


class Loss(NamedTuple):
    solve: Callable[[LazyGram, Labels, Options, Array | None], Machine]
    hinge_C: float | None = None
    nu: float = 0.0
    """C for the plain hinge machine, or ν for that one. They have a quicker way for small pairs."""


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
    uncalibrated = pending & (problem.calibration is not None)
    _train_small_pairs(problem, path, tables, pending, uncalibrated, resources)

    def train_along(pair: Pair, gram: LazyGram) -> None:
        for at, (loss, table) in enumerate(zip(path, tables, strict=True)):
            if pending[at, pair.number]:
                # The compiled loop may have got part of the way.
                source = table if table.n_iter[pair.number] else tables[at - 1] if at else None
                guess = source.coefficients[pair.rows, pair.ids] if source else None
                _train_pair(problem, loss, table, pair, gram, guess, None, uncalibrated[at])
            elif uncalibrated[at, pair.number]:
                _calibrate(problem, loss, table, pair, gram)

    if len(numbers := np.flatnonzero((pending | uncalibrated).any(axis=0))):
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
    uncalibrated: Array | None = None,
) -> None:
    options, floods = problem.settings.options, problem.floods
    taken = int(table.n_iter[pair.number])
    if problem.guess is not None and not taken:
        guess = problem.guess[pair.rows, pair.ids]
    machine = loss.solve(gram, pair.labels, options.after(taken)._replace(on_round=on_round), guess)
    if taken:
        history = [*table.beginning, *((taken + n_iter, gap) for n_iter, gap in machine.history)]
        machine = replace(machine, n_iter=taken + machine.n_iter, history=tuple(history))
    evened = floods.mend(pair.ids, pair.labels, machine) if floods else _same
    table.record(pair, evened(machine))
    if uncalibrated is None or uncalibrated[pair.number]:
        _calibrate(problem, loss, table, pair, gram, evened)


def _same(machine: Machine) -> Machine:
    return machine


def _calibrate(
    problem: PairProblem,
    loss: Loss,
    table: PairTable,
    pair: Pair,
    gram: LazyGram,
    evened: Callable[[Machine], Machine] = _same,
) -> None:
    options = problem.settings.options
    if problem.calibration:
        problem.calibration.run(
            table, pair, lambda labels, guess: evened(loss.solve(gram, labels, options, guess))
        )


def _small_classes(problem: PairProblem, largest: int, resources: Resources) -> Array:
    """Those of at most this size, or fewer if their own kernel values don't fit in the cache."""
    sizes = np.array([len(ids) for ids in problem.classes.members])
    ranked = np.sort(sizes)
    room = 0 if is_in_memory(problem.moved) else 8
    too_large = ranked[room * np.cumsum(ranked**2) > resources.cache_bytes]
    return np.flatnonzero((sizes > 0) & (sizes < too_large.min(initial=largest + 1)))


def _members(problem: PairProblem, by_class: list[Array]) -> Members:
    ids, weights = np.concatenate(by_class), problem.classes.sample_weights
    folds, names, doubts = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    if calibration := problem.calibration:
        folds = calibration.folds[ids]
        names = np.unique(calibration.names[ids], return_inverse=True)[1]
        doubts = np.array([doubt(calibration.names[own], weights[own]) for own in by_class])
    starts = np.cumsum([0, *map(len, by_class)])
    return Members(starts, weights[ids], problem.classes.class_weights[ids], folds, names, doubts)


def _train_small_pairs(
    problem: PairProblem,
    path: Sequence[Loss],
    tables: list[PairTable],
    pending: Array,
    uncalibrated: Array,
    resources: Resources,
) -> None:
    """Solve pairs in one compiled loop, and strike them from `pending` and `uncalibrated`."""
    members, settings, nu = problem.classes.members, problem.settings, path[0].nu
    largest, fewest = _LARGEST_CLASS, _MANY_CLASSES
    if len(path) > 1:
        largest, fewest = _LARGEST_ON_A_PATH, 2
        if is_in_memory(problem.moved):
            largest = LARGEST_QUICK if len(problem.moved) <= LARGEST_QUICK else LARGEST_QUICK // 2
    # Where the loop only calibrates, the kernel's values are computed a second time.
    cheap = problem.moved.cost <= SHARING_COST
    needed = min(fewest, _MANY_CALIBRATED) if problem.calibration and cheap else fewest
    if len(members) < needed or problem.floods or settings.verbose or not (nu or path[0].hinge_C):
        return
    if len(labels := _small_classes(problem, largest, resources)) < needed:
        return
    ids = np.concatenate(by_class := [members[label] for label in labels])
    Cs = np.array([loss.hinge_C or 1.0 for loss in path], float)
    samples, grouped = problem.moved.take(ids), _members(problem, by_class)
    small, guess = SmallPairs(samples, grouped, Cs, nu, settings.options), None
    if problem.guess is not None:
        # The layout for these classes alone.
        positions = np.repeat(np.arange(len(labels)), np.diff(grouped.starts))
        later = np.arange(len(labels) - 1)[:, None] >= positions
        guess = problem.guess[np.where(later, labels[1:, None] - 1, labels[:-1, None]), ids]
    elif not nu:
        for table in tables:
            # From zero, the hinge machine's violation is 2.
            table.beginning = [(0, 2.0)]

    def train_class(position: int) -> None:
        first = labels[position]
        for batch in small.solve(position, guess):
            seconds = labels[batch.others.start : batch.others.stop]
            theirs = ids[grouped.starts[batch.others.start] : grouped.starts[batch.others.stop]]
            pairs = pair_number(first, seconds, len(members))
            for at, table in enumerate(tables):
                if problem.calibration:
                    uncalibrated[at, pairs] = ~batch.calibrated[at]
                    table.sigmoids[:, pairs] = batch.sigmoids[at].T
                # Asking for probabilities must not change the machines, even in the last digit.
                if len(labels) < fewest:
                    continue
                pending[at, pairs] = ~batch.solved[at]
                table.coefficients[seconds[:, None] - 1, members[first]] = batch.first[at]
                table.coefficients[first, theirs] = batch.second[at]
                table.intercepts[pairs] = batch.intercepts[at]
                table.objectives[pairs] = batch.objectives[at]
                table.n_iter[pairs] = batch.n_iter[at]
                table.violations[pairs] = batch.violations[at]
                table.stopped[pairs] = batch.stopped[at]

    n_threads = threads_across_pairs(samples, resources)
    resources.with_threads(n_threads).run(train_class, len(labels) - 1)
