import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs, make_moons
from sklearn.model_selection import GridSearchCV, train_test_split

from gramian import SVC, RampSVC
from tests.svm.common import gaussian, problem


def ramp_objective(model, X, y):
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    loss = np.clip(1 - (2 * y - 1) * model.decision_function(X), 0, 1).sum()
    return beta @ gaussian(vectors, vectors) @ beta / 2 + model.C * loss


@pytest.mark.parametrize("n", [200, 1500])
def test_descends_from_the_hinge_and_drops_the_outliers(n):
    X, y = problem(SVC(), n)
    y[::7] ^= 1
    hinge, ramp = (each(C=3, gamma=0.3, tol=1e-8).fit(X, y) for each in (SVC, RampSVC))
    assert ramp_objective(ramp, X, y) < ramp_objective(hinge, X, y)
    assert -ramp.dual_objective_[0] == pytest.approx(ramp_objective(ramp, X, y))
    right = ramp.predict(X) == y
    assert right[ramp.support_].all()
    # At a fixed point of the procedure, the misclassified samples might as well not be there.
    without = SVC(C=3, gamma=0.3, tol=1e-8).fit(X[right], y[right])
    assert_allclose(ramp.decision_function(X), without.decision_function(X), atol=1e-5)


def test_equals_svc_without_errors():
    X, y = make_blobs(150, cluster_std=0.3, random_state=0)
    assert_allclose(RampSVC().fit(X, y).decision_function(X), SVC().fit(X, y).decision_function(X))


def errors_under_noise(X, y, seed):
    """Those of SVC and RampSVC, each tuned on labels with 30% of the positive ones flipped."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=350, random_state=seed)
    noisy = y_train & (np.random.default_rng(seed).random(350) >= 0.3)
    unit = 1 / X_train.var(axis=0).sum()
    grid = {"C": [0.3, 3, 30], "gamma": [unit / 4, unit]}
    searches = [GridSearchCV(model, grid) for model in (SVC(), RampSVC())]
    return [1 - each.fit(X_train, noisy).score(X_test, y_test) for each in searches]


def test_beats_svc_under_label_noise():
    X, y = make_moons(3000, noise=0.15, random_state=0)
    errors = np.array([errors_under_noise(X, y > 0, seed) for seed in range(10)])
    assert errors[:, 1].mean() < errors[:, 0].mean()
