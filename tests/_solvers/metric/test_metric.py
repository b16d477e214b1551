"""The pieces of learning a metric, against dense algebra and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gramian._runtime import SERIAL
from gramian._solvers.metric import (
    CONSTANT,
    Block,
    Family,
    Rows,
    Scorer,
    cut,
    fit_experts,
    fit_link,
    partition,
    ridge_of,
)


def naive_kernel(first, second, shares):
    (u, v), (other_u, other_v) = np.hsplit(first, 2), np.hsplit(second, 2)
    t = cdist(v, other_v)
    matern = shares[1] + shares[2] * (1 + t) + shares[3] * (1 + t + t * t / 3)
    return shares[0] * np.exp(-cdist(u, other_u, "cityblock")) + matern * np.exp(-t) + CONSTANT


def left_out(K, ridge, targets, row):
    rest = np.arange(len(K)) != row
    return K[row, rest] @ np.linalg.solve((K + np.diag(ridge))[rest][:, rest], targets[rest])


def some_metrics(rng, size):
    """Features with ties and indicators, their family of metrics, and a point in it."""
    features = np.column_stack(
        [rng.lognormal(size=size), rng.integers(0, 6, size), np.eye(3)[rng.integers(0, 3, size)]]
    )
    family = Family(cut(features, np.ones(size)), np.array([0, 1, 2, 2, 2]), rng.random(5) / 10)
    return features, family, rng.normal(size=len(family.deviations)) * family.deviations


@pytest.mark.parametrize(("n_outputs", "one_sided"), [(1, False), (5, True)])
def test_gradient_is_that_of_the_naive_loss(rng, n_outputs, one_sided):
    features, family, parameters = some_metrics(rng, 96)
    targets, weights = rng.normal(size=(96, n_outputs)), rng.uniform(0.2, 2, 96)

    def loss(parameters):
        metric, noise = family.at(parameters)
        points = metric.coordinates(metric.spots(features))
        K = naive_kernel(points, points, metric.shares)
        inverse = np.linalg.inv(K + np.diag(ridge_of(metric.shares, noise, weights)))
        residuals = inverse @ targets / inverse.diagonal()[:, None]
        residuals *= (residuals * targets > 0) | (not one_sided)
        misfit = np.trace(targets.T @ inverse @ targets) / 3 - np.linalg.slogdet(inverse)[1]
        misfit += (weights - 1).sum() * np.log(noise)
        return 0.7 * weights @ (residuals**2).sum(axis=1) / 2 + 0.4 * misfit / 2

    (metric, noise), block = family.at(parameters), Block(96, n_outputs, one_sided)
    spots = metric.spots(features)
    block.fit(metric.coordinates(spots), metric.shares, noise, targets, weights)
    gradient = family.gradient(metric, spots, block.gradient(0.7, 0.4, 3.0))
    for part in np.split(np.arange(len(parameters)), family.cuts):
        step = np.zeros(len(parameters))
        step[part] = 1e-5 * rng.normal(size=len(part))
        expected = (loss(parameters + step) - loss(parameters - step)) / 2
        assert gradient @ step == pytest.approx(expected, rel=1e-4)


def test_exact_fit_is_ridge_regression_and_leaves_rows_out(rng):
    features, family, parameters = some_metrics(rng, 1100)
    metric, noise = family.at(parameters).metric, 0.01
    points = metric.coordinates(metric.spots(features))
    rows = Rows(rng.normal(size=(1050, 2)), rng.uniform(0.2, 2, 1050), rng.random(1050) < 0.1)
    train, test = points[:1050], points[1050:]
    experts, (ids, scores), chosen = fit_experts(
        metric, noise, train, rows, np.random.RandomState(0), SERIAL
    )
    K, ridge = (
        naive_kernel(train, train, metric.shares),
        ridge_of(metric.shares, chosen, rows.weights),
    )
    dual = np.linalg.solve(K + np.diag(ridge), rows.targets)
    expected = naive_kernel(test, train, metric.shares) @ dual
    assert_allclose(Scorer(metric, experts)(test, SERIAL), expected, atol=1e-9)
    assert_allclose(scores[0], left_out(K, ridge, rows.targets, ids[0]), atol=1e-9)
    # The targets are nothing but noise, which the held rows show.
    assert chosen > 2 * noise


@given(st.integers(1, 9), st.integers(20, 200), st.integers(1, 4), st.integers(0, 60))
def test_regions_share_out_the_points_as_the_tree_does(n_regions, n_points, width, size):
    rng = np.random.RandomState(n_points)
    points = rng.normal(size=(n_points, width))
    tree, regions = partition(points, n_regions, size, 2, rng)
    assert_array_equal(np.sort(np.concatenate([own for own, _ in regions])), np.arange(n_points))
    for number, (own, around) in enumerate(regions):
        assert abs(len(own) - n_points / n_regions) < 2
        assert (tree.regions(points[own]) == number).all()
        assert len({*own, *around}) == len(own) + len(around) == max(len(own), min(size, n_points))


def test_a_region_on_a_line_is_surrounded_by_its_neighbours():
    regions = partition(np.arange(100.0)[:, None], 5, 30, 2, np.random.RandomState(0))[1]
    assert all(np.ptp(np.concatenate(region)) == 29 for region in regions)


def test_link_leaves_true_probabilities_alone_and_cools_overfitted_ones(rng):
    estimates, ones = rng.dirichlet([0.5, 0.5, 0.1], 3000), np.ones(3000)
    truth, held = rng.multinomial(1, estimates), np.arange(3000) < 600
    found = np.exp(fit_link(estimates, truth, ones, held).log_probabilities(estimates))
    assert np.abs(found - estimates).mean() < 0.02
    truth[~held] = np.eye(3)[estimates[~held].argmax(axis=1)]
    found = np.exp(fit_link(estimates, truth, ones, held).log_probabilities(estimates))
    assert found.max(axis=1).mean() == pytest.approx(estimates.max(axis=1).mean(), abs=0.05)
