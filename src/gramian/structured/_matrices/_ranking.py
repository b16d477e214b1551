"""Learning to rank the documents of each query."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from gramian._base import POSITIVE_COUNT, Fields, warn
from gramian._estimator import check_weights, fitting
from gramian._runtime import Array
from gramian._solvers.structured import (
    Oracle,
    StridedRows,
    Terms,
    make_rows,
    plain,
    put,
    row_dot,
    searches,
    worst_ranking,
)
from gramian.structured._matrices._base import (
    MatrixStructured,
    read_matrix,
    row_scores,
    share_among_ties,
)
from gramian.structured._matrices._queries import read_queries
from gramian.structured._training import Examples, Layout, Seed, Settings

# What reversing a ranking costs on top of 1 − NDCG. By itself that loss stops growing once the top
# k are all wrong, and on long or noisy queries its convex bound is then least at w = 0.
REVERSAL = 0.5


class Queries(NamedTuple):
    """Documents by query and by falling gain. Query q has `documents[starts[q]:starts[q + 1]]`."""

    documents: Array
    starts: Array
    gains: Array
    discounts: Array
    weights: Array

    @classmethod
    def of(cls, relevance: Array, qid: Array, weights: Array, k: int) -> Self:
        """Drop the documents of weight 0, and divide the gains by their query's ideal DCG."""
        kept = np.flatnonzero(weights)
        documents = kept[np.lexsort((-relevance[kept], qid[kept]))]
        _, query, sizes = np.unique(qid[documents], return_inverse=True, return_counts=True)
        starts, grades = np.concatenate([[0], np.cumsum(sizes)]), relevance[documents]
        # This is 2^grade − 1 over 2^(the query's best grade), which can't overflow.
        gains = np.exp2(grades - grades[starts[query]]) * -np.expm1(-np.log(2) * grades)
        discounts = 1 / np.log2(np.arange(min(k, sizes.max())) + 2)
        means = np.bincount(query, weights[documents]) / sizes
        queries = cls(plain(documents, np.int64), plain(starts, np.int64), gains, discounts, means)
        ideal = queries.dcg(gains)
        return queries._replace(gains=gains / np.where(ideal > 0, ideal, 1)[query])

    def places(self) -> tuple[Array, Array]:
        """For each entry, its query and its position there."""
        query = np.arange(len(self.weights)).repeat(np.diff(self.starts))
        return query, np.arange(len(query)) - self.starts[query]

    def dcg(self, gains: Array) -> Array:
        query, position = self.places()
        top = position < len(self.discounts)
        return np.bincount(query[top], gains[top] * self.discounts[position[top]])

    def ndcg(self, scores: Array) -> float:
        """The mean over the queries, and over all the orders of documents with equal scores."""
        query, scores = self.places()[0], scores[self.documents]
        order = np.lexsort((-scores, query))
        gains = share_among_ties(self.gains[order], query, scores[order])
        return float(np.average(self.dcg(gains), weights=self.weights))


class Rankings(NamedTuple):
    """The queries that have documents of different grades."""

    queries: Queries
    numbers: Array
    units: Array
    slopes: Array

    @classmethod
    def of(cls, queries: Queries) -> Self:
        (query, position), gains = queries.places(), queries.gains
        differs = np.concatenate([[True], gains[1:] != gains[:-1]]) | (position == 0)
        first_equal = np.maximum.accumulate(np.where(differs, np.arange(len(gains)), 0))
        n_pairs = np.bincount(query, first_equal - queries.starts[query])
        # Each drop in gain lies between every earlier document and every later one.
        drops = (np.roll(gains, 1) - gains) * position * (np.diff(queries.starts)[query] - position)
        numbers = plain(np.flatnonzero(n_pairs), np.int64)
        slopes = REVERSAL / np.bincount(query, drops)[numbers]
        return cls(queries, numbers, 1 / n_pairs[numbers], slopes)


