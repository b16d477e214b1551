from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramian.kernels import Spectrum, SuffixArray, sort_suffixes
from gramian.kernels._strings import _substrings
from tests.kernels._strings import naive


def by_weight(weight):
    return partial(naive.gram, naive.substrings, weight=weight)


@settings(max_examples=200)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=20), st.integers(1, 9), st.integers(0, 2))
def test_suffixes_are_sorted(unit, repeats, last):
    text = [*unit * repeats, last]
    order = sort_suffixes(np.array(text, np.int32), 3)
    assert order.tolist() == sorted(range(len(text)), key=lambda at: text[at:])


def test_a_fibonacci_string_is_sorted_through_many_levels():
    previous, text = [0], [0, 1]
    while len(text) < 900:
        previous, text = text, text + previous
    order = sort_suffixes(np.array(text, np.int32), 2)
    assert order.tolist() == sorted(range(len(text)), key=lambda at: text[at:])


@given(
    naive.texts("ab\0😀", 20),
    naive.texts("ab\0", 20),
    st.sampled_from([0.1, 0.75, 1.0, 1.5]),
    st.integers(1, 3),
    st.sampled_from([None, 3, 6]),
)
def test_decay_matches_the_definition(X, Y, decay, shortest, longest):
    pairs = by_weight(lambda w: decay ** len(w) * (shortest <= len(w) <= (longest or 99)))
    naive.assert_matches(SuffixArray(decay, min_length=shortest, max_length=longest), pairs, X, Y)


@given(naive.texts(), naive.texts(), st.lists(st.sampled_from([0, 0.5, 3]), min_size=1, max_size=6))
def test_weights_by_length_match_the_definition(X, Y, weights):
    table = dict(enumerate(weights, 1))
    for form in [weights, table, lambda length: table.get(length, 0)]:
        naive.assert_matches(
            SuffixArray(weights=form), by_weight(lambda w: table.get(len(w), 0)), X, Y
        )


@given(
    naive.texts(),
    naive.texts(),
    st.dictionaries(st.text("ab", min_size=1, max_size=4), st.integers(0, 5)),
)
def test_weights_by_substring_match_the_definition(X, Y, weights):
    pairs = by_weight(lambda w: weights.get(w, 0) * (len(w) <= 3))
    naive.assert_matches(SuffixArray(weights=weights, max_length=3), pairs, X, Y)


def test_listed_phrases_are_found_in_tokens():
    kernel = SuffixArray(weights={("new", "york"): 2.0}, normalize=False)
    assert kernel([["in", "new", "york", "new", "york"]], [["new", "york"]]) == pytest.approx(4)


@pytest.mark.parametrize("table_entries", [200, 1 << 23])
def test_many_blocks_queries_and_rare_symbols(rng, monkeypatch, table_entries):
    monkeypatch.setattr(_substrings, "_TABLE_ENTRIES", table_entries)
    alphabet = ["a", "b"] * 100 + list(map(chr, range(200, 400)))
    X = naive.random_texts(rng, 70, 0, 16, alphabet)
    X = [x + y[:5] for x, y in pairwise(X)]
    naive.assert_matches(SuffixArray(), by_weight(lambda w: 0.75 ** len(w)), X[:40], X)


def test_one_length_gives_the_spectrum_of_long_strings(rng):
    X = naive.random_texts(rng, 3, 20_000, 30_000)
    np.testing.assert_allclose(SuffixArray(min_length=7, max_length=7)(X), Spectrum(7)(X))


def test_long_queries_are_cut_only_where_a_match_ends(rng):
    (y,) = naive.random_texts(rng, 1, 30_000, 30_000)
    # Long and short matches, unseen symbols, and a last piece of a few symbols.
    X = [y[:9000] + y[15_000:26_000], "N".join(naive.kmers(y, 90)[::90]), y[:4100], "N" * 9000]
    expected = sum(Spectrum(k, normalize=False)(X, [y]) for k in (1, 8, 89, 5000))
    kernel = SuffixArray(weights=dict.fromkeys((1, 8, 89, 5000), 1), normalize=False)
    np.testing.assert_allclose(kernel(X, [y]), expected, rtol=1e-13)


def test_a_run_of_one_letter_takes_linear_time():
    n, m = 300_000, 200_000
    expected = sum((n - k + 1) * (m - k + 1) for k in range(1, m + 1))
    kernel = SuffixArray(1.0, normalize=False)
    assert kernel(["a" * n], ["a" * m]) == pytest.approx(expected, rel=1e-10)
    assert kernel(["a" * m], ["a" * n]) == pytest.approx(expected, rel=1e-10)
    assert kernel.diag(["a" * m]) == pytest.approx(m * (m + 1) * (2 * m + 1) / 6, rel=1e-10)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_length": 4, "max_length": 3}, "min_length <= max_length"),
        ({"weights": [1, -1]}, "not negative"),
        ({"weights": {"a": 1, 2: 1}}, "all be lengths"),
        ({"weights": {"": 1}}, "non-empty"),
        ({"decay": 1e10}, "NaN or infinite"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        SuffixArray(**parameters)(["a" * 50])
