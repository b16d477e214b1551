"""Working-set SMO, and the support vector machines as its problems."""

from gramian._solvers.smo import machines, platt, selection, solver, solving, working_set
from gramian._solvers.smo.interior import InteriorPoint
from gramian._solvers.smo.local import LocalSolver, dormancy, neighbourhoods, rounds
from gramian._solvers.smo.machines import Labels, Machine, Options, Progress, enclosing_offset
from gramian._solvers.smo.newton import factorise
from gramian._solvers.smo.perceptron import run_epoch
from gramian._solvers.smo.platt import N_FOLDS, couple, favour, fit_sigmoid
from gramian._solvers.smo.problem import Problem, Status
from gramian._solvers.smo.quick_machines import LARGEST_QUICK, QuickPath, is_in_memory
from gramian._solvers.smo.search import Settings
from gramian._solvers.smo.sharded import Coordinator, Entries, Offer, Order, Piece
from gramian._solvers.smo.small_pairs import Members, SmallPairs
from gramian._solvers.smo.solver import WORKING_SET_SIZE, Solver
from gramian._solvers.smo.solving import FEWEST_LOCAL, solve
