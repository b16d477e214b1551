"""Mail as (text, user) pairs: each function gives X and y to train on, and X and y to test."""

import tarfile
from pathlib import PurePosixPath

import numpy as np


def enron(folder):
    """Lists of (text, user) pairs, and 1 for spam. Each user's last 30% are the test set."""
    parts = [[], [], [], []]
    for archive in sorted((folder / "enron_spam").glob("enron*.tar.gz")):
        user = archive.name.partition(".")[0]
        messages = []
        with tarfile.open(archive) as files:
            for member in files:
                path = PurePosixPath(member.name)
                if member.isfile() and path.parent.name in ("ham", "spam"):
                    text = files.extractfile(member).read().decode("latin-1")
                    messages.append((path.name, text, int(path.parent.name == "spam")))
        # A file's name starts with its number in the order of arrival.
        for number, (_, text, label) in enumerate(sorted(messages)):
            first = 0 if number < int(0.7 * len(messages)) else 2
            parts[first].append((text, user))
            parts[first + 1].append(label)
    return (parts[0], np.array(parts[1]), parts[2], np.array(parts[3]))


def generated_mail(n_users, n_each, n_words=40, n_test=3000):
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
    return (pairs[:-n_test], y[:-n_test], pairs[-n_test:], y[-n_test:])
