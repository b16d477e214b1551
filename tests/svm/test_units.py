"""The same problem in other units, or around another origin, gives the same model."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone, is_regressor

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
from gramian.kernels import RBF, Linear, OnColumns, Polynomial, PowerSeries
from tests.naming import described
from tests.svm.common import MACHINES, decide, gaussian, problem

SCALES = [1e-6, 1e6]
FREE = [SVC, NuSVC, RampSVC, SVR, NuSVR]
MKL = [MKLClassifier, MKLRegressor, MKLOneClass]


def assert_close(values, expected, share=0.01):
    assert_allclose(values, expected, atol=share * expected.std(), rtol=0)


def with_kernel(machine, factor):
    if machine in MKL:
        return machine([("a", factor * RBF(0.3)), ("b", factor * RBF(0.05))], kernel_scaling=None)
    return machine(kernel=factor * RBF(0.3))


@pytest.mark.parametrize("machine", [SVR, NuSVR, MKLRegressor])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e11), (1e-6, 1e3)])
@pytest.mark.parametrize("n", [100, 600])
def test_targets(machine, scale, shift, n):
    X, y = problem(machine(), n)
    model = machine(C=scale, **({} if machine is NuSVR else {"epsilon": 0.1 * scale}))
    model.fit(X, scale * y + shift)
    assert_close((model.predict(X) - shift) / scale, machine().fit(X, y).predict(X), 0.02)


@pytest.mark.parametrize("machine", [*MACHINES, *MKL])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("what", ["kernel", "weights"])
@pytest.mark.parametrize("n", [100, 600])
def test_kernel_and_weights(machine, scale, what, n, rng):
    (X, y), weights = problem(machine(), n), rng.uniform(0.5, 2, n)
    plain = with_kernel(machine, 1.0).fit(X, y, weights)
    model = with_kernel(machine, scale if what == "kernel" else 1.0)
    if hasattr(model, "C"):
        model.set_params(C=1 / scale)
    model.fit(X, y, weights * (scale if what == "weights" else 1))
    unit = scale if machine in (OneClassSVM, MKLOneClass) else 1
    assert_close(decide(model, X) / unit, decide(plain, X))
    assert np.sum(model.n_iter_) < 1.5 * np.sum(plain.n_iter_)


@pytest.mark.parametrize("scale", SCALES)
def test_the_perceptrons_intercept_follows_the_kernel(scale):
    X, y = problem(KernelPerceptron(), 100, n_classes=3)
    plain, model = (with_kernel(KernelPerceptron, factor).fit(X, y) for factor in (1.0, scale))
    assert_close(decide(model, X) / scale, decide(plain, X), 1e-9)


@pytest.mark.parametrize("machine", [OneClassSVM, NuSVR, NuSVC])
def test_a_tiny_nu(machine):
    X, y = problem(machine(), 100)
    model = machine(nu=1e-7, gamma=1.0).fit(X, y)
    peer = getattr(svm, machine.__name__)(nu=1e-7, gamma=1.0, tol=1e-13).fit(X, y)
    points = X + 0.3
    assert_close(decide(model, points), decide(peer, points), 0.02)


@pytest.mark.parametrize("model", [SVC(C=1e-6, gamma=0.3), SVR(C=1e-6, gamma=0.3)], ids=described)
@pytest.mark.parametrize("n", [100, 700])
def test_a_small_C(model, n):
    X, y = problem(model, n, n_classes=5)
    y = y if is_regressor(model) else y > 0
    peer = getattr(svm, type(model).__name__)(C=1e-6, gamma=0.3, tol=1e-12).fit(X, y)
    ours, theirs = decide(clone(model).fit(X, y), X), decide(peer, X)
    assert_close(ours - ours.mean(), theirs - theirs.mean(), 0.05)


@pytest.mark.parametrize("n_classes", [2, 9])
def test_balanced_classes_keep_their_intercept_under_a_small_C(n_classes, rng):
    y = rng.choice(n_classes, 900, p=rng.dirichlet(np.full(n_classes, 5)))
    X = rng.normal(size=(900, n_classes)) + 5 * np.eye(n_classes)[y]
    for C in (1e-3, 1e-5, 3e-7):
        assert SVC(C=C, class_weight="balanced").fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("model", [SVR(C=100), MKLRegressor(tol=1e-4)], ids=described)
def test_one_wild_target_does_not_loosen_the_tolerance(model):
    X, y = problem(model, 200)
    near, wild = (clone(model).fit(X, np.append(y[:-1], last)) for last in (1e3, 1e9))
    assert_close(wild.predict(X), near.predict(X))


@pytest.mark.parametrize("machine", FREE)
@pytest.mark.parametrize(("n", "n_classes"), [(90, 3), (600, 2)])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_linear_kernel_far_from_the_origin(machine, n, n_classes, sparse):
    X, y = problem(machine(), n, n_classes=n_classes)
    shift, container = np.full(4, 1e8), np.array
    if sparse:
        X, shift = np.hstack([X, np.zeros((n, 30))]), np.append(shift, np.zeros(30))
        container = sp.csr_array
    plain = machine(kernel="linear", tol=1e-6, **({"nu": 0.8} if machine is NuSVC else {}))
    plain.fit((X + shift) - shift, y)
    model = pickle.loads(pickle.dumps(clone(plain).fit(far := container(X + shift), y)))
    assert_close(decide(model, far), decide(plain, X), 1e-3)
    coef = model.coef_.toarray() if sparse else model.coef_
    assert_allclose(coef, plain.coef_, atol=1e-3)
    assert_allclose(coef @ shift + model.intercept_, plain.intercept_, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel=2 * OnColumns(Linear(), [0, 1]) + RBF(0.3), probability=True, random_state=0),
        SVCCV("linear", precompute=True, cv=2),
        SVRCV("linear", precompute=True, cv=2),
        MKLClassifier([("a", "linear", [0, 1]), ("b", RBF(0.3))], probability=True),
        MKLRegressor([("a", "linear", [0, 1]), ("b", RBF(0.3))]),
        SVR(kernel="poly", degree=1, coef0=2),
        NuSVR(kernel=PowerSeries([1, 0.5]) + RBF(0.3)),
        SVCCV(Polynomial(1, coef0=1), cv=2),
        MKLRegressor([("a", Polynomial(1, coef0=1), [0, 1]), ("b", RBF(0.3))]),
    ],
    ids=described,
)
def test_linear_terms_far_from_the_origin(model):
    X, y = problem(model, 90)
    plain, far = clone(model).fit(X, y), clone(model).fit(X + 1e8, y)
    assert_close(decide(far, X + 1e8), decide(plain, X), 0.02)


@pytest.mark.parametrize("machine", MACHINES)
def test_sparse_weights_are_an_ordinary_matrix(machine):
    X, y = problem(machine(), 60, n_features=20, n_classes=3)
    coef = machine(kernel="linear").fit(sp.csr_array(X * (X > 0.7)), y).coef_
    assert_array_equal(abs(coef).toarray(), abs(coef.toarray()))
    assert coef.max() == coef.toarray().max()


@pytest.mark.parametrize("scale", SCALES)
def test_default_grids_follow_the_targets(scale):
    X, y = problem(SVRCV(), 80)
    plain, search = SVRCV(cv=2).fit(X, y), SVRCV(cv=2).fit(X, scale * (y + 1000))
    assert len(set(search.cv_results_["param_epsilon"])) == 3
    expected = {name: scale * value for name, value in plain.best_params_.items()}
    assert search.best_params_ == pytest.approx(expected)
    assert_close(search.predict(X) / scale - 1000, plain.predict(X))


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
@pytest.mark.parametrize("scale", SCALES)
def test_default_grids_follow_the_kernel_and_the_weights(search, scale):
    X, y = problem(search(), 80)
    K, model = gaussian(X, X), search("precomputed", cv=2)
    expected = decide(model.fit(K, y), K)
    assert_close(decide(model.fit(scale * K, y), scale * K), expected)
    assert_close(decide(model.fit(K, y, np.full(80, scale)), K), expected)
    assert_close(decide(search(scale * RBF(0.3), cv=2).fit(X, y), X), expected)
