"""Multiple kernel learning by its definition: the primal for a cone solver, and a model's value."""

import itertools

import clarabel
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor

from gramian.kernels import RBF, Laplacian, Linear

VIEWS = [
    ("wide", RBF(0.1), [0, 1]),
    ("narrow", RBF(1.0), [0, 3]),
    ("straight", Linear(), [0, 2]),
    ("noise", Laplacian(0.3), [1, 2]),
]


def matrices(X, Y, views=VIEWS):
    return np.stack([kernel(X[:, at], Y[:, at]) for _, kernel, at in views], axis=-1)


def variances(K, weights):
    shares = weights / weights.sum()
    return np.einsum("i,iij->j", shares, K) - np.einsum("i,k,ikj->j", shares, shares, K)


def losses(model, y, weights):
    """For each machine: rows, signs, margins and costs of Σ cost max(0, margin − sign f(row)),
    and the factor on its intercept."""
    rows = np.arange(len(weights))
    if is_regressor(model):
        signs = np.repeat([1.0, -1.0], len(rows))
        margins = signs * np.tile(y, 2) - model.epsilon
        return [(np.tile(rows, 2), signs, margins, model.C * np.tile(weights, 2), 0.0)]
    if not is_classifier(model):
        return [(rows, np.ones(len(rows)), 0 * weights, weights, model.nu * weights.sum())]
    pairs = list(itertools.combinations(np.unique(y), 2))
    machines = []
    for first, second in pairs if len(pairs) > 1 else [pairs[0][::-1]]:
        at = rows[(y == first) | (y == second)]
        signs = np.where(y[at] == first, 1.0, -1.0)
        machines.append((at, signs, np.ones(len(at)), model.C * weights[at], 0.0))
    return machines


def optimum(K, machines, p):
    """Minimise ½ Σ t_j + loss, with ‖w_j‖² <= t_j θ_j and θ_j^p <= u_j, where Σ u_j <= 1."""
    n, _, m = K.shape
    roots = []
    for j in range(m):
        values, vectors = np.linalg.eigh(K[:, :, j])
        roots.append(vectors * np.sqrt(np.maximum(values, 0)))
    k = len(machines)
    ends = np.cumsum([m, m, m, m * k * n, k, *(len(machine[0]) for machine in machines)])
    t, theta, u, w, b, *slacks = np.split(np.eye(ends[-1]), ends[:-1])
    w = w.reshape(m, k, n, -1)
    cost = t.sum(axis=0) / 2
    positive = [(-u.sum(axis=0, keepdims=True), [1.0])]
    for at, (rows, signs, margins, costs, tilt) in enumerate(machines):
        f = sum(roots[j][rows] @ w[j, at] for j in range(m)) + b[at]
        cost += costs @ slacks[at] + tilt * b[at]
        positive += [(slacks[at], 0 * margins), (slacks[at] + signs[:, None] * f, -margins)]
    blocks = [(*each, clarabel.NonnegativeConeT(len(each[1]))) for each in positive]
    for j in range(m):
        rotated = np.vstack([t[j] + theta[j], t[j] - theta[j], 2 * w[j].reshape(k * n, -1)])
        blocks.append((rotated, np.zeros(len(rotated)), clarabel.SecondOrderConeT(len(rotated))))
        if p == 1:
            blocks.append(([u[j] - theta[j]], [0.0], clarabel.NonnegativeConeT(1)))
        else:
            blocks.append(([u[j], 0 * u[j], theta[j]], [0, 1.0, 0], clarabel.PowerConeT(1 / p)))
    left, right, cones = zip(*blocks, strict=True)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    return (
        clarabel.DefaultSolver(
            sp.csc_matrix((len(cost), len(cost))),
            cost,
            sp.csc_matrix(-np.vstack(left)),
            np.concatenate(right),
            list(cones),
            settings,
        )
        .solve()
        .obj_val
    )


def coefficients(model, y, n):
    """A row for each machine, over all the training samples."""
    spread = np.zeros((len(model.dual_coef_), n))
    spread[:, model.support_] = model.dual_coef_
    if len(spread) == 1:
        return spread
    pairs = itertools.combinations(range(len(spread) + 1), 2)
    return np.array([spread[j - 1] * (y == i) + spread[i] * (y == j) for i, j in pairs])


def primal_and_dual(model, K, y, weights):
    """From the public attributes alone, after checking that they are feasible."""
    p, theta = model.p, model.weights_
    assert theta.min() >= 0
    assert np.linalg.norm(theta, p) <= 1 + 1e-12
    c = coefficients(model, y, len(K))
    outputs = np.einsum("ikj,mk->mij", K, c)
    energies = np.einsum("mij,mi->j", outputs, c)
    primal = theta @ energies / 2
    order = np.inf if p == 1 else 1 + 1 / (p - 1)
    dual = -energies.max() * np.linalg.norm(energies / energies.max(), order) / 2
    for at, (rows, signs, margins, costs, tilt) in enumerate(losses(model, y, weights)):
        f = outputs[at] @ theta + model.intercept_[at]
        primal += costs @ np.maximum(margins - signs * f[rows], 0) + tilt * model.intercept_[at]
        alphas = np.maximum(signs * c[at, rows], 0)
        assert (alphas <= costs * (1 + 1e-12)).all()
        assert abs(c[at].sum() - tilt) <= 1e-9 * alphas.sum()
        dual += alphas @ margins
    return primal, dual
