"""A user's `RadialKernel`, against its definition and against `RBF`."""

import gc
import math
import pickle
import threading

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from numba.core import event
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV

from gramian import SVC, KernelRidge, RandomFourierFeatures
from gramian._gram import evaluate
from gramian._runtime import SERIAL
from gramian.kernels import RBF, Laplacian, Matern, RadialKernel, check_kernel

METRICS = {
    "sqeuclidean": lambda x, y: ((x - y) ** 2).sum(axis=-1),
    "euclidean": lambda x, y: np.sqrt(((x - y) ** 2).sum(axis=-1)),
    "manhattan": lambda x, y: abs(x - y).sum(axis=-1),
    "chi2": lambda x, y: ((x - y) ** 2 / np.where(x + y > 0, x + y, 1)).sum(axis=-1),
}


class Plain(RadialKernel):
    def __init__(self, gamma=0.3, metric="sqeuclidean"):
        self.gamma = gamma
        self.metric = metric

    def profile(self, d):
        return np.exp(-self.gamma * d)


class Compiled(Plain):
    @staticmethod
    @numba.njit
    def profile(d, gamma):
        return np.exp(-gamma * d)

    def spectrum(self, n_frequencies, n_features, random_state):
        return random_state.normal(0, math.sqrt(2 * self.gamma), (n_frequencies, n_features))


class Branching(Plain):
    @staticmethod
    @numba.njit
    def profile(d, gamma):
        return math.exp(-gamma * d) if d > 0 else 1.0


KINDS = [Plain, Compiled, Branching]


def with_profile(function, **attributes):
    return type("Own", (Plain,), {"profile": function, **attributes})


def encode(kernel, X):
    return kernel.encode_samples(kernel.check_samples(X), SERIAL)


def sample(rng, size, sparse=False):
    X = rng.random((size, 30)) * (rng.random((size, 30)) < 0.2)
    return sp.csr_array(X) if sparse else X + 0.1


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_products_equal_the_definition(kind, metric, sparse, rng):
    X, Y, V = sample(rng, 131, sparse), sample(rng, 601, sparse), rng.normal(size=(601, 2))
    x, y = (each.toarray() if sparse else each for each in (X, Y))
    kernel, expected = kind(0.3, metric), np.exp(-0.3 * METRICS[metric](x[:, None], y))
    assert_allclose(kernel(X, Y), expected, rtol=1e-12)
    assert_allclose(kernel.matvec(X, Y, V), expected @ V, atol=1e-11)
    assert_allclose(kernel.diag(X), 1)


@numba.njit
def decay(t):
    return math.exp(-t)


@numba.njit
def through_a_helper(d, gamma, unit=1.0):
    d *= gamma
    return max(0, decay(d**1 / unit))


@numba.njit
def on_arrays_only(d, gamma):
    return np.exp(-gamma * d.reshape(d.shape))


@pytest.mark.parametrize(
    ("function", "on_vectors"),
    [
        (through_a_helper, True),
        (numba.vectorize(lambda d, gamma: math.exp(-gamma * d)), True),
        (staticmethod(numba.njit(lambda d: np.exp(-0.3 * d))), True),
        (staticmethod(on_arrays_only), False),
        (numba.njit(lambda d, gamma: np.where(d > 0, np.exp(-gamma * d), 1.0)), False),
        (numba.vectorize(["f8(f8, f8)"])(lambda d, gamma: math.exp(-gamma * d) if d else 1), False),
        (staticmethod(lambda d, gamma: np.exp(-gamma * d)), False),
        (lambda self, d: Compiled.profile(d, self.gamma), False),
    ],
)
def test_each_way_to_write_a_profile(function, on_vectors, rng):
    X, kernel = sample(rng, 40), with_profile(function)()
    assert_allclose(kernel(X), RBF(0.3)(X), rtol=1e-12)
    assert (encode(kernel, X).cost < 2 * encode(RBF(0.3), X).cost) == on_vectors
    assert not decay.signatures


def test_parameters_may_be_counts_and_arrays(rng):
    @numba.njit
    def mixture(d, gamma, n_terms):
        total = 0.0
        for term in range(n_terms):
            total += math.exp(-gamma[term] * d)
        return total

    X, kernel = sample(rng, 40), with_profile(mixture, n_terms=2)([0.3, 2.0, 5.0])
    assert_allclose(kernel(X), RBF(0.3)(X) + RBF(2.0)(X))


@pytest.mark.parametrize("kind", KINDS)
def test_it_conforms_and_fits_as_rbf_does_far_from_zero(kind, rng):
    X = rng.normal(size=(600, 4))
    y, X = X[:, 0] * X[:, 1] > 0, X + 1e7
    check_kernel(kind(), X[:20])
    ours, theirs = (SVC(kernel=k).fit(X, y) for k in (kind("scale"), RBF()))
    gc.collect()
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert_allclose(model.decision_function(X), theirs.decision_function(X), atol=1e-2)
    ours, theirs = (KernelRidge(kernel=k).fit(X, y) for k in (kind(), RBF(0.3)))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    samples = pickle.loads(pickle.dumps(encode(kind(), X)))
    assert_allclose(evaluate.matrix(samples, samples, SERIAL), RBF(0.3)(X), atol=1e-12)


