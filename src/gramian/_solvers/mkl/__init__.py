"""Learning the weights of several kernels between rounds of SMO."""

from gramian._solvers.mkl.bank import Bank, Mixture
from gramian._solvers.mkl.kernel_weights import conjugate, norm
from gramian._solvers.mkl.members import Member
from gramian._solvers.mkl.solver import JointSolver
