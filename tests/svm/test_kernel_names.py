import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor
from sklearn.metrics import pairwise_kernels

from gramian import (
    SVC,
    SVCCV,
    SVR,
    SVRCV,
    KernelPerceptron,
    MKLClassifier,
    MKLOneClass,
    MKLRegressor,
    NuSVC,
    NuSVR,
    OneClassSVM,
    RampSVC,
)
from gramian._estimator import NAMED

pytestmark = pytest.mark.filterwarnings("ignore:.*indefinite")

X = np.random.default_rng(0).uniform(0, 1, (40, 3))
y = (X[:, 0] > X[:, 1]).astype(int)


def values(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize(
    "model",
    [
        *(kind(tol=1e-9) for kind in (SVC, NuSVC, RampSVC, SVR, NuSVR, OneClassSVM)),
        KernelPerceptron(),
        SVCCV(Cs=[0.5], cv=2, tol=1e-9),
        SVRCV(Cs=[0.5], epsilon=0.1, cv=2, tol=1e-9),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_name_means_scikit_learns_kernel(model, name):
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.3, degree=3, coef0=0.0)
    named = clone(model).set_params(kernel=name, gamma=0.3).fit(X, y)
    given = clone(model).set_params(kernel="precomputed").fit(K, y)
    assert_allclose(values(named, X), values(given, K), atol=1e-5)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("kind", [MKLClassifier, MKLRegressor, MKLOneClass])
def test_a_view_takes_the_names_of_svc(kind, name):
    kernel = SVC(kernel=name).fit(X[:, :2], y).kernel_
    named, given = (kind([("a", k, [0, 1]), ("b", "rbf")]).fit(X, y) for k in (name, kernel))
    assert_allclose(values(named, X), values(given, X))
