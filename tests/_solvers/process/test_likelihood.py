import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.optimize import approx_fprime, minimize, rosen, rosen_der

from gramian._runtime import Resources
from gramian._solvers.process import Block, Climb, Model, ascend, likelihood


def log_density(covariance, y, fit_mean):
    if len(y) <= fit_mean:
        return 0.0
    contrasts = null_space(np.ones((1, len(y)))).T if fit_mean else np.eye(len(y))
    factor = np.linalg.cholesky(contrasts @ covariance @ contrasts.T)
    whitened = np.linalg.solve(factor, contrasts @ y)
    return (
        -(whitened @ whitened + len(factor) * np.log(2 * np.pi)) / 2
        - np.log(factor.diagonal()).sum()
    )


@settings(max_examples=12)
@given(st.sampled_from([(2, 0), (7, 3), (33, 0), (70, 41), (252, 160), (270, 0)]), st.booleans())
def test_value_and_gradient_match_the_definition(shape, fit_mean):
    (size, n_given), rng = shape, np.random.default_rng(0)
    x, targets, ids = rng.normal(size=size), rng.normal(size=(size, 2)), rng.permutation(size)
    distances, scales = np.abs(x - x[:, None]), np.array([1.0, 3.0])

    def expected(point):
        total, (gamma, *noises) = 0.0, point
        for y, scale, noise in zip(targets.T, scales, noises, strict=True):
            covariance = scale * np.exp(-gamma * distances) + noise * np.eye(size)
            for sign, some in [(1, ids), (-1, ids[:n_given])]:
                total += sign * log_density(covariance[np.ix_(some, some)], y[some], fit_mean)
        return total

    def tape(rows, columns):
        tile = np.exp(-0.7 * (d := distances[np.ix_(rows, columns)]))
        return tile, lambda weights: -(weights * tile * d).sum()

    model = Model(tape, targets, scales, np.array([0.5, 0.2]), fit_mean, 0.0)
    terms = likelihood(model, [Block(ids, n_given)], True, Resources.of())
    assert_allclose(terms.value, expected([0.7, 0.5, 0.2]))
    slopes = approx_fprime([0.7, 0.5, 0.2], expected, 1e-7)
    assert_allclose([terms.by_kernel, *terms.by_noise], slopes, rtol=1e-4, atol=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_ascent_finds_scipys_optimum_within_bounds(seed):
    rng = np.random.default_rng(seed)
    low, high = np.zeros(4), rng.uniform(0.5, 1.5, 4)
    start = Climb(rng.uniform(low, high), np.ones(4))
    found = ascend(
        lambda x: (-rosen(x), -rosen_der(x)), start, (low, high), 1e-9, 500, lambda _: False
    )
    best = minimize(rosen, start.point, jac=rosen_der, bounds=np.c_[low, high], tol=1e-14)
    assert_allclose(found.point, best.x, atol=1e-3)
