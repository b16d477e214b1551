"""One fit of a one-against-one classifier."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from gramian._data import Samples
from gramian._estimator import Tasks
from gramian._gram import Encoding, LazyGram
from gramian._runtime import Array, Resources, run_tasks
from gramian._solvers.smo import (
    LARGEST_CLASS,
    LARGEST_ON_A_PATH,
    Labels,
    Machine,
    Progress,
    SmallPairs,
)
from gramian.svm._base import convergence
from gramian.svm._centring import centred, intercept_shift
from gramian.svm._flooding import Floods
from gramian.svm._pairs import Pairs, all_pairs, pair_number, threads_across_pairs
from gramian.svm._probability import assign_folds, calibrate, identities

if TYPE_CHECKING:
    from gramian.svm._classifier import BaseSVC

# Fewer small classes than this are not worth compiling a second loop for.
_MANY_CLASSES = 8


class Training:
    """The pairs' results so far, with LIBSVM's signs. Each pair writes its own entries only."""

    def __init__(
        self,
        model: "BaseSVC",
        samples: Samples,
        codes: Array,
        weights: Array,
        previous: Array | None,
    ) -> None:
        self.model, self.samples = model, samples
        self.uncentred, self.kept = model._encode_training(samples, weights)
        self.encoded = centred(self.uncentred)
        self.floods = Floods.of(self.uncentred)
        codes, present = codes[self.kept], model._present
        self.sample_weights, self.class_weights = weights[self.kept], model.class_weight_[codes]
        self.members = [np.flatnonzero((codes == code) & here) for code, here in enumerate(present)]
        # scikit-learn's attributes for two classes have the opposite sign to LIBSVM's.
        self.sign = -1.0 if len(present) == 2 else 1.0
        self.previous = None if previous is None else self.sign * previous[:, self.kept]

        self.first, self.second = all_pairs(len(present))
        self.pending = present[self.first] & present[self.second]
        self.coefficients = np.zeros((len(present) - 1, len(self.kept)))
        # A class that has no samples loses to any that has.
        self.intercepts = present[self.first] * 1.0 - present[self.second]
        self.objectives = np.zeros(len(self.first))
        self.n_iter = np.zeros(len(self.first), np.int64)
        self.violations = np.zeros(len(self.first))
        self.outcomes: dict[int, Machine] = {}
        self.sigmoids = np.empty((2, 0))
        if model._wants_probabilities:
            self.sigmoids = np.tile([[-1.0], [0.0]], len(self.first))
            self.names = self._identities()[self.kept]
            rng = check_random_state(model.random_state)
            self.folds = assign_folds(self.names, self.members, rng)

    def _identities(self) -> Array:
        return identities(self.samples)

    def _encodings(self) -> tuple[Encoding, Encoding]:
        """The training samples as they were given, and as the solver has them."""
        return self.uncentred, self.encoded

    @property
    def n_steps(self) -> int | None:
        """How many steps callbacks will see, if that is known."""
        return len(self.first) if len(self.first) > 1 else None

    def run(self, tasks: Tasks) -> None:
        if not tasks.watched:
            return train_together([self])
        pairs = self._pairs()
        if len(self.members) == 2:

            def current(now: Progress) -> dict[str, Any]:
                self._record(0, now.machine())
                return self.attributes()

            gram = pairs.gram(0, 1)
            self._train(0, gram, None, lambda now: tasks.step("round", lambda: current(now)))
        else:
            stop = False
            for pair in np.flatnonzero(self.pending).tolist():
                gram = pairs.gram(self.first[pair], self.second[pair])
                # After a request to stop, one round gives each remaining pair a rough machine.
                self._train(pair, gram, None, (lambda now: True) if stop else None)
                stop = stop or tasks.step("pair", self.attributes)

    def _pairs(self) -> Pairs:
        return Pairs(
            self.encoded, self.members, self.model._cache_bytes, Resources.of(self.model.n_jobs)
        )

    def _places(self, pair: int) -> tuple[Array, Array]:
        """The rows and columns of a pair's entries in the coefficient matrix."""
        first, second = self.first[pair], self.second[pair]
        ids = [self.members[first], self.members[second]]
        return np.repeat([second - 1, first], [len(ids[0]), len(ids[1])]), np.concatenate(ids)

    def _labels(self, pair: int, ids: Array) -> Labels:
        signs = np.where(np.arange(len(ids)) < len(self.members[self.first[pair]]), 1.0, -1.0)
        return Labels(signs, self.sample_weights[ids], self.class_weights[ids])

    def _train(
        self,
        pair: int,
        gram: LazyGram,
        guess: Array | None,
        on_round: Callable[[Progress], bool] | None = None,
    ) -> None:
        model = self.model
        rows, ids = self._places(pair)
        labels = self._labels(pair, ids)
        if self.previous is not None:
            guess = self.previous[rows, ids]
        machine = model._train(gram, labels, model._options(on_round), guess)
        flood = self.floods if self.floods and self.floods.is_flood(ids, labels, machine) else None
        self._record(pair, flood.evened(ids, machine) if flood else machine)
        if self.sigmoids.size:
            self._calibrate(pair, gram, flood)

    def _calibrate(self, pair: int, gram: LazyGram, flood: Floods | None = None) -> None:
        """Each fold starts from the whole pair's solution, on the same cache of kernel values."""
        model, (rows, ids) = self.model, self._places(pair)
        labels, whole = self._labels(pair, ids), self.coefficients[rows, ids]

        def train(factors: Array) -> Machine:
            part = labels._replace(sample_weights=labels.sample_weights * factors)
            machine = model._train(gram, part, model._options(), whole * factors)
            return flood.evened(ids, machine) if flood else machine

        folds, names = self.folds[ids], self.names[ids]
        self.sigmoids[:, pair] = calibrate(train, labels.signs, labels.sample_weights, folds, names)

    def _record(self, pair: int, machine: Machine) -> None:
        self.coefficients[self._places(pair)] = machine.coefficients
        self.intercepts[pair], self.objectives[pair] = machine.intercept, machine.objective
        self.n_iter[pair] = machine.n_iter
        self.outcomes[pair] = replace(machine, coefficients=np.empty(0), decisions=np.empty(0))

    def machines(self) -> list[Machine]:
        """How the general solver's runs ended, without their arrays."""
        return [self.outcomes[pair] for pair in sorted(self.outcomes)]

    def attributes(self) -> dict[str, Any]:
        used = np.any(self.coefficients, axis=0)
        by_class = [ids[used[ids]] for ids in self.members]
        support = np.concatenate(by_class)
        coefficients = self.coefficients.take(support, axis=1)
        coefficients *= self.sign
        n_support = np.array([len(ids) for ids in by_class], np.int32)
        intercepts = self.sign * self.intercepts
        given, moved = self._encodings()
        if moved is not given:
            intercepts += intercept_shift(given, moved, support, coefficients, n_support)
        slowest = int(self.n_iter.argmax())
        # The compiled loop for small pairs reports only its end. From zero, the violation is 2.
        ends = [(0, 2.0), (self.n_iter[slowest], self.violations[slowest])]
        history = self.outcomes[slowest].history if slowest in self.outcomes else ends
        return {
            **self.model._model_attributes(
                self.samples, self.kept[support], coefficients, self.machines()
            ),
            "intercept_": intercepts,
            "n_support_": n_support,
            "n_iter_": self.n_iter.copy(),
            "dual_objective_": self.objectives.copy(),
            "convergence_": convergence(history),
            "probA_": self.sigmoids[0].copy(),
            "probB_": self.sigmoids[1].copy(),
        }


