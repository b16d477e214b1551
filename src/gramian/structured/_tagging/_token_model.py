"""What `SequenceSVM` and `SegmentSVM` share: from sequences to a matrix of token features."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from gramian._base import Fields, derived, is_frame
from gramian._data import Samples, as_samples, dense, frames, is_table
from gramian._estimator import kernel_defaults
from gramian._runtime import Array
from gramian._solvers.structured import StridedRows, make_rows
from gramian.approximation import Nystroem
from gramian.structured._landmarks import KERNEL_CONSTRAINTS, KernelSettings
from gramian.structured._lists import ListSettings, ListStructured, Meaning
from gramian.structured._tagging._tags import find_classes
from gramian.structured._tagging._tokens import (
    Sequences,
    Vocabulary,
    is_named,
    named_matrix,
    numeric_matrix,
)

# Prediction reads about this many tokens at a time.
_BATCH = 8192


@dataclass(frozen=True)
class TokenMap:
    """How tokens become rows of features. `width` is None for tokens that only a kernel reads."""

    names: Array | None
    width: int | None
    feature_map: Nystroem | None
    sparse: bool

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    @property
    def height(self) -> int:
        """The number of features that a token is scored by."""
        return (self.width or 0) if self.feature_map is None else self.feature_map.n_components

    def read(self, X: Sequences) -> Samples:
        if not X.starts[-1]:
            return sp.csr_array((0, self.height))
        if self.width is None:
            tokens: Samples = _objects(X)
        elif (named := self.names is not None) != is_named(X.first_token()):
            form = "feature dicts" if named else "matrices"
            raise ValueError(f"The model was fitted on {form}, so X must have them too.")
        elif named:
            tokens = named_matrix(chain.from_iterable(X.items), self._vocabulary, X.locate)
        else:
            tokens = numeric_matrix(X, self.width, self.sparse)
        return tokens if self.feature_map is None else self.feature_map.transform(tokens)

    def rows(self, tokens: Samples, n_columns: int) -> StridedRows:
        return make_rows(sp.csr_array(tokens) if self.sparse else dense(tokens), n_columns)

    def table(self, w: Array, height: int, n_columns: int) -> Array:
        """The weight table at the start of w, with a row for each of its columns."""
        table = w[: height * n_columns]
        return (
            table.reshape(height, n_columns).T if self.sparse else table.reshape(n_columns, height)
        )

    def fields(self) -> Fields:
        return {
            "feature_names_": self.names,
            "n_token_features_": self.width,
            "feature_map_": self.feature_map,
            "_sparse": self.sparse,
        }


def joined_names(names: Sequence[Any]) -> Array:
    return frames.objects(list(dict.fromkeys(chain.from_iterable(names))))


def joined_maps(maps: list[TokenMap]) -> TokenMap:
    if maps[0].feature_map is not None or maps[0].names is None:
        return maps[0]
    names = joined_names([each.names for each in maps])
    return replace(maps[0], names=names, width=len(names))


def joined_classes(classes: list[Array]) -> Array:
    same = all(np.array_equal(each, classes[0]) for each in classes)
    return classes[0] if same else find_classes(each.tolist() for each in classes)


@dataclass(frozen=True)
class TokenSettings(KernelSettings, ListSettings[Meaning]):
    @classmethod
    def of(cls, model: Any, **given: Any) -> Self:
        if callable(model.kernel):
            for name, default in kernel_defaults(model.__class__).items():
                if (value := getattr(model, name)) != default:
                    raise ValueError(
                        f"{name}={value!r} has no effect beside the kernel {model.kernel!r}. "
                        f"Set it on the kernel, or as kernel__{name} in a search."
                    )
        return super().of(model)

    @staticmethod
    def plain(inputs: list[Any]) -> list[Any]:
        # Anything else is an error, which `Sequences.of` reports with its position.
        as_given = list | tuple | np.ndarray | str | bytes | Mapping | Set
        return [
            x if isinstance(x, as_given) or is_table(x) or not np.iterable(x) else as_samples(x)
            for x in inputs
        ]

    def first_tokens(self, X: Sequences) -> tuple[Samples, TokenMap]:
        """The training tokens' features, and the map that later ones are read by."""
        if not X.starts[-1]:
            raise ValueError("Every sequence in X is empty. At least one token is needed.")
        kernel, first, names, feature_map = self.kernel, X.first_token(), None, None
        takes = "vectors" if kernel is None else getattr(kernel, "sample_kind", "any")
        if takes == "objects" or (takes == "any" and _is_object(first)):
            tokens: Samples = _objects(X)
        elif is_named(first):
            tokens = named_matrix(
                chain.from_iterable(X.items), vocabulary := Vocabulary(), X.locate
            )
            names = vocabulary.names()
        else:
            tokens = numeric_matrix(X, None, None if kernel is None else False)
        width = None if isinstance(tokens, list) else tokens.shape[1]
        if kernel is not None:
            tokens, feature_map = self.map_samples(kernel, tokens)
        return tokens, TokenMap(names, width, feature_map, sp.issparse(tokens))


class TokenModel(ListStructured):
    classes_: Array
    transitions_: Array
    start_: Array
    end_: Array
    feature_names_: Array | None
    n_token_features_: int | None
    feature_map_: Nystroem | None
    _sparse: bool

    _constraints = KERNEL_CONSTRAINTS

    @derived
    def _token_map(self) -> TokenMap:
        return TokenMap(
            self.feature_names_, self.n_token_features_, self.feature_map_, self._sparse
        )


def _is_object(token: object) -> bool:
    """Whether a token is text, or a row that mixes text with other things."""
    if isinstance(token, list | tuple):
        return len({isinstance(cell, str) for cell in token}) == 2
    return isinstance(token, str)


def _objects(X: Sequences) -> list[object]:
    for x, position in zip(X.items, X.positions, strict=True):
        if is_frame(x):
            raise ValueError(
                f"X[{position}] is a data frame, but the kernel takes a list of tokens for each "
                "sequence. Pass the column that holds them."
            )
    return list(chain.from_iterable(X.items))


def batches(X: list[Any]) -> Iterator[Sequences]:
    _, starts, positions = Sequences.of(X, np.arange(len(X)))
    cuts = np.unique(np.searchsorted(starts[:-1], np.arange(0, starts[-1] + 1, _BATCH))).tolist()
    for first, stop in pairwise([*cuts, len(X)]):
        if first < stop:
            own = starts[first : stop + 1] - starts[first]
            yield Sequences(X[first:stop], own, positions[first:stop])
