import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from gramian import SVC, SVCCV, MKLClassifier, NuSVC, RampSVC
from tests.naming import described
from tests.svm.common import problem


@pytest.mark.parametrize("machine", [SVC, NuSVC, RampSVC])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_is_as_well_calibrated_as_scikit_learns_wrapper(machine, n_classes):
    X, y = problem(machine(), 3000, n_classes=n_classes)
    model = machine(probability=True, random_state=0).fit(X[:1200], y[:1200])
    wrapper = CalibratedClassifierCV(machine(), ensemble=False).fit(X[:1200], y[:1200])
    ours, theirs = (log_loss(y[1200:], each.predict_proba(X[1200:])) for each in (model, wrapper))
    assert ours < theirs + 0.01
    assert_allclose(model.predict_log_proba(X), np.log(model.predict_proba(X)))
    assert_array_equal(model.dual_coef_, machine().fit(X[:1200], y[:1200]).dual_coef_)


@given(st.integers(2, 4), st.integers(0, 30), st.sampled_from([0.01, 1, 100]), st.integers(0, 999))
def test_the_sigmoid_never_slopes_the_wrong_way_on_small_noisy_data(n_classes, extra, C, seed):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(n_classes), rng.integers(0, n_classes, extra) // 2])
    model = SVC(C=C, probability=True, random_state=seed).fit(rng.normal(size=(len(y), 2)), y)
    points = rng.normal(size=(200, 2))
    probabilities = model.predict_proba(points)
    assert (model.probA_ < 0).all()
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    if n_classes == 2:
        in_order = probabilities[model.decision_function(points).argsort(), 1]
        assert np.diff(in_order).min() > -1e-9


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_copies_of_a_sample_do_not_leak_its_label(container, rng):
    X, y = rng.normal(size=(150, 2)).repeat(5, axis=0), rng.integers(0, 2, 150).repeat(5)
    model = SVC(C=100, gamma=100, probability=True, random_state=0).fit(container(X), y)
    assert model.predict_proba(X).max(axis=1).mean() < 0.8


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(C=1e-6), NuSVC(), RampSVC(), SVCCV(Cs=[1], cv=2), MKLClassifier(C=1e-5)],
    ids=described,
)
@pytest.mark.parametrize("shares", [[0.93, 0.07], [0.8, 0.12, 0.08]], ids=len)
def test_rare_classes_with_balanced_weights(model, shares):
    X, y = make_classification(
        2700, 6, n_informative=4, n_classes=len(shares), weights=shares, random_state=0
    )
    model = clone(model).set_params(class_weight="balanced", probability=True, random_state=0)
    ours = model.fit(X[:700], y[:700]).predict_proba(X[700:])
    assert_allclose(ours.mean(axis=0), shares, atol=0.03)
    assert np.isclose(ours, 0.5, atol=1e-6).sum() == 0
    assert log_loss(y[700:], ours) < 0.95 * log_loss(y[700:], np.tile(shares, (2000, 1)))


@pytest.mark.parametrize("C", [1e-3, 1e-8])
@pytest.mark.parametrize("n_first", [150, 151, 60])
def test_a_small_C_keeps_the_information(C, n_first, rng):
    y = np.append(np.arange(300) < n_first, rng.random(2000) < n_first / 300)
    X = rng.normal(size=(2300, 3)) + 1.5 * y[:, None]
    ours = SVC(C=C, probability=True, random_state=0).fit(X[:300], y[:300])
    peer = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X[:300], y[:300])
    losses = [log_loss(y[300:], each.predict_proba(X[300:])) for each in (ours, peer)]
    assert losses[0] < losses[1] + 0.06


@pytest.mark.parametrize("machine", [SVC, NuSVC, RampSVC, MKLClassifier])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_unit_of_the_weights_does_not_matter(machine, scale, rng):
    (X, y), weights = problem(machine(), 90, n_classes=3), rng.uniform(0.5, 2, 90)
    model = machine(probability=True, random_state=0, tol=1e-5)
    expected = model.fit(X, y, weights).predict_proba(X)
    model.set_params(**({} if machine is NuSVC else {"C": 1 / scale}))
    assert_allclose(model.fit(X, y, scale * weights).predict_proba(X), expected, atol=2e-3)


def test_categories_get_their_frequencies(rng):
    values = rng.integers(0, 2, 600)
    X, y = values[:, None], rng.random(600) < np.where(values, 0.9, 0.2)
    model = SVC(probability=True, random_state=0).fit(X, y)
    expected = [y[values == value].mean() for value in (0, 1)]
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], expected, atol=1e-3)


def test_a_model_of_format_1_favours_its_prediction_until_it_is_refitted():
    X, y = problem(SVC(), 200, n_classes=10)
    model = SVC(probability=True, class_weight="balanced", random_state=0).fit(X, y > 0)
    old = SVC()
    old.__setstate__(model.__getstate__() | {"_format_version": 1})
    assert (model.predict_proba(X).argmax(axis=1) != model.predict(X)).any()
    assert_array_equal(old.predict_proba(X).argmax(axis=1), old.predict(X))
    assert_array_equal(old.fit(X, y > 0).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("model", [SVC(), SVCCV(cv=2), MKLClassifier()], ids=described)
def test_new_parameters_wait_for_the_next_fit(model):
    X, y = problem(model, 40)
    model = clone(model).set_params(probability=True).fit(X, y)
    expected = model.predict_proba(X)
    name = "kernels" if isinstance(model, MKLClassifier) else "kernel"
    model.set_params(probability=False, class_weight={0: 9}, **{name: "precomputed"})
    assert_array_equal(model.predict_proba(X), expected)


def test_is_offered_only_when_fitted_for():
    X, y = problem(SVC(), 40)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(SVC(probability="deprecated"), "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba(X)