def train_together(path: list[Training]) -> None:
    """Run fits that differ only in C, ascending. A pair's machines share their kernel values."""
    _train_small_pairs(path)
    pending = np.flatnonzero(np.any([training.pending for training in path], axis=0)).tolist()
    if not pending:
        return
    pairs = path[0]._pairs()

    def train(at: int) -> None:
        pair = pending[at]
        gram, places = pairs.gram(path[0].first[pair], path[0].second[pair]), path[0]._places(pair)
        for last, training in zip([None, *path], path, strict=False):
            if training.pending[pair]:
                training._train(pair, gram, last.coefficients[places] if last else None)

    run_tasks(train, len(pending), pairs.n_workers)


def _train_small_pairs(path: list[Training]) -> None:
    start, model, members = path[0], path[0].model, path[0].members
    largest, fewest = (LARGEST_ON_A_PATH, 2) if len(path) > 2 else (LARGEST_CLASS, _MANY_CLASSES)
    labels = np.flatnonzero([0 < len(ids) <= largest for ids in members])
    sizes = [len(members[label]) for label in labels]
    plain = start.previous is None and not (start.sigmoids.size or model.verbose or start.floods)
    fits = 8 * sum(size**2 for size in sizes) <= model._cache_bytes
    if model._hinge_penalty() is None or not (
        plain and fits and model.max_iter < 0 and len(labels) >= fewest
    ):
        return
    ids = np.concatenate([members[label] for label in labels])
    weights = (start.sample_weights * start.class_weights)[ids]
    Cs = np.array([training.model._hinge_penalty() for training in path], float)
    small = SmallPairs(start.encoded.take(ids), sizes, weights, Cs, float(model.tol))

    def train(position: int) -> None:
        first = labels[position]
        for batch in small.solve(position):
            seconds = labels[batch.others]
            theirs = ids[small.starts[batch.others.start] : small.starts[batch.others.stop]]
            pairs = pair_number(first, seconds, len(members))
            for at, training in enumerate(path):
                training.coefficients[seconds[:, None] - 1, members[first]] = batch.first[at]
                training.coefficients[first, theirs] = batch.second[at]
                training.pending[pairs] = ~batch.solved[at]
                training.intercepts[pairs] = batch.intercepts[at]
                training.objectives[pairs] = batch.objectives[at]
                training.n_iter[pairs] = batch.n_iter[at]
                training.violations[pairs] = batch.violations[at]

    run_tasks(
        train, len(labels) - 1, threads_across_pairs(small.samples, Resources.of(model.n_jobs))
    )
