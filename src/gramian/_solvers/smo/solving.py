"""Choosing the solver that suits a problem."""

from gramian._gram import GramOperator
from gramian._runtime import Array
from gramian._solvers.smo.local import LocalSolver
from gramian._solvers.smo.problem import Problem, Solution
from gramian._solvers.smo.search import Search, Settings
from gramian._solvers.smo.solver import Solver

# On fewer samples, sorting them in space doesn't pay.
FEWEST_LOCAL = 10_000


def solve(
    gram: GramOperator, problem: Problem, settings: Settings, guess: Array | None = None
) -> Solution:
    """Solve to within `settings.tol` of the optimality conditions, starting near `guess`."""
    beta = problem.feasible(guess)
    solver: Search
    if len(gram) >= FEWEST_LOCAL and gram.savings and (near := gram.savings.near()):
        solver = LocalSolver(gram, near, problem, settings, beta)
    else:
        solver = Solver(gram, problem, settings, beta)
    return solver.solution(solver.run())
