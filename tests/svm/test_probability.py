import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from gramian import SVC, NuSVC, RampSVC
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
def test_never_inverts_the_decision_on_small_noisy_data(n_classes, extra, C, seed):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(n_classes), rng.integers(0, n_classes, extra) // 2])
    model = SVC(C=C, probability=True, random_state=seed).fit(rng.normal(size=(len(y), 2)), y)
    points = rng.normal(size=(200, 2))
    probabilities = model.predict_proba(points)
    assert (model.probA_ < 0).all()
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(points))
    if n_classes == 2:
        in_order = probabilities[model.decision_function(points).argsort(), 1]
        assert np.diff(in_order).min() > -1e-9


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_copies_of_a_sample_do_not_leak_its_label(container, rng):
    X, y = rng.normal(size=(150, 2)).repeat(5, axis=0), rng.integers(0, 2, 150).repeat(5)
    model = SVC(C=100, gamma=100, probability=True, random_state=0).fit(container(X), y)
    assert model.predict_proba(X).max(axis=1).mean() < 0.8


def test_is_offered_only_when_fitted_for():
    X, y = problem(SVC(), 40)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(SVC(probability="deprecated"), "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba(X)
