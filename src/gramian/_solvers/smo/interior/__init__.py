"""An interior-point method for kernels of low rank, and the choice between it and SMO."""

from gramian._solvers.smo.interior.choice import solve_either_way
from gramian._solvers.smo.interior.method import InteriorPoint
