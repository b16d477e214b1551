"""A linear classifier for measures that are not a sum over the samples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Self, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.utils import Tags

from gramian._base import BOOLEAN, FRACTION, POSITIVE_COUNT, Fields, one_of
from gramian._data import Samples
from gramian._estimator import Monitor, check_labels, check_two_classes, check_weights, fitting
from gramian._runtime import Array, Resources
from gramian._solvers.structured import (
    UNIT,
    Oracle,
    Solution,
    StridedRows,
    Terms,
    check_weights_fit,
    minimize,
    worst_for_auc,
    worst_for_f1,
    worst_for_precision,
)
from gramian.structured._matrices._base import (
    MatrixStructured,
    read_matrix,
    row_scores,
    share_among_ties,
)
from gramian.structured._training import (
    Examples,
    Layout,
    Settings,
    make_solver,
    passes,
    warn_unused,
)

# Given the scores, the weight of Δ and room for the coefficients, it returns Δ.
Worst = Callable[..., float]


class Labellings:
    """The whole training set as one example, with the positives first.

    The rows are centred, and the last weight multiplies a constant of their typical length, so that
    its penalty is slight and doesn't depend on the origin.
    """

    worst: Worst

    def __init__(self, X: Samples, positive: Array) -> None:
        self.P, self.N = int(positive.sum()), int((~positive).sum())
        self.X = X[np.argsort(~positive, kind="stable")]
        self.mean = self.pending = np.asarray(X.mean(axis=0)).ravel()
        if sp.issparse(X):
            squares = self.X.data @ self.X.data / len(positive) - self.mean @ self.mean
        else:
            self.X -= self.mean
            self.pending = np.zeros_like(self.mean)
            squares = np.einsum("ij,ij", self.X, self.X) / len(positive)
        self.constant = math.sqrt(max(squares, 0.0))
        self.lead, self.offsets = np.empty(len(positive)), np.arange(X.shape[1] + 1)

    def scores(self, w: Array) -> Array:
        return row_scores(self.X, w[:-1]) + (self.constant * w[-1] - self.pending @ w[:-1])

    def search(
        self, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
    ) -> tuple[int, float]:
        loss = self.worst(self.scores(w), weight=float(scale), out=self.lead)
        total = self.lead.sum()
        terms.rows[:], terms.offsets[:] = UNIT, self.offsets
        terms.coefficients[:-1] = total * self.pending - row_scores(self.X.T, self.lead)
        terms.coefficients[-1] = -total * self.constant
        return len(w), loss

    def cuts(self, w: Array) -> tuple[Array, Array, Array]:
        """Each threshold between two distinct scores, and the hits and false alarms above it."""
        scores = self.scores(w)
        order = np.argsort(-scores)
        ranked = np.append(scores[order], scores.min() - 2)
        last = np.flatnonzero(ranked[:-1] != ranked[1:])
        hits = np.cumsum(order < self.P)[last]
        return (ranked[last] + ranked[last + 1]) / 2, hits, last + 1 - hits


@dataclass(frozen=True)
class MeasureSettings(Settings):
    measure: str
    k: float | None
    pos_label: object


@dataclass(frozen=True)
class MeasureLayout(Layout):
    """`top` is the k of precision at k."""

    data: Labellings
    classes: Array
    positive: int
    measure: str
    top: float

    def _cut(self, w: Array) -> float:
        P, N = self.data.P, self.data.N
        thresholds, hits, alarms = self.data.cuts(w)
        if self.measure == "f1":
            merits = hits / (P + hits + alarms)
        elif self.measure == "roc_auc":
            merits = hits / P - alarms / N
        else:
            merits = -np.abs(hits + alarms - self.top)
        return float(thresholds[merits.argmax()])

    def fields(self, w: Array) -> Fields:
        intercept = self.data.constant * w[-1] - self.data.mean @ w[:-1] - self._cut(w)
        sign = 1.0 if self.positive else -1.0
        return {
            "classes_": self.classes,
            "pos_label_": self.classes.tolist()[self.positive],
            "coef_": sign * w[None, :-1],
            "intercept_": np.array([sign * intercept]),
        }


def _top(k: float | None, n_samples: float, n_positives: float) -> float:
    if k is None:
        return n_positives or 1
    return min(k if k >= 1 else max(round(k * n_samples), 1), n_samples)


def _classes(settings: MeasureSettings, labels: Array) -> tuple[Array, int]:
    """The two classes, and the position of the one to be found."""
    classes, counts = np.unique(labels, return_counts=True)
    check_two_classes(counts)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y has {len(classes)} classes. "
            "Wrap MultivariateSVC in OneVsRestClassifier."
        )
    names, wanted = classes.tolist(), settings.pos_label
    if wanted is not None and wanted not in names:
        raise ValueError(f"pos_label={wanted!r} is not one of the classes, {names}.")
    if wanted is None and settings.measure != "roc_auc" and names not in ([0, 1], [-1, 1]):
        raise ValueError(
            f"The labels {names} don't say which class is positive, and measure="
            f"{settings.measure!r} depends on it. Pass the class to be found as pos_label, such as "
            f"pos_label={names[counts.argmin()]!r}."
        )
    return classes, 1 if wanted is None else names.index(wanted)


def _prepare(settings: MeasureSettings, X: object, y: object, resources: Resources) -> Examples:
    matrix, columns = read_matrix(X)
    labels = check_labels(settings.owner, y, matrix.shape[0])
    classes, positive = _classes(settings, labels)
    if settings.measure != "precision_at_k":
        warn_unused(settings, {"k": None}, 'unless measure="precision_at_k"')
    check_weights_fit(matrix.shape[1], resources)
    data, size = Labellings(matrix, labels == classes[positive]), matrix.shape[1] + 1
    top = _top(settings.k, len(labels), data.P)
    layout = MeasureLayout(data, classes, positive, settings.measure, top, columns=columns)
    return Examples(settings, layout, Oracle(data, 1, size, size), np.ones(1))


def _train(examples: Examples, resources: Resources, monitor: Monitor[Solution]) -> Solution:
    """Solve for one bound after another, until the solution is better than w = 0."""
    settings, layout = examples.settings, cast(MeasureLayout, examples.layout)
    data, problem = layout.data, examples.problem(resources)

    def solve(worst: Worst, tol: float) -> Solution:
        data.worst = worst
        solver = make_solver(settings, problem, resources)
        return minimize(solver, problem.n_weights, tol, settings.max_iter, None, passes(monitor))

    if layout.measure == "precision_at_k":
        bounds = _precision_bounds(data, layout.top)
    else:
        rough = layout.measure == "f1"
        solution = solve(partial(worst_for_auc, P=data.P), max(settings.tol, 0.05 * rough))
        bounds = _f1_bounds(data, solution.w) if rough and not solution.stopped else iter(())
    for worst in bounds:
        solution = solve(worst, settings.tol)
        if solution.stopped or problem.risk(solution.w) < problem.risk(np.zeros_like(solution.w)):
            break
    return solution


def _f1_bounds(data: Labellings, w: Array) -> Iterator[Worst]:
    """Bounds in which the negatives count less and less, down to where the classes balance."""
    _, hits, alarms = data.cuts(w)
    # This is F / (2 − F).
    ratio = float((hits / (data.P + alarms)).max())
    while True:
        yield partial(worst_for_f1, P=data.P, ratio=ratio)
        if ratio <= data.P / data.N / 2:
            return
        ratio /= 2


def _precision_bounds(data: Labellings, k: float) -> Iterator[Worst]:
    """Bounds for ever larger k, up to where they compare the classes' means."""
    top = min(int(k), max(data.P, data.N))
    while True:
        yield partial(worst_for_precision, P=data.P, k=top)
        if top >= data.N:
            return
        top = min(2 * top, data.N)


