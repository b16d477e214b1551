"""Fitting along a path of C on one fold, from samples that were encoded for all the folds."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gramian._data import Samples, count, take
from gramian._estimator import KernelLike, check_weights, is_precomputed
from gramian._gram import Encoding, LazyGram
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Machine
from gramian.svm._base import BaseSVM
from gramian.svm._classification import SVC
from gramian.svm._regression import SVR
from gramian.svm._training import train_together

Point = dict[str, float]
"""A value of C, and for regression perhaps one of epsilon."""


class Part(NamedTuple):
    """Some of the samples, as the user would have passed them and as encoded."""

    X: Samples
    y: Array
    sample_weight: Array | None
    encoded: Encoding


class Fold(NamedTuple):
    kernel: KernelLike
    """Resolved on the training part alone."""
    train: Part
    test: Part


class FoldModel(BaseSVM):
    """A whole estimator, as a scorer may expect, that takes its fold's encodings as given."""

    _fold: Fold
    _plain: type[BaseSVM]

    def _encode_training(self, samples: Samples, weights: Array) -> tuple[Encoding, Array]:
        self.kernel_ = self._fold.kernel
        kept, encoded = np.flatnonzero(weights), self._fold.train.encoded
        return encoded if len(kept) == len(encoded) else encoded.take(kept), kept

    def _kept_samples(self, samples: Samples, positions: Array) -> Samples:
        """No copy of its own, since the model lasts only until it is scored."""
        return np.empty((0, 0)) if is_precomputed(self.kernel_) else take(samples, positions)

    def _encode_test(self, X: Any) -> Encoding:
        held_out = X is self._fold.test.X
        if held_out != self._derived.get("held_out"):
            self._derived = {"held_out": held_out}
        return self._fold.test.encoded if held_out else super()._encode_test(X)

    def _encode_support(self) -> Encoding:
        if self._derived.get("held_out"):
            return self._centred_support(self._fold.train.encoded.take(self.support_))
        return super()._encode_support()

    def _at(self, fold: Fold, point: Point) -> Any:
        model = copy.copy(self)
        model.__dict__.update(point, _fold=fold)
        return model

    def path(
        self, fold: Fold, points: Sequence[Point]
    ) -> Iterator[tuple["FoldModel", list[Machine]]]:
        """For each point, a fitted copy of this model, and how its solves ended."""
        raise NotImplementedError

    def plain(self) -> BaseSVM:
        """The same model, free of its fold."""
        model = object.__new__(self._plain)
        model.__dict__.update(self.__dict__, _derived={})
        if model.__dict__.pop("_fold", None) is not None:
            every = np.arange(len(self.support_))
            model.support_vectors_ = model._kept_samples(self.support_vectors_, every)
        return model


class FoldSVC(FoldModel, SVC):
    _plain = SVC

    def path(
        self, fold: Fold, points: Sequence[Point]
    ) -> Iterator[tuple[FoldModel, list[Machine]]]:
        trainings = [self._at(fold, point)._begin(*fold.train[:3]) for point in points]
        train_together(trainings)
        while trainings:
            training = trainings.pop(0)
            training.model.__dict__.update(training.attributes())
            yield training.model, training.machines()


class FoldSVR(FoldModel, SVR):
    _plain = SVR

    def path(
        self, fold: Fold, points: Sequence[Point]
    ) -> Iterator[tuple[FoldModel, list[Machine]]]:
        X, y, sample_weight, _ = fold.train
        first = self._at(fold, points[0])
        samples = first._training_samples(X)
        weights = check_weights(sample_weight, count(samples))
        encoded, kept = first._encode_training(samples, weights)
        moved = self._centred(encoded)
        gram, guess, last_C = (
            LazyGram(moved, Resources.of(self.n_jobs).with_cache(self._cache_bytes)),
            None,
            0.0,
        )
        for point in points:
            model = first._at(fold, point)
            # C starts again from its smallest value for each epsilon.
            guess = guess if last_C < model.C else None
            machine = model._train(gram, y[kept], weights[kept], model._options(), guess)
            model.__dict__.update(model._attributes(samples, kept, encoded, moved, machine))
            guess, last_C = machine.coefficients, model.C
            yield model, [machine]
