"""Learn to match the landmarks of a shape to those of a bent, noisy and cluttered copy."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gramian import GraphMatchingSVM
from gramian.structured import shape_context

rng = np.random.default_rng(0)


def two_views() -> tuple:
    first = rng.random((20, 2))
    bent = first + np.outer(np.sin(3 * first[:, 1]), [0.25, 0]) + rng.normal(0, 0.01, first.shape)
    order = rng.permutation(22)
    second = 100 * np.vstack([bent, rng.random((2, 2))])[order]
    return (first, second), np.argsort(order)[:20]


X, y = zip(*(two_views() for _ in range(40)), strict=True)
X_train, y_train, X_test, y_test = X[:15], y[:15], X[15:], np.array(y[15:])

costs = [cdist(*map(shape_context, pair), "sqeuclidean") for pair in X_test]
plain = [linear_sum_assignment(cost)[1] for cost in costs]
print(f"{np.mean(plain == y_test):.0%} right with shape contexts and no learning")

for inference in ("linear", "graduated"):
    # With sixty weights and few pairs, a small C keeps the model from overfitting.
    model = GraphMatchingSVM(C=0.02, inference=inference, descriptor=shape_context)
    model.fit(X_train, y_train)
    print(f"{model.score(X_test, y_test):.0%} right with learned {inference} assignment")

known = [dict(enumerate(partners[:3])) for partners in y_test]
others = np.array(model.predict(X_test, clamped=known))[:, 3:]
print(f"{np.mean(others == y_test[:, 3:]):.0%} of the others right once three matches are given")
