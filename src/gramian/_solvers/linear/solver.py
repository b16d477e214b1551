"""Solving one linear problem in memory, to a certified duality gap."""

import math
from collections.abc import Callable

import numpy as np

from gramian._arrays import combine, compact, inner, multiply, square_norms
from gramian._runtime import Array
from gramian._solvers.linear import descent, losses, newton
from gramian._solvers.linear.intercept import FreeIntercept
from gramian._solvers.linear.problem import Problem, Proximal, Solution, relative_gap

OnIteration = Callable[[Callable[[], Solution]], bool]
"""Gets a function that gives the solution as it stands, and returns whether to stop."""

# What a round costs in Python, in entries.
_OVERHEAD = 100_000


class Solver:
    """Minimises a problem's objective less ⟨offset, w⟩, an iteration at a time.

    Coordinate descent runs until its rate shows that Newton's method would finish sooner. Work is
    counted, not timed, so a seed fixes the result. `weights` are the best so far, `objective` is
    their value, and `bound` is the dual's best value.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        dual: Array | None = None,
        weights: Array | None = None,
        offset: Array | None = None,
    ) -> None:
        rows = problem.rows
        self.problem, self.work = problem, 0.0
        self.weights = np.zeros(rows.width + 1)
        self._offset = self.weights if offset is None else offset
        self._norms = square_norms(rows)
        self._state = descent.new_state(seed)
        self._newton: newton.Newton | None = None
        self._order = np.flatnonzero(problem.costs)
        self._trail: list[tuple[float, float]] = []
        self.objective, self.bound = math.inf, -math.inf

        self._offer_weights(self.weights, np.zeros(rows.n_rows))
        if not math.isfinite(self.objective):
            raise ValueError("The loss overflows. Scale the targets, or lower C.")
        if weights is not None:
            self._offer_weights(weights, multiply(rows, weights))
        self._dual = np.zeros(rows.n_rows)
        self._offer_dual(self._dual, self._offset)
        shared = self._offset
        if dual is not None:
            dual = dual.astype(np.float64)
            losses.make_feasible(problem.loss, problem.targets, problem.costs, dual)
            if self._offer_dual(dual, given := self._offset + combine(rows, dual)):
                self._dual, shared = dual, given
        stiffness = inner(problem.costs, self._norms) / max(len(self._order), 1)
        self._proximal = Proximal(problem.penalty, self.weights, stiffness)
        self._shared = shared + self._proximal.pull

    def _offer_weights(self, weights: Array, scores: Array) -> float:
        _, targets, costs, loss, penalty = self.problem
        loss_sum = losses.loss_sum(loss, targets, costs, scores)
        objective = loss_sum + penalty.value(weights) - inner(self._offset, weights)
        if objective < self.objective:
            self.weights, self.objective = weights, objective
        return loss_sum

    def _offer_dual(self, dual: Array, shared: Array) -> bool:
        problem = self.problem
        bound = problem.penalty.lower_bound(shared, lambda by: problem.conjugate_sum(dual, by))
        if better := bound >= self.bound:
            self.dual, self.bound = dual.copy(), bound
        return better

    def iterate(self, goal: float) -> None:
        """Take a round of sweeps or some Newton steps, towards an absolute gap of `goal`."""
        # Hopelessly scaled data may overflow in a trial, which then is simply not the best.
        with np.errstate(all="ignore"):
            if self._newton is None and self._crawling(goal):
                self._newton = newton.Newton(self.problem, self._offset, self.weights, self._dual)
            if self._newton is None:
                self._sweep(goal)
                self._trail.append((self.work, self.objective - self.bound))
                return
            method, before = self._newton, self._newton.work
            for _ in range(3):
                method.step()
                self._offer_weights(*method.candidate())
                self._offer_dual(method.dual, method.shared)
                if self.objective - self.bound <= goal:
                    break
                method.settle()
            self.work += method.work - before

    def _sweep(self, goal: float) -> None:
        rows, targets, costs, loss, _ = self.problem
        proximal, dual, shared = self._proximal, self._dual, self._shared
        passes = min(2 + len(self._trail), 10)
        self.work += rows.work + _OVERHEAD
        self.work += descent.descend(
            self.problem._replace(penalty=proximal.penalty),
            self._norms,
            dual,
            shared,
            self._order,
            self._state,
            max(0.3 * goal, 1e-3 * (self.objective - self.bound)) if self._trail else 0.0,
            passes * rows.work,
        )
        weights = proximal.penalty.weights(shared)
        scores = multiply(rows, weights)
        loss_sum = self._offer_weights(weights, scores)
        if proximal.needed:
            shared -= proximal.pull
            gap = loss_sum + self.problem.conjugate_sum(dual) + inner(dual, scores)
            proximal.advance(weights, shared, gap)
            self._shared = shared + proximal.pull
        self._offer_dual(dual, shared)

        losses.violations(loss, targets, costs, dual, scores, scores)
        self._state["band"] = band = descent.BAND * scores.max(initial=0.0)
        self._order = np.flatnonzero(scores >= -band)

    def _crawling(self, goal: float) -> bool:
        if len(self._trail) < 2:
            return False
        (then, before), (now, gap) = self._trail[len(self._trail) // 2 - 1], self._trail[-1]
        rate = math.log(before / gap) / (now - then) if 0 < gap < before else 0.0
        remaining = math.log(gap / max(goal, 1e-16 * gap)) / rate if rate else math.inf

        rows, loss, l1 = self.problem.rows, self.problem.loss, self.problem.penalty.l1
        step = 30.0 * rows.work
        if rows.width < newton.DIRECT:
            n_active = np.count_nonzero(self._dual) if loss.smooth else len(self._order) // 4
            step = min(step, newton.hessian_work(rows, int(n_active))[0])
        elif rows.is_dense and rows.n_rows < newton.DIRECT:
            step = min(step, rows.work * rows.n_rows / 30)
        cost = (step + 2 * rows.work + _OVERHEAD) * (6 if loss.smooth and not l1 else 25)
        # The first rounds say little about the rate, so sweeps get a share of the cost anyway.
        return now > 3 * cost or (remaining > cost and now > 0.1 * cost)


def solve(
    problem: Problem,
    tol: float,
    max_iter: int,
    seed: int,
    *,
    dual: Array | None = None,
    weights: Array | None = None,
    on_iteration: OnIteration | None = None,
) -> Solution:
    """Iterate until the relative duality gap is within `tol`, from any guess at the solution."""
    rows, size = problem.rows, problem.rows.width + 1
    columns: Array | slice = slice(None)
    if not rows.is_dense and size > min(1 << 17, max(len(rows.values) // 8, 256)):
        rows, columns = compact(rows)
    guess = None if weights is None else weights[columns]
    problem = problem._replace(rows=rows)
    if problem.penalty.free:
        problem = problem._replace(penalty=FreeIntercept.of(problem))
    solver = Solver(problem, seed, dual, guess)
    history: list[tuple[float, float]] = []

    def solution() -> Solution:
        weights = np.zeros(size)
        weights[columns] = solver.weights
        return Solution(weights, solver.dual, solver.objective, solver.bound, list(history))

    while len(history) < max_iter and relative_gap(solver.objective, solver.bound) > tol:
        # The bound is below the optimum, so this goal is safe however far the objective falls.
        solver.iterate(tol * max(solver.bound, 1e-3 * solver.objective))
        history.append((solver.objective, solver.bound))
        if on_iteration is not None and on_iteration(solution):
            break
    return solution()


def solve_part(
    problem: Problem,
    shared: Array,
    dual: Array,
    seed: int,
    budget: float,
    goal: float,
    weights: Array | None = None,
) -> Solver:
    """Solve for these samples, with those of a larger problem held as they are in `shared`.

    This ends after `budget` entries' work, or at an absolute gap of `goal`.
    """
    solver = Solver(problem, seed, dual, weights, shared - combine(problem.rows, dual))
    while solver.work < budget:
        solver.iterate(goal)
        if solver.objective - solver.bound <= max(goal, 1e-14 * abs(solver.objective)):
            break
    return solver
