"""ℓp-norm multiple kernel learning: rounds of the SMO solver, between steps for the weights.

The duality gap has two parts: the machines' own gaps at the present weights θ, and the weights'
lag ½ (‖q‖_p* − θᵀq) behind the energies q_j = cᵀ K_j c. The closed-form step follows each round
of SMO for as long as it keeps up with it. Where it can't, as near p = 1, Newton steps take over.
"""

import math
from collections.abc import Callable

import numpy as np

from gramian._runtime import Array
from gramian._solvers.mkl.bank import Bank
from gramian._solvers.mkl.kernel_weights import Newton, Point, closed_form, conjugate, norm
from gramian._solvers.mkl.members import Member
from gramian._solvers.smo import WORKING_SET_SIZE, Status

# Between Newton steps, the machines aim at this share of the lag, and need its inverse.
_ACCURACY = 0.5
_SWEEPS_PER_ROUND = 8
# The closed form is kept while each step leaves less than this share of the weights' gap.
_SLOW = 0.5
_INTERLEAVED_ROUNDS = 40
# The weights rest once their lag is within this share of the tolerance, unless the machines are
# still rough: with a relative gap above the first limit, and a round's gain above the second.
_LAG_SHARE = 0.6
_ROUGH_GAP, _ROUGH_GAIN = 0.5, 0.02
# A cache of the weighted sum pays if, at steady weights, the gap must fall below this share.
_HOLD = 0.1
_LEAST_REDUCTION = 1e-4
_LEAST_REACH = 1e-9
# The Hessian allows for changes in the decision values of this many relative gaps.
_SOFTNESS = 0.1
# In rough nanoseconds of work: when to first ask whether the solver is getting anywhere, what a
# round counts for at least, and when to end one.
_FIRST_REVIEW = 1e9
_ROUND_EFFORT = 1e7
_LONGEST_ROUND = 5e8


