"""The semi-Markov SVM."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import CALLABLE, POSITIVE_COUNT, derived
from gramian._estimator import KernelLike, fitting
from gramian._runtime import Array
from gramian._solvers.structured import (
    decode_segments,
    padded,
)
from gramian.structured._tagging._segmentations import (
    OwnFeatures,
    SegmentFeatures,
    SegmentLayout,
    SegmentSettings,
)
from gramian.structured._tagging._spans import (
    Span,
    read_spans,
    span_f1,
    spans_of_codes,
    tags_of_spans,
)
from gramian.structured._tagging._token_model import (
    TokenModel,
    batches,
)
from gramian.structured._training import Seed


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

    segment_coef_: Array
    length_coef_: Array
    max_length_: int
    segment_feature_names_: Array | None
    _segment_features: SegmentFeatures | None
    _outside: bool
    _tagged: bool

    _settings = SegmentSettings
    _constraints = {
        "max_length": [POSITIVE_COUNT, None],
        "segment_features": [CALLABLE, None],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        max_length: int | None = None,
        segment_features: SegmentFeatures | None = None,
        kernel: KernelLike | None = None,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        solver: str = "frank-wolfe",
        rescaling: str = "margin",
        surrogate: str = "hinge",
        invariances: Sequence[object] | None = None,
        tol: float = 1e-2,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Seed = 0,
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
        if (n_own := self.__dict__.pop("_n_own", None)) is not None:
            self._segment_features = self.segment_features if n_own else None

    @derived
    def _decoder(self) -> tuple[SegmentLayout, Array]:
        """The layout, and the fitted weights as the oracle lays them out."""
        K, width = self.segment_coef_.shape
        own = OwnFeatures(self._segment_features, self.segment_feature_names_, width)
        layout = SegmentLayout(
            self._token_map(), own, self.classes_, self.max_length_, self._outside, self._tagged
        )
        extra = np.vstack([self.segment_coef_, np.zeros((2 * K, width))])
        table = np.hstack([np.vstack(list(self.coef_)), extra])
        links = self.transitions_, self.start_, self.end_
        return layout, padded(table.T if self._sparse else table, *links, self.length_coef_.T)

    @fitting
    def fit(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences and their spans or BIO tags. A sequence's weight multiplies C."""
        return self._fit(X, y, sample_weight)

    def _spans(self, X: object) -> tuple[list[list[Span]], list[int]]:
        """The best spans of each sequence, and its length."""
        inputs = self._test_inputs(X)
        (layout, w), labels = self._decoder(), self.classes_.tolist()
        spans, lengths = [], []
        for batch in batches(inputs):
            data, rows = layout.lattice(*layout.read(batch), batch.starts)
            spans += [spans_of_codes(codes, labels) for codes in decode_segments(data, rows, w)]
            lengths += batch.lengths()
        return spans, lengths

    def predict(self, X: object) -> list[list[Any]]:
        """Return each sequence's spans (start, end, label), or its BIO tags if y had those."""
        spans, lengths = self._spans(X)
        return list(map(tags_of_spans, spans, lengths)) if self._tagged else spans

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Return the F1 of all the spans. One is right if its start, end and label all are."""
        inputs, outputs, weights = self._test_examples(X, y, sample_weight)
        spans, lengths = self._spans(inputs)
        return span_f1(read_spans(outputs, lengths, list(range(len(outputs)))), spans, weights)
