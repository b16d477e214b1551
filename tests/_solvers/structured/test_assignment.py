"""Assignments, orderings and labellings, against SciPy and exhaustive search."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from gramian._solvers.structured import (
    assign,
    best_matching,
    descending,
    worst_for_auc,
    worst_for_f1,
    worst_for_precision,
    worst_ranking,
)
from tests.structured import outputs

SEEDS = st.integers(0, 10**6)
WEIGHTS = st.sampled_from([0.0, 1.0, 1.0])


def draw_scores(seed, *shape):
    """Half the time with many ties."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=shape) * rng.choice([0.1, 1, 3])
    return scores.round() if seed % 2 else scores


@given(SEEDS, st.integers(0, 40), st.integers(0, 10))
def test_assignment_equals_scipys(seed, n, extra):
    cost = draw_scores(seed, n, n + extra)
    columns = assign(cost)
    assert len(set(columns)) == n
    best = cost[linear_sum_assignment(cost)].sum()
    assert cost[np.arange(n), columns].sum() == pytest.approx(best)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_assignment_ends_on_any_costs(value, rng):
    for share in (0.3, 1):
        assert len(set(assign(np.where(rng.random((6, 7)) < share, value, 1.0)))) == 6


@given(SEEDS, st.integers(0, 4), st.integers(0, 4), st.booleans())
def test_best_matching_equals_exhaustive_search(seed, n, m, partial):
    gain = draw_scores(seed, n, m)
    totals = {
        partners: sum(gain[u, v] for u, v in enumerate(partners) if v >= 0)
        for partners in outputs.matchings(n, m, partial)
    }
    assert totals[tuple(best_matching(gain, partial))] == pytest.approx(max(totals.values()))


@given(SEEDS, st.integers(0, 70))
def test_sort_is_stable(seed, n):
    values = draw_scores(seed, n)
    assert descending(values).tolist() == np.argsort(-values, kind="stable").tolist()


def check_worst(loss, out, scores, weight, constraints):
    losses, rows = map(np.array, zip(*constraints, strict=True))
    best = (weight * losses - rows @ scores).max()
    assert weight * loss - out @ scores == pytest.approx(best, abs=1e-9)
    assert (np.isclose(losses, loss) & np.isclose(rows, out).all(axis=1)).any()


@given(SEEDS, st.lists(st.integers(0, 3), min_size=1, max_size=5), st.integers(1, 6), WEIGHTS)
def test_worst_ranking_equals_exhaustive_search(seed, grades, k, weight):
    gains = 2.0 ** np.sort([*grades, 1])[::-1] - 1
    discounts = 1 / np.log2(np.arange(k) + 2)
    gains /= gains[:k] @ discounts[: len(gains)]
    scores, out = draw_scores(seed, len(gains)), np.empty(len(gains))
    loss = worst_ranking(scores, gains, discounts, 0.2, 0.1, weight, out)
    check_worst(loss, out, scores, weight, outputs.rankings(gains, k, 0.2, 0.1))


@given(SEEDS, st.integers(20, 80), st.integers(1, 10), st.sampled_from([2, 5, 1000]))
def test_worst_ranking_of_a_long_query_equals_the_full_assignment(seed, n, k, n_grades):
    gains = -np.sort(-np.random.default_rng(seed).integers(n_grades, size=n) / n_grades)
    discounts = 1 / np.log2(np.arange(k) + 2)
    scores, out, position = draw_scores(seed, n), np.empty(n), np.arange(n)
    loss = worst_ranking(scores, gains, discounts, 0.01, 0.003, 1.0, out)
    worth = np.pad(discounts, (0, n - k)) - 0.003 * position
    value = -0.01 * np.outer(scores, position) - np.outer(gains, worth)
    ideal = -0.01 * scores[np.lexsort((-scores, -gains))] @ position - gains @ worth
    best = value[linear_sum_assignment(value, maximize=True)].sum()
    assert loss - out @ scores == pytest.approx(best - ideal)


@given(SEEDS, st.integers(1, 4), st.integers(1, 5), st.sampled_from([0.2, 1.0]), WEIGHTS)
def test_worst_for_f1_equals_exhaustive_search(seed, P, N, ratio, weight):
    scores, out = draw_scores(seed, P + N), np.empty(P + N)
    loss = worst_for_f1(scores, P, ratio, weight, out)
    check_worst(loss, out, scores, weight, outputs.f1_labellings(P, N, ratio))


@given(SEEDS, st.integers(1, 3), st.integers(1, 3), WEIGHTS)
def test_worst_for_auc_equals_exhaustive_search(seed, P, N, weight):
    scores, out = draw_scores(seed, P + N), np.empty(P + N)
    loss = worst_for_auc(scores, P, weight, out)
    check_worst(loss, out, scores, weight, outputs.pair_labellings(P, N))


@given(SEEDS, st.integers(1, 40), st.integers(1, 40))
def test_worst_for_auc_is_the_hinge_loss_of_all_pairs(seed, P, N):
    scores, out = draw_scores(seed, P + N), np.empty(P + N)
    hinges = [max(0, 1 - a + b) for a, b in itertools.product(scores[:P], scores[P:])]
    assert worst_for_auc(scores, P, 1.0, out) - out @ scores == pytest.approx(sum(hinges) / N)


@given(SEEDS, st.integers(1, 5), st.integers(1, 5), st.integers(1, 10), WEIGHTS)
def test_worst_for_precision_equals_exhaustive_search(seed, P, N, k, weight):
    scores, out, k = draw_scores(seed, P + N), np.empty(P + N), min(k, P + N)
    loss = worst_for_precision(scores, P, k, weight, out)
    check_worst(loss, out, scores, weight, outputs.top_choices(P, N, k))
    hits = (np.argsort(-scores)[:k] < P).sum()
    assert weight * loss - out @ scores >= weight * (min(k, P) - hits) - 1e-9
