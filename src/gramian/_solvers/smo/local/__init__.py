"""SMO for many points in space."""

from gramian._solvers.smo.local import dormancy, neighbourhoods, rounds
from gramian._solvers.smo.local.solver import LocalSolver