@pytest.mark.parametrize("kind", [Compiled, Branching])
def test_a_search_compiles_nothing_for_new_values(kind, rng):
    X = rng.normal(size=(200, 2))
    y = (X**2).sum(axis=1) > 1.4
    SVC(kernel=kind()).fit(X, y).predict(X)
    search = GridSearchCV(SVC(kernel=kind()), {"kernel__gamma": [1e-4, 1, np.float32(500)]}, cv=2)
    with event.install_recorder("numba:compile") as recorder:
        assert search.fit(X, y).best_params_ == {"kernel__gamma": 1}
    modules = {each.data["dispatcher"].py_func.__module__ for _, each in recorder.buffer}
    assert not {name for name in modules if name == __name__ or "_vectors" in name}


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "manhattan"])
@pytest.mark.parametrize("kind", KINDS)
def test_float32_error_is_near_its_estimate(kind, metric, sparse, rng):
    exact = encode(kind(0.3, metric), sample(rng, 200, sparse))
    single, error = exact.single()
    difference = evaluate.matrix(single, single, SERIAL) - evaluate.matrix(exact, exact, SERIAL)
    assert 0 < np.sqrt(np.mean(difference**2)) < error < 1e-4


@pytest.mark.parametrize(
    "profile",
    [
        lambda self, d: (1e5 + np.exp(-d)) - 1e5,
        lambda self, d: np.exp(-1e12 * d),
        lambda self, d: np.exp(d) / np.exp(2 * d),
        lambda self, d: d <= 1,
    ],
    ids=["cancels", "steep", "overflows", "jumps"],
)
def test_float32_is_not_trusted_where_the_function_magnifies_rounding(profile, rng):
    exact = encode(with_profile(profile)(), rng.integers(0, 9, (199, 2)).astype(float))
    single, error = exact.single()
    assert single is exact or error > 1e-3


@numba.njit
def raising(d, gamma):
    if gamma > 0:
        raise ValueError("gamma")
    return d


@pytest.mark.parametrize(
    "profile",
    [
        lambda self, d: np.sqrt(1 - d),
        numba.njit(lambda d: np.exp(1e4 * d)),
        numba.njit(lambda d: 1 / d if d < 5 else 0.0),
        raising,
    ],
)
def test_nan_and_overflow_are_refused_by_name(profile, rng):
    X, kernel = rng.normal(size=(50, 3)), with_profile(profile)()
    with pytest.raises(ValueError, match=r"Own\(\) gave NaN or infinite"):
        kernel.matvec(X, X, np.ones(50))
    with pytest.raises(ValueError, match=r"Own\(\) gave NaN or infinite"):
        SVC(kernel=kernel).fit(X, X[:, 0] > 0)


def test_distances_to_padding_do_not_matter(rng):
    X, kernel = rng.random((7, 2)) + 100, with_profile(numba.njit(lambda d: np.sqrt(4 - d)))()
    assert_allclose(kernel.matvec(X, X, np.ones(7)), kernel(X).sum(axis=1))


def test_mistakes_are_explained():
    for kernel, error, message in [
        (Plain(metric="cosine"), ValueError, "metric of Plain"),
        (Plain(metric="chi2"), ValueError, "Negative values"),
        (RadialKernel(), NotImplementedError, "must define the method profile"),
        (with_profile(numba.njit(lambda d, width: d))(), TypeError, "takes 'width'"),
        (with_profile(lambda self, d: d.sum())(), ValueError, "number for each distance"),
    ]:
        with pytest.raises(error, match=message):
            kernel([[-1.0], [2.0]])


def test_a_profile_that_is_not_thread_safe_stays_in_one_thread(rng):
    seen = set()
    kind = with_profile(lambda self, d: seen.add(threading.get_ident()) or d, thread_safe=False)
    kind()(sample(rng, 1500))
    assert seen == {threading.get_ident()}
    assert not type("Own", (RBF,), {"gram": lambda self, X, Y: X @ Y.T}).thread_safe


def test_a_spectrum_gives_random_features_and_is_not_inherited_by_another_profile(rng):
    X = sample(rng, 20)
    features = RandomFourierFeatures(Compiled(), n_components=8000, random_state=0).fit_transform(X)
    assert_allclose(features @ features.T, RBF(0.3)(X), atol=0.05)

    class Squared(RBF):
        def profile(self, d):
            return super().profile(d) ** 2

    assert_allclose(Squared(0.3)(X), RBF(0.6)(X))
    with pytest.raises(ValueError, match="has none"):
        RandomFourierFeatures(Squared(0.3)).fit(X)


@pytest.mark.parametrize(
    "kernel",
    [RBF(0.3), Laplacian(0.3), Laplacian(0.3, metric="euclidean")]
    + [Matern(nu, length_scale=2.0) for nu in (0.5, 2.5, np.inf)],
    ids=repr,
)
def test_built_in_kernels_state_their_metric_and_profile(kernel, rng):
    X = sample(rng, 20)
    assert_allclose(kernel.profile(METRICS[kernel.metric](X[:, None], X)), kernel(X))
