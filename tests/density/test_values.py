"""Log densities against all pairs, their constants against integration, and draws against both."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from gramian import KernelDensity
from gramian.density import _bulk
from tests.density.naive import DECAYING, KERNELS, check, log_density, log_profile

COVARIANCE = np.array([[2.0, 0.6], [0.6, 0.5]])
NORMS = [
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5, "w": np.array([0.5, 2.0])}),
    ("seuclidean", {"V": np.array([0.5, 2.0])}),
    ("mahalanobis", {"V": COVARIANCE}),
    ("mahalanobis", {"VI": COVARIANCE}),
]


def spreading(rng, size, width, farthest=1000):
    """Queries from the middle of the data far into the tails."""
    return rng.normal(size=(size, width)) * np.geomspace(0.1, farthest, size)[:, None]


def places(rng, size):
    return np.column_stack([np.arcsin(rng.uniform(-1, 1, size)), rng.uniform(-np.pi, np.pi, size)])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("rtol", [0, 1e-6, 1e-2])
def test_is_within_rtol_far_into_the_tails(kernel, width, rtol, rng):
    X, queries = rng.normal(size=(1501, width)), spreading(rng, 101, width)
    for bandwidth in (0.05, 0.4, 3.0):
        model = KernelDensity(kernel=kernel, bandwidth=bandwidth, rtol=rtol, leaf_size=8)
        logs = check(model, X, queries, rng.exponential(size=len(X)))
        assert np.isfinite(logs).all() == (kernel in DECAYING)


@given(
    seed=st.integers(0, 1000),
    size=st.integers(1, 600),
    width=st.integers(1, 4),
    kernel=st.sampled_from(KERNELS),
    rtol=st.sampled_from([0, 1e-9, 4e-7, 1e-4, 0.5]),
    bandwidth=st.floats(0.01, 10),
    leaf_size=st.integers(1, 300),
    shift=st.sampled_from([0, 1e8]),
    digits=st.sampled_from([0, 1, 9]),
)
def test_any_data(seed, size, width, rtol, shift, digits, **parameters):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(1.5, (size, width)).round(digits) + shift
    queries = np.vstack([X[:9], spreading(rng, 30, width) + shift])
    check(KernelDensity(rtol=rtol, **parameters), X, queries, rng.lognormal(0, 5, size))


@pytest.mark.parametrize("kernel", DECAYING)
def test_many_small_terms_add_up_within_rtol(kernel, rng):
    # Each far sample is negligible beside the near one, and all of them together are not.
    angles = rng.uniform(0, 2 * np.pi, 20_000)
    for exponent in (12, 17, 22):
        radius = np.sqrt(2 * exponent) if kernel == "gaussian" else exponent
        X = np.vstack([[0, 0], radius * np.column_stack([np.cos(angles), np.sin(angles)])])
        check(KernelDensity(kernel=kernel, rtol=1e-6), X, X[:1])


@pytest.mark.parametrize("kernel", DECAYING)
def test_atol(kernel, rng):
    X, queries = rng.normal(size=(3000, 2)), spreading(rng, 200, 2)
    model = KernelDensity(kernel=kernel, bandwidth=0.1, atol=1e-4).fit(X)
    logs = model.score_samples(queries)
    errors = np.abs(np.exp(logs) - np.exp(log_density(model, X, queries)))
    assert 1e-12 < errors.max() <= 1e-4
    assert np.isfinite(logs).all()


@pytest.mark.parametrize("kernel", KERNELS)
def test_hard_data(kernel, rng):
    X, queries = rng.normal(size=(500, 2)), spreading(rng, 40, 2)
    model = KernelDensity(kernel=kernel, bandwidth=0.7, rtol=1e-6, leaf_size=4)
    check(model, np.vstack([X, X + 1e9, [[1e100, 0]]]), np.vstack([queries, queries + 1e9]))
    check(model, np.ones((500, 2)), queries)
    check(model, np.sort(X, axis=0), queries)
    check(model, X, queries, np.exp(-700 * rng.uniform(size=len(X))))
    wide = rng.normal(size=(200, 400))
    for bandwidth in (0.1, 28.0):
        check(model.set_params(bandwidth=bandwidth), wide[:150], wide[140:])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("unit", [1e-200, 1e-6, 1e200])
def test_units_only_change_the_constant(kernel, unit, rng):
    X, queries, weights = rng.normal(size=(200, 2)), spreading(rng, 30, 2), rng.uniform(size=200)
    expected = check(KernelDensity(kernel=kernel), X, queries, weights)
    model = KernelDensity(kernel=kernel, bandwidth=unit).fit(X * unit, None, weights * unit)
    assert_allclose(model.score_samples(queries * unit) + 2 * np.log(unit), expected, 1e-10)


@pytest.mark.parametrize("kernel", KERNELS[2:])
@pytest.mark.parametrize("bandwidth", [1.0, np.sqrt(2), np.sqrt(3), 5.0])
def test_the_edge_is_out_of_reach(kernel, bandwidth):
    grid = np.indices((7, 7, 3), float).reshape(3, -1).T
    for size, reaches in ((bandwidth, np.less), (np.nextafter(bandwidth, 9), np.less_equal)):
        logs = KernelDensity(kernel=kernel, bandwidth=size).fit(grid[:1]).score_samples(grid)
        assert_array_equal(logs > -np.inf, reaches(np.linalg.norm(grid, axis=1), bandwidth))


@pytest.mark.parametrize("kernel", DECAYING)
@pytest.mark.parametrize(
    ("width", "shift", "rtol", "atol"),
    [(1, 0, 1e-9, 0), (1, 1e8, 0, 1e-3), (2, 1e8, 1e-6, 0), (3, 0, 1e-3, 0)],
)
def test_multipole_sums_leave_the_tails_to_the_tree(
    kernel, width, shift, rtol, atol, rng, monkeypatch
):
    products, product = [], _bulk.fast_product
    monkeypatch.setattr(
        _bulk, "fast_product", lambda *a: products.append(product(*a)) or products[-1]
    )
    monkeypatch.setattr(_bulk, "_VISIT_COST", 50.0)
    monkeypatch.setattr(_bulk, "_GRID_START_COST", np.inf)
    X, weights = rng.normal(size=(12_000, width)) + shift, rng.exponential(size=12_000)
    queries = np.vstack([spreading(rng, 150, width, 100) + shift, X])
    model = KernelDensity(kernel=kernel, bandwidth=0.7, rtol=rtol, atol=atol)
    found = model.fit(X, sample_weight=weights).score_samples(queries)[:150]
    # So few points in three dimensions may not repay a multipole sum, and then the tree does all.
    assert products[0] is not None or (width, kernel) == (3, "exponential")
    expected = log_density(model, X, queries[:150], weights)
    if atol:
        assert np.isfinite(found).all()
        found, expected = np.exp(found), np.exp(expected)
    assert_allclose(found, expected, 1e-14, rtol + atol)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    ("rtol", "shift", "bandwidth"), [(0, 0, 0.3), (0, -1e8, 5.0), (1e-6, 1e8, 0.15), (0.5, 0, 0.25)]
)
def test_a_grid_leaves_the_tails_to_the_tree(width, rtol, shift, bandwidth, rng, monkeypatch):
    found, sums = [], _bulk.Grid.sums
    monkeypatch.setattr(_bulk.Grid, "sums", lambda *a: found.append(sums(*a)) or found[-1])
    monkeypatch.setattr(_bulk, "_VISIT_COST", 50.0)
    # Many samples lie off the grid, and its queries reach far beyond the heavy ones.
    X = np.vstack([rng.normal(size=(300, width)) / 4, spreading(rng, 300, width), [[1e99] * width]])
    weights = np.r_[rng.lognormal(0, 5, 300), np.full(301, 1e-9)]
    queries = np.vstack([rng.uniform(-3, 3, (1500, width)), [[1e99] * width, [-50] * width]])
    model = KernelDensity(bandwidth=bandwidth, rtol=rtol, n_jobs=1)
    logs = check(model, X + shift, queries + shift, weights)
    assert found[0][:1500].any()
    assert not found[0][1500]
    assert_array_equal(model.set_params(n_jobs=3).score_samples(queries + shift), logs)


def test_a_density_below_every_float_is_minus_infinity():
    logs = KernelDensity().fit(np.arange(500.0)[:, None]).score_samples([[1e150], [1e200], [3]])
    assert_allclose(logs[:2], [-0.5e300, -np.inf])
    assert np.isfinite(logs[2])


@pytest.mark.parametrize("kernel", KERNELS)
def test_threads_change_nothing(kernel, rng):
    X = rng.normal(size=(20_000, 2))
    model = KernelDensity(kernel=kernel, bandwidth=0.03, rtol=1e-4)
    one, three = (model.set_params(n_jobs=n).fit(X).score_samples(X[:3000]) for n in (1, 3))
    assert_array_equal(one, three)


@pytest.mark.parametrize(("metric", "parameters"), NORMS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_other_norms(metric, parameters, kernel, rng):
    X, queries = rng.normal(size=(400, 2)), spreading(rng, 50, 2)
    distances = DistanceMetric.get_metric(metric, **parameters).pairwise(queries, X)
    model = KernelDensity(kernel=kernel, metric=metric, metric_params=parameters, leaf_size=4)
    check(model, X, queries, distances=distances)

    # Any norm is linear along a ray, so polar coordinates meet the kink at the same step.
    angles = (np.arange(400) + 0.5) * (2 * np.pi / 400)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    lengths = DistanceMetric.get_metric(metric, **parameters).pairwise(rays, [[0, 0]])
    radial = integrate.quad(lambda r: np.exp(log_profile(kernel, r)) * r, 0, 50, points=[1])[0]
    peak = np.exp(model.fit([[0, 0]]).score([[0, 0]]))
    assert peak * radial * 2 * np.pi * np.mean(lengths**-2) == pytest.approx(1, 2e-4)


def test_a_high_order_does_not_overflow():
    model = KernelDensity(metric="minkowski", metric_params={"p": 500}).fit([[0, 0]])
    assert_allclose(np.diff(model.score_samples([[0, 0], [1000, 3]])), -0.5e6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [0.01, 0.5, 4.0])
def test_haversine(kernel, bandwidth, rng):
    X = places(rng, 500)
    queries = np.vstack([places(rng, 50), X[:20] + 0.003])
    model = KernelDensity(kernel=kernel, bandwidth=bandwidth, metric="haversine", leaf_size=4)
    distances = DistanceMetric.get_metric("haversine").pairwise
    check(model, X, queries, distances=distances(queries, X))
    check(model, X[:1], queries, distances=distances(queries, X[:1]))

    model.fit([[np.pi / 2, 0]])
    angles = np.r_[np.geomspace(1e-7, 1, 4001) * min(bandwidth, np.pi) * (1 - 1e-9)]
    angles = np.r_[angles, np.geomspace(angles[-1] * (1 + 2e-9), np.pi + 1e-8, 2001)]
    values = np.exp(model.score_samples(np.column_stack([np.pi / 2 - angles, 0 * angles])))
    assert integrate.trapezoid(2 * np.pi * values * np.sin(angles), angles) == pytest.approx(
        1, 1e-4
    )


@pytest.mark.parametrize("metric", ["hamming", "canberra", "braycurtis", "jaccard", "pyfunc"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_metrics_without_a_volume_equal_scikit_learns(metric, kernel, rng):
    X = rng.integers(3, size=(30, 9)).astype(float)
    function = {"func": lambda a, b: np.abs(a - b).mean()} if metric == "pyfunc" else None
    parameters = {"kernel": kernel, "metric": metric, "metric_params": function, "bandwidth": 0.7}
    expected = neighbors.KernelDensity(**parameters).fit(X).score_samples(X)
    assert_allclose(KernelDensity(**parameters).fit(X).score_samples(X), expected, 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 6, 25, 100])
def test_integrates_to_one(kernel, width):
    nodes, weights = special.roots_legendre(200)
    end = 0.5 * (3 * width + 50 if kernel == "exponential" else 20 if kernel == "gaussian" else 1)
    radii = (nodes + 1) * end / 2
    model = KernelDensity(kernel=kernel, bandwidth=0.5).fit(np.zeros((1, width)))
    logs = model.score_samples(np.outer(radii, np.eye(width)[0])) + (width - 1) * np.log(radii)
    logs += np.log(2) + width / 2 * np.log(np.pi) - special.gammaln(width / 2)
    assert np.exp(logs) @ weights * end / 2 == pytest.approx(1, 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [0.8, "scott", "silverman"])
def test_equals_scikit_learns(kernel, bandwidth, rng):
    X, weights = rng.normal(size=(300, 3)), rng.uniform(0.5, 1, 300)
    ours, theirs = (
        kind(kernel=kernel, bandwidth=bandwidth).fit(X, sample_weight=weights)
        for kind in (KernelDensity, neighbors.KernelDensity)
    )
    assert ours.bandwidth_ == theirs.bandwidth_
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), 1e-8)
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_a_seed_gives_scikit_learns_samples(kernel, rng):
    X = rng.normal(size=(50, 3))
    for weights in (None, rng.uniform(size=50)):
        ours, theirs = (
            kind(kernel=kernel, bandwidth=0.3).fit(X, sample_weight=weights).sample(40, 7)
            for kind in (KernelDensity, neighbors.KernelDensity)
        )
        assert_allclose(ours, theirs)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("metric", "parameters", "bandwidth"),
    [(*each, 0.5) for each in [("euclidean", {}), *NORMS]]
    + [("haversine", {}, bandwidth) for bandwidth in (0.9, 2.0)],
)
def test_samples_follow_the_density(kernel, metric, parameters, bandwidth):
    centre = np.array([[0.9, 3.0]])
    model = KernelDensity(
        kernel=kernel, bandwidth=bandwidth, metric=metric, metric_params=parameters
    ).fit(centre)
    draws, measure = model.sample(5000, 0), DistanceMetric.get_metric(metric, **parameters).pairwise
    on_sphere = metric == "haversine"
    grid = np.linspace(0, np.pi if on_sphere else 10, 20_001)
    shells = np.exp(log_profile(kernel, grid / bandwidth)) * (np.sin(grid) if on_sphere else grid)
    ranks = np.interp(measure(draws, centre)[:, 0], grid, shells.cumsum() / shells.sum())
    assert stats.kstest(ranks, "uniform").pvalue > 1e-4
    if on_sphere:
        assert (np.abs(draws) <= [np.pi / 2, np.pi]).all()
        assert np.mean(np.sin(draws[:, 1] - 3) > 0) == pytest.approx(0.5, abs=0.03)
        return
    # A direction's share is the area of its sector of the unit ball.
    angles = np.linspace(-np.pi, np.pi, 2001)
    sectors = measure(np.column_stack([np.cos(angles), np.sin(angles)]), [[0, 0]])[:, 0] ** -2
    ranks = np.interp(np.arctan2(*(draws - centre).T[::-1]), angles, sectors.cumsum())
    assert stats.kstest(ranks / sectors.sum(), "uniform").pvalue > 1e-4


def test_samples_follow_the_weights():
    model = KernelDensity(kernel="linear").fit([[0], [10], [20]], sample_weight=[1, 0, 3])
    nearest = cdist(model.sample(4000, 0), [[0], [10], [20]]).argmin(axis=1)
    assert_allclose(np.bincount(nearest) / 4000, [0.25, 0, 0.75], rtol=0.1)
