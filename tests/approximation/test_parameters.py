"""A parameter takes effect at the next fit, or the user is told that it doesn't."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.gaussian_process import kernels

import gramian as g
from gramian.kernels import RBF
from tests.naming import described

X = np.random.default_rng(0).normal(size=(30, 3))
Y = (X[:, 0] > 0).astype(int)
NAMESAKES = [g.KernelRidge(), g.KernelPCA(2), g.Nystroem(n_components=8, random_state=0)]
OTHERS = [g.KernelGPRegressor(), g.KernelRidgeClassifier(), g.PivotedCholesky(random_state=0)]
namesakes = pytest.mark.parametrize("model", NAMESAKES, ids=repr)


def fit(model, **parameters):
    return clone(model).set_params(**parameters).fit(X, Y)


def apply(model, X=X):
    methods = ("transform", "decision_function", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


@namesakes
@pytest.mark.parametrize(
    ("kernel", "values"), [("rbf", {"gamma": 4}), ("poly", {"degree": 2, "coef0": 5, "gamma": 1})]
)
def test_kernel_params_reach_a_named_kernel(model, kernel, values):
    through = fit(model, kernel=kernel, kernel_params=values)
    assert_array_equal(apply(through), apply(fit(model, kernel=kernel, **values)))


@namesakes
def test_kernel_params_that_cannot_take_effect(model):
    with pytest.raises(ValueError, match="'gama'"):
        fit(model, kernel="rbf", kernel_params={"gama": 4})
    with pytest.raises(ValueError, match="'gamma' parameter"):
        fit(model, kernel="rbf", kernel_params={"gamma": -4})
    with pytest.warns(UserWarning, match="no effect with kernel='precomputed'"):
        clone(model).set_params(kernel="precomputed", kernel_params={"gamma": 4}).fit(RBF()(X), Y)
    with pytest.warns(UserWarning, match="no effect beside gamma=2"):
        assert fit(model, kernel="rbf", gamma=2, kernel_params={"gamma": 4}).kernel_.gamma == 2


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (g.KernelPCA(2, iterated_power=3), "iterated_power"),
        (g.KernelPCA(2, eigen_solver="randomized", tol=1e-9), "tol"),
        (g.Nystroem(n_components=5, n_candidates=3), "n_candidates"),
        (g.Nystroem(n_components=5, landmarks=[1, 2]), "n_components"),
        (g.KernelRidge(kernel=np.inner, gamma=3), "gamma"),
        (g.KernelGPRegressor(np.inner, degree=2), "degree"),
    ],
    ids=described,
)
def test_unused_parameters_are_named(model, name):
    with pytest.warns(UserWarning, match=f"{name}=.* no effect"):
        fit(model)


@pytest.mark.parametrize("model", NAMESAKES + OTHERS, ids=repr)
def test_set_params_after_a_fit_changes_no_prediction(model):
    for kernel, change in [
        (RBF(0.5), {"kernel__gamma": 9.0}),
        (kernels.RBF(), {"kernel__length_scale": 9.0}),
        (lambda a, b: a @ b.T, {"kernel": "rbf"}),
        ("rbf", {"kernel": "precomputed", "gamma": 9.0}),
    ]:
        expected = apply(fit(model, kernel=kernel))
        fitted = fit(model, kernel=kernel).set_params(**change)
        rows = X.tolist() if model in NAMESAKES else X
        assert_allclose(apply(fitted, rows), expected)


@pytest.mark.parametrize("model", [NAMESAKES[1], NAMESAKES[2], g.RandomFourierFeatures()], ids=repr)
def test_a_float32_arrow_table_stays_float32(model):
    pa = pytest.importorskip("pyarrow")
    table = pa.table(dict(zip("abc", X.T.astype("f4"), strict=True)))
    assert clone(model).fit_transform(table).dtype == np.float32
