"""Learning to match the nodes of two graphs."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import BOOLEAN, CALLABLE, Fields, is_frame, one_of
from gramian._estimator import fitting
from gramian._runtime import Array, Resources
from gramian._solvers.structured import (
    LABEL,
    MATCHED,
    PENALTY,
    REWARD,
    Matchings,
    Oracle,
    match,
    node_gains,
)
from gramian.structured._lists import ListSettings, ListStructured, as_examples
from gramian.structured._matching._pair_scales import OVERFLOW, feature_units
from gramian.structured._matching._pairs import (
    Descriptor,
    Features,
    Reader,
    check_alike,
    check_clamped,
    check_partners,
    is_listed,
    pack,
)
from gramian.structured._training import Layout, Seed, warn_unused

# The parameters that prediction needs as they were in training.
_READING = ("node_attribute", "node_label", "edge_weight", "descriptor", "features")


@dataclass(frozen=True)
class MatchingLayout(Layout):
    """`units` turns the weights into those of the features as they were given."""

    reading: dict[str, Any]
    n_attributes: int
    labelled: bool
    partial: bool
    units: Array
    edge_unit: float

    def fields(self, w: Array) -> Fields:
        coef, stop = w * self.units, LABEL + self.labelled
        return {
            "coef_": coef[:stop],
            "intercept_": float(coef[MATCHED]),
            "edge_coef_": coef[REWARD:],
            "scale_": 1 / np.where(self.units > 0, self.units, np.inf)[:stop],
            "allow_unmatched_": self.partial,
            "n_attributes_": self.n_attributes,
            "_labelled": self.labelled,
            "_reading": self.reading,
            "_edge_unit": self.edge_unit,
        }


@dataclass(frozen=True)
class MatchingSettings(ListSettings[MatchingLayout]):
    inference: str
    allow_unmatched: bool | str
    reading: dict[str, Any]

    @classmethod
    def of(cls, model: Any, **given: Any) -> Self:
        if model.inference == "linear" and model.edge_weight is not None:
            warn_unused(model, {"edge_weight": "weight"}, 'unless inference="graduated"')
        return super().of(model, reading={name: getattr(model, name) for name in _READING})

    @staticmethod
    def tables(X: object, inputs: list[Any]) -> Iterable[object]:
        return [X] if is_frame(X) else (side for pair in inputs if is_listed(pair) for side in pair)

    def encode(
        self,
        X: list[Any],
        y: list[Any],
        positions: Array,
        layout: MatchingLayout | None,
        resources: Resources,
    ) -> tuple[Oracle, MatchingLayout]:
        reader = Reader(self.inference == "graduated", **self.reading)
        sides = reader.sides(X, positions)
        known = (layout.n_attributes, layout.labelled) if layout else (None, None)
        width, labelled = check_alike(sides, *known)
        partners, partial = [], self.allow_unmatched != "auto" and bool(self.allow_unmatched)
        for first, second, given, i in zip(sides[::2], sides[1::2], y, positions, strict=True):
            truth = check_partners(given, first.n_nodes, second.n_nodes, f"y[{i}]")
            partners += [truth, np.full(second.n_nodes, -1)]
            if np.count_nonzero(truth >= 0) < min(first.n_nodes, second.n_nodes):
                partial = True
                if not self.allow_unmatched:
                    raise ValueError(
                        f"y[{i}] leaves nodes of both sides unmatched, but allow_unmatched=False."
                    )
        n_features = len(layout.units) + LABEL if layout else None
        pairs = pack(sides, width, reader.features, n_features, resources)
        truths = np.concatenate(partners)
        if layout is None:
            # The search sees edge weights of about 1, which graduated assignment's schedule suits.
            unit = float(pairs.values.mean()) if pairs.values.any() else 1.0
            units, reading = feature_units(pairs, truths), copy.deepcopy(self.reading)
            layout = MatchingLayout(
                reading, width, labelled, partial, units, unit, exact=not reader.with_edges
            )
        units = layout.units.copy()
        units[MATCHED] *= layout.partial
        units[PENALTY] *= layout.edge_unit**2
        pairs = pairs._replace(values=pairs.values / layout.edge_unit)
        data = Matchings(pairs, truths, units, layout.partial)
        return Oracle(data, len(X), len(units), len(units), revisits=5), layout

    def merge(self, layouts: list[MatchingLayout]) -> MatchingLayout:
        if len({(len(each.units), each.labelled) for each in layouts}) > 1:
            raise ValueError("The parts of X differ in their nodes' attributes or labels.")
        units = np.array([each.units for each in layouts])
        mean = units.sum(axis=0) / np.maximum(np.count_nonzero(units, axis=0), 1)
        # A script's function comes back from a worker as a copy, which pickle would refuse.
        reading, partial = copy.deepcopy(self.reading), any(each.partial for each in layouts)
        return replace(layouts[0], reading=reading, partial=partial, units=mean)


class GraphMatchingSVM(ListStructured):
    """Learns to match the nodes of one graph or point set to those of another.

    A matching scores ⟨w, φ(u, v)⟩ + b for each matched pair of nodes, and the best one is found by
    linear assignment, in O(n² d + n³) for n nodes with d attributes. Training minimises
    ½‖w‖² + C Σᵢ ξᵢ, where ξᵢ bounds the number of nodes that are matched wrongly in pair i
    (Caetano et al., 2009). The features are put on a common scale first, so that C doesn't depend
    on the attributes' units.

    X is a list of pairs (first, second). Each side is an array of shape (n_nodes, n_attributes), a
    `gramian.Graph` or a networkx graph. For each pair, y has the position in the second of the
    partner of each node of the first, or -1 if it has none.

    Parameters
    ----------
    C : float, default=1.0
    inference : "linear" or "graduated", default="linear"
        "graduated" adds r − p (a − b)² for each arc of weight a that is mapped onto an arc of
        weight b, and learns r and p too. An undirected edge is two arcs. The best matching is then
        approximated by graduated assignment, in O(n² + n × edges) a step and O(n²) memory. An
        array's edges are its Delaunay triangulation if it has two columns, and otherwise join each
        row to its five nearest. Their weights are their lengths over the mean length.
    descriptor : callable, default=None
        Maps each side's attribute array to the one that φ sees, as `shape_context` does. An
        array's edges come from the original.
    features : callable, default=None
        φ(u, v): a vector, given two nodes' attributes. It is called once for every two nodes, and
        the results are stored. By default, minus the squared difference of each attribute.
    allow_unmatched : bool or "auto", default="auto"
        Whether nodes of both sides may stay unmatched at once, where no pair of them scores above
        zero. If not, the whole of the smaller side is matched. "auto" allows it if y does.
    node_attribute : str or None, default="attributes"
        The attribute of a graph's nodes that holds a number or a vector.
    node_label : str or None, default="label"
        If the nodes have this attribute, φ gets one more feature: -1 where the labels differ.
    edge_weight : str or None, default="weight"
        The attribute of a graph's edges. A missing "weight" is 1.
    solver, surrogate, invariances, tol, max_iter, cache_size, random_state
        As in `StructuredSVM`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        w, in the units of φ. The labels' weight, if any, is last.
    intercept_ : float
        b, which is 0 unless nodes may stay unmatched.
    edge_coef_ : ndarray of shape (2,)
        r and p, which are 0 for linear inference.
    scale_ : ndarray of shape (n_features,)
        What each feature was divided by in training. It is 0 for a feature that never varied.
    allow_unmatched_ : bool
    n_attributes_ : int
        How many attributes φ sees of each node.
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`. The gap is NaN for graduated inference.

    Examples
    --------
    The first attribute identifies a node, and the second misleads.

    >>> from gramian.structured import GraphMatchingSVM
    >>> X = [([[0, 9], [1, 0], [2, 5]], [[1, 9], [2, 0], [0, 4]])]
    >>> model = GraphMatchingSVM().fit(X, [[2, 0, 1]])
    >>> model.predict([([[5, 0], [7, 9]], [[7, 1], [5, 8], [9, 9]])])
    [array([1, 0])]
    """

    intercept_: float
    edge_coef_: Array
    allow_unmatched_: bool
    n_attributes_: int
    scale_: Array
    _labelled: bool
    _reading: dict[str, Any]
    _edge_unit: float

    _settings = MatchingSettings
    _constraints = {
        "inference": [one_of("linear", "graduated")],
        "descriptor": [CALLABLE, None],
        "features": [CALLABLE, None],
        "allow_unmatched": [BOOLEAN, one_of("auto")],
        "node_attribute": [str, None],
        "node_label": [str, None],
        "edge_weight": [str, None],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        inference: str = "linear",
        descriptor: Descriptor | None = None,
        features: Features | None = None,
        allow_unmatched: bool | str = "auto",
        node_attribute: str | None = "attributes",
        node_label: str | None = "label",
        edge_weight: str | None = "weight",
        solver: str = "frank-wolfe",
        surrogate: str = "hinge",
        invariances: Sequence[object] | None = None,
        tol: float = 1e-2,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Seed = 0,
    ) -> None:
        self.C = C
        self.inference = inference
        self.descriptor = descriptor
        self.features = features
        self.allow_unmatched = allow_unmatched
        self.node_attribute = node_attribute
        self.node_label = node_label
        self.edge_weight = edge_weight
        self.solver = solver
        self.surrogate = surrogate
        self.invariances = invariances
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state

    @fitting
    def fit(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from pairs and their true matchings. `sample_weight` has an entry for each pair."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: object, *, clamped: object = None) -> list[Array]:
        """Return for each pair the partner of each node of its first side, or -1.

        `clamped` has for each pair None or a dict ``{node: partner}`` of matches that are known.
        The partner -1 keeps a node unmatched.
        """
        inputs = self._test_inputs(X)
        known = [None] * len(inputs) if clamped is None else as_examples(clamped, "clamped")
        if len(known) != len(inputs):
            raise ValueError(f"clamped has {len(known)} entries for {len(inputs)} pairs.")
        resources = self._resources()
        return [self._match(pair, i, known[i], resources) for i, pair in enumerate(inputs)]

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the first sides' nodes whose partner, or lack of one, is right."""
        inputs, outputs, weights = self._test_examples(X, y, sample_weight)
        right = total = 0.0
        for i, predicted in enumerate(self.predict(inputs)):
            second = inputs[i][1]
            m = second.n_nodes if hasattr(second, "n_nodes") else _length(second)
            truth = check_partners(outputs[i], len(predicted), m, f"y[{i}]")
            right += weights[i] * np.count_nonzero(predicted == truth)
            total += weights[i] * len(truth)
        if not total:
            raise ValueError("There is nothing to score: no first side has any nodes.")
        return float(right / total)

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if self.__dict__.pop("_units", None) is not None:
            self._reading, self._edge_unit = {name: getattr(self, name) for name in _READING}, 1.0

    def _match(self, pair: object, position: int, clamped: object, resources: Resources) -> Array:
        reader = Reader(bool(self.edge_coef_.any()), **self._reading)
        sides = reader.sides([pair], [position])
        check_alike(sides, self.n_attributes_, self._labelled)
        n, m = (side.n_nodes for side in sides)
        partners = check_clamped(clamped, n, m, f"clamped[{position}]")
        n_features = len(self.coef_) - self._labelled
        pairs = pack(sides, self.n_attributes_, reader.features, n_features, resources)
        no_label = [] if self._labelled else [0.0]
        coef = np.concatenate([self.coef_, no_label, [self.intercept_], self.edge_coef_])
        pairs = pairs._replace(values=pairs.values / self._edge_unit)
        coef[PENALTY] *= self._edge_unit**2
        gain = node_gains(pairs, 0, coef)
        if not np.isfinite(gain).all():
            raise ValueError(OVERFLOW)
        match(pairs, 0, coef, gain, self.allow_unmatched_, partners)
        return partners


def _length(side: Any) -> int:
    return side.shape[0] if hasattr(side, "shape") else len(side)
