import numpy as np
from sklearn.base import is_regressor

from gramian import SVC, SVR, KernelPerceptron, NuSVC, NuSVR, OneClassSVM, RampSVC

MACHINES = [SVC, NuSVC, RampSVC, SVR, NuSVR, OneClassSVM]
ESTIMATORS = [*MACHINES, KernelPerceptron]


def problem(model, n, n_features=4, n_classes=2, seed=0):
    """Noisy, curved data with the kind of target that the model takes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    y = X[:, 0] + np.sin(2 * X[:, -1]) + 0.3 * rng.normal(size=n)
    return X, y if is_regressor(model) else y.argsort().argsort() * n_classes // n


def decide(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def gaussian(X, Y, gamma=0.3):
    return np.exp(-gamma * ((X[:, None] - Y) ** 2).sum(axis=-1))
