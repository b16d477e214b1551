"""The machines as textbook quadratic programmes, solved by a generic interior-point method."""

import clarabel
import numpy as np
import scipy.sparse as sp


def solve_qp(Q, q, A, b, upper):
    """Minimise ½ aᵀQa + qᵀa with A a = b and 0 <= a <= upper. Also gives the multipliers."""
    size, A = len(q), np.atleast_2d(A)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    result = clarabel.DefaultSolver(
        sp.triu(Q, format="csc"),
        q,
        sp.vstack([sp.csc_matrix(A), -sp.identity(size), sp.identity(size)], format="csc"),
        np.concatenate([b, np.zeros(size), upper]),
        [clarabel.ZeroConeT(len(A)), clarabel.NonnegativeConeT(2 * size)],
        settings,
    ).solve()
    return np.array(result.x), np.array(result.z[: len(A)]), result.obj_val


def svc(K, y, weights, C):
    """Each of these returns the decision values on the training data, and the objective."""
    s = 2.0 * y - 1
    a, z, objective = solve_qp(K * np.outer(s, s), -np.ones(len(y)), s, [0], C * weights)
    return K @ (s * a) + z[0], objective


def nu_svc(K, y, weights, nu):
    s = 2.0 * y - 1
    A, b = [s, np.ones(len(y))], [0, nu * weights.sum()]
    a, z, objective = solve_qp(K * np.outer(s, s), np.zeros(len(y)), A, b, weights)
    return (K @ (s * a) + z[0]) / -z[1], objective / z[1] ** 2


def _regression(K, y, weights, C, epsilon, nu):
    s = np.repeat([1.0, -1.0], len(y))
    A, b = ([s], [0]) if nu is None else ([s, abs(s)], [0, C * nu * weights.sum()])
    Q, q = np.block([[K, -K], [-K, K]]), epsilon - s * np.tile(y, 2)
    a, z, objective = solve_qp(Q, q, A, b, C * np.tile(weights, 2))
    return K @ (a[: len(y)] - a[len(y) :]) + z[0], objective


def svr(K, y, weights, C, epsilon):
    return _regression(K, y, weights, C, epsilon, None)


def nu_svr(K, y, weights, C, nu):
    return _regression(K, y, weights, C, 0.0, nu)


def one_class(K, y, weights, nu):
    a, z, objective = solve_qp(K, np.zeros(len(K)), np.ones(len(K)), [nu * weights.sum()], weights)
    return K @ a + z[0], objective
