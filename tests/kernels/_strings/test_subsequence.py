from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian.kernels import Subsequence
from gramian.kernels._strings import _panels
from tests.kernels._strings import naive


def definition(k, decay):
    return partial(naive.gram, lambda x: naive.subsequences(x, k, decay))


@given(naive.texts("abé", 9), naive.texts("ab\0", 9), st.integers(1, 4), st.floats(0.05, 1))
def test_matches_its_definition(X, Y, k, decay):
    naive.assert_matches(Subsequence(k, decay), definition(k, decay), X, Y)


def test_several_panels_and_calls(rng, monkeypatch):
    monkeypatch.setattr(_panels, "_LONGEST_CALL", 100)
    X = naive.random_texts(rng, 70, 0, 9, "abc")
    naive.assert_matches(Subsequence(3, 0.5), definition(3, 0.5), X[:9], X)


def test_the_example_of_lodhi_et_al():
    assert Subsequence(2, 0.5)(["cat"], ["car"]) == pytest.approx(1 / (2 + 0.5**2))


def test_normalised_values_survive_a_decay_that_underflows():
    assert Subsequence(40, 1e-6)(["ab" * 20], ["ab" * 20]) == pytest.approx(1)
