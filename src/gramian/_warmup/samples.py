"""Generated samples, and using a model in every way that it offers."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._runtime import Array

_METHODS = ("predict", "decision_function", "predict_proba", "transform", "score_samples")


def points(size: int, width: int) -> Array:
    return np.random.default_rng(0).random((size, width))


def numbers(X: Array) -> Array:
    return np.sin(3 * X[:, 0]) + X[:, -1] + 0.1 * np.random.default_rng(1).normal(size=len(X))


def classes(X: Array, n_classes: int = 2) -> Array:
    return numbers(X).argsort().argsort() * n_classes // len(X)


def sparse_rows(size: int) -> Any:
    """Some columns are common and most are rare, which are laid out differently."""
    rare = sp.random_array((size, 2000), density=0.005, rng=0)
    return sp.hstack([sp.csr_array(points(size, 8)), rare], format="csr")


def texts(size: int, length: int, alphabet: str = "ACGT") -> list[str]:
    letters = np.random.default_rng(0).choice(list(alphabet), (size, length))
    return list(map("".join, letters))


def use(model: Any, X: Any, y: Any = None) -> Any:
    """Fit, and predict for many samples and for one, which may take different loops."""
    model.fit(X, y)
    for name in _METHODS:
        if hasattr(model, name):
            getattr(model, name)(X[:300])
            getattr(model, name)(X[:1])
    return model
