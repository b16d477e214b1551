"""Learning a smooth function on the nodes of one graph."""

from collections.abc import Callable
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gramian._base import BOOLEAN, N_JOBS, POSITIVE, POSITIVE_COUNT, one_of, warn
from gramian._estimator import (
    Tasks,
    atomic_fit,
    check_labels,
    check_targets,
    check_two_classes,
    check_weights,
    weigh_classes,
)
from gramian._linalg import Laplacian
from gramian._runtime import Array, thread_count
from gramian._solvers.graph import LOSSES, Smoother, Smoothing, extend_faintly, rebalance
from gramian.kernels import EPSILON, OnGraph, as_nodes, laplacian_of, node_numbers


def _id_columns(X: object) -> list[str] | None:
    """The names of a frame's columns, if several make up a node's id."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    names = frame.columns if isinstance(frame, nw.DataFrame) else []
    return list(map(str, names)) if len(names) > 1 else None


class _GraphRegularized(CallbackSupportMixin, OnGraph):
    alpha: float
    epsilon: float
    loss: str
    tol: float
    max_iter: int
    n_jobs: int | None
    values_: Array
    reached_: Array
    node_ids_: Array | None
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
        if "values_" in self.__dict__:
            self._id_columns = None

    def _training_nodes(self, X: Any) -> tuple[Laplacian, Array]:
        if len(nodes := as_nodes(X)) == 0:
            raise ValueError(f"X has 0 samples, but {type(self).__name__} needs at least 1.")
        laplacian, self.node_ids_ = laplacian_of(self.graph)
        self._derived, self._id_columns = {}, _id_columns(X)
        return laplacian, node_numbers(nodes, len(laplacian), self.node_ids_, self._derived)

    def _test_nodes(self, X: Any) -> Array:
        check_is_fitted(self, "values_")
        if self._id_columns and (columns := _id_columns(X)) and columns != self._id_columns:
            raise ValueError(f"X has the columns {columns}, but fit had {self._id_columns}.")
        return node_numbers(as_nodes(X), len(self.values_), self.node_ids_, self._derived)

    def _solve(
        self,
        laplacian: Laplacian,
        nodes: Array,
        targets: Array,
        weights: Array,
        tasks: Tasks,
        finish: Callable[[Array], tuple[Array, Array]],
    ) -> None:
        """Fit the targets. `finish` turns the solution into `reached_` and `values_`."""
        problem = Smoothing(
            laplacian, nodes, targets, weights / self.alpha, float(self.epsilon), self.loss
        )
        smoother = Smoother(problem, self.tol, self.max_iter, thread_count(self.n_jobs))

        def attributes() -> dict[str, Any]:
            reached, values = finish(smoother.values)
            return {
                "reached_": reached,
                "values_": values,
                "n_iter_": smoother.n_iter,
                "residual_": smoother.residual,
            }

        stopped = False
        while not stopped and smoother.step():
            stopped = tasks.step("newton step", attributes)
        if not np.isfinite(smoother.residual):
            raise ValueError("The fit overflowed. Scale the targets and weights, or raise alpha.")
        self.__dict__.update(attributes())
        if smoother.residual > self.tol and not stopped:
            advice = "max_iter" if smoother.n_iter >= self.max_iter else "tol"
            warn(
                f"{type(self).__name__} stopped after {smoother.n_iter} iterations at a relative "
                f"residual of {smoother.residual:.2g}, above tol={self.tol:g}. Raise epsilon or "
                f"{advice}.",
                ConvergenceWarning,
            )
        tasks.finish()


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

    _constraints = {
        "loss": [one_of(*LOSSES)],
        "class_weight": [one_of("balanced"), dict, None],
        "balance": [BOOLEAN],
    }

    def __init__(
        self,
        graph: Any,
        *,
        alpha: float = 1.0,
        epsilon: float = 0.01,
        loss: str = "squared",
        class_weight: Any = None,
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
        self.balance = "values_" not in self.__dict__
        if not self.balance:
            self.loss_ = self.loss

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the values at all nodes from the labels y of the nodes X, which may repeat.

        A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        laplacian, nodes = self._training_nodes(X)
        classes, codes = np.unique(check_labels(self, y, len(nodes)), return_inverse=True)
        weights = check_weights(sample_weight, len(nodes))
        weights = weights * weigh_classes(self.class_weight, classes, codes, weights)[codes]
        totals = np.bincount(codes, weights)
        check_two_classes(totals)
        self.classes_, self.class_prior_ = classes, totals / totals.sum()
        self.loss_ = self.loss
        nodes, codes, weights = (each[weights > 0] for each in (nodes, codes, weights))
        binary = len(classes) == 2
        signs = np.where(codes[:, None] == np.arange(int(binary), len(classes)), 1.0, -1.0)
        # Balancing needs the fit to +1 at every label. A linear one follows from the others.
        solve_reach = self.balance and (binary or self.loss != "squared")
        if solve_reach:
            signs = np.column_stack([signs, np.ones(len(signs))])

        def finish(solution: Array) -> tuple[Array, Array]:
            values = solution[:, :-1] if solve_reach else solution
            if self.balance:
                reach = solution[:, -1] if solve_reach else values.sum(axis=1) / (2 - len(classes))
                values = np.hstack([-values, values]) if binary else values
                values = rebalance(laplacian, nodes, codes, values, reach, self.tol)
                values = np.diff(values) / 2 if binary else values
            return extend_faintly(laplacian, nodes, values), values[:, 0] if binary else values

        tasks = Tasks(self, X, y, sample_weight, None)
        self._solve(laplacian, nodes, signs, weights, tasks, finish)
        return self

    def decision_function(self, X: Any) -> Array:
        """Return each class's score, or for two classes one that is positive for `classes_[1]`."""
        nodes = self._test_nodes(X)
        return self.values_[nodes]

    def _by_class(self, X: Any, link: Callable[[Array], Array]) -> Array:
        """Apply `link` to the scores of all classes, and use the prior where there are none."""
        nodes = self._test_nodes(X)
        scores = self.values_[nodes]
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        scores[:, self.class_prior_ == 0] = -np.inf
        result = link(scores) if len(scores) else scores
        result[~self.reached_[nodes]] = self.class_prior_
        return result

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score."""
        best = self._by_class(X, lambda scores: scores).argmax(axis=1)
        return self.classes_[best]

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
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

    _constraints = {
        "loss": [one_of("squared")],
        "fit_intercept": [BOOLEAN],
    }

    def __init__(
        self,
        graph: Any,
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
        self.fit_intercept = "values_" not in self.__dict__
        if not self.fit_intercept:
            self.intercept_ = np.zeros(self.values_.shape[1:])[()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the values at all nodes from the targets y of the nodes X, which may repeat.

        y may have a column for each of several targets. A weight of 2 counts as two copies of the
        sample, and 0 as leaving it out.
        """
        laplacian, nodes = self._training_nodes(X)
        flat = np.ndim(y) != 2
        columns = [y] if flat else check_array(y, input_name="y").T
        targets = np.column_stack([check_targets(self, column, len(nodes)) for column in columns])
        weights = check_weights(sample_weight, len(nodes))
        nodes, targets, weights = (each[weights > 0] for each in (nodes, targets, weights))
        means = (weights / weights.sum()) @ targets * self.fit_intercept
        self.intercept_ = means[0] if flat else means

        def finish(values: Array) -> tuple[Array, Array]:
            reached = extend_faintly(laplacian, nodes, values)
            return reached, (values[:, 0] if flat else values) + self.intercept_

        tasks = Tasks(self, X, y, sample_weight, None)
        self._solve(laplacian, nodes, targets - means, weights, tasks, finish)
        return self

    def predict(self, X: Any) -> Array:
        """Return the values at these nodes."""
        nodes = self._test_nodes(X)
        return self.values_[nodes]
