"""A `Problem` with K = F Fᵀ, in the well-conditioned form that the interior-point method takes."""

import numpy as np

from gramian._arrays import inner, times_transposed, weighted_sums
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.smo.interior.tiles import Factor, Tiles
from gramian._solvers.smo.problem import Problem

# Whitening scales up no direction that is below this share of its columns' squares.
_COLLINEAR = 1e-14
# An infinite box is cut off where even a margin of 10⁻⁸ deviations would leave it unfilled, or
# sooner if no sum could then be trusted.
_WIDEST_BOX, _WIDEST_TERM = 1e16, 1e24


class Programme:
    """Find 0 <= x <= `sizes` and y with H y = `base` + Aᵀ x, and slopes `gain` − A y that are
    positive only where x is full and negative only where it is 0.

    x holds |β| for the `variables` that can move. Before whitening, y is the groups' levels and the
    weight vector, a row of A is a variable's group and centred features times its sign, and H is
    the identity on the weights. Whitening removes the columns' units and correlations from A.
    """

    def __init__(self, features: Array, problem: Problem, resources: Resources) -> None:
        self.features, self.problem = features, problem
        self.variables = variables = np.flatnonzero(problem.upper > problem.lower)
        self.signs = np.where(problem.lower[variables] < 0, -1.0, 1.0)
        self.gain = self.signs * problem.gain[variables]
        self.groups, samples = problem.groups[variables], problem.samples[variables]
        self.n_groups = n_groups = len(problem.totals)
        self.mean = np.einsum("ij->j", features) / len(features)

        width = n_groups + features.shape[1]
        self.A = Tiles(len(variables), width, resources)
        self.A.fill(0, np.eye(n_groups), self.groups, self.signs, np.zeros(n_groups))
        self.A.fill(n_groups, features, samples, self.signs, self.mean)
        moments = self.A.moments(np.full(len(variables), 1 / len(variables)))
        self.variances = moments.diagonal()[n_groups:]
        self.whitening = Factor(moments, _COLLINEAR)
        self.A.divide(self.whitening)
        self.weights = Tiles.of(np.eye(width)[n_groups:], SERIAL)
        """The matrix that gives the weight vector from y."""
        self.weights.divide(self.whitening)
        self.curvature = self.weights.moments(np.ones(width - n_groups))
        """H's upper triangle."""
        totals = np.array(problem.totals)
        self.base = self.whitening.forward(np.concatenate([-totals, totals.sum() * self.mean]))

        self.sizes = (problem.upper - problem.lower)[variables]
        self.unbounded = np.isinf(self.sizes)
        if self.unbounded.any():
            varying = self.variances[self.variances > 0] if self.variances.any() else np.ones(1)
            cut = min(_WIDEST_BOX / varying.min(), _WIDEST_TERM / varying.max())
            self.sizes[self.unbounded] = problem.unit * cut

    def pull(self, y: Array) -> Array:
        """H y"""
        return self.weights.transposed_times(self.weights.times(y))

    def beta(self, x: Array) -> Array:
        beta = np.zeros(len(self.problem.gain))
        # Adding 0 turns −0 into 0.
        beta[self.variables] = self.signs * x + 0.0
        return beta

    def weight_vector(self, beta: Array) -> Array:
        return weighted_sums(self.problem.coefficients(beta)[:, None], self.features)[0]

    def fitted(self, beta: Array) -> tuple[Array, float]:
        """K c and cᵀ K c."""
        weights = self.weight_vector(beta)
        return times_transposed(self.features, weights[None])[:, 0], inner(weights, weights)

    def excess(self, x: Array) -> Array:
        """By how much each group's sum is above its total."""
        terms = np.zeros((len(x) + 1, self.n_groups))
        terms[np.arange(len(x)), self.groups] = self.signs * x
        terms[-1] = np.negative(self.problem.totals)
        return weighted_sums(terms, np.ones((len(terms), 1)))[:, 0]

    def residual(self, x: Array, y: Array) -> Array:
        """`base` + Aᵀ x − H y, from the features as given and with no digit lost to cancelling."""
        excess = self.excess(x)
        weights = self.weight_vector(self.beta(x)) - self.weights.times(y)
        return self.whitening.forward(np.concatenate([excess, weights - excess.sum() * self.mean]))
