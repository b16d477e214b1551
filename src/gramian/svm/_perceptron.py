"""The kernel perceptron."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state

from gramian._base import BOOLEAN, POSITIVE_COUNT, RANDOM_STATE
from gramian._data import Samples, concatenate, count
from gramian._estimator import (
    KernelLike,
    KernelMachine,
    Tasks,
    atomic_fit,
    check_labels,
    check_two_classes,
    encode,
)
from gramian._gram import Encoding, kernel_order
from gramian._runtime import Array, Resources
from gramian._solvers.smo import run_epoch


class KernelPerceptron(ClassifierMixin, KernelMachine):
    """The perceptron in a kernel's feature space, for learning online.

    Each mistake adds the sample's φ(x) to the weights of its class, and subtracts it from those
    of the best wrong class; two classes share one set of weights. A mistake costs one kernel
    value for each sample in the batch. On data that the kernel can't separate, the support set
    keeps growing.

    Parameters
    ----------
    kernel, degree, gamma, coef0, n_jobs
        As in `SVC`.
    fit_intercept : bool, default=True
        Learn an intercept, as if the kernel were k + `intercept_scaling_`.
    max_iter : int, default=20
        The most passes that `fit` makes. It stops after one without a mistake.
    shuffle : bool, default=True
        Whether `fit` visits the samples in a new random order in each pass.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        The positions of the samples that were mistaken, counted across calls of `partial_fit`.
    support_vectors_, kernel_
        As in `SVC`.
    dual_coef_ : ndarray of shape (1, n_SV) for two classes, or else (n_classes, n_SV)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    intercept_scaling_ : float
        1 if k(x, x) is between 0.1 and 100 on average in the first batch, and otherwise its order
        of magnitude, so that the intercept keeps pace with the rest.
    n_iter_ : int
        The passes made by the last call.
    n_mistakes_, n_samples_seen_ : int
        Totals over all calls since the first.

    Examples
    --------
    >>> from gramian import KernelPerceptron
    >>> model = KernelPerceptron(gamma=1.0).partial_fit([[0], [3]], [0, 1], classes=[0, 1])
    >>> model.partial_fit([[0], [3], [6]], [0, 1, 1]).predict([[0], [3], [6]])
    array([0, 1, 1])
    """

    classes_: Array
    dual_coef_: Array
    intercept_: Array
    intercept_scaling_: float
    n_mistakes_: int
    n_samples_seen_: int

    _constraints = {
        "fit_intercept": [BOOLEAN],
        "max_iter": [POSITIVE_COUNT],
        "shuffle": [BOOLEAN],
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 20,
        shuffle: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and self.__sklearn_is_fitted__():
            self.intercept_scaling_ = 1.0

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start afresh, and pass over the data until there are no mistakes or `max_iter` is up."""
        samples = self._training_samples(X)
        labels = check_labels(self, y, count(samples))
        encoded = self._start(samples, labels)
        tasks = Tasks(self, X, y, None, self.max_iter)
        self._learn(samples, encoded, labels, tasks, self.max_iter, self.shuffle)
        return self

    @atomic_fit
    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Pass over a batch once, in its order.

        The first call needs `classes`, all the labels that will occur, and fixes parameters such
        as `gamma="scale"` from its batch.
        """
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            samples = self._training_samples(X)
            encoded = self._start(samples, check_labels(self, classes, np.size(classes)))
        elif isinstance(self.kernel_, str):
            raise ValueError(
                "partial_fit can't add samples to a precomputed kernel. Pass the kernel as a "
                "function, which may look values up in your matrix, or use fit."
            )
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's, {self.classes_}.")
        else:
            samples = self._test_samples(X)
            encoded = encode(self.kernel_, samples, Resources.of())
        labels = check_labels(self, y, count(samples))
        self._learn(samples, encoded, labels, Tasks(self, X, y, None, 1), 1, False)
        return self

    def _start(self, samples: Samples, labels: Array) -> Encoding:
        """Become the model that has seen nothing."""
        self.classes_ = np.unique(labels)
        check_two_classes(np.ones(len(self.classes_)))
        encoded, _ = self._encode_training(samples, np.ones(count(samples)))
        self.__dict__.update(self._support_attributes(samples, np.empty(0, np.intp)))
        self.intercept_ = np.zeros(1 if len(self.classes_) == 2 else len(self.classes_))
        self.dual_coef_ = np.empty((len(self.intercept_), 0))
        self.intercept_scaling_ = kernel_order(encoded)
        self.n_mistakes_ = self.n_samples_seen_ = 0
        return encoded

    def _learn(
        self,
        samples: Samples,
        encoded: Encoding,
        labels: Array,
        tasks: Tasks,
        n_epochs: int,
        shuffle: bool,
    ) -> None:
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise ValueError(
                f"y has the labels {unknown}, which are not in classes={self.classes_}."
            )
        codes = np.searchsorted(self.classes_, labels)
        scores = self._scores(encoded)
        coefficients = np.zeros_like(scores)
        bias = self.intercept_scaling_ if self.fit_intercept else 0.0
        rng = check_random_state(self.random_state)
        mistakes: list[int] = []

        def attributes() -> dict[str, Any]:
            used = np.flatnonzero(coefficients.any(axis=1))
            new = self._support_attributes(samples, used)
            if len(self.support_):
                new["support_vectors_"] = concatenate(
                    self.support_vectors_, new["support_vectors_"]
                )
            return new | {
                "support_": np.concatenate([self.support_, self.n_samples_seen_ + used]),
                "dual_coef_": np.hstack([self.dual_coef_, coefficients[used].T]),
                "intercept_": self.intercept_ + bias * coefficients.sum(axis=0),
                "n_iter_": len(mistakes),
                "n_mistakes_": self.n_mistakes_ + sum(mistakes),
                "n_samples_seen_": self.n_samples_seen_ + len(codes),
            }

        for _ in range(n_epochs):
            order = rng.permutation(len(codes)) if shuffle else np.arange(len(codes))
            mistakes.append(
                run_epoch(
                    encoded, codes, order, scores, coefficients, bias, Resources.of(self.n_jobs)
                )
            )
            if tasks.step("epoch", attributes) or not mistakes[-1]:
                break
        self.__dict__.update(attributes())
        tasks.finish()

    def _scores(self, rows: Encoding) -> Array:
        return self._expansions([slice(None)])[0](rows, Resources.of(self.n_jobs)) + self.intercept_

    def decision_function(self, X: Any) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        scores = self._scores(self._encode_test(X))
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]
