"""The structured SVM for a model written in Python."""

import copy
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone

from gramian._base import Fields, Saved, require
from gramian._estimator import fitting
from gramian._runtime import Array, Resources
from gramian._solvers.structured import UNIT, Oracle, StridedRows, Terms, check_weights_fit
from gramian.structured._lists import ListSettings, ListStructured
from gramian.structured._training import Layout, Seed

_REQUIRED = ("joint_feature", "loss", "inference", "loss_augmented_inference")


class StructuredModel(Saved):
    """The features, loss and inference of a problem, for `StructuredSVM`.

    A subclass defines `joint_feature`, `loss`, `inference` and `loss_augmented_inference`. Inputs
    x and outputs y may be any objects. If `__init__` stores each argument under its own name, or
    the class is a dataclass, the arguments can be searched as ``model__name``.

    Attributes
    ----------
    exact : bool, default=True
        Set it to False if inference may miss the maximum. No duality gap is reported then.
    positive : bool or array of bool, default=False
        Whether all the weights, or which of them, must not be negative.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian.structured import StructuredModel, StructuredSVM
    >>> class Multiclass(StructuredModel):
    ...     def __init__(self, n_classes=3):
    ...         self.n_classes = n_classes
    ...     def joint_feature(self, x, y):
    ...         return np.outer(np.arange(self.n_classes) == y, x).ravel()
    ...     def loss(self, y, other):
    ...         return float(y != other)
    ...     def inference(self, x, w):
    ...         return int(np.argmax(w.reshape(self.n_classes, -1) @ x))
    ...     def loss_augmented_inference(self, x, y, w):
    ...         scores = w.reshape(self.n_classes, -1) @ x
    ...         return int(np.argmax(scores + (np.arange(self.n_classes) != y)))
    >>> StructuredSVM(Multiclass()).fit(np.eye(3), [2, 0, 1]).predict(np.eye(3))
    [2, 0, 1]
    """

    exact: bool = True
    positive: ArrayLike = False

    def initialize(self, X: list[Any], y: list[Any]) -> None:
        """Optionally read sizes or labels from the training data. It is called on a copy."""

    def joint_feature(self, x: Any, y: Any) -> Any:
        """Return φ(x, y): an array or a sparse vector, always of the same size."""
        raise NotImplementedError

    def loss(self, y: Any, other: Any) -> float:
        """Return Δ(y, other) ≥ 0, the cost of predicting `other` for y. Δ(y, y) is 0."""
        raise NotImplementedError

    def inference(self, x: Any, w: Array) -> Any:
        """Return the output y′ that maximises ⟨w, φ(x, y′)⟩."""
        raise NotImplementedError

    def loss_augmented_inference(self, x: Any, y: Any, w: Array) -> Any:
        """Return the output y′ that maximises Δ(y, y′) + ⟨w, φ(x, y′)⟩."""
        raise NotImplementedError

    def slack_rescaled_inference(self, x: Any, y: Any, w: Array) -> Any:
        """Return the y′ that maximises Δ(y, y′) (1 + ⟨w, φ(x, y′) − φ(x, y)⟩).

        Only ``rescaling="slack"`` needs it.
        """
        raise NotImplementedError

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # scikit-learn refuses *args, which a model that is never searched has no reason to avoid.
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return sorted(each.name for each in parameters if each.kind in named)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the arguments of `__init__`, or none if they aren't kept under their names."""
        stored = all(hasattr(self, name) for name in self._get_param_names())
        return super().get_params(deep) if stored else {}

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def set_params(self, **parameters: Any) -> Self:
        """Set arguments of `__init__`, and run it again so that what it derives follows."""
        super().set_params(**parameters)
        if parameters:
            type(self).__init__(self, **self.get_params(deep=False))
        return self


def _defines(model: StructuredModel, name: str) -> bool:
    return getattr(getattr(model, name), "__func__", None) is not getattr(StructuredModel, name)


def _entries(model: StructuredModel, x: object, y: object) -> tuple[Array, Array, int]:
    """The places and values of the joint feature's nonzero entries, and its size."""
    feature = model.joint_feature(x, y)
    if sp.issparse(feature):
        feature = feature.tocoo()
        places = np.ravel_multi_index(feature.coords, feature.shape)
        return places, feature.data.astype(np.float64), int(np.prod(feature.shape))
    feature = np.asarray(feature, np.float64).ravel()
    places = (feature != 0).nonzero()[0]
    return places, feature[places], len(feature)


