"""Large svmlight files of made-up documents."""

from pathlib import Path

import numpy as np

from gramian._runtime import jit

_WORDS, _ROWS_AT_ONCE = 80, 20_000


@jit
def _spell(labels, indices, millionths, out):
    """Write lines of the form `+1 7:0.123456 ...`, skipping zeros, and return their length."""
    at = 0
    for i in range(len(labels)):
        out[at], out[at + 1] = 43 if labels[i] else 45, 49
        at += 2
        for j in range(indices.shape[1]):
            index, value = indices[i, j], millionths[i, j]
            if value:
                length = 1
                while 10**length <= index:
                    length += 1
                out[at] = 32
                for k in range(length):
                    out[at + length - k], index = 48 + index % 10, index // 10
                at += length + 1
                out[at], out[at + 1], out[at + 2] = 58, 48, 46
                for k in range(6):
                    out[at + 8 - k], value = 48 + value % 10, value // 10
                at += 9
        out[at] = 10
        at += 1
    return at


def write_documents(path: Path, megabytes: float, n_features: int, noise: float = 0.02) -> int:
    """Write rows of unit length with Zipf-distributed features, and count them.

    The labels come from a random linear rule, and a share `noise` of them is flipped.
    """
    rng = np.random.default_rng(0)
    rule, n_rows = rng.normal(size=n_features + 1), 0
    count = min(_ROWS_AT_ONCE, int(100 * megabytes))
    out, middle = np.empty(count * _WORDS * 20, np.uint8), None
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            ranks = (np.arange(_WORDS) + rng.random((count, _WORDS))) / _WORDS
            indices = np.exp(ranks * np.log(n_features)).astype(np.int64)
            values = (0.1 + rng.random(indices.shape)) * (0.2 + ranks)
            values[:, 1:] *= indices[:, 1:] != indices[:, :-1]
            values /= np.linalg.norm(values, axis=1, keepdims=True)
            millionths = (values * 1e6).astype(np.int64)
            scores = (millionths * rule[indices]).sum(axis=1)
            middle = np.median(scores) if middle is None else middle
            labels = (scores > middle) ^ (rng.random(count) < noise)
            file.write(out[: _spell(labels, indices, millionths, out)].data)
            n_rows += count
    return n_rows
