import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.exceptions import NotFittedError

from gramian import KernelPCA, Nystroem
from gramian.kernels import RBF, Pairwise


def samples(n_samples, seed=0):
    X = np.random.default_rng(seed).normal(1, [1, 0.8, 0.5, 0.3], (n_samples + 6, 4))
    return X[6:], X[:6]


@given(
    st.sampled_from(["linear", "poly", "rbf", "cosine"]),
    st.sampled_from(["auto", "dense", "arpack", "randomized"]),
    st.sampled_from([12, 250]),
    st.integers(1, 4),
)
def test_exact_matches_scikit_learn(kernel, solver, n_samples, n_components):
    X, new = samples(n_samples)
    ours, theirs = (
        make(n_components, kernel=kernel, eigen_solver=solver, random_state=0)
        for make in (KernelPCA, decomposition.KernelPCA)
    )
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-7)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-7)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert_allclose(ours.eigenvectors_, theirs.eigenvectors_, atol=1e-7)
    assert ours.gamma_ == theirs.gamma_


@pytest.mark.parametrize("n_centers", [None, 30])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_components": 6}, {"n_components": 6, "remove_zero_eig": True}, {"n_components": 99}],
)
def test_null_components_are_as_in_scikit_learn(parameters, n_centers):
    X, new = samples(30)
    ours = KernelPCA(n_centers=n_centers, **parameters).fit(X).transform(new)
    assert_allclose(ours, decomposition.KernelPCA(**parameters).fit(X).transform(new), atol=1e-9)


@pytest.mark.parametrize("n_centers", [None, 40])
def test_inverse_transform_is_scikit_learns_about_the_mean(n_centers):
    X, new = samples(40)
    parameters = {"kernel": "rbf", "alpha": 0.1, "fit_inverse_transform": True}
    ours = KernelPCA(5, n_centers=n_centers, random_state=0, **parameters).fit(X)
    theirs = decomposition.KernelPCA(5, **parameters).fit(X - (mean := X.mean(axis=0)))
    Z = theirs.transform(new - mean)
    assert_allclose(ours.inverse_transform(Z), theirs.inverse_transform(Z) + mean, atol=1e-6)
    with pytest.raises(ValueError, match="4 columns"):
        ours.inverse_transform(new)
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        ours.set_params(fit_inverse_transform=False).fit(X).inverse_transform(Z)


@pytest.mark.parametrize(
    ("kernel", "X"),
    [("precomputed", np.eye(3)), ("rbf", sp.eye_array(3)), (Pairwise(str.__eq__), ["a", "b"])],
)
def test_inverse_transform_needs_dense_vectors(kernel, X):
    with pytest.raises(ValueError, match="fit_inverse_transform"):
        KernelPCA(kernel=kernel, fit_inverse_transform=True).fit(X)


@pytest.mark.parametrize(("n_centers", "n_components"), [(30, 12), (260, 3)])
def test_low_rank_is_pca_of_the_nystroem_features(n_centers, n_components):
    (X, new), kernel = samples(900), RBF(1.0)
    model = KernelPCA(n_components, kernel=kernel, n_centers=n_centers, random_state=0)
    Z = model.fit_transform(X)
    features = Nystroem(kernel, n_components=n_centers, random_state=0).fit(X)
    linear = decomposition.PCA(n_components, svd_solver="full").fit(features.transform(X))
    assert_allclose(model.eigenvalues_, linear.singular_values_**2)
    assert_allclose(
        abs(model.transform(new)), abs(linear.transform(features.transform(new))), atol=1e-7
    )
    assert_allclose(model.transform(X), Z, atol=1e-10)
    assert_allclose(model.eigenvectors_.T @ model.eigenvectors_, np.eye(n_components), atol=1e-9)


@pytest.mark.parametrize("n_centers", [None, 50])
def test_all_components_reproduce_the_centred_gram_matrix(n_centers):
    X, _ = samples(50)
    model = KernelPCA(kernel=RBF(0.5), n_centers=n_centers, random_state=0)
    Z, H = model.fit_transform(X), np.eye(50) - 1 / 50
    assert_allclose(Z @ Z.T, H @ RBF(0.5)(X) @ H, atol=1e-10)
    assert_allclose(model.transform(X), Z, atol=1e-8)


@pytest.mark.parametrize("n_centers", [None, 250])
@pytest.mark.parametrize("solver", ["dense", "arpack", "randomized"])
def test_constant_data_and_equal_eigenvalues(n_centers, solver):
    model = KernelPCA(3, kernel="rbf", eigen_solver=solver, n_centers=n_centers, random_state=0)
    assert_allclose(model.fit(np.ones((250, 2))).transform([[1, 1], [5, 5]]), np.zeros((2, 3)))
    assert_allclose(model.fit(100.0 * np.arange(250)[:, None]).eigenvalues_, [1, 1, 1])


def test_inverse_transform_matches_components_by_name():
    X, new = samples(40)
    model = KernelPCA(3, fit_inverse_transform=True).set_output(transform="pandas").fit(X)
    Z = model.transform(new)
    assert_allclose(model.inverse_transform(Z.iloc[:, ::-1]), model.inverse_transform(Z.to_numpy()))
