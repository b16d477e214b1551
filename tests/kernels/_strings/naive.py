"""The string kernels, straight from their definitions."""

import math
import warnings
from collections import Counter
from itertools import combinations, product

import numpy as np
from hypothesis import strategies as st

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def texts(alphabet="ab", max_size=12):
    return st.lists(st.text(alphabet, max_size=max_size), min_size=1, max_size=4)


def random_texts(rng, count, shortest, longest, alphabet="ACGT"):
    lengths = rng.integers(shortest, longest + 1, count)
    return ["".join(rng.choice(list(alphabet), length)) for length in lengths]


def gram(features, X, Y, weight=lambda feature: 1):
    left, right = list(map(features, X)), list(map(features, Y))
    sums = [[sum(weight(f) * a[f] * b[f] for f in a if f in b) for b in right] for a in left]
    return np.array(sums, float)


def assert_matches(kernel, pairs, X, Y):
    """Check every route to the values against `pairs(X, Y)`, with and without normalisation."""
    with warnings.catch_warnings():
        # Short random samples often do share nothing.
        warnings.filterwarnings("ignore", "Nothing to compare")
        _assert_matches(kernel, pairs, X, Y)


def _assert_matches(kernel, pairs, X, Y):
    raw = pairs(X, Y)
    left, right = (np.array([pairs([x], [x])[0, 0] for x in Z]) for Z in (X, Y))
    scales = np.sqrt(np.outer(left, right))
    unit = np.divide(raw, scales, out=np.zeros_like(raw), where=scales > 0)
    V = np.linspace(-1, 2, 2 * len(Y)).reshape(-1, 2)
    for normalize, expected, diagonal in [(False, raw, left), (True, unit, left > 0)]:
        kernel.set_params(normalize=normalize)
        np.testing.assert_allclose(kernel(X, Y), expected, rtol=1e-10)
        np.testing.assert_allclose(kernel.resolve(Y).diag(X), diagonal, rtol=1e-10)
        tolerance = 1e-10 * expected.max()
        np.testing.assert_allclose(kernel.matvec(X, Y, V), expected @ V, atol=tolerance)


def kmers(x, k):
    return [x[at : at + k] for at in range(len(x) - k + 1)]


def canonical(w):
    return min(w, w[::-1].translate(COMPLEMENT))


def gapped(x, k, m, both_strands=False):
    masked = (
        "".join("*" if place in mask else letter for place, letter in enumerate(w))
        for w in kmers(x, k)
        for mask in combinations(range(k), m)
    )
    return Counter(map(canonical, masked) if both_strands else masked)


def mismatch(x, k, m, alphabet):
    return Counter(
        "".join(w)
        for kmer in kmers(x, k)
        for w in product(alphabet, repeat=k)
        if sum(a != b for a, b in zip(w, kmer, strict=True)) <= m
    )


def substrings(x):
    return Counter(w for k in range(1, len(x) + 1) for w in kmers(x, k))


def subsequences(x, k, decay):
    features = Counter()
    for places in combinations(range(len(x)), k):
        features[tuple(x[at] for at in places)] += decay ** (places[-1] - places[0] + 1)
    return features


def fragments(word, max_edits):
    found = {tuple(word)}
    for _ in range(max_edits):
        found |= {
            (*f[:at], None, *f[at + skip :])
            for f in found
            for at in range(len(f) + 1)
            for skip in (0, 1)
        }
    return found


def alignments(x, y, score, gap_open, gap_extend, beta):
    def gap(a, b):
        return gap_open + (b - a - 2) * gap_extend if b - a > 1 else 0

    total = 1.0
    for n in range(1, min(len(x), len(y)) + 1):
        for left, right in product(combinations(range(len(x)), n), combinations(range(len(y)), n)):
            points = sum(score(x[i], y[j]) for i, j in zip(left, right, strict=True))
            points -= sum(sum(map(gap, side, side[1:])) for side in (left, right))
            total += math.exp(beta * points)
    return total
