"""Nystroem and PivotedCholesky, against their definitions and scikit-learn."""

from collections import Counter
from functools import partial
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn import kernel_approximation
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS

from gramian import Nystroem, PivotedCholesky
from gramian.kernels import RBF, Convolution, Laplacian, Linear, OnColumns, Pairwise, Polynomial

MAPS = {
    "uniform": partial(Nystroem, random_state=0),
    "kmeans": partial(Nystroem, landmarks="kmeans", random_state=0),
    "greedy": partial(Nystroem, landmarks="greedy", n_candidates=5, random_state=0),
    "best": partial(Nystroem, landmarks="greedy", n_candidates=None),
    "random": partial(PivotedCholesky, random_state=0),
    "largest": partial(PivotedCholesky, pivoting="largest"),
}
every_map = pytest.mark.parametrize("make", MAPS.values(), ids=MAPS)
KERNELS = st.sampled_from([RBF(0.3), RBF(1e-3), Laplacian(0.2), Linear(), Polynomial(coef0=1.0)])
SEEDS = st.integers(0, 1000)


def residual(K, ids):
    return K - K[:, ids] @ np.linalg.solve(K[np.ix_(ids, ids)], K[ids]) if len(ids) else K


def naive_pivots(K, rank, score):
    R, pivots = K.copy(), []
    for _ in range(rank):
        scores = score(R)
        scores[pivots] = -1
        pivots.append(p := scores.argmax())
        R -= np.outer(R[p], R[p]) / R[p, p]
    return pivots


def trace_removed(R):
    return np.square(R).sum(axis=0) / np.maximum(R.diagonal(), 1e-300)


@every_map
@given(KERNELS, st.integers(1, 40), st.integers(1, 5), SEEDS)
def test_full_rank_reproduces_the_gram_matrix(make, kernel, n_samples, n_features, seed):
    X = np.random.default_rng(seed).normal(size=(n_samples, n_features))
    model, K = make(kernel, n_components=n_samples), kernel(X)
    Z = model.fit_transform(X)
    assert_allclose(Z @ Z.T, K, rtol=0, atol=1e-9 * K.max())
    assert_allclose(model.transform(X), Z, rtol=0, atol=1e-6 * np.sqrt(K.max()))


