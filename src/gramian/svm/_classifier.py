"""Using a one-against-one support vector classifier."""

from collections.abc import Callable

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import gen_batches
from sklearn.utils.metaestimators import available_if

from gramian._base import BOOLEAN, RANDOM_STATE, one_of
from gramian._gram import Encoding
from gramian._runtime import Array
from gramian._solvers.smo import platt
from gramian.svm._base import BaseSVM
from gramian.svm._layout import all_pairs, tally
from gramian.svm._training import wants_probabilities

# Predict on so few rows at a time that an array of all their pairs has about this many entries.
_BATCH_ENTRIES = 1 << 21


def _has_probabilities(model: "BaseSVC") -> bool:
    if not (wants_probabilities(model.probability) or len(getattr(model, "probA_", ()))):
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    probability: bool
    decision_function_shape: str
    break_ties: bool

    classes_: Array
    class_weight_: Array
    probA_: Array
    probB_: Array
    # Which classes had samples of nonzero weight.
    _present: Array
    # In format 1, the likeliest class is made to be the predicted one.
    _favours_prediction: bool = False
    # For a model from elsewhere: the classes in the order in which they win a tied vote, and
    # whether its probabilities come from LIBSVM's iteration.
    _class_order: Array | None = None
    _couples_by_sweeps: bool = False

    _constraints = {
        "probability": [BOOLEAN, one_of("deprecated")],
        "class_weight": [one_of("balanced"), dict, None],
        "decision_function_shape": [one_of("ovr", "ovo")],
        "break_ties": [BOOLEAN],
        "random_state": RANDOM_STATE,
    }

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and len(getattr(self, "probA_", ())):
            self._favours_prediction = True

    def _apply(self, X: object, function: Callable[[Array], Array]) -> Array:
        """Apply a function to the pairs' decisions, which are positive for the first class."""
        rows, sums, resources = self._read(X)
        n_classes = len(self.classes_)

        def decide(some: Encoding) -> Array:
            decisions = sums(some, resources) + self.intercept_
            return function(-decisions if n_classes == 2 else decisions)

        size = max(_BATCH_ENTRIES // n_classes**2, 1)
        if len(rows) <= size:
            return decide(rows)
        return np.concatenate([decide(rows.take(batch)) for batch in gen_batches(len(rows), size)])

    def _against_rest(self, decisions: Array) -> Array:
        """Votes, plus less than a third of a vote for confidence, as in scikit-learn."""
        votes, confidence = tally(decisions, len(self.classes_))
        return votes + confidence / (3 * (abs(confidence) + 1))

    def _winners(self, decisions: Array) -> Array:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        if self.break_ties and len(self.classes_) > 2:
            return self._against_rest(decisions).argmax(axis=1)
        decisions = self._for_signs(decisions)
        if len(self.classes_) == 2:
            return (decisions[:, 0] < 0).astype(np.intp)
        votes, order = tally(decisions, len(self.classes_))[0], self._class_order
        return votes.argmax(axis=1) if order is None else order[votes[:, order].argmax(axis=1)]

    def decision_function(self, X: object) -> Array:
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

    def predict(self, X: object) -> Array:
        """Return the class that wins the most pairs."""
        winners = self._apply(X, self._winners)
        return self.classes_[winners]

    @available_if(_has_probabilities)
    def predict_proba(self, X: object) -> Array:
        """Return each class's calibrated probability. The largest need not be `predict`'s class."""
        return self._apply(X, self._probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: object) -> Array:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def coupling(self) -> tuple[Array, bool]:
        # What `_probabilities` reads, for code that writes it in another form.
        return self._present, self._favours_prediction

    def _probabilities(self, decisions: Array) -> Array:
        if not len(self.probA_):
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        odds = -(self.probA_ * decisions + self.probB_)
        if self._couples_by_sweeps:
            order = self._class_order
            order = np.arange(len(self.classes_)) if order is None else order
            return platt.couple_by_sweeps(odds, order)
        if self._present.all():
            probabilities = platt.couple(odds, len(self.classes_))
        else:
            first, second = all_pairs(len(self.classes_))
            odds = odds[:, self._present[first] & self._present[second]]
            probabilities = np.zeros((len(decisions), len(self.classes_)))
            probabilities[:, self._present] = platt.couple(odds, int(self._present.sum()))
        if self._favours_prediction:
            return platt.favour(probabilities, self._winners(decisions))
        return probabilities
