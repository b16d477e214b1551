"""Training and using a one-against-one support vector classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import gen_batches
from sklearn.utils.metaestimators import available_if

from gramian._base import BOOLEAN, RANDOM_STATE, one_of
from gramian._data import Samples, count
from gramian._estimator import (
    Tasks,
    atomic_fit,
    check_labels,
    check_two_classes,
    check_weights,
    weigh_classes,
)
from gramian._gram import LazyGram
from gramian._runtime import Array, Resources
from gramian._solvers.smo import Labels, Machine, Options, platt
from gramian.svm._base import BaseSVM
from gramian.svm._pairs import all_pairs, count_votes, pair_sums, tally
from gramian.svm._training import Training

# Predict on so few rows at a time that an array of all their pairs has about this many entries.
_BATCH_ENTRIES = 1 << 21


def _has_probabilities(model: "BaseSVC") -> bool:
    if not (model._wants_probabilities or len(model.__dict__.get("probA_", ()))):
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    class_weight: Any
    probability: bool
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    classes_: Array
    n_support_: Array
    probA_: Array
    probB_: Array

    _favours_prediction = False
    _training: type[Training] = Training
    _constraints = {
        # "deprecated" is in the parameters of scikit-learn's default SVC, and means False.
        "probability": [BOOLEAN, one_of("deprecated")],
        "class_weight": [one_of("balanced"), dict, None],
        "decision_function_shape": [one_of("ovr", "ovo")],
        "break_ties": [BOOLEAN],
        "random_state": RANDOM_STATE,
    }

    @property
    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and len(self.__dict__.get("probA_", ())):
            self._favours_prediction = True

    def _hinge_penalty(self) -> float | None:
        """C, if `_train` is the plain hinge machine, which has a quicker way for small classes."""
        return None

    def _train(
        self, gram: LazyGram, labels: Labels, options: Options, guess: Array | None
    ) -> Machine:
        raise NotImplementedError

    def _check_feasible(self, totals: Array) -> None:
        """Refuse parameters that classes with these total sample weights can't satisfy."""

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one machine for each pair of classes.

        Parameters
        ----------
        X : samples that the kernel takes, or a square matrix for "precomputed"
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        training = self._begin(X, y, sample_weight)
        tasks = Tasks(self, X, y, sample_weight, training.n_steps)
        training.run(tasks)
        self.__dict__.update(training.attributes())
        self._report(training.machines())
        tasks.finish()
        return self

    def _begin(self, X: Any, y: Any, sample_weight: Any) -> Training:
        samples = self._training_samples(X)
        labels = check_labels(self, y, count(samples))
        weights = check_weights(sample_weight, count(samples))
        classes, codes = np.unique(labels, return_inverse=True)
        previous = self._previous_coefficients(count(samples))
        if previous is not None and not np.array_equal(classes, self.classes_):
            previous = None
        self.classes_ = classes
        self.__dict__.pop("_favours_prediction", None)
        self.class_weight_ = weigh_classes(self.class_weight, classes, codes, weights)
        totals = np.bincount(codes, weights) * (self.class_weight_ > 0)
        check_two_classes(totals)
        self._check_feasible(totals)
        self._present = totals > 0
        return self._training(self, samples, codes, weights, previous)

    def _class_slices(self) -> list[slice]:
        ends = np.cumsum(self.n_support_).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def _linear_weights(self, vectors: Samples) -> Any:
        if len(self.classes_) == 2:
            return super()._linear_weights(vectors)
        sums = [self.dual_coef_[:, own] @ vectors[own] for own in self._class_slices()]
        first, second = all_pairs(len(sums))
        stacked = sp.vstack(sums, format="csr") if sp.issparse(sums[0]) else np.vstack(sums)
        return (
            stacked[first * (len(sums) - 1) + second - 1]
            + stacked[second * (len(sums) - 1) + first]
        )

    def _apply(self, X: Any, function: Callable[[Array], Array]) -> Array:
        """Apply a function to the pairs' decisions, which are positive for the first class."""
        rows = self._encode_test(X)
        n_classes = len(self.classes_)
        expansions = self._expansions(self._class_slices() if n_classes > 2 else [slice(None)])

        def decide(some: Any) -> Array:
            sums = [expansion(some, Resources.of(self.n_jobs)) for expansion in expansions]
            if n_classes == 2:
                return function(-(sums[0] + self.intercept_))
            return function(pair_sums(sums) + self.intercept_)

        size = max(_BATCH_ENTRIES // n_classes**2, 1)
        if len(rows) <= size:
            return decide(rows)
        return np.concatenate([decide(rows.take(batch)) for batch in gen_batches(len(rows), size)])

    def _against_rest(self, decisions: Array) -> Array:
        """Votes, plus less than a third of a vote for confidence, as in scikit-learn."""
        confidence = tally(decisions, len(self.classes_))
        return count_votes(decisions, len(self.classes_)) + confidence / (3 * (abs(confidence) + 1))

    def _winners(self, decisions: Array) -> Array:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if len(self.classes_) == 2:
            return (decisions[:, 0] < 0).astype(np.intp)
        if self.break_ties:
            return self._against_rest(decisions).argmax(axis=1)
        return count_votes(decisions, len(self.classes_)).argmax(axis=1)

    def decision_function(self, X: Any) -> Array:
        """Return the decision values.

        For two classes the shape is (n_samples,), and positive means `classes_[1]`. For more, it
        is (n_samples, n_classes) with "ovr", and (n_samples, n_pairs) with "ovo".
        """

        def shape(decisions: Array) -> Array:
            if len(self.classes_) == 2:
                return -decisions[:, 0]
            ovr = self.decision_function_shape == "ovr"
            return self._against_rest(decisions) if ovr else decisions

        return self._apply(X, shape)

    def predict(self, X: Any) -> Array:
        """Return the class that wins the most pairs."""
        winners = self._apply(X, self._winners)
        return self.classes_[winners]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return each class's calibrated probability. The largest need not be `predict`'s class."""
        return self._apply(X, self._probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _probabilities(self, decisions: Array) -> Array:
        if not len(self.probA_):
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        first, second = all_pairs(len(self.classes_))
        trained = self._present[first] & self._present[second]
        odds = -(self.probA_ * decisions + self.probB_)[:, trained]
        probabilities = np.zeros((len(decisions), len(self.classes_)))
        probabilities[:, self._present] = platt.couple(odds, int(self._present.sum()))
        if self._favours_prediction:
            return platt.favour(probabilities, self._winners(decisions))
        return probabilities
