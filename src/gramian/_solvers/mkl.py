"""ℓp-norm multiple kernel learning: rounds of the SMO solver, between steps for the weights.

The duality gap has two parts: the machines' own gaps at the present weights θ, and the weights'
lag ½ (‖q‖_p* − θᵀq) behind the energies q_j = cᵀ K_j c. The closed-form step follows each round
of SMO for as long as it keeps up with it. Where it can't, as near p = 1, Newton steps take over.
"""

import math
from collections.abc import Callable

import numpy as np

from gramian._core.jit import Array
from gramian._solvers.bank import Bank
from gramian._solvers.kernel_weights import Newton, Point, closed_form, conjugate, norm
from gramian._solvers.members import Member
from gramian._solvers.problem import Status
from gramian._solvers.smo import WORKING_SET_SIZE

# Between Newton steps, the machines aim at this share of the lag, and need its inverse.
_ACCURACY = 0.5
_SWEEPS_PER_ROUND = 8
# The closed form is kept while each step leaves less than this share of the weights' gap.
_SLOW = 0.5
_INTERLEAVED_ROUNDS = 40
# The Hessian allows for changes in the decision values of this many relative gaps.
_SOFTNESS = 0.1
# In rough nanoseconds of work: when to first ask whether the solver is getting anywhere, and what
# a round counts for at least.
_FIRST_REVIEW = 1e9
_ROUND_EFFORT = 1e7


class JointSolver:
    """Machines that share kernel weights. Between rounds, its attributes describe one model."""

    def __init__(self, bank: Bank, members: list[Member], p: float, tol: float) -> None:
        self.bank, self.members, self.p, self.tol = bank, members, p, tol
        usable = (bank.scales > 0).astype(np.float64)
        self.weights = usable / norm(usable, p)
        self.fixed = p == math.inf or usable.sum() == 1
        self.newton: Newton | None = None
        self.history: list[tuple[float, float]] = []
        """Each round's relative gap and primal objective."""
        self.status = Status.STOPPED
        self.effort = 0.0
        self.next_review = _FIRST_REVIEW
        self.reviewed = (math.inf, -math.inf)
        self.best_dual = -math.inf
        self.goal = self.last_lag = math.inf
        if max(len(member.beta) for member in members) > WORKING_SET_SIZE:
            bank.use_single(tol / 32)
        self._recompute()

    def run(self, max_iter: int, on_round: Callable[[], bool]) -> None:
        """`on_round` returns True to stop. However it ends, the gap is from float64 values."""
        while True:
            status = self._improve_machines()
            self._measure()
            rounding = self.bank.error(self.weights) * max(
                norm(abs(m.beta), 2) for m in self.members
            )
            if self.bank.dtype == np.float32 and (
                self._is_done() or status != Status.STOPPED or rounding > 10 * self.tol
            ):
                self._recompute_exactly()
                status = Status.STOPPED
            self.history.append((self.gap, self.primal))
            stop = on_round()
            if self._is_done():
                self.status = Status.CONVERGED
            elif stop:
                self.status = Status.STOPPED
            elif len(self.history) == max_iter:
                self.status = Status.MAX_ITER
            elif status != Status.STOPPED and self.lag <= max(self.machine_gap, 0):
                self.status = Status.IMPRECISE
            elif max_iter < 0 and self._is_stalled():
                self.status = Status.STALLED
            else:
                self._improve_weights()
                continue
            break
        if self.bank.dtype == np.float32:
            self._recompute_exactly()
            self.history[-1] = (self.gap, self.primal)

    def _recompute(self) -> None:
        for member in self.members:
            member.reset(len(self.bank))
            member.follow(self.bank, self.weights, live=True)
            member.assess(self.weights)

    def _recompute_exactly(self) -> None:
        self.bank.use_double()
        self._recompute()
        self._measure()

    def _improve_machines(self) -> Status:
        """Return STOPPED, unless float64 lets no machine take another step."""
        for _ in range(_SWEEPS_PER_ROUND if self.newton else 1):
            # The machines that are well within their share of the gap can wait.
            least = 0.3 * sum(member.gap for member in self.members) / len(self.members)
            due = [
                m for m in self.members if m.gap >= least or (self.fixed and m.violation > self.tol)
            ]
            if not sum(self._visit(member) for member in due):
                return Status.IMPRECISE
            if sum(member.gap for member in self.members) <= self.goal:
                break
        return Status.STOPPED

    def _visit(self, member: Member) -> bool:
        effort = member.improve(self.bank, self.weights, min(0.1, self.tol))
        self.effort += effort / len(self.members)
        return effort > 0

    def _measure(self) -> None:
        for member in self.members:
            member.follow(self.bank, self.weights, live=False)
        self.energies = np.sum([member.energies() for member in self.members], axis=0)
        # The best weights leave out a kernel whose energy is negative.
        best = norm(np.maximum(self.energies, 0), conjugate(self.p))
        self.lag = max(best - float((self.weights * self.energies).sum()), 0.0) / 2
        """The weights' part of the gap."""
        self.machine_gap = sum(member.gap for member in self.members)
        self.value = sum(member.value for member in self.members)
        self.primal, self.dual = self.value + self.machine_gap, self.value - self.lag
        self.best_dual = max(self.best_dual, self.dual)
        gap = self.machine_gap + self.lag
        self.gap = gap / (abs(self.primal) or abs(self.dual)) if gap > 0 else 0.0

    def _is_done(self) -> bool:
        # With nothing to learn about the weights, this is an SVM, and as accurate as one.
        settled = not self.fixed or all(member.violation <= self.tol for member in self.members)
        return self.gap <= self.tol and settled

    def _is_stalled(self) -> bool:
        """Each time the effort has doubled, see whether the gap or the dual has moved."""
        self.effort += _ROUND_EFFORT
        if self.effort < self.next_review:
            return False
        self.next_review = 2 * self.effort
        gap, dual = self.reviewed
        self.reviewed = (min(gap for gap, _ in self.history), self.best_dual)
        return (
            self.reviewed[0] > 0.8 * gap and 20 * (self.best_dual - dual) <= self.primal - self.dual
        )

    def _improve_weights(self) -> None:
        allowed = self.tol * abs(self.primal)
        if self.fixed or self.lag <= 0.6 * allowed:
            self.goal = allowed - self.lag
            return
        energies = np.maximum(self.energies, 0)
        accurate = self.machine_gap <= self.lag / _ACCURACY
        slow = accurate and (self.p == 1 or self.lag > _SLOW * self.last_lag)
        if not self.newton and (slow or len(self.history) > _INTERLEAVED_ROUNDS):
            self.newton = Newton(self.p)
        self.last_lag = self.lag if accurate else math.inf
        self.goal = max(_ACCURACY * self.lag, 0.4 * allowed)
        if not self.newton:
            self.weights = closed_form(self.weights, energies, self.p)
        elif accurate:
            self.weights = self._newton_step(self.newton)
        for member in self.members:
            member.assess(self.weights)

    def _newton_step(self, newton: Newton) -> Array:
        usable = self.bank.scales > 0
        now = Point(self.weights[usable], self.energies[usable], self.value, self.primal)
        if (step := newton.retreat(now)) is None:
            softness = _SOFTNESS * min(self.gap, 1.0)
            hessian = np.zeros((len(usable), len(usable)))
            for member in self.members:
                hessian += member.curvature(self.bank, self.weights, softness)
            step = newton.advance(now, hessian[np.ix_(usable, usable)])
        weights = np.zeros(len(usable))
        weights[usable] = step
        return weights