class JointSolver:
    """Machines that share kernel weights. Between rounds, its attributes describe one model."""

    def __init__(self, bank: Bank, members: list[Member], p: float, tol: float) -> None:
        self.bank, self.members, self.p, self.tol = bank, members, p, tol
        self.given_tol, self.unit = tol, members[0].problem.unit
        self.kernel_sizes = bank.scales * np.abs(bank.diagonals).mean(axis=1)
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
        self.best_dual = self.last_value = -math.inf
        self.goal = self.last_lag = self.least_gap = math.inf
        self.steady = False
        """Whether the weights will stay as they are until the machines reach their `goal`."""
        if max(len(member.beta) for member in members) > WORKING_SET_SIZE:
            largest = max(member.problem.largest_variable() for member in members)
            bank.use_single(tol * self.unit / 32 / min(largest, 1))
        self._recompute()

    def run(self, max_iter: int, on_round: Callable[[], bool]) -> None:
        """`on_round` returns True to stop. However it ends, the gap is from float64 values."""
        while True:
            status = self._improve_machines()
            self._measure()
            if max_iter < 0 and self._is_stalled():
                status = Status.STALLED
            if self.bank.dtype == np.float32 and (
                self._is_done() or status != Status.STOPPED or self._is_too_coarse()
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
            elif status == Status.STALLED or (
                status == Status.IMPRECISE and self.lag <= max(self.machine_gap, 0)
            ):
                self.status = status
            else:
                self._improve_weights()
                continue
            break
        if self.bank.dtype == np.float32:
            self._recompute_exactly()
            self.history[-1] = (self.gap, self.primal)
        if self.gap <= self.given_tol:
            self.status = Status.CONVERGED

    @property
    def allowed_violation(self) -> float:
        return self.tol * self.unit

    def _is_too_coarse(self) -> bool:
        size = max(norm(np.abs(member.beta), 2) for member in self.members)
        return self.bank.error(self.weights) * size > 10 * self.allowed_violation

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
        deadline = self.effort + _LONGEST_ROUND
        gap = sum(member.gap for member in self.members)
        for _ in range(_SWEEPS_PER_ROUND if self.newton else 1):
            # The machines that are well within their share of the gap can wait.
            least = 0.3 * gap / len(self.members)
            due = [
                m
                for m in self.members
                if m.gap >= least or (self.fixed and m.violation > self.allowed_violation)
            ]
            if not sum(self._visit(member, self.goal / gap if gap else 1.0) for member in due):
                return Status.IMPRECISE
            gap = sum(member.gap for member in self.members)
            if gap <= self.goal or self.effort > deadline:
                break
        return Status.STOPPED

    def _visit(self, member: Member, needed: float) -> bool:
        """The machines' gap must fall to the share `needed`, and their violations about as much."""
        if self.fixed:
            allowed = self.allowed_violation
            needed = min(needed, allowed / max(member.violation, allowed))
        hold = self.steady and needed < _HOLD and len(member.beta) > WORKING_SET_SIZE
        reduction = max(needed / 2, _LEAST_REDUCTION) if hold else min(0.1, self.given_tol)
        effort = member.improve(self.bank, self.weights, reduction, hold)
        self.effort += effort / len(self.members)
        return effort > 0

    def _measure(self) -> None:
        for member in self.members:
            member.follow(self.bank, self.weights, live=False)
        self.energies = np.sum([member.energies() for member in self.members], axis=0)
        # The best weights leave out a kernel whose energy is negative.
        best = norm(np.maximum(self.energies, 0), conjugate(self.p))
        reached = best if self.fixed else float((self.weights * self.energies).sum())
        self.lag = max(best - reached, 0.0) / 2
        """The weights' part of the gap."""
        self.machine_gap = sum(member.gap for member in self.members)
        self.value = sum(member.value for member in self.members)
        self.primal, self.dual = self.value + self.machine_gap, self.value - self.lag
        self.best_dual = max(self.best_dual, self.dual)
        gap = self.machine_gap + self.lag
        # With a large C, the relative gap stays near 1 long after this has begun to fall.
        self.least_gap = min(self.least_gap, gap)
        self.gap = gap / (abs(self.primal) or abs(self.dual)) if gap > 0 else 0.0
        reach = min(member.reach(self.weights @ self.kernel_sizes) for member in self.members)
        self.tol = self.given_tol * (max(reach, _LEAST_REACH) if reach < 0.5 else 1.0)

    def _is_done(self) -> bool:
        # With nothing to learn about the weights, this is an SVM, and as accurate as one.
        settled = not self.fixed or all(m.violation <= self.allowed_violation for m in self.members)
        return self.gap <= self.tol and settled and not self._lacks_zeros()

    def _is_stalled(self) -> bool:
        """Each time the effort has doubled, see whether the gap or the dual has moved."""
        self.effort += _ROUND_EFFORT
        if self.effort < self.next_review:
            return False
        self.next_review = 2 * self.effort
        gap, dual = self.reviewed
        self.reviewed = (self.least_gap, self.best_dual)
        return self.least_gap > 0.8 * gap and 20 * (self.best_dual - dual) <= self.least_gap

    def _improve_weights(self) -> None:
        """Take a step for the weights if one is due, and set the machines' next goal."""
        allowed = self.tol * min(abs(self.primal), abs(self.value))
        gain, self.last_value = self.value - self.last_value, self.value
        rough = self.gap > _ROUGH_GAP and gain > _ROUGH_GAIN * abs(self.value)
        self.steady = self.fixed or (
            self.lag <= _LAG_SHARE * allowed and not (rough or self._lacks_zeros())
        )
        if self.steady:
            self.goal = allowed - self.lag
            return
        self.goal = max(_ACCURACY * self.lag, (1 - _LAG_SHARE) * allowed)
        accurate = self.machine_gap <= max(self.lag / _ACCURACY, self.goal)
        slow = accurate and (self.p == 1 or self.lag > _SLOW * self.last_lag)
        self.last_lag = self.lag if accurate else math.inf
        if not self.newton and (slow or len(self.history) > _INTERLEAVED_ROUNDS):
            self.newton = Newton(self.p)
        self.steady = self.newton is not None
        if not self.newton:
            self.weights = closed_form(self.weights, np.maximum(self.energies, 0), self.p)
        elif accurate and self.lag:
            self.weights = self._newton_step(self.newton)
        for member in self.members:
            member.assess(self.weights)

    def _lacks_zeros(self) -> bool:
        """At p = 1, the closed form leaves tiny weights where a Newton step would put zeros."""
        return self.p == 1 and self.lag > 0 and not self.newton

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