class MultivariateSVC(ClassifierMixin, MatrixStructured):
    """A linear two-class SVM that is trained for F1, ROC AUC or precision at k (Joachims, 2005).

    The whole training set is one example. It minimises ½‖w‖² + C ξ, where ξ bounds the training
    loss: 2P (1 − F1), P (1 − AUC), or the positives missing from the top k, for P positives. These
    count about 1 for each mistake, so C has the scale that it has in `LinearSVC`. A pass costs two
    products with X and at most one sort. The intercept is then set to suit the measure.

    Parameters
    ----------
    measure : "f1", "roc_auc" or "precision_at_k", default="f1"
        What is trained for, and what `score` returns. `predict` uses the threshold that on the
        training set gives the best F1, the best balanced accuracy, or k positives.
    C : float, default=1.0
    k : int, float or None, default=None
        For "precision_at_k": a number of samples, a share of them, or by default as many as there
        are positives, where precision equals recall.
    pos_label : label, default=None
        The class to be found. It may be left out if the labels are 0 and 1, −1 and 1 or booleans,
        where it is 1, and for "roc_auc", which is the same for either class.
    solver, tol, max_iter, cache_size
        As in `StructuredSVM`, but the defaults are "cutting-plane" and a `tol` of 0.001.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    pos_label_ : label
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
        As everywhere in scikit-learn, positive decision values mean ``classes_[1]``.
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`, for the last problem solved and before the intercept was set.
    n_features_in_, feature_names_in_

    Notes
    -----
    Where the classes overlap much, the plain bounds on F1 and precision are least at w = 0. So for
    F1, a negative's score counts F / (2 − F) times that of a positive, which is the ratio of costs
    that is best when the F1 is F. A first, rough fit for AUC gives F. If the solution is still no
    better than w = 0, that ratio is halved, or k is doubled, and the fit is repeated.

    Examples
    --------
    >>> from gramian.structured import MultivariateSVC
    >>> X, y = [[0], [1], [2], [3], [5], [6]], ["ham"] * 4 + ["spam"] * 2
    >>> MultivariateSVC(measure="f1", pos_label="spam").fit(X, y).predict([[3.5], [4.5]]).tolist()
    ['ham', 'spam']
    """

    classes_: Array
    pos_label_: object
    intercept_: Array

    _constraints = {
        "measure": [one_of("f1", "roc_auc", "precision_at_k")],
        "k": [POSITIVE_COUNT, FRACTION, None],
        "pos_label": [Real, str, BOOLEAN, None],
    }

    def __init__(
        self,
        measure: str = "f1",
        *,
        C: float = 1.0,
        k: float | None = None,
        pos_label: object = None,
        solver: str = "cutting-plane",
        tol: float = 1e-3,
        max_iter: int = 1000,
        cache_size: float = 200.0,
    ) -> None:
        self.measure = measure
        self.C = C
        self.k = k
        self.pos_label = pos_label
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @fitting
    def fit(self, X: object, y: object) -> Self:
        """Learn from a dense or sparse matrix and labels of two classes."""
        resources = self._resources()
        examples = _prepare(MeasureSettings.of(self), X, y, resources)
        return self._learn(examples, resources, (X, y, None), _train)

    def decision_function(self, X: object) -> Array:
        """Return scores, which are positive for ``classes_[1]``."""
        return row_scores(self._test_matrix(X), self.coef_[0]) + self.intercept_[0]

    def predict(self, X: object) -> Array:
        """Return labels. Each depends on its own row only."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Return the measure. For precision at k, tied samples share their positions."""
        scores = self.decision_function(X)
        labels = check_labels(type(self).__name__, y, len(scores))
        weights = check_weights(sample_weight, len(scores))
        if unknown := set(np.unique(labels).tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has the label {unknown.pop()!r}, which is not in classes_.")
        positive, second = labels == self.pos_label_, self.pos_label_ == self.classes_[1]
        if self.measure == "f1":
            return float(f1_score(positive, (scores > 0) == second, sample_weight=weights))
        scores = scores if second else -scores
        if self.measure == "roc_auc":
            return float(roc_auc_score(positive, scores, sample_weight=weights))
        order = np.argsort(-scores)
        # A sample takes up as many positions as it weighs.
        ranked, weights, hits = scores[order], weights[order], (positive * weights)[order]
        weights, hits = share_among_ties(weights, ranked), share_among_ties(hits, ranked)
        k = _top(self.k, weights.sum(), hits.sum())
        return float(np.interp(k, np.r_[0, weights.cumsum()], np.r_[0, hits.cumsum()]) / k)
