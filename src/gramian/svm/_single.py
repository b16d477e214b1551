"""Fitting a machine that has one decision function: regression, or one class."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gramian._base import Fields
from gramian._estimator import Inputs, Monitor, TrainingSet, check_weights
from gramian._gram import Encoding, LazyGram, brought_near
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Machine, Options
from gramian.svm._base import BaseSVM
from gramian.svm._fitting import CheckY, Settings, convergence, model_fields, report

Solve = Callable[[LazyGram, Array, Array, Options, Array | None], Machine]
"""Trains on these targets with these weights, perhaps from a guess at the coefficients."""


class SingleProblem(NamedTuple):
    """The solver sees the samples as `moved`. The arrays are for those of nonzero weight."""

    training: TrainingSet
    moved: Encoding
    y: Array
    weights: Array
    guess: Array | None = None

    @classmethod
    def on(cls, training: TrainingSet, y: Array, weights: Array, centre: bool) -> "SingleProblem":
        moved = brought_near(training.encoded) if centre else training.encoded
        return cls(training, moved, y[training.kept], weights[training.kept])


def prepare(
    settings: Settings,
    check_y: CheckY,
    centre: bool,
    X: object,
    y: object,
    sample_weight: object,
    resources: Resources,
) -> SingleProblem:
    inputs = Inputs.read(settings.kernel, X, settings.owner)
    targets, weights = check_y(y, len(inputs)), check_weights(sample_weight, len(inputs))
    problem = SingleProblem.on(inputs.encode(weights, resources), targets, weights, centre)
    if settings.start is None:
        return problem
    return problem._replace(guess=settings.start.guess(problem.training)[0])


def train(
    problem: SingleProblem,
    solve: Solve,
    options: Options,
    resources: Resources,
    monitor: Monitor[Machine],
) -> Machine:
    if monitor.watched:
        options = options._replace(on_round=lambda now: monitor.step("round", now.machine))
    gram = LazyGram(problem.moved, resources)
    return solve(gram, problem.y, problem.weights, options, problem.guess)


def single_fields(training: TrainingSet, moved: Encoding, machine: Machine) -> Fields:
    """The fields for one machine that was trained on `moved`."""
    used = np.flatnonzero(machine.coefficients)
    coefficients, intercept = machine.coefficients[None, used], np.array([machine.intercept])
    return {
        **model_fields(training, moved, [used], coefficients, intercept, [machine]),
        "n_iter_": machine.n_iter,
        "dual_objective_": machine.objective,
        "convergence_": convergence(machine.history),
    }


class SingleSVM(BaseSVM):
    def _fit(
        self, solve: Solve, check_y: CheckY, X: object, y: object, sample_weight: object
    ) -> Self:
        settings, resources = Settings.of(self), Resources.of(self.n_jobs, self.cache_size)
        problem = prepare(settings, check_y, self._free_intercept, X, y, sample_weight, resources)
        fields = partial(single_fields, problem.training, problem.moved)
        monitor = self._monitor(X, y, sample_weight, None, fields)
        machine = train(problem, solve, settings.options, resources, monitor)
        report(settings, problem.training.kernel, [machine])
        self._adopt(fields(machine))
        monitor.finish()
        return self
