"""The kernel perceptron."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import BOOLEAN, POSITIVE_COUNT, RANDOM_STATE, Fields, is_fitted, warn
from gramian._data import Samples, concatenate, count
from gramian._estimator import (
    Inputs,
    KernelLike,
    Monitor,
    TrainingSet,
    check_labels,
    check_two_classes,
    choose_kernel,
    encode,
    fitting,
)
from gramian._gram import Encoding, Expansion, brought_near, kernel_order
from gramian._runtime import Array, Resources
from gramian._solvers.smo import run_epoch
from gramian.svm._base import Sums, SupportModel
from gramian.svm._probability import Seed

_COLUMNS = ("n_features_in_", "feature_names_in_", "_column_names")


class _Learned(NamedTuple):
    """The fields that a further batch adds to."""

    classes_: Array
    support_: Array
    support_vectors_: Samples
    dual_coef_: Array
    intercept_: Array
    intercept_scaling_: float
    n_mistakes_: int
    n_samples_seen_: int


class _Batch(NamedTuple):
    """Samples, the model before it meets them, and its scores on them."""

    training: TrainingSet
    before: _Learned
    scores: Array


class _Updates(NamedTuple):
    """A row of coefficients for each sample of a batch, and each pass's number of mistakes."""

    coefficients: Array
    mistakes: list[int]


def _first_batch(inputs: Inputs, labels: Array, resources: Resources) -> _Batch:
    """For the model that has seen nothing, and knows these labels."""
    classes, none = np.unique(labels), np.empty(0, np.intp)
    check_two_classes(np.ones(len(classes)))
    training = inputs.encode(np.ones(len(inputs)), resources)
    width, scaling = 1 if len(classes) == 2 else len(classes), kernel_order(training.encoded)
    before = _Learned(classes, none, [], np.empty((width, 0)), np.zeros(width), scaling, 0, 0)
    return _Batch(training, before, np.zeros((len(inputs), width)))


def _codes(labels: Array, classes: Array) -> Array:
    if len(unknown := np.setdiff1d(labels, classes)):
        raise ValueError(f"y has the labels {unknown}, which are not in classes={classes}.")
    return np.searchsorted(classes, labels)


def _train(
    batch: _Batch,
    codes: Array,
    bias: float,
    orders: Iterable[Array],
    resources: Resources,
    monitor: Monitor[_Updates],
) -> _Updates:
    """Pass over the batch in each order, until there is no mistake."""
    encoded, scores = batch.training.encoded, batch.scores.copy()
    coefficients, mistakes = updates = _Updates(np.zeros_like(scores), [])
    for order in orders:
        mistakes.append(run_epoch(encoded, codes, order, scores, coefficients, bias, resources))
        if monitor.step("epoch", lambda: updates) or not mistakes[-1]:
            break
    return updates


def _fields(batch: _Batch, bias: float, updates: _Updates) -> Fields:
    (training, before, _), (coefficients, mistakes) = batch, updates
    used = np.flatnonzero(coefficients.any(axis=1))
    vectors = training.copy(used)
    if len(before.support_):
        vectors = concatenate(before.support_vectors_, vectors)
    after = before._replace(
        support_=np.concatenate([before.support_, before.n_samples_seen_ + used]),
        support_vectors_=vectors,
        dual_coef_=np.hstack([before.dual_coef_, coefficients[used].T]),
        intercept_=before.intercept_ + bias * coefficients.sum(axis=0),
        n_mistakes_=before.n_mistakes_ + sum(mistakes),
        n_samples_seen_=before.n_samples_seen_ + len(coefficients),
    )
    return {**training.fields(), **after._asdict(), "n_iter_": len(mistakes)}


class KernelPerceptron(ClassifierMixin, SupportModel):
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
    intercept_scaling_: float
    n_iter_: int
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
        random_state: Seed = 0,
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
        if version < 2 and is_fitted(self):
            self.intercept_scaling_ = 1.0

    @fitting
    def fit(self, X: object, y: ArrayLike) -> Self:
        """Start afresh, and pass over the data until there are no mistakes or `max_iter` is up."""
        inputs, resources = self._inputs(X), Resources.of(self.n_jobs)
        labels = check_labels(type(self).__name__, y, len(inputs))
        batch = _first_batch(inputs, labels, resources)
        return self._learn(X, y, batch, labels, self.max_iter, self.shuffle, resources)

    @fitting
    def partial_fit(self, X: object, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Pass over a batch once, in its order.

        The first call needs `classes`, all the labels that will occur, and fixes parameters such
        as `gamma="scale"` from its batch.
        """
        resources = Resources.of(self.n_jobs)
        if not is_fitted(self):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            inputs = self._inputs(X)
            batch = _first_batch(
                inputs, check_labels(type(self).__name__, classes, np.size(classes)), resources
            )
        elif isinstance(self.kernel_, str):
            raise ValueError(
                "partial_fit can't add samples to a precomputed kernel. Pass the kernel as a "
                "function, which may look values up in your matrix, or use fit."
            )
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's, {self.classes_}.")
        else:
            batch = self._next_batch(X, resources)
        labels = check_labels(type(self).__name__, y, len(batch.scores))
        return self._learn(X, y, batch, labels, 1, False, resources)

    def _inputs(self, X: object) -> Inputs:
        return Inputs.read(choose_kernel(self), X, type(self).__name__)

    def _next_batch(self, X: object, resources: Resources) -> _Batch:
        samples, state = self._test_samples(X), vars(self)
        encoded = encode(self.kernel_, samples, resources)
        columns = {name: state[name] for name in _COLUMNS if name in state}
        return _Batch(
            TrainingSet(self.kernel_, samples, columns, np.arange(count(samples)), encoded),
            _Learned(*(state[name] for name in _Learned._fields)),
            self._sums(resources)(encoded, resources) + self.intercept_,
        )

    def _learn(
        self,
        X: object,
        y: object,
        batch: _Batch,
        labels: Array,
        n_epochs: int,
        shuffle: bool,
        resources: Resources,
    ) -> Self:
        codes, rng = _codes(labels, batch.before.classes_), check_random_state(self.random_state)
        size = len(codes)
        orders = (rng.permutation(size) if shuffle else np.arange(size) for _ in range(n_epochs))
        bias = batch.before.intercept_scaling_ if self.fit_intercept else 0.0
        monitor = self._monitor(X, y, None, n_epochs, fields := partial(_fields, batch, bias))
        updates, encoded = (
            _train(batch, codes, bias, orders, resources, monitor),
            batch.training.encoded,
        )
        if n_epochs > 1 and updates.mistakes[-1] and brought_near(encoded) is not encoded:
            warn(
                "The samples are far from 0 for their spread, so the perceptron learns very slowly "
                "with a linear kernel. Centre them, for example with StandardScaler.",
                ConvergenceWarning,
            )
        self._adopt(fields(updates))
        monitor.finish()
        return self

    def _sums_over(self, support: Encoding) -> Sums:
        return Expansion(support, self.dual_coef_.T)

    def decision_function(self, X: object) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        rows = self._encode_test(X, resources := Resources.of(self.n_jobs))
        scores = self._sums(resources)(rows, resources) + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: object) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]
