"""Models that list all their outputs, and the quadratic programme over all their constraints."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from gramian.structured import StructuredModel


class Listed(StructuredModel):
    def outputs(self, x):
        raise NotImplementedError

    def _best(self, x, w, value):
        return max(self.outputs(x), key=lambda y: value(y, w @ self.joint_feature(x, y)))

    def inference(self, x, w):
        return self._best(x, w, lambda other, score: score)

    def loss_augmented_inference(self, x, y, w):
        return self._best(x, w, lambda other, score: score + self.loss(y, other))

    def slack_rescaled_inference(self, x, y, w):
        truth = w @ self.joint_feature(x, y)
        return self._best(x, w, lambda other, score: self.loss(y, other) * (1 + score - truth))


@dataclass
class Ordinal(Listed):
    n_classes: int = 3

    def outputs(self, x):
        return range(self.n_classes)

    def joint_feature(self, x, y):
        feature = np.zeros((self.n_classes, len(x)))
        feature[y] = x
        return feature.ravel()

    def loss(self, y, other):
        return abs(y - other)


@dataclass
class Chain(Listed):
    n_tags: int
    cost: Any = None
    forbidden: Any = ()

    def outputs(self, x):
        paths = product(range(self.n_tags), repeat=len(x))
        return [y for y in paths if not set(pairwise([None, *y, None])) & set(self.forbidden)]

    def joint_feature(self, x, y):
        tags = np.eye(self.n_tags)[list(y)]
        parts = tags.T @ x, tags[:-1].T @ tags[1:], tags[:1].sum(0), tags[-1:].sum(0), tags.sum(0)
        return np.concatenate(parts, axis=None)

    def loss(self, y, other):
        cost = 1 - np.eye(self.n_tags) if self.cost is None else self.cost
        return sum(cost[a, b] for a, b in zip(y, other, strict=True))

    @staticmethod
    def weights(fitted):
        parts = fitted.coef_, fitted.transitions_, fitted.start_, fitted.end_, fitted.intercept_
        return np.nan_to_num(np.concatenate(parts, axis=None), neginf=0)


@dataclass
class SemiMarkov(Listed):
    """An output lists every segment, those outside (label 0) too."""

    n_labels: int
    max_length: int
    own: Any = None

    def outputs(self, x, start=0):
        if start == len(x):
            return [()]
        return [
            ((start, end, label), *rest)
            for label in range(self.n_labels)
            for end in range(start + 1, min(start + (self.max_length if label else 1), len(x)) + 1)
            for rest in self.outputs(x, end)
        ]

    def joint_feature(self, x, y):
        K = self.n_labels
        table, own = np.zeros((3, K, x.shape[1])), np.zeros((K, 2 if self.own else 0))
        lengths, links = np.zeros((K, self.max_length)), np.zeros((K + 1, K + 1))
        for start, end, label in y:
            table[0, label] += x[start:end].sum(0)
            table[1:, label] += x[[start, end - 1]] * bool(label)
            own[label] += self.own(x, start, end) if self.own else 0
            lengths[label, end - start - 1] += 1
        for a, b in pairwise([K, *(label for _, _, label in y), K]):
            links[a, b] += 1
        parts = table, own, lengths, links[:K, :K], links[K, :K], links[:K, K]
        return np.concatenate(parts, axis=None)

    def loss(self, y, other):
        tags = ([(k, t > a) for a, b, k in each for t in range(a, b)] for each in (y, other))
        return sum(a != b for a, b in zip(*tags, strict=True))

    @staticmethod
    def weights(fitted):
        names = "coef_", "segment_coef_", "length_coef_", "transitions_", "start_", "end_"
        return np.concatenate([getattr(fitted, name) for name in names], axis=None)


def constraints(model, x, y, slack=False):
    """Every output's loss and feature difference: its hinge is loss + difference @ w."""
    outputs = list(model.outputs(x))
    losses = np.array([model.loss(y, other) for other in outputs], float)
    differences = np.array([model.joint_feature(x, other) for other in outputs])
    differences -= model.joint_feature(x, y)
    return losses, differences * losses[:, None] if slack else differences


def objective(groups, w, C, ramp=False):
    slacks = [np.max(b + A @ w) - ramp * np.max(A @ w) for b, A in groups]
    return w @ w / 2 + np.sum(np.multiply(C, slacks))


def optimum(groups, C, positive=()):
    """The least objective, from clarabel. Each group of constraints shares a slack."""
    n, d = len(groups), groups[0][1].shape[1]
    rows = [np.hstack([A, -np.eye(n)[[i] * len(A)]]) for i, (_, A) in enumerate(groups)]
    A = sp.csc_matrix(np.vstack([*rows, -np.eye(d + n)[list(positive)]]))
    b = np.concatenate([*(-b for b, _ in groups), np.zeros(len(positive))])
    P = sp.csc_matrix(np.diag(np.arange(d + n) < d).astype(float))
    q = np.concatenate([np.zeros(d), np.broadcast_to(C, n)])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solver = clarabel.DefaultSolver(P, q, A, b, [clarabel.NonnegativeConeT(len(b))], settings)
    return solver.solve().obj_val


def assert_solves(fitted, w, groups, C, positive=()):
    """The reported objective is that of w, and the reported bounds enclose the true optimum."""
    best = optimum(groups, C, positive)
    np.testing.assert_allclose(fitted.objective_, objective(groups, w, C), rtol=1e-9)
    assert -fitted.dual_objective_ - 1e-6 * best <= best <= fitted.objective_ * (1 + 1e-6)
    gap = 1 + fitted.dual_objective_ / fitted.objective_
    np.testing.assert_allclose(fitted.duality_gap_, gap, atol=1e-9)
    assert fitted.duality_gap_ <= fitted.tol