@every_map
def test_low_rank_is_the_projection_on_the_landmarks(make, rng):
    X, new, kernel = rng.normal(size=(500, 6)), rng.normal(size=(9, 6)), RBF(0.2)
    model = make(kernel, n_components=150)
    Z, L = model.fit_transform(X), model.components_
    assert Z.shape == (500, 150)
    assert_allclose(model.transform(X), Z, atol=1e-11)
    assert_allclose(model.transform(new), kernel(new, L) @ model.normalization_.T, atol=1e-11)
    expected = kernel(new, L) @ np.linalg.solve(kernel(L), kernel(L, X))
    assert_allclose(model.transform(new) @ Z.T, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:The kernel .* is indefinite")
@pytest.mark.parametrize("name", PAIRWISE_KERNEL_FUNCTIONS)
@pytest.mark.parametrize(
    "parameters", [{}, {"gamma": 0.4, "degree": 2, "coef0": 0.5}, {"kernel_params": {"gamma": 0.7}}]
)
def test_nystroem_gives_scikit_learns_inner_products(name, parameters, rng):
    X = rng.uniform(size=(60, 12))
    ours, theirs = (
        make(name, n_components=10, random_state=3, **parameters).fit(X)
        for make in (Nystroem, kernel_approximation.Nystroem)
    )
    assert_array_equal(ours.component_indices_, theirs.component_indices_)
    assert_array_equal(ours.components_, theirs.components_)
    A, B = ours.transform(X), theirs.transform(X)
    assert_allclose(A @ A.T, B @ B.T, rtol=1e-6, atol=1e-8)


@given(SEEDS, st.sampled_from([1, 10, 64, 150]))
def test_largest_pivots_are_those_taken_one_by_one(seed, rank):
    X = np.random.default_rng(seed).normal(size=(300, 5))
    kernel = RBF(0.2) + 0.1 * Linear()
    model = PivotedCholesky(kernel, n_components=rank, pivoting="largest").fit(X)
    assert_array_equal(model.pivots_, naive_pivots(kernel(X), rank, lambda R: R.diagonal().copy()))


def test_random_pivots_have_the_distribution_of_drawing_one_by_one():
    X = np.array([[1.0, 0, 0.1], [0.9, 0.4, 0], [0, 1.5, 0.3], [0.5, 0.5, 0.7]])
    K, orders, rng = X @ X.T, list(permutations(range(4), 3)), np.random.RandomState(0)
    chances = []
    for order in orders:
        diagonals = [residual(K, list(order[:step])).diagonal() for step in range(3)]
        chances.append(np.prod([d[p] / d.sum() for d, p in zip(diagonals, order, strict=True)]))
    model = PivotedCholesky("precomputed", n_components=3, random_state=rng)
    counts = Counter(tuple(model.fit(K).pivots_) for _ in range(1500))
    assert chisquare([counts[order] for order in orders], 1500 * np.array(chances)).pvalue > 0.01


@pytest.mark.parametrize("n_candidates", [None, 1000])
@pytest.mark.parametrize(("gamma", "n_features", "rank"), [(0.3, 4, 40), (0.02, 2, 18)])
def test_greedy_takes_what_removes_most_trace(n_candidates, gamma, n_features, rank, rng):
    X = rng.normal(size=(120, n_features))
    model = Nystroem(RBF(gamma), n_components=rank, landmarks="greedy", n_candidates=n_candidates)
    R = RBF(gamma)(X)
    for p in model.fit(X).component_indices_:
        scores = np.where(R.diagonal() > 1e-12, trace_removed(R), 0)
        assert scores[p] >= (1 - 1e-3) * scores.max()
        R -= np.outer(R[p], R[p]) / R[p, p]


def test_choosing_landmarks_beats_drawing_them_on_uneven_clusters():
    X, _ = make_blobs([900, 30, 30, 20, 20], cluster_std=0.3, random_state=0)

    def error(make, seed):
        model = make(gamma=1.0, n_components=40, random_state=seed)
        return len(X) - np.square(model.fit_transform(X)).sum()

    errors = {name: sum(error(make, seed) for seed in range(4)) for name, make in MAPS.items()}
    assert max(errors[name] for name in ("kmeans", "greedy", "best", "random")) < errors["uniform"]
    assert errors["best"] < errors["greedy"]


@pytest.mark.parametrize("pivoting", ["random", "largest"])
@pytest.mark.parametrize("tol", [0.5, 1e-2, 1e-4])
def test_tol_stops_at_the_first_rank_that_reaches_it(pivoting, tol, rng):
    X, kernel = rng.normal(size=(700, 4)), 3.0 * RBF(0.5)
    model = PivotedCholesky(kernel, n_components=None, tol=tol, pivoting=pivoting, random_state=0)
    Z = model.fit_transform(X)
    assert Z.shape[1] == model.n_components_ == len(set(model.pivots_))
    assert model.residual_trace_ == pytest.approx(2100 - np.square(Z).sum())
    assert model.residual_trace_ <= tol * 2100 < 2100 - np.square(Z[:, :-1]).sum()
    assert len(model.get_feature_names_out()) == model.transform(X).shape[1] == Z.shape[1]


def test_pivoted_cholesky_stops_at_the_rank(rng):
    X = rng.normal(size=(200, 7)) * np.geomspace(1e-3, 1e3, 200)[:, None]
    assert PivotedCholesky("linear", random_state=0).fit(X).n_components_ == 7


@every_map
def test_duplicate_samples_and_a_zero_kernel(make, rng):
    X = np.repeat(rng.normal(size=(4, 3)), 10, axis=0)
    Z = make(RBF(0.5), n_components=35).fit_transform(X)
    assert_allclose(Z @ Z.T, RBF(0.5)(X), atol=1e-10)
    model = make("linear", n_components=6)
    assert not model.fit_transform(np.zeros((9, 2))).any()
    assert model.transform(np.ones((2, 2))).shape[1] >= 1


def test_duplicate_landmarks_add_nothing(rng):
    X = rng.normal(size=(30, 3))
    A, B = (Nystroem(landmarks=ids).fit_transform(X) for ids in ([4, 7, 4, 9, 7, 7], [4, 7, 9]))
    assert A.shape == (30, 6)
    assert_allclose(A @ A.T, B @ B.T, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in MAPS if name != "kmeans"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_precomputed_with_fewer_components_than_samples(name, dtype, rng):
    X, new, kernel = rng.normal(size=(80, 3)), rng.normal(size=(5, 3)), RBF(0.1) + Linear()
    model = MAPS[name]("precomputed", n_components=12).fit(kernel(X).astype(dtype))
    A = model.transform(kernel(new, X).astype(dtype))
    B = MAPS[name](kernel, n_components=12).fit(X).transform(new)
    assert A.dtype == dtype
    assert_allclose(A @ A.T, B @ B.T, atol=1e-3 if dtype is np.float32 else 1e-9)


@every_map
@pytest.mark.parametrize("gamma", [1e-4, 1.0])
def test_float32_loses_no_more_than_its_rounding(make, gamma, rng):
    X = (rng.normal(size=(200, 5)) + 1e3).astype(np.float32)
    model = make(gamma=gamma, n_components=40).fit(X)
    Z = model.transform(X)
    assert Z.dtype == np.float32
    assert_allclose(Z, model.transform(X.astype(float)), atol=1e-5)


@every_map
def test_a_shift_changes_nothing(make, rng):
    X = np.round(rng.normal(size=(100, 3)) * 1024) / 1024
    A, B = (make(gamma=0.5, n_components=20).fit_transform(X + shift) for shift in (0, 1e8))
    assert_allclose(A @ A.T, B @ B.T, atol=1e-5)


def test_kmeans_landmarks_are_the_means_dense_or_sparse():
    X, labels = make_blobs(300, centers=[[0, 0], [90, 0], [0, 90]], random_state=0)
    means = np.array([X[labels == label].mean(axis=0) for label in range(3)])
    for given_X in (X, sp.csr_array(X)):
        model = MAPS["kmeans"](n_components=3).fit(given_X)
        assert sp.issparse(model.components_) == sp.issparse(given_X)
        assert model.component_indices_ is None
        found = sp.csr_array(model.components_).toarray()
        assert_allclose(np.sort(found, axis=0), np.sort(means, axis=0))


def test_kmeans_needs_vectors():
    frame = pytest.importorskip("pandas").DataFrame(np.eye(3), columns=list("abc"))
    for kernel, X in [
        ("precomputed", np.eye(3)),
        (Pairwise(str.__eq__), ["a", "b", "c"]),
        (Convolution(Linear()), [[1, 2], [3, 4], [5, 6]]),
        (OnColumns(RBF(), ["a"]), frame),
    ]:
        with pytest.raises(ValueError, match="averages vectors"):
            Nystroem(kernel, n_components=2, landmarks="kmeans").fit(X)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"landmarks": [0, 5]}, "position 5, but X has 5"),
        ({"landmarks": [-1]}, "position -1"),
        ({"landmarks": []}, "non-empty list of positions"),
        ({"landmarks": [True, False]}, "list of positions"),
        ({"landmarks": np.eye(5)}, "list of positions"),
        ({"landmarks": "best"}, "'landmarks' parameter"),
        ({"kernel": np.dot, "gamma": 1.0}, "Don't pass gamma"),
        ({"kernel_params": {"gamma": -1}}, "'gamma' parameter"),
        ({"kernel": RBF(), "kernel_params": {"gamma": 1}}, "no effect"),
    ],
)
def test_bad_nystroem_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        Nystroem(n_components=2, **parameters).fit(np.eye(5))


def test_more_components_than_samples_warns_as_scikit_learn_does():
    with pytest.warns(UserWarning, match="n_components > n_samples"):
        assert Nystroem().fit_transform(np.eye(4)).shape == (4, 4)


def test_only_the_chosen_columns_are_computed(rng):
    sizes = []

    def kernel(X, Y):
        sizes.append(len(X) * len(Y))
        return RBF(0.2)(X, Y)

    PivotedCholesky(kernel, n_components=100, random_state=0).fit(rng.normal(size=(5000, 4)))
    assert sum(sizes) < 1.5 * 5000 * 100


@pytest.mark.parametrize(
    ("name", "columns", "gamma", "bound"),
    [
        ("magic04/magic04", range(10), 0.1, 0.0135),
        ("letter/letter-recognition", range(1, 17), 0.05, 0.0205),
    ],
)
def test_trace_error_on_public_data(data, name, columns, gamma, bound):
    X = np.loadtxt(data / f"{name}.data.gz", delimiter=",", usecols=columns)
    model = PivotedCholesky(gamma=gamma, n_components=1000, random_state=0)
    assert model.fit((X - X.mean(axis=0)) / X.std(axis=0)).residual_trace_ / len(X) < bound
