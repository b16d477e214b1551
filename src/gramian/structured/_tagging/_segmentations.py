"""Encoding sequences and their spans for the semi-Markov search."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._base import Fields
from gramian._data import Samples
from gramian._runtime import Array, Resources
from gramian._solvers.structured import PADDING, Oracle, Segments, StridedRows, padded
from gramian.structured._tagging._spans import Span, has_tags, read_spans
from gramian.structured._tagging._tags import find_classes, numbering
from gramian.structured._tagging._token_model import (
    TokenMap,
    TokenSettings,
    joined_classes,
    joined_maps,
    joined_names,
)
from gramian.structured._tagging._tokens import Sequences, Vocabulary, is_named, named_matrix
from gramian.structured._training import Layout

SegmentFeatures = Callable[[Any, int, int], object]


@dataclass(frozen=True)
class OwnFeatures:
    """The user's features of a stretch of tokens, and their `names` if they are dicts."""

    function: SegmentFeatures | None
    names: Array | None = None
    width: int = 0

    @cached_property
    def vocabulary(self) -> Vocabulary | None:
        return None if self.names is None else Vocabulary(self.names)


def _own_rows(
    function: SegmentFeatures,
    X: Sequences,
    L: int,
    vocabulary: Vocabulary | None,
    width: int | None,
) -> sp.csr_array:
    """A row for each token and length up to L, from dicts if there is a vocabulary."""
    stretches = [
        (i, start, end)
        for i, length in enumerate(X.lengths())
        for start in range(length)
        for end in range(start + 1, min(start + L, length) + 1)
    ]
    if not stretches:
        return sp.csr_array((0, width))

    def where(row: int) -> str:
        i, start, end = stretches[row]
        return f"segment_features(X[{X.positions[i]}], {start}, {end})"

    results = (function(X.items[i], start, end) for i, start, end in stretches)
    if vocabulary is not None:
        entries = named_matrix(results, vocabulary, where).tocoo()
    else:
        vectors = [np.asarray(result, np.float64).ravel() for result in results]
        width = len(vectors[0]) if width is None else width
        for row, vector in enumerate(vectors):
            if len(vector) != width or not np.isfinite(vector).all():
                raise ValueError(f"{where(row)} must give {width} finite numbers.")
        entries = sp.coo_array(np.array(vectors))
    item, start, end = np.array(stretches).T
    places = (X.starts[item] + start) * L + end - start - 1
    shape = X.starts[-1] * L, entries.shape[1]
    return sp.csr_array((entries.data, (places[entries.row], entries.col)), shape)


@dataclass(frozen=True)
class SegmentLayout(Layout):
    """Training had tokens `outside` the spans or not, and its y was `tagged` or had spans."""

    tokens: TokenMap
    own: OwnFeatures
    classes: Array
    max_length: int
    outside: bool
    tagged: bool

    def _barred(self) -> Array:
        """Bars every link into the outside label, if training had no outside tokens."""
        K = len(self.classes) + 1
        barred = np.zeros((K + 2, K))
        barred[:, 0] = 0.0 if self.outside else -np.inf
        return barred

    def read(self, X: Sequences) -> tuple[Samples, Samples]:
        """The features of the tokens, and those of the stretches or None."""
        tokens, own, L = self.tokens.read(X), self.own, self.max_length
        if own.function is None:
            return tokens, None
        return tokens, _own_rows(own.function, X, L, own.vocabulary, own.width)

    def lattice(self, tokens: Samples, own: Samples, starts: Array) -> tuple[Segments, StridedRows]:
        K, L, longest = len(self.classes) + 1, self.max_length, int(np.diff(starts).max())
        if own is not None:
            tokens = sp.block_diag([sp.csr_array(tokens), own], "csr")
        data = Segments(
            starts=starts,
            codes=np.zeros(starts[-1], np.int64),
            n_labels=K,
            max_length=L,
            own_rows=-1 if own is None else int(starts[-1]),
            links_at=3 * K * (self.tokens.height + self.own.width),
            barred=padded(self._barred()),
            links=padded(self._barred()),
            scores=np.zeros(3 * K * longest + PADDING),
            own_scores=np.zeros((own is not None) * K * L * longest + PADDING),
            arriving=np.zeros(K * (longest + 1) + PADDING),
            best=np.zeros(K * longest),
            lengths=np.zeros(K * longest, np.int64),
            path=np.zeros(longest, np.int64),
        )
        return data, self.tokens.rows(tokens, 3 * K)

    def fields(self, w: Array) -> Fields:
        K, height = len(self.classes) + 1, self.tokens.height
        table = self.tokens.table(w, height + self.own.width, 3 * K)
        rest = w[table.size : -PADDING].reshape(-1, K)
        links = rest[: K + 2] + self._barred()
        return {
            **self.tokens.fields(),
            "classes_": self.classes,
            "max_length_": self.max_length,
            "segment_feature_names_": self.own.names,
            "coef_": table[:, :height].reshape(3, K, height),
            "segment_coef_": table[:K, height:],
            "length_coef_": rest[K + 2 :].T,
            "transitions_": links[:K],
            "start_": links[K],
            "end_": links[K + 1],
            "_segment_features": self.own.function,
            "_outside": self.outside,
            "_tagged": self.tagged,
        }


