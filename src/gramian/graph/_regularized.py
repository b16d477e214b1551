"""Learning a smooth function on the nodes of one graph."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gramian._base import (
    BOOLEAN,
    N_JOBS,
    POSITIVE,
    POSITIVE_COUNT,
    adopt,
    derived,
    is_fitted,
    one_of,
)
from gramian._estimator import Estimator, check_labels, check_targets, fitting
from gramian._runtime import Array, Resources
from gramian._solvers.graph import LOSSES, smooth
from gramian.graph._training import (
    Located,
    Problem,
    Settings,
    fields,
    id_columns,
    prepare_labels,
    prepare_targets,
    report,
)
from gramian.kernels import EPSILON, Numbering, OnGraph, as_nodes


class _GraphRegularized(OnGraph, Estimator):
    n_jobs: int | None

    values_: Array
    reached_: Array
    node_ids_: Array | None
    n_iter_: int
    residual_: float
    _id_columns: list[str] | None

    _constraints = {
        "graph": [],
        "alpha": [POSITIVE],
        "epsilon": [EPSILON],
        "tol": [POSITIVE],
        "max_iter": [POSITIVE_COUNT],
        "n_jobs": N_JOBS,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if is_fitted(self):
            self._id_columns = None

    def _fit(self, problem: Problem, X: object, y: object, sample_weight: object) -> Self:
        monitor = self._monitor(X, y, sample_weight, None, partial(fields, problem))
        on_step = partial(monitor.step, "newton step")
        solution = smooth(problem.smoothing, Resources.of(self.n_jobs), on_step)
        report(problem.smoothing, solution, type(self).__name__)
        adopt(self, fields(problem, solution))
        self._numbering(problem.X.numbering)
        monitor.finish()
        return self

    @derived
    def _numbering(self, known: Numbering | None = None) -> Numbering:
        """A fit hands over its own, since indexing the ids of a large graph takes a while."""
        return known or Numbering(len(self.values_), self.node_ids_)

    def _test_nodes(self, X: object) -> Array:
        check_is_fitted(self, "values_")
        if self._id_columns and (columns := id_columns(X)) and columns != self._id_columns:
            raise ValueError(f"X has the columns {columns}, but fit had {self._id_columns}.")
        return self._numbering().numbers(as_nodes(X))


def _is_logistic(model: "GraphRegularizedClassifier") -> bool:
    if getattr(model, "loss_", model.loss) != "logistic":
        raise AttributeError('predict_proba needs a fit with loss="logistic".')
    return True


class GraphRegularizedClassifier(ClassifierMixin, _GraphRegularized):
    """Label every node of a graph from a few known ones.

    It minimises Σ_i loss(y_i, f[node_i]) + α/2 fᵀ(L + εI)f over the values f at all nodes, with
    y = ±1 for each class against the rest, and L = I − D^(−1/2) W D^(−1/2). That is learning with
    the kernel `RegularizedLaplacian`, through its sparse inverse alone: memory is O(edges + nodes
    × classes), and an iteration is one pass over the edges, however many nodes have labels.

    With few labels, that minimum gives nearly every node to the class that has the most. So each
    class's part of f is then divided by its level, which is measured on the graph itself. Neither
    the labels nor the true classes need be of equal numbers.

    A node with no path to a labelled one has the scores 0, and gets the class with the most
    weight in training. One so far away that its scores are below `tol` follows the nearest node
    whose scores are not.

    Parameters
    ----------
    graph : networkx graph, adjacency matrix or Graph
        Undirected, with weights that are not negative. Samples are its node ids: a networkx
        graph's nodes, or a matrix's row numbers. Clones share it.
    alpha : float, default=1.0
        The strength of smoothing. A small one holds the labelled nodes to their labels.
    epsilon : float, default=0.01
        A label reaches about 1 / √ε steps. Iterations grow at most in that proportion.
    loss : "squared", "squared_hinge" or "logistic", default="squared"
        ½(y − f)², ½ max(0, 1 − yf)² or log(1 + exp(−yf)). The first takes one linear solve,
        and the others a few.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weights of each class's samples.
    balance : bool, default=True
        Even out the classes' levels. That also undoes most of a weight that a whole class shares.
        With False, `values_` is the minimum itself.
    tol : float, default=1e-8
        Stop when the gradient is this share of that at f = 0.
    max_iter : int, default=100_000
        The most conjugate-gradient iterations.
    n_jobs : int, default=None
        The number of threads, as in `SVC`. The result doesn't depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_prior_ : ndarray of shape (n_classes,)
        Each class's share of the training weight.
    values_ : ndarray of shape (n_nodes,) for two classes, or else (n_nodes, n_classes)
        The scores, in the graph's order of nodes.
    loss_ : str
        The loss that was fitted.
    reached_ : ndarray of shape (n_nodes,)
        Whether a node has a path to a labelled one.
    node_ids_ : ndarray of shape (n_nodes,), or None if the ids are 0, 1, 2, ...
    n_iter_ : int
    residual_ : float
        The share of the gradient that is left.

    Examples
    --------
    >>> import networkx as nx
    >>> from gramian import GraphRegularizedClassifier
    >>> model = GraphRegularizedClassifier(nx.path_graph("abcdef")).fit(["a", "f"], [0, 1])
    >>> model.predict(["b", "c", "d", "e"])
    array([0, 0, 1, 1])
    """

    classes_: Array
    class_prior_: Array
    loss_: str

    _constraints = {
        "loss": [one_of(*LOSSES)],
        "class_weight": [one_of("balanced"), dict, None],
        "balance": [BOOLEAN],
    }

    def __init__(
        self,
        graph: object,
        *,
        alpha: float = 1.0,
        epsilon: float = 0.01,
        loss: str = "squared",
        class_weight: object = None,
        balance: bool = True,
        tol: float = 1e-8,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
    ) -> None:
        self.graph = graph
        self.alpha = alpha
        self.epsilon = epsilon
        self.loss = loss
        self.class_weight = class_weight
        self.balance = balance
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.balance = not is_fitted(self)
        if not self.balance:
            self.loss_ = self.loss

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the values at all nodes from the labels y of the nodes X, which may repeat.

        A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        located = Located.read(self.graph, X, type(self).__name__)
        labels = check_labels(type(self).__name__, y, len(located.nodes))
        problem = prepare_labels(
            Settings.of(self), located, labels, sample_weight, self.class_weight, self.balance
        )
        return self._fit(problem, X, y, sample_weight)

    def decision_function(self, X: object) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        nodes = self._test_nodes(X)
        return self.values_[nodes]

    def _by_class(self, X: object, link: Callable[[Array], Array]) -> Array:
        """Apply `link` to the scores of all classes, and use the prior where there are none."""
        nodes = self._test_nodes(X)
        scores = self.values_[nodes]
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        scores[:, self.class_prior_ == 0] = -np.inf
        result = link(scores) if len(scores) else scores
        result[~self.reached_[nodes]] = self.class_prior_
        return result

    def predict(self, X: object) -> Array:
        """Return the class with the highest score."""
        best = self._by_class(X, lambda scores: scores).argmax(axis=1)
        return self.classes_[best]

    @available_if(_is_logistic)
    def predict_proba(self, X: object) -> Array:
        """Return the logistic function of each class's score, scaled to a sum of 1.

        A node with no path to a labelled one gets `class_prior_`.
        """
        return self._by_class(X, lambda scores: softmax(log_expit(scores), axis=1))


class GraphRegularizedRegressor(RegressorMixin, _GraphRegularized):
    """Estimate a quantity at every node of a graph from a few measurements.

    It predicts b + f, where b is the targets' weighted mean and f minimises
    Σ_i ½(y_i − b − f[node_i])² + α/2 fᵀ(L + εI)f. That is kernel ridge regression on the centred
    targets, with `RegularizedLaplacian(graph, epsilon)` and the same `alpha`, as one sparse solve:
    memory is O(edges + nodes × targets), and an iteration is one pass over the edges.

    Values tend to b away from the measurements, and are b at a node with no path to one.

    Parameters
    ----------
    graph, alpha, epsilon, tol, max_iter, n_jobs
        As in `GraphRegularizedClassifier`.
    loss : "squared", default="squared"
    fit_intercept : bool, default=True
        With False, b is 0.

    Attributes
    ----------
    values_ : ndarray of shape (n_nodes,) or (n_nodes, n_targets)
        b + f, in the graph's order of nodes.
    intercept_ : float, or ndarray of shape (n_targets,)
        b.
    reached_, node_ids_, n_iter_, residual_
        As in `GraphRegularizedClassifier`.

    Examples
    --------
    >>> import networkx as nx
    >>> from gramian import GraphRegularizedRegressor
    >>> model = GraphRegularizedRegressor(nx.cycle_graph(6), alpha=1e-3).fit([0, 3], [-3.0, 3.0])
    >>> model.predict([0, 1, 2, 3]).round(1)
    array([-3., -1.,  1.,  3.])
    """

    intercept_: float | Array

    _constraints = {"loss": [one_of("squared")], "fit_intercept": [BOOLEAN]}

    def __init__(
        self,
        graph: object,
        *,
        alpha: float = 1.0,
        epsilon: float = 0.01,
        loss: str = "squared",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
    ) -> None:
        self.graph = graph
        self.alpha = alpha
        self.epsilon = epsilon
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.fit_intercept = not is_fitted(self)
        if not self.fit_intercept:
            self.intercept_ = np.zeros(self.values_.shape[1:])[()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the values at all nodes from the targets y of the nodes X, which may repeat.

        y may have a column for each of several targets. A weight of 2 counts as two copies of the
        sample, and 0 as leaving it out.
        """
        located = Located.read(self.graph, X, type(self).__name__)
        check = partial(check_targets, type(self).__name__, n_samples=len(located.nodes))
        if np.ndim(y) == 2:
            targets = np.column_stack(list(map(check, check_array(y, input_name="y").T)))
        else:
            targets = check(y)
        problem = prepare_targets(
            Settings.of(self), located, targets, sample_weight, self.fit_intercept
        )
        return self._fit(problem, X, y, sample_weight)

    def predict(self, X: object) -> Array:
        """Return the values at these nodes."""
        nodes = self._test_nodes(X)
        return self.values_[nodes]
