"""Gaussian processes: learning their parameters, and their posterior for many samples."""

from gramian._solvers.process.likelihood import Block
from gramian._solvers.process.ascent import Climb
from gramian._solvers.process.kriging import Errors
from gramian._solvers.process.kriging import Kriging
from gramian._solvers.process.iterative import LEAST_NOISE
from gramian._solvers.process.learning import Learned
from gramian._solvers.process.likelihood import Model
from gramian._solvers.process.likelihood import NotDefiniteError
from gramian._solvers.process.learning import Range
from gramian._solvers.process.iterative import Solved
from gramian._solvers.process.learning import Start
from gramian._solvers.process.likelihood import Tape
from gramian._solvers.process.learning import Task
from gramian._solvers.process.ascent import ascend
from gramian._solvers.process.kriging import fast_sums
from gramian._solvers.process.learning import learn
from gramian._solvers.process.likelihood import likelihood
from gramian._solvers.process.iterative import solve
