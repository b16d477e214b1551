"""The SVM for tagging sequences."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from numbers import Integral
from operator import eq
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from gramian._base import ARRAY_LIKE, BOOLEAN, Fields
from gramian._data import as_samples
from gramian._estimator import KernelLike, fitting
from gramian._runtime import Array, Resources
from gramian._solvers.structured import PADDING, Chains, Oracle, decode_chains, n_best, padded
from gramian.structured._lists import as_examples
from gramian.structured._tagging._tag_pairs import (
    barred_links,
    check_allowed,
    cost_matrix,
    warn_unknown,
)
from gramian.structured._tagging._tags import class_array, find_classes, numbering, tag_lists
from gramian.structured._tagging._token_model import (
    TokenMap,
    TokenModel,
    TokenSettings,
    batches,
    joined_classes,
    joined_maps,
)
from gramian.structured._tagging._tokens import Sequences
from gramian.structured._training import Layout, Seed


@dataclass(frozen=True)
class SequenceLayout(Layout):
    tokens: TokenMap
    classes: Array
    forbidden: object

    def fields(self, w: Array) -> Fields:
        K = len(self.classes)
        coef = self.tokens.table(w, self.tokens.height, K)
        rest = w[coef.size : -PADDING].reshape(K + 3, K)
        links = rest[:-1] + barred_links(self.forbidden, self.classes)
        return {
            **self.tokens.fields(),
            "classes_": self.classes,
            "coef_": coef,
            "transitions_": links[:K],
            "start_": links[K],
            "end_": links[K + 1],
            "intercept_": rest[-1],
        }


@dataclass(frozen=True)
class SequenceSettings(TokenSettings[SequenceLayout]):
    cost: object
    classes: object
    forbidden_transitions: object
    fit_intercept: bool

    def _classes(self, y: list[list[Any]]) -> Array:
        if self.classes is None:
            return find_classes(y)
        given = [
            tag.item() if isinstance(tag, np.generic) else tag for tag in as_samples(self.classes)
        ]
        if len(find_classes([given])) < len(given):
            raise ValueError("classes lists a tag twice.")
        return class_array(given)

    def _costs(self, classes: Array) -> Array:
        costs = cost_matrix(self.cost, classes)
        if self.rescaling == "slack" and (costs % 1).any():
            raise ValueError(
                'rescaling="slack" is exact only if every cost is a whole number. Scale the costs '
                'up and C down, or use rescaling="margin".'
            )
        return costs

    def encode(
        self,
        X: list[Any],
        y: list[Any],
        positions: Array,
        layout: SequenceLayout | None,
        resources: Resources,
    ) -> tuple[Oracle, SequenceLayout]:
        sequences = Sequences.of(X, positions)
        y = tag_lists(y, lengths := sequences.lengths(), positions.tolist())
        classes = self._classes(y) if layout is None else layout.classes
        try:
            codes = map(numbering(classes).__getitem__, chain.from_iterable(y))
            tags = np.fromiter(codes, np.int64, sequences.starts[-1])
        except KeyError as error:
            raise ValueError(f"y has the tag {error}, which is not in classes.") from None
        costs, barred = self._costs(classes), barred_links(self.forbidden_transitions, classes)
        if layout is None and self.classes is None:
            warn_unknown(self.cost if isinstance(self.cost, Mapping) else None, "cost", classes)
            warn_unknown(self.forbidden_transitions, "forbidden_transitions", classes)
        if barred.any():
            check_allowed(tags, sequences, barred, classes)
        if layout is None:
            tokens, token_map = self.first_tokens(sequences)
            layout = SequenceLayout(token_map, classes, self.forbidden_transitions)
        else:
            tokens = layout.tokens.read(sequences)

        K, longest, slack = len(classes), max(lengths), self.rescaling == "slack"
        n_states = longest * K * (longest * int(costs.max()) + 1 if slack else 1)
        if slack and 8 * n_states > resources.memory_bytes / 2:
            raise MemoryError(
                f'rescaling="slack" needs {8e-9 * n_states:,.1f} GB for a sequence of {longest} '
                'tokens. Split the sequences, lower the costs or use rescaling="margin".'
            )
        links_at = layout.tokens.height * K
        data = Chains(
            starts=sequences.starts,
            tags=tags,
            costs=costs,
            slack=slack,
            intercept=float(self.fit_intercept),
            links_at=int(links_at),
            barred=padded(barred),
            links=padded(barred),
            scores=np.zeros(longest * K + PADDING),
            best=np.zeros(n_states + K + PADDING),
            path=np.zeros(longest, np.int64),
        )
        rows = layout.tokens.rows(tokens, K)
        n_weights = links_at + (K + 3) * K + PADDING
        return Oracle(data, len(X), n_weights, 6 * longest + 2, rows), layout

    def merge(self, layouts: list[SequenceLayout]) -> SequenceLayout:
        tokens = joined_maps([each.tokens for each in layouts])
        classes = joined_classes([each.classes for each in layouts])
        return replace(layouts[0], tokens=tokens, classes=classes)


class SequenceSVM(TokenModel):
    """A structured SVM that gives each token of a sequence a tag.

    Tags y score Σₜ (⟨coef_[yₜ], xₜ⟩ + intercept_[yₜ] + transitions_[yₜ₋₁, yₜ]), plus
    start_[y₁] + end_[y_T], and the Viterbi algorithm finds the best. With K tags, a token costs
    K (K + its nonzero features) in each pass.

    X is a list of sequences. Each is an array or a sparse matrix with a row for each token, or a
    list of feature dicts as in sklearn-crfsuite. y is a list of lists of hashable tags.

    Parameters
    ----------
    C : float, default=1.0
        The weight of each sequence's slack. The slacks are summed, not averaged.
    cost : dict or array of shape (n_classes, n_classes), default=None
        The loss of a token, by (true tag, predicted tag). A mistake that a dict leaves out costs 1,
        so by default the loss is the number of wrong tags. An array follows `classes_`, and a
        data frame its own labels.
    classes : list, default=None
        All the tags, in order. By default they are those of y, sorted.
    forbidden_transitions : list of pairs, default=None
        Tags (a, b) such that b never follows a. None stands for the start or the end.
    fit_intercept : bool, default=True
        The intercepts are regularised like the other weights.
    kernel : str, Kernel or callable, default=None
        Score the tokens through the `Nystroem` features of this kernel. With a kernel on strings,
        trees or graphs, each sequence is a list of those.
    degree, gamma, coef0
        For a named kernel, as in `SVC`.
    n_components : int, default=1000
        The most landmarks for the kernel. Training holds 8 bytes for each of them and each token.
    rescaling : "margin" or "slack", default="margin"
        "slack" is exact. It needs whole-number costs, and multiplies the cost of a sequence by the
        largest loss that it can have.
    solver, surrogate, invariances, tol, max_iter, cache_size
        As in `StructuredSVM`.
    random_state : int, RandomState or None, default=0
        It orders the sequences and draws the landmarks.
    n_jobs : int, default=None
        Threads for the kernel's features, as in `SVC`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_token_features_), or (n_classes, n_landmarks)
    transitions_ : ndarray of shape (n_classes, n_classes)
        From the row's tag to the column's, and −inf where that is forbidden.
    intercept_, start_, end_ : ndarray of shape (n_classes,)
    n_token_features_ : int or None
    feature_names_ : ndarray of str or None
        For feature dicts, the name of each feature.
    feature_map_ : Nystroem or None
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`.

    Examples
    --------
    >>> from gramian import SequenceSVM
    >>> def features(text):
    ...     return [{"word": word} for word in text.split()]
    >>> X = [features("the fish swim"), features("we fish")]
    >>> model = SequenceSVM().fit(X, [["DET", "NOUN", "VERB"], ["PRON", "VERB"]])
    >>> model.predict([features("the cats fish")])
    [['DET', 'NOUN', 'VERB']]
    """

    intercept_: Array

    _settings = SequenceSettings
    _constraints = {
        "cost": [Mapping, ARRAY_LIKE, None],
        "classes": [ARRAY_LIKE, None],
        "forbidden_transitions": [ARRAY_LIKE, set, frozenset, None],
        "fit_intercept": [BOOLEAN],
    }

    def __init__(
        self,
        C: float = 1.0,
        *,
        cost: object = None,
        classes: object = None,
        forbidden_transitions: object = None,
        fit_intercept: bool = True,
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
        self.cost = cost
        self.classes = classes
        self.forbidden_transitions = forbidden_transitions
        self.fit_intercept = fit_intercept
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

    def _slack_obstacle(self) -> None:
        return None

    @fitting
    def fit(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from sequences and their tags. A sequence's weight multiplies C."""
        return self._fit(X, y, sample_weight)

    def _lattices(self, X: object, forced: Any) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For a batch of sequences at a time: token scores, links, starts and positions."""
        inputs = self._test_inputs(X)
        if forced is not None and len(forced := as_examples(forced, "forced")) != len(inputs):
            raise ValueError(
                f"forced has {len(forced)} entries, but X has {len(inputs)} sequences."
            )
        links = np.vstack([self.transitions_, self.start_, self.end_])
        for batch in batches(inputs):
            _, starts, positions = batch
            scores = self._token_map().read(batch) @ self.coef_.T + self.intercept_
            for i, position in enumerate(positions.tolist() if forced is not None else ()):
                self._force(scores[starts[i] : starts[i + 1]], forced[position], position)
            yield scores, links, starts, positions

    def _force(self, scores: Array, forced: Any, position: int) -> None:
        if forced is None:
            return
        if not isinstance(forced, Mapping):
            listed = np.iterable(forced) and not isinstance(forced, str | bytes | Set)
            if not listed or len(forced := as_samples(forced)) != len(scores):
                raise ValueError(
                    f"forced[{position}] must be a dict, or have a tag or None for each of the "
                    f"{len(scores)} tokens."
                )
            forced = dict(enumerate(forced))
        codes = numbering(self.classes_)
        for t, tag in forced.items():
            if not isinstance(t, Integral) or not -len(scores) <= int(t) < len(scores):
                raise ValueError(f"forced[{position}] names token {t!r} of {len(scores)}.")
            if tag is None:
                continue
            if tag not in codes:
                raise ValueError(f"forced[{position}] has the tag {tag!r}, not in classes_.")
            scores[int(t), np.arange(len(codes)) != codes[tag]] = -np.inf

    def predict(self, X: object, *, forced: object = None) -> list[list[Any]]:
        """Return the best list of tags for each sequence.

        `forced` has an entry for each sequence: None, a dict from positions to the tags that they
        must have, or a list with a tag or None for each token.
        """
        predictions = []
        for scores, links, starts, positions in self._lattices(X, forced):
            K, longest = len(self.classes_), np.diff(starts).max()
            scratch = np.zeros(longest * K + PADDING), np.zeros(longest, np.int64)
            codes = np.empty(len(scores), np.int64)
            if (
                stuck := decode_chains(padded(scores), starts, padded(links), K, *scratch, codes)
            ) >= 0:
                raise _infeasible(positions[stuck])
            tags = self.classes_[codes].tolist()
            predictions += [tags[start:end] for start, end in pairwise(starts.tolist())]
        return predictions

    def predict_nbest(
        self, X: object, n: int = 5, *, forced: object = None
    ) -> list[list[tuple[list[Any], float]]]:
        """Return each sequence's n best (tags, score) pairs, best first, or all if it has fewer."""
        check_scalar(n, "n", Integral, min_val=1)
        results = []
        for scores, links, starts, positions in self._lattices(X, forced):
            for position, (start, end) in zip(positions, pairwise(starts.tolist()), strict=True):
                paths, totals = n_best(scores[start:end], links, n)
                if not len(paths):
                    raise _infeasible(position)
                tags = self.classes_[paths].tolist()
                results.append(list(zip(tags, totals.tolist(), strict=True)))
        return results

    def score(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of tokens tagged correctly, each with its sequence's weight."""
        inputs, outputs, weights = self._test_examples(X, y, sample_weight)
        predictions = self.predict(inputs)
        lengths = list(map(len, predictions))
        pairs = zip(tag_lists(outputs, lengths, range(len(outputs))), predictions, strict=True)
        right = [sum(map(eq, tags, predicted)) for tags, predicted in pairs]
        if not weights @ lengths:
            raise ValueError("X has no tokens to score.")
        return float(weights @ right / (weights @ lengths))


def _infeasible(position: int) -> ValueError:
    return ValueError(f"No tags for X[{position}] keep to the forced tags and allowed transitions.")
