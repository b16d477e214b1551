"""Long dense rows: the blocked product, their store of values, and float32 input."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import svm

from gramian import SVC, SVR, KernelRidge
from gramian._gram import WIDE, TriangleCache, WideIndex, WideVectors, evaluate
from gramian._runtime import SERIAL, Resources
from gramian.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid


@pytest.fixture(autouse=True, scope="module")
def triangles_at_any_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gramian._gram.lazy._TRIANGLE_WORK", 0)
        yield


def rows(n_rows, n_features=WIDE + 3, seed=0):
    X = np.random.default_rng(seed).normal(0.5, size=(n_rows, n_features))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def awkward(name):
    X = rows(70, 300)
    if name == "shifted":
        return X + 1e8
    if name == "shifted float32":
        return (X + 1e3).astype(np.float32)
    if name == "near copies":
        X[1::10] = X[::10] + 1e-9 * X[2::10]
    far = {"outlier": slice(1), "small cluster": slice(9), "two clusters": slice(35)}
    X[far.get(name, slice(0))] += 1e7
    if name == "overflowing":
        X[3:5] = 1e200
    return X


AWKWARD = [
    *("shifted", "shifted float32", "near copies", "outlier"),
    *("small cluster", "two clusters", "overflowing"),
]


@settings(max_examples=25)
@given(st.integers(1, 110), st.integers(1, 290), st.sampled_from([WIDE, 255, 256, 257, 530]))
def test_values_and_sums_of_any_shape(n_rows, n_columns, n_features):
    X, Y, V = rows(n_rows, n_features), rows(n_columns, n_features, 1), rows(n_columns, 2)
    for kernel, expected in [
        (RBF(0.7), np.exp(-0.7 * cdist(X, Y, "sqeuclidean"))),
        (Polynomial(2, gamma=1, coef0=1), (X @ Y.T + 1) ** 2),
        (Linear(), X @ Y.T),
    ]:
        assert_allclose(kernel(X, Y), expected, atol=1e-14)
        assert_allclose(kernel.matvec(X, Y, V), expected @ V, atol=1e-12)


@pytest.mark.parametrize("name", AWKWARD)
def test_distances_are_those_of_subtraction(name):
    X = awkward(name)
    distances = cdist(X, X)
    values = Laplacian(1.0, metric="euclidean")(X)
    assert_allclose(values, np.exp(-distances), rtol=1e-13)
    assert_array_equal(values, values.T)
    assert_array_equal(values.diagonal(), 1)
    assert_allclose(RBF(1.0)(X[::-1], X[:20]), np.exp(-(distances[::-1, :20] ** 2)), rtol=1e-13)


@pytest.mark.parametrize("name", ["plain", *AWKWARD[:-1]])
@pytest.mark.parametrize(
    "kernel", [RBF(0.01), RBF(1.0), RBF(30.0), Laplacian(2.0, metric="euclidean"), Polynomial()]
)
def test_float32_error_is_near_its_estimate(kernel, name):
    X = kernel.check_samples(awkward(name))
    exact = kernel.resolve(X).encode_samples(X, SERIAL)
    rounded, error = exact.single()
    values = evaluate.matrix(exact, exact, SERIAL)
    if values.max() < 1e20:
        assert abs(evaluate.matrix(rounded, rounded, SERIAL) - values).max() <= (
            3 * error * values.max()
        )


def test_a_value_does_not_depend_on_its_block(rng):
    samples, _ = RBF(1.0).encode_samples(awkward("small cluster"), SERIAL).single()
    whole = evaluate.matrix(samples, samples, SERIAL)
    these, those = rng.choice(70, 9), rng.choice(70, 40)
    block = evaluate.matrix(samples.take(these), samples.take(those), SERIAL)
    assert_array_equal(block, whole[np.ix_(these, those)])


def test_layouts_mix_and_agree():
    X = rows(220)
    thin = np.where(X > 0.1, X, 0)
    for left, right in [(sp.csr_array(thin), X), (X, sp.csr_array(thin)), (X, thin)]:
        a, b = (sp.csr_array(side).toarray() for side in (left, right))
        assert_allclose(RBF(1.0)(left, right), np.exp(-cdist(a, b, "sqeuclidean")), rtol=1e-12)
    single = X.astype(np.float32)
    assert_array_equal(RBF()(np.asfortranarray(single)), RBF()(single.astype(float)))
    with pytest.raises(ValueError, match="features"):
        RBF(1.0)(X, X[:, 1:])


@pytest.mark.parametrize("shift", [0, 1e8])
def test_gamma_scale(shift):
    X = rows(30) + shift
    assert_allclose(RBF().resolve(X).gamma, 1 / (X.shape[1] * (X - shift).var()), rtol=1e-6)
    assert RBF().resolve(np.full(X.shape, 0.1 + shift)).gamma == 1


def test_a_subset_is_pickled_without_the_rest():
    samples = RBF(1.0).encode_samples(rows(300), SERIAL).take(np.array([7, 2]))
    saved = pickle.dumps(samples)
    assert len(saved) < 3 * samples.data.nbytes
    assert_array_equal(pickle.loads(saved).data, rows(300)[[7, 2]])


def _cache(kernel, single, cache_bytes, size=200, n_jobs=1):
    samples = kernel.encode_samples(rows(size), SERIAL)
    values = evaluate.matrix(samples, samples, SERIAL)
    samples = samples.single()[0] if single else samples
    resources = Resources.of(n_jobs).with_cache(cache_bytes)
    return TriangleCache(samples, samples.dtype.type, resources), values


@settings(max_examples=30)
@given(
    st.sampled_from([RBF(1.0), Linear(), Polynomial(3, gamma=2.0), Sigmoid(1.0, coef0=-0.3)]),
    st.booleans(),
    st.sampled_from([1, 3e4, 6e4, 1.5e5, 1e9]),
    st.integers(0, 99),
)
def test_the_store_is_right_under_any_budget_and_focus(kernel, single, cache_bytes, seed):
    cache, K = _cache(kernel, single, cache_bytes)
    rng, atol = np.random.default_rng(seed), (2e-6 if single else 1e-14) * abs(K).max()
    for size in (None, 150, 30, None, 80):
        cache.focus(focus := size and np.sort(rng.choice(200, size, replace=False)))
        members = np.arange(200) if focus is None else focus
        for count in rng.integers(0, 120, 2):
            ids, weights = rng.choice(members, count), rng.normal(size=count)
            cache.block(ids, block := np.empty((count, count), cache.dtype))
            assert_allclose(block, K[np.ix_(ids, ids)], atol=atol, rtol=0)
            for some in (focus, None, rng.choice(200, 20)):
                expected = (weights @ K[ids])[... if some is None else some]
                assert_allclose(cache.product(ids, weights, some), expected, atol=20 * atol, rtol=0)


def test_no_value_is_computed_twice_in_three_bytes_each(monkeypatch, rng):
    size, counts, sweep = 900, [], WideIndex.sweep
    cache, _ = _cache(RBF(1.0), True, budget := 1.5 * size * (size + 1), size)

    def counted(index, term, some, sink):
        counts.append(len(index.rows.ids) * len(some.ids))
        sweep(index, term, some, sink)

    monkeypatch.setattr(WideIndex, "sweep", counted)
    for ids in 2 * np.split(rng.permutation(size), 18):
        cache.product(ids, np.ones(len(ids)), None)
    assert sum(counts) == size * (size + 50) / 2
    assert cache.held.values.nbytes <= budget + 256


def test_the_store_does_not_depend_on_the_threads(rng):
    ids, weights = rng.permutation(1200)[:700], rng.normal(size=700)
    caches = [_cache(RBF(1.0), True, 2e6, 1200, n_jobs)[0] for n_jobs in (1, 3)]
    for part in (slice(300), slice(None)):
        assert_array_equal(*(cache.product(ids[part], weights[part], None) for cache in caches))


def labelled(size):
    X = rows(size).astype(np.float32)
    return X, X[:, :5].sum(axis=1) + 0.1 * np.random.default_rng(1).normal(size=size) > 0.17


@pytest.mark.parametrize("cache_size", [0.6, 200])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_machines_on_float32_match_libsvm(kernel, cache_size):
    X, y = labelled(800)
    ours = SVC(kernel=kernel, C=3, cache_size=cache_size).fit(X[:700], y[:700])
    theirs = svm.SVC(kernel=kernel, C=3, tol=1e-5).fit(X[:700], y[:700])
    assert ours.support_vectors_.dtype == np.float32
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=3e-3)
    assert_allclose(ours.decision_function(X), ours.decision_function(X.astype(float)), atol=2e-5)


def test_sums_that_cancel_and_float64_input_get_float64():
    X, y = labelled(200)
    double = X.astype(float)
    for model, given_rows in [(SVR(C=1e6, gamma=1e-5), X), (SVR(), double), (SVR(), 1e30 * X)]:
        model.fit(X, y)
        sums = model.kernel_(given_rows, model.support_vectors_) @ model.dual_coef_[0]
        assert_allclose(model.predict(given_rows), sums + model.intercept_, atol=1e-7)
    ridge = KernelRidge(1e-8, kernel="rbf")
    assert_allclose(ridge.fit(X, y).predict(X), ridge.fit(double, y).predict(double), atol=1e-6)


def test_float32_is_not_copied():
    X = rows(400, 2000).astype(np.float32)
    kernel = RBF().resolve(X)
    kernel.encode_samples(X, SERIAL).single()
    tracemalloc.start()
    samples = RBF().resolve(X).encode_samples(kernel.check_samples(X), SERIAL)
    samples.take(np.arange(400)).single()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(samples, WideVectors)
    assert peak < X.nbytes


def test_a_users_gram_gets_float64():
    class Own(RBF):
        def gram(self, X, Y):
            assert X.dtype == Y.dtype == np.float64
            return X @ Y.T

    assert Own()(rows(3).astype(np.float32)).shape == (3, 3)
