"""The estimators whose X and y are lists with an entry for each example."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramian._base import is_frame, wrapped
from gramian._data import as_samples, each, frames
from gramian._estimator import check_weights, require_y
from gramian._runtime import Array, Resources
from gramian._solvers.structured import Oracle
from gramian.structured._base import BaseStructured, check_same_columns
from gramian.structured._training import Examples, Layout, Settings, check_invariances

Meaning = TypeVar("Meaning", bound=Layout)


def as_examples(items: object, name: str) -> list[Any]:
    """The examples of a list, an array, a sparse matrix, a series or a data frame."""
    if is_frame(items):
        return list(wrapped(items).to_numpy())
    if isinstance(items, str | bytes | Mapping | Set) or not (
        sp.issparse(items) or np.iterable(items)
    ):
        raise TypeError(f"{name} must be a list, but it is of type {type(items).__name__}.")
    return each(as_samples(items))


def check_examples(owner: str, X: object, y: object) -> tuple[list[Any], list[Any]]:
    require_y(owner, y)
    inputs, outputs = as_examples(X, "X"), as_examples(y, "y")
    if len(inputs) != len(outputs):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {len(inputs)} and y has "
            f"{len(outputs)}."
        )
    if not inputs:
        raise ValueError("X is empty. At least one example is needed.")
    return inputs, outputs


@dataclass(frozen=True)
class ListSettings(Settings, Generic[Meaning]):
    """How to read the examples of one kind, and encode them."""

    invariances: Sequence[object] | None

    def encode(
        self,
        X: list[Any],
        y: list[Any],
        positions: Array,
        layout: Meaning | None,
        resources: Resources,
    ) -> tuple[Oracle, Meaning]:
        """Validate the items, and encode them in the layout given or in one that suits them.

        `positions` has each item's place in the user's X, for error messages.
        """
        raise NotImplementedError

    def merge(self, layouts: list[Meaning]) -> Meaning:
        """One layout that suits the data of all these."""
        raise NotImplementedError

    @staticmethod
    def tables(X: object, inputs: list[Any]) -> Iterable[object]:
        """The parts of X which, if they are data frames, must have the same columns."""
        return inputs

    @staticmethod
    def plain(inputs: list[Any]) -> list[Any]:
        """The examples in the containers that `encode` reads."""
        return inputs


def _same_columns(tables: Iterable[object], known: Any) -> list[object] | None:
    for table in filter(is_frame, tables):
        check_same_columns(names := frames.column_names(table), known)
        known = names
    return known


def prepare(
    settings: ListSettings[Meaning],
    X: object,
    y: object,
    sample_weight: ArrayLike | None,
    resources: Resources,
    layout: Meaning | None = None,
) -> Examples:
    """Encode each example of some weight with its invariant copies. Shards share one `layout`."""
    inputs, outputs = check_examples(settings.owner, X, y)
    weights = check_weights(sample_weight, len(inputs))
    invariances = check_invariances(settings.invariances, "invariances")
    columns = _same_columns(settings.tables(X, inputs), layout and layout.columns["_columns"])
    inputs, kept = settings.plain(inputs), np.flatnonzero(weights)
    items = []
    for i in kept.tolist():
        items.append((inputs[i], outputs[i]))
        for number, (transform, _) in enumerate(invariances):
            items.append(pair := transform(inputs[i], outputs[i]))
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise ValueError(f"invariances[{number}] must return a tuple (x, y).")
    costs = [0.0, *(cost for _, cost in invariances)]
    inputs, outputs = map(list, zip(*items, strict=True))
    oracle, layout = settings.encode(inputs, outputs, kept.repeat(len(costs)), layout, resources)
    layout = replace(layout, columns={"_columns": columns})
    return Examples(settings, layout, oracle.in_groups(costs), weights[kept])


class ListStructured(BaseStructured):
    communication_: dict[str, int]
    _columns: list[object] | None

    _settings: ClassVar[type[ListSettings[Any]]]
    _constraints = {"invariances": [list, tuple, None]}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _fit(self, X: object, y: object, sample_weight: ArrayLike | None) -> Self:
        resources = self._resources()
        examples = prepare(self._settings.of(self), X, y, sample_weight, resources)
        return self._learn(examples, resources, (X, y, sample_weight))

    def _test_inputs(self, X: object) -> list[Any]:
        check_is_fitted(self)
        inputs = as_examples(X, "X")
        _same_columns(self._settings.tables(X, inputs), self._columns)
        return self._settings.plain(inputs)

    def _test_examples(
        self, X: object, y: object, sample_weight: ArrayLike | None
    ) -> tuple[list[Any], list[Any], Array]:
        inputs, outputs = check_examples(type(self).__name__, self._test_inputs(X), y)
        return inputs, outputs, check_weights(sample_weight, len(inputs))
