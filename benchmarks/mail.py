"""The enron_spam corpus: six users' mail, in the order of arrival."""

import tarfile
from pathlib import Path, PurePosixPath

import numpy as np

from benchmarks.datasets import Split

_TRAINING_SHARE = 0.7


def enron(folder: Path) -> Split:
    """Lists of (text, user) pairs, and 1 for spam. Each user's last 30% are the test set."""
    parts: list[list] = [[], [], [], []]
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
            first = 0 if number < int(_TRAINING_SHARE * len(messages)) else 2
            parts[first].append((text, user))
            parts[first + 1].append(label)
    return Split(parts[0], np.array(parts[1]), parts[2], np.array(parts[3]))