@dataclass(frozen=True)
class SegmentSettings(TokenSettings[SegmentLayout]):
    max_length: int | None
    segment_features: SegmentFeatures | None

    def _longest(self, spans: list[list[Span]], positions: Array) -> int:
        longest = [max((end - start for start, end, _ in each), default=1) for each in spans]
        if self.max_length is not None and max(longest) > self.max_length:
            raise ValueError(
                f"y[{positions[np.argmax(longest)]}] has a span of {max(longest)} tokens, but "
                f"max_length={self.max_length}. Raise it, or split the span."
            )
        return int(self.max_length or max(longest))

    def _first_own(self, X: Sequences, L: int) -> tuple[Samples, OwnFeatures]:
        if (function := copy.deepcopy(self.segment_features)) is None:
            return None, OwnFeatures(None)
        vocabulary = Vocabulary() if is_named(function(X.first(), 0, 1)) else None
        rows = _own_rows(function, X, L, vocabulary, None)
        names = None if vocabulary is None else vocabulary.names()
        return rows, OwnFeatures(function, names, rows.shape[1])

    def encode(
        self,
        X: list[Any],
        y: list[Any],
        positions: Array,
        layout: SegmentLayout | None,
        resources: Resources,
    ) -> tuple[Oracle, SegmentLayout]:
        sequences = Sequences.of(X, positions)
        starts, spans = sequences.starts, read_spans(y, sequences.lengths(), positions.tolist())
        if layout is None:
            L = self._longest(spans, positions)
            classes = find_classes([label for _, _, label in each] for each in spans)
            outside = sum(end - start for each in spans for start, end, _ in each) < starts[-1]
            tokens, token_map = self.first_tokens(sequences)
            own, features = self._first_own(sequences, L)
            token_map = replace(token_map, sparse=token_map.sparse or own is not None)
            layout = SegmentLayout(token_map, features, classes, L, outside, has_tags(y))
        else:
            tokens, own = layout.read(sequences)
        data, rows = layout.lattice(tokens, own, starts)
        codes = numbering(layout.classes)
        for first, each in zip(starts.tolist(), spans, strict=False):
            for start, end, label in each:
                data.codes[first + start : first + end] = 2 * codes[label] + 3
                data.codes[first + start] -= 1
        n_weights = data.links_at + (data.n_labels + 2 + data.max_length) * data.n_labels + PADDING
        return Oracle(data, len(X), n_weights, 12 * len(data.path) + 2, rows), layout

    def merge(self, layouts: list[SegmentLayout]) -> SegmentLayout:
        # A script's function comes back from a worker as a copy, which pickle would refuse.
        own = replace(layouts[0].own, function=copy.deepcopy(self.segment_features))
        if own.names is not None:
            names = joined_names([each.own.names for each in layouts])
            own = OwnFeatures(own.function, names, len(names))
        return SegmentLayout(
            joined_maps([each.tokens for each in layouts]),
            own,
            joined_classes([each.classes for each in layouts]),
            max(each.max_length for each in layouts),
            any(each.outside for each in layouts),
            any(each.tagged for each in layouts),
            columns=layouts[0].columns,
        )