class _Search:
    """Asks a Python model for the worst output, and checks its answers."""

    def __init__(
        self,
        model: StructuredModel,
        X: list[Any],
        y: list[Any],
        positions: Array,
        slack: bool,
        resources: Resources,
    ) -> None:
        self.model, self.X, self.y, self.positions, self.slack = model, X, y, positions, slack
        self.size = _entries(model, X[0], y[0])[2]
        check_weights_fit(self.size, resources)
        self.truths = [self._feature(item, output) for item, output in enumerate(y)]
        self.difference = np.zeros(self.size)
        for item, output in enumerate(y):
            if loss := self._loss(item, output):
                raise self._fault(item, "loss", f"{loss} for the true output, where it must be 0")

    def _fault(self, item: int, method: str, what: str) -> ValueError:
        name = type(self.model).__name__
        return ValueError(f"For example {self.positions[item]}, {name}.{method} returned {what}.")

    def _feature(self, item: int, output: object) -> tuple[Array, Array]:
        places, values, size = _entries(self.model, self.X[item], output)
        if size != self.size:
            raise self._fault(item, "joint_feature", f"{size} values instead of {self.size}")
        if not np.isfinite(values).all():
            raise self._fault(item, "joint_feature", "NaN or infinity")
        return places, values

    def _loss(self, item: int, output: object) -> float:
        loss = float(self.model.loss(self.y[item], output))
        if not 0 <= loss < np.inf:
            raise self._fault(item, "loss", f"{loss}, but a loss must be finite and not negative")
        return loss

    def search(
        self, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
    ) -> tuple[int, float]:
        x, y = self.X[item], self.y[item]
        # The model gets a copy, which it is free to change.
        if not scale:
            output = self.model.inference(x, w.copy())
        elif self.slack:
            output = self.model.slack_rescaled_inference(x, y, w / scale)
        else:
            output = self.model.loss_augmented_inference(x, y, w / scale)
        loss = self._loss(item, output)
        (places, values), (true_places, true_values) = (
            self._feature(item, output),
            self.truths[item],
        )
        np.add.at(self.difference, places, values)
        np.subtract.at(self.difference, true_places, true_values)
        changed = (self.difference != 0).nonzero()[0]
        count = len(changed)
        terms.rows[:count], terms.offsets[:count] = UNIT, changed
        terms.coefficients[:count] = self.difference[changed] * (loss if self.slack else 1.0)
        self.difference[changed] = 0.0
        return count, loss


@dataclass(frozen=True)
class ModelLayout(Layout):
    model: StructuredModel

    def fields(self, w: Array) -> Fields:
        return {"model_": self.model, "coef_": w}


@dataclass(frozen=True)
class ModelSettings(ListSettings[ModelLayout]):
    model: StructuredModel

    @staticmethod
    def tables(X: object, inputs: list[Any]) -> Iterable[object]:
        # The inputs themselves are the model's business.
        return [X]

    def encode(
        self,
        X: list[Any],
        y: list[Any],
        positions: Array,
        layout: ModelLayout | None,
        resources: Resources,
    ) -> tuple[Oracle, ModelLayout]:
        slack, name = self.rescaling == "slack", type(self.model).__name__
        needed = _REQUIRED[:-1] if slack else _REQUIRED
        if missing := [method for method in needed if not _defines(self.model, method)]:
            raise TypeError(f"{name} must define {' and '.join(missing)}.")
        if layout is None:
            (model := clone(self.model)).initialize(X, y)
            # What it has kept of the samples must be its own.
            layout = ModelLayout(clone(model), exact=bool(model.exact))
        search = _Search(layout.model, X, y, positions, slack, resources)
        positive, size = np.asarray(layout.model.positive), search.size
        if positive.dtype != bool or positive.shape not in ((), (size,)):
            raise ValueError(
                f"{name}.positive must be a bool, or one for each of the {size} weights."
            )
        lower = np.where(positive, np.zeros(size), -np.inf) if positive.any() else None
        return Oracle(search, len(X), size, size, lower=lower, revisits=5), layout

    def merge(self, layouts: list[ModelLayout]) -> ModelLayout:
        # A model that reads sizes or labels from the data must find the same on each shard.
        if _defines(self.model, "initialize"):
            tokenize = require("dask.base", "dask").tokenize
            if len({tokenize(vars(layout.model)) for layout in layouts}) > 1:
                raise ValueError(
                    f"{type(self.model).__name__}.initialize gave different models on different "
                    "shards. Pass what it reads from the data as parameters of the model instead."
                )
        return layouts[0]


