import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian.kernels import LocalAlignment
from gramian.kernels._strings import _panels
from tests.kernels._strings import naive

SCORES = {("a", "a"): 2, ("b", "b"): 4, ("a", "b"): -1}


def score(p, q):
    """Unlisted symbols get the median of the diagonal, or the lowest score."""
    return SCORES.get((p, q), 3 if p == q else -1)


def definition(*parameters):
    return lambda X, Y: np.array(
        [[naive.alignments(x, y, score, *parameters) for y in Y] for x in X]
    )


def log_sum(x, y, gap_open, gap_extend, beta):
    """The recursion of Saigo et al., in logarithms."""
    M, X, Y = np.full((3, len(x) + 1, len(y) + 1), -np.inf)
    add, d, e = np.logaddexp.reduce, beta * gap_open, beta * gap_extend
    for i, j in np.ndindex(len(x), len(y)):
        M[i + 1, j + 1] = beta * score(x[i], y[j]) + add([0, M[i, j], X[i, j], Y[i, j]])
        X[i + 1, j + 1] = add([M[i, j + 1] - d, X[i, j + 1] - e])
        Y[i + 1, j + 1] = add([M[i + 1, j] - d, X[i + 1, j] - d, Y[i + 1, j] - e])
    return add([0, *M.ravel()])


@given(
    naive.texts("abxy", 5),
    naive.texts("abxz", 5),
    st.floats(0, 4),
    st.floats(0, 2),
    st.floats(0.1, 2),
)
def test_matches_the_sum_over_alignments(X, Y, gap_open, gap_extend, beta):
    parameters = gap_open, gap_extend, beta
    naive.assert_matches(LocalAlignment(SCORES, *parameters), definition(*parameters), X, Y)


def test_several_panels_and_calls(rng, monkeypatch):
    monkeypatch.setattr(_panels, "_LONGEST_CALL", 20)
    X = naive.random_texts(rng, 40, 0, 4, "abx")
    naive.assert_matches(LocalAlignment(SCORES, 2, 1, 0.5), definition(2, 1, 0.5), X[:6], X)


@pytest.mark.parametrize("beta", [12.0, 400.0])
def test_sums_that_overflow_are_still_right(beta):
    # In the last, a later alignment outweighs one that has already overflowed.
    first, second = "ab" * 10, "x" * 25
    X = [first + second, first + "y" + second, second + first]
    logs = np.array([[log_sum(x, y, 0.1, 0.05, beta) for y in X] for x in X])
    halves = logs.diagonal() / 2
    kernel = LocalAlignment(SCORES, 0.1, 0.05, beta)
    np.testing.assert_allclose(kernel(X), np.exp(logs - halves - halves[:, None]), rtol=1e-8)
    with pytest.raises(ValueError, match=r"(?s)LocalAlignment.* infinite"):
        kernel.set_params(normalize=False)(X)


def test_every_form_of_substitution_gives_the_same_values():
    frame = pd.DataFrame([[2, -1], [-1, 2]], ["a", "b"], ["a", "b"])
    forms = [frame, frame.to_dict(), {"aa": 2, "bb": 2, "ba": -1}]
    X = ["abba", "bab", "xab"]
    for form in forms:
        np.testing.assert_allclose(
            LocalAlignment(form, 3, 1, 1)(X), LocalAlignment((2, -1), 3, 1, 1)(X)
        )


def test_blosum62():
    values = LocalAlignment("blosum62", 11, 1, 1, normalize=False)(list("WAC"), list("WYA"))
    np.testing.assert_allclose(
        np.log(values - 1), [[11, 2, -3], [-3, -2, 4], [-2, -2, 0]], atol=1e-9
    )


@pytest.mark.parametrize(
    ("substitution", "message"),
    [
        ("pam250", "must be 'blosum62'"),
        (np.eye(4), "must be 'blosum62'"),
        ([[1, 0], [0, 1]], "two numbers"),
        ({"aa": 1, "bb": 1}, "no score for 'a' against 'b'"),
        ({"aa": 1, "bb": 1, "ab": 0, "ba": 1}, "not symmetric"),
        ({"aa": np.nan}, "finite scores"),
        ({}, "no scores"),
    ],
)
def test_bad_substitutions_are_refused(substitution, message):
    with pytest.raises(ValueError, match=message):
        LocalAlignment(substitution, 11, 1, 0.5)(["ab"])
