import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

from gramian._solvers.smo import couple, favour, fit_sigmoid


def test_sigmoid_recovers_the_true_one(rng):
    f = rng.normal(0, 2, 100_000)
    positive = rng.random(len(f)) < expit(1.5 * f - 0.7)
    assert_allclose(fit_sigmoid(f, positive, np.ones(len(f))), [-1.5, 0.7], atol=0.03)
    assert -1e-3 <= fit_sigmoid(-f, positive, np.ones(len(f)))[0] < 0


@given(st.integers(2, 7), st.integers(0, 99))
def test_coupling_recovers_consistent_probabilities(n_classes, seed):
    p = np.random.default_rng(seed).dirichlet(np.full(n_classes, 2.0), 5)
    first, second = np.triu_indices(n_classes, 1)
    assert_allclose(couple(np.log(p[:, first] / p[:, second]), n_classes), p, atol=1e-9)


@given(st.integers(2, 6), st.integers(0, 99))
def test_favour_is_the_nearest_point_where_the_winner_leads(n_classes, seed):
    p = np.random.default_rng(seed).dirichlet(np.ones(n_classes))
    nearest = optimize.minimize(
        lambda q: ((q - p) ** 2).sum(),
        p,
        constraints={"type": "ineq", "fun": lambda q: q[0] - q[1:]},
        tol=1e-14,
    )
    assert_allclose(favour(p[None], np.array([0]))[0], nearest.x, atol=1e-6)
