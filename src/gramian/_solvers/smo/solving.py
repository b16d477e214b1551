"""Choosing the solver that suits a problem."""

from gramian._gram import GramOperator
from gramian._runtime import Array
from gramian._solvers.smo.local import LocalSolver
from gramian._solvers.smo.problem import Problem, Solution
from gramian._solvers.smo.solver import Settings, Solver

FEWEST_LOCAL = 5000


def solve(
    gram: GramOperator, problem: Problem, settings: Settings, guess: Array | None = None
) -> Solution:
    """Solve to within `settings.tol` of the optimality conditions, starting near `guess`."""
    beta = problem.feasible(guess)
    near = gram.savings.near() if gram.savings and len(gram) >= FEWEST_LOCAL else None
    solver = (
        LocalSolver(gram, near, problem, settings, beta)
        if near
        else Solver(gram, problem, settings, beta)
    )
    return solver.solution(solver.run())
