"""Substitution scores, in the forms that users have them."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gramian._runtime import Array
from gramian.kernels._strings._sequences import as_text, symbols_of

# Henikoff and Henikoff (1992), in half bits, as NCBI distributes it: the lower triangle.
_BLOSUM62 = """\
A  4
R -1  5
N -2  0  6
D -2 -2  1  6
C  0 -3 -3 -3  9
Q -1  1  0  0 -3  5
E -1  0  0  2 -4  2  5
G  0 -2  0 -1 -3 -2 -2  6
H -2  0  1 -1 -3  0  0 -2  8
I -1 -3 -3 -3 -1 -3 -3 -4 -3  4
L -1 -2 -3 -4 -1 -2 -3 -4 -3  2  4
K -1  2  0 -1 -3  1  1 -2 -1 -3 -2  5
M -1 -1 -2 -3 -1  0 -2 -3 -2  1  2 -1  5
F -2 -3 -3 -3 -2 -3 -3 -3 -1  0  0 -3  0  6
P -1 -2 -2 -1 -3 -1 -1 -2 -2 -3 -3 -1 -2 -4  7
S  1 -1  1  0 -1  0  0  0 -1 -2 -2  0 -1 -2 -1  4
T  0 -1  0 -1 -1 -1 -1 -2 -2 -1 -1 -1 -1 -2 -1  1  5
W -3 -3 -4 -4 -2 -2 -3 -2 -2 -3 -2 -3 -1  1 -4 -3 -2 11
Y -2 -2 -2 -3 -2 -1 -2 -3  2 -1 -1 -2 -1  3 -3 -2 -2  2  7
V  0 -3 -3 -3 -1 -2 -2 -3 -3  3  1 -2  1 -1 -2 -2  0 -3 -1  4
B -2 -1  3  4 -3  0  1 -1  0 -3 -4  0 -3 -3 -2  0 -1 -4 -3 -3  4
Z -1  0  0  1 -3  3  4 -2  0 -3 -3  1 -1 -3 -1  0 -1 -3 -2 -2  1  4
X  0 -1 -1 -1 -2 -1 -1 -1 -1 -1 -1 -1 -1 -1 -2  0  0 -2 -1 -1 -1 -1 -1
* -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4 -4  1
"""


class Scores(NamedTuple):
    """The last row and column of `table` are for symbols that are not listed."""

    symbols: Array  # ascending
    table: Array
    unlisted_match: float
    """The score of such a symbol against itself."""


def read_scores(substitution: object) -> Scores:
    if isinstance(substitution, tuple | list):
        if len(substitution) != 2 or not all(map(_is_score, substitution)):
            raise ValueError(
                "A substitution given as a list must be two numbers, (match, mismatch). For a "
                "matrix, pass a data frame or a mapping from pairs of symbols to scores."
            )
        match, mismatch = map(float, substitution)
        return Scores(np.empty(0, np.int64), np.full((1, 1), mismatch), match)

    pairs = _pairs(substitution)
    tokens = list(dict.fromkeys(token for pair in pairs for token in pair))
    symbols = symbols_of(tokens)
    tokens = [tokens[place] for place in symbols.argsort()]
    table = np.full((len(tokens) + 1,) * 2, min(pairs.values()), float)
    for i, a in enumerate(tokens):
        for j, b in enumerate(tokens):
            score = pairs.get((a, b), pairs.get((b, a)))
            if score is None:
                raise ValueError(f"The substitution has no score for {a!r} against {b!r}.")
            if score != pairs.get((b, a), score):
                raise ValueError(f"The substitution is not symmetric in {a!r} and {b!r}.")
            table[i, j] = score
    return Scores(np.sort(symbols), table, float(np.median(table.diagonal()[:-1])))


def _is_score(value: object) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


def _pairs(substitution: object) -> dict[tuple[Any, Any], float]:
    if isinstance(substitution, str) and substitution.lower() == "blosum62":
        rows = [line.split() for line in _BLOSUM62.splitlines()]
        return {(a, rows[j][0]): int(score) for a, *own in rows for j, score in enumerate(own)}
    if not hasattr(substitution, "items"):
        raise ValueError(
            "The substitution must be 'blosum62', two numbers (match, mismatch), a data frame or "
            f"a mapping from pairs of symbols to scores. Got {substitution!r}."
        )
    pairs = {}
    for key, value in substitution.items():
        if hasattr(value, "items"):
            entries = [((key, other), score) for other, score in value.items()]
        else:
            entries = [(as_text(key), value)]
        for pair, score in entries:
            if not (isinstance(pair, tuple | str) and len(pair) == 2 and _is_score(score)):
                raise ValueError(
                    "The substitution must map pairs of symbols to finite scores. "
                    f"Got {pair!r}: {score!r}."
                )
            pairs[as_text(pair[0]), as_text(pair[1])] = float(score)
    if not pairs:
        raise ValueError("The substitution has no scores.")
    return pairs
