"""Labelled (text, task) pairs."""

import gzip
from pathlib import Path

import numpy as np

from benchmarks.datasets import Split
from benchmarks.mail import enron
from benchmarks.measure import Run


def fdu_mtl(folder: Path) -> Split:
    """Reviews in 16 domains, each of them a task, with the published test sets."""
    parts = []
    for part in ("train", "test"):
        pairs, labels = [], []
        for path in sorted(folder.glob(f"fdu_mtl/*.task.{part}.gz")):
            for line in gzip.decompress(path.read_bytes()).splitlines():
                label, text = line.decode("latin-1").split("\t", 1)
                pairs.append((text, path.name.partition(".")[0]))
                labels.append(int(label))
        parts += [pairs, np.array(labels)]
    return Split(*parts)


def generated_mail(n_users: int, n_each: int, n_words: int = 40, n_test: int = 3000) -> Split:
    """Mail on 20 topics. All users agree on 14, and each has a view of their own on the rest."""
    rng = np.random.default_rng(0)
    unwanted = rng.random((n_users, 20)) < np.repeat([0, 1, 0.2, 0.8], [7, 7, 3, 3])
    users = np.concatenate(
        [np.tile(np.arange(n_users), n_each), rng.integers(n_users, size=n_test)]
    )
    topics = rng.integers(20, size=len(users))
    words = rng.zipf(1.3, (len(users), n_words)) % 2000
    words[:, : n_words // 3] += 2000 * (topics[:, None] + 1)
    vocabulary = np.array([f"w{number}" for number in range(42_000)], object)
    texts = map(" ".join, vocabulary[words].tolist())
    pairs = [(text, f"user{user}") for text, user in zip(texts, users.tolist(), strict=True)]
    y = unwanted[users, topics].astype(int)
    return Split(pairs[:-n_test], y[:-n_test], pairs[-n_test:], y[-n_test:])


def load(run: Run) -> dict[str, Split]:
    if run.data is None:
        return {"generated mail": generated_mail(10, 300 if run.quick else 2000)}
    if run.quick:
        return {"fdu_mtl": Split(*(part[::20] for part in fdu_mtl(run.data)))}
    return {"enron_spam": enron(run.data), "fdu_mtl": fdu_mtl(run.data)}


def error(model: object, split: Split) -> float:
    """The test error in per cent."""
    return 100 * float(np.mean(model.predict(split.X_test) != split.y_test))
