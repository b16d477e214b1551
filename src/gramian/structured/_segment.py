"""The semi-Markov SVM."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gramian._base import CALLABLE, POSITIVE_COUNT
from gramian._estimator import atomic_fit, check_weights
from gramian._runtime import Array
from gramian._solvers.structured import PADDING, Oracle, Rows, Segments, decode_segments, padded
from gramian.structured._base import Layout, check_examples
from gramian.structured._spans import (
    Span,
    has_tags,
    read_spans,
    span_f1,
    spans_of_codes,
    tags_of_spans,
)
from gramian.structured._token_model import (
    TokenModel,
    batches,
    joined_names,
    name_array,
    read_table,
    table_height,
    table_rows,
)
from gramian.structured._tokens import (
    Vocabulary,
    find_classes,
    is_named,
    named_matrix,
    numbering,
    sequence_starts,
)


class SegmentSVM(TokenModel):
    """A semi-Markov structured SVM, which finds labelled spans in a sequence.

    A span with the label k scores the sum of its tokens' scores for k, further scores for its
    first and its last token, a weight for its length, the score of any `segment_features`, and a
    transition from the segment before. Each token outside the spans is a segment of its own, and
    there are none unless training had some. The loss counts the tokens whose BIO tag is wrong.
    With K labels, a token costs K (K + max_length + 3 × its nonzero features) in each pass.

    X is as in `SequenceSVM`. y has for each sequence a list of spans (start, end, label), with the
    end exclusive, or a list of BIO tags such as "B-PER", "I-PER" and "O". Predictions take the form
    that training had.

    Parameters
    ----------
    C : float, default=1.0
    max_length : int, default=None
        The most tokens in a span. None takes the longest in y; a longer one there is an error.
    segment_features : callable, default=None
        ``f(x, start, end)`` gives a feature dict or a vector for the tokens ``x[start:end]``. It is
        called once for each stretch of up to `max_length` tokens.
    kernel, degree, gamma, coef0, n_components, random_state, n_jobs
        As in `SequenceSVM`.
    rescaling : "margin", default="margin"
        "slack" is refused.
    solver, surrogate, invariances, tol, max_iter, cache_size
        As in `StructuredSVM`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The spans' labels. The arrays below have one more, in first place, for outside tokens.
    max_length_ : int
    coef_ : ndarray of shape (3, n_classes + 1, n_features)
        For any token of a span, its first and its last.
    segment_coef_ : ndarray of shape (n_classes + 1, n_segment_features)
    length_coef_ : ndarray of shape (n_classes + 1, max_length_)
    transitions_ : ndarray of shape (n_classes + 1, n_classes + 1)
    start_, end_ : ndarray of shape (n_classes + 1,)
    segment_feature_names_ : ndarray of str or None
    n_token_features_, feature_names_, feature_map_
        As in `SequenceSVM`.
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`.

    Examples
    --------
    >>> from gramian import SegmentSVM
    >>> def features(text):
    ...     return [{"word": word, "title": word.istitle()} for word in text.split()]
    >>> X = [features("in New York today"), features("to Rome"), features("La Paz is high")]
    >>> model = SegmentSVM().fit(X, [[(1, 3, "city")], [(1, 2, "city")], [(0, 2, "city")]])
    >>> model.predict([features("we flew to San Diego today")])
    [[(3, 5, 'city')]]
    """

    coef_: Array
    segment_coef_: Array
    length_coef_: Array
    transitions_: Array
    start_: Array
    end_: Array
    _tagged: bool

    _constraints = {
        "max_length": [POSITIVE_COUNT, None],
        "segment_features": [CALLABLE, None],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        max_length: int | None = None,
        segment_features: Callable[[Any, int, int], Any] | None = None,
        kernel: Any = None,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        solver: str = "frank-wolfe",
        rescaling: str = "margin",
        surrogate: str = "hinge",
        invariances: Any = None,
        tol: float = 1e-2,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.max_length = max_length
        self.segment_features = segment_features
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.n_components = n_components
        self.solver = solver
        self.rescaling = rescaling
        self.surrogate = surrogate
        self.invariances = invariances
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if "_n_own" in vars(self):
            self._segment_features = self.segment_features if vars(self)["_n_own"] else None

    def _span_layout(self, spans: list[list[Span]], n_tokens: int, positions: Array) -> Layout:
        sizes = [[end - start for start, end, _ in each] for each in spans]
        longest = [max(each, default=1) for each in sizes]
        if self.max_length is not None and max(longest) > self.max_length:
            raise ValueError(
                f"y[{positions[np.argmax(longest)]}] has a span of {max(longest)} tokens, but "
                f"max_length={self.max_length}. Raise it, or split the span."
            )
        return {
            "classes_": find_classes([label for _, _, label in each] for each in spans),
            "max_length_": int(self.max_length or max(longest)),
            "segment_feature_names_": None,
            "_segment_features": copy.deepcopy(self.segment_features),
            "_outside": sum(map(sum, sizes)) < n_tokens,
        }

    def _merge_layouts(self, layouts: list[Layout]) -> Layout:
        merged = super()._merge_layouts(layouts)
        for key in ("max_length_", "_outside", "_tagged"):
            merged[key] = max(layout[key] for layout in layouts)
        if (names := joined_names(layouts, "segment_feature_names_")) is not None:
            merged.update(segment_feature_names_=names, _n_own=len(names))
        return merged

    def _own_features(
        self, X: list[Any], starts: Array, positions: Array, layout: Layout, cache: dict[str, Any]
    ) -> Any:
        """A row for each token and length. The first call of a fit completes the layout."""
        features = layout["_segment_features"]
        L, first = layout["max_length_"], "_n_own" not in layout
        stretches = [
            (i, start, end)
            for i, length in enumerate(np.diff(starts).tolist())
            for start in range(length)
            for end in range(start + 1, min(start + L, length) + 1)
        ]
        if not stretches:
            return sp.csr_array((0, layout["_n_own"]))

        def where(row: int) -> str:
            i, start, end = stretches[row]
            return f"segment_features(X[{positions[i]}], {start}, {end})"

        results = (features(X[i], start, end) for i, start, end in stretches)
        if first and is_named(features(X[stretches[0][0]], 0, 1)):
            matrix = named_matrix(results, vocabulary := Vocabulary(), where)
            layout["segment_feature_names_"] = name_array(vocabulary)
        elif layout["segment_feature_names_"] is not None:
            if "segments" not in cache:
                cache["segments"] = Vocabulary(layout["segment_feature_names_"])
            matrix = named_matrix(results, cache["segments"], where)
        else:
            vectors = [np.asarray(result, np.float64).ravel() for result in results]
            width = layout.get("_n_own", len(vectors[0]))
            for row, vector in enumerate(vectors):
                if len(vector) != width or not np.isfinite(vector).all():
                    raise ValueError(f"{where(row)} must give {width} finite numbers.")
            matrix = sp.csr_array(np.array(vectors))
        if first:
            layout.update(_n_own=matrix.shape[1], _sparse=True)
        item, start, end = np.array(stretches).T
        places, entries = (starts[item] + start) * L + end - start - 1, matrix.tocoo()
        shape = (starts[-1] * L, matrix.shape[1])
        return sp.csr_array((entries.data, (places[entries.row], entries.col)), shape)

    def _lattice(
        self,
        X: list[Any],
        tokens: Any,
        starts: Array,
        positions: Array,
        layout: Layout,
        cache: dict[str, Any],
    ) -> tuple[Segments, Rows]:
        K, L, own = len(layout["classes_"]) + 1, layout["max_length_"], -1
        if layout["_segment_features"] is not None:
            features = self._own_features(X, starts, positions, layout, cache)
            tokens, own = sp.block_diag([sp.csr_array(tokens), features], "csr"), int(starts[-1])
        layout.setdefault("_n_own", 0)
        longest = int(np.diff(starts).max())
        data = Segments(
            starts=starts,
            codes=np.zeros(starts[-1], np.int64),
            n_labels=K,
            max_length=L,
            own_rows=own,
            links_at=3 * K * (table_height(layout) + layout["_n_own"]),
            barred=padded(_barred(layout)),
            links=padded(_barred(layout)),
            scores=np.zeros(3 * K * longest + PADDING),
            own_scores=np.zeros((own >= 0) * K * L * longest + PADDING),
            arriving=np.zeros(K * (longest + 1) + PADDING),
            best=np.zeros(K * longest),
            lengths=np.zeros(K * longest, np.int64),
            path=np.zeros(longest, np.int64),
        )
        return data, table_rows(tokens, layout["_sparse"], 3 * K)

    def _encode(
        self, X: list[Any], y: list[Any], positions: Array, layout: Layout | None
    ) -> tuple[Oracle, Layout]:
        starts = sequence_starts(X, positions)
        spans = read_spans(y, np.diff(starts).tolist(), positions.tolist())
        if layout is None:
            layout = {**self._span_layout(spans, starts[-1], positions), "_tagged": has_tags(y)}
            tokens, token_layout = self._first_tokens(X, starts, positions)
            layout.update(token_layout)
        else:
            tokens = self._tokens(X, starts, positions, layout, {})
        data, rows = self._lattice(X, tokens, starts, positions, layout, {})
        codes = numbering(layout["classes_"])
        for first, each in zip(starts.tolist(), spans, strict=False):
            for start, end, label in each:
                data.codes[first + start : first + end] = 2 * codes[label] + 3
                data.codes[first + start] -= 1
        n_weights = data.links_at + (data.n_labels + 2 + data.max_length) * data.n_labels + PADDING
        return Oracle(data, len(X), n_weights, 12 * len(data.path) + 2, rows), layout

    def _weight_attributes(self, w: Array, layout: Layout) -> dict[str, Any]:
        K, height = len(layout["classes_"]) + 1, table_height(layout)
        table = read_table(w, height + layout["_n_own"], 3 * K, layout["_sparse"])
        rest = w[table.size : -PADDING].reshape(-1, K)
        links = rest[: K + 2] + _barred(layout)
        return {
            "coef_": table[:, :height].reshape(3, K, height),
            "segment_coef_": table[:K, height:],
            "length_coef_": rest[K + 2 :].T,
            "transitions_": links[:K],
            "start_": links[K],
            "end_": links[K + 1],
        }

    def _weights(self) -> Array:
        """The fitted weights as the oracle lays them out."""
        if "weights" not in self._derived:
            K, own = self.segment_coef_.shape
            extra = np.vstack([self.segment_coef_, np.zeros((2 * K, own))])
            table = np.hstack([np.vstack(list(self.coef_)), extra])
            links = self.transitions_, self.start_, self.end_
            table = table.T if self.__dict__["_sparse"] else table
            self._derived["weights"] = padded(table, *links, self.length_coef_.T)
        return self._derived["weights"]

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences and their spans or BIO tags. A sequence's weight multiplies C."""
        self._fit(X, y, sample_weight)
        return self

    def _spans(self, X: Any) -> tuple[list[list[Span]], list[int]]:
        """The best spans of each sequence, and its length."""
        X = self._test_inputs(X)
        everything, layout = np.arange(len(X)), dict(self.__dict__)
        all_starts = sequence_starts(X, everything)
        spans, labels = [], self.classes_.tolist()
        for batch in batches(all_starts, 8192):
            starts = all_starts[batch.start : batch.stop + 1] - all_starts[batch.start]
            known = starts, everything[batch], layout, self._derived
            data, rows = self._lattice(X[batch], self._tokens(X[batch], *known), *known)
            spans += [
                spans_of_codes(codes, labels)
                for codes in decode_segments(data, rows, self._weights())
            ]
        return spans, np.diff(all_starts).tolist()

    def predict(self, X: Any) -> list[list[Any]]:
        """Return each sequence's spans (start, end, label), or its BIO tags if y had those."""
        spans, lengths = self._spans(X)
        return list(map(tags_of_spans, spans, lengths)) if self._tagged else spans

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the F1 of all the spans. One is right if its start, end and label all are."""
        X, y = check_examples(self, self._test_inputs(X), y)
        spans, lengths = self._spans(X)
        truths = read_spans(y, lengths, list(range(len(y))))
        return span_f1(truths, spans, check_weights(sample_weight, len(X)))


def _barred(layout: Layout) -> Array:
    """Bars every link into the outside label, if training had no outside tokens."""
    K = len(layout["classes_"]) + 1
    barred = np.zeros((K + 2, K))
    barred[:, 0] = 0.0 if layout["_outside"] else -np.inf
    return barred
