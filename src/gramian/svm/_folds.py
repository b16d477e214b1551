"""Fitting along a path of C on one fold, from samples that were encoded for all the folds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gramian._base import Fields, adopt
from gramian._data import Samples, take
from gramian._estimator import TrainingSet, is_precomputed
from gramian._gram import LazyGram
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Machine, machines
from gramian.svm._classification import SVC
from gramian.svm._fitting import Settings
from gramian.svm._pairs import Classes, pair_fields
from gramian.svm._regression import SVR
from gramian.svm._single import SingleProblem, single_fields
from gramian.svm._training import ClassSettings, PairProblem, hinge, train_path

Model = SVC | SVR
Point = dict[str, float]
"""A value of C, and for regression perhaps one of epsilon."""

_Fits = Iterator[tuple[Fields, list[Machine]]]


class Borrowed(TrainingSet):
    """For models that last only until they are scored, and need no samples of their own."""

    def copy(self, positions: Array) -> Samples:
        if is_precomputed(self.kernel):
            return super().copy(positions)
        return take(self.samples, positions)


class Fold(NamedTuple):
    """A training part, with a target and a weight for each of its samples."""

    training: TrainingSet
    y: Array
    weights: Array


def fit_path(
    model: Model, points: Sequence[Point], fold: Fold, resources: Resources
) -> Iterator[tuple[Model, list[Machine]]]:
    """For each point, a fitted model with this one's other parameters, and how its solves ended."""
    parameters = model.get_params(deep=False)
    if isinstance(model, SVC):
        fits = _classifiers(model, points, fold, resources)
    else:
        fits = _regressors(model, points, fold, resources)
    for point, (fields, ends) in zip(points, fits, strict=True):
        yield adopt(type(model)(**parameters | point), fields), ends


def _classifiers(model: SVC, points: Sequence[Point], fold: Fold, resources: Resources) -> _Fits:
    classes = Classes.of(fold.y, fold.weights, model.class_weight)
    problem = PairProblem.on(ClassSettings.of(model), fold.training, classes)
    tables = train_path(problem, [hinge(point["C"]) for point in points], resources)
    while tables:
        table = tables.pop(0)
        yield pair_fields(fold.training, problem.moved, classes, table), table.machines()


def _regressors(model: SVR, points: Sequence[Point], fold: Fold, resources: Resources) -> _Fits:
    problem, options = SingleProblem.on(*fold, centre=True), Settings.of(model).options
    gram, guess, last_C = LazyGram(problem.moved, resources), None, 0.0
    for point in points:
        # C starts again from its smallest value for each epsilon.
        guess = guess if last_C < point["C"] else None
        loss = {"epsilon": model.epsilon} | point
        machine = machines.regress(gram, problem.y, problem.weights, options, guess, **loss)
        guess, last_C = machine.coefficients, point["C"]
        yield single_fields(fold.training, problem.moved, machine), [machine]
