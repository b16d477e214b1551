"""The objectives, written out, and their minima by a general conic solver."""

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit

from gramian.linear import LinearSVC, LinearSVR

CLASSIFICATION = ["hinge", "squared_hinge", "logistic"]
LOSSES = [*CLASSIFICATION, "epsilon_insensitive", "squared_epsilon_insensitive"]
PENALTIES = ["l2", "elasticnet", "l1"]


def machine(loss, **parameters):
    parameters = {"loss": loss, "random_state": 0, **parameters}
    if loss in CLASSIFICATION:
        return LinearSVC(**parameters)
    return LinearSVR(**{"epsilon": 0.2, **parameters})


def problem(loss="hinge", n=150, d=12, density=0.6, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    scores = X @ rng.normal(size=(d, n_classes)) + rng.normal(size=(n, n_classes))
    return X, scores.argmax(axis=1) if loss in CLASSIFICATION else scores[:, 0] + 1


def _shares(model):
    l1 = {"l1": 1, "l2": 0, "elasticnet": model.l1_ratio}[model.penalty]
    return l1, 1 - l1


def objective(model, X, y, weights=1.0):
    """The objective of a fitted regressor, or of a classifier's machines without class weights."""
    coef = np.atleast_2d(model.coef_)
    scores = X @ coef.T + model.intercept_
    w = coef.ravel()
    if model.loss in CLASSIFICATION:
        w = np.append(w, np.divide(model.intercept_, model.intercept_scaling))
        margins = np.where(y[:, None] == model.classes_[-len(coef) :], scores, -scores)
        terms = np.logaddexp(0, -margins) if model.loss == "logistic" else (1 - margins).clip(0)
    else:
        terms = (abs(y[:, None] - scores) - model.epsilon).clip(0)
    terms = (terms ** (1 + model.loss.startswith("squared"))).sum(axis=1)
    l1, l2 = _shares(model)
    return l1 * abs(w).sum() + l2 / 2 * w @ w + model.C * (weights * terms).sum()


def optimum(model, X, y, weights=1.0):
    """The least objective for the model's parameters, with two classes or real targets."""
    n, (l1, l2) = len(y), _shares(model)
    X = np.column_stack([X, np.full(n, model.intercept_scaling * model.fit_intercept)])
    d, costs = X.shape[1], model.C * weights * np.ones(n)
    signed = np.where(y == y.max(), 1, -1)[:, None] * X
    if model.loss == "logistic":

        def split(parts):
            w = parts[:d] - parts[d:]
            slope = l2 * w - costs * expit(-signed @ w) @ signed
            value = l1 * parts.sum() + l2 / 2 * w @ w + costs @ np.logaddexp(0, -signed @ w)
            return value, np.r_[l1 + slope, l1 - slope]

        options = {"ftol": 1e-15, "gtol": 1e-10}
        bounds = [(0, None)] * 2 * d
        return minimize(split, np.zeros(2 * d), jac=True, bounds=bounds, options=options).fun

    # The variables are w, a bound on each |w_j|, and each sample's excess.
    eye, slack = sp.eye_array(d), -sp.eye_array(n)
    blocks = [[eye, -eye, None], [-eye, -eye, None], [None, None, slack]]
    limits = [np.zeros(2 * d + n)]
    if model.loss in CLASSIFICATION:
        blocks, limits = [*blocks, [sp.csr_array(-signed), None, slack]], [*limits, -np.ones(n)]
    else:
        blocks += [[sp.csr_array(sign * X), None, slack] for sign in (1, -1)]
        limits += [model.epsilon + y, model.epsilon - y]
    squared = model.loss.startswith("squared")
    penalised = np.append(np.ones(d - 1), model.loss in CLASSIFICATION)
    P = sp.diags_array(np.r_[l2 * penalised, np.zeros(d), 2.0 * squared * costs]).tocsc()
    q = np.r_[np.zeros(d), l1 * penalised, (not squared) * costs]
    A, b = sp.block_array(blocks, format="csc"), np.concatenate(limits)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.NonnegativeConeT(len(b))]
    return clarabel.DefaultSolver(P, q, A, b, cones, settings).solve().obj_val
