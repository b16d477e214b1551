"""Probabilities against logistic regression, and in other units."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from gramian import HashedMultitaskClassifier
from gramian.hashing import Calibration

Classifier = partial(HashedMultitaskClassifier, 14, text_column=None, task_column=None)


@pytest.mark.parametrize("shares", [[0.95], [0.85, 0.1]], ids=["two", "three"])
@pytest.mark.parametrize(
    ("options", "weight"),
    [({"class_weight": "balanced"}, 1), ({"C": 1e-3}, 1), ({"class_weight": "balanced"}, 1e-6)],
)
def test_a_rare_class_is_calibrated(shares, options, weight):
    X, y = make_classification(
        4000, n_informative=4, n_classes=len(shares) + 1, weights=shares, random_state=0
    )
    model = Classifier(**options).fit(X[:2000], y[:2000], np.full(2000, weight))
    X, y = X[2000:], y[2000:]
    probabilities, scores = model.predict_proba(X), model.decision_function(X).reshape(2000, -1)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    # Platt's sigmoid for each machine, fitted on the test set itself.
    sigmoids = [
        LogisticRegression().fit(f[:, None], y == j).predict_proba(f[:, None])
        for j, f in enumerate(scores.T, start=scores.shape[1] == 1)
    ]
    hindsight = sigmoids[0] if len(sigmoids) == 1 else normalize(np.array(sigmoids)[..., 1].T, "l1")
    assert log_loss(y, probabilities) < 1.1 * log_loss(y, hindsight)
    assert_allclose(probabilities.mean(axis=0), np.bincount(y) / 2000, atol=0.02)


@pytest.mark.parametrize("size", [20, 500])
def test_class_weights_do_not_bias_a_stream(size):
    X, y = make_classification(4000, weights=[0.95], flip_y=0.02, class_sep=0.7, random_state=0)
    model = Classifier(class_weight={0: 0.5, 1: 8})
    for at in range(0, 2000, size):
        model.partial_fit(X[at : at + size], y[at : at + size], [0, 1])
    probabilities = model.predict_proba(X[2000:])[:, 1]
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.025)
    assert log_loss(y[2000:], probabilities) < log_loss(y[2000:], np.full(2000, y.mean()))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_units_do_not_matter(method, unit):
    X, y = make_classification(200, 6, weights=[0.7], random_state=0)

    def learn(X, C, weight):
        extra = {"classes": [0, 1]} if method == "partial_fit" else {}
        return getattr(Classifier(C=C, tol=1e-6), method)(X, y, sample_weight=weight, **extra)

    expected = learn(X, 1, 1)
    assert_allclose(learn(X, 1 / unit, unit).predict_proba(X), expected.predict_proba(X), atol=1e-3)
    scores = learn(X * unit, unit**-2, 1).decision_function(X * unit)
    assert_allclose(scores, expected.decision_function(X), atol=0.01)


def test_batches_add_up_to_logistic_regression(rng):
    scores = np.sort(rng.normal(size=(20, 300, 1)), axis=1)
    codes = (rng.logistic(size=scores.shape) < 1.5 * scores - 2)[..., 0].astype(int)
    calibration = Calibration.blank(2)
    for batch, labels in zip(scores, codes, strict=True):
        calibration = calibration.updated(1e-6 * batch - 1, labels, np.ones(300), 300)
    exact = LogisticRegression(C=1e6).fit(scores.reshape(-1, 1), codes.ravel())
    found = np.exp(calibration.log_probabilities(1e-6 * scores[0] - 1))
    assert_allclose(found, exact.predict_proba(scores[0]), atol=0.01)


def test_the_slope_is_never_negative(rng):
    scores = rng.normal(size=(200, 1))
    calibration = Calibration.blank(2).updated(scores, 1 * (scores[:, 0] < 0), np.ones(200), 200)
    assert 0 < calibration.parameters[0] < 0.05
