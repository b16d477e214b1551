"""A `Problem` with K = F Fᵀ, in the well-conditioned form that the interior-point method takes."""

import numpy as np

from gramian._arrays import add_weighted_rows, inner, times_transposed, weighted_sums
from gramian._runtime import SERIAL, Array, Resources, jit
from gramian._solvers.smo.interior.tiles import Factor, Tiles
from gramian._solvers.smo.problem import Problem

# Whitening scales up no direction that is below this share of its columns' squares.
_COLLINEAR = 1e-14
_ROUGH = 1e-13
# An infinite box is cut off where even a margin of 10⁻⁸ deviations would leave it unfilled, or
# sooner if no sum could then be trusted.
_WIDEST_BOX, _WIDEST_TERM = 1e16, 1e24


@jit
def _column_moments(rows: Array) -> tuple[Array, Array]:
    """The means and variances. Measuring from a row keeps a constant column's exactly 0."""
    sums, squares = np.empty(rows.shape[1]), np.empty(rows.shape[1])
    for j in range(sums.size):
        sums[j] = squares[j] = 0.0
    for i in range(len(rows)):
        for j in range(sums.size):
            difference = rows[i, j] - rows[0, j]
            sums[j] += difference
            squares[j] += difference * difference
    for j in range(sums.size):
        shift = sums[j] / len(rows)
        sums[j], squares[j] = rows[0, j] + shift, squares[j] / len(rows) - shift * shift
    return sums, squares


class Programme:
    """Find 0 <= x <= `sizes` and y with H y = `base` + Aᵀ x, and slopes `gain` − A y that are
    positive only where x is full and negative only where it is 0.

    x holds |β| for the `variables` that can move. Before whitening, y is the groups' levels and the
    weight vector, a row of A is a variable's group and centred features times its sign, and H is
    the identity on the weights. Whitening removes the columns' units and correlations from A.
    """

    def __init__(self, features: Array, problem: Problem, resources: Resources) -> None:
        self.problem = problem
        self.variables = variables = np.flatnonzero(problem.upper > problem.lower)
        self.signs = np.where(problem.lower[variables] < 0, -1.0, 1.0)
        self.gain = self.signs * problem.gain[variables]
        self.groups, self.samples = problem.groups[variables], problem.samples[variables]
        self.n_groups = n_groups = len(problem.totals)
        mean, variances = _column_moments(features)
        # With the widest columns first, whitening lets no narrow one's curvature drown theirs.
        order = np.argsort(-variances, kind="stable")
        self.features, self.order = features, order
        self.mean, self.variances = mean[order], variances[order]

        width = n_groups + features.shape[1]
        self.A = Tiles(len(variables), width, resources)
        self.A.fill(0, np.eye(n_groups), self.groups, self.signs)
        self.A.fill(n_groups, features, self.samples, self.signs, order, self.mean)
        moments = self.A.moments(np.full(len(variables), 1 / len(variables)))
        self.whitening = Factor(moments, _COLLINEAR)
        self.A.divide(self.whitening)
        if self.whitening.least_pivot < 1e4 * _COLLINEAR:
            # What is left of a column that others make up is rounding, and no direction to move in.
            squares = np.einsum("tji,tji->j", self.A.values, self.A.values) / len(variables)
            self.A.values[:, squares < _COLLINEAR] = 0
        self.weights = Tiles.of(np.eye(width)[n_groups:], SERIAL)
        """The matrix that gives the weight vector from y."""
        self.weights.divide(self.whitening)
        self.curvature = self.weights.moments(np.ones(width - n_groups))
        """H's upper triangle."""
        totals = np.array(problem.totals)
        self.base = self.whitening.forward(np.concatenate([-totals, totals.sum() * self.mean]))

        # Σ β of each group less its total, and Σ β f, in twice the precision, for `_summed`.
        self._summed = np.zeros(len(variables))
        self._excess, self._sum = np.zeros((2, 1, n_groups)), np.zeros((2, 1, len(order)))
        self._excess[0] = -totals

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
        """In the features' own order."""
        return weighted_sums(self.problem.coefficients(beta)[:, None], self.features)[0]

    def fitted(self, beta: Array) -> tuple[Array, float]:
        """K c and cᵀ K c."""
        weights = self.weight_vector(beta)
        return times_transposed(self.features, weights[None])[:, 0], inner(weights, weights)

    def _sums(self, x: Array) -> tuple[Array, Array]:
        """Few variables change between calls, so only their terms are replaced."""
        changed = np.flatnonzero(x != self._summed)
        signs, groups, samples = self.signs[changed], self.groups[changed], self.samples[changed]
        for amounts in (-self._summed[changed], x[changed]):
            terms = (signs * amounts)[:, None]
            add_weighted_rows(terms, np.eye(self.n_groups), groups, *self._excess)
            add_weighted_rows(terms, self.features, samples, *self._sum)
        self._summed[changed] = x[changed]
        return self._excess.sum(axis=0)[0], self._sum.sum(axis=0)[0, self.order]

    def excess(self, x: Array) -> Array:
        """By how much each group's sum is above its total."""
        return self._sums(x)[0]

    def residual(self, x: Array, y: Array) -> Array:
        """`base` + Aᵀ x − H y, from the features as given and with no digit lost to cancelling."""
        excess, weights = self._sums(x)
        weights -= self.weights.times(y)
        return self.whitening.forward(np.concatenate([excess, weights - excess.sum() * self.mean]))


class System:
    """H + Aᵀ diag(ease) A for some rows A, where the second term's rounding may hide the first.

    That happens if the free variables' rows span too little. So a rough factor takes the rows to
    coordinates, `rows`, in which the sum is well conditioned, and there it is formed again.
    """

    def __init__(self, programme: Programme, rows: Tiles, ease: Array) -> None:
        self.rough = Factor(rows.moments(ease) + programme.curvature, _ROUGH)
        self.rows, weights = rows.divided(self.rough), programme.weights.divided(self.rough)
        self.factor = Factor(self.rows.moments(ease) + weights.moments(np.ones(weights.n_rows)))

    def right_side(self, residual: Array, pushes: Array) -> Array:
        """`residual` + Aᵀ `pushes`, in the new coordinates."""
        return self.rough.forward(residual) + self.rows.transposed_times(pushes)
