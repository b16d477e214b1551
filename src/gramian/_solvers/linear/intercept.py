"""Regression with an intercept that is not penalised, and its certificate.

The dual of such a problem demands Σβ = 0, which coordinate descent meets only in the limit. But the
optimal intercept leaves a small mean residual: at most ε for the squared loss, and by Jensen's
inequality at most ε + optimum / Σ costs for the other. Confining the intercept to that range keeps
the optimum, and turns the demand into a charge for |Σβ|. So any duals give a bound.
"""

from collections.abc import Callable

from gramian._arrays import combine, inner
from gramian._runtime import Array
from gramian._solvers.linear.losses import Loss
from gramian._solvers.linear.problem import Penalty, Problem


class FreeIntercept(Penalty):
    """A penalty that spares the constant feature's weight. Make one with `about` or `of`."""

    loss: Loss
    total_cost: float
    mean_row: Array
    mean_target: float

    @classmethod
    def about(
        cls, penalty: Penalty, loss: Loss, total_cost: float, mean_row: Array, mean_target: float
    ) -> "FreeIntercept":
        """The means are weighted by the costs, and `mean_row` ends with the constant feature."""
        freed = cls(*penalty)
        freed.loss, freed.total_cost = loss, total_cost
        freed.mean_row, freed.mean_target = mean_row, mean_target
        return freed

    @classmethod
    def of(cls, problem: Problem) -> "FreeIntercept":
        rows, targets, costs, loss, penalty = problem
        shares = costs / (total := float(costs.sum()))
        return cls.about(penalty, loss, total, combine(rows, shares), inner(shares, targets))

    @property
    def free(self) -> bool:
        return True

    def value(self, weights: Array) -> float:
        return super().value(weights[:-1])

    def lower_bound(self, shared: Array, conjugate_sum: Callable[[float], float]) -> float:
        excess = float(shared[-1] / self.mean_row[-1])
        charge = excess * self.mean_target + abs(excess) * self.loss.epsilon
        bound = super().lower_bound(
            shared - excess * self.mean_row, lambda by: conjugate_sum(by) + by * charge
        )
        return bound if self.loss.smooth else bound / (1 + abs(excess) / self.total_cost)
