"""SMO for many points in space."""

from gramian._solvers.smo.local.solver import LocalSolver
from gramian._solvers.smo.local import dormancy
from gramian._solvers.smo.local import neighbourhoods
from gramian._solvers.smo.local import rounds
