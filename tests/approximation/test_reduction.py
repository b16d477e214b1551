import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_svmlight_files, make_blobs
from sklearn.exceptions import NotFittedError

import gramian as g
from gramian.approximation import reduce_set
from gramian.kernels import RBF, Convolution, Linear

KERNEL = RBF(0.3)
X, Y = make_blobs(400, 3, centers=4, cluster_std=1.0, center_box=(-2, 2), random_state=0)
MODELS = {
    "SVC": (g.SVC(kernel=KERNEL), Y % 2),
    "RampSVC": (g.RampSVC(kernel=KERNEL), Y % 2),
    "NuSVC of 4": (g.NuSVC(kernel=KERNEL, decision_function_shape="ovo"), Y),
    "SVR": (g.SVR(kernel=KERNEL), Y),
    "OneClassSVM": (g.OneClassSVM(kernel=KERNEL), None),
    "KernelPerceptron": (g.KernelPerceptron(kernel=KERNEL, max_iter=2), Y),
    "KernelRidge": (g.KernelRidge(kernel=KERNEL), Y),
    "KernelRidgeClassifier": (g.KernelRidgeClassifier(kernel=KERNEL, n_centers=150), Y),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    estimator, y = MODELS[request.param]
    return clone(estimator).fit(X, y)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def weight_vectors(model):
    """Each decision function's coefficients over all of X, and the samples that it may use."""
    size = len(model.support_)
    ridge = hasattr(model, "X_fit_")
    rows = model.dual_coef_.reshape(size, -1).T if ridge else model.dual_coef_
    spread = np.zeros((len(rows), len(X)))
    spread[:, model.support_] = rows
    if not isinstance(model, g.NuSVC):
        return [(row, model.support_) for row in spread]
    return [
        (
            spread[b - 1] * (a == Y) + spread[a] * (b == Y),
            model.support_[np.isin(Y[model.support_], [a, b])],
        )
        for a, b in combinations(range(4), 2)
    ]


def test_result_is_the_projection_and_reports_its_distance(model):
    before, K = values(model, X), KERNEL(X)
    small = reduce_set(model, n_vectors=30)
    assert type(small) is type(model)
    assert len(set(small.support_)) == len(small.support_) == 30
    distances, norms = [], []
    for (w, _), (v, ids) in zip(weight_vectors(model), weight_vectors(small), strict=True):
        assert_allclose(K[ids] @ (w - v), 0, atol=1e-8)
        distances.append((w - v) @ K @ (w - v))
        norms.append(w @ K @ w)
    assert small.reduction_error_ == pytest.approx(np.sqrt(sum(distances) / sum(norms)))
    assert (np.abs(values(small, X) - before).max(axis=0) <= np.sqrt(distances)).all()
    assert_array_equal(values(model, X), before)
    assert_array_equal(values(pickle.loads(pickle.dumps(small)), X), values(small, X))


def test_tol_stops_as_soon_as_it_is_met(model):
    small = reduce_set(model, tol=0.2)
    size = len(small.support_)
    assert small.reduction_error_ <= 0.2 < reduce_set(model, size - 1).reduction_error_
    assert len(reduce_set(model, n_vectors=3, tol=0.01).support_) == 3


def test_keeping_everything_changes_nothing(model):
    assert_array_equal(values(reduce_set(model, n_vectors=10_000), X), values(model, X))
    assert_allclose(values(reduce_set(model, tol=0), X), values(model, X), atol=1e-5)


@pytest.mark.parametrize(("size", "slack"), [(200, 1e-8), (400, 0.1)])
def test_choice_is_that_of_one_step_at_a_time(size, slack):
    """Exactly so if all the vectors fit in one batch of candidates, and otherwise nearly."""
    model = g.KernelRidge(0.1, kernel=KERNEL).fit(X[:size], Y[:size])
    R, w = KERNEL(X[:size]), model.dual_coef_
    norm = w @ R @ w
    for _ in range(60):
        p = np.argmax((R @ w) ** 2 / np.where(R.diagonal() > 1e-12, R.diagonal(), np.inf))
        R -= np.outer(R[p], R[p]) / R[p, p]
    assert reduce_set(model, 60).reduction_error_ == pytest.approx((w @ R @ w / norm) ** 0.5, slack)


@pytest.mark.parametrize("n_vectors", [1, 40])
def test_sparse_multiclass_with_probabilities_and_an_absent_class(n_vectors):
    S = sp.csr_array(X)
    model = g.SVC(probability=True, random_state=0).fit(S, Y, Y != 1)
    small = reduce_set(model, n_vectors)
    assert type(small.dual_coef_) is type(model.dual_coef_)
    assert_array_equal(small.n_support_, np.bincount(Y[small.support_], minlength=4))
    assert_array_equal(small.support_vectors_.toarray(), X[small.support_])
    assert_allclose(small.predict_proba(S).sum(axis=1), 1)
    assert n_vectors == 1 or np.mean(small.predict(S) == model.predict(S)) > 0.97


def test_a_linear_kernel_needs_no_more_vectors_than_dimensions():
    model = g.SVC(kernel="linear").fit(X, Y % 2)
    small = reduce_set(model, tol=1e-6)
    assert len(small.support_) <= 3
    assert_allclose(small.coef_, model.coef_, atol=1e-6)
    assert not hasattr(small.fit(X, Y), "reduction_error_")


def test_objects_are_kept_as_they_are(rng):
    bags = [set(rng.normal(label, 1, rng.integers(1, 5))) for label in Y % 2]
    model = g.SVC(kernel=Convolution(RBF(0.5), average=True)).fit(bags, Y % 2)
    small = reduce_set(model, 12)
    assert small.support_vectors_ == [bags[i] for i in small.support_]
    assert np.mean(small.predict(bags) == model.predict(bags)) > 0.98


def test_a_new_fit_forgets_the_reduction(model):
    assert not hasattr(reduce_set(model, 5).fit(X, Y % 2), "reduction_error_")


def test_far_named_columns_and_several_classes():
    frame = pd.DataFrame(X + 1e6, columns=list("abc"))
    model = g.SVC(kernel="linear").fit(frame, Y)
    small = reduce_set(model, tol=1e-3)
    assert small.get_params() == model.get_params()
    assert len(small.support_) < len(model.support_)
    assert np.mean(small.predict(frame) == model.predict(frame)) > 0.99


def test_constant_models():
    for model in (g.SVR(epsilon=10).fit(X, Y), g.KernelRidge().fit(X, 0 * Y)):
        small = reduce_set(model, 5)
        assert len(small.support_) == small.reduction_error_ == 0
        assert_array_equal(small.predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore:.*negative curvature")
def test_an_indefinite_kernel_warns():
    with pytest.warns(UserWarning, match="no distance"):
        reduce_set(g.SVC(kernel="sigmoid").fit(X, Y % 2), 20)


def test_bad_arguments():
    fitted = g.SVC().fit(X, Y)
    for arguments in [{}, {"n_vectors": 0}, {"n_vectors": 0.1}, {"tol": -1}, {"tol": np.nan}]:
        with pytest.raises(ValueError, match=r"n_vectors|tol"):
            reduce_set(fitted, **arguments)
    with pytest.raises(NotFittedError):
        reduce_set(g.SVC(), 5)
    with pytest.raises(TypeError, match=r"sklearn\.svm"):
        reduce_set(svm.SVC().fit(X, Y), 5)
    with pytest.raises(ValueError, match="precomputed"):
        reduce_set(g.SVC(kernel="precomputed").fit(Linear()(X), Y), 5)


def test_a_tenth_of_the_vectors_keep_the_accuracy_on_a9a(data):
    X, y, X_test, y_test = load_svmlight_files([data / "a9a/a9a.gz", data / "a9a/a9a.t.gz"])
    model = g.SVC(gamma=0.05).fit(X, y)
    small = reduce_set(model, n_vectors=len(model.support_) // 10)
    assert small.score(X_test, y_test) > model.score(X_test, y_test) - 0.003
