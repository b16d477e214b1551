"""NDCG@10 on fold 1 of mq2008, beside a pairwise SVM and ridge regression."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score
from sklearn.svm import LinearSVC

from benchmarks.measure import Run, Table, median_time
from gramian.structured import RankingSVM


class Documents(NamedTuple):
    X: Any
    y: Any
    qid: Any

    def queries(self) -> list[Any]:
        return [np.flatnonzero(self.qid == query) for query in np.unique(self.qid)]

    def ndcg(self, w: Any) -> float:
        gains, scores = 2**self.y - 1, self.X @ w
        return np.mean([ndcg_score([gains[q]], [scores[q]], k=10) for q in self.queries()])


def mq2008(folder: Path) -> list[Documents]:
    """The training, validation and test sets of fold 1."""
    read = load_svmlight_files([folder / f"mq2008/S{i}.txt.gz" for i in range(1, 6)], query_id=True)
    parts = [Documents(read[i].toarray(), *read[i + 1 : i + 3]) for i in range(0, 15, 3)]
    return [Documents(*map(np.concatenate, zip(*parts[:3], strict=True))), *parts[3:]]


def generated() -> list[Documents]:
    rng = np.random.default_rng(0)
    w, qid = rng.normal(size=30) / 5, np.arange(3000) // 30
    matrices = rng.normal(size=(3, len(qid), len(w)))
    return [Documents(X, np.digitize(rng.normal(X @ w), [1, 2]), qid) for X in matrices]


def _ours(data: Documents, C: float) -> Any:
    return RankingSVM(C=C).fit(data.X, data.y, qid=data.qid).coef_


def _pairwise(data: Documents, C: float) -> Any:
    pairs = np.vstack([q[np.argwhere(data.y[q, None] > data.y[q])] for q in data.queries()])
    signs = np.resize([1, -1], len(pairs))
    differences = (data.X[pairs[:, 0]] - data.X[pairs[:, 1]]) * signs[:, None]
    return LinearSVC(C=C / 100, fit_intercept=False).fit(differences, signs).coef_[0]


def _ridge(data: Documents, C: float) -> Any:
    return Ridge(alpha=10 / C).fit(data.X, data.y).coef_


def main(run: Run) -> None:
    if not run.wants("ranking mq2008"):
        return
    train, validation, test = mq2008(run.data) if run.data and not run.quick else generated()
    title = "mq2008, fold 1" if run.data and not run.quick else "generated queries"
    table = Table(f"Ranking: {title}", "method", "validation NDCG@10", "test NDCG@10", "fit s")
    grid = [1.0] if run.quick else [0.01, 0.1, 1.0, 10.0]
    for name, fit, values in [
        ("RankingSVM, default C", _ours, [1.0]),
        ("RankingSVM, tuned", _ours, grid),
        ("LinearSVC on all pairs, tuned", _pairwise, grid),
        ("Ridge, tuned", _ridge, grid),
    ]:
        best, C = max((validation.ndcg(fit(train, C)), C) for C in values)
        seconds, w = median_time(partial(fit, train, C), run.repeats)
        table.row(name, f"{best:.4f}", f"{test.ndcg(w):.4f}", seconds)
