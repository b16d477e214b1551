"""Jobs for the linear, hashed and structured models."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import dump_svmlight_file

from gramian._warmup.samples import classes, numbers, points, sparse_rows, texts, use
from gramian.hashing import HashedMultitaskClassifier, MultitaskHasher
from gramian.io import read_svmlight
from gramian.linear import LinearSVC, LinearSVR
from gramian.structured import (
    GraphMatchingSVM,
    InvariantSVC,
    MultivariateSVC,
    RankingSVM,
    SegmentSVM,
    SequenceSVM,
    StructuredModel,
    StructuredSVM,
    image_transforms,
    shape_context,
)


def linear() -> None:
    """linear and hashed models"""
    X = points(300, 5)
    two, three, sparse = classes(X), classes(X, 3), sparse_rows(len(X))
    for rows in (X, X.astype(np.float32), 1000 * X, sparse, sparse.astype(np.float32)):
        for model in (
            LinearSVC(),
            LinearSVC(loss="hinge"),
            LinearSVC(loss="logistic"),
            LinearSVC(penalty="l1"),
            LinearSVC(multi_class="crammer_singer", max_iter=20),
        ):
            use(model, rows, two)
            use(model, rows, three)
        use(LinearSVR(), rows, numbers(X))
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.svm")
        dump_svmlight_file(X, two, str(path), zero_based=False)
        for loss in ("hinge", "squared_hinge"):
            # The file is larger than the cache, so it is read again and again.
            LinearSVC(loss=loss, max_iter=3, cache_size=0.01).fit_stream(path)
            LinearSVC(loss=loss).fit_stream(path)
        LinearSVC(loss="hinge", warm_start=True).fit(X, two).fit(X, two)
    mail = [(text, user % 4) for user, text in enumerate(texts(len(X), 40, "abcdefg  "))]
    use(MultitaskHasher(12, ngram_range=(1, 2), char_ngram_range=(2, 3), max_edits=1), mail)
    use(MultitaskHasher(12), [("λόγος", 0)])
    for labels in (two, three):
        use(HashedMultitaskClassifier(12), mail, labels).partial_fit(mail, labels)


def files() -> None:
    """the reader of svmlight files"""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "rows.svm")).write_text("1 1:0.5 3:2\n-1 2:1e-3\n")
        read_svmlight(path)


class _Sign(StructuredModel):
    """A model written in Python, which the solvers reach by other loops than a built-in one."""

    def joint_feature(self, x: Any, y: Any) -> Any:
        return (y - 0.5) * x

    def loss(self, y: Any, other: Any) -> float:
        return float(y != other)

    def inference(self, x: Any, w: Any) -> Any:
        return int(x @ w > 0)

    def loss_augmented_inference(self, x: Any, y: Any, w: Any) -> Any:
        return int(x @ w + 1 - 2 * y > 0)


def structured() -> None:
    """tagging, segments, matching, ranking, measures and invariances"""
    X = points(60, 9)
    two, three = classes(X), classes(X, 3)
    words = [[{"word": letter} for letter in text] for text in texts(12, 5)]
    tags = [["B-A" if token["word"] == "A" else "O" for token in each] for each in words]
    shapes = [(shape, shape[::-1] + 0.01) for shape in X[:, :2].reshape(10, 6, 2)]
    for solver in ("frank-wolfe", "cutting-plane"):
        for tagger in (SequenceSVM(solver=solver), SegmentSVM(solver=solver)):
            use(tagger, words, tags)
            use(tagger, list(X.reshape(12, 5, 9)), tags)
        for inference in ("linear", "graduated"):
            matcher = GraphMatchingSVM(inference=inference, descriptor=shape_context, solver=solver)
            use(matcher, shapes, [np.arange(6)[::-1]] * len(shapes))
        use(StructuredSVM(_Sign(), solver=solver), X, two)
        use(RankingSVM(3, solver=solver), X, np.column_stack([three, np.arange(len(X)) // 6]))
    use(MultivariateSVC(), X, two)
    use(MultivariateSVC("roc_auc"), X, two)
    use(MultivariateSVC("precision_at_k", k=5), X, two)
    use(InvariantSVC(image_transforms(shift=0.3)[:2]), X, three)