@searches(Rankings, allocates=True)
def _worst(
    data: Rankings, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    queries, query = data.queries, data.numbers[item]
    start = queries.starts[query]
    n = queries.starts[query + 1] - start
    scores, gains, lead = np.empty(n, np.float64), np.empty(n, np.float64), np.empty(n, np.float64)
    for i in range(n):
        scores[i] = row_dot(rows, queries.documents[start + i], w, 0)
        gains[i] = queries.gains[start + i]
    unit, slope = data.units[item], data.slopes[item]
    loss = worst_ranking(scores, gains, queries.discounts, unit, slope, scale, lead)
    count = 0
    for i in range(n):
        if lead[i] != 0:
            count = put(terms, count, queries.documents[start + i], 0, -lead[i])
    return count, loss


@dataclass(frozen=True)
class RankingLayout(Layout):
    grouped: bool

    def fields(self, w: Array) -> Fields:
        return {"coef_": w, "_grouped": self.grouped}


def _queries(
    owner: str, k: int, n: int, y: object, qid: object, sample_weight: ArrayLike | None
) -> tuple[Queries, bool]:
    relevance, numbers = read_queries(owner, y, qid, n)
    grouped, weights = numbers is not None, check_weights(sample_weight, n)
    numbers = np.zeros(n, np.int64) if numbers is None else numbers
    return Queries.of(relevance, numbers, weights, k), grouped


def _prepare(
    settings: Settings, k: int, X: object, y: object, qid: object, sample_weight: ArrayLike | None
) -> Examples:
    matrix, columns = read_matrix(X)
    queries, grouped = _queries(settings.owner, k, matrix.shape[0], y, qid, sample_weight)
    data = Rankings.of(queries)
    if not len(data.numbers):
        raise ValueError(
            "There is nothing to learn from: each query has one sample, or one class of "
            "relevance only. Check y and qid."
        )
    if not grouped:
        warn("No qid was given, so all the rows are ranked as one query.", UserWarning)
    longest, rows = int(np.diff(queries.starts).max()), make_rows(matrix)
    oracle = Oracle(data, len(data.numbers), matrix.shape[1], longest, rows, revisits=3)
    layout = RankingLayout(grouped, columns=columns)
    return Examples(settings, layout, oracle, queries.weights[data.numbers])


class RankingSVM(MatrixStructured):
    """Learns linear scores that rank each query's documents, for NDCG@k.

    It minimises ½‖w‖² + C Σ ξ over the queries. With s = Xw, a query's slack is the maximum over
    all rankings of Δ − Σ (s[better] − s[worse]) / n_pairs, where the sum is over the pairs that the
    ranking gets wrong, and n_pairs counts those of unequal relevance. Δ is 1 − NDCG@k, plus half
    the gain-weighted share of wrong pairs, without which the optimum on long, noisy queries is
    w = 0. So ξ bounds 1 − NDCG@k. The worst ranking is found by a sort, and a linear assignment
    among the k or so best documents of each grade.

    Parameters
    ----------
    k : int, default=10
        How many positions count.
    C : float, default=1.0
    solver, surrogate, tol, max_iter, cache_size, random_state
        As in `StructuredSVM`, but the defaults are "cutting-plane" and a `tol` of 0.001.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from gramian.structured import RankingSVM
    >>> X, y, qid = [[1.0], [2.0], [3.0], [8.0], [9.0]], [0, 1, 2, 0, 1], ["a", "a", "a", "b", "b"]
    >>> model = RankingSVM(k=10).fit(X, y, qid=qid)
    >>> model.predict([[5.0], [7.0], [4.0]]).argsort()[::-1]
    array([1, 0, 2])
    >>> round(model.score(X, y, qid=qid), 6)
    1.0
    """

    _grouped: bool

    _constraints = {"k": [POSITIVE_COUNT]}
    __metadata_request__fit = {"qid": True}
    __metadata_request__score = {"qid": True}

    def __init__(
        self,
        k: int = 10,
        *,
        C: float = 1.0,
        solver: str = "cutting-plane",
        surrogate: str = "hinge",
        tol: float = 1e-3,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Seed = 0,
    ) -> None:
        self.k = k
        self.C = C
        self.solver = solver
        self.surrogate = surrogate
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @fitting
    def fit(
        self, X: object, y: object, qid: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from documents' features, relevance grades and queries.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_features)
        y : array-like of shape (n_documents,) or (n_documents, 2)
            Grades from 0 up. A second column stands for `qid`, and so reaches `score` in any
            cross-validation. In a data frame, that column is found by its name, such as "qid".
        qid : array-like of shape (n_documents,), default=None
            Numbers or strings, in any order. Without it there is one query, and a warning.
        sample_weight : array-like of shape (n_documents,), default=None
            Documents of weight 0 are dropped, and a query weighs the mean of its others.
        """
        examples = _prepare(Settings.of(self), self.k, X, y, qid, sample_weight)
        return self._learn(examples, self._resources(), (X, y, sample_weight))

    def predict(self, X: object) -> Array:
        """Return scores. Within a query, the highest ranks first."""
        return row_scores(self._test_matrix(X), self.coef_)

    def score(
        self, X: object, y: object, qid: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean NDCG@k over the queries, with gains 2^y − 1. Arguments are as in `fit`.

        A query with nothing relevant counts as 0. Tied documents share their positions.
        """
        scores = self.predict(X)
        queries, grouped = _queries(type(self).__name__, self.k, len(scores), y, qid, sample_weight)
        if self._grouped and not grouped:
            raise ValueError(
                "RankingSVM.score needs the queries: score(X, y, qid=qid). In GridSearchCV, "
                "cross_val_score or a Pipeline, either pass y=np.column_stack([y, qid]) in place "
                "of qid, or call sklearn.set_config(enable_metadata_routing=True), without which "
                "scikit-learn gives qid to fit only."
            )
        return queries.ndcg(scores)