class StructuredSVM(ListStructured):
    """A large-margin learner for any `StructuredModel`.

    It minimises ½‖w‖² + C Σᵢ ξᵢ. With f(y) = ⟨w, φ(xᵢ, y)⟩, the slack ξᵢ is the maximum over y of
    Δ(yᵢ, y) + f(y) − f(yᵢ), which bounds the loss of the prediction. A pass costs one
    loss-augmented inference for each example and invariance.

    Parameters
    ----------
    model : StructuredModel
        It is copied, and never changed.
    C : float, default=1.0
        The slacks are summed, not averaged, as in `SVC`.
    solver : "frank-wolfe", "cutting-plane" or "subgradient", default="frank-wolfe"
        Block-coordinate Frank-Wolfe with averaging, one-slack cutting planes, or stochastic
        subgradient steps with averaging.
    rescaling : "margin" or "slack", default="margin"
        "slack" makes ξᵢ the maximum of Δ(yᵢ, y) (1 + f(y) − f(yᵢ)), and needs the model's
        `slack_rescaled_inference`.
    surrogate : "hinge" or "ramp", default="hinge"
        "ramp" makes ξᵢ = max(f + Δ) − max f, which is bounded, so that wrong labels count for
        less. The concave-convex procedure finds a local minimum, starting from the hinge's.
    invariances : list, default=None
        Functions ``(x, y) -> (x, y)``, or pairs of one and its cost. An example's one slack is the
        largest among itself and its transformed copies, each less its cost.
    tol : float, default=0.01
        The relative duality gap to stop at.
    max_iter : int, default=1000
        The most passes over the examples, for each convex problem.
    cache_size : float, default=200
        Megabytes of remembered outputs or planes, beyond which some are merged.
    random_state : int, RandomState or None, default=0
        It orders the examples in each pass.

    Attributes
    ----------
    model_ : StructuredModel
        The copy that was trained.
    coef_ : ndarray of shape (n_weights,)
    objective_ : float
        ½‖w‖² + C Σᵢ ξᵢ at `coef_`.
    dual_objective_ : float
        Minus a lower bound on the objective, which is the sign that `SVC` gives it.
    duality_gap_ : float
        (primal − dual) / primal, or NaN if inference is approximate. For the ramp, this and the
        bound are those of the last convex problem.
    convergence_ : dict of ndarray
        "iteration", "gap" and "objective" at each pass where they were evaluated.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from gramian.structured import StructuredModel, StructuredSVM
    >>> class Subset(StructuredModel):
    ...     def joint_feature(self, x, y):
    ...         return y @ x
    ...     def loss(self, y, other):
    ...         return np.sum(y != other)
    ...     def inference(self, x, w):
    ...         return x @ w > 0
    ...     def loss_augmented_inference(self, x, y, w):
    ...         return x @ w + np.where(y, -1, 1) > 0
    >>> X, y = [np.array([[1.0], [-2.0]])], [np.array([True, False])]
    >>> StructuredSVM(Subset(), C=10).fit(X, y).predict([np.array([[-1.0], [3.0], [2.0]])])
    [array([False,  True,  True])]
    """

    model_: StructuredModel

    _settings = ModelSettings
    _constraints = {"model": [StructuredModel]}

    def __init__(
        self,
        model: StructuredModel,
        C: float = 1.0,
        *,
        solver: str = "frank-wolfe",
        rescaling: str = "margin",
        surrogate: str = "hinge",
        invariances: Sequence[object] | None = None,
        tol: float = 1e-2,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Seed = 0,
    ) -> None:
        self.model = model
        self.C = C
        self.solver = solver
        self.rescaling = rescaling
        self.surrogate = surrogate
        self.invariances = invariances
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state

    def _slack_obstacle(self) -> str | None:
        if _defines(self.model, "slack_rescaled_inference"):
            return None
        return f"{type(self.model).__name__} does not define slack_rescaled_inference(x, y, w)"

    @fitting
    def fit(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from a list of inputs and a list of outputs. A weight multiplies C."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: object) -> list[Any]:
        """Return the list of the best outputs."""
        inputs = self._test_inputs(X)
        return [self.model_.inference(x, self.coef_.copy()) for x in inputs]

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the mean loss Δ of the predictions, so that higher is better."""
        inputs, outputs, weights = self._test_examples(X, y, sample_weight)
        pairs = zip(outputs, self.predict(inputs), strict=True)
        losses = [float(self.model_.loss(true, predicted)) for true, predicted in pairs]
        return 0.0 - float(np.average(losses, weights=weights))
