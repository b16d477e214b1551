"""One fit of a one-against-one classifier."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state

from gramian._core.gram import Gram
from gramian._core.jit import Array
from gramian._core.threads import run_tasks
from gramian._estimator.fitting import Tasks
from gramian._solvers.machines import Labels, Machine, Progress
from gramian._solvers.small_pairs import LARGEST_CLASS, SmallPairs
from gramian.kernels._samples import Samples
from gramian.svm._pairs import Pairs, all_pairs, pair_number, threads_across_pairs
from gramian.svm._probability import assign_folds, calibrate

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
        self.encoded, self.kept = model._encode_training(samples, weights)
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
        self.outcomes: dict[int, Machine] = {}
        self.sigmoids = np.empty((2, 0))
        if model._wants_probabilities:
            self.sigmoids = np.tile([[-1.0], [0.0]], len(self.first))
            classes = [self.kept[ids] for ids in self.members]
            folds = assign_folds(samples, classes, check_random_state(model.random_state))
            self.folds = folds[self.kept]

    @property
    def n_steps(self) -> int | None:
        """How many steps callbacks will see, if that is known."""
        return len(self.first) if len(self.first) > 1 else None

    def run(self, tasks: Tasks) -> None:
        model = self.model
        if not tasks.watched:
            self._train_small_pairs()
        if not len(pending := np.flatnonzero(self.pending).tolist()):
            return
        self.pairs = Pairs(self.encoded, self.members, model._cache_bytes, model.n_jobs)
        if len(self.members) == 2:

            def current(now: Progress) -> dict[str, Any]:
                self._record(0, now.machine())
                return self.attributes()

            self._train(0, lambda now: tasks.step("round", lambda: current(now)))
        elif not tasks.watched:
            run_tasks(lambda at: self._train(pending[at]), len(pending), self.pairs.n_workers)
        else:
            stop = False
            for pair in pending:
                # After a request to stop, one round gives each remaining pair a rough machine.
                self._train(pair, (lambda now: True) if stop else None)
                stop = stop or tasks.step("pair", self.attributes)

    def _train_small_pairs(self) -> None:
        model = self.model
        labels = np.flatnonzero([0 < len(ids) <= LARGEST_CLASS for ids in self.members])
        sizes = [len(self.members[label]) for label in labels]
        plain = self.previous is None and not (self.sigmoids.size or model.verbose)
        fits = 8 * sum(size**2 for size in sizes) <= model._cache_bytes
        C = model._hinge_penalty()
        if C is None or not (
            plain and fits and model.max_iter < 0 and len(labels) >= _MANY_CLASSES
        ):
            return
        ids = np.concatenate([self.members[label] for label in labels])
        bounds = C * (self.sample_weights * self.class_weights)[ids]
        small = SmallPairs(self.encoded.take(ids), sizes, bounds, float(model.tol))

        def train(position: int) -> None:
            first = labels[position]
            for batch in small.solve(position):
                seconds = labels[batch.others]
                theirs = ids[small.starts[batch.others.start] : small.starts[batch.others.stop]]
                self.coefficients[seconds[:, None] - 1, self.members[first]] = batch.first
                self.coefficients[first, theirs] = batch.second
                pairs = pair_number(first, seconds, len(self.members))
                self.pending[pairs] = ~batch.solved
                self.intercepts[pairs], self.objectives[pairs] = batch.intercepts, batch.objectives
                self.n_iter[pairs] = batch.n_iter

        run_tasks(train, len(labels) - 1, threads_across_pairs(small.samples, model.n_jobs))

    def _places(self, pair: int) -> tuple[Array, Array]:
        """The rows and columns of a pair's entries in the coefficient matrix."""
        first, second = self.first[pair], self.second[pair]
        ids = [self.members[first], self.members[second]]
        return np.repeat([second - 1, first], [len(ids[0]), len(ids[1])]), np.concatenate(ids)

    def _labels(self, pair: int, ids: Array) -> Labels:
        signs = np.where(np.arange(len(ids)) < len(self.members[self.first[pair]]), 1.0, -1.0)
        return Labels(signs, self.sample_weights[ids], self.class_weights[ids])

    def _train(self, pair: int, on_round: Callable[[Progress], bool] | None = None) -> None:
        model = self.model
        rows, ids = self._places(pair)
        gram = self.pairs.gram(self.first[pair], self.second[pair])
        labels = self._labels(pair, ids)
        guess = None if self.previous is None else self.previous[rows, ids]
        machine = model._train(gram, labels, model._options(on_round), guess)
        self._record(pair, machine)
        if self.sigmoids.size:
            self._calibrate(pair, gram)

    def _calibrate(self, pair: int, gram: Gram) -> None:
        """Each fold starts from the whole pair's solution, on the same cache of kernel values."""
        model, (rows, ids) = self.model, self._places(pair)
        labels, whole = self._labels(pair, ids), self.coefficients[rows, ids]

        def train(mask: Array) -> Machine:
            part = labels._replace(sample_weights=labels.sample_weights * mask)
            return model._train(gram, part, model._options(), whole * mask)

        folds = self.folds[ids]
        self.sigmoids[:, pair] = calibrate(train, labels.signs, labels.sample_weights, folds)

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
        return {
            **self.model._model_attributes(
                self.samples, self.kept[support], coefficients, self.machines()
            ),
            "intercept_": self.sign * self.intercepts,
            "n_support_": np.array([len(ids) for ids in by_class], np.int32),
            "n_iter_": self.n_iter.copy(),
            "dual_objective_": self.objectives.copy(),
            "probA_": self.sigmoids[0].copy(),
            "probB_": self.sigmoids[1].copy(),
        }
